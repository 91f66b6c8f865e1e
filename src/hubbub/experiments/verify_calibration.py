"""Does a calibration again, and compares. Nothing is written to its folder."""

from collections.abc import Callable
from typing import Any

import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.relocation import places
from hubbub.experiments import storage
from hubbub.experiments.calibration import calibrate
from hubbub.experiments.changes import Verdict
from hubbub.experiments.verify_sweep import Repeat

Finder = Callable[[str, str], object]  # of a function, by its module and its name


def verify_calibration(repeat: Repeat, most: int | None, find: Finder) -> Verdict:
    """The whole search, or where that cannot be, the runs of its trials."""
    if not (repeat.folder / "trials.parquet").exists():
        raise InputError(f"The calibration in {repeat.folder} has not ended. Resume it first.")
    if most:
        return _trials_only(repeat, most, "--runs leaves it out")
    if not (call := repeat.manifest.get("calibration")):
        return _trials_only(repeat, None, "that folder is too old to describe it")
    loss: Any = call["loss"] if isinstance(call["loss"], str) else find(*call["loss"])
    if loss is None:
        why = "its loss cannot be imported. Make that a plain function, at the top level of a file"
        return _trials_only(repeat, None, why)
    reading = dict(call["observed"])
    file = reading.pop("file")
    if not (found := file and places(file, repeat.manifest["directory"])):
        found, reading = [repeat.folder / storage.OBSERVED], {"totals": reading["totals"]}
    options = {it: each for it, each in repeat.options.items() if it != "record_every"}
    ranges = {name: (low, high) for name, low, high in call["ranges"]}
    options |= {"loss": loss, "trials": call["trials"], **reading}
    again = calibrate(repeat.origin, found[0], ranges, **options)
    differences = [
        line
        for name in storage.CALIBRATION_TABLES
        for line in repeat.unequal_table(name, getattr(again, name), "the search now gives")
    ]
    files = (f"{name}.parquet" for name in storage.CALIBRATION_TABLES)
    differences += [f"{it} is missing" for it in files if not (repeat.folder / it).exists()]
    inputs = again.manifest["inputs"]
    inputs = {it: hashed for it, hashed in inputs.items() if not it.endswith(storage.OBSERVED)}
    compared = f"a whole new search of {call['trials']:,} trials, its estimates and its fit"
    return repeat.verdict(compared, differences, again.manifest | {"inputs": inputs})


def _trials_only(repeat: Repeat, most: int | None, why: str) -> Verdict:
    trials = pl.read_parquet((repeat.folder / "trials.parquet").read_bytes())
    names = [name for name, *_ in repeat.manifest["identity"]["the ranges"]]
    verdict = repeat.some_runs(trials.select(names).to_dict(as_series=False), most)
    verdict.unchecked.append(f"the search, with its losses and intervals: {why}")
    return verdict
