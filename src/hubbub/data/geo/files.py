"""Finds a file and its sidecars, and notes them as inputs: GDAL opens them unseen by Python."""

import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from hubbub.core.control import RUNNING
from hubbub.core.errors import InputError, need
from hubbub.data import reads, relocation

Foreign: TypeAlias = Any  # a geographic library, or one of its objects

_TEXT_GRIDS = (".asc", ".agr", ".grd", ".txt")
RASTERS = (".tif", ".tiff", *_TEXT_GRIDS, ".img", ".bil", ".flt", ".hgt", ".jp2", ".png")
_REMOTE = re.compile(r"(?i)[a-z][a-z0-9+]+:/|[/\\]vsi[a-z0-9_]+[/\\?]")  # pathlib drops a slash
_NEEDED = {".shp": (".shx", ".dbf")}
_SIDECARS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd",),
} | dict.fromkeys(RASTERS, (".prj", ".tfw", ".pgw", ".wld", ".hdr", "{}.aux.xml", "{}.msk"))


def library(name: str) -> Foreign:
    return need(name, "geo", "Working with maps")


def name_of(source: object) -> str:
    """The path as the user spelt it. Empty if the source is no path."""
    return os.fsdecode(source) if isinstance(source, (str, os.PathLike)) else ""


def local(name: str) -> str:
    if _REMOTE.match(name):
        raise InputError(f"{name:.200} is not a local file. Give the path of one on this machine.")
    return name


def opened(name: str) -> Path:
    """Where to read a file."""
    path = relocation.located(local(name))
    if not path.exists():
        raise InputError(f"Cannot read {name:.200}: there is no such file. {relocation.cure(path)}")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{name} is empty. Download or export it again.")
    if re.search(rb"<(VRTDataset|OGRVRTDataSource)", head(path)):
        raise InputError(
            f"{name} is a VRT, which only names other files, so a run could not record what it "
            "reads. Make one file of it, with gdal_translate or ogr2ogr."
        )
    stem, suffix = os.path.splitext(name)
    if suffix.lower() in _SIDECARS[".shp"]:
        raise InputError(f"{name} is only a part of a shapefile. Give {stem}.shp.")
    found = [name]
    for ending in _SIDECARS.get(suffix.lower(), ()):
        spellings = stem + ending.format(suffix), stem + ending.upper().format(suffix)
        if present := [each for each in spellings if relocation.located(each).is_file()]:
            found.append(present[0])
        elif ending in _NEEDED.get(suffix.lower(), ()):
            raise incomplete(name, spellings[0])
    note(found)
    return path.absolute()


def note(names: list[str]) -> None:
    if engine := RUNNING.get():
        for each in names:
            reads.use(engine, each)


def head(path: Path) -> bytes:
    """A file's first bytes. A folder has none, and a file that will not open is for its reader."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(1024)
    return b""


def for_pyogrio(address: str) -> str:
    if "!" in address and not address.startswith("/vsizip/"):
        raise InputError(
            f'The path {address} has a "!", which pyogrio takes for the end of an archive\'s name. '
            "Rename that file or folder."
        )
    return address


def incomplete(name: str, part: str) -> InputError:
    return InputError(
        f"{name} needs {part}, which is missing. A shapefile is several files: copy the .shp, "
        ".shx, .dbf and .prj together."
    )


def unreadable(name: str, kind: str, error: Exception, best: str) -> InputError:
    cause = str(error.__cause__ or error).partition("\n")[0].partition("; It might")[0]
    return InputError(
        f"Cannot read {name} as {kind} ({cause.rstrip('.'):.300}). It is damaged, or of another "
        f"kind: download it again, or export it as {best}."
    )


def warn(message: str) -> None:
    """Warn at the first line outside the readers and the spaces that call them."""
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
        ("hubbub.data.", "hubbub.space.")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
