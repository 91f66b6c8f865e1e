"""Finds a table's header, and says which column holds what."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from hubbub.core.errors import InputError, suggest
from hubbub.data.tables.table import Table

Ignore = bool | str | Iterable[str]

SEARCHED_ROWS = 200
_NUMBER = re.compile(r"[-+]?\.?[0-9][0-9.,]*([eE][-+][0-9]+)?")


@lru_cache(maxsize=4096)  # the first rows are searched once for each separator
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
    elif known[place] == 1 and not any(filled[place + 1 : place + 2]):  # or "Name, Ward 4"
        below = next((row for row in range(place + 1, len(rows)) if filled[row]), place)
        place = below if known[below] and filled[below] >= filled[place] else place
    return known[place], filled[place], place


def find_header(label: str, rows: Sequence[Sequence[str]], expected: Iterable[str]) -> int:
    """The header's place. What is above it is passed over, so raise if it is more than a title."""
    _, filled, place = best_header(rows, expected)
    if not filled:
        raise InputError(f"{label} is empty. A table needs at least a row of headings.")
    keys, header = set(map(key, expected)), list(map(key, rows[place]))
    shapes = list(map(_shape, rows))
    is_wide = [len(shape.replace(" ", "")) > 1 for shape in shapes]
    for row in range(place - 1):
        known = [(column, each) for column, each in enumerate(map(key, rows[row])) if each in keys]
        # A title such as "Source, a survey" has a known word too, but seldom the header's shape.
        lines_up = shapes[row] == shapes[place] and any(each in enumerate(header) for each in known)
        if (len(known) > 1 or lines_up) and is_wide[row] and is_wide[row + 1]:
            raise InputError(
                f"{label}: rows {row + 1} and {place + 1} both look like the header. Keep one "
                "table, with one row of headings, and delete any title that resembles them."
            )
    top = max((row + 1 for row in range(place) if not shapes[row]), default=0)
    below = shapes[place + 1 :]
    alike = [row for row in range(top, place) if is_wide[row] and shapes[row] in below]
    # One row of words may be a title with a comma in it.
    if len(alike) > 1 or any("0" in shapes[row] for row in alike):
        raise InputError(
            f"{label}, row {alike[0] + 1}: this looks like data, but the header is row "
            f"{place + 1}. Move that to the top, or if this is a title, put an empty row below it."
        )
    return place


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _shape(row: Sequence[str]) -> str:
    """A character for each cell: 0 for a number, a for other text, and a space for neither."""
    cells = (cell.strip() for cell in row)
    return "".join("0" if is_number(c) else "a" if c else " " for c in cells).rstrip()


class Matching:
    """Hands out a table's columns, and objects to those left over."""

    def __init__(self, table: Table, ignore: Ignore) -> None:
        self.table, self.ignores_unknown = table, ignore is True
        if isinstance(ignore, bool) or ignore is None:
            ignore = ()
        is_several = isinstance(ignore, Iterable) and not isinstance(ignore, str)
        listed = list(ignore) if is_several else [ignore]
        if not all(isinstance(each, str) for each in listed):
            raise InputError(f"ignore= takes True, a heading or a list of them, not {ignore!r}.")
        ignored = {key(str(each)) for each in listed}
        columns = enumerate(table.headings)
        self._left = {place: heading for place, heading in columns if key(heading) not in ignored}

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
            raise self.table.header_fault(
                f"columns {one} and {other} both stand for {names[0]!r}. Remove or rename one."
            )
        if not found:
            return None
        del self._left[found[0]]
        return found[0]

    def left(self) -> list[int]:
        """The columns with a heading that have been neither taken nor ignored by name."""
        return [place for place, heading in self._left.items() if heading]

    def pass_over_headed(self) -> None:
        self._left = {place: heading for place, heading in self._left.items() if not heading}

    def pass_over_unheaded(self) -> None:
        self._left = {place: heading for place, heading in self._left.items() if heading}

    def missing(self, name: str, cure: str) -> InputError:
        hint = suggest(name, self._left.values())
        if hint.startswith("Did"):
            hint = f"Is it misspelled as {hint.removeprefix('Did you mean ')}"
        else:
            hint = f"The headings are {', '.join(map(repr, self.table.headings)):.300}."
        return self.table.header_fault(f"there is no column {name!r}. {hint} {cure}")

    def finish(self, what: str, known: Collection[str], use: str) -> None:
        """Raise if a column has been neither taken nor ignored. `use` says how to use it."""
        if self.ignores_unknown:
            return
        for place, heading in self._left.items():
            if heading:
                hint = suggest(heading, known)
                if key(heading) == "id" and "name" in known:
                    hint = (
                        "If edges or other tables refer to agents by it, call it 'name' or give "
                        f"name={heading!r}, as agents' own ids count from 0."
                    )
                elif use:
                    hint = f"{hint} {use.format(repr(heading))}"
                raise self.table.header_fault(
                    f"column {heading!r} is not {what}. {hint.strip()} If the model has no use for "
                    f"it, give ignore={list(self._left.values())!r:.300} or ignore=True."
                )
            for batch in self.table.batches():
                if (filled := batch.columns[place].values.is_not_null()).any():
                    raise self.table.fault(
                        batch.start + filled.arg_true()[0],
                        place,
                        'this column has no heading. Give it one, or pass over it with ignore="".',
                    )
