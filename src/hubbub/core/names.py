"""Agents' names: those given to `add`, those from tables, and the default `Class#id`."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError, UnknownNameError, suggest

if TYPE_CHECKING:
    from hubbub.core.engine import Engine

DEFAULT_NAME = re.compile(r"\w+#([0-9]{1,10})")
RESERVED_NAMES = ("ENV", "all")
_SUGGESTED_FROM = 20_000  # comparing with more names would hold up the error


def is_cache(name: str) -> bool:
    """Whether a variable's name says that it only saves work."""
    return bool(re.search("(cached?|memo|memoi[sz]ed)(?![a-z])", name, re.IGNORECASE))


def canonical(text: str) -> str:
    """The one form of text that Unicode can spell in several, as with é and e plus an accent."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


class NameColumn(Protocol):
    """The different names of agents with consecutive ids."""

    def __len__(self) -> int: ...

    def __getitem__(self, place: int) -> str: ...

    def find(self, name: str) -> int | None: ...

    def uncanonical(self) -> list[str]: ...


class GivenNames(Mapping[int, str]):
    """The name of each agent that was given one, by id."""

    def __init__(self) -> None:
        self.single: dict[int, str] = {}
        self.columns: list[NameColumn] = []
        self.firsts: list[int] = []  # the id at the top of each column

    def get(self, id: int, default: Any = None) -> Any:
        if self.firsts and (rank := bisect_right(self.firsts, id)):
            column, place = self.columns[rank - 1], id - self.firsts[rank - 1]
            if place < len(column):
                return column[place]
        return self.single.get(id, default)

    def __getitem__(self, id: int) -> str:
        name: str | None = self.get(id)
        if name is None:
            raise KeyError(id)
        return name

    def __iter__(self) -> Iterator[int]:
        pairs = zip(self.firsts, self.columns, strict=True)
        return chain(self.single, *(range(first, first + len(each)) for first, each in pairs))

    def __len__(self) -> int:
        return len(self.single) + sum(map(len, self.columns))


class Names:
    """A name keeps its spelling, and is found by any that has the same canonical form."""

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self._ids: dict[str, int] = {}
        self._found: dict[str, int] = {}  # in the columns, which are slow to search
        self._columns_end = 0
        self._other_spellings: dict[str, dict[str, None]] = {}  # by canonical form
        self.given = GivenNames()
        self.aliases: dict[str, int] = {}  # the provisional ids of newborns, by default name

    def check_free(self, name: str) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"An agent's name must be some text, not {name!r}.")
        if name in RESERVED_NAMES or "@" in name or DEFAULT_NAME.fullmatch(canonical(name)):
            raise InputError(
                f"The name {name!r} is reserved, as are 'ENV', 'all', names with '@' and "
                "names like 'Sheep#7'. Choose another."
            )
        if self.find(name) is not None:
            raise InputError(f"There already is an agent named {name!r}. Choose another name.")

    def give(self, name: str, id: int) -> None:
        self._ids[name] = id
        self.given.single[id] = name
        self._note_spelling(name)

    def give_column(self, names: NameColumn, first: int) -> None:
        self.given.columns.append(names)
        self.given.firsts.append(first)
        self._columns_end = first + len(names)
        self._found.clear()
        for name in names.uncanonical():
            self._note_spelling(name)

    def _note_spelling(self, name: str) -> None:
        if (form := canonical(name)) != name:
            self._other_spellings.setdefault(form, {})[name] = None

    def _spellings(self, name: str) -> Iterable[str]:
        """Its own comes first, as an old checkpoint may hold an agent for each."""
        form = canonical(name)
        if form is name and form not in self._other_spellings:
            return (name,)
        return dict.fromkeys([name, form, *self._other_spellings.get(form, ())])

    def take_back(self, agents: Iterable[Agent], first: int) -> None:
        """Forget the names of `agents`, who are all those from the id `first` on."""
        given = self.given
        for agent in agents:
            given.single.pop(agent._id, None)
        while given.firsts and given.firsts[-1] >= first:
            del given.firsts[-1], given.columns[-1]
        self._columns_end = min(self._columns_end, first)
        self._found.clear()

    def _in_columns(self, name: str) -> int:
        if name in self._found:
            return self._found[name]
        for first, column in zip(self.given.firsts[::-1], self.given.columns[::-1], strict=True):
            if (place := column.find(name)) is not None:
                self._found[name] = first + place
                return first + place
        return -1

    def id_of(self, name: str) -> int | None:
        """The id of the last agent that can have had this name, removed or not."""
        ids = map(self._id_as_spelled, self._spellings(name))
        return max((id for id in ids if id is not None), default=None)

    def _id_as_spelled(self, name: str) -> int | None:
        if name in self.aliases:
            return self.aliases[name]
        id = self._ids.get(name, -1)
        if id >= self._columns_end:
            return id
        if match := DEFAULT_NAME.fullmatch(name):
            return int(match[1]) if int(match[1]) < self.engine.store.next_id else None
        id = max(id, self._in_columns(name))
        return None if id < 0 else id

    def living(self, id: int) -> Agent | None:
        engine = self.engine
        found = engine.store.objects(engine.store.everyone.between(id, id + 1))
        return found[0] if found else None

    def find(self, name: str) -> Agent | None:
        """The living agent of that name."""
        for spelling in self._spellings(name):
            id = self._id_as_spelled(spelling)
            agent = None if id is None else self.living(id)
            if agent is not None and agent.name == spelling:
                return agent
        return None

    def was_removed(self, name: str) -> bool:
        id = self.id_of(name)
        return id is not None and self.living(id) is None

    def unknown(self, name: str, coming: Iterable[str] = ()) -> UnknownNameError:
        if self.was_removed(name):
            return UnknownNameError(f"The agent {name!r} has been removed.")
        known = list(islice(chain(coming, self.given.values()), _SUGGESTED_FROM))
        cure = suggest(name, known) if known else "Default names look like 'Sheep#7'."
        return UnknownNameError(f"There is no agent named {name!r}. {cure}")
