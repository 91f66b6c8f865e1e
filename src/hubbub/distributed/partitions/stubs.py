"""What stands for an agent, or for a space's index, whose state is in another process."""

import sys
from types import FunctionType
from typing import TYPE_CHECKING, cast

from hubbub.core.agent import IDENTITY, STATE, Agent
from hubbub.core.engine import engine_of
from hubbub.core.fields import SCHEMA_MARKS
from hubbub.core.positions import first_position
from hubbub.core.protocols import SpaceLike, index_of
from hubbub.core.stand_ins import STAND_IN_MARKS, set_class, stand_in
from hubbub.simultaneous.namespaces import is_users

if TYPE_CHECKING:
    from hubbub.distributed.partitions.store import SplitStore

_KNOWN = frozenset({*IDENTITY, "id", "name", "removed", *SCHEMA_MARKS, *STAND_IN_MARKS})


def split_store(model: object) -> "SplitStore":
    return cast("SplitStore", engine_of(model).store)


class Stub:
    """An agent whose state is in another process. Its store hears when more is asked of it."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __getattribute__(self, name: str) -> object:
        is_known = name in _KNOWN or (name.startswith("__") and name != "__reduce_ex__")
        if name == "__dict__":
            is_known = not is_users(sys._getframe(1).f_globals.get("__name__"))
        if not (is_known or type(getattr(type(self), name, None)) is FunctionType):
            split_store(self.model).touch(self, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        split_store(self.model).touch(self, name)
        is_filled = not issubclass(type(self), Stub)  # then its own class converts the value
        (setattr if is_filled else object.__setattr__)(self, name, value)

    def __delattr__(self, name: str) -> None:
        split_store(self.model).touch(self, name)
        (object.__delattr__ if issubclass(type(self), Stub) else delattr)(self, name)


def make_stub(agent: Agent) -> None:
    if not isinstance(agent, Stub):
        attributes = vars(agent)
        kept = {name: attributes.get(name) for name in IDENTITY}
        set_class(agent, stand_in(type(agent), Stub))  # first, as another thread may be reading
        attributes.update(kept)
        for name in attributes.keys() - kept.keys():
            del attributes[name]


def fill(agent: Agent, state: dict[str, object]) -> None:
    """Make a stub, or a ghost that is out of date, an agent with this state."""
    for name in vars(agent).keys() - IDENTITY:  # a ghost's, which its agent may have deleted since
        del vars(agent)[name]
    vars(agent).update(dict.fromkeys(STATE))
    for name, value in state.items():
        object.__setattr__(agent, name, value)
    set_class(agent, agent.__class__)


class StubIndex:
    """A space's index while its agents are elsewhere."""

    def __init__(self, space: SpaceLike) -> None:
        self._space = space

    def position(self, agent: Agent) -> object:
        return first_position(agent)  # a stub fetches the others itself

    def leave(self, agent: Agent, pos: object) -> None:
        """A newborn is in no index until it has been shipped."""

    def forget_empties(self) -> None:
        """It has listed none."""

    def __getattr__(self, name: str) -> object:
        engine_of(self._space).store.make_whole("the model's own code uses the space")
        return getattr(index_of(self._space), name)
