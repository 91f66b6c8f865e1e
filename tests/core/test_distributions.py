"""The distributions of a random stream: their fit, their edges, and both engines alike."""

import inspect
import itertools
import math
import random as standard
from math import inf, nan

import numpy as np
import pytest
from scipy import special, stats

import hubbub as hb
from hubbub.core import distributions

DRAWS = 20_000
HUGE, TINY = 1.7e308, 5e-324


class Call(hb.Agent):
    """Draws from whichever distribution the model names, with the model's arguments."""

    def draw(self, which, a, b, c):
        random = self.random
        match which:
            case 0:
                return random.gammavariate(a, b)
            case 1:
                return random.betavariate(a, b)
            case 2:
                return random.lognormvariate(a, b)
            case 3:
                return random.normalvariate(a, b)
            case 4:
                return random.triangular(a, b, c)
            case 5:
                return random.weibullvariate(a, b)
            case 6:
                return random.paretovariate(a)
            case 7:
                return random.vonmisesvariate(a, b)
            case 8:
                return random.binomialvariate(a, b)
        return random.poisson(a)

    def step(self):
        model = self.model
        for place in range(len(model.floats)):
            drawn = self.draw(model.which, model.a, model.b, model.c)
            model.floats[place] = drawn
            model.ints[place] = int(drawn) if model.which >= 8 else 0  # a float drops digits


NAMES = [
    "gammavariate", "betavariate", "lognormvariate", "normalvariate", "triangular",
    "weibullvariate", "paretovariate", "vonmisesvariate", "binomialvariate", "poisson",
]  # fmt: skip


class Calls(hb.Model):
    which: int = 0
    c: float | None = None

    def setup(self):
        self.floats, self.ints = np.zeros(300), np.zeros(300, int)
        self.add(Call())

    def draws(self, name, a, b=0.0, c=None):
        self.which, self.a, self.b, self.c = NAMES.index(name), a, b, c
        self.run(1)
        return self.floats.tobytes(), self.ints.tolist()


@pytest.fixture(scope="module")
def twins():
    return Calls(seed=1), Calls(seed=1, engine="compiled")


def gamma(alpha, beta):
    return "gammavariate", (alpha, beta), stats.gamma(alpha, scale=beta).cdf


def beta(alpha, beta):
    return "betavariate", (alpha, beta), stats.beta(alpha, beta).cdf


def triangular(low, high, mode, share):
    cdf = stats.triang(share, min(low, high), abs(high - low)).cdf
    return "triangular", (low, high, mode), cdf


def weibull(alpha, beta):
    return "weibullvariate", (alpha, beta), stats.weibull_min(beta, scale=alpha).cdf


def von_mises(mu, kappa):
    around = stats.vonmises(kappa, mu).cdf  # it goes on rising by 1 a turn
    return "vonmisesvariate", (mu, kappa), lambda x: around(x) - around(0)


def binomial(n, p):
    return "binomialvariate", (n, p), stats.binom(n, p).cdf


def poisson(lam):
    return "poisson", (lam,), stats.poisson(lam).cdf


