"""What each panel shows of a model. Everything here is called between steps."""

import enum
import math
from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta
from itertools import islice

import numpy as np

from hubbub.core.calendar import NAME, calendar_of
from hubbub.core.columns import Json
from hubbub.core.engine import engine_of
from hubbub.core.fields import schema_of
from hubbub.core.identity import id_of
from hubbub.core.protocols import index_of
from hubbub.core.reflection import attributes_of
from hubbub.core.store import ALL_IDS
from hubbub.data.collector import Collector
from hubbub.distributed.containers.ledger import Ledger
from hubbub.replay.answers import OK
from hubbub.replay.calls import calls_of
from hubbub.replay.numbering import Call
from hubbub.simulation.model import Model
from hubbub.space.roads import Roads
from hubbub.view.colors import Array
from hubbub.view.ground import COLORS, Ground
from hubbub.view.live.mail import MailLog, short
from hubbub.view.live.wire import Frame
from hubbub.view.scene import Painter, Picture

MOST_AGENTS = 500_000
MOST_EDGES = 20_000
MOST_CELLS_ACROSS = 2048
MOST_POINTS = 1000
MOST_NAMES = 40
MOST_VALUES = 60
MOST_LETTERS = 4000  # of a prompt or an answer
EPOCH, MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)


@dataclass(frozen=True)
class Wishes:
    """What one browser has chosen to look at. An empty text leaves the choice open."""

    space: str = ""
    color_by: str = ""
    inspect: str = ""  # an agent's name, or "#" and its id
    agent: str = ""
    conversation: str = ""
    flow: str = ""


def as_text(value: object) -> str:
    if isinstance(value, enum.Enum):
        return value.name
    if type(value) is tuple and 1 < len(value) <= 3:
        return f"({', '.join(map(as_text, value))})"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, (date, timedelta)):
        return str(value)
    return format(value, ".6g") if isinstance(value, float) else short(value)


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


def add_metrics(frame: Frame, collector: Collector | Ledger, suffix: str = "") -> None:
    """Each metric's latest value, and its history, thinned to MOST_POINTS."""
    table = collector.on_beat.metrics
    if not table.rows:
        return
    every = 1 << (_stride(table.rows, MOST_POINTS) - 1).bit_length()
    series = {name: column.thinned(every) for name, column in table.columns.items()}
    if collector.off_beat or (table.rows - 1) % every:
        for name, column in (collector.off_beat or collector.on_beat).metrics.columns.items():
            series[name].append(column.last())
    steps, _ = series.pop("step"), series.pop("time")
    x, dates = np.array(steps, float), collector.dates
    if dates:  # in the milliseconds that a browser counts
        x = (dates.start - EPOCH) / MILLISECOND + x * (dates.step / MILLISECOND)
    axis = {"step_ms": dates.step / MILLISECOND} if dates else {}
    listed = frame.panels.setdefault("metrics", [])
    for name, values in series.items():
        numbers = _numbers(values)
        frame.arrays[f"metrics.x{len(listed)}"] = x
        frame.arrays[f"metrics.y{len(listed)}"] = numbers
        latest, is_charted = as_text(values[-1]), not np.isnan(numbers).all()
        listed.append({"name": name + suffix, "value": latest, "is_charted": is_charted, **axis})


def _numbers(values: list[object]) -> Array:
    if {*map(type, values)} <= {float, bool}:
        numbers = np.array(values, float)
    else:
        fit = (v if isinstance(v, int | float) and abs(v) < 1e300 else math.nan for v in values)
        numbers = np.fromiter(fit, float, len(values))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def add_agents(frame: Frame, model: Model, wishes: Wishes, mail: MailLog) -> None:
    with engine_of(model).streams.observing():  # a repr or a property is the user's code
        frame.panels["roster"] = roster(model)
        frame.panels["values"] = model_values(model)
        if wishes.inspect:
            frame.panels["agent"] = inspected(model, wishes.inspect, mail)


def roster(model: Model) -> Json:
    """How many agents there are, and the first names."""
    store = engine_of(model).store
    count = store.everyone.rank(ALL_IDS)
    high = id_of(store.everyone.nth(MOST_NAMES)) if count > MOST_NAMES else ALL_IDS
    names = [agent.name for agent in store.objects(store.everyone.between(0, high))]
    return {"count": count, "names": names}


def model_values(model: Model) -> list[tuple[str, str]]:
    """The model's fields that are no parameters, then its memory."""
    declared = schema_of(model)
    names = [name for name in declared.fields if name not in declared.params]
    names = [name for name in names if name != NAME or not calendar_of(model)]  # see the header
    rows = [(name, as_text(getattr(model, name))) for name in names if hasattr(model, name)]
    for key, value in islice(model.memory.items(), MOST_VALUES):
        rows.append((f"memory: {short(key)}", as_text(value)))
    return rows


def absent(name: str) -> Json:
    return {"name": name, "is_absent": True, "values": [], "mail": []}


def inspected(model: Model, wanted: str, mail: MailLog) -> Json:
    """An agent's fields, its other public attributes, and its latest mail."""
    engine = engine_of(model)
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
    shown = [*schema_of(agent).fields, *attributes_of(agent), *undeclared]
    for name in islice(dict.fromkeys(shown), MOST_VALUES):
        if name != "model" and not name.startswith("_") and hasattr(agent, name):
            values[name] = getattr(agent, name)
    return {
        "name": agent.name,
        "id": agent.id,
        "values": [(name, as_text(value)) for name, value in values.items()],
        "mail": mail.of_agent(agent.name),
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
