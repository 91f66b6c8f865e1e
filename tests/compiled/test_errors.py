"""What cannot compile says where and what to write; what fails at run time fails as in Python."""

import linecache
import traceback

import pytest

import hubbub as hb
from hubbub.cli.models import find_model
from hubbub.compiled.native import layout

MODEL = """
import random

from hubbub.patterns import Acl


class Note(hb.Event):
    items: list[int]


class Other(hb.Agent):
    only_here: int = 0

    def __init__(self):
        super().__init__()


class Thing(hb.Agent):
    count: int = 0
    zero: int = 0
    flag: bool = False
    label: str = "a"
    diary: list[int] = []
    note: Note | None = None
    friend: "Thing | None" = None

    def ping(self):
        return self.pong()

    def pong(self):
        return self.ping()

    def down(self, n):
        return self.down(n + 1) + 1

    def step(self):
        model, grid = self.model, self.model.grid
        {lines}


class World(hb.Model):
    case: int = hb.param(0)

    def setup(self):
        self.grid, self.sky = hb.Grid(2, 1, capacity=1), hb.Continuous(5, 5)
        self.counts, self.history, self.table = np.zeros(3, np.int8), [1], {{}}
        self.single = np.zeros(3, np.float32)
        self.grid.place(self.add(Thing()), (0, 0))
        self.grid.place(self.add(Other()), (1, 0))
"""

REFUSED = {
    "self.count = self.count / 2": "declared as int, but this stores a float.*int\\(",
    "self.count += 0.5": "declared as int",
    "self.flag = self.count": "declared as bool",
    "self.count = self.cuont": "Did you mean 'count'.*Nothing sets it",
    "self.step = 1": "another name",
    "Thing.count += 1": "attribute of an agent or of the model",
    "self.count = hash('a')": "differs from run to run",
    "self.count = 'a'.cuont('b')": "cannot read 'cuont'",
    "grid.move(**{'agent': self})": "Write each one out",
    "self.later = [lambda: n for n in range(2)]": "function of its own",
    "self.pos = (1, 1)": "space.move",
    "self.count = model.cse": "Did you mean 'case'",
    "self.count = list({1, 2})[0]": "sorted",
    "self.count = len({[1]: 2})": "tuple such as",
    "self.send(self, Acl('inform', 1))": "Acl is from hubbub.patterns.*Python engine",
    "self.flag = random.random() < 0.5": "self.random",
    "self.flag = np.random.rand() < 0.5": "self.random",
    "model.counts[0] = 0.5": "cut it off",
    "breakpoint()": "engine=.python",
    "grid.move(self, (0.5, 0))": "must be an int",
    "model.add(Thing(cuont=1))": "Did you mean 'count'",
    "self.ping(1)": "too many arguments",
    "items = (i for i in range(3))": "Make a list",
    "import os": "top of the file",
    "with open('x'): pass": "@hb.python",
    "model.agents.activate()": "inside the model's step",
    "self.count = undefined": "not defined",
}

FAILING = {
    "self.count = 1 // self.zero": ZeroDivisionError,
    "self.flag = 1.0 / self.zero > 0": ZeroDivisionError,
    "self.count = self.friend.count": AttributeError,
    "self.count = sum(each.only_here for each in model.agents)": AttributeError,
    "self.count = [1, 2][self.zero + 2]": IndexError,
    "self.count = {1: 2}[self.zero]": KeyError,
    "[d.pop(key) for d in [{1: 2}] for key in d]": RuntimeError,
    "model.counts[self.zero - 4] = 1": IndexError,
    "model.counts[0] = self.zero + 300": OverflowError,
    "self.flag = math.sqrt(self.zero - 1) > 0": ValueError,
    "self.count = min([] if self.zero == 0 else [1])": ValueError,
    "self.random.choice(grid.agents_at((1, 0), of=Thing))": IndexError,
    "self.count = late if self.zero == 0 else (late := 1)": UnboundLocalError,
    "assert self.zero > 0, 'too few'": AssertionError,
    "raise KeyError(f'{self.name} has {self.zero:03d}')": KeyError,
    "grid.move(self, (2, 0))": hb.HubbubError,
    "grid.move(self, (1, 0))": hb.HubbubError,
    "grid.random_empty()": hb.HubbubError,
    "grid.neighbors(self, self.zero - 1)": hb.HubbubError,
    "model.sky.move(self, (1, 1))": hb.HubbubError,
    "model.sky.place(self, (math.nan, 1.0))": hb.HubbubError,
    "model.sky.place(self, (6, 1))": hb.HubbubError,
    "self.remove(); grid.place(self, (0, 0))": hb.HubbubError,
}


