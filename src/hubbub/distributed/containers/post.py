"""Mail between containers.

A message for elsewhere waits in the ordinary queues, so that it can be cancelled, until it is due
in the next step. It then leaves as a row of plain data.
"""

import heapq
from collections import defaultdict
from typing import Any

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import InputError, RunError, UnknownNameError, suggest
from hubbub.distributed.wire import SIMPLE, Wire
from hubbub.messaging.bus import Mail
from hubbub.messaging.copies import private_copy
from hubbub.messaging.delivery import PythonBus
from hubbub.messaging.events import (
    CONTROLS,
    DATA_REQUESTS,
    EndEvent,
    Event,
    PauseEvent,
    ResumeEvent,
)
from hubbub.messaging.message import ALL, ENV, Absent, Away, Message
from hubbub.simultaneous.bus import SimultaneousBus
from hubbub.space.base import Space

Passport = tuple[str, int, int]  # the name and number of a mobile agent's first container; its id
# id, time, sender, receiver, content, conversation, parent, is a broadcast, time still to wait
Row = tuple[int, float, str | None, str | Passport, Any, Any, int | None, bool, float]
RECEIVER = 3


class PostWire(Wire):
    """An agent in a message or in a traveller's state becomes its address."""

    bus: "Post"

    def refer(self, value: Any) -> Any:
        if isinstance(value, Agent) and hasattr(value, "_id"):
            return "agent", self.bus.container, self.bus.passports.get(value._id), value.name
        if value is self.bus._model or isinstance(value, (Space, AgentSet)):
            raise InputError(f"a {type(value).__name__} belongs to its container")
        return None

    def resolve(self, reference: Any) -> Any:
        _, container, passport, name = reference
        if passport and self.bus.whereabouts.get(passport) == self.bus.container:
            return self.bus.holder_of(passport, name)
        return Away(name, container, passport)


