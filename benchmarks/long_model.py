"""Writes a market model of any length, for start_up.py. Its rules are of four everyday kinds."""

import textwrap

LINES_A_RULE = 10
SHAPES = ("short methods", "one method", "many classes")
RULES = """\
near = self.model.grid.neighbors(self, 2)
richer = sum(other.cash > self.cash + {n} for other in near)
if richer > len(near) / 2:
    self.mood -= 0.{n}1
elif self.random.random() < 0.{n}3:
    self.mood = min(self.mood + 0.1, 1.0)
else:
    self.stock += {n} % 3
self.mood = max(self.mood, -1.0)
self.price = max(0.5, self.price * (1 + self.mood / 100))

near = self.model.grid.neighbors(self)
sellers = [other for other in near if other.stock > {n} % 4]
if sellers:
    seller = min(sellers, key=lambda other: other.price)
    amount = min(seller.stock, int(self.cash / seller.price), {n})
    seller.stock -= amount
    self.stock += amount
    seller.cash += amount * seller.price
    self.cash -= amount * seller.price
self.mood *= 0.9

grid, crop = self.model.grid, self.model.crop
best, where = -1.0, self.pos
for cell in grid.adjacent(self.pos):
    score = crop[cell] + self.random.random() / {n}
    if score > best:
        best, where = score, cell
grid.move(self, where)
self.stock += int(crop[where])
crop[where] *= 0.5
self.cash += math.log(1 + best)

tax = 0.0
if self.cash > 100 + {n}:
    tax = (self.cash - 100) * self.model.rate
elif self.stock > {n}:
    self.stock = self.stock // 2 + 1
self.cash -= tax
self.model.treasury += tax
noise = self.random.gauss(0, 0.01)
self.mood += noise - math.tanh(tax) / {n}
self.price = round(self.price, 2)""".split("\n\n")  # noqa: SIM905

FILE = """\
import math

import hubbub as hb


class Trader(hb.Agent):
    cash: float = 50.0
    price: float = 1.0
    mood: float = 0.0
    stock: int = 5

{classes}

class Market(hb.Model):
    rate: float = 0.1
    treasury: float = 0.0

    def setup(self):
        self.grid = hb.Grid(10, 10, torus=True)
        self.crop = self.grid.layer(2.0)
        for kind in Trader.__subclasses__():
            self.grid.scatter(self.add_many(kind, 10))
"""


def method(name, lines):
    return f"    def {name}(self):\n" + textwrap.indent("\n".join(lines), " " * 8) + "\n\n"


def with_methods(number, rules):
    methods = [method(f"rule{n}", [rule]) for n, rule in enumerate(rules)]
    step = method("step", [f"self.rule{n}()" for n in range(len(rules))])
    return f"class Kind{number}(Trader):\n{''.join(methods)}{step}"


def source(lines, shape, edit):
    """A model whose rules have this many lines. Each `edit` gives one of them another number."""
    count = lines // LINES_A_RULE
    rules = [RULES[n % len(RULES)].format(n=n + 1 if n else edit + 1) for n in range(count)]
    if shape == "one method":
        return FILE.format(classes=f"class Kind(Trader):\n{method('step', rules)}")
    each = 6 if shape == "many classes" else count
    classes = [with_methods(n, rules[n : n + each]) for n in range(0, count, each)]
    return FILE.format(classes="".join(classes))
