"""Traced messages as a sequence diagram."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hubbub.core.errors import InputError, suggest
from hubbub.data.results import Results
from hubbub.messaging.trace import Row
from hubbub.view.figures import canvas

MOST_MESSAGES = 200
PITCH, ROW = 1.5, 0.3  # inches between lifelines, and between messages
LETTERS_A_PITCH = 24


def plot(
    results: Results,
    agent: object,
    conversation: object,
    flow: int | None,
    limit: int,
    ax: Axes | None,
) -> Figure:
    if not (hasattr(limit, "__index__") and 1 <= limit <= MOST_MESSAGES):
        raise InputError(f"limit must be a whole number from 1 to {MOST_MESSAGES}, not {limit!r}.")
    table = _selected(results.messages, getattr(agent, "name", agent), conversation, flow)
    rows = table.head(limit).to_dicts()
    names = list(dict.fromkeys(row[end] for row in rows for end in ("sender", "receiver")))
    x_of = {name: place for place, name in enumerate(names)}
    size = min(max(6.4, 1 + PITCH * len(names)), 30), 1.6 + ROW * len(rows)
    figure, (panel,) = canvas.panels(1, ax, size)
    panel.vlines(range(len(names)), -1, len(rows), color="0.8", linewidth=1, zorder=0)
    letters = LETTERS_A_PITCH * (size[0] - 1) / len(names) / PITCH
    for place, (row, color) in enumerate(zip(rows, _colors(rows), strict=True)):
        _arrow(panel, x_of[row["sender"]], x_of[row["receiver"]], place, row, color, letters)
    firsts = [n for n, row in enumerate(rows) if not n or row["time"] != rows[n - 1]["time"]]
    panel.set_yticks(firsts, [f"{rows[n]['time']:g}" for n in firsts])
    longest = max(6, int(letters * 0.7))
    panel.set_xticks(range(len(names)), [canvas.literal(name, longest) for name in names])
    panel.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(rows) - 0.4, -1))
    panel.xaxis.tick_top()
    panel.xaxis.set_label_position("top")
    panel.spines[:].set_visible(False)
    canvas.name_axes(panel, "agent", "time of sending")
    part = f"the first {len(rows)} of " if len(rows) < len(table) else ""
    title = f"{results.manifest['model']}: {part}{len(table):,} message{'s' * (len(table) > 1)}"
    return canvas.finish(figure, ax, title)


def _selected(
    table: pl.DataFrame, agent: object, conversation: object, flow: int | None
) -> pl.DataFrame:
    if table.is_empty():
        raise InputError("No message was sent, so there is no flow to draw.")
    everything = table
    if flow is not None:
        links = table.select("id", "parent").rows()
        if not any(number == flow for number, _ in links):
            raise InputError(f"No message has the id {flow!r}. See results.messages for the ids.")
        ids = {int(flow)}
        for number, parent in links:
            if parent in ids:
                ids.add(number)
        table = table.filter(pl.col("id").is_in(ids))
    for kind, value, columns in (
        ("agent", agent, ["sender", "receiver"]),
        ("conversation", conversation, ["conversation"]),
    ):
        if value is not None:
            known = pl.concat(everything[columns]).drop_nulls().unique(maintain_order=True)
            if str(value) not in known:
                cure = suggest(str(value), known.head(1000))
                raise InputError(f"No message has the {kind} {str(value)!r}. {cure}")
            table = table.filter(pl.any_horizontal(pl.col(columns) == str(value)))
    if table.is_empty():
        raise InputError("No message fits all of agent, conversation and flow. Give fewer.")
    return table


def _colors(rows: list[Row]) -> list[str]:
    """A message takes the colour of the one that caused it."""
    flow_of: dict[int, int] = {}
    flows = 0
    for row in rows:
        if row["id"] not in flow_of:
            flow_of[row["id"]] = flow_of.get(row["parent"], flows)
            flows += row["parent"] not in flow_of
    return [canvas.COLORS[flow_of[row["id"]] % len(canvas.COLORS)] for row in rows]


def _arrow(ax: Axes, start: int, end: int, y: int, row: Row, color: str, letters: float) -> None:
    style = {"arrowstyle": "-|>", "color": color, "shrinkA": 0, "shrinkB": 0}
    if start == end:  # a timer loops back
        ax.plot([start, start + 0.15, start + 0.15], [y - 0.1, y - 0.1, y + 0.2], color=color, lw=1)
        ax.annotate("", (end, y + 0.2), (start + 0.15, y + 0.2), arrowprops=style)
    else:
        ax.annotate("", (end, y), (start, y), arrowprops=style)
    text = canvas.literal(row["content"], max(8, int(letters * max(1, abs(end - start)))))
    ax.text((start + end) / 2, y - 0.14, text, ha="center", va="bottom", fontsize=8)
