"""What an agent sees of the others."""

import inspect
from collections.abc import Callable, Iterable
from operator import attrgetter

from hubbub.core.agent import Agent, defines, in_several_spaces
from hubbub.core.engine import engine_of
from hubbub.core.errors import AccessError, RunError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.protocols import index_of
from hubbub.messaging.copies import private_copy

ALWAYS_SHOWN = ("id", "name", "pos")


class View:
    """Another agent as `see` gets it: its `id`, `name`, `pos` and observable fields, read-only."""

    __slots__ = ("_agent",)

    def __init__(self, agent: Agent) -> None:
        _set_agent(self, agent)

    def __getattr__(self, name: str) -> object:
        agent = object.__getattribute__(self, "_agent")
        if name in schema_of(agent).observables or name in ALWAYS_SHOWN:
            return private_copy(getattr(agent, name))
        raise hidden(type(agent), name)

    def __setattr__(self, name: str, value: object) -> None:
        raise AccessError("What an agent sees is read-only. Send the other a message instead.")

    def __repr__(self) -> str:
        fields = schema_of(self._agent).observables
        return f"<{self.name}{''.join(f' {name}={getattr(self, name)!r}' for name in fields)}>"


viewed: Callable[[View], Agent] = attrgetter("_agent")
_set_agent = vars(View)["_agent"].__set__


def hidden(cls: type, name: str) -> AccessError:
    if name in schema_of(cls).fields:
        cure = f"Declare it as {name} = hb.observable(...)."
    else:
        cure = suggest(name, [*ALWAYS_SHOWN, *schema_of(cls).observables])
    return AccessError(f"Others cannot see {name!r} of a {cls.__name__}. {cure}")


def nowhere(agent: Agent) -> RunError:
    return RunError(f"{agent.name} has a see_radius but is in no space. Place it, or drop that.")


def perceived(agent: Agent) -> list[View]:
    radius = agent.see_radius
    if radius is None:
        others: Iterable[Agent] = (other for other in agent.model.agents if other is not agent)
    else:
        spaces = engine_of(agent.model).homes
        homes = [each for each in spaces if index_of(each).position(agent) is not None]
        if len(homes) != 1:
            raise in_several_spaces(agent) if homes else nowhere(agent)
        others = homes[0].neighbors(agent, radius)
    views = map(View, others)
    if not defines(type(agent), "perceives"):
        return list(views)
    if inspect.iscoroutinefunction(agent.perceives):
        finish = engine_of(agent.model).control.waiter.finish
        return [view for view in views if finish(agent.perceives(view))]
    return list(filter(agent.perceives, views))
