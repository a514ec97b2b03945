"""A number for each row, by which copies and training rows are recognised.

Rows may coincide by chance, as when the features take few values. So a match proves nothing; what
counts is more matches than two independent samples of one population would have.
"""

import hashlib
import warnings
from typing import Any

import numpy as np
from scipy import sparse, special

from manyclass._core.arrays import Array, Integers, Matrix
from manyclass._core.tensors import untensored

MOST_ROWS = 8192
_MOST_CELLS = 2**22
_BLOCK_CELLS = 2**16
_LABEL_BITS = np.uint64(16)
_FALSE_ALARM = 1e-5
_MANY_COPIES = 0.2
_LEAST_ROWS_TO_WARN = 100


class DuplicateRowsWarning(UserWarning):
    """So many rows repeat one another that they may not be independent draws."""


def fingerprint_rows(matrix: Matrix, classes: Array, codes: Integers) -> Array:
    """What a fit remembers of its rows: the prints of some thousands, evenly spread."""
    n_rows = matrix.shape[0]
    width = matrix.nnz / n_rows if sparse.issparse(matrix) else matrix.shape[1]
    rows = _spread(n_rows, int(np.clip(_MOST_CELLS // (width + 1), 256, MOST_ROWS)))
    return with_labels(_numeric_prints(matrix, rows), codes[rows] % len(classes))


def row_prints(X: Any) -> Array:
    """Equal rows get equal numbers, whether they are dense or sparse, float32 or float64."""
    if sparse.issparse(X := untensored(X)):
        return _numeric_prints(X.tocsr(), np.arange(X.shape[0]))
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str):
        return text_prints(X)
    try:
        cells = np.asarray(X)
    except ValueError:  # Rows of different lengths.
        return text_prints(X)
    if cells.dtype.kind not in "biuf":
        return text_prints(cells.tolist())
    return _numeric_prints(cells.reshape(len(cells), -1), np.arange(len(cells)))


def text_prints(values: Any) -> Array:
    digests = (hashlib.blake2b(ascii(value).encode(), digest_size=8).digest() for value in values)
    return np.frombuffer(b"".join(digests), "<u8")


def with_labels(prints: Array, codes: Integers) -> Array:
    """The features' print in the high bits, and the class number in the low ones."""
    return prints >> _LABEL_BITS << _LABEL_BITS | codes.astype(np.uint16)


def are_reused(known: Array, new: Array) -> bool:
    """Whether the ``new`` rows include ``known`` ones, whatever their labels are now."""
    known, new = known >> _LABEL_BITS, new >> _LABEL_BITS
    if len(new) >= len(known) and _is_same_sample(known, new[_spread(len(new), len(known))]):
        return True
    values, counts = np.unique(np.concatenate([known, new]), return_counts=True)
    values, counts = values[counts > 1], counts[counts > 1]
    on_both_sides = int((np.isin(values, known) & np.isin(values, new)).sum())
    if not on_both_sides:
        return False
    # In independent samples, each copy of a repeated row falls on either side at random.
    share = len(known) / (len(known) + len(new))
    chance = float(np.mean(1 - share**counts - (1 - share) ** counts))
    p_value = special.bdtrc(on_both_sides - 1, len(values), chance)
    is_subset = on_both_sides == len(new) == len(values) and counts.max() == 2
    return bool(p_value < (1e-2 if is_subset else _FALSE_ALARM))


def warn_of_copies(prints: Array) -> None:
    copies = len(prints) - len(np.unique(prints))
    if len(prints) >= _LEAST_ROWS_TO_WARN and copies > _MANY_COPIES * len(prints):
        warnings.warn(
            f"{copies:,} of {len(prints):,} rows are duplicates of others. If they are copies, as "
            "after oversampling, the certificate is too low: remove them, or name a group for "
            "each row. If independent rows can be equal, it stands.",
            DuplicateRowsWarning,
            stacklevel=3,
        )


def _is_same_sample(known: Array, new: Array) -> bool:
    """The same rows, in a way that is too unlikely by chance even if they take few values."""
    if not np.array_equal(np.sort(known), np.sort(new)):
        return False
    counts = np.unique(known, return_counts=True)[1]
    if counts.max() == 1:  # Nothing suggests that these rows could recur.
        return True
    if np.array_equal(known, new):
        log_chance = len(known) * np.log(np.sum((counts / len(known)) ** 2))
    else:  # Of equal counts in two samples, by the normal approximation.
        log_chance = (np.log(4 * np.pi * len(known)) - np.log(4 * np.pi * counts).sum()) / 2
    return bool(log_chance < np.log(_FALSE_ALARM))


def _spread(n_rows: int, count: int) -> Integers:
    count = min(count, n_rows)
    return np.arange(count) * n_rows // count


def _numeric_prints(matrix: Matrix, rows: Integers) -> Array:
    """Each value's bits times a number for its column, summed modulo 2^64. Zeros add nothing."""
    if sparse.issparse(matrix):
        return _mixed(_sparse_sums(matrix if len(rows) == matrix.shape[0] else matrix[rows]))
    factors, sums = _column_factors(np.arange(matrix.shape[1])), np.empty(len(rows), np.uint64)
    size = max(1, _BLOCK_CELLS // max(matrix.shape[1], 1))
    for start in range(0, len(rows), size):
        bits = _bits(matrix[rows[start : start + size]])
        np.einsum("ij,j->i", bits, factors, out=sums[start : start + size])  # Twice as fast as @.
    return _mixed(sums)


def _sparse_sums(matrix: Matrix) -> Array:
    if matrix.shape[1] <= matrix.nnz:
        columns, places = np.arange(matrix.shape[1]), matrix.indices
    else:  # Too wide for a table of all the factors.
        columns, places = matrix.indices, np.arange(len(matrix.indices))
    shape = matrix.shape[0], len(columns)
    bits = _bits(matrix.data.copy()).astype(np.uint64)
    return sparse.csr_matrix((bits, places, matrix.indptr), shape) @ _column_factors(columns)


def _bits(values: Array) -> Array:
    """It may overwrite the values."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    narrow += 0  # It turns minus zero into zero.
    return narrow.view(np.uint32)


def _column_factors(columns: Integers) -> Array:
    return _mixed(columns.astype(np.uint64) + np.uint64(1)) | np.uint64(1)


def _mixed(words: Array) -> Array:
    """Spread every bit over the whole word, with the constants of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words ^ words >> np.uint64(31)
