"""What the driver and the partitions send each other. The requests are `Partition`'s methods."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from hubbub.core.agent import Agent
from hubbub.core.store import Ids
from hubbub.distributed.partitions.constants import Key
from hubbub.distributed.partitions.mirror import Name
from hubbub.distributed.wire import PackedError


@dataclass
class News:
    """What has changed since the driver's last request."""

    clock: tuple[int, float]  # the steps and the time
    counts: tuple[int, int, int]  # the next agent's id, the deaths, and the next message's id
    classes: bytes | None
    born: tuple[Ids, Ids]  # their ids, and the places of their classes
    names: dict[int, str]
    died: list[int]
    attributes: dict[Name, bytes | None]
    code: dict[Key, object] | None
    payloads: list[bytes]


class Effects(NamedTuple):
    """What a partition's turns did beyond their own agents' fields and moves."""

    turns: list[dict[str, Any]]  # the arguments of each `Turn` that has such effects
    states: list[dict[str, object]]  # of the newborns
    places: list[tuple[Agent, object]]  # the positions that newborns claim
    unborn: list[Agent]  # those who have lost such a claim
    paused: list[tuple[Agent, list[int]]]  # with the places in its inbox of what each left unread
    edits: tuple[list[object], list[list[object]]]  # objects in `memory`, and their new contents


class Prepared(NamedTuple):
    """A partition has taken its turns, and waits for `commit` or `abandon`."""

    classes: bytes  # of the newborns
    effects: bytes
    contested: Ids  # a row for each claim that the driver must settle
    handled: int
    held: set[int]  # the tokens of the objects that its agents hold
    used: bytes  # the keys of `memory` whose objects were read


class Abort(NamedTuple):
    """A partition has undone its turns: it needs the whole model, or else an agent raised."""

    why: str
    id: int = -1
    error: PackedError | None = None


class Handover(NamedTuple):
    """The agents that leave a process, and the ghosts that it gives the others."""

    payloads: list[bytes | None]  # for each partition
    ids: Ids
    owners: Ids  # the partition that each goes to
