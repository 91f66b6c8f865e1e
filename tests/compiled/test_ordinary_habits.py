"""Things that people write, each of which once went wrong on the compiled engine."""

import gc
import sys
import textwrap
import tracemalloc

import pytest

import hubbub as hb
from hubbub.compiled.linker import Linker

MODEL = """
import queue
from collections import defaultdict
from dataclasses import dataclass


class Ticket:
    issued = 0

    def __init__(self, **options):
        Ticket.issued += 1
        self.number, self.price = Ticket.issued, options.get("price", 1)


class Late(Exception):
    def __init__(self, who, days):
        super().__init__(f"{{who}} is late")
        self.days = days


class Idle:
    def act(self):
        self.__class__ = Busy
        return "idle"


class Busy:
    def act(self):
        return "busy"


@dataclass
class Offer:
    prices: list


class Extra(hb.Agent):
    size: int = 0

    def __init__(self, **fields):
        self.colour = fields.pop("colour", "grey")
        super().__init__(**fields)


class Clerk(hb.Agent):
    def __init__(self):
        super().__init__()
        self.seen, self.pending, self.role, self.next = [], [], Idle(), self.do_rest
        self.jobs = queue.PriorityQueue()

    def do_rest(self):
        self.send(self, "rested")
        return "rest"

    def do_work(self):
        self.model.add(Extra(colour="red", size=2))
        return "work"

    def step(self):
        see, model, n = self.seen.append, self.model, self.random.randint(1, 5)
{body}

    @hb.on(Offer)
    def consider(self, message):
        message.content.prices.append(self.id)
        self.seen.append((message.action, message.content))

    def receive(self, message):
        self.pending.append(message)
        self.seen.append((message in self.pending, message.action, repr(message.content)))


class World(hb.Model):
    def setup(self):
        Ticket.issued, self.kinds = 0, [Extra, Clerk]
        self.add_many(Clerk, 2)

    @hb.metric
    def attributes(self):
        return sum("seen" in vars(each) for each in self.agents)
"""

HABITS = {
    "numbering by the class": "see((Ticket().number, Ticket(price=n).price, Ticket.issued))",
    "a helper that changes its class": "see((self.role.act(), self.role.act()))",
    "a method as the state": "see(self.next()); self.next = self.do_work if n > 2 else self.next",
    "a method by its name": "see(getattr(self, 'do_' + ('rest', 'work')[n % 2])())",
    "a class drawn from a list": "self.id < 2 and model.add(self.random.choice(model.kinds)())",
    "any content": """
        self.send(model.agents, Offer([n]))
        for content in ({"price": n}, [n], (1, n), n / 2, None, "text"):
            self.send(self, content)
    """,
    "lambdas with defaults": """
        self.scales = [lambda x, k=k: x * k for k in range(n)]
        see([each(2) for each in self.scales])
        self.luck = defaultdict(lambda: self.random.random())
        see(self.luck[n])
    """,
    "keywords as a dict": """
        def take(options):
            return options.pop("size", 0)
        def look(**options):
            see(("size" in options, bool(options), isinstance(options, dict), len(options)))
            see((take(options), [options[name] for name in options]))
            self.options = options
        look()
        look(size=n, colour="red")
    """,
    "keywords that are passed on": """
        def make(**fields):
            fields.setdefault("size", n)
            see([fields.get("colour") for _ in range(2)])
            for _ in range(n):
                see(fields.get("size"))
            return Extra(**fields)
        see((model.add(make()).size, model.add(make(size=9, colour="blue")).size))
        see([each.colour for each in model.add_many(Extra, 2, colour=["red", "green"])])
    """,
    "a cause that may be None": """
        for cause in (None, KeyError, KeyError(n), n):
            try:
                raise ValueError(n) from cause
            except Exception as error:
                see((repr(error), repr(error.__cause__)))
    """,
    "the words of an error": """
        nothing = None if n else 1
        for case in range(3):
            try:
                see(len(None if n else [1]) if case == 0 else nothing + n if case == 1 else 0)
                see(nothing < n)
            except TypeError as error:
                see(str(error))
    """,
}


