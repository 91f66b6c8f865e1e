"""The special methods, such as `__add__`, of the user's named tuples, events and enums.

Arithmetic, ordering and truth call them. Where Python's rules for one are subtle, it is refused.
"""

import dataclasses
import inspect
from types import CodeType, FunctionType

from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.syntax import calls
from hubbub.compiled.compiler.typesystem.types import (
    NONE,
    Held,
    Static,
    may_be_numpy,
    python_class,
    without_none,
)
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.types import Choice, Fixed, Maybe, Number, Type

OF_NUMBERS = ("__int__", "__float__", "__index__", "__abs__", "__round__")
OF_TUPLES = ("__iter__", "__len__", "__getitem__", "__contains__")
IN_PLACE = ("__iadd__", "__isub__", "__imul__", "__itruediv__")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def _class_of(kind: Type) -> type | None:
    """The user's class, if it has one."""
    kind = without_none(kind)
    is_record = isinstance(kind, Fixed) and kind.record
    return python_class(kind) if is_record or isinstance(kind, (Choice, Held)) else None


def own_method(b: Builder, cls: type | None, name: str) -> FunctionType | None:
    """The function that the user wrote under that name, or None."""
    if cls is None:
        return None
    found = b.program.assume_attribute(cls, name)
    # What is no function is the built-in class's, or the metaclass's.
    return found if inspect.isfunction(found) and not is_generated(found) else None


def is_generated(function: FunctionType) -> bool:
    """Whether `dataclass` or `namedtuple` wrote it."""
    code: CodeType = inspect.unwrap(function).__code__
    is_new = function.__name__ == "__new__" and code.co_name == "<lambda>"
    return is_new or code.co_qualname.startswith("__create_fn__")


def refuse_own(b: Builder, kind: Type, names: tuple[str, ...]) -> None:
    cls = _class_of(kind)
    for name in names:
        if cls is not None and own_method(b, cls, name):
            raise b.refuse(
                f"Compiled code cannot run {cls.__name__}.{name}. Call it by a plain name."
            )


def call(b: Builder, name: str, value: Value, *others: Value) -> Value | None:
    """The result of the method, or None if the user wrote none."""
    if isinstance(value.type, Maybe) or not (method := own_method(b, _class_of(value.type), name)):
        return None
    result = calls.call_function(b, method, [value, *others], {})
    if result.type == Static(NotImplemented):
        raise b.refuse(f"{method.__qualname__} does not take these operands. Check their types.")
    return result


def operate(b: Builder, name: str, left: Value, right: Value) -> Value | None:
    """`call` for an operator such as "add" or "lt", which can be the right operand's."""
    if (result := call(b, f"__{name}__", left, right)) is not None:
        return result
    mirrored, cls = f"__{_MIRRORED.get(name, 'r' + name)}__", _class_of(right.type)
    if _class_of(left.type) is cls:
        is_comparison = name in _MIRRORED
        is_asked = is_comparison and cls is not None and not issubclass(cls, (tuple, int, float))
    else:
        is_plain = isinstance(left.type, Number) and not may_be_numpy(left.type)
        if not (is_asked := is_plain and isinstance(right.type, Fixed)):
            refuse_own(b, right.type, (mirrored,))
    return call(b, mirrored, right, left) if is_asked else None


def has_own_equality(b: Builder, left: Value, right: Value) -> bool:
    """Whether `==` would not just compare all that the two hold."""
    for kind in () if NONE in (left.type, right.type) else (left.type, right.type):
        cls = _class_of(kind)
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        if (isinstance(kind, Held) and kind.path) or not all(each.compare for each in fields):
            return True
        if own_method(b, cls, "__eq__") or own_method(b, cls, "__ne__"):
            return True
    return False
