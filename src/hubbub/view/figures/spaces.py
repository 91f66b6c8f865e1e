"""A picture of a model's space."""

import math
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hubbub.core.calendar import date_text
from hubbub.core.errors import InputError
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of
from hubbub.space.hex import ROW_PITCH
from hubbub.view.colors import Array, Key
from hubbub.view.figures import canvas, maps
from hubbub.view.pen import SHAPES, Line
from hubbub.view.scene import OUTLINES, Painter, Picture

MOST_OUTLINES = 30_000  # past this, each is about a pixel, and is drawn as one
MOST_EDGES = 50_000
PIXELS = 400
# In inches. The layout is fixed, so that an animation keeps still when its legend changes.
SIDE, LEFT, BELOW, ABOVE, KEYS = 5.0, 0.8, 0.6, 0.45, 1.9


def plot(model: Model, space: object, color_by: str | None, ax: Axes | None) -> Figure:
    if not runner_of(model).setup_began:
        raise InputError(f"{type(model).__name__} is not set up yet. Call run(0) first.")
    return draw(model, Painter(model).paint(color_by), space, ax)


def _chosen(model: Model, pictures: list[Picture], space: object) -> Picture:
    name = type(model).__name__
    if not pictures:
        raise InputError(
            f"{name} has no grid, continuous space or network to draw. Plot its metrics instead."
        )
    if space is None:
        return pictures[0]
    held = vars(model).get(space) if isinstance(space, str) else space
    for picture in pictures:
        if any(each is held for each in picture.spaces):
            return picture
    space = next((key for key, value in vars(model).items() if value is space), space)
    names = [picture.name for picture in pictures]
    return pictures[names.index(canvas.chosen([space], names, name, "space")[0])]


def draw(model: Model, pictures: list[Picture], space: object, ax: Axes | None = None) -> Figure:
    picture = _chosen(model, pictures, space)
    keys = [*picture.legend, *(layer.key for layer in picture.layers)]
    figure, (panel,) = canvas.panels(1, ax)
    if ax is None:
        _lay_out(figure, panel, picture, sum(bool(key.ramp) for key in keys))
    if picture.ground:
        maps.draw(panel, picture, picture.ground)
    _layers(panel, picture)
    for line in picture.lines:
        _line(panel, line)
    if picture.kind == "network":
        _network(panel, picture)
    if len(picture.xy) > MOST_OUTLINES:
        _pixels(panel, picture, picture.xy, picture.colors)
    else:
        _agents(panel, picture)
    _frame(panel, picture)
    facts = type(model).__name__, f"step {model.steps:,}", date_text(model)
    title = ", ".join(filter(None, facts))
    panel.set_title(canvas.literal(title, 80), fontsize="medium")
    _keys(figure, panel, keys, is_own=ax is None)
    return figure


def _lay_out(figure: Figure, ax: Axes, picture: Picture, ramps: int) -> None:
    left, bottom, right, top = picture.bounds
    shape = (right - left) / (top - bottom)
    width = SIDE * min(max(shape, 0.5), 1.6)
    entries = 3.2 if picture.ground else 2.0  # a map's legend may list its kinds of area too
    height = min(max(width / shape, entries + 0.7 * ramps), SIDE)
    across, up = LEFT + width + KEYS, BELOW + height + ABOVE
    figure.set_layout_engine("none")
    figure.set_size_inches(across, up)
    ax.set_position((LEFT / across, BELOW / up, width / across, height / up))


def _frame(ax: Axes, picture: Picture) -> None:
    left, bottom, right, top = picture.bounds
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.spines[:].set(visible=True, color="0.7")
    if picture.kind == "network":  # where a node lies means nothing
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        links = f"{len(picture.edges):,} links"
        links += f", of which {MOST_EDGES:,} are drawn" if len(picture.edges) > MOST_EDGES else ""
        ax.set_xlabel(f"{len(picture.nodes):,} nodes, {links}")
        return
    if picture.kind == "map":
        canvas.name_axes(ax, "metres east", "metres north")
        return
    canvas.name_axes(ax, "x", "y")
    if len(picture.extent) == 1:
        ax.set(yticks=[], ylabel="")
    if picture.kind != "continuous":
        canvas.whole_ticks(ax.xaxis)
        canvas.whole_ticks(ax.yaxis)
    if picture.kind == "hex":  # rows lie closer than 1
        rows = range(0, int(picture.extent[1]), math.ceil(picture.extent[1] / 10))
        ax.set_yticks([row * ROW_PITCH for row in rows], map(str, rows))


def _layers(ax: Axes, picture: Picture) -> None:
    left, bottom, right, top = picture.bounds
    is_fine, inks = math.prod(picture.extent) > MOST_OUTLINES, picture.inks()
    if picture.kind == "hex" and not is_fine:
        x, y = np.indices([int(each) for each in picture.extent]).reshape(2, -1)
        corners = np.column_stack([x + 0.5 * (y & 1), y * ROW_PITCH])[:, None] + OUTLINES["hexagon"]
        colors = "white" if inks is None else inks.reshape(-1, 4)
        cells = PolyCollection(cast(Any, corners), fc=colors, ec="0.85", lw=0.4, zorder=0)
        ax.add_collection(cells)
    elif picture.kind in ("grid", "hex") and inks is not None:
        ax.imshow(inks.swapaxes(0, 1), origin="lower", extent=(left, right, bottom, top))


