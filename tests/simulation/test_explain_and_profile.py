"""`hb.explain`, `hubbub explain` and `hubbub run --profile`."""

import json
import threading

import pytest
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app


class Bee(hb.Agent):
    def __init__(self):
        super().__init__()
        self.honey, self.visits, self.queen = 0, [], None

    def step(self):
        self.honey += self.random.random()
        self.visits.append(self.model.steps)


class Hive(hb.Model):
    bees: int = hb.param(4)

    def setup(self):
        self.add_many(Bee, self.bees)

    @hb.metric
    def honey(self):
        return sum(bee.honey for bee in self.agents)

    @hb.metric
    def odd(self):
        return sum(hash(bee.id) for bee in self.agents)


class Wasp(hb.Agent):
    stings: int = 0

    def step(self):
        self.stings += 0.5
        self.mood = "cross"
        breakpoint()


def test_it_lists_machine_code_python_and_types():
    verdict, machine_code, python, types = hb.explain(Hive).split("\n\n")
    assert verdict == "Hive compiles."
    assert machine_code.split()[2:] == ["Bee.step", "Hive.honey"]
    assert "Hive.odd" in python and "cannot call hash" in python and __file__ in python
    assert [line.split(maxsplit=1) for line in types.splitlines()[1:]] == [
        ["Bee.honey", "int | float"],
        ["Bee.visits", "list"],
    ]


def test_it_lists_all_refusals_and_the_types_so_far():
    model = hb.Model()
    model.add(Wasp())
    text = hb.explain(model)
    assert text.startswith("Model does not compile, with 2 refusals")
    assert "stores a float" in text and "A debugger needs the Python engine" in text
    assert "Wasp.mood" in text
    assert repr(text) == text


@pytest.mark.parametrize("steps", [None, 2])
@pytest.mark.parametrize("engine", ["python", "compiled", "auto"])
def test_it_leaves_the_model_as_it_was(engine, steps):
    model, twin = (Hive(seed=1, engine=engine) for _ in "ab")
    if steps:
        model.run(steps), twin.run(steps)
    assert "Bee.step" in hb.explain(model)
    assert len(model.agents) == len(twin.agents)
    assert model.run(3).metrics.equals(twin.run(3).metrics)


def test_a_model_that_cannot_be_copied_has_to_be_compiled_and_set_up():
    model = Hive(engine="compiled")
    model.lock = threading.Lock()
    with pytest.raises(hb.InputError, match=r"has had run\(0\)"):
        hb.explain(model)
    model.run(0)
    assert "Bee.step" in hb.explain(model)


class Skep(Hive):
    def __init__(self, bees=2):
        super().__init__(bees=bees)


def test_it_takes_a_class_with_a_constructor_of_its_own():
    assert "Bee.step" in hb.explain(Skep)


def test_it_takes_only_models():
    with pytest.raises(hb.InputError, match="takes a model"):
        hb.explain(Bee)


BUSY = """\
import math

import hubbub as hb


class Worker(hb.Agent):
    total: float = 0.0

    def toil(self):
        for n in range(self.model.work):
            self.total = math.sin(self.total + n)

    def step(self):
        self.toil()
        {more}


class Mill(hb.Model):
    work: int = hb.param(1)

    def setup(self):
        self.add_many(Worker, 3)

    def step(self):
        self.agents.activate()
        if self.steps == 3:
            for each in self.agents:
                each.total = eval("{late}")
"""


def invoke(folder, command, *words, more="", late="0.0"):
    (folder / "mill.py").write_text(BUSY.format(more=more, late=late))
    return CliRunner().invoke(app, [command, str(folder / "mill.py"), *words])


def test_the_command_tells_by_its_status(tmp_path):
    assert invoke(tmp_path, "explain", late="None").exit_code == 0
    late = invoke(tmp_path, "explain", "--steps=3", late="None")
    assert late.exit_code == 1
    assert "each.total = eval" in late.stdout and "cannot hold None" in late.stdout


@pytest.mark.parametrize("more", ["", "self.notes = [self.total]"], ids=["numbers", "objects"])
def test_the_profile_finds_the_busy_method_and_changes_nothing(tmp_path, engine, more):
    work = 1_000_000 if engine == "compiled" else 50_000
    words = ["--json", "--seed=1", "--steps=4", f"--engine={engine}", f"--set=work={work}"]
    plain, profiled = (
        json.loads(invoke(tmp_path, "run", *words, *flag, more=more).stdout)
        for flag in ([], ["--profile"])
    )
    assert profiled["fingerprint"] == plain["fingerprint"]
    top = next(row for row in profiled["profile"] if row["runs_as"])
    assert top["method"] == "Worker.toil"
    assert top["runs_as"] == ("machine code" if engine == "compiled" else "Python")
    assert "profile" not in plain


def test_the_profile_as_text(tmp_path):
    assert "Time by method:" in invoke(tmp_path, "run", "--profile", "--steps=0").stdout
    words = "--profile", "--steps=1", "--threads=2", "--schedule=simultaneous"
    refused = invoke(tmp_path, "run", *words)
    assert refused.exit_code == 1 and "without threads" in refused.stderr
