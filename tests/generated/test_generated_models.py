"""Whole generated models give one result on any engine, threads, partitions or checkpoint.

HUBBUB_MODELS sets how many are tried, and HUBBUB_FIRST_SEED the seed of the first.
"""

import itertools
import os
from collections import Counter

import pytest
from model_generator import generate
from model_runs import difference, load, play

import hubbub as hb
from hubbub.compiled import departed, measuring, model_code

FIRST = int(os.environ.get("HUBBUB_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HUBBUB_MODELS", 16)))


@pytest.mark.parametrize("seed", SEEDS)
def test_one_seed_gives_one_result(seed, tmp_path, monkeypatch):
    if seed % 2:  # partitions import a model if they can, and else are sent its code
        monkeypatch.syspath_prepend(tmp_path)
    if seed % 3:  # or too few agents would die for their rows to be used again
        monkeypatch.setattr(departed, "FEWEST", 0)
    if seed % 4 == 3:  # or no model would be large enough for what Python calls to be compiled
        monkeypatch.setattr(model_code, "WORTH_COMPILING", 0)
        monkeypatch.setattr(model_code, "SMALLEST_SET", 0)
    if report := difference(generate(seed), tmp_path):
        pytest.fail(report, pytrace=False)


@pytest.mark.filterwarnings("ignore")
def test_the_models_do_something(tmp_path):
    """Runs that stand still, or fail in every step, would agree whatever the engines did."""
    models, shown = 40, Counter()
    for case in map(generate, range(models)):
        case.options |= {"record": ["Animal.n", "Animal.x"], "record_every": 1}
        model, errors, _ = play(load(case, tmp_path), case, tmp_path)
        results, counts = model.results_so_far(), model.event_bus.counts
        rows = results.agents
        first = set(rows.filter(step=0)["id"])
        signs = {
            "steps": rows["step"].n_unique() > 5,
            "changes": rows.n_unique(["id", "n", "x"]) > rows.n_unique("id") + 4,
            "births": set(rows["id"]) - first,
            "deaths": first - {agent.id for agent in model.agents},
            "log": results.events,
            "steps after an error": errors and min(errors) < rows["step"].max(),
            **{name: counts[name] for name in ("handled", "pending", "cancelled", "dead")},
        }
        shown.update(name for name, sign in signs.items() if sign)
    assert min(shown["steps"], shown["changes"]) > 0.8 * models, shown
    assert min(shown[name] for name in signs) >= 0.1 * models, shown


@pytest.mark.filterwarnings("ignore")
def test_quiet_models_stay_in_machine_code(tmp_path, monkeypatch):
    """Steps and metrics that were all left to Python would agree too."""
    take, rows = measuring.Measurer._take_columns, []

    def spy(measurer, routine):
        columns = take(measurer, routine)
        rows.extend(columns[0])
        return columns

    monkeypatch.setattr(measuring.Measurer, "_take_columns", spy)

    def stays(case):
        rows.clear()
        model, _, _ = play(load(case, tmp_path), case, tmp_path, engine="compiled")
        compiled = hb.explain(model).partition("Python:")[0].split()
        return rows and {"World.step", "World.survey"} <= {*compiled}

    quiet = (case for case in map(generate, range(50)) if "quiet" in case.traits)
    assert len([*itertools.islice(filter(stays, quiet), 3)]) == 3


def test_a_difference_is_reported_with_the_seed_and_the_source(tmp_path):
    case = generate(0)
    case.source += "import os\nWorld.run_finished = lambda m: m.memory.update(a=os.urandom(8))\n"
    report = difference(case, tmp_path)
    assert case.source in report
    assert "Seed 0 fails" in report
    assert "\nexpected memory: " in report
