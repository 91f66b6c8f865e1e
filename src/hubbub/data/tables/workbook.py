"""xlsx files."""

import io
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from hubbub.core.errors import InputError, suggest
from hubbub.core.names import canonical
from hubbub.data.tables.header import SEARCHED_ROWS, best_header, find_header
from hubbub.data.tables.sheet import Block, Sheet
from hubbub.data.tables.sheet_xml import SheetXml
from hubbub.data.tables.table import Cells, trimmed


class Workbook(Sheet):
    def __init__(
        self, path: Path, label: str, expected: Collection[str], sheet: str | None
    ) -> None:
        super().__init__()
        self.label, data = label, path.read_bytes()
        try:
            self._book = fastexcel.read_excel(data)
            chosen = self._choose(sheet, expected)
            xml = SheetXml(zipfile.ZipFile(io.BytesIO(data)), chosen.name, label)
            self._text, self._is_number = self._cells(chosen, xml)
        except (fastexcel.FastExcelError, zipfile.BadZipFile, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{label} cannot be read as a workbook ({cause}). Save it as xlsx, with no "
                "password, or give it the ending that fits what it holds."
            ) from None
        self.label = f"{label}, sheet {chosen.name!r}"
        self._first_column = chosen.selected_columns[0].absolute_index if self._text.width else 0
        head = _head(self._text)
        place = find_header(self.label, head, expected)
        self.headings = head[place]
        self.header_row: int = place + 1
        self._fill_merged(xml)

    def _load(self, name: str, dtype: fastexcel.DType = "string") -> fastexcel.ExcelSheet:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    def _choose(self, name: str | None, expected: Collection[str]) -> fastexcel.ExcelSheet:
        names = self._book.sheet_names
        if name is not None:
            wanted = canonical(str(name)).casefold()
            same = [each for each in names if canonical(each).casefold() == wanted]
            if not same:
                raise InputError(f"{self.label} has no sheet {name!r}. {suggest(str(name), names)}")
            return self._load(same[0])
        sheets = [self._load(each) for each in names]
        found = [each for each in sheets if each.width and each.visible == "visible"] or sheets[:1]
        if len(found) > 1:  # a look at a sheet's top converts all of it
            found = [it for it in found if best_header(_head(it.to_polars()), expected)[0]] or found
        if len(found) > 1:
            raise InputError(
                f"{self.label} has several sheets that could be meant: "
                f"{', '.join(repr(each.name) for each in found)}. Pick one with sheet=."
            )
        return found[0]

    def _cells(
        self, sheet: fastexcel.ExcelSheet, xml: SheetXml
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each cell's text, and whether it was stored as a number."""
        # As text, fastexcel rounds numbers to nine places, and as floats it also parses text.
        # Only a stored number or boolean has a truth value.
        floats = self._load(sheet.name, "float").to_polars()
        truths = self._load(sheet.name, "boolean").to_polars()
        texts, are_numbers = [], []
        for info, text, number, truth in zip(
            sheet.selected_columns, sheet.to_polars(), floats, truths, strict=True
        ):
            is_number = truth.is_not_null() & ~text.is_in(["true", "false"]).fill_null(True)
            text = Cells(number).text().zip_with(is_number, trimmed(text))
            if shown := xml.errors.get(info.absolute_index):
                rows = pl.int_range(len(text), eager=True)
                text = text.fill_null(rows.replace_strict(shown, default=None))
            texts.append(text)
            are_numbers.append(is_number)
        return pl.DataFrame(texts), pl.DataFrame(are_numbers)

    def _fill_merged(self, xml: SheetXml) -> None:
        """A cell that is merged downwards shows its value in each row, but stores it in one."""
        # A row with nothing of its own is only the lower half of a tall one.
        is_used = self._text.select(pl.any_horizontal(pl.all().is_not_null())).to_numpy()[:, 0]
        for place in range(self._text.width):
            if spans := xml.merged.get(self._first_column + place):
                rows = np.arange(len(is_used))
                for top, bottom in spans:
                    if top >= self.header_row:
                        rows[top : bottom + 1][is_used[top : bottom + 1]] = top
                for frame in (self._text, self._is_number):
                    frame.replace_column(place, frame.to_series(place)[rows])

    def blocks(self) -> Iterator[Block]:
        below = slice(self.header_row, None)
        yield self.header_row + 1, list(map(Cells, self._text[below], self._is_number[below]))

    def column(self, place: int) -> str:
        if self.headings[place]:
            return super().column(place)
        letters, number = "", self._first_column + place + 1
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"column {letters}"


def _head(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in frame.head(SEARCHED_ROWS).rows()]
