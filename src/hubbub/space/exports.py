"""What of a map goes into a GeoDataFrame. data/geo/export.py makes and writes those."""

import enum
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.core.reflection import SIMPLE
from hubbub.data.geo import export as writers
from hubbub.data.geo.arrays import RoadData
from hubbub.data.storage import Address
from hubbub.space.map import Map
from hubbub.space.roads import Roads

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Who = Iterable[Agent] | pl.DataFrame | None


def _added(columns: dict[str, Any], rows: int, what: str) -> dict[str, Any]:
    arrays = {}
    for name, given in columns.items():
        needs = f"{name}= needs a value for each of the {rows:,} {what}"
        try:
            # What a masked array hides becomes None.
            arrays[name] = np.asarray(given.tolist() if np.ma.is_masked(given) else given)
        except ValueError:
            raise InputError(f"{needs}, and holds sequences of different lengths.") from None
        if arrays[name].shape != (rows,):
            raise InputError(f"{needs}, and has the shape {arrays[name].shape}.")
    return arrays


def _plain(value: object) -> object:
    """As a cell of a GeoPackage can hold it."""
    if isinstance(value, (Agent, enum.Enum)):
        return value.name
    return value if type(value) in SIMPLE or hasattr(value, "isoformat") else str(value)


def _of_agents(place: Map, agents: Iterable[Agent]) -> tuple[list[Any], dict[str, Any]]:
    listed = list(agents)
    points = list(map(place.position, listed))
    fields = (name for cls in dict.fromkeys(map(type, listed)) for name in schema_of(cls).fields)
    names = dict.fromkeys(["id", "name", *fields])
    return points, {name: [_plain(getattr(it, name, None)) for it in listed] for name in names}


def _of_table(place: Map, table: pl.DataFrame) -> tuple[list[Any], dict[str, Any]]:
    if "pos" not in table.columns:
        raise InputError("This table has no column pos. Record it, as in record=['Person.pos'].")
    if table["pos"].has_nulls():
        raise InputError("Some rows of this table have no pos. Drop them with drop_nulls('pos').")
    given = table["pos"].to_list()
    points = [place.locate(each.values() if type(each) is dict else each) for each in given]
    return points, {it.name: list(map(_plain, it)) for it in table.drop("pos").iter_columns()}


def frame_of(place: Map, agents: Who, columns: dict[str, object]) -> "GeoDataFrame":
    projection, areas, rings, *_ = place._data
    if agents is None:
        added = _added(columns, place._geometry.count, "areas")
        return writers.areas_frame(projection, areas, rings, added)
    is_table = isinstance(agents, pl.DataFrame)
    points, own = _of_table(place, agents) if is_table else _of_agents(place, agents)  # type: ignore[arg-type]
    xy = np.array(points, float).reshape(-1, 2)
    return writers.points_frame(projection, xy, own | _added(columns, len(xy), "rows"))


def export(place: Map, path: Address, agents: Who, columns: dict[str, object]) -> None:
    if agents is None:
        everyone = place._engine.model.agents if place._engine else ()
        agents = [each for each in everyone if place._index.position(each) is not None]
    layers = {"areas": frame_of(place, None, columns)} if place._geometry.count or columns else {}
    writers.write_geopackage(path, layers | {"agents": frame_of(place, agents, {})})


def frame_of_roads(roads: Roads, columns: dict[str, object]) -> "GeoDataFrame":
    data = roads._data
    ends = {"source": data.labels[data.sources], "target": data.labels[data.targets]}
    own = {"length": np.array(roads._edges.weights), "oneway": _one_way(data)}
    added = _added(columns, len(data.sources), "edges")
    every = ends | dict(writers.beside(data.columns, ends | own | added))
    return writers.lines_frame(roads.map._data.projection, data.shapes, every)


def _one_way(data: RoadData) -> list[str]:
    """An edge is not, if another is its exact reverse: then the two are read back as one road."""
    shapes = np.split(data.shapes.points + 0.0, data.shapes.starts[1:-1])  # with no -0.0
    drawn = {each.tobytes() for each in shapes}
    return ["no" if each[::-1].tobytes() in drawn else "yes" for each in shapes]
