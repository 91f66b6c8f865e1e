"""The structures that Python and machine code both read. Every number in them is 8 bytes."""

import ctypes
import inspect
from typing import Annotated, Any

# A reference to an agent is `id << SLOT_BITS | slot`, so references sort by id, and a slot can
# be reused without an old reference seeing the new agent. Slot 0 is never used: 0 is None.
SLOT_BITS = 28
SLOT_MASK: int = 2**SLOT_BITS - 1
# Under "simultaneous", a newborn's reference is this plus its slot until the commit.
NEWBORN_REF: int = (2**35 - 1) << SLOT_BITS
MAX_CLASSES = 1024
MAX_DETAILS = 64
MAX_CALLS = 2048  # that a traceback shows
TICKS_BETWEEN_POLLS = 2**21
MAX_SCRATCH = 2**28  # words, besides a few for each row

# The stages that every program begins with.
STAGES = ("setup", "<turn>", "<deliver>", "<idle>")
SETUP, TURN, DELIVER = range(3)
ASK, RUN = range(2)  # what a routine gets in place of a number of turns

# What native code can ask of Python.
GROW_ROWS, GROW_VECTOR, GROW_SCRATCH, POLL, UPCALL, REBIN, CANCEL, SORT, WARN = range(9)
NEW_SEARCH, MORE_TREES = 9, 10
EXPLAIN, FIND_OBJECT, FIND_AGENT, RENAME = range(11, 15)

# Pointers: an address to Python, and indexable in native code.
Words = Annotated[Any, "int64"]
Floats = Annotated[Any, "float64"]
Int32s = Annotated[Any, "int32"]
Int16s = Annotated[Any, "int16"]
Bytes = Annotated[Any, "uint8"]
# One number for each of three axes, within the structure itself.
ThreeWords = Annotated[Any, "int64", 3]
ThreeFloats = Annotated[Any, "float64", 3]


class Fault(Exception):
    """Native code stopped at a failed check. `World.site` says which."""


def structure(cls: Any) -> Any:
    """Give Python `_fields_`, and native code `members`: the dtype of each, and of its items."""
    fields: list[tuple[str, Any]] = []
    cls.members = dict(getattr(cls, "members", {}))
    for name, kind in inspect.get_annotations(cls).items():
        items, *length = getattr(kind, "__metadata__", [None])
        dtype = items if length else "float64" if kind is float else "int64"
        number = ctypes.c_double if dtype == "float64" else ctypes.c_int64
        fields.append((name, number * length[0] if length else number))
        cls.members[name] = "array" if length else dtype, items
    cls._fields_ = fields
    return cls


@structure
class Vector(ctypes.Structure):
    """Words that can grow. A list in scratch memory has this header too."""

    data: Words
    length: int
    capacity: int
    deaths: int  # `World.deaths` when removed agents were last looked for; -1 in a plain list


@structure
class Roster(Vector):
    holes: int  # a Vector of the places of removed agents, in order
    accepts: Bytes  # for each class, whether it belongs
    follows_births: int
    ids_seen: int


@structure
class World(ctypes.Structure):
    server: int  # the Python function that serves requests
    turns: int  # the model's machine code
    links: int  # the addresses and values that this code reads
    steps: int
    time: float
    next_id: int
    deaths: int
    first_newborn: int
    awaiting_setup: int
    actor: int
    is_lane: int
    shuffles: int
    shuffle_key: int
    shuffle_drawn: int
    agents_key: int
    observers_key: int
    # The rows.
    rows: int
    capacity: int
    refs: Words  # a row's reference; negated once removed, and 0 from the next step on
    kinds: Int16s  # a row's class
    streams: int  # two words a row
    is_scattered: int  # 0 while every agent's slot is its id plus 1
    # Vectors.
    everyone: int
    free: int
    transients: int  # rows of agents that were made but perhaps not added
    departed: int
    freed: int  # how many of `departed` have given up their rows
    lingering: int  # removed agents that keep their rows for longer; see departed.py
    most_lingering: int  # before Python is due to sweep
    tombstones: int  # the classes of agents that have no row, by id; 0 if nothing could ask
    order: int
    accepts_all: int  # the table of classes that lets everyone through
    # Scratch memory, which is reused from turn to turn.
    base: int
    top: int
    limit: int
    mark: int  # of the innermost loop that gives back what each round takes; see lists.py
    # The model's own code; see compiler/api/routines.py.
    in_routine: int
    is_observing: int
    declined: int
    metric: int  # the one that is being taken, from 1 up
    measuring: int  # the stage that takes them all
    beat: int  # the steps between two rows, or 0 if they are left to Python
    stage: int  # the text of the name of what it is activating
    # Python's objects; see objects.py.
    pool: int
    pinned: int  # a second pool, which loops leave alone
    pool_floor: int  # how much of each belongs to the model's code, under a turn
    pinned_floor: int
    directory: int
    room: int  # in the directory, for further agents
    factory: int  # a tuple of what it takes to make an agent's object; see directory.py
    first_unnamed: int  # no agent from this id on was added by Python
    transients_with_objects: int
    agents_base: int  # the class that all agents' objects have
    answer: int  # Python's, to a request
    # Paths; see paths.py and compiler/api/paths.py.
    searches: int  # the first of this thread's
    python_turns: int  # goes up whenever Python may have changed some costs
    # In a partition; see partition.py.
    roles: Int16s
    reach: float  # of a turn; negative while it may use nothing but its own agent
    knows_all: int  # whether every agent has a row here
    has_whole_layers: int
    cut_axis: int  # along which the space and its layers are split
    strips: int  # into which the space is cut along it
    layer_length: int
    has_line: Bytes  # for each place along it, whether the layers' cells there are up to date

    # Letting Python hear of Ctrl-C.
    ticks: int
    polled: int
    stopping: int
    # The last failed check, and the sites of the calls that led to it, from the inside out.
    site: int
    details: int
    calls: Words
    call_count: int


