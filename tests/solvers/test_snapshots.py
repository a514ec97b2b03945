"""The softmax of many classes, with tails held at snapshots."""

import numpy as np
import pytest
from dual_config import configure
from referees import blobs, name_of, objective
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from manyclass import LinearClassifier
from manyclass._solvers.dual.snapshots import SnapshotDuals


@pytest.fixture(autouse=True)
def _any_class_sizes(monkeypatch):
    configure(monkeypatch, most_imbalance=np.inf)


@pytest.fixture
def fit(monkeypatch):
    """Fits with snapshots, and checks the result, its gap and its epochs against dense duals."""
    epochs, run_epoch = [], SnapshotDuals.run_epoch
    monkeypatch.setattr(
        SnapshotDuals, "run_epoch", lambda *given: epochs.append(1) or run_epoch(*given)
    )

    def fit(X, y, weights=None, **options):
        configure(monkeypatch, snapshots_from=2)
        epochs.clear()
        model = LinearClassifier(solver="dual", **options).fit(X, y, weights)
        assert epochs
        configure(monkeypatch, snapshots_from=10**6)
        exact = options | {"C": model.C_, "tol": min(model.tol, 1e-6), "max_iter": 10_000}
        dense = LinearClassifier(**exact).fit(X, y, weights)
        plain = LinearClassifier(solver="dual", **options).fit(X, y, weights)
        assert model.n_iter_ <= 3 * plain.n_iter_ + 10
        assert -dense.gap_ <= model.objective_ / dense.objective_ - 1 <= model.gap_
        if weights is None:
            assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)
        return model

    return fit


@pytest.mark.parametrize(
    "options",
    [
        {"C": 1e-4},
        {"C": 0.1, "fit_intercept": False},
        {"C": 100.0},
        {"C": 1.0, "tol": 1e-9},
        {"C": 0.1, "p": 1.5},
        {"radius": 5.0, "p": 4},
        {"radius": 60.0, "p": 1},
        {},
    ],
    ids=name_of,
)
def test_it_reaches_the_optimum(fit, options):
    fit(*blobs(1500, 8, 150, separation=2), **options)


def test_sparse_rows_of_few_features_are_snapshot_too(fit):
    X, y = blobs(1000, 12, 100, separation=3, density=0.4)
    fit(sparse.csr_matrix(X.astype(np.float32)), y, C=10)


@pytest.mark.parametrize(
    "kind", ["sorted", "long_tail", "zeros", "noise", "scales", "two", "equal"]
)
def test_awkward_rows(fit, kind):
    rng = np.random.default_rng(0)
    X, y = blobs(1200, 6, 100, separation=0 if kind == "noise" else 2)
    weights = None
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "long_tail":
        weights = 1000.0 / (1 + y) ** 2 * (rng.random(len(y)) < 0.9)
    elif kind == "two":
        y[200:] = X[200:, 0] + rng.normal(size=1000) > 0
    elif kind == "zeros":
        X[::3], X[:, 2] = 0, 0
    elif kind == "scales":
        X = (X + 3) * 10.0 ** np.arange(-3, 3)
    elif kind == "equal":
        X[:] = 1
    fit(X, y, weights, C=1)


@pytest.mark.parametrize("max_iter", [1, 2, 5])
def test_the_gap_is_true_at_any_stop(fit, max_iter):
    with pytest.warns(ConvergenceWarning):
        fit(*blobs(1000, 8, 100, separation=2), C=10, max_iter=max_iter)


def test_a_warm_start_saves_epochs(monkeypatch):
    configure(monkeypatch, snapshots_from=2)
    X, y = blobs(1500, 8, 150, separation=2)
    model = LinearClassifier(C=10, solver="dual", warm_start=True)
    cold = model.fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold / 2


@pytest.mark.parametrize("C", [0.01, 0.1, 1])
def test_large_classes_with_heavy_tails_do_not_overshoot(fit, monkeypatch, C):
    configure(monkeypatch, most_slots=8)
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 101) ** 1.3
    y = np.r_[np.arange(100), rng.choice(100, 6000, p=shares / shares.sum())]
    X = rng.normal(size=(100, 24))[y] / 2 + rng.normal(size=(len(y), 24))
    fit(X, y, C=C, tol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_snapshots_never_cost_many_times_the_epochs(fit, seed):
    """Rows that overlap, at a large C, have heavy tails that swing. The duals then turn dense."""
    X, y = blobs(1200, 16, 150, seed=seed, separation=0.3)
    fit(X / 4 + seed % 2, y, C=10.0**seed)


def test_a_run_that_stalls_goes_on_without_snapshots(monkeypatch):
    configure(monkeypatch, snapshots_from=2)
    monkeypatch.setattr(SnapshotDuals, "_move", lambda *_: 1e9)
    configure(monkeypatch, patience=3)
    X, y = blobs(1000, 8, 100, separation=2)
    assert LinearClassifier(C=1, solver="dual").fit(X, y).gap_ <= 1e-4
