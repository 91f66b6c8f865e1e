"""A network's nodes and edges, in the arrays of space/adjacency.py and space/labels.py.

Its agents are indexed as on a grid of height 1, with the node's number for x.
"""

from hubbub.compiled.native.grid import grid_agents_in
from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    draw_below,
    load,
    mix,
    store,
    view_of,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import Floats, GridData, Int32s, Words, structure
from hubbub.compiled.native.lists import PLAIN, allocate, append, new_list, sort_refs
from hubbub.compiled.native.requests import charge
from hubbub.space.adjacency import ANYTHING, STRUCTURE


@structure
class NetworkData(GridData):
    directed: int
    starts: Words
    degrees: Words
    rooms: Words
    targets: Int32s
    weights: Floats
    used: Words  # one word
    edits: Words  # two
    places: int  # the length of `targets`
    label_words: int
    labels: Words  # by number
    order: Words  # the numbers, sorted by label
    texts: int  # the length of `respelled`
    respelled: Words  # by text: the node that it spells in another Unicode form, or -1


as_network = view_of(NetworkData)
_WEIGHTS = NetworkData.weights.offset // 8


@inline
def weights_of(network: int) -> int:
    """Their address."""
    return load(network, _WEIGHTS)


# Labels.


@kernel
def network_search(network: int, label: int) -> int:
    """The number of the node whose label is at an address, or -1."""
    it = as_network(network)
    low, high, words = 0, it.width, it.label_words
    while low < high:
        middle = (low + high) >> 1
        node, word = it.order[middle], 0
        while word < words and it.labels[node * words + word] == load(label, word):
            word += 1
        if word == words:
            return int(node)
        if it.labels[node * words + word] < load(label, word):
            low = middle + 1
        else:
            high = middle
    return -1


@inline
def network_number(w: int, network: int, label: int) -> int:
    """The same for a label of one word."""
    it = as_network(network)
    guess = label - it.labels[0]
    if guess >= 0 and guess < it.width and it.labels[guess] == label:
        return int(guess)
    if label >= 0 and label < it.texts and it.respelled[label] >= 0:
        return int(it.respelled[label])
    spare = allocate(w, 1)
    store(spare, 0, label)
    as_world(w).top = spare
    return network_search(network, spare)


# Edges.


@inline
def network_find(network: int, a: int, b: int) -> tuple[bool, int]:
    it = as_network(network)
    low = it.starts[a]
    high = end = low + it.degrees[a]
    while low < high:
        middle = (low + high) >> 1
        if it.targets[middle] < b:
            low = middle + 1
        else:
            high = middle
    return low < end and it.targets[low] == b, low


@inline
def network_needs(network: int, a: int, b: int) -> int:
    """How many places to reserve before connecting two nodes; 0 if there are enough."""
    it = as_network(network)
    most = 2 * (it.degrees[a] + it.degrees[b]) + 4
    return most if it.used[0] + most > it.places else 0


@kernel
def _write(network: int, a: int, b: int, weight: float) -> None:
    it = as_network(network)
    exists, place = network_find(network, a, b)
    if not exists:
        start, degree = it.starts[a], it.degrees[a]
        if degree == it.rooms[a]:
            room, new = 2 * degree + 2, it.used[0]
            for each in range(degree):
                it.targets[new + each] = it.targets[start + each]
                it.weights[new + each] = it.weights[start + each]
            it.starts[a], it.rooms[a], it.used[0] = new, room, new + room
            start, place = new, place - start + new
        for each in range(start + degree, place, -1):
            it.targets[each], it.weights[each] = it.targets[each - 1], it.weights[each - 1]
        it.targets[place] = b
        it.degrees[a] = degree + 1
        it.edits[STRUCTURE] += 1
    it.weights[place] = weight
    it.edits[ANYTHING] += 1


@kernel
def _erase(network: int, a: int, b: int) -> None:
    it = as_network(network)
    exists, place = network_find(network, a, b)
    if exists:
        it.degrees[a] -= 1
        it.edits[STRUCTURE] += 1
        for each in range(place, it.starts[a] + it.degrees[a]):
            it.targets[each], it.weights[each] = it.targets[each + 1], it.weights[each + 1]


@inline
def network_connect(network: int, a: int, b: int, weight: float) -> None:
    """Only for when `network_needs` is 0."""
    _write(network, a, b, weight)
    if not as_network(network).directed:
        _write(network, b, a, weight)


@inline
def network_disconnect(network: int, a: int, b: int) -> None:
    _erase(network, a, b)
    if not as_network(network).directed:
        _erase(network, b, a)


