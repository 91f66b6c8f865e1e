"""The driver's end of a process, whichever transport carries it."""

import pickle
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from hubbub.core.errors import InputError, RunError
from hubbub.core.machine import differing_maths, machine

BORN, DONE, ASKS, FAILED = "born", "done", "asks", "failed"  # the kinds of reply
PULSE = "pulse"  # a sign of life
MAX_PROCESSES = 512
MAX_DEATHS = 20  # between two checkpoints; more suggest that the model itself is the cause
PATIENCE_SECONDS = 60.0  # for a sign of life, which a busy process gives too
PULSE_SECONDS = 1.0


class Died(RunError):
    """A process has ended, or gives no sign of life."""

    def __init__(self, link: "Link", how: str, status: int = 0) -> None:
        super().__init__(f"The {link.title} {how}.")
        self.link, self.status = link, status  # only a local process has an exit status


class Link(ABC):
    """Takes one request at a time. A local one also queues a few short ones."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.is_busy = False
        self.traffic = 0  # bytes, both ways
        self.heard_at = time.monotonic()

    def request(self, method: str, *arguments: object) -> None:
        self.is_busy, self.heard_at = True, time.monotonic()
        self.traffic += len(data := pickle.dumps((method, arguments)))
        self.send(data)

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def receive(self) -> bytes:
        """What has arrived: a reply, or nothing for a sign of life. Raises Died."""

    @abstractmethod
    def end(self) -> None:
        """Kill the process."""


class Maths:
    """Warns once of each kind of machine whose maths differs from the driver's."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, ...]] = set()

    def compare(self, title: str, host: str, theirs: dict[str, str]) -> None:
        ours, kind = machine(), (theirs["maths"], theirs["numpy_maths"])
        if (differing := differing_maths(ours, theirs)) and kind not in self._seen:
            self._seen.add(kind)
            warnings.warn(
                f"The {title} runs on {host} ({theirs['platform']}), whose maths differs from that "
                f"of this process ({ours['platform']}): functions such as exp and sin of "
                f"{differing} give other last bits. So results can depend on which "
                "node does what. For one result a seed, give all nodes the same system, "
                "libraries and kind of processor.",
                stacklevel=2,
            )


class Transport(ABC):
    is_remote: bool

    def __init__(self) -> None:
        self._maths = Maths()

    @abstractmethod
    def start(self, title: str) -> Link: ...

    @abstractmethod
    def ready(self, links: list[Link], seconds: float) -> list[Link]:
        """Those from which something has arrived, after waiting up to `seconds` for one."""

    def read(self, link: Link) -> tuple[str, Any]:
        """The kind and the value of what has arrived from one that is ready. Raises Died."""
        link.heard_at = time.monotonic()
        if not (data := link.receive()):
            return PULSE, None
        link.traffic += len(data)
        kind, value = pickle.loads(data)
        if kind == BORN:
            self._maths.compare(link.title, *value)
            return DONE, None
        return kind, value

    def reply(self, links: Iterable[Link], seconds: float | None = None) -> tuple[Any, str, Any]:
        """The next reply of any busy one: the link, the kind and the value. Raises Died.

        After `seconds` without one, the link and the value are None.
        """
        busy, began = [link for link in links if link.is_busy], time.monotonic()
        while True:
            asked_at = time.monotonic()
            wait = PULSE_SECONDS if seconds is None else max(began + seconds - asked_at, 0)
            for link in self.ready(busy, min(wait, PULSE_SECONDS)):
                kind, value = self.read(link)
                if kind != PULSE:
                    link.is_busy = False
                    return link, kind, value
            for link in busy:
                if asked_at - link.heard_at > PATIENCE_SECONDS:
                    raise Died(link, f"gave no sign of life for {PATIENCE_SECONDS:g} s")
            if seconds is not None and time.monotonic() >= began + seconds:
                return None, "", None


def transport_for(address: str | None) -> Transport:
    if address is None:
        from hubbub.distributed.local import LocalTransport

        return LocalTransport()
    from hubbub.distributed.on_ray import RayTransport

    return RayTransport(address)


def checked_interval(every: Any) -> int | None:
    if every is not None and not (hasattr(every, "__index__") and every >= 1):
        raise InputError(f"checkpoint_every must be a number of steps from 1 up, not {every!r}.")
    return every and int(every)
