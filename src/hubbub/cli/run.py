"""`hubbub run`."""

import shutil
import sys
import tempfile
import time
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer
from typer import Option

from hubbub.cli import flags
from hubbub.cli.clusters import cluster_as_text, metrics_of, run_cluster, usage_facts
from hubbub.cli.drawing import drawing
from hubbub.cli.failures import INTERRUPTED, reporting
from hubbub.cli.flags import given_flags
from hubbub.cli.models import find_model_or_cluster
from hubbub.cli.printing import escaped, print_json
from hubbub.cli.profiling import Row, cannot_profile, profile_as_text, profiling
from hubbub.cli.resuming import Checkpoints, Plan, resumed
from hubbub.cli.settings import read_settings
from hubbub.core.calendar import date_text
from hubbub.core.columns import plain
from hubbub.core.engine import engine_of
from hubbub.core.errors import HubbubError
from hubbub.core.fields import schema_of
from hubbub.data.call_log import Usage
from hubbub.data.dated import date_name
from hubbub.distributed.containers.cluster import Cluster
from hubbub.messaging.events import Event
from hubbub.messaging.message import Message
from hubbub.messaging.queue import queue_of
from hubbub.simulation.model import Model, usage_of
from hubbub.simulation.progress import showing_progress
from hubbub.simulation.runner import Runner, runner_of


