"""The thread of a profiler that looks at machine code. It needs no GIL, which that may hold."""

from hubbub.compiled.native.intrinsics import load, store
from hubbub.compiled.native.jit import kernel
from hubbub.compiled.native.python_api import py_free_lock, py_new_lock, py_wait_for_lock

PLACE, IS_DONE, TALLY = range(3)  # words; from TALLY on, one for each place


@kernel
def sample(words: int, microseconds: int) -> None:
    lock = py_new_lock()  # to wait for a lock that stays taken is a portable way to sleep
    py_wait_for_lock(lock, 0, 0)
    while not load(words, IS_DONE):
        py_wait_for_lock(lock, microseconds, 0)
        count = TALLY + load(words, PLACE)
        store(words, count, load(words, count) + 1)
    py_free_lock(lock)
