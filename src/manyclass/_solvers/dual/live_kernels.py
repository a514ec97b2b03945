"""Row steps on the live classes alone.

A row's live scores and duals are gathered into short arrays, label first, so the loss's own row
step serves unchanged.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.kernels import Packed, score_row
from manyclass._losses.base import call_row_step
from manyclass._losses.logistic import exponentiate
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    item,
    lane_sum,
    lanes,
    load,
    prefetch,
    splat,
    store,
)
from manyclass._solvers.dual.sweep import CURVATURE, GAP, LOSS, SLACK, STIFFNESS, WEIGHT

_AHEAD = 4  # Classes whose weights are asked for before they are needed.


class State(NamedTuple):
    places: Integers  # Each row's start in the others, and its number of entries.
    classes: Integers
    duals: Floats
    lifts: Floats  # Added to the scores. It is above zero for a class that stands for others.


class Context(NamedTuple):
    step: tuple[int, int]
    rows: Packed
    notes: Floats
    feature_gains: Floats
    class_gains: Floats
    weights: Floats  # Padded; classes x features for dense rows, else features x classes.
    features: Floats  # For a dense row: itself, and itself times the gains.
    scratch: Floats


@helper
def open_row(context: Context, row: int) -> None:
    rows, features = context.rows, context.features
    if rows.is_dense:
        last, start = len(context.feature_gains) - 1, rows.starts[row]
        for k in range(last):
            features[0, k] = item(rows.values, start + k)
        features[0, last] = rows.bias
        for k in range(last + 1):
            features[1, k] = features[0, k] * context.feature_gains[k]


@helper
def _score(context: Context, row: int, j: int) -> Any:
    rows, weights, width = context.rows, context.weights, context.weights.shape[1]
    if rows.is_dense:
        sums = splat(weights, 0.0)
        for k in range(0, width, lanes(weights)):
            sums += load(context.features, k) * load(weights, j * width + k)
        return 1.0 * lane_sum(sums)
    score = rows.bias * item(weights, weights.size - width + j)
    for t in range(rows.starts[row], rows.starts[row + 1]):
        score += item(rows.values, t) * item(weights, item(rows.columns, t) * width + j)
    return score


@helper
def move(context: Context, row: int, j: int, fall: float) -> None:
    """Let class j's weights follow a fall of the row's dual."""
    rows, weights, width = context.rows, context.weights, context.weights.shape[1]
    factor = fall * context.notes[row, WEIGHT] * context.class_gains[j]
    if rows.is_dense:
        for k in range(0, width, lanes(weights)):
            at = j * width + k
            store(weights, at, load(weights, at) + load(context.features, width + k) * factor)
        return
    last = weights.shape[0] - 1
    weights[last, j] += rows.bias * context.feature_gains[last] * factor
    for t in range(rows.starts[row], rows.starts[row + 1]):
        k = item(rows.columns, t)
        weights[k, j] += item(rows.values, t) * context.feature_gains[k] * factor


@helper
def step_row(context: Context, state: State, row: int) -> None:
    start, count = state.places[row, 0], state.places[row, 1]
    notes, weights, per_line = context.notes, context.weights, lanes(context.scratch)
    width = (count + per_line - 1) // per_line * per_line
    scores = context.scratch[: 2 * width].reshape(2, width)
    duals = context.scratch[2 * width : 3 * width].reshape(1, width)
    store(duals, width - per_line, splat(duals, 0.0))
    store(scores, width - per_line, splat(scores, 0.0))
    for t in range(count):
        if context.rows.is_dense and t + _AHEAD < count:
            for k in range(0, weights.shape[1], per_line):
                prefetch(weights, item(state.classes, start + t + _AHEAD) * weights.shape[1] + k)
        score = _score(context, row, item(state.classes, start + t))
        scores[0, t] = score + item(state.lifts, start + t)
        duals[0, t] = item(state.duals, start + t)
    found = call_row_step(context.step, scores, duals, 0, 0, count, notes[row, STIFFNESS])
    notes[row, LOSS], notes[row, GAP], notes[row, CURVATURE], notes[row, SLACK] = found
    for t in range(count):
        state.duals[start + t] = duals[0, t]
        if scores[0, t] != 0:
            move(context, row, item(state.classes, start + t), scores[0, t])


@kernel
def sweep_live(context: Context, state: State, order: Integers) -> None:
    for row in order:
        open_row(context, row)
        step_row(context, state, row)


@kernel
def score_chosen(rows: Packed, chosen: Integers, weights: Floats, out: Floats) -> None:
    for i in range(len(chosen)):
        score_row(rows, chosen[i], weights, out, i * out.shape[1])


@kernel
def scatter(state: State, chosen: Integers, out: Floats) -> None:
    """Write the rows' duals into their places in ``out``."""
    for i in range(len(chosen)):
        start = state.places[chosen[i], 0]
        for t in range(start, start + state.places[chosen[i], 1]):
            out[i, state.classes[t]] = state.duals[t]


@kernel
def complete(state: State, chosen: Integers, n_classes: int, block: Floats, shifts: Floats) -> None:
    """Turn scores into the true softmax, plus how far each sure dual is from the live softmax.

    Without that difference, the bound would be poor until the weights were very precise.
    """
    width = block.shape[1]
    for i in range(len(chosen)):
        start, count = state.places[chosen[i], 0], state.places[chosen[i], 1]
        top, total = -np.inf, 0.0
        for t in range(count):
            shifts[t] = block[i, state.classes[start + t]] + state.lifts[start + t]
            top = max(top, shifts[t])
        for t in range(count):
            shifts[t] = math.exp(shifts[t] - top)
            total += shifts[t]
        _, own, rivals = exponentiate(block, i * width, 0, n_classes)
        for j in range(i * width, (i + 1) * width, lanes(block)):
            store(block, j, load(block, j) * (1.0 / (own + rivals)))
        for t in range(1, count):  # The label's entry follows from the others.
            if state.lifts[start + t] == 0:
                block[i, state.classes[start + t]] += state.duals[start + t] - shifts[t] / total
