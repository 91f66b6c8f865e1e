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
from hubbub.space.edge_layer import EdgeLayer
from hubbub.space.interface import (
    area_count,
    axis_lengths,
    capacity_of,
    cell_count,
    cell_index_of,
    drawing_of,
    edges_of,
    map_data,
    road_data,
)
from hubbub.space.layer import Layer
from hubbub.space.map import Map
from hubbub.space.network import Network
from hubbub.space.roads import Roads
from hubbub.view import layout
from hubbub.view.colors import Array, Key
from hubbub.view.ground import Ground, ground_of
from hubbub.view.looks import UNSET, Looks, Stylist, colorable
from hubbub.view.pen import SHAPES, Fill, Line, Pen
from hubbub.view.shading import Layers, Shader, Shading

Defaults = tuple[str, float | Array]  # the shape and size of agents that were given none

HOOK = "portray"
_HEXAGON = [(math.sin(turn * math.pi / 3), math.cos(turn * math.pi / 3)) for turn in range(6)]

# Each shape's corners, for a size of 1 and a heading of 0. A hexagon of size 1 fills its cell.
OUTLINES: dict[str, Array] = {
    "circle": np.array([(math.cos(a), math.sin(a)) for a in np.arange(24) * math.pi / 12]) / 2,
    "square": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2,
    "arrow": np.array([(0.5, 0), (-0.5, 0.36), (-0.25, 0), (-0.5, -0.36)]),
    "diamond": np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]) / 2,
    "hexagon": np.array(_HEXAGON) / math.sqrt(3),
}


@dataclass
class Picture:
    """One space. Draw `layers`, then `lines`, `edges` and `nodes`, then the agents in order."""

    name: str  # the model's attribute that holds the space
    kind: str  # "grid", "hex", "continuous", "map" or "network"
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
    spaces: list[SpaceLike] = field(default_factory=list)  # the space, and a map's roads
    ground: Ground | None = None  # of a map
    symbol_size: float = 0.0  # on a map, that of agents who were given none

    def inks(self, on: str = "cells") -> Array | None:
        """The colours of the layers on one part, multiplied, from 0 to 1."""
        colors = [layer.colors / 255 for layer in self.layers if layer.on == on]
        return np.asarray(math.prod(colors)) if colors else None


