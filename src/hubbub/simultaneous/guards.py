"""Keeps a turn's writes to its attributes from being seen by others.

For the length of a run, each attribute of a class's agents is covered by a descriptor, and so is
each of the model's that can change in place. It does nothing outside a turn, so other models can
use the class meanwhile. It goes afterwards, as it makes the class several times slower.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from types import MemberDescriptorType
from typing import Any, NoReturn, cast

from hubbub.core.agent import RESERVED, STATE, Agent
from hubbub.core.fields import REQUIRED, Cover, schema_of
from hubbub.core.identity import id_of
from hubbub.core.protocols import CURRENT_TURN
from hubbub.core.reflection import uncovered
from hubbub.core.types import Opaque
from hubbub.simultaneous import rules
from hubbub.simultaneous.kinds import ATOMS, KINDS
from hubbub.simultaneous.namespaces import is_users, set_or_delete
from hubbub.simultaneous.ownership import MODEL, Holdings
from hubbub.simultaneous.turn import Turn

LOCK = threading.RLock()
DELETED = Cover()  # an atom that no user has
_OURS = frozenset({"model", "__class__", *(name for name in RESERVED if name[0] == "_")})
_runs: Counter[type] = Counter()  # how many runs need each class guarded
_guards: dict[type, dict[str, "Guard"]] = {}
_loose: dict[type, dict[str, "LooseGuard"]] = {}
_replaced: dict[type, dict[str, object]] = {}  # the class's own entries, for `release`

# Only where a guard's model is in a turn does the turn matter, and then it is of this class.
_current_turn = cast(Callable[[], Turn | None], CURRENT_TURN.get)
_is_removed = vars(Agent)["removed"].fget


class Guard(Cover):
    """Takes the place of a class's entry, and stands for it."""

    def __init__(self, cls: type, name: str) -> None:
        self.cls, self.name = cls, name
        self.cover()

    def cover(self) -> None:
        self.covered = vars(self.cls).get(self.name, REQUIRED)
        self._is_plain = not (self.covered is REQUIRED or hasattr(type(self.covered), "__get__"))
        setattr(self.cls, self.name, self)

    def uncover(self) -> None:
        if vars(self.cls).get(self.name) is self:  # unless a hook has assigned to the class
            set_or_delete(self.cls, self.name, self.covered)

    def default(self, owner: object, cls: type | None) -> object:
        if self._is_plain:
            return self.covered
        if (entry := _entry(self.cls, self.name)) is REQUIRED:
            raise AttributeError(f"{self.cls.__name__!r} object has no attribute {self.name!r}")
        return entry.__get__(owner, cls) if hasattr(type(entry), "__get__") else entry


def _entry(cls: type, name: str) -> Any:
    entries = (uncovered(vars(base).get(name, REQUIRED)) for base in cls.__mro__)
    return next((entry for entry in entries if entry is not REQUIRED), REQUIRED)


class FieldGuard(Guard):
    def __get__(self, agent: Agent | None, cls: type | None = None) -> object:
        if agent is not None:
            turn, name = _current_turn(), self.name
            if turn is not None and turn.agent is agent and name in turn.fields:
                return turn.fields[name]
            if name in (attributes := agent.__dict__):
                return attributes[name]
        return self.default(agent, cls)

    def __set__(self, agent: Agent, value: object) -> None:
        turn = _current_turn()
        if turn is not None and turn.agent is agent and not turn.is_over:
            turn.fields[self.name] = value
        elif turn and _is_shared(agent, turn):
            raise rules.wrote_other(turn.agent.name, agent.name, self.name)
        else:
            self.store(agent, value)

    def store(self, agent: Agent, value: object) -> None:
        agent.__dict__[self.name] = value


