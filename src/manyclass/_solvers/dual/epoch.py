"""One epoch of the dual solver: step each row's duals in turn, and let the weights follow.

When a row's duals fall by ``change``, weight (k, j) gains
``row weight * feature step[k] * class step[j] * x[k] * change[j]``. For n rows, d features and c
padded classes, ``duals`` is (n, c), ``weights`` (d, c), ``steps`` (d,) and ``class_steps`` (c,).
"""

from typing import Any, NamedTuple

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dense_kernels import copy_row
from manyclass._data.kernels import Packed, add_row, add_row_vector, ask_for_weights, score_row
from manyclass._losses.base import Loss, call_row_step, row_step_address
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    any_lane,
    item,
    lanes,
    load,
    padded_copy,
    padded_zeros,
    prefetch,
    store,
)
from manyclass._numerics.tiles import four_dots, multiply
from manyclass._solvers.dual.few_classes import ROWS, update_and_score
from manyclass._solvers.dual.row_stats import CURVATURE, GAP, LABEL, LOSS, Q_II, SLACK, WEIGHT

_FEW_CLASSES, _FEATURES_PER_CLASS = 24, 12  # Where vectors had better run along the features.
_FEATURES_AT_ONCE = 16  # Of a batch's update. The next batch's rows are fetched in between.


class _Stepper(NamedTuple):
    step: tuple[int, int]
    n_classes: int
    row_stats: Floats
    duals: Floats
    class_steps: Floats
    scratch: Floats


class _Batch(NamedTuple):
    features: Floats
    moved: Floats  # The features times their step sizes, of the rows whose duals have moved.
    scores: Floats  # The changes of those rows take the place of their scores.
    overlaps: Floats


def run_epoch(
    loss: Loss,
    n_classes: int,
    row_stats: Floats,
    duals: Floats,
    class_steps: Floats,
    rows: Packed,
    order: Integers,
    steps: Floats,
    weights: Floats,
) -> None:
    """Update the rows in ``order``; ``duals`` and ``weights`` are padded, and change in place."""
    dtype = weights.dtype
    scratch = padded_zeros(2, n_classes, dtype)
    step = row_step_address(loss, dtype)
    stepper = _Stepper(step, n_classes, row_stats, duals, class_steps, scratch)
    if not rows.is_dense:
        _sparse_epoch(stepper, rows, order, steps, weights)
        return
    n_used, padded_steps = len(steps) - (not rows.bias), padded_copy(steps[None], dtype)
    has_few = n_classes <= _FEW_CLASSES and n_used >= _FEATURES_PER_CLASS * n_classes
    # Larger batches pass over the weights less often, but their overlaps grow with their square.
    size = ROWS if has_few else 8 if n_classes <= 32 else 16 if weights.size <= 2**17 else 32
    features, moved = (padded_zeros(size, n_used, dtype) for _ in range(2))
    scores, overlaps = padded_zeros(size, n_classes, dtype), padded_zeros(1, size, dtype)
    batch = _Batch(features, moved, scores, overlaps)
    if not has_few:
        _dense_epoch(stepper, rows, order, padded_steps, weights, batch)
        return
    class_major = padded_zeros(n_classes + n_classes % 2, n_used, dtype)
    class_major[:n_classes, :n_used] = weights[:n_used, :n_classes].T
    _class_major_epoch(stepper, rows, order, padded_steps, class_major, batch)
    weights[:n_used, :n_classes] = class_major[:n_classes, :n_used].T


@helper
def _step_row(stepper: _Stepper, row: int) -> Any:
    """Step one row whose scores are in the scratch, and return its weight."""
    stats = stepper.row_stats
    label, q_ii = int(stats[row, LABEL]), stats[row, Q_II]
    estimates = call_row_step(
        stepper.step, stepper.scratch, stepper.duals, row, label, stepper.n_classes, q_ii
    )
    stats[row, LOSS], stats[row, GAP], stats[row, CURVATURE], stats[row, SLACK] = estimates
    return stats[row, WEIGHT]


@helper
def _ask_for_state(stepper: _Stepper, row: int) -> None:
    width, per_line = stepper.duals.shape[1], lanes(stepper.duals)
    prefetch(stepper.row_stats, row * stepper.row_stats.shape[1])
    for j in range(0, min(width, 32 * per_line), per_line):
        prefetch(stepper.duals, row * width + j)


