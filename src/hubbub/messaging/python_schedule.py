"""The Python engine's schedule: activations, turns, and the deliveries that are part of them."""

from collections.abc import Iterator
from contextlib import nullcontext
from operator import methodcaller
from typing import cast

from hubbub.core.agent import TURN, Agent
from hubbub.core.engine import Engine
from hubbub.core.identity import id_of, is_removed
from hubbub.core.python_store import Agents, PythonStore, collecting_seldom
from hubbub.core.random import Shuffler
from hubbub.core.schedule import Schedule, Stage
from hubbub.core.store import Roster
from hubbub.messaging.events import DATA_REQUESTS, EndEvent, PauseEvent
from hubbub.messaging.message import Mail
from hubbub.messaging.perception import perceived
from hubbub.messaging.python_queue import SPECIAL, Handlers, PythonQueue
from hubbub.messaging.serial import SerialWaits


class PythonSchedule(Schedule):
    def __init__(self, engine: Engine, store: PythonStore, queue: PythonQueue) -> None:
        super().__init__(engine)
        self.store, self.queue = store, queue
        self._shuffler = Shuffler(engine.streams.shuffle_key)
        self._failed_id = -1
        self.had_mail: set[Agent] = set()
        self._cascade: int | None = None  # the messages since the first ones of this instant
        self.endless: set[str] = set()  # the labels of branches that no round waits for again

    def _between(self, stage: str, low: int, high: int) -> Agents:
        return cast(Agents, self.store.roster(Agent, stage).between(low, high))

    def begin_step(self) -> None:
        clock = self.engine.clock
        clock.steps += 1
        clock.time = float(clock.steps)
        self.first_newborn = self.store.next_id
        self.store.forget_departed()

    @property
    def shuffle_drawn(self) -> int:
        return self._shuffler.drawn

    @shuffle_drawn.setter
    def shuffle_drawn(self, drawn: int) -> None:
        self._shuffler = Shuffler(self.engine.streams.shuffle_key, drawn)

    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        queue, high = self.queue, min(high, self.first_newborn)
        order = cast(Agents, roster.between(low, high))
        if stage == TURN and queue.inboxes:
            readers = self.store.living_among(queue.inboxes, low, high)
            if among is not self.store.everyone:
                readers = [each for each in readers if among.between(id_of(each), id_of(each) + 1)]
            order = sorted({*order, *readers} if order else readers, key=id_of)
        if shuffles:
            self._shuffler.shuffle(order)
        self.call_each(order, stage)

    def call_each(self, order: Agents, stage: Stage) -> None:
        queue = self.queue
        if queue.held and stage != TURN and stage != "setup":
            order = [agent for agent in order if agent not in queue.held]
        if self.engine.hooks.is_async and self.engine.is_event:
            self.overlap_calls([agent for agent in order if agent not in queue.held], stage)
            return
        if self.engine.hooks.is_async and not (waiter := self.engine.control.waiter).note_wait:
            waiter.note_wait = SerialWaits(self.engine)
        if stage != TURN:
            self.call_stage(order, stage)
        elif self.engine.hooks.has_rich_turns or queue.in_use:
            self._take_turns(order)
        else:
            self.call_stage(order, "step")

    def set_up_newcomers(self) -> None:
        if not self.engine.hooks.anyone_sets_up:
            self.awaiting_setup = self.store.next_id
        while self.awaiting_setup < self.store.next_id:
            newcomers, self.awaiting_setup = self.newcomers(low := self.awaiting_setup)
            try:
                with collecting_seldom() if len(newcomers) > 1000 else nullcontext():
                    self.call_each(newcomers, "setup")
            except BaseException:
                self.awaiting_setup = max(self._failed_id, low) + 1
                raise

    def newcomers(self, low: int) -> tuple[Agents, int]:
        """The next to be set up, and the id below which that leaves none."""
        return self._between("setup", low, self.store.next_id), self.store.next_id

    def call_stage(self, order: Agents, stage: Stage) -> None:
        engine, is_step = self.engine, stage == "step"
        call = methodcaller(stage) if isinstance(stage, str) else stage
        try:
            for agent in order:
                if not agent._removed:
                    engine.actor = agent
                    if (result := agent.step() if is_step else call(agent)) is not None:
                        engine.control.waiter.finish(result)
        except BaseException as error:
            self._failed_id = id_of(agent)
            engine.blame(error, agent.name, stage)
            raise
        finally:
            engine.actor = None

    # Mail under "sequential" and "random".

    def distribute(self) -> None:
        queue = self.queue
        inboxes, for_model = queue.inboxes, []
        if inboxes or queue.held:
            queue.drop_orphans()
        for message in queue.gather():
            target = message._target
            if target in inboxes:
                inboxes[target].append(message)
            elif target is None:
                for_model.append(message)
            elif target._removed:
                queue.give_up(message)
            elif queue.held and target in queue.held:
                if released := queue.hold(message):
                    inboxes[target] = released
            else:
                inboxes[target] = [message]
        queue.batch += reversed(for_model)
        while queue.batch:
            queue.hand_to_model(queue.batch.pop())

    def _take_turns(self, order: Agents) -> None:
        engine, queue, control = self.engine, self.queue, self.engine.control
        inboxes, plans, finish = queue.inboxes, queue.plans, control.waiter.finish
        hook, held, is_event = "", queue.held, engine.is_event
        try:
            for agent in order:
                if control.needs_attention:
                    engine.actor = None
                    control.attend()
                if agent._removed or (held and agent in held):
                    continue
                engine.actor = agent
                sees, idles, steps, handlers = plans.get(type(agent)) or queue.plan(type(agent))
                if sees:
                    hook = "see"
                    finish(agent.see(perceived(agent)))
                if agent in inboxes:
                    hook = ""
                    self._read_inbox(agent, handlers)
                elif idles and not (is_event or agent._removed):
                    hook = "idle"
                    finish(agent.idle())
                if steps and not (agent._removed or (held and agent in held)):
                    hook = "step"
                    finish(agent.step())
        except BaseException as error:
            if hook:
                engine.blame(error, agent.name, hook)
            raise
        finally:
            engine.actor = queue.parent = None

    def _read_inbox(self, agent: Agent, handlers: Handlers) -> None:
        queue = self.queue
        mail = iter(queue.inboxes[agent])
        queue.reading = mail
        try:
            for message in mail:
                content = message.content
                handler = handlers.get(content if type(content) is str else type(content))
                queue.parent = message.id
                if handler is None or agent._removed:
                    self._handle_slowly(message, handlers)
                    if agent in queue.held:
                        mail = self._hold_all(mail)
                        break
                else:
                    queue.handled += 1
                    if (result := handler(agent, message)) is not None:
                        self.engine.control.waiter.finish(result)
        except Exception as error:
            queue.blame(error, message)
            raise
        finally:
            queue.parent = queue.reading = None
            if rest := list(mail):  # after a failure, or a pause that was lifted at once
                queue.inboxes[agent] = rest
            else:
                del queue.inboxes[agent]
        if rest:
            self._read_inbox(agent, handlers)

    def _hold_all(self, mail: Iterator[Mail]) -> Iterator[Mail]:
        for message in mail:
            if released := self.queue.hold(message):
                return iter([*released, *mail])
        return mail

    def _handle_slowly(self, message: Mail, handlers: Handlers) -> None:
        """Handle any message for an agent, and note its handler if that is all there is to do."""
        agent, content = message._target, message.content
        if is_removed(agent):
            return self.queue.give_up(message)
        if method := self.queue.begin(message):
            key = content if type(content) is str else type(content)
            is_simple = key not in SPECIAL and (key is content or not isinstance(content, str))
            if is_simple and len(handlers) < 256 and hasattr(method, "__func__"):
                handlers[key] = method.__func__
            self.engine.control.waiter.finish(method(message))
        return self.obey(message)

    def obey(self, message: Mail) -> None:
        """Act on a control event that an agent has heard."""
        kind = type(message.content)
        if kind is PauseEvent:
            self.queue.held.setdefault(message._target, [])
        elif kind is EndEvent and message._group is None:
            message._target.remove()

    # Mail under "event".

    def open_step(self) -> None:
        self.had_mail.clear()
        self.queue.sweep_later()
        self.queue.drop_orphans()
        self.queue.batch += reversed(self.queue.for_newborns)
        self.queue.for_newborns = []

    def next_batch(self, limit: float) -> bool:
        """Fill the queue's batch with what is due next, and move the time on if need be."""
        engine = self.engine
        if not self.queue.outbox and (due := self.queue.next_time()) > engine.clock.time:
            if due >= limit:
                return False
            engine.clock.time, self._cascade = due, None
        self.queue.batch = self.queue.gather()[::-1]
        self._cascade = 0 if self._cascade is None else self._cascade + len(self.queue.batch)
        if self._cascade > self.engine.model.cascade_limit:
            raise self.queue.runaway(self.queue.batch)
        return True

    def is_for_now(self, message: Mail) -> bool:
        """Whether a message can be handled. If not, it is put where it belongs."""
        target = message._target
        if message._due is None:
            return False
        if target is None:
            return True
        if target._removed:
            self.queue.give_up(message)
        elif target._id >= self.first_newborn:
            self.queue.for_newborns.append(message)
        elif target in self.queue.held and type(message.content) not in DATA_REQUESTS:
            self.queue.batch += reversed(self.queue.hold(message))
        else:
            if type(message.content) not in DATA_REQUESTS:
                self.had_mail.add(target)
            return True
        return False

    def deliver_before(self, limit: float) -> None:
        queue, control = self.queue, self.engine.control
        engine, self._cascade = self.engine, None
        if engine.hooks.is_async:
            from hubbub.messaging.overlap import Overlap

            return Overlap(self).deliver_before(limit)
        try:
            while queue.batch or self.next_batch(limit):
                if control.needs_attention:
                    engine.actor = None
                    control.attend()
                if not (queue.batch and self.is_for_now(message := queue.batch.pop())):
                    continue
                engine.actor = agent = message._target
                if agent is None:
                    queue.hand_to_model(message)
                    continue
                queue.parent, content = message.id, message.content
                handlers = (queue.plans.get(type(agent)) or queue.plan(type(agent)))[3]
                try:
                    if handler := handlers.get(content if type(content) is str else type(content)):
                        queue.handled += 1
                        if (result := handler(agent, message)) is not None:
                            control.waiter.finish(result)
                    else:
                        self._handle_slowly(message, handlers)
                except Exception as error:
                    queue.blame(error, message)
                    raise
        finally:
            engine.actor = queue.parent = None
        return None

    def call_idle(self) -> None:
        idlers = self._between("idle", 0, self.first_newborn)
        self.call_each([each for each in idlers if each not in self.had_mail], "idle")

    def finish_hook(self, result: object) -> object:
        if not (self.engine.is_event and hasattr(result, "__await__")):
            return self.engine.control.waiter.finish(result)
        from hubbub.messaging.gatherings import Gatherings

        return Gatherings(self).finish(result)

    def overlap_calls(self, order: list[Agent], stage: Stage) -> None:
        from hubbub.messaging.overlap import Overlap

        self._cascade = None
        Overlap(self).call_each(order, stage)
