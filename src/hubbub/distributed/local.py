"""Processes on this machine. Each is a new interpreter that never imports the main script."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import weakref
from contextlib import ExitStack, closing, suppress
from typing import Any

from hubbub.core.console import escape_what_cannot_be_printed
from hubbub.core.errors import RunError
from hubbub.distributed import children, links, sockets
from hubbub.distributed.host import Host, flush_output
from hubbub.distributed.links import Died, Link, Transport

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__name__} import serve; serve(*map(int, sys.argv[2:]))"
)


class LocalLink(Link):
    def __init__(self, title: str) -> None:
        super().__init__(title)
        self.connection: sockets.Connection | None = None
        self._unsent = b""  # until it has called, so that many can be starting at once
        self._held = ExitStack()
        self._end = weakref.finalize(self, self._held.close)
        if hasattr(socket, "AF_UNIX"):  # which needs no port, and no network at all
            ours, theirs = socket.socketpair()
            self.connection = sockets.Connection(self._held.enter_context(ours), _patience())
            with theirs:
                self._start(0, theirs)
        else:
            self._listener = self._held.enter_context(closing(sockets.Listener()))
            self._start(self._listener.port, subprocess.PIPE)
            assert self.process.stdin
            with suppress(OSError), self.process.stdin as secretly:  # all can see a command's words
                secretly.write(self._listener.key)

    def _start(self, port: int, stdin: int | socket.socket) -> None:
        paths = json.dumps(list(map(str, sys.path)))
        self.process = children.start("-c", _START, paths, str(port), str(os.getpid()), stdin=stdin)
        self._held.callback(children.kill, self.process)

    def send(self, data: bytes) -> None:
        if not self.connection:
            self._unsent = data
            return
        try:
            self.connection.send(data)
        except OSError:
            self.process.kill()  # `receive` will tell

    def receive(self) -> bytes:
        try:
            return self.connection.receive() if self.connection else self._connect()
        except OSError:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.end()
            status = self.process.wait()
            raise Died(self, children.fate(status), status) from None

    def _connect(self) -> bytes:
        give_up = time.monotonic() + links.PATIENCE_SECONDS
        self.connection = self._listener.admit(
            lambda: self.process.poll() is None and time.monotonic() < give_up, _patience()
        )
        self._held.callback(self.connection.socket.close)
        data, self._unsent = self._unsent, b""
        self.send(data)
        self.heard_at = time.monotonic()
        return b""

    def end(self) -> None:
        self._end()


def _patience() -> float:
    """For a process that freezes in the middle of a message."""
    return links.PATIENCE_SECONDS + 1


class LocalTransport(Transport):
    is_remote = False

    def start(self, title: str) -> Link:
        flush_output()
        try:
            return LocalLink(title)
        except OSError as error:
            raise RunError(f"Cannot start a process: {error.strerror}. Use fewer.") from None

    def ready(self, links: list[Any], seconds: float) -> list[Link]:
        new = [link for link in links if not link.connection]  # `receive` will connect them
        ends = {link.connection.socket: link for link in links if link.connection}
        seconds = 0 if new else seconds
        if not ends:
            time.sleep(seconds)
            return new
        found = new + [ends[each] for each in sockets.readable(list(ends), seconds)]
        for link in () if found else links:
            if link.process.poll() is not None:  # what it forked holds its connection open
                children.kill(link.process)
        return found


def serve(port: int, parent: int) -> None:
    """With no `port`, standard input is the connection."""
    escape_what_cannot_be_printed()
    if port:
        connection = sockets.enter(port, sys.stdin.buffer.read(sockets.KEY_BYTES))
    else:
        connection = sockets.Connection(socket.socket(fileno=os.dup(0)), None)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lock, is_busy = threading.Lock(), threading.Event()

    def receive() -> bytes:
        data = connection.receive()
        is_busy.set()
        return data

    def send(data: bytes) -> None:
        with lock:
            is_busy.clear()
            connection.send(data)

    def send_notice(data: bytes) -> None:
        with lock:
            connection.send(data)

    def pulse() -> None:
        with suppress(OSError):
            while not children.is_orphan(parent):
                time.sleep(links.PULSE_SECONDS)
                with lock:
                    if is_busy.is_set():
                        connection.send(b"")
        os._exit(1)

    threading.Thread(target=pulse, daemon=True).start()
    with suppress(OSError):
        Host(receive, send, send_notice).serve()
    os._exit(0)
