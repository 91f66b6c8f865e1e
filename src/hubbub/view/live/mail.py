"""The latest messages of a run, for the sequence diagram and an agent's recent mail."""

import time
from bisect import bisect_left
from collections import OrderedDict, deque
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from hubbub.core.columns import Json
from hubbub.core.engine import engine_of
from hubbub.messaging.message import ALL, Mail, group_of
from hubbub.messaging.queue import queue_of
from hubbub.simulation.model import Model
from hubbub.view.live.text import beginning, short
from hubbub.view.live.wishes import Wishes

KEPT = 5000
A_PAGE = 80
OF_AN_AGENT = 10
CHOICES = 100
LETTERS = 10_000
A_SECOND = 3000  # messages. More than that, and listening would cost a run its speed.


@dataclass(slots=True)
class Row:
    id: int
    parent: int | None
    group: int | None  # for a copy of a broadcast, the first copy's id
    time: float
    sender: str
    receiver: str
    action: str
    text: str
    is_cut: bool
    conversation: str
    number: int = 0  # counts the rows of a log from 1
    flow: str = ""  # names the message that began the chain of causes
    is_dead: bool = False

    def shown(self) -> Json:
        names = "number time sender receiver text is_cut conversation flow is_dead"
        return {name: getattr(self, name) for name in names.split()}


class Batch(NamedTuple):
    """What has been heard since the last one."""

    rows: list[Row]
    forgotten: int  # earlier rows, for which there was no room
    has_gaps: bool
    dead: list[int]  # the ids of dead letters
    dead_count: int  # with those that the model has not kept


class Listener:
    """Hears a model's messages, as far as that costs the run little."""

    def __init__(self, model: Model) -> None:
        self._model, self._queue = model, queue_of(engine_of(model))
        self._rows: deque[Row] = deque(maxlen=KEPT)
        self._heard, self._dead_count = 0, self._queue.dead_count
        self.has_gaps = False
        self._credit, self._credited_at = float(KEPT), time.monotonic()

    def listen(self, is_on: bool) -> None:
        self._queue.listen(self._note, is_on)

    def note_pending(self) -> None:
        """What was sent before anybody listened."""
        with engine_of(self._model).streams.observing():
            for message in self._model.event_bus.pending:
                self._note(message)

    def _note(self, message: Mail) -> None:
        self._credit -= 1
        if self._credit < -KEPT:  # in a flood
            self.has_gaps = True
            return
        talk = "" if message.conversation is None else short(message.conversation)
        envelope = message.id, message.parent, group_of(message), message.time
        words = message.sender, message.receiver, short(message.action, 30)
        self._rows.append(Row(*envelope, *words, *beginning(message.content, LETTERS), talk))
        self._heard += 1

    def can_afford_more(self) -> bool:
        now = time.monotonic()
        self._credit = min(KEPT, self._credit + (now - self._credited_at) * A_SECOND)
        self._credited_at = now
        return self._credit > 0

    def refill_credit(self) -> None:
        self._credit = KEPT

    def take(self) -> Batch:
        rows, deaths = list(self._rows), self._queue.dead_count - self._dead_count
        dead = [each.id for each in islice(reversed(self._queue.dead), max(deaths, 0))]
        batch = Batch(rows, self._heard - len(rows), self.has_gaps, dead, deaths)
        self._rows.clear()
        self._heard, self._dead_count = 0, self._queue.dead_count
        return batch


class MailLog:
    def __init__(self) -> None:
        self._rows: OrderedDict[int, Row] = OrderedDict()
        self._count = self._dead_count = 0
        self._has_gaps = self._has_unmarked = False

    def __bool__(self) -> bool:
        return bool(self._count or self._has_gaps)

    def add(self, batch: Batch) -> None:
        self._count += batch.forgotten
        for row in batch.rows:
            if row.id not in self._rows:  # after a rollback, a cluster sends some again
                self._count += 1
                row.number = self._count
                row.flow, self._rows[row.id] = self._flow_of(row), row
        for id in self._rows.keys() & batch.dead:
            self._rows[id].is_dead = True
        while len(self._rows) > KEPT:
            self._rows.popitem(last=False)
        self._dead_count += batch.dead_count
        self._has_gaps |= batch.has_gaps
        self._has_unmarked |= batch.dead_count > len(batch.dead)

    def roll_back(self, time: float) -> None:
        """Forget what was sent later."""
        while self._rows and next(reversed(self._rows.values())).time > time:
            self._rows.popitem()
            self._count -= 1

    def _flow_of(self, row: Row) -> str:
        for id in (row.parent, row.group):
            if id is not None and id in self._rows:
                return self._rows[id].flow
        receiver = row.receiver if row.group is None else ALL
        cause = "" if row.parent is None else " (its cause is not kept)"
        return f"{row.number}. {row.sender} → {receiver}: {row.action}{cause}"

    def _matching(self, agent: str, conversation: str = "", flow: str = "") -> list[Row]:
        return [
            row
            for row in self._rows.values()
            if (not agent or agent in (row.sender, row.receiver))
            and conversation in ("", row.conversation)
            and flow in ("", row.flow)
        ]

    def of_agent(self, name: str) -> Json:
        """Its latest messages, newest first."""
        rows = self._matching(name)
        return {"rows": [row.shown() for row in rows[::-1][:OF_AN_AGENT]], "count": len(rows)}

    def panel(self, wishes: Wishes) -> Json:
        """One page of the messages that match, and the first numbers of the pages beside it."""
        asked = wishes.agent, wishes.conversation, wishes.flow
        rows = self._matching(*asked)
        start = bisect_left(rows, wishes.first, key=lambda row: row.number)
        if not wishes.first or start == len(rows):
            start = max(len(rows) - A_PAGE, 0)
        return {
            "asked": [*asked, wishes.first],
            "rows": [row.shown() for row in rows[start : start + A_PAGE]],
            "start": start,
            "matches": len(rows),
            "earlier": rows[max(start - A_PAGE, 0)].number if start else 0,
            "later": rows[start + A_PAGE].number if start + A_PAGE < len(rows) else 0,
            "choices": self._choices(wishes),
            "kept": len(self._rows),
            "count": self._count,
            "dead_count": self._dead_count,
            "has_gaps": self._has_gaps,
            "has_unmarked": self._has_unmarked,
        }

    def _choices(self, wishes: Wishes) -> Json:
        """For each filter, its most recent values."""
        rows, choices = list(reversed(self._rows.values())), {}
        for key, values in {
            "agent": [name for row in rows for name in (row.sender, row.receiver)],
            "conversation": [row.conversation for row in rows if row.conversation],
            "flow": [row.flow for row in rows],
        }.items():
            names = list(dict.fromkeys(values))
            choices[key] = {"names": names[: wishes.most(key, CHOICES)], "count": len(names)}
        return choices
