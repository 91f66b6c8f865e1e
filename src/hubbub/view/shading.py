"""Which of a model's layers lie on a space, and their colours."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, suggest
from hubbub.core.protocols import SpaceLike
from hubbub.space.edge_layer import EdgeLayer
from hubbub.space.interface import area_count, edge_layer_ends, map_data, space_of, table_of
from hubbub.space.lattice import Lattice
from hubbub.space.layer import Layer
from hubbub.space.map import Map
from hubbub.space.raster import Raster
from hubbub.space.roads import Roads
from hubbub.view.colors import (
    EDGE_RAMP,
    GREY,
    NAMED,
    NO_DATA,
    PALETTE,
    Array,
    Key,
    Scale,
    checked_color,
    is_color,
    label,
    mixed,
    pick,
    rgba,
)
from hubbub.view.ground import Ground
from hubbub.view.pen import Fill

LAYER_HUES = tuple(NAMED[name] for name in ("green", "red", "sky", "pink", "yellow"))
WHITE = NAMED["white"]
PALE = tuple(mixed(color, 0.4) for color in PALETTE)  # so that agents show on their own colour
PALE_GREY = mixed(GREY, 0.45)
RASTER_PIXELS = 1024  # along a map's longer side


@dataclass(frozen=True)
class Shading:
    """A layer. Several are multiplied together, as inks are, so white is clear."""

    name: str
    values: Array  # (width, height), or one a node, an area, an edge or a road
    colors: Array  # the same with four bytes each: red, green, blue and 255
    key: Key
    on: str = "cells"  # or "edges"; on a map "areas", "raster", or "roads0" for its first Roads

    @property
    def lowest(self) -> str:
        """The colour of the roads that matter least, which lie under the others."""
        return (self.key.ramp or EDGE_RAMP)[0]

    def called(self, label: str | None) -> "Shading":
        """With `label` for its name in the legend. A layer of bools has no title, but one entry."""
        key = self.key
        if label is None or label == self.name:
            return self
        key = replace(key, title=label) if key.title else Key("", ((label, key.entries[0][1]),))
        return replace(self, key=key)


@dataclass(frozen=True)
class Layers:
    """A model's layers by name, and what has been asked of them for one picture."""

    held: dict[str, Layer]
    colors: dict[str, tuple[str, ...]]  # from the pen, in order; none for one that it hid
    picked: str | None  # an edge layer, by `color_by`

    def shown(self) -> list[tuple[str, Layer]]:
        return [(name, each) for name, each in self.held.items() if self.colors.get(name) != ()]

    def for_edges(self, space: SpaceLike) -> str | None:
        """Edges show one layer. By default it is the last, as state tends to follow inputs."""
        return next(
            (
                name
                for name in [self.picked, *reversed(self.colors), *reversed(self.held)]
                if name and isinstance(self.held[name], EdgeLayer)
                if space_of(self.held[name]) is space
                if name == self.picked or self.colors.get(name) != ()
            ),
            None,
        )


class _Image(NamedTuple):
    raster: Raster
    ramp: tuple[str, ...]
    cells: Array
    shading: Shading


