"""`hubbub verify`."""

import io
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hubbub.cli import flags
from hubbub.cli.failures import reporting
from hubbub.cli.printing import escaped, print_list
from hubbub.cli.saved_code import SavedCode
from hubbub.cli.settings import read_settings
from hubbub.core.errors import InputError
from hubbub.data.result_files import Manifest
from hubbub.data.results import Results
from hubbub.data.secrets import MASK
from hubbub.experiments import bundles, storage
from hubbub.experiments.changes import Files, Verdict, changes, sources_of
from hubbub.replay.options import FILE, only_replaying
from hubbub.simulation.options import Arguments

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
    with _answers_in(saved), _running(folder, manifest, inputs, spec) as code:
        cls = code.model()
        verdict = verify_run(cls, saved, read_settings(cls, settings) | options)
    return _conclude(folder, manifest, inputs, verdict)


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
    store = storage.store_of(folder, manifest)
    with only_replaying(store), _running(folder, manifest, inputs, spec) as code:
        given = read_settings(cls := code.model(), settings)
        repeat = Repeat(cls, folder, manifest, outcomes, given, allow_pickle, options)
        if manifest["kind"] == "sweep":
            verdict = verify_sweep(repeat, most)
        else:
            verdict = verify_calibration(repeat, most, code.function)
    return _conclude(folder, manifest, inputs, verdict)


@contextmanager
def _answers_in(saved: Results) -> Iterator[None]:
    from hubbub.replay.store import Store

    with tempfile.TemporaryDirectory() as aside:
        Store.add_table(store := Path(aside, FILE), saved)
        with only_replaying(store):
            yield


@contextmanager
def _running(
    folder: str, manifest: Manifest, inputs: Files, spec: str | None
) -> Iterator[SavedCode]:
    """Keep the model quiet. If it fails, the error says what has changed."""
    with tempfile.TemporaryDirectory() as aside:
        code = SavedCode(folder, manifest, spec, aside)
        what = f"a {manifest['kind']}" if "kind" in manifest else f"{manifest['steps']:,} steps"
        print(escaped(f"Running {code.title} again: {what}, seed {manifest['seed']}"), flush=True)
        try:
            with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                yield code
        except SystemExit:
            raise InputError(
                "The model or its file ends the program, so nothing was compared. Put a script's "
                'own work under if __name__ == "__main__":'
            ) from None
        except Exception as error:
            if found := changes(manifest, inputs, {}):
                error.add_note("\n  ".join(["Since the results were saved:", *map(escaped, found)]))
            raise


def _conclude(folder: str, manifest: Manifest, inputs: Files, verdict: Verdict) -> bool:
    print_list("The results differ:", verdict.differences)
    if not verdict.differences:
        print(f"The results match: {verdict.compared}.")
    print_list("Since they were saved:", verdict.changes)
    versions = ", ".join(f"{name} {each}" for name, each in manifest["versions"].items())
    checked = [f"code: {_names(sources_of(manifest))}", f"data: {_names(inputs)}"]
    print_list("Checked for changes:", [*checked, f"versions: {versions}"])
    unchecked = [
        "unless given to uses: files that Polars or the like opens, or read before import hubbub"
    ]
    if "directory" not in manifest:
        unchecked = ["helper modules, and data other than tables: that folder does not list them"]
    if MASK in str(manifest.get("sources")):
        unchecked.append("what looked like a secret in the notebook's cells, and is masked there")
    if any(Path(folder).expanduser().glob("*.csv")):
        unchecked.append("the CSV copies of the tables")
    if "machine" not in manifest:
        unchecked.append("the maths, as that folder does not name its machine")
    print_list("Not checked:", [*verdict.unchecked, *unchecked])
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
