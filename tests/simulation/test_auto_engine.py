"""engine="auto" compiles what it can, and else gives the Python engine's result and says why."""

import copy
import enum
import json
import pickle
import threading
import warnings

import pytest
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling
from hubbub.examples.wolf_sheep import WolfSheep
from hubbub.simulation.fallback import FallbackWarning
from hubbub.simulation.options import SCHEDULES

pytestmark = pytest.mark.filterwarnings("error::hubbub.simulation.fallback.FallbackWarning")


class Level(enum.IntEnum):
    HIGH = 2


class Word(enum.StrEnum):
    HELLO = "hello"


class Walker(hb.Agent):
    wealth: int = 5
    idled: int = 0
    heard: int = 0
    friend: "Walker | None" = None

    def gift(self) -> int:
        return 1

    def is_plain(self):
        return type(self) is Walker

    def receive(self, message) -> None:
        self.heard += 1

    def idle(self) -> None:
        self.idled += 1

    def step(self) -> None:
        self.wealth += self.random.randint(0, 9) + self.gift()
        self.model.grid.move(self, self.model.grid.random_adjacent(self.pos))
        if self.friend is not None and not self.friend.removed and self.random.random() < 0.5:
            self.send(self.friend, "hello", delay=self.random.choice((0.0, 0.5, 2.0)))


class Reader(hb.Agent):
    total: int = 0

    def step(self) -> None:
        self.total += eval("1 + 1") + self.random.randint(0, 9)


class Waiter(hb.Agent):
    async def step(self) -> None:
        self.last = self.random.random()


class Giant(Walker):
    def __init__(self, wealth: int) -> None:
        super().__init__()
        self.wealth = wealth


class Line(hb.Space[int]):
    def locate(self, pos):
        return int(pos)

    def distance(self, a, b):
        return abs(a - b)

    def random_position(self):
        return self.random.randint(0, 9)


class Town(hb.Model):
    deed: str = hb.param("nothing")
    at: int = hb.param(0)  # the step of the deed
    record = ("Walker.heard", "Walker.idled")
    default_steps = 5

    def setup(self) -> None:
        print("setting up")
        self.grid = hb.Grid(6, 6, torus=True)
        self.crowd = self.add_many(Walker, 12, wealth=range(12))
        self.first = self.add(Walker(), name="first")
        self.grid.scatter(self.agents)
        self.few = self.crowd.sample(6)
        for agent in self.few:
            agent.friend = self.few.pick()
        self.send(self.first, "hello", delay=3)
        self.act()

    def step(self) -> None:
        self.act()
        self.agents.activate()

    def act(self) -> None:
        if self.steps == self.at:
            DEEDS[self.deed](self)

    @hb.metric
    def wealth(self) -> float:
        return float(sum(agent.wealth for agent in self.few) + self.first.wealth)


def place(model, agents):
    model.grid.scatter(agents)


DEEDS = {
    "nothing": lambda m: None,
    "code": lambda m: m.add(Reader()),
    "async": lambda m: m.add(Waiter()),
    "space": lambda m: Line().scatter(m.add_many(hb.Agent, 3)),
    "mail": lambda m: m.send(m.few, Word.HELLO),
    "conversation": lambda m: m.send(m.first, "hello", conversation=(1, 2)),
    "pause": lambda m: m.send(m.first, hb.PauseEvent()),
    "fraction": lambda m: setattr(m.first, "wealth", 0.5),
    "member": lambda m: setattr(m.first, "wealth", Level.HIGH),
    "column": lambda m: m.few.set("wealth", 2**70),
    "many": lambda m: place(m, m.add_many(Walker, 2, wealth=[1, 2**70])),
    "constructor": lambda m: place(m, m.add_many(Giant, 3, wealth=[1, 2**70, 3])),
    "stranger": lambda m: setattr(m.few.pick(), "friend", m.add(Reader())),
    "method": lambda m: setattr(m.first, "gift", lambda: 100),
    "vars": lambda m: vars(m.first).update(wealth=50),
    "copy": lambda m: m.memory.update(wealth=copy.copy(m.first).wealth),
}


