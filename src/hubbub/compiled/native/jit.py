"""How a function becomes machine code. All reliance on Numba's inner workings is here and in
intrinsics.py."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from hubbub.compiled import activity, cache

F = TypeVar("F", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache ends the run over a file that is cut short, or a full disk."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            cache.warn_of(cache.folder().parent, error)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Compiles, or loads, at first use, and only ever for its annotated types."""

    is_cached = True

    def compile(self, requested: Any = None) -> Any:
        with global_compiler_lock, activity.compiling():
            if self.is_cached and not self.overloads:
                # Numba reads the cache's place from its settings, which are not ours to keep.
                theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache.folder())
                try:
                    self._cache = _ForgivingCache(self.py_func)
                finally:
                    numba.config.CACHE_DIR = theirs
            return super().compile(self.signature)

    @property
    def signature(self) -> Any:
        *arguments, result = map(_numba_type, inspect.get_annotations(self.py_func).values())
        return result(*arguments)

    def address(self) -> int:
        self.compile()
        (compiled,) = self.overloads.values()
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _numba_type(annotation: Any) -> Any:
    if items := typing.get_args(annotation):
        return types.BaseTuple.from_types([_numba_type(item) for item in items])
    return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[
        annotation
    ]


def _compiled(function: F, **options: bool) -> F:
    common = {
        "nopython": True,
        "nogil": True,
        "_nrt": False,  # no reference counting
        "error_model": "numpy",  # the compiler writes its own checks, with the user's line
        "no_cfunc_wrapper": True,
    }
    return typing.cast(F, Kernel(function, targetoptions=common | options))


def kernel(function: F) -> F:
    """Callable from native code."""
    return _compiled(function, no_cpython_wrapper=True)


def inline(function: F) -> F:
    """Callable from native code, and always merged into the caller."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def exported(function: F) -> F:
    """Callable from Python too."""
    return _compiled(function)


def helper(function: F) -> F:
    """A generated function. It is not cached by itself, since its caller's code includes it."""
    made: Any = kernel(function)
    made.is_cached = False
    return typing.cast(F, made)
