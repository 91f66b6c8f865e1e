"""`hubbub run`."""

import json
import math
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hubbub.cli.failures import report
from hubbub.cli.models import find_model
from hubbub.cli.progress import showing_progress
from hubbub.cli.settings import read_settings
from hubbub.core.columns import plain
from hubbub.data.results import check_destination
from hubbub.messaging.message import Message
from hubbub.simulation.model import Model

INTERRUPTED = 130  # what a shell reports for Ctrl-C


def run(
    model: Annotated[str, Argument(help="A bundled name, file.py[:Class] or module:Class.")],
    steps: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Default: the model's default_steps, else until it ends."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="S", help="Default: drawn and reported.")] = None,
    engine: Annotated[str | None, Option(metavar="E", help="python or compiled.")] = None,
    schedule: Annotated[
        str | None, Option(metavar="S", help="random, sequential, simultaneous or event.")
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", help="Turns at once, under simultaneous.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
    ] = None,
    record: Annotated[
        list[str] | None, Option(metavar="Class.field", help="Record agents' values. Repeatable.")
    ] = None,
    record_every: Annotated[
        int | None, Option(metavar="N", help="Steps between rows; 0 keeps the first and last.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save the results here.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace results in DIR.")] = False,
    trace: Annotated[bool, Option("--trace", help="Print each message as it is sent.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run a model and print a summary. Ctrl-C stops it and keeps the rows so far."""
    try:
        # What the model prints must not spoil the JSON.
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            cls = find_model(model)
            made = cls(
                **read_settings(cls, settings or []),
                **_given(seed=seed, engine=engine, schedule=schedule, threads=threads),
                **_given(record=record, record_every=record_every, trace_messages=trace or None),
            )
            if trace:
                made.event_bus._listeners.append(_print_message)
            if out:
                check_destination(out, overwrite)
            summary = _run(made, cls.default_steps if steps is None else steps, out)
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except Exception as error:
        report(error)
        raise typer.Exit(1) from None
    print(json.dumps(_finite(summary)) if as_json else _as_text(summary))
    raise typer.Exit(INTERRUPTED if summary["interrupted"] else 0)


def _print_message(message: Message[Any]) -> None:
    line = f"[{message.time:g}] {message}"
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), flush=True)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _run(model: Model, steps: int | None, out: Path | None) -> dict[str, Any]:
    start, interrupted = time.perf_counter(), False
    try:
        with showing_progress(model, steps):
            model.run(steps)
    except KeyboardInterrupt:
        interrupted = True
    except Exception:
        if out and model._collector.last_metrics():
            Model.results_so_far(model).save(out, overwrite=True)
            print(f"The rows so far are in {out}.", file=sys.stderr)
        raise
    seconds = time.perf_counter() - start
    results, last = Model.results_so_far(model), model._collector.last_metrics()
    if out and last:
        results.save(out, overwrite=True)
    facts = ("model", "engine", "schedule", "seed", "parameters", "steps")
    is_whole = bool(last) and last["step"] == model.steps  # not stopped halfway through a step
    return {
        **{name: plain(results.manifest[name]) for name in facts},
        "metrics": {name: plain(last[name]) for name in last if name not in ("step", "time")},
        "metrics_step": last.get("step"),
        "fingerprint": model.fingerprint() if is_whole else None,
        "seconds": seconds,
        "interrupted": interrupted,
        "out": str(out) if out and last else None,
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(summary: dict[str, Any]) -> str:
    steps = f"{summary['steps']:,} step{'s' * (summary['steps'] != 1)}"
    lines = [
        f"{summary['model']}: {'interrupted after ' * summary['interrupted']}{steps} in "
        f"{summary['seconds']:.2f} s ({summary['engine']} engine, seed {summary['seed']})"
    ]
    rows = [*summary["metrics"].items()]
    if rows and summary["metrics_step"] != summary["steps"]:
        rows.append(("measured at step", summary["metrics_step"]))
    rows += [(label, summary[key]) for label, key in _FOOTER if summary[key]]
    width = max((len(name) for name, _ in rows), default=0)
    for name, value in rows:
        lines.append(f"  {name:{width}}  {format(value, '.6g' if type(value) is float else '')}")
    return "\n".join(lines)


_FOOTER = (("fingerprint", "fingerprint"), ("saved in", "out"))
