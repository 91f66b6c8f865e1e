"""The model's own methods, metrics and lambdas: compiled where they can be, and the same anyway."""

import traceback

import pytest

import hubbub as hb
from hubbub.compiled import model_code
from hubbub.compiled.linker import Linker

AGENTS = """
class Mood(enum.Enum):
    CALM, CROSS = 1, 2


class Paid(hb.Event):
    amount: int


class Cow(hb.Agent):
    milk: int = 0

    def __init__(self):
        super().__init__()
        self.weight, self.mood, self.friend = 1.5, Mood.CALM, None

    def step(self):
        self.milk += self.random.randrange(3)

    def eat(self, hay):
        self.weight += hay * self.random.random()


class Bull(Cow):
    pass
"""
FARM = """
class Farm(hb.Model):
    cows: int = hb.param(70)

    def setup(self):
        self.grid, self.hay, self.seen = hb.Grid(9, 9, torus=True), 2, []
        self.grass = self.grid.layer(1.0)
        self.add_many(Cow, self.cows), self.add_many(Bull, 3)
        self.grid.scatter(self.agents)

    def step(self):
        self.agents.activate()
{step}

    @hb.metric
    def milk(self):
        return sum(each.milk for each in self.agents)

    @hb.metric
    def other(self):
{metric}
"""


@pytest.fixture
def farm(load):
    def farm(step="pass", metric="return 0", more=""):
        def body(text):
            return "\n".join(f"        {line}" for line in text.split("; "))

        return load(AGENTS, FARM.format(step=body(step), metric=body(metric)) + more)

    return farm


def machine_code(model):
    return hb.explain(model).partition("Machine code:")[2].partition("\n\n")[0].split()


@pytest.fixture
def entries(monkeypatch):
    """Each call of machine code by Python."""
    calls, call = [], Linker.call
    monkeypatch.setattr(Linker, "call", lambda *given: calls.append(1) or call(*given))
    return calls


STEPS = [
    "for cow in self.agents: cow.eat(self.hay); self.hay += 0.5",
    "herd = list(self.agents); self.random.shuffle(herd); herd[0].friend = herd[1]",
    "for cow in self.agents.where(lambda c: c.milk > self.steps): cow.mood = Mood.CROSS",
    "for cow in self.agents.sample(2): cow.remove(); self.grid.place(self.add(Bull()), (1, 2))",
    "self.agents.of(Bull).activate(lambda bull: bull.eat(self.steps), shuffle=False)",
    "self.agents.where(lambda c: c.id % 2).activate('step', shuffle=True)",
    "for cow in self.agents: self.log(Paid(amount=cow.milk))",
    "self.seen.append(max(self.agents, key=lambda c: (c.milk, c.id)).name)",
    "self.grass += 0.5 * (self.grass < 3); self.grass[self.agents.pick().pos] = 0",
    "self.agents.of(Bull).set('milk', self.steps); self.hay = self.agents.mean('weight')",
    "self.hay = len(self.agents.group_by(lambda cow: cow.milk % 3))",
    "if sum(c.milk for c in self.agents) > 200: self.stop()",
]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_is_machine_code(farm, agree, step):
    assert "Farm.step" in machine_code(agree(farm(step).Farm, 8))


@pytest.mark.parametrize("schedule", ["sequential", "event", "simultaneous"])
def test_each_schedule_takes_loops_and_functions(farm, agree, schedule):
    step = "self.feed(); self.agents.activate(lambda cow: cow.eat(2), shuffle=True)"
    more = "\n    def feed(self):\n        for cow in self.agents:\n            cow.milk += 1"
    model = agree(farm(step, more=more).Farm, schedule=schedule)
    assert {"Farm.feed", "Farm.milk", "Cow.eat"} <= {*machine_code(model)}


METRICS = [
    "return self.agents.mean('weight')",
    "return None if self.steps % 2 else self.steps",
    "return self.steps if self.steps < 3 else self.steps / 2",
    "return any(each.milk > 5 for each in self.agents)",
    "return max(self.agents, key=lambda c: (c.milk, c.id))",
    "return self.agents.pick().mood, self.random.random(), self.agents.pick().random.random()",
    "return [each.milk for each in self.agents.of(Bull)]",
    "return {each.name: each.milk for each in self.agents.of(Bull)}",
    "self.seen.append(len([c for c in self.agents if c.milk])); return self.seen",
    "return np.mean([each.milk for each in self.agents])",
    "return self.grass.sum(axis=0)",
    "if self.steps == 4: self.stop(); return 'text'",
    "return sum(each.milk for each in self.agents) * 10**30",
    "return eval('self.steps')",
    "return self.agents.pick().id, self.agents.sample(9).mean('milk'), self.grid.random_position()",
    "return self.random.numpy().random()",
    "for each in self.agents.sample(min(len(self.agents), 20)): each.remove()",
]


