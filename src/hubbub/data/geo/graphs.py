"""Reads roads from an OSMnx graph, through NetworkX's methods alone."""

from collections import defaultdict
from numbers import Integral, Real

import numpy as np

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Floats, Projection
from hubbub.data.geo.files import Foreign, library
from hubbub.data.geo.osm import number_in
from hubbub.data.geo.projection import framed
from hubbub.data.geo.systems import settled
from hubbub.data.geo.vectors import EXACT
from hubbub.data.geo.ways import Columns, Survey, Ways, starts_of

_LABEL = "The graph"


def is_graph(source: object) -> bool:
    return hasattr(source, "is_multigraph")


def read_graph(graph: Foreign, projection: Projection | None, crs: object) -> Survey:
    shapely = library("shapely")
    if not (edges := list(graph.edges(data=True))):
        raise InputError("The graph has no edges. Give one that has roads.")
    for node, data in graph.nodes(data=True):
        if not (isinstance(node, Integral) and all(isinstance(data.get(it), Real) for it in "xy")):
            raise InputError(
                f"The graph's node {node!r:.60} is not as OSMnx makes them. Each needs an int for "
                "its id, and numbers x and y among its attributes."
            )
    number = {node: place for place, node in enumerate(graph)}
    points = [(data["x"], data["y"]) for _, data in graph.nodes(data=True)]
    runs: list[list[int]] = []
    rows: list[list[int]] = []
    # The two directions of a street are one way, so that they are split at one node.
    unpaired: defaultdict[tuple[int, int, bytes], list[int]] = defaultdict(list)
    for row, (source, target, data) in enumerate(edges):
        a, b = number[source], number[target]
        inner = _inner(shapely.get_coordinates(data.get("geometry")), points[a], points[b])
        if twins := unpaired.get((b, a, inner[::-1].tobytes())):
            rows[twins.pop()][1] = row
            continue
        if graph.is_directed():
            unpaired[a, b, inner.tobytes()].append(len(rows))
        rows.append([row, -1 if graph.is_directed() else row])
        runs.append([a, *range(len(points), len(points) + len(inner)), b])
        points += inner.tolist()
    raw = np.array(points, float)
    system = settled(graph.graph.get("crs"), crs, raw, _LABEL)
    projection, xy = framed(projection, raw, system, _LABEL)
    labels = np.zeros(len(xy), np.int64)
    labels[: len(number)] = list(number)
    ways = Ways(np.concatenate(runs), starts_of(np.array(list(map(len, runs)))), np.array(rows))
    names = dict.fromkeys(name for *_, data in edges for name in data if name != "geometry")
    columns: Columns = {
        str(name): _column(name, [data.get(name) for *_, data in edges]) for name in names
    }
    return Survey(_LABEL, projection, xy, labels, ways, columns)


def _inner(shape: Floats, start: tuple[float, float], end: tuple[float, float]) -> Floats:
    """The points between an edge's nodes. An undirected graph may hold them in either order."""
    if len(shape) > 3 and np.hypot(*(shape[0] - start)) > np.hypot(*(shape[0] - end)):
        shape = shape[::-1]
    return shape[1:-1]


def _column(name: str, values: list[object]) -> Floats:
    if all(each is None or isinstance(each, (Real, np.bool_)) for each in values):
        is_long = any(isinstance(it, Integral) and abs(int(it)) >= EXACT for it in values)
        return (
            np.array([_exact(it) for it in values], object) if is_long else np.array(values, float)
        )
    texts = list(map(_text, values))
    if name in ("maxspeed", "lanes"):
        return np.array(list(map(number_in, texts)))
    return np.array(texts, object)


def _exact(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _text(value: object) -> str | None:
    if isinstance(value, list):  # OSMnx makes these from sets, so their order changes
        return ";".join(sorted(map(str, value)))
    return None if value is None or value != value else str(value)
