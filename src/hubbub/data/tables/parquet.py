"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.tables.in_memory import cells_of
from hubbub.data.tables.table import BATCH_ROWS, INDEX_ROWS, Batch, Table

_INDEX = "__index_level_0__"  # where pandas stores an index that has no name
_MOST_BATCHES = 32  # each may decode a whole group of rows, and a file can be a single group


class Parquet(Table):
    def __init__(self, path: Path, label: str) -> None:
        self.label = label
        with self._reading():
            scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self._size: int = scan.select(pl.len()).collect().item()
            self._scan = scan.drop(_INDEX, strict=False)
            if _INDEX in scan.collect_schema():
                self.index = cells_of(scan.select(_INDEX).head(INDEX_ROWS).collect().to_series())
            self.headings = [each.strip() for each in self._scan.collect_schema()]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.label} is no Parquet file ({cause}). Write it again."
            ) from None

    def batches(self) -> Iterator[Batch]:
        size = max(BATCH_ROWS, self._size // _MOST_BATCHES + 1)
        for start in range(0, self._size or 1, size):
            with self._reading():
                frame = self._scan.slice(start, size).collect()
            yield Batch(start, frame.height, list(map(cells_of, frame)))