@pytest.mark.parametrize("every", [1, 3, 0])
@pytest.mark.parametrize("metric", METRICS)
def test_a_metric_has_the_same_rows(farm, agree, metric, every):
    model = agree(farm(metric=metric).Farm, 8, record_every=every)
    assert "Farm.milk" in machine_code(model)


def test_steps_and_metrics_do_not_return_to_python(farm, entries):
    metrics = farm(STEPS[0], METRICS[0]).Farm(engine="compiled").run(200).metrics
    assert metrics["step"].to_list() == list(range(201))
    assert len(entries) < 10


def test_runs_that_end_off_the_beat_line_up(farm):
    cls = farm(metric=METRICS[1]).Farm
    slow, fast = (cls(seed=1, engine=it, record_every=3) for it in ("python", "compiled"))
    for steps in (4, 7, 1, 0, 9):
        assert fast.run(steps).metrics.equals(slow.run(steps).metrics)


@pytest.mark.parametrize(
    ("step", "metric", "unfinished"),
    [
        ("pass", "return 1 / sum(self.steps - 5 for c in self.agents)", []),
        ("for c in self.agents: c.eat(1 / (self.steps - 5))", "return 0", [5]),
        ("self.agents.activate(lambda c: c.eat(1 // (self.steps - 5)))", "return 0", [5]),
    ],
)
def test_an_error_in_mid_run_is_pythons_and_keeps_the_rows(farm, step, metric, unfinished):
    cls, found = farm(step, metric).Farm, []
    for engine in ("python", "compiled"):
        model = cls(seed=1, engine=engine)
        with pytest.raises(ZeroDivisionError) as caught:
            model.run(9)
        results, frames = model.results_so_far(), traceback.extract_tb(caught.tb)
        assert results.manifest["unfinished_steps"] == unfinished
        notes = getattr(caught.value, "__notes__", [])
        found.append(
            (notes, frames[-1].lineno, results.metrics.rows(), model.run(2).metrics.rows())
        )
    assert found[0] == found[1]
    assert len(found[1][2]) == 5


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("for cow in self.agents: self.hay *= 3", "could outgrow 64 bits"),
        ("for cow in self.agents: self.hay = hash(cow.id)", "cannot call hash"),
        ("import os; self.hay = len(os.sep)", "import inside a function"),
        ("self.hay = self.steps; self.setup = self.step", "cannot replace the method"),
        ("global COUNT; COUNT = self.steps", "global"),
    ],
)
def test_what_does_not_compile_stays_python(farm, agree, step, reason):
    model = agree(farm(step, "return str(self.hay)").Farm)
    assert "Farm.step" not in machine_code(model)
    assert reason in hb.explain(model)


def test_a_call_with_large_ints_is_left_to_python(farm, agree):
    step = "self.agents.set('milk', 10**self.steps)"
    model = agree(farm(step, "return str(sum(c.milk * c.milk for c in self.agents))").Farm, 15)
    assert int(model.other()) > 2**64


@pytest.mark.parametrize(
    "metric",
    [
        "return sum(c.milk for c in self.agents) ** self.steps / 2",
        "return sorted((c.milk / 2 if c.id else math.nan, c.id) for c in self.agents)[-1][1]",
        "return abs((3.5 - self.steps) ** 0.5) + self.agents.pick().id",
    ],
)
def test_python_takes_over_a_metric_that_machine_code_cannot_finish(farm, agree, metric):
    model = agree(farm(metric=metric).Farm, 12)
    assert "Farm.milk" in machine_code(model)


@pytest.mark.parametrize(
    "step",
    [
        "self.hay = int(self.hay * 1e3)",
        "self.hay = self.random.randint(0, 2**64) % 7",
        "self.hay = self.agents.sum('milk') ** 2 / 1; self.agents.set('milk', 10**8)",
        "a = 1; for n in range(50):;     b = a * 3;     a = b + 1; self.hay = a % 999",
        "self.hay = SIZES['a'] * SIZES['b'] / 1",
        "self.hay = ROW[0] * ROW[self.steps % 2] / 1",
    ],
)
def test_a_step_can_count_as_high_as_it_likes(farm, agree, step):
    more = "\n\nSIZES, ROW = {'a': 8 * 10**9, 'b': 2 * 10**9}, [8 * 10**9] * 40"
    assert agree(farm(step, "return str(self.hay)", more).Farm, 9).steps == 9


