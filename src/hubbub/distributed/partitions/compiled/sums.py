"""Aggregates over all partitions, with the bits that one process would get."""

import numpy as np

from hubbub.core.agentset import total_of
from hubbub.core.store import Ids
from hubbub.distributed.partitions.compiled.protocol import Array
from hubbub.distributed.peers import Peers


def aggregate(peers: Peers, ids: Ids, values: Array, how: str) -> object:
    """The last partition has the result. It is None if that depends on how NumPy goes about it."""
    if how == "sum":
        return (
            _in_order(peers, ids, values)
            if values.dtype.kind == "f"
            else sum(peers.all_gather(total_of(values)))
        )
    choose = np.minimum if how == "min" else np.maximum
    has_minus_zero = values.dtype.kind == "f" and bool(np.signbit(values[values == 0]).any())
    own = choose.reduce(values, keepdims=True) if len(values) else values
    extremes, doubts = zip(*peers.all_gather((own, has_minus_zero)), strict=True)
    found = choose.reduce(np.concatenate(extremes)).item()
    return None if any(doubts) and found == 0 else found


def _in_order(peers: Peers, ids: Ids, values: Array) -> float:
    """Floats are added in order of id. So each partition takes a range of ids, and goes on from
    the total of the one before."""
    ends = [id for each in peers.all_gather([*ids[:1], *ids[-1:]]) for id in each]
    bounds = np.linspace(min(ends), max(ends) + 1, peers.count + 1).astype(np.int64)
    cuts, me = ids.searchsorted(bounds), peers.number
    width = np.int32 if bounds[-1] - bounds[0] < 2**31 else np.int64
    shares = [
        (np.subtract(ids[start:stop], low, dtype=np.int64).astype(width), values[start:stop])
        for low, start, stop in zip(bounds, cuts, cuts[1:], strict=False)
    ]
    shares, span = peers.exchange(shares), bounds[me + 1] - bounds[me]
    if span <= 8 * sum(len(some) for some, _ in shares):
        line = np.zeros(span + 1)  # adding a zero for an id that is nobody's changes nothing
        for places, some in shares:
            line[1:][places] = some
    else:
        places, some = map(np.concatenate, zip(*shares, strict=True))
        line = np.append(0.0, some[np.argsort(places)])
    line[0] = peers.receive(me - 1) if me else 0.0
    total = float(np.add.accumulate(line, out=line)[-1]) + 0.0
    if me + 1 < peers.count:
        peers.send(me + 1, total)
    return total
