"""Whatever is replaced, and whenever, the next turn uses the new one."""

import pytest

import hubbub as hb

SOURCE = """
import types

RATE = 1
TABLE = np.ones(2, int)
helpers = types.ModuleType("helpers")


def one(*_):
    return 1


def hundred(*_):
    return 100


def scaled(by=1, *, times=1):
    return by * times


def rich_step(self):
    self.paid += 100


helpers.fee = one
fee = one


class Rules:
    def fee(self):
        return 1


class Harsh(Rules):
    def fee(self):
        return 100


class Base(hb.Agent):
    SHARE = 1

    def part(self):
        return 1


class Dear(hb.Agent):
    part = hundred


class Fee(NamedTuple):
    amount: int = 1


class Payer(Base):
    paid: int = 0

    @property
    def due(self):
        return 1

    def step(self):
        m = self.model
        self.paid += {use}


class State(hb.Model):
    LEVEL = 1

    def tax(self):
        return 1

    def high_tax(self):
        return 100

    def setup(self):
        self.add(Payer())
        self.rules, self.array = Rules(), np.ones(2, int)
        self.lists, self.nested = [[1]], (1, np.ones(2, int))
        self.pick = one


class Other(State):
    def tax(self):
        return 100


def resize(array):
    array.resize(1_000_000, refcheck=False)
    array[:] = 100


def change(m):
    global RATE, fee
    {change}
"""

CHANGES = [
    ("m.tax()", "m.tax = m.high_tax"),
    ("m.tax()", "m.tax = lambda: 100"),
    ("m.tax()", "State.tax = type(m).tax = hundred"),
    ("m.tax()", "m.__class__ = Other"),
    ("m.pick()", "m.pick = hundred"),
    ("m.LEVEL", "m.LEVEL = 100"),
    ("m.LEVEL", "setattr(State, 'LEV' + 'EL', 100)"),
    ("m.rules.fee()", "m.rules = Harsh()"),
    ("m.rules.fee()", "m.rules.fee = hundred"),
    ("m.rules.fee()", "m.rules.__class__ = Harsh"),
    ("self.part()", "setattr(Payer, 'pa' + 'rt', hundred)"),
    ("super().part()", "Base.part = hundred"),
    ("super().part()", "Payer.__bases__ = (Dear,)"),
    ("Fee().amount", "Fee.__new__.__defaults__ = (100,)"),
    ("self.SHARE", "Payer.SHARE = 100"),
    ("self.due", "Payer.due = property(hundred)"),
    ("1", "Payer.step = rich_step"),
    ("100 if hasattr(self, 'rich') else 1", "Base.rich = True"),
    ("RATE", "RATE = 100"),
    ("fee()", "globals()['fee'] = hundred"),
    ("fee()", "one.__code__ = hundred.__code__"),
    ("helpers.fee()", "helpers.fee = hundred"),
    ("scaled()", "scaled.__defaults__ = (100,)"),
    ("scaled()", "scaled.__kwdefaults__['times'] = 100"),
    ("abs(1)", "globals()['abs'] = hundred"),
    ("m.array[-1]", "resize(m.array)"),
    ("TABLE[-1]", "resize(TABLE)"),
    ("m.nested[1][-1]", "resize(m.nested[1])"),
    ("m.lists[0][0]", "m.lists[0][0] = 100"),
    ("100 if m.array.ndim == 2 else 1", "m.array.shape = (1, 2)"),
]


@pytest.mark.parametrize(("use", "change"), CHANGES)
def test_a_change_between_two_steps_of_one_run(load, engine, use, change):
    module = load(SOURCE.format(use=use, change=change))
    model = module.State(engine=engine)
    model.run(4, until=lambda model: model.steps == 2 and module.change(model))
    assert model.agents.sum("paid") == 202


@pytest.mark.parametrize(
    ("use", "change"),
    [
        ("m.grid.distance((0, 0), (0, 1))", "m.grid.distance = hundred"),
        ("1", "Payer.paid = property(hundred, hundred)"),
    ],
)
def test_a_change_that_compiled_code_cannot_follow_is_refused(load, use, change):
    module = load(SOURCE.format(use=use, change=change))
    model = module.State(engine="compiled")
    model.grid = hb.Grid(2, 2)
    model.run(1)
    module.change(model)
    with pytest.raises(hb.CompileError, match=r"not hubbub's own method|field and a property"):
        model.run(1)


MOMENTS = {
    "in the model's step": """
        def step(self):
            self.agents.activate()
            if self.steps == 2:
                change(self)
    """,
    "in a metric": """
        @hb.metric
        def meddling(self):
            return self.steps == 2 and bool(change(self))
    """,
    "in the model's handler": """
        def setup(self):
            super().setup()
            self.send(hb.ENV, "now", delay=2.5)

        def receive(self, message):
            change(self)
    """,
}


@pytest.mark.parametrize("schedule", ["random", "event", "simultaneous"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_change_at_any_moment(load, engine, schedule, moment):
    source = SOURCE.format(use="fee()", change="globals()['fee'] = hundred")
    module = load(source, "class Meddler(State):" + MOMENTS[moment])
    model = module.Meddler(engine=engine, schedule=schedule, record_every=int("metric" in moment))
    model.run(4)
    assert model.agents.sum("paid") == 202


@pytest.mark.parametrize("schedule", ["random", "event", "simultaneous"])
def test_a_class_can_gain_a_turn_or_change_a_handler_during_a_run(load, engine, schedule):
    module = load("""
        class Sleeper(hb.Agent):
            paid: int = 0

            def receive(self, message):
                self.paid += 1

        def wake(self):
            self.paid += 100

        def listen(self, message):
            self.paid += 10_000

        class Town(hb.Model):
            def setup(self):
                sleeper = self.add(Sleeper())
                for delay in (1, 3):
                    self.send(sleeper, "hello", delay=delay)

            def step_finished(self):
                if self.steps == 2:
                    Sleeper.step, Sleeper.receive = wake, listen
    """)
    model = module.Town(engine=engine, schedule=schedule)
    model.run(4)
    assert model.agents.sum("paid") == 10_201


def test_an_array_that_was_made_read_only_is_not_written(load, engine):
    source = SOURCE.format(use="1; m.array[0] += 1", change="m.array.flags.writeable = False")
    module = load(source)
    model = module.State(engine=engine)
    model.run(1)
    module.change(model)
    with pytest.raises((ValueError, hb.CompileError), match="read-only"):
        model.run(1)
    assert model.array[0] == 2


def test_a_class_that_a_notebook_defined_again_is_named_as_the_cause(load):
    module = load("""
        class State(enum.Enum):
            WELL = 0
            ILL = 1

        class Person(hb.Agent):
            state: State = State.WELL

            def step(self):
                self.state = State.ILL
    """)
    model = hb.Model(engine="compiled")
    model.add(module.Person())
    model.run(1)
    exec("class State(enum.Enum):\n    WELL = 0\n    ILL = 1", vars(module))
    with pytest.raises(hb.CompileError, match="two classes named State: it was redefined"):
        model.run(1)
    with pytest.raises(hb.InputError, match="it was redefined"):
        model.add(module.Person(state=module.State.ILL))
