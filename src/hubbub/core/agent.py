"""The base class of agents."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Never, TypeVar, dataclass_transform

from hubbub.core.annotations import subclasses
from hubbub.core.errors import (
    AccessError,
    DefinitionError,
    InputError,
    RunError,
    UnknownNameError,
    suggest,
)
from hubbub.core.fields import FRAMEWORK, REQUIRED, Field, Schema, schema_of
from hubbub.core.missing import as_held
from hubbub.core.protocols import Mailer, ModelLike
from hubbub.core.random import Stream

if TYPE_CHECKING:
    import typing_extensions

    from hubbub.core.positions import PythonIndex
    from hubbub.messaging.events import Event
    from hubbub.messaging.message import Mail

    M = typing_extensions.TypeVar("M", bound=ModelLike, default=Any)
else:
    M = TypeVar("M")

IDENTITY = ("model", "_id", "_name", "_removed")
STATE = ("_stream", "_home", "_pos", "_elsewhere")
NATIVE = ("_ref", "_row_handle")  # the compiled engine's
HIDDEN = frozenset({*IDENTITY, *STATE, *NATIVE})  # all that hubbub keeps in an agent's own dict

# This list never grows: a name added to the framework later yields to the user's.
RESERVED = frozenset({
    "id", "name", "model", "random", "pos", "removed", "send", "cancel", "broadcast", "reply",
    "log", "remove", "setup", "perceives", "see", "receive", "idle", "step",
    "_declared", *HIDDEN,
})  # fmt: skip


HOOKS = ("setup", "perceives", "see", "receive", "idle", "step")
Classes = type | tuple[type, ...]
TURN = "<turn>"  # the stage that is a whole turn


def _refuse_id(agent: object, value: object) -> None:
    raise AccessError("The model gives each agent its id. Keep your own in another field.")


_NO_DEFAULT = object()
set_attribute = object.__setattr__  # for a value that needs no converting


def _set_converted(agent: Any, name: str, value: object) -> None:
    """The `__setattr__` of a class with fields. It stores what the compiled engine would."""
    plain = agent._declared.plain_classes
    if name in plain and type(value) not in plain[name]:
        value = agent._declared.fields[name].type.converted(value)
    set_attribute(agent, name, value)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Agent(Generic[M]):
    """One actor of a model. Annotated attributes are its fields: `energy: float = 5.0`.

    The constructor takes the fields by name, and raises on one that is unknown, missing or of
    the wrong type. `id`, `name`, `model` and `random` exist once the agent has been added.
    """

    model: M
    see_radius: ClassVar[float | None] = None  # if set, `see` tries only neighbours this near
    _id: int
    _name: str | None = None
    _removed: bool
    _stream: Stream | None
    _home: "PythonIndex | None"  # see positions.py
    _pos: Any
    _elsewhere: "dict[PythonIndex, object] | None"
    _declared: ClassVar[Schema]

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._declared = Schema(cls, RESERVED)
        for name in cls._declared.params:
            raise DefinitionError(
                f"{cls.__name__}.{name}: hb.param belongs on the model. "
                "Give the agent's field a plain default."
            )
        for name in ("id", "name", "model", "random", "pos", "removed"):
            if name in vars(cls):
                raise DefinitionError(
                    f"{cls.__name__}.{name} reuses a name that hubbub needs. Choose another."
                )
        if cls._declared.fields:  # the user's own `__setattr__` comes first, even a mixin's
            setters = (vars(base).get("__setattr__", _set_converted) for base in cls.__mro__[:-1])
            own = next((each for each in setters if each is not _set_converted), _set_converted)
            if own is not cls.__setattr__:
                cls.__setattr__ = own  # type: ignore[method-assign]

    def __init__(self, /, *positional: Never, **fields: object) -> None:
        declared = self._declared
        if positional:
            raise given_by_position(declared.cls)
        exact = declared.exact_types
        if not (exact or fields):
            return
        setter: object = declared.cls.__setattr__
        store = set_attribute if setter is _set_converted else setattr
        for name in fields:
            if type(value := fields[name]) is not exact.get(name):
                field = field_of(declared.cls, name)
                value = field.checked(as_held(field.type, value), declared.cls)
            store(self, name, value)
        if len(fields) < len(exact):
            shared = declared.shared_defaults
            for name in declared.fields:
                if name in fields:
                    continue
                if name in shared:
                    store(self, name, shared[name])
                elif (field := declared.fields[name]).default is not REQUIRED:
                    store(self, name, field.initial(declared.cls))
                elif declared.cls.__init__ is Agent.__init__:  # type: ignore[misc]
                    raise missing_field(declared.cls, name)

    def __repr__(self) -> str:
        return f"<{self.name if hasattr(self, '_id') else type(self).__name__ + ', not added'}>"

    if TYPE_CHECKING:

        @property
        def id(self) -> int:
            """0, 1, 2... in order of adding. Never reused."""
            return self._id

    else:
        # Reading `real` makes a provisional id final: see messaging/ordering.py.
        id = property(
            attrgetter("_id.real"), _refuse_id, doc="0, 1, 2... in order of adding. Never reused."
        )

    @property
    def name(self) -> str:
        """The name given to `add`, or else one like `Sheep#7`."""
        return self._name or f"{type(self).__name__}#{self.id}"

    @name.setter
    def name(self, value: str) -> None:
        raise AccessError("name is read-only. Name an agent with model.add(agent, name=...).")

    @property
    def removed(self) -> bool:
        """Whether the agent has left the model."""
        return getattr(self, "_removed", False)

    @property
    def random(self) -> Stream:
        """The agent's own random stream. In another agent's turn, that agent's."""
        try:
            engine = self.model._engine
        except AttributeError:
            raise not_added(self) from None
        return (engine.actor is self and self._stream) or engine.streams.current(self)

    @property
    def pos(self) -> Any:
        """The position in the agent's one space. None if it is in none; raises if in several."""
        try:
            if not self._elsewhere or not any(index.gives_pos for index in self._elsewhere):
                return self._pos
        except AttributeError:
            return None
        raise in_several_spaces(self)

    @pos.setter
    def pos(self, value: object) -> None:
        raise AccessError(
            "pos is read-only. Use space.place(agent, pos) or space.move(agent, pos)."
        )

    def remove(self) -> None:
        """Leave the model, every set and every space at once. Doing so twice is harmless."""
        try:
            engine = self.model._engine
        except AttributeError:
            raise not_added(self) from None
        engine.store.remove(self)

    def log(self, event: "Event") -> None:
        """Add a row to `results.events[type(event)]`. Anything but an `hb.Event` raises."""
        try:
            engine = self.model._engine
        except AttributeError:
            raise not_added(self) from None
        engine.schedule.log(event, self)

    def send(self, to: Any, content: Any, delay: float = 0, conversation: Any = None) -> int:
        """Send to an agent, its name, `hb.ENV`, `hb.ALL` or a collection, and return the id.

        It arrives max(1, ceil(delay)) steps from now, or under "event" exactly `delay` from now.
        A name that never existed raises here. Mail to a removed agent becomes a dead letter.
        """
        try:
            if isinstance(to, Agent) and to.model is self.model and not delay:
                queue: Mailer = self.model._engine.queue
                return queue.send_quickly(self, to, content, conversation)
        except AttributeError:
            pass
        return _queue_of(self).send(self, to, content, delay, conversation)

    def reply(self, message: "Mail", content: Any, delay: float = 0) -> int:
        """Send to the sender of `message`, in the same conversation."""
        try:
            queue, to, conversation = self.model._engine.queue, message.source, message.conversation
        except AttributeError:
            _queue_of(self)
            raise InputError(f"reply takes the message to answer first, not {message!r}.") from None
        if queue.parent == message.id and not delay:
            return queue.send_quickly(self, to, content, conversation)
        return queue.reply(self, message, content, delay)

    def broadcast(self, content: Any, delay: float = 0, conversation: Any = None) -> int:
        """Send to every other agent. Each gets its own copy, and none becomes a dead letter."""
        return _queue_of(self).send(self, "all", content, delay, conversation)

    def cancel(self, id: int) -> bool:
        """Stop a message that has not yet arrived, such as a timer. False if it is too late."""
        if not hasattr(id, "__index__"):
            raise InputError(f"cancel takes the id that send returned, not {id!r}.")
        return _queue_of(self).cancel(int(id))

    async def request(self, to: Any, content: Any, timeout: float | None = None) -> "Mail":
        """Send, and wait for the reply. Needs the "event" schedule.

        Raises a TimeoutError after `timeout` seconds, or at once if no answer can come.
        Meanwhile, this agent's other mail waits.
        """
        return await _queue_of(self).request(self, to, content, timeout)

    async def get_data(
        self, to: Any, key: Any, default: Any = _NO_DEFAULT, timeout: float | None = None
    ) -> Any:
        """Read an agent's observable field, or from `hb.ENV` a key of the model's memory.

        With no default, a missing key raises KeyError.
        """
        found, value = await _queue_of(self).ask_for_data(self, to, timeout, key)
        if not found and default is _NO_DEFAULT:
            who = getattr(to, "name", to)
            raise UnknownNameError(
                f"{who} has no {key!r} to show. Check the key, or pass default=."
            )
        return value if found else default

    async def set_data(self, to: Any, key: Any, value: Any, timeout: float | None = None) -> None:
        """Write what `get_data` reads."""
        await _queue_of(self).ask_for_data(self, to, timeout, key, value, None)

    async def update_data(
        self,
        to: Any,
        key: Any,
        function: Callable[[Any], Any],
        default: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Replace a value by `function(value)` with nothing in between, and return the new one."""
        return (await _queue_of(self).ask_for_data(self, to, timeout, key, default, function))[1]

    def migrate(self, container: str) -> None:
        """Move to another container at the end of this step, with timers, mail and random stream.

        The agent's attributes travel, or else what its `save_state()` returns, for its
        `load_state(state)`. There `on_arrival()` runs instead of `setup`. If there is no such
        container, or the state cannot be sent, this raises and the agent stays.
        """
        _queue_of(self).migrate(self, container)

    def can_migrate(self, container: str) -> bool:
        """Whether `container` is another container of the cluster now."""
        return _queue_of(self).can_migrate(container)

    def receive(self, message: "Mail") -> Any:
        """Hook: gets each message that no `hb.on` handler takes."""

    def idle(self) -> Any:
        """Hook: runs in a step in which the agent had no mail."""

    def perceives(self, other: Any) -> bool:
        """Hook: whether `see` gets this view of another agent."""
        return True

    def see(self, others: list[Any]) -> Any:
        """Hook: begins each turn, with read-only views of the others."""

    def setup(self) -> Any:
        """Hook: runs once, after the model's `setup` or at the end of the step that added it."""

    def step(self) -> Any:
        """Hook: the last part of the agent's turn, after `see` and its mail or `idle`."""


Agent._declared = Schema(Agent, RESERVED)


def all_classes() -> list[type[Agent]]:
    """Every class of agents that has been defined so far."""
    return [Agent, *subclasses(Agent)]


def defines(cls: type, method: str) -> bool:
    """Whether agents of `cls` have something to do when `method` is called."""
    if method == TURN:
        return any(defines(cls, hook) for hook in ("see", "idle", "step"))
    found = getattr(cls, method, None)
    is_blank = method in HOOKS and str(getattr(found, "__module__", "")).startswith(FRAMEWORK)
    return callable(found) and not is_blank


def field_of(cls: type, name: str) -> Field:
    fields = schema_of(cls).fields
    if name in fields:
        return fields[name]
    raise InputError(f"{cls.__name__} has no field {name!r}. {unknown_field_cure(name, fields)}")


def unknown_field_cure(name: str, known: Iterable[str]) -> str:
    return {
        "model": "An agent gets its model from model.add(agent).",
        "name": "Name an agent with model.add(agent, name=...).",
        "pos": "Place an agent with space.place(agent, pos).",
    }.get(name) or suggest(name, known)


def _queue_of(agent: Agent[M]) -> Mailer:
    try:
        return agent.model._engine.queue
    except AttributeError:
        raise not_added(agent) from None


def not_added(agent: object) -> RunError:
    return RunError(
        f"This {type(agent).__name__} is in no model yet. Call model.add(agent) first, "
        "and leave what needs the model to the agent's setup."
    )


def missing_field(cls: type, name: str) -> InputError:
    return InputError(
        f"{cls.__name__} needs a value for {name!r}. Pass {name}=..., or give the field a default."
    )


def given_by_position(cls: type[Agent]) -> DefinitionError:
    title, fields = cls.__name__, ", ".join(cls._declared.fields) or "it has none"
    if cls.__init__ is Agent.__init__:
        cause, cure = f"{title} was given", f"model.add({title}())"
    else:
        cause, cure = f"{title}.__init__ gave super().__init__", "super().__init__()"
    return DefinitionError(
        f"{cause} a value by position, but an agent takes only its fields, by name ({fields}). "
        f"Unlike in Mesa, it gets its model and id when it is added: leave them out, as in {cure}."
    )


def in_several_spaces(agent: Agent) -> RunError:
    return RunError(f"{agent.name} is in several spaces. Ask one of them: space.position(agent).")


def check_class(cls: object) -> None:
    if not all(isinstance(each, type) for each in (cls if isinstance(cls, tuple) else (cls,))):
        raise InputError(f"Expected a class of agents, or a tuple of them, not {cls!r}.")
