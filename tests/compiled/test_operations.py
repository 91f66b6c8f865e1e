"""Every accepted operation gives Python's very bits, or Python's error."""

import itertools
import math
import random
import re
import struct
from pathlib import Path

import pytest

from hubbub.compiled.compiler.stdlib import library, prelude

INTS = [0, 1, -1, 2, -3, 7, 63, 64, 2**53 + 1, -(2**53) - 3, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -2.675, 2.675, 1e-310, 1e308, 2.0**53, 2.0**63]
FLOATS += [math.inf, -math.inf, math.nan]

# a and b are ints, x and y floats, p is a bool, `few` a list of ints and `reals` of floats.
GROUPS = {
    "int arithmetic": """
        a + b; a - b; a * b; a / b; a // b; a % b; -a; +a; ~a; a & b; a | b; a ^ b; a >> b
        a << (b % 70); a ** 2; a ** 3; a ** -1; (a % 9 - 4) ** (b % 9 - 4); abs(a); divmod(a, b)[1]
        p + p; p & (a > b); p ^ True; ~a * p; a // 3; a % -3; pow(a, 5); math.gcd(a, b)
        math.isqrt(a); math.factorial(a % 30 - 3); round(a); round(a, 2); int(p); math.floor(a)
    """,
    "float arithmetic": """
        x + y; x - y; x * y; x / y; x // y; x % y; -x; x ** 2; x ** 3; abs(x) ** y; a * x; x / a
        abs(x); int(x); float(a); round(x); round(x, 2); round(x, 0); round(x * 1e-9, 15)
        divmod(x, y)[0]; min(x, y); max(x, y); min(x, 0); max(x, y, 1.5); float("inf") - x
        math.floor(x); math.ceil(x); math.trunc(x); math.fabs(x); bool(x)
    """,
    "math": """
        math.sqrt(x); math.sin(x); math.cos(x); math.tan(x); math.asin(x); math.acos(x)
        math.atan(x); math.sinh(x); math.cosh(x); math.tanh(x); math.asinh(x); math.acosh(x)
        math.atanh(x); math.exp(x); math.exp2(x); math.expm1(x); math.log(x); math.log(x, y)
        math.log2(x); math.log10(x); math.log1p(x); math.erf(x); math.erfc(x); math.cbrt(x)
        math.pow(x, y); math.atan2(x, y); math.fmod(x, y); math.copysign(x, y)
        math.nextafter(x, y); math.hypot(x, y); math.hypot(x, y, 3); math.dist((x, 1), (2, y))
        math.isnan(x); math.isinf(x); math.isfinite(x); math.isclose(x, y); math.degrees(x)
        math.radians(x); math.isclose(x, y, rel_tol=0.5, abs_tol=1); math.prod(reals); math.pi * x
    """,
    "comparisons": """
        a < b; a <= b; a == b; a != b; x > y; x >= y; x == y; x != y; a < x; x <= a; a == x
        0 <= a < b; (a, b) < (b, 2); (a, b) >= (a, 1); (a, b) == (1, 1); a in (1, 2); a in {0, 7}
        a not in few; a in range(3, 9, 2); p and a; a or b; x if p else y; not x; p is True
        (None if p else a) is None; (None if p else a) == b; (None if p else a) or 5
        (None if p else a) + 1; (n := a % 5) * n; Color(a % 4).value; Color.RED is Color(1 + p)
        Level(p) + 1; Level.HIGH > a; PRICES[a]; PRICES.get(a, 0.25); a in PRICES; Point(a, y=x).y
        sum(PRICES.values()); sum(k * v for k, v in PRICES.items()); len(Color); TABLE[a]
        ("one" if p else "two") == "one"; Point(1, x).doubled(); isinstance(Point(1, x), Point)
    """,
    "reductions": """
        sum(few); sum(reals); sum(reals, 0.1); sum(reals, 3); sum([0.1] * 10); len(few)
        sum(i * j for i in range(a % 4) for j in few if j > i); any(i > b for i in few)
        all(i > b for i in few); min(few); max(few, key=abs); min((), default=a)
        min(few[: a % 3]); max(((i % 3, i) for i in few))[1]; min(few, key=lambda i: (i % 2, -i))
        next(i for i in few if i > b); next((i for i in few if i > b), -1); next(iter(few))
        sum(map(abs, few)); sum(filter(None, few)); sum(i * j for i, j in zip(few, range(9)))
        sum(i * j for i, j in enumerate(few, 2)); len(list(zip(few, reals, strict=True)))
        len(range(a % 9, b % 9, -2)); range(1, 20, 3)[a]; tuple((a, b))[1]; (a, b, 3)[b]
    """,
    "lists": """
        few[a]; digits(few[1:]); digits(few[a % 9 - 4 : b % 9 - 4]); digits(few[:: a % 5 - 2])
        digits(reversed(few)); digits(sorted(few)); digits(few + [1]); digits([p] * 3)
        digits(sorted(few, key=lambda i: i % 3, reverse=p)); digits([*few, 2]); few.index(b)
        few.count(1); few.pop(a) + digits(few); few.append(4) or digits(few); few.copy()[0]
        few.insert(a % 15 - 7, 4) or digits(few); few.remove(b) or digits(few)
        few.extend(few) or digits(few); few.reverse() or digits(few); few.clear() or len(few)
        few.sort() or digits(few); [[i, b] for i in few][1][p]; digits((1, 2) + (3,) * 2)
        digits(tuple(i + 1 for i in few)); max([(a, b)][:p], default=(1, 2))[1]
        digits(reversed((1, b)))
    """,
    "statistics": """
        math.fsum(reals); math.fsum([x, 1.0, y, -x, 2.0**-53, a * 2.0**-160]); math.fsum(few[:p])
        fmean(i * x for i in few[: a % 4]); median(few[: a % 6])
    """,
    "dicts and sets": """
        {a: x, b: y, 0: 1.5}[a % 3]; {x: 1, 2.5: 2}.get(a, 3); len({(a, p), (b, True), (1, 0)})
        digits(k + 2 * v for k, v in {i % 3: i for i in few}.items()); dict(PRICES).pop(a)
        Counter(few)[b]; digits(k * n for k, n in Counter(few).most_common(a % 5 - 1))
        (d := defaultdict(int))[a] + len(d); digits(sorted({i % 3 for i in few}))
        (s := set(few)).remove(b) or min(s); {None: 1, Level.HIGH: 2}[None if p else b]
    """,
    "random": """
        r.random(); r.uniform(x, y); r.randint(a % 9, b % 9); r.randrange(a); r.choice(few)
        r.randrange(a % 50, b % 50, -3); r.choice((x, y, 1.0)); r.choice(range(a % 4))
        r.gauss(x, y); r.gauss(); r.expovariate(x); r.shuffle(few) or digits(few)
        digits(r.sample(few, a % 8)); digits(r.sample(range(1000), 4)); r.choice(list(Color)).value
    """,
    "arrays and agents": """
        m.ints[a]; m.table[a, b]; m.table[p + 0][b]; m.table.shape[1]; m.table.size; len(m.ints)
        sum(m.table[1]); m.table[0, 0] / (a % 2); m.flags[a] and 3; ~m.flags[0]; m.ints[1].item()
        round(m.table[1, 1] * x, 2); m.listed[a][0]; m.small[a] + 0; m.pair[p]; m.word == "abc"
        m.layer[a, b]; m.layer.add((1, 1), 0.5) or m.layer[1, 1]; self.id; m.steps + m.time
        hasattr(self, "a"); getattr(self, "nothing", b); type(self) is Probe; cast(int, a)
        len(frozenset([a, b])); setattr(self, "other", a) or self.other
        m.payoff[a % 3, True]; isinstance(self, Probe | Point); self.__secret()
    """,
}

