"""hubbub's own attributes and methods of agents and models."""

from collections.abc import Callable
from functools import partial

from hubbub.compiled.compiler.api import container, deferred, mail, partition, references, spaces
from hubbub.compiled.compiler.cpython import objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib.writers import Writer
from hubbub.compiled.compiler.typesystem.types import (
    BOXED,
    NONE,
    RANDOM,
    Agents,
    Held,
    Method,
    StreamOf,
    Text,
    Transient,
    is_object,
)
from hubbub.compiled.compiler.typesystem.values import Value, number, tuple_of
from hubbub.compiled.limits import uncatchable
from hubbub.core.agent import Agent
from hubbub.core.columns import frozen
from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.core.store import ALL_IDS
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Opaque, Ref
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import Event
from hubbub.simultaneous.rules import no_id_yet


def of_agent(b: Builder, agent: Value, name: str) -> Value:
    knows_model = b.program.hints.get(("knows model", *references.classes_of(agent)))
    if name in ("model", "random") and not knows_model:
        references.added(b, agent)
    if name == "model":
        return Value(Held(b.program.model_class))
    if name == "random":
        return Value(RANDOM) if b.program.is_turn else _own_stream(b, agent)
    if name == "id":
        ref = references.added(b, agent).atom
        b.check(f"{ref} < NEWBORN_REF" if b.program.defers else "True", no_id_yet)
        return b.let(INT, f"{ref} >> SLOT_BITS")
    if name == "removed" and isinstance(agent.type, Transient):
        return b.let(BOOL, f"as_world(w).refs[{agent.atom}] < 0")
    if name == "removed":
        has_left = f" | {deferred.has_left(b, agent.atom)}" * b.program.defers
        return b.let(BOOL, f"(not is_living(w, {agent.atom})){has_left}")
    if name == "pos":
        return spaces.pos(b, references.added(b, agent))
    if name == "name":
        return container.name_of(b, references.added(b, agent).atom)
    return Value(Method(agent.type, name, "framework"), agent.parts)


def _own_stream(b: Builder, agent: Value) -> Value:
    """The stream that `agent.random` gives outside a turn. See core/streams.py."""
    agent = references.added(b, agent)
    references.slot(b, agent)
    return b.let(StreamOf(), f"select(as_world(w).is_observing != 0, 0, {agent.atom})")


def draw_from(b: Builder, stream: Value, write: Callable[[], Value]) -> Value:
    """Draws come from the row of the actor, and row 0 has the model's stream."""
    if stream.atom == "0" and not b.program.is_turn:
        return write()
    restore = f"as_world(w).actor = {b.whole('as_world(w).actor')}"
    b.emit(f"as_world(w).actor = {stream.atom}")
    with b.on_failure(restore):
        drawn = write()
    b.emit(restore)
    return drawn


def of_model(b: Builder, model: Value, name: str) -> Value:
    if name == "agents":
        partition.need_roll(b)
        return Value(Agents(Agent), ("as_world(w).everyone", "0", str(ALL_IDS)))
    if name == "random":
        return Value(RANDOM) if b.program.is_turn else Value(StreamOf(), ("0",))
    if name in ("steps", "time"):
        return b.let(INT if name == "steps" else FLOAT, f"as_world(w).{name}")
    return Value(Method(model.type, name, "framework"))


def as_agent(b: Builder, value: Value) -> Value:
    """A reference to an agent that has been added."""

    def explain() -> Exception:
        return InputError("Expected an agent, not None.")

    if value.type is NONE:
        b.fail(explain)
    value = convert.present(b, value, "use as an agent:")
    if is_object(value.type):
        agent = unboxing.agent(b, value)
        problem = "Expected an agent of this model, not {!r}."
        b.check(f"{agent.atom} != 0", lambda it: uncatchable(InputError(problem.format(it))), value)
        value = agent
    if not isinstance(value.type, (Ref, Transient)):
        raise b.refuse(f"An agent is needed here, not {value.type}.")
    return references.added(b, references.somebody(b, value, explain))


def snapshot(b: Builder, cls: type, low: str, high: str) -> Value:
    roster = b.program.link("roster", cls)
    return Value(Agents(cls), (roster, low, b.whole(f"min({high}, as_world(w).next_id)")))


def remove(b: Builder, agent: Value) -> None:
    agent = as_agent(b, agent)
    b.program.settle("removes", BOOL)
    leave = deferred.remove if b.program.defers else _retire
    flow.branch(b, f"is_living(w, {agent.atom})", lambda: leave(b, agent))


def _retire(b: Builder, agent: Value) -> None:
    for space in b.program.spaces:
        spaces.discard(b, space, agent.atom)
    b.emit(f"retire(w, {agent.atom})")


def _log(b: Builder, author: Value, event: Value) -> None:
    if is_object(event.type):
        mail.by_content(b, event, partial(_log, b, author))
        return
    cls = event.type.record if isinstance(event.type, Fixed) else None
    if not (cls and issubclass(cls, Event)):
        raise b.refuse(
            f"log takes an event, not {event.type}. Declare one as a subclass of hb.Event."
        )
    items = []
    for (name, field), item in zip(schema_of(cls).fields.items(), event.items, strict=True):
        if field.type == Opaque("str") and isinstance(item.type, Text):
            items.append(Value(Text(), item.parts))
        elif isinstance(field.type, Opaque):  # as it is now; a newborn in it has yet to get its id
            copy = objects.call(b, private_copy if b.program.defers else frozen, item)
            items.append(Value(BOXED, (mail.keep(b, "logged", copy),)))
        else:
            items.append(convert.fit(b, item, field.type, f"{cls.__name__}.{name}"))
    event = tuple_of(items, cls, tuple(schema_of(cls).fields))
    who = "as_world(w).actor" if isinstance(author.type, Held) else as_agent(b, author).atom
    stamp = Value(Fixed((INT, FLOAT, INT)), ("as_world(w).steps", "as_world(w).time", who))
    row = tuple_of([stamp, event])
    assert isinstance(event.type, Fixed)
    if b.program.defers:
        deferred.note(b, deferred.log_of(event.type), row)
    else:
        log = b.program.link("log", event.type)
        b.store(row, b.whole(f"reserve(w, {log}, {len(row.parts)})"))


AGENT_METHODS: dict[str, Writer] = {
    "remove": remove,
    "log": _log,
    "setup": lambda b, agent: None,
    "step": lambda b, agent: None,
    "idle": lambda b, agent: None,
    "see": lambda b, agent, others: None,
    "receive": lambda b, agent, message: None,
    "perceives": lambda b, agent, other: number(True),
}
MODEL_METHODS: dict[str, Writer] = {
    "remove": lambda b, model, agent_or_name: remove(b, agent_or_name),
    "log": _log,
    "stop": lambda b, model: b.emit("as_world(w).stopping = 1"),
}
