"""CSV and TSV files."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.tables.header import SEARCHED_ROWS, best_header, refuse_data_above
from hubbub.data.tables.sheet import Block, Sheet
from hubbub.data.tables.table import Batch, Cells, trimmed

BLOCK_CHARACTERS = 2**21
_QUOTED = r'"(?:[^"]++|"")*+"'


class Delimited(Sheet):
    def __init__(
        self, path: Path, label: str, expected: Collection[str], decimal: str | None
    ) -> None:
        super().__init__()
        self._path, self.label = path, label
        with open_text(path, label) as file:
            head = list(islice(file, SEARCHED_ROWS))
        # With one column nothing tells the separators apart, and the first is taken.
        options = "\t;,|" if decimal == "," or path.suffix.lower() == ".tsv" else ",;\t|"
        try:
            found = {each: best_header(list(_reader(head, each)), expected) for each in options}
        except csv.Error as error:
            raise InputError(f"{label} is not a table ({error}). Check its quotes.") from None
        self.separator: str = max(options, key=lambda each: found[each][:2])
        _, filled, place = found[self.separator]
        if not filled:
            raise InputError(f"{label} is empty. A table needs at least a row of headings.")
        refuse_data_above(label, list(_reader(head, self.separator)), place, expected)
        reader = _reader(head, self.separator)
        self.headings = [cell.strip() for cell in next(islice(reader, place, None))]
        while not self.headings[-1]:
            self.headings.pop()
        self.header_row: int = place + 1
        self._header_lines = reader.line_num
        edge = re.escape(self.separator) + r"\n"
        self._well_quoted = re.compile(rf'(?:[^"]*+(?<![^{edge}]){_QUOTED}(?=[{edge}]))*+[^"]*+')
        self._loose_cell = re.compile(
            rf'(?<![^{edge}])(?: *+({_QUOTED}) *+(?=[{edge}])|(?! *")([^{edge}"]*+"[^{edge}]*+))'
        )

    def blocks(self) -> Iterator[Block]:
        row = self.header_row + 1
        with open_text(self._path, self.label) as file:
            for _ in range(self._header_lines):
                file.readline()
            text = self._whole_rows(file, row)
            while True:
                frame = self._parse(text)
                yield Block(row, [Cells(trimmed(column)) for column in frame])
                row += frame.height
                if not (text := self._whole_rows(file, row)):
                    return

    def _whole_rows(self, file: TextIO, first_row: int) -> str:
        """The next rows, quoted strictly, since Polars loses its place at a stray quote."""
        text = ""
        while more := file.read(max(BLOCK_CHARACTERS, len(text))) + file.readline():
            text += more if more.endswith("\n") else more + "\n"
            if '"' not in text or self._well_quoted.fullmatch(text):
                return text
            strict = self._loose_cell.sub(_quote, text)
            if (end := self._good_length(strict)) == len(strict):
                return strict
            if re.compile(_QUOTED).match(strict, end):  # closed, so reading on will not help
                break
        if not text:
            return text
        good = strict[: self._good_length(strict)]
        rows = re.sub(_QUOTED, "", good).split("\n")
        raise InputError(
            f"{self.label}, row {first_row + len(rows) - 1}, "
            f"{self.column(rows[-1].count(self.separator))}: the quote that opens this cell does "
            'not close at its end. Close it, and write any quote inside as "".'
        )

    def _good_length(self, text: str) -> int:
        match = self._well_quoted.match(text)
        return match.end() if match else 0

    def _parse(self, text: str) -> pl.DataFrame:
        def read(width: int) -> pl.DataFrame:
            header = self.separator.join(map(str, range(width)))
            data = f"{header}\n{text}".encode()
            return pl.read_csv(data, separator=self.separator, infer_schema=False)

        try:
            return read(len(self.headings))
        except pl.exceptions.PolarsError:  # some row is longer, if only by empty cells
            lines = re.sub(_QUOTED, "", text).split("\n")
            return read(max(line.count(self.separator) for line in lines) + 1)

    def _check(self, batch: Batch) -> None:
        super()._check(batch)
        width = len(self.headings)
        extra = [
            (cells.values.is_not_null().arg_true()[0], place)
            for place, cells in enumerate(batch.columns[width:], width)
            if cells.values.count()
        ]
        if extra:
            index, place = min(extra)
            cure = ' For one column with decimal commas, give decimal=",".' if width == 1 else ""
            raise self.fault(
                batch.start + index,
                place,
                f"this row has more cells than the header's {width}. Put quotes around a cell "
                f"that holds {self.separator!r}, or add the missing heading.{cure}",
            )

    def row(self, index: int) -> str:
        """A spreadsheet's row, and an editor's line if a cell with line breaks sets them apart."""
        number = self.row_number(index)
        with open_text(self._path, self.label) as file:
            reader = _reader(file, self.separator)
            try:
                next(islice(reader, number - 2, None))
            except csv.Error:  # a cell is longer than the csv module allows
                return f"row {number}"
            line = reader.line_num + 1
        return f"row {number}" if line == number else f"row {number} (line {line})"


@contextmanager
def open_text(path: Path, label: str) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            if "\0" in file.read(4096):  # UTF-16 without its mark
                raise _not_utf8(label)
            file.seek(0)
            yield file
    except UnicodeDecodeError:
        raise _not_utf8(label) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{label} cannot be unpacked ({error}). Get a whole copy.") from None


def _not_utf8(label: str) -> InputError:
    return InputError(
        f'{label} is not UTF-8 text. Save it as UTF-8; in Excel, choose "CSV UTF-8" or xlsx.'
    )


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _quote(cell: re.Match[str]) -> str:
    return cell[1] or '"' + cell[2].replace('"', '""') + '"'
