"""Where the tables of a model with a calendar get their dates. Their rows do not hold them."""

from collections.abc import Container
from datetime import datetime, timedelta
from typing import NamedTuple

from hubbub.core.calendar import calendar_of
from hubbub.core.engine import Engine

IN_MANIFEST = "date_column"  # its name in the table of metrics


class Dates(NamedTuple):
    start: datetime
    step: timedelta
    has_fractions: bool  # whether something can be logged or sent inside a step


def dates_of(engine: Engine) -> Dates | None:
    calendar = calendar_of(engine.model)
    return calendar and Dates(calendar.start, calendar.step, engine.is_event)


def date_name(taken: Container[str], prefix: str = "calendar_") -> str:
    """A user's own column keeps its name."""
    name = "date"
    while name in taken:
        name = prefix + name
    return name
