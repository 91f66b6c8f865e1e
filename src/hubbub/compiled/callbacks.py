"""The Python functions that compiled code calls, for what is too rare to write out."""

import copy
import operator
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

import numpy as np

from hubbub.compiled import native_engine
from hubbub.compiled.limits import overflow, uncatchable
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.native.mail import NO_NUMBER
from hubbub.compiled.proxies import never_added, ref_of
from hubbub.compiled.rosters import address_of_roster
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet, selection_of, subset
from hubbub.core.errors import InputError
from hubbub.core.identity import id_of
from hubbub.core.protocols import ModelLike
from hubbub.core.stand_ins import plain_class
from hubbub.core.store import ALL_IDS
from hubbub.core.types import INT_MAX, INT_MIN, Misfit, Type
from hubbub.messaging.message import ALL, ENV, Absent, Away, Mail, Message, Party, target_of
from hubbub.space.nearby import Nearby

if TYPE_CHECKING:
    from hubbub.compiled.lane_objects import LaneObjects
    from hubbub.compiled.simultaneous import LanesSchedule

T = TypeVar("T")


def whole(value: SupportsIndex) -> int:
    if not INT_MIN <= (number := operator.index(value)) <= INT_MAX:
        raise overflow()
    return int(number)


def coerced(kind: Type, value: object, explain: Callable[[object], Exception]) -> object:
    try:
        value = kind.coerce(value)
    except Misfit:
        raise uncatchable(explain(value)) from None
    return whole(value) if type(value) is int else value


def unpacked(items: Iterable[T], count: int) -> list[T]:
    try:
        iterator = iter(items)
    except TypeError:
        raise TypeError(f"cannot unpack non-iterable {type(items).__name__} object") from None
    if len(found := list(islice(iterator, count + 1))) != count:
        raise wrong_count(count, len(found))
    return found


def wrong_count(wanted: int | str, found: int) -> ValueError:
    if isinstance(wanted, int) and found > wanted:
        return ValueError(f"too many values to unpack (expected {wanted})")
    return ValueError(f"not enough values to unpack (expected {wanted}, got {found})")


def sequence_of(subject: object, count: int) -> tuple[object, ...]:
    """Whether a pattern of so many items would match it, and then those."""
    match subject:
        case [*items] if len(items) == count:
            return True, *items
    return False, *[None] * count


def apply(function: Callable[..., T], positional: list[object], /, **keywords: object) -> T:
    return function(*positional, **keywords)


def column(given: object, count: int, is_field: bool) -> list[object]:
    """One value for each of the agents that `add_many` makes."""
    if isinstance(given, (list, range, np.ndarray)):
        return given.tolist() if isinstance(given, np.ndarray) and given.ndim == 1 else list(given)
    is_copied = is_field and isinstance(given, (dict, set))
    return [copy.copy(given) if is_copied else given for _ in range(count)]


def message(
    model: ModelLike, header: tuple[int, float, int, int, int, int], content: object
) -> Mail:
    """The message that is being handled, as an object."""
    id, time, source, target, parent, word = header
    engine = native_engine(model)
    queue, ends = engine.queue, (engine.party(source), engine.party(target))
    if not (queue.in_hand and (queue.in_hand.id, target_of(queue.in_hand)) == (id, ends[1])):
        cause = None if parent == NO_NUMBER else parent
        queue.in_hand = Message(id, time, *ends, content, queue.conversation_of(word), cause)
    return queue.in_hand


def arguments(content: object) -> list[str]:
    return content.split()[1:] if isinstance(content, str) else []


def envelope(model: ModelLike, message: object) -> tuple[int, int]:
    """Where a reply goes, and its conversation."""
    if not isinstance(message, Message):
        raise InputError(f"reply takes the message to answer first, not {message!r}.")
    queue = native_engine(model).queue
    return queue.reference(message.source), queue.conversation(message.conversation)


def conversation(model: ModelLike, given: object) -> int:
    return native_engine(model).queue.conversation(given)


def sorted_places(scores: list[Any], reverse: bool) -> list[int]:
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=reverse)


def class_of(value: object) -> object:
    return plain_class(type(value))


def exception(raised: object) -> BaseException:
    """What `raise` makes of its operand."""
    if isinstance(raised, type) and issubclass(raised, BaseException):
        return raised()
    if not isinstance(raised, BaseException):
        raise TypeError("exceptions must derive from BaseException")
    return raised