def test_a_step_whose_collections_call_back_into_the_model_stays_python(farm, agree):
    more = """
    def next_number(self):
        self.hay += 1
        return self.hay


class Numbered(Farm):
    def setup(self):
        super().setup()
        self.numbers = __import__("collections").defaultdict(self.next_number)
"""
    model = agree(farm("for c in self.agents: c.eat(self.numbers[c.milk])", more=more).Numbered)
    assert "may call Farm.next_number" in hb.explain(model)


def test_a_global_that_keeps_changing_stops_being_compiled_in(farm, agree, recwarn):
    more = "\n\nRATE = 0"
    step, metric = "global RATE; RATE = self.steps", "return sum(RATE for c in self.agents)"
    module = farm(step, metric, more)
    rows = module.Farm(engine="compiled").run(20).metrics["other"]
    assert rows.to_list() == [73 * step for step in range(21)]
    assert not recwarn


def test_a_step_that_stays_python_calls_compiled_methods_and_lambdas(farm, agree, monkeypatch):
    monkeypatch.setattr(model_code, "WORTH_COMPILING", 200)
    step = (
        "eval('0'); self.hay = self.count(self.steps, also=Mood.CALM); limit = self.steps; "
        "self.seen.append(len(self.agents.where(lambda cow: cow.milk > limit)))"
    )
    more = """
    def count(self, least, also):
        return len([c for c in self.agents if c.milk >= least and c.mood is also])
"""
    names = machine_code(agree(farm(step, "return self.hay", more).Farm, 12))
    assert {"Farm.count", "Farm.step.<lambda>,"} <= {*names}
    assert "Farm.step" not in names


def test_a_list_from_machine_code_outlasts_the_mail_that_python_collects(farm, agree):
    step = "eval('0'); self.seen.append(self.call_all())"
    more = """
    def call_all(self):
        for cow in self.agents:
            self.send(cow, "moo")
        return [cow.milk for cow in self.agents]


Cow.receive = lambda cow, message: None
"""
    assert "Farm.call_all" in machine_code(agree(farm(step, more=more).Farm))


def test_a_method_can_be_replaced_between_runs(farm):
    module = farm(STEPS[0])
    model = module.Farm(engine="compiled")
    model.run(3)
    module.Farm.other = hb.metric(lambda self: -1)
    model.step = lambda: None
    metrics = model.run(3).metrics
    assert metrics["other"].to_list() == [0] * 4 + [-1] * 3
    assert metrics["milk"][3] == metrics["milk"][6]


def test_lists_made_in_a_long_loop_are_given_back(farm):
    step = "for n in range(20_000): self.hay = len([c.milk for c in self.agents])"
    model = farm(step).Farm(engine="compiled")
    model.run(1)
    assert "Farm.step" in machine_code(model)
    assert sum(block.nbytes for block in model._engine.memory._scratch) < 10**6


@pytest.mark.parametrize("schedule", ["random", "sequential", "event"])
def test_shuffle_chooses_the_order_of_one_activation(load, engine, schedule):
    module = load("""
        class Line(hb.Model):
            def setup(self):
                self.add_many(hb.Agent, 30)
                self.ordered, self.shuffled = [], []

            def step(self):
                self.agents.activate(lambda each: self.ordered.append(each.id), shuffle=False)
                self.agents.activate(lambda each: self.shuffled.append(each.id), shuffle=True)
    """)
    model = module.Line(seed=1, engine=engine, schedule=schedule)
    model.run(1)
    assert model.ordered == sorted(model.shuffled) == list(range(30)) != model.shuffled


def test_a_function_that_does_not_compile_is_activated_as_python(farm, agree):
    cls = farm("self.agents.activate(lambda cow: cow.eat(eval('2')))").Farm
    assert agree(cls).agents.min("weight") > 1.5
    with pytest.raises(hb.CompileError, match="has to compile"):
        cls(engine="compiled", schedule="simultaneous").run(1)
    with pytest.warns(UserWarning, match="Python engine"):
        (model := cls(seed=3, engine="auto", schedule="simultaneous")).run(2)
    (twin := cls(seed=3, schedule="simultaneous")).run(2)
    assert model.fingerprint() == twin.fingerprint()
