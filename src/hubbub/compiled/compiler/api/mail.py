"""What compiled code can ask of a message, and the addresses and contents that it has."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hubbub.compiled import callbacks, native_engine
from hubbub.compiled.compiler.api import framework, inputs
from hubbub.compiled.compiler.cpython import objects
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
from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.core.handlers import first_word
from hubbub.core.types import FLOAT, INT, Fixed, Maybe, Ref
from hubbub.messaging.events import DATA_REQUESTS, Event
from hubbub.messaging.message import ENV, Message

_SPECIAL = (str, Event)
MODEL = Value(ADDRESS, ("0",))
HEADER = Fixed((INT, FLOAT, INT, INT, INT, INT))  # a record, up to its TAG


def stored_type(b: Builder, cls: type) -> Any:
    """How content of a class lies in a message. From now on, agents can be sent it."""
    try:
        kind = content_type(cls)
    except InputError as error:
        raise b.refuse(str(error)) from None
    if has_objects(kind):
        b.program.use_objects()
    if cls not in b.program.contents:
        b.program.contents.add(cls)
        b.program.changed = True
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
    b: Builder, content: Value, write: Callable[[Value], Any], plainly: Write | None = None
) -> Value:
    """`write` an object as each class of event that it can be, or `plainly` if it is none."""
    program = b.program
    known = (
        [python_class(content.type)]
        if isinstance(content.type, Object)
        else {*program.noticed, *program.contents}
    )
    events = [cls for cls in known if issubclass(cls, Event) and cls not in DATA_REQUESTS]

    def as_event(cls: Any) -> Any:
        names = tuple(schema_of(cls).fields)
        return write(
            tuple_of([objects.get_attribute(b, content, name) for name in names], cls, names)
        )

    def other() -> Any:
        if plainly:
            is_special = objects.call(
                b, isinstance, content, objects.constant(b, _SPECIAL), result=bool
            )
            return flow.branch(b, is_special.atom, refuse, plainly)
        return refuse()

    def refuse() -> None:
        b.stay_python("The class of this event is known only at run time.")
        problem = "Compiled code cannot send or log {!r}. Use an hb.Event that it names or makes."
        b.fail(lambda it: uncatchable(InputError(problem.format(it))), content)

    arms: list[tuple[str, Write]] = [
        (objects.has_class(b, content, cls), partial(b.speculate, partial(as_event, cls)))
        for cls in sorted(events, key=by_name)
    ]
    return flow.switch(b, [*arms, ("True", other)])


def attribute(b: Builder, message: Value, name: str) -> Value:
    assert isinstance(message.type, MessageOf)
    header, content = message.parts, Value(message.type.content, message.parts[mail.TAG :])
    if name == "conversation" and b.program.uses_objects:
        is_text = (
            f"{header[mail.CONVERSATION]} != NO_NUMBER and {header[mail.CONVERSATION]} < -(2**62)"
        )
        as_text = partial(objects.get_attribute, b, message, name)
        return flow.branch(
            b, is_text, as_text, lambda: _number_or_none(b, header[mail.CONVERSATION])
        )
    if name in ("parent", "conversation"):
        word = header[mail.PARENT if name == "parent" else mail.CONVERSATION]
        problem = "Compiled code reads a conversation as an int, but this one is text."
        b.check(f"({word} == NO_NUMBER) | ({word} > -(2**62))", lambda: InputError(problem))
        return _number_or_none(b, word)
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


def _number_or_none(b: Builder, word: str) -> Value:
    return b.let(Maybe(INT), f"{word} != NO_NUMBER", f"select({word} != NO_NUMBER, {word}, 0)")


def address_of(b: Builder, to: Value) -> Value:
    """One receiver, as a reference in which 0 is the model."""
    if to.type is ADDRESS:
        return to
    if isinstance(to.type, Held) or to.type == Text(ENV):
        return MODEL
    if is_object(to.type) or to.type == Text():
        return Value(
            ADDRESS, objects.call(b, callbacks.address_of, objects.model(b), to, result=int).parts
        )
    if not isinstance(to.type, Text):
        return Value(ADDRESS, framework.as_agent(b, to).parts)
    name = to.type.known

    def read(model: Any) -> int:
        assert name is not None
        queue = native_engine(model).queue
        return (
            -1
            if native_engine(model).names.id_of(name) is None
            else int(queue.reference(queue.router.named(name)))
        )

    return b.load(ADDRESS, "t", b.program.input(("agent named", name), read, INT).offset)
