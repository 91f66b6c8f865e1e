"""Mobile agents: leaving one container, and arriving in another."""

import warnings
from contextlib import ExitStack
from typing import Any, NamedTuple

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent, defines
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.fields import REQUIRED, schema_of
from hubbub.core.identity import id_of, is_removed, stream_of
from hubbub.core.random import set_state, state_of
from hubbub.core.stand_ins import plain_class
from hubbub.distributed.containers.router import ClusterRouter, Packet, Passport
from hubbub.messaging.message import Mail, target_of


class Traveller(NamedTuple):
    passport: Passport
    name: str
    cls: bytes
    state: bytes
    stream: int
    is_paused: bool
    mail: list[Packet]


def ask_to_leave(router: ClusterRouter, agent: Agent, container: str) -> None:
    if container == router.container:
        router.departures.pop(agent.id, None)
        return
    if container not in router.peers:
        has_left = container in router.former_peers
        cure = "It has left." if has_left else suggest(str(container), router.peers)
        raise UnknownNameError(
            f"{agent.name} cannot go to {container!r}, which is no container of this cluster. "
            f"{cure} Test can_migrate(container) first."
        )
    _state_of(router, agent)
    router.departures[agent.id] = container


def _state_of(router: ClusterRouter, agent: Any) -> bytes:
    if defines(type(agent), "save_state"):
        state = agent.save_state()
        if not (isinstance(state, dict) or defines(type(agent), "load_state")):
            raise InputError(
                f"{agent.name}.save_state() gave a {type(state).__name__}. Return a dict of "
                "attributes, or define load_state(state)."
            )
        return router.wire.checked(state, f"{agent.name}.save_state()")
    attributes = own_attributes(agent) | router.engine.store.attributes_apart(agent)
    return router.wire.checked(attributes, agent.name)


def depart(router: ClusterRouter) -> list[tuple[str, Traveller]]:
    """Take out those who asked to leave. If one's state cannot be sent, all stay."""
    engine, departures, router.departures = router.engine, sorted(router.departures.items()), {}
    found = [(engine.names.living(id), to) for id, to in departures if to in router.peers]
    leaving = {agent: to for agent, to in found if agent is not None}
    if not leaving:
        return []
    for agent in leaving:
        id = id_of(agent)
        passport = router.passports.setdefault(id, (router.container, router.number, id))
        router.holders[passport], router.whereabouts[passport] = id, router.container
    states = {agent: _state_of(router, agent) for agent in leaving}
    for message in router.queue.mail_for(leaving):
        router.packed(message.content)
    paused, travellers = set(filter(router.queue.is_held, leaving)), []
    mail: dict[Agent, list[Mail]] = {agent: [] for agent in leaving}
    for message in router.queue.take_mail(leaving):
        mail[target_of(message)].append(message)
    for agent, container in leaving.items():
        passport = router.passports[id_of(agent)]
        stream = stream_of(agent) or engine.store.open_stream(agent)
        # A default name has the id in it, which will change.
        name = engine.names.given.get(id_of(agent)) or f"{agent.name}/{router.container}"
        packets = [router.packet_of(message, passport) for message in mail[agent]]
        cls = router.wire.dumps(plain_class(type(agent)))
        facts = cls, states[agent], state_of(stream), agent in paused
        travellers.append((container, Traveller(passport, name, *facts, packets)))
        router.whereabouts[passport] = container
        router.just_left.append(passport)
        engine.store.remove(agent)
    return travellers


def arrive(router: ClusterRouter, travellers: list[Traveller]) -> None:
    engine, agents = router.engine, []
    for each in travellers:
        if (cls := router.wire.loads(each.cls)) not in engine.store.classes:
            engine.store.register(cls)
        name = each.name
        while engine.names.find(name):
            name += f"/{each.passport[0]}"
        if name != each.name:
            warnings.warn(
                f"{router.container} already has an agent {each.name!r}, so the one that arrives "
                f"is now {name!r}. Give mobile agents names that are unique in the cluster.",
                stacklevel=1,
            )
        agent = engine.store.admit_blank(cls, name)
        engine.names.give(name, id_of(agent))
        set_state(engine.store.open_stream(agent), each.stream)
        router.passports[id_of(agent)], router.holders[each.passport] = each.passport, id_of(agent)
        router.whereabouts[each.passport] = router.container
        if each.is_paused:
            router.queue.start_holding(agent)
        agents.append(agent)
        router.just_came.add(id_of(agent))
    engine.schedule.awaiting_setup = engine.store.next_id
    with ExitStack() as stack:  # last in, first out; and one's error spares the others
        for agent in reversed(agents):
            if defines(type(agent), "on_arrival"):
                stack.callback(_greet, engine, agent)
        mail = [packet for each in travellers for packet in each.mail]
        stack.callback(lambda: router.queue.put_first(router.messages_of(mail)))
        for agent, each in reversed(list(zip(agents, travellers, strict=True))):
            stack.callback(_load_state, router, agent, each.state)


def _greet(engine: Engine, agent: Any) -> None:
    """This runs as Python on either engine."""
    try:
        if not is_removed(agent):
            engine.actor = agent
            engine.control.waiter.finish(agent.on_arrival())
    except BaseException as error:
        engine.blame(error, agent.name, "on_arrival")
        raise
    finally:
        engine.actor = None


def _load_state(router: ClusterRouter, agent: Any, packed: bytes) -> None:
    cls = plain_class(type(agent))
    for name, field in schema_of(cls).fields.items():
        if field.default is not REQUIRED:
            object.__setattr__(agent, name, field.initial(cls))
    state = router.wire.loads(packed)
    given = {} if defines(cls, "load_state") else state
    if router.model.engine == "compiled":  # where a field cannot be left unset
        for field in schema_of(cls).packed:
            if field.default is REQUIRED and field.name not in given:
                why = f"Its state may leave {cls.__name__}.{field.name} unset: give that a default."
                router.refuse(agent.name, why)
    if defines(cls, "load_state"):
        agent.load_state(state)
    router.engine.store.check_attributes(agent, given)
    for name, value in given.items():
        try:
            object.__setattr__(agent, name, value)
        except InputError as misfit:
            router.refuse(agent.name, misfit)
