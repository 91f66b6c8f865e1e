"""Moves a run's rows to a folder as it goes, so that memory stays flat."""

import time
import warnings
from dataclasses import replace

from hubbub.core.errors import InputError
from hubbub.core.names import GivenNames
from hubbub.data import result_files
from hubbub.data.collector import Collector
from hubbub.data.result_files import Chunk, CopiesError, Manifest, identity
from hubbub.data.results import date_facts, event_classes, tables_in_memory
from hubbub.data.retries import Retries
from hubbub.data.storage import Address, Folder, folder_at

VALUES_A_CHUNK = 1_000_000
SECONDS_BETWEEN_WRITES = 30.0  # what a run that is killed can lose


class Archive:
    def __init__(self, collector: Collector, names: GivenNames) -> None:
        self._collector, self._names = collector, names
        self.chunks: list[Chunk] = []  # in the folder, or in memory until it takes them
        self.folder: Folder | None = None
        self.resumable: Folder | None = None  # whose checkpoint this model is, unchanged
        self.csv = self.has_written = self._may_overwrite = False
        self.is_behind = False  # whether the folder lacks rows, as its latest write failed
        self._tried_at = 0.0
        self._identities: dict[str, set[str]] = {}  # by folder, those of this run's manifests
        self._stale: set[str] = set()  # the files of a run that this one replaces
        self._retries = Retries()

    def adopt(self, folder: Folder, seed: int) -> None:
        """Let a model go on in its checkpoint's folder, unless that holds another run."""
        found = result_files.manifest_in(folder)
        if found is None or found.get("seed") == seed:
            self.resumable = folder
            self._identities[folder.address] = {identity(found or {})}

    def open(self, address: Address | None, overwrite: bool, csv: bool) -> None:
        """With no address, rows go on to where they went before."""
        if address is None:
            if csv and not self.folder:
                raise InputError("CSV files need a folder. Give out= as well.")
            self.csv |= bool(csv)
            return
        folder = folder_at(address)
        if self.folder and self.folder.address == folder.address:
            self.csv, self._may_overwrite = self.csv or csv, self._may_overwrite or overwrite
        elif self.resumable and self.resumable.address == folder.address:
            self.folder, self.csv, self.has_written = self.resumable, self.csv or csv, True
            self._may_overwrite, self._stale = overwrite, set()
        else:
            result_files.check_free(folder, overwrite)
            self.folder, self.csv, self.has_written = folder, csv, False
            self._may_overwrite, self._stale = overwrite, set()
        folder.discard_leftovers()
        self._tried_at = time.monotonic()

    def is_due(self) -> bool:
        is_late = time.monotonic() - self._tried_at > SECONDS_BETWEEN_WRITES
        return is_late or self._collector.size() >= VALUES_A_CHUNK

    def write(self, manifest: Manifest, is_final: bool) -> None:
        """Rows that cannot be written stay in memory. Only the final write then raises."""
        collector = self._collector
        manifest = manifest | date_facts(collector)
        last = {name: table() for name, table in tables_in_memory(collector, self._names).items()}
        if collector.off_beat is None and collector.size() >= VALUES_A_CHUNK:
            filled = {name: last.pop(name) for name in list(last) if last[name].height}
            self.chunks = self.chunks + result_files.next_chunks(self.chunks, filled)
            collector.forget_rows()
        unsealed = result_files.next_chunks(self.chunks, last)
        try:
            attempt = self._retries.final if is_final else self._retries.periodic
            attempt(lambda: self._write(manifest, unsealed))
        except CopiesError as error:
            warnings.warn(str(error), stacklevel=5)
        finally:
            self._tried_at = time.monotonic()

    def _write(self, manifest: Manifest, unsealed: list[Chunk]) -> None:
        folder, self.is_behind = self.folder, True
        assert folder
        with result_files.writing_to(folder):
            found = result_files.manifest_in(folder)
            own = self._identities.setdefault(folder.address, set())
            is_foreign = found is not None and identity(found) not in own
            if self._may_overwrite and (is_foreign or not self.has_written):
                self._stale = result_files.files_in(folder)
            elif is_foreign:
                raise result_files.taken(folder)
            own.add(identity(manifest))  # now, as a write that reports failure may have happened
            chunks, classes = self.chunks + unsealed, event_classes(self._collector)
            update = result_files.Update(folder, chunks, self.csv, self._stale)
            update.commit(manifest, classes, found)
        self.chunks = [replace(chunk, source=folder) for chunk in self.chunks]
        self.has_written, self._may_overwrite, self.is_behind = True, False, False
        update.finish()
