"""What a class declares: fields, parameters and metrics."""

import builtins
import copy
import inspect
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from operator import attrgetter, is_
from typing import Any, TypeVar

from hubbub.core.annotations import (
    Shape,
    classes_in_scope,
    is_class_variable,
    read_shape,
    read_type,
)
from hubbub.core.dates import as_declared
from hubbub.core.errors import DefinitionError, InputError
from hubbub.core.handlers import handler_names
from hubbub.core.types import Choice, Misfit, Opaque, Ref, Type, redefined

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., object])

REQUIRED: Any = inspect.Parameter.empty
FRAMEWORK = ("hubbub.core.", "hubbub.simulation.", "hubbub.simultaneous.", "hubbub.distributed.")


@dataclass(frozen=True)
class Param:
    default: object
    low: Any = None
    high: Any = None
    doc: str = ""

    @property
    def bounds(self) -> str:
        if self.low is None:
            return "" if self.high is None else f"at most {self.high}"
        return f"at least {self.low}" if self.high is None else f"from {self.low} to {self.high}"

    def allows(self, value: Any) -> bool:
        try:
            return value is None or bool(
                (self.low is None or value >= self.low)
                and (self.high is None or value <= self.high)
            )
        except TypeError:
            return False


def param(
    default: T, *, low: float | date | None = None, high: float | date | None = None, doc: str = ""
) -> T:
    """Declare a parameter of a model: `size: int = hb.param(40, low=10, high=500)`.

    The bounds are inclusive. A value of the wrong type or out of bounds raises whenever it is
    given: as the default, to the constructor or by assignment. A `date` or `datetime` may be
    given as text, such as "2020-03-01".
    """
    return Param(default, low, high, doc)  # type: ignore[return-value]


@dataclass(frozen=True)
class Observable:
    default: object


def observable(default: T = REQUIRED) -> T:
    """Declare a field that others can `see` and ask for, and that subscribers can watch."""
    return Observable(default)  # type: ignore[return-value]


class Cover:
    """What hubbub puts over a field's entry in its class for a while."""

    covered: Any


def metric(method: Method) -> Method:
    """Record what a method returns, at every recorded step.

    A model's metric is a column of `results.metrics`, an agent's of `results.agents`. It stays
    an ordinary method, which can use any Python on either engine.
    """
    if not inspect.isfunction(method):
        raise DefinitionError("@hb.metric goes directly on a plain method, with no @property.")
    method.__dict__["is_hubbub_metric"] = True
    return method


def _is_metric(value: object) -> bool:
    return inspect.isfunction(value) and "is_hubbub_metric" in value.__dict__


@dataclass(frozen=True)
class Field:
    name: str
    owner: type  # the class whose body holds the annotation
    annotation: object
    default: Any = REQUIRED
    param: Param | None = None
    is_observable: bool = False

    @cached_property
    def type(self) -> Type:
        # Read at first use, since it may name a class that is defined further down.
        return read_type(self.annotation, self.owner)

    @cached_property
    def shape(self) -> Shape:
        if self.param and isinstance(self.default, str):  # its model reads the text itself
            return Shape(str)
        # In `date: date = ...`, Python assigns the value first, and takes that for the annotation.
        is_shadowed = isinstance(self.annotation, (Param, date))
        return read_shape(type(self.default) if is_shadowed else self.annotation, self.owner)

    def checked(self, value: object, cls: builtins.type) -> Any:
        """`value` in its plain form, if it fits the type and the bounds."""
        try:
            plain = self.type.coerce(value)
        except Misfit:
            raise self.misfit(value, cls) from None
        if not (param := self.param):
            return plain
        if wanted := self.shape.dates:
            plain = self.dated(plain, cls)
            low, high = (as_declared(each, wanted) for each in (param.low, param.high))
            param = replace(param, low=low, high=high)
        for each in plain if wanted and _is_listed(plain) else [plain]:
            if not param.allows(each) or _is_nan(each):
                bounds, shown = param.bounds or "a number", str if isinstance(each, date) else repr
                raise InputError(f"{cls.__name__}.{self.name} must be {bounds}, not {shown(each)}.")
        return plain

    def dated(self, value: Any, cls: builtins.type) -> object:
        """`value`, with the dates in it as they are declared."""
        wanted, collection = self.shape.dates, self.shape.collection
        try:
            if wanted and collection and _is_listed(value):
                items = [as_declared(each, wanted) for each in value]
                is_same = not hasattr(value, "shape") and all(map(is_, items, value))
                return value if is_same else collection(items)
            if wanted and collection and isinstance(value, str):
                return collection([as_declared(value, wanted)])
            return as_declared(value, wanted) if wanted and not collection else value
        except InputError as error:
            raise InputError(f"{cls.__name__}.{self.name}: {error}") from None

    def misfit(self, value: object, cls: builtins.type) -> InputError:
        cure = redefined(self.type, type(value))
        cure = cure or "Give a value of that type, or change the declaration."
        return InputError(
            f"{cls.__name__}.{self.name} is declared as {self.type}, so it cannot hold "
            f"{reprlib.repr(value)}. {cure}"
        )

    def initial(self, cls: builtins.type) -> Any:
        """The default, copied so that no two instances share a list."""
        default = self.default
        if isinstance(self.type, Opaque):
            is_empty = type(default) in (list, dict, set) and not default
            default = type(default)() if is_empty else copy.deepcopy(default)
        return self.checked(default, cls)


