"""Connections between the workers of one run, each to each, that do not pass the driver.

A worker listens only until all of its peers have called. Both ends of a call prove that they have
the run's token, without sending it, and nothing else is read from one that has not.
"""

import hmac
import pickle
import secrets
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np

from hubbub.core.errors import RunError
from hubbub.core.store import Ids
from hubbub.distributed import links
from hubbub.distributed.sockets import Connection, readable

T = TypeVar("T")
Address = tuple[str, int]

TOKEN_BYTES = 32
_NUMBER_BYTES = 4
_SECONDS_TO_PROVE = 10.0
_MAX_STRANGERS = 64
_FITS_A_BUFFER = 4096  # bytes that can be sent without waiting for the peer to read


class PeerLost(RunError):
    """A peer has ended, or cannot be reached."""


class Peers:
    """All workers must make the same calls in the same order."""

    def __init__(self, number: int, count: int, token: bytes, host: str) -> None:
        self.number, self.count, self._token = number, count, token
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server(
            (host, 0), family=family, backlog=count + _MAX_STRANGERS
        )
        self.address: Address = self._listener.getsockname()[:2]
        self._connections: dict[int, Connection] = {}
        self._sender = ThreadPoolExecutor(1, "hubbub-peers")

    # Connecting.

    def connect(self, addresses: list[Address]) -> None:
        """Call those with lower numbers, and wait for the others."""
        try:
            for number, address in enumerate(addresses[: self.number]):
                self._connections[number] = self._call(number, address)
            self._accept()
        except OSError as error:
            raise PeerLost(
                f"Partition {self.number} cannot connect to the others ({error}). The nodes must "
                "be able to reach each other on any TCP port."
            ) from None
        finally:
            self._listener.close()
        for connection in self._connections.values():
            _outlast_silence(connection.socket)

    def _proof(self, challenge: bytes, prover: int, judge: int) -> bytes:
        return hmac.digest(self._token, b"%d to %d: %s" % (prover, judge, challenge), "sha256")

    def _call(self, number: int, address: Address) -> Connection:
        patience = links.PATIENCE_SECONDS
        peer = Connection(socket.create_connection(address, patience), patience)
        ours, theirs = secrets.token_bytes(TOKEN_BYTES), peer.read(TOKEN_BYTES)
        proof = self._proof(theirs, self.number, number)
        peer.socket.sendall(self.number.to_bytes(_NUMBER_BYTES) + proof + ours)
        if not hmac.compare_digest(peer.read(len(proof)), self._proof(ours, number, self.number)):
            peer.socket.close()
            raise ConnectionRefusedError("another program has taken the port")
        return peer

    def _accept(self) -> None:
        proven: SimpleQueue[tuple[int, Connection]] = SimpleQueue()
        room = threading.Semaphore(_MAX_STRANGERS + self.count)

        def examine(caller: socket.socket) -> None:  # on a thread, as a stranger may say nothing
            try:
                proven.put(self._examined(Connection(caller, _SECONDS_TO_PROVE)))
            except OSError:
                caller.close()
            room.release()

        give_up = time.monotonic() + links.PATIENCE_SECONDS
        while len(self._connections) < self.count - 1:
            if time.monotonic() > give_up:
                raise TimeoutError("not all have called")
            if readable([self._listener], 0.002) and room.acquire(timeout=0.002):
                threading.Thread(
                    target=examine, args=self._listener.accept()[:1], daemon=True
                ).start()
            with suppress(Empty):
                self._connections.setdefault(*proven.get_nowait())

    def _examined(self, caller: Connection) -> tuple[int, Connection]:
        caller.socket.sendall(ours := secrets.token_bytes(TOKEN_BYTES))
        number = int.from_bytes(caller.read(_NUMBER_BYTES))
        proof = self._proof(ours, number, self.number)
        if not hmac.compare_digest(caller.read(len(proof)), proof):
            raise ConnectionRefusedError
        caller.socket.sendall(self._proof(caller.read(TOKEN_BYTES), self.number, number))
        return number, caller

    def close(self) -> None:
        """So that no peer waits for this one."""
        for connection in self._connections.values():
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
            connection.socket.close()

    # Talking.

    def send(self, number: int, value: object) -> None:
        self._send_all([(number, pickle.dumps(value, 5))])

    def _send_all(self, messages: list[tuple[int, bytes]]) -> None:
        for number, data in messages:
            try:
                self._connections[number].send(data)
            except OSError:
                raise self._lost(number) from None

    def receive(self, number: int) -> Any:
        try:
            return pickle.loads(self._connections[number].receive())
        except OSError:
            raise self._lost(number) from None

    def _lost(self, number: int) -> PeerLost:
        return PeerLost(f"Partition {self.number} has lost its connection to partition {number}.")

    def exchange(self, values: list[T]) -> list[T]:
        """Give each worker its value, and return the one that each had for this."""
        me, count, found = self.number, self.count, list(values)
        pickled = {id(each): each for number, each in enumerate(values) if number != me}
        data = {key: pickle.dumps(each, 5) for key, each in pickled.items()}
        # All send to the nth after them while they read from the nth before, so none is stuck.
        messages = [(to := (me + n) % count, data[id(values[to])]) for n in range(1, count)]
        is_short = all(len(each) <= _FITS_A_BUFFER for each in data.values())
        sending = None if is_short else self._sender.submit(self._send_all, messages)
        self._send_all(messages if is_short else [])
        for step in range(1, count):
            found[me - step] = self.receive((me - step) % count)
        if sending:
            sending.result()
        return found

    def all_gather(self, value: T) -> list[T]:
        return self.exchange([value] * self.count)

    def ranks(self, ids: Ids) -> tuple[Ids, int]:
        """The places of sorted ids among those of all workers, and how many all have.

        No two workers may have the same id.
        """
        every, ranks = self.all_gather(ids), np.arange(len(ids))
        for number, others in enumerate(every):
            ranks += others.searchsorted(ids) if number != self.number else 0
        return ranks, sum(map(len, every))


def _outlast_silence(connected: socket.socket) -> None:
    """A busy peer may say nothing for long. A cut link shows by the system's own probes."""
    connected.settimeout(None)
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, name):
            connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
