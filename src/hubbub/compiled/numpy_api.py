"""The addresses of NumPy's own code, from its C API. Calling that gives NumPy's very bits."""

import builtins
import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from hubbub.compiled.backend.cpython import c_api

# Places in the API's two tables, and words of a PyUFuncObject.
_NEW_FROM_DESCR, _GET_FLOAT_ERRORS, _GIVE_FLOAT_ERRORS = 94, 28, 46
_FUNCTIONS, _DATA = 4, 5

_contents = c_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
# Those that never warn.
_QUIET = {
    np.absolute, np.negative, np.maximum, np.minimum, np.less, np.less_equal, np.greater,
    np.greater_equal, np.equal, np.not_equal, np.logical_and, np.logical_or, np.bitwise_and,
    np.bitwise_or, np.invert,
}  # fmt: skip
_QUIET_WHEN_WHOLE = {np.add, np.subtract, np.multiply}
_names: list[bytes] = []  # of the ufuncs that have a record
_records: list[object] = []  # kept for ever, as machine code has their addresses


def _record(*words: int) -> int:
    _records.append(record := (ctypes.c_int64 * len(words))(*words))
    return ctypes.addressof(record)


def _word(address: int, place: int) -> int:
    return ctypes.c_int64.from_address(address + 8 * place).value


def _from_table(table: str, place: int) -> int:
    """As `import_array` finds it for an extension in C."""
    module = importlib.import_module("numpy._core._multiarray_umath")
    return _word(_contents(getattr(module, table), None), place)


@cache
def loop(ufunc: np.ufunc, signature: str) -> int:
    """The record that native/arrays.py needs to call an inner loop, or 0 if there is none."""
    if signature not in ufunc.types:
        return 0
    place = ufunc.types.index(signature)
    functions, data = _word(id(ufunc), _FUNCTIONS), _word(id(ufunc), _DATA)
    if not (functions and _word(functions, place)):
        return 0
    _names.append(ufunc.__name__.encode())
    is_quiet = ufunc in _QUIET or (ufunc in _QUIET_WHEN_WHOLE and "d" not in signature)
    flags = 0 if is_quiet else _from_table("_UFUNC_API", _GET_FLOAT_ERRORS)
    return _record(_word(functions, place), data and _word(data, place), flags, len(_names) - 1)


@cache
def maker(cls: type, dtype: str) -> int:
    """The record that it needs to make an array."""
    return _record(_from_table("_ARRAY_API", _NEW_FROM_DESCR), id(cls), id(np.dtype(dtype)))


@cache
def title(name: str) -> int:
    """The address of a word that stands for an operation in a warning."""
    _names.append(name.encode())
    return _record(len(_names) - 1)


def warn(name: int, flags: int, file: str, line: int) -> None:
    """Of an overflow or the like, as `np.errstate` says. With no flags, of an empty mean."""
    if not flags:
        np.mean(())
        return
    give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    _caller(file, line)(give(_from_table("_UFUNC_API", _GIVE_FLOAT_ERRORS)), _names[name], flags)


@cache
def _caller(file: str, line: int) -> Callable[..., object]:
    """A function that claims to be at the user's line, which a warning then names."""
    code = (lambda function, *given: function(*given)).__code__
    scope = {"__builtins__": builtins}  # through which NumPy imports
    return FunctionType(code.replace(co_filename=file, co_firstlineno=line), scope)


class _Spy(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, *given: object, **options: object) -> np.ufunc:
        return ufunc


CLIP: Any = np.zeros(1).view(_Spy).clip(0, 1)  # this ufunc has no public name
_QUIET.add(CLIP)
