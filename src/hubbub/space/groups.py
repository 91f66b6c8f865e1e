"""Makes the graph in which all agents who share a group are linked."""

from collections.abc import Iterable, Mapping
from itertools import compress, filterfalse

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agentset import AgentSet, group_key
from hubbub.core.errors import InputError
from hubbub.core.missing import (
    DOUBTFUL_TEXTS,
    MISSING_TEXTS,
    is_blank,
    marks_among,
    warn_of_no_data,
)
from hubbub.space.adjacency import ranges
from hubbub.space.graphs import Graph, agent_set, nodes_of
from hubbub.space.labels import WholeLabels
from hubbub.space.protocols import Ints

MAX_GROUP_EDGES = 50_000_000


def read_groups(agents: object, groupings: tuple[object, ...]) -> Graph:
    if not groupings:  # then the groups came first
        groups = _listed(agents)
        every = agents.values() if isinstance(agents, Mapping) else groups
        first = [agent for group in [*groups, *every] for agent in group][:1]
        agents, groupings = agent_set(first)._engine.model.agents, (groups,)
    agents = agent_set(agents)
    labels = WholeLabels(agents.column("id"))
    memberships = [
        _by_value(agents.column(each)) if isinstance(each, str) else _by_list(each, agents, labels)
        for each in groupings
    ]
    sizes = np.concatenate([each for _, each in memberships])
    if (total := int((sizes * (sizes - 1) // 2).sum())) > MAX_GROUP_EDGES:
        raise InputError(
            f"These groups, the largest of {sizes.max():,} agents, need {total:,} edges, and the "
            f"limit is {MAX_GROUP_EDGES:,}. Give agents that are in no group the value None. For "
            "a well-mixed crowd, draw contacts with agents.pick() instead of linking everyone."
        )
    members = np.concatenate([each for each, _ in memberships])
    following = np.arange(1, len(members) + 1)
    later = np.repeat(np.cumsum(sizes), sizes) - following  # members after each one in its group
    return Graph(labels, np.repeat(members, later), members[ranges(following, later)], None, agents)


def _by_value(values: NDArray[np.generic]) -> tuple[Ints, Ints]:
    """The nodes that are in a group, one group after the other, and the groups' sizes."""
    if values.dtype.kind in "OUmM" and values.ndim == 1:
        seen: dict[object, int] = {}
        try:
            numbered = [seen.setdefault(group_key(value), len(seen)) for value in values]
        except TypeError as error:
            raise InputError(
                f"A group's value must be hashable ({error}). For agents in several groups, "
                "name several fields or give the groups as lists of agents."
            ) from None
        groups = np.array(numbered, np.int64)
        groups[~np.array(_are_groups(seen), bool)[groups]] = -1
    else:
        warn_of_no_data(values, "The groups")
        axis = 0 if values.ndim > 1 else None
        groups = np.unique(values, return_inverse=True, axis=axis)[1].reshape(-1)
        if values.dtype.kind == "f" and values.ndim == 1:
            groups[np.isnan(values)] = -1
    nodes = np.flatnonzero(groups >= 0)
    return nodes[np.argsort(groups[nodes])], np.bincount(groups[nodes])


def _are_groups(values: Iterable[object]) -> list[bool]:
    """False for those that say that an agent's group is not known."""
    tuples = [each if isinstance(each, tuple) else (each,) for each in map(group_key, values)]
    texts = {item for each in tuples for item in each if isinstance(item, str)}
    texts = set(filterfalse(is_blank, texts)).difference(MISSING_TEXTS)
    doubtful = texts.intersection(DOUBTFUL_TEXTS)
    words = {*MISSING_TEXTS, *marks_among(doubtful, texts - doubtful, "The groups")}
    return [not any(is_blank(item) or item in words for item in each) for each in tuples]


def _by_list(groups: object, agents: AgentSet, labels: WholeLabels) -> tuple[Ints, Ints]:
    listed = _listed(groups)
    try:
        number = nodes_of((each for group in listed for each in group), agents, labels)
    except TypeError:
        raise InputError("A group lists agents, their names or their ids.") from None
    nodes = [{number[each] for each in group} for group in listed]
    members = [node for group in nodes for node in group]
    return np.array(members, np.int64), np.array(list(map(len, nodes)), np.int64)


def _listed(groups: object) -> list[list[object]]:
    if isinstance(groups, Mapping):
        groups = compress(groups.values(), _are_groups(groups))
    given = list(groups) if isinstance(groups, Iterable) else [None]
    listed = [each for each in given if isinstance(each, Iterable) and not isinstance(each, str)]
    if len(listed) < len(given):
        raise InputError(
            'Say how to group the agents: by fields, as in from_groups(people, "home", "work"), '
            "or with a list of groups, each a list of agents."
        )
    return [list(group) for group in listed]
