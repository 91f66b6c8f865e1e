"""Calls that NumPy makes as it would for Python, and the types of their results.

Those are learned by trying the call on small examples of its arguments. With a type, what follows
can be machine code again.
"""

import operator
import warnings

import numpy as np

from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords
from hubbub.compiled.compiler.typesystem.types import (
    DYNAMIC,
    NONE,
    USUAL_DTYPES,
    Array,
    ListOf,
    Object,
    Slice,
    Static,
    Text,
    is_float,
    number_type,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.types import Fixed, Number, Type
from hubbub.space.layer import Layer

# The functions and methods whose result's dtype and axes follow from those of their arguments.
_PREDICTABLE = (
    "all", "amax", "amin", "any", "append", "arange", "argmax", "argmin", "argsort", "around",
    "array", "asarray", "astype", "average", "bincount", "bool", "clip", "concatenate", "copy",
    "count_nonzero", "cumprod", "cumsum", "delete", "diff", "dot", "empty", "empty_like", "eye",
    "flatnonzero", "flatten", "flip", "float64", "full", "full_like", "hstack", "inner", "insert",
    "int64", "interp", "isclose", "linspace", "max", "mean", "median", "min", "nan_to_num",
    "nanmax", "nanmean", "nanmin", "nansum", "norm", "ones", "ones_like", "outer", "percentile",
    "prod", "ptp", "quantile", "ravel", "repeat", "reshape", "roll", "round", "searchsorted",
    "sort", "stack", "std", "sum", "take", "tile", "trace", "transpose", "unique", "var", "vstack",
    "where", "zeros", "zeros_like",
)  # fmt: skip
_DRAWS = (
    "beta", "binomial", "choice", "dirichlet", "exponential", "gamma", "integers", "lognormal",
    "multinomial", "normal", "permutation", "poisson", "random", "standard_normal", "uniform",
)  # fmt: skip
GENERATOR = Object(np.random.Generator)


class NoExample(Exception):
    """A value has no example that stands for all that it can be."""


def example(kind: Type, known: float | None = None) -> object:
    if isinstance(kind, Array) and not kind.space:
        return np.ones((2,) * kind.dimensions, kind.dtype).view(python_class(kind))
    if type(kind) is Number:
        number = known if known is not None and abs(known) < 100 else 1  # or it may be a size
        return kind.unpack(iter([number]), None)  # type: ignore[arg-type]
    if isinstance(kind, ListOf) and is_float(kind.item):  # so that it is floats, even if empty
        return [example(kind.item)] * 2
    if kind is NONE or isinstance(kind, Static):
        return kind.value
    if isinstance(kind, Text) and kind.known is not None:
        return kind.known
    if kind == GENERATOR:
        return np.random.default_rng(0)
    if isinstance(kind, Slice):
        return slice(None)
    raise NoExample


def _example_of(value: Value) -> object:
    if isinstance(value.type, Fixed) and value.type.is_tuple:
        return tuple(map(_example_of, value.items))
    if value.type == Number(bool) and value.known is None:  # it could be `keepdims`
        raise NoExample
    return example(value.type, value.known)


def type_of(result: object) -> Type | None:
    if isinstance(result, np.ndarray) and type(result) in (np.ndarray, Layer):
        kind = Array(str(result.dtype), result.ndim, type(result) is Layer, writeable=True)
        is_usual = kind.dtype in USUAL_DTYPES and np.dtype(kind.dtype).char == result.dtype.char
        return kind if is_usual and result.ndim else None
    number = number_type(result)
    return number if number and number.numpy in ("", *USUAL_DTYPES) else None


def tried(function: Function, *examples: object, **named: object) -> Type | None:
    """The type of a result, unless it is of no native type, or the call fails."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return type_of(function(*examples, **named))
    except Exception:
        return None


def _depends_on_values(name: str, positional: list[Value], keywords: Keywords) -> bool:
    """The forms of those calls for which the values do matter."""
    if name == "bincount":  # of nothing, it gives ints whatever the weights are
        return len(positional) > 1 or "weights" in keywords
    if name in ("pow", "ipow"):  # a bool's square is an int8
        return getattr(positional[0].type, "dtype", "") == "bool"
    return "out" in keywords or "ndmin" in keywords


def _result(function: Function | str, positional: list[Value], keywords: Keywords) -> Type | None:
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    is_operator = getattr(operator, name, None) is function
    is_ufunc = isinstance(function, np.ufunc) and function.nin == len(positional)
    is_draw = name in _DRAWS and positional and positional[0].type == GENERATOR
    is_predictable = is_operator or is_ufunc or is_draw or name in _PREDICTABLE
    if not is_predictable or _depends_on_values(name, positional, keywords):
        return None
    try:
        given = list(map(_example_of, positional))
        named = {key: _example_of(each) for key, each in keywords.items()}
    except NoExample:
        return None
    if isinstance(function, str):
        return tried(operator.methodcaller(function, *given[1:], **named), given[0])
    return tried(function, *given, **named)


def unless(
    b: Builder, is_usual: str, natively: Write, function: Function | str, *given: Value
) -> Value:
    """Call NumPy unless `is_usual`: for odd layouts, its steps differ from version to version."""
    return flow.branch(b, is_usual, natively, lambda: call(b, function, [*given], {}))


def call(
    b: Builder, function: Function | str, positional: list[Value], keywords: Keywords
) -> Value:
    """For a call that has no native form. `function` can name a method of the first argument."""
    kind = _result(function, positional, keywords)
    if isinstance(function, str):
        found = objects.call_method(b, function, *positional, keywords=keywords)
    else:
        found = objects.call(b, function, *positional, keywords=keywords)
    assert found.type is DYNAMIC
    word = found.parts[1]
    if isinstance(kind, Array):
        return arrays.from_object(b, kind, word)
    if not (isinstance(kind, Number) and kind.numpy):
        return found
    return b.let(kind, f"load_{kind.numpy}({word} + {object.__basicsize__}, 0)")
