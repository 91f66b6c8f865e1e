"""Beliefs, desires and intentions.

A plan is kept as the names of methods with their arguments, not as a generator, so that an
agent can be saved or moved halfway through one.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import hubbub as hb
from hubbub.patterns.common import Condition, M, Mark, Method, PatternError, not_async, ranked


class Outcome(enum.Enum):
    """What an action of a plan returns. Returning nothing means DONE."""

    DONE = "done"  # it acted, and the next action follows in the next step
    AGAIN = "again"  # it acted, and is to be called again
    ALREADY = "already"  # there was nothing to do, so the next action follows at once
    FAILED = "failed"  # the intention is given up; the desire may make a new plan next step


@dataclass
class Intention:
    """A desire that was taken up, and what is left of its plan: (method's name, arguments)."""

    desire: str
    plan: list[tuple[str, tuple[Any, ...]]]


def desire(
    bare: None = None,
    /,
    *,
    when: Condition | None = None,
    priority: float = 0,
    drop_when: Condition | None = None,
) -> Callable[[Method], Method]:
    """Make a method of a `BdiAgent` a desire, which it has if `when(agent)` is true, or always.

    The method returns the plan: a list of the agent's methods, or of (method, *arguments).
    Once taken up, it is kept whatever `when` says, unless `drop_when(agent)` becomes true.
    """
    if bare is not None:
        raise PatternError("Write @desire(when=..., priority=...), or @desire() for a lasting one.")
    return Mark(priority, when, drop_when).decorator("desire")


class BdiAgent(hb.Agent[M]):
    """Its `step` deliberates, and then takes one action of the most urgent intention.

    `beliefs` is yours to fill. `intentions` is a stack whose last is under way: a desire of a
    higher priority goes on top, and the one below resumes at the action where it was stopped.
    """

    beliefs: dict[str, Any] = {}
    intentions: list[Intention] = []
    _desires: ClassVar[dict[str, Mark]] = {}

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._desires = ranked(cls, "desire")

    def step(self) -> None:
        """Drop intentions, then take up the most urgent desire, then take one action."""
        spent: set[str] = set()  # finished in this step with no action; again would never end
        while intention := self._deliberate(spent):
            if self._act(intention):
                return
            spent.add(intention.desire)

    def _deliberate(self, spent: set[str]) -> Intention | None:
        desires = self._desires
        self.intentions = [each for each in self.intentions if not self._is_dropped(each)]
        for name, mark in desires.items():
            if self.intentions and mark.priority <= desires[self.intentions[-1].desire].priority:
                break
            if name not in spent and mark.holds(self):
                if mark.drop_when and mark.drop_when(self):
                    continue
                self.intentions.append(Intention(name, self._plan_for(name)))
                break
        return self.intentions[-1] if self.intentions else None

    def _is_dropped(self, intention: Intention) -> bool:
        drop_when = self._desires[intention.desire].drop_when
        return bool(drop_when and drop_when(self))

    def _act(self, intention: Intention) -> bool:
        """Work on an intention, and say whether that took the step."""
        plan, outcome = intention.plan, Outcome.ALREADY
        while plan and outcome is Outcome.ALREADY:
            name, arguments = plan[0]
            outcome = not_async(getattr(self, name)(*arguments), f"The action {name}")
            if not isinstance(outcome, Outcome | None):
                raise PatternError(
                    f"The action {type(self).__name__}.{name} returned {outcome!r}. "
                    "Return nothing, or an Outcome such as Outcome.AGAIN."
                )
            if outcome is not Outcome.AGAIN:
                del plan[0]
        if not plan or outcome is Outcome.FAILED:
            self.intentions = [each for each in self.intentions if each is not intention]
        return outcome is not Outcome.ALREADY

    def _plan_for(self, desire: str) -> list[tuple[str, tuple[object, ...]]]:
        given = not_async(getattr(self, desire)(), f"The desire {desire}")
        plan = []
        for action in given if isinstance(given, list) else [None]:
            method, *arguments = action if isinstance(action, tuple) and action else (action,)
            name = getattr(method, "__name__", "")
            if not name or getattr(self, name, None) != method:
                raise PatternError(
                    f"{type(self).__name__}.{desire} returned {given!r}. A plan is a list of the "
                    "agent's own methods, not yet called, as in [(self.go_to, 3), self.eat]."
                )
            plan.append((name, tuple(arguments)))
        return plan
