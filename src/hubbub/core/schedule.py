"""When agents act, and when what they do takes effect. Each engine has its own schedules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent, all_classes, defines
from hubbub.core.errors import InputError, RunError, suggest
from hubbub.core.protocols import DeferringTurn
from hubbub.core.store import Roster

if TYPE_CHECKING:
    from hubbub.core.engine import Engine
    from hubbub.messaging.events import Event

# What an activation calls: a method by name, a function of the agent, or TURN.
Stage = str | Callable[[Any], object]


class Schedule(ABC):
    shuffle_drawn: int

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self.shuffles = engine.settings.schedule == "random"
        self.first_newborn = 0  # ids from here on were given out in this step
        self.awaiting_setup = 0  # ids from here on have had no setup
        self.may_activate = False

    # A run.

    def prepare(self) -> None:  # noqa: B027
        """Called before each run, once the model's own setup is done."""

    def running(self) -> AbstractContextManager[None]:
        """What a whole run is in."""
        return nullcontext()

    def stepping(self) -> AbstractContextManager[None]:
        """What a run takes its steps in."""
        return nullcontext()

    def finish(self) -> None:  # noqa: B027
        """Called after each run, however it ends."""

    def advance(self, limit: int) -> bool:
        """Take up to `limit` default steps in one go, if this engine can. It records all but the
        last."""
        return False

    def advance_by(self, step: Callable[[], object], limit: int) -> bool:
        """The same for the model's own `step`."""
        return False

    # A step.

    @abstractmethod
    def begin_step(self) -> None: ...

    def check_activation(self, stage: Stage) -> None:
        if not self.may_activate or self.engine.actor is not None or self.engine.actor_of_task:
            raise RunError(
                "activate() works only inside the model's step. To take one step, call run(1)."
            )
        if callable(stage) and not isinstance(stage, type):
            return
        if not isinstance(stage, str):
            raise InputError(
                f'activate takes the name of a method, as in "eat", or a function of an agent, '
                f"not {stage!r}."
            )
        hooks, classes = self.engine.hooks, self.engine.store.classes
        if stage in hooks.stages or not classes:
            return
        # Not only this model's classes: those who have the method may be yet to be born.
        if not any(defines(cls, stage) for cls in all_classes()):
            known = {name for cls in classes for name in dir(cls) if defines(cls, name)}
            cure = suggest(stage, sorted(known - set(dir(Agent))))
            raise InputError(f"No agent has a method {stage!r} to activate. {cure}")
        hooks.watch_stage(stage)

    @abstractmethod
    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        """Call `stage` on those with `low <= id < high`, shuffled or by id.

        Those who were born in this step are left out. A whole turn also goes to any of `among`
        who have mail.
        """

    @abstractmethod
    def set_up_newcomers(self) -> None:
        """Call `setup` on all who have had none, by id, including those added meanwhile."""

    @abstractmethod
    def distribute(self) -> None:
        """Put the mail that is due into inboxes, and have the model handle its own."""

    @abstractmethod
    def open_step(self) -> None:
        """Under "event": release the mail that waited for newborns to be set up."""

    @abstractmethod
    def deliver_before(self, limit: float) -> None:
        """Under "event": deliver all that is due now, or earlier than `limit`."""

    @abstractmethod
    def call_idle(self) -> None: ...

    def finish_hook(self, result: object) -> object:
        """What one of the model's own hooks returned, awaited if it is a coroutine."""
        return self.engine.control.waiter.finish(result)

    # What a simultaneous turn puts off.

    def turn(self) -> DeferringTurn | None:
        """The caller's turn, if what it does has to wait for a commit."""
        return None

    def log(self, event: "Event", agent: Agent | None) -> None:
        (self.engine.ordering or self.engine.recorder).log(event, agent)

    def stop(self) -> None:
        self.engine.clock.stopping = True
        self.engine.control.alert()

    def set_paused(self, paused: bool) -> None:
        self.engine.control.paused = paused
        self.engine.control.alert()


def call_stage(agent: Agent, stage: Stage) -> object:
    return getattr(agent, stage)() if isinstance(stage, str) else stage(agent)
