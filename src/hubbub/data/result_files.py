"""The folder of a run's results: a manifest, and each table in one or more Parquet files.

Each is a *chunk*, which the stored formats call a part. A table's last chunk is written again as it
grows. The others are *sealed*: they never change, and are read only when their table is asked for.
The manifest has the checksum of each.

Several files cannot be replaced at once. So new ones are *staged* under names that hold their
checksums, then the manifest is replaced, and then they are moved into place. Wherever that is cut
short, each chunk that the manifest lists is in its place or is staged.
"""

import io
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from hubbub.core.columns import Json, frozen, plain
from hubbub.core.errors import InputError, StorageError
from hubbub.data.storage import Dump, Folder, reason

if TYPE_CHECKING:
    import polars as pl

FORMAT = 3
MANIFEST, CHECKPOINT, SWEEP = "manifest.json", "checkpoint.hubbub", "sweep.json"
_TABLE = re.compile(r"metrics|agents|messages|outside-calls|events-[^/\\:]+")
_FILE = (
    r"(metrics|agents|messages|outside-calls|events-[\w%\x80-\U0010ffff]+(~\d+)?)"
    r"(\.part\d+)?\.(parquet|csv)"
)
_OURS = re.compile(f"{_FILE}|{MANIFEST}|{CHECKPOINT}")
_STAGED = re.compile(rf"\.{_FILE}\.(?P<crc32>\d+)\.new")
_IDENTITY = ("model", "seed", "parameters", "schedule", "record", "record_every", "branches")
_CURE = "Make room, close any program that holds its files open, or choose another folder."

Lazy = Callable[[], "pl.DataFrame"]
Manifest = Json
Origin = type | list[str]  # a class of events, or from a folder its module and qualified name


def file_name(table: str, number: int, ending: str = "parquet") -> str:
    return f"{table}.part{number:05}.{ending}" if number else f"{table}.{ending}"


class CopiesError(StorageError):
    """The results were written, and only CSV copies are out of date."""


