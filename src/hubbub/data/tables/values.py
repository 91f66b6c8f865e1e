"""Turns a column's cells into values of a field's type."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.errors import suggest
from hubbub.core.missing import (
    DOUBTFUL_TEXTS,
    ERROR_CELL,
    MISSING_TEXTS,
    NOT_AVAILABLE,
    marks_among,
)
from hubbub.core.names import canonical
from hubbub.core.types import BOOL, INT, Choice, Fixed, Maybe, Number, Opaque, Type
from hubbub.data.tables.header import key
from hubbub.data.tables.in_memory import cells_of
from hubbub.data.tables.numbers import Numbers
from hubbub.data.tables.table import BadCell, Cells, Table, trimmed

# A spreadsheet writes booleans in its own language.
_TRUE = ("true", "t", "yes", "y", "on", "1", "wahr", "vrai", "verdadero", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "off", "0", "falsch", "faux", "falso", "onwaar")
_TRUTHS = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
_MISSING = ["na", "none", *map(str.lower, MISSING_TEXTS)]
_OPTIONAL = re.compile(r"(?:typing\.)?Optional\[(.*)\]|(.*) \| None|None \| (.*)")
_LITERAL = re.compile(r"(?:\w+\.)?Literal(\[.*\])")


def parts(kind: Type, cells: Cells, numbers: Numbers, column: int) -> list[NDArray[np.generic]]:
    """An array for each part of `kind`, as narrow as will hold it. Raises BadCell."""
    if isinstance(kind, Maybe):
        return _optional(kind.item, cells, numbers, column)
    cells.refuse(
        cells.values.is_null(),
        f"the cell is empty. Fill it, or declare the field as {kind} | None.",
    )
    if kind == BOOL:
        return [_looked_up(cells, _truth).astype(bool)]
    if kind == INT:
        return [_narrow(numbers.ints(cells, column))]
    if isinstance(kind, Number):
        return [numbers.floats(cells, column).to_numpy()]
    if isinstance(kind, Choice):
        title = kind.enum.__name__
        spellings = [
            (spelling, kind.members.index(member))
            for name, member in kind.enum.__members__.items()
            for spelling in (name, f"{title}.{name}", str(member.value))
        ]
        return [_looked_up(cells, _chooser(spellings, list(kind.enum.__members__), f"a {title}"))]
    if isinstance(kind, Fixed):
        pairs = zip(kind.items, _items(kind, cells), strict=True)
        return [part for item, each in pairs for part in parts(item, each, numbers, column)]
    if len(cells.values):
        raise BadCell(0, "an agent in a tuple cannot be read. Give it a field of its own.")
    return [np.zeros(0, np.int64)]


def without_errors(cells: Cells) -> pl.Series:
    """The cells as text, with #N/A as an empty one. Any other error raises BadCell."""
    text = cells.text()
    cells.refuse(text.str.contains(ERROR_CELL), "{} is a spreadsheet's error. Correct the cell.")
    return _without(text, NOT_AVAILABLE)


def without_missing(table: Table, column: int, text: pl.Series) -> pl.Series:
    """A whole column, with null for each word that says that a value is missing."""
    words = list(MISSING_TEXTS)
    if doubtful := text.filter(text.is_in(DOUBTFUL_TEXTS)).unique().to_list():
        others = text.filter(~text.is_in([*doubtful, *words])).unique().to_list()
        words += marks_among(doubtful, others, table.place(column))
    return _without(text, words)


def _without(text: pl.Series, words: Sequence[str]) -> pl.Series:
    is_gap = text.is_in(words).fill_null(False)
    return text.set(is_gap, None) if is_gap.any() else text


def unwrapped(kind: Opaque) -> tuple[str, bool]:
    """The type's name without its `| None`, and whether it had that."""
    optional = _OPTIONAL.fullmatch(kind.label)
    return ("".join(optional.groups("")), True) if optional else (kind.label, False)


def objects(kind: Opaque, cells: Cells) -> list[object]:
    """The values of a field that is neither text nor laid out as numbers. Raises BadCell."""
    label, optional = unwrapped(kind)
    takes_all = label.removeprefix("typing.") in ("Any", "object")
    takes_text = takes_all or "str" in label.split(" | ")
    options = _literals(label)
    if cells.values.dtype == pl.String and not options:
        cells = replace(cells, values=without_errors(cells))
    empty = cells.values.is_null()
    if optional and not takes_text:
        empty = ~present(cells, options)
    if not (optional or takes_all):
        cells.refuse(empty, f"the cell is empty. Fill it, or declare the field as {label} | None.")
    if options:
        names = list(map(str, options))
        choose = _chooser([(name, place) for place, name in enumerate(names)], names, "allowed")
        places = _looked_up(Cells(cells.text().set(empty, names[0])), choose).tolist()
        values = [options[place] for place in places]
    else:
        values = cells.values.to_list() if cells.objects is None else cells.objects
        if not takes_text:
            cells.refuse(
                pl.Series([isinstance(each, str) for each in values], dtype=pl.Boolean) & ~empty,
                f"the text {{}} cannot be read as {label}. Declare the field as str and convert "
                "it in setup, or pass a data frame that holds such values.",
            )
    return [None if is_empty else value for value, is_empty in zip(values, empty, strict=True)]


