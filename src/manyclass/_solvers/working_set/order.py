"""An order of the rows that follows from their content, so that a fit ignores the given one."""

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item
from manyclass._solvers.working_set.data import LabelLists, LabelSetData
from manyclass._solvers.working_set.split_rows import SplitRows


def canonical_order(data: LabelSetData) -> Integers:
    """By first label, so that a class's rows share what the cache holds.

    Then come a hash of the labels and the filled columns, a projection of the values, and the
    weight. None depends on the rows' storage or unit, so those do not change which rows tune.
    """
    rows = data.rows
    found = rows.each_block(_keys) if isinstance(rows, SplitRows) else [_keys(rows)]
    hashes, projections = map(np.concatenate, zip(*found, strict=True))
    _add_labels(data.label_lists, hashes)
    n_bits = np.uint64(data.n_classes.bit_length())
    hashes = data.first_labels.astype(np.uint64) << (64 - n_bits) | hashes >> n_bits
    return np.lexsort((data.row_weights, projections, hashes))


def _keys(rows: Rows) -> tuple[Array, Floats]:
    keys = np.empty(rows.n_rows, np.uint64), np.empty(rows.n_rows)
    _fill_keys(rows.packed, *keys)
    return keys


@helper
def _mixed(key: np.uint64) -> np.uint64:
    key = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ key >> np.uint64(29)


@kernel
def _fill_keys(rows: Packed, hashes: Array, projections: Floats) -> None:
    for row in range(len(hashes)):
        start, total, projection = rows.starts[row], np.uint64(0), 0.0
        for t in range(start, rows.starts[row + 1]):
            feature = np.uint64(1 + (t - start if rows.is_dense else item(rows.columns, t)))
            key, value = _mixed(_mixed(feature)), item(rows.values, t)
            total += key * np.uint64(value != 0)
            projection += np.float64(np.int64(key)) * value
        hashes[row], projections[row] = total, projection


@kernel
def _add_labels(labels: LabelLists, hashes: Array) -> None:
    for row, key in enumerate(hashes):
        for label in labels.classes[labels.starts[row] : labels.starts[row + 1]]:
            key = _mixed(key) + np.uint64(label)
        hashes[row] = _mixed(key)
