"""How models, results and studies show in a notebook. All of a user's text is escaped."""

import base64
import enum
import reprlib
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from html import escape
from typing import TYPE_CHECKING, Any

from hubbub.core.calendar import date_text
from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.data.results import Results, lazy_tables
from hubbub.experiments.calibration import Calibration
from hubbub.experiments.sensitivities import Sensitivity
from hubbub.experiments.study import Study, tally_of
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of

if TYPE_CHECKING:
    import polars as pl

MOST_ROWS = 20


def of_model(model: Model) -> str:
    when = ", ".join(filter(None, (f"step {model.steps:,}", date_text(model))))
    facts = f"{when}, {len(model.agents):,} agents, seed {model.seed}"
    parameters = [
        (name, getattr(model, name), field.param.doc if field.param else "")
        for name, field in schema_of(model).params.items()
    ]
    last = runner_of(model).collector.last_metrics()
    metrics = [(name, value) for name, value in last.items() if name not in ("step", "time")]
    return _card(
        type(model).__name__,
        f"{facts}, {model.schedule} schedule, {model.engine} engine",
        _table(("parameter", "value", "meaning"), parameters),
        _table(("metric", f"at step {last.get('step')}"), metrics),
        # Showing a model must not set it up: its parameters may still be changed.
        _picture(lambda: Model.plot(model), "The model's space") if last else "",
    )


def of_results(results: Results) -> str:
    manifest, metrics = results.manifest, results.metrics
    tables = ", ".join(lazy_tables(results))
    return _card(
        f"Results of {manifest['model']}",
        f"{manifest['steps']:,} steps, seed {manifest['seed']}; tables: {tables}",
        _frame(metrics.tail(1)),
        _picture(results.plot, "The metrics, step by step") if len(metrics) > 1 else "",
    )


def of_study(study: Study) -> str:
    tally = tally_of(study)
    counts = f"{len(tally.outcomes):,} runs, {len(tally.failures):,} failed"
    return _card(
        f"Study of {study.manifest['model']}",
        f"{counts}, {study.missing:,} missing, seed {study.manifest['seed']}",
        _frame(study.summary),
        _picture(study.plot, "The final metrics at each point"),
    )


def of_sensitivity(result: Sensitivity) -> str:
    return _card(
        f"Sensitivity of {result.study.manifest['model']}",
        f"{len(result.study.runs):,} runs",
        _frame(result.indices),
        _picture(result.plot, "The indices as bars"),
    )


def of_calibration(result: Calibration) -> str:
    return _card(
        f"Calibration of {result.manifest['model']}",
        f"{len(result.trials):,} trials, loss {result.loss:.6g}, seed {result.seed}",
        _frame(result.estimates),
        _picture(result.plot, "The observed values and the fit"),
    )


def _card(title: str, facts: str, *parts: str) -> str:
    # The two classes keep MathJax 2 and 3 from reading dollar signs as formulas.
    head = f"<p><strong>{escape(title)}</strong>: {escape(facts)}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}{"".join(parts)}</div>'


def _frame(frame: "pl.DataFrame") -> str:
    more = f"<p>and {len(frame) - MOST_ROWS:,} more rows</p>" if len(frame) > MOST_ROWS else ""
    return _table(frame.columns, frame.head(MOST_ROWS).rows()) + more


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(_text(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return body and f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def _text(value: object) -> str:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, date):
        return str(value)
    if isinstance(value, str):
        return value if len(value) <= 200 else value[:199] + "…"
    return format(value, ".6g") if isinstance(value, float) else reprlib.repr(value)


def _picture(draw: Callable[[], Any], words: str) -> str:
    try:
        figure = draw()
    except InputError:  # there is nothing to draw, such as no space or no metric
        return ""
    return image("png", figure._repr_png_(), words)


def image(kind: str, content: bytes, words: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img src="{source}" alt="{escape(words)}" style="max-width:100%">'
