"""Calls of functions that are written in Python: the user's, and those of the prelude."""

import ast
import inspect
from collections.abc import Mapping, Sequence
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import births, inputs, references
from hubbub.compiled.compiler.cpython import dispatch, instances, objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder, Skipped, is_built_in
from hubbub.compiled.compiler.lowering.program import classes_named
from hubbub.compiled.compiler.numpy import numpy_calls
from hubbub.compiled.compiler.reading.source import FunctionNode, tree_of
from hubbub.compiled.compiler.stdlib import containers, library, python_calls
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords, Writer
from hubbub.compiled.compiler.syntax import (
    attributes,
    class_tests,
    double_star,
    expressions,
    functions,
    iteration,
)
from hubbub.compiled.compiler.typesystem.types import (
    REFUSED,
    Closure,
    Generator,
    Held,
    Method,
    Object,
    Static,
    Transient,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, tuple_of
from hubbub.core.agent import Agent
from hubbub.core.python import result_type
from hubbub.core.types import Maybe, Ref
from hubbub.simultaneous.namespaces import is_users

MOST_SPREAD = 8  # arguments, from a sequence whose length only the run knows


def call_node(b: Builder, node: ast.Call) -> Value:
    match node.func:
        case ast.Attribute(ast.Call(ast.Name("super"), arguments), name):
            callee = _super(b, arguments, name)
        case ast.Attribute(ast.Name(variable), name) if double_star.are_passed_on(b, variable):
            return double_star.call_method(b, variable, name, node.args)
        case ast.Attribute(receiver, name):
            with b.at(node.func):
                callee = _method(b, expressions.value(b, receiver), name)
        case _:
            callee = expressions.value(b, node.func)
    library.vet(b, callee)
    with b.using(is_passing_on=_is_marked(callee)):
        pieces = containers.pieces(b, numpy_calls.arguments(callee, node.args))
        keywords = double_star.of_call(b, node)
    return _spread(b, callee, pieces, keywords)


def _is_marked(callee: Value) -> bool:
    kind = callee.type
    functions = [getattr(kind, "value", None), getattr(kind, "function", None)]
    if isinstance(kind, Method):
        classes = getattr(kind.receiver, "classes", None) or [python_class(kind.receiver)]
        functions += [getattr(cls, kind.name, None) for cls in classes]
    return any(map(result_type, functions))


def _method(b: Builder, owner: Value, name: str) -> Value:
    if is_object(owner.type):  # which one it is, and whether it is a method, is settled at the call
        return Value(Method(owner.type, name), owner.parts)
    if (found := attributes.read(b, owner, name)).type is REFUSED:
        raise Skipped
    return found


def _spread(b: Builder, callee: Value, pieces: list[Value], keywords: Keywords) -> Value:
    """A call is written for each length that a starred argument can have."""
    unknown = [piece for piece in pieces if not containers.has_fixed_length(piece)]
    if not unknown:
        return call(b, callee, [item for piece in pieces for item in piece.items], keywords)

    def by_python() -> Value:
        every = containers.joined(b, pieces)
        return objects.call(b, callbacks.apply, callee, every, keywords=keywords)

    if isinstance(callee.type, Static) and library.knows(callee.type.value):
        return by_python()
    items, place = objects.list_of(b, unknown[0]), pieces.index(unknown[0])

    def with_length(count: int) -> Value:
        known = tuple_of(containers.unpack(b, items, count))
        return _spread(b, callee, [*pieces[:place], known, *pieces[place + 1 :]], keywords)

    def too_many() -> None:
        b.require("False", f"Compiled code spreads at most {MOST_SPREAD} items here. Pass a list.")

    length = iteration.length(b, items)
    arms = [dispatch.guess(b, f"{length} == {n}", with_length, n) for n in range(MOST_SPREAD + 1)]
    return flow.switch(b, [*arms, dispatch.guess(b, "True", too_many)])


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
                if isinstance(instance.type, Object):
                    return instances.inherited(b, instance, cls, name, found)
                if attributes.is_frameworks(found) and not isinstance(found, property):
                    return Value(Method(instance.type, name, "framework"), instance.parts)
                return attributes.from_class(b, instance, cls, name, found)
        raise b.refuse(f"No base class of {after.__name__} has {name!r}. Drop this call.")

    if isinstance(owner.type, (Ref, Transient)):
        return references.by_class(b, owner, in_class)
    if isinstance(owner.type, (Held, Static, Object)):
        return in_class(getattr(owner.type, "cls", None) or owner.type.value, owner)  # type: ignore[union-attr]
    raise b.refuse("Compiled code cannot use super() here. Name the base class instead.")


def call(b: Builder, callee: Value, positional: list[Value], keywords: Keywords) -> Value:
    kind = callee.type
    if isinstance(kind, Method):
        return _call_method(b, kind, Value(kind.receiver, callee.parts), positional, keywords)
    if is_object(kind):
        return dispatch.call(b, callee, positional, keywords)
    if isinstance(kind, Maybe):
        b.check(callee.parts[0], lambda: TypeError("'NoneType' object is not callable"))
        return call(b, callee.inner, positional, keywords)
    if isinstance(kind, Closure) and isinstance(kind.node, (ast.Lambda, ast.FunctionDef)):
        node = kind.node
        defaults = [expressions.default(b, kind, each) for each in node.args.defaults]
        named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        by_name = {each.arg: expressions.default(b, kind, it) for each, it in named if it}
        arguments = _bind(b, node, defaults, by_name, positional, keywords)
        return functions.inline(b, kind.frame.function, node, arguments, kind.frame)
    if isinstance(kind, Static) and library.knows(kind.value):
        return library.call(b, kind.value, positional, keywords)
    if classes_named(kind):
        construct = partial(library.construct, b, positional=positional, keywords=keywords)
        return class_tests.for_each_class(b, callee, construct)
    if isinstance(kind, Static):
        return call_function(b, kind.value, positional, keywords)
    raise b.refuse(f"Cannot call {kind}. Drop the brackets, or call a function.")


def _call_method(
    b: Builder, method: Method, receiver: Value, positional: list[Value], keywords: Keywords
) -> Value:
    if inspect.isfunction(method.function):
        return call_function(b, method.function, [receiver, *positional], keywords)
    if isinstance(method.function, Static):  # a base class's, which is not the user's code
        return instances.call_inherited(b, method.function.value, receiver, positional, keywords)
    if is_object(receiver.type):
        return dispatch.call_method(b, receiver, method.name, positional, keywords)
    if method.function or not isinstance(receiver.type, (Ref, Transient)):
        return library.call_method(b, receiver, method.name, positional, keywords)

    def in_class(cls: type, agent: Value) -> Value:
        function = attributes.lookup(b, cls, method.name)
        return call_function(b, function, [agent, *positional], keywords)

    return references.by_class(b, receiver, in_class)


def call_prelude(b: Builder, function: Function, *positional: Value, **keywords: Value) -> Value:
    return call_function(b, function, list(positional), keywords)


def call_function(
    b: Builder, function: object, positional: list[Value], keywords: Keywords
) -> Value:
    if function is Agent.__init__:
        return with_arguments(b, "__init__", births.initialise, positional, keywords)
    if not inspect.isfunction(function):
        raise library.unknown_function(b, function)
    if declared := result_type(function):
        return python_calls.call(b, function, declared, positional, keywords)
    if b.program.routine and not (is_built_in(function) or is_users(function.__module__)):
        raise library.unknown_function(b, function)
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise b.refuse(f"Compiled code cannot call the async {function.__name__}. Use a plain def.")
    node = tree_of(function)
    if not is_built_in(function):  # autoreload replaces these
        b.program.assume_attribute(function, "__code__")
        if node.args.defaults:
            b.program.assume_attribute(function, "__defaults__")
        if node.args.kwonlyargs:
            b.program.assume(
                (id(function), "keywords"), lambda: (*(function.__kwdefaults__ or {}).items(),)
            )
    defaults, by_name = function.__defaults__ or (), function.__kwdefaults__ or {}
    arguments = _bind(b, node, defaults, by_name, positional, keywords)
    if function.__code__.co_flags & inspect.CO_GENERATOR:
        every = tuple_of(list(arguments.values()))
        kinds = tuple(each.type for each in arguments.values())
        return Value(Generator("generator", kinds, function, tuple(arguments)), every.parts)
    result = functions.call(b, function, node, arguments)
    b.show_place()
    return result


def _bind(
    b: Builder,
    node: FunctionNode,
    defaults: Sequence[object],
    keyword_defaults: Mapping[str, object],
    positional: list[Value],
    keywords: Keywords,
) -> Keywords:
    """The value of each parameter."""
    given, title = node.args, getattr(node, "name", "the lambda").strip("_")
    in_order = [each.arg for each in (*given.posonlyargs, *given.args)]
    names = in_order + [each.arg for each in given.kwonlyargs]
    fallback = dict(zip(reversed(in_order), reversed(defaults), strict=False))
    fallback.update(keyword_defaults)
    bound = dict(zip(in_order, positional, strict=False))
    if len(positional) > len(in_order) and not given.vararg:
        raise b.refuse(f"This gives {title} too many arguments. It takes: {', '.join(names)}.")
    rest = {name: keywords[name] for name in keywords if given.kwarg and name not in names}
    for name in keywords.keys() - rest.keys():
        if name not in names or name in bound:
            raise b.refuse(f"{title} cannot take {name}= here. It takes: {', '.join(names)}.")
    bound |= keywords
    if missing := [name for name in names if name not in bound and name not in fallback]:
        raise b.refuse(f"This gives {title} no {missing[0]!r}. Pass one.")
    arguments = {}
    for name in names:
        found = bound.get(name) or fallback[name]
        arguments[name] = found if isinstance(found, Value) else inputs.constant(b, found)
    if given.vararg:
        arguments[given.vararg.arg] = tuple_of(positional[len(in_order) :])
    if given.kwarg:
        arguments[given.kwarg.arg] = double_star.gather(b, node, rest)
    return arguments


def with_arguments(
    b: Builder, title: str, write: Writer, positional: list[Value], keywords: Keywords
) -> Value:
    """Call one of the compiler's own writers, whose signature mirrors what it stands for."""
    try:
        bound = inspect.signature(write).bind(b, *positional, **keywords)
    except TypeError as error:
        raise b.refuse(f"Compiled code cannot call {title} like this: {error}.") from None
    return write(*bound.args, **bound.kwargs) or NOTHING
