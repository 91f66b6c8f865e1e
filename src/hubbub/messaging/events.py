"""Typed, frozen records."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

from hubbub.core.fields import Schema, schema_of


@dataclass_transform(frozen_default=True)
class Event:
    """A frozen record with declared fields: `class Infection(hb.Event): source: int`.

    It is a frozen dataclass, so it takes its fields by position or name and compares by value.
    """

    _declared: ClassVar[Schema]

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._declared = Schema(cls, frozenset())
        dataclasses.dataclass(frozen=True)(cls)
        if any(field.annotation not in (str, "str") for field in schema_of(cls).fields.values()):
            cls.__init__ = _converting(cls.__init__, schema_of(cls))  # type: ignore[method-assign]


def _converting(construct: Callable[..., None], declared: Schema) -> Any:
    """A number gets its field's class, as it does in native memory."""

    @functools.wraps(construct)
    def wrapped(event: Event, /, *values: object, **fields: object) -> None:
        construct(event, *values, **fields)
        for name, plain in declared.plain_classes.items():
            if type(value := getattr(event, name, None)) not in plain:
                object.__setattr__(event, name, declared.fields[name].type.converted(value))

    return wrapped


class StartEvent(Event):
    """Sent by the model, to arrive in step 1, to each agent that has a handler for it."""


class EndEvent(Event):
    """Removes an agent once it has heard this. To ENV or ALL: all hear it, and the run ends."""

    reason: str = ""


class PauseEvent(Event):
    """Holds an agent and its mail until a ResumeEvent. To ENV or ALL: holds the whole run."""

    reason: str = ""


class ResumeEvent(Event):
    """Releases what a PauseEvent holds."""


class DataEvent(Event):
    """Asks for a key of the model's memory, or an agent's observable field. hubbub answers it."""

    key: Any
    default: Any = None


class DataResponseEvent(Event):
    """The answer to a DataEvent. `value` is the default if the key was not `found`."""

    key: Any
    value: Any
    found: bool = True


class DataUpdateEvent(Event):
    """Sets a key to `value`, or to `function(old value)` with `value` for a missing one."""

    key: Any
    value: Any = None
    function: Any = dataclasses.field(default=None, repr=False)  # its repr has an address


class DataUpdateResponseEvent(Event):
    """The answer to a DataUpdateEvent: the new value, or why there is none."""

    key: Any
    value: Any
    error: str = ""


# The queue itself acts on these, and none of them is ever a dead letter for want of a handler.
CONTROLS = frozenset({EndEvent, PauseEvent, ResumeEvent})
DATA_REQUESTS = frozenset({DataEvent, DataUpdateEvent})
