"""A row step is the proximal map of the loss in disguise, so a conic solver can referee it."""

import cvxpy as cp
import numpy as np
import pytest
from referees import EVERY_LOSS, conic_losses, loss_from, losses, name_of

from manyclass import LinearClassifier
from manyclass._numerics.simd import padded_copy, padded_zeros


def centred(vector, loss):
    return vector - vector.mean() * loss.sums_to_zero


def step(loss, scores, duals, label, q_ii, dtype):
    c, work = len(scores), padded_zeros(2, len(scores), dtype)
    work[0, :c], stored = scores, padded_copy(duals[None], dtype)
    estimates = loss.row_step.kernel(work, stored, 0, label, c, q_ii, loss.row_step.option)
    assert not work[0, c:].any()
    new = stored[0, :c].astype(float)
    np.testing.assert_allclose(
        work[0, :c], centred(duals - new, loss), atol=1e-5 * (1 + abs(new).max())
    )
    return new, estimates


def dual_value(loss, duals, scores, held, label, q_ii):
    block = padded_copy(duals[None], float)
    offset = loss.offsets(block, np.array([label], np.int32), len(duals))[0]
    np.testing.assert_allclose(block[0, : len(duals)], duals, atol=1e-5 * (1 + abs(duals).max()))
    return offset + duals @ scores - q_ii / 2 * np.sum(centred(duals - held, loss) ** 2)


@pytest.mark.parametrize("options", EVERY_LOSS, ids=name_of)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_step_stays_feasible_and_reaches_or_approaches_the_conic_optimum(options, dtype):
    loss, model = loss_from(options), LinearClassifier(**options)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        c, label, q_ii = (
            int(rng.choice([4, 19])),
            int(rng.integers(4)),
            10 ** rng.uniform(-2, 2),
        )
        y = np.array([label], np.int32)
        scores, other = (
            centred(rng.normal(size=c) + seed % 3 * np.eye(c)[label], loss) for _ in "ab"
        )
        held = padded_copy(other[None], float)
        loss.values(held, y, c)
        held = held[0, :c] * rng.choice([0, 0.3, 1])

        # By duality, the best value of the step is this minimum.
        t = cp.Variable((1, c))
        goal = conic_losses(model, t, y)[0] + held @ (scores - t[0])
        goal += cp.sum_squares(t[0] - scores) / (2 * q_ii)
        best = cp.Problem(cp.Minimize(goal), [cp.sum(t) == 0] * loss.sums_to_zero).solve("CLARABEL")

        duals, estimates = step(loss, scores, held, label, q_ii, dtype)
        before, after = (dual_value(loss, g, scores, held, label, q_ii) for g in (held, duals))
        share = 0.4 if "logistic" in options.values() else 0.999  # Logistic steps stop short.
        slack = 1e-5 * (1 + abs(best))
        assert share * (best - before) - slack <= after - before <= best - before + slack
        assert estimates[0] == pytest.approx(losses(model, scores[None], y)[0], abs=1e-4, rel=1e-5)
