"""Statements."""

import ast
from collections.abc import Callable
from typing import Any

from hubbub.compiled.compiler import (
    attributes,
    calls,
    containers,
    convert,
    expressions,
    flow,
    iteration,
    operators,
    special,
)
from hubbub.compiled.compiler.builder import Builder, Dead
from hubbub.compiled.compiler.source import assigned_names
from hubbub.compiled.compiler.types import Closure, ListOf, Static, can_show, is_iterator
from hubbub.compiled.compiler.values import NOTHING, Value
from hubbub.core.types import Fixed, Maybe

_ADVICE: dict[type, str] = {
    ast.Try: "try. Test for the case with `if` instead",
    ast.TryStar: "try. Test for the case with `if` instead",
    ast.With: "with. Do this in the model's own methods",
    ast.Import: "an import inside a function. Move it to the top of the file",
    ast.ImportFrom: "an import inside a function. Move it to the top of the file",
    ast.Global: "global. Keep the value in a field of the model",
    ast.Nonlocal: "nonlocal. Return the value instead",
    ast.ClassDef: "a class inside a function. Move it to the top of the file",
}


def run(b: Builder, body: list[ast.stmt]) -> None:
    for node in body:
        with b.at(node):
            if type(node) not in _WRITERS:
                advice = _ADVICE.get(type(node), "this statement. Use engine='python'")
                raise b.refuse(f"Compiled code cannot use {advice}.")
            _WRITERS[type(node)](b, node)


def bind(b: Builder, name: str, value: Value) -> None:
    if b.frame.is_users and is_iterator(value.type):
        raise b.refuse(f"Compiled code cannot keep an iterator in {name!r}. Make a list of it.")
    b.env[b.frame.id, name] = value