PRELUDE = """
from collections import Counter, defaultdict
from statistics import fmean, median
from typing import cast

PRICES = {0: 1.5, 2: 4.0, -3: 0.1}
TABLE = [3, 1, 4]


class Color(enum.Enum):
    RED = 1
    GREEN = 2
    BLUE = 0


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Point(NamedTuple):
    x: int
    y: float = 0.0

    def doubled(self):
        return 2 * self.y


def digits(items):
    number = 1
    for item in items:
        number = number * 31 + item
    return number


class Lab(hb.Model):
    def setup(self):
        self.ints, self.small = np.arange(5) * 3, np.arange(4, dtype=np.uint8)
        self.table = (np.arange(6).reshape(3, 2).T + 1) / 10
        self.flags, self.listed = np.array([True, False]), [(1, 2.0), (3, 4.5)]
        self.pair, self.word, self.payoff = (4, 5), "abc", {(0, True): 3, (1, True): 0.5}
        self.layer = hb.Grid(3, 2).layer(0.25, np.float32)
        self.probe = self.add(Probe())
        self.outcomes = []

    def step(self):
        for name, value in self.inputs.items():
            setattr(self.probe, name, value)
        try:
            self.agents.activate()
        except Exception as error:
            self.outcomes.append(error)
        else:
            self.outcomes.append(self.probe.result)


class Probe(hb.Agent):
    case: int = 0
    a: int = 0
    b: int = 0
    x: float = 0.0
    y: float = 0.0
    result: tuple[float, int] = (0.0, 0)

    def __secret(self):
        return 42

    def step(self):
        a, b, x, y, p = self.a, self.b, self.x, self.y, self.a % 2 == 0
        r, m = self.random, self.model
        few, reals = [a % 7, 1, -4, b % 5, 1], [x, 0.1, y, 0.7]
"""


