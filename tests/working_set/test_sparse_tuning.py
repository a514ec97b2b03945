"""The defaults that the rows suggest, the path in C, and the probabilities."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse, special
from working_set import twins

from manyclass._data.rows import Rows
from manyclass._solvers.working_set import priors
from manyclass._solvers.working_set.calibration import fit_calibration
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.index import InvertedIndex
from manyclass._solvers.working_set.objective import default_problem
from manyclass._solvers.working_set.tuning import ENOUGH_FOR_ACCURACY, assess, tune


def labelled(X, y, n_classes):
    rows, labels = Rows(X, intercept=True), label_sets(y, n_classes)
    return LabelSetData(rows, labels, np.ones(X.shape[0]), np.ones(n_classes))


def tuned(data, **settings):
    fold, held_out = data.split(np.arange(data.rows.n_rows) % 5 == 0)
    return tune(default_problem(fold), held_out, np.random.default_rng(0), **settings)


def test_recurrences_are_tallied_as_defined():
    X, y = twins.documents(200, 60, 80)
    present, expected, sizes = X.toarray() != 0, np.zeros((80, 3)), Counter(y)
    for row in np.flatnonzero([sizes[label] > 1 for label in y]):
        others = (y == y[row]) & (np.arange(200) != row)
        expected[:, 1] += present[row]
        expected[:, 2] += present[row] * present[others].mean(axis=0)
    members, found = label_sets(y, 60).tocsc(), np.zeros((80, 3))
    starts, numbers = members.indptr.astype(np.int64), members.indices.astype(np.int64)
    priors._tally_recurrences(Rows(X, intercept=True).packed, starts, numbers, found)
    assert np.allclose(found, expected)


def test_a_word_that_names_classes_outweighs_an_equally_common_word_of_style():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(100), 3)
    X = np.zeros((300, 40), np.float32)
    X[np.arange(300), y % 20] = X[np.arange(300), 20 + rng.permutation(y % 20)] = 1
    scales = priors.default_scales(labelled(sparse.csr_matrix(X), y, 100)).features
    assert scales[:20].min() > scales[20:].max()
    assert ((X * scales) ** 2).sum() == pytest.approx((X**2).sum())


def test_the_chosen_C_is_as_good_on_new_rows_as_any_on_a_grid():
    data = labelled(*twins.documents(2500, 150, 800, noise=0.2), 150)
    new = labelled(*twins.documents(2000, 150, 800, part=1, noise=0.2), 150)
    found = tuned(data)

    def log_loss(C, start=None):
        solution = twins.fitted(default_problem(data, C), ENOUGH_FOR_ACCURACY, start)
        return assess(C, solution.point.weights, new).log_loss

    assert log_loss(found.best.C, found.start) < 1.02 * min(map(log_loss, (0.03, 0.3, 3, 30)))
    assert not found.is_cut_short


def test_the_path_follows_the_rows_scale():
    X, y = twins.documents(600, 40, 300)
    plain, larger = (tuned(labelled(X * size, y, 40)).best for size in (1, 1024))
    assert pytest.approx(plain.C) == larger.C * 1024**2
    assert larger.log_loss == pytest.approx(plain.log_loss, rel=1e-4)


def test_a_deadline_cuts_the_path_short():
    found = tuned(labelled(*twins.documents(300, 20, 200), 20), deadline=0)
    assert (len(found.path), found.is_cut_short) == (1, True)


@pytest.mark.parametrize("n_classes", [2, 20, 300])
def test_probabilities_sum_to_one_keep_the_order_and_match_new_rows(n_classes):
    data = labelled(*twins.documents(4000, n_classes, 800, noise=0.3), n_classes)
    X, y = twins.documents(4000, n_classes, 800, part=1, noise=0.3)
    best = tuned(data).best
    weights = twins.fitted(default_problem(data, best.C), ENOUGH_FOR_ACCURACY).point.weights
    classes, scores = InvertedIndex(weights).top_k(Rows(X, intercept=True), best.calibration.n_top)
    top, other = best.calibration.probabilities(scores)
    assert np.allclose(top.sum(axis=1) + other * (n_classes - top.shape[1]), 1)
    assert (np.diff(np.column_stack([top, other])) <= 1e-15).all()
    for half in np.array_split(np.argsort(top[:, 0]), 2):
        assert top[half, 0].mean() == pytest.approx((classes[half, 0] == y[half]).mean(), abs=0.07)


def test_label_sets_recover_known_chances():
    rng = np.random.default_rng(0)
    scores = -np.sort(-(rng.random((4000, 10)) ** 2))
    chances = special.expit(2 * scores + 3 * np.sqrt(scores) - 4)
    is_right = rng.random(scores.shape) < chances
    found, _ = fit_calibration(scores, is_right, is_right.sum(axis=1), np.ones(4000), 500)
    top, other = found.probabilities(scores)
    assert np.abs(top - chances).max() < 0.03
    assert other.max() < 1e-4
