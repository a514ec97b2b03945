"""Epochs on several threads."""

import multiprocessing
import threading

import numpy as np
import pytest
from dual_config import configure
from referees import blobs, name_of, objective
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from manyclass import LinearClassifier
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._numerics import threads
from manyclass._numerics.simd import padded_copy
from manyclass._solvers.dual import parallel_epoch


@pytest.fixture(autouse=True)
def config(monkeypatch):
    """Small work is shared too."""
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 100)
    return configure(
        monkeypatch,
        work_per_chunk=100,
        snapshots_from=80,
        rotated_sparse_from=80,
        least_chunk=50,
        least_sparse_chunks=1,
    )


def rows_of(kind):
    if kind != "text":
        X, y = blobs(2000, 10, 90 if kind == "many" else 6, density=0.7)
        return (sparse.csr_matrix(X) if kind == "sparse" else X + 1), y
    rng = np.random.default_rng(0)
    words = rng.zipf(1.3, (2000, 12)) % 1500
    X = sparse.csr_matrix((np.full(words.size, 0.3), (np.arange(words.size) // 12, words.ravel())))
    return X, (X @ rng.normal(size=(X.shape[1], 6))).argmax(axis=1)


@pytest.mark.parametrize("kind", ["dense", "sparse", "text"])
@pytest.mark.parametrize("n_threads", [2, 3])
def test_a_round_adds_up_what_each_thread_would_do_alone(kind, n_threads, config):
    X, y = rows_of(kind)
    data = Dataset(Rows(X, intercept=True), y.astype(np.int32), np.ones(len(y)), 6)
    team, rng = parallel_epoch.ParallelEpoch(data, config, n_threads, 6), np.random.default_rng(0)
    step_sizes, W = rng.random(X.shape[1] + 1), rng.normal(size=(X.shape[1] + 1, 6))
    assert (team.scaled(step_sizes, data.squared_column_norms) > step_sizes).all()
    rounds = team.plan(lambda rows, rng: rng.permutation(rows), rng)
    assert sorted(np.concatenate([chunk for r in rounds for chunk in r.orders])) == list(
        range(len(y))
    )
    assert (team.size, rounds[0].shared is None) == (n_threads, kind != "text")

    def add_rows(rows, order, step_sizes, weights):
        for i in order:
            at = slice(rows.starts[i], rows.starts[i + 1])
            lines = np.r_[
                np.arange(X.shape[1]) if rows.is_dense else rows.columns[at], len(weights) - 1
            ]
            weights[lines] += (step_sizes[lines] * np.r_[rows.values[at], 1])[:, None]

    weights = team.hosted(padded_copy(W, np.float64))
    for planned in rounds:
        team.run(add_rows, planned, step_sizes, weights)
    np.testing.assert_allclose(
        weights[:, :6], W + (step_sizes * data.column_sums)[:, None], atol=1e-9
    )


@pytest.mark.parametrize("kind", ["dense", "sparse", "text", "many"])
@pytest.mark.parametrize(
    "options",
    [{"C": 3.0, "tol": 1e-9}, {"radius": 4.0, "p": 4}, {"C": 0.05, "loss": "crammer_singer"}],
    ids=name_of,
)
@pytest.mark.slow
def test_threads_reach_the_optimum_in_about_as_many_epochs(kind, options):
    X, y = rows_of(kind)
    one, two = (LinearClassifier(solver="dual", n_jobs=n, **options).fit(X, y) for n in (1, 2))
    assert two.objective_ == pytest.approx(objective(two, X, y), rel=1e-10)
    assert -one.gap_ <= two.objective_ / one.objective_ - 1 <= two.gap_ <= two.tol
    assert two.n_iter_ <= 1.6 * one.n_iter_ + 3


@pytest.mark.parametrize("least_chunk", [50, 720, 1000])
@pytest.mark.parametrize("n_jobs", [2, 3])
def test_threads_do_not_ring_on_words_that_belong_to_one_class(least_chunk, n_jobs, monkeypatch):
    """Each thread settles such a word's weight by itself, though its load looks light."""
    configure(monkeypatch, least_chunk=least_chunk)
    rng = np.random.default_rng(0)
    y, words = rng.integers(20, size=8000), rng.zipf(1.5, (8000, 6))
    words = (words + 137 * (y[:, None] + 1) * (rng.random(words.shape) < 0.3)) % 3000
    counts = sparse.csr_matrix((np.ones(words.size), (np.arange(words.size) // 6, words.ravel())))
    X, options = TfidfTransformer().fit_transform(counts), {"C": 1000, "solver": "dual"}
    one, more = (LinearClassifier(n_jobs=n, tol=1e-4, **options).fit(X, y) for n in (1, n_jobs))
    assert more.n_iter_ <= (1 + n_jobs / 4) * one.n_iter_


@pytest.mark.parametrize("kind", ["dense", "sparse", "text"])
def test_a_shared_epoch_has_four_rounds_or_more(kind, monkeypatch):
    X, y = rows_of(kind)
    data = Dataset(Rows(X, intercept=True), y.astype(np.int32), np.ones(len(y)), 6)
    found = set()
    for least_chunk in range(50, 400, 10):
        config = configure(monkeypatch, least_chunk=least_chunk)
        teams = [
            parallel_epoch.ParallelEpoch(data, config, n_threads, 6) for n_threads in (2, 3, 4)
        ]
        found |= {team.n_rounds for team in teams if team.size > 1}
    assert min(found) == 4


@pytest.mark.parametrize("kind", ["dense", "text", "many"])
def test_the_model_does_not_depend_on_which_thread_runs_what(kind, monkeypatch):
    model, data = LinearClassifier(C=1, solver="dual", n_jobs=4), rows_of(kind)
    together = model.fit(*data).coef_

    def backwards(_helpers, task, parts):
        return [task(part) for part in parts[::-1]][::-1]

    monkeypatch.setattr(threads._Helpers, "map", backwards)
    np.testing.assert_array_equal(model.fit(*data).coef_, together)


def test_the_caller_does_the_parts_of_a_helper_that_is_held_up():
    is_released = threading.Event()
    with threads.keeping_threads(2):
        threads._helpers.get()._pool.submit(is_released.wait)
        workers = threads.map_parts(lambda _: threading.current_thread(), range(3))
        is_released.set()
    assert workers == [threading.current_thread()] * 3


def test_an_error_in_any_part_is_raised():
    for bad in range(3):
        with pytest.raises(ZeroDivisionError):
            threads.map_parts(lambda part, bad=bad: 1 / (part - bad), range(3))


def refit(model):
    model.fit(*rows_of("dense"))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="It cannot fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # The test runner has threads.
def test_no_thread_outlives_a_fit_and_a_fork_can_fit():
    refit(model := LinearClassifier(C=1, solver="dual", n_jobs=2))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("manyclass")]
    child = multiprocessing.get_context("fork").Process(target=refit, args=(model,), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
