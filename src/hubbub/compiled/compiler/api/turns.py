"""A turn: seeing, handling mail, idling and stepping, as in messaging/python_schedule.py."""

import inspect
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from functools import partial
from types import FunctionType

from hubbub.compiled.compiler.api import deferred, framework, inputs, mail, partition, spaces
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Frame
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import attributes, calls, comparisons, iteration
from hubbub.compiled.compiler.typesystem.types import (
    MessageOf,
    Seen,
    SpaceAt,
    Static,
    content_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.compiled.native.mail import BROADCAST, CONTENT, FLAGS, TAG
from hubbub.core.agent import TURN, defines, in_several_spaces
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.handlers import handler_name
from hubbub.core.python import result_type
from hubbub.core.types import INT
from hubbub.messaging.events import CONTROLS, EndEvent
from hubbub.messaging.perception import nowhere

HOOKS = ("step", "see", "idle")  # by `MailState.hook`, for error messages
WriteTurn = Callable[[Builder, type, Value], Value | None]  # for an agent of one class


def at_start_of(b: Builder, function: FunctionType, key: Hashable) -> AbstractContextManager[None]:
    """A context in which errors point at the first line of a function."""
    frame, node = Frame(key, function, frozenset()), tree_of(function)
    return b.using(frame=frame, node=node, location=(frame, node))


def _within(b: Builder, cls: type, name: str) -> AbstractContextManager[None]:
    method = attributes.lookup(b, cls, name)
    if not inspect.isfunction(method):
        raise CompileError(f"{cls.__name__}.{name} must be a plain method to be compiled.")
    method = inspect.unwrap(method) if result_type(method) else method
    return at_start_of(b, method, (cls, name, b.variant))


def call(b: Builder, cls: type, name: str, *arguments: Value) -> Value:
    with _within(b, cls, name):
        return calls.call_function(b, attributes.lookup(b, cls, name), list(arguments), {})


def _hook(b: Builder, cls: type, name: str, agent: Value, condition: str = "True") -> None:
    """Call a hook if the class has it, and the agent has not been removed meanwhile."""

    def write() -> None:
        b.emit(f"as_mail(w).hook = {HOOKS.index(name)}")
        call(b, cls, name, agent, *[_perceived(b, cls, agent)] if name == "see" else ())

    if defines(cls, name):
        if b.program.removes:
            condition = f"({condition}) and {deferred.is_staying(b, agent.atom)}"
        flow.branch(b, condition, write)


def _perceived(b: Builder, cls: type, agent: Value) -> Value:
    with _within(b, cls, "see"):
        if "see_radius" in schema_of(cls).fields:
            radius = attributes.read(b, agent, "see_radius")
        else:
            radius = inputs.constant(b, attributes.lookup(b, cls, "see_radius"))
        views = containers.make_list(b, [], "views")

        def consider(other: Value) -> None:
            view = Value(Seen(other.type), other.parts)

            def if_perceived() -> None:
                wanted = "True"
                if defines(cls, "perceives"):
                    wanted = convert.truth(b, call(b, cls, "perceives", agent, view))
                flow.branch(b, wanted, lambda: containers.append(b, views, view))

            flow.branch(b, f"{other.atom} != {agent.atom}", if_perceived)

        if radius == NOTHING:
            iteration.each(b, framework.of_model(b, agent, "agents"), [], consider)
            return views
        homes = spaces.possible_homes(b, agent)
        flags = [spaces.is_placed(b, space, agent) for space in homes]
        b.check(" | ".join(flags) or "False", nowhere, agent)
        b.check(f"0 + {' + '.join(flags)} < 2", in_several_spaces, agent)

        def around(space: SpaceAt) -> None:
            iteration.each(b, spaces.neighbors(b, Value(space), agent, radius), [], consider)

        flow.switch(b, [(it, partial(around, home)) for it, home in zip(flags, homes, strict=True)])
        return views


def _handle(b: Builder, cls: type, agent: Value, record: str) -> None:
    """Give the message at `record` to the handler for its content."""
    program, handlers = b.program, schema_of(cls).handlers
    for key, name in handlers.items():  # so that a faulty handler is refused before any mail comes
        with _within(b, cls, name):
            mail.stored_type(b, str if isinstance(key, str) else content_class(key))
    tag = b.whole(f"load({record}, {TAG})")

    def give(kind: type, word: str | None, message: Value) -> None:
        name = handler_name(cls, word, kind) or ("receive" if defines(cls, "receive") else None)
        if name or kind in CONTROLS:
            b.emit("as_mail(w).handled += 1")
        else:
            _give_up(b, record)
        if name:
            # `receive` is written for each kind of content, though it may get only some.
            was, program.is_lenient = program.is_lenient, len(program.contents) > 1
            try:
                with b.using(variant=(kind, word)):
                    call(b, cls, name, agent, message)
            finally:
                program.is_lenient = was
        if kind is EndEvent:
            flow.branch(b, f"({tag} & {BROADCAST}) == 0", lambda: framework.remove(b, agent))

    def handle(kind: type) -> None:
        content = b.load(program.narrowed(mail.stored_type(b, kind)), record, CONTENT)
        header, content = b.load(mail.HEADER, record), objects.opened(b, content)
        message = Value(MessageOf(content.type), header.parts + content.parts)
        arms: list[dispatch.Arm] = []
        if kind is str and (words := [key for key in handlers if isinstance(key, str)]):
            action = mail.attribute(b, message, "action")
            for word in words:
                is_word = comparisons.equal(b, action, inputs.constant(b, word))
                arms.append((is_word, partial(give, kind, word, message)))
        if kind is object:  # a handler's class is tested at run time, subclasses first
            keys = [it for it in handlers if not isinstance(it, str) and content_class(it) is kind]
            for key in sorted(keys, key=lambda key: -len(key.__mro__)):
                is_one = dispatch.is_instance(b, content, Value(Static(key)))
                arms.append((is_one, partial(give, key, None, message)))
        flow.switch(b, [*arms, ("True", partial(give, kind, None, message))])

    links = {kind: program.link("content", kind) for kind in sorted(program.contents, key=by_name)}
    flow.switch(b, [(f"{tag} // {FLAGS} == {links[it]}", partial(handle, it)) for it in links])


def _give_up(b: Builder, record: str) -> None:
    """Make a dead letter of a message that nobody handles."""
    if b.program.defers:
        deferred.note(b, deferred.UNHANDLED, Value(INT, (record,)))
    else:
        b.emit(f"give_up(w, {record})")


def _read_inbox(b: Builder, cls: type, agent: Value) -> None:
    record, ref = b.whole("0"), agent.atom
    taken = f"mail_after(w, {ref}, {record})" if b.program.defers else f"next_mail(w, {ref})"

    def has_more() -> str:
        b.emit(f"{record} = {taken}")
        return f"{record} != 0"

    def handle() -> None:
        # In other schedules, `next_mail` itself gives up on the mail of a removed agent.
        stays = deferred.is_staying(b, ref) if b.program.defers else "True"
        flow.branch(b, stays, lambda: _handle(b, cls, agent, record), lambda: _give_up(b, record))

    flow.loop(b, [], has_more, handle)


def _turn(b: Builder, cls: type, agent: Value) -> None:
    _hook(b, cls, "see", agent)
    if not b.program.is_event:
        is_idle = "True"
        if b.program.contents or schema_of(cls).handlers:
            is_idle = b.flag(f"not has_mail(w, {agent.atom})")
            _read_inbox(b, cls, agent)
        _hook(b, cls, "idle", agent, is_idle)
    _hook(b, cls, "step", agent)


def _idle(b: Builder, cls: type, agent: Value) -> None:
    last_mail = f"as_mail(w).inboxes[2 * ({agent.atom} & SLOT_MASK) + 1]"
    _hook(b, cls, "idle", agent, f"{last_mail} != as_world(w).steps")


def _deliver(b: Builder, cls: type, agent: Value) -> None:
    _handle(b, cls, agent, b.whole("as_mail(w).current"))


def stage(b: Builder, name: str) -> tuple[list[type], WriteTurn]:
    """The classes that a stage is for, and what writes it for one of them."""
    program = b.program
    has_mail = program.contents or any(schema_of(cls).handlers for cls in program.classes)
    if name == TURN:
        gets_mail = has_mail and not program.is_event
        return [cls for cls in program.classes if gets_mail or defines(cls, TURN)], _turn
    if name == "<deliver>":
        return program.classes if has_mail and program.is_event else [], _deliver
    if name == "<idle>":
        return [cls for cls in program.classes if program.is_event and defines(cls, "idle")], _idle
    name = "setup" if name == partition.SETUP else name
    classes = [cls for cls in program.classes if defines(cls, name)]
    return classes, lambda b, cls, agent: call(b, cls, name, agent)
