"""The addresses of NumPy's own code, from its C API. Calling that gives NumPy's very bits."""

import builtins
import ctypes
import importlib
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

# Places in the API's two tables, and words of a PyUFuncObject.
_NEW_FROM_DESCR, _GET_FLOAT_ERRORS, _GIVE_FLOAT_ERRORS = 94, 28, 46
_FUNCTIONS, _DATA = 4, 5

_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Those that never warn.
_QUIET = {
    np.absolute, np.negative, np.maximum, np.minimum, np.less, np.less_equal, np.greater,
    np.greater_equal, np.equal, np.not_equal, np.logical_and, np.logical_or, np.bitwise_and,
    np.bitwise_or, np.invert,
}  # fmt: skip
_QUIET_WHEN_WHOLE = {np.add, np.subtract, np.multiply}
_names: list[bytes] = []  # of the ufuncs that have a record


def _word(address: int, place: int) -> int:
    return ctypes.c_int64.from_address(address + 8 * place).value


def _from_table(table: str, place: int) -> int:
    """As `import_array` finds it for an extension in C."""
    module = importlib.import_module("numpy._core._multiarray_umath")
    return _word(_contents(getattr(module, table), None), place)


@cache
def loop(ufunc: np.ufunc, signature: str) -> Any:
    """The words that native/arrays.py needs to call an inner loop, or None if there is none."""
    if signature not in ufunc.types:
        return None
    place, (functions, data) = (
        ufunc.types.index(signature),
        (_word(id(ufunc), each) for each in (_FUNCTIONS, _DATA)),
    )
    if not (functions and _word(functions, place)):
        return None
    _names.append(ufunc.__name__.encode())
    is_quiet = ufunc in _QUIET or (ufunc in _QUIET_WHEN_WHOLE and "d" not in signature)
    flags = 0 if is_quiet else _from_table("_UFUNC_API", _GET_FLOAT_ERRORS)
    record = _word(functions, place), data and _word(data, place), flags, len(_names) - 1
    return (ctypes.c_int64 * 4)(*record)


@cache
def maker(cls: type, dtype: str) -> Any:
    """Those that it needs to make an array."""
    return (ctypes.c_int64 * 3)(
        _from_table("_ARRAY_API", _NEW_FROM_DESCR), id(cls), id(np.dtype(dtype))
    )


@cache
def title(name: str) -> Any:
    """The word that stands for an operation in a warning."""
    _names.append(name.encode())
    return ctypes.c_int64(len(_names) - 1)


def warn(name: int, flags: int, file: str, line: int) -> None:
    """Of an overflow or the like, as `np.errstate` says. With no flags, of an empty mean."""
    if not flags:
        np.mean(())
        return
    give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    _caller(file, line)(give(_from_table("_UFUNC_API", _GIVE_FLOAT_ERRORS)), _names[name], flags)


@cache
def _caller(file: str, line: int) -> Any:
    """A function that claims to be at the user's line, which a warning then names."""
    code = (lambda function, *given: function(*given)).__code__
    scope = {"__builtins__": builtins}  # through which NumPy imports
    return FunctionType(code.replace(co_filename=file, co_firstlineno=line), scope)


class _Spy(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, *given: Any, **options: Any) -> np.ufunc:
        return ufunc


CLIP: Any = np.zeros(1).view(_Spy).clip(0, 1)  # this ufunc has no public name
_QUIET.add(CLIP)
