"""What every loss and every norm must obey. Gaps are true because these hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import block_norm, logistic_losses

from manyclass._losses import LOSSES
from manyclass._norms import NORMS
from manyclass._numerics.simd import padded_copy

seeds = st.integers(0, 10**6)
each_loss = pytest.mark.parametrize("name", LOSSES)


def draw(seed):
    rng = np.random.default_rng(seed)
    c = int(rng.choice([2, 3, 8, 9, 40]))
    scores = rng.normal(size=(6, c)) * 10 ** rng.uniform(-3, 3)
    return rng, scores, rng.integers(c, size=6, dtype=np.int32), c


@given(seeds)
def test_logistic_values_and_gradients_match_numpy(seed):
    _, scores, y, c = draw(seed)
    block = padded_copy(scores, float)
    values = LOSSES["logistic"]().values(block, y, c)
    expected = logistic_losses(scores, y)
    np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-280)
    softmax = np.exp(scores - scores[np.arange(6), y][:, None] - expected[:, None])
    np.testing.assert_allclose(block[:, :c], softmax - np.eye(c)[y], atol=1e-12)
    assert not block[:, c:].any()


@each_loss
@given(seeds)
def test_fenchel_young_is_an_equality_at_the_gradient(name, seed):
    _, scores, y, c = draw(seed)
    loss, block = LOSSES[name](), padded_copy(scores, float)
    values = loss.values(block, y, c)
    touching = loss.offsets(block, y, c) + (block[:, :c] * scores).sum(axis=1)
    np.testing.assert_allclose(touching, values, atol=1e-12 * (1 + np.abs(scores).max()))


@each_loss
@given(seeds)
def test_any_duals_at_all_give_a_plane_under_the_loss(name, seed):
    rng, scores, y, c = draw(seed)
    loss, duals = LOSSES[name](), padded_copy(rng.normal(size=(6, c)) * rng.random(), float)
    plane = loss.offsets(duals, y, c) + (duals[:, :c] * scores).sum(axis=1)
    values = loss.values(padded_copy(scores, float), y, c)
    assert (plane <= values + 1e-12 * (1 + np.abs(scores).max())).all()


@each_loss
@given(seeds, st.floats(1e-9, 1))
def test_shrinking_the_duals_gains_what_is_promised(name, seed, shrinkage):
    _, scores, y, c = draw(seed)
    loss, duals = LOSSES[name](), padded_copy(scores, float)
    loss.values(duals, y, c)
    offsets, gains = loss.offsets(duals, y, c), loss.shrink_gains(duals, y)
    promised = shrinkage * (offsets - gains * np.log(shrinkage))
    assert (loss.offsets(padded_copy(duals * shrinkage, float), y, c) >= promised - 1e-13).all()


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("p", [1, 1.001, 1.33, 2, 7, 1e4, np.inf])
@given(seed=seeds, scale=st.sampled_from([1e-200, 1e-3, 1, 1e100]))
def test_hoelder_holds_and_the_oracle_attains_it(name, p, seed, scale):
    rng = np.random.default_rng(seed)
    norm, (W, G) = NORMS[name](p), rng.normal(size=(2, 4, 5))
    G[:, rng.integers(5)] = 0
    dual = norm.dual(G * scale) / scale
    assert np.vdot(W, G) <= norm.value(W) * dual * (1 + 1e-12)
    vertex = norm.oracle(G * scale)
    assert norm.value(vertex) == pytest.approx(1, abs=1e-12)
    assert np.vdot(vertex, G) == pytest.approx(-dual, rel=1e-11)
    assert not norm.oracle(0 * G).any()


@pytest.mark.parametrize("p", [1, 1.33, 2, np.inf])
def test_block_norm_matches_numpy(p):
    W = np.random.default_rng(0).normal(size=(4, 5))
    assert NORMS["block"](p).value(W) == pytest.approx(block_norm(W, p))
