"""The end of an activation on the Python engine. compiled/commit.py is its twin."""

from typing import TYPE_CHECKING

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.core.identity import disown, id_of
from hubbub.core.names import canonical
from hubbub.core.protocols import index_of
from hubbub.simultaneous import guards, rules
from hubbub.simultaneous.turn import Turn
from hubbub.space.base import Space
from hubbub.space.interface import capacity_of, numbering, room_at

if TYPE_CHECKING:
    from hubbub.simultaneous.schedule import SimultaneousSchedule

Claim = tuple[Agent, object, int, int]  # who, where, in whose turn, and which of its births
Claims = dict[Space[object], list[Claim]]


def check(schedule: "SimultaneousSchedule", turns: list[Turn]) -> None:
    """Raise if two turns clash."""
    schedule.memory.check(turns)
    writes = [
        (id_of(turn.agent), cell, write.is_add)
        for turn in turns
        for write in turn.layers
        for cell in write.cells
    ]
    if writes:
        ids, cells, is_add = np.array(writes, np.int64).T
        rules.check_layer_writes(schedule.engine, ids, cells, is_add != 0)
    names: set[str] = set()
    for name in (canonical(name) for turn in turns for name in turn.newborns.values() if name):
        if name in names:
            raise InputError(f"Two newborns are named {name!r}. Choose a name for each.")
        names.add(name)


def abandon(schedule: "SimultaneousSchedule", turns: list[Turn]) -> None:
    schedule.engine.forget_empties()
    for turn in turns:
        turn.is_over = True
        turn.fields.clear()
        schedule.queue.held.pop(turn.agent, None)  # its mail is still in its inbox
        for newborn in turn.newborns:
            disown(newborn)
        turn.newborns.clear()


def apply(schedule: "SimultaneousSchedule", turns: list[Turn], read_mail: bool) -> None:
    id_limit, queue, memory = schedule.store.next_id, schedule.queue, schedule.memory
    schedule.engine.forget_empties()
    claims = claims_of(turns)
    unborn = draw_lots(schedule, claims)
    unborn.update(each for turn in turns for each in turn.leaving if each is not turn.agent)
    admit(schedule, turns, unborn)
    for turn in turns:
        guards.keep_fields(turn.agent, turn.fields)
        turn.fields.clear()
        memory.apply(turn)
        obey(schedule, turn)
    for space, winners in claims.items():
        for agent, pos, _, _ in sorted(winners, key=lambda claim: id_of(claim[0])):
            if agent not in unborn:
                index_of(space).put(agent, pos)
    remove_leavers(schedule, turns, unborn)
    if queue.in_use:
        readers = [turn.agent for turn in turns if read_mail and turn.agent in queue.inboxes]
        queue.commit(turns, id_limit, readers)
    finish(schedule, turns)


def obey(schedule: "SimultaneousSchedule", turn: Turn) -> None:
    if turn.stops:
        schedule.stop()
    if turn.pauses is not None:
        schedule.set_paused(turn.pauses)


def admit(schedule: "SimultaneousSchedule", turns: list[Turn], unborn: set[Agent]) -> None:
    newborns = [entry for turn in turns for entry in turn.newborns.items()]
    # The unborn come last and go at once. They too get ids, as fields and mail may refer to them.
    for newborn, name in sorted(newborns, key=lambda entry: entry[0] in unborn):
        disown(newborn)
        schedule.store.add(newborn, None if newborn in unborn else name)


def remove_leavers(schedule: "SimultaneousSchedule", turns: list[Turn], unborn: set[Agent]) -> None:
    leaving = {turn.agent for turn in turns if turn.agent in turn.leaving}
    for agent in sorted(leaving | unborn, key=id_of):
        schedule.store.remove(agent)


def finish(schedule: "SimultaneousSchedule", turns: list[Turn]) -> None:
    """What can still fail comes last, so that both engines have got equally far if it does."""
    try:
        for turn in turns:
            for write in turn.layers:
                write.apply()
    finally:
        _run_actions(schedule, turns)


def _run_actions(schedule: "SimultaneousSchedule", turns: list[Turn]) -> None:
    try:
        for turn in turns:
            schedule.engine.actor = turn.agent
            for action in turn.actions:
                action()
    except Exception as error:
        schedule.engine.blame(error, turn.agent.name, turn.hook or "a handler")
        raise
    finally:
        schedule.engine.actor = None


def claims_of(turns: list[Turn]) -> Claims:
    claims: Claims = {}
    for turn in turns:
        births = {newborn: nth for nth, newborn in enumerate(turn.newborns, 1)}
        for (space, agent), pos in turn.moves.items():
            if agent not in turn.leaving:
                claim = agent, pos, id_of(turn.agent), births.get(agent, 0)
                claims.setdefault(space, []).append(claim)
    return claims


def draw_lots(schedule: "SimultaneousSchedule", claims: Claims) -> set[Agent]:
    """Strike out the claims that lose, and return the newborns among their makers."""
    unborn = set()
    for space, made in claims.items():
        if capacity_of(space) and made:
            rows = [
                (numbering(space)(pos), room_at(space, pos), id, nth) for _, pos, id, nth in made
            ]
            lost = set(schedule.lottery.losers(*np.array(rows, np.int64).T).tolist())
            unborn |= {made[place][0] for place in lost if made[place][3]}
            made[:] = [claim for place, claim in enumerate(made) if place not in lost]
    return unborn
