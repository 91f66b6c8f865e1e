"""What runs in each further process: one worker, whose methods the driver calls."""

import pickle
import pkgutil
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hubbub.core.machine import machine
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import ASKS, BORN, DONE, FAILED
from hubbub.distributed.wire import Wire

RESUME = "resume"
Send = Callable[[bytes], None]


def flush_output() -> None:
    """So that what two processes print comes in order."""
    with suppress(AttributeError, OSError, ValueError):  # there is none, or a model has replaced it
        sys.stdout.flush()


class Host:
    survives: tuple[type[BaseException], ...] = (BaseException,)  # it replies with these errors

    address = "127.0.0.1"  # at which the other workers of the run can reach this one

    def __init__(
        self, receive: Callable[[], bytes], send: Send, send_notice: Send | None = None
    ) -> None:
        self._receive, self._send, self._send_notice = receive, send, send_notice
        self.catalog = Catalog()
        self._worker: object = None

    def serve(self) -> Any:
        """Answer requests, until one is to resume."""
        while True:
            method, arguments = pickle.loads(self._receive())
            if method == RESUME:
                return arguments[0]
            try:
                if method == "become":
                    self._worker = pkgutil.resolve_name(arguments[0])(self, *arguments[1:])
                    reply: tuple[str, object] = BORN, (socket.gethostname(), machine())
                else:
                    reply = DONE, getattr(self._worker, method)(*arguments)
            except self.survives as error:
                reply = FAILED, Wire(self.catalog).pack_error(error)
            flush_output()
            self._send(pickle.dumps(reply))

    def ask(self, question: object) -> Any:
        """Put a question to the driver in the middle of a request. Others are served meanwhile."""
        self._send(pickle.dumps((ASKS, question)))
        return self.serve()

    def notify(self, kind: str, value: object) -> None:
        """Send what is no reply, from any thread. Only the local transport can carry it."""
        assert self._send_notice
        self._send_notice(pickle.dumps((kind, value)))
