"""Gives each call a key that does not depend on which other call ended first.

A plain count of a turn's calls would, if the turn gathers tasks that each make several. So a call
is numbered by the one that its task made last, and among equal requests that follow that one.
"""

import threading
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from hubbub.core.engine import Engine
from hubbub.core.identity import id_of
from hubbub.messaging.message import ENV
from hubbub.messaging.queue import queue_of
from hubbub.replay.answers import Answer, Entry
from hubbub.replay.arguments import Description, Parameters, digest

if TYPE_CHECKING:
    from concurrent.futures import Future

LATEST: ContextVar["Call | None"] = ContextVar("latest", default=None)  # that this task awaited
WITHIN: ContextVar["Call | None"] = ContextVar("within", default=None)  # whose function this is

# The numbering, the step, the agent's id or -1, and the observers' stream if it is observing.
Turn = tuple[object, int, int, object]

_LOCK = threading.Lock()


@dataclass(eq=False)
class Call:
    entry: Entry  # whose digest is one of the next two
    digest: str
    own_digest: str  # of what holds only for a run with these parameters
    hashed: str  # its request
    turn: Turn
    time: float
    order: tuple[int, int, int]  # in its turn: the first of its chain, its depth, its place there
    began: float  # when its turn's first call did, as one timeout may be for several
    answer: Answer | None = None
    is_replayed: bool = False
    flight: "Future[object] | None" = None
    is_sent: bool = True  # False while it waits to go out, and so costs nothing to cancel
    abandoned_after: float | None = None  # seconds into its turn, if its caller was cancelled
    has_halted: bool = False  # whether a call inside its function has ended the run

    @property
    def agent_id(self) -> int:
        return self.turn[2]

    def abandon(self) -> None:
        if self.abandoned_after is None:
            self.abandoned_after = monotonic() - self.began
        if self.flight and not self.is_sent:
            self.flight.cancel()


class Numbering:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._step = engine, -1
        self._counts: Counter[object] = Counter()
        self.seed = str(engine.settings.seed)  # for people; of the outermost model, if it has one
        self.parameters = Parameters(engine.model)
        self.branches: object = ()  # what was changed on loading checkpoints
        self._began: dict[Turn, float] = {}  # when each made its first call
        self._run = ""

    def run(self, is_as_begun: bool = False) -> str:
        """What tells this run from the others that share its store, as of its latest call."""
        engine, parameters = self._engine, self.parameters
        seed, schedule, _ = engine.settings
        place = type(engine.model).__name__, queue_of(engine).router.container
        history = Description().text(self.branches) if self.branches else ""
        given = [parameters.first, history] if is_as_begun else parameters.now
        return digest([seed, schedule, *place, given])[:32]

    def look(self) -> None:
        """At a step's first call."""
        with _LOCK:
            if self._step != self._engine.clock.steps:
                self._step, self._counts, self._began = self._engine.clock.steps, Counter(), {}
                self.parameters.look()
                self._run = self.run()

    def next_call(self, function: str, request: str, shown: str) -> Call:
        """Stores keep these digests, so what goes into one is part of their format."""
        engine = self._engine
        if (outer := WITHIN.get()) and outer.turn[0] is self:
            turn, name, within = outer.turn, outer.entry.agent, outer.digest
        else:
            agent, step = engine.caller(), engine.clock.steps
            turn = self, step, -1 if agent is None else int(id_of(agent)), engine.streams.observer
            name, within = ENV if agent is None else agent.name, ""
        latest = LATEST.get()
        latest = latest if latest and latest.turn == turn else None
        after = within + (latest.digest if latest else "")
        hashed = digest([function, request])
        self.look()
        with _LOCK:
            began = self._began.setdefault(turn, monotonic())
            number, place = self._counts[turn, after, hashed], self._counts[turn, after]
            self._counts.update([(turn, after, hashed), (turn, after)])
        _, step, id, observer = turn
        seed, container = engine.settings.seed, queue_of(engine).router.container or ""
        key = digest([seed, container, id, step, observer is not None, after, number, hashed])[:32]
        order = (latest.order[0], latest.order[1] + 1, place) if latest else (place, 0, 0)
        entry = Entry(key, self.seed, container, step, name, function, shown)
        own = digest([key, self._run])[:32]
        return Call(entry, key, own, hashed, turn, engine.clock.time, order, began)
