"""Fetches into the cache what later turns will need. A wrong guess costs only time."""

from typing import Any

from hubbub.compiled.compiler.lowering.builder import Block
from hubbub.compiled.compiler.lowering.program import Program
from hubbub.compiled.native.locality import BATCH, LEAD, MANY_PLACED

MANY_AGENTS = 5_000  # the rows of fewer stay in the cache
LOOK_AHEAD = 12  # turns
MOST_COLUMNS = 10

Accesses = list[tuple[Any, ...]]  # as in `Builder.accesses`


def prefetching(program: Program, accesses: Accesses, place: str) -> Block:
    """What goes before the turn at `place` in the order."""
    cells = [each[1:] for each in accesses if each[0] == "cells"]
    lead = (LEAD if program.defers else 2 * BATCH) if cells else 2 * LOOK_AHEAD
    own = _fetches(program, accesses, "own")
    # Turns that come in order of place find there the rows that were fetched for other turns.
    own += _fetches(program, accesses, "others") if cells and program.defers else []
    own.append("prefetch(address_of_refs(w) + 8 * (as_world(w).deaths > 0) * row)")
    if not cells or ("draw",) in accesses:
        own.append("prefetch(as_world(w).streams + 16 * row)")
    lines: list[str | Block] = [f"row = load(order, {place} + {lead}) & SLOT_MASK"]
    lines += dict.fromkeys(own)
    if ("birth",) in accesses:
        lines += ["row = foresee_row(w)", *dict.fromkeys(own)]
    # If a turn's first draw picks an agent, then the stream, fetched earlier, tells whom.
    match [each for each in accesses if each[0] in ("draw", "pick")]:
        case [("draw",), ("pick", roster), *_] if "(" in roster:  # not one of the turn's own
            lines.append(f"row = foresee_pick(w, {roster}, load(order, {place} + {LOOK_AHEAD}))")
            lines += _fetches(program, accesses, "others")
    if cells:
        lines.append(_surroundings(program, accesses, place, *cells[0]))
    return Block(f"if count > {MANY_AGENTS} and {place} + {lead} < count:", lines)


def _fetches(program: Program, accesses: Accesses, whose: str) -> list[str]:
    """A line for each thing that is used of the agent in `row`."""

    def address(what: str, *which: Any) -> str:
        if what == "kinds":
            return "address_of_kinds(w) + 2 * row"
        if what == "entry":
            return f"address_of_entry({program.link('space', *which)}, row)"
        _, kind, part = which
        return f"{program.link(what, *which)} + {1 if kind.parts[part] == '?' else 8} * row"

    keys = [each[1:] for each in dict.fromkeys(accesses) if each[0] == whose]
    return [f"prefetch({address(*key)})" for key in keys[:MOST_COLUMNS]]


def _surroundings(
    program: Program, accesses: Accesses, place: str, number: int, kernel: str
) -> Block:
    """For a batch of turns: the cells around them, and the agents and layers there."""
    space, turns = program.link("space", number), f"order + 8 * {place}"
    lines: list[str | Block] = [f"near = {kernel}(w, {space}, {turns})"]
    if fetches := _fetches(program, accesses, "others"):
        row = "row = load(data_of(near), each) & SLOT_MASK"
        lines.append(Block("for each in range(as_vector(near).length):", [row, *fetches]))
    if ("empty", number) in accesses:
        lines.append(f"fetch_empties(w, {space}, {turns})")
    layers = [each[1] for each in dict.fromkeys(accesses) if each[0] == "layer"]
    if kernel == "fetch_cells":
        lines += [f"fetch_layer({space}, {turns}, t + {8 * at})" for at in layers[:MOST_COLUMNS]]
    return Block(f"if {place} % {BATCH} == 0 and as_chains({space}).size > {MANY_PLACED}:", lines)
