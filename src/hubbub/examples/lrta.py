"""A searcher learns the shortest way by walking it: learning real-time A*.

It sees only the roads from where it stands, by asking the map. It takes the one with the least
cost plus estimate of the rest, and notes that sum as its new estimate for the place it leaves.
Estimates last from trial to trial. If none was too high at the start, a trial that changes none
has followed a shortest path.
"""

import re

import hubbub as hb
from hubbub.patterns import Acl, AclAgent

MAPS = {  # roads, where - is two-way and > one-way, and the first estimates
    1: ("A-B 14, A-C 2, A-D 9, B-C 8, D-E 5", ""),
    2: ("A>B 1, A>C 2, B>D 1, C>D 2, D>E 100", "B 100, C 1, D 90"),
}


class Trial(hb.Event):
    path: str
    cost: int


class Map(AclAgent):
    roads: dict[str, dict[str, int]]
    estimates: dict[str, int]

    def on_query_ref(self, message: hb.Message[Acl]) -> None:
        roads = self.roads[message.content.content].items()
        self.answer(message, "inform", [(to, km, self.estimates.get(to, 0)) for to, km in roads])


class Searcher(AclAgent["Lrta"]):
    learned: dict[str, int] = {}
    path: list[str] = []
    walked: int = 0
    has_learned: bool = False
    moves: int = 0
    trials: int = 0
    last_cost: int = 0

    def setup(self) -> None:
        self.begin_trial()

    def begin_trial(self) -> None:
        self.path, self.walked, self.has_learned = [], 0, False
        self.arrive(self.model.start)

    def on_inform(self, message: hb.Message[Acl]) -> None:
        best, there, km = min(
            (km + self.learned.get(to, estimate), to, km)
            for to, km, estimate in message.content.content
        )
        self.has_learned |= self.learned.get(self.path[-1]) != best
        self.learned[self.path[-1]] = best
        self.walked += km
        self.moves += 1
        self.arrive(there)

    def arrive(self, place: str) -> None:
        self.path.append(place)
        if place == self.model.goal:
            self.end_trial()
        elif self.moves < self.model.max_moves:
            self.tell("map", Acl("query-ref", place))
        else:
            print(f"gave up after {self.moves} moves: raise max_moves")

    def end_trial(self) -> None:
        self.trials, self.last_cost = self.trials + 1, self.walked
        self.log(trial := Trial(" ".join(self.path), self.walked))
        ending = "" if self.has_learned else ", and no estimate changed"
        print(f"trial {self.trials}: {trial.path} costs {trial.cost}{ending}")
        if self.has_learned:
            self.begin_trial()


class Lrta(hb.Model):
    map: int = hb.param(1, low=1, high=2, doc="Which bundled map, unless roads are given")
    roads: str = hb.param("", doc="Your own map, as in 'A-B 3, B>E 4'; > is one-way")
    estimates: str = hb.param("", doc="First estimates, as in 'A 5, B 2'; the others are 0")
    start: str = hb.param("A", doc="Where each trial begins")
    goal: str = hb.param("E", doc="Where it ends")
    max_moves: int = hb.param(100_000, low=1, high=400_000, doc="Moves before giving up")

    def setup(self) -> None:
        text, guesses = (self.roads, "") if self.roads.strip() else MAPS[self.map]
        guesses = guesses if self.goal == "E" else ""  # they could be too high for another goal
        roads: dict[str, dict[str, int]] = {}
        for a, way, b, km in entries(text, r"(\w+)\s*([->])\s*(\w+)\s+([1-9]\d*)", "A-B 14"):
            for here, there in [(a, b), (b, a)] if way == "-" else [(a, b)]:
                exits = roads.setdefault(here, {})
                exits[there] = min(int(km), exits.get(there, int(km)))
        pairs = entries(self.estimates or guesses, r"(\w+)\s+(\d+)", "B 100")
        places = sorted({*roads, *(to for exits in roads.values() for to in exits)})
        for place in self.start, self.goal, *(place for place, _ in pairs):
            if place not in places:
                raise hb.InputError(f"The map has no place {place!r}. It has {', '.join(places)}.")
        for place in reachable(roads, self.start, self.goal):
            if self.goal not in reachable(roads, place, self.goal):
                raise hb.InputError(
                    f"No road leads from {place} to {self.goal}, so a searcher could be stranded "
                    "there. Add one, or check start and goal."
                )
        self.add(Map(roads=roads, estimates={place: int(km) for place, km in pairs}), name="map")
        self.searcher = self.add(Searcher(), name="searcher")

    @hb.metric
    def trials(self) -> int:
        return self.searcher.trials

    @hb.metric
    def cost(self) -> int:
        return self.searcher.last_cost


def entries(text: str, pattern: str, sample: str) -> list[tuple[str, ...]]:
    found = []
    for entry in filter(None, (each.strip() for each in re.split(r"[,;\n]", text))):
        if not (match := re.fullmatch(pattern, entry)):
            raise hb.InputError(
                f"Cannot read {entry!r}. Write it like {sample!r}, with a whole number; "
                "a road costs at least 1."
            )
        found.append(match.groups())
    return found


def reachable(roads: dict[str, dict[str, int]], start: str, goal: str) -> list[str]:
    """The places that a walk from `start` can come to, if it stops at the goal."""
    places, seen = [start], {start}
    for place in places:
        if place != goal:
            places += (new := [to for to in roads.get(place, {}) if to not in seen])
            seen.update(new)
    return places
