"""Agents hold roles in groups, and mail can go to a role."""

from typing import Any

import hubbub as hb
from hubbub.patterns.common import M, PatternError


class RoleAgent(hb.Agent[M]):
    """Holds any number of roles, each in a group. The group "" serves where one is enough.

    Roles are kept on their holders, so they leave with them.
    """

    _roles: tuple[tuple[str, str], ...] = ()

    @property
    def roles(self) -> tuple[tuple[str, str], ...]:
        """Each (role, group) that it holds, in order of taking."""
        return self._roles

    def take_role(self, role: str, group: str = "") -> None:
        """Hold a role. Doing so twice is harmless. This works before the agent is added, too."""
        if not (isinstance(role, str) and isinstance(group, str)):
            raise PatternError(f"A role and its group are texts, not {role!r} and {group!r}.")
        if (role, group) not in self._roles:
            self._roles = (*self._roles, (role, group))

    def drop_role(self, role: str, group: str = "") -> None:
        """Hold a role no longer. Doing so twice is harmless."""
        self._roles = tuple(each for each in self._roles if each != (role, group))

    def holders(self, role: str, group: str = "") -> "hb.AgentSet[RoleAgent[Any]]":
        """Who holds a role now, by id. This looks at every `RoleAgent` of the model."""
        return self.model.agents.of(RoleAgent).where(lambda agent: (role, group) in agent._roles)

    def send_to_role(
        self, role: str, content: Any, group: str = "", delay: float = 0, conversation: Any = None
    ) -> int:
        """Send to all who hold a role now, the sender included. Raises if nobody does."""
        if not (holders := self.holders(role, group)):
            raise PatternError(
                f"Nobody holds the role {role!r}{in_group(group)}, so {self.name} cannot write "
                "to it. Let an agent call take_role first, or check holders(...) before sending."
            )
        return self.send(holders, content, delay, conversation)


def in_group(group: str) -> str:
    return f" in the group {group!r}" if group else ""
