"""An experiment's folder.

`sweep.json` says what is being run. `runs.log` gains a line for each finished run: a CRC-32, a
JSON list and a JSON object, set off by tabs. A line that fails its checksum is a run not done.
"""

import json
import os
import re
import tempfile
import time
import warnings
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hubbub.core.errors import InputError, RunError, StorageError
from hubbub.data.reads import hashes_at
from hubbub.data.relocation import places
from hubbub.data.result_files import SWEEP, Manifest, as_parquet
from hubbub.data.retries import Retries
from hubbub.data.storage import Address, Dump, LocalFolder, check_may_write, reason
from hubbub.experiments.start import Snapshot
from hubbub.experiments.tasks import Outcome
from hubbub.replay.options import FILE

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2
MANIFEST, LOG, LOCK, START = SWEEP, "runs.log", ".lock", "start.hubbub"
CALIBRATION_TABLES = ("estimates", "trials", "fit", "uncertainty")
TABLES = ("runs", "metrics", "summary", "indices", *CALIBRATION_TABLES)
OBSERVED = "observed-copy.parquet"  # of a calibration's table
_TABLE_FILES = [f"{table}.{ending}" for table in TABLES for ending in ("parquet", "csv")]
SECONDS_BETWEEN_SYNCS = 1.0  # what a power cut can cost
_FILES = ("sources", "inputs", "calibration", "calls")  # the keys that name files
_KEYS = ("kind", "model", "seed", "replicates", "fixed", "points", "metrics", "identity")


def local_folder(out: Address) -> Path:
    if not isinstance(out, (str, os.PathLike)) or not os.fspath(out):
        raise InputError(f"out must be the path of a folder, not {out!r}.")
    if re.match(r"[A-Za-z][\w+]+:/", os.fspath(out)):  # a Path has lost one of the slashes
        raise InputError(
            f"An experiment needs a local folder, not the address {out}. Give a folder, and "
            "copy it there afterwards."
        )
    return Path(os.path.expanduser(out))


def files_in(folder: Path) -> list[str]:
    """Those that an experiment has written."""
    names = MANIFEST, LOG, START, OBSERVED, *_TABLE_FILES
    return [name for name in names if (folder / name).is_file()]


def store_of(folder: Address, manifest: Manifest) -> Path | None:
    """Where the answers of an experiment's outside calls are now."""
    from hubbub.replay.store import Store

    named = places(manifest["calls"], manifest["directory"]) if "calls" in manifest else []
    for path in filter(Path.is_file, [*named, local_folder(folder) / FILE]):
        with suppress(InputError):  # a file of the user's own may have that name
            Store(path, is_read_only=True).close()
            return path
    return None


def read_manifest(out: Address) -> Manifest | None:
    """None if no experiment has been begun there."""
    path = local_folder(out) / MANIFEST
    try:
        manifest: Manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(f"A newer hubbub wrote {path}. Upgrade hubbub to read it.")
        return manifest | {key: manifest[key] for key in _KEYS}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Choose another folder.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged, or hubbub did not write it. Restore it, or choose another folder."
        ) from None


def read_outcomes(out: Address) -> dict[int, Outcome]:
    """The runs that are whole. Of two lines for one run, the later counts."""
    path, outcomes = local_folder(out) / LOG, {}
    try:
        with path.open("rb") as log:
            for line in log:
                checksum, _, body = line.rstrip(b"\r\n").partition(b"\t")
                if body and checksum == b"%08x" % zlib.crc32(body):
                    head, _, series = body.partition(b"\t")
                    outcome = Outcome(*json.loads(head))._replace(series=series)
                    outcomes[outcome.run] = outcome
    except FileNotFoundError:
        pass
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return outcomes


