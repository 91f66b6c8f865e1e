"""What counts as a missing value, whichever library or file it comes from."""

import re
import warnings
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.types import FLOAT, Fixed, Maybe, Opaque, Ref, Type

# What programs write in place of missing text. The case counts, as Nan and Null are names.
MISSING_TEXTS = ("N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>", "null", "NULL", "\\N")
# These are also ordinary text, so `marks_among` decides.
DOUBTFUL_TEXTS = ("NA", "na", "None", "none", "-", "--", ".", "..", "?")
# Excel's in the commoner languages, Google's, LibreOffice's, and the one that `workbook` makes.
NOT_AVAILABLE = ("#N/A", "#NV", "#N/D", "#N/B")
ERROR_CELL = (
    r"^(#¡?(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR|WERT"
    r"|BEZUG|ZAHL|VALEUR|NOMBRE|VALOR|VALORE|RIF|WAARDE|VERW|UNCALCULATED)!"
    r"|#¿?(NAME|NOM|NOMBRE|NOME|NAAM)\?|#GETTING_DATA|Err:5[0-9]{2})$"
)
_NO_DATA = (-999, -999.9, -9999, -9999.9, -99999, -999999, -(2**15), -(2**31), -3.4028235e38)
_MARKERS = {"NoneType", "NAType", "NaTType", "MaskedConstant"}  # by name, to spare the imports
_PLAIN = {type(None), bool, int, str}  # which need no closer look
_NUMBERS = (float, np.floating, np.datetime64, np.timedelta64, Decimal)
_TEXTUAL = re.compile(r"\b(str|Literal)\b")


def is_missing(value: object) -> bool:
    """Whether it is None, NaN, NaT, pandas' NA or NumPy's `masked`."""
    return bool(value != value) if isinstance(value, _NUMBERS) else type(value).__name__ in _MARKERS


def is_blank(value: object) -> bool:
    """Whether it is missing, text with nothing to see, or a spreadsheet's error."""
    if not isinstance(value, str):
        return is_missing(value)
    if value.startswith(("#", "Err:")):
        return value in NOT_AVAILABLE or bool(re.match(ERROR_CELL, value))
    return not value.strip().strip("\u200b\ufeff")


def marks_among(doubtful: Collection[str], others: Collection[str], where: str) -> list[str]:
    """Which of a column's `doubtful` texts mark a missing value, going by its other texts."""
    if len(others) and all(re.fullmatch(r"-?[0-9][0-9.]*", text) for text in others):
        return list(doubtful)
    if "NA" not in doubtful:
        return []
    if len(others) and all(re.search("[0-9]", text) for text in others):  # h17, or dates
        return ["NA"]
    warnings.warn(
        f"{where}: 'NA' is read as a code, as for North America or Namibia. If it marks a missing "
        "value, leave those empty.",
        stacklevel=2,
    )
    return []


def warn_of_no_data(numbers: NDArray[Any], where: str) -> None:
    """Warn if the least is a usual code for no data, such as -9999, and far from the rest."""
    if numbers.dtype.kind not in "if" or not numbers.size:
        return
    least = float(np.fmin.reduce(numbers, axis=None))
    if least < 0 and np.isclose(least, _NO_DATA, rtol=1e-6).any():
        rest = numbers[numbers > least]
        if rest.size and rest.min() > least / 2:
            warnings.warn(
                f"{where}: {least:.10g} is read as a number, but is often a code for no data. If "
                "it is one here, mask those values or leave them empty.",
                stacklevel=2,
            )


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


def _unmasked(values: Any) -> object:
    """Nested lists with None for what is masked, since NumPy drops the masks of a list's items."""
    if isinstance(values, (list, tuple)):
        return values if {*map(type, values)} <= {bool, int, float} else [*map(_unmasked, values)]
    return values.tolist() if hasattr(values, "hardmask") else values
