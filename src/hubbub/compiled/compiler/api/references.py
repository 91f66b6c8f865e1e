"""References to agents: None, classes, rows and fields."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import NoReturn

from hubbub.compiled.compiler.api import deferred, headroom, partition
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.typesystem.types import Transient
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.compiled.proxies import gone, not_added
from hubbub.core.agent import Agent
from hubbub.core.fields import REQUIRED, Field
from hubbub.core.types import BOOL, Ref, Type

InClass = Callable[[type, Value], Value | None]

_ACCESS = {"?": "bool", "q": "int64", "d": "float64"}


def classes_of(value: Value) -> frozenset[type]:
    assert isinstance(value.type, (Ref, Transient))
    return value.type.classes


def added(b: Builder, value: Value) -> Value:
    """A real reference, even if `value` is a transient: an agent that was made in this turn."""
    if not isinstance(value.type, Transient):
        return value
    if not isinstance(b.env.get(("added", value.atom)), Value):
        b.stay_python("Compiled code cannot use an agent here before it has been added.")
    ref = b.let(Ref(value.type.classes, False, False), f"abs(as_world(w).refs[{value.atom}])")
    b.check(f"{ref.atom} != 0", not_added)
    return ref


def is_somebody(value: Value) -> str:
    """Whether an agent is not None."""
    return f"{value.atom} != 0" if isinstance(value.type, Ref) and value.type.nullable else "True"


def somebody(b: Builder, value: Value, explain: Callable[[], Exception]) -> Value:
    """`value`, which must not be None."""
    if not isinstance(value.type, Ref):
        return value
    if not value.type.classes:
        b.fail(explain)
    b.check(is_somebody(value), explain)
    return Value(replace(value.type, nullable=False), value.parts)


def slot(b: Builder, value: Value, what: str = "an attribute") -> str:
    """The row of an agent, which must still have it."""
    if isinstance(value.type, Transient):
        return value.atom
    if isinstance(value.type, Ref) and value.type.kept:
        b.check(f"has_row(w, {value.atom})", gone, value)
    partition.check_readable(b, value, what)
    return f"{value.atom} & SLOT_MASK"


def _kind(b: Builder, value: Value) -> str:
    kept = isinstance(value.type, Ref) and value.type.kept
    return b.whole(f"{'kind_of' if kept else 'kind_at'}(w, {value.atom})")


def _is_one_of(b: Builder, kind: str, classes: Iterable[type]) -> str:
    links = [b.program.link("kind", cls) for cls in sorted(classes, key=by_name)]
    return "(" + " | ".join(f"({kind} == {link})" for link in links) + ")"


def is_among(b: Builder, value: Value, classes: frozenset[type]) -> str:
    """Whether an agent, not None, is of exactly one of `classes`."""
    possible = classes_of(value)
    if not possible & classes or possible <= classes:
        return str(bool(possible & classes))
    return _is_one_of(b, _kind(b, value), possible & classes)


def by_class(
    b: Builder, value: Value, write: InClass, group: Callable[[type], Hashable] = lambda cls: cls
) -> Value:
    """Write `write(cls, agent)` once for each group of the classes that the agent can have."""
    groups: dict[Hashable, list[type]] = {}
    for cls in sorted(classes_of(value), key=by_name):
        groups.setdefault(group(cls), []).append(cls)
    kind = _kind(b, value) if len(groups) > 1 else ""

    def arm(classes: list[type]) -> tuple[str, Write]:
        narrow = Value(replace(value.type, classes=frozenset(classes)), value.parts)  # type: ignore[type-var]
        return _is_one_of(b, kind, classes) if kind else "True", lambda: write(classes[0], narrow)

    return flow.switch(b, [arm(classes) for classes in groups.values()])


def lacks(b: Builder, agent: Value, name: str) -> NoReturn:
    message = "{!r} object has no attribute {!r}"
    if isinstance(agent.type, Transient):
        b.fail(lambda: AttributeError(message.format(str(agent.type), name)))
    b.fail(lambda it: AttributeError(message.format(type(it).__name__, name)), agent)


def _columns(b: Builder, agent: Value, name: str, kind: Type) -> list[tuple[str, str]]:
    parts = enumerate(kind.parts)
    return [(_ACCESS[letter], deferred.column(b, agent, name, kind, n)) for n, letter in parts]


def load_columns(b: Builder, agent: Value, name: str, kind: Type, row: str = "") -> Value:
    columns, row = _columns(b, agent, name, kind), row or slot(b, agent, name)
    headroom.watch(b, kind, [column for _, column in columns], True)
    loads = [f"load_{access}({column}, {row})" for access, column in columns]
    return headroom.note_read(b, b.let(b.program.narrowed(kind), *loads))


def store_columns(b: Builder, agent: Value, name: str, value: Value) -> None:
    columns, row = _columns(b, agent, name, value.type), slot(b, agent, name)
    for (access, column), part in zip(columns, value.parts, strict=True):
        b.emit(f"store_{access}({column}, {row}, {part})")


def has_init(cls: type[Agent]) -> bool:
    """Whether the user has given the class an `__init__`."""
    return cls.__init__ is not Agent.__init__


def awaits_value(cls: type, field: Field) -> bool:
    """Whether it is left to the user's `__init__` to set a field, which a flag then tracks."""
    return field.default is REQUIRED and bool(field.type.parts) and has_init(cls)


def _flag(b: Builder, transient: Value, field: Field) -> str:
    return f"{deferred.column(b, transient, f'{field.name} is set', BOOL, 0)}, {transient.atom}"


def is_set(b: Builder, transient: Value, field: Field) -> str:
    return f"load_bool({_flag(b, transient, field)})"


def mark(b: Builder, transient: Value, field: Field, is_set: bool) -> None:
    b.emit(f"store_bool({_flag(b, transient, field)}, {is_set})")


def load_field(b: Builder, agent: Value, field: Field) -> Value:
    kind = agent.type
    if isinstance(kind, Transient) and all(awaits_value(cls, field) for cls in kind.classes):
        flow.branch(b, is_set(b, agent, field), lambda: None, lambda: lacks(b, agent, field.name))
    return load_columns(b, agent, field.name, field.type)


def store_field(b: Builder, agent: Value, field: Field, value: Value, cls: type) -> None:
    deferred.begin_write(b, agent, field.name, field.type)
    value = convert.fit(b, value, field.type, f"{cls.__name__}.{field.name}")
    store_columns(b, agent, field.name, Value(field.type, value.parts))
    kind = agent.type
    if isinstance(kind, Transient) and any(awaits_value(each, field) for each in kind.classes):
        mark(b, agent, field, True)
