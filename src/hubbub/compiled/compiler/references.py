"""References to agents: None, classes, rows and fields."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

from hubbub.compiled.compiler import deferred
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.program import by_name
from hubbub.compiled.compiler.types import Draft
from hubbub.compiled.compiler.values import Value
from hubbub.compiled.proxies import gone
from hubbub.core.errors import RunError
from hubbub.core.fields import Field
from hubbub.core.types import Ref

_ACCESS = {"?": "bool", "q": "int64", "d": "float64"}


def classes_of(value: Value) -> frozenset[type]:
    assert isinstance(value.type, (Ref, Draft))
    return value.type.classes


def added(b: Builder, value: Value) -> Value:
    """A real reference, even if `value` is an agent that was made in this turn."""
    if not isinstance(value.type, Draft):
        return value
    ref = b.let(Ref(value.type.classes, False, False), f"abs(as_world(w).refs[{value.atom}])")
    message = "This agent is in no model yet. Call model.add(agent) before using it here."
    b.check(f"{ref.atom} != 0", lambda: RunError(message))
    return ref


def somebody(b: Builder, value: Value, explain: Callable[[], Exception]) -> Value:
    """`value`, which must not be None."""
    if not isinstance(value.type, Ref):
        return value
    if not value.type.classes:
        b.fail(explain)
    if value.type.nullable:
        b.check(f"{value.atom} != 0", explain)
    return Value(replace(value.type, nullable=False), value.parts)


def slot(b: Builder, value: Value) -> str:
    """The row of an agent, which must still have it."""
    if isinstance(value.type, Draft):
        return value.atom
    if isinstance(value.type, Ref) and value.type.kept:
        b.check(f"has_row(w, {value.atom})", gone, value)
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
    b: Builder, value: Value, group: Callable[[Any], Hashable], write: Callable[[Any, Value], Any]
) -> Value:
    """Write `write(cls, agent)` once for each group of the classes that the agent can have."""
    from hubbub.compiled.compiler import flow

    groups: dict[Hashable, list[type]] = {}
    for cls in sorted(classes_of(value), key=by_name):
        groups.setdefault(group(cls), []).append(cls)
    kind = _kind(b, value) if len(groups) > 1 else ""

    def arm(classes: list[type]) -> tuple[str, flow.Write]:
        narrow = Value(replace(value.type, classes=frozenset(classes)), value.parts)  # type: ignore[type-var]
        return _is_one_of(b, kind, classes) if kind else "True", lambda: write(classes[0], narrow)

    return flow.switch(b, [arm(classes) for classes in groups.values()])


def _in_place_of(annotation: str) -> str:
    name = re.split(r"[\[ ]", annotation)[0].rpartition(".")[2].lower()
    if name in ("str", "literal"):
        return "Declare it as an enum."
    if name in ("list", "tuple", "deque", "set", "dict", "defaultdict", "counter", "ndarray"):
        return (
            "A compiled field has a fixed size. Keep a count or a sum, the latest few in a fixed "
            "tuple, or a field on each agent that it would hold; for a history, call "
            "self.log(...); for a table, index a NumPy array of the model by id."
        )
    return (
        "Declare it as a number, an enum, an agent or a fixed tuple. In place of an event or a "
        "dataclass, keep a NamedTuple with the same fields."
    )


def _columns(b: Builder, agent: Value, field: Field) -> list[tuple[str, str]]:
    if not field.type.parts:
        raise b.refuse(
            f"The field {field.name!r} is declared as {field.type}, which compiled code cannot "
            f"use. {_in_place_of(str(field.type))} Or use engine='python'."
        )
    return [
        (_ACCESS[letter], deferred.column(b, agent, field.name, field.type, part))
        for part, letter in enumerate(field.type.parts)
    ]


def load_field(b: Builder, agent: Value, field: Field) -> Value:
    columns, row = _columns(b, agent, field), slot(b, agent)
    loads = [f"load_{access}({column}, {row})" for access, column in columns]
    return b.let(b.program.narrowed(field.type), *loads)


def store_field(b: Builder, agent: Value, field: Field, value: Value, cls: type) -> None:
    from hubbub.compiled.compiler import convert

    deferred.begin_write(b, agent, field.name, field.type)
    columns = _columns(b, agent, field)
    parts = convert.fit(b, value, field.type, f"{cls.__name__}.{field.name}").parts
    row = slot(b, agent)
    for (access, column), part in zip(columns, parts, strict=True):
        b.emit(f"store_{access}({column}, {row}, {part})")
