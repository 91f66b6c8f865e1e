"""What the panels show of a model's space and agents. Everything here is called between steps."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain, islice

import numpy as np

from hubbub.core.calendar import NAME, calendar_of
from hubbub.core.columns import Json
from hubbub.core.engine import engine_of
from hubbub.core.fields import schema_of
from hubbub.core.identity import id_of
from hubbub.core.protocols import index_of
from hubbub.core.reflection import attributes_of
from hubbub.core.store import ALL_IDS
from hubbub.replay.answers import OK
from hubbub.replay.calls import calls_of
from hubbub.replay.numbering import Call
from hubbub.simulation.model import Model
from hubbub.space.roads import Roads
from hubbub.view.colors import Array
from hubbub.view.ground import COLORS, Ground
from hubbub.view.live.text import cell, short
from hubbub.view.live.wire import Frame
from hubbub.view.live.wishes import Wishes
from hubbub.view.scene import Painter, Picture

MOST_AGENTS = 500_000
MOST_EDGES = 20_000
MOST_CELLS_ACROSS = 2048
NAMES = 40
VALUES = 60
MOST_LETTERS = 4000  # of a prompt or an answer


def add_space(frame: Frame, painter: Painter, wishes: Wishes) -> None:
    choices = painter.color_choices()
    pictures = painter.paint(wishes.color_by if wishes.color_by in choices else None)
    if not pictures:
        return
    picture = next((each for each in pictures if each.name == wishes.space), pictures[0])
    count, edges = len(picture.ids), picture.edges
    every, every_edge = _stride(count, MOST_AGENTS), _stride(len(edges), MOST_EDGES)
    notes = [f"One agent in {every} is drawn."] * (every > 1)
    notes += [f"One edge in {every_edge} is drawn."] * (every_edge > 1)
    frame.panels["space"] = {
        **{key: getattr(picture, key) for key in ("name", "kind", "extent", "directed")},
        "bounds": list(map(float, picture.bounds)),
        "node_size": picture.node_size,
        "spaces": [each.name for each in pictures],
        "layers": [(layer.name, layer.on, layer.lowest) for layer in picture.layers],
        "lines": [(line.width, line.color, line.dashed) for line in picture.lines],
    }
    frame.panels["legend"] = {
        "agents": list(map(asdict, picture.legend)),
        "layers": [(layer.name, asdict(layer.key)) for layer in picture.layers],
        "color_choices": choices,
        "note": " ".join(notes),
    }
    frame.arrays |= {
        "agents.ids": picture.ids[::every].astype(np.float64),
        "agents.xy": picture.xy[::every],
        "agents.colors": picture.colors[::every],
        "agents.shapes": _one_if_equal(picture.shapes[::every]),
        "agents.sizes": _one_if_equal(picture.sizes[::every]),
        "agents.headings": _one_if_equal(picture.headings[::every]),
        "space.nodes": picture.nodes,
        "space.edges": edges[::every_edge].astype(np.uint32),
    }
    for number, line in enumerate(picture.lines):
        frame.arrays[f"space.line{number}"] = line.points
    _add_layers(frame, picture, every_edge)
    if picture.ground:
        _add_ground(frame, picture.ground, picture.symbol_size)


def _add_ground(frame: Frame, ground: Ground, symbol_size: float) -> None:
    """These arrays never change, so each browser is sent them once."""
    facts = {"roads": len(ground.roads), "symbol_size": symbol_size, "colors": COLORS}
    frame.panels["space"]["map"] = facts
    frame.arrays |= {"map.areas": ground.areas, "map.dots": ground.dots}
    roads = {f"roads{number}": each.lines for number, each in enumerate(ground.roads)}
    for name, (points, starts) in {"rings": ground.rings, "lines": ground.lines, **roads}.items():
        frame.arrays |= {f"map.{name}": points, f"map.{name}.starts": starts}


def _add_layers(frame: Frame, picture: Picture, every_edge: int) -> None:
    for number, layer in enumerate(picture.layers):
        colors = layer.colors[::every_edge] if layer.on == "edges" else layer.colors
        if colors.ndim == 3:  # as an image: a row for each y
            every = _stride(max(colors.shape), MOST_CELLS_ACROSS)
            words = colors.view(np.uint32)[::every, ::every, 0]
            colors = np.ascontiguousarray(words.T).view(np.uint8)
            frame.panels["space"]["image"] = words.shape
        frame.arrays[f"space.layer{number}"] = colors


def _stride(count: int, most: int) -> int:
    return max(1, -(-count // most))


def _one_if_equal(rows: Array) -> Array:
    return rows[:1] if np.array_equal(rows[1:], rows[:-1]) else rows


def add_agents(frame: Frame, model: Model, wishes: Wishes, below: int = ALL_IDS) -> None:
    with engine_of(model).streams.observing():  # a repr or a property is the user's code
        frame.panels["roster"] = roster(model, wishes, below)
        frame.panels["values"] = model_values(model, wishes)
        if wishes.inspect:
            frame.panels["agent"] = inspected(model, wishes)


def roster(model: Model, wishes: Wishes, below: int) -> Json:
    """How many agents there are with ids `below` that, and the first names."""
    store, key = engine_of(model).store, f"names in {model.container or 'the model'}"
    count, most = store.everyone.rank(below), wishes.most(key, NAMES)
    high = id_of(store.everyone.nth(most)) if count > most else below
    names = [agent.name for agent in store.objects(store.everyone.between(0, high))]
    return {"key": key, "count": count, "names": names}


def _table(key: str, values: Iterable[tuple[str, object]], count: int, wishes: Wishes) -> Json:
    rows = [cell(key, *each, wishes) for each in islice(values, wishes.most(key, VALUES))]
    return {"key": key, "rows": rows, "count": count}


def model_values(model: Model, wishes: Wishes) -> Json:
    """The model's fields that are no parameters, then its memory."""
    declared = schema_of(model)
    names = [name for name in declared.fields if name not in declared.params]
    names = [name for name in names if name != NAME or not calendar_of(model)]  # see the header
    fields = [(name, getattr(model, name)) for name in names if hasattr(model, name)]
    memory = ((f"memory: {short(key)}", value) for key, value in model.memory.items())
    return _table("values", chain(fields, memory), len(fields) + len(model.memory), wishes)


