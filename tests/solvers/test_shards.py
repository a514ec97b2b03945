"""The solvers on rows in shards, and with sparse duals."""

import itertools

import numpy as np
import pytest
from dual_config import ONLY_ACTIVE_SETS, configure
from partitions import sharded
from referees import blobs, name_of, objective
from scipy import sparse

from manyclass import LinearClassifier
from manyclass._data.dataset import Dataset
from manyclass._solvers.dual.state import DualState
from manyclass._training.shards.sharded_rows import ShardedRows

MACHINES = [
    {"C": 1.0},
    {"radius": 3.0, "p": 4},
    {"C": 0.1, "loss": "crammer_singer"},
    {"C": 0.1, "loss": "top_k", "k": 3, "norm": "schatten", "p": 1},
    {"C": 0.02, "loss": "weston_watkins", "base": "squared_hinge", "p": 1.5},
]


def fitted_on(data, **options):
    return LinearClassifier(**options).fit(ShardedRows(data, np.arange(data.n_classes)), None)


def assert_at_the_optimum(model, X, y, optimum):
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)
    assert -1e-5 <= model.objective_ / optimum - 1 <= model.gap_ <= model.tol


@pytest.mark.parametrize("options", [*MACHINES, {"C": 0.1, "loss": "scatter"}], ids=name_of)
@pytest.mark.parametrize(("n_shards", "n_partitions"), [(5, 1), (7, 3)])
def test_label_sorted_shards_reach_the_optimum(options, n_shards, n_partitions):
    X, y = blobs(300, 5, 6)
    X, y = X[np.argsort(y)], np.sort(y)
    X = sparse.csr_matrix(X) if n_partitions == 1 else X
    optimum = LinearClassifier(**options, tol=1e-6).fit(X, y).objective_
    assert_at_the_optimum(
        fitted_on(sharded(X, y, n_shards, n_partitions), **options), X, y, optimum
    )


@pytest.mark.parametrize("moment", range(2, 28, 2))
@pytest.mark.parametrize("mishap", ["lost", "repeated"])
def test_a_shard_whose_state_is_lost_or_out_of_step_is_rebuilt(moment, mishap):
    X, y = blobs(200, 5, 4)
    data, jobs = sharded(X, y, 4, 2), itertools.count()

    def disturb(store):
        if next(jobs) == moment and store[1]:
            store[1] = {} if mishap == "lost" else store[1] | {"stamp": store[1]["stamp"] + 1}

    data.source.before_job = disturb
    optimum = LinearClassifier(C=1, tol=1e-7).fit(X, y).objective_
    assert_at_the_optimum(fitted_on(data, C=1, tol=1e-5), X, y, optimum)
    assert next(jobs) > moment


def test_tuning_works_on_shards():
    X, y = blobs(3000, 30, 5, separation=0.3)
    model = fitted_on(sharded(X[:1500], y[:1500], 6, 2))
    whole = LinearClassifier().fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > whole.score(X[1500:], y[1500:]) - 0.01


@pytest.fixture
def active_counts(monkeypatch):
    """Keeps the duals sparse, and records the active entries after each epoch."""
    configure(monkeypatch, **ONLY_ACTIVE_SETS, dense_share=1.0)
    counts, run_epoch = [], DualState._on_shards

    def counting(*arguments):
        counts.append((stats := run_epoch(*arguments)).n_active)
        return stats

    monkeypatch.setattr(DualState, "_on_shards", counting)
    return counts


@pytest.mark.parametrize("options", MACHINES, ids=name_of)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.slow
def test_sparse_duals_reach_the_dense_optimum(options, form, request):
    X, y = blobs(700, 8, 70, separation=2, density=0.9)
    X[0] = 0
    optimum = LinearClassifier(**options, tol=1e-5, solver="dual").fit(X, y).objective_
    counts = request.getfixturevalue("active_counts")
    model = LinearClassifier(**options, tol=1e-3, solver="dual").fit(form(X), y)
    assert_at_the_optimum(model, X, y, optimum)
    assert min(counts) > 0


@pytest.mark.slow
def test_sparse_duals_tune_widen_and_work_on_shards(active_counts):
    X, y = blobs(600, 8, 40, separation=3)
    model = fitted_on(sharded(X, y, 4, 2), tol=1e-8, max_iter=600)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)
    assert model.gap_ <= 1e-8 < min(active_counts)


@pytest.mark.slow
def test_short_memory_keeps_few_classes_active(active_counts, monkeypatch):
    configure(monkeypatch, sparse_from=10**6)
    monkeypatch.setattr(Dataset, "room_per_row", 1100.0)
    X, y = blobs(2000, 16, 400, separation=2)
    model = LinearClassifier(C=1, tol=1e-2).fit(X, y)
    assert model.gap_ <= 1e-2
    assert 0 < max(active_counts) <= 2000 * 1100 / 24


def test_duals_turn_dense_once_many_classes_are_active(active_counts, monkeypatch):
    configure(monkeypatch, dense_share=0.15)
    X, y = blobs(600, 4, 300, separation=0.3)
    model = LinearClassifier(C=1, solver="dual").fit(X, y)
    assert active_counts[0] > active_counts[-1] == 0
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)