@structure
class MailState(World):
    """The World, continued by what mail needs."""

    is_event: int
    stride: int  # of a message's record; see mail.py
    next_message: int
    unused_ids: int
    sweep_at: int  # see `sweep_later`
    parent: int
    handled: int
    cancelled: int
    dead_count: int
    for_model: int  # the messages to the model that are under way
    unread: int
    traces: int
    hook: int
    inboxes: Words  # two words a row
    # Vectors of records.
    outbox: int
    later: int
    arrived: int
    held: int  # for newborns, under "event"
    leaving: int  # for the model
    served: int  # how many of those it has had
    dead: int
    traced: int
    strays: int  # in a container, else 0: those for the absent, which Python may send on
    # Other vectors.
    heap: int
    later_ids: int  # see `index_ids`
    outbox_ids: int
    receivers: int
    actions: int  # for each text, its first word
    # Under "event".
    cursor: int
    current: int
    cascade: int


@structure
class LaneState(MailState):
    """One thread's copy of the World under "simultaneous"."""

    leaver: int  # the last agent to remove itself
    sender: int  # the last one to send, and then:
    sends: int
    first_sent: int  # where its records begin in the outbox
    copies: int  # of the message that is being sent
    most_sends: int


@structure
class Entry(ctypes.Structure):
    """What a space keeps of one row. Queries read all of it, so it lies in one cache line."""

    next: int  # the next reference in its chain
    before: int  # a slot, or -1 - the chain's number for its first agent; 0 if not in this space
    x: int
    y: int


@structure
class PointEntry(ctypes.Structure):
    next: int
    before: int
    x: float
    y: float


ENTRY_WORDS = 4
BEFORE, X = 1, 2  # their places in an entry


@structure
class Chains(ctypes.Structure):
    """Agents linked into one chain a cell or bin."""

    entries: int
    heads: Words
    size: int
    torus: int


@structure
class GridData(Chains):
    width: int
    height: int
    capacity: int  # 0 for no limit
    moore: int
    stencils: int  # see grid.py
    radius: int  # the last one asked for
    occupied: int
    counts: Int32s  # kept only for a capacity above 1
    lists_empties: int
    empties: Int32s
    place_in_empties: Int32s


@structure
class ContinuousData(Chains):
    zs: Floats  # as far apart as the entries are
    dimensions: int
    extent: ThreeFloats  # three of each, whatever the dimensions
    halves: ThreeFloats  # infinite unless it is a torus
    periods: ThreeFloats  # likewise
    radius: float  # the last one asked for, and its squared limit
    limit: float

    # The bins; see bins.py.
    scales: ThreeFloats  # bins a unit of length
    folds: ThreeWords  # bin i shares a chain with bin i + fold, so memory follows the agents
    side: float  # that the queries call for
    is_crowded: int
    binned: int  # `size` when the bins were laid out
    work: int
    queries: int
    radii: float

    # Rounded positions; see coarse.py.
    is_here: Words  # a bit a row
    coarse: int  # two halves of 16 bits a row
    coarse_scales: ThreeFloats
    coarse_factors: int
    coarse_units: float
