"""What every kind of table looks like once opened, and how its faults are worded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress

import polars as pl

from hubbub.core.errors import InputError

# Text takes several times the memory of the numbers in it, so little is held at once.
BATCH_ROWS = 100_000
INDEX_ROWS = 1000  # enough to tell what kind of index it is
# White space, and what pasting or joining files leaves unseen: a zero-width space, a byte-order
# mark, and the old mark for a file's end.
_BLANK = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff\x1a"


class BadCell(Exception):
    """A cell is of no use. The arguments are its place in the batch, and what to tell the user."""


@dataclass(frozen=True)
class Cells:
    """A column of a batch. Text is trimmed, and an empty cell is null."""

    values: pl.Series
    # In a column of text, the cells that were stored as numbers, so have a decimal point.
    is_number: pl.Series | None = None
    objects: list[object] | None = None  # the Python objects that `values` spells, if any

    def text(self) -> pl.Series:
        values = self.values
        if values.dtype.is_float():  # pandas and spreadsheets make 7.0 of 7
            return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return values.cast(pl.String)

    def own(self) -> list[object]:
        """Python's values, with None for a missing one, and any text trimmed."""
        found: list[object] = self.values.to_list()
        if self.objects is None:
            return found
        pairs = zip(found, self.objects, strict=True)
        return [text if text is None or isinstance(each, str) else each for text, each in pairs]

    def only(self, kept: pl.Series) -> "Cells":
        return Cells(
            self.values.filter(kept),
            None if self.is_number is None else self.is_number.filter(kept),
            None if self.objects is None else list(compress(self.objects, kept)),
        )

    def refuse(self, bad: pl.Series, problem: str) -> None:
        """Raise for the first cell that is `bad`. In `problem`, {} stands for its value."""
        if bad.any():
            place = bad.arg_true()[0]
            raise BadCell(place, problem.replace("{}", f"{self.values[place]!r:.60}", 1))


@dataclass(frozen=True)
class Batch:
    start: int  # how many rows of data came before
    size: int
    columns: list[Cells]


class Table(ABC):
    """Rows of data under headings. Columns are known by their place in `headings`."""

    label: str
    headings: list[str]
    header_row: int | None = None
    separator: str | None = None
    index: Cells | None = None  # the top of pandas' index, if it has no name and is no mere count
    file: dict[str, str] = {}  # its path and SHA-256, if it has them

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """All the data, in at least one batch. Can be called again."""

    def row(self, index: int) -> str:
        """What the user calls a row of data that has been read."""
        return f"row {index} (counting from 0)"

    def column(self, place: int) -> str:
        heading = self.headings[place] if place < len(self.headings) else ""
        return f"column {heading!r}" if heading else f"column {place + 1}"

    def place(self, column: int) -> str:
        return f"{self.label}, {self.column(column)}"

    def fault(self, index: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.label}, {self.row(index)}, {self.column(column)}: {problem}")

    @contextmanager
    def locating(self, column: int, start: int = 0) -> Iterator[None]:
        """Turns a BadCell into the user's error, for cells that begin at the row `start`."""
        try:
            yield
        except BadCell as bad:
            raise self.fault(start + bad.args[0], column, bad.args[1]) from None

    def header_fault(self, problem: str) -> InputError:
        row = "" if self.header_row is None else f", row {self.header_row}"
        return InputError(f"{self.label}{row}: {problem}")


def trimmed(text: pl.Series) -> pl.Series:
    stripped = pl.first().str.strip_chars(_BLANK)
    return text.to_frame().select(pl.when(stripped != "").then(stripped)).to_series()
