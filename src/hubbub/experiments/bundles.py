"""A bundle: a zip file of results with their code and data. packing.py writes one.

Its index, `bundle.json`, has the SHA-256 of every other member. For each folder of results it says
where the author's working directory, the folders to import from, and each named file now lie.
"""

import json
import os
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from hubbub.core.errors import InputError
from hubbub.data.storage import file_hash

FORMAT, INDEX = 1, "bundle.json"


@dataclass
class Entry:
    """One folder of results. All paths are members' names, but for the keys of `files`."""

    results: str
    directory: str
    imports: list[str]
    files: dict[str, str]  # by the name that the manifest has


@dataclass
class Index:
    entries: list[Entry]
    sha256: dict[str, str]
    left_out: list[str]  # as secret
    masked: list[str]  # the members in which a secret was replaced


def is_bundle(path: str) -> bool:
    """Or one that has been unpacked. Any file counts, so that `unpack` can say what is wrong."""
    path = os.path.expanduser(path)
    return os.path.isfile(path) or os.path.isfile(os.path.join(path, INDEX))


def unpack(bundle: str, into: Path) -> Index:
    """Raises if it is none, or if anything in it would lie outside that folder."""
    source = Path(bundle).expanduser()
    try:
        if source.is_dir():
            index = _index(bundle, (source / INDEX).read_bytes())
            for name in (it for it in (*index.sha256, *index.left_out) if (source / it).is_file()):
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, into / name)
            return index
        with zipfile.ZipFile(source) as archive:
            index = _index(bundle, archive.read(INDEX))
            _check_names(bundle, archive.namelist())
            size = sum(each.file_size for each in archive.infolist())
            if size > shutil.disk_usage(into).free:
                raise InputError(
                    f"{bundle} unpacks to {size:,} bytes, and {into.parent} has no room for that. "
                    "Set TMPDIR to a folder that has."
                )
            for name in (it for it in archive.namelist() if it in index.sha256):
                try:
                    archive.extract(name, into)
                except (zipfile.BadZipFile, zlib.error, EOFError):
                    raise InputError(f"{name} in {bundle} is damaged. Get another copy.") from None
        return index
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"{bundle} is no bundle, or is cut short. Give a file that hubbub pack wrote, or a "
            "folder of results."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot unpack {bundle}: {error.strerror}.") from None


def altered(index: Index, home: Path) -> list[str]:
    """What is not as it was packed."""
    return [
        f"{name} {'has changed' if (home / name).is_file() else 'is missing'}"
        for name, hashed in index.sha256.items()
        if not ((home / name).is_file() and file_hash(home / name) == hashed)
    ]


def _index(bundle: str, text: bytes) -> Index:
    facts = json.loads(text)
    if facts.pop("format") > FORMAT:
        raise InputError(f"A newer hubbub wrote {bundle}. Upgrade hubbub to read it.")
    index = Index(**facts | {"entries": [Entry(**each) for each in facts["entries"]]})
    _check_names(bundle, [*index.sha256, *index.left_out])
    for each in index.entries:
        _check_names(bundle, [each.results, each.directory, *each.imports, *each.files.values()])
    return index


def _check_names(bundle: str, names: list[str]) -> None:
    for name in names:
        paths = PurePosixPath(name), PureWindowsPath(name)
        if any(path.anchor or ".." in path.parts for path in paths):
            raise InputError(
                f"{bundle} names {name!r}, which lies outside it. hubbub pack did not write that, "
                "so do not trust this bundle."
            )
