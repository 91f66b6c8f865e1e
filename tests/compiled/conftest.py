import importlib.util
import itertools
import sys
import textwrap

import pytest

from hubbub.compiled import programs
from hubbub.compiled.backend import outlining
from hubbub.compiled.compiler.syntax import functions

HEADER = """\
import enum
import math
from typing import ClassVar, NamedTuple

import numpy as np

import hubbub as hb
"""

_numbers = itertools.count()


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Imports some source from a file of its own, since the compiler reads source."""
    folder = tmp_path_factory.mktemp("models")

    def load(*pieces):
        name = f"model_{next(_numbers)}"
        path = folder / f"{name}.py"
        path.write_text("\n".join([HEADER, *map(textwrap.dedent, pieces)]))
        spec = importlib.util.spec_from_file_location(name, path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture(scope="session")
def agree():
    """Runs a model on both engines, checks that they agree, and returns the compiled one."""

    def agree(cls, steps=5, **options):
        slow, fast = (cls(seed=3, engine=engine, **options) for engine in ("python", "compiled"))
        expected, found = slow.run(steps), fast.run(steps)
        assert found.metrics.equals(expected.metrics)
        assert found.agents.equals(expected.agents)
        assert set(found.events) == set(expected.events)
        for name in expected.events:
            assert found.events[name].equals(expected.events[name])
        assert fast.fingerprint() == slow.fingerprint()
        return fast

    return agree


@pytest.fixture(params=["as usual", "in small pieces"])
def division(request, monkeypatch, tmp_path):
    """Also has small programs cut into parts and share their functions, as only long ones do."""
    if request.param == "in small pieces":
        monkeypatch.setattr(outlining, "LONGEST", 12)
        monkeypatch.setattr(outlining, "SHORTEST", 2)
        monkeypatch.setattr(functions, "SHORT", 0)
        monkeypatch.setenv("HUBBUB_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr(programs, "_machine_code", programs._machine_code.__wrapped__)
