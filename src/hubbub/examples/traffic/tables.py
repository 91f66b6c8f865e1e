"""Reads the tables of a TOML file, and says where a fault is."""

import difflib
import re
import tomllib
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import Any

import hubbub as hb

MAX_BYTES = 1_000_000
REQUIRED: Any = object()
Lines = list[tuple[int, str]]  # each with its number


class ScenarioError(hb.InputError):
    """A scenario cannot be used. The message has the place and the cause."""


class Table:
    """Each method returns a checked value, or raises ScenarioError."""

    def __init__(self, values: dict[str, Any], file: Path, lines: Lines, label: str = "") -> None:
        self.values, self.file, self.lines, self.label = values, file, lines, label

    def fault(self, cause: str, key: str = "") -> ScenarioError:
        pattern = rf"""(^\s*|[{{,]\s*)["']?{re.escape(key)}["']?\s*=|\[\[?{re.escape(key)}\]"""
        found = [number for number, line in self.lines if key and re.search(pattern, line)]
        found += [number for number, _ in self.lines if self.label]
        place = [str(self.file), f"line {found[0]}" if found else "", self.label]
        return ScenarioError(f"{', '.join(filter(None, place))}: {cause}")

    def allow(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                raise self.fault(f"there is no setting {key!r} here. {hint(key, keys)}", key)

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        if key not in self.values and default is REQUIRED:
            raise self.fault(f"{key} is missing. Add it.")
        return self.values.get(key, default)

    def misfit(self, key: str, wanted: str) -> ScenarioError:
        return self.fault(f"{key} must be {wanted}, not {self.values[key]!r:.60}.", key)

    def number(self, key: str, low: float, high: float, default: float = REQUIRED) -> float:
        value = self.get(key, default)
        if key in self.values and not (type(value) in (int, float) and low <= value <= high):
            raise self.misfit(key, f"a number from {low:g} to {high:g}")
        return float(value)

    def whole(self, key: str, low: int, high: int, default: int) -> int:
        value = self.get(key, default)
        if not (type(value) in (int, float) and value in range(low, high + 1)):
            raise self.misfit(key, f"a whole number from {low} to {high}")
        return int(value)

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.get(key, False), bool):
            raise self.misfit(key, "true or false")
        return value

    def name(self, default: str, taken: Collection[str]) -> str:
        """Plain enough that no spreadsheet takes it for a formula."""
        value = self.get("name", default)
        if not (isinstance(value, str) and re.fullmatch(r"\w[\w .'-]{0,59}", value)):
            raise self.misfit("name", "up to 60 letters, digits, spaces and hyphens, in quotes")
        if value in taken:
            raise self.fault(f"the name {value!r} is taken. Choose another.", "name")
        self.label += f" ({value})"
        return value

    def choice(self, key: str, options: Collection[str], default: str = REQUIRED) -> str:
        value = str(self.get(key, default))
        alike = [each for each in options if each.casefold() == value.strip().casefold()]
        if not alike:
            raise self.fault(f"there is no {key} {value!r:.60}. {hint(value, options)}", key)
        return value if value in alike else alike[0]

    def tables(self, key: str, noun: str, most: int) -> list["Table"]:
        rows = self.get(key, [])
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            form = "a list of { ... }" if self.label else f"tables that each begin with [[{key}]]"
            raise self.fault(f"write {key} as {form}.", key)
        if not 1 <= len(rows) <= most:
            raise self.fault(f"give from 1 to {most} {key}, not {len(rows)}.", key)
        prefix = f"{self.label}, " if self.label else ""
        parts = zip(rows, sections(self.lines, key, len(rows)), strict=True)
        return [
            Table(row, self.file, lines, f"{prefix}{noun} {number}")
            for number, (row, lines) in enumerate(parts, 1)
        ]


def sections(lines: Lines, key: str, count: int) -> list[Lines]:
    """The lines of each table in a list, if they can be told. tomllib does not keep them."""
    texts = [text for _, text in lines]
    for opening in rf"^\s*\[\[\s*(\w+\.)?{key}\s*\]\]", r"\{":
        starts = [place for place, text in enumerate(texts) for _ in re.findall(opening, text)]
        if len(starts) == count:
            return [lines[a : max(b, a + 1)] for a, b in pairwise([*starts, len(lines)])]
    return [[]] * count


def hint(word: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(word[:60].lower(), list(known), n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known)}."


def read_toml(file: Path) -> Table:
    try:
        with file.expanduser().open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ScenarioError(f"{file}: {error.strerror}. Give the path of a TOML file.") from None
    if len(data) > MAX_BYTES:
        raise ScenarioError(f"{file}: a scenario has at most {MAX_BYTES:,} bytes.")
    try:  # some editors on Windows write UTF-16, or put a mark before UTF-8
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        values = tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ScenarioError(f"{file}, line {line}: this is not UTF-8. Save it as that.") from None
    except (ValueError, RecursionError) as error:
        raise ScenarioError(
            f"{file}: this is not valid TOML. {error}. Text takes straight quotes, and a number "
            "a decimal point and no unit."
        ) from None
    lines = [(number, line.partition("#")[0]) for number, line in enumerate(text.split("\n"), 1)]
    return Table(values, file, lines)
