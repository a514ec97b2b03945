"""Self-tuning: its aims, its validation rows, its time budget, and awkward data."""

import itertools
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import blobs, objective
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning

from manyclass import InputError, KernelClassifier, LinearClassifier
from manyclass._selection.splits import validation_splits


@pytest.mark.parametrize(
    ("aim", "referee"),
    [
        ("accuracy", lambda y, scores: metrics.accuracy_score(y, scores.argmax(axis=1))),
        ("top_k", lambda y, scores: metrics.top_k_accuracy_score(y, scores, k=2)),
        ("macro_f1", lambda y, s: metrics.f1_score(y, s.argmax(axis=1), average="macro")),
    ],
)
def test_the_aim_picks_its_best_step_on_the_given_rows(aim, referee):
    X, y = blobs(1200, 20, 6, separation=0.3)
    X, y, X_val, y_val = X[:600], y[:600], X[600:], y[600:]
    model = LinearClassifier(aim=aim, k=2).fit(X, y, X_val=X_val, y_val=y_val)
    best = max(model.path_, key=lambda step: (step["score"], -step["log_loss"]))
    assert best["C"] == model.C_
    assert best["score"] == pytest.approx(referee(y_val, model.decision_function(X_val)), abs=0.02)
    alone = LinearClassifier(C=model.C_).fit(X, y)  # The given rows are not trained on.
    assert model.objective_ == pytest.approx(alone.objective_, rel=2e-4)


@pytest.mark.parametrize("kind", [LinearClassifier, KernelClassifier])
def test_groups_keep_copies_of_a_row_from_flattering_a_large_C(kind):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 80)), rng.integers(3, size=60)  # Nothing to learn.
    groups = np.repeat([f"user {k}" for k in range(60)], 5)
    X, y = np.repeat(X, 5, axis=0), np.repeat(y, 5)
    plain, grouped = kind().fit(X, y), kind().fit(X, y, groups=groups)
    assert min(step["log_loss"] for step in plain.path_) < 0.2
    assert min(step["log_loss"] for step in grouped.path_) > 0.9


def test_a_kernel_tunes_on_given_rows():
    X, y = blobs(400, 3, 3, separation=1.5)
    model = KernelClassifier().fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    step = next(step for step in model.path_ if step["C"] == model.C_)
    assert step["accuracy"] == pytest.approx(model.score(X[200:], y[200:]), abs=0.02)


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(1, 60), st.booleans())
def test_splits_are_disjoint_whole_groups_and_spare_every_class(seed, n_classes, n_groups, alone):
    rng = np.random.default_rng(seed)
    groups = np.arange(200) if alone else rng.integers(n_groups, size=200)
    labels, weights = rng.integers(n_classes, size=200)[groups], rng.integers(3, size=200) + 0.0
    splits = validation_splits(labels, weights, rng, groups=None if alone else groups)
    for rows in splits:
        rest = np.setdiff1d(np.flatnonzero(weights), rows)
        assert len(rows)
        assert weights[rows].all()
        assert not set(groups[rows]) & set(groups[rest])
        assert set(labels[rest]) == set(labels[weights > 0])
    assert all(not set(a) & set(b) for a, b in itertools.combinations(splits, 2))


def test_few_rows_are_scored_over_several_folds():
    labels = np.repeat(np.arange(12), 5)
    splits = validation_splits(labels, np.ones(60), np.random.default_rng(0))
    assert sorted(np.concatenate(splits)) == list(range(60))


@pytest.mark.parametrize("loss", ["logistic", "crammer_singer", "weston_watkins", "top_k"])
@pytest.mark.parametrize("trouble", ["one-row classes", "five rows", "noise", "weights", "apart"])
@pytest.mark.slow
def test_awkward_data_loses_little_to_the_best_C_in_hindsight(loss, trouble):
    X, y = blobs(1500, 12, 6, separation=10 if trouble == "apart" else 1.2)
    X, y, X_test, y_test = X[:300], y[:300].copy(), X[300:], y[300:]
    rng, weights = np.random.default_rng(1), None
    if trouble == "one-row classes":
        y[:3] = [10, 11, 12]
    elif trouble == "five rows":
        rows = np.concatenate([np.flatnonzero(y == k)[:5] for k in range(6)])
        X, y = X[rows], y[rows]
    elif trouble == "noise":
        y[:100] = rng.integers(6, size=100)
    elif trouble == "weights":
        weights = 1e4 * rng.exponential(size=300) * (rng.random(300) < 0.8)
    model = LinearClassifier(loss=loss, k=1, tol=1e-2).fit(X, y, weights)
    others = [
        LinearClassifier(loss=loss, k=1, tol=1e-2, C=model.C_ * factor).fit(X, y, weights)
        for factor in (0.01, 0.1, 10)
    ]
    assert model.score(X_test, y_test) > max(m.score(X_test, y_test) for m in others) - 0.04
    confidence = model.predict_proba(X_test).max(axis=1).mean()
    assert trouble == "noise" or abs(confidence - model.score(X_test, y_test)) < 0.15


@pytest.mark.parametrize("options", [{}, {"C": 100.0}, {"solver": "dual", "loss": "top_k", "k": 2}])
def test_a_spent_time_budget_warns_and_leaves_a_true_gap(options, monkeypatch):
    X, y = blobs(600, 20, 6)
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))  # Each look takes a second.
    with pytest.warns(ConvergenceWarning, match="Raise time_budget"):
        model = LinearClassifier(time_budget=5, tol=1e-9, **options).fit(X, y)
    assert next(ticks) < 16
    exact = LinearClassifier(**options | {"C": model.C_}, tol=1e-6).fit(X, y)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-11)
    assert model.objective_ / exact.objective_ - 1 <= model.gap_


def test_an_ample_time_budget_changes_nothing():
    X, y = blobs()
    fits = [LinearClassifier(time_budget=budget).fit(X, y) for budget in (None, 1e6)]
    np.testing.assert_array_equal(fits[0].coef_, fits[1].coef_)


def test_given_rows_may_be_sparse_and_hold_unseen_labels():
    X, y = blobs()
    names = np.array(list("abcd"))[y]
    strange = np.where(np.arange(len(y)) < 5, "new", names)
    fits = [
        LinearClassifier().fit(X, names, X_val=sparse.csr_matrix(X), y_val=strange),
        LinearClassifier().fit(X, names, X_val=X[5:], y_val=names[5:]),
    ]
    assert fits[0].temperature_ == pytest.approx(fits[1].temperature_)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X_val": np.ones((2, 3))}, "both X_val and y_val"),
        ({"X_val": np.ones((2, 2)), "y_val": [0, 1]}, "X_val: .*features"),
        ({"X_val": np.ones((2, 3)), "y_val": [0]}, "y_val has 1"),
        ({"X_val": np.ones((1, 3)), "y_val": ["0"]}, "labels' type"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"groups": [None] + ["a"] * 19}, "groups is missing in row 0"),
    ],
)
def test_bad_validation_rows_are_named(given, message):
    with pytest.raises(InputError, match=message):
        LinearClassifier().fit(*blobs(20, 3, 2), **given)
