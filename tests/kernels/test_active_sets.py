"""The kernels of sparse duals, against plain twins."""

import numpy as np
import pytest
from referees import blobs, plain_logistic_step, with_constant
from scipy import sparse, special

from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._numerics.simd import padded_copy, padded_width, padded_zeros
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
def test_an_active_epoch_matches_its_plain_twin(storage, dtype, tolerance):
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
    rule, rows = tail_kernels.Rule(C, level, SLOTS, level, 0.1, *both), np.arange(N)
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


def chosen_and_stepped(data, row_stats, old, W, rule, dtype):
    """The kernel's new state and weights (features x classes), with step sizes of 0.3."""
    is_dense, room = data.rows.is_dense, N * C
    weights = padded_copy(W.T if is_dense else W, dtype)
    steps = padded_copy(np.ones((1, C)), dtype)[0], data.rows.packed, np.full(D + 1, 0.3)
    context = active_kernels.new_context(Logistic(), row_stats, *steps, weights)
    entries = np.zeros(room, np.int32), np.zeros(room, dtype), np.zeros(room, np.float32)
    new, held = active_kernels.State(np.zeros((N, 2), np.int64), *entries), np.zeros(C, dtype)
    scores = padded_copy(data.rows.take(slice(None)) @ W, dtype)
    filled = active_kernels.choose_and_step(
        context, rule, old, new, np.arange(N), scores, held, 0, C, C
    )
    assert (filled, held.any()) == (new.places[:, 1].sum(), False)
    return new, weights[:, : D + 1].T if is_dense else weights[:, :C]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-6)])
@pytest.mark.parametrize("is_sampling", [False, True])
def test_a_choice_of_active_sets_matches_its_plain_twin(storage, dtype, tolerance, is_sampling):
    data, X, row_stats, old = active_rows(storage, dtype, intercept=True)
    row_stats[:, SHARE], rng, depth = 1, np.random.default_rng(1), 3.0
    W, before = rng.normal(size=(D + 1, C)), dense_duals(old, row_stats)
    noise, scores = rng.exponential(size=1000 * is_sampling).astype(dtype), X @ W
    rule = active_kernels.Rule(C, depth, 0, C - 1, noise, 3, least_kept=2.0)
    new, found = chosen_and_stepped(data, row_stats, old, W, rule, dtype)

    after, width = dense_duals(new, row_stats), padded_width(C, dtype)
    for i, label in enumerate(data.labels):
        if is_sampling:
            level = special.logsumexp(scores[i]) - depth
            draws = noise[(i * 7919 + 3 * 104729) % (len(noise) - width) :][:C]
            is_active, logs = scores[i] + draws > level, np.maximum(level - scores[i], 0)
        else:
            is_held = before[i] > 2 * np.exp(-depth)
            is_active, logs = is_held | (scores[i] > scores[i, label] - depth), np.zeros(C)
        is_active[label], logs[label], own = True, 0, np.eye(C)[label]
        at = slice(new.places[i, 0], new.places[i].sum())
        assert new.classes[at][0] == label
        assert sorted(new.classes[at]) == np.flatnonzero(is_active).tolist()
        np.testing.assert_allclose(new.log_importance[at], logs[new.classes[at]], atol=1e-4)

        duals = before[i] * is_active + own * before[i, ~is_active].sum()
        W += 0.3 * data.row_weights[i] * np.outer(X[i], before[i] - duals)
        stepped = -own
        stepped[is_active] += plain_logistic_step(
            (X[i] @ W + logs)[is_active], (duals + own)[is_active], row_stats[i, Q_II]
        )
        W += 0.3 * data.row_weights[i] * np.outer(X[i], duals - stepped)
        np.testing.assert_allclose(after[i], stepped, atol=tolerance)
    np.testing.assert_allclose(found, W, atol=tolerance)


@pytest.mark.parametrize(("depth", "scale"), [(100.0, 1), (-100.0, 1), (1.0, 0)])
def test_a_choice_keeps_the_best_competitors_within_its_limits(depth, scale):
    data, X, row_stats, old = active_rows(np.asarray, np.float32, intercept=True)
    W = scale * np.random.default_rng(1).normal(size=(D + 1, C))
    rule = active_kernels.Rule(C, depth, 3, 10, np.zeros(0, np.float32), 0, least_kept=np.inf)
    new = chosen_and_stepped(data, row_stats, old, W, rule, np.float32)[0]
    assert (new.places[:, 1] == (4 if depth < 0 else 11)).all()
    for scores, (start, count) in zip(X @ W, new.places, strict=True):
        classes = new.classes[start : start + count]
        # The search for a level stops once four fifths of the places are sure.
        sure = np.sort(scores[classes[1:]])[::-1][: int(0.8 * (count - 1))]
        assert sure.min() >= np.delete(scores, classes).max()


def test_scattering_scoring_and_completing_match_their_plain_twins():
    data, X, row_stats, state = active_rows(sparse.csr_matrix, np.float64, intercept=True)
    row_stats[:, SHARE], rng = 1, np.random.default_rng(1)
    W, rows, duals = rng.normal(size=(D + 1, C)), rng.permutation(N), dense_duals(state, row_stats)
    active_kernels.scatter(state, rows, 7, some := np.zeros((N, 20)))
    np.testing.assert_array_equal(some, duals[rows, 7:27])
    block = padded_zeros(N, C, np.float64)
    active_kernels.score_chosen(data.rows.packed, rows, padded_copy(W, np.float64), block)
    np.testing.assert_allclose(block[:, :C], X[rows] @ W, atol=1e-12)

    logs = (rng.random(N * SLOTS) * (rng.random(N * SLOTS) < 0.5)).astype(np.float32)
    active_kernels.complete(state._replace(log_importance=logs), rows, C, block, np.empty(C))
    for found, i in zip(block, rows, strict=True):
        at, scores = slice(i * SLOTS, state.places[i].sum()), X[i] @ W
        expected, classes = special.softmax(scores), state.classes[at]
        offsets = state.duals[at] - special.softmax(scores[classes] + logs[at])
        expected[classes[1:]] += (offsets * (logs[at] == 0))[1:]
        np.testing.assert_allclose(found[:C], expected, atol=1e-12)
