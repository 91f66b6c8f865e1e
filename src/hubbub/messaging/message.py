"""A message, and the two addresses that are no agent."""

import dataclasses
import reprlib
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, Never, TypeVar

from hubbub.core.agent import Agent
from hubbub.core.annotations import subclasses
from hubbub.core.columns import frozen, plain
from hubbub.core.errors import AccessError, InputError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.handlers import first_word
from hubbub.core.identity import id_of
from hubbub.core.types import Choice, Misfit, Ref
from hubbub.messaging.events import Event

T = TypeVar("T")

ENV = "ENV"
"""The address of the model."""
ALL = "all"
"""The address of every agent but the sender."""


class Absent:
    """Stands for an agent of whom only the name is known."""

    _removed = True

    def __init__(self, name: str) -> None:
        self.name = name


class Away(Absent):
    """Stands for an agent, or the model, of another container. Mail can be sent to it."""

    def __init__(self, name: str, container: str, passport: Any = None) -> None:
        super().__init__(f"{name}@{container}")
        self.key, self.container, self.passport = name, container, passport

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def __eq__(self, other: object) -> bool:
        return type(other) is Away and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __getattr__(self, name: str) -> Never:
        who = self.__dict__.get("name")
        raise AccessError(f"{who} is in another container, so it has no {name} here. Send it mail.")


Party = Agent | Absent | None  # a sender or a receiver; None is the model


class Message(Generic[T]):
    """What a handler gets.

    `time` is when it was sent, and `parent` the id of the message that was being handled then.
    `source` is the sending agent, or None for the model. For one in another container it is a
    stand-in, to which mail can be sent.
    """

    __slots__ = (
        "_due",
        "_group",
        "_target",
        "content",
        "conversation",
        "id",
        "parent",
        "source",
        "time",
    )

    def __init__(
        self,
        id: int,
        time: float,
        source: Any,
        target: Any,
        content: T,
        conversation: Any,
        parent: int | None,
    ) -> None:
        self.id = id
        self.time = time
        self.source = source
        self._target = target  # None for the model
        self.content = content
        self.conversation = conversation
        self.parent = parent
        self._group: int | None = None  # for a copy of a broadcast, the first copy's id
        self._due: float | None = time  # None once cancelled

    @property
    def sender(self) -> str:
        """The sender's name, or `hb.ENV`."""
        return ENV if self.source is None else self.source.name

    @property
    def receiver(self) -> str:
        """The receiver's name, or `hb.ENV`."""
        return ENV if self._target is None else self._target.name

    @property
    def action(self) -> str:
        """The first word of a text; for other content, the name of its class."""
        content = self.content
        return first_word(content) if isinstance(content, str) else type(content).__name__

    @property
    def args(self) -> list[str]:
        """The other words of a text."""
        return self.content.split()[1:] if isinstance(self.content, str) else []

    def __str__(self) -> str:
        text = self.content if isinstance(self.content, str) else _SHORT.repr(self.content)
        return f"{self.sender} -> {self.receiver}: {text}"

    def __repr__(self) -> str:
        return f"<Message {self.id} {self}>"

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON. `kind` names an event's class; agents in it become ids."""
        content: object = self.content
        kind = type(content).__name__ if isinstance(content, Event) else None
        if kind:
            content = {name: getattr(content, name) for name in schema_of(content).fields}
        data = {name: getattr(self, name) for name in _ENVELOPE}
        return plain(frozen({**data, "kind": kind, "content": content}))  # type: ignore[no-any-return]

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Mail":
        """The reverse of `to_dict`. Only `sender`, `receiver` and `content` are needed.

        Raises if one of them is missing, or if `kind` names no event that has been defined.
        """
        if not isinstance(data, dict):
            raise InputError(f"from_dict takes a dict, not {reprlib.repr(data)}.")
        known = [*_ENVELOPE, "kind", "content"]
        for key in data:
            if key not in known:
                raise InputError(f"A message has no {key!r}. {suggest(str(key), known)}")
        for key in ("sender", "receiver", "content"):
            if key not in data:
                raise InputError(f"A message needs {key!r}. Add it to the dict.")
        values: dict[str, Any] = dict.fromkeys(known) | {"id": 0, "time": 0.0} | data
        for key, (kinds, label) in _ENVELOPE.items():
            if not isinstance(values[key], kinds):
                raise InputError(f"A message's {key} must be {label}, not {values[key]!r}.")
        source, target = (
            None if data[key] == ENV else Absent(data[key]) for key in ("sender", "receiver")
        )
        if values["kind"]:
            values["content"] = _event(values["kind"], values["content"])
        rest = values["content"], values["conversation"], values["parent"]
        return cls(values["id"], float(values["time"]), source, target, *rest)


Mail = Message[Any]

# What other packages may know of a message's hidden attributes.
target_of: Callable[[Mail], Any] = attrgetter("_target")
due_of: Callable[[Mail], float | None] = attrgetter("_due")
group_of: Callable[[Mail], int | None] = attrgetter("_group")


def rank_of(party: Party) -> int:
    """An agent's id. The model and the absent come first."""
    return id_of(party) if isinstance(party, Agent) else -1


def redirect(message: Mail, target: Party) -> None:
    message._target = target


def stamp(message: Mail, group: int | None, due: float | None) -> Mail:
    message._group, message._due = group, due
    return message


_SHORT = reprlib.Repr()
_SHORT.maxother = _SHORT.maxstring = 200

_ENVELOPE: dict[str, tuple[type | tuple[type, ...], str]] = {
    "id": (int, "a whole number"),
    "time": ((int, float), "a number"),
    "sender": (str, "a name"),
    "receiver": (str, "a name"),
    "conversation": (object, "anything"),
    "parent": ((int, type(None)), "a whole number or None"),
}


def _event(kind: object, fields: object) -> Event:
    classes = {cls.__name__: cls for cls in subclasses(Event)}  # of several alike, the latest
    if not isinstance(kind, str) or kind not in classes:
        raise InputError(f"No event {kind!r} has been defined. {suggest(str(kind), classes)}")
    cls, declared = classes[kind], schema_of(classes[kind]).fields
    if not isinstance(fields, dict):
        raise InputError(f"The content of a {kind} must be a dict of its fields, not {fields!r}.")
    values = {}
    for name, value in fields.items():
        if name not in declared:
            raise InputError(f"{kind} has no field {name!r}. {suggest(str(name), declared)}")
        inner = getattr(declared[name].type, "item", declared[name].type)
        if isinstance(inner, Choice) and isinstance(value, str):
            value = inner.enum.__members__.get(value, value)
        try:
            values[name] = value if isinstance(inner, Ref) else declared[name].type.coerce(value)
        except Misfit:
            raise declared[name].misfit(value, cls) from None
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        has_default = not (field.default is field.default_factory is dataclasses.MISSING)
        if field.name not in values and not has_default:
            raise InputError(f"{kind} needs a value for {field.name!r}. Add it to the content.")
    return cls(**values)
