import asyncio
import inspect
import json
import random
from collections import Counter

import pytest

import hubbub as hb
from hubbub.cli.models import bundled, find_model_or_cluster
from hubbub.examples import color_game, job_market
from hubbub.examples.color_game import ColorGame
from hubbub.examples.hello import Hello
from hubbub.examples.job_market import Employer, Hire, JobMarket
from hubbub.examples.number_game import NumberGame
from hubbub.examples.ping_pong import PingPong
from hubbub.examples.rounds import Rounds
from hubbub.examples.skynet import Skynet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as that of dead letters


@pytest.fixture(params=["random", "sequential", "event"])
def schedule(request):
    return request.param


def last(results):
    return results.metrics.drop("step", "time").row(-1, named=True)


def test_each_greeter_is_set_up_hears_one_message_and_leaves_when_idle(schedule, capsys):
    results = Hello(seed=1, schedule=schedule, greeting="hi").run(10)
    lines = capsys.readouterr().out.splitlines()
    for name, friend in ("ann", "bob"), ("bob", "ann"):
        assert [line for line in lines if line.startswith(name)] == [
            f"{name} greets {friend}",
            f"{name} hears 'hi' from {friend}",
            f"{name} has no mail and leaves",
        ]
    assert results.metrics["present"].to_list() == [2, 2, 0]


@pytest.mark.parametrize("seed", range(3))
def test_no_round_opens_before_the_last_has_closed(schedule, seed):
    results = Rounds(seed=seed, schedule=schedule, trace_messages=True).run()
    assert last(results) == {"started": 4, "continued": 8, "done": 12, "closed": 3}
    sent = results.messages["kind"].to_list()
    assert sent == ["start"] * 4 + ["done"] * 4 + (["continue"] * 4 + ["done"] * 4) * 2
    for row in results.metrics.iter_rows(named=True):
        assert row["closed"] == row["done"] // 4
        assert row["started"] + row["continued"] <= 4 * (row["closed"] + 1)


def test_a_player_sees_exactly_the_others_that_show_its_colour(schedule):
    sizes = []

    class Checked(color_game.Player):
        def see(self, others):
            showing = self.model.agents.where(lambda each: each.color is self.notices)
            assert [each.name for each in others] == [e.name for e in showing if e is not self]
            sizes.append(len(others))

    class Game(ColorGame):
        def setup(self):
            self.add_many(Checked, 3, notices=list(color_game.COLORS))

    Game(seed=1, schedule=schedule).run(50)
    assert (len(sizes), set(sizes)) == (150, {0, 1, 2})


def test_a_player_sees_the_new_colours_of_those_before_it(engine):
    model = ColorGame(seed=1, schedule="sequential", engine=engine)
    model.run(0)
    for _ in range(30):
        old = [player.color for player in model.agents]
        results = model.run(1)
        new = [player.color for player in model.agents]
        expected = [(new[: p.id] + old[p.id + 1 :]).count(p.notices) for p in model.agents]
        assert [player.seen for player in model.agents] == expected
        assert last(results) == {"sightings": sum(expected)}


@pytest.mark.parametrize(
    ("numbers", "seen"),
    [([5, 12, 21], [[12], [5, 21], [12]]), ([5, 15], [[], []])],
)
def test_a_player_sees_numbers_less_than_ten_away(engine, schedule, numbers, seen):
    model = NumberGame(players=len(numbers), seed=1, schedule=schedule, engine=engine)
    model.run(0)
    model.agents.set("number", numbers)
    model.run(1)
    assert [(p.seen, p.seen_sum) for p in model.agents] == [(len(s), sum(s)) for s in seen]


def test_the_numbers_go_from_0_to_30(engine):
    results = NumberGame(players=20, seed=1, engine=engine, record=["Player.number"]).run(30)
    assert set(results.agents["number"]) == set(range(31))


@pytest.mark.parametrize("seed", range(3))
def test_no_job_is_filled_twice_and_nobody_is_hired_twice(seed):
    model = JobMarket(seed=seed, eagerness=1, latency=0.001)
    results = model.run()
    hires, jobs = results.events[Hire], model.agents.of(Employer).sum("job")
    assert len(hires) == hires.select("employer", "job").n_unique() == hires["seeker"].n_unique()
    assert len(hires) > 3
    assert last(results) == {"employed": len(hires), "vacancies": jobs - len(hires)}
    assert (model.steps, model.event_bus.pending) == (model.days + 1, [])


def test_the_job_market_is_the_same_under_any_latencies(monkeypatch):
    def outcome(seed, longest):
        delays = random.Random(seed)
        monkeypatch.setattr(
            job_market, "call_outside", lambda _: asyncio.sleep(delays.uniform(0, longest))
        )
        model = JobMarket(seed=1, trace_messages=True)
        results = model.run()
        trace = results.messages.drop("wall_time")
        return model.fingerprint(), results.events[Hire].rows(), trace.rows()

    assert outcome(0, 0) == outcome(1, 0.003) == outcome(2, 0.003)


def test_the_job_market_says_that_it_needs_the_event_schedule():
    with pytest.raises(RuntimeError, match='schedule="event"'):
        JobMarket(schedule="random", latency=0).run()


def test_each_posting_is_one_flow(tmp_path):
    model = JobMarket(seed=1, latency=0, trace_messages=True)
    results = model.run()
    results.export_flows(tmp_path / "flows.json")
    flows = [flow["steps"] for flow in json.loads((tmp_path / "flows.json").read_text())["flows"]]
    postings = [steps for steps in flows if steps[0]["event_kind"] != "EndEvent"]
    assert len(postings) == model.employers * model.days
    for steps in postings:
        kinds, employer = Counter(step["event_kind"] for step in steps), steps[0]["to_agent_id"]
        assert (kinds["StartEvent"], kinds["Posting"]) == (1, model.seekers)
        assert kinds["Hire"] <= 1
        assert all(employer in (step["from_agent_id"], step["to_agent_id"]) for step in steps)
    assert sum(step["event_kind"] == "Hire" for steps in postings for step in steps) == len(
        results.events[Hire]
    )


@pytest.mark.parametrize("messages", [0, 7, 1000])
def test_ping_pong_handles_every_message(engine, schedule, messages):
    results = PingPong(messages=messages, seed=1, schedule=schedule, engine=engine).run()
    assert last(results) == {"handled": messages}


@pytest.mark.parametrize("n", [1, 2, 11, 1234])
def test_skynet_adds_up_all_numbers(engine, schedule, n):
    model = Skynet(population=n, seed=1, schedule=schedule, engine=engine)
    assert last(model.run()) == {"total": n * (n - 1) // 2}
    assert len(model.agents) == 0


def can_compile(name):
    cls = find_model_or_cluster(name)
    source = inspect.getsource(inspect.getmodule(cls))
    return issubclass(cls, hb.Model) and not ("async def" in source or "hubbub.patterns" in source)


@pytest.mark.long
@pytest.mark.parametrize("name", [*filter(can_compile, bundled())])
def test_every_model_compiles_unless_it_is_async_or_uses_patterns(name, capsys):
    found = []
    for engine in ("python", "compiled"):
        model = find_model_or_cluster(name)(seed=4, engine=engine)
        results = model.run(3 if name in ("skynet", "ping-pong") else 60)
        tables = [each.write_json() for each in (results.metrics, *results.events.values())]
        found.append((tables, capsys.readouterr().out, model.fingerprint()))
    assert found[0] == found[1]
