"""What LLVM is given grows only as the user's code does, and with that the time to compile."""

import re
import sys

import pytest

import hubbub as hb
from hubbub.compiled.compiler.lowering.program import Program
from hubbub.compiled.native import jit, runtime

WORLD = """
class World(hb.Model):
    def setup(self):
        for cls in Base.__subclasses__() or [Base]:
            self.add_many(cls, 2)
"""


def method(name, lines, parameters=""):
    return f"    def {name}(self{parameters}):\n" + "".join(f"        {line}\n" for line in lines)


def agent(*methods):
    return "class Base(hb.Agent):\n    n: int = 1\n    x: float = 0.0\n" + "".join(methods)


def sums(count):
    return [f"self.n = (self.n * {n + 2} + self.random.randint(0, 9)) % 101" for n in range(count)]


@pytest.fixture
def lengths(load, agree):
    """Runs a model on both engines, and gives the lines of LLVM IR in each of its functions."""

    def lengths(*pieces):
        text = agree(load(*pieces, WORLD).World, steps=3)._engine.linker.program.text
        module = jit.lower_program(text, vars(runtime))
        return [each.count("\n") for each in module.definitions]

    return lengths


def test_a_large_method_is_compiled_once_however_often_it_is_called(lengths):
    once, often = (
        sum(lengths(agent(method("work", sums(30)), method("step", ["self.work()"] * calls))))
        for calls in (1, 20)
    )
    assert often < 1.2 * once


@pytest.mark.parametrize(
    "calls", ["self.hunt(); self.move(0)", "self.move(0); self.hunt()", "self.move(2)"]
)
def test_a_large_method_is_compiled_once_however_many_classes_inherit_it(lengths, calls):
    base = agent(
        method("move", [*sums(12), "if again: self.move(again - 1)"], ", again"),
        method("hunt", [*sums(12), "self.move(0)"]),
        method("step", [*sums(12), calls]),
    )
    one, many = (
        sum(lengths(base, *(f"class Kind{n}(Base): pass" for n in range(classes))))
        for classes in (1, 8)
    )
    assert many < 1.3 * one


# In each, a type is learned only after the variable has been made, and then the path needs it.
LATE_TYPES = {
    "sorted": "self.n = sorted([self.n, self.id, {n}])[1]",
    "appended": "a{n} = []; a{n}.append(self.n); self.n = a{n}[0] + max(a{n})",
    "nested": "a{n} = [[]]; a{n}[0].append((self, {n})); self.n = a{n}[0][0][0].n",
    "dict": "a{n} = dict(); a{n}[self.id] = {n}; self.n = a{n}[self.id] + max(a{n}.values())",
    "best": "a{n} = None\n        for k in (self,): a{n} = k\n        self.n += a{n}.id",
    "min": "self.n += min(self.model.agents, key=lambda each: each.n).id",
    "choice": "self.n += self.random.choice([k for k in range(3)])",
    "the model's": "self.model.m{n} += 0.5",
}


@pytest.mark.parametrize("statement", LATE_TYPES)
def test_a_longer_program_is_not_read_more_often(load, agree, monkeypatch, statement):
    readings, begin = [], Program.begin_reading
    monkeypatch.setattr(Program, "begin_reading", lambda it: readings.append(it) or begin(it))

    def count(lines):
        step = method("step", [LATE_TYPES[statement].format(n=n) for n in range(lines)])
        attributes = "".join(f"        self.m{n} = 0\n" for n in range(lines))
        readings.clear()
        agree(load(agent(step), WORLD + attributes).World, steps=2)
        return len(readings)

    assert count(6) == count(2)


def test_small_methods_that_call_each_other_often_do_not_multiply(lengths):
    def tree(calls):
        levels = [method(f"level{n}", [f"self.level{n + 1}()"] * calls) for n in range(2)]
        return agent(*levels, method("level2", sums(4)), method("step", ["self.level0()"] * 40))

    assert sum(lengths(tree(10))) < 3 * sum(lengths(tree(1)))


