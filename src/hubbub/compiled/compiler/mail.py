"""Sending, and what compiled code can ask of a message."""

from collections.abc import Callable
from typing import Any

from hubbub.compiled.compiler import containers, convert, flow, framework, inputs, iteration
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.types import (
    ADDRESS,
    NONE,
    Agents,
    Draft,
    Held,
    ListOf,
    MessageOf,
    Text,
    content_type,
)
from hubbub.compiled.compiler.values import NOTHING, Value, number
from hubbub.compiled.native import mail
from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Ref
from hubbub.messaging.bus import bad_delay
from hubbub.messaging.events import CONTROLS, EndEvent, Event, PauseEvent
from hubbub.messaging.message import ALL, ENV

NO_DELAY = number(0)
MODEL = Value(ADDRESS, ("0",))


def stored_type(b: Builder, cls: type) -> Any:
    """How content of a class lies in a message. From now on, agents can be sent it."""
    try:
        kind = content_type(cls)
    except InputError as error:
        raise b.refuse(str(error)) from None
    if cls not in b.program.contents:
        b.program.contents.add(cls)
        b.program.changed = True
    return kind


def attribute(b: Builder, message: Value, name: str) -> Value:
    assert isinstance(message.type, MessageOf)
    header, content = message.parts, Value(message.type.content, message.parts[mail.TAG :])
    if name in ("parent", "conversation"):
        word = header[mail.PARENT if name == "parent" else mail.CONVERSATION]
        problem = "Compiled code reads a conversation as an int, but this one is text."
        b.check(f"({word} == NO_NUMBER) | ({word} > -(2**62))", lambda: InputError(problem))
        return b.let(Maybe(INT), f"{word} != NO_NUMBER", f"select({word} != NO_NUMBER, {word}, 0)")
    if name == "action" and isinstance(content.type, Fixed):
        return inputs.constant(b, content.type.record.__name__)
    if name == "action":
        return b.let(Text(), f"load(data_of(as_post(w).actions), {content.atom})")
    plain = {
        "id": Value(INT, (header[mail.ID],)),
        "time": Value(FLOAT, (header[mail.TIME],)),
        "source": Value(Ref(b.program.subclasses([Agent])), (header[mail.SOURCE],)),
        "sender": Value(ADDRESS, (header[mail.SOURCE],)),
        "receiver": Value(ADDRESS, (header[mail.TARGET],)),
        "content": content,
    }
    if name not in plain:
        raise b.refuse(
            f"Compiled code cannot read a message's {name}. Send an hb.Event with fields."
        )
    return plain[name]


def address_of(b: Builder, to: Value) -> Value:
    """One receiver, as a reference in which 0 is the model."""
    if to.type is ADDRESS:
        return to
    if isinstance(to.type, Held) or to.type == Text(ENV):
        return MODEL
    if not isinstance(to.type, Text):
        return Value(ADDRESS, framework.as_agent(b, to).parts)
    if (name := to.type.known) is None:
        raise b.refuse("Compiled code needs a name as a literal. Or keep the agent in a field.")

    def read(model: Any) -> int:
        bus = model._engine.bus
        return (
            -1 if model._engine.names.id_of(name) is None else int(bus.reference(bus._named(name)))
        )

    return b.load(ADDRESS, "t", b.program.input(("agent named", name), read, INT).offset)


def _content(b: Builder, content: Value) -> tuple[type, Value]:
    content = convert.present(b, content, "send")
    if isinstance(content.type, Text):
        return str, Value(stored_type(b, str), content.parts)
    cls = content.type.record if isinstance(content.type, Fixed) else None
    if not (cls and issubclass(cls, Event)):
        raise b.refuse(f"Compiled code sends an hb.Event or a constant text, not {content.type}.")
    return cls, convert.fit(b, content, stored_type(b, cls), f"A field of {cls.__name__}")


def _conversation(b: Builder, given: Value) -> str:
    if given.type is NONE:
        return "NO_NUMBER"
    if isinstance(given.type, Text):
        return f"NO_NUMBER + 1 + {given.atom}"
    if isinstance(given.type, Maybe):
        return b.whole(f"select({given.parts[0]}, {_conversation(b, given.inner)}, NO_NUMBER)")
    return convert.as_int(b, given, "a conversation").atom


