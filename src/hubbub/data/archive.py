"""Moves a run's rows to a folder as it goes, so that memory stays flat."""

import time
import zlib
from dataclasses import replace
from typing import Any

from hubbub.core.errors import InputError
from hubbub.core.names import GivenNames
from hubbub.data import result_files
from hubbub.data.collector import Collector
from hubbub.data.result_files import Part, as_parquet
from hubbub.data.results import tables_in_memory
from hubbub.data.storage import Address, Folder, folder_at

VALUES_A_PART = 1_000_000
SECONDS_BETWEEN_WRITES = 30.0  # what a run that is killed can lose


class Archive:
    def __init__(self, collector: Collector, names: GivenNames) -> None:
        self._collector, self._names = collector, names
        self.parts: list[Part] = []
        self.folder: Folder | None = None
        self.resumable: Folder | None = None  # whose checkpoint this model is, unchanged
        self.csv = self.has_written = self._may_overwrite = False
        self._written_at = 0.0

    def open(self, address: Address | None, overwrite: bool, csv: bool) -> None:
        """With no address, rows go on to where they went before."""
        if address is None:
            if csv and not self.folder:
                raise InputError("CSV files need a folder. Give out= as well.")
            self.csv |= bool(csv)
            return
        folder = folder_at(address)
        for own in (self.folder, self.resumable):
            if own and own.address == folder.address:
                self.folder, self.csv, self.has_written = own, self.csv or csv, True
                break
        else:
            result_files.check_free(folder, overwrite)
            self.folder, self.csv, self.has_written = folder, csv, False
            self._may_overwrite = overwrite
        folder.discard_leftovers()
        self._written_at = time.monotonic()

    def is_due(self) -> bool:
        is_late = time.monotonic() - self._written_at > SECONDS_BETWEEN_WRITES
        return is_late or self._collector.size() >= VALUES_A_PART

    def write(self, manifest: dict[str, Any]) -> None:
        """If this fails, the rows are still in memory."""
        assert self.folder
        if not (self.has_written or self._may_overwrite):
            result_files.check_still_free(self.folder)
        collector, parts = self._collector, list(self.parts)
        last = {name: table() for name, table in tables_in_memory(collector, self._names).items()}
        seals = collector.off_beat is None and collector.size() >= VALUES_A_PART
        for name in [name for name, frame in last.items() if seals and frame.height]:
            content, number = as_parquet(last.pop(name)), sum(p.table == name for p in parts)
            parts.append(Part(name, number, len(content), zlib.crc32(content), content))
        continues = self.has_written or not self._may_overwrite
        result_files.write(self.folder, manifest, parts, last, self.csv, continues)
        self.parts = [replace(part, source=self.folder) for part in parts]
        self.has_written, self._written_at = True, time.monotonic()
        if seals:
            collector.forget_rows()
