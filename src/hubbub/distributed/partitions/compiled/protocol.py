"""What the driver and the compiled partitions send each other."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.store import Ids
from hubbub.data.collector import RowBuffer
from hubbub.distributed.partitions.constants import Key
from hubbub.distributed.partitions.mirror import Name
from hubbub.messaging.message import Mail

PIECE = 2**17  # agents that travel together, which bounds the memory that this takes

Array = NDArray[Any]
Order = tuple[int, ...]  # sorts the messages of all partitions as one queue would have them


class Unset:
    """In a parcel, the value of an attribute that an agent lacks."""


class Span(NamedTuple):
    """The agents of these classes with `low <= id < high`."""

    classes: tuple[type[Agent], ...]
    low: int
    high: int


Selection = Span | Ids


class Mentions(NamedTuple):
    """The agents that some columns refer to. A kind indexes `classes`."""

    classes: list[type[Agent]]
    ids: Ids
    kinds: Ids
    are_removed: NDArray[np.bool_]


class Group(NamedTuple):
    """Agents of one class, in order of id. A spot is coordinates, or a node's number and 0."""

    cls: type[Agent]
    ids: Ids
    owners: Ids | None  # None if they all are the receiver's
    streams: NDArray[np.uint64] | None  # None if they have yet to draw
    are_placed: NDArray[np.bool_]
    spots: Array  # of those who are
    parts: dict[str, list[Array]]  # by field, with ids for agents and -1 for None
    values: dict[str, list[object]]  # by the name of any other attribute


class Parcel(NamedTuple):
    groups: list[Group]
    mentions: Mentions | None = None


class Strip(NamedTuple):
    """Some lines of a layer, along the axis on which the space is cut."""

    shape: tuple[int, ...]
    lines: Ids
    values: Array


@dataclass
class News:
    """How things stand in the driver, and what has changed there since its last request."""

    steps: int
    time: float
    next_id: int
    first_newborn: int
    next_message: int
    epoch: int  # the number of this request
    reach: float
    traces: bool
    watched: list[int] | None  # whose deaths the driver wants to hear of; None for all
    split_layers: list[str]
    classes: list[bytes] = field(default_factory=list)  # each packed by the catalog
    code: dict[Key, object] | None = None
    space: bytes | None = None
    all_names: bytes | None = None
    names: dict[int, str] = field(default_factory=dict)
    attributes: dict[Name, bytes | None] = field(default_factory=dict)
    died: list[int] = field(default_factory=list)
    # For one partition.
    strips: dict[str, Strip] = field(default_factory=dict)
    mail: bytes | None = None


@dataclass
class MailReport:
    next_message: int
    sent: int = 0  # these two since the last report
    dead_count: int = 0
    # Since the checkpoint. After a recovery, a void timer may be noticed at another moment.
    handled: int = 0
    cancelled: int = 0
    dead: list[tuple[Order, Mail]] = field(default_factory=list)
    traced: list[tuple[Order, Mail]] = field(default_factory=list)
    has_any: bool = False
    has_unread: bool = False
    has_deliverable: bool = False


@dataclass
class Report:
    """How things stand in a partition, and what has happened there since its last reply."""

    next_id: int = 0
    counts: dict[type[Agent], int] = field(default_factory=dict)  # of its own agents
    has_attributes: bool = False  # whether they have any but the fields with parts
    edges: Array | None = None
    mail: MailReport | None = None
    died: list[int] = field(default_factory=list)
    stops: bool = False
    logs: list[tuple[type, Ids, RowBuffer]] = field(default_factory=list)  # with the actors' ids
    wrote_layers: bool = False
    cells: list[tuple[str, Ids, Array]] = field(default_factory=list)  # of unsplit layers
    memory: list[tuple[int, dict[object, object]]] = field(default_factory=list)  # by writer's id
    held: set[int] = field(default_factory=set)  # the tokens of objects that agents have taken
    warnings: list[Warning] = field(default_factory=list)
    dead_end: str = ""
