"""The FIPA contract net: call for proposals, award the task, and hear how it went.

Every wait has a deadline, and each side keeps its own timer, so neither depends on the other
still being there. Conversations are kept by id and hold names, never agents or messages.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import hubbub as hb
from hubbub.patterns.acl import Acl, AclAgent
from hubbub.patterns.acl import Performative as Act
from hubbub.patterns.common import M, PatternError, alarm_after, not_async, time_in

PROTOCOL = "fipa-contract-net"


class CallDeadline(hb.Event):
    conversation: str


class ContractDeadline(hb.Event):
    initiator: str
    conversation: str


@dataclass
class Call:
    """A conversation as its initiator sees it. The dicts are by name, in order of inviting.

    Each participant ends in one of `proposals`, `refusals` and `silent`, and each of the
    `winners` in one of `results`, `failures` and `overdue`.
    """

    id: str
    task: Any
    participants: list[str]
    proposals: dict[str, Any] = field(default_factory=dict)
    refusals: dict[str, Any] = field(default_factory=dict)
    silent: list[str] = field(default_factory=list)
    winners: list[str] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, Any] = field(default_factory=dict)
    overdue: list[str] = field(default_factory=list)


@dataclass
class _OpenCall:
    call: Call
    work_time: float
    awaited: dict[str, None] = field(default_factory=dict)  # a set with an order
    labels: dict[str, str | None] = field(default_factory=dict)  # each proposal's reply_with
    reply_by: float = 0.0
    timer: int = 0


class Initiator(AclAgent[M]):
    """The side that has a task. Start with `call_for_proposals`; override `choose`, `conclude`."""

    _calls: dict[str, _OpenCall] = {}

    def call_for_proposals(
        self, participants: object, task: object, deadline: float = 5, work_time: float = 20
    ) -> str:
        """Invite some agents or names, and return the conversation's id.

        `choose` runs once all have answered, or else past the `deadline`, in steps from now.
        `conclude` runs once all winners have reported, or else `work_time` after the award.
        A name that never existed raises, and nobody is invited.
        """
        names = _names(participants)
        reply_by = time_in(self, deadline, "deadline")
        time_in(self, work_time, "work_time")
        id = self.new_conversation()
        self.tell(names, Acl(Act.CFP, task, PROTOCOL, id, f"{id}/cfp", reply_by=reply_by))
        state = self._calls[id] = _OpenCall(Call(id, task, names), work_time)
        self._await(state, names, reply_by if names else self.model.time)
        return id

    def choose(self, call: Call) -> Iterable[str] | str | None:
        """Hook: who wins, of the one or more in `call.proposals`. By default the lowest."""
        try:
            return min(call.proposals, key=call.proposals.__getitem__)
        except TypeError:
            raise PatternError(
                f"The proposals to {self.name} cannot be compared, so none is the lowest. "
                f"Define choose(self, call) on {type(self).__name__}."
            ) from None

    def conclude(self, call: Call) -> Any:
        """Hook: the conversation is over. It runs once for each call, however that went."""

    def receive_acl(self, message: hb.Message[Acl]) -> Any:
        acl, sender = message.content, message.sender
        if acl.protocol != PROTOCOL:
            return super().receive_acl(message)
        state = self._calls.get(acl.conversation_id or "")
        if state and sender in state.awaited and self.model.time <= state.reply_by:
            answers = _place_for(state.call, acl.performative)
            if answers is not None:
                answers[sender], state.labels[sender] = acl.content, acl.reply_with
                del state.awaited[sender]
                return None if state.awaited else self._go_on(state)
        match acl.performative:
            case Act.PROPOSE if state and sender in state.call.proposals:
                self._not_understood(message, "the first proposal stands")
            case Act.PROPOSE:
                self.answer(message, Act.REJECT_PROPOSAL, "late or uninvited")
            case Act.INFORM:
                self._not_understood(message, "no result is awaited")
            case Act.REFUSE | Act.FAILURE:
                pass  # these are the sender's last word
            case _:
                return super().receive_acl(message)
        return None

    @hb.on(CallDeadline)
    def _call_deadline(self, message: hb.Message[CallDeadline]) -> object:
        state = self._calls.get(message.content.conversation)
        is_due = state and self.model.time > state.reply_by  # the timer may be an earlier one
        return self._go_on(state) if state and is_due else None

    def _await(self, state: _OpenCall, names: list[str], reply_by: float) -> None:
        state.awaited, state.reply_by = dict.fromkeys(names), reply_by
        state.timer = alarm_after(self, reply_by, CallDeadline(state.call.id))

    def _go_on(self, state: _OpenCall) -> object:
        call = state.call
        self.cancel(state.timer)
        # The order of arrival depends on the schedule, so it must not break ties.
        call.proposals, call.refusals, call.results, call.failures = (
            {name: answers[name] for name in call.participants if name in answers}
            for answers in (call.proposals, call.refusals, call.results, call.failures)
        )
        if call.winners:
            call.overdue = list(state.awaited)
        else:
            call.silent = list(state.awaited)
            if call.proposals and self._award(state):
                return None
        del self._calls[call.id]
        return self.conclude(call)

    def _award(self, state: _OpenCall) -> bool:
        call = state.call
        winners = dict.fromkeys(_names(not_async(self.choose(call), "choose") or ()))
        for name in winners:
            if name not in call.proposals:
                raise PatternError(
                    f"{type(self).__name__}.choose gave {name!r}, who made no proposal. "
                    f"Return some of {list(call.proposals)}, or None."
                )
        call.winners = [name for name in call.proposals if name in winners]
        reply_by = self.model.time + state.work_time
        for name, proposal in call.proposals.items():
            envelope = {"protocol": PROTOCOL, "conversation_id": call.id}
            fields: dict[str, Any] = {**envelope, "in_reply_to": state.labels[name]}
            if name in winners:
                fields |= {"reply_with": f"{call.id}/accept", "reply_by": reply_by}
            act = Act.ACCEPT_PROPOSAL if name in winners else Act.REJECT_PROPOSAL
            self.tell(name, Acl(act, proposal, **fields))
        if winners:
            self._await(state, call.winners, reply_by)
        return bool(winners)


def _place_for(call: Call, performative: str) -> dict[str, object] | None:
    """Where an answer belongs, if it is one that the call is waiting for."""
    good, bad = (Act.INFORM, Act.FAILURE) if call.winners else (Act.PROPOSE, Act.REFUSE)
    if performative == good:
        return call.results if call.winners else call.proposals
    if performative in (bad, Act.NOT_UNDERSTOOD):
        return call.failures if call.winners else call.refusals
    return None


def _names(agents: object) -> list[str]:
    given = agents if isinstance(agents, Iterable) and not isinstance(agents, str) else [agents]
    names = []
    for name in [getattr(each, "name", each) for each in given]:
        if not isinstance(name, str) or name == hb.ALL:
            raise PatternError(
                f"A contract net needs to know whom it waits for, and {name!r} is no agent. "
                "Give agents or their names, such as self.model.agents.of(Worker)."
            )
        names.append(name)
    return sorted(names) if isinstance(agents, set | frozenset) else list(dict.fromkeys(names))


@dataclass
class Contract:
    """A conversation as a participant sees it. `reply_by` is when its next answer is due."""

    id: str
    initiator: str
    task: Any
    reply_by: float
    proposal: Any = None


@dataclass
class _OpenContract:
    contract: Contract
    heard: Acl  # the initiator's last message
    stage: str = "called"  # then "proposed", then "awarded"
    expires: float = 0.0
    timer: int = 0


class Participant(AclAgent[M]):
    """The side that bids. Override `consider` and `perform`, and answer there or in a later turn.

    `propose`, `refuse`, `done` and `fail` return False, and send nothing, if the contract is
    over by then. They raise if it is open and at another stage.
    """

    patience: ClassVar[float] = 5  # how long past the call's deadline a proposal stands
    _contracts: dict[tuple[str, str], _OpenContract] = {}

    def consider(self, contract: Contract) -> Any:
        """Hook: a call has come. Answer with `propose` or `refuse`. By default it refuses."""
        self.refuse(contract)

    def perform(self, contract: Contract) -> Any:
        """Hook: the proposal has won. Answer with `done` or `fail`. By default it fails."""
        self.fail(contract, f"{type(self).__name__} defines no perform")

    def release(self, contract: Contract) -> Any:
        """Hook: a proposal binds no longer, as it was rejected or a deadline has passed."""

    def propose(self, contract: Contract, proposal: object) -> bool:
        """Bid. There follows `perform` or `release`; and `release` after an overdue `perform`."""
        if state := self._at_stage(contract, "called", "propose"):
            state.stage, state.contract.proposal = "proposed", proposal
            label = f"{contract.id}/{self.name}"
            self._respond(state, Act.PROPOSE, proposal, reply_with=label, reply_by=state.expires)
        return bool(state)

    def refuse(self, contract: Contract, reason: object = None) -> bool:
        """Decline to bid."""
        return self._end(self._at_stage(contract, "called", "refuse"), Act.REFUSE, reason)

    def done(self, contract: Contract, result: object = None) -> bool:
        """Report that the awarded task is done."""
        return self._end(self._at_stage(contract, "awarded", "done"), Act.INFORM, result)

    def fail(self, contract: Contract, reason: object = None) -> bool:
        """Report that the awarded task cannot be done."""
        return self._end(self._at_stage(contract, "awarded", "fail"), Act.FAILURE, reason)

    def receive_acl(self, message: hb.Message[Acl]) -> Any:
        acl = message.content
        if acl.protocol != PROTOCOL:
            return super().receive_acl(message)
        state = self._contracts.get((message.sender, acl.conversation_id or ""))
        is_late = acl.reply_by is not None and self.model.time > acl.reply_by
        match acl.performative:
            case Act.CFP if state or not acl.conversation_id:
                self._not_understood(message, "a call needs a new conversation_id")
            case Act.CFP if is_late:
                self.answer(message, Act.REFUSE, "the deadline has passed")
            case Act.CFP:
                return self.consider(self._open(message))
            case Act.ACCEPT_PROPOSAL if state and state.stage == "awarded":
                self._not_understood(message, "the task is under way")
            case Act.ACCEPT_PROPOSAL if state and state.stage == "proposed":
                if is_late or self.model.time > state.expires:
                    self.answer(message, Act.FAILURE, "the deadline has passed")
                    return self._lapse(state)
                self.cancel(state.timer)
                state.stage, state.heard = "awarded", acl
                state.contract.reply_by = self._due(acl)
                self._expire_at(state, state.contract.reply_by)
                return self.perform(state.contract)
            case Act.ACCEPT_PROPOSAL:
                self.answer(message, Act.FAILURE, "no proposal stands")
            case Act.REJECT_PROPOSAL if state and state.stage != "proposed":
                self._not_understood(message, "no proposal stands")
            case Act.REJECT_PROPOSAL | Act.NOT_UNDERSTOOD if state:
                return self._lapse(state)
            case Act.REJECT_PROPOSAL:
                pass  # the proposal has lapsed already
            case _:
                return super().receive_acl(message)
        return None

    @hb.on(ContractDeadline)
    def _contract_deadline(self, message: hb.Message[ContractDeadline]) -> object:
        state = self._contracts.get((message.content.initiator, message.content.conversation))
        return self._lapse(state) if state and self.model.time > state.expires else None

    def _due(self, acl: Acl) -> float:
        return time_in(self, self.patience, "patience") if acl.reply_by is None else acl.reply_by

    def _open(self, message: hb.Message[Acl]) -> Contract:
        acl = message.content
        contract = Contract(acl.conversation_id or "", message.sender, acl.content, self._due(acl))
        time_in(self, self.patience, "patience")
        state = self._contracts[contract.initiator, contract.id] = _OpenContract(contract, acl)
        self._expire_at(state, contract.reply_by + self.patience)
        return contract

    def _expire_at(self, state: _OpenContract, time: float) -> None:
        state.expires, contract = time, state.contract
        state.timer = alarm_after(self, time, ContractDeadline(contract.initiator, contract.id))

    def _at_stage(self, contract: Contract, stage: str, method: str) -> _OpenContract | None:
        if not isinstance(contract, Contract):
            raise PatternError(f"{method} takes the contract first, not {contract!r}.")
        state = self._contracts.get((contract.initiator, contract.id))
        if state and state.stage != stage:
            raise PatternError(
                f"{self.name} cannot call {method} on {contract.id}, which is at the stage "
                f"{state.stage!r}. Call propose or refuse once after consider, and done or fail "
                "once after perform."
            )
        return state

    def _respond(self, state: _OpenContract, act: Act, content: object, **fields: object) -> None:
        with suppress(KeyError):  # the call was dispatched from outside, under an unknown name
            self.tell(state.contract.initiator, state.heard.response(act, content, **fields))

    def _end(self, state: _OpenContract | None, act: Act, content: object) -> bool:
        if state:
            self._respond(state, act, content)
            self._forget(state)
        return bool(state)

    def _lapse(self, state: _OpenContract) -> object:
        self._forget(state)
        return None if state.stage == "called" else self.release(state.contract)

    def _forget(self, state: _OpenContract) -> None:
        self.cancel(state.timer)
        del self._contracts[state.contract.initiator, state.contract.id]
