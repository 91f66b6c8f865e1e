"""The Python functions that compiled code calls, for what is too rare to write out."""

import copy
import operator
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from hubbub.compiled.limits import overflow, uncatchable
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.native.mail import NO_NUMBER
from hubbub.compiled.proxies import never_added
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import ALL_IDS
from hubbub.core.errors import InputError
from hubbub.core.stand_ins import plain_class
from hubbub.core.types import INT_MAX, INT_MIN, Misfit, Type
from hubbub.messaging.message import Message
from hubbub.space.nearby import Nearby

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


def message(model: Any, header: tuple[Any, ...], content: Any) -> Message[Any]:
    id, time, source, target, parent, conversation = header
    engine, parent = model._engine, None if parent == NO_NUMBER else parent
    bus, ends = engine.bus, (engine.decode(source), engine.decode(target))
    if not (bus.in_hand and (bus.in_hand.id, bus.in_hand._target) == (id, ends[1])):
        bus.in_hand = Message(id, time, *ends, content, bus.conversation_of(conversation), parent)
    return bus.in_hand  # type: ignore[no-any-return]


def arguments(content: Any) -> list[str]:
    return content.split()[1:] if isinstance(content, str) else []


def envelope(model: Any, message: Any) -> tuple[int, int]:
    """Where a reply goes, and its conversation."""
    if not isinstance(message, Message):
        raise InputError(f"reply takes the message to answer first, not {message!r}.")
    bus = model._engine.bus
    return bus.reference(message.source), bus._conversation(message.conversation)


def conversation(model: Any, given: Any) -> int:
    return model._engine.bus._conversation(given)  # type: ignore[no-any-return]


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


def address_of(model: Any, to: Any) -> int:
    """The reference of one receiver."""
    bus = model._engine.bus
    (target,) = bus._resolve(to)
    return bus.reference(target)  # type: ignore[no-any-return]


def receivers(model: Any, to: Any) -> list[int]:
    bus = model._engine.bus
    return list(map(bus.reference, bus._resolve(to)))


def nearby(model: Any, agents: list[Any]) -> Nearby[Any]:
    return Nearby(agents, model._engine)


def agent_set(model: Any, agents: Iterable[Any]) -> AgentSet[Any]:
    return model._agents._subset(sorted(agents, key=operator.attrgetter("_id")))  # type: ignore[no-any-return]


def set_of_roster(model: Any, roster: int, low: int, high: int) -> AgentSet[Any]:
    engine = model._engine
    if (roster, low, high) == (engine.everyone.address, 0, ALL_IDS):
        return model._agents  # type: ignore[no-any-return]
    held = (each for values in engine.linker.held.values() for each in values)
    for each in (model._agents, *held):
        if isinstance(each, AgentSet) and each._roster.address == roster:  # type: ignore[attr-defined]
            base, found = each._base, each._roster
            break
    else:
        base, found = next((b, r) for (b, _), r in engine._rosters.items() if r.address == roster)
    return AgentSet(engine, found, base, low, high)


def intern(model: Any, text: Any) -> int:
    """-1 for what is no text."""
    return model._engine.intern(text) if type(text) is str else -1


def draft_slot(model: Any, agent: Any) -> int:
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


def marked(model: Any, function: Any, /, *positional: Any, **keywords: Any) -> Any:
    """Call a function that is marked with `@hb.python`."""
    table = model._engine.objects_in_use
    before, table.is_in_marked = table.is_in_marked, True
    try:
        return function(*positional, **keywords)
    finally:
        table.is_in_marked = before


def as_it_was(model: Any, value: Any) -> Any:
    return model._engine.custody.show(value)


def use(model: Any, name: str, value: Any) -> None:
    model._engine.custody.use(name, value)


SET_ORDER = (
    "Compiled code cannot go through a set in Python's order. Use sorted(...) of it, with a key "
    "that has no ties such as key=lambda agent: agent.id, or keep a list or a dict, which keep "
    "their order."
)
