"""The dicts and sets that a turn makes behave as Python's do."""

from collections import defaultdict

import hubbub as hb


def digest(numbers):
    total = 0
    for number in numbers:
        total = (total * 31 + number) % 1_000_003
    return total


class Clerk(hb.Agent):
    group: int
    trace: int = 0
    largest: int = 0

    def churn(self, stock, seen):
        draw = self.random.randrange
        for turn in range(3000):
            key, action = (draw(-15, 15), draw(20) / 4), draw(8)
            if action < 3:
                stock[key] = turn
            elif action == 3 and key in stock:
                del stock[key]
            elif action == 4:
                self.trace += stock.pop(key, -1)
                seen.discard(key)
            elif action == 5:
                seen.add(key)
            elif turn % 1000 == 999:
                stock.clear()
            self.largest = max(self.largest, len(stock))
            self.trace += stock.get(key, 0) + (key in seen)
        return stock.copy()

    def step(self):
        seen = set()
        stock = self.churn({}, seen)
        groups, scores = defaultdict(list), defaultdict(lambda: 1)
        for other in self.model.agents:
            groups[other.group].append(other)
            scores[self.model.agents.pick()] *= 2
        favourite = max(scores, key=scores.get)
        firsts = [members[0].id + len(members) for members in groups.values()]
        self.trace = digest([self.trace, len(seen), favourite.id, *firsts, *stock.values()])


class Office(hb.Model):
    def setup(self):
        self.add_many(Clerk, 8, group=[2, 0, 2, 1, 0, 2, 5, 1])


def test_thousands_of_random_edits_leave_the_same_entries_in_the_same_order(agree):
    clerks = agree(Office, 3).agents
    assert clerks.min("largest") > 150  # so the index has grown several times
    assert len(set(clerks.column("trace"))) == 8


class Reader(hb.Agent):
    backwards: int = 0
    zipped: int = 0

    def step(self):
        prices = {1: 4, 3: 5}
        prices[2] = 6
        self.backwards = digest([*reversed(prices), *(k * v for k, v in reversed(prices.items()))])
        self.zipped = digest(k * v for k, v in zip(prices, prices.values(), strict=True))


class Library(hb.Model):
    def setup(self):
        self.add(Reader())


def test_reversed_and_zip_go_through_every_entry(agree):
    (reader,) = agree(Library, 1).agents
    assert reader.backwards == digest([2, 3, 1, 12, 15, 4])
    assert reader.zipped == digest([4, 15, 12])


WEIGHTS = {0: 5, 1: 6, 2: 7}


class Gambler(hb.Agent):
    drawn: int = 0

    def step(self):
        own = {2: 7, 0: 5, 1: 6}
        draws = [self.random.choice(own), self.random.choice(WEIGHTS), *self.random.sample(own, 2)]
        self.drawn = min(draws)


class Casino(hb.Model):
    def setup(self):
        self.add_many(Gambler, 5)


def test_a_draw_from_a_dict_indexes_it_as_the_random_module_does(agree):
    assert agree(Casino, 1).agents.min("drawn") >= 5
