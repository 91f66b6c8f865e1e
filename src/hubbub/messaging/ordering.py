"""Births, deaths and logs in a round of async calls, which take effect in the order of the calls.

`add` cannot wait for its turn, since its caller may hold a lock that an earlier call needs. So a
newborn enters at once under a provisional id, and is renumbered when the round ends. An id that
is read before then has to be final. It comes from a share that is kept for each agent, as that
of a message does. That may leave gaps or depend on who had to wait, and then a warning says so.
"""

import copy
import itertools
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

from hubbub.core.agent import Agent
from hubbub.core.errors import RunError
from hubbub.core.identity import id_of, is_removed, set_id
from hubbub.core.protocols import sorter_of
from hubbub.core.python_store import PythonStore
from hubbub.core.random import lists_agents
from hubbub.core.renumbering import renumber
from hubbub.core.store import ALL_IDS
from hubbub.messaging.branches import Branch, Fork, RoundTiming, SortKey, Timing
from hubbub.messaging.calls import Call
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import Event
from hubbub.messaging.message import Mail

if TYPE_CHECKING:
    from hubbub.core.agentset import AgentSet

# The rank of the caller's agent in the round, and its branch; None for a task whose call is over.
Caller = Callable[[], tuple[int, Branch | None]]


class ProvisionalId(int):
    """A newborn's `_id`. Its `id` is `_id.real`, which for a plain int runs no Python code."""

    settle: Callable[[], int]

    @property
    def real(self) -> int:
        return self.settle()


@dataclass(frozen=True, slots=True)
class Effect:
    """Who added, removed or logged, and when."""

    order: tuple[int, SortKey]
    branch: Branch | None
    is_late: bool
    is_early: bool  # before anything of the round could be late


@dataclass(eq=False, slots=True)
class Birth:
    agent: Agent
    effect: Effect
    nth: int  # in its caller's share if it is late, or else among the prompt births


