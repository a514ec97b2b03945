"""Thresholds that few new scores pass, from the order of held-out ones (Wilks, 1941).

Ties are safe, since each statement is about the scores strictly beyond its threshold.
docs/theory/building-blocks.md has the proof.
"""

import math
from bisect import bisect_right
from functools import partial

import numpy as np

from manyclass._certificates.tails import binomial_upper
from manyclass._core.arrays import Floats

ODDS_SLACK = 1.001  # Equal rows stay on one side of a threshold, however they are rounded.
_SLACK = 1e-12


def tolerance_rank(n_rows: int, share: float, delta: float) -> int:
    """The largest k for which k - 1 errors in ``n_rows`` certify ``share``, or 0 if none does."""
    return bisect_right(range(n_rows), share, key=partial(binomial_upper, rows=n_rows, delta=delta))


def lower_tolerance_limit(scores: Floats, share: float, delta: float) -> float:
    """With confidence ``1 - delta``, at most ``share`` of new scores lie strictly below it.

    It is minus infinity if the rows are too few.
    """
    rank = tolerance_rank(len(scores), share, delta)
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank else -math.inf


def upper_tolerance_limit(scores: Floats, share: float, delta: float) -> float:
    """The same for the scores strictly above it. It is infinite if the rows are too few."""
    return -lower_tolerance_limit(-scores, share, delta)


def just_below(probability: float) -> float:
    """A threshold that a row with this probability passes, however its scores are rounded.

    In float32 they depend on the batch, and many rows may be equal to that one.
    """
    lower = probability * (1 - _SLACK)
    return lower / (lower + ODDS_SLACK * (1 - lower))


def rows_for_tolerance(share: float, delta: float) -> int:
    """The fewest rows that give a finite limit, past a rounded tie."""
    return math.ceil(math.log(delta) / math.log1p(-share) * (1 + 1e-11)) if share < 1 else 1
