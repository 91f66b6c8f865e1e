"""CSV and TSV files. Polars parses them, after the csv module has tidied any loose quotes."""

import csv
import gzip
import io
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.tables.header import SEARCHED_ROWS, best_header, find_header
from hubbub.data.tables.sheet import Block, Sheet
from hubbub.data.tables.table import Batch, Cells, trimmed

if TYPE_CHECKING:
    from _csv import Reader

BLOCK_CHARACTERS = 2**21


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
        place = find_header(label, list(_reader(head, self.separator)), expected)
        reader = _reader(head, self.separator)
        self.headings = [cell.strip() for cell in next(islice(reader, place, None))]
        while not self.headings[-1]:
            self.headings.pop()
        self.header_row: int = place + 1
        self._header_lines = reader.line_num

    def blocks(self) -> Iterator[Block]:
        row = self.header_row + 1
        with open_text(self._path, self.label) as file:
            for _ in range(self._header_lines):
                file.readline()
            while text := file.read(BLOCK_CHARACTERS) + file.readline():
                text += "" if text.endswith("\n") else "\n"
                if '"' in text and not _is_strictly_quoted(text, self.separator):
                    text = self._requoted(text, file, row)
                frame = self._parse(text)
                yield row, [Cells(trimmed(column)) for column in frame]
                row += frame.height

    def _requoted(self, text: str, file: TextIO, first_row: int) -> str:
        """The rows that begin in `text`, quoted strictly. The last one may go on in `file`."""
        with _cells_of_any_length():
            with suppress(csv.Error):  # as a rule, no row needs a closer look
                return _written(_reader(io.StringIO(text), self.separator, True), self.separator)
            block, rows = io.StringIO(text), []
            for row, line in enumerate(block, first_row):
                lines, written = tee(chain([line], block, file))
                cells = next(reader := _reader(lines, self.separator))
                place = _misquoted(cells, "".join(islice(written, reader.line_num)))
                if place is not None:
                    raise InputError(
                        f"{self.label}, row {row}, {self.column(place)}: the quote that opens this "
                        "cell does not close at its end. Close it, and write any quote inside as "
                        '"".'
                    )
                rows.append(cells)
        return _written(rows, self.separator)

    def _parse(self, text: str) -> pl.DataFrame:
        def read(width: int) -> pl.DataFrame:
            header = self.separator.join(map(str, range(width)))
            data = f"{header}\n{text}".encode()
            return pl.read_csv(data, separator=self.separator, infer_schema=False)

        try:
            return read(len(self.headings))
        except pl.exceptions.PolarsError:  # some row is longer, if only by empty cells
            with _cells_of_any_length():
                return read(max(map(len, _reader(io.StringIO(text), self.separator))))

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
        with open_text(self._path, self.label) as file, _cells_of_any_length():
            reader = _reader(file, self.separator)
            next(islice(reader, number - 2, None))
            line = reader.line_num + 1
        return f"row {number}" if line == number else f"row {number} (line {line})"


@contextmanager
def open_text(path: Path, label: str) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            if "\0" in file.read(4096):  # UTF-16 without its mark
                raise UnicodeError
            file.seek(0)
            yield file
    except UnicodeError:
        raise InputError(
            f'{label} is not UTF-8 text. Save it as UTF-8; in Excel, choose "CSV UTF-8" or xlsx.'
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{label} cannot be unpacked ({error}). Get a whole copy.") from None


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _written(rows: Iterable[list[str]], separator: str) -> str:
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    """Lifts the csv module's limit, which is one for the whole process."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _is_strictly_quoted(text: str, separator: str) -> bool:
    """Whether each quote opens a cell, closes one or is doubled. Polars misreads any other."""
    codes = np.frombuffer(f"\n{text}".encode(), np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes[quotes[::2] - 1].tobytes() + codes[quotes[1::2] + 1].tobytes()
    return len(quotes) % 2 == 0 and not outside.translate(None, f'{separator}\n"'.encode())


def _misquoted(cells: list[str], written: str) -> int | None:
    """The first of a row's cells that was written with a quote at its start but not at its end.

    The csv module lets that pass. If it is told to be strict, it refuses a space after a quote too.
    """
    written, start = written.replace(" ", ""), 0
    for place, cell in enumerate(cells):
        cell = cell.replace(" ", "")
        if written.startswith('"', start):
            cell = '"' + cell.replace('"', '""') + '"'
            if not written.startswith(cell, start):
                return place
        start += len(cell) + 1
    return None
