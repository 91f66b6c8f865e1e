"""Opens whatever was given as a table."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from hubbub.core.errors import InputError
from hubbub.data.reads import hash_of
from hubbub.data.relocation import cure, located
from hubbub.data.tables.delimited import Delimited
from hubbub.data.tables.in_memory import in_memory
from hubbub.data.tables.parquet import Parquet
from hubbub.data.tables.table import Table

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", ".edgelist")
_PARQUET, _XLSX = (".parquet", ".pq"), (".xlsx", ".xlsm")


def open_table(
    given: object,
    expected: Collection[str],
    sheet: str | None,
    decimal: str | None,
    read_text: Callable[[Path, str, Collection[str], str | None], Table] = Delimited,
) -> Table:
    """`expected` are headings by which to know the header, below any title."""
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal= takes "." or ",", not {decimal!r}.')
    label = os.fspath(given) if isinstance(given, (str, os.PathLike)) else None
    if sheet is not None and not (label and label.lower().endswith(_XLSX)):
        raise InputError("sheet= picks a sheet of an xlsx file, and this is none. Leave it out.")
    if label is None:
        return in_memory(given)
    path = Path(label)  # for the message
    try:
        digest = hash_of(path := located(label))
        if _is_text(path):
            table = read_text(path, label, expected, decimal)
        elif path.suffix.lower() in _XLSX:
            from hubbub.data.tables.workbook import Workbook  # loads fastexcel

            table = Workbook(path, label, expected, sheet)
        elif path.suffix.lower() in _PARQUET:
            table = Parquet(path, label)
        else:
            raise InputError(
                f"{label} does not end in .csv, .tsv, .txt, .parquet or .xlsx. Save it as one of "
                "those."
            )
    except OSError as error:
        raise InputError(f"Cannot read {label:.200}: {error.strerror}. {cure(path)}") from None
    table.file = {label: digest}
    return table


def _is_text(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    is_konect = name.startswith("out.") and not name.endswith((*_PARQUET, *_XLSX))
    return is_konect or name.endswith(_TEXT)
