"""The rows of `results.calls`. They are collected as logged events are."""

from typing import NamedTuple

from hubbub.messaging.events import Event

CALLS = "outside-calls"  # the table. A folder may well hold a calls.csv of the user's


class OutsideCall(Event):
    """Checkpoints know this class by its module and name."""

    name: str  # of the agent, or ENV
    function: str  # or the language model
    request: str
    answer: str
    outcome: str
    prompt_tokens: int
    completion_tokens: int
    tokens: int
    replayed: bool
    wall_time: float
    digest: str


class Usage(NamedTuple):
    calls: int = 0
    tokens: int = 0
    replayed: int = 0  # calls
    unusable: int = 0  # calls whose outcome is not "ok"

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(self, other, strict=True)))

    def __str__(self) -> str:
        """Empty with no calls. The share is 0% or 100% only if it is exactly that."""
        if not self.calls:
            return ""
        share = 100 * self.replayed // self.calls or min(self.replayed, 1)
        calls = f"{self.calls:,} call{'s' * (self.calls != 1)}"
        unusable = f" ({self.unusable:,} with no usable answer)" * bool(self.unusable)
        return f"{calls}{unusable}, {self.tokens:,} tokens, {share}% replayed"
