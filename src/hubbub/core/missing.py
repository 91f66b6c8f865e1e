"""What counts as a missing value, whichever library or file it comes from."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.types import FLOAT, Fixed, Maybe, Opaque, Ref, Type

# What programs write in place of missing text. The case counts, as Nan and Null are names.
MISSING_TEXTS = ("N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>", "null", "NULL", "\\N")
_MARKERS = {"NoneType", "NAType", "NaTType", "MaskedConstant"}  # by name, to spare the imports
_PLAIN = {type(None), bool, int, str}  # which need no closer look
_NUMBERS = (float, np.floating, np.datetime64, np.timedelta64, Decimal)
_TEXTUAL = re.compile(r"\b(str|Literal)\b")


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN, NaT, pandas' NA or NumPy's `masked`."""
    return bool(value != value) if isinstance(value, _NUMBERS) else type(value).__name__ in _MARKERS


def is_blank(value: Any) -> bool:
    """Whether it is missing, or text with nothing to see."""
    return not value.strip() if isinstance(value, str) else is_missing(value)


def are_codes(texts: Iterable[str]) -> bool:
    """Whether NA could be one of these, as Namibia is among countries. It is also R's missing."""
    return all(len(text) > 1 and text.isalpha() and text.isupper() for text in texts)


def is_optional(kind: Type) -> bool:
    return isinstance(kind, (Maybe, Ref)) or (
        isinstance(kind, Opaque) and bool(re.search(r"\b(None|Optional)\b", kind.label))
    )


def as_held(kind: Type, value: Any) -> Any:
    """`value`, with whatever marks it as missing turned into the None or NaN that `kind` holds.

    If `kind` holds neither it is None, for the check of the type to refuse.
    """
    if type(value) in _PLAIN:
        return value
    item = kind.item if isinstance(kind, Maybe) else kind
    if is_missing(value):
        takes_nan = item == FLOAT or (isinstance(kind, Opaque) and not _TEXTUAL.search(kind.label))
        if takes_nan and isinstance(value, _NUMBERS):
            return value
        return np.nan if kind == FLOAT else None
    if not (isinstance(item, Fixed) and item.is_tuple) or type(value) is item.record:
        return value
    is_row = isinstance(value, (tuple, list)) or (isinstance(value, np.ndarray) and value.ndim)
    if is_row and len(value) == len(item.items) and not {*map(type, value)} <= {int, float}:
        if item is not kind and all(type(each).__name__ == "MaskedConstant" for each in value):
            return None
        return tuple(map(as_held, item.items, value))
    return value


def with_gaps(values: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Any kind of array as a plain one, and where its values are missing."""
    if isinstance(values, (list, tuple)):
        values = _unmasked(values)
    plain = np.asarray(values)
    if plain.dtype == object:
        gaps = np.vectorize(is_missing, [bool])(plain)
    else:
        gaps = np.isnan(plain) if plain.dtype.kind in "fcmM" else np.zeros(plain.shape, bool)
    return plain, gaps | np.ma.getmask(values) if hasattr(values, "hardmask") else gaps


def _unmasked(values: Any) -> Any:
    """Nested lists with None for what is masked, since NumPy drops the masks of a list's items."""
    if isinstance(values, (list, tuple)):
        return values if {*map(type, values)} <= {bool, int, float} else [*map(_unmasked, values)]
    return values.tolist() if hasattr(values, "hardmask") else values