def outcome(model, steps=5):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*message\(s\)")
        results = model.run(steps)
    tables = results.metrics.rows(), results.agents.rows()
    return tables, model.fingerprint(), model.event_bus.counts


def falls_back(action):
    """What `action` returns, and its one warning."""
    with pytest.warns(FallbackWarning) as caught:
        result = action()
    (line,) = [str(each.message) for each in caught if each.category is FallbackWarning]
    assert "\n" not in line
    assert line.endswith("See `hubbub explain`.")
    return result, line


@pytest.mark.parametrize("cls", [Town, Schelling, Flocking, WolfSheep])
def test_what_compiles_is_compiled(cls):
    model = cls(seed=1, engine="auto")
    assert outcome(model, 2) == outcome(cls(seed=1), 2)
    assert model.engine == model.results_so_far().manifest["engine"] == "compiled"
    assert cls().engine == "python"


def test_agents_that_are_added_in_bulk_get_no_objects():
    model = Schelling(engine="auto")
    model.run(1)
    assert not model._engine.store.proxies


@pytest.mark.parametrize("at", [0, 3])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("deed", list(DEEDS)[1:])
def test_a_refusal_gives_the_python_engines_result(deed, schedule, at, capsys):
    options = {"seed": 2, "deed": deed, "at": at, "schedule": schedule}
    model = Town(**options, engine="auto")
    found, line = falls_back(lambda: outcome(model))
    assert capsys.readouterr().out == "setting up\n"
    assert found == outcome(Town(**options))
    assert model.engine == model.results_so_far().manifest["engine"] == "python"
    assert f"{__file__}, line " in line
    assert ("from step 3" in line) == bool(at)


def test_the_warning_has_the_line_and_the_first_reason():
    _, line = falls_back(lambda: Town(deed="code", engine="auto").run(1))
    assert f"line {Reader.step.__code__.co_firstlineno + 1}: " in line
    assert "eval" in line


def test_what_the_user_holds_stays_valid():
    def play(engine):
        model = Town(seed=3, engine=engine)
        model.run(1)
        gone = model.few.pick()
        gone.remove()
        model._lock = threading.Lock()  # which no checkpoint could hold
        held = model.agents, model.few, model.grid, model.first, model.event_bus
        near, stream = model.grid.neighbors(model.first, 3), model.first.random
        changes = []
        model.add(Reader())
        model.run(2)
        assert held == (model.agents, model.few, model.grid, model.agents["first"], model.event_bus)
        assert type(model.first) is type(gone) is Walker
        assert stream is model.first.random
        assert all(agent in model.agents for agent in near)
        changes += gone.removed, gone.pos, gone.wealth, near.pick().id, stream.random()
        return changes, outcome(model)

    assert falls_back(lambda: play("auto"))[0] == play("python")


def test_an_agent_whose_row_was_reused_does_not_show_defaults():
    model = Town(seed=1, engine="auto")
    model.run(1)
    gone = model.crowd.pick()
    gone.remove()
    model.run(2)
    model.grid.scatter(model.add_many(Walker, 3))
    model.add(Reader())
    falls_back(lambda: outcome(model))
    assert gone.removed
    assert gone.name == f"Walker#{gone.id}"
    with pytest.raises(hb.HubbubError, match='use engine="python"'):
        _ = gone.wealth


class Sorter(Town):
    engine = "auto"

    def step_finished(self) -> None:
        self.memory["walkers"] = sum(type(agent) is Walker for agent in self.agents)


class Asker(Town):
    engine = "auto"

    def setup(self) -> None:
        super().setup()
        self.memory["walkers"] = sum(agent.is_plain() for agent in self.agents)


@pytest.mark.parametrize("cls", [Sorter, Asker])
def test_python_code_that_needs_an_agents_very_class_gets_it(cls):
    results, _ = falls_back(lambda: cls().run(1))
    assert results.memory["walkers"] == 13


