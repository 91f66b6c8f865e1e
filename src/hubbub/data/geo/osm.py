"""Reads the roads of an OpenStreetMap extract that are open to one mode of travel."""

import bz2
import gzip
import math
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from xml.parsers import expat

import numpy as np

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Projection
from hubbub.data.geo.files import Foreign, head, library, opened, unreadable
from hubbub.data.geo.projection import framed
from hubbub.data.geo.systems import LONLAT, settled
from hubbub.data.geo.ways import BACKWARD, BOTH, FORWARD, Columns, Survey, Ways, rows_for, starts_of

Tags = dict[str, str]
Node = tuple[int, float, float]  # its id, longitude and latitude

_FORMATS = ("pbf", "osm", "osm.bz2", "osm.gz")
# The tags that open or close a way to each mode. The first that it has decides.
ACCESS = {
    "drive": ("motorcar", "motor_vehicle", "vehicle", "access"),
    "walk": ("foot", "access"),
    "bike": ("bicycle", "vehicle", "access"),
}
_NO_ROAD = (
    "abandoned bus_guideway construction disused no planned platform proposed raceway razed "
    "rest_area services"
)
_BARRED = {
    mode: {*_NO_ROAD.split(), *kinds.split()}
    for mode, kinds in {
        "drive": "bridleway busway corridor cycleway elevator escalator footway ladder path "
        "pedestrian service steps track trail via_ferrata",
        "walk": "motorway motorway_link",
        "bike": "motorway motorway_link corridor elevator escalator ladder steps via_ferrata",
    }.items()
}
_NOT_CARS = {"agricultural", "bus", "emergency", "forestry", "military", "psv", "taxi"}
_NO_THROUGH_ROAD = {"alley", "driveway", "emergency_access", "parking", "parking_aisle"}
_SIDEWALKS = ("sidewalk", "sidewalk:both", "sidewalk:left", "sidewalk:right")
_CYCLE_LANES = ("cycleway", "cycleway:left", "cycleway:right")
_DIRECTIONS = (
    dict.fromkeys(("yes", "true", "1"), FORWARD)
    | dict.fromkeys(("-1", "reverse"), BACKWARD)
    | dict.fromkeys(("no", "false", "0", "reversible", "alternating"), BOTH)
)
_NUMBER = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(mph|km/h|kmh|kph)?\s*")


def format_of(name: str) -> str | None:
    """As osmium calls it, or None for another kind of file. osmium knows only its own endings."""
    if found := next((it for it in _FORMATS if name.lower().endswith(f".{it}")), None):
        return found
    return "osm" if re.match(rb"[^{]*?<osm\s", head(opened(name))) else None


def read_osm(name: str, projection: Projection | None, mode: str, crs: object) -> Survey:
    osmium, path, form = library("osmium"), opened(name), format_of(name)
    failures = RuntimeError, ValueError, OSError, EOFError, expat.ExpatError
    try:
        file = osmium.io.File(str(path), form)
        found = list(_stretches(file, mode, set() if form == "pbf" else _deleted_ways(path)))
    except (*failures, osmium.InvalidLocationError) as error:
        raise unreadable(name, "OpenStreetMap data", error, "a .pbf file") from None
    if not found:
        raise InputError(
            f"{name} has no roads for mode={mode!r}. Choose another mode, or an extract that has "
            "ways with a highway tag, and their nodes."
        )
    runs, directions, highways, names, speeds, lanes = zip(*found, strict=True)
    nodes = np.array([it for run in runs for it in run], [("id", "i8"), ("x", "f8"), ("y", "f8")])
    labels, firsts, vertices = np.unique(nodes["id"], return_index=True, return_inverse=True)
    points = np.column_stack([nodes["x"], nodes["y"]])[firsts]
    projection, xy = framed(projection, points, settled(LONLAT, crs, points, name), name)
    rows = rows_for(np.arange(len(runs)), np.array(directions))
    ways = Ways(vertices, starts_of(np.array(list(map(len, runs)))), rows)
    columns: Columns = {
        "highway": np.array(highways, object),
        "name": np.array(names, object),
        "maxspeed": np.array(list(map(number_in, speeds))),
        "lanes": np.array(list(map(number_in, lanes))),
    }
    return Survey(name, projection, xy, labels, ways.without_repeats().cut_at_junctions(), columns)


