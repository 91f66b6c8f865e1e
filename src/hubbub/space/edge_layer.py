"""One value an edge, and the columns that such a layer can be filled from."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hubbub.core.columns import Json
from hubbub.core.errors import InputError, suggest
from hubbub.space.adjacency import KEY_BITS
from hubbub.space.keyed_layer import TabledLayer
from hubbub.space.protocols import Codec, Ints

if TYPE_CHECKING:
    from hubbub.space.network import Network

Column = NDArray[np.float64 | np.object_] | str  # text says why it is of no use


class EdgeLayer(TabledLayer):
    """A layer that is indexed by the two ends of an edge, each a node or an agent.

    Its table has the keys of the edges that there were when it was made.
    """

    _space: "Network"
    _table: Ints
    _unlike = (
        "These edge layers are for different edges: of two networks, or from before and after a "
        "change. Bring the older up to date with network.edge_layer(older)."
    )

    def _place(self, key: object) -> int:
        if not (isinstance(key, (tuple, list)) and len(key) == 2):
            raise not_an_edge(key)
        network, keys = self._space, self._table.data
        a, b = network._end(key[0]), network._end(key[1])
        wanted = a << KEY_BITS | b if a <= b or network.directed else b << KEY_BITS | a
        place = bisect_left(keys, wanted)
        if place == len(keys) or keys[place] != wanted:
            raise no_value(network, a, b)
        return place

    def _several(self, keys: list[object]) -> object:
        return list(map(self._place, keys))


def not_an_edge(key: object) -> InputError:
    cure = "Test that an agent is on an edge first." if key is None else "Write layer[a, b]."
    return InputError(f"An edge layer is indexed by the two ends of an edge, not {key!r}. {cure}")


def no_value(network: "Network", a: int, b: int) -> InputError:
    if not network._edges.find(a, b)[0]:
        return network._no_edge(a, b)
    return InputError(
        f"This layer was made before the edge from {network._position(a)!r} to "
        f"{network._position(b)!r} was added, and cannot grow. Make a new layer, or keep the value "
        "as the edge's weight."
    )


class Columns(NamedTuple):
    """The further columns of an edge table, or the attributes of a graph's edges."""

    keys: Ints  # ascending
    values: dict[str, Column]

    @classmethod
    def of(cls, keys: Ints, given: Mapping[str, Column]) -> "Columns":
        """From a key for each row, in any order. An edge may have several rows."""
        keys, first, edges = np.unique(keys, return_index=True, return_inverse=True)
        values: dict[str, Column] = {}
        for name, column in given.items():
            values[name] = kept = column if isinstance(column, str) else column[first]
            if len(keys) == len(edges) or isinstance(kept, str):
                continue
            if not np.array_equal(kept[edges], column, equal_nan=True):
                values[name] = (
                    f"An edge is given twice, with two values of {name!r}. Keep one, or pass "
                    "directed=True if the two ways differ."
                )
        return cls(keys, values)

    def saved(self, save: Codec) -> Json:
        def form(column: Column) -> tuple[str, object]:
            if isinstance(column, str):
                return "problem", column
            is_text = column.dtype == object
            return ("values", save.values(column)) if is_text else ("array", save.array(column))

        columns = [[name, *form(column)] for name, column in self.values.items()]
        return {"keys": save.array(self.keys), "columns": columns}

    @classmethod
    def loaded(cls, saved: Json, load: Codec) -> "Columns":
        readers: dict[str, Callable[[Json], Column]] = {"problem": str, "array": load.array}
        readers["values"] = lambda values: np.fromiter(load.values(values), object)
        values = {name: readers[form](column) for name, form, column in saved["columns"]}
        return cls(load.array(saved["keys"]), values)

    def read(self, name: str, keys: Ints) -> NDArray[np.float64 | np.object_]:
        """The values of the edges with these keys. One that was added later has NaN."""
        if isinstance(column := self.values[name], str):
            raise InputError(column)
        if np.array_equal(keys, self.keys):
            return column
        places = np.searchsorted(self.keys, keys)
        places[np.append(self.keys, -1)[places] != keys] = -1
        return np.append(column, np.nan)[places]


def column_named(name: str, known: Collection[str], whose: str) -> str:
    """Letter case does not count, as a shapefile often has its headings in capitals."""
    alike = [name] if name in known else [it for it in known if it.casefold() == name.casefold()]
    if not alike:
        raise InputError(f"The {whose} have no column {name!r}. {suggest(name, known)}")
    return alike[0]


def as_values(name: str, column: NDArray[np.generic], dtype: DTypeLike) -> NDArray[np.generic]:
    """Text is for a layer of objects, unless all of it spells numbers."""
    if column.dtype.kind in "biuf" or np.dtype(dtype).kind not in "biuf":
        return column
    try:
        if np.dtype(dtype).kind in "iu" and all(type(each) is int for each in column):
            return column.astype(dtype)
        return column.astype(object).astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The column {name!r} does not hold numbers ({error}). Read it with dtype=object, and "
            "make a layer of numbers from that."
        ) from None


def whole_texts(dtype: DTypeLike) -> DTypeLike:
    """NumPy would keep one letter of each."""
    return object if dtype is str else dtype
