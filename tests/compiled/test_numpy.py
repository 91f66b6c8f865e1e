"""NumPy in compiled code gives NumPy's own bits, layouts, classes and errors."""

import linecache
import tracemalloc
import warnings

import numpy as np
import pytest

import hubbub as hb
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.numpy import by_numpy

MODEL = """
def described(value):
    if isinstance(value, np.ndarray):
        order = value.flags.c_contiguous, value.flags.f_contiguous
        return type(value), str(value.dtype), value.shape, order, value.tobytes()
    return type(value), value.tobytes() if isinstance(value, np.generic) else repr(value)


def laid_out(draws, values):
    way = draws.integers(5)
    if way == 1:
        return np.asfortranarray(values)
    if way == 2:
        return np.repeat(values, 2, axis=-1)[..., ::2]
    return np.flip(np.flip(values, 0).copy(), 0) if way == 3 else values


def floats(draws, *shape):
    values = draws.normal(0, 3, shape)
    if draws.random() < 0.3:
        odd = draws.choice([0.0, -0.0, np.nan, np.inf, 1.0], shape)
        values = np.where(draws.random(shape) < 0.3, odd, values)
    return laid_out(draws, values)


class Cell(hb.Agent):
    def __init__(self, draws, rows, columns):
        super().__init__()
        self.a, self.b, self.c = (floats(draws, n) for n in (columns, columns, rows))
        self.m, self.n = floats(draws, rows, columns), floats(draws, rows, columns)
        self.wide = floats(draws, columns, rows)
        self.i, self.j = (laid_out(draws, draws.integers(-9, 9, columns)) for _ in "ij")
        self.k = laid_out(draws, draws.integers(-9, 9, (rows, columns)))
        self.mask = laid_out(draws, draws.random(columns) < 0.5)
        self.x, self.y = float(draws.normal()), draws.normal(size=1)[0]
        self.s = int(draws.integers(-3, 4))
        self.seen = []

    def step(self):
{calls}
{methods}

class World(hb.Model):
    large: list = hb.param([])

    def setup(self):
        draws = self.random.numpy()
        sizes = [(r, c) for r in (0, 1, 2, 5, 9) for c in (0, 1, 2, 5, 9, 40)] * 3
        for rows, columns in [*sizes, *self.large] * 2:
            self.add(Cell(draws, rows, columns))
"""
METHOD = """
    def case{number}(self):
        a, b, c, m, n, wide = self.a, self.b, self.c, self.m, self.n, self.wide
        i, j, k, mask, x, y, s = self.i, self.j, self.k, self.mask, self.x, self.y, self.s
        try:
            {statements}
            self.seen.append({result})
        except (ValueError, IndexError, TypeError) as error:
            self.seen.append((type(error), str(error)))
"""

