"""The connection between a process and its child.

A child that cannot be handed a socket, as on Windows, calls a port on loopback. Any program of
this machine can reach that. So each end first gives its own password, and nothing else is read
from a peer that has not.
"""

import secrets
import selectors
import socket
from collections.abc import Callable
from contextlib import suppress

_HOST = "127.0.0.1"
_PASSWORD_BYTES, _LENGTH_BYTES = 32, 8
KEY_BYTES = 2 * _PASSWORD_BYTES  # the child's password, and then the parent's
_MAX_STRANGERS = 16
_SECONDS_BETWEEN_LOOKS = 0.05


class Connection:
    """Carries whole messages. Raises OSError if the peer has gone, or stalls within one."""

    def __init__(self, connected: socket.socket, patience: float | None) -> None:
        self.socket = connected
        connected.settimeout(patience)
        if connected.family in (socket.AF_INET, socket.AF_INET6):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes) -> None:
        rest = memoryview(len(data).to_bytes(_LENGTH_BYTES) + data)
        while rest:  # `sendall` would have only so much patience for the whole
            rest = rest[self.socket.send(rest) :]

    def receive(self) -> bytes:
        return self.read(int.from_bytes(self.read(_LENGTH_BYTES)))

    def read(self, count: int) -> bytes:
        rest = whole = memoryview(bytearray(count))
        while rest:
            if not (received := self.socket.recv_into(rest)):
                raise ConnectionResetError
            rest = rest[received:]
        return bytes(whole)


class Listener:
    """Listens for the one child that has been given its `port` and its `key`."""

    def __init__(self) -> None:
        self.key = secrets.token_bytes(KEY_BYTES)
        self._listener = socket.create_server((_HOST, 0))
        self._listener.setblocking(False)
        self._callers: list[socket.socket] = []
        self.port: int = self._listener.getsockname()[1]

    def admit(self, is_expected: Callable[[], bool], patience: float | None) -> Connection:
        """Wait for the child, and stop listening. Raises OSError once it is not expected."""
        try:
            while is_expected():
                for each in readable([self._listener, *self._callers], _SECONDS_BETWEEN_LOOKS):
                    with suppress(ConnectionError, BlockingIOError):  # a caller that has hung up
                        if each is self._listener:
                            self._callers.append(each.accept()[0])
                        elif self._knows_password(each):
                            return Connection(each, patience)
                while len(self._callers) > _MAX_STRANGERS:
                    self._callers.pop(0).close()
            raise ConnectionAbortedError
        finally:
            self.close()

    def _knows_password(self, caller: socket.socket) -> bool:
        self._callers.remove(caller)
        with suppress(OSError):
            if secrets.compare_digest(caller.recv(_PASSWORD_BYTES), self.key[:_PASSWORD_BYTES]):
                caller.sendall(self.key[_PASSWORD_BYTES:])
                return True
        caller.close()
        return False

    def close(self) -> None:
        for each in (self._listener, *self._callers):
            each.close()


def enter(port: int, key: bytes) -> Connection:
    """The child's end."""
    connection = Connection(socket.create_connection((_HOST, port)), None)
    connection.socket.sendall(key[:_PASSWORD_BYTES])
    if not secrets.compare_digest(connection.read(_PASSWORD_BYTES), key[_PASSWORD_BYTES:]):
        connection.socket.close()
        raise ConnectionRefusedError("Another program has taken the port.")
    return connection


def readable(sockets: list[socket.socket], seconds: float) -> list[socket.socket]:
    """Those that have something to read, or are closed, after waiting up to `seconds` for one."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        try:
            for each in sockets:
                selector.register(each, selectors.EVENT_READ, each)
            return [key.data for key, _ in selector.select(seconds)]
        except (OSError, ValueError):
            if closed := [each for each in sockets if each.fileno() < 0]:  # by another thread
                return closed
            raise
