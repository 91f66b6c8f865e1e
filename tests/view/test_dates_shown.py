"""Figures, cards and the command's summary of a model with a calendar."""

import json
from datetime import datetime, timedelta

import dated_models
import pytest
from dated_models import Park
from typer.testing import CliRunner

from hubbub.cli.app import app


@pytest.mark.parametrize(
    ("hours", "steps"), [(1, 0), (6, 9), (24, 1), (24, 10), (24, 400), (720, 300)]
)
def test_metrics_are_drawn_against_dates_whose_labels_stay_apart(hours, steps):
    figure = Park(hours=hours).run(steps).plot("walks", "walks")
    figure.canvas.draw()
    panel = figure.axes[0]
    moments = [datetime(2020, 2, 28) + timedelta(hours=hours * step) for step in range(steps + 1)]
    assert panel.lines[0].get_xdata().astype("datetime64[us]").tolist() == moments
    boxes = [label.get_window_extent() for label in panel.get_xticklabels()]
    assert panel.get_xlabel() == "date" and boxes[1:]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize(("hours", "text"), [(6, "2020-02-28 18:00"), (24, "2020-03-02")])
def test_pictures_and_cards_show_the_date(hours, text):
    model = Park(hours=hours)
    results = model.run(3)
    assert model.plot().axes[0].get_title() == f"Park, step 3, {text}"
    assert f"step 3, {text}, 3 agents" in model._repr_html_()
    assert f"<td>{text}" in results._repr_html_() and "datetime" not in model._repr_html_()[:900]


def test_the_commands_summary_has_a_date_only_with_a_calendar():
    def output(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--steps=9"])
        assert result.exit_code == 0, result.output
        return result.stdout

    park = f"{dated_models.__file__}:Park"
    assert "  date         2020-03-01 06:00\n" in output("run", park)
    summary = json.loads(output("run", park, "--json"))
    assert (summary["date"], summary["metrics"]["month_began"]) == (
        "2020-03-01 06:00",
        "2020-03-01",
    )
    assert "date" not in json.loads(output("run", "wealth", "--json"))
    output("check", park)
