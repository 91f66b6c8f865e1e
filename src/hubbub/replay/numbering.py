"""Gives each call a key that does not depend on which other call ended first.

A plain count of a turn's calls would, if the turn gathers tasks that each make several. So a call
is numbered by the one that its task made last, and among equal requests that follow that one.
"""

import hashlib
import json
import threading
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING

from hubbub.core.engine import Engine
from hubbub.core.identity import id_of
from hubbub.messaging.message import ENV
from hubbub.messaging.queue import queue_of
from hubbub.replay.answers import Answer, Entry

if TYPE_CHECKING:
    from concurrent.futures import Future

LATEST: ContextVar["Call | None"] = ContextVar("latest", default=None)  # that this task awaited
WITHIN: ContextVar["Call | None"] = ContextVar("within", default=None)  # whose function this is

# The numbering, the step, the agent's id or -1, and the observers' stream if it is observing.
Turn = tuple[object, int, int, object]

_LOCK = threading.Lock()


@dataclass(eq=False)
class Call:
    entry: Entry
    turn: Turn
    time: float
    order: tuple[int, int, int]  # in its turn: the first of its chain, its depth, its place there
    answer: Answer | None = None
    is_replayed: bool = False
    flight: "Future[object] | None" = None
    is_sent: bool = True  # False while it waits to go out, and so costs nothing to cancel
    began: float = field(default_factory=monotonic)
    abandoned_after: float | None = None  # seconds, if its caller was cancelled

    @property
    def agent_id(self) -> int:
        return self.turn[2]


class Numbering:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._step = engine, -1
        self._counts: Counter[object] = Counter()

    def next_call(self, function: str, request: str, shown: str) -> Call:
        """Stores keep these digests, so what goes into one is part of their format."""
        engine = self._engine
        if (outer := WITHIN.get()) and outer.turn[0] is self:
            turn, name, within = outer.turn, outer.entry.agent, outer.entry.digest
        else:
            agent, step = engine.caller(), engine.clock.steps
            turn = self, step, -1 if agent is None else int(id_of(agent)), engine.streams.observer
            name, within = ENV if agent is None else agent.name, ""
        latest = LATEST.get()
        latest = latest if latest and latest.turn == turn else None
        after = within + (latest.entry.digest if latest else "")
        hashed = hashlib.sha256(json.dumps([function, request]).encode()).hexdigest()
        with _LOCK:
            if self._step != engine.clock.steps:
                self._step, self._counts = engine.clock.steps, Counter()
            number, place = self._counts[turn, after, hashed], self._counts[turn, after]
            self._counts.update([(turn, after, hashed), (turn, after)])
        _, step, id, observer = turn
        seed, container = str(engine.settings.seed), queue_of(engine).router.container or ""
        key = [seed, container, id, step, observer is not None, after, number, hashed]
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
        order = (latest.order[0], latest.order[1] + 1, place) if latest else (place, 0, 0)
        entry = Entry(digest, seed, container, step, name, function, shown)
        return Call(entry, turn, engine.clock.time, order)
