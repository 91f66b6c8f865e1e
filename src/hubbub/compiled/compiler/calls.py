"""Calls of functions that are written in Python: the user's, and those of the prelude."""

import ast
import inspect
from collections.abc import Callable, Hashable
from typing import Any

from hubbub.compiled.compiler import (
    attributes,
    expressions,
    flow,
    inputs,
    library,
    prelude,
    references,
    statements,
)
from hubbub.compiled.compiler.builder import Block, Builder, Frame
from hubbub.compiled.compiler.program import Program, classes_named
from hubbub.compiled.compiler.source import FunctionNode, assigned_names, tree_of
from hubbub.compiled.compiler.types import (
    NEVER,
    Closure,
    Draft,
    Held,
    Method,
    Static,
    View,
    is_iterator,
)
from hubbub.compiled.compiler.values import NOTHING, Value, tuple_of
from hubbub.core.types import Ref, Type

Keywords = dict[str, Value]

MAX_DEPTH = 900  # of recursion, about what Python allows
# Numba spends about as long on one more function as on this many more syntax nodes.
SMALL = 150
_ANNOTATION = {"?": "bool", "q": "int", "d": "float"}


def call_node(b: Builder, node: ast.Call) -> Value:
    match node.func:
        case ast.Attribute(ast.Call(ast.Name("super"), arguments), name):
            callee = _super(b, arguments, name)
        case _:
            callee = expressions.value(b, node.func)
    library.vet(b, callee)
    positional = expressions.values(b, node.args)
    if not all(keyword.arg for keyword in node.keywords):
        raise b.refuse("Compiled code cannot pass **keywords. Write each one out.")
    keywords = {str(each.arg): expressions.value(b, each.value) for each in node.keywords}
    return call(b, callee, positional, keywords)


def _super(b: Builder, arguments: list[ast.expr], name: str) -> Value:
    function = b.frame.function
    if arguments:
        start, owner = expressions.values(b, arguments)
    else:
        start = inputs.global_name(b, function, "__class__")
        owner = expressions.variable(b, function.__code__.co_varnames[0])
    assert isinstance(start.type, Static)
    after = start.type.value

    def in_class(cls: type, instance: Value) -> Value:
        for base in cls.__mro__[cls.__mro__.index(after) + 1 :]:
            if name in vars(base):
                found = attributes.lookup(b, base, name)
                if attributes.is_frameworks(found) and not isinstance(found, property):
                    return Value(Method(instance.type, name, "framework"), instance.parts)
                return attributes.from_class(b, instance, cls, name, found)
        raise b.refuse(f"No base class of {after.__name__} has {name!r}. Drop this call.")

    if isinstance(owner.type, (Ref, Draft)):
        return references.by_class(b, owner, lambda cls: cls, in_class)
    if isinstance(owner.type, (Held, Static)):
        return in_class(getattr(owner.type, "cls", None) or owner.type.value, owner)  # type: ignore[union-attr]
    raise b.refuse("Compiled code cannot use super() here. Name the base class instead.")


def call(b: Builder, callee: Value, positional: list[Value], keywords: Keywords) -> Value:
    kind = callee.type
    if isinstance(kind, Method):
        return _call_method(b, kind, Value(kind.receiver, callee.parts), positional, keywords)
    if isinstance(kind, Closure) and isinstance(kind.node, (ast.Lambda, ast.FunctionDef)):
        node = kind.node
        defaults = [ast.literal_eval(each) for each in node.args.defaults]
        named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        by_name = {each.arg: ast.literal_eval(default) for each, default in named if default}
        arguments = _bind(b, node, defaults, by_name, positional, keywords)
        return _write_out(b, kind.frame.function, node, arguments, kind.frame)
    if isinstance(kind, Static) and library.knows(kind.value):
        return library.call(b, kind.value, positional, keywords)
    if classes_named(kind):
        return attributes.for_each_class(
            b, callee, lambda cls: library.construct(b, cls, positional, keywords)
        )
    if isinstance(kind, Static):
        return call_function(b, kind.value, positional, keywords)
    raise b.refuse(f"Cannot call {kind}. Drop the brackets, or call a function.")


