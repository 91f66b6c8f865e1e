import compileall
import os
import signal
from pathlib import Path

import pytest

# Keeps the tests' machine code out of the user's cache, yet reuses it from run to run.
os.environ.setdefault("HUBBUB_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/hubbub"))


def pytest_configure(config):
    # Started in the background, pytest inherits a SIGINT that is ignored, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Where Python is told to write no bytecode, each of the tests' many processes would compile
    # the package anew.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)


@pytest.fixture
def llm_server(monkeypatch):
    """A mock, which a language model with no address of its own finds, in any process."""
    from mock_server import MockServer

    with MockServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield server


@pytest.fixture(params=["python", "compiled"])
def engine(request):
    return request.param