WRITTEN_OUT = {
    "operators": """a + b | a - x | s * a | a / b | a // b | a % 1.5 | -a | +a | abs(a) | a**2
        | a**3 | i**2 | a ** 1.7 | i + j | i / j | i // j | i % j | i * 0.5 | i - s | mask * a
        | i & j | ~mask | mask ^ (a > 0) | i << 2 | a + (1, 2) | a + c | y * i | i + mask""",
    "comparisons": """a < b | a >= x | i == j | a != a | 0 < i | mask == (i > 0) | m <= a""",
    "two axes": """m + n | m * a | m - c[:2] | m / x | np.exp(m) | k * m | np.exp(m[:, ::2]) | -k
        | m[:1] + n | m[:, :1] * a | np.sqrt(abs(m) + 1) | m + wide[:2, :2]""",
    "ufuncs": """np.exp(a) | np.log(a) | np.sin(a) | np.cos(a) | np.tanh(a) | np.sqrt(a)
        | np.log1p(a) | np.arctan2(a, b) | np.hypot(a, x) | np.maximum(a, b) | np.minimum(i, s)
        | np.floor(a) | np.sign(i) | np.isnan(a) | np.logical_and(a, mask) | np.exp(i)
        | np.power(abs(a), x) | np.exp(a[::-1]) | np.abs([x, s])""",
    "numbers": """np.exp(x) | np.log(y) | np.sqrt(s) | np.sin(y) | np.abs(s) | np.maximum(x, s)
        | np.power(2.0, y) | np.clip(x, 0, 1) | np.clip(s, -1, 1) | np.isfinite(y)
        | np.arctan2(x, y)""",
    "reductions": """a.sum() | np.sum(i) | mask.sum() | a.prod() | a.max() | np.min(a) | i.max()
        | a.mean() | np.mean(i) | mask.mean() | a.std() | np.var(i) | mask.any() | np.all(a)
        | a.argmax() | np.argmin(a) | np.argmax(i) | mask.argmax() | mask.max() | k.sum()
        | m.max() | k.any() | np.cumsum(a) | np.sum(a * b)""",
    "along axes": """m.sum(axis=0) | m.sum(1) | np.sum(k, axis=-1) | m.max(axis=0) | m.min(axis=1)
        | m.mean(axis=0) | np.mean(k, axis=1) | (m > 0).any(axis=0) | (m > 0).sum(axis=1)
        | np.linalg.norm(m, axis=1) | np.linalg.norm(m, axis=0) | m.prod(axis=0)""",
    "products": """a @ b | np.dot(a, b) | a.dot(i) | i @ j | m @ a | c @ m | np.dot(m, a)
        | np.dot(c, m) | m[:9] @ wide[:, :9] | k @ i | np.dot(k, i) | a @ c
        | np.dot(m, c) | np.matmul(m, a)
        | np.linalg.norm(a) | np.linalg.norm(i) | np.linalg.norm((x, s))""",
    "making": """np.zeros(s) | np.ones((2, s), int) | np.zeros(3, dtype=bool) | np.full(3, x)
        | np.full((s, 2), s) | np.zeros_like(i) | np.ones_like(a) | np.array([x, s])
        | np.array([[1, s], [3, 4]]) | np.array((s, True), float) | np.array(m) | m.copy()
        | np.asarray(a) | i.astype(float) | a.astype(bool) | np.array([v * 2 for v in a])
        | np.array([v for v in i], dtype=int)""",
    "lists": """np.mean([v > 0 for v in a]) | np.sum([int(v) for v in i]) | np.max([v for v in a])
        | np.argmin([int(v) for v in i]) | np.std([float(v) for v in a]) | np.mean([x, s, 1])""",
    "choosing": """np.where(a > 0, a, b) | np.where(mask, i, 0.5) | np.where(m > 0, 1, 0)
        | np.where(i, a, c) | np.clip(a, -1, x) | i.clip(0, 3) | np.clip(m, 0.0, 1.0)
        | np.append(a, x) | np.append(i[1:], a) | np.append(i, s) | np.roll(a, s)
        | np.roll(i, -7)""",
    "slices": """a[1:] + 0 | a[::-1] * 1 | a[s:] + 0 | a[:s:2] + 0 | a[4:s:-2] + 0 | a[::s] + 0
        | m[s] + 0 | m[:, s] + 0 | m[1:, :-1] + 0 | m[s, 1:3].sum() | m[s][0] | len(m[s:, 1:])
        | m[:, 1:].shape | m.size | [row.sum() for row in m] | a[s:] | m[:, s]""",
}
IN_PLACE = """a += b; a | a *= s; a | i += j; i | i += a; i | a /= c; a | m -= a; m | m //= n; m
    | a[1:] += a[:-1]; a | a[:] = a[::-1]; a | m[s] = a; m | m[:, 0] = x; m | m[s, :] = [x, y]; m
    | i[:2] = 2.7; i | i[s] = x; i | a[s] += 1; a | mask &= i > 0; mask | a[mask] = 0; a
    | v = m[1:]; v *= 2; m | k[k > 0] -= 1; k | a **= 2; a | m[0] += m[0]; m | a += m; a"""
