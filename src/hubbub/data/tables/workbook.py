"""xlsx files."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from hubbub.core.errors import InputError, suggest
from hubbub.core.names import canonical
from hubbub.data.tables.header import SEARCHED_ROWS, best_header, refuse_data_above
from hubbub.data.tables.sheet import Block, Sheet
from hubbub.data.tables.table import Cells, trimmed

# A cell that shows an error, or a formula that was saved without its result.
_FAILED = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?:[^>]* t="e"[^>/]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>([^<]*)'
    rb'|(?![^>]* t="str")[^>/]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)'
)
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)([0-9]+):[A-Z]+([0-9]+)"')


class Workbook(Sheet):
    def __init__(
        self, path: Path, label: str, expected: Collection[str], sheet: str | None
    ) -> None:
        super().__init__()
        self.label, data = label, path.read_bytes()
        try:
            self._book = fastexcel.read_excel(data)
            chosen = self._choose(sheet, expected)
            xml = _sheet_xml(data, chosen.name)
            self._columns = self._cells(chosen, _failed_cells(xml))
        except (fastexcel.FastExcelError, zipfile.BadZipFile, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{label} cannot be read as a workbook ({cause}). Save it as xlsx, with no "
                "password, or give it the ending that fits what it holds."
            ) from None
        self.label = f"{label}, sheet {chosen.name!r}"
        self._first_column = chosen.selected_columns[0].absolute_index if self._columns else 0
        head = _head(pl.DataFrame([cells.values for cells in self._columns]))
        _, filled, place = best_header(head, expected)
        if not filled:
            raise InputError(f"{self.label} is empty. A table needs at least a row of headings.")
        refuse_data_above(self.label, head, place, expected)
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
        filled = [each for each in sheets if each.width and each.visible == "visible"] or sheets[:1]
        fitting = [each for each in filled if best_header(_head(each.to_polars()), expected)[0]]
        if len(found := fitting or filled) > 1:
            raise InputError(
                f"{self.label} has several sheets that could be meant: "
                f"{', '.join(repr(each.name) for each in found)}. Pick one with sheet=."
            )
        return found[0]

    def _cells(self, sheet: fastexcel.ExcelSheet, failed: dict[int, dict[int, str]]) -> list[Cells]:
        # As text, fastexcel rounds numbers to nine places, and as floats it also parses text.
        # Only a stored number or boolean has a truth value.
        floats = self._load(sheet.name, "float").to_polars()
        truths = self._load(sheet.name, "boolean").to_polars()
        columns = []
        for info, text, number, truth in zip(
            sheet.selected_columns, sheet.to_polars(), floats, truths, strict=True
        ):
            is_number = truth.is_not_null() & ~text.is_in(["true", "false"]).fill_null(True)
            text = Cells(number).text().zip_with(is_number, trimmed(text))
            if shown := failed.get(info.absolute_index):
                rows = pl.int_range(len(text), eager=True)
                text = text.fill_null(rows.replace_strict(shown, default=None))
            columns.append(Cells(text, is_number))
        return columns

    def _fill_merged(self, xml: bytes) -> None:
        """A cell that is merged downwards shows its value in each row, but stores it in one."""
        spans: dict[int, list[tuple[int, int]]] = {}
        for letters, top, bottom in _MERGED.findall(xml):
            place = _column_number(letters) - self._first_column
            if self.header_row < int(top) < int(bottom) and 0 <= place < len(self._columns):
                spans.setdefault(place, []).append((int(top) - 1, int(bottom)))
        if not spans:
            return
        # A row with nothing of its own is only the lower half of a tall one.
        is_used = np.any([cells.values.is_not_null().to_numpy() for cells in self._columns], axis=0)
        for place, pairs in spans.items():
            cells, rows = self._columns[place], np.arange(len(is_used))
            for top, end in pairs:
                rows[top:end][is_used[top:end]] = top
            assert cells.is_number is not None
            self._columns[place] = Cells(cells.values[rows], cells.is_number[rows])

    def blocks(self) -> Iterator[Block]:
        skip = self.header_row
        yield Block(
            skip + 1,
            [
                Cells(
                    cells.values[skip:], None if cells.is_number is None else cells.is_number[skip:]
                )
                for cells in self._columns
            ],
        )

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


def _sheet_xml(data: bytes, sheet: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = {each.get("name"): each for each in book.iterfind(".//{*}sheet")}[sheet]
        link = next(value for name, value in entry.items() if name.endswith("}id"))
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _column_number(letters: bytes) -> int:
    return sum(int(26**place) * (letter - 64) for place, letter in enumerate(letters[::-1])) - 1


def _failed_cells(xml: bytes) -> dict[int, dict[int, str]]:
    """By column and row, what stands in cells such as #DIV/0!, which fastexcel reads as empty."""
    failed: dict[int, dict[int, str]] = {}
    for letters, row, shown in _FAILED.findall(xml):
        column = _column_number(letters)
        failed.setdefault(column, {})[int(row) - 1] = shown.decode() or "#UNCALCULATED!"
    return failed
