"""The end of an activation on the Python engine. compiled/commit.py is its twin."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.core.names import canonical
from hubbub.simultaneous import guards, rules
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.simultaneous.engine import SimultaneousEngine

Claim = tuple[Agent[Any], Any, int, int]  # who, where, in whose turn, and which of its births


def check(engine: "SimultaneousEngine", turns: list[Turn]) -> None:
    """Raise if two turns clash."""
    engine.memory.check(turns)
    writes = [
        (turn.agent._id, cell, write.is_add)
        for turn in turns
        for write in turn.layers
        for cell in write.cells
    ]
    if writes:
        ids, cells, is_add = np.array(writes, np.int64).T
        rules.check_layer_writes(engine, ids, cells, is_add != 0)
    names: set[str] = set()
    for name in (canonical(name) for turn in turns for name in turn.newborns.values() if name):
        if name in names:
            raise InputError(f"Two newborns are named {name!r}. Choose a name for each.")
        names.add(name)


def abandon(engine: "SimultaneousEngine", turns: list[Turn]) -> None:
    engine.forget_empties()
    for turn in turns:
        turn.is_over = True
        turn.fields.clear()
        engine.bus._held.pop(turn.agent, None)  # its mail is still in its inbox
        for newborn in turn.newborns:
            del newborn._id, newborn.model, newborn._name
        turn.newborns.clear()


def apply(engine: "SimultaneousEngine", turns: list[Turn], read_mail: bool) -> None:
    id_limit, bus, memory = engine.next_id, engine.bus, engine.memory
    engine.forget_empties()
    claims = claims_of(turns)
    unborn = draw_lots(engine, claims)
    unborn.update(each for turn in turns for each in turn.leaving if each is not turn.agent)
    admit(engine, turns, unborn)
    for turn in turns:
        guards.keep_fields(turn.agent, turn.fields)
        turn.fields.clear()
        memory.apply(turn)
        obey(engine, turn)
    for space, winners in claims.items():
        for agent, pos, _, _ in sorted(winners, key=lambda claim: claim[0]._id):
            if agent not in unborn:
                space._index.put(agent, pos)
    bury(engine, turns, unborn)
    if bus._in_use:
        readers = [turn.agent for turn in turns if read_mail and turn.agent in bus._inboxes]
        bus._commit(turns, id_limit, readers)
    finish(engine, turns)


def obey(engine: "SimultaneousEngine", turn: Turn) -> None:
    if turn.stops:
        engine.model.stop()
    if turn.pauses is not None:
        engine.bus._set_paused(turn.pauses)


def admit(engine: "SimultaneousEngine", turns: list[Turn], unborn: set[Agent[Any]]) -> None:
    newborns = [entry for turn in turns for entry in turn.newborns.items()]
    # The unborn come last and go at once. They too get ids, as fields and mail may refer to them.
    for newborn, name in sorted(newborns, key=lambda entry: entry[0] in unborn):
        del newborn._id, newborn._name
        engine.add(newborn, None if newborn in unborn else name)


def bury(engine: "SimultaneousEngine", turns: list[Turn], unborn: set[Agent[Any]]) -> None:
    leaving = {turn.agent for turn in turns if turn.agent in turn.leaving}
    for agent in sorted(leaving | unborn, key=lambda agent: agent._id):
        engine.remove(agent)


def finish(engine: "SimultaneousEngine", turns: list[Turn]) -> None:
    """What can still fail comes last, so that both engines have got equally far if it does."""
    try:
        for turn in turns:
            for write in turn.layers:
                write.apply()
    finally:
        _run_errands(engine, turns)


def _run_errands(engine: "SimultaneousEngine", turns: list[Turn]) -> None:
    try:
        for turn in turns:
            engine.actor = turn.agent
            for errand in turn.errands:
                errand()
    except Exception as error:
        engine.blame(error, turn.agent.name, turn.hook or "a handler")
        raise
    finally:
        engine.actor = None


def claims_of(turns: list[Turn]) -> dict[Any, list[Claim]]:
    claims: dict[Any, list[Claim]] = {}
    for turn in turns:
        births = {newborn: nth for nth, newborn in enumerate(turn.newborns, 1)}
        for (space, agent), pos in turn.moves.items():
            if agent not in turn.leaving:
                claim = agent, pos, turn.agent._id, births.get(agent, 0)
                claims.setdefault(space, []).append(claim)
    return claims


def draw_lots(engine: "SimultaneousEngine", claims: dict[Any, list[Claim]]) -> set[Agent[Any]]:
    """Strike out the claims that lose, and return the newborns among their makers."""
    unborn = set()
    for space, made in claims.items():
        if space._capacity and made:
            rows = [(space._number(pos), space._room(pos), id, nth) for _, pos, id, nth in made]
            lost = set(engine.lottery.losers(*np.array(rows, np.int64).T).tolist())
            unborn |= {made[place][0] for place in lost if made[place][3]}
            made[:] = [claim for place, claim in enumerate(made) if place not in lost]
    return unborn
