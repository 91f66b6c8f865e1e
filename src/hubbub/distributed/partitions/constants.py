"""What is kept on the user's classes, or in their modules.

A partition imports those afresh, and so would miss what a script or a hook has assigned since.
"""

import enum
from collections.abc import Callable, Iterator
from types import FunctionType, MemberDescriptorType

from hubbub.core.agent import Agent
from hubbub.core.fields import own_schema
from hubbub.core.reflection import SCALARS
from hubbub.simultaneous.adapters import compares_by_value
from hubbub.simultaneous.kinds import KINDS
from hubbub.simultaneous.namespaces import Namespace, OfModule, Survey, functions_in

Key = tuple[str, str, str]  # a module, a class or nothing, and a name


class Absentee:
    """On a model's class, fetches an attribute of the model that is in the partitions."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.fetchers: dict[int, Callable[[], None]] = {}  # by the id of each such model

    def __get__(self, model: object, cls: type) -> object:
        if fetch := self.fetchers.get(id(model)):
            fetch()
            return getattr(model, self._name)
        raise AttributeError(f"{cls.__name__!r} object has no attribute {self._name!r}")

    def __reduce__(self) -> tuple[object, ...]:
        return Absentee, (self._name,)


def _namespaces(survey: Survey) -> Iterator[tuple[tuple[str, str], Namespace]]:
    counts: dict[tuple[str, str], int] = {}
    for cls, namespace in survey.classes.items():
        key = cls.__module__, cls.__name__
        counts[key] = count = counts.get(key, 0) + 1
        yield (key[0], key[1] if count == 1 else f"{key[1]} {count}"), namespace
    for name, module in survey.modules.items():
        yield (name, ""), module


def _entries(survey: Survey) -> Iterator[tuple[Key, object]]:
    for key, namespace in _namespaces(survey):
        declared = None if isinstance(namespace, OfModule) else own_schema(namespace.owner)
        for name, value in namespace.entries().items():
            if not (declared and name in declared.fields) and type(value) is not Absentee:
                yield (*key, name), value


def data(survey: Survey) -> dict[Key, object]:
    """All but code, and what each process should have its own of, such as a library's client."""
    return {key: value for key, value in _entries(survey) if _is_data(value)}


def _is_data(value: object) -> bool:
    cls = type(value)
    if cls in SCALARS or isinstance(value, (enum.Enum, Agent)):
        return True
    if hasattr(cls, "__get__") or (callable(value) and not KINDS[cls]):
        return False
    return KINDS[cls] is not None or compares_by_value(cls)


def code(survey: Survey) -> dict[Key, object]:
    """All the rest. It cannot be sent: a function's name stands for the one that is imported."""
    entries = (each for each in _entries(survey) if type(each[1]) is not MemberDescriptorType)
    return {key: value for key, value in entries if not _is_data(value)}


def origins(found: dict[Key, object]) -> dict[Key, object]:
    """What tells some code from other code in any process."""
    return {
        key: (
            type(value).__name__,
            getattr(value, "__name__", "") if callable(value) else "",
            [(each.__code__.co_firstlineno, _defaults(each)) for each in functions_in(value)],
        )
        for key, value in found.items()
    }


def _defaults(function: FunctionType) -> list[str]:
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    items = [item for each in values for item in (each if type(each) is tuple else [each])]
    return [repr(each) for each in items if type(each) in SCALARS or isinstance(each, enum.Enum)]


def assign(survey: Survey, values: dict[Key, object]) -> None:
    namespaces = dict(_namespaces(survey))
    for (module, cls, name), value in values.items():
        if namespace := namespaces.get((module, cls)):
            namespace.assign(name, value)