@dataclass(frozen=True)
class Chunk:
    table: str
    number: int
    size: int
    crc32: int
    source: Folder | bytes

    def staged(self, ending: str = "parquet") -> str:
        return f".{file_name(self.table, self.number, ending)}.{self.crc32}.new"

    def content(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        name = file_name(self.table, self.number)
        for place in (name, self.staged(), name):  # it may be moved meanwhile
            try:
                if zlib.crc32(content := self.source.read(place)) == self.crc32:
                    return content
                why = f"{name} has changed since it was written"
            except OSError as error:
                why = f"{name}: {reason(error)}"
        raise OSError(why)

    def read(self) -> bytes:
        try:
            return self.content()
        except OSError as error:
            raise _not_whole(self.source, str(error)) from None

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.read_parquet(self.read())

    def write(self, file: IO[bytes]) -> None:
        file.write(self.content())

    def write_csv(self, file: IO[bytes]) -> None:
        import polars as pl

        from hubbub.data.frames import for_spreadsheets

        file.write(for_spreadsheets(pl.read_parquet(self.content())).write_csv().encode())


def as_parquet(frame: "pl.DataFrame") -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def next_chunks(earlier: list[Chunk], frames: "dict[str, pl.DataFrame]") -> list[Chunk]:
    counts = Counter(chunk.table for chunk in earlier)
    made = {name: as_parquet(it) for name, it in frames.items() if it.height or not counts[name]}
    return [Chunk(name, counts[name], len(it), zlib.crc32(it), it) for name, it in made.items()]


def with_chunks(tables: dict[str, Lazy], chunks: list[Chunk]) -> dict[str, Lazy]:
    """Each table with its sealed chunks in front."""
    pieces = defaultdict(list)
    for name, piece in [*((chunk.table, chunk.frame) for chunk in chunks), *tables.items()]:
        pieces[name].append(piece)
    return {name: partial(_joined, name, each) for name, each in pieces.items()}


def _joined(table: str, pieces: list[Lazy]) -> "pl.DataFrame":
    from hubbub.data.frames import stacked, with_one_date

    frames = [piece() for piece in pieces]
    if table == "agents":  # a class with a `date` of its own may come late
        seconds = (each.columns[1] for each in frames)
        frames = with_one_date(frames, [None if name == "id" else name for name in seconds])
    return stacked(frames)


def files_in(folder: Folder) -> set[str]:
    return set(filter(_OURS.fullmatch, folder.sizes()))


def manifest_in(folder: Folder) -> Manifest | None:
    """None if there is none, and empty if it is not a run's."""
    if MANIFEST not in folder.sizes():
        return None
    with suppress(ValueError, TypeError):
        return dict(json.loads(folder.read(MANIFEST)))
    return {}


def identity(manifest: Manifest) -> str:
    """What tells one run's manifests from another's."""
    return json.dumps(plain(frozen([manifest.get(key) for key in _IDENTITY])))


def check_free(folder: Folder, overwrite: bool) -> None:
    """See that writing there is possible, and would lose nothing."""
    try:
        present = folder.sizes()
        folder.write({".partial": lambda file: None})
        folder.delete(".partial")
    except OSError as error:
        raise StorageError(
            f"Cannot write results to {folder}: {reason(error)}. Choose another folder."
        ) from None
    if SWEEP in present:
        raise InputError(f"{folder} already holds results, of a sweep. Choose another folder.")
    if any(map(_OURS.fullmatch, present)) and not overwrite:
        raise taken(folder)


def taken(folder: Folder) -> InputError:
    return InputError(
        f"{folder} already holds results. Choose another folder, or replace them with "
        "overwrite=True (--overwrite on the command line)."
    )


@contextmanager
def writing_to(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write results to {folder}: {reason(error)}. What was there is still whole. "
            f"{_CURE}"
        ) from None


class Update:
    """Brings a folder up to date. `stale` has another run's files, and loses each as it goes."""

    def __init__(self, folder: Folder, chunks: list[Chunk], csv: bool, stale: set[str]) -> None:
        self._folder, self._chunks, self._stale = folder, chunks, stale
        self._present = present = folder.sizes()
        self._csv = csv or present.keys() - stale >= {"metrics.csv", "agents.csv"}
        self._current = {MANIFEST}
        self._moves: dict[str, tuple[str, Dump]] = {}  # by the name that each is staged under
        for chunk in chunks:
            for ending in ("parquet", "csv") if self._csv else ("parquet",):
                name, staged = file_name(chunk.table, chunk.number, ending), chunk.staged(ending)
                self._current.add(name)
                is_there = chunk.source is folder and name in present and name not in stale
                is_there &= ending == "csv" or present.get(name) == chunk.size
                if staged in present or not is_there:
                    self._moves[staged] = name, chunk.write_csv if ending == "csv" else chunk.write

    def commit(
        self, manifest: Manifest, classes: Mapping[str, Origin], earlier: Manifest | None
    ) -> None:
        """The folder loads as it did until the last line has run, and then as the new results."""
        folder, tables = self._folder, defaultdict(list)
        for chunk in self._chunks:
            name = file_name(chunk.table, chunk.number)
            tables[chunk.table].append({"file": name, "bytes": chunk.size, "crc32": chunk.crc32})
        origins = {name: origin(cls) for name, cls in classes.items() if name in tables}
        own = {"format": FORMAT, "tables": tables, "event_classes": origins}
        text = json.dumps(plain(frozen(manifest | own)), indent=2)
        needed = set(re.findall(r"\d+", str((earlier or {}).get("tables"))))
        for name in self._present.keys() - self._moves.keys():
            if (match := _STAGED.fullmatch(name)) and match["crc32"] not in needed:
                folder.delete(name)  # of a write that failed
        folder.write({n: it for n, (_, it) in self._moves.items() if n not in self._present})
        if CHECKPOINT in self._stale:  # or it would be resumed among this run's tables
            folder.delete(CHECKPOINT)
            self._stale.remove(CHECKPOINT)
        folder.write({MANIFEST: lambda file: file.write(f"{text}\n".encode())})

    def finish(self) -> None:
        """Raises if a file cannot be replaced or deleted, after doing all the others."""
        folder, failures = self._folder, {}
        # Deleting comes first, as some systems take names that differ in case for one.
        outdated = filter(self._is_over, self._present)
        chores = {name: partial(folder.delete, name) for name in outdated}
        for staged, (name, dump) in self._moves.items():
            chores[name] = partial(folder.move, staged, name, dump)
        for name, chore in chores.items():
            try:
                chore()
                self._stale.discard(name)
            except OSError as error:
                failures[name] = reason(error)
        if failures:
            are_copies = all(name.endswith(".csv") for name in failures)
            raise (CopiesError if are_copies else StorageError)(
                f"Cannot write {', '.join(failures)} in {folder}: {next(iter(failures.values()))}. "
                f"Until then that is out of date, though hb.Results.load reads all rows. {_CURE}"
            )

    def _is_over(self, name: str) -> bool:
        if _STAGED.fullmatch(name):
            return name not in self._moves
        is_ours = name in self._stale or name.endswith((".parquet", *[".csv"] * self._csv))
        return is_ours and name not in self._current and bool(_OURS.fullmatch(name))


def origin(cls: Origin) -> list[str]:
    """A class's module and qualified name, which a folder has in its stead."""
    return [cls.__module__, cls.__qualname__] if isinstance(cls, type) else cls


def read(folder: Folder) -> tuple[Manifest, dict[str, Lazy]]:
    """The manifest and the tables, as of one write, though a run may be writing there."""
    text = None
    while True:
        try:
            text, tried = folder.read(MANIFEST), text
        except OSError as error:
            raise _not_whole(folder, f"{MANIFEST}: {reason(error)}") from None
        try:
            return _read(folder, text)
        except InputError:
            if text == tried:
                raise


def _read(folder: Folder, text: bytes) -> tuple[Manifest, dict[str, Lazy]]:
    import polars as pl

    name = MANIFEST
    try:
        manifest, sizes = json.loads(text), folder.sizes()
        if manifest["format"] > FORMAT:
            raise InputError(f"A newer hubbub wrote {folder}. Upgrade hubbub to read it.")
        if manifest["format"] == 1:
            _migrate_from_1(manifest)
        sealed, last = [], {}
        for table, chunks in manifest.pop("tables").items():
            for number, facts in enumerate(chunks if _TABLE.fullmatch(table) else ()):
                name = file_name(table, number)
                if "crc32" not in facts:  # a last chunk, before format 3
                    last[table] = pl.read_parquet(folder.read(name)).clone
                    continue
                chunk = Chunk(table, number, facts["bytes"], facts["crc32"], folder)
                if number == len(chunks) - 1:
                    last[table] = chunk.frame().clone
                elif chunk.size in (sizes.get(name), sizes.get(chunk.staged())):
                    sealed.append(chunk)
                else:
                    raise ValueError("it is missing or cut short")
        name, tables = MANIFEST, with_chunks(last, sealed)
        _ = manifest["model"], manifest["steps"], manifest["memory"]
        _ = tables["metrics"], tables["agents"]
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError):
        raise _not_whole(folder, f"{name} is not that of a run") from None
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise _not_whole(folder, f"{name}: {reason(error)}") from None
    return manifest, tables


def _migrate_from_1(manifest: Manifest) -> None:
    names = ["metrics", "agents", *(f"events-{name}" for name in manifest.pop("events"))]
    names += ["messages"] if manifest.get("trace_messages") else []
    manifest["tables"] = {name: [{}] for name in names}


def _not_whole(folder: object, why: str) -> InputError:
    return InputError(
        f"{folder} holds no whole results ({why}). Give a folder that save, out= or --out wrote."
    )
