"""Reads a table with a row for each edge of a network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.agentset import AgentSet
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.data.name_column import ids_of, names_frame, nobody
from hubbub.data.tables.header import Ignore, Matching
from hubbub.data.tables.numbers import Numbers
from hubbub.data.tables.sources import open_table
from hubbub.data.tables.table import BadCell, Cells, Table

_USUAL = {"source": ("source", "from"), "target": ("target", "to"), "weight": ("weight",)}


@dataclass(frozen=True)
class Edges:
    """With `labels`, the ends are places in it. Without, they are agents' ids."""

    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    weights: NDArray[np.float64] | None  # None if the table has none
    labels: NDArray[np.int64] | list[str] | None  # ascending


def read_edges(
    table: Any,
    engine: Engine | None,
    agents: AgentSet[Any] | None,
    *,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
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
    for role, heading in chosen.items():
        if not isinstance(heading, (str, type(None))):
            raise InputError(f"{role}= takes a column's heading, not {heading!r}.")
    names = {role: (each,) if each else _USUAL[role] for role, each in chosen.items()}
    opened = open_table(table, [each for role in names.values() for each in role], sheet, decimal)
    matching, columns = Matching(opened, ignore), {}
    for role in sorted(names, key=lambda role: not chosen[role]):  # so that source="to" can work
        if (column := matching.take(*names[role])) is not None:
            columns[role] = column
        elif role != "weight" or weight:
            raise matching.missing(names[role][0], f'Name the right one with {role}="...".')
    matching.finish("the source, target or weight", [each[0] for each in names.values()])

    text, weights = _read(opened, columns, decimal)
    labels = None
    ends = _agents(opened, columns, text, engine, agents)
    if ends is None:
        labels, ends = _labelled(text)
    sources, targets = np.split(ends, 2)
    if weights is not None:
        _refuse_conflict(opened, columns["weight"], sources, targets, weights, directed)
    if engine:
        engine.input_files.update(opened.file)
    return Edges(sources, targets, weights, labels)


def _read(
    table: Table, columns: dict[str, int], decimal: str | None
) -> tuple[pl.Series, NDArray[np.float64] | None]:
    """All sources followed by all targets, and the weights."""
    numbers = Numbers(table, [columns["weight"]] if "weight" in columns else [], decimal)
    pieces: dict[str, list[pl.Series]] = {role: [] for role in columns}
    for batch in table.batches():
        for role, column in columns.items():
            cells = batch.columns[column]
            try:
                cells.refuse(cells.values.is_null(), f"this edge has no {role}. Fill the cell.")
                values = _weights(cells, numbers, column) if role == "weight" else cells.text()
            except BadCell as bad:
                raise table.fault(batch.start + bad.args[0], column, bad.args[1]) from None
            pieces[role].append(values.alias(""))
    weights = pl.concat(pieces["weight"]).to_numpy(writable=True) if "weight" in pieces else None
    return pl.concat(pieces["source"] + pieces["target"]), weights


def _weights(cells: Cells, numbers: Numbers, column: int) -> pl.Series:
    weights = numbers.floats(cells, column)
    cells.refuse(~weights.is_finite(), "a weight must be finite, not {}. Correct the cell.")
    return weights


def _agents(
    table: Table,
    columns: dict[str, int],
    text: pl.Series,
    engine: Engine | None,
    agents: AgentSet[Any] | None,
) -> NDArray[np.int64] | None:
    """The ids of the ends, if they are agents."""
    engine = engine if agents is None else agents._engine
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
        raise table.fault(index, columns["target" if end else "source"], problem)
    return ids


def _whole(text: pl.Series) -> pl.Series:
    """The ints, where that loses nothing of the spelling: 007 is not 7."""
    text = text.str.strip_suffix(".0")  # as pandas writes a column that has been floats
    numbers = text.cast(pl.Int64, strict=False)
    return numbers.set((numbers.cast(pl.String) != text).fill_null(False), None)


def _labelled(text: pl.Series) -> tuple[NDArray[np.int64] | list[str], NDArray[np.int64]]:
    numbers = _whole(text)
    if not numbers.null_count():
        labels, ends = np.unique(numbers.to_numpy(), return_inverse=True)
        return labels, ends.astype(np.int64, copy=False)
    words = text.unique().sort().to_list()
    return words, text.cast(pl.Enum(words)).to_physical().to_numpy().astype(np.int64)


def _refuse_conflict(
    table: Table,
    column: int,
    sources: NDArray[np.int64],
    targets: NDArray[np.int64],
    weights: NDArray[np.float64],
    directed: bool,
) -> None:
    if not directed:
        sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
    order = np.lexsort((targets, sources))
    differs = np.diff(weights[order]) != 0
    clashes = np.flatnonzero(
        differs & (np.diff(sources[order]) == 0) & (np.diff(targets[order]) == 0)
    )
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
