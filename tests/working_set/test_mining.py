"""The pruned search for losses and rivals, against a twin that scores everything."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from working_set import twins

from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._solvers.working_set import mining, postings
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.mining import Wanted, mine
from manyclass._solvers.working_set.objective import default_problem
from manyclass._solvers.working_set.transpose import from_matrix

N_ROWS, N_FEATURES, N_CLASSES = 60, 50, 1500
LAYOUTS = ["dense", "table", 1e-3, 60.0, 1e6]  # A number is the price of lists by impact.


def posed(layout, seed, scale=1.0, dtype=np.float32):
    """Signed rows of uneven lengths, and lists of every length with a few strong weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0.3, 0.2, (N_ROWS, N_FEATURES))
    X *= rng.random(X.shape) < rng.uniform(0, 0.3, (N_ROWS, 1))
    X = (X * scale).astype(dtype)
    shares = np.append(0.88 ** np.arange(N_FEATURES), 0.5)[:, None]
    weights = 0.08 * rng.standard_t(3, (N_FEATURES + 1, N_CLASSES))
    weights[:-1] /= scale
    weights = (weights * (rng.random(weights.shape) < shares)).astype(np.float32)
    labels = label_sets(rng.random((N_ROWS, N_CLASSES)) < 1.5 / N_CLASSES, N_CLASSES)
    rows = Rows(X if layout == "dense" else sparse.csr_matrix(X), intercept=True)
    return LabelSetData(rows, labels, np.ones(N_ROWS), np.ones(N_CLASSES)), weights


def plan_of(layout, data, weights, floors):
    matrix, no_limit = sparse.csr_matrix(weights), np.zeros(0, np.int64)
    if isinstance(layout, float):
        index = postings.by_impact(matrix, data.typical_values, 1)
        return mining._Plan(index, layout, floors, no_limit)
    common = np.arange(N_FEATURES + 1) if layout == "dense" else postings.common_features(matrix)
    return mining._Plan(postings.with_table(matrix, common, 1), 0.0, floors, no_limit)


def candidates(data, plan):
    found = mining._room_for(data, N_ROWS, N_ROWS * N_CLASSES)
    n_done, n_read = mining._screen(data, plan, np.arange(N_ROWS), found)
    assert n_done == N_ROWS
    return np.split(found.classes[: found.starts[-1]], found.starts[1:-1]), n_read


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [1.0, 1e-36, 1e30, 1e40])
def test_a_class_that_passes_the_floor_by_a_hair_is_a_candidate(layout, scale):
    for seed in range(4):
        data, weights = posed(layout, seed, scale, np.float32 if scale < 1e38 else np.float64)
        scores = data.rows.take(slice(None)) @ weights
        floors = np.sort(scores)[:, -1 - 3 * seed] * (1 - 1e-12)
        lists, _ = candidates(data, plan_of(layout, data, weights, floors))
        for listed, line, floor in zip(lists, scores, floors, strict=True):
            assert len(set(listed)) == len(listed)
            assert set(np.flatnonzero(line > floor)) <= set(listed) <= set(range(N_CLASSES))


def test_cuts_spare_most_postings_and_most_classes():
    data, weights = posed(60.0, 0)
    lists, n_read = candidates(data, plan_of(60.0, data, weights, np.full(N_ROWS, 0.5)))
    assert n_read < 0.4 * ((data.rows.take(slice(None)) != 0) * 1 @ (weights != 0)).sum()
    assert sum(map(len, lists)) < 0.05 * N_ROWS * N_CLASSES


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("guess", [0.0, 0.1, 5.0])
def test_losses_and_rivals_are_those_of_all_scores(layout, guess, monkeypatch):
    (data, weights), loss = posed(layout, 5), SparseHinge()
    floors = np.full(N_ROWS, loss.threshold + guess)
    monkeypatch.setattr(mining._Search, "plan", lambda *_: plan_of(layout, data, weights, floors))
    monkeypatch.setattr(mining, "_MOST_ROOM", 200)  # So the rows are scored in several parts.
    monkeypatch.setattr(mining, "_FEWEST_ROWS", 10)
    wanted = Wanted(np.full(N_ROWS, 3), 1.0, np.zeros(N_ROWS))
    given = replace(data, n_threads=2), loss, from_matrix(weights, 2), wanted
    losses, rivals = mine(*given, is_rough=False)
    scores, Y = data.rows.take(slice(None)) @ weights, data.labels.toarray()
    expected = [twins.row_loss(z, y, loss) for z, y in zip(scores, Y, strict=True)]
    assert losses == pytest.approx(expected, rel=1e-12)
    assert rivals.nnz > N_ROWS
    for listed, line in zip(rivals.tolil().rows, np.where(Y, -np.inf, scores), strict=True):
        assert set(listed) == set(np.argsort(-line)[: len(listed)])


def test_a_fit_through_cut_lists_reaches_the_same_optimum_on_any_threads(monkeypatch):
    X, y = twins.documents(2500, 400, 1000)
    data = LabelSetData(Rows(X, intercept=True), label_sets(y, 400), np.ones(2500), np.ones(400))
    whole = twins.fitted(default_problem(data), 1e-4)
    monkeypatch.setattr(mining, "_CELL_COST", 1e6)
    one, three = (twins.fitted(default_problem(replace(data, n_threads=n)), 1e-4) for n in (1, 3))
    assert one.status == "converged"
    assert one.point.value == pytest.approx(whole.point.value, rel=1e-4)
    assert (one.point.weights != three.point.weights).nnz == 0
