import inspect
import re
import runpy
from pathlib import Path

import hubbub as hb
from hubbub.cli.models import bundled, find_model_or_cluster

DOCS = Path(__file__).parents[2] / "docs"


def metrics_of(name):
    cls = find_model_or_cluster(name)
    if issubclass(cls, hb.Model):
        return cls._declared.metrics
    classes = [each for each in vars(inspect.getmodule(cls)).values() if isinstance(each, type)]
    return [m for each in classes if issubclass(each, hb.Model) for m in each._declared.metrics]


def test_the_page_lists_every_bundled_model_with_its_metrics():
    page = (DOCS / "gallery.md").read_text()
    rows = re.findall(r"^\| `hubbub run ([\w-]+).*\|(.*)\|$", page, re.MULTILINE)
    listed = {name: re.findall(r"`(\w+)`", metrics) for name, metrics in rows}
    assert listed == {name: metrics_of(name) for name in bundled()}


def test_the_page_shows_each_picture_that_the_script_draws_and_describes_it():
    page = (DOCS / "gallery.md").read_text()
    shown = re.findall(r"!\[[^]]+\]\(images/gallery/([\w-]+)\.png\)", page)
    drawn = runpy.run_path(str(DOCS / "draw_gallery.py"))["PICTURES"]
    stored = [file.stem for file in (DOCS / "images/gallery").glob("*.png")]
    assert sorted(shown) == sorted(drawn) == sorted(stored)
    assert set(drawn) <= set(bundled())
