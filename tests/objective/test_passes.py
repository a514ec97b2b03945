import numpy as np
import pytest
from referees import blobs, logistic_losses, with_constant
from scipy import sparse, special

from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("c", [20, 60])
def test_a_pass_is_the_same_for_any_storage_blocking_and_threads(storage, n_threads, c):
    rng = np.random.default_rng(0)
    X, y = blobs(30_000, 100, c)
    weights, W = rng.random(len(y)), rng.normal(size=(101, c)) / 10
    data = Dataset(Rows(storage(X), intercept=True), y.astype(np.int32), weights, c, n_threads)
    assert data.n_parts == n_threads
    problem = Problem(data, Logistic(), BlockNorm(2), Penalty(2.0))
    gradients = np.empty((len(y), c))
    point, minorant = problem.tangent(W, gradients)

    scores = with_constant(X) @ W
    loss = weights @ logistic_losses(scores, y)
    gradient = with_constant(X).T @ (weights[:, None] * (special.softmax(scores, 1) - np.eye(c)[y]))
    assert abs(point.value - loss - (W**2).sum() / 4) <= point.rounding
    for found in (minorant, problem.minorant(gradients)):
        np.testing.assert_allclose(found.gradient, gradient, atol=1e-9)
        assert found.offset == pytest.approx(loss - np.vdot(gradient, W), rel=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_point_outside_the_ball_is_moved_inside_before_it_is_measured(dtype):
    X, y = blobs()
    data = Dataset(Rows(X, intercept=True), y.astype(np.int32), np.ones(len(y)), 4)
    problem = Problem(data, Logistic(), BlockNorm(3), Ball(0.7))
    point = problem.point(np.random.default_rng(0).normal(size=(7, 4)).astype(dtype))
    assert 0.7 - 1e-6 < BlockNorm(3).value(point.weights) <= 0.7
    assert point.value == pytest.approx(logistic_losses(with_constant(X) @ point.weights, y).sum())
