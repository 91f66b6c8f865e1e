"""The partitions' processes. One that dies is started again, and told all that it had been told."""

import pickle
import tempfile
import warnings
from collections.abc import Callable
from typing import IO, Any

from hubbub.core.errors import RunError
from hubbub.distributed.host import RESUME
from hubbub.distributed.links import ASKS, FAILED, MAX_DEATHS, Died, Link, Transport
from hubbub.distributed.wire import Wire

_WORKER = "hubbub.distributed.partitions.worker:Partition"

Command = tuple[str, *tuple[object, ...]]  # a method's name, and its arguments


class Team:
    def __init__(
        self, transport: Transport, wire: Wire, code: bytes, count: int, keeps_logs: bool
    ) -> None:
        self._transport, self._wire, self._code = transport, wire, code
        self._links: list[Link] = []
        # On disk, so that the driver does not hold the population.
        self._logs: list[IO[bytes]] = [tempfile.TemporaryFile() for _ in range(count * keeps_logs)]  # noqa: SIM115
        self._count, self._deaths = count, 0
        self.is_midway = False  # stays set if a request was cut short

    def start(self) -> None:
        self._links += (self._transport.start(f"partition {n}") for n in range(self._count))
        self.ask([("become", _WORKER, self._code, n) for n in range(self._count)], is_logged=False)

    def start_log(self, number: int, requests: list[Command]) -> None:
        """From now on, bring that partition back by these."""
        if self._logs:
            self._deaths, log = 0, self._logs[number]
            log.seek(0)
            log.truncate()
            for request in requests:
                pickle.dump(request, log)

    def _send(self, number: int, request: Command, is_logged: bool = True) -> None:
        if self._logs and is_logged:
            pickle.dump(request, self._logs[number])
        self._links[number].request(*request)

    def ask(
        self, requests: list[Command], answer: Callable[[int], bool] = bool, is_logged: bool = True
    ) -> list[object]:
        """Each partition's reply. Raises the first one's error, once all have replied.

        Meanwhile, `answer` tells a partition that asks whether a message can be cancelled.
        """
        self.is_midway = True
        for number, request in enumerate(requests):
            self._send(number, request, is_logged)
        replies: dict[int, tuple[str, Any]] = {}
        while len(replies) < self._count:
            try:
                link, kind, value = self._transport.reply(self._links)
                number = self._links.index(link)
            except Died as death:
                number = self._links.index(death.link)
                kind, value = self._revive(number, death)
            if kind == ASKS:
                self._send(number, (RESUME, answer(value)))
            else:
                replies[number] = kind, value
        self.is_midway = False
        for number, (kind, value) in sorted(replies.items()):
            if kind == FAILED:
                raise self._wire.unpack_error(value, f"partition {number}")
        return [replies[number][1] for number in range(self._count)]

    def _revive(self, number: int, death: Died) -> tuple[str, object]:
        """Returns the reply that it owed."""
        self._deaths += 1
        if not self._logs or self._deaths > MAX_DEATHS:
            cure = "" if self._logs else " To survive that, pass checkpoint_every=N."
            raise RunError(f"{death} Its agents are lost; results_so_far() has the rows.{cure}")
        warnings.warn(f"{death} It starts again from its checkpoint.", stacklevel=2)
        self._links[number].end()
        self._links[number] = link = self._transport.start(death.link.title)
        log = self._logs[number]
        end = log.seek(0, 2)
        log.seek(0)
        request: Command = "become", _WORKER, self._code, number
        try:
            while True:
                link.request(*request)
                _, kind, value = self._transport.reply([link])
                if log.tell() == end:
                    return kind, value
                request = pickle.load(log)
        except Died as again:
            return self._revive(number, again)

    def end(self) -> None:
        while self._links:
            self._links.pop().end()
        while self._logs:
            self._logs.pop().close()
