"""The solver, through the shared driver."""

import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from generated import long_tailed
from scipy import sparse
from working_set import twins

from manyclass._data.rows import Rows
from manyclass._solvers.base import Start
from manyclass._solvers.working_set import neighbours
from manyclass._solvers.working_set.ascent import ascend
from manyclass._solvers.working_set.class_ascent import Settings
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.method import WorkingSet
from manyclass._solvers.working_set.mining import Wanted
from manyclass._solvers.working_set.objective import default_problem
from manyclass._solvers.working_set.pairs import as_matrix, no_pairs, renewed
from manyclass._solvers.working_set.transpose import from_matrix


def posed(X, y, n_classes, row_weights=None, n_threads=1, C=2.0):
    row_weights = np.ones(X.shape[0]) if row_weights is None else row_weights
    rows, labels = Rows(X, intercept=True), label_sets(y, n_classes)
    return default_problem(
        LabelSetData(rows, labels, row_weights, np.ones(n_classes), n_threads), C
    )


def all_pairs(problem):
    data = problem.data
    pairs = renewed(no_pairs(data.n_classes), data.labels, data.row_weights, are_labels=True)
    everything = sparse.csr_matrix(np.ones(data.labels.shape, bool))
    return renewed(pairs, everything, data.row_weights, are_labels=False)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"is_dense": True, "C": 30.0},
        {"intercept": False, "competition": 0.0},
        {"n_labels": 5, "C": 0.01},
        {"n_labels": 5, "is_dense": True, "intercept": False},
        {"n_labels": 12, "competition": 30.0},
    ],
    ids=str,
)
def test_the_gap_holds_the_conic_optimum(kind):
    problem = twins.small_problem(**kind)
    optimum = twins.conic_optimum(problem)
    for tol in (0.1, 1e-4, 1e-9):
        solution = twins.fitted(problem, tol)
        assert solution.status == "converged"
        value = twins.primal(problem, solution.point.weights.toarray())
        assert problem.posed(solution.lower) <= optimum * (1 + 1e-10)
        assert value / optimum - 1 <= solution.gap + 1e-10 <= tol + 1e-10


@pytest.mark.parametrize("is_dense", [False, True])
def test_an_ascent_gives_the_weights_and_the_value_of_its_duals_and_never_lowers_it(is_dense):
    problem = twins.small_problem(is_dense=is_dense, n_labels=5, competition=100.0)
    (X, _, spread), pairs, values = twins.dense_parts(problem), all_pairs(problem), []
    for seed in range(8):
        weights, progress = ascend(problem, pairs, Settings(2.0, 0.25, 100.0, 0.0, 0.0, 2, seed))
        duals = as_matrix(pairs, len(X)).toarray().T
        assert np.allclose(
            weights.by_feature.toarray(), spread**2 * (X.T @ duals), rtol=1e-6, atol=1e-12
        )
        assert progress.dual == pytest.approx(np.subtract(*twins.dual_terms(problem, duals)))
        values.append(progress.dual)
    assert all(before < after for before, after in pairwise(values))


def test_renewing_drops_idle_rivals_and_unused_rows():
    problem, rng = twins.small_problem(n_labels=5), np.random.default_rng(0)
    pairs, Y = all_pairs(problem), problem.data.labels.toarray()
    pairs.duals[:] = rng.normal(size=len(pairs.duals)) * (rng.random(len(pairs.duals)) < 0.3)
    before, added = as_matrix(pairs, 40).toarray().T, rng.random(Y.shape) < 0.2
    row_weights = problem.data.row_weights * (np.arange(40) > 6)
    new = renewed(pairs, sparse.csr_matrix(added), row_weights, are_labels=False)
    classes, rows = np.nonzero(((Y | added | (before != 0)) & (row_weights[:, None] > 0)).T)
    assert np.array_equal(np.diff(new.starts), np.bincount(classes, minlength=21))
    assert np.array_equal(new.rows, rows)
    assert np.array_equal(new.duals, before[rows, classes])
    assert np.array_equal(new.is_label, Y[rows, classes])


def test_the_weights_are_the_same_for_any_number_of_threads():
    X, y = twins.documents(9000, 700, 3000)
    one, three = (twins.fitted(posed(X, y, 700, n_threads=n), 0.03) for n in (1, 3))
    assert (one.point.weights != three.point.weights).nnz == 0
    assert one.gap == three.gap


def test_rows_of_weight_zero_take_no_part():
    X, y = twins.documents(600, 60, 400)
    is_used = np.arange(600) % 4 > 0
    masked = twins.fitted(posed(X, y, 60, is_used * 1.0), 0.01)
    without = twins.fitted(posed(X[is_used], y[is_used], 60), 0.01)
    assert np.allclose(masked.point.weights.toarray(), without.point.weights.toarray(), atol=1e-7)


