"""What one browser has chosen to look at."""

from dataclasses import dataclass

GROWTH, MOST_OPENINGS = 25, 2  # of a text or list that is cut, each time the reader asks for more


@dataclass(frozen=True)
class Wishes:
    """An empty text leaves the choice open."""

    space: str = ""
    color_by: str = ""
    inspect: str = ""  # an agent's name, or "#" and its id
    agent: str = ""  # this and the next two filter the messages
    conversation: str = ""
    flow: str = ""
    all_digits: bool = False
    first: int = 0  # the number of the diagram's first message, or 0 for the latest ones
    opened: tuple[str, ...] = ()  # the key of a text or list, for each time that more was asked for

    def most(self, key: str, usual: int) -> int:
        """How much to show of a text or list."""
        return int(usual * GROWTH ** min(self.opened.count(key), MOST_OPENINGS))


def read_wishes(given: dict[str, object]) -> Wishes | None:
    """From a browser's JSON. None if that holds something else."""
    match given:
        case {"all_digits": bool(digits), "first": int(first), "opened": list(opened), **rest}:
            texts = {key: it for key, it in rest.items() if isinstance(it, str)}
            if texts == rest and texts.keys() <= vars(Wishes()).keys():
                return Wishes(**texts, all_digits=digits, first=first, opened=(*map(str, opened),))
    return None
