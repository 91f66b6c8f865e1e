"""Agents' names: those given to `add`, and the default `Class#id`."""

import re
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError, UnknownNameError, suggest

if TYPE_CHECKING:
    from hubbub.core.engine import Engine

_DEFAULT_NAME = re.compile(r"\w+#([0-9]{1,10})")


class Names:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._ids: dict[str, int] = {}
        self.given: dict[int, str] = {}

    def check_free(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"An agent's name must be some text, not {name!r}.")
        if name in ("ENV", "all") or "@" in name or _DEFAULT_NAME.fullmatch(name):
            raise InputError(
                f"The name {name!r} is reserved, as are 'ENV', 'all', names with '@' and "
                "names like 'Sheep#7'. Choose another."
            )
        if self.find(name) is not None:
            raise InputError(f"There already is an agent named {name!r}. Choose another name.")

    def give(self, name: str, id: int) -> None:
        self._ids[name] = id
        self.given[id] = name

    def id_of(self, name: str) -> int | None:
        """The id of the last agent that can have had this name, removed or not."""
        if name in self._ids:
            return self._ids[name]
        match = _DEFAULT_NAME.fullmatch(name)
        return int(match[1]) if match and int(match[1]) < self._engine.next_id else None

    def living(self, id: int) -> Agent[Any] | None:
        engine = self._engine
        found = engine.objects(engine.everyone.between(id, id + 1))
        return found[0] if found else None

    def find(self, name: str) -> Agent[Any] | None:
        """The living agent of that name."""
        id = self.id_of(name)
        agent = None if id is None else self.living(id)
        return agent if agent is not None and agent.name == name else None

    def was_removed(self, name: str) -> bool:
        id = self.id_of(name)
        return id is not None and self.living(id) is None

    def unknown(self, name: str) -> UnknownNameError:
        if self.was_removed(name):
            return UnknownNameError(f"The agent {name!r} has been removed.")
        cure = suggest(name, self._ids) if self._ids else "Default names look like 'Sheep#7'."
        return UnknownNameError(f"There is no agent named {name!r}. {cure}")
