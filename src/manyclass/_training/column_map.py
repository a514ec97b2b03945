"""Fewer rows of weights than features: the sparse first factor S behind ``max_features``.

A feature has at most one entry in S, and the columns of S are orthonormal. So the weights S W have
the class lengths and the singular values of W, and a fit of W on the rows X S has their objective.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils import murmurhash3_32

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.base import Data, Shard, total
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows

_OWN_SHARE = 0.75  # Of the rows of weights, when some must be shared.
_BLOCK_ENTRIES = 2**20


def column_map(data: Data, max_features: int) -> Matrix:
    """S, of features by at most ``max_features``, in the rows' precision. Labels play no part."""
    uses = total(data, _column_uses)
    used = np.flatnonzero(uses) if uses.any() else np.zeros(1, np.intp)
    places, signs = np.arange(len(used)), np.ones(len(used))
    if len(used) > max_features:
        n_own = int(_OWN_SHARE * max_features)
        by_use = np.lexsort((-data.squared_column_norms[used], -uses[used]))
        own, shared = np.sort(by_use[:n_own]), by_use[n_own:]
        # A hash of its number gives a column the same row and sign in the next fit.
        hashes = murmurhash3_32(used[shared].astype(np.int32), positive=True).astype(np.int64)
        buckets = np.unique((hashes >> 1) % (max_features - n_own), return_inverse=True)[1]
        places[own], places[shared] = np.arange(n_own), n_own + buckets
        signs[shared] = 1 - 2 * (hashes & 1)
    sizes = np.bincount(places)
    values = (signs * _unit_entries(sizes, data.layout.dtype)[places]).astype(data.layout.dtype)
    return sparse.csr_matrix((values, (used, places)), (len(uses), len(sizes)))


def mapped_rows(matrix: Matrix, columns: Matrix) -> Matrix:
    """``matrix @ columns``, in the precision and the storage that the solvers were promised."""
    result = matrix.astype(columns.dtype, copy=False) @ columns
    return result.sorted_indices() if sparse.issparse(result) else np.ascontiguousarray(result)


def mapped_shard(columns: Matrix, shard: Shard) -> Dataset:
    rows = shard.data.rows
    mapped = Rows(mapped_rows(rows.matrix, columns), intercept=bool(rows.bias))
    return replace(shard.data, rows=mapped)


def _unit_entries(sizes: Integers, dtype: np.dtype[np.floating]) -> Floats:
    """Rounded down, so that the norm of W never understates that of S W."""
    exact = 1 / np.sqrt(sizes)
    rounded = exact.astype(dtype)
    return np.where(rounded > exact, np.nextafter(rounded, dtype.type(0)), rounded)


def _column_uses(shard: Shard) -> Floats:
    """For each column, the summed weight of the rows in which it is not zero."""
    data = shard.data
    matrix, uses = data.rows.matrix, np.zeros(data.rows.n_features - 1)
    n_entries = max(_BLOCK_ENTRIES, len(uses))
    size = max(1, n_entries * data.rows.n_rows // max(data.rows.n_entries, 1))
    for start in range(0, data.rows.n_rows, size):
        span = slice(start, start + size)
        uses += (matrix[span] != 0).T @ data.row_weights[span]
    return uses
