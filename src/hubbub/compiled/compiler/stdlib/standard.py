"""The parts of Python's standard library that compiled code calls as they are."""

import bisect
import collections
import datetime
import decimal
import fractions
import functools
import heapq
import inspect
import itertools
import queue
import re
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from hubbub.compiled.compiler.cpython import object_operations, objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers, prelude, standard_prelude
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords
from hubbub.compiled.compiler.syntax import calls, iteration
from hubbub.compiled.compiler.typesystem.types import (
    Closure,
    Method,
    Static,
    is_iterator,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value, lazy
from hubbub.core.agentset import AgentSet
from hubbub.core.calendar import Calendar
from hubbub.core.errors import suggest
from hubbub.core.random import Stream
from hubbub.messaging.message import Message
from hubbub.messaging.perception import View
from hubbub.simultaneous.namespaces import is_users
from hubbub.space.nearby import Nearby

_MODULES = (
    "bisect", "collections", "copy", "dataclasses", "datetime", "decimal", "fractions", "heapq",
    "itertools", "json", "math", "operator", "queue", "re", "statistics", "string", "textwrap",
)  # fmt: skip
_BUILT_IN_CLASSES = (
    bool, bytes, complex, dict, float, frozenset, int, list, range, set, slice, str, tuple,
)  # fmt: skip
# What an attribute can hold, besides the user's own classes.
CLASSES = (
    *_BUILT_IN_CLASSES, collections.deque, collections.ChainMap, queue.Queue, queue.SimpleQueue,
    fractions.Fraction, decimal.Decimal, datetime.date, datetime.timedelta, datetime.time,
    re.Pattern, SimpleNamespace, BaseException, np.ndarray, np.generic, AgentSet, Nearby, Message,
    View, Stream, np.dtype, Calendar,
)  # fmt: skip

# Functions, with the class of their result if that is certain.
_RESULTS: dict[object, type | None] = {
    **{cls: cls for cls in _BUILT_IN_CLASSES if cls is not int},
    **dict.fromkeys([ascii, bin, chr, hex, oct], str),
    **dict.fromkeys([repr, format, divmod, pow, abs, round, reversed, zip, iter, next]),
    **dict.fromkeys([int, min, max, sum, getattr, setattr, SimpleNamespace]),
    **dict.fromkeys([callable, hasattr, issubclass], bool),
    **dict.fromkeys([bisect.bisect_left, bisect.bisect_right, ord], int),
    **dict.fromkeys([print, heapq.heappush, bisect.insort_left, bisect.insort_right], type(None)),
    sorted: list,
}
_METHOD_RESULTS: dict[object, dict[type, str]] = {
    str: {
        str: "join lower upper strip lstrip rstrip replace title capitalize format zfill",
        list: "split rsplit splitlines",
        bool: "startswith endswith isdigit isalpha",
        int: "count find index",
    },
    list: {list: "copy", int: "count index"},
    tuple: {int: "count index"},
    dict: {dict: "copy"},
    set: {set: "copy union intersection difference", bool: "issubset issuperset isdisjoint"},
}
_CONSUMERS = ("product", "permutations", "combinations", "combinations_with_replacement")
_IN_ORDER = (list, tuple, zip, iter, dict, collections.deque, collections.Counter)
_METHODS_IN_ORDER = ("join", "extend", "extendleft", "fromkeys")


def package(function: object) -> str:
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    if isinstance(owner, type) or not (home := getattr(function, "__module__", None)):
        home = (owner if isinstance(owner, type) else type(owner or function)).__module__
    return str(home).lstrip("_")


def knows(function: object) -> bool:
    if not (inspect.isroutine(function) or isinstance(function, type)):
        return False
    if function in _RESULTS or function is functools.reduce:
        return True
    if isinstance(function, type) and issubclass(function, BaseException):
        return not is_users(function.__module__)
    if (home := package(function)) == "builtins":
        owner = getattr(function, "__objclass__", getattr(function, "__self__", function))
        return owner in _BUILT_IN_CLASSES
    return home in _MODULES and not is_users(getattr(function, "__module__", None) or home)


def is_held(value: object) -> bool:
    """Whether it is one of the library's objects that an attribute can hold."""
    return isinstance(value, (*CLASSES, np.random.Generator))  # whose module is slow to import


def has_methods(value: object) -> bool:
    """Whether it is one of the library's objects, whose methods Python runs."""
    return is_held(value) and not is_users(type(value).__module__)


def _is_code(value: Value) -> bool:
    """Whether it is something of the user's that a library would call back or resume."""
    kind = value.type
    is_function = isinstance(kind, Static) and inspect.isfunction(kind.value)
    return is_function or is_iterator(kind) or isinstance(kind, (Closure, Method))


def call(b: Builder, function: Function, positional: list[Value], keywords: Keywords) -> Value:
    name = function.__name__
    is_lazy = package(function) == "itertools" and name not in _CONSUMERS
    if function is itertools.chain and any(map(_is_code, positional)):
        return lazy("chain", *positional)
    ours = getattr(standard_prelude, f"{package(function)}_{name}", None)
    code = positional if is_lazy else positional[:1] if function is functools.reduce else []
    if ours and any(map(_is_code, [*code, *keywords.values()])):
        return calls.call_function(b, ours, positional, keywords)
    if package(function) == "itertools" or function in _IN_ORDER or name in _METHODS_IN_ORDER:
        positional = [iteration.ordered(b, each) for each in positional]
    given = positional if is_lazy else [objects.consumed(b, each) for each in positional]
    result = _RESULTS.get(function, function if isinstance(function, type) else None)
    return objects.call(b, function, *given, keywords=keywords, result=result)


def call_method(
    b: Builder, owner: Value, name: str, positional: list[Value], keywords: Keywords
) -> Value:
    """A method of anything that is or can become an object."""
    owner = objects.as_object(b, owner)
    cls = python_class(owner.type)
    if name in ("activate", "set") and cls in (None, AgentSet):
        b.stay_python(f"Compiled code cannot call {name} on this agent set.")

    def by_python() -> Value:
        given = [objects.consumed(b, each) for each in positional]
        if name in _METHODS_IN_ORDER:
            given = [iteration.ordered(b, each) for each in given]
        if name == "pop" and not positional:
            iteration.ordered(b, owner)
        results = _METHOD_RESULTS.get(cls, {}).items()
        result = next((each for each, names in results if name in names.split()), None)
        method = inspect.getattr_static(cls, name, None)
        if inspect.ismethoddescriptor(method) and callable(method) and cls in _BUILT_IN_CLASSES:
            return objects.call(b, method, owner, *given, keywords=keywords, result=result)
        return objects.call_method(b, name, owner, *given, keywords=keywords, result=result)

    def if_of_class(usual: type, write: Callable[[Value], Value | None]) -> Value:
        natively = functools.partial(write, objects.of_class(usual, owner.parts[-1]))
        return flow.branch(b, objects.has_class(b, owner, usual), natively, by_python)

    def by_prelude(function: Function) -> Callable[[Value], Value]:
        return lambda it: calls.call_function(b, function, [it, *positional], keywords)

    if cls in _BUILT_IN_CLASSES and not hasattr(cls, name):
        public = [each for each in dir(cls) if each[0] != "_"]
        raise b.refuse(f"A {cls.__name__} has no method {name!r}. {suggest(name, public)}")
    if name == "append" and len(positional) == 1 and not keywords:
        return if_of_class(list, lambda it: containers.append(b, it, positional[0]))
    if name == "get" and len(positional) in (1, 2) and not keywords:
        return if_of_class(dict, lambda it: object_operations.dict_get(b, it, *positional))
    if name == "extend" and positional and is_iterator(positional[0].type):
        return if_of_class(list, by_prelude(prelude.list_extend))
    if name == "sort" and "key" in keywords:
        return if_of_class(list, by_prelude(prelude.list_sort))
    if name == "where" and positional and _is_code(positional[0]):
        return if_of_class(AgentSet, by_prelude(standard_prelude.agents_where))
    return by_python()
