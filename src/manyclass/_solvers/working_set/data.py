"""Weighted rows, each with a set of labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._data.rows import Rows
from manyclass._numerics.jit import read_only
from manyclass._solvers.working_set.chunks import starts_of

_SAMPLE, _FEW = 4096, 128  # Rows.


class LabelLists(NamedTuple):
    """Each row's labels, as CSR arrays. They ascend within a row."""

    starts: Integers
    classes: Integers


@dataclass(frozen=True)
class LabelSetData:
    """A row of weight zero takes no part in a fit. A row may have no label."""

    rows: Any  # Rows, or SplitRows. All else is in this process's memory.
    labels: Matrix  # Rows x classes, from :func:`label_sets`.
    row_weights: Floats  # float64, not negative.
    label_weights: Floats  # float64 and positive: the cost of missing each class.
    n_threads: int = 1

    @property
    def n_classes(self) -> int:
        return int(self.labels.shape[1])

    @property
    def weights_shape(self) -> tuple[int, int]:
        return self.rows.n_features, self.n_classes

    @property
    def total_weight(self) -> float:
        return float(self.row_weights.sum())

    def split(self, is_held_out: Array) -> tuple["LabelSetData", "LabelSetData"]:
        """The same rows with some at weight zero, and a copy of those alone."""
        held = np.flatnonzero(is_held_out)
        rest = replace(self, row_weights=np.where(is_held_out, 0.0, self.row_weights))
        return rest, self.part(held, self.rows.subset(held))

    @cached_property
    def first_labels(self) -> Integers:
        """Of each row, or the number of classes if it has none."""
        starts, classes = self.label_lists
        return np.where(np.diff(starts) > 0, np.append(classes, 0)[starts[:-1]], self.n_classes)

    def part(self, which: slice | Integers, rows: Any = None) -> "LabelSetData":
        """Some rows' labels and weights, beside other ``rows``."""
        labels, row_weights = self.labels[which], self.row_weights[which]
        return replace(self, rows=rows, labels=labels, row_weights=row_weights)

    @cached_property
    def sample(self) -> tuple[Integers, "LabelSetData"]:
        """The numbers of a few rows in use, and those rows in memory."""
        used = np.flatnonzero(self.row_weights)
        which = used[:: 1 + len(used) // _FEW]
        return which, self.part(which, Rows(self.rows.matrix[which], intercept=self.rows.bias))

    @cached_property
    def longest_row(self) -> int:
        return int(np.diff(self.rows.packed.starts).max(initial=0))

    @cached_property
    def typical_values(self) -> Floats:
        """About the mean size of each sparse feature where it occurs, and then 1."""
        used, width = np.flatnonzero(self.row_weights), self.rows.n_features - 1
        sample = self.rows.matrix[used[:: 1 + len(used) // _SAMPLE]]
        sizes = np.abs(sample.data, dtype=np.float64)
        totals = np.bincount(sample.indices, sizes, width) + (sizes.sum() / (len(sizes) + 1) or 1)
        return np.append(totals / (np.bincount(sample.indices, minlength=width) + 1), 1.0)

    @cached_property
    def label_lists(self) -> LabelLists:
        return LabelLists(
            read_only(np.ascontiguousarray(self.labels.indptr, np.int64)),
            read_only(np.ascontiguousarray(self.labels.indices, np.int32)),
        )


def indicator(counts: Integers, classes: Integers, n_classes: int) -> Matrix:
    """Rows x classes in CSR, from the rows' lists of classes laid end to end."""
    parts = np.ones(len(classes), np.bool_), classes, starts_of(counts)
    return sparse.csr_matrix(parts, shape=(len(counts), n_classes))


def label_sets(labels: Integers | Matrix, n_classes: int) -> Matrix:
    """A canonical CSR indicator, from each row's class or from any indicator matrix."""
    if labels.ndim == 1:
        sets = indicator(np.ones(len(labels), np.int64), labels, n_classes)
    else:
        sets = sparse.csr_matrix(labels != 0, shape=(labels.shape[0], n_classes))
    sets.check_format()
    sets.sum_duplicates()
    return sets