class Painter:
    """Describes a model between its steps, and never changes its run."""

    def __init__(self, model: Model) -> None:
        self._model, self._engine = model, engine_of(model)
        self._stylist = Stylist(self._engine)
        self._shader = Shader()
        self._grounds: dict[tuple[object, ...], Ground] = {}
        self._layouts: dict[int, tuple[int, Array]] = {}  # with how many nodes were laid out

    def color_choices(self) -> list[str]:
        """What `color_by` can be: "class", fields of a number, enum or text, and edge layers."""
        return [*colorable(self._engine, self._engine.store.classes), *self._edge_choices()]

    def _edge_choices(self) -> list[str]:
        names = [name for name, each in vars(self._model).items() if isinstance(each, EdgeLayer)]
        taken = colorable(self._engine, self._engine.store.classes) if names else []
        return [name for name in names if name not in taken]

    def paint(self, color_by: str | None = None) -> list[Picture]:
        """A picture of each space, in order of making, but with empty maps last. A user's own kind
        of space has none.

        With no `color_by`, the model's `portray` hook or else a guess decides. What that hook
        raises passes through.
        """
        engine = self._engine
        spaces = list(filter(drawing_of, engine.spaces))
        if not spaces:
            return []
        if any(index_of(each).size for each in spaces):  # a map may be there just to be read
            spaces.sort(key=lambda each: isinstance(each, Map) and not index_of(each).size)
        pen = Pen(self._model)
        picked = color_by if color_by and color_by in self._edge_choices() else None
        with engine.streams.observing():
            if callable(hook := getattr(self._model, HOOK, None)):
                hook(pen)
            members = engine.store.everyone.between(0, ALL_IDS)
            looks = self._stylist.looks(members, pen._styles, None if picked else color_by)
        attributes = dict(vars(self._model))
        layers = {name: each for name, each in attributes.items() if isinstance(each, Layer)}
        for name in pen._layers.keys() - layers.keys():
            raise InputError(f"The model has no layer {name!r}. {suggest(str(name), layers)}")
        names = {id(value): name for name, value in attributes.items()}
        asked, fills = Layers(layers, pen._layers, picked), _fills(pen, spaces)
        pictures = []
        for space in spaces:
            roads = [it for it in engine.spaces if isinstance(it, Roads) and it.map is space]
            name = next((names[id(it)] for it in (space, *roads) if id(it) in names), repr(space))
            picture = self._picture(space, name, members, looks)
            picture.spaces = [space, *roads]
            picture.lines = [line for at, line in pen._lines if _drawn_in(at or spaces[0]) is space]
            if isinstance(space, Map):
                picture.ground = ground = self._ground(space, roads)
                fill = fills.get(id(space))
                picture.layers = self._shader.on_map(asked, space, roads, ground, fill)
                if all(layer.on != "raster" for layer in picture.layers):  # which fills the bounds
                    across, up = (np.subtract(_roomy(space.extent), space.extent) / 2).tolist()
                    picture.bounds = -across, -up, space.extent[0] + across, space.extent[1] + up
            else:
                picture.layers = self._shader.on_cells(asked, space)
                picture.layers += self._shader.on_edges(asked, space, picture.edges)
            picture.layers = [it.called(pen._layer_labels.get(it.name)) for it in picture.layers]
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
        if drawing.kind in ("continuous", "map"):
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

    def _ground(self, space: Map, roads: list[Roads]) -> Ground:
        key = space, *roads
        if key not in self._grounds:
            shapes = list(map(road_data, roads))
            self._grounds[key] = ground_of(map_data(space), area_count(space), shapes)
        return self._grounds[key]


def _fills(pen: Pen, spaces: list[SpaceLike]) -> dict[int, Fill]:
    """By the id of the map."""
    maps = [space for space in spaces if isinstance(space, Map)]
    if pen._fills and not maps:
        raise InputError("pen.areas colours the areas of an hb.Map, and the model has none.")
    fills = {}
    for at, fill in pen._fills:
        space = maps[0] if at is None else _drawn_in(at)
        if not any(space is each for each in maps):
            raise InputError(f"The space for pen.areas must be a map of the model, not {at!r}.")
        fills[id(space)] = fill
    return fills


def _drawn_in(space: object) -> object:
    return space.map if isinstance(space, Roads) else space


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


def _roomy(extent: tuple[float, ...]) -> list[float]:
    """The map of one straight road has no width to draw in."""
    return [max(side, max(extent) / 3) for side in extent]


def _in_box(picture: Picture, space: SpaceLike, members: Members) -> Defaults:
    extent = picture.extent
    points = np.asarray(index_of(space).positions(members), np.float32).reshape(-1, len(extent))
    width, height = extent[0], extent[1] if len(extent) > 1 else extent[0] / 8
    picture.bounds = 0, 0, width, height
    if picture.kind == "map":
        width, height = _roomy(extent)
    # The size goes by powers of four of the count, so that it does not flicker with each birth.
    crowd = 4 ** math.ceil(math.log(max(len(points), 1), 4))
    size = min(max(width, height) / 40, 0.6 * math.sqrt(width * height / crowd))
    if picture.kind == "map":  # smaller, so as not to hide the streets
        size = picture.symbol_size = float(np.float32(min(size * 0.7, max(width, height) / 70)))
    if len(extent) == 1:
        picture.xy = np.column_stack([points[:, 0], np.full(len(points), height / 2)])
    else:
        picture.xy = np.ascontiguousarray(points[:, :2])
    if len(extent) == 3:
        return "circle", size * (0.5 + 0.8 * points[:, 2] / extent[2])
    return "circle", size