class Doorman(Town):
    def setup(self) -> None:
        super().setup()
        self.send(hb.ENV, "knock", delay=2)

    def receive(self, message) -> None:
        Line()


class Doubler(hb.Agent):
    value: int = 2**60

    def step(self) -> None:
        self.value *= 4


def test_where_it_cannot_move_it_names_the_cure():
    with pytest.raises(hb.CompileError, match=r'Use engine="python"\.'):
        Doorman(engine="auto").run(4)
    model = hb.Model(engine="auto")
    model.add(Doubler())
    with pytest.raises(OverflowError, match=r'Use engine="python"\.'):
        model.run(4)


def test_a_mistake_is_no_reason_to_move():
    model = Town(engine="auto")
    model.run(1)
    with pytest.raises(hb.InputError, match="cannot hold"):
        model.add_many(Walker, 2, wealth="much")
    assert model.engine == "compiled"


@pytest.mark.parametrize("deed", ["code", "space", "mail", "fraction", "pause"])
def test_loading(deed, tmp_path):
    model = Town(seed=1, deed=deed, at=2, schedule="sequential")
    model.run(1 + (deed != "mail"))
    model.save(tmp_path / "saved")
    found, _ = falls_back(lambda: outcome(hb.load(tmp_path / "saved", engine="auto")))
    assert found == outcome(model)


class AutoTown(Town):
    engine = "auto"


def test_a_copy_or_a_checkpoint_of_a_compiled_run_can_still_give_way(tmp_path):
    model = AutoTown(seed=1, deed="code", at=3)
    model.run(1)
    model.save(tmp_path / "saved")
    twins = copy.deepcopy(model), hb.load(tmp_path / "saved")
    expected = outcome(hb.load(tmp_path / "saved", engine="python"))
    for twin in twins:
        assert falls_back(lambda twin=twin: outcome(twin))[0] == expected


def test_pickling():
    model = hb.Model(engine="auto")
    model.add(Doubler(value=1))
    model.run(1)
    twin, _ = falls_back(lambda: pickle.loads(pickle.dumps(model)))
    assert outcome(twin) == outcome(model)


def test_partitions_and_containers_get_the_python_engine():
    model, line = falls_back(lambda: AutoTown(schedule="simultaneous", partitions=2))
    assert (model.engine, "partitions" in line) == ("python", True)
    with hb.Cluster(seed=1) as cluster:
        _, line = falls_back(lambda: cluster.add("one", Schelling(engine="auto")))
        assert "container" in line
        assert cluster.run(1)["one"].manifest["engine"] == "python"


@pytest.mark.parametrize("processes", [0, 2])
def test_a_sweep_says_why_once(processes, tmp_path):
    def sweep(**options):
        fixed = {"deed": "code"}
        return hb.sweep(Town, {"at": [0, 1]}, fixed=fixed, replicates=3, seed=1, **options)

    study, _ = falls_back(lambda: sweep(engine="auto", processes=processes, out=tmp_path))
    assert study.runs.equals(sweep(processes=0).runs)
    assert study.manifest["engine"] == "python"
    assert sweep(engine="auto", processes=0, out=tmp_path).manifest["engine"] == "python"


def test_a_sweep_that_compiles_says_so_in_its_manifest():
    study = hb.sweep(AutoTown, {"at": [0, 1]}, replicates=1, processes=0)
    assert study.manifest["engine"] == "compiled"


def test_the_commands(tmp_path):
    def run(*words):
        done = CliRunner().invoke(
            app, ["run", f"{__name__}:Town", "--engine=auto", "--json", *words]
        )
        return json.loads(done.stdout)["engine"]

    saving = "--set=deed=code", "--set=at=3", "--checkpoint-every=1", f"--out={tmp_path}"
    assert run("--steps=2", *saving) == "compiled"
    assert falls_back(lambda: run("--steps=5", f"--resume={tmp_path}"))[0] == "python"
    done = CliRunner().invoke(app, ["check", "wealth", "--engine=auto", "--steps=2"])
    assert done.exit_code == 0, done.output
