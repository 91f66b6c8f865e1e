"""The spaces: the arguments that make each again, and who is where."""

from typing import Any

import numpy as np

from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder, attributes_of
from hubbub.core.protocols import index_of
from hubbub.core.store import ALL_IDS
from hubbub.space.base import Space
from hubbub.space.continuous import Continuous
from hubbub.space.discrete import Discrete
from hubbub.space.graphs import Graph
from hubbub.space.grid import Grid
from hubbub.space.grid_shortcuts import CHANGES, QUERIES
from hubbub.space.hex import HexGrid
from hubbub.space.interface import cell_count, edges_of, join_engine, labels_of
from hubbub.space.labels import AnyLabels, Labels, WholeLabels
from hubbub.space.lattice import Lattice
from hubbub.space.network import Network

# The attributes that each kind makes for itself. A subclass of another kind may use these names.
_OWN: dict[type, tuple[str, ...]] = {
    Space: ("_engine", "_index"),
    Discrete: ("_cells", "_capacity"),
    Lattice: ("_width", "_height", "_torus", *CHANGES, *QUERIES),
    Grid: ("_moore",),
    Continuous: ("_extent", "_torus", "_position_type"),
    Network: ("_nodes", "_labels", "_edges", "_is_of_agents", "_position_type"),
}


def encode_space(encode: Encoder, space: Any) -> dict[str, Any]:
    engine, array, index = encode.engine, encode.writer.array, index_of(space)
    everyone = engine.store.everyone.between(0, ALL_IDS)
    encode.where = repr(space)
    stored = {
        "class": encode.name(type(space)),
        "shape": _shape(encode, space),
        "ids": array(engine.store.ids(everyone)[index.holds(everyone)]),
    }
    if isinstance(space, Discrete):
        empties = index.order_of_empties()
        stored["cells"] = array(index.cells_of(everyone))
        stored["empties"] = None if empties is None else array(empties)
    elif isinstance(space, Continuous):
        stored["points"] = array(np.array(index.positions(everyone), float))
    else:
        stored["positions"] = encode.each(index.positions(everyone))
    ours = {name for cls in type(space).__mro__ for name in _OWN.get(cls, ())}
    own = {name: value for name, value in attributes_of(space).items() if name not in ours}
    return stored | {"attributes": encode.attributes(repr(space), own)}


def _shape(encode: Encoder, space: Any) -> dict[str, Any]:
    if isinstance(space, Lattice):
        shape = {name: getattr(space, name) for name in ("width", "height", "torus", "capacity")}
        if isinstance(space, Grid):
            shape["neighborhood"] = "moore" if space._moore else "von_neumann"
        return shape
    if isinstance(space, Continuous):
        return {"extent": space.extent, "torus": space.torus}
    if not isinstance(space, Network):
        return {}
    array, is_whole = encode.writer.array, isinstance(labels_of(space), WholeLabels)
    return {
        "numbers": array(np.array(space._labels, np.int64)) if is_whole else None,
        "labels": None if is_whole else encode.each(space._labels),
        "edges": list(map(array, edges_of(space).listed())),
        "directed": space.directed,
        "capacity": space.capacity,
        "of_agents": space._is_of_agents,
    }


def revive_space(decode: Decoder, stored: dict[str, Any]) -> None:
    """A subclass's own constructor is not called: its attributes are stored instead."""
    cls, shape = decode.named[stored["class"]], stored["shape"]
    space = cls.__new__(cls)
    if isinstance(space, Lattice):
        (Grid if isinstance(space, Grid) else HexGrid).__init__(space, **shape)  # type: ignore[arg-type]
    elif isinstance(space, Continuous):
        Continuous.__init__(space, *shape["extent"], torus=shape["torus"])
    elif isinstance(space, Network):
        options = {"directed": shape["directed"], "capacity": shape["capacity"]}
        Network.__init__(space, _graph(decode, shape), **options)
        space._is_of_agents = shape["of_agents"]
    else:
        Space.__init__(space)
    join_engine(space, decode.engine)


def _graph(decode: Decoder, shape: dict[str, Any]) -> Graph:
    labels: Labels
    if shape["labels"] is None:
        labels = WholeLabels(decode.reader.array(shape["numbers"]))
    else:
        labels = AnyLabels(decode.keys(shape["labels"]))
    sources, targets, weights = map(decode.reader.array, shape["edges"])
    return Graph(
        labels, _below(len(labels.labels), sources), _below(len(labels.labels), targets), weights
    )


def decode_space(decode: Decoder, space: Any, stored: dict[str, Any]) -> None:
    array, index = decode.reader.array, index_of(space)
    decode.set_attributes(space, stored["attributes"])
    members = decode.members(array(stored["ids"]))
    if isinstance(space, Discrete):
        index.fill(members, _below(cell_count(space), array(stored["cells"])).reshape(len(members)))
        if stored["empties"] is not None:
            index.restore_empties(_below(cell_count(space), array(stored["empties"])))
    elif isinstance(space, Continuous):
        index.fill(members, array(stored["points"]).reshape(len(members), len(space.extent)))
    else:
        for agent, pos in zip(members, decode.each(stored["positions"]), strict=True):
            index.put(agent, pos)


def _below(limit: int, numbers: Any) -> Any:
    """Native code trusts these."""
    if ((numbers < 0) | (numbers >= limit)).any():
        raise ValueError("a position is outside its space")
    return numbers.astype(np.int64)
