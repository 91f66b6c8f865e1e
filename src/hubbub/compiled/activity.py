"""Tells a progress display that machine code is being made. Importing this loads no LLVM."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_under_way: list[None] = []
_seconds = 0.0


@contextmanager
def compiling() -> Iterator[None]:
    global _seconds
    _under_way.append(None)
    began, before = time.perf_counter(), _seconds
    try:
        yield
    finally:
        _under_way.pop()
        _seconds = before + time.perf_counter() - began


def seconds() -> float:
    """How long this process has spent on it."""
    return _seconds


def is_compiling() -> bool:
    return bool(_under_way)
