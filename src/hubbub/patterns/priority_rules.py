"""Reactive agents: in each turn, the first rule that applies is the one that acts."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar

import hubbub as hb
from hubbub.patterns.common import Condition, M, Mark, Method, PatternError, ranked


def rule(
    bare: None = None, /, *, when: Condition | None = None, priority: float = 0
) -> Callable[[Method], Method]:
    """Make a method of a `RuleAgent` a rule, which applies if `when(agent)` is true, or always.

    A higher priority comes first. Equal ones come in the order written, inherited ones first.
    """
    if bare is not None:
        raise PatternError("Write @rule(when=...), or @rule() for one that always applies.")
    return Mark(priority, when).decorator("rule")


class RuleAgent(hb.Agent[M]):
    """Its `step` calls the first `rule` that applies. `last_rule` names it, or is "" for none.

    A rule that could never act, as an earlier one always applies, raises with the class.
    """

    last_rule: str = ""
    _rules: ClassVar[dict[str, Mark]] = {}

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._rules = ranked(cls, "rule")
        for name, following in pairwise(cls._rules):
            if cls._rules[name].when is None:
                raise PatternError(
                    f"{cls.__name__}.{following} can never act, as {name} comes before it and "
                    "always applies. Give it a higher priority, or write it earlier."
                )

    def step(self) -> Any:
        """Call the first rule that applies, by falling priority and then as written."""
        self.last_rule = next((name for name, mark in self._rules.items() if mark.holds(self)), "")
        return getattr(self, self.last_rule)() if self.last_rule else None
