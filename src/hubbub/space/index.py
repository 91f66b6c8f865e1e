"""The index of a user's own space, on the Python engine."""

from bisect import bisect_left, insort

from hubbub.core.agent import Agent
from hubbub.core.errors import DefinitionError
from hubbub.core.identity import id_of
from hubbub.core.positions import PythonIndex


class PositionIndex(PythonIndex):
    """It knows nothing of a position but its hash."""

    def __init__(self) -> None:
        super().__init__()
        self.present: dict[object, list[Agent]] = {}

    def put(self, agent: Agent, pos: object) -> bool:
        if pos is None or not _is_hashable(pos):
            raise DefinitionError(
                f"A space's locate returned {pos!r}. Make it return the position as a number, "
                "a text or a tuple."
            )
        if (old := self.position(agent)) is not None:
            self.leave(agent, old)
        self.note(agent, pos)
        self.size += 1
        insort(self.present.setdefault(pos, []), agent, key=id_of)
        return True

    def leave(self, agent: Agent, pos: object) -> None:
        self.size -= 1
        present = self.present[pos]
        del present[bisect_left(present, id_of(agent), key=id_of)]
        if not present:
            del self.present[pos]

    def at(self, pos: object) -> list[Agent]:
        return list(self.present.get(pos, ()))


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
