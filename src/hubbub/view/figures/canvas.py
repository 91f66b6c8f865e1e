"""What all figures share: panels, colours, text and files. Nothing here touches pyplot."""

import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hubbub.core.errors import InputError, StorageError, suggest

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
SCALE = "viridis"
MOST_PANELS = 24
PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# For ticks that are years, months, days, hours, minutes and seconds apart: a usual label, that of
# a tick at which the next larger unit begins, and the one at the end of the axis.
DATE_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%Y", "%d %b %Y", "%d %b %Y %H:%M"],
}

Keywords = dict[str, Any]  # for Matplotlib


class NotebookFigure(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def panels(
    count: int, ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)
) -> tuple[Figure, list[Axes]]:
    """A new figure with so many panels, or the user's own one. `size` is that of a lone panel."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
        if count > 1:
            raise InputError(f"One ax cannot hold {count} panels. Name one metric.")
        return ax.get_figure(root=True), [ax]  # type: ignore[return-value]
    if count > MOST_PANELS:
        raise InputError(f"A figure holds {MOST_PANELS} panels, not {count}. Name fewer metrics.")
    columns = 2 if count == 4 else min(count, 3)
    rows, shrink = math.ceil(count / columns), 1 if count == 1 else 0.7
    figure = NotebookFigure(
        (size[0] * shrink * columns, size[1] * shrink * rows), layout="constrained"
    )
    FigureCanvasAgg(figure)
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(value: object, longest: int = 60) -> str:
    """A label that shows a user's text as it is: Matplotlib reads `$...$` as a formula."""
    text = format(value, ".4g") if isinstance(value, float) else str(value)
    text = "".join(c if c.isprintable() else " " for c in text)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def line_style(number: int) -> Keywords:
    dash = DASHES[number // len(COLORS) % len(DASHES)]
    return {"color": COLORS[number % len(COLORS)], "linestyle": dash}


def name_axes(ax: Axes, x: object, y: object) -> None:
    ax.set(xlabel=literal(x), ylabel=literal(y))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


class _SpacedDates(AutoDateLocator):
    def __call__(self) -> Sequence[float]:
        """Without a tick at the end of a month that would crowd that of the first of the next."""
        ticks = list(super().__call__())  # type: ignore[no-untyped-call]
        gaps = [after - tick for tick, after in pairwise(ticks)]
        kept = [tick for tick, gap in zip(ticks, gaps, strict=False) if gap > 0.6 * max(gaps)]
        return kept + ticks[-1:]


def date_ticks(axis: Axis) -> None:
    """For an axis on which dates have been drawn. Its labels stay short, and so stay apart."""
    locator = _SpacedDates(UTC, minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    formatter = ConciseDateFormatter(locator, UTC, **DATE_FORMATS)  # type: ignore[no-untyped-call]
    axis.set_major_formatter(formatter)


def finish(figure: Figure, ax: Axes | None, title: str, legend: Mapping[str, Any] = {}) -> Figure:
    """Add the title, and a legend of what has a name. In a user's figure, only `ax` is touched."""
    legend = {name: handle for name, handle in legend.items() if name}
    handles, names = list(legend.values()), list(map(literal, legend))
    if ax is None:
        figure.suptitle(literal(title, 100), fontsize="medium")
        if legend:
            box = figure.legend(handles, names, loc="outside right center", frameon=False)
            figure.set_figwidth(figure.get_figwidth() + box.get_window_extent().width / figure.dpi)
    elif legend:
        ax.legend(handles, names)
    return figure


def chosen(wanted: Iterable[object], known: Sequence[str], owner: str, kind: str) -> list[str]:
    """The names that were asked for, or with none, all."""
    names = []
    for name in wanted:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"{owner} has no {kind} {name!r}. {suggest(str(name), known)}")
        names.append(name)
    return names or list(known)


def writable(path: object, endings: Sequence[str]) -> Path:
    """Refuse, before any work is done, a file that cannot be written. Makes its folder."""
    if not isinstance(path, (str, os.PathLike)):
        raise InputError(f"Give the name of a file first, such as run{endings[0]}, not {path!r}.")
    if "://" in str(path):
        raise InputError(f"A picture goes to a local file, not to {path}.")
    file = Path(path).expanduser()
    if file.suffix.lower() not in endings:
        raise InputError(f"Cannot tell the format of {file}. End it in {' or '.join(endings)}.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir() or not os.access(file.parent, os.W_OK):
            raise OSError(0, "it is a folder" if file.is_dir() else "its folder is read-only")
    except OSError as error:
        raise _unwritable(file, error) from None
    return file


def write(file: Path, content: bytes) -> None:
    """An earlier file is replaced, or left whole."""
    aside = file.with_name(f".hubbub-{os.getpid()}.part")
    try:
        aside.write_bytes(content)
        aside.replace(file)
    except OSError as error:
        aside.unlink(missing_ok=True)
        raise _unwritable(file, error) from None


def save(figure: Figure, file: Path) -> None:
    figure.savefig(content := io.BytesIO(), format=file.suffix[1:].lower(), dpi=150)
    write(file, content.getvalue())


def _unwritable(file: Path, error: OSError) -> StorageError:
    return StorageError(f"Cannot write {file}: {error.strerror}. Choose another place.")
