"""Makes a network of any source of roads."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hubbub.core.errors import InputError, suggest
from hubbub.data.geo import osm
from hubbub.data.geo.arrays import Floats, Ints, Lines, Projection, RoadData
from hubbub.data.geo.files import name_of, warn
from hubbub.data.geo.graphs import is_graph, read_graph
from hubbub.data.geo.lines import read_lines
from hubbub.data.geo.projection import is_on, whereabouts
from hubbub.data.geo.vectors import read_vectors
from hubbub.data.geo.ways import Flags, Survey, Ways, starts_of

_TOTALS = ("length", "travel_time")  # columns that the parts of a road share, and do not copy


def read_roads(
    source: object,
    projection: Projection | None,
    *,
    mode: str | None = None,
    crs: object = None,
    layer: str | int | None = None,
    oneway: str | None = None,
    keep: str | None = None,
) -> RoadData:
    if keep not in (None, "largest", "all"):
        raise InputError(f'keep= takes "largest" or "all", not {keep!r:.60}.')
    if (name := name_of(source)) and osm.format_of(name):
        _refuse("a file of lines", layer=layer, oneway=oneway)
        if mode not in (None, *osm.ACCESS):
            raise InputError(f"There is no mode {mode!r:.60}. {suggest(str(mode), osm.ACCESS)}")
        survey = osm.read_osm(name, projection, mode or "drive", crs)
    else:
        _refuse("an OpenStreetMap file (.pbf or .osm)", mode=mode)
        if is_graph(source):
            _refuse("a file of lines", layer=layer, oneway=oneway)
            survey = read_graph(source, projection, crs)
        else:
            survey = read_lines(read_vectors(source, crs, layer), projection, oneway)
    return _network(survey, keep)


def _refuse(use: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{name}= is for {use}, and this is none. Leave it out.")


def _network(survey: Survey, keep: str | None) -> RoadData:
    ways, xy = _simple(_on_the_map(survey), survey.xy)
    ways, pieces = _pieces(ways, len(xy), keep, survey.label)
    # Vertices are numbered in order of first appearance, and the new ones come last.
    nodes = np.unique(ways.ends())
    if survey.labels is None:
        labels = np.arange(len(nodes))
    else:
        new = survey.labels[survey.ways.ends()].max() + 1 + np.arange(len(xy) - len(survey.xy))
        labels = np.append(survey.labels, new)[nodes]
        nodes, labels = nodes[labels.argsort()], np.sort(labels)
    place = np.zeros(len(xy), np.int64)
    place[nodes] = np.arange(len(nodes))

    way, side, sources, targets = _edges(ways)
    order = np.lexsort([place[targets], place[sources]])
    way, side, sources, targets = way[order], side[order], sources[order], targets[order]
    rows = ways.rows[way, side]
    columns = {name: values[rows] for name, values in survey.columns.items()}
    for name, values in columns.items():
        if name.lower() in _TOTALS and values.dtype == float:
            columns[name] = values.astype(float) * _shares(survey, ways, xy, way, side)
    shapes = _shapes(ways, xy, way, side)
    return RoadData(
        survey.projection,
        labels,
        xy[nodes],
        place[sources],
        place[targets],
        shapes,
        columns,
        pieces,
    )


def _on_the_map(survey: Survey) -> Ways:
    ways, owners = survey.ways, survey.ways.owners()
    is_off = ~is_on(survey.projection, survey.xy)[ways.vertices]
    leaves = np.bincount(owners, is_off) > 0
    cure = "widen the map with hb.Map(..., margin=), in metres"
    if leaves.all():
        nearest = whereabouts(survey.projection, survey.xy[ways.vertices[is_off]])
        raise InputError(
            f"{survey.label} has no road that stays on the map. The nearest is {nearest}. Check "
            f"the projection of each, or {cure}."
        )
    if leaves.any():
        warn(
            f"{survey.label}: {leaves.sum():,} of {len(leaves):,} roads leave the map, and are "
            f"dropped. To keep them, {cure}."
        )
    return ways.only(~leaves[owners])


def _edges(ways: Ways) -> tuple[Ints, Ints, Ints, Ints]:
    """Of each one-way edge: its way, 1 if it runs backward, and the vertices at its two ends."""
    (way, side), ends = np.nonzero(ways.rows >= 0), ways.ends()
    return way, side, ends[way, side], ends[way, 1 - side]


def _shares(survey: Survey, ways: Ways, xy: Floats, way: Ints, side: Ints) -> Floats:
    """How much of its row's length each edge has."""
    was, was_side, _, _ = _edges(survey.ways)
    keys = survey.ways.rows[was, was_side] * 2 + was_side
    whole = np.bincount(keys, survey.ways.lengths(xy)[was])[ways.rows[way, side] * 2 + side]
    shares = np.divide(ways.lengths(xy)[way], whole, out=np.ones(len(way)), where=whole > 0)
    return np.asarray(shares.round(6))  # so that a whole road's is exactly 1