def world(load, body):
    return load(MODEL.format(body=textwrap.indent(textwrap.dedent(body), " " * 8))).World


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_gives_the_same_result_and_compiles_once(load, agree, habit, monkeypatch):
    model = agree(world(load, HABITS[habit]), 4)
    monkeypatch.setattr(Linker, "_link", None)
    model.run(2)


def test_a_priority_queue_is_saved_as_data_and_counts_in_the_fingerprint(load, tmp_path):
    cls = world(load, "self.jobs.put((n, 'job')); n > 3 and see(self.jobs.get())")
    whole, half = cls(seed=1), cls(seed=1, engine="compiled")
    whole.run(6), half.run(3)
    half.save(tmp_path / "half.hubbub")
    rest = hb.load(tmp_path / "half.hubbub", allow_pickle=False)
    rest.run(3)
    assert rest.fingerprint() == whole.fingerprint()
    rest.agents["Clerk#0"].jobs.put((0, "more"))
    assert rest.fingerprint() != whole.fingerprint()


def test_a_saved_exception_keeps_its_words_and_its_cause(load, tmp_path):
    cls = world(load, """
        try:
            raise Late("Ann", 3) from KeyError("why")
        except Late as error:
            self.error = error
    """)  # fmt: skip
    model = cls(seed=1, engine="compiled")
    model.run(1)
    model.save(tmp_path / "c.hubbub")
    loaded = hb.load(tmp_path / "c.hubbub", cls)
    error = loaded.agents["Clerk#0"].error
    assert (str(error), error.days, repr(error.__cause__)) == ("Ann is late", 3, "KeyError('why')")


def test_what_is_written_through_vars_reaches_compiled_code(load):
    model = world(load, "see(getattr(self, 'mark', 0))")(engine="compiled")
    model.run(1)
    vars(clerk := model.agents["Clerk#0"]).update(mark=7, seen=["new"])
    model.run(1)
    assert clerk.seen == ["new", 7]


def test_a_loop_keeps_only_what_it_carries(load):
    body = """
        best = [0.0] * 200 + self.pending
        for _ in range(5000):
            best = best[:]
    """
    model = world(load, body + "    self.best = best")(engine="compiled")
    model.run(1)
    tracemalloc.start()
    model.run(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000  # all rounds together take 8 MB


def test_conversations_named_at_run_time_are_let_go_of(load):
    body = "self.pending.clear(); self.seen.clear(); self.send(self, 'a', 0, f'deal {model.steps}')"
    model, sizes = world(load, body)(engine="compiled", record_every=0), []
    for _ in range(3):
        model.run(5000)
        gc.collect()
        sizes.append(sys.getallocatedblocks())
    assert sizes[2] - sizes[0] < 3000


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("self.egg = [Extra()] if model.steps == 1 else [model.add(self.egg[0])]", "same turn"),
        ("see(defaultdict(lambda: model.fingerprint())[n])", "take its fingerprint"),
        ("(lambda **k: Extra(**k) if 'size' in k else None)(size=1)", "passes its ..keywords on"),
        (
            "(lambda **k: (k.pop('size') if n > 2 else k.pop('colour'), Extra(**k)))"
            "(size=1, colour=2)",
            "passes its ..keywords on",
        ),
        (
            "def make(**k):\n for _ in range(n): see(k.pop('size', 0))\n Extra(**k)\nmake(size=1)",
            "outside any if, loop or try",
        ),
        ("(lambda **k: Extra(size=1, **k))(size=2)", "size= twice"),
        ("see(KeyError().__context__)", "raise ... from"),
        ("self.next = super().step", "only to call a method"),
    ],
)
def test_what_cannot_work_says_why(load, body, cause):
    with pytest.raises(hb.HubbubError, match=cause):
        world(load, body)(engine="compiled").run(2)
