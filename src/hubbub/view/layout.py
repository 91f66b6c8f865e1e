"""Where to draw a network's nodes. The same graph always gets the same picture."""

import numpy as np

from hubbub.view.colors import Array

MOST_REFINED = 500  # nodes; refining costs their square
PIVOTS = 24
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def sunflower(numbers: Array) -> Array:
    """A point in the unit disc for each whole number, far from those of its neighbours."""
    angles, radii = numbers * GOLDEN_ANGLE, np.sqrt((numbers * 0.7548776662 + 0.5) % 1)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def lay_out(count: int, edges: Array) -> Array:
    """Points in the unit square, whose distances follow the hops between the nodes."""
    if count < 3 or not len(edges):
        angles = np.arange(count) * (2 * np.pi / max(count, 1))
        ring = np.column_stack([np.cos(angles), np.sin(angles)])
        return fitted(ring if count < 30 else sunflower(np.arange(count)))
    from scipy.sparse import csgraph, csr_matrix

    graph = csr_matrix((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), (count, count))
    pivots = np.linspace(0, count - 1, count if count <= MOST_REFINED else PIVOTS).astype(int)
    hops = csgraph.dijkstra(graph, directed=False, indices=pivots, unweighted=True).T
    apart = np.isinf(hops)
    hops[apart] = 0.7 * hops[~apart].max() + 1
    # Classical scaling from the pivots (Brandes and Pich), nudged so that no two coincide.
    centred = hops**2 - (hops**2).mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    points *= np.where(points[np.abs(points).argmax(axis=0), [0, 1]] < 0, -1, 1)
    points = fitted(points) + 0.03 * sunflower(np.arange(count))
    return fitted(_refined(points * hops.max(), hops) if count <= MOST_REFINED else points)


def _refined(points: Array, hops: Array) -> Array:
    """Stress majorization: each node goes where the others' distances would have it."""
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    totals, pulls = weights.sum(axis=1, keepdims=True), weights * hops
    for _ in range(120):
        x, y = points.T
        pushes = pulls / np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-12)
        away = points * pushes.sum(axis=1, keepdims=True) - pushes @ points
        points = 0.2 * points + 0.8 * (weights @ points + away) / totals
    return points


def extended(points: Array, count: int, edges: Array) -> Array:
    """Keep the old nodes still, and put each new one near those that it is linked to."""
    old = len(points)
    ends = np.vstack([edges, edges[:, ::-1]])
    new, anchors = ends[(ends[:, 0] >= old) & (ends[:, 1] < old)].T
    sums, links = np.zeros((count - old, 2)), np.bincount(new - old, minlength=count - old)[:, None]
    np.add.at(sums, new - old, points[anchors])
    spread = sunflower(np.arange(old, count))
    added = np.where(links, sums / np.maximum(links, 1) + 0.06 * spread, 0.5 + 0.5 * spread)
    return np.vstack([points, added.clip(0, 1)])


def fitted(points: Array) -> Array:
    """The same figure, in the middle of the unit square."""
    if not len(points):
        return np.zeros((0, 2))
    low, high = points.min(axis=0), points.max(axis=0)
    return np.asarray((points - (low + high) / 2) / ((high - low).max() or 1) + 0.5)
