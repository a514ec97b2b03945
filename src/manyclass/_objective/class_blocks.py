"""The duals' lower bound under a block norm, without their whole gradient in memory.

The dual norm needs only each class's length, so the gradient is summed for a few classes at a time.
The loss makes duals feasible a whole row at a time, though. So a first pass does that, and keeps
what it changed: each label's entry, and which rows had another entry moved, as few do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Shard
from manyclass._data.dataset import Dataset
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._numerics.threads import even_spans, map_parts
from manyclass._objective.gap import Minorant
from manyclass._objective.passes import Stored, sum_over
from manyclass._objective.problem import Problem

_UNIT = 32  # Classes that the kernel adds at once.
_MOST_BLOCKS = 4  # Each reads the rows again.


def suits_class_blocks(problem: Problem) -> bool:
    """Dense rows outweigh their gradient, shards would be read again, and a sum couples classes."""
    data = problem.data
    is_wide = isinstance(data, Dataset) and not data.rows.is_dense and data.n_classes > 2 * _UNIT
    return is_wide and isinstance(problem.norm, BlockNorm) and not problem.loss.sums_to_zero


def bound_by_class_blocks(
    problem: Problem, stored: Stored, receive: Callable[[Floats, int], None] | None
) -> float:
    """``receive`` is lent each block of the gradient, with the number of its first class."""
    data, loss, n_classes = problem.data, problem.loss, problem.data.n_classes
    assert isinstance(data, Dataset)
    duals, n_rows = stored.open(Shard(data, 0, stored.store)), data.rows.n_rows
    own, is_moved, lengths = np.empty(n_rows), np.empty(n_rows, bool), np.empty((1, n_classes))

    def watch(span: Any, feasible: Floats) -> None:
        at = np.arange(len(feasible)), data.labels[span]
        differs = feasible[:, :n_classes] != duals[span, :n_classes]
        own[span], differs[at] = feasible[at], False
        is_moved[span] = differs.any(axis=1)

    def feasible_duals(span: slice, first: int, stop: int, out: Floats) -> None:
        labels = data.labels[span]
        out[:, : stop - first], out[:, stop - first :] = duals[span, first:stop], 0
        rows = np.flatnonzero((first <= labels) & (labels < stop))
        out[rows, labels[rows] - first] = own[span][rows]
        if len(rows := np.flatnonzero(is_moved[span])):
            whole = padded_copy(duals[span.start + rows, :n_classes], np.float64)
            loss.offsets(whole, labels[rows], n_classes)
            out[rows, : stop - first] = whole[:, first:stop]

    def add_up(part: slice) -> None:
        gradient = padded_zeros(data.rows.n_features, width, np.float64)
        buffer = padded_zeros(data.block_rows, width, np.float64)
        for first in firsts[part]:
            stop = min(first + width, n_classes)
            if first != firsts[part][0]:
                gradient[:] = 0
            for span in data.blocks(0, n_rows):
                feasible_duals(span, first, stop, block := buffer[: span.stop - span.start])
                data.rows.add_transpose(span, data.row_weights[span], block, gradient, n_threads)
            lengths[0, first:stop] = class_lengths(gradient[:, : stop - first])
            if receive:
                receive(gradient[:, : stop - first], first)

    sums = sum_over(data, loss, None, stored, with_gradient=False, watch=watch)
    width = -(-n_classes // (_MOST_BLOCKS * _UNIT)) * _UNIT
    firsts = range(0, n_classes, width)
    n_parts = min(data.n_readers, (len(firsts) + 1) // 2)
    n_threads = data.n_threads // n_parts
    map_parts(add_up, even_spans(len(firsts), n_parts))
    # The lengths, as one row, have the dual norm of the gradient.
    return problem.lower_bound(Minorant(sums.total, lengths, sums.shrink_gain, sums.leverage))
