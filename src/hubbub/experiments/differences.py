"""Where two states of a model differ: the step, the agent and the field."""

import hashlib
import reprlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.columns import Column
from hubbub.core.engine import Engine, engine_of
from hubbub.core.fields import schema_of
from hubbub.core.protocols import index_of, position_type
from hubbub.core.store import ALL_IDS
from hubbub.core.types import Choice, Type, leaves
from hubbub.data.fingerprint import ModelData
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of

Value = tuple[bytes, str]  # a hash, and how to show it


@dataclass
class Values:
    """One field of some agents, as a row of comparable items each."""

    ids: NDArray[np.int64]
    parts: list[NDArray[np.generic]]
    members: list[list[str] | None]  # for a part that is an enum, its names
    shown: list[str] | None = None

    def show(self, row: int) -> str:
        if self.shown is not None:
            return self.shown[row]
        pairs = zip(self.parts, self.members, strict=True)
        items = [names[part[row]] if names else repr(part.item(row)) for part, names in pairs]
        return items[0] if len(items) == 1 else f"({', '.join(items)})"


@dataclass
class State:
    """What the fingerprint covers, and the metrics, with a label on each piece."""

    step: int
    fingerprint: str
    of_model: dict[str, Value]
    of_agents: dict[tuple[str, str], Values]  # by class and field


class _Shown(reprlib.Repr):
    """Shows a helper object by its attributes, where `repr` would give its address."""

    def __init__(self, data: ModelData) -> None:
        super().__init__()
        self._contents, self.maxlevel = data.contents, 3

    def repr_instance(self, x: object, level: int) -> str:
        cls: type[object] = type(x)
        if isinstance(x, Agent) or cls.__repr__ is not object.__repr__:
            return super().repr_instance(x.item() if isinstance(x, np.number) else x, level)
        return f"{cls.__name__}({self.repr1(self._contents.attributes(x), level)})"


def state_of(model: Model) -> State:
    data = ModelData(engine_of(model))
    own = {f"memory[{key!r}]": value for key, value in model.memory.items()}
    own |= data.fields_and_arrays()
    of_agents = _agents(engine_of(model), data)
    for owner, name, values, ids in data.undeclared():
        if ids is not None:
            of_agents[owner, name] = _objects(data, ids, values)
        else:
            own[name if owner == type(model).__name__ else f"{name} in {owner}"] = values[0]
    metrics = runner_of(model).collector.last_metrics()
    own |= {f"metric {name}": value for name, value in metrics.items()}
    of_model = dict(zip(own, _values(data, list(own.values())), strict=True))
    return State(model.steps, model.fingerprint(), of_model, of_agents)


def _values(data: ModelData, values: list[object]) -> list[Value]:
    hashes = (hashlib.blake2b(each, digest_size=8).digest() for each in data.hashes(values))
    return list(zip(hashes, map(_Shown(data).repr, values), strict=True))


def _objects(data: ModelData, ids: NDArray[np.int64], values: list[object]) -> Values:
    pairs = _values(data, values)
    return Values(ids, [np.array([p[0] for p in pairs], "S8")], [None], [p[1] for p in pairs])


def _member_names(kind: Type) -> list[str] | None:
    return [member.name for member in kind.members] if isinstance(kind, Choice) else None


def _agents(engine: Engine, data: ModelData) -> dict[tuple[str, str], Values]:
    found, store = {}, engine.store
    for cls, members in store.by_class(store.everyone.between(0, ALL_IDS)).items():
        ids = store.ids(members)
        found[cls.__name__, "id"] = Values(ids, [ids], [None])
        for name, field in schema_of(cls).fields.items():
            column = Column(field.type)
            if field.type.parts:
                store.read(members, field, column)
            if column.objects is None:
                names = list(map(_member_names, leaves(field.type)))
                found[cls.__name__, name] = Values(ids, column.parts(), names)
            else:
                values = [getattr(agent, name) for agent in store.objects(members)]
                found[cls.__name__, name] = _objects(data, ids, values)
        for number, space in enumerate(engine.spaces, 1):
            label = "pos" if len(engine.spaces) == 1 else f"position in space {number}"
            placed = ids[index_of(space).holds(members)]
            if position_type(space) is None or hasattr(space, "nodes"):
                spots = map(index_of(space).position, store.objects(members))
                values = [spot for spot in spots if spot is not None]
                found[cls.__name__, label] = _objects(data, placed, values)
            else:
                axes = list(np.array(index_of(space).positions(members)).T)
                found[cls.__name__, label] = Values(placed, axes, [None] * len(axes))
    return found


def first_difference(expected: State, found: State, model: Model) -> str | None:
    """In words. `model` knows the agents' names."""
    step, nobody = f"step {found.step}", Values(np.arange(0), [], [])
    differences = []
    for order, key in enumerate(expected.of_agents | found.of_agents):
        if row := _first_row(expected.of_agents.get(key, nobody), found.of_agents.get(key, nobody)):
            differences.append((row[0], order, *key, *row[1:]))
    if differences:
        id, _, cls, field, was, now = min(differences)
        name = engine_of(model).names.given.get(id) or f"{cls}#{id}"
        if field == "id":
            return f"{step}, agent {name}: it exists in only one of the runs"
        return f"{step}, agent {name}, field {field}: {was} against {now}"
    for label in expected.of_model | found.of_model:
        one, other = (state.of_model.get(label, (b"", "nothing")) for state in (expected, found))
        if one[0] != other[0]:
            return f"{step}, the model's {label}: {one[1]} against {other[1]}"
    if expected.fingerprint != found.fingerprint:
        return f"{step}: the edges of a network, the agents' names or the number ever added"
    return None


def _first_row(one: Values, other: Values) -> tuple[int, str, str] | None:
    """The lowest id whose values differ, and the two values."""
    shared, here, there = np.intersect1d(one.ids, other.ids, True, return_indices=True)
    differs = np.full(len(shared), len(one.parts) != len(other.parts))
    for a, b in zip(one.parts, other.parts, strict=False):
        a, b = a[here], b[there]
        is_alike = a.dtype.kind == b.dtype.kind
        differs |= (a != b) & ((a == a) | (b == b)) if is_alike else True
    ids = np.concatenate([shared[differs], np.setxor1d(one.ids, other.ids, True)])
    if not len(ids):
        return None
    id = int(ids.min())
    was, now = (
        each.show(int(np.searchsorted(each.ids, id))) if id in each.ids else "nothing"
        for each in (one, other)
    )
    return id, was, now
