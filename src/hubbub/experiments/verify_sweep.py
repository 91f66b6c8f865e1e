"""Does the saved runs of a sweep again, and compares. Nothing is written to its folder."""

import ast
from collections.abc import Callable
from functools import partial

import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.result_files import Manifest
from hubbub.data.storage import Address
from hubbub.experiments import storage, verify
from hubbub.experiments.designs import field_of
from hubbub.experiments.experiment import Experiment, digest_of_points, replicate_seed
from hubbub.experiments.identity import as_stored, digest
from hubbub.experiments.study import Study
from hubbub.experiments.tasks import Columns, Outcome, Point, Task
from hubbub.simulation.model import Model

MAX_SHOWN = 5
_REPEATED = ("replicates", "steps", "seed", "schedule", "record_every")  # the options


def chosen_runs(study: Study, most: int | None) -> dict[int, Outcome]:
    """Evenly spread. A run that failed is left out, since it may have hung."""
    sound = [each for each in study._outcomes if not each.error]
    if not sound:
        raise InputError("No run of that sweep has ended well, so there is nothing to verify.")
    count = min(most or len(sound), len(sound))
    return {(each := sound[k * len(sound) // count]).run: each for k in range(count)}


def run_again(
    cls: type[Model],
    folder: Address,
    study: Study,
    saved: dict[int, Outcome],
    given: Point,
    engine: str | None,
    processes: int | None,
) -> tuple[list[str], list[str]]:
    """The differences, and what has changed since. `given` replaces fixed parameters."""
    manifest, replicates = study.manifest, study.manifest["replicates"]
    points = _points(cls, manifest)
    same = {key: manifest[key] for key in _REPEATED}
    fixed, engine = _fixed(cls, manifest, given), engine or manifest["engine"]
    experiment = Experiment(cls, fixed=fixed, engine=engine, processes=processes, **same)
    experiment.refuse_fixed(points)

    def task(run: int) -> Task:
        point = {name: column[run // replicates] for name, column in points.items()}
        return Task(run, replicate_seed(experiment.seed, run % replicates), point)

    with experiment.running("sweep", len(saved), points, {}):
        experiment.run(map(task, saved))
    changes = verify.changes(manifest, experiment.manifest)
    if not changes and _differs(manifest, "the model's code", partial(digest, cls)):
        changes.append("the model's code, or a function or global that it names, has changed")
    changes += [f"{each} has changed" for each in storage.changed_inputs(saved)]
    changes += verify.changes_of_machine(manifest, experiment.manifest)
    return _runs(manifest, saved, experiment) + _tables(folder, study), changes


def _differs(manifest: Manifest, key: str, digest_of: Callable[..., str]) -> bool:
    stored: object = manifest["identity"][key]
    return as_stored(stored, digest_of) != stored


def _values(cls: type[Model], manifest: Manifest, name: str, labels: list[object]) -> list[object]:
    kind, spelt = field_of(cls, name).type, manifest.get("literals", {}).get(name, {})
    return [
        ast.literal_eval(text) if (text := spelt.get(str(at))) else verify.from_json(kind, label)
        for at, label in enumerate(labels)
    ]


def _points(cls: type[Model], manifest: Manifest) -> Columns:
    points = {name: _values(cls, manifest, name, each) for name, each in manifest["points"].items()}
    if _differs(manifest, "the points", partial(digest_of_points, points)):
        raise InputError(
            "That sweep varies something that a manifest only names, such as a graph. Repeat it "
            "with a new out, and compare the tables."
        )
    return points


def _fixed(cls: type[Model], manifest: Manifest, given: Point) -> Point:
    fixed = {}
    for name in (name for name in manifest["fixed"] if name not in given):
        (fixed[name],) = _values(cls, manifest, name, [label := manifest["fixed"][name]])
        if _differs(manifest, f"the value of {name}", partial(digest, fixed[name])):
            raise InputError(
                f"A manifest only names a parameter like {name} ({label!s:.60}). Give it with "
                f"--set {name}=..., as a file if it was a table."
            )
    return fixed | given


def _runs(manifest: Manifest, saved: dict[int, Outcome], again: Experiment) -> list[str]:
    found, count = [], 0
    for run, was in saved.items():
        now = again.outcomes[run]
        if now.series == was.series:
            continue
        count += 1
        if now.error:
            found.append(f"run {run} now fails. {now.error}")
        elif count <= MAX_SHOWN:
            one, other = Study(manifest, {run: was}), Study(again.manifest, {run: now})
            labels = [name for name in one._labels.columns if name != "run"]
            tables = (each.metrics.drop(labels, strict=False) for each in (one, other))
            if where := verify.first_unequal(*tables):
                found.append(where if where.startswith("run ") else f"run {run}: {where}")
            else:
                count -= 1  # only spelt otherwise, such as 1.0 for 1
    more = [f"and so on: {count:,} of {len(saved):,} runs"] * (count > MAX_SHOWN)
    return found[:MAX_SHOWN] + more


def _tables(folder: Address, study: Study) -> list[str]:
    """Readers take their figures from these files, and not from the log."""
    found = []
    for name in ("runs", "metrics"):
        if (path := storage.local_folder(folder) / f"{name}.parquet").exists():
            try:
                table = pl.read_parquet(path.read_bytes())
            except (OSError, pl.exceptions.PolarsError):
                found.append(f"{path.name} cannot be read")
            else:
                where = verify.first_unequal(table, getattr(study, name))
                found += [f"{path.name} is not what {storage.LOG} holds: {where}"] * bool(where)
    return found
