"""What runs in each further process: one worker, whose methods the driver calls."""

import pickle
import pkgutil
import socket
import sys
from collections.abc import Callable
from typing import Any

from hubbub.core.machine import machine
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import ASKS, BORN, DONE, FAILED
from hubbub.distributed.wire import Wire

RESUME = "resume"


def introduction() -> tuple[str, dict[str, str]]:
    return socket.gethostname(), machine()


class Host:
    def __init__(self, receive: Callable[[], bytes], send: Callable[[bytes], None]) -> None:
        self._receive, self._send = receive, send
        self.catalog = Catalog()
        self._worker: Any = None

    def serve(self) -> Any:
        """Answer requests, until one is to resume."""
        while True:
            method, arguments = pickle.loads(self._receive())
            if method == RESUME:
                return arguments[0]
            try:
                if method == "become":
                    self._worker = pkgutil.resolve_name(arguments[0])(self, *arguments[1:])
                    reply: tuple[str, Any] = BORN, introduction()
                else:
                    reply = DONE, getattr(self._worker, method)(*arguments)
            except BaseException as error:
                reply = FAILED, Wire(self.catalog).pack_error(error)
            sys.stdout.flush()
            self._send(pickle.dumps(reply))

    def ask(self, question: Any) -> Any:
        """Put a question to the driver in the middle of a request. Others are served meanwhile."""
        self._send(pickle.dumps((ASKS, question)))
        return self.serve()