def run(
    model: flags.ModelName,
    steps: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Default: the model's default_steps, else until it ends."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="S", help="Default: drawn and reported.")] = None,
    engine: flags.Engine = None,
    schedule: flags.Schedule = None,
    threads: Annotated[
        int | None, Option(metavar="N", help="Turns at once, under simultaneous.")
    ] = None,
    partitions: Annotated[
        int | None, Option(metavar="N", help="Processes to split it over, under simultaneous.")
    ] = None,
    address: flags.Address = None,
    settings: flags.Settings = None,
    record: flags.Record = None,
    record_every: flags.RecordEvery = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Write the results here, or to an s3:// address.")
    ] = None,
    csv: Annotated[bool, Option("--csv", help="Write the tables as CSV too.")] = False,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw the metrics: .png, .svg, .pdf or .jpg.")
    ] = None,
    animate: Annotated[
        str | None, Option(metavar="FILE", help="Draw the space, step by step, as a .gif.")
    ] = None,
    checkpoint_every: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep a checkpoint in DIR, every N steps.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="PATH", help="Go on from a run's folder, or from a checkpoint.")
    ] = None,
    calls: flags.Calls = None,
    replay: flags.Replay = None,
    token_budget: flags.TokenBudget = None,
    allow_pickle: flags.AllowPickle = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace results in DIR.")] = False,
    trace: Annotated[bool, Option("--trace", help="Print each message as it is sent.")] = False,
    profile: Annotated[bool, Option("--profile", help="Print the time by method.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Run a model and print a summary. Ctrl-C stops it and keeps the rows so far."""
    try:
        # What the model prints must not spoil the JSON.
        with reporting(), redirect_stdout(sys.stderr if as_json else sys.stdout):
            cls = find_model_or_cluster(model)
            given = read_settings(cls, settings or [])
            given |= given_flags(seed=seed, engine=engine, schedule=schedule, threads=threads)
            given |= given_flags(record=record, record_every=record_every)
            given |= given_flags(trace_messages=trace or None)
            given |= given_flags(partitions=partitions, address=address)
            for_calls = given_flags(calls=calls, replay=replay, token_budget=token_budget)
            if issubclass(cls, Cluster):
                if profile:
                    raise cannot_profile("containers, by naming one model: file.py:Class")
                given |= given_flags(checkpoint_every=checkpoint_every, resume=resume)
                given |= given_flags(plot=plot, animate=animate)
                summary = run_cluster(cls, given, steps, out, overwrite, csv, for_calls)
            else:
                if resume:
                    own = schema_of(cls).params  # a parameter may have the name of an option
                    given |= {it: for_calls.pop(it) for it in list(for_calls) if it not in own}
                    made, plan = resumed(resume, cls, allow_pickle, given, out)
                else:
                    made, plan = cls(**given), Plan(cls.default_steps)
                if for_calls:
                    runner_of(made).calls.configure(**for_calls)
                asked = given_flags(steps=steps, every=checkpoint_every, csv=csv or None, out=out)
                plan = replace(plan, **asked)
                if trace:
                    queue_of(engine_of(made)).listeners.append(_print_message)
                with drawing(made, plan.steps, plot, animate) as pictures:
                    summary = _run(made, plan, overwrite, profile)
                summary |= {key: pictures.get(key) for key in ("plot", "animation")}
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    if as_json:
        print_json(**summary)
    else:
        print(cluster_as_text(summary) if "containers" in summary else _as_text(summary))
    raise typer.Exit(INTERRUPTED if summary["interrupted"] else 0)


def _print_message(message: Message[Event]) -> None:
    print(escaped(f"[{message.time:g}] {message}"), flush=True)


def _run(model: Model, plan: Plan, overwrite: bool, profile: bool) -> dict[str, Any]:
    start, interrupted, out = time.perf_counter(), False, plan.out
    if profile and max(model.threads, model.partitions) > 1:
        raise cannot_profile("threads" if model.threads > 1 else "partitions")
    checkpoints, times = Checkpoints(model, plan), list[Row]()
    runner, steps = runner_of(model), plan.steps and max(plan.steps - model.steps, 0)
    if out:
        runner.archive.open(out, overwrite, plan.csv)
    try:
        with (
            showing_progress(model, steps, partial(usage_of, model)),
            profiling(model, times) if profile else nullcontext(),
        ):
            model.run(steps)
    except KeyboardInterrupt:
        interrupted = True
        if runner.archive.is_behind:
            _rescue(runner)
            out = None
    except Exception:
        if runner.archive.is_behind:
            _rescue(runner)
        elif out and runner.archive.has_written:
            print(f"The rows so far are in {out}.", file=sys.stderr)
        raise
    if out:
        checkpoints.after_run(interrupted)
    seconds = time.perf_counter() - start
    results, last = Model.results_so_far(model), runner.collector.last_metrics()
    facts = ("model", "engine", "schedule", "seed", "parameters", "steps")
    is_whole = bool(last) and last["step"] == model.steps  # not stopped halfway through a step
    return {
        **{name: plain(results.manifest[name]) for name in facts},
        **({"date": date} if (date := date_text(model)) else {}),
        "metrics": metrics_of(last),
        "metrics_step": last.get("step"),
        **usage_facts(usage_of(model)),
        "fingerprint": model.fingerprint() if is_whole else None,
        "seconds": seconds,
        "interrupted": interrupted,
        "out": str(out) if out and last else None,
        **({"profile": times} if times else {}),
    }


def _rescue(runner: Runner) -> None:
    """The rows that the run's folder would not take must outlive this process."""
    folder = None
    try:
        folder = tempfile.mkdtemp(prefix="hubbub-results-")
        runner.archive.open(folder, False, False)
        runner.write_out(runner.is_between_steps, is_final=True)
        print(f"All rows are in {folder} instead. Move it somewhere safe.", file=sys.stderr)
    except (OSError, HubbubError) as error:
        print(f"The latest rows could not be saved anywhere. {error}", file=sys.stderr)
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


def _as_text(summary: dict[str, Any]) -> str:
    steps = f"{summary['steps']:,} step{'s' * (summary['steps'] != 1)}"
    lines = [
        f"{summary['model']}: {'interrupted after ' * summary['interrupted']}{steps} in "
        f"{summary['seconds']:.2f} s ({summary['engine']} engine, seed {summary['seed']})"
    ]
    rows = [*summary["metrics"].items()]
    if rows and summary["metrics_step"] != summary["steps"]:
        rows.append(("measured at step", summary["metrics_step"]))
    if "date" in summary:
        rows.insert(0, (date_name(summary["metrics"]), summary["date"]))
    if "outside_calls" in summary:
        rows.append(("outside calls", str(Usage(**summary["outside_calls"]))))
    for key in ("fingerprint", "out", "plot", "animation"):
        if summary[key]:
            rows.append(("saved in" if key == "out" else key, summary[key]))
    width = max((len(name) for name, _ in rows), default=0)
    for name, value in rows:
        text = format(value, ".6g" if type(value) is float else "")
        lines.append(f"  {name:{width}}  {escaped(text)}")
    return "\n".join(lines + profile_as_text(summary["profile"]) if "profile" in summary else lines)
