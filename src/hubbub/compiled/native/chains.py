"""Linking agents into the chain of a cell or bin. Row 0 takes the writes meant for None."""

from hubbub.compiled.native.intrinsics import as_chains, is_living, load, select, store
from hubbub.compiled.native.jit import inline
from hubbub.compiled.native.layout import SLOT_MASK


@inline
def is_placed(w: int, space: int, ref: int) -> bool:
    return bool(is_living(w, ref) & (as_chains(space).links[2 * (ref & SLOT_MASK) + 1] != 0))


@inline
def link(space: int, ref: int, chain: int) -> None:
    it = as_chains(space)
    links, slot, following = it.links, ref & SLOT_MASK, it.heads[chain]
    it.heads[chain] = ref
    links[2 * slot], links[2 * slot + 1] = following, -1 - chain
    links[2 * (following & SLOT_MASK) + 1] = slot


@inline
def unlink(space: int, slot: int) -> None:
    links = as_chains(space).links
    following, before = links[2 * slot], links[2 * slot + 1]
    # By address, as a branch here could not be predicted.
    in_heads, in_links = load(space, 1) + 8 * (-1 - before), load(space, 0) + 16 * before
    store(select(before < 0, in_heads, in_links), 0, following)
    links[2 * (following & SLOT_MASK) + 1] = before
    links[2 * slot + 1] = 0