BY_NUMPY = """m.sum() | m[1:, 1:].sum() | m.mean() | a[mask] | a[i] | m.T | m.T @ m
    | a[[0, 1]] | a[None] | k @ a
    | np.argsort(a) | np.sort(i)[::-1] + 1 | np.cumsum(i) | m.cumsum(axis=1) | np.median(a)
    | np.dot(m, wide) | m.argmax(axis=1) | m.reshape(-1) * 2 | np.concatenate([a, c]) | a**0.5
    | a**x | i**j | 2**a | np.outer(c, a) | np.round(a, 2) | np.arange(s) / 2 | a.tolist()
    | np.where(mask)[0] | np.linspace(0, x, 3) | a.astype(np.float32) * 2 | np.array([v for v in i])
    | np.count_nonzero(mask) | np.zeros((2, 2, 2))[1] | np.unique(i) | a.dtype == float | x in a
    | bool(a) | y.round(1) | np.float64(s) | np.add.reduce(a) | np.roll(m, 1, axis=0) | a is b
    | np.fromiter((v for v in i), float) | np.exp(mask) | m.sum(axis=0, keepdims=True)
    | m[..., 0]"""


def cases_in(text):
    return [each.strip() for each in " ".join(text.split()).split(" | ")]


def compare(load, text, large=((3, 9000), (9000, 2), (130, 130), (1, 20_000))):
    """The large sizes are beyond NumPy's buffer, and beyond a block of its pairwise sums."""
    cases, methods = cases_in(text), ""
    for number, case in enumerate(cases):
        *statements, result = case.split("; ")
        methods += METHOD.format(
            number=number, statements="; ".join(statements) or "pass", result=result
        )
    calls = "\n".join(f"        self.case{number}()" for number in range(len(cases)))
    module = load(MODEL.format(calls=calls, methods=methods))
    slow, fast = (module.World(seed=1, engine=it, large=large) for it in ("python", "compiled"))
    with warnings.catch_warnings(action="ignore"):
        slow.run(1), fast.run(1)
    wrong = {
        case: (ours, theirs)
        for one, other in zip(fast.agents, slow.agents, strict=True)
        for case, ours, theirs in zip(cases, one.seen, other.seen, strict=True)
        if module.described(ours) != module.described(theirs)
    }
    assert not wrong


@pytest.mark.parametrize("group", WRITTEN_OUT)
def test_everyday_calls_are_machine_code_with_numpys_bits(load, monkeypatch, group):
    call = by_numpy.call

    def unless(b, is_usual, natively, function, *given):  # NumPy may still take odd layouts
        return flow.branch(b, is_usual, natively, lambda: call(b, function, [*given], {}))

    monkeypatch.setattr(by_numpy, "unless", unless)
    monkeypatch.setattr(by_numpy, "call", lambda b, function, *_: pytest.fail(b.quoted()))
    compare(load, WRITTEN_OUT[group])


def test_arrays_change_in_place(load):
    compare(load, IN_PLACE)


def test_numpy_itself_makes_any_other_call(load):
    compare(load, BY_NUMPY, large=[(130, 130)])


KEEPER = """
class Keeper(hb.Agent):
    def __init__(self):
        super().__init__()
        self.own, self.kept = np.arange(4.0), []

    def step(self):
        model, other = self.model, self.model.agents.pick()
        {}


class World(hb.Model):
    def setup(self):
        self.shared, self.grid = np.ones(4), hb.Grid(3, 3)
        self.heat = self.grid.layer(1.0)
        self.add_many(Keeper, 5)

    @hb.metric
    def total(self):
        return sum(each.own.sum() for each in self.agents) + self.shared.sum() + self.heat.sum()
"""


