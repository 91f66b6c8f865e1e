"""Players see those whose number is near their own: perception that depends on who looks.

`perceives` compares the other's number with the player's. A step has two stages, so that nobody
changes a number while others still look: first all see, then all draw anew.
"""

from typing import Any

import hubbub as hb


class Player(hb.Agent["NumberGame"]):
    number: int = hb.observable(0)
    seen: int = 0
    seen_sum: int = 0

    def setup(self) -> None:
        self.draw()

    def draw(self) -> None:
        self.number = self.random.randint(0, self.model.highest)

    def perceives(self, other: Any) -> bool:
        return bool(abs(other.number - self.number) < self.model.gap)

    def see(self, others: list[Any]) -> None:
        self.seen = len(others)
        self.seen_sum = sum(other.number for other in others)


class NumberGame(hb.Model):
    default_steps = 10

    players: int = hb.param(3, low=1, high=10_000, doc="Number of agents")
    highest: int = hb.param(30, low=0, high=10**9, doc="Numbers go from 0 to this")
    gap: int = hb.param(10, low=0, high=10**9, doc="The least difference that hides a player")

    def setup(self) -> None:
        self.add_many(Player, self.players)

    def step(self) -> None:
        self.agents.activate()
        self.agents.activate("draw")

    @hb.metric
    def sightings(self) -> int:
        """How many others the players saw in this step, in all."""
        return int(self.agents.sum("seen"))
