"""`raise`, `assert` and `try`."""

import ast
from collections.abc import Callable
from functools import partial

from hubbub.compiled import callbacks, limits
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Block, Builder, Write
from hubbub.compiled.compiler.syntax import calls, expressions, statements
from hubbub.compiled.compiler.typesystem.types import Object, Static, can_show
from hubbub.compiled.compiler.typesystem.values import Value

_JUMPS: dict[type, str] = {ast.Break: "break", ast.Continue: "continue", ast.Return: "return"}


# The prelude, and a program that has no other use for objects, leave it to Python to make the
# exception once the failure is known.


def _message(b: Builder, node: ast.expr) -> tuple[list[Value], Callable[[list[object]], object]]:
    """The values in an error's argument, and how Python makes the argument from them."""
    if not isinstance(node, ast.JoinedStr):
        return [expressions.value(b, node)], lambda values: values.pop(0)
    values, template = [], ""
    for piece in node.values:
        if isinstance(piece, ast.FormattedValue):
            named = isinstance(piece.value, ast.Attribute) and piece.value.attr == "name"
            shown = piece.value.value if named else piece.value  # type: ignore[attr-defined]
            values.append(expressions.value(b, shown))
            spec = piece.format_spec.values if isinstance(piece.format_spec, ast.JoinedStr) else []
            conversion = f"!{chr(piece.conversion)}" if piece.conversion > 0 else ""
            if not all(isinstance(each, ast.Constant) for each in spec):
                b.program.use_objects()
            fixed = "".join(str(getattr(each, "value", "")) for each in spec)
            template += f"{{{len(values) - 1}{'.name' * named}{conversion}:{fixed}}}"
        else:
            template += str(piece.value).replace("{", "{{").replace("}", "}}")  # type: ignore[attr-defined]
    count = len(values)
    return values, lambda given: template.format(*[given.pop(0) for _ in range(count)])


def _fail_with(b: Builder, cls: type, arguments: list[ast.expr]) -> None:
    messages = [_message(b, argument) for argument in arguments]
    shown = [value for values, _ in messages for value in values]
    if not all(can_show(value.type) for value in shown):
        b.program.use_objects()

    def explain(*values: object) -> object:
        remaining = list(values)
        return cls(*[make(remaining) for _, make in messages])

    b.fail(explain, *shown)


def _is_exception(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, BaseException)


def _exception(b: Builder, node: ast.expr) -> Value:
    given = expressions.value(b, node)
    if isinstance(given.type, Static) and _is_exception(given.type.value):
        return calls.call(b, given, [], {})
    if isinstance(given.type, Object) and _is_exception(given.type.cls):
        return given
    return objects.call(b, callbacks.exception, given)


def _throw(b: Builder, error: Value) -> None:
    b.emit(f"throw(w, {objects.site(b)}, {objects.box(b, error)})")
    b.unreachable()


def raise_(b: Builder, node: ast.Raise) -> None:
    if node.exc is None:
        if not b.handling:
            raise b.refuse(
                "Compiled code can use a bare `raise` only under `except`. Name the error."
            )
        return _pass_on(b, b.handling, objects.site(b))
    call = node.exc if isinstance(node.exc, ast.Call) else None
    needs_object = node.cause or (call and call.keywords)
    if not (needs_object or (b.program.uses_objects and b.frame.is_users)):
        kind = expressions.value(b, call.func if call else node.exc).type
        if isinstance(kind, Static) and _is_exception(kind.value):
            return _fail_with(b, kind.value, call.args if call else [])
    error = _exception(b, node.exc)
    if node.cause:
        cause = objects.call(b, callbacks.cause, expressions.value(b, node.cause))
        objects.set_attribute(b, error, "__cause__", cause, plainly=True)
    return _throw(b, error)


def assert_(b: Builder, node: ast.Assert) -> None:
    arguments = [node.msg] if node.msg else []

    def fail() -> None:
        if not b.program.uses_objects:
            _fail_with(b, AssertionError, arguments)
        _throw(b, objects.call(b, AssertionError, *expressions.values(b, arguments)))

    if __debug__:
        expressions.depending_on(b, node.test, lambda: None, fail)


