"""Processes on this machine. Each is a new interpreter that never imports the main script."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from hubbub.core.errors import RunError
from hubbub.distributed import links
from hubbub.distributed.host import Host
from hubbub.distributed.links import Died, Link, Transport

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from hubbub.distributed.local import serve; serve(*map(int, sys.argv[2:]))"
)


class LocalLink(Link):
    def __init__(self, title: str) -> None:
        super().__init__(title)
        ours, theirs = socket.socketpair()
        patience = struct.pack("ll", int(links.PATIENCE_SECONDS) + 1, 0)
        for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):  # should it freeze in mid-message
            ours.setsockopt(socket.SOL_SOCKET, option, patience)
        arguments = json.dumps(list(map(str, sys.path))), str(theirs.fileno()), str(os.getpid())
        self.connection = Connection(ours.detach())
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver
            )
        self._end = weakref.finalize(self, _kill, self.process, self.connection)

    def send(self, data: bytes) -> None:
        try:
            self.connection.send_bytes(data)
        except OSError:
            self.process.kill()  # `receive` will tell

    def receive(self) -> bytes:
        try:
            return self.connection.recv_bytes()
        except (OSError, EOFError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.end()
            raise Died(self, fate(self.process.returncode)) from None

    def end(self) -> None:
        self._end()


def _kill(process: "subprocess.Popen[bytes]", connection: Connection) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    connection.close()


def fate(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


class LocalTransport(Transport):
    is_remote = False

    def start(self, title: str) -> Link:
        sys.stdout.flush()
        try:
            return LocalLink(title)
        except OSError as error:
            raise RunError(f"Cannot start a process: {error.strerror}. Use fewer.") from None

    def ready(self, links: list[Link], seconds: float) -> list[Link]:
        ends = {link.connection: link for link in links if isinstance(link, LocalLink)}
        return [ends[each] for each in wait(list(ends), seconds)]  # type: ignore[index]


def serve(descriptor: int, parent: int) -> None:
    os.set_inheritable(descriptor, False)
    connection, lock, is_busy = Connection(descriptor), threading.Lock(), threading.Event()

    def receive() -> bytes:
        data = connection.recv_bytes()
        is_busy.set()
        return data

    def send(data: bytes) -> None:
        with lock:
            is_busy.clear()
            connection.send_bytes(data)

    def pulse() -> None:
        with suppress(OSError):
            while os.getppid() == parent:
                time.sleep(links.PULSE_SECONDS)
                with lock:
                    if is_busy.is_set():
                        connection.send_bytes(b"")
        os._exit(1)

    threading.Thread(target=pulse, daemon=True).start()
    with suppress(EOFError, OSError):
        Host(receive, send).serve()
    os._exit(0)
