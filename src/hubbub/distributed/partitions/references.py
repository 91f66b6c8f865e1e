"""How agents, the model, its space and writes to its layers are referred to between partitions."""

from typing import Any, Literal, Protocol

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet, members_of, selection_of
from hubbub.core.engine import Engine, engine_of
from hubbub.core.identity import id_of, is_removed, stream_of
from hubbub.core.protocols import CURRENT_TURN, ModelLike, SpaceLike, index_of
from hubbub.core.random import Stream
from hubbub.distributed.code import Catalog
from hubbub.distributed.partitions.mirror import Mirror, shared_attributes, slice_of
from hubbub.distributed.partitions.stubs import split_store
from hubbub.distributed.wire import Wire
from hubbub.messaging.perception import View, viewed
from hubbub.simultaneous import rules
from hubbub.simultaneous.shared import LayerWrite, arrays_in
from hubbub.simultaneous.turn import Turn
from hubbub.space.base import Space
from hubbub.space.layer import Layer


class NeedsWhole(BaseException):
    """A partition cannot tell what would come of an activation. No turn should catch this."""


class Acquainted(Protocol):
    """A store that has an object for any agent of the model, wherever that agent is."""

    @property
    def engine(self) -> Engine: ...

    held: dict[int, Agent]

    def object_for(self, id: int, cls: type[Agent], is_removed: bool) -> Agent: ...

    def mention(self, agent: Agent) -> None:
        """Another process is about to hear of it."""


class SplitWire(Wire):
    """The model, its attributes and its agents stay themselves on the way."""

    def __init__(self, store: Acquainted, catalog: Catalog) -> None:
        super().__init__(catalog)
        self._store, self._engine = store, store.engine
        self._bus = store.engine.model.event_bus
        self.mirror = Mirror(store.engine, self)
        self.newborns: list[Agent] = []  # of the activation under way, still without ids
        self.places_of_newborns: dict[Agent, int] = {}

    def refer(self, value: object) -> tuple[object, ...] | None:
        engine = self._engine
        if isinstance(value, Agent):
            if getattr(value, "model", None) is not engine.model:
                return None
            if id_of(value) == rules.NEWBORN:
                return "newborn", self.places_of_newborns[value]
            self._store.mention(value)
            return "agent", id_of(value), value.__class__, is_removed(value)
        if type(value) is tuple:
            return None
        if value is engine or value is engine.model or value is self._bus:
            return "ours", [engine, engine.model, value].index(value)
        if isinstance(value, Space) and engine_of(value) is engine:
            return "space", 0
        if type(value) is AgentSet and engine_of(value) is engine:
            _, base, low, high = selection_of(value)
            return (
                "set",
                base,
                low,
                high,
                None if base else list(engine.store.objects(members_of(value))),
            )
        if type(value) is View:
            return "view", viewed(value)
        if type(value) is _StreamOf:
            return "stream", value.owner
        if type(value) is Stream:
            owners = (each for each in self._store.held.values() if stream_of(each) is value)
            owner = engine.model if value is engine.streams.model else next(owners, None)
            return None if owner is None else ("stream", owner)
        return self.mirror.refer(value)

    def resolve(self, reference: Any) -> object:
        engine = self._engine
        match reference:
            case ["agent", *facts]:
                return self._store.object_for(*facts)
            case ["newborn", place]:
                return self.newborns[place]
            case ["ours", place]:
                return [engine, engine.model, self._bus][place]
            case ["space", _]:
                return engine.spaces[0]
            case ["set", base, low, high, chosen]:
                store = engine.store
                roster = (
                    store.roster(base) if base else store.fixed_roster(store.members_of(chosen))
                )
                return AgentSet(engine, roster, base, low, high)
            case ["shared", *facts]:
                return self.mirror.shared(*facts)
            case ["slice", *facts]:
                return slice_of(*facts)
            case ["view", agent]:
                return View(agent)
        if reference[1] is engine.model and engine.model.partitions > 1:  # back in the driver
            return engine.streams.model
        return _StreamOf(reference[1])


class _StreamOf:
    """What an agent kept of `self.random`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or name == "owner":
            raise AttributeError(name)
        turn = CURRENT_TURN.get()
        if (
            type(turn) is Turn
            and turn.agent is not self.owner
            and split_store(turn.context.model).is_split
        ):
            raise NeedsWhole("a turn draws from a random stream that is not its own")
        return getattr(self.owner.random, name)


def shape_of(space: SpaceLike) -> tuple[type, dict[str, object]]:
    """A space's class and hidden attributes. Its public ones go with the model's."""
    joined = id(engine_of(space)), id(index_of(space))  # a partition has its own of these
    kept = {name: it for name, it in vars(space).items() if name[0] == "_" and id(it) not in joined}
    return type(space), kept


def located(model: ModelLike, write: LayerWrite) -> tuple[object, ...]:
    """A write to a layer, by the attribute that holds it and the cells' indexes."""
    for name, value in shared_attributes(model).items():
        for place, array in enumerate(() if isinstance(value, Space) else arrays_in([value], 4)):
            cells = (np.array(write.cells, np.int64) - array.ctypes.data) // array.itemsize
            if ((cells >= 0) & (cells < array.size)).all():
                order: Literal["C", "F"] = "C" if array.flags.c_contiguous else "F"
                axes = np.unravel_index(cells, array.shape, order)
                key = [a.reshape(write.shape) if write.shape else int(a[0]) for a in axes]
                return name, place, tuple(key), write.value, write.is_add
    raise NeedsWhole("a turn writes to a layer that only agents hold")


def as_write(model: ModelLike, name: str, place: int, *rest: Any) -> LayerWrite:
    """The reverse of `located`."""
    array = list(arrays_in([shared_attributes(model)[name]], 4))[place]
    return LayerWrite(np.asarray(array).view(Layer), *rest)
