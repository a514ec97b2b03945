"""The objectives and gaps of several labels a row, against a conic solver."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from manyclass import MultiLabelClassifier
from manyclass._losses.base import Reach
from manyclass._losses.one_vs_rest import OneVsRestLogistic
from manyclass._prediction.targets import Targets
from manyclass._solvers.working_set import block_ascent, label_blocks


def rows(n_labels):
    """With an empty row, rows with no label, rows of weight zero and a label with no row."""
    rng = np.random.default_rng(0)
    X = (rng.normal(0.3, 1, (40, 6)) * (rng.random((40, 6)) < 0.5)).astype(np.float32)
    Y = X @ rng.normal(size=(6, n_labels)) + rng.normal(size=(40, n_labels)) > 1.5
    X[0], Y[3:6], Y[:, -1] = 0, False, False
    return X, Y, rng.uniform(0.2, 3, 40) * (np.arange(40) % 9 != 8), rng.uniform(0.5, 3, n_labels)


def assert_true_gap(model, objective, W, constraints=()):
    W.value = np.vstack([model.coef_.T, model.intercept_]).astype(float)
    assert model.objective_ == pytest.approx(objective.value, rel=1e-8)
    optimum = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)
    assert -1e-7 <= model.objective_ / optimum - 1 <= model.gap_ + 1e-7
    assert model.gap_ <= model.tol


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (sparse.csr_matrix, {"tol": 0.1}),
        (sparse.csr_matrix, {"tol": 1e-9, "fit_intercept": False}),
        (np.asarray, {"tol": 1e-4}),
    ],
)
def test_the_sparse_hinge_has_a_true_gap(form, options):
    X, Y, v, u = rows(20)
    model = MultiLabelClassifier(loss="sparse_hinge", C=0.7, class_weight=dict(enumerate(u)))
    model.set_params(**options).fit(form(X), Y, v)
    s, t, costs = model.scales_
    assert costs == pytest.approx(u)
    W = cp.Variable((7, 20))
    scores = np.column_stack([X, np.full(40, model.fit_intercept)]).astype(float) @ W
    residuals = cp.pos(cp.multiply(1 - 2 * Y, scores - np.where(Y, 1, 0.25)))
    losses = cp.sum(cp.multiply(v[:, None] * np.where(Y, u, 1), cp.square(residuals)))
    scales = np.vstack([np.tile(s[:, None].astype(float), 20), np.maximum(t, 1e-4)])
    assert_true_gap(model, (cp.sum_squares(W / scales) + 0.7 * losses) / 2, W)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0.7, "tol": 0.2},
        {"C": 0.7, "p": 1},
        {"C": 0.7, "p": 1.5},
        {"radius": 2, "p": np.inf},
        {"radius": 2, "norm": "schatten", "p": 1, "tol": 0.01},
    ],
)
def test_the_logistic_loss_has_a_true_gap(options):
    X, Y, v, u = rows(4)
    model = MultiLabelClassifier(loss="logistic", class_weight=dict(enumerate(u)), **options)
    model.fit(X.astype(float), Y, v)
    W = cp.Variable((7, 4))
    margins = cp.multiply(1 - 2 * Y, np.column_stack([X, np.ones(40)]) @ W)
    losses = cp.sum(cp.multiply(v[:, None] * np.where(Y, u, 1), cp.logistic(margins)))
    size = cp.normNuc(W) if model.norm == "schatten" else cp.norm(cp.norm(W, axis=0), model.p)
    if model.radius:
        assert_true_gap(model, losses / v.sum(), W, [size <= model.radius])
    else:
        assert_true_gap(model, cp.square(size) / 2 + 0.7 * losses, W)


def test_any_duals_lie_under_the_logistic_loss_and_its_gradient_touches_it():
    rng, (_, Y, _, u) = np.random.default_rng(1), rows(4)
    loss, labels, scores = OneVsRestLogistic(u), Targets.of(Y), rng.normal(0, 5, (40, 8))
    values = loss.values(gradients := scores.copy(), labels, 4)
    assert values.max() <= loss.supremum(4, Reach(np.linalg.norm(scores, axis=1).max()))
    assert np.linalg.norm(gradients, axis=1).max() <= loss.lipschitz(4, Reach(1)).l2
    tangents = loss.offsets(gradients, labels, 4) + (gradients * scores).sum(axis=1)
    assert tangents == pytest.approx(values)
    duals = rng.normal(0, 2, (40, 8))
    assert (loss.offsets(duals, labels, 4) + (duals * scores).sum(axis=1) <= values + 1e-12).all()


def test_both_methods_reach_one_optimum_and_threads_change_nothing(monkeypatch):
    X, Y, v, _ = rows(3 * block_ascent.BLOCK)
    one, two = (
        MultiLabelClassifier(loss="sparse_hinge", C=1, n_jobs=n).fit(sparse.csr_matrix(X), Y, v)
        for n in (1, 2)
    )
    assert np.array_equal(one.coef_, two.coef_)
    monkeypatch.setattr(label_blocks, "_MOST_LABELS", 0)
    two.fit(sparse.csr_matrix(X), Y, v)
    assert (one.solver_, two.solver_) == ("label_blocks", "working_set")
    assert one.objective_ == pytest.approx(two.objective_, rel=1e-4)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_units_of_the_rows_and_weights_do_not_matter(scale):
    X, Y, v, _ = rows(20)
    plain, scaled = (
        MultiLabelClassifier(loss="sparse_hinge", fit_intercept=False).fit(X * size, Y, v * size)
        for size in (np.float64(1), np.float64(scale))
    )
    assert scaled.predict_proba(X * np.float64(scale)) == pytest.approx(
        plain.predict_proba(X), abs=0.02
    )
