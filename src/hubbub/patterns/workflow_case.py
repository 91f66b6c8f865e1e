"""Carrying out a workflow.

One agent, the case, knows where every role is, and mails each step to the role's holder. So it
can see when all parties are ready for an interaction, and when nobody ever will be.
"""

import inspect
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

import hubbub as hb
from hubbub.patterns.common import M, PatternError, alarm_after, time_in
from hubbub.patterns.roles import RoleAgent, in_group
from hubbub.patterns.workflow import Choice, Fork, Interaction, Repeat, Start, Step, Workflow


class WorkOrder(hb.Event):
    job: int
    activity: str
    is_optional: bool  # a party to an interaction needs no method for it
    facts: dict[str, Any]


class WorkReport(hb.Event):
    job: int
    result: Any


class WorkDeadline(hb.Event):
    job: int


class CaseOpened(hb.Event):
    pass


class VacancyCheck(hb.Event):
    pass


class Performer(RoleAgent[M]):
    """Holds roles in workflows. An activity is its method of that name, called with the facts.

    The facts are the latest result other than None of each activity and interaction of the
    case. A missing method raises, except for an interaction.
    """

    def duration(self, activity: str) -> float:
        """Hook: how many steps an activity or interaction takes."""
        return 0

    @hb.on(WorkOrder)
    def _work(self, message: hb.Message[WorkOrder]) -> Awaitable[None] | None:
        order = message.content
        method = getattr(self, order.activity, None)
        if not callable(method) and not order.is_optional:
            raise PatternError(
                f"{self.name} is to do {order.activity!r}, but has no such method. "
                f"Define {order.activity}(self, facts) on {type(self).__name__}."
            )
        result = method(order.facts) if callable(method) else None
        if inspect.isawaitable(result):
            return self._report_later(message, result)
        self._report(message, result)
        return None

    def _report(self, message: hb.Message[WorkOrder], result: object) -> None:
        order = message.content
        self.reply(message, WorkReport(order.job, result), self.duration(order.activity))

    async def _report_later(
        self, message: hb.Message[WorkOrder], result: Awaitable[object]
    ) -> None:
        self._report(message, await result)


@dataclass(frozen=True)
class _Until:
    """The test at the end of a round."""

    repeat: Repeat


@dataclass(eq=False)
class _Strand:
    """A role's line of work, or one branch of a fork in it."""

    role: str
    todo: list[Any]
    parent: "_Strand | None" = None
    open_branches: int = 0
    is_working: bool = False
    seeking_until: float | None = None  # set while its next step lacks a holder


@dataclass
class _Job:
    """An activity or interaction that is under way, with a part for each strand in it."""

    name: str
    parts: dict[int, _Strand]
    results: dict[int, object]
    timer: int


