"""An order of the rows that follows from their content, so that a fit ignores the given one."""

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item
from manyclass._solvers.working_set.data import LabelLists, LabelSetData
from manyclass._solvers.working_set.split_rows import SplitRows


def canonical_order(data: LabelSetData) -> Integers:
    """By first label, so that a class's rows share what the cache holds, and then by a hash."""
    rows = data.rows
    is_split = isinstance(rows, SplitRows)
    keys = np.concatenate(list(rows.each_block(_hashes))) if is_split else _hashes(rows)
    _add_labels(data.label_lists, data.row_weights.astype(np.float64).view(np.uint64), keys)
    n_bits = np.uint64(data.n_classes.bit_length())
    return np.argsort(data.first_labels.astype(np.uint64) << (64 - n_bits) | keys >> n_bits)


def _hashes(rows: Rows) -> Array:
    values, keys = rows.packed.values, np.empty(rows.n_rows, np.uint64)
    _hash_rows(rows.packed, values.view(f"u{values.itemsize}"), keys)
    return keys


@helper
def _mixed(key: np.uint64) -> np.uint64:
    key = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ key >> np.uint64(29)


@kernel
def _hash_rows(rows: Packed, bits: Array, out: Array) -> None:
    for row in range(len(out)):
        start, key = rows.starts[row], np.uint64(0)
        for t in range(start, rows.starts[row + 1]):
            feature = np.uint64(1 + (t - start if rows.is_dense else item(rows.columns, t)))
            key += _mixed(_mixed(feature) + np.uint64(item(bits, t)))
        out[row] = key


@kernel
def _add_labels(labels: LabelLists, weights: Array, keys: Array) -> None:
    for row in range(len(keys)):
        key = _mixed(keys[row]) + weights[row]
        for label in labels.classes[labels.starts[row] : labels.starts[row + 1]]:
            key = _mixed(key) + np.uint64(label)
        keys[row] = _mixed(_mixed(key))
