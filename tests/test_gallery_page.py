import re
from pathlib import Path

from hubbub.cli.models import bundled, find_model


def test_the_page_lists_every_bundled_model_with_its_metrics():
    page = (Path(__file__).parents[1] / "docs/gallery.md").read_text()
    rows = re.findall(r"^\| `hubbub run ([\w-]+).*\|(.*)\|$", page, re.MULTILINE)
    listed = {name: re.findall(r"`(\w+)`", metrics) for name, metrics in rows}
    assert listed == {name: find_model(name)._declared.metrics for name in bundled()}