# Searches. They mark nodes in a hash table of their own, so that many can run at once.


@inline
def _mark(table: int, size: int, node: int) -> bool:
    """Put a node in the table, and say whether it is new there."""
    place = mix(0, node) & (size - 1)
    while load(table, place) >= 0:
        if load(table, place) == node:
            return False
        place = (place + 1) & (size - 1)
    store(table, place, node)
    return True


@kernel
def _table_of(w: int, nodes: int, size: int) -> int:
    table = allocate(w, size)
    for place in range(size):
        store(table, place, -1)
    for place in range(as_vector(nodes).length):
        _mark(table, size, load(data_of(nodes), place))
    return table


@kernel
def _spread(w: int, network: int, start: int, radius: int, goal: int) -> tuple[int, int]:
    """A list of the nodes within `radius`, and -1; or, once it meets `goal`, the hops to it."""
    it, size = as_network(network), 128
    nodes = new_list(w, size, PLAIN)
    store(append(w, nodes, 1), 0, start)
    table, done, hops = _table_of(w, nodes, size), 0, 0
    while hops < radius and done < as_vector(nodes).length:
        ring_end, hops = as_vector(nodes).length, hops + 1
        for place in range(done, ring_end):
            near = load(data_of(nodes), place)
            charge(w, it.degrees[near])
            for edge in range(it.starts[near], it.starts[near] + it.degrees[near]):
                far = it.targets[edge]
                if far == goal:
                    return nodes, hops
                if _mark(table, size, far):
                    store(append(w, nodes, 1), 0, far)
                    if 2 * as_vector(nodes).length > size:
                        size *= 4
                        table = _table_of(w, nodes, size)
        done = ring_end
        if goal < 0:
            sort_refs(w, data_of(nodes) + 8 * done, as_vector(nodes).length - done)
    return nodes, -1


@kernel
def _around(w: int, network: int, node: int, radius: int) -> int:
    if radius != 1:
        return _spread(w, network, node, radius, -1)[0]
    it = as_network(network)
    nodes = new_list(w, it.degrees[node] + 1, PLAIN)
    out, count = data_of(nodes), 1
    store(out, 0, node)
    for edge in range(it.starts[node], it.starts[node] + it.degrees[node]):
        store(out, count, it.targets[edge])
        count += it.targets[edge] != node
    as_vector(nodes).length = count
    return nodes


@inline
def network_agents_near(
    w: int, network: int, node: int, radius: int, least: int, skip: int, accepts: int
) -> int:
    """`least` is 1 to leave out the node itself, which comes first, or 0."""
    nodes = _around(w, network, node, radius)
    first, count = data_of(nodes) + 8 * least, as_vector(nodes).length - least
    return grid_agents_in(w, network, first, count, skip, accepts)


@kernel
def network_nodes(w: int, network: int) -> int:
    """A list of labels."""
    it = as_network(network)
    words = it.width * it.label_words
    labels = new_list(w, words, PLAIN)
    out = data_of(labels)
    for word in range(words):
        store(out, word, it.labels[word])
    as_vector(labels).length = it.width
    return labels


@inline
def network_adjacent(w: int, network: int, node: int, radius: int, least: int) -> int:
    return network_labels(w, network, _around(w, network, node, radius), least)


@kernel
def network_labels(w: int, network: int, nodes: int, least: int) -> int:
    """A list of them, from one of numbers, less the first `least`."""
    it = as_network(network)
    count, words = as_vector(nodes).length - least, it.label_words
    labels = new_list(w, count * words, PLAIN)
    for place in range(count):
        other = load(data_of(nodes), place + least)
        for word in range(words):
            store(data_of(labels), place * words + word, it.labels[other * words + word])
    as_vector(labels).length = count
    return labels


@kernel
def network_random_adjacent(w: int, network: int, node: int) -> int:
    """A node's number, or -1."""
    it = as_network(network)
    has_loop, own = network_find(network, node, node)
    count = it.degrees[node] - has_loop
    if not count:
        return -1
    place = it.starts[node] + draw_below(w, count)
    return int(it.targets[place + (has_loop & (place >= own))])


@kernel
def network_distance(w: int, network: int, a: int, b: int) -> int:
    """The hops, or -1."""
    if a == b:
        return 0
    world = as_world(w)
    limit, top = world.limit, world.top
    hops = _spread(w, network, a, as_network(network).width, b)[1]
    if world.limit == limit:  # still the same block of scratch memory
        world.top = top
    return hops
