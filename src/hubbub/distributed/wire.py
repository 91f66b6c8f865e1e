"""Pickles values for the other processes of one run, which alone can read or write them."""

import io
import pickle
import sys
import traceback
from types import FunctionType
from typing import Any

from hubbub.core.errors import InputError, RunError
from hubbub.core.reflection import SCALARS
from hubbub.core.sets import Layout, frozen_set, lay_out, layout_of
from hubbub.core.tracebacks import RemoteLines, users_frames
from hubbub.distributed.code import Catalog, ValuePickler, by_value

PackedError = tuple[bytes | None, str, list[str]]  # its pickle if it has one, its repr, its notes


class Wire:
    """A subclass says how to refer to what does not travel, such as an agent in a message."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def refer(self, value: object) -> object:
        """Plain data that stands for `value`, or None to pickle it."""

    def resolve(self, reference: Any) -> object:
        raise NotImplementedError

    def dumps(self, value: object) -> bytes:
        pickler = _Pickler(file := io.BytesIO())
        pickler.wire, pickler.sets = self, {}
        pickler.dump(value)
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.wire = self
        return unpickler.load()

    def checked(self, value: object, title: str) -> bytes:
        """`dumps`, with an error that names the attribute or key that is at fault."""
        try:
            return self.dumps(value)
        except Exception as error:
            why = str(error).rstrip(".")
        parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        faulty = (f"{title}.{name}" for name, part in parts.items() if not self.can_send(part))
        raise InputError(
            f"{next(faulty, title)} cannot be sent to another process: {why}. Leave it out, or "
            "replace it by plain data."
        )

    def can_send(self, value: object) -> bool:
        try:
            self.dumps(value)
        except Exception:
            return False
        return True

    def pack_error(self, error: BaseException) -> PackedError:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join(traceback.format_list(users_frames(frames) or frames[-3:]))
        notes = [*getattr(error, "__notes__", ()), lines.rstrip()]
        sent = error, error.args
        return self.dumps(sent) if self.can_send(sent) else None, repr(error), notes

    def unpack_error(self, packed: PackedError, where: str) -> Exception:
        data, text, notes = packed
        try:
            error, arguments = self.loads(data or b"")
            error.args = arguments  # a constructor that words a message has just done so again
        except Exception:  # such as one whose constructor takes other arguments than it keeps
            error = None
        error = error if isinstance(error, Exception) else RunError(text)
        error.__notes__ = [*notes[:-1], RemoteLines(f"In {where}:\n{notes[-1]}")]
        return error


class _LaidOut:
    """Is unpickled as a set in the order that it has here, which pickle alone would lose."""

    def __init__(self, items: set[object] | frozenset[object], layout: Layout) -> None:
        self._items, self._layout = items, layout

    def __reduce__(self) -> tuple[object, ...]:
        state = list(self._items), self._layout
        if type(self._items) is frozenset:
            return frozen_set, state
        return set, (), state, None, None, _fill_set


def _fill_set(made: set[object], state: tuple[list[object], Layout]) -> None:
    lay_out(made, *state)


class _Pickler(ValuePickler):
    wire: Wire
    sets: dict[int, _LaidOut]  # by identity, so that a set with two holders stays one

    def persistent_id(self, value: Any) -> object:
        if type(value) in SCALARS:
            return None
        if isinstance(value, type):
            key = self.wire.catalog.keys.get(value)
            return key and ("class", key)
        reference = self.wire.refer(value)
        if reference is None and type(value) in (set, frozenset):
            if id(value) not in self.sets and (layout := layout_of(value)):
                self.sets[id(value)] = _LaidOut(value, layout)
            return self.sets.get(id(value))
        return reference

    def reducer_override(self, value: object) -> object:
        """The other process lacks the modules whose classes went by value."""
        name = value.__module__ if type(value) is FunctionType else None
        if name in sys.modules and any(key[0] == name for key in self.wire.catalog.classes):
            with by_value([sys.modules[name]]):
                return super().reducer_override(value)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    wire: Wire

    def persistent_load(self, reference: Any) -> object:
        if type(reference) in (set, frozenset):
            return reference
        if reference[0] == "class":
            return self.wire.catalog.classes[reference[1]]
        return self.wire.resolve(reference)