def absent(name: str) -> Json:
    return {"name": name, "is_absent": True}


def inspected(model: Model, wishes: Wishes) -> Json:
    """An agent's fields and its other public attributes."""
    engine, wanted = engine_of(model), wishes.inspect
    agent = engine.names.find(wanted)
    if agent is None and wanted[0] == "#" and wanted[1:].isdecimal() and len(wanted) < 12:
        agent = engine.names.living(int(wanted[1:]))
    if agent is None:
        return absent(wanted)
    values = {"class": type(agent).__name__, "id": agent.id}
    is_alone = sum(not isinstance(space, Roads) for space in engine.spaces) == 1
    names = {id(value): name for name, value in vars(model).items()}
    for space in engine.spaces:
        if (pos := index_of(space).position(agent)) is None:
            continue
        if isinstance(space, Roads):  # its point is its place in their map
            values[f"last node on {names.get(id(space), 'the roads')}"] = pos
        else:
            values["pos" if is_alone else f"pos in {space!r}"] = pos
    undeclared = engine.store.undeclared(agent.__class__)
    for name in dict.fromkeys([*schema_of(agent).fields, *attributes_of(agent), *undeclared]):
        if name != "model" and not name.startswith("_") and hasattr(agent, name):
            values[name] = getattr(agent, name)
    return {
        "name": agent.name,
        "id": agent.id,
        "values": _table("attributes", values.items(), len(values), wishes),
        "calls": list(map(_call, calls_of(engine).latest.get(agent.id, ()))),
    }


def _call(call: Call) -> Json:
    entry, answer = call.entry, call.answer
    assert answer
    facts = [entry.function, *[answer.outcome] * (answer.outcome != OK)]
    facts += [f"{answer.tokens:,} tokens"] * bool(answer.tokens) + ["replayed"] * call.is_replayed
    texts = {"request": entry.request, "answer": answer.text}
    return {
        "title": f"step {entry.step:,}: {', '.join(facts)}",
        **{n: _ends(it) for n, it in texts.items()},
    }


def _ends(text: str) -> str:
    if (rest := len(text) - MOST_LETTERS) <= 0:
        return text
    half = MOST_LETTERS // 2
    return f"{text[:half]}\n[{rest:,} more characters are in results.calls]\n{text[-half:]}"
