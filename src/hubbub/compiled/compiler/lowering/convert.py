"""From one type to another."""

import operator
import warnings
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import references
from hubbub.compiled.compiler.cpython import object_operations, objects, unboxing
from hubbub.compiled.compiler.lowering import flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder, Explain
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import iteration, special
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    DYNAMIC,
    NONE,
    REFUSED,
    UNBOUND,
    Agents,
    Array,
    ClassOf,
    ConstantDict,
    DictOf,
    Lazy,
    ListOf,
    Method,
    Mixed,
    Object,
    Static,
    Text,
    Transient,
    Unsure,
    is_float,
    is_object,
    is_whole,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import (
    Value,
    boolean,
    literal,
    number,
    tuple_of,
    zeros,
)
from hubbub.compiled.limits import uncatchable
from hubbub.core.types import FLOAT, INT, Choice, Fixed, Maybe, Number, Ref, Type, redefined


def widen(b: Builder, value: Value, kind: Type) -> Value:
    """`value` as a `kind` that is the join of its type and some other."""
    return Value(kind, value.parts if value.type == kind else _widened(b, value, kind))


def _widened(b: Builder, value: Value, kind: Type) -> tuple[str, ...]:
    given = value.type
    if given in (UNBOUND, REFUSED):
        return zeros(kind)
    if is_object(kind):
        return objects.dynamic(b, value).parts if kind is DYNAMIC else (objects.box(b, value),)
    if given is NONE and not isinstance(kind, Unsure):
        return zeros(kind)
    if isinstance(kind, (Unsure, Maybe)):
        if type(given) is type(kind):
            return (value.parts[0], *widen(b, value.inner, kind.item).parts)
        return ("True", *widen(b, value, kind.item).parts)
    if isinstance(kind, Number):
        value = enum_number(b, value) if isinstance(given, Choice) else value
        if isinstance(kind, Mixed):
            return mixed.tagged(b, value, kind)
        value = mixed.widest(b, value)
        if value.type.parts == kind.parts:
            return value.parts
        if value.known is not None:
            return (literal(kind.python(value.known)),)
        return b.let(kind, f"{value.atom} + {'0.0' if is_float(kind) else '0'}").parts
    if isinstance(kind, (Fixed, Lazy)):
        pairs = zip(value.items, kind.items, strict=True)
        return tuple(part for item, wider in pairs for part in widen(b, item, wider).parts)
    if isinstance(kind, Ref) and isinstance(given, Maybe):
        return (b.whole(f"select({value.parts[0]}, as_world(w).refs[{value.parts[1]}], 0)"),)
    if isinstance(kind, Ref) and isinstance(given, Transient):
        return references.added(b, value).parts
    if isinstance(kind, ClassOf) and isinstance(given, Static):
        return (str(b.program.class_number(given.value)),)
    if isinstance(kind, Method):
        assert isinstance(given, Method)
        return widen(b, Value(given.receiver, value.parts), kind.receiver).parts
    return value.parts


_OF_NONE = {
    "index": "'NoneType' object is not subscriptable",
    "slice": "'NoneType' object is not subscriptable",
    "iterate over": "'NoneType' object is not iterable",
    "unpack": "cannot unpack non-iterable NoneType object",
    "measure": "object of type 'NoneType' has no len()",
}


def present(b: Builder, value: Value, doing: str) -> Value:
    """A value that must not be None, as `doing` it would fail in Python."""
    return not_none(b, value, lambda: TypeError(_OF_NONE.get(doing, f"Cannot {doing} None")))


def not_none(b: Builder, value: Value, explain: Explain) -> Value:
    if value.type is NONE:
        b.fail(explain)
    if isinstance(value.type, Maybe):
        b.check(value.parts[0], explain)
        return value.inner
    return value


def enum_number(b: Builder, value: Value) -> Value:
    """The `value` of an enum's member."""
    assert isinstance(value.type, Choice)
    values = [member.value for member in value.type.members]
    if not all(type(each) in (bool, int, float) for each in values):
        raise b.refuse(f"Compiled code can use {value.type}'s members, but not these values.")
    kind = FLOAT if float in map(type, values) else INT
    if value.known is not None:
        return number(values[value.known])
    if values == list(range(int(values[0]), int(values[0]) + len(values))) and kind is INT:
        return b.let(INT, f"{value.atom} + {literal(int(values[0]))}")
    table = ", ".join(literal(kind.python(each)) for each in values)
    return b.let(kind, f"({table},)[{value.atom}]")


