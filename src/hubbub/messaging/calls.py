"""What overlap.py keeps of each call, each agent's calls and each request."""

import asyncio
import copy
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import blake2b
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent
from hubbub.core.schedule import Stage
from hubbub.messaging.branches import Branch, SortKey, Timing
from hubbub.messaging.copies import private_copy
from hubbub.messaging.message import Mail

if TYPE_CHECKING:
    from hubbub.messaging.overlap import Overlap

CALL: ContextVar["Call | None"] = ContextVar("call", default=None)

FIRST_HASHED_ID = 2**52


@dataclass(eq=False)
class Call:
    """One hook or handler call of an agent, or of the model if `agent` is None."""

    overlap: "Overlap"
    agent: Any
    message: Mail | None = None
    stage: Stage = ""
    place: int = 0  # among the calls of the present round
    ids: int = 0
    sends: list[tuple[SortKey, list[Mail]]] = field(default_factory=list)
    unordered: dict[str, int] = field(default_factory=dict)  # how many each branch sent unordered
    unread: deque[Mail] = field(default_factory=deque)  # its message, and any that a pause held
    is_over: bool = False

    @property
    def parent(self) -> int | None:
        return self.message.id if self.message else None

    @property
    def sent(self) -> list[Mail]:
        sends = sorted(self.sends, key=itemgetter(0)) if self.unordered else self.sends
        return [message for _, copies in sends for message in copies]

    def new_id(self) -> int:
        branch = self.overlap.branch(self)
        if branch.timing is not Timing.UNORDERED:
            return self._id_in_turn()
        # It cannot know how many the other branches will take.
        nth = self.unordered[branch.label] = self.unordered.get(branch.label, 0) + 1
        digest = blake2b(f"{self.overlap.first_id + self.place} {branch.label} {nth}".encode())
        return FIRST_HASHED_ID + int.from_bytes(digest.digest()) % FIRST_HASHED_ID

    def _id_in_turn(self) -> int:
        """The calls of a round take ids in turn, whichever gets to send first."""
        self.ids += 1
        return self.overlap.first_id + self.place + (self.ids - 1) * len(self.overlap.calls)

    def hold(self, copies: list[Mail]) -> None:
        self.sends.append((self.overlap.branch(self).next_key(), copies))

    def widen(self, copies: list[Mail], newborns: dict[Agent, None]) -> int:
        """Make one of its broadcasts reach all `newborns`, in order. Gives the copies added."""
        theirs = [each for each in copies if each._target in newborns]
        added = [copy.copy(copies[0]) for _ in range(len(newborns) - len(theirs))]
        for message in added:
            message.id, message.content = self._id_in_turn(), private_copy(message.content)
        for message, agent in zip(theirs + added, newborns, strict=True):
            message._target = agent
        copies += added
        return len(added)

    def take_sent(self) -> list[Mail]:
        sent, self.sends, self.ids = self.sent, [], 0
        self.unordered.clear()
        return sent


@dataclass(eq=False)
class Strand:
    """One agent's calls, which run one after the other."""

    calls: deque[Call] = field(default_factory=deque)
    root: Branch = field(default_factory=Branch)
    rank: int = 0  # among the strands of the present round
    requests: int = 0  # that wait for an answer
    has_slot: bool = False
    queueing: asyncio.Lock = field(default_factory=asyncio.Lock)  # held to wait for a slot


@dataclass(eq=False)
class Request:
    question: Mail
    strand: Strand
    branch: Branch
    future: "asyncio.Future[Mail]"
    timeout: float | None
    deadline: float | None = None  # set when the question is delivered
    is_answered: bool = False  # though the answer may yet have to wait for the end of the round
