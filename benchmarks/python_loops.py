"""Times Python code that goes over agents, on the compiled engine against the Python engine.

    python benchmarks/python_loops.py [WORD ...]

The loops run between steps, so they stay Python. Each round runs both engines in turn, and a time
is the least CPU time of the rounds. Words choose the loops whose descriptions have them.
"""

import enum
import math
import sys
import time

import hubbub as hb

SIDE, ROUNDS = 70, 15
COUNT = SIDE * SIDE


class Health(enum.Enum):
    WELL, ILL = 1, 2


class Declared(hb.Agent):
    wealth: int = 1000
    energy: float = 1.5
    is_awake: bool = True
    health: Health = Health.WELL
    friend: "Declared | None" = None
    heading: tuple[float, float] = (1.0, 0.0)
    goal: int | None = None

    def step(self):
        self.wealth += 1

    def worth(self):
        return self.wealth + self.energy if self.is_awake else 0


class Undeclared(hb.Agent):
    def __init__(self, doubt):
        super().__init__()
        self.told, self.doubt, self.belief, self.mood = 1000, doubt, 0, "calm"
        self.source, self.heard, self.note = None, [], 0

    def step(self):
        self.told += len(self.heard)
        if self.mood == "calm" and self.doubt > 0.5:
            self.belief += 0.5
            self.source = self
            self.heard.append(1)

    def listen(self):
        if self.mood == "calm":
            self.belief += self.doubt / (1 + self.told)


def declared(engine):
    model = hb.Model(seed=1, engine=engine)
    model.grid = hb.Grid(SIDE, SIDE, torus=True, capacity=1)
    model.grid.scatter(model.add_many(Declared, COUNT))
    model.run(1)
    return model


def undeclared(engine):
    model = hb.Model(seed=1, engine=engine)
    model.grid = hb.Grid(SIDE, SIDE, torus=True)
    for x in range(SIDE):
        for y in range(SIDE):
            model.grid.place(model.add(Undeclared(x / SIDE)), (x, y))
    model.run(1)
    return model


def each(statement):
    return f"for a in model.agents: {statement}"


LOOPS = [
    (declared, "list(model.agents)"),
    (declared, each("total += a.wealth")),
    (declared, "sum(a.energy for a in model.agents.of(Declared))"),
    (declared, "model.agents.where(lambda a: a.health is Health.WELL)"),
    (declared, each("a.wealth += 1")),
    (declared, each("a.is_awake = not a.is_awake")),
    (declared, each("a.health = Health.WELL")),
    (declared, each("a.friend = a; a.friend.energy")),
    (declared, each("x, y = a.heading; a.heading = y, x")),
    (declared, each("a.goal = None if a.goal else 3")),
    (declared, each("total += a.worth()")),
    (declared, each("a.id, a.removed")),
    (declared, each("x, y = a.pos")),
    (declared, each("a.random.random()")),
    (declared, each("model.grid.neighbors(a)")),
    (declared, each("total += sum(b.wealth for b in model.grid.neighbors(a))")),
    (declared, each("model.agents.pick()")),
    (undeclared, each("total += a.told")),
    (undeclared, each("a.told += 1")),
    (undeclared, each("a.belief += 1")),
    (undeclared, each('a.mood = "calm" if a.mood == "calm" else "wild"')),
    (undeclared, each("a.source = a.source or a")),
    (undeclared, each("total += len(a.heard)")),
    (undeclared, each("a.note += 1")),
    (undeclared, each("a.listen()")),
    (undeclared, each("model.grid.agents_at(a.pos)")),
    (undeclared, each("x, y = a.pos; model.grid.move(a, (y, x))")),
]


def function_of(source):
    scope = dict(globals())
    exec(f"def loop(model):\n    total = 0\n    {source}", scope)
    return scope["loop"]


def row(description, work, subjects):
    """`subjects` makes what to work on, for each engine."""
    least = dict.fromkeys(("python", "compiled"), math.inf)
    for _ in range(ROUNDS):
        for engine in least:
            subject, start = subjects(engine), time.process_time()
            work(subject)
            least[engine] = min(least[engine], time.process_time() - start)
    python, compiled = (1e9 * seconds / COUNT for seconds in least.values())
    print(f"| {description} | {python:,.0f} | {compiled:,.0f} | {compiled / python:.1f} |")


def rows():
    for make, source in LOOPS:
        models = {engine: make(engine) for engine in ("python", "compiled")}
        yield f"`{source}`, {make.__name__}", function_of(source), models.get
    yield "the first loop after `add_many`", function_of(LOOPS[1][1]), declared
    yield "`add` and `place` one at a time, and one step", undeclared, str


if __name__ == "__main__":
    print("| loop | Python engine, ns | compiled, ns | times as long |\n|---|--:|--:|--:|")
    for description, *rest in rows():
        if all(word in description for word in sys.argv[1:]):
            row(description, *rest)
