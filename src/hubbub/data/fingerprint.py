"""A hash of all of a model's data, the same on both engines.

Version 1 covered the declared state, and spelt it out. Version 2 gives the same hash where that
shows all there is, and adds hashes of the rest.
"""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.calendar import Calendar
from hubbub.core.columns import Column
from hubbub.core.engine import Engine
from hubbub.core.fields import Field, schema_of
from hubbub.core.identity import id_of
from hubbub.core.protocols import kept_names, state_of_space
from hubbub.core.python_store import collecting_seldom
from hubbub.core.reflection import SCALARS
from hubbub.core.spool import pieces_of
from hubbub.core.store import ALL_IDS, Members
from hubbub.data.hashing.contents import Contents
from hubbub.data.hashing.flat import as_bytes, is_flat, streamed
from hubbub.data.hashing.graph import Graph

VERSION = 2

# Of the declared state: a label, a value, and whether that is a column of objects.
Piece = tuple[str, object, bool]
# A field of some agents: its parts, or else its values; and whether it is the latter.
_Read = tuple[Sequence[object], bool]


class Attribute(NamedTuple):
    """One attribute of the model or a space, or of those agents of a class that have it."""

    owner: str
    name: str
    values: list[object]
    ids: NDArray[np.int64] | None = None


def fingerprint(engine: Engine) -> str:
    data = ModelData(engine)
    digest, rest = hashlib.blake2b(digest_size=16), []
    for _, piece, is_column in data.declared():
        if data.is_flat(piece):
            for part in streamed(piece, is_column):
                digest.update(part)
        else:
            digest.update(b"#")
            rest.append(Attribute("", "", [piece]))
    with collecting_seldom():
        for each in (*rest, *data.undeclared()):
            # The model's class does not count, so a subclass can be compared with it.
            owner = "" if each.owner == type(engine.model).__name__ else each.owner
            digest.update(as_bytes((owner, each.name, each.ids)))
            digest.update(b"".join(data.hashes(each.values)))
    return digest.hexdigest()


def fingerprint_1(engine: Engine, parameters: dict[str, object]) -> str:
    """As version 1 gave it. That counted a path's spelling, which is taken from `parameters`."""
    data, model = ModelData(engine), engine.model
    own = {
        name: value if data.unspelt(name, value) is value else parameters.get(name, value)
        for name, value in vars(model).items()
        if name in schema_of(model).fields or isinstance(value, np.ndarray)
    }
    digest = hashlib.blake2b(digest_size=16)
    for _, piece, _ in _state(engine, own, _recorded):
        for part in streamed(piece):
            digest.update(part)
    return digest.hexdigest()


def not_covered(engine: Engine) -> dict[str, set[str]]:
    """By attribute, what the fingerprint cannot look into."""
    data = ModelData(engine)
    for label, piece, _ in data.declared():
        data.contents.where = label
        if not data.is_flat(piece):
            data.contents.left_out.pop(label, None)  # `hashes` looks into more
            data.hashes([piece])
    for each in data.undeclared():
        data.contents.where = f"{each.owner}.{each.name}"
        data.hashes(each.values)
    return data.contents.left_out