def _line(ax: Axes, line: Line) -> None:
    """A band, since its width is in the space's units and not in points."""
    points = line.points[np.r_[True, np.diff(line.points, axis=0).any(axis=1)][: len(line.points)]]
    if len(points) < 2:
        return
    if line.dashed:
        ax.plot(*points.T, color=line.color, linestyle=(0, (4, 4)), linewidth=0.6, zorder=1.5)
        return
    along = np.diff(points, axis=0)
    aside = along[:, ::-1] * (-1, 1) / np.hypot(*along.T)[:, None] * line.width / 2
    starts, ends = points[:-1], points[1:]
    pieces = np.stack([starts + aside, ends + aside, ends - aside, starts - aside], axis=1)
    joints = points[1:-1, None] + OUTLINES["circle"] * line.width
    ax.add_collection(PolyCollection([*pieces, *joints], color=line.color, lw=0.5, zorder=1))


def _network(ax: Axes, picture: Picture) -> None:
    nodes, size, edges = picture.nodes, picture.node_size, picture.edges
    rows = np.linspace(0, len(edges) - 1, min(len(edges), MOST_EDGES)).astype(int)
    edges, inks, edge_inks = edges[rows], picture.inks(), picture.inks("edges")
    ends, width = nodes[edges], min(1.0, 12 / math.sqrt(len(edges) or 1))
    links = LineCollection(list(ends), colors="0.7", linewidths=width, zorder=1)
    if edge_inks is not None:
        links.set(color=edge_inks[rows], linewidth=2 * width)
    ax.add_collection(links)
    if picture.directed:
        along = ends[:, 1] - ends[:, 0]
        angles = np.arctan2(along[:, 1], along[:, 0])
        tips = ends[:, 1] - 0.9 * size * np.column_stack([np.cos(angles), np.sin(angles)])
        heads = _outlines("arrow", tips, np.full((len(tips), 2), size / 2), angles)
        ax.add_collection(PolyCollection(heads, fc="0.5", lw=0, zorder=1))
    if len(nodes) <= MOST_OUTLINES:
        rings = nodes[:, None] + OUTLINES["circle"] * size * (1 if inks is None else 1.5)
        colors = "white" if inks is None else inks
        discs = PolyCollection(list(rings), fc=colors, ec="0.7", lw=width / 2, zorder=1.5)
        ax.add_collection(discs)
    elif inks is not None:
        _pixels(ax, picture, nodes, (inks * 255).astype(np.uint8))


def _outlines(shape: str, xy: Array, sizes: Array, headings: Array) -> Any:
    x, y = np.moveaxis(OUTLINES[shape] * sizes[:, None], 2, 0)
    cos, sin = np.cos(headings)[:, None], np.sin(headings)[:, None]
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=2) + xy[:, None]


def _agents(ax: Axes, picture: Picture) -> None:
    outlines: list[Array] = [np.empty(0)] * len(picture.xy)
    headings = np.nan_to_num(picture.headings, posinf=0, neginf=0)
    for shape in np.unique(picture.shapes):
        rows = np.flatnonzero(picture.shapes == shape)
        found = _outlines(SHAPES[shape], picture.xy[rows], picture.sizes[rows], headings[rows])
        for row, outline in zip(rows, found, strict=True):
            outlines[row] = outline
    # The thin edge keeps a body in sight that is smaller than a pixel.
    edge = 0.6 if picture.kind in ("continuous", "map") and len(outlines) <= 1000 else 0
    fills, rims = picture.colors / 255, picture.colors / 255
    if picture.symbol_size:  # a grey agent must show on a grey road
        rims[picture.sizes[:, 0] >= picture.symbol_size, :3] *= 0.5
    ax.add_collection(PolyCollection(outlines, fc=fills, ec=rims, lw=edge, zorder=2))


def _pixels(ax: Axes, picture: Picture, xy: Array, colors: Array) -> None:
    left, bottom, right, top = picture.bounds
    span = np.array([right - left, top - bottom])
    counts = np.ceil(span * PIXELS / span.max()).astype(int)
    if picture.kind in ("grid", "hex"):
        counts = np.minimum(counts, np.array(picture.extent, int))
    x, y = ((xy - (left, bottom)) / span * counts).astype(int).clip(0, counts - 1).T
    image = np.zeros((counts[1], counts[0], 4), np.uint8)
    image[y, x] = colors
    ax.imshow(image, origin="lower", extent=(left, right, bottom, top), zorder=2)


def _keys(figure: Figure, ax: Axes, keys: list[Key], is_own: bool) -> None:
    across, up = figure.get_size_inches()
    start = 1 - (KEYS - 0.15) / across
    entries = [
        (name if key.title in ("", "class") else f"{key.title}: {name}", color)
        for key in keys
        for name, color in key.entries
    ]
    if entries:
        ax.legend(
            [Patch(facecolor=color, edgecolor="0.6", linewidth=0.4) for _, color in entries],
            [canvas.literal(name, 22) for name, _ in entries],
            loc="upper left",
            bbox_to_anchor=(start - 0.1 / across, 1 - ABOVE / up) if is_own else (1, 1),
            bbox_transform=figure.transFigure if is_own else ax.transAxes,
            frameon=False,
            fontsize="small",
            handlelength=1,
        )
    for number, key in enumerate(key for key in keys if key.ramp):
        shades = LinearSegmentedColormap.from_list("", key.ramp)
        scale = ScalarMappable(Normalize(key.low, key.high + (key.low == key.high)), shades)
        place: canvas.Keywords = {"ax": ax}
        if is_own:
            corner = start + 0.1 / across, (BELOW + 0.7 * number) / up
            place = {"cax": figure.add_axes((*corner, (KEYS - 0.6) / across, 0.12 / up))}
        bar = ax.figure.colorbar(scale, orientation="horizontal", **place)
        bar.set_label(canvas.literal(key.title, 22), fontsize="small", labelpad=1)
        ends = sorted({key.low, key.high})
        bar.set_ticks(ends, labels=[f"{end:.5g}" for end in ends], fontsize="small")
