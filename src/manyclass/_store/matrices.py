"""A matrix of weights in few bytes. It comes back with the same values, precision and storage."""

from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.csr import NARROW_COLUMNS, Csr, is_sparse
from manyclass._core.memory import fits_in_memory, format_bytes

_MANY_WEIGHTS = 2**20


def with_narrow_indices(matrix: Matrix) -> Matrix:
    """A quarter smaller, if it is large and sparse. SciPy will need a copy of such indices."""
    if not is_sparse(matrix) or matrix.nnz < _MANY_WEIGHTS or matrix.shape[1] > NARROW_COLUMNS:
        return matrix
    return Csr(matrix.data, matrix.indices.astype(np.uint16), matrix.indptr, matrix.shape)


def packed(matrix: Matrix, bits: int | None) -> dict[str, Any]:
    """Without its zeros, if that is smaller; as whole numbers, if ``bits`` hold it exactly."""
    record: dict[str, Any] = {"shape": list(matrix.shape), "dtype": matrix.dtype.name}
    if is_sparse(matrix):
        matrix = matrix.tocsr()
        counts, values = np.diff(matrix.indptr), matrix.data
        record["columns"] = _narrowed(matrix.indices)
        if 5 * np.count_nonzero(counts) < len(counts):  # A row's number takes four counts' room.
            record["rows"], counts = _narrowed(np.flatnonzero(counts)), counts[counts > 0]
        record["counts"] = _narrowed(counts)
    elif np.count_nonzero(matrix) < matrix.size * (1 - 1 / (bits or 8 * matrix.itemsize)):
        is_kept = matrix != 0
        counts, values, record["mask"] = is_kept.sum(axis=1), matrix[is_kept], np.packbits(is_kept)
    else:
        counts, values = np.full(len(matrix), matrix.shape[1]), matrix.reshape(-1)
    return record | ((bits and _as_whole_numbers(values, counts, bits)) or {"values": values})


def unpacked(record: dict[str, Any]) -> Matrix:
    """The shape must have been checked against the limits."""
    (n_rows, n_columns), values = record["shape"], record["values"]
    dtype = {"float32": np.float32, "float64": np.float64}[record["dtype"]]
    size = np.dtype(dtype).itemsize
    n_bytes = 2 * (size + 1) * len(values) + 16 * n_rows
    n_bytes += (size + 1) * n_rows * n_columns if "mask" in record else 0
    is_kept: Array | None = None
    if "mask" in record and len(record["mask"]) != -(-n_rows * n_columns // 8):
        raise ValueError("the mask of the weights has the wrong length")
    if not fits_in_memory(n_bytes):
        raise MemoryError(f"The model's weights need {format_bytes(n_bytes)}, which is not free.")
    if "columns" in record:
        counts = _whole(record["counts"])
    elif "mask" in record:
        is_kept = np.unpackbits(record["mask"], count=n_rows * n_columns).view(bool)
        counts = (is_kept := is_kept.reshape(n_rows, n_columns)).sum(axis=1)
    else:
        counts = np.full(n_rows, n_columns)
    if values.shape != (counts.sum(),) or counts.max(initial=0) > n_columns:
        raise ValueError("the weights do not fill their places")
    if "exponents" in record:
        if values.dtype.kind != "i" or record["exponents"].dtype not in (np.int8, np.int16):
            raise ValueError("the quantised weights are not whole numbers")
        with np.errstate(over="ignore"):
            exponents = np.repeat(record["exponents"], counts[counts > 0])
            values = np.ldexp(values.astype(dtype), exponents)
    if values.dtype != dtype:
        raise ValueError("the weights have the wrong type")
    if "columns" in record:
        return _sparse(record, values, counts)
    if is_kept is None:
        return values.reshape(n_rows, n_columns)
    matrix = np.zeros((n_rows, n_columns), dtype)
    matrix[is_kept] = values
    return matrix


def row_exponents(tops: Floats, bits: int) -> Integers:
    """The powers of two that bring rows with these largest sizes just inside ``bits`` bits."""
    return np.frexp(tops)[1] - (bits - 1)


def _as_whole_numbers(values: Floats, counts: Integers, bits: int) -> dict[str, Array] | None:
    """With an exponent for each row that has values. None if the weights were since edited."""
    if not len(counts := counts[counts > 0]):
        return None
    exponents = row_exponents(np.maximum.reduceat(np.abs(values), counts.cumsum() - counts), bits)
    each = np.repeat(exponents.astype(np.int16), counts)
    with np.errstate(invalid="ignore"):
        codes = np.ldexp(values, -each).astype(f"int{bits}")
    if not np.array_equal(np.ldexp(codes.astype(values.dtype), each), values):
        return None
    kind = np.int8 if np.abs(exponents).max() < 128 else np.int16
    return {"values": codes, "exponents": exponents.astype(kind)}


def _sparse(record: dict[str, Any], values: Floats, counts: Integers) -> Matrix:
    starts = np.zeros(record["shape"][0] + 1, np.int64)
    rows = _whole(record["rows"]) if "rows" in record else np.arange(len(starts) - 1)
    if rows.shape != counts.shape or (np.diff(rows) <= 0).any():
        raise ValueError("the rows of the sparse weights are out of order")
    starts[rows + 1] = counts
    matrix = Csr.checked(values, _whole(record["columns"]), starts.cumsum(), record["shape"])
    if not matrix.has_canonical_format:
        raise ValueError("the columns of the sparse weights are out of order")
    return matrix


def _narrowed(numbers: Integers) -> Integers:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _whole(numbers: Array) -> Integers:
    if numbers.ndim != 1 or numbers.dtype not in (np.uint8, np.uint16, np.uint32):
        raise ValueError("the places of the sparse weights are not whole numbers")
    return numbers.astype(np.int64)
