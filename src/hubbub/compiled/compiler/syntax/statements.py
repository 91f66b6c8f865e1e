"""Statements."""

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Dead, Key, Write
from hubbub.compiled.compiler.reading.source import assigned_names
from hubbub.compiled.compiler.stdlib import containers, prelude
from hubbub.compiled.compiler.syntax import (
    attributes,
    calls,
    exceptions,
    expressions,
    iteration,
    matching,
    operators,
    special,
)
from hubbub.compiled.compiler.typesystem.types import (
    REFUSED,
    Array,
    Closure,
    ConstantDict,
    DictOf,
    Held,
    ListOf,
    Static,
    is_iterator,
    is_object,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.core.errors import CompileError
from hubbub.core.types import Maybe

_ADVICE: dict[type, str] = {
    ast.TryStar: "except*. Use a plain `except`",
    ast.With: "with. Do this in a method that is marked with @hb.python",
    ast.Import: "an import inside a function. Move it to the top of the file",
    ast.ImportFrom: "an import inside a function. Move it to the top of the file",
    ast.Global: "global. Keep the value in a field of the model",
    ast.Nonlocal: "nonlocal. Return the value instead",
    ast.ClassDef: "a class inside a function. Move it to the top of the file",
}


def run(b: Builder, body: list[ast.stmt]) -> None:
    for node in body:
        with b.at(node), b.using(statement=node):
            b.show_place()
            if not _compiles(b, partial(_write, b, node)):
                _recover(b, node)


def _write(b: Builder, node: ast.stmt) -> None:
    if type(node) not in _WRITERS:
        advice = _ADVICE.get(type(node), "this statement. Use engine='python'")
        raise b.refuse(f"Compiled code cannot use {advice}.")
    _WRITERS[type(node)](b, node)


def _compiles(b: Builder, write: Callable[[], object]) -> bool:
    """False if some code of the user's is refused, which is then noted."""
    if not b.frame.is_users:
        write()
        return True
    errors, env = b.program.errors, dict(b.env)
    before = len(errors)
    try:
        with b.using(is_speculating=False):
            write()
    except CompileError as error:
        errors.append(error)
    except Dead:
        if len(errors) == before or isinstance(b.node, (ast.If, ast.Try, ast.Match, ast.Return)):
            raise
    else:
        return True
    b.env = env
    return False


def _recover(b: Builder, node: ast.stmt) -> None:
    """Read on after a refusal, so that all of a model's are found at once."""
    names = assigned_names([node])
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        names += [each.asname or each.name for each in node.names]
    b.env |= {(b.frame.id, name): Value(REFUSED) for name in names}
    for call in _calls_in(node):
        flow.branch(b, "refused", partial(_check_call, b, call))
    if isinstance(node, ast.Return):
        give_back(b, Value(REFUSED))
    if isinstance(node, (ast.If, ast.For, ast.While, ast.With)):
        for body in (node.body, getattr(node, "orelse", [])):
            inner = partial(flow.escapable, b, "continue", partial(run, b, body))
            flow.branch(b, "refused", partial(flow.escapable, b, "break", inner))


def _calls_in(node: ast.AST) -> Iterator[ast.Call]:
    """Those of a statement's own expressions, outside inner scopes."""
    nested = (ast.stmt, ast.Lambda, ast.ExceptHandler, ast.match_case, iteration.Comprehension)
    for each in ast.iter_child_nodes(node):
        if not isinstance(each, nested):
            yield from _calls_in(each)
            if isinstance(each, ast.Call) and getattr(each.func, "id", "") != "super":
                yield each


def _check_call(b: Builder, call: ast.Call) -> None:
    _compiles(b, partial(expressions.value, b, call))


def result(b: Builder, node: ast.expr | None) -> Value:
    """The value that ends a function."""
    found = [Value(REFUSED) if node else NOTHING]
    if node:
        b.show_place()
        _compiles(b, lambda: found.append(expressions.value(b, node)))
    return found[-1]


def bind(b: Builder, name: str, value: Value) -> None:
    if b.frame.is_users and is_iterator(value.type):
        value = iteration.kept(b, name, value)
    b.env[b.frame.id, name] = value
    for frame, edges in b.watchers:
        if frame == b.frame.id:
            edges.append(flow.Edge(b, outlasts_loops=True))


def assign(b: Builder, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        bind(b, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.write(b, expressions.value(b, target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner = expressions.value(b, target.value)
        containers.set_item(b, owner, expressions.value(b, target.slice), value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        stars = [place for place, each in enumerate(target.elts) if isinstance(each, ast.Starred)]
        if stars:
            items = containers.unpack_with_rest(b, value, stars[0], len(target.elts) - 1 - stars[0])
        else:
            items = containers.unpack(b, value, len(target.elts))
        for each, item in zip(target.elts, items, strict=True):
            assign(b, each, item)
    else:
        assert isinstance(target, ast.Starred)
        assign(b, target.value, value)


def _assign(b: Builder, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.value(b, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(b, target, value)


def _augmented(b: Builder, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        change = expressions.value(b, node.value)
        if isinstance(old.type, Maybe) and isinstance(old.type.item, (ListOf, DictOf, Array)):
            old = convert.present(b, old, "calculate with")
        is_list = isinstance(old.type, ListOf) and old.type.sort == "list" and not old.type.is_tuple
        if is_list and isinstance(node.op, ast.Add):
            calls.call_prelude(b, prelude.list_extend, old, change)
            return old
        special.refuse_own(b, old.type, special.IN_PLACE)
        is_mutable = isinstance(old.type, (DictOf, ConstantDict, Static, Array))
        in_place = is_list or is_mutable or is_object(old.type)
        return operators.binary(b, node.op, old, change, in_place=in_place)

    target = node.target
    if isinstance(target, ast.Name):
        bind(b, target.id, updated(expressions.variable(b, target.id)))
    elif isinstance(target, ast.Attribute):
        owner = expressions.value(b, target.value)
        new = updated(old := attributes.read(b, owner, target.attr))
        if not (new is old and _is_models_array(b, owner, target.attr, old)):
            attributes.write(b, owner, target.attr, new)
    else:
        owner, key = expressions.value(b, target.value), expressions.value(b, target.slice)
        containers.set_item(b, owner, key, updated(containers.get_item(b, owner, key)))


def _is_models_array(b: Builder, owner: Value, name: str, value: Value) -> bool:
    """Storing that back would change nothing, and would take Python's objects."""
    if not (isinstance(owner.type, Held) and isinstance(value.type, Array)):
        return False
    return not (b.program.defers or hasattr(getattr(owner.type.cls, name, 0), "fget"))


def _delete(b: Builder, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            raise b.refuse("Compiled code can only use del on an item. Assign None instead.")
        containers.delete_item(b, *expressions.values(b, [target.value, target.slice]))


def _if(b: Builder, node: ast.If) -> None:
    expressions.depending_on(b, node.test, lambda: run(b, node.body), lambda: run(b, node.orelse))


def _carried(b: Builder, nodes: list[ast.AST]) -> list[Key]:
    own: list[Key] = [(b.frame.id, name) for name in assigned_names(nodes)]
    return own + (b.consumer[1] if b.consumer else [])


def _breakable(b: Builder, node: ast.For | ast.While, write_loop: Callable[[Write], None]) -> None:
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

    def write_loop(body: Write) -> None:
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


def give_back(b: Builder, value: Value) -> None:
    if "return" in b.targets:  # of a function that is inlined in its caller
        b.env[flow.RESULT] = value
        flow.jump(b, b.targets["return"])
    if isinstance(value.type, Closure):
        raise b.refuse(f"Compiled code cannot return {value.type}. Return a list or a value.")
    with b.one_type("What this function returns"):
        kind = b.program.settle(("return", b.key), value.type)
    parts = convert.widen(b, value, kind).parts
    flow.leave_handlers(b, 0)
    b.emit(f"return {', '.join(parts)}")
    raise Dead


def _define(b: Builder, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        raise b.refuse("Compiled code cannot decorate an inner function. Remove the decorator.")
    bind(b, node.name, expressions.closure(b, node))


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
    ast.Return: lambda b, node: give_back(b, result(b, node.value)),
    ast.FunctionDef: _define,
    ast.Raise: lambda b, node: exceptions.raise_(b, node),
    ast.Assert: lambda b, node: exceptions.assert_(b, node),
    ast.Try: lambda b, node: exceptions.try_(b, node),
    ast.Match: lambda b, node: matching.match_(b, node),
    ast.Expr: _evaluate,
    ast.Pass: lambda b, node: None,
}