FITS = [
    *(gamma(alpha, 2.5) for alpha in (1e-3, 0.3, 1, 1.5, 40, 1e12)),
    ("gammavariate", (1e22, 1), stats.norm(1e22, 1e11).cdf),
    *itertools.starmap(beta, [(1e-3, 2e-3), (0.5, 0.5), (0.2, 7), (3, 0.6), (1, 1), (1e9, 3e9)]),
    ("lognormvariate", (1, 0.5), stats.lognorm(0.5, scale=math.e).cdf),
    ("lognormvariate", (0, 1000), lambda x: special.ndtr(np.log(x) / 1000)),
    ("normalvariate", (-3, 2), stats.norm(-3, 2).cdf),
    triangular(-1, 3, None, 0.5),
    triangular(-1, 3, 0, 0.25),
    triangular(2, 3, 2, 0),
    triangular(2, 3, 3, 1),
    triangular(3, -1, 0, 0.25),
    *itertools.starmap(weibull, [(1, 1e-3), (2, 0.5), (3, 1), (0.1, 20)]),
    *(("paretovariate", (alpha,), stats.pareto(alpha).cdf) for alpha in (1e-3, 1.16, 50)),
    ("vonmisesvariate", (1, 0), stats.uniform(0, math.tau).cdf),
    *itertools.starmap(von_mises, [(1, 1e-9), (0, 0.5), (-2, 2), (20, 30), (3, 1e6)]),
    ("vonmisesvariate", (3, 1e20), stats.norm(3, 1e-10).cdf),
    *itertools.starmap(binomial, [(1, 0.5), (7, 0.9), (19, 0.5), (20, 0.5), (21, 0.52)]),
    *itertools.starmap(binomial, [(1000, 0.01), (1000, 0.7), (10**12, 0.3), (10**12, 1 - 3e-12)]),
    ("binomialvariate", (10**18, 2e-17), stats.poisson(20).cdf),
    ("binomialvariate", (10**18, 0.5), stats.norm(5e17, 5e8).cdf),
    *map(poisson, (0.01, 1, 9.99, 10, 17.5, 300, 1e12)),
    ("poisson", (1e18,), stats.norm(1e18, 1e9).cdf),
]

# The arguments, and every value that can come of them.
EDGES = [
    ("gammavariate", (TINY, HUGE), {0.0}),
    ("gammavariate", (HUGE, 1), {HUGE}),
    ("gammavariate", (HUGE, HUGE), {inf}),
    ("betavariate", (TINY, TINY), {0.0, 1.0}),
    ("betavariate", (TINY, HUGE), {0.0}),
    ("betavariate", (HUGE, TINY), {1.0}),
    ("betavariate", (HUGE, HUGE), {0.5}),
    ("lognormvariate", (0, 0), {1.0}),
    ("lognormvariate", (0, HUGE), {0.0, inf}),
    ("normalvariate", (3, 0), {3.0}),
    ("triangular", (2, 2), {2.0}),
    ("triangular", (2, 2, 2), {2.0}),
    ("weibullvariate", (2, TINY), {0.0, inf}),
    ("weibullvariate", (2, HUGE), {2.0}),
    ("paretovariate", (TINY,), {inf}),
    ("paretovariate", (HUGE,), {1.0}),
    ("vonmisesvariate", (1, HUGE), {1.0}),
    ("vonmisesvariate", (-1e-20, HUGE), {0.0}),
    ("binomialvariate", (0, 0.3), {0}),
    ("binomialvariate", (0, 1), {0}),
    ("binomialvariate", (10**12, 0), {0}),
    ("binomialvariate", (10**12, 1), {10**12}),
    ("binomialvariate", (10**18, TINY), {0}),
    ("binomialvariate", (2, 0.5), {0, 1, 2}),
    ("poisson", (0,), {0}),
    ("poisson", (TINY,), {0}),
]


def title(case):
    return f"{case[0]}{case[1]}"


def misfit(draw, cdf, count):
    """The p-value of a chi-squared test. Earlier draws choose its bins, which reach the tails."""
    shares = [0.002, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.998]
    pilot = np.array([draw() for _ in range(2000)], float)
    edges = np.unique(np.quantile(pilot, shares, method="lower"))
    # What is about to round to 0, 1 or infinity makes no edge.
    is_rounded = (abs(edges) < 1e-300) | (abs(edges - 1) < 1e-12) | np.isinf(edges)
    edges = edges[~is_rounded] if isinstance(draw(), float) else edges
    found = np.bincount(
        np.searchsorted(edges, [draw() for _ in range(count)]), None, len(edges) + 1
    )
    chances = np.diff([0, *cdf(edges), 1])
    possible = chances > 0
    assert possible.sum() > 1
    assert not found[~possible].any()
    return stats.chisquare(found[possible], count * chances[possible]).pvalue


