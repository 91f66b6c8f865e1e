"""The driver's side of the containers: sends requests, carries mail, and holds checkpoints."""

import copy
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from hubbub.data.call_log import Usage
from hubbub.distributed.code import Catalog
from hubbub.distributed.containers.container import Backup, News, Report
from hubbub.distributed.containers.ledger import DriverWire, Ledger, Mark
from hubbub.distributed.containers.router import Packet, Passport, Question, returned
from hubbub.distributed.containers.travel import Traveller
from hubbub.distributed.host import RESUME
from hubbub.distributed.links import ASKS, FAILED, Died, Link, Transport
from hubbub.messaging.message import ALL

_WORKER = "hubbub.distributed.containers.container:Container"


@dataclass(eq=False)
class Member:
    """A container, as the driver knows it."""

    name: str
    number: int
    code: bytes
    lockstep: bool
    link: Link
    ledger: Ledger
    news: News = field(default_factory=News)
    report: Report | None = None  # the latest; None until its model has been set up
    questions: Sequence[Question] = ()  # data requests, on whose answers its step waits
    is_broken: bool = False  # its model could not be set up
    is_finished: bool = False  # it has done nothing since its `run_finished`

    def saved(self, backup: Backup | None) -> "Saved":
        return Saved(backup, copy.deepcopy(self.news), self.report, self.ledger.mark())


class Saved(NamedTuple):
    backup: Backup | None  # None before its model was set up
    news: News
    report: Report | None
    mark: Mark  # of its ledger


@dataclass
class Checkpoint:
    steps: int
    stops: bool
    has_sent_end: bool
    members: dict[Member, Saved]
    is_outset: bool = False  # from before the models were set up
    is_current: bool = True


