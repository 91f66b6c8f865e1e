"""The server's hold on the process of one run. Only `end_all` makes its caller wait."""

import json
import os
import pickle
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from hubbub.distributed import children, sockets
from hubbub.view.live import worker

_START = (
    "import json, sys; port, sys.path[:], sys.argv[:] = json.loads(sys.argv[1]); "
    f"from {worker.__name__} import main; main(port)"
)


class RunProcess:
    """`hear` is called on another thread with each piece of news, and lastly with "died"."""

    _living: ClassVar[set["RunProcess"]] = set()

    def __init__(self, recipe: worker.Recipe, hear: Callable[..., None]) -> None:
        self._hear, self._listener = hear, sockets.Listener()
        self._child = children.start(
            *("-u", "-c", _START),
            json.dumps([self._listener.port, list(map(str, sys.path)), sys.argv]),
            env=os.environ | {worker.KEY_VARIABLE: self._listener.key.hex()},
        )
        self._connection: sockets.Connection | None = None
        self._is_closed = False
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._outbox.put(recipe)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._living.add(self)
        self._thread.start()

    @classmethod
    def end_all(cls) -> None:
        """Wait for them to tidy up. A further Ctrl-C kills them at once."""
        try:
            for each in list(cls._living):
                each.close()
            for each in list(cls._living):
                each._thread.join()
        except KeyboardInterrupt:
            for each in list(cls._living):
                children.kill(each._child)

    def tell(self, command: str, *arguments: object) -> None:
        """Have a method of the worker called."""
        self._outbox.put((command, *arguments))

    def close(self) -> None:
        """The worker ends when it loses its connection, and is killed if it does not."""
        self._is_closed = True
        if self._connection:
            with suppress(OSError):
                self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _listen(self) -> None:
        try:
            with suppress(OSError):
                connection = self._connection = self._listener.admit(self._is_expected, None)
                threading.Thread(target=self._talk, args=[connection], daemon=True).start()
                with connection.socket:
                    while self._is_expected():  # what it has forked can hold the connection open
                        while sockets.readable([connection.socket], worker.GRACE_SECONDS):
                            self._hear(*pickle.loads(connection.receive()))
        finally:
            self._outbox.put(None)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(3 * worker.GRACE_SECONDS if self._connection else 0)
            status = children.kill(self._child)
            self._living.discard(self)
            self._hear("died", children.fate(status))

    def _is_expected(self) -> bool:
        return not self._is_closed and self._child.poll() is None

    def _talk(self, connection: sockets.Connection) -> None:
        with suppress(OSError):
            while message := self._outbox.get():
                connection.send(pickle.dumps(message))
