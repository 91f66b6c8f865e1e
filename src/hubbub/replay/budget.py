"""Counts tokens. A request sets aside the most that it can cost before it goes out."""

import threading
from collections import Counter
from collections.abc import Callable

from hubbub.core.errors import BudgetError

_LOCK = threading.Lock()


class Budgets:
    """What each language model has used, by its name.

    `pay` adds to what all starts of the run have paid, and returns that. It can be more than this
    start knows of: stored answers that it has not reached yet, and requests that got none.
    """

    def __init__(self, pay: Callable[[str, int], int] | None = None) -> None:
        self.spent: Counter[str] = Counter()
        self._reserved: Counter[str] = Counter()
        self._pay, self._paid = pay, dict[str, int]()

    def reserve(self, name: str, most: int, budget: int | None) -> bool:
        """False if that has to wait for the calls in flight. Raises if it can never be."""
        if name not in self._paid:
            self._paid[name] = self._pay(name, 0) if self._pay else 0
        with _LOCK:
            used = max(self.spent[name], self._paid[name])
            if budget is None or used + self._reserved[name] + most <= budget:
                self._reserved[name] += most
                return True
            if self._reserved[name]:
                return False
        earlier = ", with those of this run's earlier starts" * (used > self.spent[name])
        raise BudgetError(
            f"The budget of {budget:,} tokens for {name!r} is spent: {used:,} are used{earlier}, "
            f"and the next call could take {most:,}. Give a larger one, with token_budget= "
            "(--token-budget on the command line)."
        )

    def charge(self, name: str, tokens: int, reserved: int) -> None:
        with _LOCK:
            self.spent[name] += tokens
            self._reserved[name] -= reserved
        if tokens and self._pay:
            self._paid[name] = self._pay(name, tokens)

    def replay(self, name: str, tokens: int) -> None:
        with _LOCK:
            self.spent[name] += tokens
