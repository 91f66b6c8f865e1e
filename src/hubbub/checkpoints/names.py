"""Classes and functions are stored by name, and must be defined again before loading.

Only those of a model's own code can be named, and loading imports nothing but bundled models. So
a file without pickle cannot make Python run code of its choosing.
"""

import dataclasses
import enum
import importlib
import re
import sys
from collections import Counter, deque
from collections.abc import Iterator
from inspect import getmodule
from types import FunctionType, SimpleNamespace
from typing import Any

from hubbub.core.agent import Agent, all_classes
from hubbub.core.errors import InputError
from hubbub.core.fields import FRAMEWORK
from hubbub.space.base import Space

_BUILT_IN = (bool, int, float, str, list, tuple, dict, set, deque, Counter, SimpleNamespace)
_BUNDLED = re.compile(r"hubbub\.(examples|patterns)(\.[a-z]\w*)*")
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__del__", "__new__")


class Names:
    def __init__(self, model_class: type, renamed: dict[str, str] | None = None) -> None:
        classes = [base for cls in (model_class, *all_classes()) for base in cls.__mro__]
        modules = {cls.__module__ for cls in classes if hasattr(cls, "_declared")}
        self._modules = {module for module in modules if not module.startswith(FRAMEWORK)}
        self._renamed = renamed or {}
        self._model_class = model_class
        self._plain: dict[type, bool] = {SimpleNamespace: True}

    def _is_own(self, thing: Any) -> bool:
        return thing.__module__ in self._modules or bool(_BUNDLED.fullmatch(thing.__module__ or ""))

    def is_plain(self, cls: type) -> bool:
        """Whether an instance is no more than its attributes."""
        if cls not in self._plain:
            self._plain[cls] = (
                self._is_own(cls) or dataclasses.is_dataclass(cls) or issubclass(cls, Agent)
            ) and all(_is_usual(cls, name) for name in _HOOKS)
        return self._plain[cls]

    def can_name(self, thing: Any) -> bool:
        if isinstance(thing, FunctionType):
            return self._is_own(thing) and _find(thing.__module__, thing.__qualname__) is thing
        return isinstance(thing, type) and (
            thing in _BUILT_IN
            or issubclass(thing, (enum.Enum, Space))
            or hasattr(thing, "_declared")
            or is_named_tuple(thing)
            or self._is_own(thing)
            or self.is_plain(thing)
        )

    def find(self, module: str, name: str) -> Any:
        module = self._renamed.get(module, module)
        if (module, name) == (self._model_class.__module__, self._model_class.__qualname__):
            return self._model_class
        found = find_class(module, name)
        if not self.can_name(found):
            raise missing(module, name)
        return found


def _is_usual(cls: type, hook: str) -> bool:
    method = getattr(cls, hook, None)  # a frozen dataclass with slots is given some
    return method is getattr(object, hook, None) or getmodule(method) is dataclasses


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _find(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found.__func__ if isinstance(found, staticmethod) else found


def find_class(module: str, name: str) -> Any:
    """A class or function, or None. Of classes that a function defines, the latest."""
    if _BUNDLED.fullmatch(module):
        importlib.import_module(module)
    if (found := _find(module, name)) is not None:
        return found
    alike = [c for c in subclasses(object) if c.__qualname__ == name and c.__module__ == module]
    return alike[-1] if alike else None


def subclasses(base: type) -> Iterator[type]:
    waiting = deque([base])
    while waiting:
        yield (cls := waiting.popleft())
        below: list[type] = type.__subclasses__(cls)
        waiting += [each for each in below if "_plain" not in vars(each)]  # no proxy classes


def missing(module: str, name: str) -> InputError:
    where = "the script that saved it" if module == "__main__" else f"the module {module}"
    return InputError(
        f"The checkpoint needs {name}, from {where}. Import or define it before loading."
    )
