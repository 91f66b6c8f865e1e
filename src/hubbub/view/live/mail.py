"""The latest messages of a run, for the sequence diagram and an agent's recent mail."""

import reprlib
import time
from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from hubbub.messaging.message import Mail, group_of

KEPT = 5000
SHOWN = 80
MOST_LIFELINES = 14
MOST_CHOICES = 100
A_SECOND = 3000  # messages. More than that, and listening would cost a run its speed.

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 240


def short(value: object) -> str:
    """A value of any kind as a line of text. A `repr` that raises does no harm."""
    try:
        return value[:240] if isinstance(value, str) else _SHORT.repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


class Row(NamedTuple):
    id: int
    parent: int | None
    time: float
    sender: str
    receiver: str
    text: str
    conversation: str
    flow: str  # names the message that began the chain of causes


class MailLog:
    def __init__(self) -> None:
        self._rows: OrderedDict[int, Row] = OrderedDict()
        self.count = 0
        self.has_gaps = False
        self._credit, self._credited_at = float(KEPT), time.monotonic()

    def note(self, message: Mail) -> None:
        self._credit -= 1
        if self._credit < -KEPT:  # in a flood
            self.has_gaps = True
            return
        text, sender = short(message.content), message.sender
        talk = "" if message.conversation is None else short(message.conversation)
        first = message.id if group_of(message) is None else group_of(message)
        flow = f"{first}: {message.action[:30]} from {sender}"
        envelope = message.id, message.parent, message.time, sender, message.receiver
        self.add(Row(*envelope, text, talk, flow))

    def add(self, row: Row) -> None:
        cause = None if row.parent is None else self._rows.get(row.parent)
        self._rows[row.id] = row._replace(flow=cause.flow) if cause else row
        self.count += 1
        if len(self._rows) > KEPT:
            self._rows.popitem(last=False)

    def take(self) -> list[Row]:
        """Hand over the rows, oldest first."""
        rows, self._rows = self._rows, OrderedDict()
        self.can_afford_more()
        return list(rows.values())

    def can_afford_more(self) -> bool:
        now = time.monotonic()
        self._credit = min(KEPT, self._credit + (now - self._credited_at) * A_SECOND)
        self._credited_at = now
        return self._credit > 0

    def refill_credit(self) -> None:
        self._credit = KEPT

    def latest(self, agent: str = "", conversation: str = "", flow: str = "") -> Iterable[Row]:
        """The messages that match, newest first."""
        return (
            row
            for row in reversed(self._rows.values())
            if (not agent or agent in (row.sender, row.receiver))
            and conversation in ("", row.conversation)
            and flow in ("", row.flow)
        )

    def of_agent(self, name: str) -> list[dict[str, object]]:
        return [row._asdict() for row in islice(self.latest(name), 10)]

    def panel(self, agent: str, conversation: str, flow: str) -> dict[str, object]:
        rows: list[Row] = []
        lifelines: set[str] = set()
        for row in islice(self.latest(agent, conversation, flow), SHOWN):
            lifelines |= {row.sender, row.receiver}
            if len(lifelines) > MOST_LIFELINES:
                break
            rows.append(row)
        recent = list(islice(self.latest(), 1000))
        choices = {
            "agent": (name for row in recent for name in (row.sender, row.receiver)),
            "conversation": (row.conversation for row in recent if row.conversation),
            "flow": (row.flow for row in recent),
        }
        return {
            "rows": [row._asdict() for row in reversed(rows)],
            "choices": {key: [*dict.fromkeys(all)][:MOST_CHOICES] for key, all in choices.items()},
            "count": self.count,
            "has_gaps": self.has_gaps,
        }
