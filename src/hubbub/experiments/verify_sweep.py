"""Does the saved runs of an experiment again, and compares. Nothing is written to its folder."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.reads import Hashes
from hubbub.data.result_files import Manifest
from hubbub.data.storage import Address
from hubbub.experiments import storage, verify
from hubbub.experiments.changes import Verdict, changes
from hubbub.experiments.designs import field_of
from hubbub.experiments.experiment import Experiment, replicate_seed
from hubbub.experiments.identity import as_stored, digest
from hubbub.experiments.labels import digest_of_points
from hubbub.experiments.start import Origin, Start
from hubbub.experiments.study import Study
from hubbub.experiments.tasks import Columns, Outcome, Point, Task
from hubbub.simulation.loading import load
from hubbub.simulation.manifest import describe, from_literal
from hubbub.simulation.model import Model

MAX_SHOWN = 5
_REPEATED = ("replicates", "steps", "seed", "engine", "schedule", "record_every")  # the options


class Repeat:
    """What an experiment was given, as far as its folder tells. `given` replaces fixed values."""

    def __init__(
        self,
        cls: type[Model],
        folder: Address,
        manifest: Manifest,
        outcomes: dict[int, Outcome],
        given: Point,
        allow_pickle: bool,
        options: Point,
    ) -> None:
        self.cls, self.folder, self._given = cls, storage.local_folder(folder), given
        self.manifest, self.outcomes = manifest, outcomes
        self.origin: Origin = cls
        if "start" in manifest:
            path = self.folder / storage.START
            self.origin = load(path, cls, allow_pickle=allow_pickle, partitions=1)
        self.options: Any = {key: manifest[key] for key in _REPEATED} | options
        self.options["fixed"] = _fixed(cls, manifest, given)

    def some_runs(self, points: Columns, most: int | None) -> Verdict:
        """Evenly spread over the points. A run that failed is left out, since it may have hung."""
        manifest, replicates = self.manifest, self.manifest["replicates"]
        total = max(map(len, points.values()), default=1) * replicates
        done = [self.outcomes[run] for run in sorted(self.outcomes) if run < total]
        if not (sound := [each for each in done if not each.error]):
            raise InputError("No run of that sweep has ended well, so there is nothing to verify.")
        count = min(most or len(sound), len(sound))
        saved = {(each := sound[k * len(sound) // count]).run: each for k in range(count)}
        experiment = Experiment(Start(self.origin), **self.options)
        experiment.refuse_fixed(points)

        def task(run: int) -> Task:
            point = {name: column[run // replicates] for name, column in points.items()}
            return Task(run, replicate_seed(experiment.seed, run % replicates), point)

        with experiment.running(len(saved), points):
            experiment.run(map(task, saved))
        again = experiment.manifest
        read = dict(storage.files_read(again, experiment.outcomes.values()))
        found = _runs(manifest | {"points": again["points"]}, saved, experiment)
        what = f"every recorded metric of {count:,} of {total:,} runs"
        verdict = self.verdict(what, found, again | {"inputs": read})
        if len(sound) < total:
            failed, missing = len(done) - len(sound), total - len(done)
            verdict.unchecked.append(f"runs: {failed:,} that failed, {missing:,} not yet done")
        return verdict

    def verdict(self, compared: str, differences: list[str], now: Manifest) -> Verdict:
        manifest, start = self.manifest, self.manifest.get("start")
        is_made_again = False
        if start:
            # What the checkpoint says that it has read is as old as it is.
            fresh = {name: it for name, it in now["inputs"].items() if name not in start["inputs"]}
            is_made_again, read = self._start_again(start)
            now = now | {"inputs": fresh | read}
        found = changes(manifest, storage.files_read(manifest, self.outcomes.values()), now)
        is_unexplained = differences and not found
        if is_unexplained and _differs(manifest, "the model's code", partial(digest, self.cls)):
            found.append("the model's code, or a function or global that it names, has changed")
        verdict = Verdict(compared, differences, found)
        if start:
            what = f"the state at step {start['steps']:,} that the runs start from"
            if is_made_again:
                verdict.compared += f"; and {what}, made again from the model's setup"
            elif found:
                verdict.differences.append(f"{what} does not come out of the model's setup again")
            else:
                verdict.unchecked.append(
                    f"{what}, which does not come out of the model's setup again. A script may "
                    "have changed the model, or older code made it"
                )
        return verdict

    def _start_again(self, start: Manifest) -> tuple[bool, Hashes]:
        """Whether the run that led to the checkpoint still does, and the files that it reads."""
        try:
            model = verify.run_again(self.cls, start, self._given)
        except Exception:  # such as a parameter that a manifest only names
            return False, {}
        assert isinstance(self.origin, Model)
        is_same = self.origin.fingerprint() == model.fingerprint()
        return is_same, describe(model)()["inputs"]

    def unequal_table(self, name: str, expected: pl.DataFrame, source: str) -> list[str]:
        """Readers take their figures from these files, and not from the log."""
        if not (path := self.folder / f"{name}.parquet").exists():
            return []
        try:
            table = pl.read_parquet(path.read_bytes())
        except (OSError, pl.exceptions.PolarsError):
            return [f"{path.name} cannot be read"]
        where = verify.first_unequal(table, expected)
        return [f"{path.name} is not what {source}: {where}"] * bool(where)


def verify_sweep(repeat: Repeat, most: int | None) -> Verdict:
    verdict = repeat.some_runs(_points(repeat.cls, repeat.manifest), most)
    study, source = Study(repeat.manifest, repeat.outcomes), f"{storage.LOG} holds"
    for name in "runs", "metrics", "summary":
        verdict.differences += repeat.unequal_table(name, getattr(study, name), source)
    if (repeat.folder / "indices.parquet").exists():
        verdict.unchecked.append("the sensitivity indices, which SALib computed from those runs")
    return verdict


def _differs(manifest: Manifest, key: str, digest_of: Callable[..., str]) -> bool:
    stored: object = manifest["identity"][key]
    return as_stored(stored, digest_of) != stored


def _values(cls: type[Model], manifest: Manifest, name: str, labels: list[object]) -> list[object]:
    kind, spelt = field_of(cls, name).type, manifest.get("literals", {}).get(name, {})
    return [
        from_literal(text) if (text := spelt.get(str(at))) else verify.from_json(kind, label)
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
        if (now.series, now.timing()) == (was.series, was.timing()):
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
