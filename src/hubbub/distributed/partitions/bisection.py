"""Cuts a graph where few edges cross, on systems for which METIS has no wheel.

Each cut is at a quantile of the Fiedler vector, which is found on a coarse copy of the graph and
smoothed on the way back. It is then straightened by letting each node take after its neighbours.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
_COARSE_NODES = 200  # few enough for a dense solver
_SMOOTHINGS, _STRAIGHTENINGS = 30, 20


def owners(graph: csr_array, count: int) -> NDArray[np.int64]:
    """Each node's part, of `count` equal ones. `graph` is a symmetric matrix with no diagonal."""
    nodes = graph.shape[0]
    found = np.zeros(nodes, np.int64)
    if count > 1:
        parts = count // 2
        is_first = _bisect(graph.astype(float), nodes * parts // count)
        found[is_first] = owners(_within(graph, is_first), parts)
        found[~is_first] = parts + owners(_within(graph, ~is_first), count - parts)
    return found


def _within(graph: csr_array, is_kept: Flags) -> csr_array:
    return graph[is_kept][:, is_kept]


def _bisect(graph: csr_array, size: int) -> Flags:
    """Which `size` nodes are on one side. At most one component is cut."""
    components = csgraph.connected_components(graph, directed=False)[1]
    border = np.sort(components)[size]
    is_first: Flags = components < border
    is_cut = components == border
    if size := size - int(is_first.sum()):
        is_first[is_cut] = _bisect_connected(_within(graph, is_cut), size)
    return is_first


def _bisect_connected(graph: csr_array, size: int) -> Flags:
    vector, degrees = _fiedler(graph, np.random.default_rng(0)), graph.sum(axis=1)
    sides = []
    for values in (vector, -vector):
        for left in reversed(range(_STRAIGHTENINGS)):
            is_first = np.zeros(len(values), bool)
            is_first[np.argpartition(values, size)[:size]] = True
            sides.append(is_first)
            values = _smoothed(graph, degrees, ~is_first, 1 + left // 4)
    return min(sides, key=lambda side: (graph @ side)[~side].sum())


def _smoothed(graph: csr_array, degrees: Floats, values: Floats, times: int) -> Floats:
    for _ in range(times):
        values = 0.1 * values + 0.9 * (graph @ values) / degrees
    return values


def _fiedler(graph: csr_array, random: np.random.Generator) -> Floats:
    """Of a connected graph, whose diagonal has the edges within each merged node."""
    nodes, degrees = graph.shape[0], graph.sum(axis=1)
    if nodes <= _COARSE_NODES:
        scale = degrees**-0.5
        vector: Floats = np.linalg.eigh(graph.toarray() * np.outer(scale, scale))[1][:, -2]
        return vector * scale  # type: ignore[no-any-return]
    # Each node merges with the neighbour that it is most tied to, which at least halves them.
    rows, columns = np.repeat(np.arange(nodes), np.diff(graph.indptr)), graph.indices
    ties = graph.data / degrees[columns] * random.uniform(1, 1.1, len(rows)) * (rows != columns)
    is_best = ties == np.maximum.reduceat(ties, graph.indptr[:-1])[rows]
    chosen = csr_array((ties[is_best], (rows[is_best], columns[is_best])), graph.shape)
    count, groups = csgraph.connected_components(chosen, directed=False)
    coarse = csr_array((graph.data, (groups[rows], groups[columns])), (count, count))
    vector = _fiedler(coarse, random)[groups] if count > 1 else random.random(nodes)
    return _smoothed(graph, degrees, vector, _SMOOTHINGS)
