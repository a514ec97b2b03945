"""What every loss and every norm must obey. Gaps are true because these hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import EVERY_LOSS, block_norm, logistic_losses, loss_from, losses, name_of

from manyclass import LinearClassifier
from manyclass._losses import LOSSES
from manyclass._losses.base import Reach
from manyclass._norms import NORMS
from manyclass._numerics.simd import padded_copy

seeds = st.integers(0, 10**6)
each_loss = pytest.mark.parametrize("options", EVERY_LOSS, ids=name_of)


def draw(seed):
    rng = np.random.default_rng(seed)
    c = int(rng.choice([4, 5, 8, 9, 40]))
    scores = rng.normal(size=(6, c)) * 10 ** rng.uniform(-3, 3)
    return rng, scores, rng.integers(c, size=6, dtype=np.int32), c


@given(seeds)
def test_logistic_values_and_gradients_match_numpy(seed):
    _, scores, y, c = draw(seed)
    block = padded_copy(scores, float)
    values = loss_from({}).values(block, y, c)
    expected = logistic_losses(scores, y)
    np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-280)
    softmax = np.exp(scores - scores[np.arange(6), y][:, None] - expected[:, None])
    np.testing.assert_allclose(block[:, :c], softmax - np.eye(c)[y], atol=1e-12)
    assert not block[:, c:].any()


@each_loss
@given(seeds)
def test_fenchel_young_is_an_equality_at_the_gradient(options, seed):
    _, scores, y, c = draw(seed)
    loss, block = loss_from(options), padded_copy(scores, float)
    values = loss.values(block, y, c)
    touching = loss.offsets(block, y, c) + (block[:, :c] * scores).sum(axis=1)
    np.testing.assert_allclose(
        touching, values, rtol=1e-12, atol=1e-12 * (1 + np.abs(scores).max())
    )


@each_loss
@given(seeds)
def test_any_duals_at_all_give_a_minorant_under_the_loss(options, seed):
    rng, scores, y, c = draw(seed)
    loss, duals = loss_from(options), padded_copy(rng.normal(size=(6, c)) * rng.random(), float)
    minorant = loss.offsets(duals, y, c) + (duals[:, :c] * scores).sum(axis=1)
    values = loss.values(padded_copy(scores, float), y, c)
    assert (minorant <= values + 1e-12 * (1 + np.abs(scores).max())).all()


@each_loss
@given(seeds, st.floats(1e-9, 1))
def test_shrinking_the_duals_gains_what_is_promised(options, seed, shrinkage):
    _, scores, y, c = draw(seed)
    loss, duals = loss_from(options), padded_copy(scores, float)
    loss.values(duals, y, c)
    offsets, gains = loss.offsets(duals, y, c), loss.shrink_gains(duals, y)
    promised = shrinkage * (offsets - gains * np.log(shrinkage))
    assert (
        loss.offsets(padded_copy(duals * shrinkage, float), y, c)
        >= promised - 1e-13 * (1 + np.abs(offsets))
    ).all()


def test_these_laws_cover_the_whole_registry():
    assert {options["loss"] for options in EVERY_LOSS} == set(LOSSES)


@each_loss
@given(seeds)
def test_values_match_the_definition_and_masses_the_duals(options, seed):
    _, scores, y, c = draw(seed)
    loss, block = loss_from(options), padded_copy(scores, float)
    expected = losses(LinearClassifier(**options), scores, y)
    np.testing.assert_allclose(loss.values(block, y, c), expected, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(loss.masses(block, y), np.abs(block).sum(axis=1))
    assert not block[:, c:].any()


@each_loss
@pytest.mark.parametrize(("p", "s"), [(1, np.inf), (2, 2), (np.inf, 1)])
@given(seeds)
def test_each_lipschitz_constant_and_the_range_hold(options, p, s, seed):
    rng, scores, y, c = draw(seed)
    # Near the corners where the constants are attained, as well as at random.
    scores = scores * (seed % 2) + np.abs(scores).max() * (1 - c ** (seed % 3) * np.eye(c)[y])
    moves = (
        rng.normal(size=scores.shape) * rng.choice([0.01, 1])
        + 1
        - rng.choice([1, 2, c]) * np.eye(c)[y]
    )
    moved = scores + moves * 10 ** rng.uniform(-3, 0)
    reach = Reach(np.linalg.norm([scores, moved], p, axis=2).max(), s)
    loss, model, change = loss_from(options), LinearClassifier(**options), moved - scores
    constants, values = loss.lipschitz(c, reach), losses(model, scores, y)
    rise = np.abs(losses(model, moved, y) - values) * (1 - 1e-6) - 1e-12 * values
    length = np.linalg.norm(change, axis=1)
    assert (rise <= constants.l2 * length).all()
    assert (rise <= constants.l_inf * np.abs(change).max(axis=1)).all()
    assert (rise <= np.dot(constants.pair, [length, np.abs(change[np.arange(6), y])])).all()
    assert (values <= loss.supremum(c, reach) * (1 + 1e-12)).all()


@pytest.mark.parametrize("options", [o for o in EVERY_LOSS if loss_from(o).is_smooth], ids=name_of)
def test_curvatures_match_differences_of_the_gradient(options):
    rng, loss = np.random.default_rng(0), loss_from(options)
    scores, y = rng.normal(size=(8, 8)), rng.integers(8, size=8, dtype=np.int32)
    here, there = padded_copy(scores, float), padded_copy(scores + 1e-7 * np.eye(8), float)
    loss.values(here, y, 8), loss.values(there, y, 8)
    expected = (there - here).diagonal() / 1e-7
    np.testing.assert_allclose(loss.curvatures(here, y).diagonal(), expected, atol=1e-5)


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