def numeric(b: Builder, value: Value, doing: str = "calculate with") -> Value:
    """A value that must be a number, whatever its class."""
    return mixed.widest(b, any_number(b, value, doing))


def any_number(b: Builder, value: Value, doing: str = "calculate with") -> Value:
    """A value that must be a number. It can be a mixed one."""
    value = present(b, value, doing)
    if is_object(value.type):
        return unboxing.by_tag(b, value, lambda it: it, lambda: unboxing.as_float(b, value))
    if isinstance(value.type, Choice) and issubclass(value.type.enum, (int, float)):
        special.refuse_own(b, value.type, special.OF_NUMBERS)
        return enum_number(b, value)
    if isinstance(value.type, Array):
        raise b.refuse("A number is needed here, not an array. Take an item, or use NumPy's own.")
    if not isinstance(value.type, Number):
        raise b.refuse(f"Cannot {doing} {value.type}. A number is needed here.")
    return value


def as_float(b: Builder, value: Value) -> Value:
    if is_object(value.type):
        return unboxing.as_float(b, value)
    return widen(b, numeric(b, value), FLOAT)


def as_int(b: Builder, value: Value, what: str) -> Value:
    if is_object(value.type):
        return unboxing.as_int(b, value)
    value = numeric(b, value, f"use as {what}:")
    if not is_whole(value.type):
        raise b.refuse(f"{what[0].upper()}{what[1:]} must be an int, not a float. {ROUND_IT}")
    return widen(b, value, INT)


_warned: dict[str | tuple[str, type[Warning], int], int] = {}  # a program is read several times

ROUND_IT = "Use //, int(...) or round(...); / and a variable exponent give floats."
REDECLARE = "Store a value of that type, or change the declaration."


def truth(b: Builder, value: Value) -> str:
    """An expression for `bool(value)`."""
    if is_object(value.type) or isinstance(value.type, Array):
        return object_operations.truth(b, value)
    for name in ("__bool__", "__len__"):
        if (own := special.call(b, name, value)) is not None:
            return truth(b, own)
    value = mixed.widest(b, value)
    kind = value.type
    if isinstance(kind, Number):
        if value.known is not None:
            return str(bool(value.known))
        return value.atom if kind.python is bool else b.flag(f"{value.atom} != 0")
    if kind is NONE:
        return "False"
    if isinstance(kind, Maybe):
        return flow.by_presence(b, value, lambda it: boolean(truth(b, it))).atom
    if isinstance(kind, (Ref, Transient)):
        for cls in kind.classes:
            methods = (b.program.assume_attribute(cls, name) for name in ("__bool__", "__len__"))
            if any(each is not ABSENT for each in methods):
                return object_operations.truth(b, value)
        return b.flag(f"{value.atom} != 0") if isinstance(kind, Ref) and kind.nullable else "True"
    if isinstance(kind, Choice):
        tests = [f"({value.atom} != {at})" for at, member in enumerate(kind.members) if not member]
        return b.flag(" & ".join(tests)) if tests else "True"
    if isinstance(kind, (Fixed, ConstantDict)):
        return str(bool(kind.items) or not getattr(kind, "is_tuple", True))
    if isinstance(kind, Text):
        return b.flag(f"{value.atom} != {b.program.link('text', '')}")
    is_range = isinstance(kind, Lazy) and kind.function == "range"
    if is_range or isinstance(kind, (ListOf, DictOf, Agents)):
        return b.flag(f"{iteration.length(b, value)} != 0")
    if isinstance(kind, Static):
        read = partial(operator.truth, kind.value)  # a set can become empty
        return str(b.program.assume((id(kind.value), "truth"), read))
    return "True"


