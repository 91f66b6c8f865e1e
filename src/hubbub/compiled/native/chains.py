"""Linking agents into the chain of a cell or bin.

Row 0 takes the writes meant for None. Its `next` stays 0, so a walk can go on past a chain's end.
"""

from hubbub.compiled.native.intrinsics import (
    address_of_entry,
    as_chains,
    entry_of,
    is_living,
    load,
    select,
    store,
)
from hubbub.compiled.native.jit import inline
from hubbub.compiled.native.layout import SLOT_MASK


@inline
def is_placed(w: int, space: int, ref: int) -> bool:
    return bool(is_living(w, ref) & (entry_of(space, ref).before != 0))


@inline
def address_of_head(space: int, chain: int) -> int:
    return load(space, 1) + 8 * chain


@inline
def link(space: int, ref: int, chain: int) -> None:
    heads, own = as_chains(space).heads, entry_of(space, ref)
    following = heads[chain]
    other = entry_of(space, following)
    heads[chain] = ref
    own.next, own.before = following, -1 - chain
    other.before = ref & SLOT_MASK


@inline
def _skip_to(space: int, before: int, following: int) -> None:
    """By address, as a branch here could not be predicted."""
    in_heads, in_entries = address_of_head(space, -1 - before), address_of_entry(space, before)
    store(select(before < 0, in_heads, in_entries), 0, following)


@inline
def unlink(space: int, ref: int) -> None:
    own = entry_of(space, ref)
    following, before = own.next, own.before
    other = entry_of(space, following)
    _skip_to(space, before, following)
    other.before = before
    own.before = 0


@inline
def relink(space: int, ref: int, chain: int) -> None:
    """`link`, after `unlink` if it is in another chain. No load has to wait for a store."""
    heads, own = as_chains(space).heads, entry_of(space, ref)
    first, before = heads[chain], own.before
    following = select(before != 0, own.next, 0)
    new_second, old_follower = entry_of(space, first), entry_of(space, following)
    _skip_to(space, before, following)
    old_follower.before, new_second.before = before, ref & SLOT_MASK
    heads[chain], own.next, own.before = ref, first, -1 - chain
