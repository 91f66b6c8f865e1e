"""Reads a table with a row for each edge of a network."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.agentset import AgentSet
from hubbub.core.engine import Engine, engine_of
from hubbub.core.errors import InputError
from hubbub.core.missing import warn_of_no_data
from hubbub.data.edge_columns import check_comments, check_first_row, check_header, open_edges
from hubbub.data.name_column import canonical_forms, ids_of, names_frame, nobody
from hubbub.data.tables.edge_list import Places
from hubbub.data.tables.header import Ignore, Matching
from hubbub.data.tables.numbers import Numbers
from hubbub.data.tables.table import Cells, Table
from hubbub.data.tables.values import without_errors, without_missing

# As NumPy and Fortran write any number, and R 100000. A bare 1E5 may be a name.
_SCIENTIFIC = r"^-?[0-9](\.[0-9]+[eE]\+?|[eE]\+)[0-9]{1,3}$"
_NO_NODE = "{} marks a missing value, so is no node. Fill the cell, or drop the row."


@dataclass(frozen=True)
class Edges:
    """With `labels`, the ends are places in it. Without, they are agents' ids."""

    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    weights: NDArray[np.float64] | None  # None if the table has none
    labels: NDArray[np.int64] | list[str] | None  # ascending
    columns: dict[str, NDArray[np.float64 | np.object_] | str]  # text says why one is no numbers