@pytest.mark.parametrize("case", FITS, ids=title)
def test_draws_fit_their_distribution(case):
    name, arguments, cdf = case
    method = getattr(hb.Model(seed=1).random, name)
    assert misfit(lambda: method(*arguments), cdf, DRAWS) > 1e-4


@pytest.mark.parametrize("case", EDGES, ids=title)
def test_extreme_arguments_give_the_limit(case):
    name, arguments, possible = case
    method = getattr(hb.Model(seed=1).random, name)
    assert {repr(method(*arguments)) for _ in range(300)} == set(map(repr, possible))


def test_counts_too_large_for_a_float_can_be_odd():
    random = hb.Model(seed=1).random
    assert {random.poisson(1e18) % 4 for _ in range(100)} == {0, 1, 2, 3}
    assert {random.binomialvariate(10**18) % 4 for _ in range(100)} == {0, 1, 2, 3}


@pytest.mark.parametrize("mean", [10, 33.3, 500])
def test_the_chance_of_a_count_is_exact(mean):
    found = [distributions._log_poisson(count, mean) for count in range(600)]
    assert found == pytest.approx(stats.poisson(mean).logpmf(range(600)), rel=0, abs=1e-11)


@pytest.mark.parametrize("first", [0.0, 1 - 2.0**-53])
def test_the_least_and_greatest_uniform_draws_are_harmless(first):
    class Rigged(distributions.Distributions):
        def random(self):
            return next(self.floats)

    source, stream = Rigged(), hb.Model(seed=1).random
    for (name, arguments, _), repeats in itertools.product(FITS + EDGES, (1, 2, 3)):
        source.floats = itertools.chain([first] * repeats, iter(stream.random, None))
        drawn = getattr(source, name)(*arguments)
        assert drawn >= 0 or (name in ("normalvariate", "triangular") and drawn < 0)


def test_both_engines_draw_the_same_bits(twins):
    for case in FITS + EDGES:
        slow, fast = (
            model.draws(case[0], *map(float, case[1][:2]), *case[1][2:]) for model in twins
        )
        assert slow == fast, title(case)


class Drawn(hb.Event):
    floats: tuple[float, float, float, float, float, float, float, float]
    ints: tuple[int, int]


class Reader(hb.Agent):
    def step(self):
        random, a, b = self.random, self.model.whole[0], self.model.share[0, 0]
        floats = (
            random.gammavariate(a, b),
            random.betavariate(a, b),
            random.lognormvariate(b, a),
            random.normalvariate(a, b),
            random.triangular(-a, a, b),
            random.weibullvariate(a, b),
            random.paretovariate(b),
            random.vonmisesvariate(b, a),
        )
        counts = random.binomialvariate(a, b), random.poisson(a)
        self.log(Drawn(floats=floats, ints=counts))


def test_the_class_of_an_argument_changes_nothing(engine):
    def events(engine, whole, dtype):
        model = hb.Model(seed=1, engine=engine)
        model.whole, model.share = whole, hb.Grid(1, 1).layer(0.375, dtype=dtype)
        model.add_many(Reader, 50)
        return model.run(1).events[Drawn]

    expected = events("python", [120.0], float)
    assert events(engine, [120], float).equals(expected)
    assert events(engine, np.array([120], np.int8), np.float32).equals(expected)


@pytest.mark.parametrize("one", [1, True, np.int8(1), np.uint64(1), np.float16(1), np.float64(1)])
def test_a_draw_is_a_plain_float_or_int(one):
    random = hb.Model(seed=1).random
    for name in NAMES:
        drawn = getattr(random, name)(*[one] * (1 if name in ("paretovariate", "poisson") else 2))
        assert type(drawn) is (int if name in ("binomialvariate", "poisson") else float)


