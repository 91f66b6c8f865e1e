"""In the driver: agents on the Python engine as parcels, and back."""

from collections import deque
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent
from hubbub.core.columns import Column, Packed
from hubbub.core.fields import Field, schema_of
from hubbub.core.identity import drawn_state, id_of
from hubbub.core.positions import first_position, set_home
from hubbub.core.protocols import index_of
from hubbub.core.python_store import PythonStore
from hubbub.core.types import Misfit, Ref, leaves
from hubbub.distributed.partitions.compiled.protocol import Group, Parcel, Unset
from hubbub.distributed.partitions.stubs import fill
from hubbub.space.interface import numbering, position_of
from hubbub.space.network import Network

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.store import RemoteStore

# `References` for packing a value only to see whether it fits.
DRY_RUN: Any = SimpleNamespace(encode=bool, intern=bool, held=deque(maxlen=0))


def check_fit(field: Field, is_column: bool, values: Any) -> None:
    """Raise here what a partition would, as an error there loses the agents."""
    if field.type.parts and not isinstance(values, Packed):
        for value in values if is_column else [values]:
            try:
                field.type.pack(value, DRY_RUN)
            except Misfit:
                raise field.misfit(value, field.owner) from None


def pack(store: "RemoteStore", agents: list[Agent]) -> list[bytes]:
    """A parcel for each partition."""
    owners, positions = store.ids(agents) % store.partitions, list(map(first_position, agents))
    if placed := [place for place, pos in enumerate(positions) if pos is not None]:
        regions, space = store.cut(), store.engine.spaces[0]
        owners[placed] = regions.owners(regions.keys(space, [positions[at] for at in placed]))
    shares = [
        [agents[at] for at in np.flatnonzero(owners == n).tolist()] for n in range(store.partitions)
    ]
    parcels = [
        Parcel([_group(store, *each) for each in store.by_class(it).items()]) for it in shares
    ]
    try:
        return list(map(store.wire.dumps, parcels))
    except Exception:
        for agent in agents:
            store.wire.checked(own_attributes(agent), agent.name)
        raise


def _group(store: "RemoteStore", cls: type[Agent], agents: list[Agent]) -> Group:
    states, parts = list(map(own_attributes, agents)), {}
    for field in schema_of(cls).packed:
        column = Column(field.type)
        PythonStore.read(store, agents, field, column)
        if column.objects is None and not any(isinstance(it, Ref) for it in leaves(field.type)):
            parts[field.name] = column.parts()
        else:
            check_fit(field, True, [it[field.name] for it in states if field.name in it])
    names = dict.fromkeys(name for state in states for name in state if name not in parts)
    values = {name: [state.get(name, Unset) for state in states] for name in names}
    positions = list(map(first_position, agents))
    spots = [pos for pos in positions if pos is not None]
    if spots and isinstance(space := store.engine.spaces[0], Network):
        spots = [(number, 0) for number in map(numbering(space), spots)]
    has_drawn = any(drawn_state(agent) is not None for agent in agents)
    streams = PythonStore.stream_states(store, agents) if has_drawn else None
    are_placed = np.array([pos is not None for pos in positions])
    return Group(cls, store.ids(agents), None, streams, are_placed, np.array(spots), parts, values)


def unpack(store: "RemoteStore", parcel: Parcel) -> None:
    """Into `held`."""
    mentioned = {}
    if parcel.mentions:
        classes, *columns = parcel.mentions
        for id, kind, is_removed in zip(*(each.tolist() for each in columns), strict=True):
            mentioned[id] = store.object_for(id, classes[kind], is_removed)
    for group in parcel.groups:
        agents = [store.object_for(id, group.cls, False) for id in group.ids.tolist()]
        for place, agent in enumerate(agents):
            fill(
                agent,
                {name: it[place] for name, it in group.values.items() if it[place] is not Unset},
            )
            store.held[id_of(agent)] = agent
        for name, parts in group.parts.items():
            field = schema_of(group.cls).fields[name]
            PythonStore.restore(store, agents, field, parts, mentioned.__getitem__)
        assert group.streams is not None
        PythonStore.restore_streams(store, agents, group.streams)
        for place, spot in zip(
            np.flatnonzero(group.are_placed).tolist(), group.spots.tolist(), strict=True
        ):
            space = store.engine.spaces[0]
            pos = position_of(space, spot[0]) if isinstance(space, Network) else tuple(spot)
            if store.is_split:
                set_home(agents[place], index_of(space), pos)
            else:
                index_of(space).put(agents[place], pos)
