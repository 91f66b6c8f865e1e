"""Expressions and conditions."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hubbub.compiled.compiler.api import dates, inputs
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Frame, Skipped, Write
from hubbub.compiled.compiler.reading.source import find, tree_of
from hubbub.compiled.compiler.stdlib import containers, dicts
from hubbub.compiled.compiler.syntax import (
    attributes,
    calls,
    comparisons,
    double_star,
    iteration,
    operators,
    special,
    statements,
)
from hubbub.compiled.compiler.typesystem.types import (
    REFUSED,
    UNBOUND,
    Closure,
    Object,
    Static,
    Unsure,
)
from hubbub.compiled.compiler.typesystem.values import (
    FALSE,
    NOTHING,
    TRUE,
    Value,
    boolean,
    tuple_of,
)
from hubbub.core.types import Fixed, Maybe, Ref
from hubbub.simultaneous.namespaces import is_users

_ADVICE: dict[type, str] = {
    ast.Await: "await. Use engine='python'",
    ast.Starred: "use * here. Write the items out",
}


def value(b: Builder, node: ast.expr) -> Value:
    with b.at(node):
        if type(node) not in _WRITERS:
            advice = _ADVICE.get(type(node), "evaluate this. Use engine='python'")
            raise b.refuse(f"Compiled code cannot {advice}.")
        found = _WRITERS[type(node)](b, node)
        if found.type is REFUSED:
            raise Skipped
        if isinstance(found.type, Object) and "__class__" in b.program.assigned:
            found = objects.dynamic(b, found) if is_users(found.type.cls.__module__) else found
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


def _tuple(b: Builder, node: ast.Tuple) -> Value:
    pieces = containers.pieces(b, node.elts)
    if all(containers.has_fixed_length(piece) for piece in pieces):
        return tuple_of([item for piece in pieces for item in piece.items])
    return containers.as_tuple(b, containers.joined(b, pieces))


def _text(b: Builder, node: ast.JoinedStr) -> Value:
    pieces = [value(b, each) for each in node.values] or [inputs.constant(b, "")]
    if len(pieces) == 1:
        return pieces[0]
    return objects.call(b, str.join, inputs.constant(b, ""), tuple_of(pieces), result=str)


def _formatted(b: Builder, node: ast.FormattedValue) -> Value:
    shown = value(b, node.value)
    spec = objects.box(b, value(b, node.format_spec)) if node.format_spec else "0"
    if node.conversion > 0:
        shown = objects.call(b, {"s": str, "r": repr, "a": ascii}[chr(node.conversion)], shown)
    return objects.take(b, f"py_format({objects.box(b, shown)}, {spec})", str)


def _yield(b: Builder, node: ast.Yield | ast.YieldFrom) -> Value:
    if not b.consumer or any(frame == b.frame.id for frame, _ in b.watchers):
        raise b.refuse("Compiled code cannot yield here. Build a list and return it.")
    (take, carried), given = b.consumer, value(b, node.value) if node.value else NOTHING
    if isinstance(node, ast.Yield):
        take(given)
    else:
        iteration.each(b, given, carried, take)
    return NOTHING


def captured(b: Builder, node: ast.Lambda) -> tuple[str, ...]:
    """The variables that a lambda reads, which must keep their values for as long as it lives."""
    own = {each.arg for each in find(node, ast.arg)}
    names = {each.id for each in find(node.body, ast.Name)} - own
    found = sorted(n for n in names if home(b, n) or n in b.frame.function.__code__.co_freevars)
    for each in ast.walk(tree := tree_of(b.frame.function)):
        later: list[ast.Name] = []  # the names here that can be reached once the lambda is made
        if isinstance(each, ast.Name) and each.lineno >= node.lineno:
            later = [each]
        elif isinstance(each, (ast.For, ast.While, ast.comprehension)):
            around = tree if isinstance(each, ast.comprehension) else each
            later = find(each, ast.Name) if found and node in ast.walk(around) else []
        stores = [name.id for name in later if type(name.ctx) is ast.Store and name.id in found]
        if stores and each not in ast.walk(node):
            raise b.refuse(
                f"This lambda is kept, and would see {stores[0]!r} change afterwards. Make it in "
                "a function of its own, which gets that value as an argument."
            )
    return tuple(found)


def home(b: Builder, name: str) -> Frame | None:
    frame: Frame | None = b.frame
    while frame and name not in frame.names:
        frame = frame.parent
    return frame


def scope_of(frame: Frame, name: str) -> Frame:
    """The scope that `:=` assigns in."""
    return frame if name in frame.names or not frame.parent else scope_of(frame.parent, name)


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


def _name(b: Builder, node: ast.Name) -> Value:
    if double_star.are_passed_on(b, node.id):
        raise b.refuse(double_star.ADVICE)
    return variable(b, node.id)


def _attribute(b: Builder, node: ast.Attribute) -> Value:
    match node:
        case ast.Attribute(ast.Call(ast.Name("super"))):
            raise b.refuse(
                "Compiled code can use super() only to call a method. Put that call in a method "
                "of this class, and use that."
            )
        case ast.Attribute(_, "__context__" | "__traceback__"):
            raise b.refuse(
                f"Compiled code cannot read an exception's {node.attr}. Use `raise ... from`, and "
                "read __cause__."
            )
    return dates.part(b, node) or attributes.read(b, value(b, node.value), node.attr)


def closure(b: Builder, node: ast.FunctionDef | ast.Lambda | ast.GeneratorExp) -> Value:
    if not isinstance(node, ast.GeneratorExp):
        for each in filter(None, (*node.args.defaults, *node.args.kw_defaults)):
            b.env[(b.frame.id, each), "default"] = value(b, each)
    b.closures.append(kind := Closure(node, b.frame))
    if isinstance(node, ast.Lambda) and b.program.uses_objects:
        kept = b.lambdas[kind][0] if kind in b.lambdas else b.name()
        b.lambdas[kind] = kept, b.loop
        b.emit(f"{kept} = 0")
    return Value(kind)


def default(b: Builder, closure: Closure, node: ast.expr) -> Value:
    """The value that the default of an inner function's parameter had when it was made."""
    if (key := ((closure.frame.id, node), "default")) not in b.env:
        raise b.refuse(flow.STALE)
    return flow.current(b, b.env[key])