def _is_listed(value: object) -> bool:
    return isinstance(value, (list, tuple, set, frozenset)) or len(getattr(value, "shape", ())) == 1


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and value != value


class Schema:
    """The fields and metrics of a class, inherited ones first."""

    def __init__(self, cls: type, reserved: frozenset[str], settings: tuple[str, ...] = ()) -> None:
        self.cls = cls
        self.fields: dict[str, Field] = {}
        self.metrics: list[str] = []
        type.__setattr__(cls, "_classes_in_scope", classes_in_scope())
        methods: set[str] = set()
        for base in reversed(cls.__mro__):
            if base is not object and not base.__module__.startswith(FRAMEWORK):
                self._read(base, methods)
        for name in settings:  # `schedule: str = "sequential"` sets an option's default
            if name in self.fields and not self.fields[name].param:
                del self.fields[name]
        for name in (*self.fields, *self.metrics):
            if name in reserved:
                raise DefinitionError(
                    f"{cls.__name__}.{name} reuses a name that hubbub needs. "
                    f"Choose another, such as {name}_value."
                )
        self.handlers = handler_names(cls)
        self.observables = {name: each for name, each in self.fields.items() if each.is_observable}
        self.params = {name: field for name, field in self.fields.items() if field.param}

    def _read(self, base: type, methods: set[str]) -> None:
        annotations = {
            name: annotation
            for name, annotation in inspect.get_annotations(base).items()
            if not is_class_variable(annotation)
        }
        for name in {**annotations, **vars(base)}:
            value = vars(base).get(name, REQUIRED)
            value = value.covered if isinstance(value, Cover) else value
            inherited = self.fields.get(name)
            is_field = bool(
                name in annotations or inherited or isinstance(value, (Param, Observable))
            )
            if inspect.isfunction(value) or isinstance(value, (property, staticmethod)):
                methods.add(name)
                if _is_metric(value) and name not in self.metrics:
                    self.metrics.append(name)
            if is_field and name in methods:
                raise DefinitionError(
                    f"{self.cls.__name__}.{name} is both a field and a method or metric. "
                    "Rename one of them."
                )
            if is_field:
                self.fields[name] = _declare(name, base, annotations, value, inherited)

    @cached_property
    def shared_defaults(self) -> dict[str, Any]:
        """The defaults that all instances can share."""
        return {
            name: field.initial(self.cls)
            for name, field in self.fields.items()
            if field.default is not REQUIRED and not isinstance(field.type, Opaque)
        }

    @cached_property
    def packed(self) -> list[Field]:
        """The fields whose values have parts, and so can lie in native memory."""
        return [field for field in self.fields.values() if field.type.parts]

    @cached_property
    def plain_classes(self) -> dict[str, frozenset[type]]:
        """For each field that converts what is stored in it, the classes that it keeps as is."""
        found = {name: field.type.plain_classes for name, field in self.fields.items()}
        return {name: classes for name, classes in found.items() if classes is not None}

    @cached_property
    def exact_types(self) -> dict[str, type | None]:
        """For each field, the type whose values need no further check."""
        return {name: _exact_type(field.type) for name, field in self.fields.items()}


# That of a class of agents, models or events, or of an instance.
schema_of: Callable[[object], Schema] = attrgetter("_declared")


SCHEMA_MARKS = frozenset({"_declared", "_classes_in_scope"})  # what a schema leaves on its class


def fields_of(cls: object) -> dict[str, Field]:
    """Empty for a class with no schema."""
    return schema_of(cls).fields if has_schema(cls) else {}


def has_schema(thing: object) -> bool:
    return hasattr(thing, "_declared")


def own_schema(cls: type) -> Schema | None:
    """None for a class that has none, or only inherits one."""
    return vars(cls).get("_declared")


def _exact_type(kind: Type) -> type | None:
    if isinstance(kind, Ref) and len(kind.classes) == 1:
        return next(iter(kind.classes))
    return kind.enum if isinstance(kind, Choice) else getattr(kind, "python", None)


def _declare(
    name: str, base: type, annotations: dict[str, object], value: object, inherited: Field | None
) -> Field:
    is_observable = isinstance(value, Observable) or bool(inherited and inherited.is_observable)
    value = value.default if isinstance(value, Observable) else value
    declared = value if isinstance(value, Param) else None
    default = declared.default if declared else value
    if name in annotations or inherited is None:
        field = Field(name, base, annotations.get(name, type(default)))
    else:
        field = inherited
    if inherited:
        declared = declared or inherited.param
        default = inherited.default if default is REQUIRED else default
    return replace(field, default=default, param=declared, is_observable=is_observable)
