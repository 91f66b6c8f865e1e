"""Splits a column of lists into its items, which are read as cells are, and joins them again."""

import ast
import json
import numbers
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from enum import Enum
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from hubbub.core.annotations import Shape
from hubbub.core.dates import without_calls
from hubbub.core.missing import MISSING_TEXTS
from hubbub.core.types import FLOAT, INT, Choice, Maybe, Number, Opaque, Ref, Type
from hubbub.data.tables.dates import looks_dated
from hubbub.data.tables.in_memory import cells_of
from hubbub.data.tables.table import BadCell, Cells
from hubbub.data.tables.values import present, without_errors

T = TypeVar("T")
TEXT = Opaque("str")

_NO_LIST = '{} is not a list. Check its brackets and quotes, as in ["a", "b"].'
_GAP = "an item is missing. Fill it in, or drop it."
_BRACKETS = ("[]", "()", "{}")
_ITEM = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^,;|'"\s][^,;|]*+"""
_ITEMS = re.compile(rf"(?:(?:{_ITEM})(?:\s*+[,;|]\s*+|\s++|$))*+")
_OPENS_QUOTE = re.compile(r"""(^|[,;|])\s*['"]""")
# How Python prints NumPy's scalars and an enum's members.
_WRAPPED = re.compile(r"\bnp\.\w+\(([^()]*)\)|\bnp\.(True|False)_|<(\w+\.\w+): [^>]*>")
_TIGHT_COMMA = re.compile("[0-9],[0-9]")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}((,[0-9]{3})+|(\s[0-9]{3})+)(\.[0-9]*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?([0-9]+|[1-9][0-9]{0,2}([.\s][0-9]{3})+),[0-9]+([eE][-+]?\d+)?")
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


class _Unreadable(Exception):
    """The argument is what to tell the user, with {} for the cell."""


class _Split(NamedTuple):
    items: Sequence[object]
    has_points: bool = False  # whether a program wrote it, so that a point is a decimal point
    separator: str = ""  # of a list without brackets or quotes


def can_read(item: Type) -> bool:
    """Whether text can spell a list of these. It can also spell one of dates."""
    inner = item.item if isinstance(item, Maybe) else item
    return item == TEXT or isinstance(inner, (Number, Choice, Ref))


class Lists:
    """A whole column of lists. Raises BadCell, with a place that counts through all batches."""

    def __init__(self, shape: Shape, item: Type, batches: list[Cells], decimal: str | None) -> None:
        self.item = item
        self._shape, self._decimal = shape, decimal
        self._inner = item.item if isinstance(item, Maybe) else item
        self._cells = Cells(pl.concat([each.text() for each in batches]))
        self._given = values = list(chain.from_iterable(each.own() for each in batches))
        self._is_own = not any(isinstance(each, str) for each in values)  # a frame's own lists
        filled = self._filled()
        texts = self._split([v for v, has in zip(values, filled, strict=True) if has])
        stored = chain.from_iterable(
            [False] * len(each.values) if each.is_number is None else each.is_number.to_list()
            for each in batches
        )
        self._rows: list[Any] = []  # a _Split, or the field's value
        for value, is_filled, is_number in zip(values, filled, stored, strict=True):
            if not is_filled:
                self._rows.append(None if shape.is_optional else _Split(()))
            elif isinstance(value, str):
                self._rows.append(_Split([value], True) if is_number else texts[value])
            else:
                self._rows.append(value if shape.is_abstract else _own(value, item))
        self._splits = [each for each in self._rows if isinstance(each, _Split)]
        self._items = list(chain.from_iterable(each.items for each in self._splits))
        if shape.size and not self._is_own:
            sizes = [len(it.items) if isinstance(it, _Split) else None for it in self._rows]
            wrong = pl.Series(sizes, dtype=pl.Int64) != shape.size
            self._cells.refuse(wrong, f"{{}} is not {shape.size} values. Give that many.")

    def read(self, reader: Callable[[Cells], T], where: str) -> T | None:
        """What `reader` makes of all the items, or None if they are to stay as they are."""
        if self._is_own and self._needs_no_reading():
            return None
        sizes = [len(each.items) for each in self._splits]
        cells = cells_of(self._items)
        has_points = pl.Series(np.array([it.has_points for it in self._splits], bool).repeat(sizes))
        is_number = has_points if cells.is_number is None else has_points | cells.is_number
        try:
            if self.item == TEXT:  # one in quotes may be blank
                cells.refuse(pl.Series([it is None for it in self._items], dtype=pl.Boolean), _GAP)
                return None
            if not isinstance(self.item, Maybe):
                cells.refuse(~present(cells) if self._shape.dates else cells.values.is_null(), _GAP)
            return reader(replace(cells, is_number=is_number))
        except BadCell as bad:
            rows = [row for row, each in enumerate(self._rows) if isinstance(each, _Split)]
            row = int(np.repeat(rows, sizes)[bad.args[0]])
            problem = f"in {self._cells.values[row]!r:.60}, {bad.args[1]}"
        if not self._is_own:
            raise BadCell(row, problem)
        warnings.warn(f"{where} keeps its items as they are, since {problem}", stacklevel=2)
        return None

    def joined(self, items: Sequence[object] | None) -> list[object]:
        """A collection for each row, of `items` or else of those that it had.

        A frame's own collections that needed no reading stay as they are, even arrays.
        """
        collection, rest = self._shape.collection, iter(self._items if items is None else items)
        assert collection is not None
        made = [
            collection(islice(rest, len(each.items))) if isinstance(each, _Split) else each
            for each in self._rows
        ]
        if items is not None or not self._is_own:
            return made
        pairs = zip(self._given, made, strict=True)
        return [given if isinstance(given, Collection) else new for given, new in pairs]

    def _needs_no_reading(self) -> bool:
        """A frame's own numbers, texts and agents are not checked."""
        if self._shape.dates or isinstance(self._inner, Choice):
            return False
        return self.item == TEXT or not any(isinstance(each, str) for each in self._items)

    def _filled(self) -> list[bool]:
        text = without_errors(self._cells)
        if self.item == TEXT and not self._shape.is_optional:  # NA or None may be an item
            return (text.is_not_null() & ~text.is_in(MISSING_TEXTS)).to_list()
        members = self._inner.members if isinstance(self._inner, Choice) else []
        return present(Cells(text), [each.name for each in members]).to_list()

    def _split(self, values: list[object]) -> dict[str, _Split]:
        """Each distinct text as items. Those with a doubtful comma wait for the others."""
        found: dict[str, _Split] = {}
        doubtful = []
        text = ""
        try:
            for text in dict.fromkeys(each for each in values if isinstance(each, str)):
                if self._could_be_one_number(text):
                    doubtful.append(text)
                else:
                    found[text] = _written(text, self._inner) or self._typed(text)
            marks = {each.separator for each in found.values()} - {""}
            if self.item == TEXT and len(marks) > 1:
                first, *others = (it for it in found if found[it].separator)
                text = next(it for it in others if found[it].separator != found[first].separator)
                raise _Unreadable(
                    f"{{}} does not separate its items as {first!r:.60} does. Use one separator "
                    'in the column, or quotes, as in ["a", "b, c"].'
                )
            has_commas = any(
                each.separator == "," and _TIGHT_COMMA.search(it) for it, each in found.items()
            )
            for text in doubtful:
                found[text] = self._settled(text, bool(marks & {";", "|"}), has_commas)
        except _Unreadable as problem:
            raise BadCell(
                (self._cells.values == text).arg_true()[0],
                str(problem).replace("{}", f"{text!r:.60}", 1),
            ) from None
        return found

    def _could_be_one_number(self, text: str) -> bool:
        if self._inner == FLOAT and _DECIMAL_COMMA.fullmatch(text):
            return True
        return self._inner in (INT, FLOAT) and bool(_THOUSANDS.fullmatch(text))

    def _settled(self, text: str, has_other_marks: bool, has_commas: bool) -> _Split:
        """A cell such as 1,5 or 1,000, going by how the column's other lists are separated."""
        has_decimals = self._inner == FLOAT and bool(_DECIMAL_COMMA.fullmatch(text))
        if (has_other_marks and not has_commas) or (has_decimals and self._decimal == ","):
            return _Split([text])
        is_list = has_commas or (self._decimal == "." and not _THOUSANDS.fullmatch(text))
        if is_list and "," in text and not has_other_marks and not re.search(",0[0-9]", text):
            return self._typed(text)
        option = ', or give decimal="," or decimal="."' if not self._decimal else ""
        raise _Unreadable(
            "{} could be one number or several. Put brackets around each list, as in [1.5] or "
            f"[1, 5]{'' if _THOUSANDS.fullmatch(text) else option}."
        )

    def _typed(self, text: str) -> _Split:
        """A list without brackets or quotes."""
        if self._shape.dates and not re.search("[;|]", text) and looks_dated(text):
            return _Split([text])  # March 1, 2020
        return _bare(text, self._inner)


def _own(value: object, item: Type) -> object:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return _Split(list(value) if value.dtype.kind == "M" else value.tolist())
    if type(value) in (list, tuple, set, frozenset):
        return _Split(list(value))  # type: ignore[call-overload]
    # Where no list has more than one item, a library takes the column for plain values.
    if isinstance(value, (numbers.Number, date, Enum)):
        return _Split(cells_of([value]).text().to_list() if item == TEXT else [value])
    return value


def _written(text: str, item: Type) -> _Split | None:
    """A list with brackets or quotes, as JSON, Python, NumPy and R write it."""
    text = re.sub(r"^(?:c\((.*)\)|(?:character|integer|numeric|logical)\(0\))$", r"[\1]", text)
    if text[0] == "[":
        with suppress(ValueError):
            if {*map(type, items := _JSON.decode(text))} <= {str, type(None)}:
                return _Split(items, True)
    if text == "set()":
        return _Split(())
    has_brackets = text[0] + text[-1] in _BRACKETS
    if has_brackets:
        text = _WRAPPED.sub(r"\1\2\3", without_calls(text[1:-1].strip()))
    elif text[0] == "[":
        raise _Unreadable(_NO_LIST)
    if _OPENS_QUOTE.search(text) and _ITEMS.fullmatch(text):
        with suppress(SyntaxError, ValueError):
            return _Split([_unquoted(each) for each in re.findall(_ITEM, text)], True)
    if not has_brackets:
        return None
    if _OPENS_QUOTE.search(text) or re.search(r"[][{}]|^[^(]*\)|^\(", text):
        raise _Unreadable(_NO_LIST)
    split = _bare(text, item)
    return _Split(split.items, split.separator in ("", ",", " "))


def _unquoted(word: str) -> object:
    if word.startswith("..."):
        raise _Unreadable("{} was cut short when it was printed. Save it in full, as JSON.")
    if word[0] in "'\"":
        return ast.literal_eval(word)
    return None if word.strip() == "None" else word.strip()


def _bare(text: str, item: Type) -> _Split:
    """Semicolons and bars come before commas, which may then be part of an item."""
    if ";" in text and "|" in text:
        raise _Unreadable("{} has both ; and |. Separate its items with only one of them.")
    separator = next((each for each in ";|," if each in text), "")
    if isinstance(item, Number):
        if not separator and len(words := text.split()) > 1:
            return _Split(words, separator=" ")
        if separator == "," and ", " in text and _TIGHT_COMMA.search(text):
            raise _Unreadable(  # 1,5, 2,5
                "{} has commas that could be inside numbers. Separate its items with semicolons."
            )
    items = [each.strip() or None for each in (text.split(separator) if separator else [text])]
    return _Split(items if items[-1] else items[:-1], separator=separator)