class Shader:
    """Remembers each layer's scale, so that a value keeps its colour from step to step."""

    def __init__(self) -> None:
        self._scales: dict[tuple[str, str, tuple[str, ...]], Scale] = {}
        self._images: dict[str, _Image] = {}

    def on_cells(self, layers: Layers, space: SpaceLike) -> list[Shading]:
        """The layers of a grid's cells or a network's nodes."""
        return [
            self._shading(name, np.array(layer), _ramp(layers, name), "cells")
            for name, layer in layers.shown()
            if _lies_on(layer, space)
        ]

    def on_edges(self, layers: Layers, space: SpaceLike, edges: Array) -> list[Shading]:
        """Both ways between two nodes lie on one line, which shows the greater value."""
        name = layers.for_edges(space)
        if name is None or (layer := layers.held[name]).dtype.kind not in "biuf":
            return []
        ends = np.sort(
            np.vstack([np.column_stack(edge_layer_ends(cast(EdgeLayer, layer))), edges]), axis=1
        )
        links = np.unique(ends[:, 0] << 32 | ends[:, 1], return_inverse=True)[1]
        values = np.full(len(links), 0 if layer.dtype == bool else np.nan)
        np.fmax.at(values, links[: len(layer)], np.asarray(layer))
        values = values[links[len(layer) :]].astype(bool if layer.dtype == bool else float)
        return [self._shading(name, values, _edge_ramp(layers, name), "edges")]

    def on_map(
        self, layers: Layers, space: Map, roads: list[Roads], ground: Ground, fill: Fill | None
    ) -> list[Shading]:
        found = [self._filled(layers, space, fill)] if fill else []
        for name, layer in layers.shown():
            if isinstance(layer, Raster) and space_of(layer) is space:
                # Its low end is tinted, as white stands for no data.
                found.append(self._image(name, layer, space, _ramp(layers, name, least=0.1)))
            elif _lies_on(layer, space) and (not fill or name in layers.colors):
                found.append(self._shading(name, np.array(layer), _ramp(layers, name), "areas"))
        for number, (each, streets) in enumerate(zip(roads, ground.roads, strict=True)):
            if chosen := layers.for_edges(each):
                values, ramp = np.asarray(layers.held[chosen]), _edge_ramp(layers, chosen)
                found.append(self._shading(chosen, streets.greater(values), ramp, f"roads{number}"))
        return found

    def _shading(self, name: str, values: Array, ramp: tuple[str, ...], on: str) -> Shading:
        if values.dtype.kind == "b":
            shades = pick(rgba([ramp[0], ramp[-1]]), values.view(np.uint8))
            return Shading(name, values, shades, Key("", ((name, ramp[-1]),)), on)
        of_edges = NAMED["sky"] if values.dtype.kind == "f" else GREY  # their ramp begins with grey
        neutral = {"cells": GREY, "areas": PALE_GREY, "raster": WHITE}.get(on, of_edges)
        new = Scale(name, ramp, is_ramp=True, neutral=neutral)
        shades, key = self._scales.setdefault((name, on, ramp), new).of_values(values.ravel(), {})
        return Shading(name, values, shades.reshape(*values.shape, 4), key, on)

    def _image(self, name: str, raster: Raster, space: Map, ramp: tuple[str, ...]) -> Shading:
        """Which cell each pixel shows is found once, and a raster is coloured when it changes."""
        known = self._images.get(name)
        if not (known and table_of(known.raster) is table_of(raster) and known.ramp == ramp):
            known = None
        cells = known.cells if known else _cell_of_each_pixel(raster, space)
        values = np.where(cells < 0, np.nan, np.asarray(raster).ravel().take(cells))
        if not (known and np.array_equal(known.shading.values, values, equal_nan=True)):
            shading = self._shading(name, values, ramp, "raster")
            known = self._images[name] = _Image(raster, ramp, cells, shading)
        return known.shading

    def _filled(self, layers: Layers, space: Map, fill: Fill) -> Shading:
        table, count, color = map_data(space).areas, area_count(space), fill.color
        if not count:
            raise InputError("pen.areas has nothing to colour: the map's file has no polygons.")
        if not isinstance(color, str):
            title = next((name for name, it in layers.held.items() if it is color), "areas")
            values = _an_area_each(color, count)
        elif color in table.columns:
            title, values = color, _an_area_each(table[color], count)
        elif color in NAMED or color.startswith("#"):
            rows, color = np.zeros(count, np.intp), checked_color(color)
            key = Key("", (("areas", color),))
            return Shading("areas", rows, pick(rgba([color]), rows), key, "areas")
        else:
            raise InputError(
                f"pen.areas got {color!r}, which is no colour and no column of the map's areas. "
                f"{suggest(color, [*table.columns, *NAMED])}"
            )
        if fill.colors and values.dtype.kind == "f":  # as whole numbers with a gap are
            values = np.array([_kind(each, fill) for each in values.tolist()], object)
        ramp = mixed(NAMED["green"], 0.05), mixed(NAMED["green"], 0.7)
        new = Scale(title, ramp, palette=PALE, neutral=PALE_GREY)
        scale = self._scales.setdefault((title, "pen", ramp), new)
        if values.dtype.kind in "biuf":
            shades, key = scale.of_values(values, fill.colors)
        elif not fill.colors and all(map(is_color, values.tolist())):
            shades, key = rgba(map(checked_color, values.tolist())), Key(title)
        else:  # the commonest kinds get the palette's few colours
            labels = list(map(label, values.tolist()))
            kinds = {kind: place for place, (kind, _) in enumerate(Counter(labels).most_common())}
            codes, gaps = np.array([kinds[each] for each in labels]), {NO_DATA: PALE_GREY}
            chosen = gaps | fill.colors if NO_DATA in kinds else fill.colors
            shades, key = scale.of_categories(list(kinds), codes, chosen)
        return Shading("areas", values, shades, key, "areas")


def _cell_of_each_pixel(raster: Raster, space: Map) -> Array:
    """Or -1 where the raster does not reach."""
    counts = [max(1, round(RASTER_PIXELS * side / max(space.extent))) for side in space.extent]
    middles = (np.indices(counts).reshape(2, -1).T + 0.5) / counts * space.extent
    numbered = cast(Raster, raster.astype(float))
    np.asarray(numbered)[...] = np.arange(raster.size).reshape(raster.shape)
    return np.nan_to_num(numbered.sample(middles), nan=-1).astype(np.intp).reshape(counts)


def _kind(number: float, fill: Fill) -> object:
    if number.is_integer() and label(number) not in fill.colors:
        return int(number)
    return NO_DATA if number != number else number


def _an_area_each(given: object, count: int) -> Array:
    if isinstance(given, pl.Series) and given.dtype.is_decimal():
        given = given.cast(pl.Float64)
    try:
        values = np.array(given)
    except ValueError:  # rows of different lengths
        values = np.zeros((0, 0))
    if values.shape != (count,):
        raise InputError(
            f"pen.areas got values of shape {values.shape} for {count} areas. Give a colour, the "
            "name of a column, or one value an area, in the order of the map's areas."
        )
    if values.dtype == object:
        if all(each is None or type(each) in (int, float) for each in values):
            return values.astype(float)
        values[[each is None for each in values]] = NO_DATA
    return values


def _lies_on(layer: Layer, space: SpaceLike) -> bool:
    if isinstance(space, Lattice):
        return space_of(layer) is None and layer.shape == (space.width, space.height)
    if isinstance(space, Map):
        return space_of(layer) is None and layer.shape == (area_count(space),)
    return space_of(layer) is space and layer.ndim == 1 and not isinstance(layer, EdgeLayer)


def _ramp(layers: Layers, name: str, least: float = 0.0) -> tuple[str, ...]:
    colors = layers.colors.get(name, ())
    if len(colors) > 1:
        return colors
    tinted = [each for each, layer in layers.held.items() if not isinstance(layer, EdgeLayer)]
    hue = colors[0] if colors else LAYER_HUES[tinted.index(name) % len(LAYER_HUES)]
    return mixed(hue, least), mixed(hue, 0.6)


def _edge_ramp(layers: Layers, name: str) -> tuple[str, ...]:
    """It cannot begin with white, in which a road would vanish."""
    colors = layers.colors.get(name) or EDGE_RAMP
    return colors if len(colors) > 1 else (EDGE_RAMP[0], *colors)
