"""The gallery's auctions, bargains, votes and games."""

import json
import math
import random
from collections import Counter
from itertools import combinations

import pytest
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.clarke_tax import ClarkeTax
from hubbub.examples.english_auction import EnglishAuction, Form
from hubbub.examples.prisoners_dilemma import PrisonersDilemma, Strategy
from hubbub.examples.shapley import Payment, Shapley
from hubbub.examples.vickrey import Vickrey
from hubbub.examples.voting import Voter, Voting
from hubbub.examples.zeuthen import Zeuthen

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as that of dead letters

SCHEDULES = ["random", "sequential", "simultaneous", "event"]


@pytest.fixture(params=SCHEDULES)
def schedule(request):
    return request.param


def ran(cls, schedule, seed=1, **params):
    model = cls(seed=seed, schedule=schedule, **params)
    model.run(until=lambda model: model.steps == 2000)
    assert model.steps < 2000, "it did not end by itself"
    return model


def sale(model):
    return model.auctioneer.winner, model.price()


@pytest.mark.parametrize("seed", range(3))
def test_the_open_auction_goes_to_the_highest_value_at_about_the_second(schedule, seed):
    assert sale(ran(EnglishAuction, schedule, seed)) in [("bidder5", 310), ("bidder5", 320)]


def test_the_auctioneer_sells_at_the_first_price_with_one_taker(schedule):
    assert sale(ran(EnglishAuction, schedule, form=Form.AUCTIONEER)) == ("bidder5", 320)


def test_when_all_drop_out_at_once_one_of_them_buys_at_the_price_before(schedule):
    options = {"form": Form.AUCTIONEER, "values": [120, 205, 209]}
    sales = {sale(ran(EnglishAuction, schedule, seed, **options)) for seed in range(8)}
    assert sales == {("bidder2", 200), ("bidder3", 200)}


@pytest.mark.parametrize("form", Form)
def test_a_lone_bidder_pays_the_reserve_and_below_it_there_is_no_sale(schedule, form):
    assert sale(ran(EnglishAuction, schedule, form=form, values=[420])) == ("bidder1", 100)
    assert sale(ran(EnglishAuction, schedule, form=form, values=[80, 99])) == ("", 0)


@pytest.mark.parametrize("form", Form)
def test_nobody_bids_above_their_value_and_no_loser_would_raise(schedule, form):
    for seed in range(6):
        model = EnglishAuction(seed=seed, schedule=schedule, form=form, random_bidders=2 + seed)
        sent = []
        model._engine.queue.listeners.append(sent.append)
        model.run()
        values = {each.name: each.value for each in model.agents.named("bidder")}
        bids = [message for message in sent if message.action == "Bid"]
        assert bool(bids) == (form is Form.OPEN)
        assert all(bid.content.amount <= values[bid.sender] for bid in bids)
        winner, price = sale(model)
        assert 100 <= price <= values.pop(winner)
        assert price == 100 or price - 10 <= max(values.values())
        assert max(values.values()) < price + 10


def test_the_vickrey_winner_pays_the_second_bid_or_the_reserve(schedule):
    assert sale(ran(Vickrey, schedule)) == ("bidder5", 310)
    assert sale(ran(Vickrey, schedule, values=[80, 420])) == ("bidder2", 100)
    assert sale(ran(Vickrey, schedule, values=[420])) == ("bidder1", 100)
    assert sale(ran(Vickrey, schedule, values=[80, 99])) == ("", 0)


def test_no_vickrey_bid_pays_better_than_the_true_one(schedule):
    draw, regrets = random.Random(schedule), 0
    for _ in range(12):
        value = draw.randint(50, 499)
        others = [draw.randint(50, 499) for _ in range(draw.randint(1, 3))]

        def surplus(bid, value=value, others=others):
            model = ran(Vickrey, schedule, values=[value, *others], bids=[bid, *others])
            return model.agents["bidder1"].surplus

        honest = surplus(value)
        assert honest == max(0, value - max(100, *others))
        lies = [surplus(bid) for bid in (0, 600, max(others), draw.randint(50, 499))]
        assert max(lies) <= honest
        regrets += min(lies) < honest
    assert regrets > 6


def test_the_bargainers_open_at_equal_risks_and_meet_at_the_nash_solution(schedule, capsys):
    model = ran(Zeuthen, schedule)
    assert (model.deal(), model.gap()) == (2.5, 0)
    lines = capsys.readouterr().out.splitlines()
    assert lines[2] == "buyer offers 0.2 (its risk was 48/49 against 48/49)"
    assert lines[3].startswith("seller offers 4.7 ")  # 4.8 would only level the risks


