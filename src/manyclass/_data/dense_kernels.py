"""The products of :mod:`kernels` for dense rows, in the same shapes, and their compaction."""

from manyclass._core.arrays import Floats, Integers
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    item,
    lane_bits,
    lane_sum,
    lanes,
    load,
    load_as,
    lowest_bit,
    splat,
    store,
)
from manyclass._numerics.tiles import copy_run, multiply

ROWS_AT_ONCE = 32  # Of a product. They stay in the core's own cache.


@helper
def copy_row(rows: Packed, row: int, out: Floats, i: int) -> None:
    """Write the row to ``out[i]``, with the constant feature if there is one."""
    count = rows.starts[1]
    copy_run(rows.values, row * count, count, out, i * out.shape[1])
    if rows.bias:
        out[i, count] = rows.bias


@helper
def _copy_rows(rows: Packed, first: int, count: int, out: Floats) -> None:
    """Widening the rows once is cheaper than widening each entry for each tile."""
    for i in range(count):
        copy_row(rows, first + i, out, i)


@kernel
def score_rows(rows: Packed, first: int, batch: Floats, weights: Floats, out: Floats) -> None:
    """``batch`` is a workspace of ``ROWS_AT_ONCE`` padded rows of features."""
    depth = rows.starts[1] + (rows.bias != 0)
    for begin in range(0, len(out), len(batch)):
        size = min(len(batch), len(out) - begin)
        _copy_rows(rows, first + begin, size, batch)
        left = (batch, 0, batch.shape[1], 1)
        multiply(left, (size, depth, out.shape[1]), weights, out, begin, False)


@kernel
def add_rows(
    rows: Packed,
    first: int,
    batch: Floats,
    scaled: Floats,
    factors: Floats,
    source: Floats,
    out: Floats,
) -> None:
    """``scaled`` is a workspace for as many rows of ``source`` as ``batch`` has."""
    depth, width = rows.starts[1] + (rows.bias != 0), out.shape[1]
    for begin in range(0, len(source), len(batch)):
        size = min(len(batch), len(source) - begin)
        _copy_rows(rows, first + begin, size, batch)
        for i in range(size):
            for j in range(i * width, (i + 1) * width, lanes(out)):
                store(scaled, j, load(source, begin * width + j) * item(factors, begin + i))
        multiply((batch, 0, 1, batch.shape[1]), (depth, size, width), scaled, out, 0, True)


@kernel
def row_squares(rows: Packed, first: int, factors: Floats, out: Floats) -> None:
    count, step = rows.starts[1], lanes(out)
    whole = count // step * step
    for i in range(len(out)):
        at, sums = (first + i) * count, splat(out, 0.0)
        for k in range(0, whole, step):
            xs = load_as(out, rows.values, at + k)
            sums += xs * xs * load(factors, k)
        total = lane_sum(sums) + rows.bias * factors[count]
        for k in range(whole, count):
            x = 1.0 * item(rows.values, at + k)
            total += x * x * factors[k]
        out[i] = total


@kernel
def column_squares(rows: Packed, first: int, factors: Floats, out: Floats) -> None:
    count, step = rows.starts[1], lanes(out)
    whole = count // step * step
    for i in range(len(factors)):
        at = (first + i) * count
        for k in range(0, whole, step):
            xs = load_as(out, rows.values, at + k)
            store(out, k, load(out, k) + xs * xs * factors[i])
        for k in range(whole, count):
            x = 1.0 * item(rows.values, at + k)
            out[k] += x * x * factors[i]


@kernel
def compress_rows(matrix: Floats, values: Floats, columns: Integers, starts: Integers) -> int:
    """Fill CSR arrays with the leading rows that surely fit, and return how many those are.

    Non-zeros are found 64 at a time as bits, so that few branches are mispredicted.
    """
    n_rows, width = matrix.shape
    whole, count = width // lanes(matrix) * lanes(matrix), 0
    for row in range(n_rows):
        if count + width > len(values):
            return row
        for begin in range(0, width, 64):
            bits, end = 0, min(begin + 64, width)
            for k in range(begin, min(end, whole), lanes(matrix)):
                bits |= lane_bits(load(matrix, row * width + k)) << (k - begin)
            for k in range(max(begin, whole), end):
                bits |= int(matrix[row, k] != 0) << (k - begin)
            while bits:
                k = begin + lowest_bit(bits)
                values[count], columns[count] = item(matrix, row * width + k), k
                bits, count = bits & (bits - 1), count + 1
        starts[row + 1] = count
    return int(n_rows)
