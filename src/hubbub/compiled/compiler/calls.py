"""Calls of functions that are written in Python: the user's, and those of the prelude."""

import ast
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from hubbub.compiled.compiler import (
    attributes,
    expressions,
    functions,
    inputs,
    library,
    prelude,
    references,
)
from hubbub.compiled.compiler.builder import Builder, Frame
from hubbub.compiled.compiler.program import classes_named
from hubbub.compiled.compiler.source import FunctionNode, tree_of
from hubbub.compiled.compiler.types import (
    Closure,
    Draft,
    Held,
    Method,
    Static,
)
from hubbub.compiled.compiler.values import NOTHING, Value, tuple_of
from hubbub.core.types import Ref

Keywords = dict[str, Value]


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
        b.program.assume_attribute(cls, "__mro__")
        for base in cls.__mro__[cls.__mro__.index(after) + 1 :]:
            b.program.assume((id(base), f"own {name}"), partial(vars(base).get, name))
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
        return functions.write_out(b, kind.frame.function, node, arguments, kind.frame)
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
    if Frame(function, function, frozenset()).is_users:  # autoreload replaces these
        b.program.assume_attribute(function, "__code__")
        if node.args.defaults:
            b.program.assume_attribute(function, "__defaults__")
        if node.args.kwonlyargs:
            b.program.assume(
                (id(function), "keywords"), lambda: (*(function.__kwdefaults__ or {}).items(),)
            )
    defaults = list(function.__defaults__ or ())
    arguments = _bind(b, node, defaults, function.__kwdefaults__ or {}, positional, keywords)
    return functions.call(b, function, node, arguments)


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


def with_arguments(
    b: Builder, title: str, write: Callable[..., Any], positional: list[Value], keywords: Keywords
) -> Value:
    """Call one of the compiler's own writers, whose signature mirrors what it stands for."""
    try:
        bound = inspect.signature(write).bind(b, *positional, **keywords)
    except TypeError as error:
        raise b.refuse(f"Compiled code cannot call {title} like this: {error}.") from None
    return write(*bound.args, **bound.kwargs) or NOTHING
