"""What lies under the agents in a figure of a map, and its scale bar."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.offsetbox import AnchoredOffsetbox, AuxTransformBox, TextArea, VPacker
from matplotlib.patches import Rectangle
from matplotlib.path import Path

from hubbub.space.adjacency import ranges
from hubbub.view.colors import Array, pick, rgba
from hubbub.view.ground import COLORS, Ground, Strokes, scale_bar
from hubbub.view.scene import Picture

BATCH = 5000  # lines in one path. A path for each is slow, and one for all overflows Agg.


def draw(ax: Axes, picture: Picture, ground: Ground) -> None:
    areas, raster = picture.inks("areas"), picture.inks("raster")
    if areas is not None or raster is None:
        _fill(ax, ground, areas)
    if raster is not None:
        left, bottom, right, top = picture.bounds
        image = _as_glaze(raster).swapaxes(0, 1)
        ax.imshow(image, origin="lower", extent=(left, right, bottom, top), zorder=0.2)
    _stroke(ax, ground.rings, COLORS["border"], 0.7)
    _stroke(ax, ground.lines, COLORS["feature"], 0.9)
    if count := len(ground.dots):
        size = min(3.0, max(0.8, 60 / math.sqrt(count)))
        ax.plot(*ground.dots.T, "s", color=COLORS["feature"], ms=size, mew=0, zorder=0.5)
    for number, streets in enumerate(ground.roads):
        layer = next((each for each in picture.layers if each.on == f"roads{number}"), None)
        if layer:
            _stroke(ax, streets.lines, layer.lowest, 2.2, layer.colors)
        else:
            _stroke(ax, streets.lines, COLORS["road"], 1.6)
    _scale_bar(ax, picture.bounds[2] - picture.bounds[0])


def _path(lines: Strokes, rows: Array) -> Path:
    starts = lines.starts[rows].astype(np.int64)
    counts = lines.starts[rows + 1] - starts
    codes = np.full(counts.sum(), Path.LINETO)
    codes[np.cumsum(counts) - counts] = Path.MOVETO
    return Path(lines.points[ranges(starts, counts)], codes)


def _fill(ax: Axes, ground: Ground, inks: Array | None) -> None:
    starts = ground.rings.starts
    whole = _path(ground.rings, np.arange(len(starts) - 1))
    points, codes = np.asarray(whole.vertices), np.asarray(whole.codes)
    paths = [Path(points[a:b], codes[a:b]) for a, b in starts[ground.areas[:, 1:]].tolist()]
    colors = COLORS["land"] if inks is None else inks[ground.areas[:, 0]]
    ax.add_collection(PathCollection(paths, fc=colors, lw=0, zorder=0.1), autolim=False)


def _as_glaze(inks: Array) -> Array:
    """The clearest colours that look like `inks` over white, as Matplotlib cannot multiply."""
    alpha = 1 - inks[..., :3].min(axis=2, keepdims=True)
    colors = 1 - (1 - inks[..., :3]) / np.maximum(alpha, 1e-6)
    return np.asarray((np.dstack([colors, alpha]).clip(0, 1) * 255).round(), np.uint8)


def _stroke(
    ax: Axes, lines: Strokes, plain: str, widest: float, colors: Array | None = None
) -> None:
    """Those least like `plain` lie on top. The more that lie over a line, the thinner it is, so
    that a jam shows among a city's streets, and the areas show through them."""
    if not (count := len(lines.starts) - 1):
        return
    if colors is None:
        colors = pick(rgba([plain]), np.zeros(count, np.intp))
    words = colors.view(np.uint32).ravel()
    order = np.lexsort((words, np.abs(colors.astype(int) - rgba([plain])).sum(axis=1)))
    firsts = np.r_[0, np.flatnonzero(np.diff(words[order])) + 1]  # of each colour
    cuts = np.union1d(firsts, np.arange(0, count, BATCH))
    crowds = count - firsts[firsts.searchsorted(cuts, "right") - 1]
    batches = np.split(order, cuts[1:])
    drawn = PathCollection(
        [_path(lines, rows) for rows in batches],
        fc="none",
        ec=colors[[rows[0] for rows in batches]] / 255,
        lw=widest * np.minimum(1, 20 / np.sqrt(crowds)),
        capstyle="round",
        joinstyle="round",
        snap=False,
        zorder=0.5,
    )
    ax.add_collection(drawn, autolim=False)


def _scale_bar(ax: Axes, width: float) -> None:
    """Its length is in the axes' own units, so it stays true if the user sets other limits."""
    metres, text = scale_bar(width / 4)
    bar = AuxTransformBox(ax.transData)
    bar.add_artist(Rectangle((0, 0), metres, 0, ec="black", lw=2, joinstyle="bevel"))
    label = TextArea(text, textprops={"fontsize": "small"})
    both = VPacker(children=[label, bar], align="center", pad=0, sep=3)
    box = AnchoredOffsetbox("lower left", child=both, pad=0.4, borderpad=0.4)
    box.patch.set(alpha=0.8, linewidth=0)
    ax.add_artist(box)
