"""One sweep of the dual solver: step each row's duals in turn, and let the weights follow.

When a row's duals fall by ``change``, weight (k, j) gains
``row weight * feature gain[k] * class gain[j] * x[k] * change[j]``.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dataset import Dataset
from manyclass._data.kernels import Packed, add_row, add_row_vector, score_row
from manyclass._data.rows import BLAS_CLASSES
from manyclass._losses.base import Loss, call_row_step, row_step_address
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import any_lane, item, lanes, load, padded_zeros, prefetch, store

_BATCH = 48  # Rows per BLAS product: the correction within a batch grows with its square.
_CACHED_WEIGHTS = 2**17  # Weights beyond this count do not stay in the core's own cache.


# The columns of the notes that a sweep keeps on each row; one cache line holds all of them.
LABEL, WEIGHT, STIFFNESS, LOSS, GAP, CURVATURE, SLACK = range(7)


def new_notes(data: Dataset) -> Floats:
    """A row's step reads the first three columns, and writes its estimates to the others."""
    notes = padded_zeros(data.rows.n_rows, SLACK + 1, np.float64)
    notes[:, LABEL] = data.labels
    notes[:, WEIGHT] = data.row_weights
    return notes


def sweep(
    data: Dataset,
    loss: Loss,
    order: Integers,
    notes: Floats,
    gains: tuple[Floats, Floats],
    duals: Floats,
    weights: Floats,
) -> None:
    """Visit the rows in ``order``; ``duals`` and ``weights`` are padded, and change in place."""
    step = row_step_address(loss, duals.dtype)
    scratch = padded_zeros(2, data.n_classes, weights.dtype)
    if not (data.rows.is_dense and data.n_classes >= BLAS_CLASSES):
        rows = data.rows.packed
        _sweep_rows(step, rows, order, data.n_classes, notes, gains, duals, weights, scratch)
        return

    # Dense rows with many classes: score a batch at once, then correct each row's scores for the
    # steps before it. The result is that of single rows, at the speed of matrix products.
    multiply = blas.get_blas_funcs("gemm", (weights,))
    buffer = padded_zeros(_BATCH, data.n_classes, weights.dtype)
    movers = np.empty(_BATCH, np.int64)
    for start in range(0, len(order), _BATCH):
        batch = order[start : start + _BATCH]
        features = data.rows.take(batch, weights.dtype.type)
        scaled = features * gains[0]
        scores = np.matmul(features, weights, out=buffer[: len(batch)])
        gram = features @ scaled.T
        count = _sweep_batch(
            step, batch, data.n_classes, notes, gains[1], gram, duals, scores, scratch, movers
        )
        if count:
            changes, moved = scores[:count].T, scaled[movers[:count]].T
            multiply(1.0, changes, moved, beta=1.0, c=weights.T, trans_b=True, overwrite_c=True)


@helper
def _step_row(
    step: tuple[int, int], row: int, n_classes: int, notes: Floats, duals: Floats, scratch: Floats
) -> Any:
    """Step one row whose scores are in ``scratch``, and return its weight."""
    label, stiffness = int(notes[row, LABEL]), notes[row, STIFFNESS]
    estimates = call_row_step(step, scratch, duals, row, label, n_classes, stiffness)
    notes[row, LOSS], notes[row, GAP], notes[row, CURVATURE], notes[row, SLACK] = estimates
    return notes[row, WEIGHT]


@kernel
def _sweep_rows(
    step: tuple[int, int],
    rows: Packed,
    order: Integers,
    n_classes: int,
    notes: Floats,
    gains: tuple[Floats, Floats],
    duals: Floats,
    weights: Floats,
    scratch: Floats,
) -> None:
    """The order is random, so the memory that the next rows need is asked for ahead."""
    width, per_line = weights.shape[1], lanes(weights)
    reach = min(width, 4 * per_line)
    scattered = weights.size > _CACHED_WEIGHTS and not rows.is_dense
    for position in range(len(order)):
        if position + 3 < len(order):
            prefetch(rows.starts, order[position + 3])
            ahead = order[position + 2]
            prefetch(notes, ahead * notes.shape[1])
            for t in range(rows.starts[ahead], rows.starts[ahead + 1], lanes(rows.values)):
                prefetch(rows.values, t)
                prefetch(rows.columns, 0 if rows.is_dense else t)
            for j in range(0, min(width, 16 * per_line), per_line):
                prefetch(duals, ahead * width + j)
            if scattered:
                ahead = order[position + 1]
                for t in range(rows.starts[ahead], rows.starts[ahead + 1]):
                    for j in range(0, reach, per_line):
                        prefetch(weights, item(rows.columns, t) * width + j)
        row = order[position]
        score_row(rows, row, weights, scratch, 0)
        weight = _step_row(step, row, n_classes, notes, duals, scratch)
        n_changed = 0
        for j in range(0, width, per_line):
            change = load(scratch, j) * load(gains[1], j)
            store(scratch, j, change)
            n_changed += any_lane(change)
        if 3 * n_changed * per_line > width:
            add_row(rows, row, gains[0], weight, scratch, 0, weights)
        elif n_changed:  # A hinge moves few classes, or none.
            for j in range(0, width, per_line):
                if any_lane(load(scratch, j)):
                    add_row_vector(rows, row, gains[0], load(scratch, j) * weight, j, weights)


@kernel
def _sweep_batch(
    step: tuple[int, int],
    batch: Integers,
    n_classes: int,
    notes: Floats,
    class_gains: Floats,
    gram: Floats,
    duals: Floats,
    scores: Floats,
    scratch: Floats,
    movers: Integers,
) -> int:
    """Return how many rows moved. Their places go to ``movers``, their changes to ``scores``."""
    width, per_line = scores.shape[1], lanes(scores)
    count = 0
    for i in range(len(batch)):
        row = batch[i]
        for j in range(0, width, per_line):
            prefetch(duals, row * width + j)
            corrected = load(scores, i * width + j)
            for earlier in range(count):
                overlap = item(gram, i * len(batch) + item(movers, earlier))
                corrected += overlap * load(scores, earlier * width + j)
            store(scratch, j, corrected)
        weight = _step_row(step, row, n_classes, notes, duals, scratch)
        has_moved = False
        for j in range(0, width, per_line):
            store(scores, count * width + j, load(scratch, j) * load(class_gains, j) * weight)
            has_moved |= any_lane(load(scratch, j))
        movers[count] = i
        count += has_moved
    return count
