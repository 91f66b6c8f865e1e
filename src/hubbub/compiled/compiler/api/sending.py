"""Sending: to one receiver or several, and what a record holds of the content."""

from collections.abc import Callable
from functools import partial

from hubbub.compiled import callbacks, native_engine
from hubbub.compiled.compiler.api import container, framework, inputs, mail
from hubbub.compiled.compiler.cpython import objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.stdlib.writers import Writer
from hubbub.compiled.compiler.syntax import comparisons, iteration
from hubbub.compiled.compiler.typesystem.types import (
    ADDRESS,
    BOXED,
    NONE,
    Agents,
    Held,
    ListOf,
    MessageOf,
    Object,
    Text,
    Transient,
    content_class,
    has_objects,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, ZERO, Value, number, tuple_of
from hubbub.compiled.native.mail import BROADCAST, CONTENT, CONVERSATION, FLAGS, FOLLOWS, SOURCE
from hubbub.core.protocols import ModelLike
from hubbub.core.types import BOOL, INT, Fixed, Maybe, Ref, Type
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import CONTROLS, EndEvent, PauseEvent
from hubbub.messaging.message import ALL, ENV
from hubbub.messaging.queue import bad_delay, pauses_only_runs


def _stored(b: Builder, content: Value, kind: Type, what: str) -> Value:
    """Content as a record holds it."""
    stored = convert.fit(b, content, kind, what)
    originals, items = (it.items if isinstance(kind, Fixed) else [it] for it in (content, stored))
    for given, item in zip(originals, items, strict=True):
        if isinstance(item.type, Object):
            mail.keep(b, "sent", objects.of_class(None, item.atom))
        elif isinstance(item.type, Text) and not isinstance(given.type, Text):
            mail.keep(b, "sent", objects.of_class(None, b.whole(f"-{item.atom}")))
    return stored


def _conversation(b: Builder, given: Value) -> str:
    if given.type is NONE:
        return "NO_NUMBER"
    if isinstance(given.type, Text):
        return f"NO_NUMBER + 1 + {given.atom}"
    if is_object(given.type) or given.type is ADDRESS:
        return objects.call(b, callbacks.conversation, objects.model(b), given, result=int).atom
    if isinstance(given.type, Maybe):
        return b.whole(f"select({given.parts[0]}, {_conversation(b, given.inner)}, NO_NUMBER)")
    return convert.as_int(b, given, "a conversation").atom


def _send(
    b: Builder,
    sender: Value,
    to: Value,
    content: Value,
    delay: Value,
    talk: str,
    is_broadcast: str = "False",  # for a list of receivers that an address with @ stood for
) -> Value:
    content = objects.dynamic(b, content) if isinstance(content.type, Maybe) else content
    again = partial(_send, b, sender, delay=delay, talk=talk)
    if is_object(content.type) and content.type not in (Object(str), BOXED):
        as_text = partial(again, to, objects.of_class(str, content.parts[-1]))

        def as_other() -> Value:
            return again(to, Value(BOXED, (objects.box(b, content),)))

        as_event = partial(mail.by_content, b, content, partial(again, to), as_other)
        return flow.branch(b, objects.has_class(b, content, str), as_text, as_event)
    cls = content_class(python_class(content.type) or object)
    if is_object(to.type) or to.type == Text() or _is_for_router(b, to, cls):
        return _by_receivers(b, to, partial(again, content=content), cls in CONTROLS)
    source = mail.address_of(b, sender).atom
    kind, given = mail.stored_type(b, cls), content
    may_not_travel = b.program.is_in_container and has_objects(kind)
    as_stored = partial(_stored, b, kind=kind, what=f"A field of {cls.__name__}")
    content = as_stored(content)
    is_shared = "False"  # by several receivers, each of whom then gets a copy of its objects
    delay = convert.numeric(b, delay, "wait for")
    wait = convert.as_float(b, delay).atom
    if delay.known is None or delay.known < 0:
        b.check(f"({wait} >= 0.0) & ({wait} < inf)", bad_delay, delay)
    defers, model = b.program.defers, Value(Held(b.program.model_class))
    everyone = partial(framework.of_model, b, sender, "agents")
    first = b.let(INT, "begin_send(w)" if defers else "as_mail(w).next_message")
    tag = f"{b.program.link('content', cls)} * {FLAGS}"

    def queue(target: str, flags: str) -> None:
        header = f"{source}, {target}, {tag} + {flags}, {wait}, {talk}"
        start = f"note_message(w, {first.atom}" if defers else "new_message(w"
        own = flow.branch(b, is_shared, lambda: as_stored(_copied(b, content)), lambda: content)
        record = b.whole(f"{start}, {header})")
        b.store(own, record, CONTENT)
        if not defers:
            b.emit(f"trace_message(w, {record})")

    def check_content(receiver: Value) -> None:
        target = mail.address_of(b, receiver).atom
        flow.branch(b, f"{target} != -1", lambda: container.check_content(b, target, given))

    def to_one(receiver: Value, flags: str = "0") -> None:
        target = mail.address_of(b, receiver).atom
        if isinstance(receiver.type, Text) and receiver.type.known:
            b.check(f"{target} != -1", _unknown, model, receiver)
        if cls is PauseEvent and isinstance(receiver.type, (Ref, Transient)):
            raise b.refuse(str(pauses_only_runs()))
        natively = partial(queue, target, flags)

        def by_python() -> None:
            ends = (Value(INT, (each,)) for each in (source, target))
            b.upcall(_send_control, model, *ends, content, delay, b.let(INT, talk))

        def to_whole_run() -> None:
            """`MailQueue.send`."""
            flags = str(BROADCAST)
            if cls is EndEvent:
                iteration.each(b, everyone(), [], lambda each: queue(each.atom, flags))
            queue("0", flags)
            if b.program.is_in_container:
                iteration.each(b, container.peers(b), [], lambda each: queue(each.atom, flags))

        if cls not in CONTROLS:
            natively()
        elif defers:
            b.check(f"{target} == 0" if cls is PauseEvent else "True", pauses_only_runs)
            flow.branch(b, f"{target} == 0", to_whole_run, natively)
        elif cls is PauseEvent:
            by_python()
        else:
            flow.branch(b, f"{target} == 0", by_python, natively)

    is_to_all = to.type == Text(ALL)
    listed = to.type.items if isinstance(to.type, Fixed) else ()
    includes_model = any(isinstance(each, Held) or each == Text(ENV) for each in listed)
    if cls in CONTROLS:
        b.stay_python("The model's code sends control events only as Python.")
    if cls in CONTROLS and (is_to_all or includes_model):
        to_one(mail.MODEL)
    elif is_to_all or isinstance(to.type, (ListOf, Agents, Fixed)):

        def to_each(receiver: Value) -> None:
            follows = f"{FOLLOWS} * (as_mail(w).next_message > {first.atom})"
            is_copy = is_to_all or is_broadcast
            flags = f"{BROADCAST} * int({is_copy}) + {0 if defers else follows}"
            wanted = f"{receiver.atom} != {source}" if is_to_all else "True"
            flow.branch(b, wanted, lambda: to_one(receiver, flags))

        if isinstance(to.type, Fixed):
            is_shared = str(has_objects(kind) and len(to.items) > 1)
            for item in to.items if may_not_travel else ():  # before any copy goes out
                check_content(item)
            for item in to.items:
                to_each(item)
        else:
            receivers = everyone() if is_to_all else containers.list_of(b, to)
            if has_objects(kind):
                is_sender = f"({source} != 0 and is_living(w, {source}))" if is_to_all else "0"
                is_shared = b.flag(f"{iteration.length(b, receivers)} - {is_sender} > 1")
            if may_not_travel and not is_to_all:
                iteration.each(b, receivers, [], check_content)
            iteration.each(b, receivers, [], to_each)
        if not defers:
            b.emit(f"skip_id(w, {first.atom})")
    else:
        if may_not_travel:
            check_content(to)
        to_one(to)
    return first


def _is_for_router(b: Builder, to: Value, cls: type) -> bool:
    """Whether it is a fixed address with an @ that may stand for several receivers."""
    if not (b.program.is_in_container and isinstance(to.type, Text) and to.type.known):
        return False
    name, at, place = to.type.known.rpartition("@")
    return bool(at) and (ALL in (name, place) or cls in CONTROLS)


def _copied(b: Builder, content: Value) -> Value:
    """With a copy of each of its objects."""
    if isinstance(kind := content.type, Fixed):
        return tuple_of([_copied(b, item) for item in content.items], kind.record, kind.names)
    if isinstance(kind, Object):
        return objects.call(b, private_copy, objects.of_class(None, content.atom))
    return content


def _by_receivers(b: Builder, to: Value, write: Callable[..., Value], is_control: bool) -> Value:
    """`write` an object as the native value of one receiver, of all, or of several."""
    agent = unboxing.agent(b, to)

    def several() -> Value:
        found = objects.call(b, callbacks.receivers, objects.model(b), to, result=list)
        return write(containers.from_ints(b, found, ADDRESS, "receivers"))

    def one() -> Value:
        if not b.program.is_in_container:
            return write(mail.address_of(b, to))
        found = objects.call(b, callbacks.route, objects.model(b), to, number(is_control))
        refs, flag = containers.unpack(b, found, 2)
        routed = containers.from_ints(b, objects.of_class(list, refs.parts[1]), ADDRESS, "routed")
        return write(routed, is_broadcast=convert.truth(b, flag))

    def named() -> Value:
        name, to_all = objects.as_object(b, to), inputs.constant(b, ALL)
        is_all = comparisons.equal(b, name, to_all)
        return flow.branch(b, is_all, lambda: write(to_all), one)

    is_name = objects.has_class(b, objects.as_object(b, to), str)
    if python_class(to.type):
        return flow.branch(b, is_name, named, several)
    to_agent = partial(write, Value(ADDRESS, agent.parts))
    return flow.switch(b, [(f"{agent.atom} != 0", to_agent), (is_name, named), ("True", several)])


def _unknown(model: ModelLike, name: str) -> Exception:
    if "@" in name:
        callbacks.address_of(model, name)  # this raises, and says what is wrong with it
    return native_engine(model).names.unknown(name)


def _send_control(
    model: object, source: int, target: int, content: object, delay: float, talk: int
) -> None:
    engine = native_engine(model)
    queue, to = engine.queue, engine.party(target) if target else ENV
    queue.send(engine.party(source), to, content, delay, queue.conversation_of(talk))


def send(
    b: Builder,
    sender: Value,
    to: Value,
    content: Value,
    delay: Value = ZERO,
    conversation: Value = NOTHING,
) -> Value:
    return _send(b, sender, to, content, delay, _conversation(b, conversation))


def broadcast(
    b: Builder, sender: Value, content: Value, delay: Value = ZERO, conversation: Value = NOTHING
) -> Value:
    return send(b, sender, inputs.constant(b, ALL), content, delay, conversation)


def reply(b: Builder, sender: Value, message: Value, content: Value, delay: Value = ZERO) -> Value:
    if is_object(message.type):
        ends = objects.call(b, callbacks.envelope, objects.model(b), message)
        source, talk = (each.parts[1] for each in containers.unpack(b, ends, 2))
        cause = b.whole("as_mail(w).parent")  # a reply's is the message that it answers
        b.emit(f"as_mail(w).parent = {objects.get_attribute(b, message, 'id').parts[1]}")
        sent = _send(b, sender, Value(ADDRESS, (source,)), content, delay, talk)
        b.emit(f"as_mail(w).parent = {cause}")
        return sent
    if not isinstance(message.type, MessageOf):
        raise b.refuse(f"reply takes the message to answer first, not {message.type}.")
    to = Value(ADDRESS, (message.parts[SOURCE],))
    return _send(b, sender, to, content, delay, message.parts[CONVERSATION])


def cancel(b: Builder, sender: Value, id: Value) -> Value:
    b.program.uses_mail = True
    kernel = "cancel_later" if b.program.defers else "cancel_message"
    return b.let(BOOL, f"{kernel}(w, {convert.as_int(b, id, 'an id').atom})")


METHODS: dict[str, Writer] = {
    "send": send,
    "broadcast": broadcast,
    "reply": reply,
    "cancel": cancel,
}
