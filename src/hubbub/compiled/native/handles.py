"""From an agent's object to its row and back, when Python code asks. All of this holds the GIL.

An object's *handle* is the bytes in its `_row_handle`: the address of the ClassInfo for its model
and class, and its reference. access.py owns the structures.
"""

import ctypes

from hubbub.compiled.native.instances import first_attribute
from hubbub.compiled.native.intrinsics import as_world, is_living, kind_at, load, store, view_of
from hubbub.compiled.native.jit import inline, kernel, rare
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK, Fault, structure
from hubbub.compiled.native.objects import IS_INT, drop, new_reference, retain
from hubbub.compiled.native.python_api import (
    BYTES_DATA,
    LOCK_COUNT,
    LOCK_OWNER,
    SIZE,
    name_handle,
    name_id,
    name_model,
    name_ref,
    on_stack,
    py_bytes,
    py_call,
    py_dict_default,
    py_dict_item,
    py_new_bytes,
    py_new_object,
    py_no_arguments,
    py_set_plainly,
    py_this_thread,
    type_of,
)


@structure
class Registry(ctypes.Structure):
    """One model's agents, as objects."""

    w: int
    lock: int  # the engine's
    is_simultaneous: int
    countdown: int  # uses of agents, until `sample` is called
    sample: int
    known: int  # two words a row: a reference, and its object, which `objects` keeps while it lives
    objects: int  # the store's dict of them
    find: int  # the Python function that gives the object of any reference
    model: int
    single_names: int  # the dict and the list of `GivenNames`
    name_columns: int
    infos: int  # for each kind, its ClassInfo or 0


@structure
class ClassInfo(ctypes.Structure):
    """One class of agents in one model."""

    registry: int
    kind: int
    plain: int  # the user's class
    blank: int  # the class of its objects, or 0 if a new one needs more than we give it
    setter: int  # the `__setattr__` of the user's class, which we stand in for
    readers: int  # plans, or 0, by the number of an attribute
    reader_count: int
    writable: int  # a dict: by name, the bytes of a plan and of what the user's class has there
    columns: int  # the plans of all that is in columns
    column_count: int


as_registry, as_info = view_of(Registry), view_of(ClassInfo)


@inline
def made(item: int) -> int:
    """A new reference from the C API."""
    if item == 0:
        raise Fault
    return item


@inline
def succeeded(code: int) -> None:
    if code < 0:
        raise Fault


@inline
def unpack_handle(handle: int) -> tuple[int, int]:
    """The ClassInfo, or 0 if this is no handle, and the reference."""
    if handle == 0 or type_of(handle) != py_bytes() or load(handle, SIZE) != 16:
        return 0, 0
    return load(handle, BYTES_DATA), load(handle, BYTES_DATA + 1)


@inline
def handle_of(agent: int) -> tuple[int, int]:
    """For an object whose class `_has_handles`."""
    return unpack_handle(first_attribute(agent, name_handle()))


@rare
def _sample(registry: int) -> None:
    drop(made(py_call(as_registry(registry).sample, 0, 0, 0)))


@inline
def may_enter(registry: int) -> bool:
    """Whether the rows can be used as they are. The lock cannot be taken while we hold the GIL."""
    it = as_registry(registry)
    it.countdown -= 1
    if it.countdown <= 0:
        _sample(registry)
    if load(it.lock, LOCK_COUNT) == 0:
        return True
    return not it.is_simultaneous and load(it.lock, LOCK_OWNER) == py_this_thread()


@kernel
def _give(agent: int, name: int, value: int) -> None:
    """Takes over the reference to `value`."""
    code = py_set_plainly(agent, name, made(value))
    drop(value)
    succeeded(code)


@inline
def _new_object(info: int, key: int, ref: int) -> int:
    """`NativeStore._new_proxy`, for an agent with no name of its own."""
    registry = as_registry(as_info(info).registry)
    agent = made(py_new_object(as_info(info).blank, py_no_arguments(), 0))
    _give(agent, name_model(), retain(registry.model))
    _give(agent, name_ref(), retain(key))
    _give(agent, name_id(), new_reference(IS_INT, ref >> SLOT_BITS))
    # A finaliser may have made one meanwhile.
    kept = retain(made(py_dict_default(registry.objects, key, agent)))
    drop(agent)
    return kept


@inline
def _may_have_name(registry: int, ref: int) -> bool:
    it = as_registry(registry)
    has_names = load(it.single_names, SIZE) or load(it.name_columns, SIZE)
    return bool(has_names and ref >> SLOT_BITS < as_world(it.w).first_unnamed)


@kernel
def _find_object(registry: int, ref: int) -> int:
    it, key = as_registry(registry), new_reference(IS_INT, ref)
    is_usual = ref < NEWBORN_REF and is_living(it.w, ref)
    info = load(it.infos, kind_at(it.w, ref)) if is_usual else 0
    agent = py_dict_item(it.objects, key) if info else 0
    if agent:
        retain(agent)
    elif info and as_info(info).blank and not _may_have_name(registry, ref):
        agent = _new_object(info, key, ref)
    else:
        agent = py_call(it.find, on_stack((key,)), 1, 0)
    drop(key)
    if made(agent) and info:
        if handle_of(agent)[0] != info:
            _give(agent, name_handle(), py_new_bytes(on_stack((info, ref)), 16))
        store(it.known, 2 * (ref & SLOT_MASK), ref)
        store(it.known, 2 * (ref & SLOT_MASK) + 1, agent)
    return agent


@inline
def object_for(registry: int, ref: int) -> int:
    """A new reference to an agent's object."""
    it, slot = as_registry(registry), ref & SLOT_MASK
    if load(it.known, 2 * slot) == ref and is_living(it.w, ref):
        return retain(load(it.known, 2 * slot + 1))
    return _find_object(registry, ref)