class Ordering:
    def __init__(self, store: PythonStore, caller: Caller, count: int) -> None:
        self._store, self._engine = store, (engine := store.engine)
        self._caller, self._count = caller, count
        self.round = RoundTiming(count > engine.model.max_concurrency > 1)
        self._first, self._classes = engine.store.next_id, len(engine.store.classes)
        self._is_early = True
        self._births: list[Birth] = []
        self._records: list[tuple[tuple[int, SortKey], Callable[[], None]]] = []
        self._has_late_records = False
        self._late: set[Branch | None] = set()  # who added or removed late
        self._removals: dict[Agent, list[Effect]] = {}
        self._broadcasts: list[tuple[Effect, list[Mail], Call]] = []  # the late ones
        self._drawers: dict[Fork, Branch] = {}
        self._sets: list[weakref.ref[AgentSet]] = []
        self._sorters = [each for space in engine.spaces if (each := sorter_of(space))]
        # For ids that are read early.
        self._shares: dict[int, int] = {}  # one for each rank that had to await
        self._prompt = 0
        self._room: int | None = None  # the ids that come before the shares
        self._given: dict[Agent, int] = {}
        self._taken: set[int] = set()
        self._used: Counter[Branch] = Counter()
        self._starts: dict[Fork, int] = {}

    def share_out(self, ranks: list[int]) -> None:
        """Called when each call has had its first stretch, with those that are not done."""
        self._shares = {rank: share for share, rank in enumerate(ranks)}
        self._is_early = False

    def _effect(self) -> Effect:
        rank, branch = self._caller()
        if branch is None:
            return Effect((rank, ()), None, True, False)
        is_late = branch.timing is not Timing.PROMPT
        return Effect((rank, branch.next_key()), branch, is_late, self._is_early and not is_late)

    def _is_known(self, effect: Effect) -> bool:
        """Whether an effect comes before what the caller does now, whatever the latencies."""
        branch = self._caller()[1]
        if effect.is_early or branch is None or not (effect.is_late or branch.timing):
            return True
        return effect.branch is not None and not branch.runs_beside(effect.branch)

    def admit(self, agent: Agent) -> None:
        if (effect := self._effect()).is_late:
            self._late.add(effect.branch)
            birth = Birth(agent, effect, self._next_in_share(effect.branch))
        else:
            birth = Birth(agent, effect, self._prompt)
            self._prompt += 1
        self._births.append(birth)
        set_id(agent, id := ProvisionalId(id_of(agent)))
        id.settle = partial(self._settle, birth)

    def follow(self, agents: "AgentSet") -> None:
        """A set may hold newborns by their provisional ids."""
        if self._births:
            self._sets.append(weakref.ref(agents))

    def remove(self, agent: Agent) -> None:
        """Called before an agent is removed, even if it has been already."""
        if agent in self._removals or not is_removed(agent):
            self._removals.setdefault(agent, []).append(effect := self._effect())
            if effect.is_late:
                self._late.add(effect.branch)

    def spares(self, agent: Agent) -> bool:
        """Whether a removed agent is still there for the caller."""
        return agent in self._removals and not any(map(self._is_known, self._removals[agent]))

    def audience(self, living: list[Agent]) -> list[Agent]:
        """Who a broadcast goes to. What other calls may or may not have done yet does not count."""
        if not (self._births or self._removals):
            return living
        everyone = {*living, *filter(self.spares, self._removals)}
        births = [each for each in self._births if each.agent in everyone]
        births = [each for each in births if self._is_known(each.effect)]
        if any(each.effect.is_late for each in births):
            births.sort(key=attrgetter("effect.order"))
        older = sorted((each for each in everyone if id_of(each) < self._first), key=id_of)
        return older + [each.agent for each in births]

    def note_broadcast(self, copies: list[Mail], call: Call) -> None:
        effect = self._effect()
        if effect.is_late and any(isinstance(each._target, Agent) for each in copies):
            self._broadcasts.append((effect, copies, call))

    def widen_broadcasts(self) -> int:
        """The newborns of earlier calls are known only now. Gives the copies added for them."""
        births, count = sorted(self._births, key=attrgetter("effect.order")), 0
        for effect, copies, call in sorted(self._broadcasts, key=lambda each: each[0].order):
            if births and copies[0]._due is not None:  # or it was cancelled
                due = {each.agent for each in births if each.effect.order < effect.order}
                due = {each for each in due if not (is_removed(each) or each is copies[0].source)}
                due.update(each._target for each in copies)
                count += call.widen(copies, {e.agent: None for e in births if e.agent in due})
        return count

    def log(self, event: Event, agent: Agent | None) -> None:
        log = self._engine.recorder.log
        if not isinstance(event, Event):
            log(event, agent)  # which refuses it
        self.record(partial(log, _as_it_is(event), agent))

    def record(self, write: Callable[[], None]) -> None:
        """Call `write` in its order when the round ends."""
        effect = self._effect()
        self._has_late_records |= effect.is_late
        self._records.append((effect.order, write))

    def draw(self) -> None:
        """Branches share their agent's stream, and a draw cannot be put off."""
        branch = self._caller()[1]
        if branch is None or branch.timing is not Timing.UNORDERED:
            return
        for fork, drawer in branch.lineage().items():
            if self._drawers.setdefault(fork, drawer) is not drawer:
                warnings.warn(
                    "Several tasks of one call draw random numbers after an await, so which gets "
                    "what follows the clock. Draw before each task's first await, or after the "
                    "gather.",
                    stacklevel=1,
                )

    def _next_in_share(self, branch: Branch | None) -> int:
        """The branches of a fork take their parent's next places in turn."""
        if branch is None:
            return 0
        nth = self._used[branch]
        self._used[branch] += 1
        while fork := branch.fork:
            start = self._starts.setdefault(fork, self._used[fork.parent])
            nth, branch = start + branch.index + fork.size * nth, fork.parent
            self._used[branch] = max(self._used[branch], nth + 1)
        return nth

    def _settle(self, birth: Birth) -> int:
        if self._engine.control.is_onlooker():  # who must not change the run
            return int(id_of(birth.agent))
        if birth.agent not in self._given:
            id, shares = self._first + birth.nth, len(self._shares)
            if birth.effect.is_late:
                share = self._shares.get(birth.effect.order[0], shares)
                id = self._first + self._prompt_room() + share + birth.nth * max(shares, 1)
            id = self._given[birth.agent] = next(self._free_ids(id))
            self._taken.add(id)
            default_name = f"{type(birth.agent).__name__}#{id}"
            self._engine.names.aliases[default_name] = int(id_of(birth.agent))
        return self._given[birth.agent]

    def _free_ids(self, start: int) -> Iterator[int]:
        return (id for id in itertools.count(start) if id not in self._taken)

    def _prompt_room(self) -> int:
        if self._room is None:
            self._room, cap = self._prompt, self._engine.model.max_concurrency
            if self.round.is_queueing:
                # Those yet to begin are taken to add as many as the first did.
                made = Counter(e.effect.order[0] for e in self._births if not e.effect.is_late)
                self._room = self._count * max(made[rank] for rank in range(cap))
        return self._room

    def commit(self) -> None:
        engine, births = self._engine, self._births
        engine.names.aliases.clear()
        for place, birth in enumerate(births, self._first):
            vars(id_of(birth.agent)).clear()
            set_id(birth.agent, place)
        if self._late or (births and self.round.could_be_late):
            births.sort(key=attrgetter("effect.order"))
            self._renumber()
            for sort in self._sorters:
                sort()
            if len(self._late) > 1 or self.round.is_queueing:
                engine.forget_empties()
        if self._has_late_records or self.round.could_be_late:
            self._records.sort(key=itemgetter(0))
        for _, write in self._records:
            write()
        if any(id_of(birth.agent) != id for id, birth in enumerate(births, self._first)):
            warnings.warn(
                "A newborn's id was read before the births of the other async calls were known. So "
                "ids have gaps or are out of order, and may change with who had to wait. Keep, log "
                "or send to the agent itself, or read its id or default name in its setup or a "
                "later call.",
                stacklevel=1,
            )

    def _renumber(self) -> None:
        engine, births, given = self._engine, self._births, self._given
        if max(self._taken, default=0) >= ALL_IDS:
            raise RunError(
                "The gaps among agents' ids have used them all up. Read a newborn's id in its "
                "setup or a later call, and not in the one that added it after an await."
            )
        free, agents = self._free_ids(self._first), [birth.agent for birth in births]
        ids = {agent: given[agent] if agent in given else next(free) for agent in agents}
        if any(id_of(agent) != id for agent, id in ids.items()):
            sets = [each for reference in self._sets if (each := reference()) is not None]
            renumber(self._store, {agent: ids[agent] for agent in sorted(agents, key=id_of)}, sets)
        if new := engine.store.classes[self._classes :]:
            ranked = dict.fromkeys([*map(type, agents), *new])
            engine.store.classes[self._classes :] = [cls for cls in ranked if cls in new]


def _as_it_is(event: Event) -> Event:
    """A copy that later changes do not reach, and whose agents may still be renumbered."""
    copied = copy.copy(event)
    for name, value in vars(event).items():
        try:
            is_set = lists_agents(value)
            vars(copied)[name] = list(value) if is_set else private_copy(value)
        except (TypeError, ValueError):  # an open file or a lock, of which the log keeps the text
            continue
    return copied
