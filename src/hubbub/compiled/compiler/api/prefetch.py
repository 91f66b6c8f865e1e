"""Fetches into the cache what later turns will need. A wrong guess costs only time."""

from typing import Any

from hubbub.compiled.compiler.lowering.builder import Block
from hubbub.compiled.compiler.lowering.program import Program

MANY_AGENTS = 10_000  # the rows of fewer stay in the cache
LOOK_AHEAD = 12  # turns
MOST_COLUMNS = 8


def prefetching(program: Program, accesses: list[tuple[Any, ...]], place: str) -> Block:
    """What goes before a turn with these `Builder.accesses`, at `place` in the order."""
    columns = [
        (program.link(*key), 1 if key[0] == "column" and key[2].parts[key[3]] == "?" else 8)
        for key in dict.fromkeys(accesses)
        if key[0] in ("column", "axis")
    ][:MOST_COLUMNS]
    own = [
        ("as_world(w).streams", 16),
        ("address_of_refs(w)", "8 * (as_world(w).deaths > 0)"),
        *columns,
    ]
    lines: list[str | Block] = [f"row = load(order, {place} + {2 * LOOK_AHEAD}) & SLOT_MASK"]
    lines += [f"prefetch({column} + {width} * row)" for column, width in own]
    # If a turn's first draw picks an agent, then the stream, fetched earlier, tells whom.
    match [each for each in accesses if each[0] in ("draw", "pick")]:
        case [("draw",), ("pick", roster), *_] if not roster.isidentifier():  # not the turn's own
            lines.append(f"row = foresee_pick(w, {roster}, load(order, {place} + {LOOK_AHEAD}))")
            lines += [f"prefetch({column} + {width} * row)" for column, width in columns]
    return Block(f"if count > {MANY_AGENTS} and {place} + {2 * LOOK_AHEAD} < count:", lines)
