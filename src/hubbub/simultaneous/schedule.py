"""The Python engine under "simultaneous"."""

import contextvars
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import numpy as np

from hubbub.core.agent import TURN, Agent
from hubbub.core.engine import Engine
from hubbub.core.errors import RunError
from hubbub.core.identity import disown, drawn_state, id_of, set_stream, stream_of
from hubbub.core.protocols import CURRENT_TURN
from hubbub.core.python_store import Agents, PythonStore
from hubbub.core.random import Stream, set_state
from hubbub.core.schedule import Stage, call_stage
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import Event
from hubbub.messaging.perception import perceived
from hubbub.messaging.python_schedule import PythonSchedule
from hubbub.simultaneous import actions, guards, rules
from hubbub.simultaneous.kinds import INERT, KINDS
from hubbub.simultaneous.lottery import Lottery
from hubbub.simultaneous.namespaces import Namespace, Survey, namespaces_of, warn_of_change
from hubbub.simultaneous.ownership import Ownership
from hubbub.simultaneous.python_commit import PythonCommit
from hubbub.simultaneous.queue import SimultaneousQueue
from hubbub.simultaneous.shared import TurnMemory, arrays_in, compared, read_only
from hubbub.simultaneous.thread_pool import ThreadPool
from hubbub.simultaneous.transfer import Transfer
from hubbub.simultaneous.turn import Turn

_END = object()
_NOT_THE_USERS = ("memory", "record")


