"""An error in compiled code shows the chain of the user's calls that the Python engine shows."""

import subprocess
import sys
import traceback

import pytest

import hubbub as hb
from hubbub.compiled.memory import ExecutionContext

LONG = "\n".join(f"        self.n = (self.n + {n}) % 7" for n in range(20))
MODEL = f"""
def share(amount, among):
    return amount // among


def total(items):
    result = 0
    for item in items:
        result += item
    return result


class Base(hb.Agent):
    n: int = 1
    zero: int = 0

    @property
    def ratio(self):
        return share(self.n, self.zero)

    def small(self):
        return self.ratio + 1

    def large(self, fails):
{LONG}
        if fails:
            self.n = self.small()

    def larger(self, fails):
{LONG}
        self.large(False)
        self.large(fails)

    def wordy(self, among):
        return share(sorted([self.n, 3, self.id])[0], among)

    def down(self, n):
        if n % 2:
            return self.down(n - 1)
        return self.down(n - 1) + 1 if n else self.small()

    def stray(self):
{LONG}
        self.model.grid.move(self, (9, 9))

    def crowd(self):
{LONG}
        self.model.grid.scatter(self.model.add_many(Base, 9))

    def search(self):
{LONG}
        while self.zero == 0:
            pass

    @hb.on("go")
    def go(self, message):
        self.larger(True)

    def step(self):
        case = self.model.case

        def inner():
            return self.small()

        if case == "small":
            self.small()
        elif case == "large":
            self.larger(False)
            self.larger(isinstance(self, Second))
        elif case == "repeated":
            self.wordy(self.zero + 1)
            self.wordy(self.zero + 2)
            self.wordy(self.zero)
        elif case == "recursive":
            self.down(50)
        elif case == "lambda":
            min([self, self], key=lambda agent: agent.ratio)
        elif case == "inner":
            inner()
        elif case == "generator":
            total(share(k, self.zero) for k in range(3))
        elif case == "space":
            self.stray()
        elif case == "python's part":
            self.crowd()
        elif case == "lines":
            (
                self.model.agents
                .pick()
                .small()
            )
        elif case == "endless":
            self.search()
        elif case == "mail":
            self.send(self, "go")


class First(Base):
    pass


class Second(Base):
    def step(self):
        super().step()


class World(hb.Model):
    case: str = hb.param("")

    def setup(self):
        self.grid = hb.Grid(3, 3, capacity=1)
        self.grid.scatter([self.add(cls()) for cls in (First, First, Second, Second)])
"""
CASES = ["small", "large", "repeated", "recursive", "lambda", "inner", "generator", "space", "mail"]
CASES += ["lines"]


@pytest.fixture(scope="module")
def module(load):
    return load(MODEL)


def chain(model):
    with pytest.raises((ZeroDivisionError, hb.HubbubError, KeyboardInterrupt)) as caught:
        model.run(3)
    file = sys.modules[type(model).__module__].__file__
    frames = [each for each in traceback.extract_tb(caught.tb) if each.filename == file]
    return caught.type, [(each.name, each.lineno, each.line) for each in frames]


@pytest.mark.parametrize("schedule", ["sequential", "event", "simultaneous"])
def test_the_chain_is_that_of_the_python_engine(load, division, schedule):
    world = load(MODEL).World
    options = {"schedule": schedule, "threads": 2 if schedule == "simultaneous" else 1, "seed": 1}
    for case in CASES + ["python's part"] * (schedule != "simultaneous"):
        expected = chain(world(case=case, **options))
        assert len(expected[1]) > 1
        assert chain(world(case=case, engine="compiled", **options)) == expected, case


@pytest.mark.parametrize("schedule", ["sequential", "simultaneous"])
def test_a_later_error_shows_nothing_of_an_earlier_one(module, schedule):
    model = module.World(case="recursive", schedule=schedule, engine="compiled")
    chain(model)
    model.case = "small"
    assert chain(model) == chain(module.World(case="small", schedule=schedule))


def test_ctrl_c_shows_the_loop_that_it_ended(module, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(ExecutionContext, "_serve", interrupt)  # where Python hears of signals
    _, frames = chain(module.World(case="endless", schedule="sequential", engine="compiled"))
    expected = [("step", "self.search()"), ("search", "while self.zero == 0:")]
    assert [(name, line) for name, _, line in frames] == expected


def test_of_more_calls_than_can_be_kept_the_first_and_the_last_are(load):
    methods = "".join(
        f"    def {name}(self, n):\n        return self.{name}(n - 1) if n else {then}\n"
        for name, then in [("a", "self.b(800)"), ("b", "self.c(800)"), ("c", "1 // n")]
    )
    module = load(
        f"class Diver(hb.Agent):\n{methods}    def step(self):\n        self.a(800)\n",
        "class World(hb.Model):\n    def setup(self):\n        self.add(Diver())\n",
    )
    names = [name for name, _, _ in chain(module.World(engine="compiled"))[1]]
    assert list(dict.fromkeys(names)) == ["step", "a", "b", "c"]
    assert names.count("c") == 801


@pytest.mark.parametrize(("case", "last"), [("large", "share"), ("space", "stray")])
def test_the_command_line_prints_the_chain(module, engine, case, last):
    command = ["run", module.__file__, "--engine", engine, "--set", f"case={case}", "--steps", "1"]
    done = subprocess.run(
        [sys.executable, "-m", "hubbub", *command], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert 0 < done.stderr.index(", in step\n") < done.stderr.index(f", in {last}\n")
