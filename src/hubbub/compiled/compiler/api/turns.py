"""A turn: seeing, handling mail, idling and stepping. The rules are in messaging/delivery.py."""

import inspect
from collections.abc import Callable
from typing import Any, cast

from hubbub.compiled.compiler.api import deferred, framework, inputs, mail, spaces
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Frame, Write
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import attributes, calls, comparisons, iteration
from hubbub.compiled.compiler.typesystem.types import MessageOf, Seen, Static, content_class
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


def _within(b: Builder, cls: type, name: str) -> Any:
    """Make errors point at a method, and return a context for that."""
    method = attributes.lookup(b, cls, name)
    if not inspect.isfunction(method):
        raise CompileError(f"{cls.__name__}.{name} must be a plain method to be compiled.")
    method = inspect.unwrap(method) if result_type(method) else method
    frame, node = Frame((cls, name, b.variant), method, frozenset()), tree_of(method)
    return b.using(frame=frame, node=node, location=(frame, node))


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


def _perceived(b: Builder, cls: Any, agent: Value) -> Value:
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

        def around(space: Any) -> Write:
            return lambda: iteration.each(
                b, spaces.neighbors(b, Value(space), agent, radius), [], consider
            )

        flow.switch(b, list(zip(flags, map(around, homes), strict=True)))
        return views


def _handle(b: Builder, cls: Any, agent: Value, record: str) -> None:
    """Give the message at `record` to the handler for its content."""
    program = b.program
    for key in schema_of(cls).handlers:  # so that a faulty handler is refused before any mail comes
        with _within(b, cls, schema_of(cls).handlers[key]):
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

    def arm(kind: type) -> Write:
        def write() -> None:
            content = b.load(program.narrowed(mail.stored_type(b, kind)), record, CONTENT)
            header, content = b.load(mail.HEADER, record), objects.opened(b, content)
            message = Value(MessageOf(content.type), header.parts + content.parts)
            words = [key for key in schema_of(cls).handlers if isinstance(key, str) and kind is str]
            action = mail.attribute(b, message, "action") if words else message
            arms: list[tuple[str, Write]] = [
                (
                    comparisons.equal(b, action, inputs.constant(b, word)),
                    _bound(give, kind, word, message),
                )
                for word in words
            ]
            if kind is object:  # a handler's class is tested at run time, subclasses first
                keys = [
                    k
                    for k in schema_of(cls).handlers
                    if type(k) is not str and content_class(k) is object
                ]
                arms = [
                    (
                        dispatch.is_instance(b, content, Value(Static(key))),
                        _bound(give, key, None, message),
                    )
                    for key in sorted(keys, key=lambda key: -len(cast(type, key).__mro__))
                ]
            flow.switch(b, [*arms, ("True", _bound(give, kind, None, message))])

        return write

    kinds = sorted(program.contents, key=by_name)
    flow.switch(b, [(f"{tag} // {FLAGS} == {program.link('content', k)}", arm(k)) for k in kinds])


def _give_up(b: Builder, record: str) -> None:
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
        stays = deferred.is_staying(b, ref) if b.program.defers else "True"  # or next_mail gives up
        flow.branch(b, stays, lambda: _handle(b, cls, agent, record), lambda: _give_up(b, record))

    flow.loop(b, [], has_more, handle)


def _bound(function: Callable[..., None], *arguments: Any) -> Write:
    return lambda: function(*arguments)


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


def stage(b: Builder, name: str) -> tuple[list[type], Callable[[Builder, type, Value], Any]]:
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
    classes = [cls for cls in program.classes if defines(cls, name)]
    return classes, lambda b, cls, agent: call(b, cls, name, agent)