def _send(b: Builder, sender: Value, to: Value, content: Value, delay: Value, talk: str) -> Value:
    source = address_of(b, sender).atom
    cls, content = _content(b, content)
    delay = convert.numeric(b, delay, "wait for")
    wait = convert.as_float(b, delay).atom
    if delay.known is None or delay.known < 0:
        b.check(f"({wait} >= 0.0) & ({wait} < inf)", bad_delay, delay)
    defers = b.program.defers
    first = b.let(INT, "begin_send(w)" if defers else "as_post(w).next_message")
    tag = f"{b.program.link('content', cls)} * {mail.FLAGS}"

    def queue(target: str, flags: str) -> None:
        header = f"{source}, {target}, {tag} + {flags}, {wait}, {talk}"
        start = f"note_message(w, {first.atom}" if defers else "new_message(w"
        record = b.whole(f"{start}, {header})")
        b.store(content, record, mail.CONTENT)
        if not defers:
            b.emit(f"trace_message(w, {record})")

    def to_one(receiver: Value, flags: str = "0") -> None:
        target = address_of(b, receiver).atom
        if isinstance(receiver.type, Text):
            b.check(
                f"{target} >= 0",
                _unknown,
                Value(Ref(frozenset()), ("as_world(w).actor",)),
                receiver,
            )
        if cls is PauseEvent and isinstance(receiver.type, (Ref, Draft)):
            raise b.refuse(str(pauses_only_runs()))

        def natively() -> None:
            queue(target, flags)

        def by_python() -> None:
            refs = ("as_world(w).actor", source, target)
            agents = (Value(Ref(frozenset()), (each,)) for each in refs)
            b.errand(_send_control, *agents, content, delay, b.let(INT, talk))

        def to_whole_run() -> None:
            """`EventBus._send`."""
            everyone, flags = framework.of_model(b, sender, "agents"), str(mail.BROADCAST)
            if cls is EndEvent:
                iteration.each(b, everyone, [], lambda each: queue(each.atom, flags))
            queue("0", flags)

        if cls not in CONTROLS:
            natively()
        elif defers:
            b.check(f"{target} == 0" if cls is PauseEvent else "True", pauses_only_runs)
            flow.switch(b, [(f"{target} == 0", to_whole_run), ("True", natively)])
        elif cls is PauseEvent:
            by_python()
        else:
            flow.switch(b, [(f"{target} == 0", by_python), ("True", natively)])

    is_to_all = to.type == Text(ALL)
    listed = to.type.items if isinstance(to.type, Fixed) else ()
    includes_model = any(isinstance(each, Held) or each == Text(ENV) for each in listed)
    if cls in CONTROLS and (is_to_all or includes_model):
        to_one(MODEL)
    elif is_to_all or isinstance(to.type, (ListOf, Agents, Fixed)):

        def to_each(receiver: Value) -> None:
            follows = f"{mail.FOLLOWS} * (as_post(w).next_message > {first.atom})"
            flags = f"{mail.BROADCAST * is_to_all} + {0 if defers else follows}"
            wanted = f"{receiver.atom} != {source}" if is_to_all else "True"
            flow.branch(b, wanted, lambda: to_one(receiver, flags))

        if isinstance(to.type, Fixed):
            for item in to.items:
                to_each(item)
        else:
            everyone = (
                framework.of_model(b, sender, "agents") if is_to_all else containers.list_of(b, to)
            )
            iteration.each(b, everyone, [], to_each)
        if not defers:
            b.emit(f"skip_id(w, {first.atom})")
    else:
        to_one(to)
    return first


def pauses_only_runs() -> InputError:
    return InputError("The compiled engine pauses only the whole run. Send this to hb.ENV.")


def _unknown(actor: Any, name: str) -> Exception:
    return actor.model._engine.names.unknown(name)  # type: ignore[no-any-return]


def _send_control(
    actor: Any, source: Any, target: Any, content: Any, delay: float, talk: int
) -> None:
    bus = actor.model._engine.bus
    bus._send(source, ENV if target is None else target, content, delay, bus.conversation_of(talk))


def send(
    b: Builder,
    sender: Value,
    to: Value,
    content: Value,
    delay: Value = NO_DELAY,
    conversation: Value = NOTHING,
) -> Value:
    return _send(b, sender, to, content, delay, _conversation(b, conversation))


def broadcast(
    b: Builder,
    sender: Value,
    content: Value,
    delay: Value = NO_DELAY,
    conversation: Value = NOTHING,
) -> Value:
    return send(b, sender, inputs.constant(b, ALL), content, delay, conversation)


def reply(
    b: Builder, sender: Value, message: Value, content: Value, delay: Value = NO_DELAY
) -> Value:
    if not isinstance(message.type, MessageOf):
        raise b.refuse(f"reply takes the message to answer first, not {message.type}.")
    to = attribute(b, message, "sender")
    return _send(b, sender, to, content, delay, message.parts[mail.CONVERSATION])


def cancel(b: Builder, sender: Value, id: Value) -> Value:
    b.program.uses_mail = True
    kernel = "cancel_later" if b.program.defers else "cancel_message"
    return b.let(BOOL, f"{kernel}(w, {convert.as_int(b, id, 'an id').atom})")


METHODS: dict[str, Callable[..., Any]] = {
    "send": send,
    "broadcast": broadcast,
    "reply": reply,
    "cancel": cancel,
}
