"""The part of the event bus that other threads touch: mail from outside a run, and pausing."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

from hubbub.core.engine import Engine
from hubbub.core.errors import UnknownNameError
from hubbub.messaging.events import EndEvent, ResumeEvent
from hubbub.messaging.message import Absent, Message

Mail = Message[Any]


class Doorway(ABC):
    _engine: Engine

    def __init__(self) -> None:
        self._runner: threading.Thread | None = None
        self._door = threading.RLock()  # held to send from outside, and as a run starts or ends
        self._inbound: deque[tuple[Any, ...]] = deque()
        self._outside_id = 0
        self._paused = False
        self._is_held = False  # whether the run has come to rest in a pause
        self._needs_attention = False
        self._woken = threading.Event()

    def __getstate__(self) -> dict[str, Any]:
        """Locks cannot be copied, so a copy of the model gets its own."""
        return vars(self) | {"_door": None, "_woken": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _door=threading.RLock(), _woken=threading.Event())

    def _send_later(self, sender: str, to: Any, content: Any, delay: Any, conversation: Any) -> int:
        with self._door:
            self._outside_id = id = self._outside_id - 1  # apart from the run's own ids
            self._inbound.append((id, sender, to, content, delay, conversation))
        self._alert()
        return id

    def _alert(self) -> None:
        self._needs_attention = True
        self._woken.set()

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._alert()

    def _attend(self) -> None:
        """Take in what came from outside, and wait while paused. Called between deliveries."""
        self._needs_attention = False
        while True:
            self._woken.clear()
            self._take_in()
            if self._paused and any(map(self._lifts_pause, self._all_pending())):
                self._paused = False
            if not self._paused or self._engine.stopping:
                return
            self._is_held = True
            try:
                while not self._woken.wait(0.1):  # in slices, for Ctrl-C
                    pass
            finally:
                self._is_held = False

    def _take_in(self) -> None:
        while self._inbound:
            id, sender, to, content, delay, conversation = self._inbound.popleft()
            source = self._sender_named(sender)
            try:
                self._send(source, to, content, delay, conversation, id)
            except UnknownNameError:  # too late to tell the sender, and no fault of the run
                self._send(source, Absent(str(to)), content, delay, conversation, id)

    def _lifts_pause(self, message: Mail) -> bool:
        """No time passes in a pause, so any ResumeEvent ends it. An end set for later does not."""
        kind, is_due = type(message.content), (message._due or 0) <= self._engine.time
        return message._target is None and (kind is ResumeEvent or (kind is EndEvent and is_due))

    def _end_run(self) -> None:
        with self._door:
            self._runner = None
            self._paused &= not self._engine.stopping
            self._take_in()

    def _rest(self, until: float) -> None:
        """Wait for the wall clock, unless the run is stopped."""
        while (left := until - time.monotonic()) > 0 and not self._engine.stopping:
            time.sleep(min(left, 0.05))

    @abstractmethod
    def _sender_named(self, name: str) -> Any: ...

    @abstractmethod
    def _send(
        self,
        source: Any,
        to: Any,
        content: Any,
        delay: Any,
        conversation: Any,
        id: int | None = None,
    ) -> int: ...

    @abstractmethod
    def _all_pending(self) -> list[Mail]: ...
