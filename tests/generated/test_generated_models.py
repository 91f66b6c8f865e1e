"""Whole generated models give one result on any engine, threads, partitions or checkpoint.

HUBBUB_MODELS sets how many are tried, and HUBBUB_FIRST_SEED the seed of the first.
"""

import os

import pytest
from model_generator import generate
from model_runs import difference

FIRST = int(os.environ.get("HUBBUB_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HUBBUB_MODELS", 32)))


@pytest.mark.parametrize("seed", SEEDS)
def test_one_seed_gives_one_result(seed, tmp_path, monkeypatch):
    if seed % 2:  # partitions import a model if they can, and else are sent its code
        monkeypatch.syspath_prepend(tmp_path)
    if report := difference(generate(seed), tmp_path):
        pytest.fail(report, pytrace=False)