@pytest.mark.parametrize(
    "turn",
    [
        "self.own = other.own; self.own += self.id",
        "self.kept.append(self.own * 2); self.kept[0] += 1",
        "self.kept.append(self.own[1:3]); self.kept[-1][0] += self.random.random()",
        "view = model.shared[::2]; view *= 1.5; model.shared = model.shared - self.own",
        "self.own = np.append(self.own, self.id) if self.id % 2 else self.own[1:] > 1",
        "self.own = self.own + self.random.numpy().normal(size=4)",
        "self.own = np.bincount(np.zeros(self.id, int), np.ones(self.id), 4) * 1.0",
        "self.own = ((self.own > 1) ** self.id) * 1.0",
        "self.own = self.own + (self.own == (None if self.id % 2 else other.own))",
        "model.heat[1:, :] += model.heat[:-1, :] * 0.1; self.own[0] = model.heat.max()",
    ],
)
def test_arrays_are_shared_and_kept_as_in_python(load, agree, tmp_path, turn):
    cls = load(KEEPER.format(turn)).World
    model = agree(cls, 3)
    model.save(tmp_path / "saved")
    twin = hb.load(tmp_path / "saved", cls)
    assert twin.run(3).metrics.equals(model.run(3).metrics)
    assert twin.fingerprint() == model.fingerprint()


def test_a_simultaneous_turn_sees_arrays_as_they_were(load, agree, engine):
    turn = "self.own = 0.5 * (self.own + other.own) + self.id * model.shared"
    agree(load(KEEPER.format(turn)).World, schedule="simultaneous")
    with pytest.raises(Exception, match=r"layer|read-only"):
        load(KEEPER.format("model.shared += 1")).World(engine=engine, schedule="simultaneous").run(
            1
        )


@pytest.mark.parametrize(
    ("turn", "words"),
    [
        ("self.own = np.log(self.own)", "divide by zero encountered in log"),
        ("self.x = self.own[1] / self.own[0]", "divide by zero encountered in scalar divide"),
        ("self.x = self.own[0] / self.own[0]", "invalid value encountered in scalar divide"),
        ("self.x = self.own[2] * 1e308", "overflow encountered in scalar multiply"),
        ("self.own *= 1e308", "overflow encountered in multiply"),
        ("self.own = self.own / self.own", "invalid value encountered in divide"),
    ],
)
def test_numpy_warns_and_raises_as_it_is_told_to(load, engine, turn, words):
    cls = load(KEEPER.format(turn)).World
    with pytest.warns(RuntimeWarning, match=words) as caught:
        cls(engine=engine).run(1)
    assert linecache.getline(caught[0].filename, caught[0].lineno).strip() == turn
    with np.errstate(all="raise"), pytest.raises(FloatingPointError, match=words):
        cls(engine=engine).run(1)


def test_a_loop_that_carries_an_array_along_frees_the_earlier_ones(load):
    turn = "u = np.ones(500)\n        for _ in range(10_000): u = u * 0.5 + self.id"
    model = load(KEEPER.format(turn)).World(engine="compiled")
    model.run(0)
    tracemalloc.start()
    model.run(1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7


def test_what_a_generator_draws_is_known_to_be_an_array(load):
    cls = load(KEEPER.format("self.own = self.random.numpy().uniform(-1, 1, 3)")).World
    assert "Keeper.own an array of float64" in " ".join(hb.explain(cls).split())


def test_resizing_in_place_is_refused(load):
    with pytest.raises(hb.CompileError, match="cannot follow resize"):
        load(KEEPER.format("self.own.resize(9)")).World(engine="compiled").run(1)


def test_an_overflow_of_a_python_float_is_not_blamed_on_numpy(load, engine):
    turn = "self.big = self.random.uniform(2, 3) * 1e308; self.own = self.own + 1"
    with np.errstate(all="raise"):
        assert load(KEEPER.format(turn)).World(engine=engine).run(1).metrics["total"][1] == 63
