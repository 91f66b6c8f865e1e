"""A cluster on Ray that other programs join and leave: `hubbub server` and `hubbub join`."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

from hubbub.core.errors import HubbubError, InputError, RunError
from hubbub.core.random import checked_seed
from hubbub.distributed.code import Catalog
from hubbub.distributed.containers.cluster import Cluster, pack
from hubbub.distributed.links import Died
from hubbub.distributed.on_ray import RayLink, RayTransport
from hubbub.replay.options import CallOptions
from hubbub.simulation.model import Model

_WHERE = {"name": "registry", "namespace": "hubbub"}
SECONDS_BETWEEN_LOOKS = 0.2


class Offer(NamedTuple):
    """A container that a joiner has started."""

    model: str  # the name of its class
    code: bytes
    lockstep: bool
    actor: object


Change = tuple[str, str, Offer | None]  # a joiner's ticket, a container's name, and None to leave
Answer = tuple[str, str, str]  # a ticket, what came of its request, and the details


class Registry:
    """The actor through which a joiner's requests reach the server, and its answers come back."""

    def __init__(self) -> None:
        self._requests: list[Change] = []
        self._answers: dict[str, list[tuple[str, str]]] = {}

    def request(self, request: Change) -> None:
        self._requests.append(request)

    def exchange(self, answers: list[Answer]) -> list[Change]:
        for ticket, kind, detail in answers:
            self._answers.setdefault(ticket, []).append((kind, detail))
        requests, self._requests = self._requests, []
        return requests

    def answers(self, ticket: str) -> list[tuple[str, str]]:
        return self._answers.pop(ticket, [])


class Server(Cluster):
    """A container that dies or raises leaves, and the rest go on."""

    def serve(self, pace: float, tell: Callable[[str], object]) -> None:
        """Run until Ctrl-C."""
        self._ray = cast(RayTransport, self._coordinator.transport).ray
        try:
            self._registry = self._ray.remote(Registry).options(**_WHERE, num_cpus=0).remote()
        except ValueError:
            raise InputError("That Ray cluster already has a server. Join it instead.") from None
        self._tickets: dict[str, str] = {}
        self._answers: list[Answer] = []
        self._tell, self._looked_at = tell, 0.0
        self._cluster_runner.waits_for_joiners = True
        self._cluster_runner.watchers.append(self._look)
        tell("ready")
        while True:
            try:
                self.run(pace=pace)
            except Exception as error:
                if not hasattr(error, "container"):
                    raise
                self._drop(error.container, "\n".join([repr(error), *error.__notes__]))

    def _look(self) -> None:
        if time.monotonic() - self._looked_at < SECONDS_BETWEEN_LOOKS:
            return
        self._looked_at, coordinator = time.monotonic(), self._coordinator
        for member in coordinator.members.values():
            if not coordinator.is_busy(member):  # an idle one can die too
                coordinator.call(member, "names", 0)
        answers, self._answers = self._answers, []
        for ticket, name, offer in self._ray.get(self._registry.exchange.remote(answers)):
            if offer:
                self._admit(ticket, name, offer)
            elif self._tickets.get(name) == ticket:
                self.remove(name)
                del self._tickets[name]  # now, as the next joiner may take the name
                self._cluster_runner.jobs.append(partial(self._announce_leaving, name, ticket, ""))

    def _admit(self, ticket: str, name: str, offer: Offer) -> None:
        try:
            self._check_name(name)
            self._coordinator.catalog.unpack(offer.code, is_own=False)
        except Exception as error:
            self._answers.append((ticket, "refused", str(error)))
            return
        connect = partial(RayLink, f"container {name!r}", self._ray, offer.actor)
        self._join(name, offer.model, offer.code, offer.lockstep, connect)
        self._tickets[name] = ticket
        self._answers.append((ticket, "joined", ", ".join(self.containers)))
        self._tell(f"{name} joined. Live: {', '.join(self.containers)}")

    def _lose(self, death: Died) -> bool:
        members = self._coordinator.members.values()
        self._drop(next(each.name for each in members if each.link is death.link), str(death))
        return True

    def _drop(self, name: str, why: str) -> None:
        if member := self._coordinator.members.get(name):
            self._coordinator.shut_down(member)
            self._names = [each for each in self._names if each != name]
            self._announce_leaving(name, self._tickets.pop(name, None), why)

    def _announce_leaving(self, name: str, ticket: str | None, why: str) -> None:
        if ticket:
            last = self._coordinator.ledgers[name].last_metrics()
            self._answers.append((ticket, "failed", why) if why else (ticket, "left", repr(last)))
            cause = f" ({why.splitlines()[0]})" if why else ""
            self._tell(f"{name} left{cause}. Live: {', '.join(self.containers) or 'none'}")


def join(
    address: str, name: str, model: Model, lockstep: bool, tell: Callable[[str], object]
) -> None:
    """Host a container on this machine until Ctrl-C, or until the server ends."""
    transport = RayTransport(address)
    ray, ticket = transport.ray, f"{checked_seed(None):x}"
    try:
        registry = ray.get_actor(**_WHERE)
    except ValueError:
        raise InputError(f"No server runs at {address}. Start one with hubbub server.") from None
    code = pack(Catalog(), True, model, model.seed, CallOptions())
    link = transport.start(name, is_here=True)

    def listen() -> object:
        while True:
            for kind, detail in ray.get(registry.answers.remote(ticket), timeout=20):
                if kind == "joined":
                    tell(f"Joined as {name}. Live: {detail}. Ctrl-C leaves.")
                elif kind == "left":
                    return tell(f"Left. The last metrics: {detail}")
                else:
                    raise (InputError if kind == "refused" else RunError)(detail)
            time.sleep(SECONDS_BETWEEN_LOOKS)

    try:
        offer = Offer(type(model).__name__, code, lockstep, link.actor)
        registry.request.remote((ticket, name, offer))
        with suppress(KeyboardInterrupt):
            listen()
        registry.request.remote((ticket, name, None))
        listen()
    except ray.exceptions.RayError:
        raise HubbubError(f"The server at {address} has ended, or does not answer.") from None
    finally:
        link.end()
