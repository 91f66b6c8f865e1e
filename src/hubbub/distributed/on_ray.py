"""Processes on a Ray cluster: an actor each."""

import queue
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from types import ModuleType
from typing import Any

from hubbub.distributed import links, ray_node
from hubbub.distributed.host import Host
from hubbub.distributed.links import Died, Link, Transport


class Actor:
    """The host has a thread of its own, so that `pulse` is answered while it works."""

    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        host = Host(self._requests.get, self._replies.put)
        host.address = sys.modules["ray"].util.get_node_ip_address()
        threading.Thread(target=host.serve, daemon=True).start()

    def handle(self, data: bytes) -> bytes:
        self._requests.put(data)
        return self._replies.get()

    def pulse(self) -> bytes:
        return b""

    def __repr__(self) -> str:
        return "hubbub"


class RayLink(Link):
    def __init__(self, title: str, ray: ModuleType, actor: Any, node: str | None = None) -> None:
        super().__init__(title)
        self._ray, self.actor = ray, actor
        self.node = node  # where it was placed, until it ends
        # Ray's references: the two that may be awaited, and the one of them that has arrived.
        self.reply: object = None
        self.pulse: object = None
        self.arrived: object = None

    def send(self, data: bytes) -> None:
        self.reply = self.actor.handle.remote(data)

    def receive(self) -> bytes:
        if self.arrived is self.pulse:
            self.pulse = None
        try:
            return self._ray.get(self.arrived)  # type: ignore[no-any-return]
        except self._ray.exceptions.RayError as error:
            raise Died(self, f"died ({str(error).strip().splitlines()[-1][:200]})") from None

    def end(self) -> None:
        self.node = None
        with suppress(Exception):
            if self._ray.is_initialized():  # or Ray would start a cluster of its own
                self._ray.kill(self.actor)


def least_busy(cores: dict[str, float], processes: Counter[str | None]) -> str | None:
    """The node with the fewest processes a core; of several, the largest."""
    return min(cores, key=lambda node: (processes[node] / cores[node], -cores[node]), default=None)


class RayTransport(Transport):
    is_remote = True

    def __init__(self, address: str) -> None:
        super().__init__()
        self.ray = ray_node.connect(address)
        self._class = self.ray.remote(Actor)
        self._placed: list[RayLink] = []

    def start(self, title: str, is_here: bool = False) -> RayLink:
        self._placed = [link for link in self._placed if link.node]
        if is_here:
            node = self.ray.get_runtime_context().get_node_id()
        else:
            node = least_busy(self._cores(), Counter(link.node for link in self._placed))
        affinity = self.ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        where = node and affinity(node, soft=not is_here)  # a node may leave at this very moment
        # A sliver of a core, as more processes than cores must not wait for each other.
        options = {"num_cpus": 0.001, "max_concurrency": 2, "scheduling_strategy": where}
        self._placed.append(RayLink(title, self.ray, self._class.options(**options).remote(), node))
        return self._placed[-1]

    def _cores(self) -> dict[str, float]:
        living = (node for node in self.ray.nodes() if node["Alive"])
        return {node["NodeID"]: cores for node in living if (cores := node["Resources"].get("CPU"))}

    def cores(self) -> int:
        return max(int(sum(self._cores().values())), 1)

    def ready(self, busy: list[Any], seconds: float) -> list[Link]:
        for link in busy:
            if link.pulse is None and time.monotonic() - link.heard_at > links.PULSE_SECONDS:
                link.pulse = link.actor.pulse.remote()
        awaited = {each: link for link in busy for each in (link.reply, link.pulse) if each}
        if not awaited:
            time.sleep(seconds)
            return []
        found = self.ray.wait(list(awaited), timeout=seconds)[0]
        for reference in found:
            link = awaited[reference]
            link.arrived = link.pulse if reference == link.pulse else link.reply
        return [awaited[reference] for reference in found]