@kernel
def _sparse_epoch(
    stepper: _Stepper, rows: Packed, order: Integers, steps: Floats, weights: Floats
) -> None:
    """The order is random, so the memory that the next rows need is asked for ahead."""
    width, per_line, scratch = weights.shape[1], lanes(weights), stepper.scratch
    for position in range(len(order)):
        row, after = order[position], order[min(position + 1, len(order) - 1)]
        ahead = order[min(position + 2, len(order) - 1)]
        prefetch(rows.starts, order[min(position + 3, len(order) - 1)])
        entries = range(rows.starts[ahead], rows.starts[ahead + 1], lanes(rows.values))
        _ask_for_state(stepper, ahead)
        for t in entries:
            prefetch(rows.columns, t)
        score_row(rows, row, weights, scratch, 0)
        for t in entries:
            prefetch(rows.values, t)
        ask_for_weights(rows, after, weights)
        weight = _step_row(stepper, row)
        n_changed = 0
        for j in range(0, width, per_line):
            change = load(scratch, j) * load(stepper.class_steps, j)
            store(scratch, j, change)
            n_changed += any_lane(change)
        if 3 * n_changed * per_line > width:
            add_row(rows, row, after, steps, weight, scratch, 0, (0, width), weights)
        elif n_changed:  # A hinge moves few classes, or none.
            for j in range(0, width, per_line):
                if any_lane(load(scratch, j)):
                    add_row_vector(rows, row, steps, load(scratch, j) * weight, j, weights)


@kernel
def _dense_epoch(
    stepper: _Stepper,
    rows: Packed,
    order: Integers,
    steps: Floats,
    weights: Floats,
    batch: _Batch,
) -> None:
    """Score a batch of dense rows at once, and correct each row's scores for the steps before it.

    The result is that of single rows, at the speed of matrix products.
    """
    features, moved, scores, _ = batch
    (size, stride), width = features.shape, weights.shape[1]
    depth = rows.starts[1] + (rows.bias != 0)
    for start in range(0, len(order), size):
        chosen, coming = order[start : start + size], order[start + size : start + 2 * size]
        _open_batch(stepper, rows, chosen, features)
        multiply((features, 0, stride, 1), (len(chosen), depth, width), weights, scores, 0, False)
        count = _step_batch(stepper, chosen, steps, batch)
        for k in range(0, depth, _FEATURES_AT_ONCE):
            for row in coming:
                for t in range(k, k + _FEATURES_AT_ONCE, lanes(rows.values)):
                    prefetch(rows.values, row * rows.starts[1] + t)
            if count:
                sizes = (min(_FEATURES_AT_ONCE, depth - k), count, width)
                multiply((moved, k, 1, stride), sizes, scores, weights, k, True)


@kernel
def _class_major_epoch(
    stepper: _Stepper,
    rows: Packed,
    order: Integers,
    steps: Floats,
    class_major: Floats,
    batch: _Batch,
) -> None:
    """The same for few classes. A batch's update waits for the next, and the last one is empty."""
    count, n_given, last = 0, rows.starts[1], len(order) - 1
    for start in range(0, len(order) + ROWS if len(order) else 0, ROWS):
        chosen = order[start : start + ROWS]
        _open_batch(stepper, rows, chosen, batch.features)
        starts = (
            item(order, min(start + 4, last)) * n_given,
            item(order, min(start + 5, last)) * n_given,
            item(order, min(start + 6, last)) * n_given,
            item(order, min(start + 7, last)) * n_given,
        )
        coming = (rows.values, starts)
        for j in range(0, len(class_major), 2):
            update_and_score(
                class_major, j, batch.moved, count, batch.features, batch.scores, coming
            )
        count = _step_batch(stepper, chosen, steps, batch)


@helper
def _open_batch(stepper: _Stepper, rows: Packed, chosen: Integers, features: Floats) -> None:
    for i in range(len(chosen)):
        copy_row(rows, chosen[i], features, i)
        _ask_for_state(stepper, chosen[i])


@helper
def _step_batch(stepper: _Stepper, chosen: Integers, steps: Floats, batch: _Batch) -> int:
    """Step the scored rows in turn, and return how many have moved."""
    features, moved, stride, count = batch.features, batch.moved, batch.moved.shape[1], 0
    for i in range(len(chosen)):
        if _step_in_batch(stepper, chosen[i], batch, i, count):
            for k in range(0, stride, lanes(moved)):
                store(moved, count * stride + k, load(features, i * stride + k) * load(steps, k))
            count += 1
    return count


@helper
def _step_in_batch(stepper: _Stepper, row: int, batch: _Batch, i: int, count: int) -> bool:
    """Step the batch's row i, after ``count`` rows have moved. True if it moves too."""
    features, moved, scores, overlaps = batch
    width, per_line, scratch = scores.shape[1], lanes(scores), stepper.scratch
    for e in range(0, count, 4):
        four_dots(features, i * features.shape[1], moved, (e, e + 1, e + 2, e + 3), overlaps, e)
    for j in range(0, width, per_line):
        corrected = load(scores, i * width + j)
        for earlier in range(count):
            corrected += item(overlaps, earlier) * load(scores, earlier * width + j)
        store(scratch, j, corrected)
    weight, has_moved = _step_row(stepper, row), False
    for j in range(0, width, per_line):
        store(scores, count * width + j, load(scratch, j) * load(stepper.class_steps, j) * weight)
        has_moved |= any_lane(load(scratch, j))
    return has_moved