def expressions(group):
    return [each.strip() for each in re.split("[;\n]", GROUPS[group]) if each.strip()]


def inputs():
    draws = random.Random(1)
    pairs = zip(itertools.cycle(itertools.product(INTS, INTS)), itertools.product(FLOATS, FLOATS))
    rows = [(*ints, *floats) for ints, floats in pairs]
    for _ in range(300):
        size = draws.choice([4, 100, 2**62])
        ints = draws.randint(-size, size), draws.randint(-size, size)
        rows.append((*ints, *(draws.gauss(0, 1) * 10 ** draws.randint(-2, 3) for _ in "xy")))
    return [dict(zip("abxy", row, strict=True)) for row in rows]


def outcome(model, case, values):
    model.inputs = {"case": case, **values}
    model.run(1)
    return model.outcomes.pop()


def bits(result):
    real, whole = result
    return "nan" if real != real else struct.pack("d", real + 0.0), whole


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.long
def test_operations_agree_with_python(load, group):
    # An int is also kept whole, since a float would hide its last bits.
    lines = [
        f"        if self.case == {case}:\n"
        f"            value = {text}\n"
        f"            self.result = (value + 0.0, int(value) if abs(value) < 2.0**62 else 0)\n"
        for case, text in enumerate(expressions(group))
    ]
    module = load(PRELUDE + "".join(lines))
    slow, fast = (
        module.Lab(seed=1, engine=each, record_every=0) for each in ("python", "compiled")
    )
    wrong = {}
    for (case, text), values in itertools.product(enumerate(expressions(group)), inputs()):
        expected, found = outcome(slow, case, values), outcome(fast, case, values)
        if isinstance(expected, Exception):
            same = isinstance(found, type(expected))
        elif isinstance(found, OverflowError):  # the one error that only compiled code has
            same = "64 bits" in str(found) and max(map(abs, values.values())) > 2**12
            same |= abs(expected[0]) >= 2.0**63
        else:
            same = not isinstance(found, Exception) and bits(found) == bits(expected)
        if not same:
            wrong.setdefault(text, (values, expected, found))
    assert not wrong, "\n".join(f"{text}: {case}" for text, case in wrong.items())


def test_every_accepted_function_is_tested_here_and_listed_in_the_docs():
    docs = (Path(__file__).parents[2] / "docs/compiled-engine.md").read_text()
    functions = [*library.writers(), *prelude.PRIMITIVES]
    names = [each.__name__ for each in functions if not each.__module__.endswith("prelude")]
    names += [name[5:] for name in vars(prelude) if name.startswith("list_")]
    tested = " ".join(GROUPS.values())
    assert [name for name in names if not re.search(rf"\b{name}\(", tested)] == []
    assert [name for name in names if f"`{name}`" not in docs] == []
