"""Colours that colour-blind readers can tell apart, and what they stand for."""

import enum
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError, suggest

Array = NDArray[Any]

# Okabe and Ito's eight, then two neutral ones.
NAMED = {
    "blue": "#0072b2", "orange": "#e69f00", "green": "#009e73", "pink": "#cc79a7",
    "sky": "#56b4e9", "red": "#d55e00", "yellow": "#f0e442", "black": "#222222",
    "grey": "#b4b9c0", "white": "#ffffff",
}  # fmt: skip
PALETTE = tuple(NAMED.values())[:8]
GREY = NAMED["grey"]
RAMP = ("#1b2a6b", "#1f6f9e", "#3fa58c", "#a9c24a", "#f5c518")  # ever lighter, so it prints too
EDGE_RAMP = ("#9aa1ab", NAMED["orange"], "#b2182b")
NO_DATA = "no data"
# What a ramp has no place for, such as a wall in a layer of costs.
OFF_RAMP = {NO_DATA: GREY, "inf": NAMED["black"], "-inf": "#5a3a22"}


@dataclass(frozen=True)
class Key:
    """One part of a legend: `(label, colour)` pairs, a `ramp` from low to high, or both."""

    title: str
    entries: tuple[tuple[str, str], ...] = ()
    ramp: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 1.0


def is_color(color: object) -> bool:
    return isinstance(color, str) and bool(color in NAMED or re.fullmatch("#[0-9a-fA-F]{6}", color))


def checked_color(color: object) -> str:
    """A colour's name or `#rrggbb`, as `#rrggbb`."""
    if isinstance(color, str) and is_color(color):
        return NAMED.get(color, color.lower())
    raise InputError(f'{color!r} is no colour, as "#0072b2" is. {suggest(str(color), NAMED)}')


def rgba(colors: Iterable[str]) -> Array:
    """A row of four bytes for each `#rrggbb`."""
    packed = bytes.fromhex("".join(color[1:] + "ff" for color in colors))
    return np.frombuffer(packed, np.uint8).reshape(-1, 4)


def pick(table: Array, rows: Array) -> Array:
    """`table[rows]` for rows of four bytes, several times as fast."""
    words = np.ascontiguousarray(table).view(np.uint32).ravel().take(rows)
    return words.view(np.uint8).reshape(*rows.shape, 4)


def label(value: object) -> str:
    return value.name if isinstance(value, enum.Enum) else str(value)


class Scale:
    """Turns values into colours. It remembers, so a value keeps its colour from step to step."""

    def __init__(
        self,
        title: str,
        ramp: tuple[str, ...] = RAMP,
        *,
        is_ramp: bool = False,
        palette: tuple[str, ...] = PALETTE,
        neutral: str = GREY,
    ) -> None:
        self.title, self._ramp, self._is_ramp, self._palette = title, ramp, is_ramp, palette
        self._neutral, self._off_ramp = neutral, {**OFF_RAMP, NO_DATA: neutral}
        self._seen_off_ramp: set[str] = set()
        self._seen: dict[str, str] = {}
        self._low, self._high = np.inf, -np.inf

    def of_categories(
        self, labels: list[str], codes: Array, chosen: Mapping[str, str]
    ) -> tuple[Array, Key]:
        """`codes` index `labels`. Those past the palette's end share grey."""
        for each in labels:
            if each not in self._seen and len(self._seen) < len(PALETTE):
                self._seen[each] = self._palette[len(self._seen)]
        known = {**self._seen, **chosen}
        entries = tuple(known.items())
        if any(each not in known for each in labels):
            entries += (("other", self._neutral),)
        table = rgba([known.get(each, self._neutral) for each in labels])
        return pick(table, codes), Key(self.title, entries)

    def of_values(self, values: Array, chosen: Mapping[str, str]) -> tuple[Array, Key]:
        """Numbers get a ramp, unless they are a few whole ones. All else is a category."""
        if values.dtype.kind == "b":
            plain = {"False": self._neutral, "True": self._palette[0]}
            return self.of_categories(list(plain), values.view(np.uint8), {**plain, **chosen})
        if values.dtype.kind not in "iuf":
            labels, codes = np.unique(list(map(label, values.tolist())), return_inverse=True)
            return self.of_categories(labels.tolist(), codes, chosen)
        if not len(values):
            return rgba([]), Key(self.title)
        self._widen(values)
        is_few = values.dtype.kind != "f" and self._high - self._low < len(PALETTE)
        # Numbers that all begin equal are an amount, such as wealth, and no kind.
        self._is_ramp |= not is_few or self._low == self._high
        if chosen and values.dtype.kind != "f":
            found, codes = np.unique(values, return_inverse=True)
            return self.of_categories(list(map(str, found)), codes, chosen)
        if self._is_ramp:
            return self._of_amounts(values)
        low, high = int(self._low), int(self._high)
        return self.of_categories(list(map(str, range(low, high + 1))), values - low, chosen)

    def _widen(self, values: Array) -> None:
        finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        if finite.size:
            self._low = min(self._low, float(finite.min()))
            self._high = max(self._high, float(finite.max()))

    def _of_amounts(self, values: Array) -> tuple[Array, Key]:
        low, high = (self._low, self._high) if self._low <= self._high else (0.0, 0.0)
        stops, marks = rgba(self._ramp), np.linspace(0, 254, len(self._ramp))
        shades = [np.interp(np.arange(255), marks, channel) for channel in stops.T]
        ramp = np.column_stack(shades).round().astype(np.uint8)
        table = np.vstack([ramp, rgba(self._off_ramp.values())])
        with np.errstate(all="ignore"):
            places = np.clip((values - low) * (254 / ((high - low) or 1)), 0, 254)
        rows = np.nan_to_num(places, copy=False, nan=255).astype(np.uint16)
        if not np.isfinite(values).all():
            masks = np.isnan(values), values == np.inf, values == -np.inf
            for row, (name, found) in enumerate(zip(OFF_RAMP, masks, strict=True), len(ramp)):
                if found.any():
                    rows[found] = row
                    self._seen_off_ramp.add(name)
        entries = tuple(each for each in self._off_ramp.items() if each[0] in self._seen_off_ramp)
        return pick(table, rows), Key(self.title, entries, self._ramp, low, high)


def mixed(color: str, share: float) -> str:
    """A colour thinned with white, of which `share` is left."""
    channels = (round(255 - (255 - int(each)) * share) for each in rgba([color])[0, :3])
    return "#" + bytes(channels).hex()
