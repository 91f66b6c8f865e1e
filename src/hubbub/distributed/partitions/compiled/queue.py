"""The queue in the driver of compiled partitions.

What the hooks send waits here until the next activation. All mail comes back only when something
asks to see it, as a checkpoint does.
"""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from hubbub.core.engine import Engine
from hubbub.distributed.partitions.compiled.parcels import DRY_RUN
from hubbub.distributed.partitions.compiled.protocol import MailReport, Order
from hubbub.messaging.events import PauseEvent
from hubbub.messaging.message import Absent, Mail, Party
from hubbub.messaging.queue import Backlog, Posted, pauses_only_runs
from hubbub.simultaneous.queue import SimultaneousQueue

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.store import RemoteStore

T = TypeVar("T")
Boxes = dict[str, list[tuple[Order, Posted]]]  # by the name of the native vector
BOXES = ("arrived", "later", "outbox")


class RemoteQueue(SimultaneousQueue):
    def __init__(self, engine: Engine, store: "RemoteStore") -> None:
        super().__init__(engine)
        self._store = store
        self.is_away = False  # whether the partitions have any
        self._has_unread = self._has_deliverable = False
        self.heard = 0, 0  # how many they have handled and cancelled

    def enqueue(self, source: Party, targets: list[Party], content: object, *rest: Any) -> int:
        """Refuses what a partition would, as an error there loses the agents."""
        from hubbub.compiled import queue as native
        from hubbub.compiled.compiler.typesystem.types import content_class, content_type

        if type(content) is PauseEvent and any(target is not None for target in targets):
            raise pauses_only_runs()
        native.packed(content_type(content_class(type(content))), content, DRY_RUN)
        if (conversation := rest[1]) is not None and type(conversation) is not str:
            native.numbered_conversation(conversation)
        for party in (source, *targets):
            if isinstance(party, Absent):
                native.id_of_absent(self.engine.names, party)
        return super().enqueue(source, targets, content, *rest)

    # Between here and the partitions.

    def staged(self) -> list[Mail]:
        return super().all_pending()

    def dispatch(self) -> list[bytes]:
        """All that is here, dealt out so that the copies of one message stay together."""
        if self.held:
            raise pauses_only_runs()
        here, count = self._backlog_here(), self._store.partitions
        every = {
            "arrived": [(it, it.id) for it in here.unread],
            "later": here.later,
            "outbox": here.outbox,
        }
        dealt: list[Boxes] = [{name: [] for name in BOXES} for _ in range(count)]
        for place, (name, posted) in enumerate((box, it) for box in BOXES for it in every[box]):
            dealt[posted[1] % count][name].append(((place,), posted))
        packed = [self._store.wire.checked(each, "A message") for each in dealt]
        self.outbox, self.later, self.inboxes, self.by_id = [], [], {}, {}
        return packed

    def _backlog_here(self) -> Backlog:
        was, self.is_away = self.is_away, False
        try:
            return super().backlog()
        finally:
            self.is_away = was

    def fetch(self) -> None:
        if not self.is_away:
            return
        boxes: list[Boxes] = self._store.ask("give_mail", with_mail=True)
        unread, later, outbox = (_in_order(each[name] for each in boxes) for name in BOXES)
        counts = self.next_id, *self.totals()
        self.restore(Backlog(*counts, outbox, later, [message for message, _ in unread], [], {}))

    def hear(self, reports: list[MailReport]) -> None:
        self.is_away = any(report.has_any for report in reports)
        self._has_unread = any(report.has_unread for report in reports)
        self._has_deliverable = any(report.has_deliverable for report in reports)
        for report in reports:
            self.in_use = True
            self.sent_otherwise += report.sent - (report.next_message - self.next_id)
            self.next_id = report.next_message
            self.dead_count += report.dead_count
        heard = sum(it.handled for it in reports), sum(it.cancelled for it in reports)
        self.handled += heard[0] - self.heard[0]
        self.cancelled += heard[1] - self.heard[1]
        self.heard = heard
        self.dead += _in_order(report.dead for report in reports)
        for message in _in_order(report.traced for report in reports):
            for listener in self.listeners:
                listener(message)

    def distribute_elsewhere(self) -> bool:
        """Whether the partitions have put what is due into inboxes. If not, all mail is here."""
        replies = self._store.ask("distribute", with_mail=True) if self.is_away else []
        if not replies or replies[0] is None:
            self.fetch()
            return False
        self.batch += reversed(_in_order(replies))
        while self.batch:
            self.hand_to_model(self.batch.pop())
        return True

    # What needs all mail.

    def cancel(self, id: int) -> bool:
        is_found = super().cancel(id)
        return is_found or (self.is_away and abs(id) < 2**62 and any(self._store.ask("cancel", id)))

    def has_deliverable(self) -> bool:
        if self._store.has_news():  # a death makes timers void
            self._store.ask("")
        return self._has_deliverable or super().has_deliverable()

    def unread(self) -> list[Mail]:
        if self._has_unread:
            self.fetch()
        return super().unread()

    def drop_orphans(self) -> None:
        if self._has_unread:
            self.fetch()
        super().drop_orphans()

    def all_pending(self) -> list[Mail]:
        self.fetch()
        return super().all_pending()


def _in_order(lists: Iterable[list[tuple[Order, T]]]) -> list[T]:
    return [item for _, item in sorted(chain.from_iterable(lists), key=itemgetter(0))]
