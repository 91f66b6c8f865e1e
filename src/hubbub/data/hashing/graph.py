"""Hashes objects by what they hold, with no recursion.

An object's hash comes from those of its items. So it depends neither on addresses, nor on the
order of a set, nor on whether equal objects are shared. Objects that lead to each other, a strongly
connected component, are hashed together.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from hubbub.core.reflection import SCALARS
from hubbub.data.hashing.flat import LONG, scalar


class Parts(NamedTuple):
    """What an object holds."""

    tag: str
    items: Iterable[object]
    is_ordered: bool = True
    can_change: bool = True  # if not, a checkpoint may make two of one


@dataclass(slots=True)
class _Node:
    """An object that has no hash yet."""

    key: int
    parts: Parts
    unread: Iterator[object]
    place: int  # among such nodes
    lowest: int  # the first of them that it leads to
    found: list[bytes | int] = field(default_factory=list)  # for each item, its hash or its place

    def hash(self, names: dict[int, bytes], salt: bytes = b"") -> bytes:
        items: list[Any] = self.found
        if names:
            items = [names[each] if type(each) is int else each for each in items]
        ordered = items if self.parts.is_ordered else sorted(items)
        return _hash(b"".join([salt, scalar(self.parts.tag), *ordered]))


class Graph:
    """`read` gives the parts of an object, or bytes that stand for it. `spell` does a scalar."""

    def __init__(
        self, read: Callable[[object], Parts | bytes], spell: Callable[[object], bytes]
    ) -> None:
        self._read, self._spell = read, spell
        self._known: dict[int, bytes | int] = {}  # by identity, a hash or a node's place
        self._held: list[object] = []  # so that no identity is used again

    def hashes(self, values: Iterable[object]) -> list[bytes]:
        """For each value, bytes that are equal when the values are. This is Tarjan's search."""
        known, spell, nodes = self._known, self._spell, list[_Node]()
        path = [top := _Node(0, Parts("", ()), iter(values), -1, -1)]
        while True:
            node = path[-1]
            for item in node.unread:
                if (key := id(item)) not in known:
                    parts: Parts | bytes
                    if type(item) not in SCALARS:
                        parts = item if type(item) is Parts else self._read(item)
                    elif len(parts := spell(item)) < LONG:
                        node.found.append(parts)
                        continue
                    self._held.append(item)
                    if isinstance(parts, Parts):
                        known[key] = place = len(nodes)
                        nodes.append(_Node(key, parts, iter(parts.items), place, place))
                        path.append(nodes[-1])
                        break
                    # Short ones stay as they are, so that a NumPy number equals a plain one.
                    known[key] = parts if len(parts) < LONG else _hash(parts)
                node.found.append(found := known[key])
                if isinstance(found, int):
                    node.lowest = min(node.lowest, found)
            else:
                if path.pop() is top:
                    return top.found  # type: ignore[return-value]
                if node.lowest < node.place:
                    path[-1].lowest = min(path[-1].lowest, node.lowest)
                elif int in map(type, node.found):
                    component = {each.place: each for each in nodes[node.place :]}
                    known |= {nodes[at].key: name for at, name in _of_component(component).items()}
                    del nodes[node.place :]
                else:
                    known[nodes.pop().key] = node.hash({})
                path[-1].found.append(known[node.key])


def _of_component(nodes: dict[int, _Node]) -> dict[int, bytes]:
    """A hash for each node, which covers them all."""
    colours = _colours(nodes)
    counted = [node.hash(colours, colours[at]) for at, node in nodes.items()]
    weighty = [each for each, n in zip(counted, nodes.values(), strict=True) if n.parts.can_change]
    whole = _hash(b"".join(sorted([*set(counted), *weighty])))
    names = {at: _hash(colour + whole) for at, colour in colours.items()}
    # A tuple must have the hash that a copy of it outside the component would get.
    fixed = {at: node for at, node in nodes.items() if not node.parts.can_change}
    below = {at: fixed.keys() & node.found for at, node in fixed.items()}
    with suppress(CycleError):
        for at in TopologicalSorter(below).static_order():
            names[at] = nodes[at].hash(names)
    return names


def _colours(nodes: dict[int, _Node]) -> dict[int, bytes]:
    """Colour refinement: two nodes end with one colour only if nothing tells them apart.

    The largest part of a class that splits keeps its colour, and only those nodes are looked at
    again whose items have changed theirs. Otherwise a long ring would take quadratic time.
    """
    holders = defaultdict(list)
    for at, node in nodes.items():
        for item in filter(nodes.__contains__, node.found):
            holders[item].append(at)
    colours, sizes, stale = dict.fromkeys(nodes, b"?"), {b"?": len(nodes)}, set(nodes)
    while stale:
        classes: dict[bytes, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
        for at in stale:
            if sizes[colour := colours[at]] > 1:
                classes[colour][nodes[at].hash(colours, colour)].append(at)
        stale = set()
        for colour, split in classes.items():
            if sum(map(len, split.values())) == sizes[colour]:
                weights = ((sum(nodes[at].parts.can_change for at in split[n]), n) for n in split)
                del split[max(weights)[1]]
            for new, members in split.items():
                sizes[new] = len(members)
                sizes[colour] -= len(members)
                for at in members:
                    colours[at] = new
                    stale.update(holders[at])
    return colours


def _hash(content: bytes) -> bytes:
    return b"#" + hashlib.blake2b(content, digest_size=16).digest()
