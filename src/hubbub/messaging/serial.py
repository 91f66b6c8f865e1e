"""Warns when slow async turns wait one after the other, only because of the schedule."""

import warnings

from hubbub.core.engine import Engine
from hubbub.core.identity import id_of

SLOW_SECONDS = 0.005  # of waiting, in one call
LOST_SECONDS = 0.25


class SerialWaits:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._lost, self._has_warned = engine, 0.0, False
        self._latest = -1, -1, 0.0  # the step and the agent of the last slow call, and its wait

    def __call__(self, seconds: float) -> None:
        """An async call has waited so long."""
        engine = self._engine
        if seconds < SLOW_SECONDS or engine.actor is None or self._has_warned:
            return
        step, id, before = self._latest
        self._latest = engine.clock.steps, id_of(engine.actor), seconds
        if step == engine.clock.steps and id != id_of(engine.actor):
            self._lost += min(seconds, before)
        if self._lost > LOST_SECONDS and engine.model.max_concurrency > 1:
            self._has_warned = True
            warnings.warn(
                f"The agents of {type(engine.model).__name__} wait for the outside one at a time, "
                f"because the schedule is {engine.settings.schedule!r}. Their waits would overlap "
                'with schedule="simultaneous" or "event". If each has to see what the one before '
                "it did, set max_concurrency = 1 in the model's class to say so.",
                stacklevel=1,
            )
