"""Opens a table of edges, and says which columns hold their ends and weights."""

import json
import re
import warnings
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.data.name_column import ids_of
from hubbub.data.tables.delimited import Delimited, open_text
from hubbub.data.tables.edge_list import AFTER_NUMBERS, NUMBERS, EdgeList, Places, Roles, ends_in
from hubbub.data.tables.header import SEARCHED_ROWS, Ignore, Matching, is_number, key
from hubbub.data.tables.sources import open_table
from hubbub.data.tables.table import Table

_USUAL = {
    "source": ("source", "from", "FromNodeId"),
    "target": ("target", "to", "ToNodeId"),
    "weight": ("weight",),
}
_NO_HEADER = (
    'If they are an edge, give columns=["source", "target"] for a text file, read a data frame '
    "again with no header, or put headings above them."
)


def open_edges(
    given: object,
    chosen: dict[str, str | None],
    columns: Sequence[str | None] | None,
    ignore: Ignore,
    sheet: str | None,
    decimal: str | None,
) -> tuple[Table, Places]:
    """The table, and the column of each role. `chosen` has the headings that the caller named."""
    for role, heading in chosen.items():
        if not isinstance(heading, (str, type(None))):
            raise InputError(
                f"{role}= takes a column's heading, not {heading!r}. For a file with no header, "
                'list its columns, as in columns=[None, "source", "target"].'
            )
    is_list = isinstance(columns, (list, tuple)) and {*map(type, columns)} <= {str, type(None)}
    if not (is_list or columns is None):
        raise InputError(f"columns= takes a list with a heading or None for each, not {columns!r}.")
    roles = {role: (each,) if each else _USUAL[role] for role, each in chosen.items()}

    def read_text(path: Path, label: str, expected: Collection[str], decimal: str | None) -> Table:
        headed = _headed(path, label, expected, decimal, roles) if columns is None else None
        expects_header = bool(chosen["source"] or chosen["target"])
        return headed or EdgeList(path, label, roles, columns, expects_header)

    expected = [heading for each in roles.values() for heading in each]
    table = open_table(given, expected, sheet, decimal, read_text)
    if columns is not None and not isinstance(table, EdgeList):
        raise InputError(
            f"{table.label} is no text file, so columns= does not apply. Give it headings, and "
            "name them with source=, target= and weight=."
        )
    matching, places = Matching(table, ignore), {}
    for role in sorted(roles, key=lambda role: not chosen[role]):  # so that source="to" can work
        if (place := matching.take(*roles[role])) is not None:
            places[role] = place
        elif role != "weight" or chosen[role]:
            raise matching.missing(roles[role][0], _cure(table, role))
    if all(_is_node(table, places[end]) for end in ("source", "target")):
        raise table.header_fault(
            f"the headings {table.headings!r:.200} look like an edge, which would be lost. Leave "
            f"out source= and target=. {_NO_HEADER}"
        )
    if isinstance(table, EdgeList) and table.header_row is None:
        matching.pass_over_unheaded()
    known = [each[0] for each in roles.values()]
    if "weight" in places:  # the others are for edge layers. Without, one may be the weight
        matching.pass_over_headed()
    use = "If it holds the weights, give weight={}. If it is for an edge layer, give ignore=True."
    matching.finish("the source, target or weight", known, use)
    return table, places


def _headed(
    path: Path, label: str, expected: Collection[str], decimal: str | None, roles: Roles
) -> Delimited | None:
    """The file as a table like any other, if it has such a header and no comments below that."""
    with open_text(path, label) as file:
        head = list(islice(file, SEARCHED_ROWS))
    comment = r"[#%]\s"
    if any(re.match(rf"{NUMBERS}\s*$", line) for line in head):  # so #3,4 is an edge struck out
        comment += rf"|[#%]+{NUMBERS}\s*$|{AFTER_NUMBERS}"
    comments = [row for row, line in enumerate(head, 1) if re.match(comment, line)]
    try:
        table = Delimited(path, label, expected, decimal)
    except InputError:
        cells = [cell.strip('" \n') for line in head for cell in re.split("[,;\t|]", line)]
        if not comments and ends_in(cells, roles) == 2:
            raise
        return None
    has_ends = ends_in(table.headings, roles) == 2
    return table if has_ends and max(comments, default=0) <= table.header_row else None


