"""Vectors, and the lists that a turn makes in scratch memory."""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    draw_below,
    is_living,
    kind_at,
    load,
    load_bool,
    load_float64,
    mix,
    select,
    store,
    store_float64,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import GROW_SCRATCH, GROW_VECTOR, SORT
from hubbub.compiled.native.requests import ask_python, charge

HEADER_WORDS = 4
PLAIN = -1  # in `deaths`: a list that keeps removed agents


@inline
def reserve(w: int, vector: int, count: int) -> int:
    """Lengthen a Vector by `count` words, and return their address."""
    it = as_vector(vector)
    length = it.length
    if length + count > it.capacity:
        ask_python(w, GROW_VECTOR, vector, length + count)
    it.length = length + count
    return int(data_of(vector) + 8 * length)


@inline
def allocate(w: int, words: int) -> int:
    world = as_world(w)
    if words > (world.limit - world.top) >> 3:
        ask_python(w, GROW_SCRATCH, words, 0)
    address = world.top
    world.top = address + 8 * words
    charge(w, words >> 2)
    return address


@inline
def new_list(w: int, words: int, deaths: int) -> int:
    """An empty list with room for `words`. Its length counts items, its capacity words."""
    address = allocate(w, HEADER_WORDS + words)
    store(address, 0, address + 8 * HEADER_WORDS)
    it = as_vector(address)
    it.length, it.capacity, it.deaths = 0, words, deaths
    return address


# A loop can have a *mark*, which is two words: the mark of the loop around it, and the top that
# scratch memory goes back to after each round.


@inline
def new_mark(w: int) -> int:
    world, mark = as_world(w), allocate(w, 2)
    store(mark, 0, world.mark)
    store(mark, 1, world.top)
    world.mark = mark
    return mark


@inline
def back_to_mark(w: int, mark: int) -> None:
    world = as_world(w)
    if world.base <= load(mark, 1) <= world.top:  # unless that was in an outgrown block
        world.top = load(mark, 1)
    store(mark, 1, world.top)
    world.mark = mark


@inline
def keep_for(w: int, items: int) -> None:
    """All that is in scratch memory now has to last as long as a list, or with 0, as the turn."""
    world = as_world(w)
    mark, is_old = world.mark, not world.base <= items < world.limit
    while mark and (is_old or items < load(mark, 1) <= world.limit):
        store(mark, 1, world.top)
        mark = load(mark, 0)


@kernel
def enlarge(w: int, items: int, words: int) -> None:
    it, world, old = as_vector(items), as_world(w), data_of(items)
    capacity = 2 * words
    if old + 8 * it.capacity == world.top and old + 8 * capacity <= world.limit:
        world.top = old + 8 * capacity
    else:
        new = allocate(w, capacity)
        for word in unrolled(it.capacity):
            store(new, word, load(old, word))
        store(items, 0, new)
    it.capacity = capacity
    keep_for(w, items)


@inline
def append(w: int, items: int, width: int) -> int:
    """Add an item of `width` words to a list, and return its address."""
    it = as_vector(items)
    length = it.length
    if (length + 1) * width > it.capacity:
        enlarge(w, items, (length + 1) * width)
    it.length = length + 1
    return int(data_of(items) + 8 * length * width)


@inline
def release(w: int, items: int) -> None:
    """Give back a list that nothing refers to, if it is the last thing in scratch memory."""
    data, world = data_of(items), as_world(w)
    if data == items + 8 * HEADER_WORDS and data + 8 * as_vector(items).capacity == world.top:
        world.top = items


@kernel
def drop_removed(w: int, items: int) -> None:
    it = as_vector(items)
    old, count = data_of(items), 0
    new = allocate(w, it.length)  # a loop may be under way over the old words
    for place in range(it.length):
        ref = load(old, place)
        store(new, count, ref)
        count += is_living(w, ref)
    store(items, 0, new)
    it.capacity, it.length, it.deaths = it.length, count, as_world(w).deaths
    keep_for(w, items)


@inline
def next_living(w: int, items: int, place: int) -> int:
    while place < as_vector(items).length and not is_living(w, load(data_of(items), place)):
        place += 1
    return place


