"""Dates for simulated time."""

from datetime import date, datetime, time, timedelta
from typing import Protocol, Self, final

from hubbub.core.dates import read_date
from hubbub.core.errors import DefinitionError, InputError, RunError

NAME = "calendar"  # of the model's attribute
DAY = timedelta(days=1)


class _Timed(Protocol):
    @property
    def time(self) -> float: ...


@final
class Calendar:
    """Gives a model dates: `calendar = hb.Calendar("2020-03-01", step=timedelta(hours=6))`.

    Put that in the model's class, or assign `self.calendar` in its setup. The model's tables then
    have a `date` column.

    start: the moment of step 0, as a date, a datetime or text. A time zone raises.
    step: how long a step lasts.
    """

    __slots__ = ("_model", "_start", "_step")

    def __init__(self, start: date | str, step: timedelta = DAY) -> None:
        self._start, self._step = _checked_start(start), _checked_step(step)
        self._model: _Timed | None = None  # only a model's own copy has one

    def __init_subclass__(cls) -> None:
        raise DefinitionError(
            f"{cls.__name__} cannot extend hb.Calendar. Make its methods the model's."
        )

    @property
    def start(self) -> datetime:
        """The moment of step 0."""
        return self._start

    @property
    def step(self) -> timedelta:
        """How long a step lasts."""
        return self._step

    @property
    def now(self) -> datetime:
        """`start + model.time * step`. Raises unless the calendar is read from a model."""
        if self._model is None:
            raise RunError(
                "This calendar is no model's own, so it has no present. Read model.calendar, "
                "the copy that a model makes of the one in its class or assigned in its setup."
            )
        when = self._model.time
        if (moment := moment_at(self._start, self._step, when)) is None:
            raise too_late(when)
        return moment

    @property
    def today(self) -> date:
        """The date of `now`, to compare with other dates."""
        return self.now.date()

    def __repr__(self) -> str:
        return f"Calendar({str(self._start)!r}, step={self._step!r})"

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # it never changes, and its model is not part of it


def _checked_start(start: object) -> datetime:
    moment = read_date(start) if isinstance(start, str) else start
    if not isinstance(moment, date) or moment != moment:  # pandas's NaT is a date
        raise InputError(
            f"A calendar starts at a date, a datetime or text such as '2020-03-01', not {start!r}."
        )
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time())
    if moment.tzinfo is not None:
        raise InputError(
            f"A calendar has no time zone, and {start} has one. Give the local time without it, "
            "as start.replace(tzinfo=None) does."
        )
    return datetime.combine(moment.date(), moment.time())  # and not a subclass


def _checked_step(step: object) -> timedelta:
    if not isinstance(step, timedelta) or step < timedelta.resolution:
        raise InputError(
            f"A calendar's step must be a positive timedelta, such as timedelta(hours=6), "
            f"not {step!r}."
        )
    return timedelta(step.days, step.seconds, step.microseconds)


def moment_at(start: datetime, step: timedelta, when: float) -> datetime | None:
    """None after the year 9999."""
    try:
        return start + when * step
    except OverflowError:
        return None


def too_late(when: float) -> RunError:
    return RunError(
        f"Time {when:g} is after the year 9999, where Python's dates end. Give the calendar an "
        "earlier start or a shorter step."
    )


def has_whole_days(start: datetime, step: timedelta) -> bool:
    """Whether every step falls on a midnight."""
    return start.time() == time() and not step % DAY


def calendar_of(model: object) -> Calendar | None:
    """None too if the model keeps something else under that name. Runs none of its code."""
    found = vars(model).get(NAME)
    return found if isinstance(found, Calendar) else None


def moment_text(start: datetime, step: timedelta, when: float) -> str:
    """With the time of day only as far as that tells steps apart. Empty after the year 9999."""
    if (moment := moment_at(start, step, when)) is None:
        return ""
    if has_whole_days(start, step) and moment.time() == time():
        return str(moment.date())
    has_seconds = moment.second or moment.microsecond or step % timedelta(minutes=1)
    return moment.isoformat(" ", "auto" if has_seconds else "minutes")


def date_text(model: _Timed) -> str:
    """A model's present, for people. Empty if it has no calendar."""
    calendar = calendar_of(model)
    return moment_text(calendar.start, calendar.step, model.time) if calendar else ""


def model_of(calendar: Calendar) -> object:
    """The model whose time it tells, or None."""
    return calendar._model


def for_model(calendar: Calendar, model: _Timed | None) -> Calendar:
    """A copy that tells this model's time, since models may be given one and the same calendar."""
    if calendar._model is model:
        return calendar
    own = Calendar(calendar.start, calendar.step)
    own._model = model
    return own


def check_place(cls: type, name: str, is_parameter: bool) -> None:
    """Raise unless a model may keep its calendar in this attribute."""
    if is_parameter:
        raise DefinitionError(
            f"{cls.__name__}.{name} is a parameter, which cannot be a calendar. Make its start "
            "the parameter, and write self.calendar = hb.Calendar(self.start) in setup."
        )
    if name != NAME:
        raise DefinitionError(
            f"{cls.__name__}.{name} is an hb.Calendar, which works only under the name "
            f"{NAME!r}. Rename it."
        )
