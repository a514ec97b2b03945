"""Products of CSR rows with a weight matrix, one row at a time.

With d features (the constant one last), and c classes padded to whole vectors: ``weights``, and an
``out`` that is added to, are (d, c); scores and ``source`` are (rows, c); ``step_sizes`` are (d,).
"""

from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import any_lane, item, lanes, load, load_as, prefetch, splat, store

_CACHED_WEIGHTS = 2**17  # Weights beyond this count do not stay in the core's own cache.


class Packed(NamedTuple):
    """Rows as kernels see them. Dense ones have no columns."""

    values: Floats
    columns: Integers
    starts: Integers
    is_dense: bool
    bias: float  # The constant last feature: 1 with an intercept, 0 without.


@helper
def score_row(rows: Packed, row: int, weights: Floats, out: Floats, at: int) -> None:
    """Write the row's scores to ``out`` from offset ``at``.

    Four accumulators hide the latency of a multiply-add: across classes where there are enough
    of them, and across the row's entries for the rest. ``weights`` may be of lower precision.
    """
    values, columns = rows.values, rows.columns
    start, stop = rows.starts[row], rows.starts[row + 1]
    width, step = weights.shape[1], lanes(out)
    last = weights.size - width
    j = 0
    while j < out.shape[1]:
        a = load_as(out, weights, last + j) * rows.bias
        if j + 4 * step <= out.shape[1]:
            b = load_as(out, weights, last + j + step) * rows.bias
            c = load_as(out, weights, last + j + 2 * step) * rows.bias
            d = load_as(out, weights, last + j + 3 * step) * rows.bias
            for t in range(start, stop):
                x = splat(out, item(values, t))
                w = item(columns, t) * width + j
                a += x * load_as(out, weights, w)
                b += x * load_as(out, weights, w + step)
                c += x * load_as(out, weights, w + 2 * step)
                d += x * load_as(out, weights, w + 3 * step)
            store(out, at + j, a)
            store(out, at + j + step, b)
            store(out, at + j + 2 * step, c)
            store(out, at + j + 3 * step, d)
            j += 4 * step
        else:
            b = c = d = splat(out, 0.0)
            for t in range(start, stop):
                a += item(values, t) * load_as(out, weights, item(columns, t) * width + j)
                a, b, c, d = b, c, d, a
            store(out, at + j, (a + b) + (c + d))
            j += step


@helper
def _add_to_intercept(rows: Packed, step_sizes: Floats, vector: Any, j: int, out: Floats) -> None:
    at = out.size - out.shape[1] + j
    store(out, at, load(out, at) + vector * (rows.bias * item(step_sizes, out.shape[0] - 1)))


@helper
def add_row_vector(
    rows: Packed, row: int, step_sizes: Floats, vector: Any, j: int, out: Floats
) -> None:
    """:func:`add_row` for the one vector of classes from ``j``."""
    start = rows.starts[row]
    for t in range(start, rows.starts[row + 1]):
        k = item(rows.columns, t)
        w = k * out.shape[1] + j
        store(out, w, load(out, w) + item(rows.values, t) * item(step_sizes, k) * vector)
    _add_to_intercept(rows, step_sizes, vector, j, out)


@helper
def add_row(
    rows: Packed,
    row: int,
    ahead: int,
    step_sizes: Floats,
    factor: float,
    source: Floats,
    at: int,
    span: tuple[int, int],
    out: Floats,
) -> None:
    """Add ``factor * step_sizes[k] * x[k] * source[at:]`` to row ``k`` of ``out``, for each entry.

    It does the columns in ``span``, and meanwhile fetches what the row ``ahead`` will need.
    """
    values, columns = rows.values, rows.columns
    start, stop = rows.starts[row], rows.starts[row + 1]
    width, step = out.shape[1], lanes(out)
    coming = range(rows.starts[ahead], rows.starts[ahead + (out.size > _CACHED_WEIGHTS)])
    j = span[0]
    while j + 4 * step <= span[1]:
        for t in coming:
            for line in range(4, 8):
                prefetch(out, item(columns, t) * width + j + line * step)
        a, b = load(source, at + j) * factor, load(source, at + j + step) * factor
        c, d = load(source, at + j + 2 * step) * factor, load(source, at + j + 3 * step) * factor
        for t in range(start, stop):
            k = item(columns, t)
            x = splat(out, item(values, t) * item(step_sizes, k))
            w = k * width + j
            store(out, w, load(out, w) + x * a)
            store(out, w + step, load(out, w + step) + x * b)
            store(out, w + 2 * step, load(out, w + 2 * step) + x * c)
            store(out, w + 3 * step, load(out, w + 3 * step) + x * d)
        j += 4 * step
    for wide in range(span[0], j, step):
        _add_to_intercept(rows, step_sizes, load(source, at + wide) * factor, wide, out)
    for rest in range(j, span[1], step):
        add_row_vector(rows, row, step_sizes, load(source, at + rest) * factor, rest, out)


@helper
def ask_for_weights(rows: Packed, row: int, weights: Floats) -> None:
    """Prefetch the start of each of the row's lines of weights, if those outgrow the cache."""
    width, step = weights.shape[1], lanes(weights)
    if weights.size > _CACHED_WEIGHTS and row + 1 < len(rows.starts):
        for t in range(rows.starts[row], rows.starts[row + 1]):
            for j in range(0, min(width, 4 * step), step):
                prefetch(weights, item(rows.columns, t) * width + j)


@kernel
def score_rows(rows: Packed, first: int, weights: Floats, out: Floats) -> None:
    """``out = X[first:first + len(out)] @ weights``."""
    for i in range(out.shape[0]):
        ask_for_weights(rows, first + i + 1, weights)
        score_row(rows, first + i, weights, out, i * out.shape[1])


@kernel
def add_rows(
    rows: Packed,
    first: int,
    ones: Floats,
    factors: Floats,
    source: Floats,
    span: tuple[int, int],
    out: Floats,
) -> None:
    """``out += X[first:first + len(source)].T @ (factors[:, None] * source)``, in some columns."""
    width, step = out.shape[1], lanes(out)
    for i in range(source.shape[0]):
        is_idle = True  # As most rows of a hinge are.
        for j in range(0, width if factors[i] != 0 else 0, step):
            if any_lane(load(source, i * width + j)):
                is_idle = False
                break
        if not is_idle:
            ask_for_weights(rows, first + i + 1, out)
            add_row(
                rows,
                first + i,
                first + min(i + 1, len(source) - 1),
                ones,
                factors[i],
                source,
                i * width,
                span,
                out,
            )


@kernel
def row_squares(rows: Packed, first: int, factors: Floats, out: Floats) -> None:
    """``out = (X * X)[first:first + len(out)] @ factors``."""
    for i in range(len(out)):
        a, b = rows.bias * factors[len(factors) - 1], 0.0
        for t in range(rows.starts[first + i], rows.starts[first + i + 1]):
            x = 1.0 * item(rows.values, t)  # Widened first: a float32 square may overflow.
            a, b = b, a + x * x * item(factors, item(rows.columns, t))
        out[i] = a + b


@kernel
def column_squares(rows: Packed, first: int, factors: Floats, out: Floats) -> None:
    """``out += factors @ (X * X)[first:first + len(factors)]``, without the constant column."""
    for i in range(len(factors)):
        for t in range(rows.starts[first + i], rows.starts[first + i + 1]):
            x = 1.0 * item(rows.values, t)
            out[np.uint32(item(rows.columns, t))] += x * x * factors[i]
