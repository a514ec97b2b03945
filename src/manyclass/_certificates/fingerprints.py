"""A number for each row, by which copies and training rows are recognised.

Rows may coincide by chance, as when the features take few values. So a match proves nothing; what
counts is more matches than two independent samples of one population would have.
"""

import hashlib
import zlib
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Integers, Matrix
from manyclass._core.deferred import sparse
from manyclass._core.tensors import untensored

MOST_ROWS = 8192
_MOST_CELLS = 2**22
_BLOCK_CELLS = 2**16
_LABEL_BITS = np.uint64(16)
_FALSE_ALARM = 1e-5
DOUBTFUL = 0.01
_LEAST_LABEL_BYTES = 32  # Compressed. Fewer could agree by chance.


class TrainingRowsWarning(UserWarning):
    """Some of the rows trained the model, or seem to have."""


def fingerprint_rows(matrix: Matrix, classes: Array, codes: Integers) -> Array:
    """What a fit remembers of its rows: the fingerprints of some thousands, evenly spread."""
    n_rows = matrix.shape[0]
    width = matrix.nnz / n_rows if sparse.issparse(matrix) else matrix.shape[1]
    rows = _spread(n_rows, _capacity(width))
    return with_labels(_numeric_fingerprints(matrix, rows), codes[rows] % len(classes))


def row_fingerprints(X: Any) -> Array:
    """Equal rows get equal numbers, whether they are dense or sparse, float32 or float64."""
    if sparse.issparse(X := untensored(X)):
        return _numeric_fingerprints(X.tocsr(), np.arange(X.shape[0]))
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str):
        return text_fingerprints(X)
    try:
        cells = np.asarray(X)
    except ValueError:  # Rows of different lengths.
        return text_fingerprints(X)
    if cells.dtype.kind not in "biuf":
        return text_fingerprints(cells.tolist())
    return _numeric_fingerprints(cells.reshape(len(cells), -1), np.arange(len(cells)))


def text_fingerprints(values: Any) -> Array:
    digests = (hashlib.blake2b(ascii(value).encode(), digest_size=8).digest() for value in values)
    return np.frombuffer(b"".join(digests), "<u8")


def with_labels(fingerprints: Array, codes: Integers) -> Array:
    """The features' fingerprint in the high bits, and the class number in the low ones."""
    return fingerprints >> _LABEL_BITS << _LABEL_BITS | codes.astype(np.uint16)


def some_fingerprints(fingerprints: Array, count: int = MOST_ROWS) -> Array:
    return fingerprints[_spread(len(fingerprints), count)]


def are_among(known: Array, new: Array) -> Array:
    """Whether each ``new`` row has the features of a ``known`` one."""
    return np.isin(new >> _LABEL_BITS, known >> _LABEL_BITS)


def are_reused(known: Array, new: Array) -> bool:
    """Whether the ``new`` rows include ``known`` ones, whatever their labels are now."""
    return chance_of_overlap(known, new) < _FALSE_ALARM


def chance_of_overlap(known: Array, new: Array) -> float:
    """That independent samples share so many rows. It is 0 for the same rows, or a part of them."""
    if not (is_known := are_among(known, new)).any():
        return 1.0
    known, new = known >> _LABEL_BITS, new >> _LABEL_BITS
    if len(new) >= len(known) and _is_same_sample(known, some_fingerprints(new, len(known))):
        return 0.0
    counts, n_new = _repeated(known, new)
    is_shared = (n_new > 0) & (n_new < counts)
    # In independent samples, each copy of a repeated row falls on either side at random.
    share = len(known) / (len(known) + len(new))
    probabilities = 1 - share**counts - (1 - share) ** counts
    chance = _chance_of_so_many(is_shared, probabilities)
    if not is_known.all():
        return chance
    if counts.max() == 2 and len(counts) == len(new) and chance < DOUBTFUL:
        return 0.0
    # Copies among the known rows raise the overlap that is expected, but only at their own count.
    sizes = np.unique(counts)
    least = min(
        _chance_of_so_many(is_shared[counts == k], probabilities[counts == k]) for k in sizes
    )
    return min(chance, least * len(sizes))


def is_sample(known: Array, n_features: int) -> bool:
    """Whether a fit may have had more rows than these that it remembers."""
    return len(known) >= _capacity(n_features)


def repeat_more(known: Array, new: Array) -> bool:
    """Whether most ``new`` rows are duplicates, more so than draws like the ``known``."""
    if 2 * len(np.unique(new)) > len(new):
        return False
    from scipy import special

    counts, n_new = _repeated(known, new)
    share = len(new) / (len(known) + len(new))
    if _chance_of_so_many(n_new == counts, share**counts) < _FALSE_ALARM:
        return True
    # Or a few rows that both have are far more frequent among the new.
    return bool(special.bdtrc(n_new - 1, counts, share).min() * len(counts) < _FALSE_ALARM**4)


def have_same_labels(known: Array, codes: Integers) -> bool:
    """In the same order, which is too irregular to recur: not sorted, and not in a cycle."""
    labels = known.astype(np.uint16)
    if not np.array_equal(labels, some_fingerprints(codes, len(known)).astype(np.uint16)):
        return False
    shuffled = np.random.default_rng(0).permutation(labels)
    own, most = (len(zlib.compress(order.tobytes())) for order in (labels, shuffled))
    return own > max(0.8 * most, _LEAST_LABEL_BYTES)


def _capacity(width: float) -> int:
    return int(np.clip(_MOST_CELLS // (width + 1), 256, MOST_ROWS))


def _repeated(known: Array, new: Array) -> tuple[Integers, Integers]:
    """For each row that occurs more than once: how often in all, and how often among the new."""
    _, places, counts = np.unique(
        np.concatenate([known, new]), return_inverse=True, return_counts=True
    )
    return counts[counts > 1], np.bincount(places[len(known) :], minlength=len(counts))[counts > 1]


def _chance_of_so_many(events: Array, probabilities: Array) -> float:
    from scipy import special

    return float(special.bdtrc(int(events.sum()) - 1, len(events), float(probabilities.mean())))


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


def _numeric_fingerprints(matrix: Matrix, rows: Integers) -> Array:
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
