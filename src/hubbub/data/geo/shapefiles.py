"""Finds the shapefiles at a path, and checks that one is whole: GDAL reads what there is of it."""

import os
import struct
import zipfile
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hubbub.core.errors import InputError
from hubbub.data.geo.files import incomplete


class Shapefile(NamedTuple):
    address: str  # as GDAL takes it
    folder: Traversable
    name: str


def shapefiles_at(path: Path) -> dict[str, Shapefile]:
    """By layer name. GDAL itself finds a zipped one only at the top of the archive."""
    root: Traversable
    if path.is_dir():
        root, prefix, members = path, str(path), sorted(os.listdir(path))
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.namelist())
        root, prefix = zipfile.Path(path), f"/vsizip/{path.as_posix()}"
    else:
        root, prefix, members = path.parent, str(path.parent), [path.name]
    found = [
        each
        for each in map(PurePosixPath, members)
        if each.suffix.lower() == ".shp" and not each.name.startswith(".")
    ]
    stems = [each.stem for each in found]
    return {
        it.stem if stems.count(it.stem) == 1 else str(it.with_suffix("")): Shapefile(
            f"{prefix}/{it}", root.joinpath(*it.parts[:-1]), it.name
        )
        for it in found
    }


def check_whole(shapefile: Shapefile, label: str) -> None:
    stem, heads, sizes = shapefile.name[:-4], {}, {}
    for ending in (".shp", ".shx", ".dbf"):
        spellings = (shapefile.folder / (stem + it) for it in (ending, ending.upper()))
        if not (part := next((it for it in spellings if it.is_file()), None)):
            raise incomplete(label, stem + ending)
        with part.open("rb") as file:
            heads[ending], sizes[ending] = file.read(32).ljust(32, b"\xff"), file.seek(0, 2)
    rows, start, width = struct.unpack_from("<IHH", heads[".dbf"], 4)
    stated = {it: 2 * int.from_bytes(heads[it][24:28]) for it in (".shp", ".shx")}
    for ending, size in (stated | {".dbf": start + rows * width}).items():
        if sizes[ending] < size:
            fault = "is shorter than its header says" if sizes[ending] else "is empty"
            raise InputError(f"{label}: {stem}{ending} {fault}. Download or export it again.")
    if rows != (shapes := (stated[".shx"] - 100) // 8):
        raise InputError(
            f"{label} has {shapes:,} shapes, but {stem}.dbf has rows for {rows:,}. Copy all the "
            "parts of one shapefile together, or export it again."
        )
