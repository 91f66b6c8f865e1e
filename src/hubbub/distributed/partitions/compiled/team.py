"""The processes of the compiled partitions.

They depend on each other within a request. So if one dies, all start again from their latest
checkpoint, and are told all that they have been told since.
"""

import pickle
import secrets
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

from hubbub.core.errors import RunError
from hubbub.distributed.links import FAILED, MAX_DEATHS, Died, Link, Transport
from hubbub.distributed.partitions.team import Command
from hubbub.distributed.peers import TOKEN_BYTES, PeerLost
from hubbub.distributed.wire import Wire

_WORKER = "hubbub.distributed.partitions.compiled.worker:Partition"

Round = list[Command]  # one for each partition


class Team:
    def __init__(
        self, transport: Transport, wire: Wire, code: bytes, count: int, keeps_log: bool
    ) -> None:
        self._transport, self._wire, self._code, self._count = transport, wire, code, count
        self.links: list[Link] = []
        self._logs: list[IO[bytes]] = []  # on disk, so that the driver does not hold the population
        self._keeps_log, self._deaths = keeps_log, 0
        self.is_midway = False  # stays set if a request was cut short
        self.end = weakref.finalize(self, _end, self.links, self._logs)

    def start_log(self, rounds: Iterable[Round] = ()) -> None:
        """From now on, bring the partitions back by these. Until the last, the old log holds."""
        if self._keeps_log:
            with ExitStack() as unless_complete:
                log = unless_complete.enter_context(tempfile.TemporaryFile())
                for each in rounds:
                    pickle.dump(each, log)
                unless_complete.pop_all()
            _end([], self._logs)
            self._logs.append(log)
            self._deaths = 0

    def ask(self, requests: Round, for_log: Round | None = None) -> list[Any]:
        """Each partition's reply. `for_log` is what has the same effect, if that is less work."""
        self.is_midway = True
        while True:
            try:
                if not self.links:
                    self._start()
                replies = self._round(requests)
                break
            except (Died, PeerLost) as death:
                self._recover(death)
        for log in self._logs:
            pickle.dump(for_log or requests, log)
        self.is_midway = False
        return replies

    def _start(self) -> None:
        numbers, token = range(self._count), secrets.token_bytes(TOKEN_BYTES)
        self.links += (self._transport.start(f"partition {number}") for number in numbers)
        self._round([("become", _WORKER, self._code, number, self._count) for number in numbers])
        self.addresses = self._round([("listen", token)] * self._count)
        self._round([("connect", self.addresses)] * self._count)
        for requests in self._logged():
            self._round(requests)

    def _logged(self) -> Iterator[Round]:
        for log in self._logs:
            end = log.seek(0, 2)
            log.seek(0)
            try:
                while log.tell() < end:
                    yield pickle.load(log)
            finally:
                log.seek(end)

    def _round(self, requests: Round) -> list[Any]:
        for link, request in zip(self.links, requests, strict=True):
            link.request(*request)
        replies: list[object] = [None] * self._count
        errors: dict[int, Exception] = {}
        for _ in requests:
            link, kind, value = self._transport.reply(self.links)
            replies[number := self.links.index(link)] = value
            if kind == FAILED:
                errors[number] = self._wire.unpack_error(value, f"partition {number}")
        for _, error in sorted(errors.items()):
            if not isinstance(error, PeerLost):  # then the others have only lost this one
                raise error
        for error in errors.values():
            self._round([("ping",)] * self._count)  # one may have died after its reply
            raise error
        return replies

    def _recover(self, death: RunError) -> None:
        self._deaths += 1
        _end(self.links, [])
        if not self._keeps_log or self._deaths > MAX_DEATHS:
            cure = "" if self._keeps_log else " To survive that, pass checkpoint_every=N."
            raise RunError(
                f"{death} Its agents are lost; results_so_far() has the rows.{cure}"
            ) from None
        warnings.warn(f"{death} All start again from their checkpoint.", stacklevel=2)


def _end(links: list[Link], logs: list[IO[bytes]]) -> None:
    while links:
        links.pop().end()
    while logs:
        logs.pop().close()
