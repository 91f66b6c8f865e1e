"""Gathers results, and the code and data that their manifests name, into a bundle."""

import hashlib
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import packages_distributions
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import polars as pl

from hubbub.core.errors import InputError, StorageError
from hubbub.core.libraries import comes_installed
from hubbub.data import result_files
from hubbub.data.reads import hash_of, visible_files
from hubbub.data.relocation import cure, places
from hubbub.data.result_files import Manifest
from hubbub.data.results import Results
from hubbub.data.secrets import is_secret_file, masked, secrets_in
from hubbub.data.storage import LocalFolder, reason
from hubbub.experiments import storage
from hubbub.experiments.bundles import FORMAT, INDEX, Entry, Index
from hubbub.experiments.changes import sources_of
from hubbub.experiments.experiment import replicate_seed
from hubbub.experiments.search import RESAMPLES
from hubbub.replay.options import FILE
from hubbub.replay.store import Store
from hubbub.simulation.sources import import_root

MOST_SEARCHED = 2**25  # bytes of a file, for secrets
_QUOTING = (".py", ".json", ".ipynb")
_HASHES = ("identity", "inputs", "sources")  # the keys of a manifest that could pass for secrets
_README = """This bundle holds results of the simulation framework hubbub, with their code and data.

results/           the tables, as Parquet files, and a manifest of how each was made
files/             the code and data, laid out as the author had them
requirements.txt   the libraries, in the versions that were used

To repeat the runs and compare, install hubbub and those libraries, and run this on the zip file
or on its unpacked folder. It runs the code in files/, so read that first.

    hubbub verify BUNDLE
"""


class Member(NamedTuple):
    name: str
    content: Path | bytes
    note: str = ""

    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size


class _Study:
    """A folder of results, and where each file that it names is."""

    def __init__(self, given: str) -> None:
        self.folder = folder = storage.local_folder(given)
        if (manifest := storage.read_manifest(folder)) is not None:
            inputs = storage.files_read(manifest, storage.read_outcomes(folder).values())
            self.own, self.store = storage.files_in(folder), storage.store_of(folder, manifest)
        else:
            manifest, self.store = Results.load(folder).manifest, None  # its table has the answers
            inputs = [*manifest.get("inputs", {}).items()]
            self.own = sorted(result_files.files_in(LocalFolder(folder)))
        if "cluster_seed" in manifest:
            raise InputError(
                f"{given} is of a cluster, which verify cannot repeat. Zip it by hand."
            )
        if "directory" not in manifest:
            raise InputError(
                f"{given} is from a version of hubbub that did not list all the code and data of "
                "a run. Make it again, in a new folder."
            )
        self.manifest: Manifest = manifest
        self.directory, sources = Path(manifest["directory"]), manifest["sources"]
        if manifest["module"] not in sources:
            raise InputError(
                f"{manifest['model']} was in no file. Put it in one, and run it again."
            )
        # A name with no folder is that of a bundled model, or of a notebook.
        code = [each for each in sources_of(manifest) if os.path.dirname(each[0])]
        named = (each for each in (*code, *inputs) if not comes_installed(each[0]))
        self.files = {name: self._find(name, hashed) for name, hashed in named}
        self.imports = [self.directory] + [
            import_root(module, each, self.place(name))
            for module, each in sources.items()
            if (name := each["file"]) in self.files
        ]

    def place(self, name: str) -> Path:
        """Where a file was."""
        return Path(os.path.normpath(self.directory / os.path.expanduser(name)))

    def _find(self, name: str, hashed: str) -> Path | None:
        """None for a secret one, which may well have changed."""
        found = [*places(name, str(self.directory)), *filter(Path.exists, [self.place(name)])]
        if same := next((each for each in found if hash_of(each) == hashed), None):
            return same
        if is_secret_file(name):
            return None
        raise InputError(
            f"{name} {'has changed' if found else 'has gone'} since {self.folder} was made, so a "
            "bundle would not hold what gave those results. Restore it, or repeat the call that "
            "made them."
        )


