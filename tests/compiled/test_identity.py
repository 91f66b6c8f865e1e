"""`is` on what compiled code copies, and the contexts of exceptions that it keeps."""

import sys
import textwrap
import tracemalloc

import pytest

import hubbub as hb

MODEL = """
from collections import namedtuple
from dataclasses import dataclass

Bid = namedtuple("Bid", "price size")


class Ping(hb.Event):
    n: int


@dataclass
class Order:
    n: int

    def total(self):
        return self.n


class Clerk(hb.Agent):
    def setup(self):
        self.kept, self.seen, self.order = [], [], Order(0)

    def retry(self, n):
        try:
            if n > 0:
                self.retry(n - 1)  # so that this is a call, and not written out
            raise ValueError(n)
        except ValueError as error:
            self.kept.append(error)
        if n == 2:
            raise IndexError(n)

    def first_fault(self, n):
        try:
            1 // 0
        except ZeroDivisionError:
            return self.first_fault(n - 1) if n else 0

    def receive(self, message):
        self.kept.append(message)

    def step(self):
        kept, n = self.kept, self.model.steps
{body}


class World(hb.Model):
    def setup(self):
        self.clerk = self.add(Clerk())
"""


def clerk(load, body, engine):
    text = MODEL.format(body=textwrap.indent(textwrap.dedent(body), " " * 8))
    model = load(text).World(seed=1, engine=engine)
    model.run(2)
    return model.clerk


@pytest.mark.parametrize(
    "value",
    [
        "(n, 2.5)",
        "(n, (self, kept))",
        "Bid(n, 1)",
        "Ping(n)",
        "self.retry",
        "range(n)",
        "self.random",
    ],
)
def test_is_on_two_copies_is_refused(load, value):
    body = f"it = {value}; kept.append(it); kept.append(it); self.seen.append(kept[-1] is kept[-2])"
    assert clerk(load, body, "python").seen == [True, True]
    with pytest.raises(hb.CompileError, match="Compare with =="):
        clerk(load, body, "compiled")
    assert clerk(load, body.replace(" is ", " == "), "compiled").seen == [True, True]


def test_is_on_two_readings_of_a_helpers_method_is_refused(load):
    with pytest.raises(hb.CompileError, match="Compare with =="):
        clerk(load, "kept.append(self.order.total); kept[0] is self.order.total", "compiled")


@pytest.mark.parametrize("engine", ["python", "compiled"])
def test_is_answers_where_there_is_no_doubt(load, engine):
    body = """
        kept.clear()
        kept.extend([(n, 1), (n, 2), (n, 1.0), (n, [1]), (n, [1]), Bid(n, 1), Ping(n), Ping(n + 1)])
        kept.extend([Order(n), Order(n), [n], [n], self, self.retry, None])
        self.seen = [[a is b for a in kept] for b in kept]
    """
    assert clerk(load, body, engine).seen == [[i == j for i in range(15)] for j in range(15)]


@pytest.mark.parametrize("engine", ["python", "compiled"])
def test_a_lambda_that_is_stored_twice_is_one_object(load, engine):
    body = """
        kept.clear()
        for _ in range(2):
            it = lambda: n
            for _ in range(2):
                kept.append(it)
        self.seen = [a is kept[0] for a in kept] + [kept.count(kept[2]), kept[3]()]
    """
    assert clerk(load, body, engine).seen == [True, True, False, False, 2, 2]


def test_is_tells_messages_and_long_paths_apart(load):
    body = """
        self.send(self, "hello")
        self.send(self, "hello")
        self.seen = [kept[0] is kept[1]] if kept else []
        paths = [[1], [2]]
        for _ in range(2000):
            paths = [(each, 0) for each in paths]
        self.seen.append(paths[0] is paths[1])
    """
    assert clerk(load, body, "compiled").seen == [False, False]


def test_a_lambda_of_an_earlier_round_is_refused(load):
    body = """
        last = None
        for i in range(3):
            self.seen.append(last() if last else None)
            last = lambda i=i: i
    """
    with pytest.raises(hb.CompileError, match="earlier round"):
        clerk(load, body, "compiled")
    body = "for i in range(3): self.seen.append(kept and kept[-1]()); kept.append(lambda i=i: i)"
    assert clerk(load, body, "compiled").seen[1:] == [0, 1, 2, 0, 1]


def test_a_loop_lets_go_of_its_lambdas(load):
    model = clerk(load, "for _ in range(50_000): self.act = lambda: 0", "compiled").model
    tracemalloc.start()
    model.run(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def contexts(error):
    return [repr(error), *(contexts(error.__context__) if error.__context__ else [])]


HANDLERS = """
    try:
        raise KeyError(n)
    except KeyError:
        try:
            try:
                raise TypeError(n)
            except TypeError as error:
                kept.append(error)
                self.retry(1)
                self.retry(2)
        except IndexError as error:
            kept.append(error)
    for _ in range(2):
        try:
            1 // 0
        except ZeroDivisionError as first:
            try:
                try:
                    int("x")
                except ValueError:
                    raise first
            except ZeroDivisionError:
                kept.append(first)
            break
    self.first_fault(2)
    self.retry(1)
"""


def test_an_exception_caught_under_a_handler_has_its_context(load):
    python, compiled = (clerk(load, HANDLERS, each).kept for each in ("python", "compiled"))
    assert contexts(python[1]) == ["ValueError(0)", "TypeError(1)", "KeyError(1)"]
    assert list(map(contexts, compiled)) == list(map(contexts, python))


def test_a_model_can_run_under_a_handler(load):
    try:
        raise FileNotFoundError("no checkpoint")
    except FileNotFoundError as error:
        python, compiled = (clerk(load, HANDLERS, each).kept for each in ("python", "compiled"))
        outer = error
        assert sys.exception() is outer
    assert outer.__context__ is None
    assert list(map(contexts, compiled)) == list(map(contexts, python))