def test_any_deal_has_the_largest_product_of_utilities_between_the_openings(schedule):
    draw = random.Random(schedule)
    for _ in range(15):
        bid, ask, worth = sorted(draw.randint(0, 40) for _ in range(3))
        model = ran(Zeuthen, schedule, bid=bid / 10, ask=ask / 10, worth=worth / 10)
        products = {tenths: (worth - tenths) * tenths for tenths in range(bid, ask + 1)}
        assert products[round(model.deal() * 10)] == max(products.values())


@pytest.mark.parametrize(
    "pay",
    [
        {"w311": 8.5286, "w131": 12.1929, "w113": 15.2786},
        {"w311": 11.875, "w123": 24.125, "w111": 0},
    ],
)
def test_workers_earn_their_shapley_values(schedule, pay):
    model = ran(Shapley, schedule, tasks=1, task=(6, 12, 18), team=list(pay))
    assert {name: model.agents[name].earned for name in pay} == pytest.approx(pay, abs=5e-5)


def test_the_payments_for_each_task_sum_to_its_price(schedule, capsys):
    model = ran(Shapley, schedule, seed=SCHEDULES.index(schedule), tasks=60)
    prices = [int(line.split("pays ")[1][:2]) for line in capsys.readouterr().out.splitlines()]
    payments = model.results_so_far().events[Payment]
    paid = payments.drop("worker").group_by("task").sum().sort("task")["amount"].to_list()
    assert paid == pytest.approx(prices)
    assert len(payments) == 180 and payments["amount"].min() >= 0
    assert model.earned() == pytest.approx(model.spent())


def test_payments_match_the_formula_that_weighs_subsets():
    draw = random.Random(1)
    for _ in range(20):
        task = tuple(draw.randint(1, 20) for _ in range(3))
        team = sorted({"w" + "".join(draw.choices("123", k=3)) for _ in range(4)})
        model = ran(Shapley, "random", tasks=1, task=task, team=team)

        def worth(names, task=task):
            times = (min(task[i] / int(name[i + 1]) for name in names) for i in range(3))
            return 1 / sum(times) if names else 0

        paid = [name for name in team if model.agents[name].earned]
        assert worth(paid) == pytest.approx(worth(team))
        assert all(worth(less) < worth(team) - 1e-12 for less in combinations(team, len(paid) - 1))
        for name in paid:
            rest = [other for other in paid if other != name]
            value = sum(
                (worth([*some, name]) - worth(some)) / math.comb(len(rest), size) / len(paid)
                for size in range(len(paid))
                for some in combinations(rest, size)
            )
            assert model.agents[name].earned == pytest.approx(sum(task) * value / worth(paid))


def test_a_resident_who_exaggerates_gets_its_way_and_is_worse_off(schedule):
    honest = ran(ClarkeTax, schedule)
    assert (honest.lights(), [honest.agents[name].tax for name in "abc"]) == (2, [0, 5, 10])
    lying = ran(ClarkeTax, schedule, lies={"a": [0, 20, 10, 70]})
    assert (lying.lights(), [lying.agents[name].tax for name in "abc"]) == (3, [40, 0, 0])
    assert honest.agents["a"].gain - lying.agents["a"].gain == 15


def test_no_report_pays_better_than_the_truth_under_the_clarke_tax(schedule):
    draw, regrets = random.Random(schedule), 0
    for _ in range(12):
        options = draw.randint(2, 5)
        rows = [draw.choices(range(-50, 100), k=options) for _ in range(draw.randint(2, 5))]
        values = dict(zip("abcde", rows, strict=False))
        honest = ran(ClarkeTax, schedule, values=values).agents["a"].gain
        for _ in range(4):
            lie = draw.choices(range(-200, 200), k=options)
            liar = ran(ClarkeTax, schedule, values=values, lies={"a": lie}).agents["a"]
            assert liar.gain <= honest and liar.tax >= 0
            regrets += liar.gain < honest
    assert regrets > 6


def test_the_condorcet_winner_is_elected_though_borda_prefers_another(schedule):
    model = ran(Voting, schedule, candidates=3, ballots={(0, 1, 2): 3, (1, 2, 0): 2})
    assert (model.winner(), model.condorcet(), model.teller.borda) == (0, True, [11, 12, 7])


def test_borda_settles_a_cycle(schedule):
    model = ran(Voting, schedule, candidates=3, ballots={(0, 1, 2): 4, (1, 2, 0): 4, (2, 0, 1): 3})
    assert (model.winner(), model.condorcet(), model.teller.borda) == (1, False, [22, 23, 21])