BAD = [
    *(
        (name, (bad, 1.0), f"alpha={bad}. Give a finite number above 0")
        for name in ("gammavariate", "betavariate", "weibullvariate", "paretovariate")
        for bad in (0.0, -1.0, nan, inf)
    ),
    *(
        (name, (1.0, bad), f"beta={bad}. Give a finite number above 0")
        for name in ("gammavariate", "betavariate", "weibullvariate")
        for bad in (0.0, -1.0, nan, inf)
    ),
    *(
        (name, (bad, 1.0), f"mu={bad}. Give a finite number")
        for name in ("normalvariate", "lognormvariate", "vonmisesvariate")
        for bad in (nan, inf, -inf)
    ),
    *(
        (name, (0.0, bad), f"{spread}={bad}. Give a finite number from 0 up")
        for name, spread in [
            ("normalvariate", "sigma"),
            ("lognormvariate", "sigma"),
            ("vonmisesvariate", "kappa"),
        ]
        for bad in (-1.0, nan, inf)
    ),
    *(
        ("triangular", (low, high), f"low={low} and high={high}. Give bounds a finite distance")
        for low, high in [(nan, 1.0), (0.0, inf), (inf, inf), (-HUGE, HUGE)]
    ),
    *(
        ("triangular", (0.0, 1.0, bad), f"mode={bad}. Give a number from 0.0 to 1.0")
        for bad in (-0.1, 1.1, nan)
    ),
    *(
        ("binomialvariate", (bad, 0.5), f"n={bad}. Give a whole number from 0")
        for bad in (-1.0, 2.5, 2e18, nan, inf)
    ),
    *(("binomialvariate", (5.0, bad), f"p={bad}. Give a chance") for bad in (-0.1, 1.1, nan, inf)),
    *(("poisson", (bad,), f"lam={bad}. Give a mean from 0") for bad in (-1.0, 2e18, nan, inf)),
]


def test_bad_arguments_raise_the_same_error_on_both_engines():
    models = Calls(seed=1), Calls(seed=1, engine="compiled")
    for name, arguments, complaint in BAD:
        messages = set()
        for model in models:
            with pytest.raises(hb.InputError) as caught:
                model.draws(name, *arguments)
            messages.add(str(caught.value))
        assert len(messages) == 1
        assert messages.pop().startswith(f"{name} got {complaint}")


@pytest.mark.parametrize("name", NAMES[:-1])
def test_parameters_are_those_of_the_standard_library(name):
    def parameters(function):
        return [
            (each.name, each.default) for each in inspect.signature(function).parameters.values()
        ]

    theirs = getattr(standard, name, lambda n=1, p=0.5: None)  # Python 3.11 has no binomialvariate
    assert parameters(getattr(hb.Model().random, name)) == parameters(theirs)


class Casual(hb.Agent):
    drawn: tuple[float, float, float, int, int] = (0.0, 0.0, 0.0, 0, 0)

    def step(self):
        random = self.model.random
        self.drawn = (
            random.triangular(),
            random.triangular(high=4, mode=1),
            random.normalvariate(),
            random.binomialvariate(),
            random.binomialvariate(p=0.25, n=10**18 - 1),
        )


def test_defaults_keywords_and_literals_compile():
    slow, fast = (hb.Model(seed=1, engine=engine) for engine in ("python", "compiled"))
    for model in (slow, fast):
        model.add_many(Casual, 20)
        model.run(2)
    assert [each.drawn for each in slow.agents] == [each.drawn for each in fast.agents]
    assert slow.agents.pick().random.poisson(50) == fast.agents.pick().random.poisson(50)


def test_a_distribution_that_is_lacking_is_refused_with_those_there_are():
    class Hopeful(hb.Agent):
        def step(self):
            self.random.zipf(2)

    model = hb.Model(engine="compiled")
    model.add(Hopeful())
    with pytest.raises(hb.CompileError, match="cannot call zipf") as caught:
        model.run(1)
    assert all(name in str(caught.value) for name in NAMES)
