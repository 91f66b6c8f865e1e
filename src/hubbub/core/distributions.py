"""Distributions, drawn from a source of uniform floats.

The compiled engine translates this very source, so it keeps to what compiles. It copies a function
into each place that calls it, which is why a long helper has few callers.
"""

import math

from hubbub.core.errors import InputError

NAMES = (
    "uniform", "triangular", "gauss", "normalvariate", "lognormvariate", "expovariate",
    "gammavariate", "betavariate", "weibullvariate", "paretovariate", "vonmisesvariate",
    "binomialvariate", "poisson",
)  # fmt: skip

_LARGEST_EXPONENT = 709.782712893384  # beyond it, math.exp raises
_LARGEST_COUNT = 1e18  # so that a draw fits the compiled engine's 64 bits
_SMALL_MEAN = 10.0  # below it, Hörmann's hats do not fit and inversion is quick
_FARTHEST = 50.0  # in standard deviations; counts beyond have a chance of under 1e-100


class Distributions:
    """The part of a random stream that needs nothing of it but `random`."""

    __slots__ = ()

    def random(self) -> float:
        """A float in [0, 1)."""
        raise NotImplementedError

    def uniform(self, a: float, b: float) -> float:
        """A float between `a` and `b`."""
        return a + (b - a) * self.random()

    def triangular(self, low: float = 0.0, high: float = 1.0, mode: float | None = None) -> float:
        """A float between `low` and `high`, likeliest at `mode`, which is by default the middle."""
        low, high = float(low), float(high)
        width = high - low
        if not math.isfinite(width):
            raise InputError(
                f"triangular got low={low} and high={high}. Give bounds a finite distance apart."
            )
        peak = low + 0.5 * width if mode is None else float(mode)
        if not (low <= peak <= high or high <= peak <= low):
            raise InputError(f"triangular got mode={peak}. Give a number from {low} to {high}.")
        share, u = (peak - low) / width if width else 1.0, self.random()
        if u < share:
            return low + width * math.sqrt(u * share)
        return high - width * math.sqrt((1.0 - u) * (1.0 - share))

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """A normally distributed float."""
        length = math.sqrt(-2.0 * math.log(1.0 - self.random()))
        return mu + sigma * length * math.cos(math.tau * self.random())

    def normalvariate(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """The same as `gauss`, but it raises on a negative `sigma` and on what is not finite."""
        mu = _finite(mu, "normalvariate got mu")
        return self.gauss(mu, _not_negative(sigma, "normalvariate got sigma"))

    def lognormvariate(self, mu: float, sigma: float) -> float:
        """A float whose logarithm is normal, with mean `mu` and standard deviation `sigma`."""
        mu = _finite(mu, "lognormvariate got mu")
        return _exp(self.gauss(mu, _not_negative(sigma, "lognormvariate got sigma")))

    def expovariate(self, lambd: float = 1.0) -> float:
        """An exponentially distributed float, with mean 1 / `lambd`."""
        return -math.log(1.0 - self.random()) / lambd

    def gammavariate(self, alpha: float, beta: float) -> float:
        """A gamma-distributed float of shape `alpha` and scale `beta`."""
        alpha = _positive(alpha, "gammavariate got alpha")
        beta = _positive(beta, "gammavariate got beta")
        body, shrink = _gamma_parts(self, alpha)
        return body * math.exp(shrink / alpha) * beta

    def betavariate(self, alpha: float, beta: float) -> float:
        """A beta-distributed float from 0 to 1, with mean `alpha / (alpha + beta)`."""
        alpha = _positive(alpha, "betavariate got alpha")
        beta = _positive(beta, "betavariate got beta")
        x, x_shrink = _gamma_parts(self, alpha)
        y, y_shrink = _gamma_parts(self, beta)
        # With tiny shapes both gammas would round to 0, so only the smaller shrinks, by the gap.
        least = min(alpha, beta)
        gap = (x_shrink * (least / alpha) - y_shrink * (least / beta)) / least
        x *= 0.5 * math.exp(min(gap, 0.0))  # halved, so that the sum cannot overflow
        y *= 0.5 * math.exp(min(-gap, 0.0))
        return x / (x + y)

    def weibullvariate(self, alpha: float, beta: float) -> float:
        """A Weibull-distributed float of scale `alpha` and shape `beta`."""
        alpha = _positive(alpha, "weibullvariate got alpha")
        beta = _positive(beta, "weibullvariate got beta")
        wait = self.expovariate()
        return alpha * _exp(math.log(wait) / beta) if wait else 0.0

    def paretovariate(self, alpha: float) -> float:
        """A float from 1 up, which is above x with a chance of `x ** -alpha`."""
        return _exp(self.expovariate(_positive(alpha, "paretovariate got alpha")))

    def vonmisesvariate(self, mu: float, kappa: float) -> float:
        """An angle in [0, 2 pi) around `mu`: uniform if `kappa` is 0, and closer as it grows."""
        mu = _finite(mu, "vonmisesvariate got mu")
        turn = _von_mises(self, _not_negative(kappa, "vonmisesvariate got kappa"))
        angle = (mu % math.tau + turn) % math.tau
        return angle if angle < math.tau else 0.0  # a hair below 0 rounds up to a full turn

    def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
        """How many of `n` trials succeed, each with the chance `p`."""
        size, p = float(n), float(p)
        if not 0.0 <= size <= _LARGEST_COUNT or size != math.floor(size):
            raise InputError(f"binomialvariate got n={n}. Give a whole number from 0 to 10**18.")
        if not 0.0 <= p <= 1.0:
            raise InputError(f"binomialvariate got p={p}. Give a chance from 0 to 1.")
        trials, rarer = int(n), min(p, 1.0 - p)
        if size * rarer < _SMALL_MEAN:
            odds, none = rarer / (1.0 - rarer), math.exp(size * math.log1p(-rarer))
            count = _by_inversion(self, none, size * odds, odds, min(trials, 200))
        else:
            count = _large_binomial(self, trials, rarer)
        return trials - count if p > 0.5 else count

    def poisson(self, lam: float) -> int:
        """How many independent events happen, when `lam` do on average."""
        lam = float(lam)
        if not 0.0 <= lam <= _LARGEST_COUNT:
            raise InputError(f"poisson got lam={lam}. Give a mean from 0 to 1e18.")
        if lam < _SMALL_MEAN:
            return _by_inversion(self, math.exp(-lam), lam, 0.0, 200)
        return _large_poisson(self, lam)


# Each check gives a plain float, as NumPy's narrow numbers would round or wrap around.


def _finite(value: float, what: str) -> float:
    value = float(value)
    if not math.isfinite(value):
        raise InputError(f"{what}={value}. Give a finite number.")
    return value


def _not_negative(value: float, what: str) -> float:
    value = float(value)
    if not 0.0 <= value < math.inf:
        raise InputError(f"{what}={value}. Give a finite number from 0 up.")
    return value


def _positive(value: float, what: str) -> float:
    value = float(value)
    if not 0.0 < value < math.inf:
        raise InputError(f"{what}={value}. Give a finite number above 0.")
    return value


def _exp(x: float) -> float:
    """A heavy tail reaches beyond the floats by chance, which should not end a run."""
    return math.inf if x > _LARGEST_EXPONENT else math.exp(x)


def _gamma_parts(source: Distributions, shape: float) -> tuple[float, float]:
    """`body` and `shrink`, where `body * exp(shrink / shape)` is gamma-distributed.

    By Marsaglia and Tsang's method, which draws a shape below 1 as one higher and then shrinks it.
    """
    d, shrink = shape - 1.0 / 3.0, 0.0
    if shape < 1.0:
        d, shrink = shape + 2.0 / 3.0, math.log(1.0 - source.random())
    c = 1.0 / (3.0 * math.sqrt(d))
    while True:
        x = source.gauss()
        t, u = c * x, 1.0 - source.random()
        # The last test is theirs, less the terms that cancel and would drown it for a large shape.
        if t > -1.0 and (
            u < 1.0 - 0.0331 * (x * x) * (x * x)
            or math.log(u) < d * (3.0 * (math.log1p(t) - t) + t * t * (1.5 - t))
        ):
            return d * (1.0 + t) * (1.0 + t) * (1.0 + t), shrink


def _von_mises(source: Distributions, kappa: float) -> float:
    """An angle around 0, by Best and Fisher's rejection from a wrapped Cauchy distribution.

    This works with the tangent of half the angle. Their cosine rounds to 1 for a large `kappa`.
    """
    s = 0.5 + math.hypot(0.5, kappa)  # their r, times kappa
    least = 1.0 / (1.0 + kappa / s)  # s - kappa, without the cancelling
    scale = least / math.sqrt(s)
    while True:
        t = scale * math.tan(math.pi * (source.random() - 0.5))
        c = least + kappa * t * (2.0 * t / (1.0 + t * t))
        if source.random() < c * math.exp(1.0 - c):
            return 2.0 * math.atan(t)


def _by_inversion(source: Distributions, none: float, rate: float, fall: float, most: int) -> int:
    """A count up to `most`, where P(0) = none and P(k + 1) = P(k) * (rate - fall * k) / (k + 1)."""
    while True:
        left, count, chance = source.random(), 0, none
        while left >= chance and count < most:
            left -= chance
            chance *= (rate - fall * count) / (count + 1.0)
            count += 1
        if left < chance:  # or else rounding has left the chances a little short of 1
            return count


def _large_binomial(source: Distributions, n: int, p: float) -> int:
    """Hörmann's transformed rejection with a squeeze, BTRS. `p` is at most a half."""
    mean, failures = n * p, n * (1.0 - p)
    spread = math.sqrt(mean * (1.0 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        count, edge = _proposal(source, mean, spread, a, b, 0.5)
        if 0 <= count <= n:
            v = source.random()
            if edge >= 0.07 and v <= 0.92 - 4.2 / b:
                return count
            # But for a constant, the chance is that of two Poisson counts: successes and failures.
            mode = int(mean + p)
            odds = _log_poisson(count, mean) + _log_poisson(n - count, failures)
            odds -= _log_poisson(mode, mean) + _log_poisson(n - mode, failures)
            if v * (2.83 + 5.1 / b) * spread < (a / (edge * edge) + b) * math.exp(odds):
                return count


def _large_poisson(source: Distributions, mean: float) -> int:
    """Hörmann's transformed rejection with a squeeze, PTRS.

    His hat and squeeze cut the distribution by up to 0.6% in places, so these have a margin.
    """
    spread = math.sqrt(mean)
    b = 0.931 + 2.53 * spread
    a = -0.059 + 0.02483 * b
    while True:
        count, edge = _proposal(source, mean, spread, a, b, 0.43)
        if count >= 0:
            v = source.random()
            if edge >= 0.07 and v <= 0.98 * (0.9277 - 3.6224 / (b - 2.0)):
                return count
            chance = math.exp(_log_poisson(count, mean))
            if v * 1.01 * (1.1239 + 1.1328 / (b - 3.4)) < (a / (edge * edge) + b) * chance:
                return count


def _proposal(
    source: Distributions, mean: float, spread: float, a: float, b: float, shift: float
) -> tuple[int, float]:
    """A count from Hörmann's hat, or -1; and how far its uniform draw was from 0 or 1."""
    u = source.random() - 0.5 + 2.0**-54  # never at either end
    edge = 0.5 - abs(u)
    offset, whole = (2.0 * a / edge + b) * u, int(mean)
    # Added as ints, since the floats beyond 2**53 are all even.
    is_near = abs(offset) < _FARTHEST * spread
    return whole + math.floor(offset + (mean - whole + shift)) if is_near else -1, edge


def _log_poisson(count: int, mean: float) -> float:
    """The logarithm of a Poisson count's chance, in a form that has no large terms to cancel."""
    k = count + 1.0
    gap = k - mean
    return gap - count * math.log1p(gap / mean) - 0.5 * math.log(math.tau * k) - _stirling_tail(k)


def _stirling_tail(x: float) -> float:
    """What Stirling's formula lacks of the logarithm of the gamma function."""
    if x < 16.0:
        return _SMALL_TAILS[int(x) - 1]
    y = 1.0 / (x * x)
    return (1.0 / 12.0 - y * (1.0 / 360.0 - y * (1.0 / 1260.0 - y / 1680.0))) / x


# Where the series is not yet within 1e-13.
_SMALL_TAILS = tuple(
    math.log(math.factorial(x - 1)) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(math.tau)
    for x in range(1, 16)
)
