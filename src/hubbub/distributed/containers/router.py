"""Mail between containers.

A message for elsewhere waits in the ordinary queues, so that it can be cancelled, until it is due
in the next step. It then leaves as a *packet*, which is a tuple of plain data.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Final, cast

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, RunError, UnknownNameError, suggest
from hubbub.core.identity import id_of, is_added, is_removed
from hubbub.core.reflection import SCALARS
from hubbub.distributed.wire import Wire
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import CONTROLS, DATA_REQUESTS, EndEvent, Event
from hubbub.messaging.message import (
    ALL,
    ENV,
    Absent,
    Away,
    Mail,
    Message,
    Party,
    redirect,
    target_of,
)
from hubbub.messaging.python_queue import PythonQueue
from hubbub.messaging.router import Router
from hubbub.space.base import Space

if TYPE_CHECKING:  # it loads LLVM
    from hubbub.distributed.containers.compiled import ContainerQueue

Passport = tuple[str, int, int]  # the name and number of a mobile agent's first container; its id
Key = str | Passport  # names a receiver within its container
# id, time, sender, receiver, content, conversation, parent, is a broadcast, time still to wait.
# A plain tuple, as one is made and pickled for each message.
Packet = tuple[int, float, str | None, Key, object, object, int | None, bool, float]
RECEIVER: Final = 3
Question = tuple[str, Packet]  # a data request, and the container that it is for
Ask = Callable[[list[Question]], list[Packet | None]]
Reference = tuple[str, str, Passport | None, str]  # "agent", and its container, passport and name


class MailWire(Wire):
    """An agent in a message or in a traveller's state becomes its address."""

    router: "ClusterRouter"

    def refer(self, value: object) -> Reference | None:
        if isinstance(value, Agent) and is_added(value):
            passport = self.router.passports.get(id_of(value))
            return "agent", self.router.container, passport, value.name
        if value is self.router.model or isinstance(value, (Space, AgentSet)):
            raise InputError(f"a {type(value).__name__} belongs to its container")
        return None

    def resolve(self, reference: Reference) -> Party:
        _, container, passport, name = reference
        if passport and self.router.whereabouts.get(passport) == self.router.container:
            return self.router.holder_of(passport, name)
        return Away(name, container, passport)


