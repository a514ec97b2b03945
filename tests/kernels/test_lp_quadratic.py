import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manyclass._numerics.lp import conjugate_exponent, lp_norm
from manyclass._numerics.lp_quadratic import minimise_quadratic


@pytest.mark.parametrize("p", [1, 1.001, 1.33, 2, 4, 300, np.inf])
@given(seed=st.integers(0, 10**6), is_diagonal=st.booleans(), is_ball=st.booleans())
def test_the_solution_closes_its_own_duality_gap(p, seed, is_diagonal, is_ball):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(6, 12))
    H = np.diag(rng.uniform(0.1, 9, 6)) if is_diagonal else root @ root.T
    pull, size = rng.normal(1, 2, 6), 10 ** rng.uniform(-2, 1)
    form = {"radius": size} if is_ball else {"softness": size}
    t = minimise_quadratic(H.diagonal() if is_diagonal else H, pull, np.zeros(6), p, **form)

    pressures = pull - H @ t
    norm, dual_norm = lp_norm(t, p), lp_norm(np.maximum(pressures, 0), conjugate_exponent(p))
    terms = size * dual_norm if is_ball else (norm**2 / size + size * dual_norm**2) / 2
    assert t.min() >= 0
    assert not is_ball or norm <= size * (1 + 1e-14)
    assert terms - pressures @ t <= 1e-4 * (1 + size)
