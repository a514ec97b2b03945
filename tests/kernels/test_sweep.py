import cvxpy as cp
import numpy as np
import pytest
from referees import blobs, with_constant
from scipy import sparse, special

from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._losses.scalar import BASES
from manyclass._losses.scatter import Scatter
from manyclass._norms.block import BlockNorm
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty
from manyclass._solvers.dual import schedule, sweep
from manyclass._solvers.dual.block_weights import BlockWeights


def plain_logistic_step(scores, held, stiffness):
    softmax, ratio = special.softmax(scores), 1.0
    for _ in range(4):
        guess = ratio
        w = 1 / (1 + stiffness * np.maximum(held, guess * softmax))
        ratio = w @ held / (w @ softmax)
        if 0.5 * guess < ratio < 1.5 * guess:
            break
    return held + w * (ratio * softmax - held)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("c", [3, 70])
def test_a_sweep_matches_its_plain_twin(storage, dtype, tolerance, c):
    rng = np.random.default_rng(1)
    X, y = blobs(90, 7, c, density=0.6)
    row_weights = rng.uniform(0.5, 2, len(y))
    data = Dataset(Rows(storage(X), intercept=True), y.astype(np.int32), row_weights, c)
    gains, class_gains = rng.uniform(0.1, 0.5, 8), rng.uniform(0.5, 1, c)
    order = rng.integers(len(y), size=200)  # With repeats, also within one batch.
    plain = with_constant(X)
    stiffnesses = row_weights * (plain**2 @ gains)

    P, W = np.eye(c)[y], np.zeros((8, c))
    for i in order:
        stepped = plain_logistic_step(plain[i] @ W, P[i], stiffnesses[i])
        W += row_weights[i] * np.outer(gains * plain[i], class_gains * (P[i] - stepped))
        P[i] = stepped

    notes, duals, weights = sweep.new_notes(data), *(padded_zeros(m, c, dtype) for m in (90, 8))
    notes[:, sweep.STIFFNESS] = stiffnesses
    both_gains = (gains.astype(dtype), padded_copy(class_gains[None], dtype)[0])
    sweep.sweep(data, Logistic(), order, notes, both_gains, duals, weights)
    np.testing.assert_allclose(duals[:, :c], P - np.eye(c)[y], atol=tolerance)
    np.testing.assert_allclose(weights[:, :c], W, atol=tolerance)
    assert not duals[:, c:].any()
    assert not weights[:, c:].any()


@pytest.mark.parametrize("regulariser", [Penalty(0.5), Ball(1.0)], ids=str)
@pytest.mark.parametrize("p", [1, 1.5, 2, np.inf])
@pytest.mark.parametrize("is_centred", [False, True])
def test_the_proximal_step_matches_a_conic_solver(regulariser, p, is_centred):
    rng = np.random.default_rng(2)
    X, y = blobs(8, 4, 3)
    data = Dataset(Rows(X, intercept=True), y.astype(np.int32), np.ones(8), 3)
    centre, slope, pulls = rng.normal(size=(5, 3)), rng.normal(size=(5, 3)), rng.uniform(1, 2, 5)
    loss = Scatter(BASES["hinge"]) if is_centred else Logistic()
    problem = Problem(data, loss, BlockNorm(p), regulariser)
    metric = schedule.Metric(pulls, np.zeros(5), 1.0, 1.0, 1.0, 1.0, 0.0)
    state = BlockWeights(problem, 5, np.float64)
    for _ in range(40 if is_centred else 1):  # With the constraint, steps refine the ridges.
        state.reset(centre, slope, pulls, state.ridges)
        state.step(problem, metric, schedule.Pace(True))

    W, lengths = cp.Variable((5, 3)), cp.Variable(3)
    goal = cp.sum(cp.multiply(slope, W) + cp.multiply(pulls[:, None] / 2, cp.square(W - centre)))
    constraints = [cp.norm(W, 2, axis=0) <= lengths] + [cp.sum(W, axis=1) == 0] * is_centred
    if isinstance(regulariser, Ball):
        constraints.append(cp.norm(lengths, p) <= 1)
    else:
        goal += cp.square(cp.norm(lengths, p))
    cp.Problem(cp.Minimize(goal), constraints).solve(solver="CLARABEL")
    np.testing.assert_allclose(state.weights, W.value, atol=2e-4)
