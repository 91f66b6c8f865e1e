"""What native code asks of Python, and what it tells Python of a failure."""

from hubbub.compiled.native.intrinsics import as_world, call_host
from hubbub.compiled.native.jit import inline, rare
from hubbub.compiled.native.layout import MAX_CALLS, POLL


@rare
def host(w: int, request: int, first: int, second: int) -> None:
    """Ask Python for something. Afterwards, any column or vector may have moved."""
    call_host(w, request, first, second)


@inline
def spend(w: int, ticks: int) -> None:
    """Count work done, and now and then let Python handle signals."""
    world = as_world(w)
    world.ticks -= ticks
    if world.ticks < 0:
        host(w, POLL, 0, 0)


@rare
def unwind(w: int, site: int) -> None:
    """Note a call that has failed. Of too many, the innermost and the outermost are kept."""
    world = as_world(w)
    world.call_count = min(world.call_count + 1, MAX_CALLS)
    world.calls[world.call_count - 1] = site