class Coordinator:
    def __init__(self, transport: Transport) -> None:
        self.transport, self.catalog = transport, Catalog()
        self.wire = DriverWire(self.catalog)
        self.members: dict[str, Member] = {}
        self.ledgers: dict[str, Ledger] = {}
        self.steps = 0
        self.stops = self.has_sent_end = self.has_had_agents = self.has_travellers = False
        self.pauses: list[bool] = []
        self.errors: list[Exception] = []
        self.checkpoint: Checkpoint | None = None
        self._codes: list[bytes] = []
        self._whereabouts: dict[Passport, str] = {}

    def usage(self) -> Usage:
        """The outside calls of all containers. Safe from another thread."""
        return reduce(Usage.plus, [each.usage for each in list(self.ledgers.values())], Usage())

    # Membership.

    def admit(self, name: str, model: str, code: bytes, lockstep: bool, link: Link) -> None:
        if name in self.ledgers:  # those of an earlier container of this name stay
            spare = (f"{name}~{number}" for number in itertools.count(1))
            self.ledgers[next(n for n in spare if n not in self.ledgers)] = self.ledgers.pop(name)
        ledger = self.ledgers[name] = Ledger(name, model, self.wire)
        for other in self.members.values():
            other.news.code.append(code)
        self.members[name] = Member(name, len(self._codes), code, lockstep, link, ledger)
        self.members[name].news.whereabouts |= self._whereabouts
        link.request("become", _WORKER, name, self._codes, code, None)
        self._codes.append(code)
        self._tell_of_peers()

    def shut_down(self, member: Member) -> None:
        """What was on its way there goes to another, where mail becomes dead letters."""
        member.link.end()
        del self.members[member.name]
        self._tell_of_peers()
        if heir := next(iter(self.members.values()), None):
            heir.news.mail += [returned(blob, member.name) for blob in member.news.mail]
            for traveller in member.news.travellers:
                self._route(self.members.get(traveller.passport[0], heir), traveller)

    def _tell_of_peers(self) -> None:
        self.checkpoint = None
        for member in self.members.values():
            member.news.peers = tuple(name for name in self.members if name != member.name)

    def _route(self, member: Member, traveller: Traveller) -> None:
        self.has_travellers, self._whereabouts[traveller.passport] = True, member.name
        member.news.travellers.append(traveller)
        for each in self.members.values():
            each.news.whereabouts[traveller.passport] = member.name

    def post(self, container: str, blob: bytes, is_end: bool) -> None:
        """Mail from outside. A checkpoint gets it too, or else is of no more use."""
        self.has_sent_end |= is_end
        if self.checkpoint and self.checkpoint.is_current:
            self.checkpoint.has_sent_end |= is_end
        else:
            self.checkpoint = None
        for member in self.members.values():
            if container in (ALL, member.name):
                member.news.mail.append(blob)
                if self.checkpoint:
                    self.checkpoint.members[member].news.mail.append(blob)

    # Requests and replies.

    def tell(self, member: Member, method: str, *arguments: object) -> None:
        news, member.news = member.news, News()
        member.is_finished = method == "finish"
        if self.checkpoint:
            self.checkpoint.is_current = False
        member.link.request(method, news, *arguments)

    def is_busy(self, member: Member) -> bool:
        return member.link.is_busy or bool(member.questions)

    def hear(self, seconds: float | None = None) -> None:
        """Deal with one reply."""
        if self.serve_askers():
            return None
        members = {member.link: member for member in self.members.values()}
        link, kind, value = self.transport.reply(members, seconds)
        return self._note(members[link], kind, value) if link else None

    def _note(self, member: Member, kind: str, value: Any) -> None:
        if kind == ASKS:
            member.questions = value
        elif kind == FAILED:
            self.errors.append(self.wire.unpack_error(value, f"the container {member.name!r}"))
            vars(self.errors[-1])["container"] = member.name
            member.is_broken = not (member.report and member.report.is_set_up)
        elif value is not None:
            self._file(member, value)

    def _file(self, member: Member, report: Report) -> None:
        member.report, member.ledger.usage = report, report.usage
        member.ledger.add(report.rows, report.steps)
        self.stops |= report.stops
        self.has_sent_end |= report.has_sent_end
        self.has_had_agents |= report.has_had_agents
        self.pauses += [] if report.pause is None else [report.pause]
        for text in report.warnings:
            warnings.warn(f"In the container {member.name!r}: {text}", stacklevel=2)
        if report.error:
            self._note(member, FAILED, report.error)
        if not member.lockstep:
            self.carry(member)
        if report.summary:
            member.ledger.note(report.summary)

    def carry(self, member: Member) -> None:
        """Pass on what a container has sent."""
        if report := member.report:
            for name, traveller in report.travellers:
                self._route(self.members.get(name, member), traveller)
            for name, blob in report.mail.items():
                to = self.members.get(name, member)
                to.news.mail.append(blob if to is not member else returned(blob, name))
            report.mail, report.travellers = {}, []

    def call(self, member: Member, method: str, *arguments: object) -> Any:
        """A request that changes nothing, or that serves data requests."""
        while member.link.is_busy:
            self._note(member, *self.transport.reply([member.link])[1:])
        member.link.request(method, *arguments)
        _, kind, value = self.transport.reply([member.link])
        if kind == FAILED:
            raise self.wire.unpack_error(value, f"the container {member.name!r}")
        return value

    def serve_askers(self) -> bool:
        """Data requests wait until all who step together stand still, so their order is fixed."""
        members = self.members.values()
        askers = [each for each in members if each.questions]
        if not askers or any(each.link.is_busy and each.lockstep for each in members):
            return False
        answers = [[self._answer(*each) for each in asker.questions] for asker in askers]
        for asker, found in zip(askers, answers, strict=True):
            asker.questions = ()
            asker.link.request(RESUME, found)
        return True

    def _answer(self, container: str, packet: Packet) -> Packet | None:
        if container not in self.members:
            return None
        try:
            answers: list[Packet | None] = self.call(self.members[container], "answer", packet)
            return answers[0]
        except Died:
            raise
        except Exception as error:
            self.errors.append(error)
            return None

    def wait_for(self, members: list[Member], meanwhile: Callable[[], None] | None = None) -> None:
        """Wait until they have replied. Then pass on what they sent, in a fixed order."""
        while any(map(self.is_busy, members)):
            if meanwhile:
                meanwhile()
            self.hear()
        for member in members:
            self.carry(member)

    def settle(self, members: list[Member]) -> None:
        """Let travellers arrive, and their mail catch up with them."""
        while self.has_travellers and any(each.news.has_work() for each in members):
            for member in members:
                self.tell(member, "settle")
            self.wait_for(members)

    def finish(self, members: list[Member]) -> None:
        """End their run, once all that is on its way to them has arrived."""
        self.wait_for(members)
        self.settle(members)
        for member in members:
            if member.report:
                self.tell(member, "finish")
        self.wait_for(members)
        self.raise_errors()

    def raise_errors(self) -> None:
        if self.errors:
            first, *others = self.errors
            self.errors = []
            for other in others:
                first.add_note(f"Another container raised {other!r}.")
            raise first

    # Checkpoints, which the driver holds.

    def save(self) -> None:
        members = list(self.members.values())
        self.wait_for(members)
        if all(each.report and each.report.can_save for each in members):
            saved = {each: each.saved(self.call(each, "save")) for each in members}
            self.checkpoint = Checkpoint(self.steps, self.stops, self.has_sent_end, saved)

    def outset(self) -> Checkpoint | None:
        """Containers that have not begun need no saving."""
        if any(each.report for each in self.members.values()):
            return None
        saved = {each: each.saved(None) for each in self.members.values()}
        return Checkpoint(self.steps, False, self.has_sent_end, saved, is_outset=True)

    def roll_back(self, to: Checkpoint) -> None:
        """All get new processes, as those that live may be in the middle of a step."""
        self.steps, self.stops, self.has_sent_end = to.steps, to.stops, to.has_sent_end
        self.pauses, self.errors = [], []
        for member, saved in to.members.items():
            member.link.end()
            member.link, member.questions = self.transport.start(member.link.title), ()
            others = [code for code in self._codes if code is not member.code]
            member.link.request("become", _WORKER, member.name, others, member.code, saved.backup)
            member.news, member.report = copy.deepcopy(saved.news), saved.report
            member.is_broken = member.is_finished = False
            member.ledger.roll_back(saved.mark)
        self.wait_for(list(self.members.values()))

    def close(self) -> None:
        while self.members:
            self.members.popitem()[1].link.end()
