import numba
import numpy as np
import pytest
from scipy import special

from manyclass._numerics import simd
from manyclass._numerics.simd import lanes, load, store
from manyclass._numerics.simd_math import exp_nonpositive, x_log_x


def elementwise(function, values):
    @numba.njit
    def loop(x, out):
        for j in range(0, x.size, lanes(x)):
            store(out, j, function(load(x, j)))

    x = simd.padded_copy(values[None], values.dtype)
    loop(x, x)
    return x[0, : len(values)]


@pytest.mark.parametrize(("dtype", "floor"), [(np.float32, -50), (np.float64, -650)])
def test_exponential_is_good_to_a_few_units_and_vanishes_below_its_floor(dtype, floor):
    x = np.r_[0, np.linspace(floor, 0, 5000), -np.logspace(-20, 0, 100)].astype(dtype)
    found = elementwise(exp_nonpositive, np.r_[x, [floor - 1, -1e30, -np.inf]].astype(dtype))
    np.testing.assert_allclose(found[:-3], np.exp(x.astype(float)), rtol=2 * np.finfo(dtype).eps)
    assert found[0] == 1
    assert not found[-3:].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_x_log_x(dtype):
    x = np.r_[0, 1, np.logspace(-30, 0, 5000), 1 - np.logspace(-7, -1, 100)].astype(dtype)
    expected = special.xlogy(x.astype(float), x.astype(float))
    np.testing.assert_allclose(elementwise(x_log_x, x), expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n_columns", [1, 16, 17])
def test_padded_rows_start_on_cache_lines(n_columns):
    array = simd.padded_zeros(3, n_columns, np.float32)
    assert array.ctypes.data % 64 == array.strides[0] % 64 == 0
    assert n_columns <= array.shape[1] < n_columns + 16