def assign(b: Builder, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        bind(b, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.write(b, expressions.value(b, target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner = expressions.value(b, target.value)
        containers.set_item(b, owner, expressions.value(b, target.slice), value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for each, item in zip(
            target.elts, containers.unpack(b, value, len(target.elts)), strict=True
        ):
            assign(b, each, item)
    else:
        raise b.refuse("Compiled code cannot unpack with *. Use indexes or a slice.")


def _assign(b: Builder, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.value(b, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(b, target, value)


def _augmented(b: Builder, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        change = expressions.value(b, node.value)
        if isinstance(old.type, ListOf) and old.type.sort == "list":
            if not isinstance(node.op, ast.Add):
                raise b.refuse("Compiled code cannot repeat a list in place. Write x = x * n.")
            calls.call_prelude(b, "list_extend", old, change)
            return old
        special.refuse_own(b, old.type, special.IN_PLACE)
        return operators.binary(b, node.op, old, change)

    target = node.target
    if isinstance(target, ast.Name):
        bind(b, target.id, updated(expressions.variable(b, target.id)))
    elif isinstance(target, ast.Attribute):
        owner = expressions.value(b, target.value)
        attributes.write(b, owner, target.attr, updated(attributes.read(b, owner, target.attr)))
    else:
        owner, key = expressions.value(b, target.value), expressions.value(b, target.slice)
        containers.set_item(b, owner, key, updated(containers.get_item(b, owner, key)))


def _delete(b: Builder, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            raise b.refuse("Compiled code can only use del on an item. Assign None instead.")
        containers.delete_item(b, *expressions.values(b, [target.value, target.slice]))


def _if(b: Builder, node: ast.If) -> None:
    expressions.depending_on(b, node.test, lambda: run(b, node.body), lambda: run(b, node.orelse))


def _carried(b: Builder, nodes: list[Any]) -> list[flow.Key]:
    return [(b.frame.id, name) for name in assigned_names(nodes)]


def _breakable(
    b: Builder, node: ast.For | ast.While, write_loop: Callable[[flow.Write], None]
) -> None:
    outer = b.targets

    def whole() -> None:
        targets, frame = b.targets, b.frame

        def body() -> None:
            with b.using(targets=targets, frame=frame):
                flow.escapable(b, "continue", lambda: run(b, node.body))

        write_loop(body)
        with b.using(targets=outer):
            run(b, node.orelse)

    flow.escapable(b, "break", whole)


def _for(b: Builder, node: ast.For) -> None:
    items, frame = expressions.value(b, node.iter), b.frame
    carried = _carried(b, [node.target, *node.body])

    def write_loop(body: flow.Write) -> None:
        def one(item: Value) -> None:
            with b.using(frame=frame):
                assign(b, node.target, item)
            body()

        iteration.each(b, items, carried, one, node.iter)

    _breakable(b, node, write_loop)


def _while(b: Builder, node: ast.While) -> None:
    def test() -> str:
        b.spend(1)
        return expressions.condition(b, node.test)

    carried = _carried(b, [node.test, *node.body])
    _breakable(b, node, lambda body: flow.loop(b, carried, test, body))


def _return(b: Builder, node: ast.Return) -> None:
    give_back(b, expressions.value(b, node.value) if node.value else NOTHING)


def give_back(b: Builder, value: Value) -> None:
    if "return" in b.targets:  # of a function that is written out in its caller
        b.env[flow.RESULT] = value
        flow.jump(b, b.targets["return"])
    if isinstance(value.type, Closure):
        raise b.refuse(f"Compiled code cannot return {value.type}. Return a list or a value.")
    with b.one_type("What this function returns"):
        kind = b.program.settle(("return", b.key), value.type)
    b.emit(f"return {', '.join(convert.widen(b, value, kind).parts)}")
    raise Dead


def _define(b: Builder, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        raise b.refuse("Compiled code cannot decorate an inner function. Remove the decorator.")
    bind(b, node.name, expressions.closure(b, node))


def _message(b: Builder, node: ast.expr) -> tuple[list[Value], Callable[[list[Any]], Any]]:
    """The values in an error's argument, and how Python makes the argument from them."""
    if not isinstance(node, ast.JoinedStr):
        value = expressions.value(b, node)
        return [_showable(b, value)], lambda values: values.pop(0)
    values, template = [], ""
    for piece in node.values:
        if isinstance(piece, ast.FormattedValue):
            named = isinstance(piece.value, ast.Attribute) and piece.value.attr == "name"
            shown = piece.value.value if named else piece.value  # type: ignore[attr-defined]
            values.append(_showable(b, expressions.value(b, shown)))
            spec = piece.format_spec.values if isinstance(piece.format_spec, ast.JoinedStr) else []
            conversion = f"!{chr(piece.conversion)}" if piece.conversion > 0 else ""
            if not all(isinstance(each, ast.Constant) for each in spec):
                raise b.refuse("Compiled code needs a literal format here, such as :.2f.")
            fixed = "".join(str(ast.literal_eval(each)) for each in spec)
            template += f"{{{len(values) - 1}{'.name' * named}{conversion}:{fixed}}}"
        else:
            template += str(piece.value).replace("{", "{{").replace("}", "}}")  # type: ignore[attr-defined]
    count = len(values)
    return values, lambda given: template.format(*[given.pop(0) for _ in range(count)])


def _showable(b: Builder, value: Value) -> Value:
    if not can_show(value.type):
        raise b.refuse(f"Compiled code cannot put {value.type} in an error. Leave it out.")
    return value


def _fail_with(b: Builder, cls: Any, arguments: list[ast.expr]) -> None:
    messages = [_message(b, argument) for argument in arguments]

    def explain(*values: Any) -> Any:
        remaining = list(values)
        return cls(*[make(remaining) for _, make in messages])

    b.fail(explain, *(value for values, _ in messages for value in values))


def _raise(b: Builder, node: ast.Raise) -> None:
    call = node.exc if isinstance(node.exc, ast.Call) else None
    named = call.func if call else node.exc
    kind = expressions.value(b, named).type if named else None
    cls = kind.value if isinstance(kind, Static) else None
    if not (isinstance(cls, type) and issubclass(cls, BaseException)) or (call and call.keywords):
        raise b.refuse("Compiled code raises errors in the form `raise ValueError('why')`.")
    _fail_with(b, cls, call.args if call else [])


def _assert(b: Builder, node: ast.Assert) -> None:
    if __debug__:
        arguments = [node.msg] if node.msg else []
        expressions.depending_on(
            b, node.test, lambda: None, lambda: _fail_with(b, AssertionError, arguments)
        )


def _match(b: Builder, node: ast.Match) -> None:
    subject = expressions.value(b, node.subject)

    def try_from(cases: list[ast.match_case]) -> None:
        if not cases:
            return
        case = cases[0]
        captured: dict[str, Value] = {}
        matches = _matches(b, case.pattern, subject, captured)
        if captured:
            flow.branch(
                b, matches, lambda: b.env.update({(b.frame.id, k): v for k, v in captured.items()})
            )
        if guard := case.guard:
            matches = expressions.both(b, matches, lambda: expressions.condition(b, guard))
        flow.branch(b, matches, lambda: run(b, case.body), lambda: try_from(cases[1:]))

    try_from(node.cases)


def _matches(b: Builder, pattern: ast.pattern, subject: Value, captured: dict[str, Value]) -> str:
    if isinstance(pattern, ast.MatchValue):
        special.check_equality(b, subject, wanted := expressions.value(b, pattern.value))
        return operators.equal(b, subject, wanted)
    if isinstance(pattern, ast.MatchSingleton) and pattern.value is None:
        return operators.equal(b, subject, NOTHING)
    if isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
        captured |= {pattern.name: subject} if pattern.name else {}
        return "True"
    if isinstance(pattern, ast.MatchOr) and not assigned_names([pattern]):
        return b.flag(" | ".join(_matches(b, each, subject, {}) for each in pattern.patterns))
    if isinstance(pattern, ast.MatchClass) and not (pattern.patterns or pattern.kwd_patterns):
        return attributes.is_instance(b, subject, expressions.value(b, pattern.cls))
    flags = [subject.parts[0]] if isinstance(subject.type, Maybe) else []
    inner = subject.inner if flags else subject
    items = inner.items if isinstance(inner.type, Fixed) else []
    if isinstance(pattern, ast.MatchSequence) and items and len(pattern.patterns) == len(items):
        pairs = zip(pattern.patterns, items, strict=True)
        return b.flag(" & ".join([*flags, *(_matches(b, *pair, captured) for pair in pairs)]))
    raise b.refuse("Compiled code cannot match this pattern. Use `if` and `elif`.")


def _evaluate(b: Builder, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Constant):
        expressions.value(b, node.value)


_WRITERS: dict[type, Callable[[Builder, Any], None]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Break: lambda b, node: flow.jump(b, b.targets["break"]),
    ast.Continue: lambda b, node: flow.jump(b, b.targets["continue"]),
    ast.Return: _return,
    ast.FunctionDef: _define,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Match: _match,
    ast.Expr: _evaluate,
    ast.Pass: lambda b, node: None,
}