def _simple(ways: Ways, xy: Floats) -> tuple[Ways, Floats]:
    """Splits loops, and all but the shortest of parallel ways. A loop's halves may be parallel."""
    while True:
        way, _, sources, targets = _edges(ways)
        order = np.lexsort([ways.lengths(xy).round(3)[way], targets, sources])
        is_repeat = np.diff((sources * len(xy) + targets)[order], prepend=-1) == 0
        split = np.union1d(way[order[is_repeat]], way[sources == targets])
        if not len(split):
            return ways, xy
        distances = ways.distances(xy)
        first, last = ways.starts[split], ways.starts[split + 1] - 1
        half = (distances[first] + distances[last]) / 2
        after = np.searchsorted(distances, half).clip(first + 1, last)
        step = np.maximum(distances[after] - distances[after - 1], 1e-9)
        a, b = xy[ways.vertices[after - 1]], xy[ways.vertices[after]]
        middles = a + (b - a) * ((half - distances[after - 1]) / step)[:, None]
        ways = ways.inserted(after, len(xy) + np.arange(len(split)))
        ways, xy = ways.cut(ways.vertices >= len(xy)), np.vstack([xy, middles.round(3)])


def _pieces(ways: Ways, vertices: int, keep: str | None, label: str) -> tuple[Ways, int]:
    _, _, sources, targets = _edges(ways)
    links = coo_array((np.ones(len(sources)), (sources, targets)), shape=(vertices, vertices))
    piece = connected_components(links, connection="strong")[1]
    of_nodes = piece[np.unique(ways.ends())]
    sizes = np.bincount(of_nodes)
    largest, count = of_nodes[sizes[of_nodes].argmax()], int(np.count_nonzero(sizes))
    if keep == "largest":
        if sizes[largest] == 1:
            raise InputError(
                f'{label} has no road from which there is a way back, so keep="largest" keeps '
                'nothing. Check which roads are one-way, or give keep="all".'
            )
        return ways.only((piece[ways.ends()] == largest).all(axis=1)[ways.owners()]), 1
    if count > 1 and keep is None:
        warn(
            f"{label}: the roads fall into {count:,} pieces, so some nodes cannot be reached from "
            f"others. The largest has {sizes[largest]:,} of the {len(of_nodes):,} nodes "
            f'({sizes[largest] / len(of_nodes):.1%}). Give keep="largest" to keep just that one, '
            'or keep="all" to keep them all without this warning.'
        )
    return ways, count


def _shapes(ways: Ways, xy: Floats, way: Ints, side: Ints) -> Lines:
    sizes = np.diff(ways.starts)[way]
    starts = starts_of(sizes)
    edge = np.repeat(np.arange(len(way)), sizes)
    along = np.arange(starts[-1]) - starts[edge]
    along = np.where(side[edge], sizes[edge] - 1 - along, along)
    shapes = Ways(ways.vertices[ways.starts[way[edge]] + along], starts, ways.rows[way])
    for shift in (1, -1):  # a segment of no length has no direction
        points = xy[shapes.vertices]
        is_same: Flags = np.asarray((points == np.roll(points, shift, axis=0)).all(axis=1))
        shapes = shapes.only(~(is_same & shapes.is_inner()))
    return Lines(xy[shapes.vertices], shapes.starts)
