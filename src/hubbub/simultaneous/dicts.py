"""An agent's `__dict__`, as the user's code sees it during a turn."""

from typing import Any, NoReturn

from hubbub.core.agent import STATE
from hubbub.simultaneous import rules


class Own(dict[str, Any]):
    """The fields of a turn that has asked for its agent's: what this lacks has been deleted."""


class Others(dict[str, Any]):
    """Another agent's, as it was."""

    def __init__(self, turn: Any, agent: Any, attributes: dict[str, Any]) -> None:
        show = turn.host.ownership.show
        super().__init__({n: v if n in STATE else show(turn, v) for n, v in attributes.items()})
        self._names = turn.agent.name, agent.name

    def _refuse(self, *arguments: Any, **more: Any) -> NoReturn:
        raise rules.wrote_other(*self._names, "__dict__")

    __setitem__ = __delitem__ = __ior__ = pop = popitem = clear = update = setdefault = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
