from collections import Counter

import numpy as np
import polars as pl
import pytest

import hubbub as hb
from hubbub.cli.models import bundled
from hubbub.examples.diffusion import Diffusion
from hubbub.examples.doodlebugs import Doodlebugs
from hubbub.examples.epidemic import Epidemic, Health
from hubbub.examples.life import Life, Pattern
from hubbub.examples.relay import Relay
from hubbub.examples.wealth import Wealth

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as that of dead letters

SCHEDULES = ["random", "sequential", "event", "simultaneous"]


@pytest.mark.parametrize(
    ("cls", "settings", "steps"),
    [
        (Wealth, {"population": 200}, 30),
        (Life, {"size": 12}, 15),
        (Life, {"size": 12, "threads": 2}, 15),
        (Diffusion, {"population": 200}, 15),
        (Doodlebugs, {"size": 20, "initial_ants": 150, "initial_bugs": 8}, 40),
        (Relay, {}, None),
        (Epidemic, {}, None),
        (Epidemic, {"population": 300}, None),
    ],
)
def test_both_engines_give_one_history_and_one_fingerprint(cls, settings, steps):
    slow, fast = (cls(seed=3, engine=engine, **settings) for engine in ("python", "compiled"))
    metrics = slow.run(steps).metrics
    assert metrics.equals(fast.run(steps).metrics)
    assert metrics[:, -1].n_unique() > 2
    assert slow.fingerprint() == fast.fingerprint()


# Wealth.


def test_money_is_conserved_and_the_gini_coefficient_settles_near_0_63():
    model = Wealth(seed=1, population=20_000, engine="compiled")
    for _ in range(30):
        gini = model.run(10).metrics["gini"]
        assert model.agents.sum("money") == 20_000
        assert model.agents.min("money") == 0
    assert gini[0] == 0
    assert gini[100:].mean() == pytest.approx(0.63, abs=0.01)


@pytest.mark.parametrize("population", [1, 2, 50])
def test_the_gini_coefficient_is_half_the_relative_mean_difference(population):
    model = Wealth(seed=2, population=population)
    for _ in range(10):
        model.run(3)
        money = model.agents.column("money")
        assert model.gini() == pytest.approx(abs(money[:, None] - money).mean() / money.mean() / 2)


# Life.


def board(life):
    cells = np.zeros((life.size, life.size), bool)
    cells[tuple(life.agents.column("pos").T)] = life.agents.column("alive")
    return cells


def boards(life, steps):
    return [life.run(min(step, 1)) and board(life) for step in range(steps + 1)]


def test_a_blinker_has_period_two(engine):
    first, second, third = boards(Life(size=5, pattern=Pattern.BLINKER, engine=engine), 2)
    assert first.sum() == second.sum() == 3
    assert (first != second).any()
    assert (first == third).all()


def test_a_glider_moves_one_cell_diagonally_in_four_steps_and_wraps_around(engine):
    seen = boards(Life(size=6, pattern=Pattern.GLIDER, engine=engine), 24)
    assert seen[0].sum() == 5
    for moves, each in enumerate(seen[::4]):
        assert (each == np.roll(seen[0], (moves, moves), (0, 1))).all()


def test_a_random_board_follows_the_numpy_rule_for_100_steps(engine):
    expected, *later = boards(Life(seed=1, size=20, density=0.35, engine=engine), 100)
    assert expected.mean() == pytest.approx(0.35, abs=0.07)
    for each in later:
        block = sum(np.roll(expected, (x, y), (0, 1)) * 1 for x in (-1, 0, 1) for y in (-1, 0, 1))
        expected = (block == 3) | (expected & (block == 4))
        assert (each == expected).all()
    assert expected.any()


# Diffusion.


def test_the_informed_share_never_falls_and_is_s_shaped():
    share = Diffusion(seed=1, population=10_000, engine="compiled").run(60).metrics["informed"]
    assert share.is_sorted()
    assert share[0] < 0.001 and share[-1] > 0.99
    gains = np.diff(share[::5])
    peak = gains.argmax()
    assert 1 < peak < len(gains) - 2
    assert (np.diff(gains[: peak + 1]) > 0).all() and (np.diff(gains[peak:]) < 0).all()


