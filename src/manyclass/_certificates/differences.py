"""Bounds on one model's error less another's.

docs/theory/comparing-and-monitoring.md has the proofs.
"""

from manyclass._certificates.betting import betting_upper
from manyclass._certificates.tails import binomial_lower, binomial_upper

_DIFFERING_SHARE = 0.2  # Of delta, for how often the models differ.


def difference_upper(fixed: int, broken: int, rows: int, delta: float) -> float:
    """Only the new model is right on ``fixed`` of the rows, and only the old on ``broken``."""
    return betting_upper([-1, 1, 0], delta, [fixed, broken, rows - fixed - broken])


def difference_upper_from_few(
    fixed: int, broken: int, labelled: int, differing: int, rows: int, delta: float
) -> float:
    """The models differ on so many of the rows, and a random part of those was labelled."""
    where_differing = difference_upper(fixed, broken, labelled, (1 - _DIFFERING_SHARE) * delta)
    limit = binomial_upper if where_differing > 0 else binomial_lower
    return where_differing * limit(differing, rows, _DIFFERING_SHARE * delta)
