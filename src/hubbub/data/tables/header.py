"""Finds a table's header, and says which column holds what."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from hubbub.core.errors import InputError, suggest
from hubbub.data.tables.table import Table

Ignore = bool | str | Iterable[str]

SEARCHED_ROWS = 200


def key(text: str) -> str:
    """What is left of a heading without its case and spacing."""
    return re.sub(r"[\s_.\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", text).casefold())


def best_header(rows: Sequence[Sequence[str]], expected: Iterable[str]) -> tuple[int, int, int]:
    """The row that is most like a header: its expected headings, its filled cells and its place."""
    keys = set(map(key, expected))
    known = [len(keys.intersection(map(key, row))) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return 0, 0, 0
    scores = known if any(known) else filled
    place = scores.index(max(scores))
    if filled[place] == 1:  # perhaps a title that is a field's name
        place = max(range(len(rows)), key=lambda row: (scores[row], filled[row]))
    return known[place], filled[place], place


class Matching:
    """Hands out a table's columns, and objects to those left over."""

    def __init__(self, table: Table, ignore: Ignore) -> None:
        self._table = table
        self._ignores_unknown = ignore is True
        if isinstance(ignore, bool) or ignore is None:
            ignore = ()
        listed = (
            list(ignore)
            if isinstance(ignore, Iterable) and not isinstance(ignore, str)
            else [ignore]
        )
        if not all(isinstance(each, str) for each in listed):
            raise InputError(f"ignore= takes True, a heading or a list of them, not {ignore!r}.")
        ignored = {key(str(each)) for each in listed}
        self._left = {
            place: heading
            for place, heading in enumerate(table.headings)
            if key(heading) not in ignored
        }

    def take(self, *names: str, rivals: Collection[str] = ()) -> int | None:
        """The column with any of these names. One spelled exactly as a rival is left to that."""
        keys = set(map(key, names))
        found = [
            place
            for place, heading in self._left.items()
            if key(heading) in keys and (heading in names or heading not in rivals)
        ]
        if len(found) > 1:
            one, other = (f"{place + 1} ({self._left[place]!r})" for place in found[:2])
            raise self._table.header_fault(
                f"columns {one} and {other} both stand for {names[0]!r}. Remove or rename one."
            )
        if not found:
            return None
        del self._left[found[0]]
        return found[0]

    def missing(self, name: str, cure: str) -> InputError:
        hint = suggest(name, self._left.values())
        if hint.startswith("Did"):
            hint = f"Is it misspelled as {hint.removeprefix('Did you mean ')}"
        else:
            hint = f"The headings are {', '.join(map(repr, self._table.headings)):.300}."
        return self._table.header_fault(f"there is no column {name!r}. {hint} {cure}")

    def finish(self, what: str, known: Iterable[str]) -> None:
        """Raise if a column has been neither taken nor ignored."""
        if self._ignores_unknown:
            return
        for place, heading in self._left.items():
            if heading:
                raise self._table.header_fault(
                    f"column {heading!r} is not {what}. {suggest(heading, known)} To pass over "
                    f"it, give ignore={list(self._left.values())!r:.300} or ignore=True."
                )
            for batch in self._table.batches():
                if (filled := batch.columns[place].values.is_not_null()).any():
                    raise self._table.fault(
                        batch.start + filled.arg_true()[0],
                        place,
                        'this column has no heading. Give it one, or pass over it with ignore="".',
                    )
