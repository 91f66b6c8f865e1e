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
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    for block in blocks(page, "python"):
        (tmp_path / "block.py").write_text(block)
        run(tmp_path, "block.py")
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("hubbub "):
            run(tmp_path, "-m", *shlex.split(line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = Path(os.path.normpath(page.parent / file)) if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="ignore"), re.MULTILINE)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]
