"""What a model's `portray` hook is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import InputError, suggest
from hubbub.simulation.model import Model
from hubbub.space.edge_layer import EdgeLayer
from hubbub.view.colors import EDGE_RAMP, Array, checked_color, label

SHAPES = ("circle", "square", "arrow", "diamond", "hexagon")

Value = TypeVar("Value")


@dataclass(frozen=True)
class Style:
    agents: AgentSet
    color: object
    colors: dict[str, str]
    shape: int | None
    size: object
    heading: object


@dataclass(frozen=True)
class Line:
    """Scenery, drawn over the layers and under the agents. `width` is in the space's units."""

    points: Array  # (n, 2)
    width: float
    color: str
    dashed: bool


@dataclass(frozen=True)
class Fill:
    """How to colour the areas of a map."""

    color: object
    colors: dict[str, str]


class Pen:
    """Notes how a model wants to look. Whatever it is not told keeps its default."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._styles: list[Style] = []
        self._layers: dict[str, tuple[str, ...]] = {}
        self._layer_labels: dict[str, str] = {}
        self._lines: list[tuple[object, Line]] = []
        self._fills: list[tuple[object, Fill]] = []

    def agents(
        self,
        who: object = Agent,
        *,
        color: object = None,
        colors: Mapping[Any, str] | None = None,
        shape: str | None = None,
        size: object = None,
        heading: object = None,
    ) -> None:
        """Style a class or a set of agents; by default all. A later call overrides an earlier.

        `color` is a colour, a field's name, or a list or array with a value an agent; `colors`
        gives some values a colour of your choice. `size`, in the space's units, and `heading`,
        in radians from the x axis, are each a number, a field's name or such a column. A pair
        of sizes is a length and a width.
        """
        if isinstance(who, type) and issubclass(who, Agent):
            who = self._model.agents.of(who)
        if not isinstance(who, AgentSet):
            raise InputError(f"pen.agents takes a class or a set of agents, not {who!r}.")
        if shape is not None and shape not in SHAPES:
            raise InputError(f"There is no shape {shape!r}. {suggest(str(shape), SHAPES)}")
        number = None if shape is None else SHAPES.index(shape)
        self._styles.append(Style(who, color, _chosen(colors), number, size, heading))

    def areas(
        self, color: object, *, colors: Mapping[Value, str] | None = None, space: object = None
    ) -> None:
        """Fill the areas of the map `space`, or else of the first, in place of its area layers.

        `color` is a colour, the name of a column of `map.areas`, or a list, array or layer with a
        value an area; `colors` gives some values a colour of your choice.
        """
        self._fills.append((space, Fill(color, _chosen(colors))))

    def layer(self, name: str, *colors: str, label: str | None = None) -> None:
        """Colour the layer in the model's attribute `name`: one colour, or from low to high.

        The legend calls it `label`, or else `name`.
        Roads and edges show one edge layer, the last that is named here. It needs no colour.
        """
        if not colors and isinstance(vars(self._model).get(name), EdgeLayer):
            colors = EDGE_RAMP
        if not colors:
            raise InputError(f'pen.layer needs a colour, as in pen.layer({name!r}, "green").')
        self._layers.pop(name, None)
        self._layers[name] = tuple(map(checked_color, colors))
        self._layer_labels[name] = name if label is None else str(label)

    def hide(self, name: str) -> None:
        """Leave out the layer in the model's attribute `name`."""
        self._layers[name] = ()

    def line(
        self,
        points: object,
        *,
        width: float = 0.1,
        color: str = "grey",
        dashed: bool = False,
        space: object = None,
    ) -> None:
        """Draw a road or a wall through `(x, y)` points, in `space` or else the first one."""
        try:
            path, width = np.array(points, float), float(width)
        except (TypeError, ValueError):
            path = np.zeros(0)
        if path.ndim != 2 or path.shape[1] != 2 or not np.isfinite(path + width).all():
            raise InputError("pen.line takes finite (x, y) points, and a number as its width.")
        self._lines.append((space, Line(path, abs(width), checked_color(color), bool(dashed))))


def _chosen(colors: Mapping[Value, str] | None) -> dict[str, str]:
    if colors is not None and not isinstance(colors, Mapping):
        raise InputError(f'colors gives values a colour, as {{"park": "green"}}, not {colors!r}.')
    return {label(value): checked_color(each) for value, each in (colors or {}).items()}
