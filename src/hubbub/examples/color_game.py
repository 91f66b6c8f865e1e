"""Each player notices only one colour: perception through a filter.

`hb.observable` shows a field to the others, `perceives` picks whom a player notices, and `see`
gets those at the start of its turn. It sees the present: whoever had an earlier turn in this step
already shows a new colour.
"""

import enum
from typing import Any

import hubbub as hb


class Color(enum.Enum):
    RED = 0
    GREEN = 1
    BLUE = 2


COLORS = (Color.RED, Color.GREEN, Color.BLUE)


class Player(hb.Agent["ColorGame"]):
    notices: Color
    color: Color = hb.observable(Color.RED)
    seen: int = 0

    def setup(self) -> None:
        self.color = self.random.choice(COLORS)

    def perceives(self, other: Any) -> bool:
        return bool(other.color == self.notices)

    def see(self, others: list[Any]) -> None:
        self.seen = len(others)

    def step(self) -> None:
        self.color = self.random.choice(COLORS)


class ColorGame(hb.Model):
    default_steps = 10

    players: int = hb.param(3, low=1, high=10_000, doc="Number of agents")

    def setup(self) -> None:
        self.add_many(Player, self.players, notices=[COLORS[n % 3] for n in range(self.players)])

    @hb.metric
    def sightings(self) -> int:
        """How many others the players saw in this step, in all."""
        return int(self.agents.sum("seen"))
