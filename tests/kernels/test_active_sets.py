"""The kernels of sparse duals, against plain twins."""

import numpy as np
import pytest
from referees import blobs, plain_logistic_step, with_constant
from scipy import sparse, special

from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._solvers.dual import active_kernels, tail_kernels
from manyclass._solvers.dual.row_stats import Q_II, SHARE, new_row_stats

N, D, C, SLOTS = 70, 19, 50, 24
DTYPES = [(np.float32, 3e-5), (np.float64, 1e-12)]


def active_rows(storage, dtype, intercept):
    """Rows with some active classes each, and the probabilities that those hold."""
    rng = np.random.default_rng(0)
    X, y = blobs(N, D, C, density=0.8)
    rows = Rows(storage(X / 3), intercept=intercept)
    data = Dataset(rows, y.astype(np.int32), rng.uniform(0.5, 2, N), C)
    row_stats, counts = new_row_stats(data), rng.integers(1, SLOTS + 1, N)
    row_stats[:, SHARE], row_stats[:, Q_II] = rng.uniform(0.2, 1, N), rng.uniform(0.5, 3, N)
    classes, duals = np.zeros((N, SLOTS), np.int32), np.zeros((N, SLOTS), dtype)
    for i, count in enumerate(counts):
        classes[i] = [y[i], *rng.permutation(np.delete(np.arange(C), y[i]))[: SLOTS - 1]]
        duals[i, :count] = rng.dirichlet(np.full(count, 0.3)) - np.eye(count)[0]
    places = np.column_stack([np.arange(N) * SLOTS, counts])
    state = active_kernels.State(places, classes.ravel(), duals.ravel(), np.zeros(0, np.float32))
    return data, with_constant(X / 3, intercept), row_stats, state


def dense_duals(state, row_stats):
    duals = np.zeros((N, C))
    for i, (start, count) in enumerate(state.places):
        assert len(set(state.classes[start : start + count])) == count
        duals[i, state.classes[start : start + count]] = state.duals[start : start + count]
    return duals * row_stats[:, SHARE, None]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_a_active_epoch_matches_its_plain_twin(storage, dtype, tolerance):
    data, X, row_stats, state = active_rows(storage, dtype, intercept=True)
    rng = np.random.default_rng(1)
    step_sizes, class_steps = rng.uniform(0.1, 0.5, D + 1), rng.uniform(0.5, 1, C)
    W, order = rng.normal(size=(D + 1, C)), rng.integers(N, size=150)
    weights = padded_copy(W.T if data.rows.is_dense else W, dtype)

    duals = state.duals.astype(float)
    for i in order:
        at, share = slice(i * SLOTS, i * SLOTS + state.places[i, 1]), row_stats[i, SHARE]
        active, label = state.classes[at], np.eye(state.places[i, 1])[0]
        stepped = plain_logistic_step(
            X[i] @ W[:, active], duals[at] + label, row_stats[i, Q_II] * share
        )
        fall, duals[at] = duals[at] + label - stepped, stepped - label
        W[:, active] += (
            data.row_weights[i] * share * np.outer(step_sizes * X[i], class_steps[active] * fall)
        )

    by_class = padded_copy(class_steps[None], dtype)[0]
    context = active_kernels.new_context(
        Logistic(), row_stats, by_class, data.rows.packed, step_sizes, weights
    )
    active_kernels.active_epoch(context, state, order)
    np.testing.assert_allclose(state.duals, duals, atol=tolerance)
    found = weights[:, : D + 1].T if data.rows.is_dense else weights[:, :C]
    np.testing.assert_allclose(found, W, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(("scale", "level"), [(0, 0.01), (1, 0.02), (1, 1e-4), (30, 1e-3)])
def test_snapshotting_splits_the_softmax_and_accounts_for_every_change(
    dtype, tolerance, scale, level
):
    data, X, row_stats, state = active_rows(np.asarray, dtype, intercept=False)
    W, before = (
        scale * np.random.default_rng(1).normal(size=(D + 1, C)),
        dense_duals(state, row_stats),
    )
    masses, own = np.zeros(N), np.eye(C, dtype=bool)[data.labels]
    slopes = (padded_zeros(C, D, dtype) for _ in range(3))
    sums = tail_kernels.Sums(*slopes, padded_zeros(1, 80, dtype)[0], np.zeros(1))
    step_sizes, class_steps = np.full((1, D), 0.3), np.linspace(0.5, 1, C)
    both = (padded_copy(step_sizes, dtype), class_steps.astype(dtype))
    rule, rows = tail_kernels.Rule(C, level, SLOTS, level, *both), np.arange(N)
    batch = (padded_zeros(16, D, dtype), padded_zeros(16, 80, dtype))
    tail_kernels.snapshot_rows(
        data.rows.packed, rows, padded_copy(W, dtype), rule, row_stats, state, masses, sums, *batch
    )

    active, scores, drifts = dense_duals(state, row_stats), X @ W, np.zeros((C, D + 1))
    rises = data.row_weights * (masses - active[own] + before[own])
    for i, label in enumerate(data.labels):
        scores[i, label] += X[i] @ drifts[label]
        drifts[label] += 0.3 * class_steps[label] * rises[i] * X[i]
    P = special.softmax(scores, axis=1)
    is_active = dense_duals(state._replace(duals=np.ones_like(state.duals)), row_stats) > 0
    tails = P * ~is_active
    has_room = (~own & (0.99 * level < P)).sum(axis=1) < SLOTS
    assert (tails[has_room] <= 1.01 * level).all()
    assert (tails.max(axis=1) <= np.maximum(level, 1.5 * np.sort(P * ~own)[:, -SLOTS]) * 1.01).all()
    close = {"atol": 10 * tolerance * (1 + scale)}
    np.testing.assert_allclose(masses, tails.sum(axis=1), **close)
    np.testing.assert_allclose(row_stats[:, SHARE], 1 - masses, **close)
    np.testing.assert_allclose(active.sum(axis=1), 0, **close)
    assert (active + own * row_stats[:, SHARE, None] >= -tolerance).all()
    weighted = data.row_weights[:, None] * X[:, :D]
    np.testing.assert_allclose(
        sums.tails[:, :D], (tails - own * masses[:, None]).T @ weighted, **close
    )
    np.testing.assert_allclose(sums.moves[:, :D], (active - before).T @ weighted, **close)
    np.testing.assert_allclose(sums.masses[:C], data.row_weights @ tails, **close)
    losses = special.logsumexp(scores, axis=1) - scores[own]
    assert sums.losses[0] == pytest.approx(data.row_weights @ losses, rel=tolerance)

    tail_kernels.write_duals(rows, C, row_stats, state, masses, block := padded_copy(X @ W, dtype))
    np.testing.assert_allclose(block[:, :C] * ~own, (tails + active) * ~own, **close)
