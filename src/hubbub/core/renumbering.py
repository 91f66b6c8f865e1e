"""Gives the latest newborns other ids, in all that the Python engine keeps by id."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from hubbub.core.agent import Agent
from hubbub.core.identity import id_of
from hubbub.core.roster import ListRoster
from hubbub.core.store import ALL_IDS

if TYPE_CHECKING:
    from hubbub.core.agentset import AgentSet
    from hubbub.core.python_store import PythonStore

MOST_LISTED_GAPS = 1024  # with more, rosters catch up by going through their members


def renumber(store: "PythonStore", ids: dict[Agent, int], sets: "list[AgentSet]") -> None:
    """`ids` has everyone from some id on, in order. `sets` were made since the first was born."""
    first = next(iter(ids))._id
    rosters = [store.everyone, *cast(Iterable[ListRoster], store.rosters.values())]
    for roster in rosters:
        roster.refresh()
    chosen = [(each, each._members()) for each in sets if each._high > first]
    places = [
        (index, agent, pos)
        for agent in ids
        for index, pos in [(agent._home, agent._pos), *(agent._elsewhere or {}).items()]
        if index and pos is not None
    ]
    for index, agent, _ in places:
        index.discard_all([agent])
    store.engine.names.take_back(ids, first)

    for agent, id in ids.items():
        agent._id = id
        if agent._name is not None:
            store.engine.names.give(agent._name, id)
    # An id that nobody got counts as a death. No older roster has a newborn to strike out.
    gaps = max(ids.values()) + 1 - store.next_id
    store.next_id += gaps
    store.deaths += gaps
    if gaps > MOST_LISTED_GAPS:
        store.departed.clear()
    else:
        store.departed += [-1] * gaps

    for roster in rosters:
        roster.sort_from(first)
    for each, members in chosen:
        each._roster = store.fixed_roster(sorted(members, key=id_of))
        each._base, each._low, each._high = None, 0, ALL_IDS
    for index, agent, pos in places:
        index.put(agent, pos)
    if places:
        store.engine.forget_empties()