def test_news_on_a_complete_graph_follows_the_mean_field_recurrence():
    size, chance, runs = 500, 0.4, 12
    settings = {"population": size, "degree": size, "chance": chance, "sources": 25}
    shares = [
        Diffusion(seed=seed, engine="compiled", **settings).run(20).metrics["informed"]
        for seed in range(runs)
    ]
    expected = [25 / size] * 2  # what is told in step 1 is heard in step 2
    for _ in range(19):
        untold = (1 - chance / (size - 1)) ** (expected[-1] * size)
        expected.append(1 - (1 - expected[-1]) * untold)
    assert np.mean(shares, axis=0) == pytest.approx(expected, abs=0.03)


def test_the_spread_does_not_depend_on_the_order_of_turns():
    schedules = "random", "sequential", "simultaneous"
    runs = [Diffusion(seed=1, population=100, schedule=each).run(15) for each in schedules]
    assert all(run.metrics.equals(runs[0].metrics) for run in runs)


@pytest.mark.parametrize("cls", [Diffusion, Epidemic])
@pytest.mark.parametrize(
    ("size", "degree", "edges"), [(2, 8, 1), (7, 6, 21), (8, 99, 28), (500, 3, 750), (9, 0, 0)]
)
def test_a_random_network_has_its_mean_degree_up_to_the_complete_graph(cls, size, degree, edges):
    model, again = (cls(seed=1, population=size, degree=degree) for _ in range(2))
    model.run(0), again.run(0)
    assert len(model.network.edges()) == edges
    assert all(a != b for a, b, _ in model.network.edges())
    assert model.network.edges() == again.network.edges()


@pytest.mark.parametrize("cls", [Diffusion, Epidemic])
def test_a_network_too_large_to_hold_is_refused(cls):
    with pytest.raises(hb.HubbubError, match="Lower the degree"):
        cls(population=10_000_000, degree=1000).run(0)


# Doodlebugs.


def test_without_ants_all_bugs_die_on_their_third_turn(engine):
    results = Doodlebugs(seed=1, initial_ants=0, engine=engine).run(10)
    assert results.metrics["bugs"].to_list() == [20, 20, 20, 0]


def test_without_bugs_ants_fill_the_grid():
    ants = Doodlebugs(seed=1, initial_bugs=0, engine="compiled").run(30).metrics["ants"]
    assert ants[:3].to_list() == [1000] * 3
    assert ants.is_sorted() and ants[-1] == 2500


def correlation(early, late, lag):
    return np.corrcoef(early[: len(early) - lag], late[lag:])[0, 1]


@pytest.mark.parametrize("seed", [1, 2])
def test_ants_and_bugs_oscillate_and_bugs_lag_ants(seed):
    metrics = Doodlebugs(seed=seed, engine="compiled").run(1500).metrics[100:]
    ants, bugs = metrics["ants"].to_numpy(), metrics["bugs"].to_numpy()
    for counts in ants, bugs:
        assert counts.min() > 0
        # A swing is followed by its opposite, which a drift or a settled level would not show.
        assert min(correlation(counts, counts, lag) for lag in range(80)) < -0.25
    assert max(correlation(ants, bugs, lag) for lag in range(1, 30)) > 0.5
    assert all(correlation(ants, bugs, lag) > correlation(bugs, ants, lag) for lag in range(1, 25))


# Relay.


