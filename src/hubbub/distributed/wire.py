"""Pickles values for the other processes of one run, which alone can read or write them."""

import io
import pickle
import sys
import traceback
from types import FunctionType
from typing import Any

import cloudpickle

from hubbub.core.errors import InputError, RunError
from hubbub.distributed.code import Catalog, by_value

SIMPLE = frozenset({type(None), bool, int, float, str, bytes})


class Wire:
    """A subclass says how to refer to what does not travel, such as an agent in a message."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def refer(self, value: Any) -> Any:
        """Plain data that stands for `value`, or None to pickle it."""

    def resolve(self, reference: Any) -> Any:
        raise NotImplementedError

    def dumps(self, value: Any) -> bytes:
        pickler = _Pickler(file := io.BytesIO())
        pickler.wire = self
        pickler.dump(value)
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.wire = self
        return unpickler.load()

    def checked(self, value: Any, title: str) -> bytes:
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

    def can_send(self, value: Any) -> bool:
        try:
            self.dumps(value)
        except Exception:
            return False
        return True

    def pack_error(self, error: BaseException) -> tuple[bytes | None, str, list[str]]:
        lines = "".join(traceback.format_tb(error.__traceback__)[-3:])
        notes = [*getattr(error, "__notes__", ()), lines.rstrip()]
        return self.dumps(error) if self.can_send(error) else None, repr(error), notes

    def unpack_error(self, packed: tuple[bytes | None, str, list[str]], where: str) -> Exception:
        data, text, notes = packed
        try:
            error = self.loads(data or b"")
        except Exception:  # such as one whose constructor takes other arguments than it keeps
            error = None
        error = error if isinstance(error, Exception) else RunError(text)
        error.__notes__ = [*notes[:-1], f"In {where}:\n{notes[-1]}"]
        return error


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    wire: Wire

    def persistent_id(self, value: Any) -> Any:
        if type(value) in SIMPLE:
            return None
        if isinstance(value, type):
            key = self.wire.catalog.keys.get(value)
            return key and ("class", key)
        return self.wire.refer(value)

    def reducer_override(self, value: Any) -> Any:
        """The other process lacks the modules whose classes went by value."""
        name = value.__module__ if type(value) is FunctionType else None
        if name in sys.modules and any(key[0] == name for key in self.wire.catalog.classes):
            with by_value([sys.modules[name]]):
                return super().reducer_override(value)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    wire: Wire

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "class":
            return self.wire.catalog.classes[reference[1]]
        return self.wire.resolve(reference)
