"""Compiled heappush and heappop leave each list just as heapq does."""

import pytest

MODEL = """
import heapq


class Queue(hb.Agent):
    def __init__(self):
        super().__init__()
        self.heap, self.history = [], []

    def step(self):
        r = self.random
        for _ in range(300):
            try:
                if r.random() < (0.65 if self.model.steps < 3 else 0.3):
                    heapq.heappush(self.heap, {item})
                else:
                    self.history.append(repr(heapq.heappop(self.heap)))
            except (IndexError, TypeError) as error:
                self.history.append(str(error).partition(" between")[0])
        self.history.append(repr(self.heap))


class World(hb.Model):
    def setup(self):
        self.add_many(Queue, 3)
"""


@pytest.mark.parametrize(
    "item",
    [
        "r.random()",
        "r.randrange(9) * 2**40",
        "(r.randrange(4) / 2, r.randrange(3), r.choice('ab'))",
        "(r.choice([0, 0.0, -0.0, 1, 1.0, True, math.inf]), r.random())",
        "r.choice([(), (1.0,), (1.0, 2), (0.5, 2, 3)])",
        "r.choice([(1.0, None), (2.0, 1), (1.0, 2)])",
        "r.choice([float('nan'), 1.0, 2.0])",
    ],
)
def test_a_heap_has_heapqs_order(load, agree, item):
    assert all(each.history for each in agree(load(MODEL.format(item=item)).World).agents)
