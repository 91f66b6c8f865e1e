"""Reads roads from lines, and finds where they meet."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hubbub.core.errors import InputError, suggest
from hubbub.data.geo.arrays import Floats, Ints, Projection
from hubbub.data.geo.files import library
from hubbub.data.geo.projection import framed, placed
from hubbub.data.geo.vectors import EXACT, LINE, Vectors, lines_of
from hubbub.data.geo.ways import BACKWARD, BOTH, FORWARD, Columns, Survey, Ways, rows_for
from hubbub.data.tables.header import key

SNAP = 0.05  # metres
_LONG = 200  # metres; projecting bends a shorter segment by under 5 mm, up to latitude 80
_DIRECTIONS = (
    dict.fromkeys(("yes", "y", "true", "1", "ft", "forward"), FORWARD)
    | dict.fromkeys(("-1", "tf", "reverse", "backward"), BACKWARD)
    | dict.fromkeys(("no", "n", "false", "0", "b", "both", "", "reversible", "alternating"), BOTH)
)


def read_lines(vectors: Vectors, projection: Projection | None, oneway: str | None) -> Survey:
    parts, rows, kinds = vectors.parts()
    if len(bad := rows[kinds != LINE]):
        raise InputError(
            f"{vectors.row(bad[0])} is a {vectors.shapes[bad[0]].geom_type}, and roads are lines. "
            "Keep only the lines, or choose another layer=."
        )
    vectors.warn_of_gaps()
    series = {each.name: each for each in vectors.columns()}
    directions = _directions(vectors, series, oneway)
    points, starts = lines_of(parts)
    projection, xy = framed(projection, points, vectors.crs, vectors.label)
    # A vertex is known by the first place at which a line has it.
    _, firsts, same = np.unique(xy[:, 0] + 1j * xy[:, 1], return_index=True, return_inverse=True)
    ways = Ways(firsts[same], starts, rows_for(rows, directions[rows]))
    ways = _twins_merged(_ends_merged(ways, xy).without_repeats())
    if not len(ways.rows):
        raise InputError(f"{vectors.label} has no line of over 5 cm. Check its projection.")
    ways = _ends_joined(ways, xy, points, vectors.crs, projection)
    columns: Columns = {name: _array(each) for name, each in series.items()}
    return Survey(vectors.label, projection, xy, None, ways.cut_at_junctions(), columns)


def _array(series: pl.Series) -> Floats:
    if series.dtype.is_integer() and (series.cast(pl.Float64).abs() >= EXACT).any():
        return np.array(series.to_list(), object)
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return series.cast(pl.Float64).to_numpy()
    return np.array(series.cast(pl.String).to_list(), object)


def _directions(vectors: Vectors, columns: dict[str, pl.Series], name: str | None) -> Ints:
    if name is None:
        alike = ["oneway"] if "oneway" in columns else [it for it in columns if key(it) == "oneway"]
        if not alike:
            return np.full(len(vectors.shapes), BOTH)
        if len(alike) > 1:
            raise InputError(
                f"{vectors.label} has the columns {alike[0]!r} and {alike[1]!r}. Say which marks "
                f"one-way streets, as in oneway={alike[0]!r}."
            )
        name = alike[0]
    elif not isinstance(name, str) or name not in columns:
        raise InputError(
            f"oneway= names a column, and {vectors.label} has none called {name!r}. "
            f"{suggest(str(name), columns)}"
        )
    texts = columns[name].cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()
    texts = texts.str.strip_suffix(".0")
    known, seen = dict(_DIRECTIONS), set(texts.unique())
    doubts = dict.fromkeys("tf", "could be true or false, or Geofabrik's 'to' or 'from'")
    if "b" in seen:
        known |= {"f": FORWARD, "t": BACKWARD}
    if seen & {"ft", "tf"}:
        del known["n"]
        doubts["n"] = "could mean not one-way, or closed, as in ArcGIS"
    if len(bad := (~texts.is_in(list(known))).arg_true()):
        row = bad[0]
        raise InputError(
            f"{vectors.row(row)}, column {name!r}: {columns[name][row]!r:.60} "
            f"{doubts.get(texts[row], 'is no direction')}. Write yes for one-way as the line is "
            "drawn, -1 for one-way against that, and no for both ways."
        )
    return texts.replace_strict(known, return_dtype=pl.Int64).to_numpy()


def _ends_merged(ways: Ways, xy: Floats) -> Ways:
    """Makes one vertex of an end and those that are close to it."""
    used = np.unique(ways.vertices)
    pairs = used[KDTree(xy[used]).query_pairs(SNAP, output_type="ndarray")]
    pairs = pairs[np.isin(pairs, ways.ends()).any(axis=1)]
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(xy), len(xy)))
    groups = connected_components(links, directed=False)[1]
    firsts = np.unique(groups, return_index=True)[1]
    return ways._replace(vertices=firsts[groups[ways.vertices]])


def _twins_merged(ways: Ways) -> Ways:
    """Keeps the first of two-way lines that are the same. A reversed one describes the way back."""
    rows, kept = ways.rows.copy(), np.ones(len(ways.rows), bool)
    firsts: dict[bytes, int] = {}
    for way in np.flatnonzero((rows >= 0).all(axis=1)).tolist():
        run = ways.vertices[ways.starts[way] : ways.starts[way + 1]]
        if (first := firsts.get(run[::-1].tobytes())) is not None:
            if rows[first, 0] == rows[first, 1]:
                rows[first, 1] = rows[way, 0]
        else:
            first = firsts.setdefault(run.tobytes(), way)
        kept[way] = first == way
    return ways._replace(rows=rows).only(kept[ways.owners()])


def _ends_joined(ways: Ways, xy: Floats, points: Floats, crs: str, projection: Projection) -> Ways:
    """Puts each end into the segments that it touches. `points` are `xy` as the source has them."""
    shapely, owners = library("shapely"), ways.owners()
    places = np.flatnonzero(owners[1:] == owners[:-1])
    segments = np.column_stack([ways.vertices[places], ways.vertices[places + 1]])
    # What is straight in the source is bent on the map, and an end may lie on either version.
    long = np.flatnonzero(np.hypot(*(xy[segments[:, 1]] - xy[segments[:, 0]]).T) > _LONG)
    middles = placed(projection, points[segments[long]].mean(axis=1), crs)
    long = long[np.hypot(*(middles - xy[segments[long]].mean(axis=1)).T) > SNAP / 10]
    first, last = points[segments[long, :1]], points[segments[long, 1:]]
    bent = first + (last - first) * np.linspace(0, 1, 17)[:, None]
    bent = placed(projection, bent.reshape(-1, 2), crs).reshape(-1, 17, 2)
    shapes = np.append(shapely.linestrings(xy[segments]), shapely.linestrings(bent))
    segment_of = np.append(np.arange(len(segments)), long)

    ends = np.unique(ways.ends())
    boxes = shapely.box(*(xy[ends] - SNAP).T, *(xy[ends] + SNAP).T)
    end, shape = shapely.STRtree(shapes).query(boxes)
    is_other = (segments[segment_of[shape]] != ends[end, None]).all(axis=1)
    end, shape = end[is_other], shape[is_other]
    dots = shapely.points(xy[ends])[end]
    gaps = shapely.distance(dots, shapes[shape])
    near = np.flatnonzero(gaps <= SNAP)
    near = near[np.lexsort([shape[near], gaps[near].round(6)])]
    # An end joins a line once, at the nearest of its segments.
    meetings = end[near] * len(ways.rows) + owners[places[segment_of[shape[near]]]]
    near = near[np.unique(meetings, return_index=True)[1]]
    before = places[segment_of[shape[near]]] + 1
    order = np.lexsort([shapely.line_locate_point(shapes[shape[near]], dots[near]), before])
    return ways.inserted(before[order], ends[end[near]][order])
