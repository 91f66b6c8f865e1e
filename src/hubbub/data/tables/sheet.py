"""What text files and workbooks share: rows as people lay them out, with gaps between."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise, takewhile

import polars as pl

from hubbub.data.tables import totals
from hubbub.data.tables.header import key
from hubbub.data.tables.table import Batch, Cells, Table

_TOTAL = (
    r"(?i)^((grand |sub-?)?totals?|sum|average|mean|summe|(ins)?gesamt|totaal|totale)"
    r"( \(.*\))?:?$"
)
_TOTAL_OR_NAME = r"(?i)^(avg|somme):?$"
_TOTAL_ROWS = 5  # the most that are taken for a summary, such as sums, means and medians
_NOTE_ROWS = 20  # the most that are taken for a note below the table

# Consecutive rows below the header: the number of the first, and their columns.
Block = tuple[int, list[Cells]]


class Sheet(Table):
    def __init__(self) -> None:
        # By the index of each batch's first row of data: the row numbers, as a range if possible.
        self._rows: dict[int, range | pl.Series] = {}
        self._has_sound_end = False

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """All rows below the header. Each block has at least a column for each heading."""

    def batches(self) -> Iterator[Batch]:
        last, end = None, pl.DataFrame()
        for batch in self._filled():
            if last:  # each is held back until it is known not to end the table
                yield last
            self._check(last := batch)
            end = pl.concat([end, self._frame(batch).tail(_NOTE_ROWS + 1)], how="diagonal")
            end = end.tail(_NOTE_ROWS + 1)
        if last and not self._has_sound_end:
            self._check_end(end, last.start + last.size - len(end))
            self._has_sound_end = True
        yield last or Batch(0, 0, [Cells(pl.Series(dtype=pl.String))] * len(self.headings))

    def _frame(self, batch: Batch) -> pl.DataFrame:
        columns = batch.columns[: len(self.headings)]
        return pl.DataFrame({str(place): each.values for place, each in enumerate(columns)})

    def _filled(self) -> Iterator[Batch]:
        """The blocks without their empty rows."""
        start = 0
        for first_row, columns in self.blocks():
            filled = columns[0].values.is_not_null()
            for cells in columns[1:]:
                filled |= cells.values.is_not_null()
            rows: range | pl.Series = range(first_row, first_row + len(filled))
            if not filled.all():
                rows = filled.arg_true() + first_row
                columns = [cells.only(filled) for cells in columns]
            if len(rows):
                self._rows[start] = rows
                yield Batch(start, len(rows), columns)
                start += len(rows)

    def row_number(self, index: int) -> int:
        start = max(start for start in self._rows if start <= index)
        return int(self._rows[start][index - start])

    def row(self, index: int) -> str:
        return f"row {self.row_number(index)}"

    def _check(self, batch: Batch) -> None:
        named = [place for place, heading in enumerate(self.headings) if heading]
        repeats = pl.int_range(batch.size, eager=True)
        for place in named:
            heading, cells = self.headings[place], batch.columns[place].values
            cells = cells if len(repeats) == batch.size else cells[repeats]
            same = cells == heading
            if len(named) > 1:  # a lone cell may well be data that resembles its heading
                loosely = "[ _.-]*".join(map(pl.escape_regex, key(heading)))
                same |= cells.str.contains(f"(?i)^{loosely}$")
            repeats = repeats.filter(same)
        if len(repeats):
            index = batch.start + repeats[0]
            raise self.fault(index, named[0], "this row repeats the header. Delete it.")

    def _check_end(self, end: pl.DataFrame, start: int) -> None:
        """`end` has the last rows, from the index `start` on."""
        numbers = [self.row_number(start + place) for place in range(len(end))]
        gaps = [0, *(later - earlier - 1 for earlier, later in pairwise(numbers))]
        self._refuse_note(end, start, gaps)
        # Where every row has a gap above it, that sets none apart.
        apart = [n for n in range(2, len(end)) if gaps[n] > min(gaps[1:])][-1:]
        apart = [n for n in apart if len(end) - n <= _TOTAL_ROWS]
        for place in dict.fromkeys([*apart, len(end) - 1]):
            self._check_total(end[: place + 1], start + place, place in apart)

    def _refuse_note(self, end: pl.DataFrame, start: int, gaps: list[int]) -> None:
        """Lone cells that an empty row sets apart at the end would otherwise pass for names."""
        rows = end.rows()
        filled = [[place for place, cell in enumerate(row) if cell is not None] for row in rows]
        lone = len(list(takewhile(lambda places: len(places) == 1, reversed(filled))))
        if 0 < lone < len(rows) and gaps[-lone]:
            place = filled[-lone][0]
            raise self.fault(
                start + len(rows) - lone,
                place,
                f"{rows[-lone][place]!r:.60} looks like a note below the table. Delete it, or if "
                "it is data, delete the empty rows above it.",
            )

    def _check_total(self, rows: pl.DataFrame, index: int, is_set_apart: bool) -> None:
        """Raise if the last of `rows`, at `index`, sums up the table. Numbers alone only warn."""
        row = rows[-1]
        first = next(each for each in row if each[0] is not None)
        above = (
            self._frame(batch).head(index - batch.start)
            for batch in self._filled()
            if batch.start < index
        )
        problem = "this row's numbers look like totals of those above"
        cure = "pass the table as a data frame of text"
        if first.str.contains(_TOTAL)[0]:
            problem = f"{first[0]!r} looks like a row of totals"
        elif is_set_apart or first.str.contains(_TOTAL_OR_NAME)[0]:
            if not totals.sums_up(row, above, True):
                return
            cure = "delete the empty rows above it" if is_set_apart else cure
        else:
            if index > 2 and totals.outgrows(rows) and totals.sums_up(row, above, False):
                warnings.warn(
                    f"{self.label}, {self.row(index)}: {problem}, but it is read as data. If "
                    "they are totals, delete it.",
                    stacklevel=2,
                )
            return
        raise self.fault(index, int(first.name), f"{problem}. Delete it, or if it is data, {cure}.")
