"""Text, collections, helper objects and exceptions, each against Python itself."""

# ruff: noqa: E501

import textwrap

import pytest

MODEL = """
import bisect, copy, dataclasses, functools, heapq, itertools, operator, queue, statistics
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import InitVar, dataclass, field
from fractions import Fraction

TABLE = {{"low": [1, 2.5], "high": [3]}}
MOVES = [(0, 1), (1, 0)]


class Mood(enum.StrEnum):
    CALM = "calm"
    WILD = "wild"


class Rank(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Spot(NamedTuple):
    x: float
    y: float = 0.0

    def norm(self):
        return abs(self.x) + abs(self.y)


class Broke(Exception):
    def __init__(self, missing):
        super().__init__(f"{{missing}} short")
        self.missing = missing


class Ruined(Broke):
    pass


@dataclass(order=True)
class Order:
    price: float
    tags: list = field(default_factory=list, compare=False)
    scale: InitVar[int] = 1

    def __post_init__(self, scale):
        self.price *= scale


@dataclass(frozen=True)
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(self.x * factor, self.y * factor)


class Purse:
    fee = 1

    def __init__(self, cash=10):
        self._cash, self.log = cash, []

    @property
    def cash(self):
        return self._cash

    @cash.setter
    def cash(self, value):
        self.log.append(value)
        self._cash = value

    def pay(self, amount):
        if amount > self.cash:
            raise (Ruined if amount > 100 else Broke)(amount - self.cash)
        self.cash -= amount + self.fee

    @classmethod
    def full(cls):
        return cls(100)

    def __len__(self):
        return len(self.log)

    def __repr__(self):
        return f"{{type(self).__name__}}({{self._cash}}, {{self.log}})"


class Safe(Purse):
    def __init__(self, cash, **more):
        super().__init__(cash + 1, **more)

    def pay(self, amount):
        super().pay(amount / 2)


class Pile(list):
    def top(self):
        return self[-1]


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


def double(value):
    return 2 * value


def halve(value):
    return value / 2


def evens(limit):
    for number in range(limit):
        if number % 2 == 0:
            yield number
    yield from (-1, -2)


class Thing(hb.Agent):
    cash: float = 1.0
    rank: Rank = Rank.LOW

    def __init__(self):
        super().__init__()
        self.seen, self.items, self.words = [], [3, 1.5, 2, 8], "b a  c,a"
        self.table, self.group, self.purse = {{"a": 1, "b": 2.5}}, {{3, 1, 2}}, Purse()
        self.friends, self.rule = [], double

    def see_(self, *values):
        self.seen.append(repr(values))

    def even(self, n):
        return n == 0 or self.odd(n - 1)

    def odd(self, n):
        self.send(self, "odd", conversation=self.name)
        return n != 0 and self.even(n - 1)

    def receive(self, message):
        self.see_(message.conversation, message.args, message.action)

    def step(self):
        see, model, n = self.see_, self.model, self.random.randint(1, 5)
{body}


class World(hb.Model):
    def setup(self):
        self.shared, self.big = [], {{str(n): n for n in range(200)}}
        self.grid, self.matrix = hb.Grid(3, 3, torus=True), np.arange(6.0).reshape(2, 3)
        self.heat = self.grid.layer(0.5)
        things = [self.add(Thing()), self.add(Thing(), name="bo"), self.add(Thing())]
        self.grid.scatter(things)
        for thing in things:
            thing.friends = [each for each in things if each is not thing]
"""

