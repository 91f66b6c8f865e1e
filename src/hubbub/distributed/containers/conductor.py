"""The barrier: has the containers step together, carries what they send, and survives deaths."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

from hubbub.distributed.code import Catalog
from hubbub.distributed.containers.container import News, Report, returned
from hubbub.distributed.containers.ledger import DriverWire, Ledger
from hubbub.distributed.host import ASKS, FAILED, RESUME
from hubbub.distributed.links import Died, Link, Transport

_WORKER = "hubbub.distributed.containers.container:Container"


@dataclass(eq=False)
class Member:
    name: str
    number: int
    code: bytes
    lockstep: bool
    link: Link
    ledger: Ledger
    news: News = field(default_factory=News)
    report: Report | None = None  # the latest; None until its model has been set up
    question: Any = None  # data requests, on whose answers its step waits


class Conductor:
    def __init__(self, transport: Transport) -> None:
        self.transport, self.catalog = transport, Catalog()
        self.wire = DriverWire(self.catalog)
        self.members: dict[str, Member] = {}
        self.ledgers: dict[str, Ledger] = {}
        self.steps = 0
        self.stops = self.has_sent_end = self.has_had_agents = self.has_travellers = False
        self.pauses: list[bool] = []
        self.errors: list[Exception] = []
        self.checkpoint: Any = None
        self._codes: list[bytes] = []
        self._whereabouts: dict[Any, str] = {}

    # Membership.

    def admit(self, name: str, model: str, code: bytes, lockstep: bool, link: Link) -> None:
        ledger = self.ledgers[name] = Ledger(name, model, self.wire)
        for other in self.members.values():
            other.news.code.append(code)
        self.members[name] = Member(name, len(self._codes), code, lockstep, link, ledger)
        self.members[name].news.whereabouts |= self._whereabouts
        link.request("become", _WORKER, name, self._codes, code, None)
        self._codes.append(code)
        self._tell_of_peers()

    def dismiss(self, member: Member) -> None:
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

    def _route(self, member: Member, traveller: Any) -> None:
        self.has_travellers, self._whereabouts[traveller.passport] = True, member.name
        member.news.travellers.append(traveller)
        for each in self.members.values():
            each.news.whereabouts[traveller.passport] = member.name

    # Requests and replies.

    def tell(self, member: Member, method: str, *arguments: Any) -> None:
        news, member.news = member.news, News()
        member.link.request(method, news, *arguments)

    def is_busy(self, member: Member) -> bool:
        return member.link.is_busy or member.question is not None

    def hear(self, seconds: float | None = None) -> None:
        """Deal with one reply."""
        members = {member.link: member for member in self.members.values()}
        askers = [each for each in members.values() if each.question is not None]
        # Data requests wait until all who step together stand still, so their order is fixed.
        if askers and not any(each.link.is_busy and each.lockstep for each in members.values()):
            return self._serve(askers)
        link, kind, value = self.transport.reply(members, seconds)
        return self._note(members[link], kind, value) if link else None

    def _note(self, member: Member, kind: str, value: Any) -> None:
        if kind == ASKS:
            member.question = value
        elif kind == FAILED:
            self.errors.append(self.wire.unpack_error(value, f"the container {member.name!r}"))
            vars(self.errors[-1])["container"] = member.name
        elif value is not None:
            report, described = value if isinstance(value, tuple) else (value, None)
            self._file(member, report)
            if described:
                member.ledger.note(described)

    def _file(self, member: Member, report: Report) -> None:
        member.report = report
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

    def carry(self, member: Member) -> None:
        """Pass on what a container has sent."""
        if report := member.report:
            for name, traveller in report.travellers:
                self._route(self.members.get(name, member), traveller)
            for name, blob in report.mail.items():
                to = self.members.get(name, member)
                to.news.mail.append(blob if to is not member else returned(blob, name))
            report.mail, report.travellers = {}, []

    def call(self, member: Member, method: str, *arguments: Any) -> Any:
        """A request that changes nothing, or that serves data requests."""
        while member.link.is_busy:
            self._note(member, *self.transport.reply([member.link])[1:])
        member.link.request(method, *arguments)
        _, kind, value = self.transport.reply([member.link])
        if kind == FAILED:
            raise self.wire.unpack_error(value, f"the container {member.name!r}")
        return value

    def _serve(self, askers: list[Member]) -> None:
        answers = [[self._answer(*each) for each in asker.question] for asker in askers]
        for asker, found in zip(askers, answers, strict=True):
            asker.question = None
            asker.link.request(RESUME, found)

    def _answer(self, container: str, row: Any) -> Any:
        try:
            return self.call(self.members[container], "answer", [row])[0]
        except Died:
            raise
        except Exception as error:
            self.errors.append(error)
            return None

    def wait_for(self, members: list[Member], keep_others_going: Any = None) -> None:
        """Then pass on what they sent, in a fixed order."""
        while any(map(self.is_busy, members)):
            if keep_others_going:
                keep_others_going()
            self.hear()
        for member in members:
            self.carry(member)

    def settle(self, members: list[Member], keep_others_going: Any = None) -> None:
        """Let travellers arrive, and their mail catch up with them."""
        while self.has_travellers and any(each.news.has_work() for each in members):
            for member in members:
                self.tell(member, "settle")
            self.wait_for(members, keep_others_going)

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
        states = [
            (self.call(each, "save"), copy.deepcopy(each.news), each.report, each.ledger.mark())
            for each in members
        ]
        self.checkpoint = self.steps, self.has_sent_end, states

    def roll_back(self) -> None:
        """All get new processes, as those that live may be in the middle of a step."""
        self.steps, self.has_sent_end, states = self.checkpoint
        self.stops, self.pauses, self.errors = False, [], []
        for member, (saved, news, report, mark) in zip(self.members.values(), states, strict=True):
            self.restart(member, saved)
            member.news, member.report = copy.deepcopy(news), report
            member.ledger.roll_back(mark)
        self.wait_for(list(self.members.values()))

    def restart(self, member: Member, saved: Any) -> None:
        member.link.end()
        member.link, member.question = self.transport.start(member.link.title), None
        others = [code for code in self._codes if code is not member.code]
        member.link.request("become", _WORKER, member.name, others, member.code, saved)

    def close(self) -> None:
        while self.members:
            self.members.popitem()[1].link.end()