def fit(b: Builder, value: Value, declared: Type, what: str) -> Value:
    """`value` for storing in something declared, such as a field."""
    given = value.type
    if isinstance(declared, Object):
        return Value(declared, (objects.box(b, value),))
    if isinstance(declared, Text) and python_class(given) is str:
        return message_text(b, value)
    if is_object(given):
        return unboxing.fit(b, value, declared, what)
    if isinstance(declared, Ref) and isinstance(given, Maybe) and isinstance(given.item, Transient):
        value = widen(b, value, given := Ref(given.item.classes, kept=False))
    if isinstance(declared, Ref) and (given is NONE or isinstance(given, (Ref, Transient))):
        return Value(declared, _fit_reference(b, value, declared, what))
    if isinstance(declared, Maybe):
        if given is NONE:
            return Value(declared, zeros(declared))
        if not isinstance(given, Maybe):
            return Value(declared, ("True", *fit(b, value, declared.item, what).parts))
        return Value(declared, (value.parts[0], *fit(b, value.inner, declared.item, what).parts))
    if isinstance(given, Maybe):
        problem = f"Cannot fill {what}, which is declared as {declared}, with None"
        b.check(value.parts[0], lambda: uncatchable(TypeError(problem)))
        return fit(b, value.inner, declared, what)
    if isinstance(declared, Fixed) and isinstance(given, ListOf) and given.is_copy:  # tuple(...)
        return fit(b, tuple_of(containers.unpack(b, value, len(declared.items))), declared, what)
    if isinstance(declared, Fixed) and isinstance(given, Fixed):
        alike = given.record is declared.record or (given.is_tuple and not declared.record)
        if alike and len(given.items) == len(declared.items):
            pairs = zip(value.items, declared.items, strict=True)
            return Value(declared, tuple_of([fit(b, *pair, what) for pair in pairs]).parts)
    if isinstance(declared, Number) and isinstance(given, Choice) and issubclass(given.enum, int):
        warn_of_lost_class(b, what)
        return fit(b, enum_number(b, value), declared, what)
    if isinstance(declared, Number) and isinstance(given, Number):
        if _widens(given, declared):
            return widen(b, value, declared)
        cure = ROUND_IT if declared == INT else "Use bool(...) or a comparison."
        cure += f" Or declare it as {given}."
    elif given == declared:
        return Value(declared, value.parts)
    else:
        cure = redefined(declared, given) or REDECLARE
    raise b.refuse(f"{what} is declared as {declared}, but this stores {_a(given)} in it. {cure}")


def message_text(b: Builder, text: Value) -> Value:
    """A text as a message or a log holds it. Whoever stores it has to keep it alive."""
    if isinstance(text.type, Text):
        return Value(Text(), text.parts)
    return b.let(Text(), f"-{objects.box(b, text)}")


def interned(b: Builder, text: Value) -> Value:
    """A text as the number that the engine has for it, which stays for ever."""
    if isinstance(text.type, Text):
        return text
    word = objects.call(b, callbacks.intern, objects.model(b), text, result=int)
    return Value(Text(), word.parts)


def warn_of_lost_class(b: Builder, what: str) -> None:
    frame, node = b.location
    warnings.warn_explicit(
        f"Compiled code stores a plain number or tuple in {what}, where the Python engine keeps "
        "the enum's member or the named tuple, so their results can differ. Declare it as that "
        "class, or store int(...) or tuple(...).",
        UserWarning,
        frame.function.__code__.co_filename,
        node.lineno,
        registry=_warned,
    )


def as_declared(b: Builder, value: Value, declared: Type) -> Value:
    """What an event's constructor makes of a number: one of the declared class, if it fits."""
    given, wanted = value.type, getattr(declared, "item", declared)
    if is_object(given) and declared.parts:
        fitted = fit(b, value, declared, "This field of the event")
        return Value(b.program.narrowed(declared), fitted.parts)
    if isinstance(given, Number) and isinstance(wanted, Number) and _widens(given, wanted):
        return widen(b, value, wanted)
    return value


def _widens(given: Number, wanted: Number) -> bool:
    return Mixed.of(given, wanted).python is wanted.python


def _a(kind: Type) -> str:
    label = str(kind)
    if kind is NONE or label.startswith(("a ", "an ", "the ")):
        return label
    return f"an {label}" if label[0] in "aeiouAEIOU" else f"a {label}"


def _fit_reference(b: Builder, value: Value, declared: Ref, what: str) -> tuple[str, ...]:
    if value.type is NONE:
        return ("0",)
    value = references.added(b, value)
    assert isinstance(value.type, Ref)
    allowed = value.type.classes & b.program.subclasses(declared.classes)
    if allowed != value.type.classes:
        message = f"{what} is declared as {declared}, so it cannot hold"
        cause = redefined(declared, value.type)
        if not allowed and not value.type.nullable:
            raise b.refuse(f"{message} {_a(value.type)}. {cause or 'Widen the declaration.'}")
        ok = f"({value.atom} == 0) | {references.is_among(b, value, allowed)}"
        b.check(
            ok, lambda it: uncatchable(TypeError(f"{message} {it.name}. {cause}".strip())), value
        )
    return value.parts
