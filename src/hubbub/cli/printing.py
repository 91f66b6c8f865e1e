"""Prints what a command has found, as text or as JSON."""

import json
import math
from typing import TYPE_CHECKING

from hubbub.core.console import as_printed

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS = 60


def print_json(**facts: object) -> None:
    print(json.dumps(_for_json(facts), default=str))


def _for_json(value: object) -> object:
    """A table is a list of rows. JSON has no NaN or infinity."""
    if hasattr(value, "to_dicts"):
        value = value.to_dicts()
    if isinstance(value, dict):
        return {key: _for_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(title: str, table: "pl.DataFrame", out: str | None) -> None:
    print(title)
    rows = [list(map(_cell, row)) for row in (table.columns, *table.head(MAX_ROWS).rows())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if len(table) else ():
        print("".join(cell.rjust(width + 2) for cell, width in zip(row, widths, strict=True)))
    if len(table) > MAX_ROWS:
        print(f"  and {len(table) - MAX_ROWS:,} more rows, which --json or --out gives")
    if out:
        print(f"Saved in {out}")


def print_list(title: str, lines: list[str]) -> None:
    """Nothing, if there are none."""
    if lines:
        print(title, *map(escaped, lines), sep="\n  ")


def _cell(value: object) -> str:
    text = "-" if value is None else format(value, ".5g" if isinstance(value, float) else "")
    return as_printed(escaped(text))


def escaped(text: str) -> str:
    """With an escape for each character that would not show, such as a line break."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
