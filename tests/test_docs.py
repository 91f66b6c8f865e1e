import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Each block's title, which names a file that later blocks can use, and its text."""
    pattern = rf'```{language}(?: title="([^"]+)")?\n(.*?)```'
    return re.findall(pattern, page.read_text(), re.DOTALL)


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def run_page(page, folder):
    for title, block in blocks(page, "(?:python|csv|json)"):
        (folder / (title or "block.py")).write_text(block)
        if not title:
            run(folder, "block.py")
    for line in "".join(block for _, block in blocks(page, "sh")).splitlines():
        if line.startswith("hubbub "):
            run(folder, "-m", *shlex.split(line))


SLOW = "calibration experiments figures reproducibility tutorial-model tutorial-study"
SLOW += " language-models recorded-calls"


@pytest.mark.parametrize(
    "page",
    [pytest.param(it, marks=[pytest.mark.long] * (it.stem in SLOW.split())) for it in PAGES],
    ids=lambda page: page.name,
)
def test_the_code_on_a_page_runs(page, tmp_path, llm_server):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = Path(os.path.normpath(page.parent / file)) if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="ignore"), re.MULTILINE)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_the_mesa_model_runs(tmp_path):
    pytest.importorskip("mesa")
    ((_, block),) = blocks(ROOT / "docs/coming-from.md", "py")
    run(tmp_path, "-c", block)
