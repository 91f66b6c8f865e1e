"""`hubbub verify`."""

import io
import os
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hubbub.cli.failures import reporting
from hubbub.cli.flags import Processes
from hubbub.cli.models import find_model
from hubbub.cli.settings import read_settings
from hubbub.core.errors import InputError
from hubbub.data.result_files import Manifest
from hubbub.data.results import Results
from hubbub.data.storage import refusing_writes
from hubbub.experiments import storage
from hubbub.experiments.study import Study, tally_of
from hubbub.simulation.model import Model


def verify(
    folder: Annotated[str, Argument(help="The folder of a run or of a sweep.")],
    model: Annotated[
        str | None, Argument(help="As for run. Default: the file that the manifest names.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Replace a parameter, such as a file's path."),
    ] = None,
    engine: Annotated[str | None, Option(metavar="E", help="Default: the manifest's.")] = None,
    runs: Annotated[
        int | None, Option(min=1, metavar="N", help="Of a sweep, repeat only so many runs.")
    ] = None,
    processes: Processes = None,
) -> None:
    """Run again from a manifest. Say whether the results match, and what has changed."""
    with reporting():
        if os.path.isfile(os.path.expanduser(os.path.join(folder, storage.MANIFEST))):
            matches = _verify_sweep(folder, model, settings or [], engine, runs, processes)
        elif runs is not None or processes is not None:
            raise InputError(f"--runs and --processes are for a sweep, and {folder} holds none.")
        else:
            matches = _verify(folder, model, settings or [], engine)
    raise typer.Exit(0 if matches else 1)


def _verify(folder: str, spec: str | None, settings: list[str], engine: str | None) -> bool:
    from hubbub.experiments import verify

    saved = Results.load(folder)
    manifest = saved.manifest
    if "cluster_seed" in manifest:
        raise InputError(
            "That is one container of a cluster, and cannot run alone. Run the cluster again with "
            f"--seed {manifest['cluster_seed']}, and compare the fingerprints."
        )
    spec = spec or _spec(manifest)
    print(f"Running {spec} again: {manifest['steps']:,} steps, seed {manifest['seed']}", flush=True)
    with redirect_stdout(io.StringIO()):
        cls = _find(spec)
        given = read_settings(cls, settings) | ({"engine": engine} if engine else {})
        model = verify.run_again(cls, manifest, given)
    again = verify.as_saved(model)
    differences = verify.differences(saved, again, verify.fingerprint_as_in(manifest, model))
    changes = verify.changes(manifest, again.manifest)
    changes += verify.changes_of_machine(manifest, again.manifest)
    what = "tables, memory and fingerprint" if manifest.get("fingerprint") else "tables and memory"
    return _conclude(manifest, what, differences, changes)


def _verify_sweep(
    folder: str,
    spec: str | None,
    settings: list[str],
    engine: str | None,
    most: int | None,
    processes: int | None,
) -> bool:
    from hubbub.experiments import verify_sweep

    if (storage.read_manifest(folder) or {}).get("kind") == "calibration":
        raise InputError(
            f"{folder} holds a calibration. To verify it, repeat it with its seed and a new out."
        )
    study = Study.load(folder)
    saved, manifest = verify_sweep.chosen_runs(study, most), study.manifest
    tally = tally_of(study)
    spec, total = spec or _spec(manifest), len(tally.outcomes) + study.missing
    print(f"Running {spec} again: {len(saved):,} of {total:,} runs, seed {manifest['seed']}")
    if tally.failures or study.missing:
        print(f"Left out: {len(tally.failures):,} that failed, {study.missing:,} not yet done.")
    with redirect_stdout(io.StringIO()):
        cls = _find(spec)
        given = read_settings(cls, settings)
        found = verify_sweep.run_again(cls, folder, study, saved, given, engine, processes)
    return _conclude(manifest, "every recorded metric of those runs", *found)


def _find(spec: str) -> type[Model]:
    with refusing_writes():
        return find_model(spec)


def _conclude(manifest: Manifest, what: str, differences: list[str], changes: list[str]) -> bool:
    print("The results differ:" if differences else f"The results match: {what}.")
    print(*(f"  {line}\n" for line in differences), sep="", end="")
    if changes:
        print("Since they were saved:", *changes, sep="\n  ")
    elif differences:
        print(
            "No source, input or version has changed. Either the model is not reproducible (try "
            "hubbub check), or code outside it changed the run or the files."
        )
    if differences and "machine" not in manifest:
        print("That folder does not name its machine. Another one's maths can change results too.")
    return not differences


def _spec(manifest: Manifest) -> str:
    module, name = str(manifest.get("module")), manifest["model"]
    if module.startswith("hubbub.examples."):
        return module.split(".")[2].replace("_", "-")
    file = Path(manifest.get("sources", {}).get(module, {}).get("file", ""))
    if "." in module:  # part of a package, whose relative imports need its name
        return f"{module}:{name}"
    for path in (file, Path(file.name)):
        if path.is_file():
            return f"{path}:{name}"
    raise InputError(
        f"Cannot find the code of {name}{f', which was in {file}' * bool(file.name)}. "
        "Name it, as in: hubbub verify FOLDER model.py"
    )
