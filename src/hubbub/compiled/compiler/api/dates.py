"""The commonest reads of a model's calendar, as arithmetic on microseconds.

So `self.model.calendar.now.hour` does not make a model work on objects. Each function here gives
None for code of any other form, which then gets Python's own dates. Its twin is core/calendar.py.
"""

import ast
import inspect
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import cast

from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.syntax import calls, expressions
from hubbub.compiled.compiler.typesystem.types import Held
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.calendar import NAME, Calendar, calendar_of, too_late
from hubbub.core.types import FLOAT, INT, Ref

CALENDAR = Held(Calendar, (NAME,))

_TICK = timedelta.resolution
_END = (datetime.max - datetime.min) // _TICK
_SECOND, _DAY = 10**6, 86_400 * 10**6
# Of the microseconds since the year 1 began, on a Monday.
_OF_TIME = {
    "hour": f"{{}} // {3600 * _SECOND} % 24",
    "minute": f"{{}} // {60 * _SECOND} % 60",
    "second": f"{{}} // {_SECOND} % 60",
}
_METHODS = {
    "weekday": f"{{}} // {_DAY} % 7",
    "isoweekday": f"{{}} // {_DAY} % 7 + 1",
    "toordinal": f"{{}} // {_DAY} + 1",
}
_OF_DATE = ("year", "month", "day")
_CLASSES = {"now": datetime, "today": date}
_ORDERS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def _year_month_day(days: int) -> tuple[int, int, int]:
    """Compiled. Its years begin in March, so that a leap day comes last."""
    era, day = divmod(days + 306, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return 400 * era + year + month // 10, (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


def _ticks(moment: date) -> int:
    whole = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return (whole - datetime.min) // _TICK


def _naive_class(value: object) -> type | None:
    return None if getattr(value, "tzinfo", None) else type(value)


def _path(b: Builder, node: ast.expr) -> tuple[str, ...] | None:
    """The way from the model to what a chain of names stands for. This writes no code."""

    def type_of(name: str) -> object:
        frame = expressions.home(b, name)
        return getattr(b.env.get((frame.id, name)), "type", None) if frame else None

    match node:
        case ast.Name(name) if isinstance(kind := type_of(name), Held):
            return kind.path
        case ast.Attribute(ast.Name(name), "model") if isinstance(type_of(name), Ref):
            return ()
        case ast.Attribute(owner, name) if _path(b, owner) == ():
            is_stored = not hasattr(inspect.getattr_static(b.program.model, name, None), "__get__")
            return (name,) if is_stored and (name,) not in b.program.left_on_model else None
    return None


def _present(b: Builder, node: ast.expr) -> type | None:
    """The class of `calendar.now` or `calendar.today`, if the node is one that can be counted."""
    if not (isinstance(node, ast.Attribute) and node.attr in _CLASSES):
        return None
    if _path(b, node.value) != CALENDAR.path or not calendar_of(b.program.model):
        return None
    # Under "event" times have fractions, which Python rounds with ints of any size.
    is_whole = b.program.assume_of_model("whole times", lambda it: vars(it)["schedule"] != "event")
    return _CLASSES[node.attr] if is_whole else None


def _given(b: Builder, key: tuple[str, ...], read: Callable[[object], int]) -> str:
    """An input, so that models with other dates can share the machine code."""
    return b.load(INT, "t", b.program.input(("dates", *key), read, INT).offset).atom


def _counted(b: Builder, node: ast.expr) -> str:
    """The microseconds of the present, or of a date that the model holds."""
    assert isinstance(node, ast.Attribute)
    if expressions.value(b, node.value).type != CALENDAR:  # which also checks the way there
        name = node.attr
        return _given(b, ("held", name), lambda model: _ticks(getattr(model, name)))

    def of_calendar(name: str, read: Callable[[Calendar], int]) -> str:
        return _given(b, (name,), lambda model: read(cast(Calendar, calendar_of(model))))

    start = of_calendar("start", lambda it: _ticks(it.start))
    step = of_calendar("step", lambda it: min(it.step // _TICK, _END))
    last = of_calendar("last", lambda it: (datetime.max - it.start) // it.step)
    when = b.let(FLOAT, "as_world(w).time")
    steps = b.whole(f"int({when.atom})")
    b.check(f"{steps} <= {last}", too_late, when)
    now = b.whole(f"{start} + {steps} * {step}")
    return now if node.attr == "now" else b.whole(f"{now} // {_DAY} * {_DAY}")


def part(b: Builder, node: ast.Attribute | ast.Call) -> Value | None:
    """Such as `calendar.now.hour` or `calendar.today.weekday()`."""
    match node:
        case ast.Attribute(moment, name) if name in _OF_TIME and _present(b, moment) is datetime:
            return b.let(INT, _OF_TIME[name].format(_counted(b, moment)))
        case ast.Attribute(moment, name) if name in _OF_DATE and _present(b, moment):
            days = b.let(INT, f"{_counted(b, moment)} // {_DAY}")
            return calls.call_prelude(b, _year_month_day, days).items[_OF_DATE.index(name)]
        case ast.Call(ast.Attribute(moment, name), [], []) if name in _METHODS:
            if _present(b, moment):
                return b.let(INT, _METHODS[name].format(_counted(b, moment)))
    return None


def operands(b: Builder, node: ast.Compare) -> Callable[[ast.expr], Value] | None:
    """What counts each side, if this compares the present with dates that the model holds."""
    sides = [node.left, *node.comparators]
    cls = next(filter(None, (_present(b, side) for side in sides)), None)
    if not cls or b.program.uses_objects or not all(isinstance(op, _ORDERS) for op in node.ops):
        return None

    def class_of(side: ast.expr) -> type | None:
        if not (isinstance(side, ast.Attribute) and _path(b, side.value) == () and _path(b, side)):
            return _present(b, side)
        name = side.attr
        return b.program.assume_of_model(
            ("class of date", name), lambda model: _naive_class(getattr(model, name, None))
        )

    if all(class_of(side) is cls for side in sides):
        return lambda side: Value(INT, (_counted(b, side),))
    return None