class SimultaneousSchedule(PythonSchedule):
    queue: SimultaneousQueue
    memory: TurnMemory
    is_partition = False  # one of several, whose driver checks the turns of all
    commit_class = PythonCommit
    loose_attributes = staticmethod(guards.loose_attributes)

    def __init__(self, engine: Engine, store: PythonStore, queue: SimultaneousQueue) -> None:
        super().__init__(engine, store, queue)
        self.model, self.threads = engine.model, engine.settings.threads
        self.lottery = Lottery(engine.settings.seed)
        self.ownership = Ownership(self, None)
        self.failed_id: int | None = None  # of the turn whose error the last activation raised
        self.dead_end: RunError | None = None  # why no further activation can be taken
        self.has_shared = False  # whether it gave an object a second holder
        self._pool = ThreadPool(self.threads)
        self._guarded: set[type] = set()
        self._covered_up_to = 0  # the attributes of agents with lower ids have their guards
        self._survey: tuple[object, Survey, list[Namespace]] | None = None

    def turn(self) -> Turn | None:
        turn = CURRENT_TURN.get()
        return turn if type(turn) is Turn and turn.context is self and not turn.is_over else None

    def _actor(self) -> Agent | None:
        turn = self.turn()
        return turn.agent if turn else None

    def guard(self, cls: type) -> None:
        with guards.LOCK:
            if cls not in self._guarded:
                self._guarded.add(cls)
                guards.guard(cls)

    def finish(self) -> None:
        self._pool.shut_down()
        INERT.clear()
        self.ownership = Ownership(self, self.ownership)
        self._covered_up_to, self._survey = 0, None
        while self._guarded:
            guards.release(self._guarded.pop())

    def _surveyed(self) -> tuple[object, Survey, list[Namespace]]:
        key = len(self.store.classes), len(self.engine.spaces)
        if self._survey is None or self._survey[0] != key:
            survey = Survey(type(self.model), self.store.classes)
            self._survey = key, survey, namespaces_of(survey, self.engine.spaces)
        return self._survey

    def survey(self) -> Survey:
        return self._surveyed()[1]

    def namespaces(self) -> list[Namespace]:
        return self._surveyed()[2]

    def changed_global(self, namespace: Namespace, name: str) -> RunError | None:
        if self.is_partition:
            return rules.changed_shared(name, None)  # each process has its own
        warn_of_change(namespace, name, self.threads)
        return None

    # What a turn puts off.

    def stop(self) -> None:
        if turn := self.turn():
            turn.stops = True
        else:
            super().stop()

    def set_paused(self, paused: bool) -> None:
        if turn := self.turn():
            turn.pauses = paused
        else:
            super().set_paused(paused)

    def log(self, event: Event, agent: Agent | None) -> None:
        if (turn := self.turn()) and isinstance(event, Event):
            turn.actions.append(partial(actions.log, self.model, private_copy(event), agent))
        else:
            super().log(event, agent)

    # An activation.

    def call_each(self, order: Agents, stage: Stage) -> None:
        if stage == "setup":
            if self.engine.hooks.is_async:
                return self.overlap_calls(order, stage)
            return super().call_each(order, stage)
        self.lottery.begin_activation(self.engine.clock.steps)
        self.edge_writes: actions.EdgeWrites = {}
        if order := [agent for agent in order if agent not in self.queue.held]:
            self.take_turns(order, stage).apply()
        return None

    def take_turns(self, order: Agents, stage: Stage, is_in_order: bool = False) -> PythonCommit:
        """Everything up to the commit, whose turns come by id."""
        if self.dead_end:
            raise self.dead_end
        turns = [Turn(self, agent) for agent in sorted(order, key=id_of)]
        self._streams = [drawn_state(turn.agent) for turn in turns]
        self.memory, self.failed_id = TurnMemory(self), None
        self.ownership = ownership = Ownership(self, self.ownership)
        is_disturbed = False
        try:
            with self._isolated(turns, stage):
                try:
                    self._take_all(turns, stage, is_in_order)
                except Exception:
                    if not (fault := ownership.fault()):
                        raise
                    is_ordered = self.engine.hooks.is_async or is_in_order
                    is_disturbed = self.threads > 1 and not is_ordered
                else:
                    fault = ownership.fault()
                if fault:
                    self.failed_id = None
                    raise fault
                (transfer := Transfer(ownership)).settle(turns)
                self.has_shared = transfer.has_shared
            commit = self.commit_class(self, turns, stage == TURN)
            commit.check()
        except BaseException:
            self.abandon(turns)
            if not is_disturbed or self.dead_end:
                raise
        else:
            return commit
        # One turn failed and another broke a rule. Only their order can tell which counts.
        return self.take_turns(order, stage, True)

    def abandon(self, turns: list[Turn]) -> None:
        """Undo all that the latest turns did."""
        self.engine.forget_empties()
        for turn in turns:
            turn.is_over = True
            turn.fields.clear()
            self.queue.held.pop(turn.agent, None)  # its mail is still in its inbox
            for newborn in turn.newborns:
                disown(newborn)
            turn.newborns.clear()
        self.ownership.undo()
        if owners := self.ownership.with_iterators() & {turn.agent for turn in turns}:
            self.dead_end = rules.cannot_go_on(min(owners, key=id_of))
        for turn, state in zip(turns, self._streams, strict=True):
            if state is None:
                set_stream(turn.agent, None)
            else:
                set_state(cast(Stream, stream_of(turn.agent)), state)

    def _cover(self) -> None:
        """Guard every attribute that there is so far."""
        model, cls = self.model, type(self.model)
        for each in (cls, *self.store.classes):
            self.guard(each)
            guards.mend(each)
        if not self.survey().names.isdisjoint(("vars", "__dict__")):
            guards.watch_dicts(self.store.classes)
        for each, agents in self.store.by_class(self.store.present(self._covered_up_to)).items():
            guards.cover(each, set().union(*map(vars, agents)))
        self._covered_up_to = self.store.next_id
        guards.cover(cls, [name for name, each in vars(model).items() if _needs_guard(name, each)])

    @contextmanager
    def _isolated(self, turns: list[Turn], stage: Stage) -> Iterator[None]:
        """Within this, no turn sees what another does."""
        self._cover()
        holders = self.store.present() if any(map(guards.has_loose, self.store.classes)) else []
        inboxes = self.queue.inboxes if stage == TURN else {}
        mail = [each for turn in turns for each in inboxes.get(turn.agent, ())] if inboxes else []
        attributes, arrays = vars(self.model), list(arrays_in(self.model))
        attributes["memory"] = self.memory
        self.queue.is_deferring, self.may_activate = True, False
        self.engine.actor_of_task = self._actor
        try:
            suspects = arrays if "at" in self.survey().names else []
            with compared(suspects), read_only(arrays) as frozen:
                by_class = self.store.by_class(holders)
                self.ownership.begin(guards.holdings(by_class), turns, mail, frozen)
                yield
        finally:
            self.ownership.end()
            attributes["memory"] = self.memory.real
            self.queue.is_deferring, self.may_activate = False, True
            self.engine.actor_of_task = None

    def _take_all(self, turns: list[Turn], stage: Stage, is_in_order: bool) -> None:
        try:
            if self.engine.hooks.is_async:
                self.engine.control.waiter.finish(self._overlap(turns, stage))
            elif is_in_order:
                self._pool.failure = None
                self._take(turns, stage, 0, 0, len(turns))
            else:
                self._pool.share(len(turns), partial(self._pool.run, self._take, turns, stage))
        except BaseException:
            self.failed_id = next((id_of(turn.agent) for turn in turns if not turn.is_over), None)
            self._pool.interrupt()
            raise

    def _calls(self, turn: Turn, stage: Stage) -> Iterator[object]:
        """Take a turn, yielding what each call returns so that it can be awaited."""
        if stage != TURN:
            turn.hook = stage
            yield call_stage(turn.agent, stage)
            return
        queue, agent, cls = self.queue, turn.agent, type(turn.agent)
        sees, idles, steps, _ = queue.plans.get(cls) or queue.plan(cls)
        if sees:
            turn.hook = "see"
            yield agent.see(perceived(agent))
        if agent in queue.inboxes:
            unread = deque(queue.inboxes[agent])
            while unread:
                turn.message = message = unread.popleft()
                if agent in turn.leaving:
                    turn.unhandled.append(message)
                elif agent in queue.held:
                    unread.extendleft(reversed(queue.hold(message)))
                else:
                    if method := queue.begin(message):
                        yield method(message)
                    self.obey(message)
            turn.message = None
        elif idles and agent not in turn.leaving:
            turn.hook = "idle"
            yield agent.idle()
        if steps and agent not in turn.leaving and agent not in queue.held:
            turn.hook = "step"
            yield agent.step()

    def _blamed(self, error: BaseException, turn: Turn) -> BaseException:
        if not isinstance(error, Exception):
            return error
        if isinstance(error, ValueError) and "read-only" in str(error):  # NumPy's
            error = rules.wrote_array(turn.agent).with_traceback(error.__traceback__)
        if turn.message:
            self.queue.blame(error, turn.message)
        else:
            self.engine.blame(error, turn.agent.name, turn.hook)
        return error

    def _take(self, turns: list[Turn], stage: Stage, thread: int, start: int, stop: int) -> None:
        outer = CURRENT_TURN.get()
        try:
            for turn in turns[start:stop]:
                if self._pool.failure and self._pool.failure[0] < start:
                    break
                CURRENT_TURN.set(turn)
                for result in self._calls(turn, stage):
                    if result is not None:
                        self.engine.control.waiter.finish(result)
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

        loop, waiting = asyncio.get_running_loop(), iter(turns)
        taking: dict[int, int] = {}  # each task's latest id
        failures: dict[int, BaseException] = {}

        async def take(turn: Turn) -> None:
            CURRENT_TURN.set(turn)
            advance = partial(self._pool.run, next, self._calls(turn, stage), _END)
            while True:
                if self._pool.threads == 1:
                    result = advance()
                else:  # so that plain hooks which block overlap too
                    context = contextvars.copy_context()
                    result = await loop.run_in_executor(self._pool.executor, context.run, advance)
                if result is _END:
                    break
                if hasattr(result, "__await__"):
                    await result
            turn.is_over = True

        async def keep_taking(number: int) -> None:
            for turn in waiting:
                if failures:
                    return
                taking[number] = id = id_of(turn.agent)
                try:
                    await take(turn)
                except BaseException as error:  # asyncio would die of SystemExit
                    is_cut_short = isinstance(error, asyncio.CancelledError) and failures
                    if not is_cut_short or id < min(failures):
                        failures[id] = self._blamed(error, turn)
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


def _needs_guard(name: str, value: object) -> bool:
    """The model's own arrays are frozen instead."""
    is_frozen = isinstance(value, np.ndarray) and value.dtype != object
    return KINDS[type(value)] is not None and not is_frozen and name not in _NOT_THE_USERS
