"""The checks of the examples that use the patterns."""

import itertools
import math
import random

import networkx as nx
import pytest
from pattern_tools import every_schedule, last, no_dead_letters, repickle
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.contract_net import ContractNet, Trade
from hubbub.examples.fire_patrol import FirePatrol
from hubbub.examples.lrta import Lrta, Trial
from hubbub.examples.rock_collectors import RockCollectors
from hubbub.examples.workflow import DesignProject
from hubbub.examples.yellow_pages import Client, Errand, Provider, YellowPages

pytestmark = no_dead_letters
MODELS = [RockCollectors, FirePatrol, Lrta, DesignProject, ContractNet, YellowPages]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("rock-collectors", "delivers a rock"),
        ("fire-patrol", "action 83: the fire in cell 9 is out"),
        ("lrta", "A D E costs 14, and no estimate changed"),
        ("workflow", "the project is finished"),
        ("workflow --set has_designer=no", "for a Performer to hold the role designer"),
        ("contract-net --set holdings=[[0,1,20],[21,22]]", "payoff from 9.00 to 17.50"),
        ("yellow-pages", "nobody can"),
    ],
)
def test_each_ends_by_itself_and_tells_what_happened(name, line):
    done = CliRunner().invoke(app, f"run {name} --seed 1")
    assert (done.exit_code, line in done.stdout) == (0, True), done.output


@every_schedule
@pytest.mark.parametrize("cls", MODELS)
def test_agents_that_are_pickled_after_every_step_do_what_they_would_have_done(cls, schedule):
    class Pickled(cls):
        def step_finished(self):
            for agent in self.agents:
                repickle(agent)

    plain, pickled = (each(seed=2, schedule=schedule) for each in (cls, Pickled))
    assert plain.run().metrics.equals(pickled.run().metrics)
    assert plain.fingerprint() == pickled.fingerprint()


@pytest.mark.parametrize("cls", MODELS)
def test_threads_do_not_change_the_result(cls):
    one, three = (cls(seed=1, schedule="simultaneous", threads=n) for n in (1, 3))
    assert one.run(60).metrics.equals(three.run(60).metrics)
    assert one.fingerprint() == three.fingerprint()


@every_schedule
@pytest.mark.parametrize("seed", range(3))
def test_no_rock_is_lost_and_all_ten_are_delivered(schedule, seed):
    results = RockCollectors(seed=seed, schedule=schedule).run()
    metrics = results.metrics
    assert set(metrics["lying"] + metrics["carried"] + metrics["delivered"]) == {10}
    assert last(results) == {"lying": 0, "carried": 0, "delivered": 10}


@every_schedule
def test_a_crowd_of_explorers_does_not_jam_the_base(schedule):
    model = RockCollectors(seed=1, schedule=schedule, size=5, explorers=6, rocks=60)
    assert last(model.run(5000))["delivered"] == 60


@every_schedule
@pytest.mark.parametrize("cell", [(0, 0), (10, 3), (5, 9), (4, 5)])
def test_an_unobstructed_trip_home_takes_the_manhattan_distance(schedule, cell):
    model = RockCollectors(seed=1, schedule=schedule, explorers=1)
    model.run(0)
    (explorer,) = model.agents
    model.grid.move(explorer, cell)
    model.ground[cell] += 1
    rules = []
    while not explorer.unloaded:
        model.run(1)
        rules.append(explorer.last_rule)
    assert rules == ["pick_up", *["go_home"] * (abs(cell[0] - 5) + abs(cell[1] - 5)), "unload"]


@every_schedule
def test_the_fires_are_out_after_actions_16_49_and_83(schedule):
    results = FirePatrol(seed=1, schedule=schedule, trace_messages=True).run()
    assert results.memory["out_after"] == [16, 49, 83]
    actions = results.messages.filter(sender="helicopter")["content"].to_list()[1:]
    assert (actions[0], actions[16], actions[49]) == ("right", "right", "left")  # it resumes