def test_many_labels_a_row_converge_with_no_setting_changed():
    rng = np.random.default_rng(0)
    X = sparse.random(400, 40, 0.15, "csr", np.float32, random_state=0)
    scores = X @ rng.normal(size=(40, 150)) + rng.normal(size=150) + rng.normal(size=(400, 150))
    Y = scores > np.quantile(scores, 1 - 19 / 150)
    Y[:20] = False
    solution = twins.fitted(posed(X, Y, 150, C=0.5), 1e-4)
    assert solution.status == "converged"
    assert solution.n_iter <= 25


def test_no_labels_at_all_give_zero_weights():
    X, _ = twins.documents(30, 5, 40)
    solution = twins.fitted(posed(X, np.zeros((30, 5)), 5), 1e-4)
    assert (solution.status, solution.gap, solution.point.weights.nnz) == ("converged", 0, 0)


def test_a_looser_tolerance_keeps_fewer_weights():
    problem = posed(*twins.documents(1500, 150, 1000), 150)
    loose, tight = (twins.fitted(problem, tol).point.weights.nnz for tol in (0.03, 1e-5))
    assert loose < 0.8 * tight


def test_a_warm_start_saves_rounds_and_weights_alone_are_a_start():
    problem = posed(*twins.documents(800, 80, 500), 80)
    cold = twins.fitted(problem, 1e-6)
    nearby = twins.fitted(replace(problem, C=1.99), 1e-6)
    warm = twins.fitted(problem, 1e-6, Start(state=nearby.state))
    resumed = twins.fitted(problem, 1e-6, Start(nearby.point.weights))
    assert warm.n_iter < cold.n_iter
    for other in (warm, resumed):
        assert other.point.value == pytest.approx(cold.point.value, rel=1e-6)


def test_a_fit_that_is_cut_short_keeps_a_true_gap():
    problem = twins.small_problem(C=30.0)
    solution, best = twins.fitted(problem, 1e-9, max_iter=1), twins.fitted(problem, 1e-9)
    assert solution.status == "max_iter"
    assert 0 < solution.point.value / best.lower - 1 <= solution.gap


def test_later_duals_may_certify_weights_that_were_measured_before(monkeypatch):
    monkeypatch.setattr(neighbours, "_NEIGHBOURS", 30)
    problem = posed(*long_tailed(1500, 200, 16), 200)
    for tol in np.geomspace(0.1, 0.003, 16):
        for iterate in WorkingSet().steps(problem, Start(), tol, np.random.default_rng(0)):
            if iterate.estimate <= tol and not iterate.is_rough:
                break
        if iterate.known:
            break
    assert iterate.known
    value = twins.primal(problem, iterate.point().weights.toarray())
    dual = np.subtract(*twins.dual_terms(problem, as_matrix(iterate.pairs, 1500).toarray().T))
    assert problem.posed(iterate.point().value) == pytest.approx(value, rel=1e-12)
    assert value / (1 + tol) <= dual <= problem.posed(iterate.lower_bound()) * (1 + 1e-10)


def test_an_impossible_tolerance_ends():
    solution = twins.fitted(twins.small_problem(), 0.0, max_iter=10**4)
    assert solution.status == "stalled"
    assert solution.gap < 1e-11


def test_memory_follows_the_estimate_and_not_the_shape():
    twins.fitted(posed(*twins.documents(50, 5, 40), 5), 0.1)  # Compiling is not to be counted.
    problem = posed(*twins.documents(10_000, 20_000, 100_000), 20_000)
    tracemalloc.start()
    try:
        assert twins.fitted(problem, 0.03).status == "converged"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / 2 < WorkingSet().memory(problem) < 4 * peak
    assert peak < 10_000 * 20_000 / 4


def test_dense_rows_find_their_rivals_among_neighbouring_classes(monkeypatch):
    X, y = long_tailed(1500, 200, 16)
    row_weights = (np.arange(1500) % 7 > 0) * 1.0
    exact = twins.fitted(posed(X, y, 200, row_weights), 0.01)
    monkeypatch.setattr(neighbours, "_NEIGHBOURS", 30)
    problem = posed(X, y, 200, row_weights)
    assert neighbours.is_worth_it(problem.data)
    one, three = (twins.fitted(posed(X, y, 200, row_weights, n), 0.01) for n in (1, 3))
    assert (one.point.weights != three.point.weights).nnz == 0
    assert exact.lower <= one.point.value <= 1.01 * exact.point.value

    weights, limits = exact.point.weights, 16 * row_weights.astype(np.int64)
    found = neighbours.rivals_among_neighbours(
        problem.data, problem.loss, from_matrix(weights, 1), limits, 0.85
    )
    asked = Wanted(limits, 0.85, np.zeros(1500))
    _, wanted = problem.point_and_rivals(from_matrix(weights, 1), asked)
    assert found.multiply(wanted).nnz > 0.7 * wanted.nnz  # By chance, it would be 0.15.
    assert (np.diff(found.indptr) <= limits).all()


def test_a_gap_above_one_that_pruning_causes_is_closed():
    X, _ = twins.documents(100, 60, 900)
    y = np.random.default_rng(0).integers(20, size=100).repeat(3)
    solution = twins.fitted(posed(X[np.arange(300) // 3], y, 20, C=1e5), 0.5, max_iter=2000)
    assert solution.status == "converged"
