"""A role-activity workflow as plain data: for each role, the steps that it takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from hubbub.patterns.common import PatternError

# A text is an activity: the name of a method of whoever holds the role.
Step: TypeAlias = "str | Interaction | Start | Choice | Repeat | Fork"


@dataclass(frozen=True)
class Interaction:
    """Happens when every role that has an interaction of this name has come to it."""

    name: str


@dataclass(frozen=True)
class Start:
    """Sets another role going, once. Roles that nobody starts begin with the case."""

    role: str


@dataclass(frozen=True)
class Choice:
    """Does an activity, and then the branch whose key it returned."""

    activity: str
    branches: Mapping[Any, Sequence[Step]]


@dataclass(frozen=True)
class Repeat:
    """Takes the steps and then does the activity `until`, again and again until that is true."""

    steps: Sequence[Step]
    until: str


@dataclass(frozen=True, init=False)
class Fork:
    """Takes several lists of steps side by side, and joins them: it ends when all have."""

    branches: tuple[Sequence[Step], ...]

    def __init__(self, *branches: Sequence[Step]) -> None:
        object.__setattr__(self, "branches", branches)


@dataclass(init=False)
class Workflow:
    """`Workflow(buyer=[...], seller=[...])`. A `Case` carries it out.

    Raises on what is no step, an interaction that only one role has, and a role that is unknown
    or could never start.
    """

    roles: dict[str, Sequence[Step]]

    def __init__(self, /, **roles: Sequence[Step]) -> None:
        self.roles = roles
        self._parties: dict[str, list[str]] = {}
        starts: dict[str, list[str]] = {role: [] for role in roles}
        for role, steps in roles.items():
            for step in _walk(role, steps):
                if isinstance(step, Start):
                    if step.role not in list(roles):
                        raise PatternError(
                            f"{role} starts {step.role!r}, which is no role. "
                            f"Choose from: {', '.join(roles)}."
                        )
                    starts[role].append(step.role)
                elif isinstance(step, Interaction) and role not in self._parties.get(step.name, ()):
                    self._parties.setdefault(step.name, []).append(role)
        for name, parties in self._parties.items():
            if len(parties) < 2:
                raise PatternError(
                    f"Only {parties[0]} has the interaction {name!r}. Give it to its partner too, "
                    "under the same name."
                )
        self._first = [role for role in roles if not any(role in each for each in starts.values())]
        reached = list(self._first)
        for role in reached:
            reached += [each for each in dict.fromkeys(starts[role]) if each not in reached]
        if unreached := [role for role in roles if role not in reached]:
            raise PatternError(
                f"{' and '.join(unreached)} can never start. Take out a Start, so that one of "
                "them begins with the case."
            )


def _walk(role: str, steps: object) -> Iterator[Step]:
    if not isinstance(steps, list | tuple):
        raise PatternError(f"{role} has {steps!r} where a list of steps belongs. Put it in [...].")
    for step in steps:
        inner: Sequence[object] = ()
        match step:
            case str() | Interaction(str()) | Start():
                pass
            case Choice(str(), Mapping() as branches):
                inner = list(branches.values())
            case Repeat(body, str()):
                inner = [body]
            case Fork():
                inner = step.branches
            case _:
                raise PatternError(
                    f'{role} has {step!r}, which is no step. Use "activity", Interaction("name"), '
                    'Start("role"), Choice("activity", {key: [...]}), '
                    'Repeat([...], until="activity") or Fork([...], [...]).'
                )
        yield step
        for each in inner:
            yield from _walk(role, each)
