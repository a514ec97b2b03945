"""From counts to upper bounds. Every inversion returns the safe end of its last bracket."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from scipy import special

from manyclass._core.errors import InputError

_SLACK = 1e-9  # Far above the rounding error of the special functions, far below a printed digit.


def checked_share(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def binomial_upper(errors: float, rows: int, delta: float) -> float:
    """The largest rate at which ``errors`` or fewer in ``rows`` still has probability ``delta``."""
    if errors >= rows:
        return 1.0
    upper, nudge = float(special.betainccinv(errors + 1, rows - errors, delta)), 1e-12
    # The inversion is iterative, so its result is checked, and moved to the safe side.
    while True:
        upper = min(1.0, upper * (1 + nudge))
        if not special.betaincc(errors + 1, rows - errors, upper) > delta:
            return upper
        nudge *= 10


def kl_upper(mean: float, budget: float) -> float:
    """The largest p whose Bernoulli divergence from ``mean`` is within ``budget``."""

    def is_safe(p: float) -> bool:
        return bool(special.rel_entr(mean, p) + special.rel_entr(1 - mean, 1 - p) > budget)

    return _least_safe(is_safe, min(mean, 1.0))


def compression_upper(picked: int, rows: int, delta: float) -> float:
    """Campi and Garatti's bound, for a model that ``picked`` of ``rows`` rows determine.

    It is the root e above k/n of  delta P(Bin(n, e) > k) = n e P(Bin(n, e) = k).
    """
    if picked >= rows:
        return 1.0
    log_choices = -math.log(rows + 1) - special.betaln(picked + 1, rows - picked + 1)

    def is_safe(rate: float) -> bool:
        log_mass = log_choices + picked * math.log(rate) + (rows - picked) * math.log1p(-rate)
        tail = special.betainc(picked + 1, rows - picked, rate)
        return bool(delta * tail > rows * rate * math.exp(log_mass))

    return _least_safe(is_safe, picked / rows)


def rounded_up(bound: float) -> float:
    """A bound that sums or logarithms led to, past their rounding and no higher than 1."""
    return float(bound * (1 + _SLACK)) if bound * (1 + _SLACK) < 1 else 1.0


def rows_needed(width: float, error: float | None = None, delta: float = 0.05) -> int:
    """How many held-out rows put the certificate within ``width`` of the error seen on them.

    ``error`` is the rate that you expect. Without it, the answer holds for every rate.

    >>> rows_needed(0.01, error=0.1)
    2704
    """
    width, delta = checked_share("width", width), checked_share("delta", delta)
    if width < 1e-6:
        raise InputError(f"A width of {width:g} needs some trillion rows. Give 1e-6 or more.")
    if error is None:
        rates = np.linspace(0, 0.5, 101).tolist()
    else:
        rates = [0.0 if error == 0 else checked_share("error", error)]

    def is_enough(rows: int) -> bool:
        return all(binomial_upper(rate * rows, rows, delta) - rate <= width for rate in rates)

    low, high = 0, 1
    while not is_enough(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _least_safe(is_safe: Callable[[float], bool], low: float) -> float:
    high = 1.0
    while high - low > 1e-13 * high and high > 1e-300:
        middle = (low + high) / 2
        low, high = (low, middle) if is_safe(middle) else (middle, high)
    return rounded_up(high)
