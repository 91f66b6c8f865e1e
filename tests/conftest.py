import os
from pathlib import Path

import pytest

# Keeps the tests' machine code out of the user's cache, yet reuses it from run to run.
os.environ.setdefault("HUBBUB_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/hubbub"))


@pytest.fixture(params=["python", "compiled"])
def engine(request):
    return request.param
