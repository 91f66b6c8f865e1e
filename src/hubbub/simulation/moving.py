"""Moves a model from the compiled engine to the Python one, in place.

The engine, its parts, rosters, streams and agents' objects all change their class and keep their
identity. So whatever holds one stays valid, even a call that is under way. Unlike a checkpoint,
this copies only what is in native memory, and never looks into the user's own objects.
"""

import inspect
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import proxies
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.compiled.rosters import NativeRoster
from hubbub.compiled.store import Refs
from hubbub.core.agent import Agent, set_attribute
from hubbub.core.assigned import assigned_by
from hubbub.core.columns import Column
from hubbub.core.engine import engine_of
from hubbub.core.errors import RunError
from hubbub.core.fields import REQUIRED, Field, schema_of
from hubbub.core.identity import enrol, given_name, id_of, is_removed, set_stream
from hubbub.core.protocols import SpaceLike, index_of, kept_names
from hubbub.core.python_store import Agents, PythonStore, collecting_seldom
from hubbub.core.random import Stream, owner_of, set_state, state_of
from hubbub.core.roster import ListRoster
from hubbub.core.stand_ins import plain_class, stand_in, stood_for
from hubbub.core.store import ALL_IDS
from hubbub.core.types import Number, Ref, leaves
from hubbub.messaging.python_schedule import PythonSchedule
from hubbub.simulation.options import python_engine
from hubbub.simultaneous.ownership import Ownership
from hubbub.simultaneous.schedule import SimultaneousSchedule
from hubbub.space.discrete import Discrete
from hubbub.space.interface import cell_index_of, edges_of, road_index_of, set_index
from hubbub.space.network import Network
from hubbub.space.roads import Roads

Row = dict[str, object]
ByIds = Callable[[Refs], Agents]


def is_delivering(engine: CompiledEngine) -> bool:
    """Whether an error has left mail half delivered, which a backlog cannot express."""
    queue, names = engine.queue, ("leaving", "arrived") if engine.is_event else ("leaving",)
    return bool(queue.vectors) and any(queue.vector(name).header.length for name in names)


def to_python(engine: CompiledEngine, chosen: list[NativeRoster], streams: list[Stream]) -> None:
    """`chosen` are the rosters of a fixed choice, and `streams` those that agents have lent."""
    model, store, queue, schedule = engine.model, engine.store, engine.queue, engine.schedule

    # All that is in native memory is read first, as the rest destroys the way to it.
    members = store.everyone.between(0, ALL_IDS)
    ids, states = store.ids(members), store.stream_states(members)
    choices = [(roster, store.ids(roster.between(0, ALL_IDS))) for roster in chosen]
    followers = store.followers
    movers = [_space_mover(space, members, ids) for space in engine.spaces]
    had_mail, backlog = ids[_had_mail(engine, members)], queue.backlog()
    with collecting_seldom():
        agents = _plain_agents(engine, members, states, streams)

    def by_ids(wanted: Refs) -> Agents:
        return list(map(agents.__getitem__, ids.searchsorted(wanted).tolist()))

    blank = python_engine(model, engine.settings)
    blank.recorder, drawn = engine.recorder, schedule.shuffle_drawn
    for name in ("clock", "streams", "store", "queue", "schedule"):
        _become(getattr(engine, name), getattr(blank, name))
    _become(engine, blank)
    schedule.shuffle_drawn = drawn
    plain_store, plain_schedule = cast(PythonStore, store), cast(PythonSchedule, schedule)
    if isinstance(plain_schedule, SimultaneousSchedule):
        plain_schedule.ownership = Ownership(plain_schedule, None)
    else:  # so that setting its attributes is quick again
        vars(model)["_guarded"] = kept_names(type(model))
    _replace(store.everyone, ListRoster(plain_store, agents))
    for roster in followers:
        _replace(roster, ListRoster(plain_store, [], roster.accepts))
    for roster, own in choices:
        _replace(roster, ListRoster(plain_store, by_ids(own)))
    for move in movers:
        move(by_ids)
    queue.forget_handlers()
    queue.restore(backlog)
    plain_schedule.had_mail.update(by_ids(had_mail))
    object.__setattr__(model, "engine", "python")


def _become(old: object, new: object) -> None:
    """Give `old` the class and the attributes of `new`, but keep the values that it has too."""
    kept = {name: getattr(old, name, value) for name, value in vars(new).items()}
    vars(new).update((name, value) for name, value in kept.items() if not inspect.ismethod(value))
    _replace(old, new)


def _replace(old: object, new: object) -> None:
    old.__dict__, old.__class__ = dict(vars(new)), type(new)


# Agents.


def _plain_agents(
    engine: CompiledEngine, members: Refs, states: NDArray[np.uint64], streams: list[Stream]
) -> Agents:
    """The living, as the Python engine keeps them. Removed ones that have an object follow suit."""
    engine.attributes.release(list(engine.attributes.types))
    rows = {cls: _rows(engine, cls, own) for cls, own in engine.store.by_class(members).items()}
    removed = _removed(engine)
    lent = {id(owner_of(each)): each for each in streams}
    agents, numbers = [], (members, engine.store.kinds_of(members), *states.T)
    for ref, kind, high, low in zip(*(each.data for each in numbers), strict=True):  # no lists
        cls = engine.store.classes[kind]
        if (agent := engine.store.existing_proxy(ref)) is None:
            agent = _new_agent(engine, cls, ref)
        else:
            proxies.unwrap(agent, cls)
        _fill(agent, next(rows[cls]), _stream(lent.get(id(agent)), high << 64 | low), False)
        agents.append(agent)
    for agent, row, state in removed:
        cls = stood_for(agent)
        proxies.unwrap(agent, stand_in(cls, _Emptied) if row is None else cls)
        _fill(agent, row or {}, _stream(lent.get(id(agent)), state), True)
    return agents