def _call_method(
    b: Builder, method: Method, receiver: Value, positional: list[Value], keywords: Keywords
) -> Value:
    if inspect.isfunction(method.function):
        return call_function(b, method.function, [receiver, *positional], keywords)
    if method.function or not isinstance(receiver.type, (Ref, Draft)):
        return library.call_method(b, receiver, method.name, positional, keywords)

    def in_class(cls: type, agent: Value) -> Value:
        function = attributes.lookup(b, cls, method.name)
        return call_function(b, function, [agent, *positional], keywords)

    return references.by_class(b, receiver, lambda cls: cls, in_class)


def call_prelude(b: Builder, name: str, *positional: Value, **keywords: Value) -> Value:
    return call_function(b, getattr(prelude, name), list(positional), keywords)


def call_function(b: Builder, function: Any, positional: list[Value], keywords: Keywords) -> Value:
    if not inspect.isfunction(function):
        raise library.unknown_function(b, function)
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise b.refuse(f"Compiled code cannot call the async {function.__name__}. Use a plain def.")
    node = tree_of(function)
    for part in ("__code__", "__defaults__", "__kwdefaults__"):  # autoreload replaces these
        b.program.assume_attribute(function, part)
    defaults = list(function.__defaults__ or ())
    arguments = _bind(b, node, defaults, function.__kwdefaults__ or {}, positional, keywords)
    frame = _frame(function, function, node, None)
    for name, value in arguments.items() if frame.is_users else ():
        uses = [each for each in ast.walk(node) if getattr(each, "id", None) == name]
        if is_iterator(value.type) and len(uses) > 1:
            raise b.refuse(f"{function.__name__} uses the iterator {name!r} twice. Pass a list.")
    needs_caller = any(isinstance(each.type, (Closure, View)) for each in arguments.values())
    if needs_caller or not frame.is_users or _is_small(b, node):
        return _write_out(b, function, node, arguments, None)
    return _call_apart(b, frame, node, arguments)


def _is_small(b: Builder, node: FunctionNode) -> bool:
    name = getattr(node, "name", "")
    nodes = list(ast.walk(node))
    may_recur = any(name in (getattr(each, "id", 0), getattr(each, "attr", 0)) for each in nodes)
    return len(nodes) <= SMALL and len(b.inlined) < 3 and node not in b.inlined and not may_recur


def _frame(id: Hashable, function: Any, node: FunctionNode, parent: Frame | None) -> Frame:
    given = node.args
    parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg])]
    body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
    names = frozenset([*(each.arg for each in parameters), *assigned_names(body)])
    return Frame(id, function, names, parent)


def _bind(
    b: Builder,
    node: FunctionNode,
    defaults: list[Any],
    keyword_defaults: dict[str, Any],
    positional: list[Value],
    keywords: Keywords,
) -> Keywords:
    """The value of each parameter."""
    given, title = node.args, getattr(node, "name", "the lambda").strip("_")
    if given.kwarg:
        raise b.refuse(
            f"Compiled code cannot call {title}, which takes **{given.kwarg.arg}. "
            "Name its parameters, or remove the decorator that wraps it."
        )
    in_order = [each.arg for each in (*given.posonlyargs, *given.args)]
    names = in_order + [each.arg for each in given.kwonlyargs]
    fallback = dict(zip(reversed(in_order), reversed(defaults), strict=False)) | keyword_defaults
    bound = dict(zip(in_order, positional, strict=False))
    if len(positional) > len(in_order) and not given.vararg:
        raise b.refuse(f"This gives {title} too many arguments. It takes: {', '.join(names)}.")
    for name in keywords:
        if name not in names or name in bound:
            raise b.refuse(f"{title} cannot take {name}= here. It takes: {', '.join(names)}.")
    bound |= keywords
    for name in names:
        if name not in bound and name not in fallback:
            raise b.refuse(f"This gives {title} no {name!r}. Pass one.")
    arguments = {name: bound.get(name) or inputs.constant(b, fallback[name]) for name in names}
    if given.vararg:
        arguments[given.vararg.arg] = tuple_of(positional[len(in_order) :])
    return arguments


