"""From counts to upper bounds. Every inversion returns the safe end of its last bracket.

A served model restates its certificate without SciPy, so what that needs uses only ``math``.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

from manyclass._core import checks
from manyclass._core.errors import InputError

_SLACK = 1e-9  # Far above the rounding error of the special functions, far below a printed digit.
_ROUNDING = 2.0**-48  # Sixteen units in the last place of the largest term of a logarithm.
_MOST_STEPS = 200


@lru_cache(4096)  # Most classes of a large model have the same few counts.
def binomial_upper(errors: int, rows: int, delta: float) -> float:
    """The largest rate at which ``errors`` or fewer in ``rows`` still has probability ``delta``.

    The log of that probability is concave in u = -log(1 - rate). So from its second step on,
    Newton's method stays on the safe side of the root, and falls towards it.
    """
    if errors >= rows:
        return 1.0
    errors, rows = int(errors), int(rows)
    log_choices = math.lgamma(rows + 1) - math.lgamma(errors + 1) - math.lgamma(rows - errors + 1)
    rounding = _ROUNDING * (math.lgamma(rows + 1) * (errors > 0) + abs(math.log(delta)) + 1)
    u = -math.log1p(-(errors + 0.5) / (rows + 0.5))
    for n_steps in range(_MOST_STEPS):
        log_mass = log_choices + errors * math.log(-math.expm1(-u)) - (rows - errors) * u
        ratio = _tail_over_mass(errors, rows, math.expm1(min(u, 700)))
        step = (log_mass + math.log(ratio) - math.log(delta) + rounding) * ratio / (rows - errors)
        if n_steps and step > -1e-15 * u:
            u += max(step, 0)
            break
        u = max(u + step, u / 2)  # That holds it back only if delta is above a half.
    return min(1.0, -math.expm1(-u) * (1 + 1e-12))


def binomial_lower(hits: int, rows: int, delta: float) -> float:
    """The least rate at which ``hits`` or more in ``rows`` still has probability ``delta``."""
    return 1 - binomial_upper(rows - hits, rows, delta)


def _tail_over_mass(errors: int, rows: int, odds: float) -> float:
    """P(X <= errors) / P(X = errors), for a binomial X. The terms left out are below rounding."""
    total = term = 1.0
    for count in range(errors, 0, -1):
        term *= count / ((rows - count + 1) * odds)
        total += term
        if term < 1e-22 * total:
            break
    return total


def kl_upper(mean: float, budget: float) -> float:
    """The largest p whose Bernoulli divergence from ``mean`` is within ``budget``."""
    from scipy import special

    def is_safe(p: float) -> bool:
        return bool(special.rel_entr(mean, p) + special.rel_entr(1 - mean, 1 - p) > budget)

    return _least_safe(is_safe, min(mean, 1.0))


def compression_upper(picked: int, rows: int, delta: float) -> float:
    """Campi and Garatti's bound, for a model that ``picked`` of ``rows`` rows determine.

    It is the root e above k/n of  delta P(Bin(n, e) > k) = n e P(Bin(n, e) = k).
    """
    from scipy import special

    if picked >= rows:
        return 1.0
    log_choices = -math.log(rows + 1) - special.betaln(picked + 1, rows - picked + 1)

    def is_safe(rate: float) -> bool:
        log_mass = log_choices + picked * math.log(rate) + (rows - picked) * math.log1p(-rate)
        tail = special.betainc(picked + 1, rows - picked, rate)
        return bool(delta * tail > rows * rate * math.exp(log_mass))

    return _least_safe(is_safe, picked / rows)


def past_rounding(bound: float) -> float:
    """A bound that sums or logarithms led to, past their rounding and no higher than 1."""
    return float(bound * (1 + _SLACK)) if bound * (1 + _SLACK) < 1 else 1.0


def rows_needed(width: float, error: float | None = None, delta: float = 0.05) -> int:
    """How many held-out rows put the certificate within ``width`` of the error seen on them.

    ``error`` is the rate that you expect. Without it, the answer holds for every rate.

    >>> rows_needed(0.01, error=0.1)
    2704
    """
    from scipy import special

    width, delta = checks.share("width", width), checks.share("delta", delta)
    if width < 1e-6:
        raise InputError(f"A width of {width:g} needs some trillion rows. Give 1e-6 or more.")
    if error is not None and error != 0:
        error = checks.share("error", error)

    def is_enough(rows: int) -> bool:
        def excess(rate: float) -> float:
            errors = rate * rows  # No whole number, so this is the binomial bound's smooth form.
            upper = special.betainccinv(errors + 1, rows - errors, delta) if rate < 1 else 1
            return float(upper) - rate

        return (excess(error) if error is not None else _largest_on_shares(excess)) <= width

    enough = 1
    while not is_enough(enough):
        enough *= 2
    return bisect_left(range(enough), True, enough // 2 + 1, key=is_enough) if enough > 1 else 1


def _largest_on_shares(function: Callable[[float], float]) -> float:
    """Of a function with one peak between 0 and 1."""
    from scipy import optimize

    options = {"xatol": 1e-8}
    peak = optimize.minimize_scalar(lambda x: -function(x), bounds=(0, 1), options=options)
    return max(-peak.fun, function(0))


def _least_safe(is_safe: Callable[[float], bool], low: float) -> float:
    high = 1.0
    while high - low > 1e-13 * high and high > 1e-300:
        middle = (low + high) / 2
        low, high = (low, middle) if is_safe(middle) else (middle, high)
    return past_rounding(high)
