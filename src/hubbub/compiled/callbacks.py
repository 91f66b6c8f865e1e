"""The Python functions that compiled code calls, for what is too rare to write out."""

import copy
import operator
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hubbub.compiled import native_engine
from hubbub.compiled.limits import overflow, uncatchable
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.native.mail import NO_NUMBER
from hubbub.compiled.proxies import never_added
from hubbub.core.agentset import AgentSet, selection_of, subset
from hubbub.core.errors import InputError
from hubbub.core.identity import id_of
from hubbub.core.protocols import ModelLike
from hubbub.core.stand_ins import plain_class
from hubbub.core.store import ALL_IDS
from hubbub.core.types import INT_MAX, INT_MIN, Misfit, Type
from hubbub.messaging.message import Message, target_of
from hubbub.space.nearby import Nearby

if TYPE_CHECKING:
    from hubbub.compiled.lane_objects import LaneObjects
    from hubbub.compiled.rosters import NativeRoster
    from hubbub.compiled.simultaneous import LanesSchedule

Explain = Callable[[Any], Exception]


def whole(value: Any) -> int:
    if not INT_MIN <= (number := operator.index(value)) <= INT_MAX:
        raise overflow()
    return int(number)


def coerced(kind: Type, value: Any, explain: Explain) -> Any:
    try:
        value = kind.coerce(value)
    except Misfit:
        raise uncatchable(explain(value)) from None
    return whole(value) if type(value) is int else value


def unpacked(items: Any, count: int) -> list[Any]:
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


def sequence_of(subject: Any, count: int) -> Any:
    """Whether a pattern of so many items would match it, and then those."""
    match subject:
        case [*items] if len(items) == count:
            return True, *items
    return False, *[None] * count


def apply(function: Any, positional: list[Any], /, **keywords: Any) -> Any:
    return function(*positional, **keywords)


def column(given: Any, count: int, is_field: bool) -> list[Any]:
    """One value for each of the agents that `add_many` makes."""
    if isinstance(given, (list, range, np.ndarray)):
        return given.tolist() if isinstance(given, np.ndarray) and given.ndim == 1 else list(given)
    is_copied = is_field and isinstance(given, (dict, set))
    return [copy.copy(given) if is_copied else given for _ in range(count)]


def message(model: ModelLike, header: tuple[Any, ...], content: Any) -> Message[Any]:
    id, time, source, target, parent, conversation = header
    engine, parent = native_engine(model), None if parent == NO_NUMBER else parent
    queue, ends = engine.queue, (engine.decode(source), engine.decode(target))
    if not (queue.in_hand and (queue.in_hand.id, target_of(queue.in_hand)) == (id, ends[1])):
        queue.in_hand = Message(
            id, time, *ends, content, queue.conversation_of(conversation), parent
        )
    return queue.in_hand


def arguments(content: Any) -> list[str]:
    return content.split()[1:] if isinstance(content, str) else []


def envelope(model: ModelLike, message: Any) -> tuple[int, int]:
    """Where a reply goes, and its conversation."""
    if not isinstance(message, Message):
        raise InputError(f"reply takes the message to answer first, not {message!r}.")
    queue = native_engine(model).queue
    return queue.reference(message.source), queue.conversation(message.conversation)


def conversation(model: ModelLike, given: Any) -> int:
    return native_engine(model).queue.conversation(given)


def sorted_places(scores: list[Any], reverse: bool) -> list[int]:
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=reverse)


def class_of(value: Any) -> Any:
    return plain_class(type(value))


def exception(raised: Any) -> BaseException:
    """What `raise` makes of its operand."""
    if isinstance(raised, type) and issubclass(raised, BaseException):
        return raised()
    if not isinstance(raised, BaseException):
        raise TypeError("exceptions must derive from BaseException")
    return raised


def cause(given: Any) -> BaseException | None:
    """What `raise` makes of the operand after `from`."""
    made = given() if isinstance(given, type) and issubclass(given, BaseException) else given
    if made is not None and not isinstance(made, BaseException):
        raise TypeError("exception causes must derive from BaseException")
    return made


def address_of(model: ModelLike, to: Any) -> int:
    """The reference of one receiver."""
    queue = native_engine(model).queue
    (target,) = queue.router.resolve(to)
    return queue.reference(target)


def receivers(model: ModelLike, to: Any) -> list[int]:
    queue = native_engine(model).queue
    return list(map(queue.reference, queue.router.resolve(to)))


def nearby(model: ModelLike, agents: list[Any]) -> Nearby[Any]:
    return Nearby(agents, native_engine(model))


def agent_set(model: ModelLike, agents: Iterable[Any]) -> AgentSet:
    return subset(model.agents, sorted(agents, key=id_of))


def set_of_roster(model: ModelLike, roster: int, low: int, high: int) -> AgentSet:
    engine = native_engine(model)
    if (roster, low, high) == (engine.store.everyone.address, 0, ALL_IDS):
        return model.agents
    held = (each for values in engine.linker.held.values() for each in values)
    sets = (selection_of(it)[:2] for it in (model.agents, *held) if isinstance(it, AgentSet))
    followers = ((each, base) for (base, _), each in engine.store.rosters.items())
    pairs = chain(sets, followers)
    found, base = next(it for it in pairs if cast("NativeRoster", it[0]).address == roster)
    return AgentSet(engine, found, base, low, high)


def intern(model: ModelLike, text: Any) -> int:
    """-1 for what is no text."""
    return native_engine(model).intern(text) if type(text) is str else -1


def transient_slot(model: ModelLike, agent: Any) -> int:
    """The row of an agent that this turn has made, for `add`."""
    if getattr(agent, "model", None) is not model or not hasattr(agent, "_ref"):
        raise uncatchable(
            InputError(
                f"Compiled code can only add an agent that this turn has made, not {agent!r}."
            )
        )
    if agent._ref == NEWBORN_REF:
        raise never_added()
    return int(agent._ref & SLOT_MASK)


def marked(model: ModelLike, function: Any, /, *positional: Any, **keywords: Any) -> Any:
    """Call a function that is marked with `@hb.python`."""
    table = native_engine(model).use_objects()
    before, table.is_in_marked = table.is_in_marked, True
    try:
        return function(*positional, **keywords)
    finally:
        table.is_in_marked = before


def _lane_objects(model: ModelLike) -> "LaneObjects":
    return cast("LanesSchedule", native_engine(model).schedule).lane_objects


def as_it_was(model: ModelLike, value: Any) -> Any:
    return _lane_objects(model).show(value)


def use(model: ModelLike, name: str, value: Any) -> None:
    _lane_objects(model).use(name, value)


SET_ORDER = (
    "Compiled code cannot go through a set in Python's order. Use sorted(...) of it, with a key "
    "that has no ties such as key=lambda agent: agent.id, or keep a list or a dict, which keep "
    "their order."
)
