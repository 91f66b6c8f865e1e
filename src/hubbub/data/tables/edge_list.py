"""Edge lists as they are published: with comments, spaces between cells, and often no header."""

import math
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from hubbub.core.errors import InputError
from hubbub.core.missing import ERROR_CELL, NOT_AVAILABLE
from hubbub.data.tables.delimited import open_text
from hubbub.data.tables.header import SEARCHED_ROWS, is_number, key
from hubbub.data.tables.sheet import Block, Sheet
from hubbub.data.tables.table import BATCH_ROWS, Cells, trimmed

# The headings that each of the source, the target and the weight may have.
Roles = Mapping[str, Collection[str]]
Places = dict[str, int]  # the column that each of those has

_COMMENT = r"^[#%].*"
# A row that begins with a spreadsheet's error is no comment, though both begin with #.
_ERROR_FIRST = rf"^({ERROR_CELL.strip('^$')}|{'|'.join(NOT_AVAILABLE)})[\s,;|]"
_LATE_COMMENT = r"\s+#(\s.*)?$"
NUMBERS = r"[-+\d\s.,;|eE]*\d"  # a row of nothing else
AFTER_NUMBERS = rf"^(\d+[\s,;|]{NUMBERS})(?: *#| +%\s).*"
_ATTRIBUTES = r"[\s,;|](\{('.*)?\})$"  # as NetworkX writes them
_KONECT = re.compile(r"%\s*(sym|asym|bip)\s+[a-z]+\s*$")
_TIME = re.compile(
    r"(?i)(?<![a-z'])(t|(unix|date)?time(stamp|step)?|date|year|month|week|day|hour|step|epoch)s?"
    r"(?![a-z:])"
)
_TICK = 5  # multiples of this or more look like times, as SocioPatterns' of 20 s do
_CLOCK_TIME = 1e7  # a greater number is likelier a date or a Unix time than a weight
_NAME_THEM = 'as in columns=[None, "source", "target"], where None passes over a column'


