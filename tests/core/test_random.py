"""Random streams: the right distributions, and one history for one seed."""

import itertools
import math
import os
import statistics
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import hubbub as hb
from hubbub.examples.schelling import Schelling

DRAWS = 20_000


def assert_follows(values, cdf):
    """Kolmogorov and Smirnov's test, at about one false alarm in 10,000."""
    count = len(values)
    gap = max(abs(cdf(value) - (rank + 0.5) / count) for rank, value in enumerate(sorted(values)))
    assert gap < 2.23 / math.sqrt(count)


def assert_even(values, options):
    counts, share = Counter(values), 1 / len(options)
    assert set(counts) == set(options)
    spread = math.sqrt(len(values) * share * (1 - share))
    assert max(abs(count - len(values) * share) for count in counts.values()) < 4.5 * spread


def shuffled(random):
    items = [0, 1, 2, 3]
    random.shuffle(items)
    return tuple(items)


@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda random: random.random(), lambda x: x),
        (lambda random: random.uniform(-2, 6), lambda x: (x + 2) / 8),
        (lambda random: random.gauss(3, 2), statistics.NormalDist(3, 2).cdf),
        (lambda random: random.expovariate(4), lambda x: 1 - math.exp(-4 * x)),
        (lambda random: random.randrange(3 * 2**62), lambda x: x / (3 * 2**62)),
        (lambda random: random.randrange(10**30), lambda x: x / 10**30),
    ],
    ids=["random", "uniform", "gauss", "expovariate", "wide range", "huge range"],
)
def test_draws_follow_their_distribution(draw, cdf):
    random = hb.Model(seed=1).random
    assert_follows([draw(random) for _ in range(DRAWS)], cdf)


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (lambda random: random.randint(-2, 3), range(-2, 4)),
        (lambda random: random.randrange(5), range(5)),
        (lambda random: random.randrange(10, 0, -3), [10, 7, 4, 1]),
        (lambda random: random.choice("abc"), "abc"),
        (lambda random: tuple(random.sample(range(4), 2)), [*itertools.permutations(range(4), 2)]),
        (shuffled, [*itertools.permutations(range(4))]),
    ],
    ids=["randint", "randrange", "stepped", "choice", "sample", "shuffle"],
)
def test_every_outcome_is_equally_likely(draw, options):
    random = hb.Model(seed=2).random
    assert_even([draw(random) for _ in range(DRAWS)], options)


@pytest.mark.parametrize(
    ("error", "draw"),
    [
        (ValueError, lambda random: random.randint(3, 2)),
        (ValueError, lambda random: random.randrange(0)),
        (ValueError, lambda random: random.sample([1], 2)),
        (IndexError, lambda random: random.choice([])),
        (hb.HubbubError, lambda random: random.choice({"a", "b"})),
        (hb.HubbubError, lambda random: random.shuffle(np.eye(2))),
    ],
)
def test_an_impossible_draw_raises(error, draw):
    with pytest.raises(error):
        draw(hb.Model(seed=1).random)


def test_the_streams_of_neighbouring_ids_and_seeds_are_unrelated():
    agents = hb.Model(seed=1).add_many(hb.Agent, DRAWS)
    by_id = [agent.random.random() for agent in agents]
    by_seed = [hb.Model(seed=seed).random.random() for seed in range(2000)]
    for values in (by_id, by_seed):
        assert_follows(values, lambda x: x)
        pairs = [(int(3 * a), int(3 * b)) for a, b in zip(values[::2], values[1::2], strict=True)]
        assert_even(pairs, [*itertools.product(range(3), repeat=2)])


def test_a_numpy_generator_follows_from_the_seed():
    first, again = hb.Model(seed=1).random, hb.Model(seed=1).random
    numbers = first.numpy().random(3).tolist()
    assert numbers == again.numpy().random(3).tolist()
    assert numbers != first.numpy().random(3).tolist()


def history(seed, **options):
    model = Schelling(seed=seed, size=10, residents=60, **options)
    model.run(3)
    return model.fingerprint()


def test_any_integer_is_a_seed_of_its_own():
    seeds = [0, 1, -1, 2**64, 2**64 + 1, 10**40]
    assert len({history(seed) for seed in seeds}) == len(seeds)


def test_a_numpy_seed_equals_the_plain_one(engine):
    assert history(np.int64(1), engine=engine) == history(np.uint8(1)) == history(1)
    assert type(hb.Model(seed=np.int64(1)).seed) is int


def test_a_drawn_seed_is_reported_and_repeats_the_run():
    model = Schelling(size=10, residents=60)
    assert history(model.run(3).manifest["seed"]) == model.fingerprint()
    assert hb.Model().seed != hb.Model().seed


class Turn(hb.Event):
    pass