def test_a_condorcet_winner_always_wins_and_otherwise_the_borda_winner(schedule):
    draw, outcomes = random.Random(schedule), Counter()
    for seed in range(40):
        size = draw.randint(2, 6)
        model = ran(Voting, schedule, seed, voters=draw.randint(1, 30), candidates=size)
        rankings = [voter.ranking for voter in model.agents.of(Voter)]

        def votes(a, b, rankings=rankings):
            return sum(a in r and b not in r[: r.index(a)] for r in rankings)

        everyone = range(size)
        best = [a for a in everyone if all(votes(a, b) > votes(b, a) for b in everyone if b != a)]
        borda = [sum(size - r.index(a) for r in rankings if a in r) for a in everyone]
        assert model.winner() == (best[0] if best else borda.index(max(borda)))
        assert model.condorcet() == bool(best)
        outcomes.update([bool(best), *("partial" for r in rankings if len(r) < size)])
    assert outcomes[True] and outcomes[False] and outcomes["partial"]


@pytest.mark.parametrize(
    ("first", "second", "scores"),
    [
        ("tit-for-tat", "tit-for-tat", (-10, -10)),
        ("confess", "tit-for-tat", (-27, -32)),
        ("confess", "confess", (-30, -30)),
    ],
)
def test_the_prisoners_get_the_textbook_scores(schedule, first, second, scores):
    model = ran(PrisonersDilemma, schedule, first=Strategy(first), second=Strategy(second))
    assert (model.first_score(), model.second_score()) == scores


def test_tit_for_tat_never_leads_and_trails_by_one_betrayal_at_most(schedule):
    models = [ran(PrisonersDilemma, schedule, seed) for seed in range(10)]
    assert {model.second_score() - model.first_score() for model in models} == {0, 5}


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["english-auction"], "sold to bidder5 for 3"),
        (["english-auction", "--set", "form=auctioneer"], "sold to bidder5 for 320"),
        (["vickrey", "--set", "values=80,420"], "sold to bidder2 for 100"),
        (["zeuthen"], "accepts 2.5"),
        (["shapley", "--set", "task=6,12,18", "--set", "team=['w111']"], "pays 36: w111 36"),
        (["clarke-tax", "--set", "lies={'a': [0, 20, 10, 70]}"], "a tax of 40 and gains -5"),
        (["voting", "--set", "ballots={(3, 1): 2, (1,): 1}"], "candidate 3 wins"),
        (["prisoners-dilemma", "--set", "second=tit-for-tat"], "round 10: deny and deny"),
    ],
)
def test_each_tells_what_happened_and_gives_one_result_under_all_schedules(arguments, line):
    results = []
    for schedule in SCHEDULES:
        options = ["--seed", "1", "--json", "--schedule", schedule]
        done = CliRunner().invoke(app, ["run", *arguments, *options])
        assert done.exit_code == 0 and line in done.stderr
        results.append(json.loads(done.stdout)["metrics"])
    assert results[1:] == results[:-1]


@pytest.mark.parametrize(
    ("cls", "params", "cause"),
    [
        (EnglishAuction, {"values": []}, "a number a bidder"),
        (EnglishAuction, {"values": 420}, "a number a bidder"),
        (EnglishAuction, {"values": [80, "many"]}, "'many'"),
        (Vickrey, {"values": []}, "a number a bidder"),
        (Vickrey, {"bids": [1, 2]}, "a list of 5"),
        (Zeuthen, {"ask": 6}, "bid <= ask <= worth"),
        (Shapley, {"task": (0, 0, 0)}, "at least 1"),
        (Shapley, {"team": ["w311", "w311"]}, "different names"),
        (Shapley, {"team": ["w411"]}, "no worker 'w411'"),
        (ClarkeTax, {"values": {}}, "one resident or more"),
        (ClarkeTax, {"values": [1, 2]}, "whole numbers by name"),
        (ClarkeTax, {"lies": {"a": [1]}}, "same length"),
        (ClarkeTax, {"lies": {"z": [1, 2, 3, 4]}}, "'z'"),
        (Voting, {"ballots": [(0, 1)]}, "takes counts"),
        (Voting, {"ballots": {(0, 5): 1}}, "from 0 to 4"),
        (Voting, {"ballots": {(0, 0): 1}}, "different candidates"),
        (Voting, {"ballots": {(0, 1): 0}}, "from 1 to"),
    ],
)
def test_a_faulty_parameter_is_refused_with_its_cause(cls, params, cause):
    with pytest.raises(hb.HubbubError, match=cause):
        cls(**params).run()


def test_the_open_auction_names_each_leader_and_nobody_outbids_themselves(schedule, capsys):
    EnglishAuction(seed=2, schedule=schedule).run()
    *bids, sale = capsys.readouterr().out.splitlines()[1:]
    leaders = [line.split()[0] for line in bids]
    assert all(leaders[n] != leaders[n - 1] for n in range(1, len(leaders)))
    assert sale == f"sold to {leaders[-1]} for {bids[-1].split()[-1]}"
