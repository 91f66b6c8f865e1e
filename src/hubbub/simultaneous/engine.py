"""The Python engine under "simultaneous"."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import CURRENT_TURN, TURN, Engine, Stage, call_stage
from hubbub.core.errors import RunError
from hubbub.core.interpreter import Agents, PythonEngine
from hubbub.core.roster import ID
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import Event
from hubbub.simultaneous import commit, guards, rules
from hubbub.simultaneous.belongings import Belongings
from hubbub.simultaneous.crew import Crew
from hubbub.simultaneous.handover import Handover
from hubbub.simultaneous.kinds import INERT, KINDS
from hubbub.simultaneous.lottery import Lottery
from hubbub.simultaneous.namespaces import (
    Namespace,
    Survey,
    namespaces_of,
    warn_of_change,
)
from hubbub.simultaneous.shared import Memory, arrays_in, compared, read_only
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.simulation.model import Model

_END = object()
_NOT_THE_USERS = ("memory", "record", "_first_parameters", "_branches", "_classes")


class SimultaneousEngine(PythonEngine):
    memory: Memory

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        super().__init__(model, seed, schedule, threads)
        self.lottery = Lottery(seed)
        self.is_deferring = False
        self.belongings = Belongings(self, None)
        self.failed_id: int | None = None  # of the turn whose error the last activation raised
        self.dead_end: RunError | None = None  # why no further activation can be taken
        self.has_shared = False  # whether it gave an object a second holder
        self._crew = Crew(threads)
        self._guarded: set[type] = set()
        self._covered_up_to = 0  # the attributes of agents with lower ids have their guards
        self._survey: tuple[Any, Survey, list[Namespace]] | None = None

    def turn(self) -> Turn | None:
        turn: Turn | None = CURRENT_TURN.get()
        return turn if turn is not None and turn.engine is self and not turn.is_over else None

    def _actor(self) -> Agent[Any] | None:
        turn = self.turn()
        return turn.agent if turn else None

    def _guard(self, cls: type) -> None:
        with guards.LOCK:
            if cls not in self._guarded:
                self._guarded.add(cls)
                guards.guard(cls)

    def finish(self) -> None:
        self._crew.dismiss()
        INERT.clear()
        self.belongings, self._covered_up_to, self._survey = (
            Belongings(self, self.belongings),
            0,
            None,
        )
        while self._guarded:
            guards.release(self._guarded.pop())

    def _surveyed(self) -> tuple[Any, Survey, list[Namespace]]:
        key = len(self.classes), len(self.spaces)
        if self._survey is None or self._survey[0] != key:
            survey = Survey(type(self.model), self.classes)
            self._survey = key, survey, namespaces_of(survey, self.spaces)
        return self._survey

    def survey(self) -> Survey:
        return self._surveyed()[1]

    def namespaces(self) -> list[Namespace]:
        return self._surveyed()[2]

    def changed_global(self, namespace: Namespace, name: str) -> RunError | None:
        warn_of_change(namespace, name, self.threads)
        return None

    def loose_attributes(self, agent: Agent[Any]) -> dict[str, Any]:
        """Those that can hold objects."""
        return guards.loose_attributes(agent)

    def present(self, low: int = 0) -> Agents:
        """The agents whose attributes a turn can read, with at least all from id `low` on."""
        return self.everyone.between(low, self.next_id)

    # What a turn puts off.

    @property
    def stopping(self) -> bool:
        return self._stopping

    @stopping.setter
    def stopping(self, value: bool) -> None:
        if turn := self.turn():
            turn.stops = value
        else:
            self._stopping = value

    def register(self, cls: type[Agent[Any]]) -> None:
        if self.turn():
            self.check_agent_class(cls)  # the commit registers it, in an order that is fixed
        else:
            super().register(cls)

    def admit(self, agent: Agent[Any], name: str | None) -> None:
        if not (turn := self.turn()):
            return super().admit(agent, name)
        self._guard(type(agent))
        agent._id, agent._name = rules.NEWBORN, name or rules.newborn_name(type(agent))
        agent.model, agent._removed = self.model, False
        agent._stream = agent._home = agent._pos = agent._elsewhere = None
        turn.newborns[agent] = name
        return None

    def newcomers(self, cls: type[Agent[Any]], count: int) -> AgentSet[Any]:
        if not (turn := self.turn()):
            return super().newcomers(cls, count)
        return AgentSet(self, self.fixed_roster([*turn.newborns][len(turn.newborns) - count :]))

    def remove(self, agent: Agent[Any]) -> None:
        if not (turn := self.turn()):
            super().remove(agent)
        elif turn.owns(agent):
            turn.leaving.add(agent)
        elif not agent._removed:
            raise rules.removed_other(turn.agent, agent)

    def log(self, event: Event, agent: Agent[Any] | None) -> None:
        if (turn := self.turn()) and isinstance(event, Event):
            turn.errands.append(partial(Engine.log, self, private_copy(event), agent))
        else:
            super().log(event, agent)

    # An activation.

    def call_each(self, order: Agents, stage: Stage) -> None:
        if stage == "setup":
            if self.is_async:
                return self.bus._overlap_calls(order, stage)  # type: ignore[no-any-return]
            return super().call_each(order, stage)
        self.lottery.begin_activation(self.steps)
        self.edge_writes: dict[Any, Any] = {}
        if order := [agent for agent in order if agent not in self.bus._held]:
            commit.apply(self, self.take_turns(order, stage), stage == TURN)
        return None

    def take_turns(self, order: Agents, stage: Stage, is_in_order: bool = False) -> list[Turn]:
        """Everything up to the commit. The turns come by id."""
        if self.dead_end:
            raise self.dead_end
        turns = [Turn(self, agent) for agent in sorted(order, key=ID)]
        self._streams = [turn.agent._stream and turn.agent._stream._state for turn in turns]
        self.memory, self.failed_id = Memory(self), None
        self.belongings = belongings = Belongings(self, self.belongings)
        is_disturbed = False
        try:
            with self._snapshot(turns, stage):
                try:
                    self._take_all(turns, stage, is_in_order)
                except Exception:
                    if not (fault := belongings.fault()):
                        raise
                    is_disturbed = self.threads > 1 and not (self.is_async or is_in_order)
                else:
                    fault = belongings.fault()
                if fault:
                    self.failed_id = None
                    raise fault
                (handover := Handover(belongings)).settle(turns)
                self.has_shared = handover.has_shared
            self.check(turns)
        except BaseException:
            self.abandon(turns)
            if not is_disturbed or self.dead_end:
                raise
        else:
            return turns
        # One turn failed and another broke a rule. Only their order can tell which counts.
        return self.take_turns(order, stage, True)

    def check(self, turns: list[Turn]) -> None:
        commit.check(self, turns)

    def abandon(self, turns: list[Turn]) -> None:
        """Undo all that the latest turns did."""
        commit.abandon(self, turns)
        self.belongings.undo()
        if owners := self.belongings.with_iterators() & {turn.agent for turn in turns}:
            self.dead_end = rules.cannot_go_on(min(owners, key=ID))
        for turn, state in zip(turns, self._streams, strict=True):
            if state is None:
                turn.agent._stream = None
            else:
                turn.agent._stream._state = state  # type: ignore[union-attr]

    def _cover(self) -> None:
        """Guard every attribute that there is so far."""
        model, cls = self.model, type(self.model)
        for each in (cls, *self.classes):
            self._guard(each)
            guards.mend(each)
        if not self.survey().names.isdisjoint(("vars", "__dict__")):
            guards.watch_dicts(self.classes)
        for each, agents in self.by_class(self.present(self._covered_up_to)).items():
            guards.cover(each, set().union(*map(vars, agents)))
        self._covered_up_to = self.next_id
        guards.cover(
            cls, [name for name, value in vars(model).items() if _needs_guard(name, value)]
        )

    @contextmanager
    def _snapshot(self, turns: list[Turn], stage: Stage) -> Iterator[None]:
        self._cover()
        holders = self.present() if any(map(guards.has_loose, self.classes)) else []
        inboxes = self.bus._inboxes if stage == TURN else {}
        mail = [each for turn in turns for each in inboxes.get(turn.agent, ())] if inboxes else []
        attributes, arrays = vars(self.model), list(arrays_in(self.model))
        attributes["memory"] = self.memory
        self.is_deferring, self.may_activate, self.actor_of_task = True, False, self._actor
        try:
            suspects = arrays if "at" in self.survey().names else []
            with compared(suspects), read_only(arrays) as frozen:
                self.belongings.begin(guards.holdings(self.by_class(holders)), turns, mail, frozen)
                yield
        finally:
            self.belongings.end()
            attributes["memory"] = self.memory.real
            self.is_deferring, self.may_activate, self.actor_of_task = False, True, None

    def _take_all(self, turns: list[Turn], stage: Stage, is_in_order: bool) -> None:
        try:
            if self.is_async:
                self.bus._waiter.finish(self._overlap(turns, stage))
            elif is_in_order:
                self._crew.failure = None
                self._take(turns, stage, 0, 0, len(turns))
            else:
                self._crew.share(len(turns), partial(self._crew.run, self._take, turns, stage))
        except BaseException:
            self.failed_id = next((turn.agent._id for turn in turns if not turn.is_over), None)
            self._crew.interrupt()
            raise

    def _calls(self, turn: Turn, stage: Stage) -> Iterator[Any]:
        if stage == TURN:
            yield from self.bus._calls(turn)
        else:
            turn.hook = stage
            yield call_stage(turn.agent, stage)

    def _blamed(self, error: Exception, turn: Turn) -> Exception:
        if isinstance(error, ValueError) and "read-only" in str(error):  # NumPy's
            error = rules.wrote_array(turn.agent).with_traceback(error.__traceback__)
        if turn.message:
            self.bus._blame(error, turn.message)
        else:
            self.blame(error, turn.agent.name, turn.hook)
        return error

    def _take(self, turns: list[Turn], stage: Stage, thread: int, start: int, stop: int) -> None:
        outer = CURRENT_TURN.get()
        try:
            for turn in turns[start:stop]:
                if self._crew.failure and self._crew.failure[0] < start:
                    break
                CURRENT_TURN.set(turn)
                for result in self._calls(turn, stage):
                    if result is not None:
                        self.bus._waiter.finish(result)
                turn.is_over = True
        except Exception as error:
            failure = self._blamed(error, turn)
        else:
            return
        finally:
            CURRENT_TURN.set(outer)
        raise failure

    async def _overlap(self, turns: list[Turn], stage: Stage) -> None:
        import asyncio

        from hubbub.core.loops import cancel

        loop, waiting, crew = asyncio.get_running_loop(), iter(turns), self._crew
        taking: dict[int, int] = {}  # each task's latest id
        failures: dict[int, BaseException] = {}

        async def take(turn: Turn) -> None:
            CURRENT_TURN.set(turn)
            advance = partial(crew.run, next, self._calls(turn, stage), _END)
            while True:
                if crew.threads == 1:
                    result = advance()
                else:  # so that plain hooks which block overlap too
                    context = contextvars.copy_context()
                    result = await loop.run_in_executor(crew.pool, context.run, advance)
                if result is _END:
                    break
                if hasattr(result, "__await__"):
                    await result
            turn.is_over = True

        async def keep_taking(number: int) -> None:
            for turn in waiting:
                if failures:
                    return
                taking[number] = id = turn.agent._id
                try:
                    await take(turn)
                except BaseException as error:  # asyncio would die of SystemExit
                    is_cut_short = isinstance(error, asyncio.CancelledError) and failures
                    if not is_cut_short or id < min(failures):
                        failures[id] = (
                            self._blamed(error, turn) if isinstance(error, Exception) else error
                        )
                        for other, task in enumerate(tasks):  # a lower id may yet fail too
                            if taking.get(other, -1) > id:
                                task.cancel()
                    return

        count = min(len(turns), self.model.max_concurrency)
        tasks = [asyncio.create_task(keep_taking(number)) for number in range(count)]
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as error:
            failures[-1] = error  # so that no further turn begins
            await cancel(tasks)
        if failures:
            raise failures[min(failures)]


def _needs_guard(name: str, value: Any) -> bool:
    """The model's own arrays are frozen instead."""
    is_frozen = isinstance(value, np.ndarray) and value.dtype != object
    return KINDS[type(value)] is not None and not is_frozen and name not in _NOT_THE_USERS
