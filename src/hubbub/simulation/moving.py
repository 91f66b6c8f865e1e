"""Moves a model from the compiled engine to the Python one, in place.

The engine, the bus, rosters, streams and agents' objects all change their class and keep their
identity. So whatever holds one stays valid, even a call that is under way. Unlike a checkpoint,
this copies only what is in native memory, and never looks into the user's own objects.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

from hubbub.compiled import proxies
from hubbub.compiled.engine import CompiledEngine, Refs
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.core.agent import Agent, set_attribute
from hubbub.core.assigned import assigned_by
from hubbub.core.columns import Column
from hubbub.core.engine import ALL_IDS
from hubbub.core.errors import RunError
from hubbub.core.fields import REQUIRED, Field
from hubbub.core.interpreter import collecting_seldom
from hubbub.core.random import Stream
from hubbub.core.roster import ListRoster
from hubbub.core.stand_ins import stand_in
from hubbub.core.types import Number, Ref, leaves
from hubbub.simulation.options import classes_for
from hubbub.simultaneous.belongings import Belongings
from hubbub.space.discrete import Discrete
from hubbub.space.network import Network

Agents = list[Agent[Any]]
ByIds = Callable[[Any], Agents]

_IN_WORLD = (
    "steps", "time", "stopping", "next_id", "deaths", "first_newborn", "awaiting_setup",
    "shuffle_drawn",
)  # fmt: skip
_set_class = vars(object)["__class__"].__set__  # an agent's object hides this


def is_delivering(bus: Any) -> bool:
    """Whether an error has left mail half delivered, which a backlog cannot express."""
    names = ("leaving", "arrived") if bus._is_event else ("leaving",)
    return bool(bus._vectors) and any(bus._vector(name).header.length for name in names)


def to_python(engine: Any, chosen: list[Any], streams: list[Any]) -> None:
    """`chosen` are the rosters of a fixed choice, and `streams` those that agents have lent."""
    model = engine.model
    engine_class, bus_class = classes_for("python", model.schedule)

    # All that is in native memory is read first, as the rest destroys the way to it.
    members = engine.everyone.between(0, ALL_IDS)
    ids, states = engine.ids(members), engine.streams(members)
    choices = [(roster, engine.ids(roster.between(0, ALL_IDS))) for roster in chosen]
    followers, counts = engine._followers, {name: getattr(engine, name) for name in _IN_WORLD}
    movers = [_space_mover(space, members, ids) for space in engine.spaces]
    movers.append(_bus_mover(engine.bus, bus_class, members, ids))
    with collecting_seldom():
        agents = _plain_agents(engine, members, states, streams)

    def by_ids(wanted: Any) -> Agents:
        return list(map(agents.__getitem__, ids.searchsorted(wanted).tolist()))

    blank = engine_class(model, model.seed, model.schedule, model.threads)
    _become(engine, blank, vars(engine))
    for name, count in counts.items():
        setattr(engine, name, count)
    if engine.is_simultaneous:
        engine.belongings = Belongings(engine, None)
    else:  # so that setting its attributes is quick again
        vars(model)["_guarded"] = type(model)._guarded
    _become(engine.everyone, ListRoster(engine, agents), {})
    for roster in followers:
        _become(roster, ListRoster(engine, [], roster._accepts), {})
    for roster, own in choices:
        _become(roster, ListRoster(engine, by_ids(own)), {})
    for move in movers:
        move(by_ids)
    object.__setattr__(model, "engine", "python")


def _become(old: Any, new: Any, kept: dict[str, Any]) -> None:
    """Give `old` the class and the attributes of `new`, with the values in `kept` where it can."""
    old.__dict__ = {name: kept.get(name, value) for name, value in vars(new).items()}
    old.__class__ = type(new)


# Agents.


def _plain_agents(engine: CompiledEngine, members: Refs, states: Any, streams: list[Any]) -> Agents:
    """The living, as the Python engine keeps them. Removed ones that have an object follow suit."""
    engine.attributes.release(list(engine.attributes.types))
    rows = {cls: _rows(engine, cls, own) for cls, own in engine.by_class(members).items()}
    removed = _removed(engine)
    lent = {id(each._agent): each for each in streams}
    agents, numbers = [], (members, engine._kinds(members), *states.T)
    for ref, kind, high, low in zip(*(each.data for each in numbers), strict=True):  # no lists
        cls = engine.classes[kind]
        if (agent := engine.existing_proxy(ref)) is None:
            agent = _new_agent(engine, cls, ref)
        else:
            _unwrap(agent, cls)
        _fill(agent, next(rows[cls]), _stream(lent.get(id(agent)), high << 64 | low), False)
        agents.append(agent)
    for agent, row, state in removed:
        cls = agent._plain
        _unwrap(agent, stand_in(cls, _Emptied) if row is None else cls)
        _fill(agent, row or {}, _stream(lent.get(id(agent)), state), True)
    return agents


def _rows(engine: CompiledEngine, cls: Any, members: Refs) -> Iterator[dict[str, Any]]:
    fields = [field for field in cls._declared.fields.values() if field.type.parts]
    names, columns = [it.name for it in fields], [_column(engine, members, it) for it in fields]
    rows = zip(*columns, strict=True) if fields else repeat(())
    return (dict(zip(names, row, strict=True)) for row in rows)


def _column(engine: CompiledEngine, members: Refs, field: Field) -> list[Any]:
    if any(isinstance(leaf, Ref) for leaf in leaves(field.type)):  # this makes their objects
        return [engine.fields.get(slot, field) for slot in (members & SLOT_MASK).tolist()]
    engine.read(members, field, column := Column(field.type))
    return list(column.parts()[0].tolist()) if type(field.type) is Number else column.values()


def _removed(engine: CompiledEngine) -> list[tuple[Any, dict[str, Any] | None, int]]:
    """Each with its fields and its stream's state, or with None if its row has been reused."""
    found: dict[int, tuple[Any, dict[str, Any] | None, int]] = {}
    while True:  # a field can lead to a further one
        known = {**engine._removed_proxies, **engine._proxies}.items()
        new = {r: it for r, it in known if r < NEWBORN_REF and r not in found and it._removed}
        if not new:
            return list(found.values())
        for ref, agent in new.items():
            fields = [field for field in agent._declared.fields.values() if field.type.parts]
            try:
                row = {it.name: engine.fields.get(proxies.slot_of(agent), it) for it in fields}
                found[ref] = agent, row, proxies.NativeStream(agent)._state
            except RunError:
                found[ref] = agent, None, 1