class Gambler(hb.Agent):
    extra: int = 0
    luck: float = 0.0
    cell: tuple[int, int] = (0, 0)
    rival: int = 0

    def step(self):
        model = self.model
        for _ in range(self.extra):
            self.random.gauss(0, 1)
            model.random.random()
            model.agents.pick()
            model.grid.random_empty()
        self.luck += self.random.random() + model.random.random()
        self.cell = model.grid.random_empty()
        self.rival = model.agents.pick().id
        self.log(Turn())


class Casino(hb.Model):
    gamblers: int = hb.param(10)
    restless: bool = hb.param(False)
    watchful: bool = hb.param(False)

    def setup(self):
        self.grid = hb.Grid(4, 4, capacity=1)
        self.grid.scatter(self.add_many(Gambler, self.gamblers))

    def step_finished(self):
        self.memory["coin"] = self.random.random()
        if self.restless:
            self.random.random()

    def peek(self):
        if not self.watchful:
            return 0.0
        self.grid.random_empty()
        return self.agents.pick().random.random() + self.random.random()

    @hb.metric
    def glance(self):
        return self.peek()


def fortunes(model):
    return [(agent.luck, agent.cell, agent.rival) for agent in model.agents]


def test_one_agents_extra_draws_leave_everyone_else_paired(engine):
    plain, changed = Casino(seed=1, engine=engine), Casino(seed=1, engine=engine)
    changed.run(0)
    changed.agents["Gambler#0"].extra = 3
    assert plain.run(5).events[Turn].equals(changed.run(5).events[Turn])
    assert fortunes(plain)[1:] == fortunes(changed)[1:]
    assert fortunes(plain)[0] != fortunes(changed)[0]
    assert plain.memory == changed.memory


@pytest.mark.parametrize("change", [{"restless": True}, {"schedule": "sequential"}])
def test_agents_draws_depend_on_neither_the_models_nor_the_order(engine, change):
    plain, changed = Casino(seed=1, engine=engine), Casino(seed=1, engine=engine, **change)
    plain.run(5)
    changed.run(5)
    assert fortunes(plain) == fortunes(changed)


def test_both_engines_draw_the_same_numbers():
    slow, fast = Casino(seed=4), Casino(seed=4, engine="compiled")
    assert slow.run(5).events[Turn].equals(fast.run(5).events[Turn])
    assert fortunes(slow) == fortunes(fast)
    assert slow.agents.pick().random.random() == fast.agents.pick().random.random()


@pytest.mark.parametrize("every", [0, 1, 2])
def test_observers_never_change_a_run(engine, every):
    alone = Casino(seed=1, engine=engine)
    watched = Casino(
        seed=1, engine=engine, watchful=True, record=["Gambler.luck"], record_every=every
    )
    alone.run(6)
    for _ in range(2):
        watched.run(3, until=lambda model: model.peek() < 0)
        watched.fingerprint()
    watched.watchful = False
    assert watched.fingerprint() == alone.fingerprint()


def test_a_random_metric_does_not_depend_on_which_steps_are_recorded():
    dense, sparse = (Casino(seed=1, watchful=True, record_every=n).run(6).metrics for n in (1, 3))
    assert dense[::3].equals(sparse)
    assert dense["glance"].n_unique() == 7


def test_all_six_orders_of_three_agents_are_equally_likely(engine):
    log = Casino(seed=1, gamblers=3, engine=engine, record_every=0).run(3000).events[Turn]
    orders = list(map(tuple, log["agent"].to_numpy().reshape(-1, 3).tolist()))
    options = [*itertools.permutations(range(3))]
    assert_even(orders, options)
    assert_even(
        [*zip(orders[::2], orders[1::2], strict=True)], [*itertools.product(options, options)]
    )


def test_picking_among_cellmates_does_not_depend_on_the_hash_seed(engine):
    script = (
        "from hubbub.examples.wolf_sheep import WolfSheep\n"
        f"model = WolfSheep(seed=1, size=6, initial_wolves=5, engine={engine!r})\n"
        "model.memory['words'] = {'a', 'b', 'c'}\n"
        "model.run(5)\n"
        "print(model.fingerprint())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
    assert len(outputs.pop().strip()) == 32


class Punter(hb.Agent):
    wins: tuple[int, int, int, int] = (0, 0, 0, 0)

    def step(self):
        drawn = self.random.choices(range(4), weights=[1, 0, 3, self.model.last], k=4000)
        drawn += self.random.choices([0, 2])
        self.wins = drawn.count(0), drawn.count(1), drawn.count(2), drawn.count(3)


def test_weighted_choices_follow_their_weights_alike_on_both_engines():
    found = []
    for engine in ("python", "compiled"):
        model = hb.Model(seed=1, engine=engine)
        punter, model.last = model.add(Punter()), 4.0
        model.run(1)
        found.append(punter.wins)
        model.last = -1.0
        with pytest.raises(hb.HubbubError, match="none below 0"):
            model.run(1)
    assert found[0] == found[1]
    assert (found[0][1], found[0]) == (0, pytest.approx((500, 0, 1500, 2000), abs=120))
