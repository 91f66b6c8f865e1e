"""The Python engine under "simultaneous"."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import CURRENT_TURN, TURN, Engine
from hubbub.core.interpreter import Agents, PythonEngine
from hubbub.core.roster import ID
from hubbub.messaging.copies import CONTAINERS, detached, is_unchanged, private_copy
from hubbub.messaging.events import Event
from hubbub.simultaneous import commit, guards, rules
from hubbub.simultaneous.crew import Crew
from hubbub.simultaneous.lottery import Lottery
from hubbub.simultaneous.shared import Memory, arrays_in, read_only
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.simulation.model import Model

_END = object()


class SimultaneousEngine(PythonEngine):
    containers: guards.Containers

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        super().__init__(model, seed, schedule, threads)
        self.lottery = Lottery(seed)
        self.is_deferring = False
        self._crew = Crew(threads)
        self._guarded: set[type] = set()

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
        while self._guarded:
            guards.release(self._guarded.pop())

    # What a turn puts off.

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

    def call_each(self, order: Agents, stage: str) -> None:
        if stage == "setup":
            if self.is_async:
                return self.bus._overlap_calls(order, stage)  # type: ignore[no-any-return]
            return super().call_each(order, stage)
        self.lottery.begin_activation(self.steps)
        self.edge_writes: dict[Any, Any] = {}
        if order := [agent for agent in order if agent not in self.bus._held]:
            commit.apply(self, *self.take_turns(order, stage), stage == TURN)
        return None

    def take_turns(self, order: Agents, stage: str) -> tuple[list[Turn], Memory]:
        """Everything up to the commit. The turns come by id."""
        turns = [Turn(self, agent) for agent in order]
        for cls in self.classes:
            self._guard(cls)
        memory = Memory(self)
        try:
            with self._snapshot(memory):
                if self.is_async:
                    self.bus._waiter.finish(self._overlap(turns, stage))
                else:
                    self._crew.share(len(turns), partial(self._take, turns, stage))
            turns.sort(key=lambda turn: ID(turn.agent))
            commit.check(self, turns, memory)
        except BaseException:
            commit.abandon(self, turns)
            raise
        return turns, memory

    @contextmanager
    def _snapshot(self, memory: Memory) -> Iterator[None]:
        attributes = vars(self.model)
        lists = {
            name: detached(value)
            for name in self.model._declared.fields
            if isinstance(value := attributes.get(name), CONTAINERS) and not hasattr(value, "flags")
        }
        self.containers, attributes["memory"] = guards.Containers(), memory
        self.is_deferring, self.may_activate, self.actor_of_task = True, False, self._actor
        try:
            with read_only(arrays_in(self.model)):
                yield
            self.containers.check()
        finally:
            del self.containers
            attributes["memory"] = memory.real
            self.is_deferring, self.may_activate, self.actor_of_task = False, True, None
        for name, before in lists.items():
            if not is_unchanged(attributes[name], before):
                raise rules.wrote_model("An agent", name)

    def _calls(self, turn: Turn, stage: str) -> Iterator[Any]:
        if stage == TURN:
            yield from self.bus._calls(turn)
        else:
            turn.hook = stage
            yield getattr(turn.agent, stage)()

    def _blamed(self, error: Exception, turn: Turn) -> Exception:
        if isinstance(error, ValueError) and "read-only" in str(error):  # NumPy's
            error = rules.wrote_array(turn.agent).with_traceback(error.__traceback__)
        if turn.message:
            self.bus._blame(error, turn.message)
        else:
            self.blame(error, turn.agent.name, turn.hook)
        return error

    def _take(self, turns: list[Turn], stage: str, thread: int, start: int, stop: int) -> None:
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

    async def _overlap(self, turns: list[Turn], stage: str) -> None:
        import asyncio

        loop, waiting = asyncio.get_running_loop(), iter(turns)

        async def take(turn: Turn) -> None:
            CURRENT_TURN.set(turn)
            advance = partial(next, self._calls(turn, stage), _END)
            while True:
                if self._crew.threads == 1:
                    result = advance()
                else:  # so that plain hooks which block overlap too
                    context = contextvars.copy_context()
                    result = await loop.run_in_executor(self._crew.pool, context.run, advance)
                if result is _END:
                    break
                if hasattr(result, "__await__"):
                    await result
            turn.is_over = True

        async def keep_taking() -> tuple[int, BaseException] | None:
            for turn in waiting:
                try:
                    await take(turn)
                except Exception as error:
                    return turn.agent._id, self._blamed(error, turn)
                except BaseException as error:  # asyncio would die of SystemExit
                    return turn.agent._id, error
            return None

        count = min(len(turns), self.model.max_concurrency)
        tasks = [asyncio.create_task(keep_taking()) for _ in range(count)]
        try:
            for finished in asyncio.as_completed(tasks):
                if await finished:
                    failures = [task.result() for task in tasks if task.done()]
                    raise min(filter(None, failures), key=lambda failure: failure[0])[1]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