class EdgeList(Sheet):
    """`is_guess` says that nothing in the file tells whether its first row is an edge."""

    separator: str

    def __init__(
        self,
        path: Path,
        label: str,
        roles: Roles,
        columns: Sequence[str | None] | None,
        expects_header: bool,
    ) -> None:
        super().__init__()
        self._path, self.label, self._roles = path, label, roles
        comments, lines = self._head()
        self._refuse_other_formats(comments)
        self._skipped = len(comments)
        self._learn_layout(lines[0])
        lines = self._uncommented(lines)
        first, *rest = [row for row in map(_filled, self._split(lines).to_list()) if row] or [[]]
        is_header = ends_in(first, roles) == 2 or _heads_numbers(first, rest)
        edge = rest[0] if is_header and rest else first
        self._width, self._has_words = len(first), not all(map(is_number, edge[:2]))
        self.is_guess = False
        if columns is not None:
            self.headings = self._named(columns, first, is_header)
        elif not is_header and (headings := self._from_comments(comments)):
            self.headings = headings
        elif is_header or expects_header or (ends_in(first, roles) and not self._has_attributes):
            self.headings = first
            self._skipped = self.header_row = len(comments) + 1
        else:
            self.headings = self._usual(first, rest, comments)
            self.is_guess = not self._has_attributes
        weight = next(iter(roles["weight"]))
        self._weight_pattern = rf"[{{ ]'{pl.escape_regex(weight)}': (?:np\.\w+\()?([^,)}}]*)"
        has_weights = weight == "weight" or lines.str.contains(self._weight_pattern).any()
        if self._has_attributes and has_weights:
            self.headings = [*self.headings, weight]

    def _head(self) -> tuple[list[str], pl.Series]:
        """The comments and empty lines at the top, and the first few lines after them."""
        comments: list[str] = []
        with open_text(self._path, self.label) as file:
            for line in file:
                if line.strip(" \t\n,;|")[:1] not in "#%" or re.match(_ERROR_FIRST, line):
                    return comments, _lines([line, *islice(file, SEARCHED_ROWS)])
                comments.append(line.strip())
        raise InputError(f"{self.label} has no edges. Check that it is the right file.")

    def _learn_layout(self, line: str) -> None:
        bare = re.sub(_LATE_COMMENT, "", line)
        self._has_attributes = bool(re.search(_ATTRIBUTES, bare))
        words = re.sub(_ATTRIBUTES, "", bare).split()
        is_numbered = len(words) > 1 and words[0].isdecimal() and words[1].isdecimal()
        if is_numbered:  # KONECT mixes tabs and spaces, and a comma here is a decimal one
            is_tabbed = re.match(r"\d+\t\d+\t(.*,|.*[^\W\d] +\w)", re.sub(_ATTRIBUTES, "", bare))
            self.separator = "\t" if is_tabbed else " "
        else:
            text = re.sub(f'"[^"]*"|{_ATTRIBUTES}', "", bare if len(words) > 1 else line).rstrip()
            self.separator = next((each for each in "\t;|," if each in text), " ")

    def _uncommented(self, lines: pl.Series) -> pl.Series:
        lines = lines.zip_with(lines.str.contains(_ERROR_FIRST), lines.str.replace(_COMMENT, ""))
        if self.separator == " ":
            return lines.str.replace(_LATE_COMMENT, "")
        return lines.str.replace(AFTER_NUMBERS, "$1")  # a name may have spaces, as Flat # 3 does

    def _refuse_other_formats(self, comments: list[str]) -> None:
        top = comments[0] if comments else ""
        if top.startswith("%%MatrixMarket"):
            raise InputError(
                f"{self.label} holds a matrix. Pass "
                "nx.from_scipy_sparse_array(scipy.io.mmread(path))."
            )
        if _KONECT.match(top) and "bip" in top:
            raise InputError(
                f"{self.label} is bipartite, so one number means two nodes. Read it as a data "
                "frame, and give the nodes of each column names of their own."
            )

    def _named(self, columns: Sequence[str | None], first: list[str], is_header: bool) -> list[str]:
        if is_header:
            raise InputError(
                f"{self.label} has the header {first!r:.200}. In place of columns=, name its "
                "columns with source=, target= and weight=."
            )
        if len(columns) != len(first):
            raise InputError(
                f"{self.label} has {len(first)} columns, and columns= lists {len(columns)}. "
                f"List them all, {_NAME_THEM}."
            )
        return [each or "" for each in columns]

    def _from_comments(self, comments: list[str]) -> list[str] | None:
        if comments and _KONECT.match(comments[0]) and self._width > 1:
            return ["source", "target", "weight", *[""] * self._width][: self._width]
        for comment in reversed(comments):
            words = _words(comment)
            if len(words) == self._width and ends_in(words, self._roles) == 2:
                return words
        return None

    def _usual(self, first: list[str], rest: list[list[str]], comments: list[str]) -> list[str]:
        if len(first) == 2:
            return ["source", "target"]
        is_named_otherwise = any(
            len(words) == 3 and (key(words[0]) in ("w", "weight") or any(map(_TIME.search, words)))
            for words in map(_words, comments)
        )
        may_have_weights = len(first) == 3 and not is_named_otherwise
        mentions_time = any(map(_TIME.search, comments))
        if may_have_weights and self._ends_with_weights([first, *rest], mentions_time):
            return ["source", "target", "weight"]
        cure = "An edge needs a source and a target. Delete any title, or begin it with #."
        if len(first) > 2:
            cure = (
                "Any could be a time, a weight or an end. If each row is an edge, say which is "
                f'which, {_NAME_THEM}, or columns=["source", "target", "weight"].'
            )
        if len(first) > 2 and not any(map(is_number, first)):
            cure += " If that row is a header, name its columns with source= and target= instead."
        raise InputError(
            f"{self.label}, row {self._skipped + 1}: no heading names the source and the target, "
            f"and this row has {len(first)} cells, {first!r:.200}. {cure}"
        )

    def _ends_with_weights(self, rows: list[list[str]], mentions_time: bool) -> bool:
        """Whether rows of three are (a, b, weight). Contacts are published as (time, a, b) too."""
        firsts, seconds, thirds = zip(*(row for row in rows if len(row) == 3), strict=True)
        numbers = _numbers(thirds)
        if numbers is None or numbers.abs().gt(_CLOCK_TIME).any() or _is_matrix(rows):
            return False
        if (numbers != numbers.floor()).any() and not mentions_time:
            return True
        times = _numbers(firsts)
        has_loops = any(map(str.__eq__, seconds, thirds))
        may_begin_with_time = times is not None and times.is_sorted() and not has_loops
        may_end_with_time = numbers.is_sorted() and numbers.n_unique() > 1
        if not (mentions_time or may_begin_with_time or may_end_with_time):
            return True
        ticks = [int(each) for each in firsts if each.isdecimal()]
        if may_begin_with_time and math.gcd(*ticks) >= _TICK:
            return False
        if len({*firsts} & {*seconds}) <= len({*thirds} & {*seconds}):  # nodes come at both ends
            return False
        warnings.warn(
            f"{self.label} has no header, and is read as source, target and weight. Say so with "
            f'columns=["source", "target", "weight"], or if one is a time, list them {_NAME_THEM}.',
            stacklevel=2,
        )
        return True

    def _split(self, lines: pl.Series) -> pl.Series:
        """This is not CSV: any white space may part cells, and an unclosed quote is only text."""
        if self._has_attributes:
            lines = lines.str.replace(_ATTRIBUTES, "")
        if self.separator == " ":
            return lines.str.extract_all(r'"[^"]*"|\S+')
        if not lines.str.contains('"', literal=True).any():
            return lines.str.split(self.separator)
        mark = pl.escape_regex(self.separator)
        cells = (self.separator + lines).str.extract_all(rf'{mark}( *("[^"]*")+ *|[^{mark}]*)')
        return cells.list.eval(pl.element().str.slice(1))

    def blocks(self) -> Iterator[Block]:
        with open_text(self._path, self.label) as file:
            row, rest = self._skipped + 1, islice(file, self._skipped, None)
            while lines := list(islice(rest, BATCH_ROWS)):
                yield row, self._cells(_lines(lines), row)
                row += len(lines)

    def _cells(self, lines: pl.Series, row: int) -> list[Cells]:
        if self._has_words:
            tagged = lines.str.contains(r"^[#%]\w") & ~lines.str.contains(_ERROR_FIRST)
            alike = self._split(lines).list.len() == self._width
            self._refuse(
                tagged & alike,
                row,
                "this could be a comment or an edge. Put a space after a comment's mark, or "
                "quotes around a name that begins with one.",
            )
        lines, weights = self._uncommented(lines), []
        if len(self.headings) > self._width:  # as in a graph, an edge without a weight has 1
            found = lines.str.extract(_ATTRIBUTES).str.extract(self._weight_pattern).fill_null("1")
            weights.append(Cells(found.set(lines == "", None), lines != ""))
        lists = self._split(lines)
        short = lists.list.len().is_between(2, self._width - 1)
        if self.separator == " " and short.any():
            self._refuse(
                short & ~lines.str.contains(r"^\t|\t *\t|\t$"),
                row,
                f"this row has fewer cells than the first one's {self._width}. Fill in the rest.",
            )
            lists = lines.str.split("\t").zip_with(short, lists)  # tabs show which cell is empty
        self._refuse(
            lists.list.slice(self._width).list.join("").str.contains(r"\S"),
            row,
            f"this row has more cells than the first one's {self._width}. Give each edge a row "
            "of its own, and put quotes around a name of several words.",
        )
        cells = (lists.list.get(place, null_on_oob=True) for place in range(self._width))
        return [Cells(_unquoted(each)) for each in cells] + weights

    def _refuse(self, bad: pl.Series, row: int, problem: str) -> None:
        if bad.any():
            raise InputError(f"{self.label}, row {row + bad.arg_true()[0]}: {problem}")

    def _check_end(self, end: pl.DataFrame, start: int) -> None:
        """Programs write these files, and add no totals or notes."""


