"""The base class of agents."""

from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Never, TypeVar, dataclass_transform

from hubbub.core.errors import AccessError, DefinitionError, InputError, RunError, suggest
from hubbub.core.fields import FRAMEWORK, REQUIRED, Declared
from hubbub.core.missing import as_held
from hubbub.core.random import Stream
from hubbub.core.talker import Talker
from hubbub.core.talker import not_added as not_added

if TYPE_CHECKING:
    import typing_extensions

    from hubbub.messaging.events import Event
    from hubbub.simulation.model import Model

    M = typing_extensions.TypeVar("M", bound=Model, default=Any)
else:
    M = TypeVar("M")

# This list never grows: a name added to the framework later yields to the user's.
RESERVED = frozenset({
    "id", "name", "model", "random", "pos", "removed", "send", "cancel", "broadcast", "reply",
    "log", "remove", "setup", "perceives", "see", "receive", "idle", "step",
    "_id", "_name", "_removed", "_stream", "_home", "_pos", "_elsewhere", "_declared", "_ref",
})  # fmt: skip


HOOKS = ("setup", "perceives", "see", "receive", "idle", "step")
TURN = "<turn>"  # the stage that is a whole turn


def _refuse_id(agent: Any, value: Any) -> None:
    raise AccessError("The model gives each agent its id. Keep your own in another field.")


set_attribute = object.__setattr__  # for a value that needs no converting


def _set_converted(agent: Any, name: str, value: Any) -> None:
    """The `__setattr__` of a class with fields. It stores what the compiled engine would."""
    plain = agent._declared.plain_classes
    if name in plain and type(value) not in plain[name]:
        value = agent._declared.fields[name].type.converted(value)
    set_attribute(agent, name, value)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Agent(Talker, Generic[M]):
    """One actor of a model. Annotated attributes are its fields: `energy: float = 5.0`.

    The constructor takes the fields by name, and raises on one that is unknown, missing or of
    the wrong type. `id`, `name`, `model` and `random` exist once the agent has been added.
    """

    model: M
    _id: int
    _name: str | None = None
    _removed: bool
    _stream: Stream | None
    _home: Any  # see space/index.py
    _pos: Any
    _elsewhere: dict[Any, Any] | None
    _declared: ClassVar[Declared]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._declared = Declared(cls, RESERVED)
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

    def __init__(self, /, *positional: Never, **fields: Any) -> None:
        declared = self._declared
        if positional:
            raise given_by_position(declared.cls)
        exact = declared.exact_types
        if not (exact or fields):
            return
        setter: Any = declared.cls.__setattr__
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
        return (engine.actor is self and self._stream) or engine.stream(self)

    @property
    def pos(self) -> Any:
        """The position in the agent's one space. None if it is in none; raises if in several."""
        try:
            if not self._elsewhere:
                return self._pos
        except AttributeError:
            return None
        raise in_several_spaces(self)

    @pos.setter
    def pos(self, value: Any) -> None:
        raise AccessError(
            "pos is read-only. Use space.place(agent, pos) or space.move(agent, pos)."
        )

    def remove(self) -> None:
        """Leave the model, every set and every space at once. Doing so twice is harmless."""
        try:
            engine = self.model._engine
        except AttributeError:
            raise not_added(self) from None
        engine.remove(self)

    def log(self, event: "Event") -> None:
        """Add a row to `results.events[type(event)]`. Anything but an `hb.Event` raises."""
        try:
            engine = self.model._engine
        except AttributeError:
            raise not_added(self) from None
        engine.log(event, self)

    def setup(self) -> Any:
        """Hook: runs once, after the model's `setup` or at the end of the step that added it."""

    def step(self) -> Any:
        """Hook: the last part of the agent's turn, after `see` and its mail or `idle`."""


Agent._declared = Declared(Agent, RESERVED)


def all_classes() -> list[type[Agent[Any]]]:
    """Every class of agents that has been defined so far."""
    classes: list[type[Agent[Any]]] = []
    waiting: list[Any] = [Agent]
    while waiting:
        classes.append(waiting.pop())
        waiting += type.__subclasses__(classes[-1])
    return classes


def defines(cls: type, method: str) -> bool:
    """Whether agents of `cls` have something to do when `method` is called."""
    if method == TURN:
        return any(defines(cls, hook) for hook in ("see", "idle", "step"))
    found = getattr(cls, method, None)
    is_blank = method in HOOKS and str(getattr(found, "__module__", "")).startswith(FRAMEWORK)
    return callable(found) and not is_blank


def field_of(cls: Any, name: str) -> Any:
    fields = cls._declared.fields
    if name in fields:
        return fields[name]
    raise InputError(f"{cls.__name__} has no field {name!r}. {unknown_field_cure(name, fields)}")


def unknown_field_cure(name: str, known: Iterable[str]) -> str:
    return {
        "model": "An agent gets its model from model.add(agent).",
        "name": "Name an agent with model.add(agent, name=...).",
        "pos": "Place an agent with space.place(agent, pos).",
    }.get(name) or suggest(name, known)


def missing_field(cls: type, name: str) -> InputError:
    return InputError(
        f"{cls.__name__} needs a value for {name!r}. Pass {name}=..., or give the field a default."
    )


def given_by_position(cls: Any) -> DefinitionError:
    title, fields = cls.__name__, ", ".join(cls._declared.fields) or "it has none"
    if cls.__init__ is Agent.__init__:
        cause, cure = f"{title} was given", f"model.add({title}())"
    else:
        cause, cure = f"{title}.__init__ gave super().__init__", "super().__init__()"
    return DefinitionError(
        f"{cause} a value by position, but an agent takes only its fields, by name ({fields}). "
        f"Unlike in Mesa, it gets its model and id when it is added: leave them out, as in {cure}."
    )


def in_several_spaces(agent: Agent[Any]) -> RunError:
    return RunError(f"{agent.name} is in several spaces. Ask one of them: space.position(agent).")


def check_class(cls: Any) -> None:
    if not all(isinstance(each, type) for each in (cls if isinstance(cls, tuple) else (cls,))):
        raise InputError(f"Expected a class of agents, or a tuple of them, not {cls!r}.")
