"""What results can depend on besides the code and the seed: the system and its maths.

The last bit of `exp`, `sin` and the like varies with the C library, and with the instructions
that it picks for the processor. NumPy has its own versions, which vary too.
"""

import hashlib
import math
import platform
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hubbub.core.random import uniforms

# Two good libraries disagree on about one argument in 1,500, so the usual functions get many.
_MANY, _FEW = 8192, 512
_USUAL = ("exp", "log", "sin", "cos", "pow")
_OTHERS = (
    "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "exp2", "expm1", "log2", "log10", "log1p", "erf", "erfc", "cbrt",
)  # fmt: skip


@cache
def machine() -> dict[str, str]:
    """The platform's name, and hashes of what `math` and NumPy give for some fixed arguments.

    Unequal hashes prove that the maths differs. Equal ones make it very likely the same.
    """
    draws = uniforms(1, _MANY)
    calls = {name: _arguments(name, draws) for name in _USUAL}
    calls |= {name: _arguments(name, draws[:_FEW]) for name in _OTHERS}
    system = (platform.system(), platform.machine(), *platform.libc_ver())
    return {
        "platform": " ".join(filter(None, system)),
        "maths": _hash(
            np.fromiter(map(getattr(math, name), *(each.tolist() for each in columns)), float)
            for name, columns in calls.items()
        ),
        "numpy_maths": _hash(
            getattr(np, _in_numpy(name))(*columns)
            for name, columns in calls.items()
            if not name.startswith("erf")
        ),
    }


def differing_maths(one: dict[str, str], other: dict[str, str]) -> str:
    """The libraries whose maths differs between two machines, in words. Empty if there are none."""
    libraries = {"maths": "the C library", "numpy_maths": "NumPy"}
    return " and ".join(name for key, name in libraries.items() if one[key] != other[key])


def _arguments(name: str, draws: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Made by arithmetic alone, whose bits are the same everywhere."""
    if name in ("pow", "atan2"):
        return [draws * 8, draws[::-1] * 8 - 4]
    if name in ("asin", "acos", "atanh"):
        return [draws]
    if name == "log":  # libraries differ most near 1
        return [draws * 0.25 + 0.875]
    return [draws * 6 + (name == "acosh")]


def _in_numpy(name: str) -> str:
    return "power" if name == "pow" else f"arc{name[1:]}" if name[0] == "a" else name


def _hash(results: Iterable[NDArray[np.float64]]) -> str:
    joined = b"".join(each.astype("<f8").tobytes() for each in results)
    return hashlib.sha256(joined).hexdigest()[:16]
