"""Does the saved runs of a sweep again, and compares."""

import ast
from dataclasses import dataclass
from typing import Any

import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.storage import Address
from hubbub.experiments import storage, verify
from hubbub.experiments.designs import field_of
from hubbub.experiments.experiment import Experiment, digest_of_points, replicate_seed
from hubbub.experiments.identity import digest
from hubbub.experiments.study import Study
from hubbub.experiments.tasks import Outcome, Task
from hubbub.simulation.model import Model

MAX_SHOWN = 5


@dataclass(frozen=True)
class Verdict:
    differences: list[str]
    changes: list[str]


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
    given: dict[str, Any],
    engine: str | None,
    processes: int | None,
) -> Verdict:
    """`given` replaces fixed parameters. Nothing is written to the folder."""
    manifest, replicates = study.manifest, study.manifest["replicates"]
    points = _points(cls, manifest)
    experiment = Experiment(
        cls,
        fixed=_fixed(cls, manifest, given),
        **{key: manifest[key] for key in ("replicates", "seed", "schedule", "record_every")},
        steps=manifest["steps"],
        engine=engine or manifest["engine"],
        processes=processes,
        timeout=None,
        out=None,
        csv=False,
        retry_failed=False,
        progress=True,
    )
    experiment.refuse_fixed(points)
    with experiment.running("sweep", len(saved), points, {}):
        experiment.run(
            Task(
                run,
                replicate_seed(experiment.seed, run % replicates),
                {name: column[run // replicates] for name, column in points.items()},
            )
            for run in saved
        )
    changes = verify.changes(manifest, experiment.manifest)
    if not changes and digest(cls) != manifest["identity"]["the model's code"]:
        changes.append("the model's code, or a function or global that it names, has changed")
    changes += [f"{each} has changed" for each in storage.changed_inputs(saved)]
    changes += verify.changes_of_machine(manifest, experiment.manifest)
    return Verdict(_runs(manifest, saved, experiment) + _tables(folder, study), changes)


def _values(cls: type[Model], manifest: dict[str, Any], name: str, labels: list[Any]) -> list[Any]:
    kind, spelt = field_of(cls, name).type, manifest.get("literals", {}).get(name, {})
    return [
        ast.literal_eval(text) if (text := spelt.get(str(at))) else verify.from_json(kind, label)
        for at, label in enumerate(labels)
    ]


def _points(cls: type[Model], manifest: dict[str, Any]) -> dict[str, list[Any]]:
    points = {name: _values(cls, manifest, name, each) for name, each in manifest["points"].items()}
    if digest_of_points(points) != manifest["identity"]["the points"]:
        raise InputError(
            "That sweep varies something that a manifest only names, such as a graph. Repeat it "
            "with a new out, and compare the tables."
        )
    return points


def _fixed(cls: type[Model], manifest: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    fixed = {}
    for name in (name for name in manifest["fixed"] if name not in given):
        (fixed[name],) = _values(cls, manifest, name, [label := manifest["fixed"][name]])
        if digest(fixed[name]) != manifest["identity"][f"the value of {name}"]:
            raise InputError(
                f"A manifest only names a parameter like {name} ({label!s:.60}). Give it with "
                f"--set {name}=..., as a file if it was a table."
            )
    return fixed | given


def _runs(manifest: dict[str, Any], saved: dict[int, Outcome], again: Experiment) -> list[str]:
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
