"""Mobile agents: leaving one container, and arriving in another."""

import warnings
from contextlib import ExitStack
from typing import Any, NamedTuple

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent, defines
from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.fields import REQUIRED
from hubbub.distributed.containers.post import Passport, Post, Row
from hubbub.messaging.bus import Mail


class Traveller(NamedTuple):
    passport: Passport
    name: str
    cls: bytes
    state: bytes
    stream: int
    is_paused: bool
    mail: list[Row]


def ask_to_leave(bus: Post, agent: Agent[Any], container: str) -> None:
    if container == bus.container:
        bus.departures.pop(agent.id, None)
        return
    if container not in bus.peers:
        cure = (
            "It has left." if container in bus.former_peers else suggest(str(container), bus.peers)
        )
        raise UnknownNameError(
            f"{agent.name} cannot go to {container!r}, which is no container of this cluster. "
            f"{cure} Test can_migrate(container) first."
        )
    _state_of(bus, agent)
    bus.departures[agent.id] = container


def _state_of(bus: Post, agent: Any) -> bytes:
    if defines(type(agent), "save_state"):
        state = agent.save_state()
        if not (isinstance(state, dict) or defines(type(agent), "load_state")):
            raise InputError(
                f"{agent.name}.save_state() gave a {type(state).__name__}. Return a dict of "
                "attributes, or define load_state(state)."
            )
        return bus.wire.checked(state, f"{agent.name}.save_state()")
    return bus.wire.checked(own_attributes(agent), agent.name)


def depart(bus: Post) -> list[tuple[str, Traveller]]:
    """Take out those who asked to leave. If one's state cannot be sent, all stay."""
    engine, wishes, bus.departures = bus._engine, sorted(bus.departures.items()), {}
    found = [(engine.names.living(id), to) for id, to in wishes if to in bus.peers]
    leaving = {agent: to for agent, to in found if agent is not None}
    for agent in leaving:
        passport = bus.passports.setdefault(agent._id, (str(bus.container), bus.number, agent._id))
        bus.holders[passport], bus.whereabouts[passport] = agent._id, str(bus.container)
    states = {agent: _state_of(bus, agent) for agent in leaving}
    for message in bus._all_pending() if leaving else ():
        if message._target in leaving:
            bus.packed(message.content)
    paused = set(bus._held)
    mail, travellers = _take_mail(bus, leaving), []
    for agent, container in leaving.items():
        passport, stream = bus.passports[agent._id], agent._stream or engine.open_stream(agent)
        name = agent._name or f"{agent.name}/{bus.container}"  # its id will change
        rows = [bus.row_of(message, passport) for message in mail[agent]]
        facts = bus.wire.dumps(type(agent)), states[agent], stream._state, agent in paused
        travellers.append((container, Traveller(passport, name, *facts, rows)))
        bus.whereabouts[passport] = container
        bus.just_left.append(passport)
        engine.remove(agent)
    return travellers


def _take_mail(bus: Post, agents: Any) -> dict[Any, list[Mail]]:
    mail = {agent: bus._held.pop(agent, []) + bus._inboxes.pop(agent, []) for agent in agents}

    def stays(message: Mail) -> bool:
        if message._target not in mail or message._due is None:
            return True
        mail[message._target].append(message)
        return False

    if mail:
        bus._for_newborns = list(filter(stays, bus._for_newborns))
        bus._later = [entry for entry in sorted(bus._later) if stays(entry[2])]
        bus._outbox = list(filter(stays, bus._outbox))
    return mail


def arrive(bus: Post, travellers: list[Traveller]) -> None:
    engine: Any = bus._engine
    agents = []
    for each in travellers:
        if (cls := bus.wire.loads(each.cls)) not in engine.classes:
            engine.register(cls)
        name = each.name
        while engine.names.find(name):
            name += f"/{each.passport[0]}"
        if name != each.name:
            warnings.warn(
                f"{bus.container} already has an agent {each.name!r}, so the one that arrives is "
                f"now {name!r}. Give mobile agents names that are unique in the cluster.",
                stacklevel=1,
            )
        engine.admit(agent := object.__new__(cls), name)
        engine.names.give(name, agent._id)
        engine.open_stream(agent)._state = each.stream
        bus.passports[agent._id], bus.holders[each.passport] = each.passport, agent._id
        bus.whereabouts[each.passport] = str(bus.container)
        if each.is_paused:
            bus._held[agent] = []
        agents.append(agent)
        bus.just_came.add(agent._id)
    engine.awaiting_setup = engine.next_id
    with ExitStack() as stack:  # last in, first out; and one's error spares the others
        for agent in reversed(agents):
            if defines(type(agent), "on_arrival"):
                stack.callback(engine._take_turns, [agent], "on_arrival")
        stack.callback(bus.queue, [row for each in travellers for row in each.mail])
        for agent, each in reversed(list(zip(agents, travellers, strict=True))):
            stack.callback(_load_state, bus, agent, each.state)


def _load_state(bus: Post, agent: Any, packed: bytes) -> None:
    cls = type(agent)
    for name, field in cls._declared.fields.items():
        if field.default is not REQUIRED:
            object.__setattr__(agent, name, field.initial(cls))
    state = bus.wire.loads(packed)
    if defines(cls, "load_state"):
        agent.load_state(state)
    else:
        for name, value in state.items():
            object.__setattr__(agent, name, value)
