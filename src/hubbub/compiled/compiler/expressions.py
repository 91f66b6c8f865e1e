"""Expressions and conditions."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hubbub.compiled.compiler import (
    attributes,
    calls,
    containers,
    convert,
    dicts,
    flow,
    inputs,
    operators,
    special,
    statements,
)
from hubbub.compiled.compiler.builder import Builder, Frame
from hubbub.compiled.compiler.types import NONE, UNBOUND, Closure, Static, Unsure
from hubbub.compiled.compiler.values import FALSE, TRUE, Value, tuple_of
from hubbub.core.types import BOOL, Fixed, Maybe, Ref

_ADVICE: dict[type, str] = {
    ast.JoinedStr: "format text. Log an event with the numbers instead",
    ast.Yield: "yield. Build a list and return it",
    ast.YieldFrom: "yield. Build a list and return it",
    ast.Await: "await. Use engine='python'",
    ast.Slice: "use a slice here. Loop over the indexes instead",
    ast.Starred: "use * here. Write the items out",
}


def value(b: Builder, node: ast.expr) -> Value:
    with b.at(node):
        if type(node) not in _WRITERS:
            advice = _ADVICE.get(type(node), "evaluate this. Use engine='python'")
            raise b.refuse(f"Compiled code cannot {advice}.")
        found = _WRITERS[type(node)](b, node)
        if isinstance(found.type, Fixed) and found.type.is_tuple:
            special.refuse_own(b, found.type, special.OF_TUPLES)
    return Value(b.program.latest(found.type), found.parts)


def values(b: Builder, nodes: list[ast.expr]) -> list[Value]:
    """Arguments or items, with `*a_tuple` spread out."""
    found = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += containers.unpack(b, value(b, node.value), None)
        else:
            found.append(value(b, node))
    return found


def home(b: Builder, name: str) -> Frame | None:
    frame: Frame | None = b.frame
    while frame and name not in frame.names:
        frame = frame.parent
    return frame


def variable(b: Builder, name: str) -> Value:
    frame = home(b, name)
    if frame is None:
        return inputs.global_name(b, b.frame.function, name)
    found = flow.current(b, b.env.get((frame.id, name), flow.UNASSIGNED))

    def explain() -> Exception:
        return UnboundLocalError(
            f"cannot access local variable {name!r} where it is not associated with a value"
        )

    if found.type is UNBOUND:
        b.fail(explain)
    if isinstance(found.type, Unsure):
        b.check(found.parts[0], explain)
        return found.inner
    return found


def closure(b: Builder, node: ast.FunctionDef | ast.Lambda | ast.GeneratorExp) -> Value:
    if not isinstance(node, ast.GeneratorExp):
        defaults = [each for each in (*node.args.defaults, *node.args.kw_defaults) if each]
        if not all(isinstance(each, ast.Constant) for each in defaults):
            raise b.refuse("An inner function's defaults must be literals. Pass the value instead.")
    return Value(Closure(node, b.frame))


def _name_it(b: Builder, node: ast.NamedExpr) -> Value:
    if node.target.id not in b.frame.names:
        raise b.refuse("Compiled code cannot use := inside a comprehension. Write a loop.")
    statements.bind(b, node.target.id, result := value(b, node.value))
    return result


# Conditions. Each gives an expression that is a bool.


def both(b: Builder, first: str, second: Callable[[], str]) -> str:
    return flow.branch(b, first, lambda: Value(BOOL, (second(),)), lambda: FALSE).atom


def either(b: Builder, first: str, second: Callable[[], str]) -> str:
    return flow.branch(b, first, lambda: TRUE, lambda: Value(BOOL, (second(),))).atom


def negation(b: Builder, flag: str) -> str:
    return {"True": "False", "False": "True"}.get(flag) or b.flag(f"not {flag}")


def condition(b: Builder, node: ast.expr) -> str:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negation(b, condition(b, node.operand))
    if not isinstance(node, ast.BoolOp):
        with b.at(node):
            return convert.truth(b, value(b, node))

    def from_operand(place: int) -> Value:
        if place == len(node.values) - 1:
            return Value(BOOL, (condition(b, node.values[place]),))
        test = node.values[place]
        if isinstance(node.op, ast.And):
            return depending_on(b, test, lambda: from_operand(place + 1), lambda: FALSE)
        return depending_on(b, test, lambda: TRUE, lambda: from_operand(place + 1))

    return from_operand(0).atom


def depending_on(b: Builder, test: ast.expr, yes: flow.Write, no: flow.Write) -> Value:
    """Branch on a test, and let each side use what the test says about variables."""

    def side(holds: bool, write: flow.Write) -> flow.Write:
        return lambda: (_learn(b, test, holds), write())[1]

    return flow.branch(b, condition(b, test), side(True, yes), side(False, no))


def _learn(b: Builder, test: ast.expr, holds: bool) -> bool:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            _learn(b, operand, not holds)
        case ast.BoolOp(operator, operands) if isinstance(operator, ast.And) == holds:
            if not any(isinstance(node, ast.NamedExpr) for node in ast.walk(test)):
                for operand in operands:
                    _learn(b, operand, holds)
        case ast.Call(ast.Name("isinstance") as function, [ast.Name(name), ast.Name() as cls]):
            named = value(b, cls).type
            if value(b, function).type == Static(isinstance) and isinstance(named, Static):
                _narrow(b, name, named.value, holds)
    return holds


def _narrow(b: Builder, name: str, cls: type, holds: bool) -> None:
    if (frame := home(b, name)) and isinstance((agent := variable(b, name)).type, Ref):
        classes = frozenset(each for each in agent.type.classes if issubclass(each, cls) == holds)
        kind = replace(agent.type, classes=classes, nullable=agent.type.nullable and not holds)
        b.env[frame.id, name] = Value(kind, agent.parts)


def _and_or(b: Builder, node: ast.BoolOp, place: int = 0) -> Value:
    first = value(b, node.values[place])
    if place == len(node.values) - 1:
        return first
    is_true = convert.truth(b, first)

    def rest() -> Value:
        _learn(b, node.values[place], isinstance(node.op, ast.And))
        return _and_or(b, node, place + 1)

    if isinstance(node.op, ast.Or):
        return flow.branch(
            b, is_true, lambda: first.inner if isinstance(first.type, Maybe) else first, rest
        )
    # An agent is only false when it is None.
    return flow.branch(
        b, is_true, rest, lambda: Value(NONE) if isinstance(first.type, Ref) else first
    )


def _compare(b: Builder, node: ast.Compare) -> Value:
    def from_operand(left: Value, place: int) -> Value:
        operator, operand = node.ops[place], node.comparators[place]
        if isinstance(operator, (ast.In, ast.NotIn)) and isinstance(operand, (ast.Set, ast.List)):
            right = tuple_of(values(b, operand.elts))
        else:
            right = value(b, operand)
        result = operators.compare(b, operator, left, right)
        if place == len(node.ops) - 1:
            return result
        return flow.branch(
            b, convert.truth(b, result), lambda: from_operand(right, place + 1), lambda: result
        )

    return from_operand(value(b, node.left), 0)


def _unary(b: Builder, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return Value(BOOL, (condition(b, node),))
    return operators.unary(b, node.op, value(b, node.operand))


def _subscript(b: Builder, node: ast.Subscript) -> Value:
    owner, key = value(b, node.value), node.slice
    if isinstance(key, ast.Slice):
        ends = [value(b, end) if end else Value(NONE) for end in (key.lower, key.upper, key.step)]
        return containers.get_slice(b, owner, *ends)
    return containers.get_item(b, owner, value(b, key))


_WRITERS: dict[type, Callable[[Builder, Any], Value]] = {
    ast.Constant: lambda b, node: inputs.constant(b, node.value),
    ast.Name: lambda b, node: variable(b, node.id),
    ast.Attribute: lambda b, node: attributes.read(b, value(b, node.value), node.attr),
    ast.Subscript: _subscript,
    ast.Call: lambda b, node: calls.call_node(b, node),
    ast.BinOp: lambda b, node: operators.binary(b, node.op, *values(b, [node.left, node.right])),
    ast.UnaryOp: _unary,
    ast.BoolOp: _and_or,
    ast.Compare: _compare,
    ast.IfExp: lambda b, node: depending_on(
        b, node.test, lambda: value(b, node.body), lambda: value(b, node.orelse)
    ),
    ast.NamedExpr: _name_it,
    ast.Tuple: lambda b, node: tuple_of(values(b, node.elts)),
    ast.List: lambda b, node: containers.list_display(b, node),
    ast.ListComp: lambda b, node: containers.list_of(b, Value(Closure(node, b.frame))),
    ast.Dict: lambda b, node: dicts.display(b, node),
    ast.Set: lambda b, node: dicts.set_display(b, node),
    ast.DictComp: lambda b, node: dicts.comprehension(b, node),
    ast.SetComp: lambda b, node: dicts.comprehension(b, node),
    ast.GeneratorExp: closure,
    ast.Lambda: closure,
}
