"""Reads numbers, with a decimal point or a decimal comma, and never guesses which."""

from collections.abc import Iterable

import polars as pl

from hubbub.data.tables.table import Cells, Table

EXACT = 2**53  # floats hold every int up to here
_OTHER = {".": ",", ",": "."}
_WORD = {".": "point", ",": "comma"}
_GAP = "[ \u00a0\u202f\u2009'\u2019]"
_AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _notation(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(([{_OTHER[mark]}][0-9]{{3}})+|({_GAP}[0-9]{{3}})+)"
    plain = f"([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    return f"^[-+]?({plain}|{grouped}([{mark}][0-9]*)?|(?i:inf|infinity))$"


class Numbers:
    """The numbers of one table. A cell like 1,234 is read as the table's other numbers are."""

    def __init__(self, table: Table, columns: Iterable[int], decimal: str | None) -> None:
        self._table, self._decimal = table, decimal
        self._columns = list(columns)
        self._marks: dict[int, set[str]] = {}  # those that each column has been seen to use
        self._has_surveyed = False

    def floats(self, cells: Cells, column: int) -> pl.Series:
        if cells.values.dtype.is_numeric():
            return cells.values.cast(pl.Float64)
        has_points = self._decimal == "." or self._marks.get(column) == {"."}
        if has_points and cells.values.dtype == pl.String:  # the usual case, without the patterns
            numbers = cells.values.cast(pl.Float64, strict=False)
            if numbers.is_finite().sum() == len(numbers):
                return numbers
        text = self._plain(cells, column)
        numbers = text.cast(pl.Float64)
        if (infinite := numbers.is_infinite()).any():
            cells.refuse(infinite & text.str.contains("[0-9]"), "{} is too large for a float.")
        return numbers

    def ints(self, cells: Cells, column: int) -> pl.Series:
        values = cells.values
        if values.dtype.is_float():
            numbers, rough = None, values.cast(pl.Float64)
        else:
            text = cells.text() if values.dtype.is_decimal() else values
            is_countable = text.dtype == pl.String or text.dtype.is_integer()
            numbers = text.cast(pl.Int64, strict=False) if is_countable else None
            if numbers is not None and numbers.null_count() == values.null_count():
                return numbers
            text = cells.text() if values.dtype.is_numeric() else self._plain(cells, column)
            numbers = text.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
            rough = text.cast(pl.Float64).set(numbers.is_not_null(), None)
        cells.refuse(
            rough != rough.floor(),
            "{} is not a whole number. Round it, or declare the field as float.",
        )
        cells.refuse(
            rough.abs() >= EXACT,
            "{} is too large to be read exactly. Write out its digits, which must fit in 64 bits, "
            "or declare the field as float or str.",
        )
        whole = rough.cast(pl.Int64)
        return whole if numbers is None else numbers.fill_null(whole)

    def _plain(self, cells: Cells, column: int) -> pl.Series:
        """The cells as Python would spell them."""
        typed = _typed(cells)
        mark = self._decimal or self._mark(cells, typed, column)
        cure = "Correct the cell, leaving out any unit or symbol."
        if self._decimal:
            cure = f"With decimal={mark!r}, numbers look like 1234{mark}5. {cure}"
        cells.refuse(~typed.str.contains(_notation(mark)), f"{{}} is not a number. {cure}")
        plain = without_grouping(typed, mark)
        if cells.is_number is None:
            return plain
        plain = plain.fill_null(cells.values)
        unfit = plain.cast(pl.Float64, strict=False).is_null() & plain.is_not_null()
        cells.refuse(unfit, f"{{}} is not a number. {cure}")
        return plain

    def _mark(self, cells: Cells, typed: pl.Series, column: int) -> str:
        marks = self._marks.setdefault(column, set())
        shown = _evidence(typed)
        for mark in sorted(shown, key=lambda mark: shown[mark].arg_true()[0]):
            if marks == {_OTHER[mark]} or (len(marks) > 1 and mark == ","):
                cells.refuse(
                    shown[mark],
                    f"{{}} needs a decimal {_WORD[mark]}, but other numbers in this column need a "
                    f"decimal {_WORD[_OTHER[mark]]}. Write them all in one way.",
                )
            marks.add(mark)
        if len(marks) == 1:
            return next(iter(marks))
        ambiguous = typed.str.contains(_AMBIGUOUS)
        if not ambiguous.any():
            return "."
        self._survey()
        if len(found := marks or set().union(*self._marks.values())) == 1:
            return next(iter(found))
        if self._table.separator in (",", " "):  # as programs write it, where a point is a point
            ambiguous &= typed.str.contains(",", literal=True)
        cells.refuse(
            ambiguous,
            "{} is ambiguous, as its mark could set off decimals or thousands. Say which is the "
            'decimal mark, with decimal="." or decimal=",".',
        )
        return "."

    def _survey(self) -> None:
        if not self._has_surveyed:
            self._has_surveyed = True
            for batch in self._table.batches():
                for column in self._columns:
                    if (cells := batch.columns[column]).values.dtype == pl.String:
                        self._marks.setdefault(column, set()).update(_evidence(_typed(cells)))


def without_grouping(text: pl.Series, mark: str) -> pl.Series:
    """Numbers that have `mark` for their decimals, as Python would spell them."""
    plain = text.str.replace_all(f"{_GAP}|[{_OTHER[mark]}]", "")
    return plain.str.replace(",", ".", literal=True) if mark == "," else plain


def _typed(cells: Cells) -> pl.Series:
    """The cells that are text, and so could be in either notation."""
    text = cells.text().str.replace("\u2212", "-", literal=True)
    return text if cells.is_number is None else text.set(cells.is_number, None)


def _evidence(text: pl.Series) -> dict[str, pl.Series]:
    """For each decimal mark that some cells can only be read with, those cells."""
    point, comma = (text.str.contains(_notation(mark)) for mark in ".,")
    only = {".": point & ~comma, ",": comma & ~point}
    return {mark: cells for mark, cells in only.items() if cells.any()}
