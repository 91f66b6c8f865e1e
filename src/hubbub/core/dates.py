"""Reads dates as people type them. A table's columns are read by the same rules."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import numpy as np

from hubbub.core.errors import InputError

# Parts a text into its day and its time. Polars reads this pattern too.
MOMENT = (
    r"(?is)^(?P<day>.*?)(?:(?:T|,?\s+(?:at\s+)?)(?P<minute>[0-9]{1,2}(?::[0-9]{2}|\s?[ap]m))"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?(?P<rest>.*))?$"
)
HAS_TIME = "(?i):|[ap]m"
AMBIGUOUS = "{} could have its day or its month first. Write it year first, as in 2020-03-04"
_ZONED = (
    "{} has a time zone. Give all times as one zone's clock shows them, with no zone or offset."
)

TIMED = "{} has a time of day. Leave that out, or declare the field as datetime."
_NO_DATE = "{} is not a date. Write its year, month and day, as in 2020-03-01."
_NO_SUCH_DAY = "{} is no day in the calendar. Check it, and write it as in 2020-03-01."
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_ORDINAL = re.compile(r"(?<=[0-9])(st|nd|rd|th)\b( of\b)?")
_ZONE = re.compile(r"([ap]m)?(z|[a-z]{1,3}[tc]|(utc|gmt)?[-+][0-9:]{1,5}.*)")
_YEAR, _GAP = "([0-9]{4}|[0-9]{2})", r"[-/.,\s]+"
_SMALL, _NAME = "([0-9]{1,2})", "([a-z]{3,9})"
# Each way to write a day, and the formats of its parts. Of two, the first has the day first.
_LAYOUTS = {
    re.compile(pattern): formats
    for pattern, formats in {
        f"([0-9]{{4}}){_GAP}{_SMALL}{_GAP}{_SMALL}[.]?": ["%Y %m %d"],
        rf"{_SMALL}(?:[-/]|\. ?){_SMALL}(?:[-/]|\. ?){_YEAR}[.]?": ["%d %m %Y", "%m %d %Y"],
        "(1[89][0-9]{2}|2[01][0-9]{2})([0-9]{2})([0-9]{2})": ["%Y %m %d"],
        f"{_SMALL}(?:{_GAP})?{_NAME}(?:{_GAP})?{_YEAR}": ["%d %b %Y"],
        f"{_NAME}{_GAP}{_SMALL}{_GAP}{_YEAR}": ["%b %d %Y"],
        f"([0-9]{{4}}){_GAP}{_NAME}{_GAP}{_SMALL}": ["%Y %b %d"],
        "([0-9]{4})[- ]?w([0-9]{1,2})(?:-?([1-7]))?": ["%G %V %u"],
    }.items()
}


class NoDate(Exception):
    """A text is no date. The argument is what to tell the user, with {} for the text."""


class VagueYear(NoDate):
    """A text is a date, but its year could be one of two."""


def read_date(text: str) -> date | datetime:
    """One typed date: a `datetime` if it has a time of day other than midnight."""
    parts = re.match(MOMENT, text.strip())
    assert parts is not None
    try:
        day, other = readings(parts["day"])
        if day and other and day != other:
            raise NoDate(f"{AMBIGUOUS}.")
        since = timedelta(
            minutes=minutes(parts["minute"] + parts["rest"]) if parts["minute"] else 0,
            seconds=int(parts["second"] or 0),
            microseconds=int((parts["fraction"] or "").ljust(6, "0")[:6]),
        )
    except NoDate as problem:
        raise InputError(str(problem).replace("{}", f"{text!r:.60}", 1)) from None
    day = day or other
    assert day is not None
    return datetime.combine(day, time()) + since if since else day


def as_declared(value: object, wanted: type[date]) -> object:
    """A value for a `date` or `datetime`, as one if that loses nothing. Text must be one."""
    found = value
    if isinstance(value, str):
        if isinstance(found := read_date(value), datetime) and wanted is date:
            raise InputError(TIMED.format(repr(value)))
    elif isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] not in "YM":
        found = exact.item() if (exact := value.astype("M8[us]")) == value else value
    elif type(value).__name__ == "Period" and getattr(value, "freqstr", "") == "D":  # pandas'
        found = read_date(str(value))
    if not isinstance(found, date) or found != found:  # pandas' NaT is a datetime
        return value
    if not isinstance(found, datetime):
        return found if wanted is date else datetime.combine(found, time())
    if wanted is datetime:
        return found
    return found.date() if found == datetime.combine(found.date(), time()) else value


def without_calls(text: str) -> str:
    """A printed list, with quoted text in place of each `datetime.date(2020, 3, 1)`."""

    def quoted(call: re.Match[str]) -> str:
        parts = [*map(int, call[1].split(",")), 0, 0, 0, 0]
        return "'{}-{:02}-{:02} {:02}:{:02}:{:02}.{:06}'".format(*parts)

    text = re.sub(r"\bTimestamp\(('[^']*')\)", r"\1", text)
    return re.sub(r"\b(?:datetime\.)?date(?:time)?\((\d+(?:, ?\d+){2,6})\)", quoted, text)


def readings(text: str, is_year_last: bool = False) -> tuple[date | None, date | None]:
    """A day if read with the day first, and with the month first. Raises NoDate if neither."""
    text = text.lower()
    weekday = _WEEKDAY.match(text)
    text = _ORDINAL.sub("", text[weekday.end() :] if weekday else text)
    for layout, formats in _LAYOUTS.items():
        if match := layout.fullmatch(text):
            found = [_day(match.groups("1"), each) for each in formats]
            if not any(found):
                raise NoDate(_NO_SUCH_DAY)
            if not is_year_last and re.fullmatch("[0-9]{2}-[01][0-9]-[0-3][0-9]", text):
                raise VagueYear("{} could have its year first or last. Write it as in 2020-03-01.")
            return found[0], found[-1]
    if re.fullmatch(r"[1-6][0-9]{4}([.,][0-9]+)?", text):
        raise NoDate(
            "{} is not a date, but could be a spreadsheet's number for one. Format the cells as "
            "dates and save again, or write it as in 2020-03-01."
        )
    raise NoDate(_NO_DATE)


def _day(parts: tuple[str, ...], layout: str) -> date | None:
    words = dict(zip(layout.split(), parts, strict=True))
    if len(year := words.get("%Y", "")) == 2:
        if "30" <= year <= "68":  # where spreadsheets and strptime disagree
            raise VagueYear(f"{{}} could be in 19{year} or 20{year}. Write the year in full.")
        words["%y"] = words.pop("%Y")
    if words.get("%b") == "sept":
        words["%b"] = "sep"
    elif len(words.get("%b", "")) > 3:
        words["%B"] = words.pop("%b")
    with suppress(ValueError):
        if "%G" in words:  # strptime would take week 53 of a short year for the next one's first
            return date.fromisocalendar(*map(int, parts))
        return datetime.strptime(" ".join(words.values()), " ".join(words)).date()
    return None


def minutes(clock: str) -> int:
    """Those since midnight, for a time without its seconds. Raises NoDate."""
    clock = re.sub(r"\s|(?<=[apm])\.", "", clock.lower())
    for layout in "%H:%M", "%I:%M%p", "%I%p":
        with suppress(ValueError):
            found = datetime.strptime(clock, layout)
            return 60 * found.hour + found.minute
    if _ZONE.fullmatch(re.sub("^[0-9:]+", "", clock)):
        raise NoDate(_ZONED)
    raise NoDate("{} has no readable time of day. Write it as in 2020-03-01 14:30.")
