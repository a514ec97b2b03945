import numba
import numpy as np
import pytest

from manyclass._numerics.simd import padded, padded_copy, padded_zeros
from manyclass._numerics.tiles import copy_run, four_dots, multiply

DTYPES = [(np.float32, 1e-4), (np.float64, 1e-12)]


@numba.njit
def call_multiply(left, sizes, right, out, keep):
    multiply(left, sizes, right, out, 2, keep)


@numba.njit
def copy_and_dot(source, count, one, many, out):
    copy_run(source, 3, count, one, 0)
    four_dots(one, 0, many, (4, 0, 4, 2), out, 1)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_products_of_any_shape_match_numpy_and_write_nothing_else(dtype, tolerance):
    rng = np.random.default_rng(0)
    for _ in range(150):
        (m, depth, n), (is_transposed, keep) = rng.integers(1, (20, 30, 120)), rng.random(2) < 0.5
        A, B, C = (rng.normal(size=shape) for shape in ((m, depth), (depth, n), (m + 4, n + 20)))
        left, right, out = (padded_copy(x, dtype) for x in (A.T if is_transposed else A, B, C))
        strides = (1, left.shape[1]) if is_transposed else (left.shape[1], 1)
        expected = out.astype(float)
        expected[2 : 2 + m, : right.shape[1]] *= keep
        expected[2 : 2 + m, :n] += A @ B
        call_multiply((left, 0, *strides), (m, depth, right.shape[1]), right, out, keep)
        np.testing.assert_allclose(out, expected, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_copies_and_dots_match_numpy(dtype, tolerance):
    rng = np.random.default_rng(0)
    for count in (1, 7, 8, 16, 17, 100):
        source, many = rng.random(count + 9, np.float32), rng.normal(size=(5, count))
        one, out = padded_zeros(1, count, dtype), np.zeros(6, dtype)
        copy_and_dot(source, count, one, padded_copy(many, dtype), out)
        np.testing.assert_array_equal(one, padded_copy(source[None, 3 : 3 + count], dtype))
        expected = [0, *many[[4, 0, 4, 2]] @ source[3 : 3 + count], 0]
        np.testing.assert_allclose(out, expected, atol=tolerance)


def test_only_a_padded_array_is_taken_as_it_is():
    whole = padded_copy(np.arange(60.0).reshape(6, 10), np.float32)
    assert np.shares_memory(padded(whole[:, :10]), whole)
    for other in (whole[1:, :10], whole[:5, :10], whole[:, 1:10], whole[:, :10].copy(), whole.T):
        assert not np.shares_memory(padded(other), other)
        np.testing.assert_array_equal(padded(other), padded_copy(other, np.float32))
