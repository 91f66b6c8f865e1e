"""What a model's spaces look like now, as arrays that any drawing library can take.

    painter = Painter(model)       # keep it: layouts and colours then stay put between steps
    for picture in painter.paint():
        ...

Coordinates are the space's own, with y upwards, and a cell (x, y) has its centre there.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError, suggest
from hubbub.core.protocols import SpaceLike, index_of, position_type
from hubbub.core.store import ALL_IDS, Members
from hubbub.simulation.model import Model
from hubbub.space.base import Drawing
from hubbub.space.interface import (
    axis_lengths,
    capacity_of,
    cell_count,
    cell_index_of,
    drawing_of,
    edges_of,
    space_of,
)
from hubbub.space.lattice import Lattice
from hubbub.space.layer import Layer
from hubbub.space.network import Network
from hubbub.view import layout
from hubbub.view.colors import NAMED, Array, Key, Scale, mixed, pick, rgba
from hubbub.view.looks import UNSET, Looks, Stylist, colorable
from hubbub.view.pen import SHAPES, Line, Pen

Defaults = tuple[str, float | Array]  # the shape and size of agents that were given none

HOOK = "portray"
LAYER_HUES = tuple(NAMED[name] for name in ("green", "red", "sky", "pink", "yellow"))
_HEXAGON = [(math.sin(turn * math.pi / 3), math.cos(turn * math.pi / 3)) for turn in range(6)]

# Each shape's corners, for a size of 1 and a heading of 0. A hexagon of size 1 fills its cell.
OUTLINES: dict[str, Array] = {
    "circle": np.array([(math.cos(a), math.sin(a)) for a in np.arange(24) * math.pi / 12]) / 2,
    "square": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2,
    "arrow": np.array([(0.5, 0), (-0.5, 0.36), (-0.25, 0), (-0.5, -0.36)]),
    "diamond": np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]) / 2,
    "hexagon": np.array(_HEXAGON) / math.sqrt(3),
}


@dataclass(frozen=True)
class Shading:
    """A layer. Several are multiplied together, as inks are, so white is clear."""

    name: str
    values: Array  # (width, height), or one a node
    colors: Array  # the same with four bytes each: red, green, blue and 255
    key: Key


@dataclass
class Picture:
    """One space. Draw `layers`, then `lines`, `edges` and `nodes`, then the agents in order."""

    name: str  # the model's attribute that holds the space
    kind: str  # "grid", "hex", "continuous" or "network"
    bounds: tuple[float, float, float, float]  # left, bottom, right, top
    extent: tuple[float, ...]  # cells along x and y, or 1 to 3 lengths; empty for a network
    ids: Array  # (n,)
    xy: Array  # (n, 2) float32. Those who share a cell are spread inside it.
    colors: Array  # (n, 4) bytes
    shapes: Array  # (n,) places in SHAPES
    sizes: Array  # (n, 2) length and width. In three dimensions, higher z is drawn larger.
    headings: Array  # (n,) radians, anticlockwise from the x axis
    legend: list[Key]  # of the agents; each layer has its own key
    layers: list[Shading] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    nodes: Array = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    node_size: float = 0.0
    edges: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # rows of `nodes`
    directed: bool = False


class Painter:
    """Describes a model between its steps, and never changes its run."""

    def __init__(self, model: Model) -> None:
        self._model, self._engine = model, engine_of(model)
        self._stylist = Stylist(self._engine)
        self._layer_scales: dict[tuple[str, tuple[str, ...]], Scale] = {}
        self._layouts: dict[int, tuple[int, Array]] = {}  # with how many nodes were laid out

    def color_choices(self) -> list[str]:
        """What `color_by` can be: "class", and the fields that hold a number, enum or text."""
        return colorable(self._engine, self._engine.store.classes)

    def paint(self, color_by: str | None = None) -> list[Picture]:
        """A picture of each space, in order of making. A user's own kind of space has none.

        With no `color_by`, the model's `portray` hook or else a guess decides. What that hook
        raises passes through.
        """
        engine = self._engine
        spaces = list(filter(drawing_of, engine.spaces))
        if not spaces:
            return []
        pen = Pen(self._model)
        with engine.streams.observing():
            if callable(hook := getattr(self._model, HOOK, None)):
                hook(pen)
            members = engine.store.everyone.between(0, ALL_IDS)
            looks = self._stylist.looks(members, pen._styles, color_by)
        attributes = dict(vars(self._model))
        layers = {name: each for name, each in attributes.items() if isinstance(each, Layer)}
        for name in pen._layers.keys() - layers.keys():
            raise InputError(f"The model has no layer {name!r}. {suggest(str(name), layers)}")
        names = {id(value): name for name, value in attributes.items()}
        pictures = []
        for space in spaces:
            picture = self._picture(space, names.get(id(space), repr(space)), members, looks)
            picture.lines = [line for at, line in pen._lines if (at or spaces[0]) is space]
            picture.layers = [
                self._shading(name, layer, pen._layers.get(name), number)
                for number, (name, layer) in enumerate(layers.items())
                if _lies_on(layer, space) and pen._layers.get(name) != ()
            ]
            pictures.append(picture)
        return pictures

    def _picture(self, space: SpaceLike, name: str, members: Members, looks: Looks) -> Picture:
        drawing = drawing_of(space)
        assert drawing
        held = index_of(space).holds(members)
        rows = slice(None) if held.all() else held
        ids = self._engine.store.ids(members)[rows]
        picture = Picture(
            name, drawing.kind, drawing.bounds, axis_lengths(space), ids, np.zeros((0, 2)),
            looks.colors[rows], looks.shapes[rows], looks.sizes[rows], looks.headings[rows],
            looks.legend,
        )  # fmt: skip
        if drawing.kind == "continuous":
            shape, size = _in_box(picture, space, members)
        elif isinstance(space, Network):
            shape, size = self._on_network(picture, space, members)
        else:
            shape, size = _in_cells(picture, space, members, drawing)
        picture.xy = picture.xy.astype(np.float32, copy=False)
        picture.shapes = np.where(picture.shapes == UNSET, SHAPES.index(shape), picture.shapes)
        default = np.asarray(size, np.float32).reshape(-1, 1)
        picture.sizes = np.where(np.isnan(picture.sizes), default, picture.sizes)
        return picture

    def _on_network(self, picture: Picture, space: Network, members: Members) -> Defaults:
        sources, targets, _ = edges_of(space).listed()
        edges, count = np.column_stack([sources, targets]), cell_count(space)
        laid, nodes = self._layouts.get(id(space), (-1, np.zeros((0, 2))))
        if count > 2 * laid:
            kind = position_type(space)
            if count and kind is not None and len(kind.parts) == 2:  # nodes named (x, y)
                laid, nodes = count, layout.fitted(np.array(space.nodes, float))
            else:
                laid, nodes = count, layout.lay_out(count, edges)
        elif count > len(nodes):
            nodes = layout.extended(nodes, count, edges)
        self._layouts[id(space)] = laid, nodes
        size = min(0.07, 0.3 / math.sqrt(max(count, 1)))
        picture.bounds = -size, -size, 1 + size, 1 + size
        picture.nodes, picture.node_size = nodes.astype(np.float32), size
        picture.edges, picture.directed = edges, space.directed
        cells = np.asarray(cell_index_of(space).cells_of(members), np.int64)
        picture.xy = nodes[cells]
        return "circle", _spread(picture, cells, count, size)

    def _shading(
        self, name: str, layer: Layer, colors: tuple[str, ...] | None, number: int
    ) -> Shading:
        values = np.array(layer)
        hue = colors[-1] if colors else LAYER_HUES[number % len(LAYER_HUES)]
        if not colors or len(colors) == 1:
            colors = NAMED["white"], mixed(hue, 0.6)
        if values.dtype.kind == "b":
            shades = pick(rgba([colors[0], colors[-1]]), values.view(np.uint8))
            return Shading(name, values, shades, Key("", ((name, colors[-1]),)))
        scale = self._layer_scales.setdefault((name, colors), Scale(name, colors, is_ramp=True))
        shades, key = scale.of_values(values.ravel(), {})
        return Shading(name, values, shades.reshape(*values.shape, 4), key)


def _lies_on(layer: Layer, space: SpaceLike) -> bool:
    if isinstance(space, Lattice):
        return bool(layer.shape == (space.width, space.height))
    return space_of(layer) is space and layer.ndim == 1


def _in_cells(picture: Picture, space: SpaceLike, members: Members, drawing: Drawing) -> Defaults:
    if not picture.extent:  # no rectangle, so its cells are known by their numbers alone
        numbers = cell_index_of(space).cells_of(members)
        picture.xy = drawing.centres(numbers)
        return "circle", _spread(picture, numbers, cell_count(space), 0.76)
    cells = np.asarray(index_of(space).positions(members), np.int64).reshape(-1, 2)
    picture.xy = drawing.centres(cells)
    if capacity_of(space) == 1:
        return drawing.cell_shape, 0.9 if max(picture.extent) <= 150 else 1.0
    numbers = cells[:, 0] * int(picture.extent[1]) + cells[:, 1]
    return "circle", _spread(picture, numbers, cell_count(space), 0.76)


def _spread(picture: Picture, cells: Array, count: int, size: float) -> Array:
    """Move apart those who share a cell, and return everyone's size."""
    if count > 16 * len(cells):
        cells = np.unique(cells, return_inverse=True)[1]
    is_crowded = np.bincount(cells)[cells] > 1
    picture.xy[is_crowded] += 0.4 * size * layout.sunflower(picture.ids[is_crowded])
    return np.where(is_crowded, 0.6 * size, size)


def _in_box(picture: Picture, space: SpaceLike, members: Members) -> Defaults:
    extent = picture.extent
    points = np.asarray(index_of(space).positions(members), np.float32).reshape(-1, len(extent))
    width, height = extent[0], extent[1] if len(extent) > 1 else extent[0] / 8
    picture.bounds = 0, 0, width, height
    # The size goes by powers of four of the count, so that it does not flicker with each birth.
    crowd = 4 ** math.ceil(math.log(max(len(points), 1), 4))
    size = min(max(width, height) / 40, 0.6 * math.sqrt(width * height / crowd))
    if len(extent) == 1:
        picture.xy = np.column_stack([points[:, 0], np.full(len(points), height / 2)])
    else:
        picture.xy = np.ascontiguousarray(points[:, :2])
    if len(extent) == 3:
        return "circle", size * (0.5 + 0.8 * points[:, 2] / extent[2])
    return "circle", size
