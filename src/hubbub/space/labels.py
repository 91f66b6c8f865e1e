"""What a network's nodes are called, and which number each has.

Nodes are numbered in sorted order, so that nothing depends on the order that they came in.
"""

import enum
import numbers
import unicodedata
from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import Any

import numpy as np

from hubbub.core.names import canonical
from hubbub.core.types import INT, INT_MAX, INT_MIN, Fixed, Type
from hubbub.space.adjacency import packed
from hubbub.space.base import as_int
from hubbub.space.protocols import Ints

LONGEST_TUPLE = 8  # that compiled code takes as a label


class WholeLabels:
    """Labels that are ints, with no Python object for each. More can be added."""

    type: Type | None = INT

    def __init__(self, labels: Ints) -> None:
        self.labels = packed("q", labels)
        self.order = packed("q", np.argsort(labels, kind="stable"))  # the numbers, sorted by label

    def number(self, label: object) -> int | None:
        if type(label) is not int:
            try:
                label = as_int(label)
            except TypeError:
                return None
        labels, order = self.labels, self.order
        if labels and 0 <= (guess := label - labels[0]) < len(labels) and labels[guess] == label:
            return int(guess)  # most labels are consecutive
        rank = bisect_left(order, label, key=labels.__getitem__)
        return order[rank] if rank < len(order) and labels[order[rank]] == label else None

    def unused(self) -> int:
        """One more than the greatest label."""
        return self.labels[self.order[-1]] + 1 if self.order else 0

    def add(self, label: int) -> None:
        self.labels.append(label)
        insort(self.order, len(self.order), key=self.labels.__getitem__)


class AnyLabels:
    def __init__(self, labels: list[Any]) -> None:
        self.labels = labels
        # As spelled last, since an old checkpoint may hold a node for each spelling.
        self._numbers = {_canonical(label): number for number, label in enumerate(labels)}
        self._numbers |= {label: number for number, label in enumerate(labels)}
        self.type: Type | None = None
        sizes = {len(each) if type(each) is tuple else 0 for each in labels}
        is_fixed = len(sizes) == 1 and 0 < (size := sizes.pop()) <= LONGEST_TUPLE
        if is_fixed and all(_is_int64(item) for each in labels for item in each):
            self.type = Fixed((INT,) * size)
        self.is_text = all(type(each) is str for each in labels)

    def number(self, label: object) -> int | None:
        try:
            number = self._numbers.get(label)
        except TypeError:
            return None
        return self._numbers.get(_canonical(label)) if number is None else number

    def respellings(self) -> dict[str, int]:
        """The nodes whose labels have another Unicode form, by that text."""
        texts = self.labels if self.is_text else []
        forms = (unicodedata.normalize(form, each) for each in texts for form in ("NFC", "NFD"))
        others = {text: self.number(text) for text in forms}
        return {text: n for text, n in others.items() if n is not None and self.labels[n] != text}


Labels = WholeLabels | AnyLabels


def sorted_labels(given: Iterable[object]) -> Labels:
    labels = list(dict.fromkeys(map(_plain, given)))
    if all(map(_is_int64, labels)):
        return WholeLabels(np.sort(np.array(labels, np.int64)))
    spelled: dict[object, object] = {}
    for label in labels:  # a label keeps its spelling, unless it comes in several
        form = _canonical(label)
        spelled[form] = form if form in spelled else label
    return AnyLabels(sorted(spelled.values(), key=_rank))


def _canonical(label: object) -> object:
    if type(label) is tuple:
        return tuple(map(_canonical, label))
    return canonical(label) if isinstance(label, str) else label


def _is_int64(value: object) -> bool:
    return type(value) is int and INT_MIN <= value <= INT_MAX


def _plain(label: object) -> object:
    if type(label) is tuple:
        return tuple(map(_plain, label))
    return label.item() if isinstance(label, (np.number, np.str_)) else label


def _rank(label: object) -> tuple[object, ...]:
    """An order for labels of any mixture of types, which no hash or address affects."""
    if isinstance(label, numbers.Real):
        return 0, label
    if isinstance(label, str):
        return 1, label
    if isinstance(label, tuple):
        return 2, list(map(_rank, label))
    if isinstance(label, frozenset):
        return 3, sorted(map(_rank, label))
    text = label.name if isinstance(label, enum.Enum) else repr(label)
    return 4, type(label).__qualname__, "" if " at 0x" in text else text
