"""An agent's `__dict__`, as the user's code sees it during a turn."""

from typing import NoReturn

from hubbub.core.agent import STATE, Agent
from hubbub.simultaneous import rules
from hubbub.simultaneous.turn import Turn


class Own(dict[str, object]):
    """The fields of a turn that has asked for its agent's: what this lacks has been deleted."""


class Others(dict[str, object]):
    """Another agent's, as it was."""

    def __init__(self, turn: Turn, agent: Agent, attributes: dict[str, object]) -> None:
        show = turn.host.ownership.show
        super().__init__({n: v if n in STATE else show(turn, v) for n, v in attributes.items()})
        self._names = turn.agent.name, agent.name

    def _refuse(self, *arguments: object, **more: object) -> NoReturn:
        raise rules.wrote_other(*self._names, "__dict__")

    __setitem__ = __delitem__ = __ior__ = pop = popitem = clear = update = setdefault = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)
