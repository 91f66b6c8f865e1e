"""The compiled engine in a container.

Mail stays in native memory, whoever it is for. Only the records whose receivers are not among the
living here become messages, of which the router then decides as on the Python engine.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.memory import Words
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.mail import FOLLOWS, GONE, TAG, TARGET, TIME
from hubbub.compiled.queue import NativeQueue
from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.messaging.message import Absent, Mail, Party, due_of, group_of, stamp, target_of
from hubbub.messaging.queue import ends_pause, pauses_only_runs

if TYPE_CHECKING:
    from hubbub.distributed.containers.router import ClusterRouter

Choose = Callable[[Words], NDArray[np.bool_]]  # among the references of receivers
Found = tuple[Mail, str, int]  # with the name of its vector, and its place there


class ContainerQueue(NativeQueue):
    """It has what router.py and travel.py use of a `PythonQueue`."""

    router: "ClusterRouter"
    checks_abroad: Callable[[Party, object], None]

    def __init__(self, engine: CompiledEngine) -> None:
        super().__init__(engine)
        self.stand_ins: dict[int, Absent] = {}
        self._references: dict[tuple[str, object], int] = {}
        self.open()
        engine.memory.add_vectors("strays")

    @property
    def next_id(self) -> int:
        return self.world.next_message

    @next_id.setter
    def next_id(self, id: int) -> None:
        self.world.next_message = id

    @property
    def sent_otherwise(self) -> int:
        return -self.world.unused_ids

    @sent_otherwise.setter
    def sent_otherwise(self, count: int) -> None:
        self.world.unused_ids = -count

    def reference(self, target: Party) -> int:
        if not isinstance(target, Absent):
            return super().reference(target)
        key = target.name, getattr(target, "passport", None)
        if key not in self._references:
            self._references[key] = ref = -(len(self._references) + 1) << SLOT_BITS
            self.stand_ins[ref] = target
        return self._references[key]

    def collect(self) -> None:
        super().collect()
        for message in self.take("strays"):
            if not self.router.forward(message):
                self.give_up(message)

    def lifts_pause(self) -> bool:
        waiting = self._find(lambda targets: targets == 0, "later", "outbox")
        return any(ends_pause(message, self.engine.clock.time) for message, *_ in waiting)

    # Mail that leaves.

    def _find(self, choose: Choose, *names: str, until: float = np.inf) -> list[Found]:
        """The waiting messages of some receivers, in the order in which they would arrive."""
        found = []
        for name in names:
            records = self.records(name)
            if name == "later":
                heap = self.vector("heap").words
                places, dues = heap[1::2], heap.view(np.float64)[::2]
            else:
                places, dues = np.arange(len(records)), records[:, TIME].view(np.float64)
            is_open = (dues <= until) & (records[places, TAG] & GONE == 0)
            is_chosen = is_open & choose(records[places, TARGET])
            pairs = list(zip(dues[is_chosen].tolist(), places[is_chosen].tolist(), strict=True))
            for due, place in sorted(pairs) if name == "later" else pairs:
                message = self.message(records[place])
                found.append((stamp(message, group_of(message), due), name, place))
        return found

    def _drop(self, name: str, place: int) -> None:
        tags = self.records(name)[:, TAG]
        if not tags[place] & FOLLOWS:  # as on the Python engine, its id now cancels no other copy
            tags[place + 1 : place + 2] &= ~FOLLOWS
        tags[place] |= GONE

    def strike_off(self, message: Mail) -> None:
        self.world.unused_ids += 1

    def sift(self, stays: Callable[[Mail], bool], until: float) -> None:
        def are_absent(targets: Words) -> NDArray[np.bool_]:
            return np.asarray(self.engine.memory.refs.array[targets & SLOT_MASK] != targets)

        for message, name, place in self._find(are_absent, "later", "outbox", until=until):
            if stays(message):  # perhaps for another receiver
                self.records(name)[place, TARGET] = self.reference(target_of(message))
                self.world.for_model += target_of(message) is None
            else:
                self._drop(name, place)

    def _find_for(self, agents: Collection[Agent]) -> list[Found]:
        refs = self.engine.store.members_of(agents)
        return self._find(lambda it: np.isin(it, refs), "arrived", "held", "later", "outbox")

    def mail_for(self, agents: Collection[Agent]) -> list[Mail]:
        return [message for message, *_ in self._find_for(agents)]

    def take_mail(self, agents: Collection[Agent]) -> list[Mail]:
        found = self._find_for(agents)
        for _, name, place in found:
            self._drop(name, place)
            self.world.unread -= name == "arrived" and not self.engine.is_event
        self.inbox_ends.array[2 * (self.engine.store.members_of(agents) & SLOT_MASK)] = 0
        return [message for message, *_ in found]

    # Mail that comes.

    def _fits(self, message: Mail) -> bool:
        """If not, it is a dead letter, and the run ends after this step."""
        try:
            self.check_pause(message.content, [target_of(message)])
            self.record_of(message)
        except InputError as refusal:
            self.router.refuse(f"the message [{message}]", refusal)
            self.give_up(message)
            return False
        return True

    def put_last(self, messages: list[Mail]) -> None:
        now, messages = self.engine.clock.time, list(filter(self._fits, messages))
        self.append("later", [(it, it.id) for it in messages if (due_of(it) or 0) > now])
        self.append("outbox", [(it, it.id) for it in messages if (due_of(it) or 0) <= now])
        self.world.for_model += sum(target_of(message) is None for message in messages)

    def put_first(self, messages: list[Mail]) -> None:
        if messages:
            before = len(self.records("outbox"))
            self.put_last(messages)
            self.records("outbox")[:] = np.roll(self.records("outbox"), -before, axis=0)
            self.vector("outbox_ids").header.length = 0

    def is_held(self, agent: Agent) -> bool:
        return False

    def start_holding(self, agent: Agent) -> None:
        self.router.refuse(f"{agent.name}, which is paused", pauses_only_runs())


class ContainerEngine(CompiledEngine):
    queue: ContainerQueue
    queue_class = ContainerQueue
    is_in_container = True

    def party(self, number: int) -> Party:
        return self.queue.stand_ins[number] if number < 0 else self.decode(number)