class ClusterRouter(Router):
    container: str

    def __init__(self, engine: Engine, name: str, wire: MailWire, ask: Ask) -> None:
        super().__init__(engine)
        self.queue = cast("PythonQueue | ContainerQueue", engine.queue)
        self.container, self.wire, self._ask = name, wire, ask
        self.queue.router, self.queue.checks_abroad, wire.router = self, self.check_content, self
        self.number = 0  # unlike the container's name, never used again
        self.former_peers: set[str] = set()
        self.passports: dict[int, Passport] = {}  # by id, of all who have come or gone
        self.holders: dict[Passport, int] = {}  # the latest id of each
        self.whereabouts: dict[Passport, str] = {}
        self.departures: dict[int, str] = {}
        self.inbound: list[Packet] = []
        self.just_left: list[Passport] = []
        self.just_came: set[int] = set()
        self.has_sent_end = False
        self.refusal: InputError | None = None  # of something that came, raised after the step
        self._overdue: list[Mail] = []  # under "event", what fell due within the step
        self._pickled: dict[type, bytes] = {}  # each class of event
        self._unpickled: dict[bytes, type[Event]] = {}

    # Addresses.

    def resolve(self, to: object) -> list[Party]:
        if not (isinstance(to, str) and "@" in to):
            return super().resolve(to)
        name, _, container = to.rpartition("@")
        if container == ALL:
            return super().resolve([f"{name}@{each}" for each in (self.container, *self.peers)])
        if container == self.container:
            return self.everyone_but(self.engine.caller()) if name == ALL else super().resolve(name)
        if container not in self.peers and container not in self.former_peers:
            cure = suggest(container, [self.container, *self.peers])
            raise UnknownNameError(f"There is no container {container!r}. {cure}")
        return [Away(name, container)]

    def checked(self, to: object) -> object:
        return to if isinstance(to, str) and "@" in to else super().checked(to)

    def holder_of(self, passport: Passport, name: str) -> Party:
        id = self.holders.get(passport)  # none if it ended with an earlier container of this name
        return (id is not None and self.engine.names.living(id)) or Absent(name)

    def _redirected(self, target: Agent | Absent) -> Party:
        """Where mail goes that is for someone who is not among the living here."""
        if type(target) is Away:
            passport, name = target.passport, target.key
            if passport not in self.whereabouts:
                return self._local(name) if target.container == self.container else target
        else:
            name = target.name
            id = id_of(target) if isinstance(target, Agent) else self.engine.names.id_of(name)
            passport = None if id is None else self.passports.get(id)
        if passport is None:
            return target
        if (container := self.whereabouts[passport]) == self.container:
            return self.holder_of(passport, name)
        return Away(name, container, passport)

    def _local(self, name: str) -> Party:
        if name == ENV:
            return None
        return self.engine.names.find(name) or self._redirected(Absent(name))

    # Sending.

    def targets(
        self, source: Party, to: object, content: object, conversation: object
    ) -> tuple[list[Party], bool]:
        is_control = type(content) in CONTROLS
        if is_control and isinstance(to, str) and to.partition("@")[0] in (ENV, ALL):
            to = ENV
        targets, is_broadcast = super().targets(source, to, content, conversation)
        if is_control and targets and targets[-1] is None:  # it is for the whole run
            targets += (Away(ALL, peer) for peer in self.peers)
        if any(map(self._is_abroad, targets)):
            self.packed(content), self.packed(conversation)
        return targets, is_broadcast

    def is_broadcast(self, to: object) -> bool:
        return isinstance(to, str) and to.partition("@")[0] == ALL

    def _is_abroad(self, target: Party) -> bool:
        return target is not None and is_removed(target) and type(self._redirected(target)) is Away

    def check_content(self, to: Party, content: object) -> None:
        if to is not None and is_removed(to) and not _is_flat(content) and self._is_abroad(to):
            self.packed(content)

    def check_request(self, to: object, content: object) -> None:
        is_abroad = any(type(each) is Away for each in self.resolve(to))
        if is_abroad and type(content) not in DATA_REQUESTS:
            raise RunError(
                "Mail reaches another container in the next step, so a request cannot wait for "
                "its reply. Send it and handle the reply, or use get_data or set_data."
            )

    def packed(self, content: object) -> object:
        if type(content) in SCALARS:
            return content
        if not _is_flat(content):
            return None, self.wire.checked(content, f"The message's {type(content).__name__}")
        if (cls := type(content)) not in self._pickled:
            self._pickled[cls] = self.wire.dumps(cls)
        return self._pickled[cls], content.__dict__

    def unpacked(self, packed: object) -> object:
        if type(packed) is not tuple:
            return packed
        if (key := packed[0]) is None:
            return self.wire.loads(packed[1])
        if key not in self._unpickled:
            self._unpickled[key] = self.wire.loads(key)
        event = object.__new__(self._unpickled[key])
        event.__dict__.update(packed[1])
        return event

    # Leaving and arriving.

    def forward(self, message: Mail) -> bool:
        target = target_of(message)
        if target is None or not is_removed(target) or target is message.source:
            return False
        redirect(message, target := self._redirected(target))
        if type(target) is Away and target.container in self.peers:
            self._overdue.append(message)
        elif target is None or not is_removed(target):
            self.queue.put_last([message])
        else:
            return False
        return True

    def packet_of(self, message: Mail, receiver: Key) -> Packet:
        """The message leaves this container's accounts."""
        source, content, conversation = message.source, message.content, message.conversation
        if type(source) is not Away:
            sender = f"{ENV if source is None else source.name}@{self.container}"
        else:
            sender = source.name
        packet = (
            message.id,
            message.time,
            None if source is message._target else sender,
            receiver,
            content if type(content) is str else self.packed(content),
            None if conversation is None else self.packed(conversation),
            message.parent,
            message._group is not None,
            (message._due or 0.0) - self.engine.clock.time,
        )
        self.queue.strike_off(message)
        return packet

    def take_outbound(self) -> dict[str, list[Packet]]:
        """What is due elsewhere in the next step, by container."""
        packets: dict[str, list[Packet]] = defaultdict(list)
        peers, is_simple = self.peers, not self.passports

        def stays(message: Mail) -> bool:
            target = message._target
            if target is None or not target._removed or message._due is None:
                return True
            if not (is_simple and type(target) is Away and target.container in peers):
                if target is message.source:
                    return True
                redirect(message, target := self._redirected(target))
                if type(target) is not Away or target.container not in peers:
                    return True
            self.has_sent_end |= target.key == ALL and type(message.content) is EndEvent
            packets[target.container].append(self.packet_of(message, target.passport or target.key))
            return False

        overdue, self._overdue = self._overdue, []
        overdue = list(filter(stays, overdue))
        self.queue.sift(stays, self.engine.clock.time + 1)
        self.queue.put_first(overdue)
        return packets

    def accept(self, packets: list[Packet]) -> dict[str, list[Packet]]:
        """Keep packets for the next step, and return those whose receivers have moved on."""
        onward: dict[str, list[Packet]] = defaultdict(list)
        if self.just_left or self.just_came:
            packets = [each for packet in packets for each in self._as_before_the_moves(packet)]
            self.just_left, self.just_came = [], set()
        if not self.passports:
            self.inbound += packets
            return onward
        for packet in packets:
            target = None if packet[RECEIVER] == ALL else self._target_of(packet[RECEIVER])
            if type(target) is Away and target.container in self.peers:
                onward[target.container].append((*packet[:3], target.passport, *packet[4:]))
            else:
                self.inbound.append(packet)
        return onward

    def _as_before_the_moves(self, packet: Packet) -> list[Packet]:
        """A broadcast is for those who were here when it was sent."""
        if packet[RECEIVER] != ALL:
            return [packet]
        content = self.unpacked(packet[4])
        if type(content) in CONTROLS and type(content) is not EndEvent:  # only the model hears it
            return [packet]
        stayed = [a for a in self.hearers(content) if a is None or id_of(a) not in self.just_came]
        keys: list[Key] = [ENV if each is None else each.name for each in stayed]
        return [(*packet[:3], key, *packet[4:7], True, packet[8]) for key in keys + self.just_left]

    def _target_of(self, key: Key) -> Party:
        if type(key) is not str:
            return self._redirected(Away("a traveller", self.container, key))
        return Absent(key) if "@" in key else self._local(key)

    def messages_of(self, packets: list[Packet]) -> list[Mail]:
        senders: dict[str, Party] = {}
        targets: dict[Key, Party] = {}
        found, now = [], self.engine.clock.time
        for id, time, sender, key, packed, conversation, parent, is_broadcast, wait in packets:
            content = self.unpacked(packed) if type(packed) is tuple else packed
            if key not in targets and key != ALL:
                targets[key] = self._target_of(key)
            if sender is not None and sender not in senders:
                name, _, container = sender.rpartition("@")
                is_here = container == self.container or sender == ENV  # that is `Cluster.send`
                senders[sender] = self._local(name or ENV) if is_here else Away(name, container)
            talk = conversation and self.unpacked(conversation)
            source = targets[key] if sender is None else senders[sender]
            for target in self.hearers(content) if key == ALL else (targets[key],):
                own = private_copy(content) if key == ALL else content
                message = Message(id, time, source, target, own, talk, parent)
                group = id if is_broadcast or key == ALL else None
                message._group, message._due = group, now + wait if wait > 0 else now
                found.append(message)
        self.queue.sent_otherwise += len(found)
        self.queue.in_use |= bool(found)
        return found

    def open_inbound(self) -> None:
        """Queue what has arrived, ahead of the mail from here."""
        if self.passports:  # so that mail which had to follow its receiver keeps its place
            self.inbound.sort(key=lambda packet: packet[1])
        packets, self.inbound = self.inbound, []
        self.queue.put_first(self.messages_of(packets))

    def refuse(self, what: str, why: object) -> None:
        self.refusal = self.refusal or InputError(
            f"The compiled container {self.container!r} cannot take in {what}. {why} "
            "Or give its model engine='python'."
        )

    def consult(self, awaited: Container[int]) -> None:
        questions = [each for each in self._overdue if each.id in awaited]
        if not questions:
            return
        self._overdue = [each for each in self._overdue if each.id not in awaited]
        asked = [(target_of(q).container, self.packet_of(q, target_of(q).key)) for q in questions]
        for question, packet in zip(questions, self._ask(asked), strict=True):
            for answer in self.messages_of([packet] if packet else []):
                answer.source = target_of(question)
                redirect(answer, question.source)
                self.queue.put_last([answer])

    def migrate(self, agent: Agent, container: str) -> None:
        from hubbub.distributed.containers.travel import ask_to_leave

        ask_to_leave(self, agent, container)


def _is_flat(content: object) -> bool:
    return isinstance(content, Event) and SCALARS.issuperset(map(type, content.__dict__.values()))


def returned(blob: bytes, container: str) -> bytes:
    """Mail for a container that has left, addressed so that it becomes dead letters."""
    packets = pickle.loads(blob)
    return pickle.dumps([(*it[:3], f"{it[RECEIVER]}@{container}", *it[4:]) for it in packets])
