"""Agents' names in bulk, with no Python string for each."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.engine import Engine
from hubbub.core.names import DEFAULT_NAME, GivenNames
from hubbub.core.store import ALL_IDS, MAX_AGENTS

FEW = 100  # so few names are quicker taken one by one
_PLACE = np.uint64(MAX_AGENTS)  # all ones, so a mask
_PIECE = 2**17


class SeriesOfNames:
    """Implements `core.names.NameColumn`."""

    def __init__(self, series: pl.Series) -> None:
        self.series = series

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, place: int) -> str:
        return str(self.series.item(place))

    def __reduce__(self) -> tuple[type, tuple[pl.Series]]:
        return SeriesOfNames, (self.series,)  # another version of Polars has other hashes

    @cached_property
    def _keys(self) -> NDArray[np.uint64]:
        """Sorted; each is the top bits of a name's hash, then its place."""
        keys = np.empty(len(self), np.uint64)
        for start in range(0, len(self), _PIECE):
            hashes = self.series[start : start + _PIECE].hash().to_numpy()
            places = np.arange(start, start + len(hashes), dtype=np.uint64)
            keys[start : start + _PIECE] = hashes & ~_PLACE | places
        keys.sort()
        return keys

    def find(self, name: str) -> int | None:
        hashed = np.uint64(pl.Series([name.encode(errors="replace").decode()]).hash()[0])
        keys = self._keys
        low, high = hashed & ~_PLACE, hashed | _PLACE
        alike = keys[keys.searchsorted(low) : keys.searchsorted(high, "right")]
        return next((place for place in (alike & _PLACE).tolist() if self[place] == name), None)

    def uncanonical(self) -> list[str]:
        return self.series.filter(self.series != canonical_forms(self.series)).to_list()


def canonical_forms(names: pl.Series) -> pl.Series:
    """`core.names.canonical` for each."""
    return names.str.normalize("NFC") if names.str.contains(r"[^\x00-\x7f]").any() else names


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
    if len(names) <= FEW and defaults.is_empty() and canonical_forms(names) is names:
        between = engine.store.everyone.between
        ids = [name and engine.names.id_of(name) for name in names]
        ids = [id if id is not None and len(between(id, id + 1)) else None for id in ids]
        return pl.Series(ids, dtype=pl.Int64)
    everyone = engine.store.everyone.between(0, ALL_IDS)
    named = names_frame(engine.names.given)
    known = [named.filter(np.isin(named["id"].to_numpy(), engine.store.ids(everyone)))]
    if len(defaults):
        for cls, members in engine.store.by_class(everyone).items():
            unnamed = pl.DataFrame({"id": engine.store.ids(members)}).join(named, "id", "anti")
            known.append(unnamed.with_columns(name=f"{cls.__name__}#" + pl.col("id").cast(str)))
    return look_up(names, pl.concat(known))


def ids_of_numbers(engine: Engine, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each number, the id of the living agent that has it for a name, or -1."""
    return ids_of(engine, pl.Series(numbers).cast(pl.String)).fill_null(-1).to_numpy()


def look_up(names: pl.Series, known: pl.DataFrame) -> pl.Series:
    """For each name, the `id` beside that `name` in `known`, or null."""
    if known.is_empty():
        return pl.repeat(None, len(names), dtype=pl.Int64, eager=True)
    found = _joined(names, known)
    if found.null_count() > names.null_count():
        forms, known_forms = canonical_forms(names), canonical_forms(known["name"])
        if forms is not names or not known_forms.equals(known["name"]):
            known = known.with_columns(name=known_forms).unique("name", keep="last")
            found = found.fill_null(_joined(forms, known))
    return found


def _joined(names: pl.Series, known: pl.DataFrame) -> pl.Series:
    return names.to_frame("name").join(known, "name", "left", maintain_order="left")["id"]


def nobody(engine: Engine, name: str, coming: Iterable[str] = ()) -> str:
    """Why a name stands for no agent, when those named `coming` are about to be added."""
    return str(engine.names.unknown(name, coming)).replace("T", "t", 1)
