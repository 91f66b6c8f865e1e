"""Tells text from what only stands in for it: a spreadsheet's errors, and words like NA."""

import polars as pl

from hubbub.core.missing import (
    DOUBTFUL_TEXTS,
    ERROR_CELL,
    MISSING_TEXTS,
    NOT_AVAILABLE,
    marks_among,
)
from hubbub.data.tables.table import Cells, Table


def without_errors(cells: Cells) -> pl.Series:
    """The cells as text, with #N/A as an empty one. Any other error raises BadCell."""
    text = cells.text()
    cells.refuse(text.str.contains(ERROR_CELL), "{} is a spreadsheet's error. Correct the cell.")
    is_gap = text.is_in(NOT_AVAILABLE).fill_null(False)
    return text.set(is_gap, None) if is_gap.any() else text


def without_missing(table: Table, column: int, text: pl.Series) -> pl.Series:
    """A whole column, with null for each word that says that a value is missing."""
    words = list(MISSING_TEXTS)
    if doubtful := text.filter(text.is_in(DOUBTFUL_TEXTS)).unique().to_list():
        others = text.filter(~text.is_in([*doubtful, *words])).unique().to_list()
        words += marks_among(doubtful, others, table.place(column))
    is_gap = text.is_in(words).fill_null(False)
    return text.set(is_gap, None) if is_gap.any() else text
