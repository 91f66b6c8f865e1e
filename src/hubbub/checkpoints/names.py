"""Classes and functions are stored by name, and must be defined again before loading.

Only those of a model's own code can be named, and loading imports nothing but bundled models. So
a file without pickle cannot make Python run code of its choosing.
"""

import dataclasses
import enum
import importlib
import os
import re
import sys
import zlib
from collections import Counter, deque
from collections.abc import Sequence
from inspect import getmodule
from types import FunctionType, SimpleNamespace
from typing import Any

from hubbub.core.agent import Agent, all_classes
from hubbub.core.annotations import subclasses
from hubbub.core.errors import InputError
from hubbub.core.fields import FRAMEWORK, has_schema
from hubbub.core.reflection import cell_value, is_named_tuple
from hubbub.core.stand_ins import is_stand_in
from hubbub.replay.language import LanguageModel
from hubbub.space.base import Space

Mark = Sequence[object]  # tells apart classes of one name: an address and a checksum, or nothing

_BUILT_IN = (bool, int, float, str, list, tuple, dict, set, deque, Counter, SimpleNamespace)
_BUNDLED = re.compile(r"hubbub\.(examples|patterns)(\.[a-z]\w*)*")
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__del__", "__new__")


class Resolver:
    def __init__(
        self, model_class: type, renamed: dict[str, str] | None = None, mark: Mark = ()
    ) -> None:
        """`mark` is that of the model that was saved."""
        self._is_as_saved = not mark or mark[0] == _address(model_class)
        classes = [base for cls in (model_class, *all_classes()) for base in cls.__mro__]
        modules = {cls.__module__ for cls in classes if has_schema(cls)}
        self._modules = {module for module in modules if not module.startswith(FRAMEWORK)}
        self._renamed = renamed or {}
        self._model_class = model_class
        self._plain: dict[type, bool] = {SimpleNamespace: True, LanguageModel: True}

    def _is_own(self, thing: type | FunctionType) -> bool:
        return thing.__module__ in self._modules or bool(_BUNDLED.fullmatch(thing.__module__ or ""))

    def is_plain(self, cls: type) -> bool:
        """Whether an instance is no more than its attributes."""
        if cls not in self._plain:
            self._plain[cls] = (
                self._is_own(cls) or dataclasses.is_dataclass(cls) or issubclass(cls, Agent)
            ) and all(_is_usual(cls, name) for name in _HOOKS)
        return self._plain[cls]

    def can_name(self, thing: object) -> bool:
        if isinstance(thing, FunctionType):
            return self._is_own(thing) and _find(thing.__module__, thing.__qualname__) is thing
        return isinstance(thing, type) and (
            thing in _BUILT_IN
            or issubclass(thing, (enum.Enum, Space))
            or has_schema(thing)
            or is_named_tuple(thing)
            or self._is_own(thing)
            or self.is_plain(thing)
        )

    def find(self, module: str, name: str, mark: Mark = ()) -> object:
        module = self._renamed.get(module, module)
        if (module, name) == (self._model_class.__module__, self._model_class.__qualname__):
            return self._model_class
        found = find_class(module, name, mark if self._is_as_saved else mark and [None, mark[1]])
        if not self.can_name(found):
            raise missing(module, name)
        return found


def _is_usual(cls: type, hook: str) -> bool:
    method = getattr(cls, hook, None)  # a frozen dataclass with slots is given some
    usual = getattr(object, hook, None), getattr(LanguageModel, hook, None)
    return any(method is each for each in usual) or getmodule(method) is dataclasses


def _find(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, "__dict__", {}).get(step)
    return found.__func__ if isinstance(found, staticmethod) else found


def name_of(thing: Any) -> list[object]:
    """A function makes a new class at each call, so a mark tells those of one name apart."""
    name = [thing.__module__, thing.__qualname__]
    is_found = not isinstance(thing, type) or _find(*name) is thing
    return name if is_found else [*name, [_address(thing), _traits(thing)]]


def _address(cls: type) -> list[int]:
    return [os.getpid(), id(cls)]


def _traits(cls: type) -> int:
    """A checksum of the numbers and text that a class was made with."""
    own = [each for name, each in vars(cls).items() if not name.startswith("_")]
    for function in [each for each in vars(cls).values() if isinstance(each, FunctionType)]:
        own += map(cell_value, function.__closure__ or ())
    simple = [each for each in own if type(each) in (bool, int, float, str)]
    return zlib.crc32(ascii(simple).encode())


def find_class(module: str, name: str, mark: Mark = ()) -> Any:
    """A class or function, or None. Of classes that a function defines, the one that was saved,
    or else the latest that was made alike, or else the latest."""
    if _BUNDLED.fullmatch(module):
        importlib.import_module(module)
    if (found := _find(module, name)) is not None:
        return found
    alike = [cls for cls in classes_named(object, name) if cls.__module__ == module]
    if mark:
        same = [cls for cls in alike if _address(cls) == mark[0]]
        alike = same or [cls for cls in alike if _traits(cls) == mark[1]] or alike
    return alike[-1] if alike else None


def classes_named(base: type[object], name: str) -> list[type]:
    return [cls for cls in subclasses(base) if cls.__qualname__ == name and not is_stand_in(cls)]


def missing(module: str, name: str) -> InputError:
    where = "the script that saved it" if module == "__main__" else f"the module {module}"
    return InputError(
        f"The checkpoint needs {name}, from {where}. Import or define it before loading."
    )
