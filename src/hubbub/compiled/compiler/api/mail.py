"""What compiled code can ask of a message, and the addresses and contents that it has."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from hubbub.compiled import callbacks, native_engine
from hubbub.compiled.compiler.api import container, framework, inputs
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.typesystem.types import (
    ADDRESS,
    DYNAMIC,
    Held,
    MessageOf,
    Object,
    Text,
    content_type,
    has_objects,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value, tuple_of
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.native import mail
from hubbub.core.agent import Agent
from hubbub.core.errors import InputError, UnknownNameError
from hubbub.core.fields import schema_of
from hubbub.core.handlers import first_word
from hubbub.core.types import FLOAT, INT, Fixed, Maybe, Ref, Type
from hubbub.messaging.events import DATA_REQUESTS, Event
from hubbub.messaging.message import ENV, Message

_SPECIAL = (str, Event)
MODEL = Value(ADDRESS, ("0",))
HEADER = Fixed((INT, FLOAT, INT, INT, INT, INT))  # a record, up to its TAG


def stored_type(b: Builder, cls: type) -> Type:
    """How content of a class lies in a message. From now on, agents can be sent it."""
    try:
        kind = content_type(cls)
    except InputError as error:
        raise b.refuse(str(error)) from None
    if has_objects(kind):
        b.program.use_objects()
    b.program.learn(b.program.contents, {cls})
    return kind


def keep(b: Builder, keeper: str, value: Value) -> str:
    """The address of an object, which one of the engine's lists keeps until it is unused."""
    item = objects.box(b, value)
    b.emit(f"status(w, {objects.site(b)}, py_append({b.program.link('keeper', keeper)}, {item}))")
    return item


def as_object(b: Builder, message: Value) -> Value:
    header = Value(HEADER, message.parts[: mail.TAG])
    content = attribute(b, message, "content")
    return objects.call(b, callbacks.message, objects.model(b), header, content, result=Message)


def by_content(
    b: Builder, content: Value, write: Callable[[Value], Value | None], plainly: Write | None = None
) -> Value:
    """`write` an object as each class of event that it can be, or `plainly` if it is none."""
    program = b.program
    is_known = isinstance(content.type, Object)
    classes = {python_class(content.type)} if is_known else program.noticed | program.contents
    events = [cls for cls in classes if issubclass(cls, Event) and cls not in DATA_REQUESTS]

    def as_event(cls: type) -> Value | None:
        names = tuple(schema_of(cls).fields)
        items = [objects.get_attribute(b, content, name) for name in names]
        return write(tuple_of(items, cls, names))

    def other() -> Value:
        if not plainly:
            refuse()
        special = objects.constant(b, _SPECIAL)
        is_special = objects.call(b, isinstance, content, special, result=bool)
        return flow.branch(b, is_special.atom, refuse, plainly)

    def refuse() -> NoReturn:
        b.stay_python("The class of this event is known only at run time.")
        problem = "Compiled code cannot send or log {!r}. Use an hb.Event that it names or makes."
        b.fail(lambda it: uncatchable(InputError(problem.format(it))), content)

    events.sort(key=by_name)
    arms = [dispatch.guess(b, objects.has_class(b, content, cls), as_event, cls) for cls in events]
    return flow.switch(b, [*arms, ("True", other)])


def attribute(b: Builder, message: Value, name: str) -> Value:
    assert isinstance(message.type, MessageOf)
    header, content = message.parts, Value(message.type.content, message.parts[mail.TAG :])
    if name in ("parent", "conversation"):
        word = header[mail.PARENT if name == "parent" else mail.CONVERSATION]
        parts = f"{word} != NO_NUMBER", f"select({word} != NO_NUMBER, {word}, 0)"
        as_number = partial(b.let, Maybe(INT), *parts)
        if name == "conversation" and b.program.uses_objects:
            as_text = partial(objects.get_attribute, b, message, name)
            return flow.branch(b, f"{word} != NO_NUMBER and {word} < -(2**62)", as_text, as_number)
        problem = "Compiled code reads a conversation as an int, but this one is text."
        b.check(f"({word} == NO_NUMBER) | ({word} > -(2**62))", lambda: InputError(problem))
        return as_number()
    if name == "action" and isinstance(content.type, Fixed):
        return inputs.constant(b, content.type.record.__name__)
    if name == "args":
        return objects.call(b, callbacks.arguments, content, result=list)
    if name == "action" and content.type is DYNAMIC:
        return objects.get_attribute(b, objects.call(b, callbacks.class_of, content), "__name__")
    if name == "action" and is_object(content.type):
        return objects.call(b, first_word, content, result=str)
    if name == "action":
        return b.let(Text(), f"load(data_of(as_mail(w).actions), {content.atom})")
    if name in ("sender", "receiver"):
        return container.name_of(b, header[mail.SOURCE if name == "sender" else mail.TARGET])
    if name == "source":
        anyone = Ref(b.program.subclasses([Agent]))
        return container.source(b, Value(anyone, (header[mail.SOURCE],)))
    plain = {
        "id": Value(INT, (header[mail.ID],)),
        "time": Value(FLOAT, (header[mail.TIME],)),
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
    if is_object(to.type) or to.type == Text():
        found = objects.call(b, callbacks.address_of, objects.model(b), to, result=int)
        return Value(ADDRESS, found.parts)
    if not isinstance(to.type, Text) or (name := to.type.known) is None:
        return Value(ADDRESS, framework.as_agent(b, to).parts)

    def read(model: object) -> int:
        engine = native_engine(model)
        if "@" in name:
            with suppress(InputError, UnknownNameError):  # it is raised again at the send
                return callbacks.address_of(engine.model, name)
        if engine.names.id_of(name) is None:
            return -1
        return int(engine.queue.reference(engine.queue.router.named(name)))

    return b.load(ADDRESS, "t", b.program.input(("agent named", name), read, INT).offset)