def _literals(label: str) -> list[object]:
    match = _LITERAL.fullmatch(label)
    try:
        return list(ast.literal_eval(match[1])) if match else []
    except (SyntaxError, ValueError):  # it lists members of an enum
        return []


def present(cells: Cells, choices: Sequence[object] = ()) -> pl.Series:
    """The cells that are neither empty nor a word for that. A choice may be called NONE."""
    filled = cells.values.is_not_null()
    if cells.values.dtype == pl.String:
        taken = {key(str(each)) for each in choices}
        missing = [word for word in _MISSING if word not in taken]
        filled &= ~cells.values.str.to_lowercase().is_in(missing)
    return filled


def _optional(kind: Type, cells: Cells, numbers: Numbers, column: int) -> list[NDArray[np.generic]]:
    members = kind.members if isinstance(kind, Choice) else []
    filled = present(cells, [word for each in members for word in (each.name, each.value)])
    flags = filled.to_numpy()
    try:
        found = parts(kind, cells.only(filled), numbers, column)
    except BadCell as bad:
        raise BadCell(filled.arg_true()[bad.args[0]], bad.args[1]) from None
    spread = [np.zeros(len(flags), part.dtype) for part in found]
    for whole, part in zip(spread, found, strict=True):
        whole[flags] = part
    return [flags, *spread]


def _narrow(numbers: pl.Series) -> NDArray[np.signedinteger]:
    return numbers.shrink_dtype().to_numpy() if len(numbers) else np.zeros(0, np.int8)


def _looked_up(cells: Cells, choose: Callable[[str], int | str]) -> NDArray[np.signedinteger]:
    """`choose` gives the number that a text stands for, or says why there is none."""
    text, found = cells.text(), {}
    for word in text.unique(maintain_order=True):
        found[word] = _as_whole(word, choose)
        if isinstance(found[word], str):
            raise BadCell((text == word).arg_true()[0], found[word])
    return _narrow(text.replace_strict(found, return_dtype=pl.Int64) if found else text)


def _as_whole(word: str, choose: Callable[[str], int | str]) -> int | str:
    """A column that has been floats spells 1 as 1.0."""
    found, whole = choose(word), re.fullmatch(r"(-?[0-9]+)[.,]00?", word)
    return choose(whole[1]) if whole and isinstance(found, str) else found


def _truth(word: str) -> int | str:
    problem = f"{word!r:.60} is not a boolean. Write true or false, yes or no, or 1 or 0."
    return _TRUTHS.get(word.casefold(), problem)


def _chooser(
    spellings: list[tuple[str, int]], names: list[str], what: str
) -> Callable[[str], int | str]:
    def loose(word: str) -> str:
        return key(word) if word[:1].isalpha() else canonical(word)  # -1 is not 1

    exact: dict[str, set[int]] = {}
    near: dict[str, set[int]] = {}
    for spelling, number in spellings:
        exact.setdefault(canonical(spelling), set()).add(number)
        near.setdefault(loose(spelling), set()).add(number)

    def choose(word: str) -> int | str:
        found = exact.get(canonical(word)) or near.get(loose(word))
        if not found:
            return f"{word!r:.60} is not {what}. {suggest(word, names)}"
        if len(found) > 1:
            return (
                f"{word!r} could mean several choices. Spell it in full, as in {spellings[1][0]}."
            )
        return next(iter(found))

    return choose


def _items(kind: Fixed, cells: Cells) -> list[Cells]:
    """A column of tuples, as a column for each item."""
    size = len(kind.items)
    problem = f"{{}} is not a {kind}. Give {size} values, as in ({', '.join('1' * size)})."
    if cells.objects is not None:
        rows = [_row(kind, each) for each in cells.objects]
        cells.refuse(pl.Series([len(row) != size for row in rows], dtype=pl.Boolean), problem)
        return [cells_of([row[place] for row in rows]) for place in range(size)]
    text = cells.text().str.replace(r"(?s)^[(\[](.*)[)\]]$", "$1")
    # Semicolons part the items where commas may be decimal marks.
    has_semicolon = text.str.contains(";", literal=True)
    lists = text.zip_with(has_semicolon, text.str.replace_all(",", ";")).str.split(";")
    cells.refuse(lists.list.len() != size, problem)
    return [Cells(trimmed(lists.list.get(place)), ~has_semicolon) for place in range(size)]


def _row(kind: Fixed, value: object) -> Sequence[object]:
    if isinstance(value, dict):  # a Polars struct
        names = kind.names or list(value)
        return [value[name] for name in names] if set(names) == set(value) else ()
    return list(value) if isinstance(value, (tuple, list, np.ndarray)) else ()