class Bundle:
    """Making one finds and checks all that goes in. `not_secret` are files to take as they are."""

    def __init__(self, folders: list[str], extras: list[str], not_secret: list[str]) -> None:
        studies = [_Study(each) for each in dict.fromkeys(folders)]
        self._trusted = [Path(each).expanduser().resolve() for each in not_secret]
        self._secrets: set[str] = set()
        self._aside = tempfile.TemporaryDirectory()  # which lasts as long as this does
        self.members: list[Member] = []
        self.index = Index([], {}, [], [])
        files = {Path(os.path.abspath(it)): it for each in extras for it in _added(each)}
        found = {it.place(name): file for it in studies for name, file in it.files.items()}
        folders_used = [folder for it in studies for folder in it.imports]
        parts = [it.parts for it in (*folders_used, *(each.parent for each in files | found))]
        self._depth = len([*takewhile(lambda it: len({*it}) == 1, zip(*parts, strict=False))])
        for place, file in sorted((files | found).items()):
            if not (file and file.is_dir()):
                self._add_file(self._name(place), file)
        for study in studies:
            self._add_results(study)
        self.members.append(Member("requirements.txt", _requirements(studies).encode()))
        self.members.append(Member("README.txt", _README.encode()))

    def _name(self, place: Path) -> str:
        steps = (each.strip(":\\/") for each in place.parts[self._depth :])  # a drive is a folder
        return str(PurePosixPath("files", *steps))

    def _is_trusted(self, file: Path) -> bool:
        return any(file.resolve().is_relative_to(each) for each in self._trusted)

    def _add_file(self, name: str, file: Path | None) -> None:
        if file and self._is_trusted(file):
            return self.members.append(Member(name, file))
        text = _text(file) if file else None
        secrets = secrets_in(text or "", is_code=name.endswith(_QUOTING))
        self._secrets |= secrets
        if not file or is_secret_file(name):
            self._secrets |= {it for it in [(text or "").strip()] if len(it) > 7 and it.isascii()}
            self.index.left_out.append(name)
        elif text and secrets:
            self.index.masked.append(name)
            content = masked(text, secrets).encode("latin-1")
            self.members.append(Member(name, content, "with a secret masked"))
        else:
            self.members.append(Member(name, file, "not searched for secrets" * (text is None)))

    def _add_results(self, study: _Study) -> None:
        home = f"results/{study.folder.resolve().name}"
        taken = {each.results for each in self.index.entries}
        home += f"-{len(taken) + 1}" * (home in taken)
        files = {name: study.folder / name for name in study.own}
        if study.store:
            files[FILE] = Path(self._aside.name, str(len(taken)), FILE)
            _copy_answers(study.store, study.manifest, files[FILE])
        for name, file in files.items():
            texts = () if self._is_trusted(study.folder / name) else _texts_of_results(file)
            if any(secrets_in(it) or any(each in it for each in self._secrets) for it in texts):
                raise InputError(
                    f"{study.folder / name} seems to hold a password or key, in a parameter, an "
                    "attribute or an error. Keep it out of those, as by reading os.environ where "
                    f"it is needed, and run again. If it is none, add --not-secret {study.folder}."
                )
            self.members.append(Member(f"{home}/{name}", file))
        imports = list(dict.fromkeys(map(self._name, reversed(study.imports))))
        # The folders too, for code that lists one, or moves there, by its whole path.
        folders = {study.directory, *(study.place(name).parent for name in study.files)}
        names = [*study.files, *(str(it) for it in sorted(folders) if it != it.parent)]
        moved = {name: self._name(study.place(name)) for name in names}
        self.index.entries.append(Entry(home, self._name(study.directory), imports, moved))

    def write(self, out: Path) -> None:
        """An earlier bundle there is replaced, or left whole."""
        if out.exists() and not (zipfile.is_zipfile(out) and zipfile.Path(out, INDEX).exists()):
            raise InputError(f"{out} is there, and is no bundle. Choose another name.")
        try:
            LocalFolder(out.parent).write({out.name: self._dump})
        except OSError as error:
            raise StorageError(
                f"Cannot write {out}: {reason(error)}. Choose another place."
            ) from None

    def _dump(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, content, _ in self.members:
                if isinstance(content, bytes):
                    archive.writestr(name, content)
                    self.index.sha256[name] = hashlib.sha256(content).hexdigest()
                else:
                    archive.write(content, name)
                    self.index.sha256[name] = hash_of(content)
            archive.writestr(INDEX, json.dumps({"format": FORMAT, **asdict(self.index)}, indent=2))


def _copy_answers(store: Path, manifest: Manifest, to: Path) -> None:
    """Only those for the experiment's seeds, as the store may have served other studies too."""
    start = manifest.get("start", {})
    replicates = range(-RESAMPLES, manifest["replicates"])  # a calibration counts down too
    seeds = [replicate_seed(manifest["seed"], each) for each in replicates]
    seeds += [start.get("seed")]
    seeds += [
        it["changes"]["seed"][0] for it in start.get("branches", ()) if "seed" in it["changes"]
    ]
    with closing(Store(store, is_read_only=True)) as source:
        source.copy_to(to, seeds)


def _added(given: str) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_dir():
        return [path / each for each in visible_files(path)]
    if not path.is_file():
        raise InputError(f"There is no file {given} to add. {cure(path)}")
    return [path]


def _text(file: Path) -> str | None:
    """Every byte stands for itself, so a masked copy keeps its encoding. None if it is no text."""
    content = file.read_bytes() if file.stat().st_size <= MOST_SEARCHED else b"\0"
    return None if b"\0" in content else content.decode("latin-1")


def _texts_of_results(file: Path) -> Iterator[str]:
    """What holds parameters, attributes and errors. A CSV file is a copy of a Parquet file."""
    if file.suffix == ".json":
        manifest = json.loads(file.read_bytes())
        for each in manifest, manifest.get("start", {}):
            yield json.dumps({it: each[it] for it in each if it not in (*_HASHES, "start")})
    elif file.name == storage.LOG:
        outcomes = storage.read_outcomes(file.parent).values()
        yield from {each.error for each in outcomes if each.error}
        yield "\n".join({json.dumps(each.final) for each in outcomes})
    elif file.suffix == ".parquet":
        for column in pl.read_parquet(file.read_bytes()).select(pl.col(pl.String)):
            yield "\n".join(f'{column.name}="{each}"' for each in column.drop_nulls().unique())
    elif file.name == FILE:
        with closing(Store(file, is_read_only=True)) as store:
            yield from ("\n".join(map(str, row)) for row in store.rows())
    elif file.suffix == ".hubbub":
        with zipfile.ZipFile(file) as checkpoint:
            for name in (it for it in checkpoint.namelist() if it.startswith(("state", "objects"))):
                yield checkpoint.read(name).decode("latin-1")


def _requirements(studies: list[_Study]) -> str:
    versions = {name: it for each in studies for name, it in each.manifest["versions"].items()}
    own = [f"# {name} {versions.pop(name)}\n" for name in ("python", "hubbub")]
    known = packages_distributions()
    lines = {f"{known.get(name, [name])[0]}=={each}\n" for name, each in versions.items()}
    return "".join(own + sorted(lines))