def read_edges(
    table: object,
    engine: Engine | None,
    agents: AgentSet | None,
    *,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    columns: Sequence[str | None] | None = None,
    directed: bool = True,
    ignore: Ignore = False,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Edges:
    """The edges in the order of the rows. Any fault raises with its file, row and column.

    The ends are names of `agents`, or their ids if none has been given a name. Without `agents`,
    they are the engine's agents if any end names one, and otherwise labels. An edge may be
    repeated with the same weight; unless `directed`, its reverse is such a repeat.
    """
    chosen = {"source": source, "target": target, "weight": weight}
    opened, places = open_edges(table, chosen, columns, ignore, sheet, decimal)
    text, weights = _read(opened, places, decimal)
    check_header(opened, places, text)
    check_first_row(opened, text, weights, engine)
    labels = None
    ends = _agents(opened, places, text, engine, agents)
    if ends is None:
        _refuse_missing(opened, places, text)
        labels, ends = _labelled(text)
        if isinstance(labels, list):
            check_comments(opened, text)
    sources, targets = np.split(ends, 2)
    if weights is not None:
        warn_of_no_data(weights, opened.place(places["weight"]))
        _refuse_conflict(opened, places["weight"], ends, weights, directed)
    if engine:
        engine.input_files.update(opened.file)
    further = [place for place in Matching(opened, ignore).left() if place not in places.values()]
    columns_read = _further(opened, further, decimal)
    if weights is not None:
        columns_read[opened.headings[places["weight"]]] = weights
    columns_read.pop("weight", None)  # a network has that anyway
    return Edges(sources, targets, weights, labels, columns_read)


def _further(
    table: Table, places: list[int], decimal: str | None
) -> dict[str, NDArray[np.float64 | np.object_] | str]:
    """The columns for edge layers. A fault in one counts only once a layer asks for it."""
    numbers, faults = Numbers(table, places, decimal), dict[str, str]()
    pieces: dict[int, list[pl.Series]] = {place: [] for place in places}
    for batch in table.batches() if places else ():
        for place in list(pieces):
            try:
                with table.locating(place, batch.start):
                    pieces[place].append(numbers.floats(batch.columns[place], place).alias(""))
            except InputError as error:
                faults[table.headings[place]] = str(error)
                del pieces[place]
    read = {table.headings[at]: pl.concat(each).to_numpy() for at, each in pieces.items()}
    return {**read, **faults}


def _read(
    table: Table, places: Places, decimal: str | None
) -> tuple[pl.Series, NDArray[np.float64] | None]:
    """All sources followed by all targets, and the weights."""
    numbers = Numbers(table, [places["weight"]] if "weight" in places else [], decimal)
    pieces: dict[str, list[pl.Series]] = {role: [] for role in places}
    for batch in table.batches():
        for role, column in places.items():
            cells = batch.columns[column]
            with table.locating(column, batch.start):
                cells.refuse(cells.values.is_null(), f"this edge has no {role}. Fill the cell.")
                values = _weights(cells, numbers, column) if role == "weight" else _ends(cells)
            pieces[role].append(values.alias(""))
    weights = pl.concat(pieces["weight"]).to_numpy(writable=True) if "weight" in pieces else None
    return pl.concat(pieces["source"] + pieces["target"]), weights


def _ends(cells: Cells) -> pl.Series:
    text = without_errors(cells)
    cells.refuse(text.is_null(), _NO_NODE)
    cells.refuse(text.str.contains(r"^[#%]\s"), "{} looks like a comment. Delete it.")
    return text


def _refuse_missing(table: Table, places: Places, text: pl.Series) -> None:
    for place in without_missing(table, places["source"], text).is_null().arg_true()[:1]:
        end, index = divmod(place, len(text) // 2)
        column = places["target" if end else "source"]
        raise table.fault(index, column, _NO_NODE.format(repr(text[place])))


def _weights(cells: Cells, numbers: Numbers, column: int) -> pl.Series:
    weights = numbers.floats(cells, column)
    cells.refuse(~weights.is_finite(), "a weight must be finite, not {}. Correct the cell.")
    return weights


def _agents(
    table: Table, places: Places, text: pl.Series, engine: Engine | None, agents: AgentSet | None
) -> NDArray[np.int64] | None:
    """The ids of the ends, if they are agents."""
    engine = engine if agents is None else engine_of(agents)
    if engine is None:
        return None
    found = ids_of(engine, text)
    if agents is None and not found.count():
        return None
    members = (engine.model.agents if agents is None else agents).column("id")
    by_id = not np.isin(names_frame(engine.names.given)["id"].to_numpy(), members).any()
    if by_id:
        found = found.fill_null(_whole(text))
    ids = found.fill_null(-1).to_numpy(writable=True)
    strangers = ~np.isin(ids, members).reshape(2, -1)
    if strangers.any():
        index, end = map(int, np.argwhere(strangers.T)[0])
        place = end * strangers.shape[1] + index
        problem = f"{text[place]!r} is not among this network's agents. Add it, or drop the row."
        if ids[place] < 0:
            problem = nobody(engine, text[place])
        elif by_id and text[place].isdecimal():
            problem = (
                f"{text[place]!r} is not among this network's agents. They have no names, so the "
                "ends are their ids, which count from 0. If the table numbers them in its own "
                "way, give them those numbers as names."
            )
        raise table.fault(index, places["target" if end else "source"], problem)
    if agents is None and not _whole(text).null_count():
        warnings.warn(
            f"{table.label}: its numbers are read as the names of agents. Pass those agents to "
            "say so. If the numbers are places, give the edges as a list of tuples.",
            stacklevel=6,
        )
    return ids


def _whole(text: pl.Series) -> pl.Series:
    """The ints, where that loses nothing of the spelling: 007 is not 7."""
    if (is_scientific := text.str.contains(_SCIENTIFIC)).any():
        text = text.cast(pl.Float64, strict=False).cast(pl.String).zip_with(is_scientific, text)
    text = text.str.strip_suffix(".0")  # as pandas writes a column that has been floats
    numbers = text.cast(pl.Int64, strict=False)
    return numbers.set((numbers.cast(pl.String) != text).fill_null(False), None)


def _labelled(text: pl.Series) -> tuple[NDArray[np.int64] | list[str], NDArray[np.int64]]:
    numbers = _whole(text)
    if not numbers.null_count():
        labels, ends = np.unique(numbers.to_numpy(), return_inverse=True)
        warn_of_no_data(labels, "The nodes")
        return labels, ends.astype(np.int64, copy=False)
    spellings = text.unique()
    forms = canonical_forms(spellings)
    if forms is not spellings and (twice := forms.is_duplicated()).any():
        text = text.replace(spellings.filter(twice), forms.filter(twice))
        spellings = text.unique()
    words = spellings.sort().to_list()
    return words, text.cast(pl.Enum(words)).to_physical().to_numpy().astype(np.int64)


def _refuse_conflict(
    table: Table, column: int, ends: NDArray[np.int64], weights: NDArray[np.float64], directed: bool
) -> None:
    sources, targets = np.split(ends, 2)
    if not directed:
        sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
    order = np.lexsort((targets, sources))
    is_repeat = (np.diff(sources[order]) == 0) & (np.diff(targets[order]) == 0)
    clashes = np.flatnonzero(is_repeat & (np.diff(weights[order]) != 0))
    if len(clashes):
        first = clashes[order[clashes + 1].argmin()]
        earlier, later = int(order[first]), int(order[first + 1])
        cure = "" if directed else ", or give directed=True if the two ways differ"
        raise table.fault(
            later,
            column,
            f"this edge has the weight {weights[later]}, but {weights[earlier]} in "
            f"{table.row(earlier)}. Keep one{cure}.",
        )