@inline
def prune(w: int, items: int) -> None:
    deaths = as_vector(items).deaths
    if deaths != as_world(w).deaths and deaths != PLAIN:
        drop_removed(w, items)


@inline
def keep_accepted(w: int, data: int, count: int, accepts: int) -> int:
    """Keep the references whose class has a 1 in the table `accepts`, and return how many."""
    if accepts == as_world(w).accepts_all:
        return count
    kept = 0
    for place in range(count):
        ref = load(data, place)
        store(data, kept, ref)
        kept += load_bool(accepts, kind_at(w, ref))
    return kept


@kernel
def _sort_many(w: int, data: int, count: int) -> None:
    world = as_world(w)
    spare = allocate(w, count)
    charge(w, 8 * count)
    # Counting the smaller ones has no branch to mispredict, and runs in vector registers.
    for start in range(0, count, 64):
        block, size = data + 8 * start, min(64, count - start)
        for place in range(size):
            ref, rank = load(block, place), 0
            for other in unrolled(size):
                rank += load(block, other) < ref
            store(spare, start + rank, ref)
    source, target, run = spare, data, 64
    while run < count:
        for start in range(0, count, 2 * run):
            middle, end = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for place in range(start, end):
                first = right == end or (left < middle and load(source, left) < load(source, right))
                store(target, place, load(source, select(first, left, right)))
                left += first
                right += not first
        source, target, run = target, source, 2 * run
    if source != data:
        for place in range(count):
            store(data, place, load(source, place))
    world.top = spare


@inline
def sort_refs(w: int, data: int, count: int) -> None:
    """Put different references in order of id."""
    if count == 2:
        first, second = load(data, 0), load(data, 1)
        store(data, 0, min(first, second))
        store(data, 1, max(first, second))
    elif count > 2:
        _sort_many(w, data, count)


@kernel
def shuffle(w: int, items: int, width: int) -> None:
    """`Stream.shuffle`."""
    data = data_of(items)
    charge(w, as_vector(items).length)
    for last in range(as_vector(items).length - 1, 0, -1):
        one, other = data + 8 * width * last, data + 8 * width * draw_below(w, last + 1)
        for word in range(width):
            held = load(one, word)
            store(one, word, load(other, word))
            store(other, word, held)


@kernel
def pythons_order(w: int, scores: int, width: int, reverse: bool) -> int:
    """A list of places as Python's own sort orders them, by the float that ends each score."""
    count = as_vector(scores).length
    order = new_list(w, count, PLAIN)
    as_vector(order).length = count
    for place in range(count):
        score = load_float64(data_of(scores), width * place + width - 1)
        store_float64(data_of(order), place, score)
    ask_python(w, SORT, order, int(reverse))
    return order


@inline
def _swapped(swaps: int, mask: int, place: int) -> int:
    """The address of what a place holds, in a hash table of (place + 1, holds)."""
    at = mix(0, place) & mask
    while load(swaps, 2 * at) and load(swaps, 2 * at) != place + 1:
        at = (at + 1) & mask
    if not load(swaps, 2 * at):
        store(swaps, 2 * at, place + 1)
        store(swaps, 2 * at + 1, place)
    return int(swaps + 16 * at + 8)


@kernel
def sample_places(w: int, count: int, wanted: int) -> int:
    """A list of the places that `Stream.sample` chooses."""
    chosen = new_list(w, min(wanted, 2**40), PLAIN)
    as_vector(chosen).length = wanted
    out, size, is_sparse = data_of(chosen), 4, count > 8 * wanted
    while size < 3 * wanted:
        size *= 2
    words = select(is_sparse, 2 * size, count)
    deck = allocate(w, words)
    for place in range(words):
        store(deck, place, select(is_sparse, 0, place))
    for first in range(wanted):
        other = first + draw_below(w, count - first)
        at_first, at_other = deck + 8 * first, deck + 8 * other
        if is_sparse:
            at_first, at_other = _swapped(deck, size - 1, first), _swapped(deck, size - 1, other)
        store(out, first, load(at_other, 0))
        store(at_other, 0, load(at_first, 0))
    as_world(w).top = deck
    return chosen