class LooseGuard(FieldGuard):
    """For an attribute that may hold anything: one that is undeclared, or a list or the like."""

    def __init__(self, cls: type, name: str) -> None:
        entry = _entry(cls, name)
        self.slot = entry if type(entry) is MemberDescriptorType else None
        self._compute = entry.func if isinstance(entry, cached_property) else None
        super().__init__(cls, name)

    def __get__(self, agent: Agent | None, cls: type | None = None) -> object:
        if agent is None:
            return self.default(None, cls)
        turn, name = _current_turn(), self.name
        if turn is not None and turn.agent is agent and name in turn.fields:
            value = turn.fields[name]
            return self._missing(agent, cls, turn) if value is DELETED else value
        value = self.stored(agent) if self.slot else agent.__dict__.get(name, DELETED)
        if value is DELETED:
            return self._missing(agent, cls, turn)
        if type(value) in ATOMS or turn is None or turn.agent is agent:
            return value
        return turn.context.ownership.show(turn, value) if _is_shared(agent, turn) else value

    def _missing(self, agent: Agent, cls: type | None, turn: Turn | None) -> object:
        if self._compute and turn and _is_shared(agent, turn):
            value = self._compute(agent)
            if turn.agent is agent:  # only its own turn may fill the cache
                turn.fields[self.name] = value
            return value
        if self.slot:
            raise AttributeError(f"{self.cls.__name__!r} object has no attribute {self.name!r}")
        return self.default(agent, cls)

    def stored(self, agent: Agent) -> object:
        try:
            return self.slot.__get__(agent) if self.slot else agent.__dict__[self.name]
        except (AttributeError, KeyError):
            return DELETED

    def store(self, agent: Agent, value: object) -> None:
        if value is not DELETED:
            self.slot.__set__(agent, value) if self.slot else super().store(agent, value)
        elif self.stored(agent) is not DELETED:
            self.slot.__delete__(agent) if self.slot else agent.__dict__.pop(self.name)

    def __delete__(self, agent: Agent) -> None:
        turn = _current_turn()
        written = turn.fields if turn is not None and turn.agent is agent else {}
        if written.get(self.name, self.stored(agent)) is DELETED:
            raise AttributeError(self.name)
        self.__set__(agent, DELETED)
        if type(written) is OwnDict and not self.slot:
            del written[self.name]


class ModelGuard(Guard):
    def __init__(self, cls: type, name: str) -> None:
        self._computing = threading.RLock()
        super().__init__(cls, name)

    def __get__(self, model: object, cls: type | None = None) -> object:
        if model is None or (value := model.__dict__.get(self.name, DELETED)) is DELETED:
            if model is None or not isinstance(_entry(self.cls, self.name), cached_property):
                return self.default(model, cls)
            with self._computing:
                value = self.default(model, cls)
        turn = _current_turn()
        if turn is not None and turn.guards(model):
            turn.context.ownership.use(turn, (MODEL, self.name), value)
        return value

    def __set__(self, model: object, value: object) -> None:
        model.__dict__[self.name] = value

    def __delete__(self, model: object) -> None:
        if model.__dict__.pop(self.name, DELETED) is DELETED:
            raise AttributeError(self.name)


def _is_shared(agent: Agent, turn: Turn) -> bool:
    """Whether `turn` is under way, and the agent one that other turns can see."""
    return turn.guards(getattr(agent, "model", None)) and id_of(agent) != rules.NEWBORN


def _id(agent: Agent) -> int:
    if id_of(agent) == rules.NEWBORN:
        raise rules.no_id_yet()
    return id_of(agent).real


def _removed(agent: Agent) -> bool:
    turn = _current_turn()
    is_leaving = turn is not None and turn.agent is agent and agent in turn.leaving
    return is_leaving or _is_removed(agent)


def _noticing(cls: type[Agent]) -> Callable[[Agent, str, object], None]:
    """A `__setattr__` that covers an attribute before it is first set."""
    inner, known = cls.__setattr__, set(_OURS)
    inner = getattr(inner, "without_noticing", inner)

    def set_attribute(agent: Agent, name: str, value: object) -> None:
        if name not in known:
            cover(cls, [name])
            known.add(name)
        inner(agent, name, value)

    set_attribute.without_noticing = inner  # type: ignore[attr-defined]
    return set_attribute


class OwnDict(dict[str, object]):
    """The fields of a turn that has asked for its agent's `__dict__`. What it lacks was deleted."""


class OthersDict(dict[str, object]):
    """Another agent's `__dict__`, as it was."""

    def __init__(self, turn: Turn, agent: Agent, attributes: dict[str, object]) -> None:
        show = turn.context.ownership.show
        super().__init__({n: v if n in STATE else show(turn, v) for n, v in attributes.items()})
        self._names = turn.agent.name, agent.name

    def _refuse(self, *arguments: object, **more: object) -> NoReturn:
        raise rules.wrote_other(*self._names, "__dict__")

    __setitem__ = __delitem__ = __ior__ = pop = popitem = clear = update = setdefault = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def _get_attribute(agent: Agent, name: str) -> object:
    """A `__getattribute__` by which the user's code sees `__dict__` as it sees the attributes."""
    turn = _current_turn()
    if turn is None or turn.is_over:
        return object.__getattribute__(agent, name)
    is_open = turn.agent is agent and type(turn.fields) is OwnDict
    if name != "__dict__":
        if is_open and name in turn.fields and name not in _guards.get(type(agent), ()):
            cover(type(agent), [name])
        return object.__getattribute__(agent, name)
    real, caller = object.__getattribute__(agent, name), sys._getframe(1).f_globals.get("__name__")
    if caller == __name__:
        return turn.fields if is_open else real
    if not (is_users(caller) and _is_shared(agent, turn)):
        return real
    if turn.agent is not agent:
        return OthersDict(turn, agent, real)
    if not is_open:
        entries = (real | turn.fields).items()
        is_slot = {name for name, each in _loose[type(agent)].items() if each.slot}.__contains__
        turn.fields = OwnDict(e for e in entries if e[1] is not DELETED or is_slot(e[0]))
    return turn.fields


