"""Random agent programs do the same on both engines.

Set HUBBUB_EXAMPLES to try more programs, and different ones.
"""

import os

import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

TEMPLATE = """
class Note(hb.Event):
    whole: int
    real: float


class Base(hb.Agent):
    n: int = 1
    x: float = 0.5
    flag: bool = False
    friend: "Base | None" = None

    def helper(self, i, *, scale=2):
        u, j, p, items, other = self.x, self.n, self.flag, [i, 3], self
{helper}
        return i * scale % 50

    def step(self):
        i, j, u, p, items, other = self.id % 5, 2, 0.25, True, [1, self.n], self
{step}
        self.n, self.x, self.flag = (self.n + i + j + sum(items)) % 97, math.atan(self.x + u), p


class Child(Base):
    def helper(self, i, *, scale=3):
        return super().helper(i + 1, scale=scale) + 1


class World(hb.Model):
    total: int = 0

    def setup(self):
        self.grid = hb.Grid(5, 4, torus=True)
        self.food = self.grid.layer(1.5)
        self.grid.scatter(self.add_many(Base, 6, n=list(range(6))))
        self.grid.scatter(self.add_many(Child, 5))
"""

LEAVES = {
    "int": [
        *("i", "j", "self.n", "other.n", "0", "1", "3", "-2", "len(items)", "self.model.total"),
        *("self.random.randint(-3, 9)", "len(self.model.agents)", "self.model.steps", "other.id"),
    ],
    "float": ["u", "self.x", "other.x", "0.1", "-2.5", "self.random.random()"],
    "bool": [
        *("p", "self.flag", "other.flag", "other.removed", "isinstance(other, Child)"),
        *("(other is self)", "(self.friend is None)", "(self.random.random() < 0.5)"),
    ],
    "agents": ["self.model.agents", "self.model.agents.of(Child)", "self.near()", "[self, other]"],
    "ints": ["items[:]", "range(3)", "(1, j)"],
}
FORMS = {
    "int": [
        *("({int} + {int})", "({int} - {int})", "({int} * {int} % 101)", "({int} // ({int} or 1))"),
        *("({int} % 7)", "({int} if {bool} else {int})", "min({int}, {int})", "abs({int})"),
        *("round({float} % 9)", "sum({ints})", "({bool} + {int})", "max({ints}, default={int})"),
        *("sum(a.n for a in {agents} if a.flag or {bool})", "items[{int} % len(items)]"),
    ],
    "float": [
        *("({float} + {float})", "({float} * {int})", "({int} / 7)", "({float} - {int})"),
        *("math.sin({float})", "({float} if {bool} else {float})", "max({float}, {float})"),
        *("float(sum(a.x for a in {agents}))", "math.cos({float}) ** 2", "round({float}, 1)"),
    ],
    "bool": [
        *("({int} < {int})", "({float} >= {int})", "({bool} and {bool})", "({bool} or {bool})"),
        *("(not {bool})", "({int} in {ints})", "any(a.n > {int} for a in {agents})"),
        *("({int} <= {int} < {int})", "all(k != {int} for k in {ints})"),
    ],
    "agents": ["[a for a in {agents} if a.n % 2 or {bool}]"],
    "ints": ["[k + {int} for k in {ints}]", "range({int} % 4)", "sorted({ints})"],
}
SIMPLE = [
    *("i = {int} % 89", "j = {int} % 89", "u = math.tanh({float})", "p = {bool}", "i, j = j, i"),
    *("self.n = {int} % 83", "other.x = math.tanh({float})", "other.flag = {bool}", "u += 1"),
    *("items.append({int} % 11)", "items = [*{ints}, 1][-4:]", "self.friend = other"),
    *("self.model.total = {int} % 1000", "self.log(Note({int}, {float}))"),
    "other = min({agents}, key=lambda a: a.n, default=self)",
    "other = self.friend if self.friend and not self.friend.removed else other",
    "self.model.food[{int} % 5, {int} % 4] += math.sin({float})",
    "if self.pos: self.model.grid.move(self, (self.pos[0] + {int}, {int}))",
    "if self.model.agents: other = self.model.agents.pick()",
    "if self.random.random() < 0.1: other.remove()",
    # Births in nested loops over the agents would otherwise outgrow any patience.
    "if self.id < 4 and len(self.model.agents) < 25: self.model.grid.place("
    "self.model.add(type(other)(n={int} % 9)), ({int}, 0))",
]
BLOCKS = ["if {bool}:", "if {bool}:", "for j in {ints}:", "for other in {agents}:"]
NEAR = """
def near(self):
    return self.model.grid.neighbors(self) if self.pos else []


Base.near = near
"""


class Filler(dict):
    """Fills each {kind} of a template with a new expression."""

    def __init__(self, draw, depth):
        self.draw, self.depth = draw, depth

    def __missing__(self, kind):
        options = LEAVES[kind] + FORMS[kind] * (self.depth > 0)
        chosen = self.draw(st.sampled_from(options))
        return chosen.format_map(Filler(self.draw, self.depth - 1))


@st.composite
def statements(draw, count, depth=2, extra=()):
    lines = []
    for _ in range(draw(st.integers(*count))):
        if depth and draw(st.booleans()):
            header = draw(st.sampled_from(BLOCKS))
            jumps = ("if {bool}: break", "if {bool}: continue") if "for" in header else ()
            for opening in [header, "else:"][: draw(st.integers(1, 2))]:
                inner = (*extra, *jumps) if opening == header else extra
                lines.append(opening.format_map(Filler(draw, 1)))
                lines += ["    " + line for line in draw(statements((1, 3), depth - 1, inner))]
        else:
            lines.append(draw(st.sampled_from([*SIMPLE, *extra * 2])).format_map(Filler(draw, 2)))
    return lines


@st.composite
def programs(draw):
    step = draw(statements((3, 5), extra=("i = other.helper({int})", "if {bool}: return")))
    helper = draw(statements((1, 2), depth=1, extra=("if {bool}: return {int} % 9",)))
    bodies = {"step": step, "helper": helper}
    return TEMPLATE.format_map(
        {name: "\n".join(" " * 8 + line for line in lines) for name, lines in bodies.items()}
    )


@pytest.mark.long
@settings(
    max_examples=int(os.environ.get("HUBBUB_EXAMPLES", 12)),
    derandomize="HUBBUB_EXAMPLES" not in os.environ,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # shrinking would compile hundreds of programs
    suppress_health_check=list(HealthCheck),
)
@given(programs(), st.sampled_from(["random", "sequential"]))
def test_generated_programs_agree(load, agree, division, program, schedule):
    assume(len(program) < 6000)
    module = load(program, NEAR)
    agree(module.World, steps=6, schedule=schedule, record=["Base.n", "Base.x", "Base.friend"])
