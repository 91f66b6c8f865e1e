"""Tells a progress display that machine code is being made. Importing this loads no LLVM."""

from collections.abc import Iterator
from contextlib import contextmanager

_under_way: list[None] = []


@contextmanager
def compiling() -> Iterator[None]:
    _under_way.append(None)
    try:
        yield
    finally:
        _under_way.pop()


def is_compiling() -> bool:
    return bool(_under_way)
