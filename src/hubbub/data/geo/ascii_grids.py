"""Checks an ESRI ASCII grid: GDAL reads any word as 0, and takes no notice of where rows end."""

import re
from pathlib import Path

from hubbub.core.errors import InputError

_HEADING = re.compile(r"(?i)\s*(ncols|nrows|[xy]ll(corner|center)|cellsize|d[xy]|nodata_value)\s")
# GDAL takes a decimal comma, but no other spelling of NaN.
_NUMBER = r"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?|inf)|nan|NaN"
_NUMBERS = re.compile(rf"(?:\s*+(?:{_NUMBER})(?!\S))*+", re.ASCII)


def check_grid(path: Path, name: str, columns: int, rows: int) -> None:
    count = 0
    with path.open(encoding="latin-1") as file:
        for number, line in enumerate(file, 1):
            heading = None if count else _HEADING.match(line)
            text = line[heading.end() if heading else 0 :].rstrip("\x1a")  # DOS ends a file so
            if rest := _NUMBERS.sub("", text, count=1).split():
                raise InputError(
                    f"{name}, line {number:,}: {rest[0]!r:.60} is no number that GDAL can read. "
                    "Write a number such as -9999 where there is no data, and give it as the "
                    "header's NODATA_value."
                )
            count += 0 if heading else len(text.split())
    if count != columns * rows:
        raise InputError(
            f"{name} has {count:,} values, but ncols {columns} and nrows {rows} make "
            f"{columns * rows:,}. Correct the header or the rows, or export it again."
        )
