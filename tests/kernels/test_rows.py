import numpy as np
import pytest
from referees import blobs, with_constant
from scipy import sparse

from manyclass._data.rows import Rows, compact
from manyclass._numerics.simd import padded_copy, padded_zeros


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n_classes", "intercept"), [(2, True), (33, False), (75, True), (300, True)]
)
def test_products_match_numpy(storage, dtype, n_classes, intercept):
    rng = np.random.default_rng(0)
    X = blobs(30, 11, density=0.5)[0].astype(dtype)
    X[4] = 0
    rows, plain = Rows(storage(X), intercept=intercept), with_constant(X, intercept)
    W, R, factors = (
        rng.normal(size=(12, n_classes)),
        rng.normal(size=(20, n_classes)),
        rng.random(30),
    )
    span = slice(3, 23)

    scores = padded_zeros(20, n_classes, float)
    rows.scores(span, padded_copy(W, float), scores)
    np.testing.assert_allclose(scores[:, :n_classes], plain[span] @ W, atol=1e-13)

    total = padded_copy(W, float)
    rows.add_transpose(span, factors[span], padded_copy(R, float), total)
    expected = W + plain[span].T @ (factors[span, None] * R)
    np.testing.assert_allclose(total[:, :n_classes], expected, atol=1e-13)

    np.testing.assert_allclose(rows.row_squares(factors[:12]), plain**2 @ factors[:12])
    np.testing.assert_allclose(rows.column_squares(factors), factors @ plain**2)
    np.testing.assert_array_equal(rows.take(np.array([7, 4])), plain[[7, 4]])


def test_a_large_matrix_of_mostly_zeros_is_compacted_exactly():
    X = blobs(4000, 300, density=0.1)[0].astype(np.float32)
    compacted = compact(X)
    assert compacted.dtype == np.float32
    np.testing.assert_array_equal(compacted.toarray(), X)


def test_compaction_gives_up_when_its_sample_misleads():
    X = np.ones((4000, 300))
    X[::8] = 0  # Just the rows that it samples.
    assert compact(X) is X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [32, 64, 77, 131])
def test_compaction_finds_every_entry_at_any_width(dtype, width):
    X = blobs(2**20 // width + 1, width, density=0.1)[0].astype(dtype)
    X[0], X[1], X[2, -1], X[3, 63 % width] = 0, 1, -2, 1e-40
    np.testing.assert_array_equal(compact(X).toarray(), X)


@pytest.mark.parametrize("n_classes", [3, 20, 75])
def test_sparse_rows_are_scored_in_float64_from_float32_weights(n_classes):
    X = sparse.csr_array(blobs(30, 11, density=0.5)[0])
    rows, W = Rows(X, intercept=True), np.random.default_rng(0).random((12, n_classes), np.float32)
    scores = padded_zeros(30, n_classes, float)
    rows.scores(slice(0, 30), rows.laid_out(W), scores)
    np.testing.assert_allclose(scores[:, :n_classes], with_constant(X.toarray()) @ W, atol=1e-13)
