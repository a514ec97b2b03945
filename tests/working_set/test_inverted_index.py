"""The search and the top k, against every score."""

import numpy as np
import pytest
from scipy import sparse

from manyclass._core.errors import InputError
from manyclass._data.rows import Rows
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.index import InvertedIndex


def whole_numbers(n_classes, is_dense, intercept=True, n_rows=300):
    """Sums of small whole numbers are exact in any order, and tie often."""
    rng = np.random.default_rng(n_classes)
    shares = np.append(0.9 ** np.arange(60), 0.5)[:, None]
    W = rng.integers(-3, 4, (61, n_classes)) * (rng.random((61, n_classes)) < shares)
    X = (rng.integers(-2, 4, (n_rows, 60)) * (rng.random((n_rows, 60)) < 0.1)).astype(np.float32)
    X[0] = 0
    rows = Rows(X if is_dense else sparse.csr_matrix(X), intercept=intercept)
    return InvertedIndex(sparse.csr_matrix(W, dtype=np.float32)), rows, rows.take(slice(None)) @ W


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("n_classes", [1, 2, 16, 17, 129, 1500])
def test_top_k_is_that_of_a_stable_sort(n_classes, intercept, is_dense):
    index, rows, scores = whole_numbers(n_classes, is_dense, intercept)
    order = np.argsort(-scores, axis=1, kind="stable")
    for k in (1, 5, 40, n_classes + 3):
        classes, found = index.top_k(rows, k, n_threads=2)
        assert np.array_equal(classes, order[:, :k])
        assert np.array_equal(found, np.take_along_axis(scores, classes, axis=1))


@pytest.mark.parametrize("size", [1e-36, 1, 1e36])
def test_dense_rows_rank_differences_that_float32_products_lose(size):
    rng = np.random.default_rng(0)
    W = (rng.normal(size=(41, 1)) * (1 + 1e-7 * rng.normal(size=(41, 400)))).astype(np.float32)
    rows = Rows((size * rng.normal(size=(100, 40))).astype(np.float32), intercept=False)
    scores = rows.take(slice(None)) @ W.astype(np.float64)
    classes, _ = InvertedIndex(sparse.csr_matrix(W)).top_k(rows, 3)
    assert np.array_equal(classes, np.argsort(-scores, axis=1, kind="stable")[:, :3])


@pytest.mark.parametrize("is_dense", [False, True])
def test_rivals_are_the_best_wrong_classes_above_the_floor(is_dense):
    index, rows, scores = whole_numbers(200, is_dense)
    rng = np.random.default_rng(1)
    Y = rng.random(scores.shape) < 0.02
    labels = LabelSetData(rows, label_sets(Y, 200), np.ones(300), np.ones(200)).label_lists
    limits = rng.integers(30, size=300)
    found = index.rivals(rows, labels, np.full(300, 4.0), limits, 1).toarray()
    scores[Y] = -np.inf
    places = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    assert np.array_equal(found, (places < limits[:, None]) & (scores > 4))


def test_no_rows_and_no_weights():
    index = InvertedIndex(sparse.csr_matrix((5, 30), dtype=np.float32))
    rows = sparse.csr_matrix(np.ones((2, 4), np.float32))
    assert index.top_k(Rows(rows, intercept=True), 3)[0].tolist() == [[0, 1, 2]] * 2
    assert index.top_k(Rows(rows[:0], intercept=True), 3)[0].shape == (0, 3)


def test_weights_and_rows_that_do_not_suit_are_refused():
    weights = sparse.csr_matrix(np.ones((4, 4), np.float32))
    with pytest.raises(ValueError, match="CSR"):
        InvertedIndex(weights.tocsc())
    with pytest.raises(ValueError, match="3 features"):
        InvertedIndex(weights).top_k(Rows(weights, intercept=True), 1)
    infinite = sparse.csr_matrix(np.array([[np.inf, -np.inf, 0]], np.float32))
    with pytest.raises(InputError, match="overflow"):
        InvertedIndex(weights).top_k(Rows(infinite, intercept=True), 1)
