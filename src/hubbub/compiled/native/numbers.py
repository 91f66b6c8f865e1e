"""Arithmetic in which Python is more exact than a single instruction."""

import math

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.intrinsics import (
    c_copysign,
    c_floor,
    c_fma,
    c_fmod,
    c_rint,
    c_sqrt,
    multiply,
)
from hubbub.compiled.native.jit import inline, kernel

EXACT = 2**53  # every int up to here is a float


@inline
def difference(whole: int, real: float) -> float:
    """A float with the sign of `whole - real`, taken exactly."""
    rounded = float(whole)
    if rounded != real:
        return rounded - real
    return -1.0 if real >= 2.0**63 else float(whole - int(real))


@kernel
def _long_division(top: int, bottom: int) -> float:
    negative = (top < 0) != (bottom < 0)
    top, bottom = -abs(top), -abs(bottom)  # there is room for -2**63, but not for 2**63
    if top == 0 or bottom == -1:
        return c_copysign(float(top), -1.0 if negative else 1.0)
    bits, rest, scale = top // bottom, top % bottom, 1.0
    while bits < 2**55:  # two bits more than a float holds, then one for "and a bit"
        more = rest <= bottom - rest
        rest = rest - (bottom - rest) if more else rest + rest
        bits, scale = 2 * bits + more, scale * 0.5
    return float(bits | (rest != 0)) * (-scale if negative else scale)


@inline
def divide(top: int, bottom: int) -> float:
    if (top >= -EXACT) & (top <= EXACT) & (bottom >= -EXACT) & (bottom <= EXACT):
        return float(top) / float(bottom)
    return _long_division(top, bottom)


@kernel
def float_divmod(top: float, bottom: float) -> tuple[float, float]:
    """`divmod`. The remainder is exact, so the quotient is all but whole before it is rounded."""
    rest = c_fmod(top, bottom)
    quotient = (top - rest) / bottom
    if rest != 0.0 and (rest < 0.0) != (bottom < 0.0):
        quotient, rest = quotient - 1.0, rest + bottom
    whole = c_floor(quotient)
    whole += quotient - whole > 0.5
    whole = whole if quotient != 0.0 else c_copysign(0.0, top / bottom)
    return whole, rest if rest != 0.0 else c_copysign(0.0, bottom)


@kernel
def power(w: int, site: int, base: int, exponent: int) -> int:
    result = 1
    while True:
        if exponent & 1:
            result = multiply(w, site, result, base)
        exponent >>= 1
        if not exponent:
            return result
        base = multiply(w, site, base, base)


@kernel
def round_to(value: float, scale: float) -> float:
    """`round(value, digits)`, where `scale` is exactly 10 ** digits."""
    scaled = value * scale
    if not abs(scaled) < EXACT:
        return value
    nearest, lost = c_rint(scaled), c_fma(value, scale, -scaled)
    if abs(scaled - nearest) == 0.5 and lost != 0.0:  # it only looks like a tie
        nearest = scaled + c_copysign(0.5, lost)
    return c_copysign(nearest / scale, value)


@kernel
def hypot(x: float, y: float, z: float) -> float:
    """Rounded correctly, like Python's and unlike the C library's."""
    x, y, z = abs(x), abs(y), abs(z)
    if x == math.inf or y == math.inf or z == math.inf:
        return math.inf
    longest = max(x, y, z)
    if not x + y + z > 0.0:
        return x + y + z
    scale = 2.0**-600 if longest > 2.0**400 else 2.0**600 if longest < 2.0**-400 else 1.0
    total, error = 0.0, 0.0  # their sum holds twice a float's digits
    for axis in unrolled(3):
        side = (x, y, z)[axis] * scale
        square = side * side
        bigger = total + square
        error += c_fma(side, side, -square) + (max(total, square) - bigger + min(total, square))
        total = bigger
    root = c_sqrt(total)
    return (root + (c_fma(-root, root, total) + error) / (root + root)) / scale


@kernel
def whole_root(value: int) -> int:
    root = min(int(c_sqrt(float(value))), 3_037_000_499)
    while root * root > value:
        root -= 1
    while root < 3_037_000_499 and (root + 1) * (root + 1) <= value:
        root += 1
    return root


@inline
def is_sound(result: float, first: float, second: float) -> bool:
    """Whether Python's `math` would accept what a C function returned for some arguments."""
    if math.isnan(result):
        return math.isnan(first) or math.isnan(second)
    return math.isfinite(result) or not (math.isfinite(first) and math.isfinite(second))
