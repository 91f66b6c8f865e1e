"""`hubbub verify`."""

import io
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from hubbub.cli import flags
from hubbub.cli.failures import reporting
from hubbub.cli.models import find_function, find_model, spec_of
from hubbub.cli.printing import escaped
from hubbub.cli.settings import read_settings
from hubbub.core.errors import InputError
from hubbub.data.result_files import Manifest
from hubbub.data.results import Results
from hubbub.data.storage import refusing_writes
from hubbub.experiments import bundles, storage
from hubbub.experiments.changes import Files, Verdict, changes, sources_of
from hubbub.simulation.model import Model
from hubbub.simulation.options import Arguments

if TYPE_CHECKING:
    from hubbub.experiments.verify_calibration import Finder

MOST_NAMED = 12  # files


def verify(
    folder: Annotated[
        str, Argument(help="The folder of a run or an experiment, or a bundle from hubbub pack.")
    ],
    model: Annotated[
        str | None, Argument(help="As for run. Default: the file that the manifest names.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Replace a parameter, such as a file's path."),
    ] = None,
    engine: Annotated[str | None, Option(metavar="E", help="Default: the manifest's.")] = None,
    runs: Annotated[
        int | None, Option(min=1, metavar="N", help="Of an experiment, repeat only so many runs.")
    ] = None,
    processes: flags.Processes = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Run again from a manifest. Say whether the results match, and what has changed.

    This runs the model's code, so verify only what you trust.
    """
    options = flags.given_flags(engine=engine, processes=processes)
    with reporting():
        if bundles.is_bundle(folder):
            from hubbub.cli.verify_bundle import verify_bundle

            if model or settings:
                raise InputError("A bundle has its own model and parameters. Leave those out.")
            matches = verify_bundle(folder, options | flags.given_flags(runs=runs))
        elif os.path.isfile(os.path.expanduser(os.path.join(folder, storage.MANIFEST))):
            matches = _experiment(folder, model, settings or [], options, runs, allow_pickle)
        elif runs is not None or processes is not None:
            raise InputError(f"--runs and --processes are for a sweep, and {folder} holds none.")
        else:
            matches = _run(folder, model, settings or [], options)
    raise typer.Exit(0 if matches else 1)


def _run(folder: str, spec: str | None, settings: list[str], options: Arguments) -> bool:
    from hubbub.experiments.verify import verify_run

    manifest = (saved := Results.load(folder)).manifest
    if "cluster_seed" in manifest:
        raise InputError(
            "That is one container of a cluster, and cannot run alone. Run the cluster again with "
            f"--seed {manifest['cluster_seed']}, and compare the fingerprints."
        )
    inputs = [*manifest.get("inputs", {}).items()]
    with _running(manifest, inputs, spec, f"{manifest['steps']:,} steps") as (cls, _):
        verdict = verify_run(cls, saved, read_settings(cls, settings) | options)
    return _conclude(manifest, inputs, verdict)


def _experiment(
    folder: str,
    spec: str | None,
    settings: list[str],
    options: Arguments,
    most: int | None,
    allow_pickle: bool,
) -> bool:
    from hubbub.experiments.verify_calibration import verify_calibration
    from hubbub.experiments.verify_sweep import Repeat, verify_sweep

    manifest, outcomes = storage.read_manifest(folder) or {}, storage.read_outcomes(folder)
    inputs = storage.files_read(manifest, outcomes.values())
    with _running(manifest, inputs, spec, f"a {manifest['kind']}") as (cls, find):
        given = read_settings(cls, settings)
        repeat = Repeat(cls, folder, manifest, outcomes, given, allow_pickle, options)
        if manifest["kind"] == "sweep":
            verdict = verify_sweep(repeat, most)
        else:
            verdict = verify_calibration(repeat, most, find)
    return _conclude(manifest, inputs, verdict)


@contextmanager
def _running(
    manifest: Manifest, inputs: Files, spec: str | None, what: str
) -> Iterator[tuple[type[Model], "Finder"]]:
    """Import the model, and keep it quiet. If it fails, the error says what has changed."""
    with tempfile.TemporaryDirectory() as aside:
        locate = partial(_locate, manifest, Path(aside, "notebook.py"))
        module, name = str(manifest.get("module")), manifest["model"]
        if not (spec := spec or locate(module, name)):
            file = manifest.get("sources", {}).get(module, {}).get("file")
            raise InputError(
                f"Cannot find the code of {name}{f', which was in {file}' * bool(file)}. "
                "Name it, as in: hubbub verify FOLDER model.py"
            )
        title = f"{name}, from the manifest's notebook cells," if spec.startswith(aside) else spec
        print(escaped(f"Running {title} again: {what}, seed {manifest['seed']}"), flush=True)
        try:
            with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                with refusing_writes():
                    cls = find_model(spec)
                yield cls, partial(_function, locate, {module: cls.__module__})
        except Exception as error:
            if found := changes(manifest, inputs, {}):
                error.add_note("\n  ".join(["Since the results were saved:", *map(escaped, found)]))
            raise


def _locate(manifest: Manifest, notebook: Path, module: str, name: str) -> str | None:
    source = manifest.get("sources", {}).get(module, {})
    if "cells" not in source:
        return spec_of(module, name, source.get("file"), manifest.get("directory"))
    notebook.write_bytes("\n".join(source["cells"]).encode())
    sys.path.append(os.getcwd())  # as a notebook has it
    return f"{notebook}:{name}"


def _function(
    locate: Callable[[str, str], str | None], imported: dict[str, str], module: str, name: str
) -> object:
    """None for a lambda, say, or for one that a script defines after it has begun to write."""
    if module in imported:
        return getattr(sys.modules[imported[module]], name, None)
    with suppress(InputError), refusing_writes():
        if spec := locate(module, name):
            return find_function(spec)
    return None


def _conclude(manifest: Manifest, inputs: Files, verdict: Verdict) -> bool:
    def show(title: str, lines: list[str]) -> None:
        if lines:
            print(title, *map(escaped, lines), sep="\n  ")

    show("The results differ:", verdict.differences)
    if not verdict.differences:
        print(f"The results match: {verdict.compared}.")
    show("Since they were saved:", verdict.changes)
    versions = ", ".join(f"{name} {each}" for name, each in manifest["versions"].items())
    checked = [f"code: {_names(sources_of(manifest))}", f"data: {_names(inputs)}"]
    show("Checked for changes:", [*checked, f"versions: {versions}"])
    unchecked = ["any file that a library such as Polars opens itself, unless given to uses"]
    if "directory" not in manifest:
        unchecked = ["helper modules, and data other than tables: that folder does not list them"]
    if "machine" not in manifest:
        unchecked.append("the maths, as that folder does not name its machine")
    show("Not checked:", [*verdict.unchecked, *unchecked])
    if verdict.differences and not verdict.changes:
        print(
            "All that was checked is as it was. So the cause is something that was not, or the "
            "model is not reproducible (try hubbub check), or the results were edited."
        )
    return not verdict.differences


def _names(files: Files) -> str:
    names = [os.path.basename(name) for name in dict(files)]
    more = f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)
    return ", ".join(names[:MOST_NAMED]) + more or "none"
