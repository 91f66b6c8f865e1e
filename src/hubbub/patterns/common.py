"""What several patterns share: their error, deadlines, and methods ranked by priority."""

import inspect
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import hubbub as hb

if TYPE_CHECKING:
    import typing_extensions

    M = typing_extensions.TypeVar("M", bound=hb.Model, default=Any)
else:
    M = TypeVar("M")

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., object])
Condition = Callable[[Any], object]

_A_MOMENT = 1e-6


class PatternError(hb.HubbubError):
    """A pattern is used in a way that cannot work, or a workflow cannot go on."""


def time_in(agent: hb.Agent, span: float, what: str) -> float:
    """The model's time, `span` from now."""
    if not (isinstance(span, numbers.Real) and 0 < float(span) < math.inf):
        raise PatternError(f"{what} must be a finite number of steps above 0, not {span!r}.")
    return float(agent.model.time + span)


def alarm_after(agent: hb.Agent, deadline: float, content: hb.Event) -> int:
    """Set a timer for just past a deadline, so that mail which arrives on it still counts."""
    return agent.send(agent, content, delay=max(deadline - agent.model.time, 0) + _A_MOMENT)


def not_async(result: T, method: str) -> T:
    """For a method whose answer is needed at once."""
    if inspect.iscoroutine(result):
        result.close()
        raise PatternError(f"{method} cannot be async. Await in a handler, and keep the result.")
    return result


@dataclass(frozen=True)
class Mark:
    """What `rule` and `desire` leave on a method. It stays on the class, so agents pickle."""

    priority: float
    when: Condition | None
    drop_when: Condition | None = None

    def holds(self, agent: hb.Agent) -> bool:
        return self.when is None or bool(not_async(self.when(agent), "A condition"))

    def decorator(self, kind: str) -> Callable[[Method], Method]:
        conditions_fit = all(each is None or callable(each) for each in (self.when, self.drop_when))
        if not (conditions_fit and isinstance(self.priority, numbers.Real)):
            raise PatternError(
                f"@{kind} takes a number for its priority and functions of the agent for "
                f"conditions, as in @{kind}(priority=1, when=lambda self: self.hungry)."
            )

        def apply(method: Method) -> Method:
            method.__dict__[f"hubbub_{kind}"] = self
            return method

        return apply


def ranked(cls: type, kind: str) -> dict[str, Mark]:
    """The marked methods, by falling priority and then in the order written, inherited first."""
    marks = {
        name: mark
        for base in reversed(cls.__mro__)
        for name, value in vars(base).items()
        if inspect.isfunction(value) and (mark := value.__dict__.get(f"hubbub_{kind}"))
    }
    return dict(sorted(marks.items(), key=lambda entry: -entry[1].priority))