def _protected(b: Builder, body: Write, then: Write, on_failure: Callable[[Value], None]) -> None:
    """After a failure, a variable has the value of the last assignment that was reached."""
    b.program.use_objects()
    caught, edges = b.whole("0"), [flow.Edge(b, outlasts_loops=True)]
    b.emit(tried := Block("try:"))
    b.emit(Block("except Fault:", [f"{caught} = catch(w)"]))
    with b.using(block=tried, watchers=[*b.watchers, (b.frame.id, edges)]):
        comes_out = b.attempt(body)

    def failed() -> None:
        flow.meet(b, edges)
        on_failure(objects.of_class(None, caught))

    flow.branch(b, f"{caught} == 0", then if comes_out else b.unreachable, failed)


def _pass_on(b: Builder, error: Value, site: str = "NO_SITE") -> None:
    b.emit(f"throw_again(w, {site}, {objects.box(b, error)})")
    b.unreachable()


def _while_handling(b: Builder, error: Value, body: list[ast.stmt]) -> None:
    """Meanwhile Python makes `error` the context of whatever is raised, in its own code too."""
    if all(isinstance(each, (ast.Pass, ast.Break, ast.Continue)) for each in body):
        return statements.run(b, body)
    before = b.whole(f"swap_handled(w, {objects.box(b, error)})")
    restore = partial(b.emit, f"py_set_handled({before})")

    def on_failure(later: Value) -> None:
        restore()
        _pass_on(b, later)

    with b.using(handling=error, handlers=[*b.handlers, (len(b.enclosing), before)]):
        return _protected(b, partial(statements.run, b, body), restore, on_failure)


def _handle(b: Builder, handlers: list[ast.ExceptHandler], error: Value) -> None:
    if not handlers:
        return _pass_on(b, error)
    handler, at = handlers[0], objects.box(b, error)
    matches = f"not py_has_attribute({at}, {objects.address(b, limits.MARK)})"
    if handler.type:
        classes = objects.box(b, expressions.value(b, handler.type))
        matches = f"py_error_matches({at}, {classes}) != 0 and {matches}"

    def take() -> None:
        b.emit("as_world(w).call_count = 0")
        if handler.name:
            statements.bind(b, handler.name, error)
        _while_handling(b, error, handler.body)
        if handler.name:
            statements.bind(b, handler.name, flow.UNASSIGNED)

    flow.branch(b, b.flag(matches), take, lambda: _handle(b, handlers[1:], error))
    return None


def _without_finally(b: Builder, node: ast.Try) -> None:
    body, orelse = (partial(statements.run, b, part) for part in (node.body, node.orelse))
    if node.handlers:
        _protected(b, body, orelse, partial(_handle, b, node.handlers))
    else:
        body()


def try_(b: Builder, node: ast.Try) -> None:
    if b.program.routine:
        b.program.routine.catches = True
    if not node.finalbody:
        return _without_finally(b, node)
    outer = b.targets

    def finish() -> None:
        with b.using(targets=outer):
            statements.run(b, node.finalbody)

    def on_failure(error: Value) -> None:
        with b.using(targets=outer):
            _while_handling(b, error, node.finalbody)
        _pass_on(b, error)

    def catching(jumps: list[str]) -> None:
        """Each kind of jump out of the statement gets a copy of the last clause."""
        if not jumps:
            _protected(b, partial(_without_finally, b, node), finish, on_failure)
            flow.jump(b, b.targets["finally"])
        flow.escapable(b, jumps[0], lambda: catching(jumps[1:]))
        result = flow.current(b, b.env.pop(flow.RESULT)) if jumps[0] == "return" else None
        finish()
        with b.using(targets=outer):
            statements.give_back(b, result) if result else flow.jump(b, outer[jumps[0]])

    found = {_JUMPS.get(type(each), "") for each in ast.walk(node)} & {*outer, "return"}
    return flow.escapable(b, "finally", lambda: catching(sorted(found)))
