"""An election by ranked ballots: the Condorcet winner if there is one, or else the Borda winner.

A Condorcet winner beats each rival in a vote between just the two. The teller counts such duels
won, less those lost (the Copeland score), and looks for a perfect score. Majorities can go round in
a circle, so there may be none. Then Borda points decide: of m candidates the first on a ballot gets
m, the next m - 1, and one left out gets 0. A ranked candidate beats one that is left out.

The two rules can disagree. Try `--set candidates=3 --set "ballots={(0, 1, 2): 3, (1, 2, 0): 2}"`.
"""

from itertools import combinations

import hubbub as hb

Ranking = tuple[int, ...]  # candidates, the best first


class Ballot(hb.Event):
    ranking: Ranking


class Voter(hb.Agent["Voting"]):
    ranking: Ranking

    @hb.on("vote")
    def vote(self, message: hb.Message[str]) -> None:
        self.reply(message, Ballot(self.ranking))


class Teller(hb.Agent["Voting"]):
    points: list[list[int]] = []  # for each ballot, what it gives each candidate
    borda: list[int] = []
    copeland: list[int] = []
    winner: int = -1
    is_condorcet: bool = False

    def setup(self) -> None:
        self.broadcast("vote")

    @hb.on(Ballot)
    def collect(self, message: hb.Message[Ballot]) -> None:
        points = [0] * self.model.candidates
        for place, candidate in enumerate(message.content.ranking):
            points[candidate] = self.model.candidates - place
        self.points.append(points)
        if len(self.points) == len(self.model.agents.of(Voter)):
            self.count(self.model.candidates)

    def count(self, candidates: int) -> None:
        self.borda = [sum(column) for column in zip(*self.points, strict=True)]
        self.copeland = [0] * candidates
        for a, b in combinations(range(candidates), 2):
            outcome = sign(sum(sign(points[a] - points[b]) for points in self.points))
            self.copeland[a] += outcome
            self.copeland[b] -= outcome
        self.is_condorcet = max(self.copeland) == candidates - 1
        scores = self.copeland if self.is_condorcet else self.borda
        self.winner = scores.index(max(scores))  # on a tie, the lowest number
        for each in range(candidates):
            print(f"candidate {each}: Copeland {self.copeland[each]:+}, Borda {self.borda[each]}")
        reason = "beats every rival" if self.is_condorcet else "leads on Borda; nobody beats all"
        print(f"candidate {self.winner} wins: it {reason}")


def sign(number: int) -> int:
    return (number > 0) - (number < 0)


class Voting(hb.Model):
    voters: int = hb.param(99, low=1, high=100_000, doc="Voters with a random ranking")
    candidates: int = hb.param(5, low=1, high=30, doc="They are numbered from 0")
    partial: float = hb.param(0.3, low=0, high=1, doc="Chance that a voter leaves some out")
    ballots: dict[Ranking, int] = hb.param({}, doc="In place of those: voters for each ranking")

    def setup(self) -> None:
        if not isinstance(self.ballots, dict):
            raise hb.InputError(f"ballots takes counts, as {{(0, 1): 3}}, not {self.ballots!r}.")
        self.teller = self.add(Teller(), name="teller")
        for ranking, count in self.ballots.items():
            self.check(ranking, count)
            for _ in range(count):
                self.add(Voter(ranking=ranking))
        for _ in range(0 if self.ballots else self.voters):
            size = self.candidates
            if size > 1 and self.random.random() < self.partial:
                size = self.random.randint(1, size - 1)
            self.add(Voter(ranking=tuple(self.random.sample(range(self.candidates), size))))

    def check(self, ranking: object, count: object) -> None:
        if not (
            isinstance(ranking, tuple)
            and all(isinstance(each, int) and 0 <= each < self.candidates for each in ranking)
            and len(set(ranking)) == len(ranking)
        ):
            raise hb.InputError(
                f"A ranking is a tuple of different candidates from 0 to {self.candidates - 1}, "
                f"as (1, 0) or (1,), not {ranking!r}."
            )
        if not (isinstance(count, int) and 1 <= count <= 100_000):
            raise hb.InputError(f"Give {ranking} from 1 to 100000 voters, not {count!r}.")

    @hb.metric
    def winner(self) -> int:
        """-1 until the votes are counted."""
        return self.teller.winner

    @hb.metric
    def condorcet(self) -> bool:
        return self.teller.is_condorcet