def _write_body(b: Builder, node: FunctionNode) -> Value:
    """All but a final `return`, whose value is given back."""
    if isinstance(node, ast.Lambda):
        return expressions.value(b, node.body)
    *before, last = node.body
    if not isinstance(last, ast.Return):
        statements.run(b, node.body)
        return NOTHING
    statements.run(b, before)
    return expressions.value(b, last.value) if last.value else NOTHING


def _write_out(
    b: Builder, function: Any, node: FunctionNode, arguments: Keywords, parent: Frame | None
) -> Value:
    """Put a function's body in place of its call."""
    if b.inlined.count(node) > 4:
        raise b.refuse("Compiled code cannot recur through this function. Write a loop instead.")
    frame = _frame((b.frame.id, b.node, node), function, node, parent)
    for name in frame.names:
        b.env.pop((frame.id, name), None)
    b.env |= {(frame.id, name): value for name, value in arguments.items()}

    def body() -> None:
        result = _write_body(b, node)
        b.env[flow.RESULT] = result

    with b.using(frame=frame, inlined=[*b.inlined, node], targets={}):
        flow.escapable(b, "return", body)
    result = flow.current(b, b.env.pop(flow.RESULT))
    if not isinstance(result.type, Closure):
        for name in frame.names:
            b.env.pop((frame.id, name), None)
    return result


def _call_apart(b: Builder, frame: Frame, node: FunctionNode, arguments: Keywords) -> Value:
    """Call a generated function, of which there is one for each mix of argument types."""
    program = b.program
    key: Any = ((frame.function, program.defers), *(value.type for value in arguments.values()))
    depth = "0"
    if key in program.under_way:
        if key != b.key:
            raise b.refuse(
                "Compiled functions may call themselves, but not each other in a circle. "
                "Merge them into one, or write a loop."
            )
        depth = b.whole("depth + 1")
        b.check(
            f"{depth} < {MAX_DEPTH}", lambda: RecursionError("maximum recursion depth exceeded")
        )
        b.emit("spend(w, 8)")
    elif key not in program.functions:
        if len(program.under_way) > 40:
            raise b.refuse("These calls nest without end, with ever new types. Write a loop.")
        define(program, key, frame, node, dict(zip(arguments, key[1:], strict=True)))
    parts = "".join(f", {part}" for value in arguments.values() for part in value.parts)
    kind = program.hints.get(("return", key), NEVER)
    expression = f"{program.functions[key]}(w, t, {depth}{parts})"
    if kind is NEVER:
        b.emit(expression)
        b.unreachable()
    return b.let(kind, expression)


def define(
    program: Program, key: Hashable, frame: Frame, node: FunctionNode, kinds: dict[str, Type]
) -> None:
    title = "".join(c for c in frame.function.__name__ if c.isascii() and c.isalnum())
    program.functions[key] = name = f"f{len(program.functions)}_{title}"
    b = Builder(program, key, frame, node)
    parameters = {each: b.fresh(kind) for each, kind in kinds.items()}
    b.env = {(frame.id, each): value for each, value in parameters.items()}
    program.under_way.append(key)
    try:
        b.attempt(lambda: statements.give_back(b, _write_body(b, node)))
    finally:
        program.under_way.pop()
    declared = "".join(
        f", {part}: {_ANNOTATION[letter]}"
        for value in parameters.values()
        for part, letter in zip(value.parts, value.type.parts, strict=True)
    )
    results = [_ANNOTATION[c] for c in program.hints.get(("return", key), NEVER).parts] or ["None"]
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    header = f"def {name}(w: int, t: int, depth: int{declared}) -> {result}:"
    program.definitions.append("\n".join(Block(header, [b.block]).render()))


def with_arguments(
    b: Builder, title: str, write: Callable[..., Any], positional: list[Value], keywords: Keywords
) -> Value:
    """Call one of the compiler's own writers, whose signature mirrors what it stands for."""
    try:
        bound = inspect.signature(write).bind(b, *positional, **keywords)
    except TypeError as error:
        raise b.refuse(f"Compiled code cannot call {title} like this: {error}.") from None
    return write(*bound.args, **bound.kwargs) or NOTHING