def test_no_function_grows_with_a_long_method(lengths):
    def long(count):
        jumps = ["if self.n == 7: continue", "if self.n == 8: break", "if self.n == 9: return k"]
        body = [f"    {line}" for each in sums(count) for line in (each, "k += 1", *jumps)]
        work = method("work", ["k = 0", "for _ in range(3):", *body, "return -k"])
        return agent(work, method("step", ["self.x += self.work()"]))

    assert max(lengths(long(120))) < 1.2 * max(lengths(long(30)))


def test_a_shared_method_still_sees_its_literals_and_gives_each_caller_its_own_list(load, agree):
    wordy = "sorted([self.n, self.id, 3])[0]"
    source = agent(
        method("power", [f"return {wordy} ** k + (1, 2.5)[k - 2]"], ", k"),
        method("digits", [f"self.n = {wordy}", "return 2"]),
        method("fresh", [f"self.n = {wordy}", "return []"]),
        method("apply", [f"return f({wordy})"], ", f"),
        method(
            "step",
            [
                *["self.n = self.power(2)", "self.x += self.power(3)"] * 3,
                *["self.x = round(self.x / 7, self.digits())"] * 3,
                "a, b, c = self.fresh(), self.fresh(), self.fresh()",
                "a.append(1); b.append((1, 2)); c.append(self)",
                "k = self.n",
                "f = lambda n: n + k",
                *["self.n = self.apply(f); k += 1"] * 3,
            ],
        ),
    )
    assert agree(load(source, WORLD).World).agents.sum("x") > 0


def test_a_model_can_have_hundreds_of_classes(lengths):
    kinds = [f"class Kind{n}(Base):\n" + method("step", [f"self.n += {n}"]) for n in range(200)]
    assert max(lengths(agent(), *kinds)) < 1.2 * max(lengths(agent(), *kinds[:100]))


def mind(count, owner):
    """A helper whose methods pass one another to `max` and `map`."""
    methods = [method("__init__", ["self.us = [self]"])]
    for n in range(count):
        methods += [
            method(f"choose{n}", [f"return max([k, -k], key={owner}.score{n})"], ", k"),
            method(f"score{n}", [f"return sum(map({owner}.weigh{n}, [k, 1]))"], ", k"),
            method(f"weigh{n}", [f"return k * {n % 3 - 1}"], ", k"),
        ]
    choices = [f"self.n += self.mind.choose{n}({n + 1})" for n in range(count)]
    user = agent(method("setup", ["self.mind = Mind()"]), method("step", choices))
    return "class Mind:\n" + "".join(methods), user


@pytest.mark.parametrize("owner", ["self", "self.us[0]"])
def test_a_helpers_method_that_is_passed_on_is_not_mistaken_for_the_others(lengths, owner):
    assert sum(lengths(*mind(8, owner))) < 2 * sum(lengths(*mind(4, owner)))


def test_kept_methods_that_call_kept_methods_are_not_written_out_in_one_another(lengths):
    def chain(count):
        lines = ["self.n += 1", "if k: self.table[k - 1](k - 1)"]
        links = [method(f"link{n}", lines, ", k") for n in range(count)]
        table = ", ".join(f"self.link{n}" for n in range(count))
        setup = method("setup", [f"self.table = [{table}]"])
        return agent(*links, setup, method("step", ["self.link0(3)"]))

    assert sum(lengths(chain(6))) < 3 * sum(lengths(chain(3)))


def test_calls_in_loops_can_nest_as_deeply_as_the_manual_says(load, agree):
    def link(n):
        loop = ["for _ in range(k):", "    if k:", f"        k += self.link{n + 1}(1)"]
        return method(f"link{n}", [*loop, "return k"], ", k")

    ends = method("step", ["self.n = self.link0(1)"]), method("link38", ["return k"], ", k")
    usual = sys.getrecursionlimit()
    model = agree(load(agent(*map(link, range(38)), *ends), WORLD).World, steps=1)
    assert (model.agents.sum("n"), sys.getrecursionlimit()) == (2 * 39, usual)


def test_branches_that_nest_too_deeply_are_refused_with_advice(load):
    arms = [f"elif self.n == {n}: self.n += 2" for n in range(300)]
    module = load(agent(method("step", ["if self.x: pass", *arms])), WORLD)
    with pytest.raises(hb.CompileError, match=re.escape("Move the inner ones into a method")):
        module.World(engine="compiled").run(1)
