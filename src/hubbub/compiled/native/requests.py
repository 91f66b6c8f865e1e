"""What native code asks of Python, and what it tells Python of a failure."""

from hubbub.compiled.native.intrinsics import as_world, call_server
from hubbub.compiled.native.jit import inline, rare
from hubbub.compiled.native.layout import MAX_CALLS, POLL, Fault

NO_SITE = -1


@rare
def ask_python(w: int, request: int, first: int, second: int) -> None:
    """Ask Python for something. Afterwards, any column or vector may have moved."""
    call_server(w, request, first, second)


@rare
def unwind(w: int, site: int) -> None:
    """Note a call that has failed. Of too many, the innermost and the outermost are kept."""
    world = as_world(w)
    world.call_count = min(world.call_count + 1, MAX_CALLS)
    world.calls[world.call_count - 1] = site


@rare
def _poll(w: int, site: int) -> None:
    try:
        ask_python(w, POLL, 0, 0)
    except Fault:
        if site != NO_SITE:
            unwind(w, site)
        raise


@inline
def charge(w: int, ticks: int) -> None:
    """Count work done in the middle of something that must not be cut short."""
    as_world(w).ticks -= ticks


@inline
def spend(w: int, ticks: int, site: int) -> None:
    """Count work done, and now and then let Python handle signals."""
    world = as_world(w)
    world.ticks -= ticks
    if world.ticks < 0:
        _poll(w, site)