def number_in(tag: str | None) -> float:
    """A count, or a speed in km/h. Of several, as in "50;30", the least."""
    found = filter(None, map(_NUMBER.fullmatch, (tag or "").split(";")))
    return min(
        (float(it[1]) * (1.609344 if it[2] == "mph" else 1) for it in found), default=math.nan
    )


def _deleted_ways(path: Path) -> set[int]:
    """Those that an editor has marked in XML, with an attribute that osmium does not read."""
    deleted: set[int] = set()

    def visit(tag: str, attributes: Tags) -> None:
        if tag == "way" and attributes.get("action") == "delete":
            deleted.add(int(attributes.get("id", 0)))

    unpack: Foreign = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix.lower(), open)
    with unpack(path, "rb") as file:
        if any(b"delete" in line for line in file):  # far quicker than parsing
            file.seek(0)
            parser = expat.ParserCreate()
            parser.StartElementHandler = visit
            parser.ParseFile(file)
    return deleted


def _stretches(
    file: Foreign, mode: str, deleted: set[int]
) -> Iterator[tuple[list[Node], int, *tuple[str | None, ...]]]:
    """Each run of a way whose nodes are in the extract, with its direction and its tags."""
    osmium = library("osmium")
    # Nodes are read first, because Overpass writes them after the ways.
    places = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    places.ignore_errors()
    with osmium.io.Reader(file, osmium.osm.NODE) as reader:
        osmium.apply(reader, places)
    drawn: dict[int, Node] | None = None
    ways = osmium.FileProcessor(file, osmium.osm.WAY).with_filter(
        osmium.filter.KeyFilter("highway")
    )
    for way in ways.with_filter(places):
        tags = {tag.k: tag.v for tag in way.tags}
        if way.deleted or way.id in deleted or not _is_open(tags, mode):
            continue
        nodes: list[Node | None] = []
        for node in way.nodes:
            if node.ref < 0:  # drawn in an editor, and left out of osmium's index
                drawn = _drawn_nodes(file) if drawn is None else drawn
                nodes.append(drawn.get(node.ref))
            else:
                place = node.location
                nodes.append((node.ref, place.lon, place.lat) if place.valid() else None)
        for _, group in groupby(nodes, bool):
            if len(set(run := list(filter(None, group)))) > 1:
                kept = map(tags.get, ("highway", "name", "maxspeed", "lanes"))
                yield run, _direction(tags, mode), *kept


def _drawn_nodes(file: Foreign) -> dict[int, Node]:
    osmium = library("osmium")
    nodes = osmium.FileProcessor(file, osmium.osm.NODE)
    return {it.id: (it.id, it.lon, it.lat) for it in nodes if it.id < 0 and it.location.valid()}


def _is_open(tags: Tags, mode: str) -> bool:
    kind, service = tags["highway"], tags.get("service")
    access = next((tags[key] for key in ACCESS[mode] if key in tags), "")
    said = set(access.replace(" ", "").split(";"))
    if kind in _BARRED[mode] or tags.get("area") == "yes" or service == "private":
        return False
    if said & {"no", "private"}:
        return False
    if mode == "walk":  # where the pavement is a way of its own, people walk there
        return "use_sidepath" not in said and "separate" not in map(tags.get, _SIDEWALKS)
    if mode == "bike":
        return kind != "footway" or "bicycle" in tags
    return service not in _NO_THROUGH_ROAD and not said <= _NOT_CARS


def _direction(tags: Tags, mode: str) -> int:
    if mode == "walk":
        return BOTH
    if mode == "bike":
        if (own := tags.get("oneway:bicycle", "")) in _DIRECTIONS:
            return _DIRECTIONS[own]
        if any(tags.get(key, "").startswith("opposite") for key in _CYCLE_LANES):
            return BOTH
    is_implied = tags.get("junction") in ("roundabout", "circular") or tags["highway"] == "motorway"
    return _DIRECTIONS.get(tags.get("oneway", ""), FORWARD if is_implied else BOTH)
