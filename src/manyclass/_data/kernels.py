"""Products of single rows with a weight matrix, for dense and CSR storage alike.

A row is ``values[start:stop]``, and its columns are ``columns[start - shift : stop - shift]``.
Dense rows all share one list of columns (``shift = start``), so one compiled kernel serves both.
Weights are features x classes, padded to whole vectors; their last row is the intercept's.
"""

from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item, lanes, load, splat, store


class Packed(NamedTuple):
    """Rows as kernels see them."""

    values: Floats
    columns: Integers
    starts: Integers
    is_dense: bool
    bias: float  # The constant last feature: 1 with an intercept, 0 without.


@helper
def score_row(rows: Packed, row: int, weights: Floats, out: Floats, at: int) -> None:
    """Write the row's scores to ``out`` from offset ``at``.

    Four accumulators hide the latency of a multiply-add: across classes where there are enough
    of them, and across the row's entries for the rest.
    """
    values, columns = rows.values, rows.columns
    start, stop = rows.starts[row], rows.starts[row + 1]
    shift = start if rows.is_dense else 0
    width, step = weights.shape[1], lanes(weights)
    last = weights.size - width
    j = 0
    while j < width:
        a = load(weights, last + j) * rows.bias
        if j + 4 * step <= width:
            b = load(weights, last + j + step) * rows.bias
            c = load(weights, last + j + 2 * step) * rows.bias
            d = load(weights, last + j + 3 * step) * rows.bias
            for t in range(start, stop):
                x = splat(weights, item(values, t))
                w = item(columns, t - shift) * width + j
                a += x * load(weights, w)
                b += x * load(weights, w + step)
                c += x * load(weights, w + 2 * step)
                d += x * load(weights, w + 3 * step)
            store(out, at + j, a)
            store(out, at + j + step, b)
            store(out, at + j + 2 * step, c)
            store(out, at + j + 3 * step, d)
            j += 4 * step
        else:
            b = c = d = splat(weights, 0.0)
            for t in range(start, stop):
                a += item(values, t) * load(weights, item(columns, t - shift) * width + j)
                a, b, c, d = b, c, d, a
            store(out, at + j, (a + b) + (c + d))
            j += step


@helper
def _add_to_intercept(rows: Packed, gains: Floats, vector: Any, j: int, out: Floats) -> None:
    at = out.size - out.shape[1] + j
    store(out, at, load(out, at) + vector * (rows.bias * item(gains, out.shape[0] - 1)))


@helper
def add_row_vector(rows: Packed, row: int, gains: Floats, vector: Any, j: int, out: Floats) -> None:
    """:func:`add_row` for the one vector of classes from ``j``."""
    start = rows.starts[row]
    shift = start if rows.is_dense else 0
    for t in range(start, rows.starts[row + 1]):
        k = item(rows.columns, t - shift)
        w = k * out.shape[1] + j
        store(out, w, load(out, w) + item(rows.values, t) * item(gains, k) * vector)
    _add_to_intercept(rows, gains, vector, j, out)


@helper
def add_row(
    rows: Packed, row: int, gains: Floats, factor: float, source: Floats, at: int, out: Floats
) -> None:
    """Add ``factor * gains[k] * x[k] * source[at:]`` to row ``k`` of ``out``, for each entry."""
    values, columns = rows.values, rows.columns
    start, stop = rows.starts[row], rows.starts[row + 1]
    shift = start if rows.is_dense else 0
    width, step = out.shape[1], lanes(out)
    j = 0
    while j + 4 * step <= width:
        a, b = load(source, at + j) * factor, load(source, at + j + step) * factor
        c, d = load(source, at + j + 2 * step) * factor, load(source, at + j + 3 * step) * factor
        for t in range(start, stop):
            k = item(columns, t - shift)
            x = splat(out, item(values, t) * item(gains, k))
            w = k * width + j
            store(out, w, load(out, w) + x * a)
            store(out, w + step, load(out, w + step) + x * b)
            store(out, w + 2 * step, load(out, w + 2 * step) + x * c)
            store(out, w + 3 * step, load(out, w + 3 * step) + x * d)
        j += 4 * step
    for wide in range(0, j, step):
        _add_to_intercept(rows, gains, load(source, at + wide) * factor, wide, out)
    for rest in range(j, width, step):
        add_row_vector(rows, row, gains, load(source, at + rest) * factor, rest, out)


@kernel
def score_rows(rows: Packed, first: int, weights: Floats, out: Floats) -> None:
    """``out = X[first:first + len(out)] @ weights``."""
    for i in range(out.shape[0]):
        score_row(rows, first + i, weights, out, i * out.shape[1])


@kernel
def add_rows(
    rows: Packed, first: int, ones: Floats, factors: Floats, source: Floats, out: Floats
) -> None:
    """``out += X[first:first + len(source)].T @ (factors[:, None] * source)``."""
    for i in range(source.shape[0]):
        if factors[i] != 0:
            add_row(rows, first + i, ones, factors[i], source, i * out.shape[1], out)


@kernel
def row_squares(rows: Packed, factors: Floats, out: Floats) -> None:
    """``out = (X * X) @ factors``."""
    for row in range(len(out)):
        start = rows.starts[row]
        shift = start if rows.is_dense else 0
        a, b = rows.bias * factors[len(factors) - 1], 0.0
        for t in range(start, rows.starts[row + 1]):
            x = 1.0 * item(rows.values, t)  # Widened first: a float32 square may overflow.
            a, b = b, a + x * x * item(factors, item(rows.columns, t - shift))
        out[row] = a + b


@kernel
def column_squares(rows: Packed, factors: Floats, out: Floats) -> None:
    """``out += factors @ (X * X)``."""
    for row in range(len(factors)):
        start, factor = rows.starts[row], factors[row]
        shift = start if rows.is_dense else 0
        out[len(out) - 1] += rows.bias * factor
        for t in range(start, rows.starts[row + 1]):
            x = 1.0 * item(rows.values, t)
            out[np.uint32(item(rows.columns, t - shift))] += x * x * factor


@kernel
def compress_rows(matrix: Floats, values: Floats, columns: Integers, starts: Integers) -> int:
    """Fill CSR arrays with the leading rows that surely fit, and return how many those are.

    Every entry is written, and kept only if it is not zero: a branch would be mispredicted.
    """
    count = 0
    for row in range(matrix.shape[0]):
        if count + matrix.shape[1] > len(values):
            return row
        for k in range(matrix.shape[1]):
            values[count] = matrix[row, k]
            columns[count] = k
            count += matrix[row, k] != 0
        starts[row + 1] = count
    return int(matrix.shape[0])
