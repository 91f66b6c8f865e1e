"""`hubbub check`."""

import io
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from hubbub.cli import flags
from hubbub.cli.failures import reporting
from hubbub.cli.models import find_model
from hubbub.cli.settings import read_settings
from hubbub.replay.options import checked_store, only_replaying
from hubbub.simulation.fallback import listening
from hubbub.simulation.model import usage_of

if TYPE_CHECKING:
    from hubbub.experiments.check import BySchedule, Check, Finding

USUAL_STEPS = 50


def check(
    model: flags.ModelName,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help=f"Default: at most {USUAL_STEPS}.")
    ] = None,
    seed: Annotated[int, Option(metavar="S")] = 1,
    settings: flags.Settings = None,
    engine: Annotated[str | None, Option(metavar="E", help="That of the first run.")] = None,
    schedule: Annotated[str | None, Option(metavar="S", help="Default: the model's.")] = None,
    replicates: Annotated[
        int, Option(min=2, metavar="N", help="Seeds for comparing the schedules.")
    ] = 5,
    calls: Annotated[
        str | None, Option(metavar="FILE", help="A run's answers, as check never calls out.")
    ] = None,
    against: Annotated[Path | None, Option(hidden=True)] = None,  # in the new process
) -> None:
    """See whether one seed gives one result, and how much the schedule matters."""
    from hubbub.experiments.check import Check

    with reporting(), ExitStack() as stack:
        if not against:  # which inherits it
            stack.enter_context(only_replaying(calls and checked_store(calls, must_exist=True)))
        with _quiet():
            cls = find_model(model)
        steps = steps or min(cls.default_steps or USUAL_STEPS, USUAL_STEPS)
        options = read_settings(cls, settings or []) | {"seed": seed, "schedule": schedule}
        options |= {"engine": engine} if engine else {}
        if against:
            with _quiet():
                again = Check(cls, options, steps, against)
                (against / "finding").write_text(json.dumps(vars(again.compare(again.make()))))
            return
        words = [model, f"--steps={steps}", f"--seed={seed}"]
        words += [f"--set={setting}" for setting in settings or []]
        words += [f"--schedule={schedule}"] if schedule else []
        words += [f"--engine={engine}"] if engine else []
        with tempfile.TemporaryDirectory() as folder:
            passed = _check(Check(cls, options, steps, Path(folder)), words, folder, replicates)
    raise typer.Exit(0 if passed else 1)


@contextmanager
def _quiet() -> Iterator[None]:
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def _check(it: "Check", words: list[str], folder: str, replicates: int) -> bool:
    from hubbub.experiments.check import AFTER_AWAIT

    with _quiet(), listening() as reasons:
        first = it.first_run()
    for reason in reasons[:1]:
        print(f"Warning: {reason}", file=sys.stderr)
    name = type(first).__name__
    print(f"{name}: {first.steps} steps, seed {first.seed}, {first.schedule} schedule")
    other = "python" if first.engine == "compiled" else "compiled"
    middle = first.steps // 2
    trials: dict[str, Callable[[], Finding | None]] = {
        "no global random numbers": it.own_randomness,
        "the same twice": lambda: it.compare(it.make()),
        "the same whichever wait ends first": it.with_other_latencies,
        "the same in a new process": lambda: _in_new_processes(words, folder),
        f"the same across a checkpoint at step {middle}": lambda: it.across_a_checkpoint(middle),
        f"the same on the {other} engine": lambda: it.on_engine(other),
    }
    passed = True
    for title, trial in trials.items():
        with _quiet():
            finding = trial()
        if finding is None:
            continue
        verdict = {True: "ok", False: "FAILED", None: "skipped"}[finding.passed]
        detail = finding.detail.replace("\n", "\n" + " " * 11)
        print(f"  {verdict:9}{title}{': ' * bool(detail)}{detail}", flush=True)
        passed &= finding.passed is not False
        if title == "the same twice" and not finding.passed:
            if first.schedule == "event":
                print(f"{'':11}{AFTER_AWAIT}")
            _print_not_covered(it.not_covered)
            return False  # the rest would only say so again
    _print_not_covered(it.not_covered)
    if usage_of(first).calls:
        print("The schedules are not compared, as that would take new outside calls.")
        return passed
    with _quiet():
        found = it.by_schedule(first.seed, replicates)
    _print_schedules(found, first.schedule, replicates)
    return passed


def _in_new_processes(words: list[str], folder: str) -> "Finding":
    from hubbub.experiments.check import Finding

    command = [sys.executable, "-m", "hubbub", "check", f"--against={folder}", *words]
    for hash_seed in ("101", "202"):  # two, as a small set may well keep its order under one
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            return Finding(False, done.stderr.strip())
        finding = Finding(**json.loads(Path(folder, "finding").read_text()))
        if not finding.passed:
            return Finding(False, f"{finding.detail}. Does it loop over a set, or use hash or id?")
    return finding


def _print_not_covered(found: dict[str, set[str]]) -> None:
    if found:
        print("Not covered by the fingerprint:")
    for where, things in sorted(found.items()):
        print(f"  {where}: {', '.join(sorted(things))}")


def _print_schedules(found: "BySchedule", usual: str, replicates: int) -> None:
    base = found[usual]
    base = base if isinstance(base, dict) else {}
    print(
        f"Final metrics by schedule: mean and standard error of {replicates} seeds"
        if base
        else "The model has no numeric metrics to compare the schedules by."
    )
    for name, (centre, _) in base.items():
        print(f"  {name}")
        for schedule, metrics in found.items():
            if isinstance(metrics, dict) and name in metrics:
                mean, error = metrics[name]
                share = f" ({(mean - centre) / abs(centre):+.1%})" if centre else ""
                moved = "" if schedule == usual else f"{mean - centre:+.4g}{share}"
                print(f"    {schedule:14}{f'{mean:.5g} +- {error:.2g}':24}{moved}".rstrip())
    for schedule, why in found.items():
        if isinstance(why, str):
            print(f"  It does not run under {schedule}: {why}")
