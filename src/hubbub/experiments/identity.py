"""Digests of a model's code and of parameters, to tell whether a folder holds this experiment."""

import ast
import dis
import enum
import functools
import hashlib
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hubbub.core.annotations import subclasses
from hubbub.core.fields import fields_of, own_schema
from hubbub.core.libraries import is_library
from hubbub.core.reflection import SCALARS, instructions_of
from hubbub.messaging.events import Event

_BOOKKEEPING = re.compile(
    r"__\w+__|_\w+_|_abc_impl|_declared|_guarded|_stand_ins|_classes_in_scope"
)
MAX_DEPTH = 200


def digest(value: object, unwrapped: Container[object] = ()) -> str:
    """Equal in any process for equal values.

    A class or function of the user's counts by its code, and by the classes, functions and
    globals that this names. Comments, and the rest of its file, do not count.
    """
    total = hashlib.sha256()
    for piece in _pieces(value, {}, 0, unwrapped):
        total.update(piece if isinstance(piece, bytes) else ascii(piece).encode())
    return total.hexdigest()[:32]


def as_stored(stored: object, digest_of: Callable[[Container[object]], str]) -> str:
    """A digest. One that an older version `stored` stands, if it is of the same thing."""
    if (now := digest_of(())) == stored or stored is None:
        return now
    # There, our wrapper of an event's constructor counts only if the event has a float field.
    older = digest_of({cls.__init__ for cls in subclasses(Event) if not _has_floats(cls)})
    return older if older == stored else now


def _has_floats(cls: type) -> bool:
    return any(field.annotation in (float, "float") for field in fields_of(cls).values())


def _pieces(
    value: object, seen: dict[int, object], depth: int, unwrapped: Container[object]
) -> Iterator[object]:
    if type(value) is FunctionType and value in unwrapped:
        value = inspect.unwrap(value)
    if type(value) in SCALARS:
        yield value
    elif isinstance(value, (list, tuple)) and SCALARS.issuperset(map(type, value)):
        yield list(value)
    elif isinstance(value, enum.Enum):
        yield value.name
    elif isinstance(value, (set, frozenset)):
        yield sorted(digest(each, unwrapped) for each in value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.dtype.str, value.shape
        yield value.tobytes()
    elif id(value) not in seen and depth < MAX_DEPTH:
        is_container = isinstance(value, (list, tuple, dict))
        seen[id(value)] = value
        yield "("
        for part in _parts(value):
            yield from _pieces(part, seen, depth + 1, unwrapped)
        yield ")"
        if is_container:  # whether equal ones are shared is an accident
            del seen[id(value)]
    else:
        yield getattr(value, "__name__", "...")


def _parts(value: Any) -> list[object]:
    library = str(type(value).__module__).partition(".")[0]
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, (staticmethod, classmethod)) or inspect.ismethod(value):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, (functools.partial, functools.cached_property)):
        return [value.func, getattr(value, "args", ()), getattr(value, "keywords", ())]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, PurePath):
        return [str(value)]
    if isinstance(value, np.ndarray):
        return [value.tolist()]
    if library in ("polars", "pandas") and hasattr(value, "to_numpy"):
        columns = getattr(value, "columns", None)
        if columns is None:
            return [value.to_list()]
        return [(str(name), value[name].to_list()) for name in columns]
    if hasattr(value, "nodes") and hasattr(value, "is_directed"):  # a NetworkX graph
        return [value.is_directed(), list(value.nodes(data=True)), list(value.edges(data=True))]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if _is_users(type(value)) and hasattr(value, "__dict__"):
        return [type(value), vars(value)]
    return [re.sub(r" at 0x\w+|__main__\.", "", repr(value))]


def _is_users(value: type | ModuleType) -> bool:
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    if file := getattr(module, "__file__", None):
        return not is_library(file)
    return getattr(module, "__name__", "") not in sys.stdlib_module_names


def _class_parts(cls: type) -> list[object]:
    if not _is_users(cls):
        if own_schema(cls) and not cls.__module__.startswith("hubbub."):
            with suppress(OSError, TypeError):  # an installed model counts by its whole file
                return [inspect.getsource(sys.modules[cls.__module__]), *cls.__bases__]
        return [cls.__name__]
    if issubclass(cls, enum.Enum):
        members = [(each.name, each.value) for each in cls]
        return [cls.__name__, members, [*filter(inspect.isfunction, vars(cls).values())]]
    fields = schema.fields if (schema := own_schema(cls)) else {}
    body = [
        (name, value)
        for name, value in sorted(vars(cls).items())
        if name not in fields and (inspect.isfunction(value) or not _BOOKKEEPING.fullmatch(name))
        if not (name == "__setattr__" and _is_put_there(cls, value))
    ]
    home = f"{cls.__module__}."  # a script is `__main__` one day, and imported the next
    declared = [(name, str(f.type).replace(home, ""), f.default) for name, f in fields.items()]
    return [cls.__name__, *cls.__bases__, declared, body]


def _is_put_there(cls: type, setter: object) -> bool:
    """hubbub gives a class of agents its own `__setattr__`, or else that of one of its bases."""
    is_hubbubs = getattr(setter, "__module__", "").startswith("hubbub.core.")
    return is_hubbubs or any(vars(base).get("__setattr__") is setter for base in cls.__mro__[1:])


def _function_parts(function: FunctionType) -> list[object]:
    code = function.__code__
    if is_library(code.co_filename):
        return [function.__qualname__, getattr(function, "__wrapped__", None)]
    instructions = instructions_of(code)
    loaded = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = sorted({each.argval for each in instructions if each.opcode in dis.hasname})
    named = [function.__globals__[name] for name in sorted(loaded & function.__globals__.keys())]
    for module in [each for each in named if isinstance(each, ModuleType) and _is_users(each)]:
        named += [vars(module)[name] for name in names if name in vars(module)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            named.append(cell.cell_contents)
    return [_text(code), function.__defaults__, function.__kwdefaults__, *named]


def _text(code: CodeType) -> object:
    """The source without its layout, or failing that the bytecode."""
    try:
        if code.co_name != "<lambda>":  # whose line holds other things too
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    except (OSError, SyntaxError):
        pass
    constants = [_text(each) if inspect.iscode(each) else each for each in code.co_consts]
    return code.co_code, code.co_names, constants