class ModelData:
    """Finds all that a model holds at present."""

    def __init__(self, engine: Engine) -> None:
        engine.store.make_readable()
        self._engine, self._model = engine, engine.model
        self.contents = Contents(engine, _all_of)
        self.hashes = Graph(self.contents.read, self.contents.spell).hashes

    def is_flat(self, piece: object) -> bool:
        return is_flat(piece, self.contents.holds_more, self.contents.has_paths)

    def declared(self) -> Iterator[Piece]:
        return _state(self._engine, self.fields_and_arrays(), _held)

    def fields_and_arrays(self) -> dict[str, object]:
        """The model's."""
        cls = type(self._model)
        return {
            name: self.unspelt(name, value)
            for name, value in vars(self._model).items()
            if (name in schema_of(cls).fields and type(value) is not Calendar)  # annotated or not
            or (self._is_plain_array(value) and self.contents.may_count(cls, name))
        }

    def _is_plain_array(self, value: object) -> bool:
        """Whether version 1 showed all of it, as it did not an array of dates."""
        return isinstance(value, np.ndarray) and is_flat(
            value,
            lambda each, is_only_named: is_only_named and each is not None,
            lambda items: False,
        )

    def unspelt(self, name: str, value: object) -> object:
        """An attribute of the model, without the spelling of a path."""
        return PurePath() if self._is_path(name, value) else self.contents.by_name(value)

    def _is_path(self, name: str, value: object) -> bool:
        """Text is a path if the model declares it as one, or has read a table from it."""
        if not isinstance(value, str):
            return isinstance(value, PurePath)
        field = schema_of(self._model).fields.get(name)
        kinds = re.findall(r"\w+", str(field.type)) if field else []
        # `str | Path` may also hold a word, such as the name of a built-in choice.
        is_declared = "Path" in kinds and ("str" not in kinds or bool(re.search(r"[./\\]", value)))
        return is_declared or self.contents.names_a_table(value)

    def undeclared(self) -> list[Attribute]:
        engine, model, stored = self._engine, self._model, self.contents.stored
        covered = {"memory", *kept_names(type(model)), *self.fields_and_arrays()}  # options too
        own = {
            name: self.unspelt(name, value)
            for name, value in stored(model).items()
            if name not in covered and not any(value is space for space in engine.spaces)
        }
        found = self._attributes(type(model).__name__, type(model), [own], own)
        for number, space in enumerate(engine.spaces, 1):
            cls, own = type(space), stored(space)
            names = [name for name in own if not callable(getattr(cls, name, None))]  # shortcuts
            found += self._attributes(f"space {number}", cls, [own], names)
        return found + self._of_agents()

    def _of_agents(self) -> list[Attribute]:
        groups: dict[type[Agent], list[Agent]] = {}
        for agent in self._engine.store.living_objects():
            groups.setdefault(agent.__class__, []).append(agent)
        found = []
        for cls, agents in groups.items():
            stored = self.contents.stored if self.contents.slots(cls) else vars
            declared = {"model", *schema_of(cls).fields}
            names = set(chain.from_iterable(map(stored, agents))) - declared
            if names := {name for name in names if not name.startswith("_")}:
                agents.sort(key=id_of)
                ids = np.array([id_of(agent) for agent in agents], np.int64)
                found += self._attributes(cls.__name__, cls, list(map(stored, agents)), names, ids)
        return sorted(found, key=lambda each: (each.ids[0], each.name))  # type: ignore[index]

    def _attributes(
        self,
        owner: str,
        cls: type,
        dicts: list[dict[str, object]],
        names: Iterable[str],
        ids: NDArray[np.int64] | None = None,
    ) -> list[Attribute]:
        found, contents = [], self.contents
        for name in sorted(names):
            contents.where = f"{owner}.{name}"
            if not contents.may_count(cls, name):
                continue
            # Compiled code stores an attribute that it may set, even if it has not.
            usual = inspect.getattr_static(cls, name, ...)
            has_usual = type(usual) in SCALARS
            places = [
                place
                for place, held in enumerate(dicts)
                if name in held
                and not contents.is_foreign(value := held[name])
                and not (has_usual and type(value) in SCALARS and value == usual)
            ]
            if places:
                values = [dicts[place][name] for place in places]
                found.append(Attribute(owner, name, values, None if ids is None else ids[places]))
        return found


def _all_of(engine: Engine) -> list[object]:
    data = ModelData(engine)
    return [*(piece for _, piece, _ in data.declared()), *map(tuple, data.undeclared())]


def _state(
    engine: Engine, own: dict[str, object], read: Callable[[Engine, Members, Field], _Read]
) -> Iterator[Piece]:
    title, clock, store = type(engine.model).__name__, engine.clock, engine.store
    yield f"{title}.memory", (clock.steps, clock.time, store.next_id, engine.model.memory), False
    for name in sorted(own):
        yield f"{title}.{name}", (name, own[name]), False

    everyone = store.everyone.between(0, ALL_IDS)
    given = engine.names.given
    named = np.fromiter(given, np.int64)
    pieces = pieces_of(store.spool(everyone, store.ids)) if len(named) else ()
    yield (
        "names",
        [(id, given[id]) for ids in pieces for id in ids[np.isin(ids, named)].tolist()],
        False,
    )
    groups = [(store.spool(it, store.ids), cls, it) for cls, it in store.by_class(everyone).items()]
    for group_ids, cls, group in sorted(groups, key=lambda entry: next(pieces_of(entry[0]))[0]):
        yield cls.__name__, (cls.__name__, group_ids), False
        for name, field in schema_of(cls).fields.items():
            values, are_objects = read(engine, group, field)
            yield f"{cls.__name__}.{name}", (name, values), are_objects
    for number, space in enumerate(engine.spaces, 1):
        yield f"space {number}", state_of_space(space, everyone), False


def _recorded(engine: Engine, members: Members, field: Field) -> _Read:
    """Its values are copies."""
    if spools := engine.store.spooled_parts(members, field):
        return spools, False
    engine.store.read(members, field, column := Column(field.type))
    return (column.parts(), False) if column.objects is None else (column.objects, True)


def _held(engine: Engine, members: Members, field: Field) -> _Read:
    """As `_recorded`, but it copies no objects whose type is not one of hubbub's."""
    if field.type.parts:
        return _recorded(engine, members, field)
    return [getattr(agent, field.name) for agent in engine.store.objects(members)], True
