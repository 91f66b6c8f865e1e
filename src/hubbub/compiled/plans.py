"""Draws up the plans by which machine code reads and writes for Python. See native/plans.py."""

import ctypes
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled import proxies
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    DYNAMIC,
    TAGS,
    Mixed,
    Object,
    Text,
    column_type,
    is_object,
)
from hubbub.compiled.memory import RowColumn
from hubbub.compiled.native import plans
from hubbub.compiled.native.layout import BEFORE
from hubbub.core.types import Choice, Fixed, Maybe, Number, Ref, Type

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine
    from hubbub.compiled.indexes import NativeIndex

_OF_NUMBER = {bool: plans.FLAG, int: plans.WHOLE, float: plans.FRACTION}


class Planner:
    """A plan is its address. It lasts as long as the model, since machine code may be using it."""

    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine = engine
        self._known: dict[Hashable, int] = {}
        self._followers: dict[tuple[RowColumn, int], ctypes.c_int64] = {}
        self._kept: list[object] = []
        self.unknown, self.removed = self._plan(plans.UNKNOWN), self._plan(plans.REMOVED)

    def _plan(
        self,
        form: int,
        column: RowColumn | None = None,
        inner: Sequence[int] = (),
        word: int = 0,
        **held: object,
    ) -> int:
        addresses = {name: id(each) for name, each in held.items() if each is not None}
        plan = plans.Plan(form=form, **addresses)
        if column is not None:
            if (key := (column, word)) not in self._followers:
                column.feed(self._followers.setdefault(key, ctypes.c_int64()), "value", word)
            plan.column = ctypes.addressof(self._followers[key])
        words = (ctypes.c_int64 * len(inner))(*inner)
        plan.inner, plan.count = ctypes.addressof(words), len(words)
        self._kept += plan, words, held
        return ctypes.addressof(plan)

    def _named(self, key: Hashable, name: str, make: Callable[[], int]) -> int:
        key = key, name, len(self._engine.store.classes)  # a further class may fit a reference
        if key not in self._known:
            self._known[key] = plan = make()
            self._kept.append(name := sys.intern(name))
            if plan != self.unknown:
                plans.Plan.from_address(plan).name = id(name)
        return self._known[key]

    def field(self, name: str, kind: Type) -> int:
        def make() -> int:
            return self._value(kind, iter(self._engine.fields.columns(name, kind)), True)

        return self._named(("field", kind), name, make)

    def attribute(self, name: str, kind: Type) -> int:
        """For an inferred one that is in columns."""

        def make() -> int:
            first, *others = self._engine.fields.columns(name, column_type(kind))
            if not is_object(kind):
                return self._plan(plans.IF_SET, first, [self._value(kind, iter(others), False)])
            # Python has to look at an array. It gets every value, as none is of the class Object.
            cls = kind.cls if type(kind) is Object else None if kind is DYNAMIC else Object
            return self._plan(plans.OBJECT, cls=cls, items=first.array, absent=ABSENT)

        return self._named(("attribute", kind), name, make)

    def in_dict(self, name: str, is_covered: bool) -> int:
        """`is_covered` says whether one of our descriptors has the name."""
        form = plans.COVERED if is_covered else plans.IN_DICT
        return self._named(form, name, lambda: self._plan(form))

    def placed(self, index: "NativeIndex") -> int:
        form = _OF_NUMBER[index.coordinate]
        axes = [self._plan(form, column, word=word) for column, word in index.axes]
        pos = axes[0] if index.label_of else self._plan(plans.TUPLE, None, axes, cls=tuple)
        return self._plan(plans.PLACED, index.entries, [pos], BEFORE, cls=index.label_of)

    def position(self, *indexes: "NativeIndex") -> int:
        def make() -> int:
            return self._plan(plans.POSITION, None, [*map(self.placed, indexes)])

        return self._named(indexes, "pos", make)

    def _value(self, kind: Type, columns: Iterator[RowColumn], is_declared: bool) -> int:
        """Takes the columns of its parts. A value has no plan if one of its items has none."""
        engine = self._engine
        if isinstance(kind, (Fixed, Maybe)):
            flags = next(columns) if isinstance(kind, Maybe) else None
            items = [kind.item] if isinstance(kind, Maybe) else kind.items
            inner = [self._value(item, columns, is_declared) for item in items]
            cls = getattr(kind, "record", None) or tuple
            if self.unknown in inner or not (cls is tuple or _is_plain_record(cls)):
                return self.unknown
            return self._plan(plans.OPTIONAL if flags else plans.TUPLE, flags, inner, cls=cls)
        own = [next(columns) for _ in kind.parts]
        if isinstance(kind, Mixed):
            whole, real = self._plan(plans.WHOLE, own[1]), self._plan(plans.FRACTION, own[-1])
            by_tag = [
                self._number(each, own[-1 if each.python is float else 1], plans.WIDE_FLAG)
                if each in kind.options
                else self.unknown
                for each in TAGS
            ]
            return self._plan(plans.MIXED, own[0], [whole, real * (len(own) == 3), *by_tag])
        if isinstance(kind, Number):
            is_lenient = is_declared and kind.python is float and not engine.is_auto
            return self._plan(plans.NUMBER, own[0]) if is_lenient else self._number(kind, own[0])
        if isinstance(kind, Choice):
            return self._plan(plans.MEMBER, own[0], items=kind.members)
        if isinstance(kind, Text):
            return self._plan(plans.TEXT, own[0], items=engine.text_list, cls=engine.texts)
        if isinstance(kind, Ref):
            fitting = [
                proxies.proxy_class(cls)
                for cls in engine.store.classes
                if (issubclass(cls, tuple(kind.classes)) if is_declared else cls in kind.classes)
            ]
            return self._plan(plans.AGENT, own[0], items=[it for it in fitting if it._has_handles])
        return self.unknown

    def _number(self, kind: Number, column: RowColumn, of_bool: int = plans.FLAG) -> int:
        if kind.numpy in ("float64", "int64"):
            return self._plan(plans.SCALAR, column, cls=np.dtype(kind.numpy).type)
        if kind.numpy:
            return self.unknown
        return self._plan(of_bool if kind.python is bool else _OF_NUMBER[kind.python], column)


def _is_plain_record(cls: type) -> bool:
    """Whether it is a named tuple, and no subclass of one, which could have its own `__new__`."""
    return cls.__bases__[0] is tuple and "_fields" in vars(cls)