def ends_in(row: Iterable[str], roles: Roles) -> int:
    """For how many of an edge's two ends the row has a heading."""
    keys = set(map(key, row))
    return sum(not keys.isdisjoint(map(key, roles[end])) for end in ("source", "target"))


def _lines(lines: list[str]) -> pl.Series:
    return pl.Series(lines, dtype=pl.String).str.strip_chars(" \n\ufeff\x1a")


def _words(comment: str) -> list[str]:
    """Those after any label, such as "Columns:"."""
    return re.findall(r"[^\s,;|]+", comment.lstrip("#%").rpartition(": ")[2])


def _unquoted(cells: pl.Series) -> pl.Series:
    return trimmed(trimmed(cells).str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"'))


def _filled(row: list[str]) -> list[str]:
    cells = [cell.strip().strip('"') for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numbers(cells: Sequence[str]) -> pl.Series | None:
    numbers = pl.Series(cells).str.replace(",", ".").cast(pl.Float64, strict=False)
    return None if numbers.null_count() else numbers


def _is_matrix(rows: list[list[str]]) -> bool:
    """Whether three rows of three numbers could as well be an adjacency matrix."""
    numbers = _numbers([cell for row in rows for cell in row]) if len(rows) == 3 else None
    if numbers is None or len(numbers) != 9:
        return False
    cells = numbers.to_numpy().reshape(3, 3)
    return bool((cells == cells.T).all() or not cells.diagonal().any() or cells.max() <= 1)


def _heads_numbers(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the first row is all words, and some column has only numbers below it."""
    columns = zip(*rest, strict=False)
    return not any(map(is_number, first)) and any(all(map(is_number, each)) for each in columns)