def _rows(engine: CompiledEngine, cls: type, members: Refs) -> Iterator[Row]:
    fields = schema_of(cls).packed
    names, columns = [it.name for it in fields], [_column(engine, members, it) for it in fields]
    rows = zip(*columns, strict=True) if fields else repeat(())
    return (dict(zip(names, row, strict=True)) for row in rows)


def _column(engine: CompiledEngine, members: Refs, field: Field) -> list[object]:
    if any(isinstance(leaf, Ref) for leaf in leaves(field.type)):  # this makes their objects
        return [engine.fields.get(slot, field) for slot in (members & SLOT_MASK).tolist()]
    engine.store.read(members, field, column := Column(field.type))
    return list(column.parts()[0].tolist()) if type(field.type) is Number else column.values()


def _removed(engine: CompiledEngine) -> list[tuple[Agent, Row | None, int]]:
    """Each with its fields and its stream's state, or with None if its row has been reused."""
    found: dict[int, tuple[Agent, Row | None, int]] = {}
    while True:  # a field can lead to a further one
        known = {**engine.store.removed_proxies, **engine.store.proxies}.items()
        new = {r: it for r, it in known if r < NEWBORN_REF and r not in found and is_removed(it)}
        if not new:
            return list(found.values())
        for ref, agent in new.items():
            fields = schema_of(agent).packed
            try:
                row = {it.name: engine.fields.get(proxies.slot_of(agent), it) for it in fields}
                found[ref] = agent, row, state_of(proxies.NativeStream(agent))
            except RunError:
                found[ref] = agent, None, 1


def _new_agent(engine: CompiledEngine, cls: type[Agent], ref: int) -> Agent:
    agent, id = object.__new__(cls), ref >> SLOT_BITS
    enrol(agent, engine.model, id, engine.names.given.get(id))
    for field in schema_of(cls).fields.values():
        if not field.type.parts and field.default is not REQUIRED:
            set_attribute(agent, field.name, field.initial(cls))
    return agent


def _fill(agent: Agent, fields: Row, stream: Stream, is_removed: bool) -> None:
    for name, value in fields.items():
        set_attribute(agent, name, value)
    enrol(agent, agent.model, id_of(agent), given_name(agent), is_removed)
    set_stream(agent, stream)


def _stream(lent: Stream | None, state: int) -> Stream:
    if lent is not None:
        vars(lent).clear()
        lent.__class__ = _KeptStream
    stream: Stream = object.__new__(Stream) if lent is None else lent
    set_state(stream, state)
    return stream


class _KeptStream(Stream):
    """A plain stream, with the layout of a native one."""


class _Emptied:
    """A removed agent whose attributes are lost. It must not show its class's defaults instead."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __getattribute__(self, name: str) -> object:
        cls = plain_class(type(self))
        is_own = name in schema_of(cls).fields or name in assigned_by(cls)
        if is_own and name not in proxies.dict_of(self) and not hasattr(Agent, name):
            raise RunError(
                f"{super().__getattribute__('name')} was removed while the model was compiled, "
                f'and its {name} is gone. Test `agent.removed` first, or use engine="python".'
            )
        return super().__getattribute__(name)


# Spaces and mail. A mover reads now, and returns what writes once the agents have moved.


def _space_mover(space: SpaceLike, members: Refs, ids: Refs) -> Callable[[ByIds], None]:
    old, cells = index_of(space), cell_index_of(space) if isinstance(space, Discrete) else None
    residents = ids[old.holds(members)]
    places = cells.cells_of(members) if cells else old.positions(members)
    journeys = road_index_of(space).journeys(members) if isinstance(space, Roads) else None
    empties = cells.order_of_empties() if cells else None

    def move(by_ids: ByIds) -> None:
        own = dict(vars(space))  # a grid's shortcuts must not hide a method that the user replaced
        index: Any = engine_of(space).store.new_index(space)
        vars(space).update(own)
        set_index(space, index)
        index.fill(by_ids(residents), places)
        if journeys:
            index.resume(by_ids(residents), journeys)
        if empties is not None:
            index.restore_empties(empties)
        if isinstance(space, Network):
            edges_of(space).moved = None

    return move


def _had_mail(engine: CompiledEngine, members: Refs) -> NDArray[np.bool_]:
    """Under "event": who will not idle in this step."""
    if engine.queue.in_use:
        engine.queue.open()
        engine.queue.collect()
    if not (engine.queue.in_use and engine.is_event):
        return np.zeros(len(members), bool)
    columns = engine.memory.columns
    (inboxes,) = (each.array for each in columns if each.address == engine.world.inboxes)
    return np.asarray(inboxes[1::2][members & SLOT_MASK] == engine.clock.steps)
