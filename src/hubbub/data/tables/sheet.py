"""What text files and workbooks share: rows as people lay them out, with gaps between."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from hubbub.data.tables.header import key
from hubbub.data.tables.table import Batch, Cells, Table

_TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|average|mean)( \(.*\))?:?$"
_NOTE_ROWS = 20  # the most that are taken for a note below the table


@dataclass(frozen=True)
class Block:
    """Consecutive rows below the header."""

    first_row: int
    columns: list[Cells]


class Sheet(Table):
    def __init__(self) -> None:
        # By the index of each batch's first row of data: the row numbers, as a range if possible.
        self._rows: dict[int, range | pl.Series] = {}

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """At least one block, each with at least a column a heading."""

    def batches(self) -> Iterator[Batch]:
        start, last = 0, None
        for block in self.blocks():
            columns = block.columns
            filled = columns[0].values.is_not_null()
            for cells in columns[1:]:
                filled |= cells.values.is_not_null()
            rows: range | pl.Series = range(block.first_row, block.first_row + len(filled))
            if not filled.all():
                rows = filled.arg_true() + block.first_row
                columns = [cells.only(filled) for cells in columns]
            batch = Batch(start, len(rows), columns)
            if batch.size:
                self._rows[start] = rows
                if last:  # each is held back until it is known not to end the table
                    yield last
                self._check(last := batch)
            start += batch.size
        if last:
            self._refuse_note(last)
            self._refuse_total(last)
        yield last or batch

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

    def _refuse_note(self, batch: Batch) -> None:
        """Lone cells that an empty row sets apart at the end would otherwise pass for names."""
        end = pl.DataFrame({str(n): each.values for n, each in enumerate(batch.columns)})
        rows = end.tail(_NOTE_ROWS + 1).rows()
        filled = [[place for place, cell in enumerate(row) if cell is not None] for row in rows]
        lone = len(list(takewhile(lambda places: len(places) == 1, reversed(filled))))
        if not 0 < lone < len(rows):
            return
        index = batch.start + batch.size - lone
        if self.row_number(index) - self.row_number(index - 1) > 1:
            place = filled[-lone][0]
            raise self.fault(
                index,
                place,
                f"{rows[-lone][place]!r:.60} looks like a note below the table. Delete it, or if "
                "it is data, delete the empty rows above it.",
            )

    def _refuse_total(self, batch: Batch) -> None:
        cells = [each.values[-1:] for each in batch.columns]
        place = next(place for place, cell in enumerate(cells) if cell[0] is not None)
        if cells[place].str.contains(_TOTAL)[0]:
            raise self.fault(
                batch.start + batch.size - 1,
                place,
                f"{cells[place][0]!r} looks like a row of totals. Delete it, or if it is data, "
                "move it up.",
            )
