import cvxpy as cp
import numpy as np
import pytest
from referees import blobs, plain_logistic_step, with_constant
from scipy import sparse

from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._losses.scalar import BASES
from manyclass._losses.scatter import Scatter
from manyclass._norms.block import BlockNorm
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty
from manyclass._solvers.dual import epoch, schedule
from manyclass._solvers.dual import row_stats as columns
from manyclass._solvers.dual.block_weights import BlockWeights
from manyclass._solvers.dual.config import TUNED


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(("c", "d"), [(3, 7), (70, 7), (10, 45), (3, 45), (10, 130)])
def test_an_epoch_matches_its_plain_twin(storage, dtype, tolerance, c, d):
    rng = np.random.default_rng(1)
    X, y = blobs(90, d, c, density=0.6)
    row_weights = rng.uniform(0.5, 2, len(y))
    data = Dataset(Rows(storage(X), intercept=True), y.astype(np.int32), row_weights, c)
    step_sizes, class_steps = rng.uniform(0.1, 0.5, d + 1), rng.uniform(0.5, 1, c)
    order = rng.integers(len(y), size=200)  # With repeats, also within one batch.
    plain = with_constant(X)
    q_ii = row_weights * (plain**2 @ step_sizes)

    P, W = np.eye(c)[y], np.zeros((d + 1, c))
    for i in order:
        stepped = plain_logistic_step(plain[i] @ W, P[i], q_ii[i])
        W += row_weights[i] * np.outer(step_sizes * plain[i], class_steps * (P[i] - stepped))
        P[i] = stepped

    row_stats, duals, weights = (
        columns.new_row_stats(data),
        *(padded_zeros(m, c, dtype) for m in (90, d + 1)),
    )
    row_stats[:, columns.Q_II] = q_ii
    state = (row_stats, duals, padded_copy(class_steps[None], dtype)[0])
    epoch.run_epoch(
        Logistic(), c, *state, data.rows.packed, order, step_sizes.astype(dtype), weights
    )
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
    centre, gradient, rhos = (
        rng.normal(size=(5, 3)),
        rng.normal(size=(5, 3)),
        rng.uniform(1, 2, 5),
    )
    loss = Scatter(BASES["hinge"]) if is_centred else Logistic()
    problem = Problem(data, loss, BlockNorm(p), regulariser)
    metric = schedule.Metric(rhos, np.zeros(5), 1.0, 1.0, 1.0, 1.0, 0.0)
    state = BlockWeights(problem, 5, np.float64)
    for _ in range(40 if is_centred else 1):  # With the constraint, steps refine the ridges.
        state.reset(centre, gradient, rhos, state.ridges)
        state.step(problem, metric, schedule.MomentumSchedule(TUNED, True, True))

    W, lengths = cp.Variable((5, 3)), cp.Variable(3)
    goal = cp.sum(cp.multiply(gradient, W) + cp.multiply(rhos[:, None] / 2, cp.square(W - centre)))
    constraints = [cp.norm(W, 2, axis=0) <= lengths] + [cp.sum(W, axis=1) == 0] * is_centred
    if isinstance(regulariser, Ball):
        constraints.append(cp.norm(lengths, p) <= 1)
    else:
        goal += cp.square(cp.norm(lengths, p))
    cp.Problem(cp.Minimize(goal), constraints).solve(solver="CLARABEL")
    np.testing.assert_allclose(state.weights, W.value, atol=2e-4)


def test_updates_follow_the_loads_and_come_in_any_order():
    rng, n = np.random.default_rng(0), 3000
    data = Dataset(Rows(np.ones((n, 1)), intercept=False), np.zeros(n, np.int32), np.ones(n), 2)
    row_stats, lengths = columns.new_row_stats(data), rng.exponential(3, n)
    (
        row_stats[:, columns.CURVATURE],
        row_stats[::7, columns.WEIGHT],
        row_stats[::3, columns.SLACK],
    ) = 0.5, 0, 1
    rule = columns.UpdateRule(2.0, 1.1, 200, 0.5, period=5, phase=1, urgent_updates=0.0)
    rows, extras = np.arange(100, n), rng.exponential(2, n)
    order = columns.update_order(lengths, extras, row_stats, rule, rows, rng)

    wanted = np.minimum(np.maximum(1.1 * lengths, 1) + extras, 200)
    wanted[:100] = wanted[::7] = wanted[(np.arange(n) % 3 == 0) & (np.arange(n) % 5 != 1)] = 0
    updates = np.bincount(order, minlength=n)
    assert (np.abs(updates - wanted) < 1).all()
    assert updates.sum() == pytest.approx(wanted.sum(), rel=0.02)
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.05
    np.testing.assert_allclose(row_stats[rows, columns.Q_II], 2 * lengths[rows])
