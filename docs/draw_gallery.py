"""Draws the pictures of gallery.md into images/gallery. It needs the extra `geo`.

With no arguments it draws them all. `python docs/draw_gallery.py ants life` draws only those two.
"""

import contextlib
import io
import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image

from hubbub.cli.models import find_model

FOLDER = Path(__file__).parent / "images" / "gallery"
SEED = 1
PIXELS, INCHES = 1300, 13  # the width of a picture
FONT_SIZE = 15  # large, since a page shows a picture at about two thirds of its size


def rendered(figure, dpi=PIXELS / INCHES):
    figure.savefig(file := io.BytesIO(), format="png", dpi=dpi, bbox_inches="tight")
    return Image.open(file).convert("RGB")


def side_by_side(*images):
    """On a white strip of the common width, so that all pictures are shown at one scale."""
    spare = max(0, PIXELS - sum(image.width for image in images)) // (len(images) + 1)
    width = max(PIXELS, sum(image.width for image in images))
    strip = Image.new("RGB", (width, max(image.height for image in images)), "white")
    x = spare
    for image in images:
        strip.paste(image, (x, (strip.height - image.height) // 2))
        x += image.width + spare
    return strip


def axes(width, height):
    ax = Figure((width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def space_and_chart(cls, *metrics, at, steps=None, **settings):
    """The space after step `at`, and the metrics of the whole run."""
    model = cls(seed=SEED, **settings)
    model.run(at)
    space = rendered(model.plot(), dpi=90)
    ax = axes((PIXELS - space.width - 40) / 90, space.height / 90 - 0.2)
    model.run(None if steps is None else steps - at).plot(metrics, ax=ax)
    if len(metrics) > 1:  # the legend names them, above the lines
        ax.set_ylabel("")
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
        columns = 1 if len("".join(metrics)) > 30 else 3
        ax.legend(**place, ncols=columns, handlelength=1, columnspacing=0.8, fontsize="small")
    return side_by_side(space, rendered(ax.figure, dpi=90))


def before_and_after(cls, *, steps):
    model = cls(seed=SEED)
    model.run(0)
    before = rendered(model.plot(), dpi=82)
    model.run(steps)
    return side_by_side(before, rendered(model.plot(), dpi=82))


def chart(cls, *metrics, steps=None, **compared):
    """A line for each metric, or for each value of the parameter in `compared`."""
    ax = axes(10, 3.4)
    runs = [{name: value} for name, values in compared.items() for value in values]
    for run in runs or [{}]:
        cls(seed=SEED, **run).run(steps).plot(metrics, ax=ax)
    labels = [f"{name}={value}" for run in runs for name, value in run.items()] or metrics
    if len(labels) > 1:
        ax.legend(ax.lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if len(metrics) > 1:
        ax.set_ylabel("")
    return side_by_side(rendered(ax.figure))


def messages(cls, *, limit):
    with mpl.rc_context({"font.size": 9}):  # the arrows' labels have a fixed size
        ax = axes(7.5, 0.7 + 0.22 * limit)
        cls(seed=SEED, trace_messages=True).run().plot_flows(limit=limit, ax=ax)
        return side_by_side(rendered(ax.figure, dpi=160))


def detail(cls, *, at, x, y):
    """A part of the space, for agents that are too small to see in the whole."""
    model = cls(seed=SEED)
    model.run(at)
    model.plot(ax=(ax := axes(12.5, 4.6)))
    ax.set(xlim=x, ylim=y)
    return side_by_side(rendered(ax.figure))


def picture(draw, *metrics, **options):
    return lambda cls: draw(cls, *metrics, **options)


PICTURES = {
    "schelling": picture(before_and_after, steps=20),
    "flocking": picture(before_and_after, steps=300),
    "wolf-sheep": picture(space_and_chart, "sheep", "wolves", "grass", at=30, steps=100),
    "life": picture(space_and_chart, "alive", at=30, steps=100),
    "doodlebugs": picture(space_and_chart, "ants", "bugs", at=100, steps=300),
    "diffusion": picture(space_and_chart, "informed", at=16, steps=40),
    "wealth": picture(chart, "gini", steps=100),
    "epidemic": picture(space_and_chart, "susceptible", "infected", "recovered", at=10),
    "traffic": picture(detail, at=38, x=(105, 235), y=(92, 138)),
    "sugarscape": picture(space_and_chart, "population", at=100, steps=200),
    "ants": picture(space_and_chart, "food_left", "food_home", at=400, steps=500),
    "civil-violence": picture(space_and_chart, "jailed", "active", at=31, steps=100),
    "opinions": picture(chart, "camps", steps=100, confidence=[0.1, 0.2, 0.4]),
    "zero-intelligence": picture(chart, "efficiency", steps=50, constrained=[True, False]),
    "commuters": picture(space_and_chart, "uninformed_minutes", "informed_minutes", at=60),
    "evacuation": picture(space_and_chart, "escaped", "leaving", "trapped", at=30),
    "rock-collectors": picture(space_and_chart, "lying", "carried", "delivered", at=30),
    "fire-patrol": picture(chart, "burning", "extinguished"),
    "vickrey": picture(messages, limit=11),
    "zeuthen": picture(messages, limit=8),
    "contract-net": picture(chart, "total_payoff"),
}


def draw(name):
    # Some models print as they run.
    with contextlib.redirect_stdout(io.StringIO()), mpl.rc_context({"font.size": FONT_SIZE}):
        image = PICTURES[name](find_model(name))
    image = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or PICTURES:
        draw(name)