def cause(given: object) -> BaseException | None:
    """What `raise` makes of the operand after `from`."""
    made = given() if isinstance(given, type) and issubclass(given, BaseException) else given
    if made is not None and not isinstance(made, BaseException):
        raise TypeError("exception causes must derive from BaseException")
    return made


def address_of(model: ModelLike, to: object) -> int:
    """The reference of one receiver."""
    queue = native_engine(model).queue
    if len(targets := queue.router.resolve(to)) != 1:
        problem = f"In compiled code, {to!r} cannot be one of several receivers. Send to it apart."
        raise uncatchable(InputError(problem))
    return queue.reference(targets[0])


def receivers(model: ModelLike, to: object) -> list[int]:
    queue = native_engine(model).queue
    return list(map(queue.reference, queue.router.resolve(to)))


def route(model: ModelLike, to: str, is_control: bool) -> tuple[list[int], bool]:
    """In a container: the receivers that a name stands for, and whether that is a broadcast."""
    if is_control and to.partition("@")[0] in (ENV, ALL):
        to = ENV
    return receivers(model, to), native_engine(model).queue.router.is_broadcast(to)


def peers(model: ModelLike) -> list[int]:
    queue = native_engine(model).queue
    return [queue.reference(Away(ALL, peer)) for peer in queue.router.peers]


def party(model: ModelLike, ref: int) -> Party:
    return native_engine(model).party(ref)


def name(model: ModelLike, ref: int) -> str:
    return cast(Absent, party(model, ref)).name


def check_content(model: ModelLike, ref: int, content: object) -> None:
    native_engine(model).queue.router.check_content(party(model, ref), content)


def migrate(agent: Agent, container: str) -> None:
    native_engine(agent.model).queue.migrate(agent, container)


def can_migrate(model: ModelLike, container: str) -> bool:
    return native_engine(model).queue.can_migrate(container)


def nearby(model: ModelLike, agents: list[Agent]) -> Nearby[Agent]:
    return Nearby(agents, native_engine(model))


def agent_set(model: ModelLike, agents: Iterable[Agent]) -> AgentSet:
    return subset(model.agents, sorted(agents, key=id_of))


def set_of_roster(model: ModelLike, roster: int, low: int, high: int) -> AgentSet:
    engine = native_engine(model)
    if (roster, low, high) == (engine.store.everyone.address, 0, ALL_IDS):
        return model.agents
    sets = (selection_of(each)[:2] for each in (model.agents, *engine.linker.held_sets()))
    followers = ((each, base) for (base, _), each in engine.store.rosters.items())
    found, base = next(it for it in chain(sets, followers) if address_of_roster(it[0]) == roster)
    return AgentSet(engine, found, base, low, high)


def intern(model: ModelLike, text: object) -> int:
    """-1 for what is no text."""
    return native_engine(model).intern(text) if type(text) is str else -1


def transient_slot(model: ModelLike, agent: object) -> int:
    """The row of an agent that this turn has made, for `add`."""
    if getattr(agent, "model", None) is not model or not hasattr(agent, "_ref"):
        problem = f"Compiled code can only add an agent that this turn has made, not {agent!r}."
        raise uncatchable(InputError(problem))
    if ref_of(agent) == NEWBORN_REF:
        raise never_added()
    return ref_of(agent) & SLOT_MASK


def marked(model: ModelLike, function: Callable[..., T], /, *given: object, **named: object) -> T:
    """Call a function that is marked with `@hb.python`."""
    table = native_engine(model).use_objects()
    before, table.is_in_marked = table.is_in_marked, True
    try:
        return function(*given, **named)
    finally:
        table.is_in_marked = before


def _lane_objects(model: ModelLike) -> "LaneObjects":
    return cast("LanesSchedule", native_engine(model).schedule).lane_objects


def as_it_was(model: ModelLike, value: object) -> object:
    """Another's object, as a simultaneous turn is to see it."""
    return _lane_objects(model).show(value)


def use(model: ModelLike, name: str, value: object) -> None:
    _lane_objects(model).use(name, value)


SET_ORDER = (
    "Compiled code cannot go through a set in Python's order. Use sorted(...) of it, with a key "
    "that has no ties such as key=lambda agent: agent.id, or keep a list or a dict, which keep "
    "their order."
)
