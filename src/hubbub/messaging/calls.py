"""What overlap.py keeps of each call, each agent's calls and each request."""

import asyncio
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from hubbub.messaging.branches import Branch, Key, Timing
from hubbub.messaging.bus import Mail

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
    stage: str = ""
    place: int = 0  # among the calls of the present round
    ids: int = 0
    sent: list[Mail] = field(default_factory=list)
    keys: dict[int, Key] = field(default_factory=dict)  # of those, by id
    adrift: dict[str, int] = field(default_factory=dict)  # how many each branch sent adrift
    unread: deque[Mail] = field(default_factory=deque)  # its message, and any that a pause held
    is_over: bool = False

    @property
    def parent(self) -> int | None:
        return self.message.id if self.message else None

    def new_id(self) -> int:
        # The calls of a round take ids in turn, whichever gets to send first.
        branch, id = self.overlap.branch(self), self.overlap.first_id + self.place
        if branch.timing is Timing.ADRIFT:  # it cannot know how many the other branches will take
            nth = self.adrift[branch.label] = self.adrift.get(branch.label, 0) + 1
            digest = blake2b(f"{id} {branch.label} {nth}".encode()).digest()
            id = FIRST_HASHED_ID + int.from_bytes(digest) % FIRST_HASHED_ID
        else:
            id += self.ids * len(self.overlap.calls)
            self.ids += 1
        self.keys[id] = branch.next_key()
        return id

    def take_sent(self) -> list[Mail]:
        sent, self.sent, self.ids = self.sent, [], 0
        if self.adrift:
            sent.sort(key=lambda message: self.keys[message.id])
            self.adrift.clear()
        self.keys.clear()
        return sent


@dataclass(eq=False)
class Lane:
    """One agent's calls, of which only the first is under way."""

    calls: deque[Call] = field(default_factory=deque)
    task: Any = None
    root: Branch = field(default_factory=Branch)
    rank: int = 0  # among the lanes of the present round
    requests: int = 0  # that wait for an answer
    has_slot: bool = False
    queueing: asyncio.Lock = field(default_factory=asyncio.Lock)  # held to wait for a slot


@dataclass(eq=False)
class Request:
    question: Mail
    lane: Lane
    branch: Branch
    future: "asyncio.Future[Mail]"
    timeout: float | None
    deadline: float | None = None  # set when the question is delivered
    is_answered: bool = False  # though the answer may yet have to wait for the end of the round
