"""The check that keeps a package out of another's private attributes sees each way in."""

import runpy
from pathlib import Path

import pytest

trespasses = runpy.run_path(str(Path(__file__).parents[1] / ".ci/boundaries.py"))["trespasses"]

LOWER = """
class Agent:
    _id: int

class Helper:
    def __init__(self):
        self._count = 0

def _hidden(agent):
    return agent._id
"""


def found_in(upper, folder):
    for package, text in {"lower": LOWER, "upper": upper}.items():
        (folder / package).mkdir()
        (folder / package / "code.py").write_text(text)
    return {(file, name) for file, _, name in trespasses(folder)}


@pytest.mark.parametrize(
    ("upper", "name"),
    [
        ("agent._id", "_id"),
        ("helper._count = 1", "_count"),
        ("getattr(agent, '_id')", "_id"),
        ("attrgetter('agent._id')", "_id"),
        ("from hubbub.lower.code import _hidden", "_hidden"),
        ("class Mine(Helper):\n    def more(self): return self._count", "_count"),
        ("class Mine(Helper):\n    _count = 2", "_count"),
        ("class Alike:\n    _id = 1\nagent._id", "_id"),
        ("numpy._core", "_core"),
    ],
)
def test_a_use_is_found(upper, name, tmp_path):
    assert found_in(upper, tmp_path) == {("upper/code.py", name)}


def test_a_packages_own_attributes_and_pythons_are_no_use(tmp_path):
    upper = "class Mine:\n    _count = 1\nmine._count, row._replace(x=1), agent.__class__"
    assert found_in(upper, tmp_path) == set()
