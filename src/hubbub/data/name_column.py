"""Agents' names in bulk, with no Python string for each."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.engine import ALL_IDS, Engine
from hubbub.core.names import DEFAULT_NAME, GivenNames

FEW = 100  # so few names are quicker taken one by one


class SeriesOfNames:
    """Implements `core.names.NameColumn`."""

    def __init__(self, series: pl.Series) -> None:
        self.series = series

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, place: int) -> str:
        return str(self.series.item(place))

    @cached_property
    def _order(self) -> NDArray[Any]:
        return self.series.arg_sort().to_numpy()

    def find(self, name: str) -> int | None:
        order = self._order
        rank = bisect_left(order, name, key=lambda place: self[int(place)])
        return int(order[rank]) if rank < len(order) and self[int(order[rank])] == name else None


def names_frame(given: GivenNames) -> pl.DataFrame:
    """The `id` and `name` of all who were ever given a name."""
    schema = {"id": pl.Int64, "name": pl.String}
    frames = [pl.DataFrame([list(given.single), list(given.single.values())], schema, orient="col")]
    for first, column in zip(given.firsts, given.columns, strict=True):
        assert isinstance(column, SeriesOfNames)
        ids = pl.int_range(first, first + len(column), eager=True)
        frames.append(pl.DataFrame({"id": ids, "name": column.series}))
    return pl.concat(frames)


def ids_of(engine: Engine, names: pl.Series) -> pl.Series:
    """For each name, the id of the living agent that has it, or null."""
    defaults = names.filter(names.str.contains(f"^{DEFAULT_NAME.pattern}$"))
    if len(names) <= FEW and defaults.is_empty():
        ids = [name and engine.names.id_of(name) for name in names]
        ids = [
            id if id is not None and len(engine.everyone.between(id, id + 1)) else None
            for id in ids
        ]
        return pl.Series(ids, dtype=pl.Int64)
    everyone = engine.everyone.between(0, ALL_IDS)
    named = names_frame(engine.names.given)
    known = [named.filter(np.isin(named["id"].to_numpy(), engine.ids(everyone)))]
    if len(defaults):
        for cls, members in engine.by_class(everyone).items():
            unnamed = pl.DataFrame({"id": engine.ids(members)}).join(named, "id", "anti")
            known.append(unnamed.with_columns(name=f"{cls.__name__}#" + pl.col("id").cast(str)))
    return look_up(names, pl.concat(known))


def look_up(names: pl.Series, known: pl.DataFrame) -> pl.Series:
    """For each name, the `id` beside that `name` in `known`, or null."""
    if known.is_empty():
        return pl.repeat(None, len(names), dtype=pl.Int64, eager=True)
    return names.to_frame("name").join(known, "name", "left", maintain_order="left")["id"]


def nobody(engine: Engine, name: str, coming: Iterable[str] = ()) -> str:
    """Why a name stands for no agent, when those named `coming` are about to be added."""
    return str(engine.names.unknown(name, coming)).replace("T", "t", 1)