def _named_expression(b: Builder, node: ast.NamedExpr) -> Value:
    result = value(b, node.value)
    with b.using(frame=scope_of(b.frame, node.target.id)):  # that of a comprehension has no say
        statements.bind(b, node.target.id, result)
    return result


# Conditions. Each gives an expression that is a bool.


def both(b: Builder, first: str, second: Callable[[], str]) -> str:
    return flow.branch(b, first, lambda: boolean(second()), lambda: FALSE).atom


def either(b: Builder, first: str, second: Callable[[], str]) -> str:
    return flow.branch(b, first, lambda: TRUE, lambda: boolean(second())).atom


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
            return boolean(condition(b, node.values[place]))
        test = node.values[place]
        if isinstance(node.op, ast.And):
            return depending_on(b, test, lambda: from_operand(place + 1), lambda: FALSE)
        return depending_on(b, test, lambda: TRUE, lambda: from_operand(place + 1))

    return from_operand(0).atom


def depending_on(b: Builder, test: ast.expr, yes: Write, no: Write) -> Value:
    """Branch on a test, and let each side use what the test says about variables."""

    def side(holds: bool, write: Write) -> Value | None:
        _refine(b, test, holds)
        return write()

    return flow.branch(b, condition(b, test), partial(side, True, yes), partial(side, False, no))


def _refine(b: Builder, test: ast.expr, holds: bool) -> None:
    """Narrow the types of variables, given that `test` has come out as `holds`."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            _refine(b, operand, not holds)
        case ast.BoolOp(operator, operands) if isinstance(operator, ast.And) == holds:
            if not find(test, ast.NamedExpr):
                for operand in operands:
                    _refine(b, operand, holds)
        case ast.Call(ast.Name("isinstance") as function, [ast.Name(name), ast.Name() as cls]):
            named = value(b, cls).type
            if value(b, function).type == Static(isinstance) and isinstance(named, Static):
                _narrow(b, name, named.value, holds)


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
        _refine(b, node.values[place], isinstance(node.op, ast.And))
        return _and_or(b, node, place + 1)

    if isinstance(node.op, ast.Or):
        if_true = first.inner if isinstance(first.type, Maybe) else first
        return flow.branch(b, is_true, lambda: if_true, rest)
    if_false = NOTHING if isinstance(first.type, Ref) else first  # an agent is false only as None
    return flow.branch(b, is_true, rest, lambda: if_false)


def _compare(b: Builder, node: ast.Compare) -> Value:
    evaluate = dates.operands(b, node) or partial(value, b)

    def from_operand(left: Value, place: int) -> Value:
        operator, operand = node.ops[place], node.comparators[place]
        if isinstance(operator, (ast.In, ast.NotIn)) and isinstance(operand, (ast.Set, ast.List)):
            right = tuple_of(values(b, operand.elts))
        else:
            right = evaluate(operand)
        result = comparisons.compare(b, operator, left, right)
        if place == len(node.ops) - 1:
            return result
        holds = convert.truth(b, result)
        return flow.branch(b, holds, lambda: from_operand(right, place + 1), lambda: result)

    return from_operand(evaluate(node.left), 0)


def _unary(b: Builder, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return boolean(condition(b, node))
    return operators.unary(b, node.op, value(b, node.operand))


def _ends(b: Builder, node: ast.Slice) -> list[Value]:
    return [value(b, end) if end else NOTHING for end in (node.lower, node.upper, node.step)]


def _subscript(b: Builder, node: ast.Subscript) -> Value:
    owner = value(b, node.value)
    if isinstance(node.slice, ast.Slice):
        return containers.get_slice(b, owner, *_ends(b, node.slice))
    return containers.get_item(b, owner, value(b, node.slice))


_WRITERS: dict[type, Callable[[Builder, Any], Value]] = {
    ast.Constant: lambda b, node: inputs.constant(b, node.value),
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Call: lambda b, node: dates.part(b, node) or calls.call_node(b, node),
    ast.BinOp: lambda b, node: operators.binary(b, node.op, *values(b, [node.left, node.right])),
    ast.UnaryOp: _unary,
    ast.BoolOp: _and_or,
    ast.Compare: _compare,
    ast.IfExp: lambda b, node: depending_on(
        b, node.test, lambda: value(b, node.body), lambda: value(b, node.orelse)
    ),
    ast.NamedExpr: _named_expression,
    ast.Tuple: _tuple,
    ast.Slice: lambda b, node: containers.slice_of(*_ends(b, node)),
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.List: lambda b, node: containers.list_display(b, node),
    ast.ListComp: lambda b, node: containers.list_of(b, Value(Closure(node, b.frame))),
    ast.Dict: lambda b, node: dicts.display(b, node),
    ast.Set: lambda b, node: dicts.set_display(b, node),
    ast.DictComp: lambda b, node: dicts.comprehension(b, node),
    ast.SetComp: lambda b, node: dicts.comprehension(b, node),
    ast.GeneratorExp: closure,
    ast.Lambda: closure,
}
