"""Paying for a radius, or a row length, that was read from the data."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from manyclass._bounds.sample import Sample
from manyclass._core import checks

FIXED_RADIUS = "The radius was fixed before the rows were seen."
PAID_RADIUS = (
    "The radius may depend on the rows: it is rounded up to a power of 2^(1/4), and delta is "
    "shared among all such powers."
)
PAID_LIMIT = (
    "No limit on a row's length was given, so rows beyond the longest one seen (rounded up, and "
    "paid for as the radius is) count as scaled down to it. That changes no prediction, so it "
    "changes no error; but a surrogate risk is that of the scaled rows."
)


class GridPoint(NamedTuple):
    step: int
    radius: float
    delta: float


def radius_grid(norm: float, delta: float = 0.05, candidates: int = 1) -> GridPoint:
    """The ball and the share of ``delta`` at which a bound holds for a norm read from the data.

    The radius is the least 2^(j/4) >= ``norm``, for a whole number j. Its share is
    2 delta / (3 candidates (|j| + 1)(|j| + 2)), and these sum to ``delta`` over all j and over the
    ``candidates`` combinations of loss, norm and p that were declared in advance.
    """
    norm, delta = checks.number("norm", norm), checks.share("delta", delta)
    step = 0
    if norm > 0:
        # A rounded logarithm can be off by one step, to the unsafe side.
        step = round(4 * math.log2(norm))
        step += Fraction(norm) ** 4 > Fraction(2) ** step
    parts = 3 * checks.whole("candidates", candidates) * (abs(step) + 1) * (abs(step) + 2)
    return GridPoint(step, max(math.pow(2, step / 4), norm), 2 * delta / parts)


def with_row_limit(sample: Sample, delta: float) -> tuple[Sample, float, str]:
    """A sample that has a row limit, what is left of ``delta``, and the assumption made."""
    if sample.row_limit < math.inf:
        return sample, delta, f"No row, seen or not, is longer than {sample.row_limit:.6g}."
    _, limit, delta = radius_grid(sample.longest_row, delta)
    return replace(sample, row_limit=limit), delta, PAID_LIMIT
