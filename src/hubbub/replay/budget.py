"""Counts tokens. A request sets aside the most that it can cost before it goes out."""

import threading
from collections import Counter

from hubbub.core.errors import BudgetError

_LOCK = threading.Lock()


class Budgets:
    """What each language model has used, by its name."""

    def __init__(self) -> None:
        self.spent: Counter[str] = Counter()
        self._reserved: Counter[str] = Counter()

    def reserve(self, name: str, most: int, budget: int | None) -> bool:
        """False if that has to wait for the calls in flight. Raises if it can never be."""
        with _LOCK:
            if budget is None or self.spent[name] + self._reserved[name] + most <= budget:
                self._reserved[name] += most
                return True
            if self._reserved[name]:
                return False
        raise BudgetError(
            f"The budget of {budget:,} tokens for {name!r} is spent: {self.spent[name]:,} are "
            f"used, and the next call could take {most:,}. Give a larger budget=, or override it "
            "with token_budget= (--token-budget on the command line)."
        )

    def charge(self, name: str, tokens: int, reserved: int = 0) -> None:
        with _LOCK:
            self.spent[name] += tokens
            self._reserved[name] -= reserved
