"""A model's random streams, and which of them a draw uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hubbub.core.agent import Agent
from hubbub.core.control import RUNNING
from hubbub.core.random import Stream, key_for

if TYPE_CHECKING:
    from hubbub.core.engine import Engine


class Streams:
    def __init__(self, engine: "Engine", seed: int) -> None:
        self.engine = engine
        self.agents_key = key_for(seed, "agents")
        self.shuffle_key = key_for(seed, "shuffle")
        self.observers_key = key_for(seed, "observers")
        self.model = Stream(key_for(seed, "model"))
        self.observer: Stream | None = None

    def current(self, owner: Agent | None = None) -> Stream:
        """The stream that a draw uses now, when made through `owner` or else the model."""
        engine = self.engine
        if owner is None and RUNNING.get() is not engine:
            engine.control.refuse_onlooker("draw at random")  # which would change the run's draws
        actor = engine.actor
        if actor is None and engine.ordering:
            engine.ordering.draw()
        if actor is None and engine.actor_of_task:
            actor = engine.actor_of_task()
        if actor is None:
            if owner is None or self.observer:
                return self.observer or self.model
            actor = owner
        return actor._stream or engine.store.open_stream(actor)

    @property
    def is_observing(self) -> bool:
        return self.observer is not None

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Draws made inside change neither the run nor what is observed at another step."""
        self.engine.control.refuse_onlooker("draw the model")
        self.observer = Stream(self.observers_key, self.engine.clock.steps)
        try:
            yield
        finally:
            self.observer = None