def _cure(table: Table, role: str) -> str:
    if isinstance(table, EdgeList) and table.header_row is None:
        return f'Name the right one with {role}="...", or list them all with columns=.'
    if any(_is_node(table, place) for place in range(len(table.headings))):
        return _NO_HEADER
    return f'If they are a header, name the right one with {role}="...". {_NO_HEADER}'


def _is_node(table: Table, place: int) -> bool:
    """Whether a heading is a number, other than one of the 0, 1, 2 that pandas makes up."""
    is_counted = table.headings == list(map(str, range(len(table.headings))))
    return is_number(table.headings[place]) and not is_counted


def check_header(table: Table, places: Places, ends: pl.Series) -> None:
    """Warn if the ends' headings are nodes too, as when a first edge is taken for the header."""
    usual = {key(heading) for each in _USUAL.values() for heading in each}
    headings = [table.headings[places[end]] for end in ("source", "target")]
    is_made_up = table.header_row is None and all(map(is_number, headings))  # by pandas
    if usual.isdisjoint(map(key, headings)) and not is_made_up and ends.is_in(headings).any():
        warnings.warn(
            f"{table.label}: {headings[0]!r} and {headings[1]!r} are read as headings, but a node "
            f"has such a name too. {_NO_HEADER}",
            stacklevel=6,
        )


def check_comments(table: Table, ends: pl.Series) -> None:
    """Warn of a node that may be a comment, unless the like is found where none could stand."""
    if table.separator is None:
        return
    sources, targets = ends[: len(ends) // 2], ends[len(ends) // 2 :]
    places = [(targets, sources, r"\s[#%]|^\d+#"), (sources, targets, "^[#%]")]
    for end, other, mark in places[: 1 if isinstance(table, EdgeList) else 2]:
        marked = end.str.contains(mark)
        if marked.any() and not marked.all() and not other.str.contains(mark).any():
            index = marked.arg_true()[0]
            warnings.warn(
                f"{table.label}, {table.row(index)}: {end[index]!r:.60} is read as a node. If a "
                "comment begins there, delete the comment.",
                stacklevel=6,
            )


def check_first_row(
    table: Table, ends: pl.Series, weights: NDArray[np.float64] | None, engine: Engine | None
) -> None:
    """Raise if what was read as the first edge may be a header. `ends` has the sources first."""
    if not (isinstance(table, EdgeList) and table.is_guess):
        return
    count = len(ends) // 2
    first, rest = ends.gather([0, count]), pl.concat([ends[1:count], ends[count + 1 :]])
    if any(map(is_number, first)):
        if not _are_counts(first, rest, None if weights is None else weights[0]):
            return
        problem = "could count the nodes and edges below. If so, delete it."
    elif rest.is_in(first.to_list()).any() or (engine and ids_of(engine, first).count()):
        return
    else:
        problem = f"could be a header. If so, give source={first[0]!r} and target={first[1]!r}."
    raise InputError(
        f"{table.label}, {table.row(0)}: this {problem} If it is an edge, give "
        f"columns={json.dumps(table.headings)}."
    )


def _are_counts(first: pl.Series, rest: pl.Series, third: float | None) -> bool:
    """Whether a row could be (nodes, edges), or a matrix's (rows, columns, edges)."""
    edges, (a, b) = len(rest) // 2, first.cast(pl.Int64, strict=False).fill_null(-1)
    if not edges or edges not in (b, third):
        return False
    numbers = rest.cast(pl.Int64, strict=False).fill_null(0).to_numpy().reshape(2, -1)
    if third == edges and (numbers.max(axis=1) <= (a, b)).all():
        return True
    nodes = rest.n_unique()  # more are counted if some have no edge
    return bool(b == edges and (a == nodes or a >= max(nodes, numbers.max())))
