"""Methods as values: in variables, attributes and collections, and those that yield."""

import textwrap

import pytest

import hubbub as hb

MODEL = """
class Base:
    def tax(self, n):
        return n + 1

    levy = tax


class Mind(Base):
    def __init__(self):
        self.state, self.old = self.idle, None

    def keep_base(self):
        self.old = super().tax

    def tax(self, n):
        return n + 100

    def attack(self):
        return "attack"

    def defend(self):
        return "defend"

    def idle(self, agent):
        agent.model.count += 1
        self.state = self.busy

    def busy(self, agent):
        agent.model.count *= 2
        self.state = self.idle

    @classmethod
    def tally(cls, agent):
        agent.model.count += len(cls.__name__)

    @staticmethod
    def note(agent):
        agent.model.count += 7


class Tree:
    def __init__(self, n, *below):
        self.n, self.below = n, list(below)

    def walk(self, agent):
        yield self.n, agent.model.count, agent.n, agent.random.random()
        for each in self.below:
            yield from each.walk(agent)

    def tidily(self):
        try:
            yield self.n
        finally:
            self.n += 1


class Owner(hb.Agent):
    n: int = 0

    def __init__(self):
        super().__init__()
        self.seen, self.mind, self.calls = [], Mind(), []
        self.trees = [Tree(1, Tree(2, Tree(3)), Tree(4))]

    def grow(self, n=1):
        return self.id + n

    def step(self):
        see, mind, model = self.seen.append, self.mind, self.model
{lines}


class World(hb.Model):
    def setup(self):
        self.count = 0
        self.add_many(Owner, 2)
        for each in self.agents:
            each.mind.keep_base()

    def bump(self):
        self.count += 3
"""

CASES = {
    "swapped": "mind.attack, mind.defend = mind.defend, mind.attack; see(mind.attack())",
    "replaced later": "old = mind.attack; mind.attack = mind.defend; see(old())",
    "from super": "see((mind.old(1), mind.tax(1)))",
    "alias of an overridden one": "see([each(1) for each in [mind.levy, mind.tax]])",
    "states": "mind.state(self)",
    "states of an unknown object": "self.calls = [mind]; self.calls[0].state(self)",
    "class and static": """
        self.calls = [mind.tally, mind.note]
        for each in self.calls:
            each(self)
    """,
    "the model's and hubbub's": """
        self.calls = [model.bump, self.remove]
        self.calls[self.id]()
    """,
    "identity": """
        call = mind.attack
        self.calls.append(call)
        see((self.calls[-1] is call, call is mind.defend, call == mind.attack))
    """,
    "a helper's or None": "see(max([2, 1], key=mind.tax if self.id else None))",
    "an agent's or None": """
        call = self.grow if self.id else None
        try:
            see(call(2))
        except TypeError as error:
            see(str(error))
    """,
    "names": "see((mind.tax.__name__, self.grow.__name__))",
    "yielding": """
        for item in self.trees[0].walk(self):
            model.count += 1
            self.n += self.random.randrange(5)
            see(item)
    """,
    "yielding and kept": "self.calls = [self.trees[0].walk]; see(list(self.calls[0](self)))",
}


def world(load, lines):
    lines = textwrap.indent(textwrap.dedent(lines), " " * 8)
    return load(MODEL.format(lines=lines)).World


@pytest.mark.parametrize("name", CASES)
def test_the_method_that_was_kept_is_the_one_that_runs(load, agree, name):
    model = agree(world(load, CASES[name]))
    assert model.count or all(each.seen for each in model.agents)


@pytest.mark.parametrize(
    ("lines", "cure"),
    [
        ("call = self.grow; see(call is self.grow)", "Compare with =="),
        ("pair = self.n, 1; see(pair.count == pair.count)", "Compare the tuples"),
        ("self.kept = Tree(1).walk(self)", "Make a list of it"),
        ("see(list(self.trees[0].tidily()))", "Let it return a list"),
    ],
)
def test_what_would_differ_is_refused(load, lines, cure):
    with pytest.raises(hb.CompileError, match=cure):
        world(load, lines)(engine="compiled").run(1)
