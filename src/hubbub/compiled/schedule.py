"""The compiled engine's schedule: it calls the machine code that takes turns and delivers mail.

Where `engine.links` is false, engine="auto" has made this the Python engine's schedule, which
then gets the same call.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from hubbub.compiled.memory import in_world
from hubbub.compiled.native import events, mail, turns
from hubbub.compiled.proxies import Proxy
from hubbub.compiled.rosters import address_of_roster
from hubbub.core.agent import TURN, Agent
from hubbub.core.identity import is_removed
from hubbub.core.python_store import collecting_seldom
from hubbub.core.schedule import Schedule, Stage
from hubbub.core.store import ALL_IDS, Roster
from hubbub.core.types import INT_MAX
from hubbub.messaging.events import Event

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Span = tuple[int, int, int, int]  # for a kernel: the World, a roster, and a range of ids in it


class NativeSchedule(Schedule):
    engine: "CompiledEngine"
    first_newborn, awaiting_setup = in_world("first_newborn"), in_world("awaiting_setup")
    shuffle_drawn = in_world("shuffle_drawn")

    def __init__(self, engine: "CompiledEngine") -> None:
        self.memory, self.world, self.linker = engine.memory, engine.world, engine.linker
        self.store, self.queue = engine.store, engine.queue
        super().__init__(engine)
        self.world.shuffles = self.shuffles

    def as_shown(self, agent: Proxy, value: object) -> object:
        """An attribute as the turn under way is to see it."""
        return value

    def is_in_lane(self) -> bool:
        """Whether a simultaneous turn has called the Python code that is running."""
        return False

    def prepare(self) -> None:
        if self.engine.links("setup"):
            object.__setattr__(self.engine.model, "engine", "compiled")  # if it was "auto"
            self.world.traces = bool(self.queue.listeners)
            self.linker.prepare()

    def running(self) -> AbstractContextManager[None]:
        return collecting_seldom()  # machine code makes objects so fast that it would take a third

    def stepping(self) -> AbstractContextManager[None]:
        return self.engine.access.watch.stepping()

    def log(self, event: Event, agent: Agent | None) -> None:
        self.engine.refuse_in_turn("log", unless_marked=True)
        if self.engine.actor_of_task:  # what compiled code has logged comes first
            self.linker.drain_logs()
        super().log(event, agent)

    def begin_step(self) -> None:
        if self.store.proxies or self.engine.objects_in_use:
            self.store.sweep_proxies()
        with self.memory.lock:
            turns.begin_step(self.memory.w)

    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        if not self.engine.links(stage):
            return self.activate(roster, low, high, stage, among, shuffles)
        who = self.memory.w, address_of_roster(roster), low, high
        self._activate(who, stage, address_of_roster(among), shuffles)

    def _activate(self, who: Span, stage: Stage, among: int, shuffles: bool) -> None:
        if (number := self.stage_number(stage)) is not None:
            return self.linker.call(stage, turns.activate, *who, number, among, shuffles)
        with self.memory.lock:
            count = turns.line_up(*who, -1, among, shuffles)
        self._activate_as_python(stage, count)

    def stage_number(self, stage: Stage) -> int | None:
        """None for a function that stays Python."""
        if isinstance(stage, str):
            return self.linker.stage_number(stage)
        return self.engine.code.stage_of(stage)

    def _activate_as_python(self, function: Stage, count: int) -> None:
        assert callable(function)
        try:
            for agent in self.store.objects(self.memory.own["order"].words[:count]):
                if not is_removed(agent):
                    self.engine.actor = agent
                    self.finish_hook(function(agent))
        except BaseException as error:
            self.engine.blame(error, agent.name, function)
            raise
        finally:
            self.engine.actor = None

    def set_up_newcomers(self) -> None:
        if not self.engine.hooks.anyone_sets_up:
            self.world.awaiting_setup = self.world.next_id
        elif self.awaiting_setup < self.store.next_id:
            if not self.engine.links("setup"):
                return self.set_up_newcomers()
            self.linker.stage_number("setup")
            self.linker.call("setup", turns.set_up_newcomers, self.memory.w, self._roster("setup"))

    def advance(self, limit: int) -> bool:
        if not self.engine.links(TURN):
            return False
        needs_python = self.queue.listeners or self.world.for_model or self.world.strays
        if self.engine.is_event or needs_python:
            return False
        self.store.sweep_proxies()
        self.linker.stage_number(TURN)
        steppers, newcomers = self._roster(TURN), self._roster("setup")
        kernel = turns.advance_with_mail if self.queue.in_use else turns.advance
        with self.engine.code.between_steps(limit) as limit:
            self.linker.call(TURN, kernel, self.memory.w, steppers, newcomers, limit)
        return True

    def advance_by(self, step: Callable[[], object], limit: int) -> bool:
        if limit < 2 or self.engine.is_event or self.queue.in_use or self.queue.listeners:
            return False
        self.store.sweep_proxies()
        return self.engine.code.advance_by(step, self._roster("setup"), limit)

    def _roster(self, stage: str) -> int:
        """The address of the roster of those who have a method."""
        return self.store.native_roster(Agent, stage).address

    # Mail.

    def distribute(self) -> None:
        with self.memory.lock:
            mail.distribute(self.memory.w)
        self.queue.serve_model()

    def open_step(self) -> None:
        if not self.engine.links("setup"):
            return self.open_step()
        self.queue.open()
        with self.memory.lock:
            events.open_step(self.memory.w)

    def deliver_before(self, limit: float) -> None:
        engine, queue = self.engine, self.queue
        if not engine.links("setup"):
            return self.deliver_before(limit)
        arguments = self.memory.w, float(limit), min(engine.model.cascade_limit, INT_MAX)
        self.world.cascade, outcome = -1, events.FOR_MODEL
        with engine.pinned():
            while outcome == events.FOR_MODEL:
                if engine.control.needs_attention:
                    engine.control.attend()
                self.linker.stage_number("setup")
                outcome = self.linker.call("", events.deliver_before, *arguments)
                queue.serve_model()
        if outcome == events.RUNAWAY:
            raise queue.runaway(map(queue.message, queue.records("arrived")[-100:]))

    def call_idle(self) -> None:
        if not self.engine.links("setup"):
            return self.call_idle()
        idlers = self.store.native_roster(Agent, "idle")
        if idlers.rank(ALL_IDS):
            who = self.memory.w, idlers.address, 0, ALL_IDS, self.linker.stage_number("<idle>"), 0
            self.linker.call("idle", turns.activate, *who, self.shuffles)
