"""The driver's record of who lives in which partition, and of what those have yet to hear."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.store import Ids
from hubbub.distributed.partitions import constants
from hubbub.distributed.partitions.mirror import Name
from hubbub.distributed.partitions.protocol import Handover, News
from hubbub.distributed.partitions.store import LazyMembers

if TYPE_CHECKING:
    from hubbub.distributed.partitions.driver import DriverStore


class Census:
    def __init__(self, store: "DriverStore", agents: list[Agent]) -> None:
        self._store = store
        self._roll = self._members_of(agents)
        self._owners = np.zeros(len(agents), np.int64)  # in the order of the roll
        self._waiting: list[list[bytes]] = [[] for _ in range(store.partitions)]
        self.newcomers: list[Agent] = []  # these and the leavers enter the roll when it is read
        self.leavers: list[int] = []

    def start_over(self) -> None:
        """Take it that the partitions know nothing."""
        roll = self.roll()
        self._born, self._died = [(roll.ids, roll.kinds)], list[int]()
        self.names: dict[int, str] = {}
        self._sent: dict[Name, bytes] = {}
        self._classes_sent = 0

    def _members_of(self, agents: list[Agent]) -> LazyMembers:
        places = {cls: place for place, cls in enumerate(self._store.classes)}
        kinds = np.array([places[agent.__class__] for agent in agents], np.int64)
        return LazyMembers(self._store, self._store.ids(agents), kinds)

    def roll(self) -> LazyMembers:
        if self.newcomers or self.leavers:
            new, self.newcomers = self._members_of(self.newcomers), []
            ids, kinds = np.append(self._roll.ids, new.ids), np.append(self._roll.kinds, new.kinds)
            lives = ~np.isin(ids, self.leavers)
            self._born.append((new.ids, new.kinds))
            self._died += self.leavers
            self._roll, self.leavers = LazyMembers(self._store, ids[lives], kinds[lives]), []
            self._owners = np.append(self._owners, np.full(len(new), -1))[lives]
        return self._roll

    def owners_of(self, ids: Ids) -> Ids:
        places = self.roll().ids.searchsorted(ids)
        return self._owners[places]

    def shares_of(self, ids: Ids) -> list[Ids]:
        owners = self.owners_of(ids)
        return [ids[owners == number] for number in range(self._store.partitions)]

    def forward(self, handover: Handover) -> None:
        """Note the new owners. The payloads go with the next news."""
        places = self.roll().ids.searchsorted(handover.ids)
        self._owners[places] = handover.owners
        for waiting, payload in zip(self._waiting, handover.payloads, strict=True):
            waiting += [payload] if payload else []

    def news(self) -> list[News]:
        """For each partition. From now on it counts as heard."""
        self.roll()
        store, schedule, sent = self._store, self._store.schedule, self._sent
        present = store.wire.mirror.publish()
        is_new = self._classes_sent != len(store.classes)
        ids, kinds = (np.concatenate(each) for each in zip(*self._born, strict=True))
        common = News(
            clock=(store.engine.clock.steps, store.engine.clock.time),
            counts=(store.next_id, store.deaths, schedule.queue.next_id),
            classes=store.wire.dumps(store.classes) if is_new else None,
            born=(ids, kinds),
            names=self.names,
            died=self._died,
            attributes={n: present.get(n) for n in present | sent if present.get(n) != sent.get(n)},
            code=constants.origins(constants.code(schedule.survey())) if is_new else None,
            payloads=[],
        )
        self._born, self._died, self.names = [(ids[:0], kinds[:0])], [], {}
        self._sent, self._classes_sent = present, len(store.classes)
        waiting, self._waiting = self._waiting, [[] for _ in self._waiting]
        return [replace(common, payloads=payloads) for payloads in waiting]