class ExperimentFolder:
    """Holds a folder for one experiment until `close`. Raises if it is in use, or another's."""

    def __init__(self, out: Address, manifest: Manifest, start: Snapshot | None) -> None:
        from filelock import FileLock, Timeout

        check_may_write()
        self.path = path = local_folder(out)
        self._files, self._synced = LocalFolder(path), time.monotonic()
        self._unwritten: deque[bytes] = deque()  # lines of the log
        self._is_torn, self._has_added, self._retries = False, False, Retries()
        try:
            with ExitStack() as stack:
                path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path / LOCK, timeout=0))  # a killed holder lets go
                self.outcomes = read_outcomes(path)
                self.manifest = self._claim(manifest, start)
                self._files.discard_leftovers()
                self._log = stack.enter_context((path / LOG).open("a+b", buffering=0))
                if self._log.seek(0, os.SEEK_END):
                    self._log.seek(-1, os.SEEK_END)
                    self._is_torn = self._log.read(1) != b"\n"
                self._held = stack.pop_all()
        except Timeout:
            raise RunError(
                f"Another process is running an experiment in {path}. Wait for it, or choose "
                "another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {path}: {error.strerror}. Choose another folder."
            ) from None

    def _claim(self, manifest: Manifest, start: Snapshot | None) -> Manifest:
        earlier = read_manifest(self.path)
        copy: dict[str, Dump] = {START: lambda file: file.write(start.content)} if start else {}
        if earlier is None:
            for name in (LOG, "manifest.json", *copy, *_TABLE_FILES):
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} holds {name} but no {MANIFEST}, so it is in use for "
                        "something else. Choose another folder."
                    )
        elif self.outcomes:
            ours, theirs = manifest["identity"], earlier["identity"]
            changed = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
            if changed := changed or self._changed_inputs(earlier):
                raise InputError(
                    f"{self.path} holds a different {earlier['kind']}. What differs: "
                    f"{', '.join(changed)}. Undo that to resume it, or choose another folder."
                )
            if start and not (self.path / START).exists():
                self._files.write(copy)
            later = earlier | {"format": FORMAT}  # as the lines that its log is about to get
            if earlier.get("directory") == manifest["directory"]:
                # What has changed in these files does not bear on the runs, or they would differ.
                later |= {key: manifest[key] for key in _FILES if key in manifest}
            if later != earlier:
                self._files.write(_as_file(later))
            return later
        else:
            self._delete_tables("parquet", "csv")  # of an experiment that has no runs left
        manifest = {"format": FORMAT, **manifest}
        self._files.write(_as_file(manifest) | copy)
        return manifest

    def _changed_inputs(self, earlier: Manifest) -> list[str]:
        """Of the runs. What a script has read for them is in the identity."""
        found, in_checkpoint = [], earlier.get("start", {}).get("inputs", {})
        for name, was in files_read({}, self.outcomes.values()):
            now = {*hashes_at(places(name, earlier.get("directory")))}
            if now != {was} and (now or name not in in_checkpoint):  # which can do without it
                found.append(f"the file {name}")
        return list(dict.fromkeys(found))

    def keep(self, name: str, table: "pl.DataFrame") -> None:
        self._retries.final(partial(self._write, {name: partial(_write_parquet, table)}))

    def rewrite_manifest(self) -> None:
        with suppress(OSError):  # the earlier one is whole, and as good for resuming
            self._files.write(_as_file(self.manifest))

    def _delete_tables(self, *endings: str) -> None:
        for name in (f"{table}.{ending}" for table in TABLES for ending in endings):
            self._files.delete(name)

    def add(self, outcome: Outcome) -> None:
        """A line that cannot be written waits in memory for the next try."""
        if not self._has_added:
            self._has_added = True
            with suppress(OSError):  # they are out of date, and are written anew at the end
                self._delete_tables("parquet")
        head = outcome[: Outcome._fields.index("series")]
        body = json.dumps(head, separators=(",", ":")).encode() + b"\t" + outcome.series
        self._unwritten.append(b"%08x\t%s\n" % (zlib.crc32(body), body))
        self._retries.periodic(self._append)

    def _append(self) -> None:
        with self._writing():
            while self._unwritten:
                line = b"\n" * self._is_torn + self._unwritten[0]  # lest a torn line spoil this one
                self._is_torn = True
                while line:
                    line = line[self._log.write(line) :]
                self._is_torn = False
                self._unwritten.popleft()
            if time.monotonic() - self._synced > SECONDS_BETWEEN_SYNCS:
                os.fsync(self._log.fileno())
                self._synced = time.monotonic()

    def _finish_log(self) -> None:
        try:
            if self._unwritten:
                self._retries.final(self._append)
        except StorageError as error:
            raise RunError(f"{error} {self._rescue()}") from None
        finally:
            self._unwritten.clear()

    def _rescue(self) -> str:
        """Make a folder elsewhere that has the runs which this one would not take, too."""

        def write_log(file: IO[bytes]) -> None:
            file.writelines([self._files.read(LOG), b"\n", *self._unwritten])

        try:
            folder = Path(tempfile.mkdtemp(prefix="hubbub-sweep-"))
            try:
                LocalFolder(folder).write({LOG: write_log, **_as_file(self.manifest)})
            except OSError:
                folder.rmdir()
                raise
        except OSError:
            return "The runs saved so far are safe, and the same command does the others again."
        return f"All finished runs are in {folder} instead, where the experiment can resume."

    def write_tables(self, tables: dict[str, "pl.DataFrame"], csv: bool) -> None:
        """Each file is replaced whole or not at all. A CSV file that is there is kept current."""
        from hubbub.data.frames import for_spreadsheets

        self._finish_log()
        files: dict[str, Dump] = {
            f"{name}.parquet": partial(_write_parquet, table) for name, table in tables.items()
        }
        safe = "All runs are saved, and the same command writes the tables without repeating them."
        try:
            self._retries.final(partial(self._write, files))
        except StorageError as error:
            raise RunError(f"{error} {safe}") from None
        for name, table in tables.items():
            if csv or (self.path / f"{name}.csv").exists():
                copy: dict[str, Dump] = {f"{name}.csv": for_spreadsheets(table).write_csv}
                try:
                    self._retries.final(partial(self._write, copy))
                except StorageError as error:
                    warnings.warn(f"{name}.csv is out of date. {error} {safe}", stacklevel=2)

    def _write(self, files: dict[str, Dump]) -> None:
        import polars as pl

        with self._writing(pl.exceptions.PolarsError):
            self._files.write(files)

    def close(self) -> None:
        with self._held:
            try:
                self._finish_log()
            except RunError as error:  # something else has ended the experiment
                warnings.warn(str(error), stacklevel=2)
            with suppress(OSError):
                os.fsync(self._log.fileno())

    @contextmanager
    def _writing(self, *also: type[Exception]) -> Iterator[None]:
        failures: tuple[type[Exception], ...] = (OSError, *also)
        try:
            yield
        except failures as error:
            raise StorageError(
                f"Cannot write to {self.path}: {reason(error)}. Make room, or close any program "
                "that holds its files open."
            ) from None


def _as_file(manifest: Manifest) -> dict[str, Dump]:
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items()]
    return {MANIFEST: lambda file: file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())}


def _write_parquet(table: "pl.DataFrame", file: IO[bytes]) -> None:
    file.write(as_parquet(table))  # to Polars, a full disk is a "file out of specification"


def files_read(manifest: Manifest, outcomes: Iterable[Outcome]) -> list[tuple[str, str]]:
    """Each input's name and hash. A name comes twice if the file changed between two runs."""
    read = {pair for outcome in outcomes for pair in outcome.inputs.items()}
    return sorted(read.union(manifest.get("inputs", {}).items()))