@every_schedule
def test_from_position_p_a_fire_at_f_costs_p_plus_f_plus_2_actions(schedule):
    for p, f in itertools.product(range(1, 6), repeat=2):
        if abs(p - f) <= 1:  # it starts in sight, as the helicopter comes to p
            results = FirePatrol(schedule=schedule, length=6, fires={p: f}).run()
            assert results.memory["out_after"] == [p + (p + f + 2)]


@pytest.mark.parametrize("seed", range(10))
def test_any_fires_are_put_out(seed):
    draws = random.Random(seed)
    length = draws.randint(2, 9)
    fires = {draws.randint(1, 30): draws.randrange(1, length) for _ in range(8)}
    model = FirePatrol(length=length, fires=fires)
    assert last(model.run(5000))["burning"] == 0
    assert max(fires) <= model.moves and model.steps < 5000


@every_schedule
def test_lrta_learns_the_two_maps(schedule):
    first, second = (
        Lrta(schedule=schedule, map=n).run().events[Trial].select("path", "cost").rows()
        for n in (1, 2)
    )
    assert first[-1] == ("A D E", 14)
    assert second[:2] == [("A C D E", 104)] * 2
    assert set(second[2:]) == {("A B D E", 102)}


@every_schedule
@pytest.mark.parametrize("seed", range(15))
def test_lrta_converges_to_a_shortest_path(schedule, seed):
    draws = random.Random(seed)
    size, is_directed = draws.randint(2, 12), seed % 2
    graph = nx.gnp_random_graph(size, 0.2, seed=seed, directed=is_directed)
    nx.add_cycle(graph, draws.sample(range(size), size))
    nx.set_edge_attributes(graph, {edge: draws.randint(1, 20) for edge in graph.edges}, "weight")
    truth = nx.shortest_path_length(graph, target=1, weight="weight")
    roads = [f"{a}{'->'[is_directed]}{b} {km}" for a, b, km in graph.edges(data="weight")]
    estimates = [f"{place} {draws.randint(0, km)}" for place, km in truth.items()]
    model = Lrta(
        schedule=schedule,
        roads=", ".join(roads),
        estimates=", ".join(estimates),
        start="0",
        goal="1",
    )
    path, cost = model.run().events[Trial].select("path", "cost").row(-1)
    assert cost == truth[0] == nx.path_weight(graph, list(map(int, path.split())), "weight")


def test_a_searcher_that_would_take_too_long_gives_up(capsys):
    Lrta(roads="A-B 1, A-E 1000000", max_moves=50).run()
    assert "gave up after 50 moves" in capsys.readouterr().out


BEFORE = """agree_terms brief, brief pick_method, brief send_estimate, send_estimate make_plan,
    make_plan send_plan, send_plan design, pick_method design, check deliver, deliver debrief,
    debrief report"""


@every_schedule
def test_the_project_keeps_its_partial_order_and_k_failed_checks_give_k_plus_1_designs(schedule):
    firsts = set()
    for seed in range(12):
        k = seed % 4
        model = DesignProject(seed=seed, schedule=schedule, failed_checks=k)
        assert last(model.run()) == {"designs": k + 1, "finished": True}
        history = model.project.history
        for earlier, later in map(str.split, BEFORE.split(",")):
            assert earlier not in history[history.index(later) :]
        assert history[6:-3] == ["design", "check"] * (k + 1)
        firsts.add(history[2])
    assert firsts == {"pick_method", "send_estimate"}  # the fork's branches do overlap


@every_schedule
@pytest.mark.parametrize(("seed", "mishaps"), [(0, 0), (1, 0.2), (2, 0.2)])
def test_letter_20_moves_at_five_and_a_half(schedule, seed, mishaps):
    holdings = [[0, 1, 20], [21, 22]]
    model = ContractNet(seed=seed, schedule=schedule, holdings=holdings, mishaps=mishaps)
    (trade,) = model.run().events[Trade].rows(named=True)
    assert (model.addresses[trade["letter"]], trade["price"]) == ((20,), 5.5)
    assert model.first_payoffs == [-5, 9]
    assert [postman.payoff() for postman in model.agents] == [3.5, 17.5]