def _new_agent(engine: CompiledEngine, cls: Any, ref: int) -> Any:
    agent, id = object.__new__(cls), ref >> SLOT_BITS
    set_attribute(agent, "model", engine.model)
    set_attribute(agent, "_id", id)
    if (name := engine.names.given.get(id)) is not None:
        set_attribute(agent, "_name", name)
    for field in cls._declared.fields.values():
        if not field.type.parts and field.default is not REQUIRED:
            set_attribute(agent, field.name, field.initial(cls))
    return agent


def _unwrap(agent: Any, cls: type) -> None:
    del proxies.dict_of(agent)["_ref"]
    _set_class(agent, cls)


def _fill(agent: Any, fields: dict[str, Any], stream: Stream, is_removed: bool) -> None:
    for name, value in fields.items():
        set_attribute(agent, name, value)
    set_attribute(agent, "_removed", is_removed)
    set_attribute(agent, "_stream", stream)
    for empty in ("_home", "_pos", "_elsewhere"):
        set_attribute(agent, empty, None)


def _stream(lent: Any, state: int) -> Stream:
    if lent is not None:
        del lent._agent
        lent.__class__ = _KeptStream
    stream: Stream = object.__new__(Stream) if lent is None else lent
    stream._state = state
    return stream


class _KeptStream(Stream):
    """A plain stream, with the layout of a native one."""


class _Emptied:
    """A removed agent whose attributes are lost. It must not show its class's defaults instead."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __getattribute__(self, name: str) -> Any:
        cls = vars(type(self))["_plain"]
        is_own = name in cls._declared.fields or name in assigned_by(cls)
        if is_own and name not in proxies.dict_of(self) and not hasattr(Agent, name):
            raise RunError(
                f"{super().__getattribute__('name')} was removed while the model was compiled, "
                f'and its {name} is gone. Test `agent.removed` first, or use engine="python".'
            )
        return super().__getattribute__(name)


# Spaces and mail. Each mover reads now, and returns what writes once the agents have moved.


def _space_mover(space: Any, members: Refs, ids: Refs) -> Callable[[ByIds], None]:
    old, has_cells = space._index, isinstance(space, Discrete)
    residents = ids[old.holds(members)]
    places = old.cells_of(members) if has_cells else old.positions(members)
    empties = old.order_of_empties() if has_cells else None

    def move(by_ids: ByIds) -> None:
        own = dict(vars(space))  # a grid's shortcuts must not hide a method that the user replaced
        index = space._engine.new_index(space)
        vars(space).update(own, _index=index)
        index.fill(by_ids(residents), places)
        if empties is not None:
            index.restore_empties(empties)
        if isinstance(space, Network):
            space._edges.moved = None

    return move


def _bus_mover(bus: Any, cls: Any, members: Refs, ids: Refs) -> Callable[[ByIds], None]:
    had_mail = ids[:0]
    if bus._in_use:
        bus.open()
        bus.collect()
    if bus._in_use and bus._is_event:  # those who will not idle in this step
        columns = bus._engine.memory.columns
        (inboxes,) = (each.array for each in columns if each.address == bus._world.inboxes)
        had_mail = ids[inboxes[1::2][members & SLOT_MASK] == bus._engine.steps]
    backlog = bus._backlog()

    def move(by_ids: ByIds) -> None:
        blank = cls(bus._engine, bus._is_event)
        _become(bus, blank, vars(bus) | {"_sweep_at": 0})
        bus._forget_handlers()
        bus._restore(backlog)
        bus._had_mail.update(by_ids(had_mail))

    return move