@pytest.mark.parametrize(
    ("schedule", "threads"), [*((each, 1) for each in SCHEDULES), ("simultaneous", 3)]
)
def test_each_of_the_relays_20_messages_is_handled_once(engine, schedule, threads):
    model = Relay(seed=1, engine=engine, schedule=schedule, threads=threads, trace_messages=True)
    results = model.run()
    mail = results.messages
    assert Counter(mail["kind"]) == {"start": 5, "report": 5, "Request": 5, "Answer": 5}
    assert (mail["sender"] != mail["receiver"]).all()
    assert results.metrics["handled"][-1] == 20
    counts = model.event_bus.counts
    assert counts["sent"] == counts["handled"] == 20
    asked = Counter(mail.filter(kind="Request")["receiver"])
    for worker in model.agents.named("Worker"):
        assert (worker.starts, worker.requests, worker.answers) == (1, asked[worker.name], 1)
        assert worker.square == worker.id**2
    plain = Relay(seed=1, engine=engine, schedule=schedule, threads=threads)
    assert plain.run().metrics.equals(results.metrics)
    assert plain.fingerprint() == model.fingerprint()


# Epidemic.


@pytest.mark.parametrize(("r0", "reached"), [(1.5, 0.583), (2, 0.797), (3, 0.941)])
def test_major_outbreaks_in_a_well_mixed_population_reach_the_final_size(r0, reached):
    size, degree, recovery = 5000, 40, 0.25
    settings = {"population": size, "degree": degree, "recovery": recovery, "first_cases": 5}
    settings |= {"transmission": recovery * r0 / (degree - r0), "engine": "compiled"}
    ends = [Epidemic(seed=seed, **settings).run().metrics[-1] for seed in range(12)]
    assert all(end["infected"].item() == 0 for end in ends)
    major = [share for end in ends if (share := end["recovered"].item() / size) > 0.1]
    assert len(major) >= 8
    assert np.mean(major) == pytest.approx(reached, abs=0.015)


def test_an_illness_and_an_infection_race_in_continuous_time():
    pairs = 4000
    people = {"health": ["I", "S"] * pairs, "susceptibility": [1, 0.5] * pairs}
    contacts = {"source": range(0, 2 * pairs, 2), "target": range(1, 2 * pairs, 2)}
    contacts["weight"] = [3] * pairs
    model = Epidemic(seed=1, people=people, contacts=contacts, transmission=2, recovery=1)
    model.run(1)
    ill = model.agents.column("health")[::2] == Health.INFECTED
    assert ill.mean() == pytest.approx(np.exp(-1), abs=0.025)
    model.run()
    assert model.cases / pairs - 1 == pytest.approx(3 / (3 + 1), abs=0.025)


def test_the_counts_are_those_of_the_people_and_the_vaccinated_stay_well():
    model = Epidemic(seed=1, transmission=1)
    for _ in range(10):
        row = model.run(1).metrics.row(-1, named=True)
        counts = Counter(model.agents.column("health"))
        assert all(row[health.name.lower()] == counts[health] for health in Health)
    assert model.cases > 90
    protected = model.agents.where(lambda each: each.vaccinated)
    assert len(protected) and Health.INFECTED not in protected.column("health")
    assert sum(each.health is Health.RECOVERED for each in protected) <= 4  # those of the file


def test_first_cases_are_drawn_among_those_at_risk_if_nobody_is_infected(engine):
    people = pl.DataFrame(
        {"name": [*"abcd"], "health": [*"SSRS"], "vaccinated": [False, True, False, False]}
    )
    model = Epidemic(people=people, contacts={"from": ["a"], "to": ["b"]}, engine=engine)
    model.run(0)
    assert [each.health.value for each in model.agents] == [*"ISRI"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": 10, "people": "people.csv"}, "Give it or them"),
        ({"people": "people.csv"}, "people needs contacts too"),
        ({"contacts": {"from": ["p001"], "to": ["p002"], "weight": [-1]}}, "p001 and p002"),
        (
            {"people": {"name": [*"ab"], "susceptibility": [1, -1]}}
            | {"contacts": {"from": ["a"], "to": ["b"]}},
            "b has a negative susceptibility",
        ),
    ],
)
def test_the_epidemic_refuses_input_that_makes_no_sense(settings, message):
    with pytest.raises(hb.HubbubError, match=message):
        Epidemic(**settings).run(0)


def test_the_folder_of_data_is_not_listed_as_a_model():
    assert "epidemic" in bundled() and "data" not in bundled()