class Audited(ContractNet):
    def settle(self, message):
        before = [postman.payoff() for postman in self.agents]
        super().settle(message)
        gains = [postman.payoff() - old for postman, old in zip(self.agents, before, strict=True)]
        *others, a, b = sorted(gains)
        assert not any(others) and a > 0 and math.isclose(a, b, abs_tol=1e-9)

    def step_finished(self):
        held = sorted(letter for postman in self.agents for letter in postman.letters)
        assert held == list(range(self.letters))
        assert self.agents.sum("payments") == pytest.approx(0, abs=1e-9)


@every_schedule
@pytest.mark.parametrize("seed", range(6))
def test_a_letter_has_one_owner_payments_sum_to_zero_and_each_trade_pays_both(schedule, seed):
    model = Audited(seed=seed, schedule=schedule, postmen=2 + seed % 4, mishaps=0.2 * (seed % 2))
    assert last(model.run())["trades"] > 0
    for giver, taker in itertools.permutations(model.agents, 2):  # and no trade is left undone
        assert not giver.busy
        rests = {a: giver.earnings([b for b in giver.letters if b != a]) for a in giver.letters}
        if rests:
            letter = max(rests, key=rests.get)
            now = giver.earnings(giver.letters) + taker.earnings(taker.letters)
            assert rests[letter] + taker.earnings([*taker.letters, letter]) <= now + 1e-8


@every_schedule
def test_the_postmen_use_the_whole_protocol(schedule):
    model = ContractNet(seed=1, schedule=schedule, postmen=5, mishaps=0.2, trace_messages=True)
    acls = model.run().messages.filter(kind="Acl")["content"]
    assert {text[1:].split()[0] for text in acls} == {
        *("cfp", "propose", "refuse", "accept-proposal", "reject-proposal", "inform", "failure")
    }


@every_schedule
@pytest.mark.parametrize("providers", [1, 2, 5])
def test_over_three_runs_answers_are_right_and_only_those_present_are_offered(
    schedule, providers, monkeypatch
):
    found, offers = Client.found, []

    def checked(client, service, names):
        present = client.model.agents.of(Provider).where(lambda each: each.service == service)
        assert names == sorted(each.name for each in present)
        offers.append(names)
        found(client, service, names)

    monkeypatch.setattr(Client, "found", checked)
    model = YellowPages(seed=1, schedule=schedule, providers=providers, clients=6, shifts=1)
    for run in range(3):
        if run:
            model.next_shift()
        errands = model.run().events[Errand]
        assert len(errands) == len(offers) == 6 * (run + 1)
    assert not any("provider1" in names for names in offers[6:])
    for service, a, b, provider, result in errands.drop("step", "time", "agent").rows():
        assert result == ({"add": a + b, "subtract": a - b}[service] if provider else None)
        assert providers == 1 or (provider is None) == (service == "multiply")


@every_schedule
def test_three_shifts_fit_in_one_run(schedule):
    assert last(YellowPages(schedule=schedule).run()) == {"answered": 6, "unanswered": 3}


@pytest.mark.parametrize(
    ("cls", "params", "text"),
    [
        (RockCollectors, {"size": 3}, "Take at most 2"),
        (FirePatrol, {"length": 8}, "cells from 1 to 7"),
        (FirePatrol, {"fires": [4]}, "Give moves"),
        (Lrta, {"roads": "A-E far"}, "Cannot read 'A-E far'"),
        (Lrta, {"roads": "A-E 0"}, "at least 1"),
        (Lrta, {"roads": "A>E 5, A>B 1, B-C 1"}, "No road leads from B to E"),
        (Lrta, {"goal": "Z"}, "no place 'Z'. It has A, B, C, D, E"),
        (Lrta, {"estimates": "b 3"}, "no place 'b'"),
        (ContractNet, {"holdings": [1, 2]}, "a list of numbers for each postman"),
        (ContractNet, {"holdings": [["a"]]}, "a list of numbers for each postman"),
    ],
)
def test_a_faulty_parameter_is_refused_with_the_cure(cls, params, text):
    with pytest.raises(hb.HubbubError, match=text):
        cls(**params).run()


def test_lrta_finds_the_shortest_way_to_another_goal_on_a_bundled_map():
    assert last(Lrta(map=2, goal="D").run())["cost"] == 1 + 1  # by way of B