class Post(PythonBus):
    wire: PostWire
    ask: Any

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.number = 0  # unlike the container's name, never used again
        self.former_peers: set[str] = set()
        self.passports: dict[int, Passport] = {}  # by id, of all who have come or gone
        self.holders: dict[Passport, int] = {}  # the latest id of each
        self.whereabouts: dict[Passport, str] = {}
        self.departures: dict[int, str] = {}
        self.inbound: list[Row] = []
        self.just_left: list[Passport] = []
        self.just_came: set[int] = set()
        self.has_sent_end = False
        self._overdue: list[Mail] = []  # under "event", what fell due within the step
        self._classes: dict[Any, Any] = {}  # each class of event as bytes, and the reverse

    # Addresses.

    def _resolve(self, to: Any) -> list[Any]:
        if not (isinstance(to, str) and "@" in to):
            return super()._resolve(to)
        name, _, container = to.rpartition("@")
        if container == ALL:
            return [
                t for each in (self.container, *self.peers) for t in self._resolve(f"{name}@{each}")
            ]
        if container == self.container:
            return self._everyone_but(self._sender()) if name == ALL else super()._resolve(name)
        if container not in self.peers and container not in self.former_peers:
            cure = suggest(container, [str(self.container), *self.peers])
            raise UnknownNameError(f"There is no container {container!r}. {cure}")
        return [Away(name, container)]

    def _sender(self) -> Any:
        engine = self._engine
        return engine.actor_of_task() if engine.actor_of_task else engine.actor

    def _checked(self, to: Any) -> Any:
        return to if isinstance(to, str) and "@" in to else super()._checked(to)

    def holder_of(self, passport: Passport, name: str) -> Any:
        id = self.holders.get(passport)  # none if it ended with an earlier container of this name
        return (id is not None and self._engine.names.living(id)) or Absent(name)

    def _redirected(self, target: Any) -> Any:
        """Where mail goes that is for someone who is not among the living here."""
        if type(target) is Away:
            passport, name = target.passport, target.key
            if passport not in self.whereabouts:
                return self._local(name) if target.container == self.container else target
        else:
            id: Any = (
                target._id if isinstance(target, Agent) else self._engine.names.id_of(target.name)
            )
            passport = self.passports.get(id)
            name = target.name
        if passport is None:
            return target
        if (container := self.whereabouts[passport]) == self.container:
            return self.holder_of(passport, name)
        return Away(name, container, passport)

    def _local(self, name: str) -> Any:
        if name == ENV:
            return None
        return self._engine.names.find(name) or self._redirected(Absent(name))

    # Sending.

    def _send(self, source: Any, to: Any, content: Any, *rest: Any) -> int:
        if type(content) in CONTROLS and isinstance(to, str) and to.partition("@")[0] in (ENV, ALL):
            to = ENV
        return super()._send(source, to, content, *rest)

    def _is_broadcast(self, to: Any) -> bool:
        return isinstance(to, str) and to.partition("@")[0] == ALL

    def _post(self, source: Any, targets: list[Any], content: Any, *rest: Any) -> int:
        if type(content) in CONTROLS and targets and targets[-1] is None:  # it is for the whole run
            targets = [*targets, *(Away(ALL, peer) for peer in self.peers)]
        if any(each is not None and each._removed and self._is_abroad(each) for each in targets):
            self.packed(content), self.packed(rest[1])
        return super()._post(source, targets, content, *rest)

    def _is_abroad(self, target: Any) -> bool:
        return type(self._redirected(target)) is Away

    def _send_quickly(self, source: Any, to: Any, content: Any, conversation: Any) -> int:
        is_abroad = type(content) is not str and to is not None and to._removed
        if is_abroad and not _is_flat(content) and self._is_abroad(to):
            self.packed(content)
        return super()._send_quickly(source, to, content, conversation)

    async def _request(self, source: Any, to: Any, content: Any, timeout: float | None) -> Mail:
        is_abroad = any(type(each) is Away for each in self._resolve(to))
        if is_abroad and type(content) not in DATA_REQUESTS:
            raise RunError(
                "Mail reaches another container in the next step, so a request cannot wait for "
                "its reply. Send it and handle the reply, or use get_data or set_data."
            )
        return await super()._request(source, to, content, timeout)

    def packed(self, content: Any) -> Any:
        if type(content) in SIMPLE:
            return content
        if not _is_flat(content):
            return None, self.wire.checked(content, f"The message's {type(content).__name__}")
        if (cls := type(content)) not in self._classes:
            self._classes[cls] = self.wire.dumps(cls)
        return self._classes[cls], content.__dict__

    def unpacked(self, packed: Any) -> Any:
        if type(packed) is not tuple:
            return packed
        if (key := packed[0]) is None:
            return self.wire.loads(packed[1])
        if key not in self._classes:
            self._classes[key] = self.wire.loads(key)
        event = object.__new__(self._classes[key])
        event.__dict__.update(packed[1])
        return event

    # Leaving and arriving.

    def _bury(self, message: Mail) -> None:
        target = message._target
        is_void = target is message.source or message._due is None
        if target is None or not target._removed or is_void:
            return super()._bury(message)
        message._target = target = self._redirected(target)
        if type(target) is Away and target.container in self.peers:
            return self._overdue.append(message)
        if target is None or not target._removed:
            return self._outbox.append(message)
        return super()._bury(message)

    def row_of(self, message: Mail, receiver: Any) -> Row:
        """The message leaves this container's accounts."""
        source, content, conversation = message.source, message.content, message.conversation
        if source is None or type(source) is not Away:
            sender = f"{ENV if source is None else source.name}@{self.container}"
        else:
            sender = source.name
        row = (
            message.id,
            message.time,
            None if source is message._target else sender,
            receiver,
            content if type(content) is str else self.packed(content),
            None if conversation is None else self.packed(conversation),
            message.parent,
            message._group is not None,
            (message._due or 0.0) - self._engine.time,
        )
        message._due = None
        self._sent_otherwise -= 1
        if self._by_id:
            self._by_id.pop(message.id, None)
        return row

    def take_outbound(self) -> dict[str, list[Row]]:
        """What is due elsewhere in the next step, by container."""
        rows: dict[str, list[Row]] = defaultdict(list)
        peers, is_simple = self.peers, not self.passports

        def stays(message: Mail) -> bool:
            target = message._target
            if target is None or not target._removed or message._due is None:
                return True
            if not (is_simple and type(target) is Away and target.container in peers):
                if target is message.source:
                    return True
                message._target = target = self._redirected(target)
                if type(target) is not Away or target.container not in peers:
                    return True
            self.has_sent_end |= target.key == ALL and type(message.content) is EndEvent
            rows[target.container].append(self.row_of(message, target.passport or target.key))
            return False

        soon, later, limit = [], self._later, self._engine.time + 1
        while later and later[0][0] <= limit:
            soon.append(heapq.heappop(later))
        overdue, self._overdue = self._overdue, []
        overdue = list(filter(stays, overdue))
        for entry in soon:
            if stays(entry[2]):
                heapq.heappush(later, entry)
        self._outbox = overdue + list(filter(stays, self._outbox))
        return rows

    def accept(self, rows: list[Row]) -> dict[str, list[Row]]:
        """Keep rows for the next step, and return those whose receivers have moved on."""
        onward: dict[str, list[Row]] = defaultdict(list)
        if self.just_left or self.just_came:
            rows = [each for row in rows for each in self._as_before_the_moves(row)]
            self.just_left, self.just_came = [], set()
        for row in rows if self.passports else ():
            target = None if row[RECEIVER] == ALL else self._target_of(row[RECEIVER])
            if type(target) is Away and target.container in self.peers:
                onward[target.container].append((*row[:3], target.passport, *row[4:]))
            else:
                self.inbound.append(row)
        if not self.passports:
            self.inbound += rows
        return onward

    def _as_before_the_moves(self, row: Row) -> list[Row]:
        """A broadcast is for those who were here when it was sent."""
        if row[RECEIVER] != ALL or type(content := self.unpacked(row[4])) in (
            PauseEvent,
            ResumeEvent,
        ):
            return [row]
        stayed = [a for a in self._hearers(content) if a is None or a._id not in self.just_came]
        names = [ENV if each is None else each.name for each in stayed]
        return [(*row[:3], key, *row[4:7], True, row[8]) for key in (*names, *self.just_left)]

    def _target_of(self, key: Any) -> Any:
        if type(key) is not str:
            return self._redirected(Away("a traveller", str(self.container), key))
        return Absent(key) if "@" in key else self._local(key)

    def messages_of(self, rows: list[Row]) -> list[Mail]:
        senders: dict[str, Any] = {}
        targets: dict[Any, Any] = {}
        found, now = [], self._engine.time
        for id, time, sender, key, packed, conversation, parent, is_broadcast, wait in rows:
            content = self.unpacked(packed) if type(packed) is tuple else packed
            if key not in targets and key != ALL:
                targets[key] = self._target_of(key)
            if sender is not None and sender not in senders:
                name, _, container = sender.rpartition("@")
                is_here = container == self.container or sender == ENV  # that is `Cluster.send`
                senders[sender] = self._local(name or ENV) if is_here else Away(name, container)
            talk = conversation and self.unpacked(conversation)
            source = targets[key] if sender is None else senders[sender]
            for target in self._hearers(content) if key == ALL else (targets[key],):
                own = private_copy(content) if key == ALL else content
                found.append(message := Message(id, time, source, target, own, talk, parent))
                message._due = now + wait if wait > 0 else now
                if is_broadcast or key == ALL:
                    message._group = id
        self._sent_otherwise += len(found)
        self._in_use |= bool(found)
        return found

    def _hearers(self, content: Any) -> list[Any]:
        if type(content) not in CONTROLS:
            return self._everyone_but(None)
        return [*self._everyone_but(None), None] if type(content) is EndEvent else [None]

    def open_inbound(self) -> None:
        """Queue what has arrived, ahead of the mail from here."""
        if self.passports:  # so that mail which had to follow its receiver keeps its place
            self.inbound.sort(key=lambda row: row[1])
        rows, self.inbound = self.inbound, []
        self.queue(rows)

    def queue(self, rows: list[Row]) -> None:
        soon = []
        for message in self.messages_of(rows):
            if message._due > self._engine.time:  # type: ignore[operator]
                self._delayed += 1
                heapq.heappush(self._later, (message._due, self._delayed, message))  # type: ignore[misc]
                self._by_id.setdefault(message.id, []).append(message)
            else:
                soon.append(message)
        self._outbox[:0] = soon

    def _consult(self, awaited: Any) -> bool:
        questions = [each for each in self._overdue if each.id in awaited]
        if not questions:
            return False
        self._overdue = [each for each in self._overdue if each.id not in awaited]
        rows = [(q._target.container, self.row_of(q, q._target.key)) for q in questions]
        for question, row in zip(questions, self.ask(rows), strict=True):
            for answer in self.messages_of([row] if row else []):
                answer.source, answer._target = question._target, question.source
                self._outbox.append(answer)
        return True

    def _migrate(self, agent: Agent[Any], container: str) -> None:
        from hubbub.distributed.containers.travel import ask_to_leave

        ask_to_leave(self, agent, container)

    def _attend(self) -> None:
        """A pause is the driver's to keep, between steps."""
        self._needs_attention = False
        self._take_in()


class SimultaneousPost(Post, SimultaneousBus):
    pass


def _is_flat(content: Any) -> bool:
    return isinstance(content, Event) and SIMPLE.issuperset(map(type, content.__dict__.values()))