class Case(RoleAgent[M]):
    """One run of a workflow, by the `Performer`s who hold its roles in `group`.

    Of several holders the one with the lowest id works. The case waits `patience` steps for a
    role to get a holder, and as long for each report. It ends with `finished` or `stuck`.
    """

    workflow: Workflow
    group: str = ""
    patience: float = 100
    state: str = "running"  # then "finished" or "stuck"
    facts: dict[str, Any] = {}
    history: list[str] = []  # the activities and interactions, in order of ending

    _strands: list[_Strand] = []
    _started: list[str] = []
    _jobs: dict[int, _Job] = {}  # under the number of each part
    _overdue: list[str] = []
    _orders: int = 0
    _vacancy_timer: int | None = None

    def __init__(self, /, **fields: Any) -> None:
        super().__init__(**fields)
        if not isinstance(getattr(self, "workflow", None), Workflow):
            raise PatternError("A case needs a workflow, as in Case(workflow=Workflow(a=[...])).")

    def setup(self) -> None:
        """Opens the case by mail, so that others can take their roles in their own `setup`."""
        time_in(self, self.patience, "patience")
        self.send(self, CaseOpened())

    def finished(self) -> Any:
        """Hook: every role that started has come to its end."""

    def stuck(self, waits: list[str]) -> Any:
        """Hook: nothing more can happen. By default this raises, with who waits for what."""
        raise PatternError(
            f"The workflow of {self.name} cannot go on: {'; '.join(waits)}. "
            "Mend the workflow or its roles, or override stuck(self, waits) to let the run go on."
        )

    @hb.on(CaseOpened)
    def _begin(self, message: hb.Message[CaseOpened]) -> object:
        for role in self.workflow._first:
            self._start(role)
        return self._advance()

    @hb.on(WorkReport)
    def _note(self, message: hb.Message[WorkReport]) -> object:
        number = message.content.job
        if not (job := self._jobs.get(number)):
            return None  # too late
        job.results[number] = message.content.result
        if len(job.results) < len(job.parts):
            return None
        self._close(job)
        self.history.append(job.name)
        for number, strand in job.parts.items():
            if (result := job.results[number]) is not None:
                self.facts[job.name] = result
            strand.is_working = False
            strand.todo[:1] = _sequel(strand, result)
        return self._advance()

    @hb.on(WorkDeadline)
    def _give_up(self, message: hb.Message[WorkDeadline]) -> object:
        if not (job := self._jobs.get(message.content.job)):
            return None
        self._close(job)
        self._overdue += [
            f"{strand.role} has not finished {job.name!r} in {self.patience:g} steps"
            if number not in job.results
            else f"{strand.role} waits for the others to finish {job.name!r}"
            for number, strand in job.parts.items()
        ]
        return self._advance()

    @hb.on(VacancyCheck)
    def _look_again(self, message: hb.Message[VacancyCheck]) -> object:
        return self._advance() if self.state == "running" else None

    def _close(self, job: _Job) -> None:
        self.cancel(job.timer)
        for number in job.parts:
            del self._jobs[number]

    def _start(self, role: str) -> None:
        if role not in self._started:
            self._started.append(role)
            self._strands.append(_Strand(role, list(self.workflow.roles[role])))

    def _free(self) -> list[_Strand]:
        return [each for each in self._strands if not (each.is_working or each.open_branches)]

    def _advance(self) -> object:
        while any(map(self._unfold, self._free())):
            pass
        waits = []
        for strand in self._free():
            if not strand.is_working and (wait := self._set_to_work(strand)):
                waits.append(wait)
        if self._vacancy_timer is not None:
            self.cancel(self._vacancy_timer)
        is_seeking = any(self.model.time < (each.seeking_until or 0) for each in self._free())
        self._vacancy_timer = self.send(self, VacancyCheck(), delay=1) if is_seeking else None
        if self._jobs or is_seeking:
            return None
        self.state = "stuck" if self._strands else "finished"
        return self.stuck([*self._overdue, *waits]) if self._strands else self.finished()

    def _unfold(self, strand: _Strand) -> bool:
        """Take a strand's next step if it needs no agent, and say whether it was one."""
        match strand.todo[:1]:
            case []:
                self._strands.remove(strand)
                if strand.parent:
                    strand.parent.open_branches -= 1
            case [Start(role)]:
                del strand.todo[0]
                self._start(role)
            case [Repeat(steps) as repeat]:
                strand.todo[:1] = [*steps, _Until(repeat)]
            case [Fork(branches)]:
                del strand.todo[0]
                strand.open_branches = len(branches)
                self._strands += [_Strand(strand.role, list(each), strand) for each in branches]
            case _:
                return False
        return True

    def _set_to_work(self, strand: _Strand) -> str | None:
        """Order a strand's next step, or say what that waits for."""
        step, strands = strand.todo[0], [strand]
        name = _name(step)
        if isinstance(step, Interaction):
            ready = {each.role: each for each in self._free()[::-1] if each.todo[0] == step}
            parties = self.workflow._parties[name]
            if absent := [role for role in parties if role not in ready]:
                who = (role + " (not started)" * (role not in self._started) for role in absent)
                return f"{strand.role} waits for {' and '.join(who)} to take part in {name!r}"
            strands = [ready[role] for role in parties]
        holders = [self._holder(each.role) for each in strands]
        deadline = self.model.time + self.patience
        if None in holders:
            strand.seeking_until = strand.seeking_until or deadline
            role = f"{strands[holders.index(None)].role}{in_group(self.group)}"
            return f"{strand.role} waits at {name!r} for a Performer to hold the role {role}"
        parts = dict(enumerate(strands, self._orders))
        job = _Job(name, parts, {}, alarm_after(self, deadline, WorkDeadline(self._orders)))
        self._orders += len(parts)
        for (number, each), holder in zip(parts.items(), holders, strict=True):
            each.is_working, each.seeking_until, self._jobs[number] = True, None, job
            order = WorkOrder(number, name, isinstance(step, Interaction), dict(self.facts))
            self.send(holder, order, conversation=self.name)
        return None

    def _holder(self, role: str) -> hb.Agent | None:
        return next(iter(self.holders(role, self.group).of(Performer)), None)


def _name(step: str | Interaction | Choice | _Until) -> str:
    if isinstance(step, _Until):
        return step.repeat.until
    if isinstance(step, Choice):
        return step.activity
    return step if isinstance(step, str) else step.name


def _sequel(strand: _Strand, result: object) -> list[Step]:
    """What takes the place of a strand's finished step."""
    match strand.todo[0]:
        case _Until(repeat) if not result:
            return [repeat]
        case Choice(activity, branches):
            if result not in list(branches):
                raise PatternError(
                    f"{strand.role}'s {activity} returned {result!r}, for which its Choice has no "
                    f"branch. Return one of {list(branches)}, or add a branch."
                )
            return list(branches[result])
    return []