CASES = {
    "text": """
        label = f"{self.name}:{n:03d}|{self.cash / n:.2f}|{self.words!r:>{n + 12}}|{Mood.CALM}"
        see(label, label.upper(), self.words.split(), self.words.split(",", 1), len(label))
        see("-".join(str(each) for each in self.items), label.startswith(("b", "T")), "a" in label)
        see("x" * n + "y", "%d%%" % n, "{} {k}".format(n, k=2), label[n], label[1:n], label < "c")
        see(int("12") + n, float("1.5"), str(None), ord("a"), [c for c in "ab"], Mood("wild"))
        see(self.words.replace("a", "é").title(), Mood.CALM == "calm", f"{self.rank!r}", f"")
        self.words += str(n)
    """,
    "numbers from objects": """
        a, b = self.items[0], self.items[1]
        see(a + b, a - n, a * b, a / n, a // 2, b % 1, a**n, -a, abs(-b), a < b <= n, a == 3.0)
        see(round(b), round(b, 1), int(b), float(a), divmod(a, 2), math.sqrt(a), math.floor(b))
        see(a << 70, (a << 62) * 4 - 1, a & 1, ~a, max(a, b, n), bool(a), (a > 1) + (b > 1))
        see(round(b / 7, n), sum(self.items), sum(x / 10 for x in self.items), 2**53 + a > 2.0**53)
        self.cash += a
        self.items[0] += 1
    """,
    "lists": """
        items = self.items
        items.insert(n, n); items.extend(x + 1 for x in range(2)); items += [9]; items.reverse()
        see(items.pop(), items.index(n), items.count(2), items[::2], items[-1], items * 2, n in items)
        items[1:3] = [n]; del items[5:]; del items[0]; items[::2] = [0] * len(items[::2])
        first, *rest, last = [0, *items, 1]
        see(first, rest, last, sorted(items, reverse=True), items == rest, tuple(items) + (1,))
        items.sort(key=lambda x: -x); self.random.shuffle(items)
        see(list(reversed(items)), list(zip(items, "abc")), [*enumerate(items)], items is self.items)
        see(self.random.choice(items), self.random.sample(items, 2), self.random.choices(items, k=2))
    """,
    "a list that escapes": """
        made, other = [n], []
        alias = made if n > 2 else other
        model.shared.append(made)
        alias.append("late")
        nested = {"inner": [[n], [2]]}
        self.kept = nested
        nested["inner"][0].append(1)
        see(model.shared, self.kept, other, len(model.big), model.big[str(n)], TABLE["low"], MOVES[1])
    """,
    "dicts": """
        table = self.table
        table[f"k{n}"] = table.get(f"k{n}", 0) + 1; table.setdefault("c", []); table.update(z=n)
        see(table.pop("a", None), list(table), list(table.items()), "b" in table, table | {1: 2})
        del table["z"]
        local = {k: v for k, v in table.items() if k != "c"}
        local[self] = (n, "me"); del local["b"]
        see(local, max(table, key=len), dict.fromkeys("ab", 0), dict(a=n), next(iter(table)), {**table})
        counts = Counter(self.words.split()); counts.update("aab"); counts["q"] -= 1
        lists, sums = defaultdict(list), defaultdict(lambda: [n])
        lists[n % 2].append(n); sums["a"][0] += 1
        self.lists, self.sums, self.order = lists, sums["a"], OrderedDict(a=1, b=2)
        self.order.move_to_end("a")
        see(counts.most_common(2), counts.total(), lists, dict(sums), self.order)
        model.memory[self.name] = model.memory.get(self.name, []) + [n]
    """,
    "sets": """
        group = self.group
        group.add(n); group.discard(1); group |= {7, 8, 9}; group -= {8}
        see(sorted(group & {2, 3}), sorted(group ^ {n}), group <= {1}, len(group - {2}), min(group))
        see(sum(group), sum(1 for x in group if x > n), any(x > 8 for x in group), frozenset([n]))
        see(sorted({x % 3 for x in group}), group.isdisjoint([n]), max(group, key=lambda x: -x))
        see(sorted({*self.friends, self}, key=lambda it: it.id), len({1} & {n}))
    """,
    "queues and heaps": """
        if model.steps == 1:
            self.line, self.heap, self.queue = deque(maxlen=3), [], queue.PriorityQueue()
        self.line.append(n); self.line.appendleft(0); self.line.rotate(1)
        heapq.heappush(self.heap, (n, model.steps, self)); heapq.heappush(self.heap, (0, -model.steps, None))
        self.queue.put((n, "job")); self.queue.put((9, "later"))
        see(self.line, self.line[0], heapq.heappop(self.heap), self.queue.get(), self.queue.empty())
        local = [5, n, 3]; heapq.heapify(local)
        see(local, heapq.nlargest(2, self.items), heapq.nsmallest(2, self.items, key=lambda x: -x))
        ranked = sorted(self.items); bisect.insort(ranked, n)
        see(ranked, bisect.bisect_left(ranked, n), bisect.bisect(ranked, n, key=lambda x: x / 2))
    """,
    "itertools": """
        it = itertools
        see(list(it.chain(self.items, (n,))), list(it.product("ab", range(2))), list(it.repeat(n, 2)))
        see(list(it.combinations(self.items, 2)), list(it.accumulate(self.items)), list(it.pairwise("abc")))
        see(list(it.islice((self.random.random() for _ in range(9)), 1, n, 2)), self.random.random())
        see(list(it.takewhile(lambda x: x > 1.7, self.items)), list(zip(it.count(n), "ab")))
        see([(k, len(list(g))) for k, g in it.groupby(self.items, key=lambda x: x > 1.7)])
        see(list(it.chain.from_iterable([x, n] for x in range(2))), list(it.accumulate(range(4), lambda a, b: a * 2 + b)))
        see(functools.reduce(lambda a, b: a * b, self.items, 1), list(map(max, self.items, range(3))))
        see(list(evens(n)), list(zip(*[[1, 2], [n, 4]])), sorted(MOVES, key=operator.itemgetter(1)))
        for number in evens(9):
            if number > n:
                break
        see(number)
    """,
    "statistics and copies": """
        s = statistics
        see(s.mean(self.items), s.median(self.items), s.stdev(x + n for x in self.items), s.mode([n, n, 1]))
        see(s.fmean(self.items), s.pvariance(self.items), Fraction(n, 3) + 1, math.comb(5, n))
        twin, deep = copy.copy(self.purse), copy.deepcopy(self.purse)
        self.purse.cash = n
        see(twin, deep, twin.log is self.purse.log, dataclasses.replace(Vector(1, 2), y=n))
    """,
    "helper classes": """
        purses = [self.purse, Safe(n), Purse.full(), Safe.full()]
        for purse in purses:
            purse.pay(1)
            see(purse, len(purse), isinstance(purse, Safe), type(purse).__name__, bool(purse))
        orders = [Order(n, scale=2), Order(3.5, ["x"])]
        orders[0].tags.append(self.name)
        see(sorted(orders), orders[0] == Order(2 * n), min(orders).price, hasattr(orders[0], "tag"))
        self.speed = Vector(1, n) + 2 * Vector(0.5, 0)
        self.pile, self.slot = Pile([1, n]), Slotted()
        self.slot.count += self.pile.top()
        self.spots = [Spot(n), Spot(-1, 2)._replace(y=n)]
        see(self.speed, {self.speed: 1}, self.slot.count, [each.norm() for each in self.spots], Spot(*self.items[:2]))
        see(self.rule(n)); self.rule = halve if n > 2 else double
    """,
    "agents in objects": """
        for friend in self.friends:
            friend.cash += 1; friend.items.append(self.id); friend.rank = Rank.HIGH
            see(friend.name, friend.pos, isinstance(friend, Thing), friend is self, friend.model.steps)
            friend.see_("hello"); friend.visitor = self
        best = max(self.friends, key=lambda it: (it.cash, it.id))
        see(best, getattr(self, "visitor", None), hasattr(best, "visitor"), self in best.friends)
        self.near, self.rich = model.grid.neighbors(self), model.agents.where(lambda it: it.cash > 2)
        see(list(self.near), len(self.rich), self.rich.where(lambda it: it.id > 0).sum("cash"))
        see(model.agents["bo"], len(model.agents.named("Thing")), best.random.random())
        places = {"home": (n % 3, 1), "row": 1}
        self.places = places
        model.grid.move(self, places["home"]); model.heat[places["home"]] += n
        see(model.heat[places["home"]], model.matrix[places["row"]][2], model.matrix[places["row"]])
    """,
    "methods as values, and in a circle": """
        self.next = self.odd if n > 2 else self.purse.pay
        see(self.next(n), self.even(n))
        if n == 1:
            self.purse.pay = double
        see(self.purse.pay(0))
    """,
    "exceptions": """
        for amount in (1, n * 5, 500):
            stage = 0
            try:
                stage = 1.5
                self.purse.pay(amount)
                stage = "paid"
            except Ruined as error:
                see("ruined", stage, error.missing, str(error))
                break
            except (Broke, KeyError):
                see("broke", stage)
                continue
            else:
                see("fine", stage)
            finally:
                see("finally", amount)
        for case in range(7):
            try:
                try:
                    see([1 // (case - 0), [1][case - 1], self.table["x"], int("x"), min([])][0] if case < 2 else {1: 2}[case])
                except KeyError as error:
                    if case == 3:
                        raise
                    if case == 4:
                        raise ValueError(case) from error
                    assert case < 6, f"{case} is too many"
            except Exception as error:
                see(type(error).__name__, error.args, repr(error.__cause__), repr(operator.attrgetter("__context__")(error)))

        for case in range(3):
            try:
                try:
                    [1][n]
                except IndexError:
                    see(list(zip([1], range(case), strict=True)), [1, 2][:: case - 1])
            except ValueError as error:
                see(str(error), repr(operator.attrgetter("__context__")(error)))

        def careful():
            try:
                return self.items[n]
            except IndexError:
                return None
            finally:
                self.cash += 1

        see(careful())
    """,
    "matching and printing": """
        for each in [*self.items[:2], "a", (1, n), None, True, self.purse]:
            match each:
                case None | True:
                    print("constant", each, sep=": ")
                case (1, second):
                    print("pair", second, end="!\\n")
                case "a" | 3:
                    print(f"{each=}")
                case Purse() | float():
                    print(each)
        if any((last := each) > n for each in self.items):
            see(last)
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_compiled_code_does_what_python_does(load, capsys, case):
    body = textwrap.indent(textwrap.dedent(CASES[case]), " " * 8)
    world, found = load(MODEL.format(body=body)).World, []
    for engine in ("python", "compiled"):
        model = world(seed=2, engine=engine)
        model.run(4)
        seen = [line for each in model.agents for line in each.seen]
        found.append([*seen, capsys.readouterr().out, model.fingerprint()])
    assert len(found[0]) > 2
    for expected, got in zip(*found, strict=True):
        assert got == expected