def watch_dicts(classes: Iterable[Any]) -> None:
    """This slows every attribute, so it is only for models whose turns name `vars` or the like."""
    with LOCK:
        for cls in classes:
            if cls.__getattribute__ in (object.__getattribute__, _get_attribute):
                _replaced[cls].setdefault("__getattribute__", REQUIRED)
                if "__getattribute__" not in vars(cls):
                    cls.__getattribute__ = _get_attribute


def guard(cls: Any) -> None:
    with LOCK:
        _runs[cls] += 1
        if _runs[cls] > 1:
            return
        _guards[cls], _loose[cls], _replaced[cls] = {}, {}, {}
        if issubclass(cls, Agent):
            entries = {"id": cls.id.getter(_id), "removed": property(_removed)}
            for name, entry in (entries | {"__setattr__": _noticing(cls)}).items():
                _replaced[cls][name] = vars(cls).get(name, REQUIRED)
                setattr(cls, name, entry)
            found = [(name, uncovered(e)) for base in cls.__mro__ for name, e in vars(base).items()]
            kinds = MemberDescriptorType, cached_property
            cover(cls, [*schema_of(cls).fields, *(n for n, e in found if isinstance(e, kinds))])
        else:
            names = [n for base in cls.__mro__ if is_users(base.__module__) for n in vars(base)]
            cover(cls, [n for n in names if isinstance(_entry(cls, n), cached_property)])


def cover(cls: type, names: Iterable[str]) -> None:
    """Guard these attributes too, unless a property or the like has charge of them."""
    with LOCK:
        if cls not in _guards:
            return
        for name in [each for each in names if each not in _guards[cls] and each not in _OURS]:
            entry, field = _entry(cls, name), schema_of(cls).fields.get(name)
            is_slot = type(entry) is MemberDescriptorType
            if hasattr(type(entry), "__set__") and not is_slot:
                continue
            if not issubclass(cls, Agent):
                if not is_slot:
                    _guards[cls][name] = ModelGuard(cls, name)
            elif field and not (is_slot or isinstance(field.type, Opaque)):
                _guards[cls][name] = FieldGuard(cls, name)
            else:
                _guards[cls][name] = guard = LooseGuard(cls, name)
                _loose[cls] = _loose[cls] | {name: guard}  # another thread may be reading it


def mend(cls: type) -> None:
    """Cover again what a hook has assigned to the class."""
    with LOCK:
        for name, each in _guards[cls].items():
            if vars(cls).get(name) is not each:
                each.cover()


def release(cls: type) -> None:
    with LOCK:
        _runs[cls] -= 1
        if _runs[cls]:
            return
        del _runs[cls], _loose[cls]
        for each in _guards.pop(cls).values():
            each.uncover()
        for name, entry in _replaced.pop(cls).items():
            set_or_delete(cls, name, entry)


def has_loose(cls: type) -> bool:
    return bool(_loose[cls])


def loose_attributes(agent: Agent) -> dict[str, object]:
    """Those that can hold objects."""
    return {name: each.stored(agent) for name, each in _loose[type(agent)].items()}


def holdings(by_class: Mapping[type[Agent], Sequence[Agent]]) -> Holdings:
    """For each agent, the values of its attributes that are no atoms."""
    found: Holdings = {}
    for cls, agents in by_class.items():
        states = list(map(vars, agents)) if _loose[cls] else []
        for name, each in _loose[cls].items():
            column = map(each.stored, agents) if each.slot else map(dict.get, states, repeat(name))
            if not ATOMS.issuperset(map(type, values := list(column))):
                for agent, value in zip(agents, values, strict=True):
                    if KINDS[type(value)]:
                        found.setdefault(agent, []).append(value)
    return found


def keep_fields(agent: Agent, fields: dict[str, object]) -> None:
    """Store what a turn has written."""
    if type(fields) is OwnDict:
        cover(type(agent), fields)
        for name in vars(agent).keys() - fields.keys() - _OURS:
            del vars(agent)[name]
        fields = {name: value for name, value in fields.items() if name not in _OURS}
    if not _loose[type(agent)]:
        vars(agent).update(fields)
        return
    for name, value in fields.items():
        if each := _loose[type(agent)].get(name):
            each.store(agent, value)
        else:
            vars(agent)[name] = value
