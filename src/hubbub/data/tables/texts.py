"""Tells text from what only stands in for it: a spreadsheet's errors, and words like NA."""

import warnings

import polars as pl

from hubbub.core.missing import MISSING_TEXTS, are_codes
from hubbub.data.tables.table import Cells, Table

# Excel's in the commoner languages, Google's, LibreOffice's, and the one that `workbook` makes.
_NOT_AVAILABLE = ["#N/A", "#NV", "#N/D", "#N/B"]
_ERROR = (
    r"^(#¡?(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR|WERT"
    r"|BEZUG|ZAHL|VALEUR|NOMBRE|VALOR|VALORE|RIF|WAARDE|VERW|UNCALCULATED)!"
    r"|#¿?(NAME|NOM|NOMBRE|NOME|NAAM)\?|#GETTING_DATA|Err:5[0-9]{2})$"
)


def without_errors(cells: Cells) -> pl.Series:
    """The cells as text, with #N/A as an empty one. Any other error raises BadCell."""
    text = cells.text()
    cells.refuse(text.str.contains(_ERROR), "{} is a spreadsheet's error. Correct the cell.")
    is_gap = text.is_in(_NOT_AVAILABLE).fill_null(False)
    return text.set(is_gap, None) if is_gap.any() else text


def without_missing(table: Table, column: int, text: pl.Series) -> pl.Series:
    """A whole column, with null for each word that says that a value is missing."""
    words = list(MISSING_TEXTS)
    if (text == "NA").any():
        others = text.filter(~text.is_in(["NA", *words])).unique()
        if len(others) and are_codes(others):
            warnings.warn(
                f"{table.label}, {table.column(column)}: 'NA' is read as a code like the others. "
                "If it marks a missing value, empty those cells.",
                stacklevel=2,
            )
        else:
            words.append("NA")
    is_gap = text.is_in(words).fill_null(False)
    return text.set(is_gap, None) if is_gap.any() else text