@pytest.mark.parametrize("line", REFUSED)
def test_a_refusal_has_the_file_the_line_and_a_cure(load, line):
    module = load(MODEL.format(lines=line))
    model = module.World(engine="compiled")
    with pytest.raises(hb.CompileError, match=REFUSED[line]) as caught:
        model.run(1)
    number = [each.strip() for each in linecache.getlines(module.__file__)].index(line) + 1
    assert f'File "{module.__file__}", line {number}' in str(caught.value)
    assert model.steps == 0


@pytest.mark.parametrize(
    "name", ["contract-net", "fire-patrol", "rock-collectors", "workflow", "yellow-pages"]
)
def test_an_agent_built_on_a_pattern_is_told_to_use_the_python_engine(name):
    with pytest.raises(hb.CompileError, match="Patterns need the Python engine") as caught:
        find_model(name)(engine="compiled").run(1)
    assert "File" not in str(caught.value)


def test_methods_that_call_each_other_without_end_raise(load):
    with pytest.raises(RecursionError):
        load(MODEL.format(lines="self.ping()")).World(engine="compiled").run(1)


def test_a_class_or_stage_that_a_later_step_needs_is_refused_before_step_1(load):
    module = load("""
        class Late(hb.Agent):
            def speak(self):
                input("hello")

        class World(hb.Model):
            def step(self):
                if self.steps == 50:
                    self.grow()
                self.agents.activate("speak")

            def grow(self):
                self.add(Late())
    """)
    with pytest.raises(hb.CompileError, match="input"):
        module.World(engine="compiled").run(0)


@pytest.fixture(scope="module")
def failing(load):
    extra = ["self.count = 2**62 * (self.zero + 2)", "self.down(0)"]
    cases = [
        f"if model.case == {n}:\n            {line}" for n, line in enumerate([*FAILING, *extra])
    ]
    return load(MODEL.format(lines="\n        ".join(cases))).World


def failure(world, case, engine):
    with pytest.raises(Exception) as caught:
        world(case=case, engine=engine).run(3)
    own = [frame for frame in traceback.extract_tb(caught.tb) if "model_" in frame.filename]
    assert own, caught.value
    return caught.value, own[-1].line


@pytest.mark.parametrize(("case", "line"), list(enumerate(FAILING)))
def test_a_mistake_at_run_time_raises_as_on_the_python_engine(failing, case, line):
    (expected, _), (found, where) = (failure(failing, case, e) for e in ("python", "compiled"))
    assert isinstance(found, FAILING[line])
    assert type(found) is type(expected)
    assert where == line
    assert found.__notes__ == expected.__notes__ == ["Raised in step of agent Thing#0, at step 1."]
    assert str(found) == str(expected)


def test_overflow_of_64_bits_raises(failing):
    error, line = failure(failing, len(FAILING), "compiled")
    assert isinstance(error, OverflowError)
    assert "2**62" in line


def test_endless_recursion_raises(failing):
    assert isinstance(failure(failing, len(FAILING) + 1, "compiled")[0], RecursionError)


def test_the_fields_of_an_agent_removed_in_an_earlier_step_raise(load):
    module = load("""
        class Mourner(hb.Agent):
            age: int = 0
            friend: "Mourner | None" = None

            def step(self):
                if self.friend:
                    self.friend.remove()
                    self.model.add(Mourner(age=99))  # from step 2 on, this takes the friend's row
                    self.age += self.friend.age
    """)
    model = hb.Model(engine="compiled")
    friend = model.add(module.Mourner(age=7), name="friend")
    mourner = model.add(module.Mourner(friend=friend))
    model.run(1)
    assert mourner.age == 7
    with pytest.raises(hb.HubbubError, match="friend was removed in an earlier step"):
        model.run(1)
    with pytest.raises(hb.HubbubError, match="friend was removed in an earlier step"):
        friend.age  # noqa: B018
    assert (friend.removed, friend.id, friend.pos, mourner.friend) == (True, 0, None, friend)


def test_gcd_takes_no_floats(load, engine):
    module = load("""
        import math

        class Divider(hb.Agent):
            x: float = 4.5

            def step(self):
                self.x = math.gcd(self.x, 3)
    """)
    model = hb.Model(engine=engine)
    model.add(module.Divider())
    with pytest.raises((TypeError, hb.CompileError), match="float"):
        model.run(1)


def test_asking_for_more_than_memory_holds_is_an_error(load, monkeypatch):
    monkeypatch.setattr(layout, "MAX_SCRATCH", 2**20)
    module = load("""
        class Hoarder(hb.Agent):
            def step(self):
                if self.model.steps == 1:
                    self.model.add_many(Hoarder, 2**40)
                items = [0]
                while self.model.steps == 2:
                    items.append(1)
    """)
    model = hb.Model(engine="compiled")
    model.add(module.Hoarder())
    with pytest.raises(hb.InputError, match="Cannot add 1,099,511,627,776 agents"):
        model.run(1)
    with pytest.raises(hb.HubbubError, match="Make fewer or shorter ones"):
        model.run(1)
    model.run(1)
    assert len(model.agents) == 1
