"""The metrics of a run: each one's latest value, and few enough points for a chart."""

import math
from datetime import datetime, timedelta

import numpy as np

from hubbub.data.collector import Collector, RowBuffer
from hubbub.distributed.containers.ledger import Ledger
from hubbub.view.colors import Array
from hubbub.view.live.text import cell
from hubbub.view.live.wire import Frame
from hubbub.view.live.wishes import Wishes

MOST_POINTS = 1000
MOST_STRETCHES = 400  # of steps. Thinning keeps two points of each, and so leaves room for more.
EPOCH, MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)

Points = tuple[Array, Array]  # steps, and values with NaN for a gap


class History:
    """Reads each row once, so a frame costs no more as the run gets longer."""

    def __init__(self, source: Collector | Ledger, suffix: str = "") -> None:
        self._source, self._suffix = source, suffix
        self._table: RowBuffer | None = None
        self._taken = 0
        self._points: dict[str, Points] = {}

    def describe(self, frame: Frame, wishes: Wishes) -> None:
        source = self._source
        self._catch_up(source.on_beat.metrics)
        if not (table := (source.off_beat or source.on_beat).metrics).rows:
            return
        last = {name: column.last() for name, column in table.columns.items()}
        step, _, dates = last.pop("step"), last.pop("time"), source.dates
        listed = frame.panels.setdefault("metrics", [])
        for name, value in last.items():
            x, y = self._points.get(name, _no_points())
            if source.off_beat:
                x, y = np.append(x, step), np.append(y, _numbers([value]))
            facts = {"step": step, "is_charted": not np.isnan(y).all()}
            if dates:  # in the milliseconds that a browser counts
                facts["step_ms"] = dates.step / MILLISECOND
                x = (dates.start - EPOCH) / MILLISECOND + x * facts["step_ms"]
            frame.arrays |= {f"metrics.x{len(listed)}": x, f"metrics.y{len(listed)}": y}
            listed.append(cell("metrics", name + self._suffix, value, wishes) | facts)

    def _catch_up(self, table: RowBuffer) -> None:
        if table is not self._table:  # its rows have been written to a folder
            self._table, self._taken = table, 0
        if table.rows < self._taken:  # a cluster has rolled back
            self._points, self._taken = {}, 0
        new = {name: column.since(self._taken) for name, column in table.columns.items()}
        steps, _, self._taken = np.array(new.pop("step"), float), new.pop("time"), table.rows
        for name, values in new.items() if len(steps) else ():
            x, y = self._points.get(name, _no_points())
            self._points[name] = thinned(np.append(x, steps), np.append(y, _numbers(values)))


def _no_points() -> Points:
    return np.zeros(0), np.zeros(0)


def thinned(x: Array, y: Array) -> Points:
    """The two ends, and the lowest and the highest point of each stretch of steps.

    A stretch is a power of two long, so thinning again later loses no extreme of a longer one.
    """
    if (count := len(x)) <= MOST_POINTS:
        return x, y
    stretches = x // (1 << int((x[-1] - x[0]) / MOST_STRETCHES).bit_length())
    starts = np.flatnonzero(np.diff(stretches, prepend=-1))
    lengths, kept = np.diff(starts, append=count), [np.array([0, count - 1])]
    for extreme in (np.fmin, np.fmax):
        is_it = y == np.repeat(extreme.reduceat(y, starts), lengths)
        found = np.minimum.reduceat(np.where(is_it, np.arange(count), count), starts)
        kept.append(np.where(found < count, found, starts))  # a stretch with no number stays a gap
    places = np.unique(np.concatenate(kept))
    return x[places], y[places]


def _numbers(values: list[object]) -> Array:
    if {*map(type, values)} <= {float, bool}:
        numbers = np.array(values, float)
    else:
        fit = (v if isinstance(v, int | float) and abs(v) < 1e300 else math.nan for v in values)
        numbers = np.fromiter(fit, float, len(values))
    return np.where(np.isfinite(numbers), numbers, np.nan)
