"""The binomial bound is ours, so it is held against SciPy's and against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from manyclass._certificates.conformal.thresholds import _threshold, least_rows
from manyclass._certificates.tails import binomial_upper

DELTAS = [0.99, 0.5, 0.05, 1e-3, 1e-9, 1e-40]


def exact_tail(errors, rows, rate):
    rate = Fraction(rate)
    return sum(math.comb(rows, k) * rate**k * (1 - rate) ** (rows - k) for k in range(errors + 1))


@given(st.integers(1, 120), st.floats(0, 1, exclude_max=True), st.sampled_from(DELTAS))
def test_it_is_safe_and_tight_in_exact_arithmetic(rows, share, delta):
    upper = binomial_upper(errors := int(share * rows), rows, delta)
    assert exact_tail(errors, rows, upper) <= Fraction(delta)
    assert exact_tail(errors, rows, upper * (1 - 1e-9)) > Fraction(delta)


@pytest.mark.parametrize("delta", DELTAS)
@pytest.mark.parametrize("rows", [1, 7, 1000, 10**5, 10**7, 10**9])
def test_it_agrees_with_scipy_and_is_never_below(rows, delta):
    for errors in {0, 1, 3, rows // 1000, rows // 10, rows // 2, rows - 2, rows - 1}:
        if 0 <= errors < rows:
            upper = binomial_upper(errors, rows, delta)
            expected = special.betainccinv(errors + 1, rows - errors, delta)
            assert upper == pytest.approx(expected, rel=1e-10 + 3e-12 * rows)
            assert special.betaincc(errors + 1, rows - errors, upper) <= delta


@pytest.mark.parametrize("delta", [0.3, 0.05, 1e-4])
@pytest.mark.parametrize("coverage", [0.6, 0.9, 0.99])
def test_a_sets_threshold_is_the_first_rank_whose_beta_law_allows_it(coverage, delta):
    needed = least_rows(coverage, delta)
    for n_rows in (0, needed - 1, needed, 2 * needed, 5000):
        ranks = np.arange(1, n_rows + 1)
        allowed = ranks[special.betainc(ranks, n_rows + 1 - ranks, coverage) <= delta]
        assert _threshold(ranks[::-1], coverage, delta) == min(allowed, default=math.inf)
        assert bool(len(allowed)) == (n_rows >= needed)
