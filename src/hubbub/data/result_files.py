"""The folder of a run's results: a manifest, and each table in one or more Parquet parts.

A table's last part is written again as it grows. The others are *sealed*: they never change, the
manifest has their checksums, and they are read only when their table is asked for.
"""

import io
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from hubbub.core.columns import frozen, plain
from hubbub.core.errors import InputError, StorageError
from hubbub.data.storage import Folder, Writer, reason

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2
MANIFEST, CHECKPOINT = "manifest.json", "checkpoint.hubbub"
_TABLE = re.compile(r"metrics|agents|messages|events-\w+")
_OURS = re.compile(rf"({_TABLE.pattern})(\.part\d+)?\.(parquet|csv)|{MANIFEST}|{CHECKPOINT}")

Lazy = Callable[[], "pl.DataFrame"]


def file_name(table: str, number: int, ending: str = "parquet") -> str:
    return f"{table}.part{number:05}.{ending}" if number else f"{table}.{ending}"


@dataclass(frozen=True)
class Part:
    table: str
    number: int
    size: int
    crc32: int
    source: Folder | bytes

    def read(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        name = file_name(self.table, self.number)
        try:
            content = self.source.read(name)
        except OSError as error:
            raise _not_whole(self.source, f"{name}: {reason(error)}") from None
        if zlib.crc32(content) != self.crc32:
            raise _not_whole(self.source, f"{name} has changed since it was written")
        return content

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.read_parquet(self.read())


def as_parquet(frame: "pl.DataFrame") -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def with_parts(tables: dict[str, Lazy], parts: list[Part]) -> dict[str, Lazy]:
    """Each table with its sealed parts in front."""
    pieces: dict[str, list[Lazy]] = {}
    for name, piece in [*((part.table, part.frame) for part in parts), *tables.items()]:
        pieces.setdefault(name, []).append(piece)
    return {name: partial(_joined, each) for name, each in pieces.items()}


def _joined(pieces: list[Lazy]) -> "pl.DataFrame":
    from hubbub.data.frames import stacked

    return stacked([piece() for piece in pieces])


def check_free(folder: Folder, overwrite: bool, signs: re.Pattern[str] = _OURS) -> None:
    """See that writing there is possible, and would lose nothing."""
    try:
        is_taken = any(map(signs.fullmatch, folder.sizes()))
        folder.write({".partial": lambda file: None})
        folder.delete(".partial")
    except OSError as error:
        raise StorageError(
            f"Cannot write results to {folder}: {reason(error)}. Choose another folder."
        ) from None
    if is_taken and not overwrite:
        raise InputError(
            f"{folder} already holds results. Choose another folder, or replace them with "
            "overwrite=True (--overwrite on the command line)."
        )


def check_still_free(folder: Folder) -> None:
    """Another run may have written there since `check_free`. So may the model, which is fine."""
    check_free(folder, False, re.compile(MANIFEST))


def write(
    folder: Folder,
    manifest: dict[str, Any],
    sealed: list[Part],
    last: "dict[str, pl.DataFrame]",
    csv: bool,
    continues: bool = False,
) -> None:
    """Bring a folder up to date. If this fails, what it held is still whole.

    A run that `continues` there keeps its checkpoint, and its CSV files current.
    """
    try:
        _write(folder, manifest, sealed, last, csv, continues)
    except OSError as error:
        raise StorageError(
            f"Cannot write results to {folder}: {reason(error)}. What was there is still whole. "
            "Make room or choose another folder, and try again."
        ) from None


def _write(
    folder: Folder,
    manifest: dict[str, Any],
    sealed: list[Part],
    last: "dict[str, pl.DataFrame]",
    csv: bool,
    continues: bool,
) -> None:
    present = folder.sizes()
    csv = csv or (continues and present.keys() >= {"metrics.csv", "agents.csv"})
    files: dict[str, Writer] = {}
    tables: dict[str, list[dict[str, Any]]] = {}

    def add(table: str, content: Callable[[], bytes], is_there: bool = False, **facts: int) -> None:
        number = len(tables.setdefault(table, []))
        tables[table].append({"file": file_name(table, number), **facts})
        if not is_there:
            files[file_name(table, number)] = lambda file: file.write(content())
        if csv and not (is_there and file_name(table, number, "csv") in present):
            files[file_name(table, number, "csv")] = partial(_write_csv, content)

    for part in sealed:
        add(part.table, part.read, part.source is folder, bytes=part.size, crc32=part.crc32)
    for table, frame in last.items():
        if frame.height or table not in tables:
            add(table, partial(as_parquet, frame))
    text = json.dumps(plain(frozen({**manifest, "format": FORMAT, "tables": tables})), indent=2)
    files[MANIFEST] = lambda file: file.write(f"{text}\n".encode())
    current = {MANIFEST, *[CHECKPOINT] * continues}
    for table, parts in tables.items():
        endings = ("parquet", "csv") if csv else ("parquet",)
        current.update(file_name(table, n, end) for n in range(len(parts)) for end in endings)
    folder.write(files)
    for name in present:
        is_users = continues and not csv and name.endswith(".csv")
        if _OURS.fullmatch(name) and name not in current and not is_users:
            folder.delete(name)


def _write_csv(content: Callable[[], bytes], file: IO[bytes]) -> None:
    import polars as pl

    from hubbub.data.frames import for_spreadsheets

    file.write(for_spreadsheets(pl.read_parquet(content())).write_csv().encode())


def read(folder: Folder) -> tuple[dict[str, Any], dict[str, Lazy]]:
    """The manifest and the tables."""
    import polars as pl

    name = MANIFEST
    try:
        manifest, sizes = json.loads(folder.read(MANIFEST)), folder.sizes()
        if manifest["format"] > FORMAT:
            raise InputError(f"A newer hubbub wrote {folder}. Upgrade hubbub to read it.")
        if manifest["format"] == 1:
            _migrate_from_1(manifest)
        sealed, last = [], {}
        for table, parts in manifest.pop("tables").items():
            for number, part in enumerate(parts if _TABLE.fullmatch(table) else ()):
                name = file_name(table, number)
                if "crc32" not in part:
                    last[table] = pl.read_parquet(folder.read(name)).clone
                elif sizes.get(name) == part["bytes"]:
                    sealed.append(Part(table, number, part["bytes"], part["crc32"], folder))
                else:
                    raise ValueError("it is missing or cut short")
        name, tables = MANIFEST, with_parts(last, sealed)
        _ = manifest["model"], manifest["steps"], manifest["memory"]
        _ = tables["metrics"], tables["agents"]
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError):
        raise _not_whole(folder, f"{name} is not that of a run") from None
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise _not_whole(folder, f"{name}: {reason(error)}") from None
    return manifest, tables


def _migrate_from_1(manifest: dict[str, Any]) -> None:
    names = ["metrics", "agents", *(f"events-{name}" for name in manifest.pop("events"))]
    names += ["messages"] if manifest.get("trace_messages") else []
    manifest["tables"] = {name: [{}] for name in names}


def _not_whole(folder: Folder, why: str) -> InputError:
    return InputError(
        f"{folder} holds no whole results ({why}). Give a folder that save, out= or --out wrote."
    )
