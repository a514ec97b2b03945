"""Row steps on the live classes alone, and the choice of those classes.

A row's live scores and duals are gathered into short arrays, label first, so the loss's own row
step serves unchanged.
"""

from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.kernels import Packed, score_row
from manyclass._losses.base import call_row_step
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    any_lane,
    exceeds,
    fill_from,
    item,
    lane_max,
    lane_sum,
    lanes,
    load,
    maximum,
    prefetch,
    splat,
    store,
)
from manyclass._solvers.dual.sweep import CURVATURE, GAP, LABEL, LOSS, SLACK, STIFFNESS, WEIGHT

_AHEAD = 4  # Classes whose weights are asked for before they are needed.


class State(NamedTuple):
    places: Integers  # Each row's start in the other two, and its number of entries.
    classes: Integers
    duals: Floats


class Context(NamedTuple):
    step: tuple[int, int]
    rows: Packed
    notes: Floats
    feature_gains: Floats
    class_gains: Floats
    weights: Floats  # Padded; classes x features for dense rows, else features x classes.
    features: Floats  # For a dense row: itself, and itself times the gains.
    scratch: Floats


class Rule(NamedTuple):
    n_classes: int
    is_from_top: bool
    depth: float
    least_kept: float  # A rival with a larger dual stays live.
    fewest: int  # These two count rivals.
    limit: int


@helper
def _open_row(context: Context, row: int) -> None:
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
def _move(context: Context, row: int, j: int, fall: float) -> None:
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
def _step_row(context: Context, state: State, row: int) -> None:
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
        scores[0, t] = _score(context, row, item(state.classes, start + t))
        duals[0, t] = item(state.duals, start + t)
    found = call_row_step(context.step, scores, duals, 0, 0, count, notes[row, STIFFNESS])
    notes[row, LOSS], notes[row, GAP], notes[row, CURVATURE], notes[row, SLACK] = found
    for t in range(count):
        state.duals[start + t] = duals[0, t]
        if scores[0, t] != 0:
            _move(context, row, item(state.classes, start + t), scores[0, t])


@kernel
def sweep_live(context: Context, state: State, order: Integers) -> None:
    for row in order:
        _open_row(context, row)
        _step_row(context, state, row)


@helper
def _count_above(scores: Floats, at: int, level: float) -> float:
    counts = splat(scores, 0.0)
    for j in range(0, scores.shape[1], lanes(scores)):
        counts += exceeds(load(scores, at + j), level)
    return 1.0 * lane_sum(counts)


@helper
def _levels(scores: Floats, i: int, rule: Rule, own: float, most: int) -> tuple[float, float, int]:
    """Rivals above the first level are live, and then those above the second, up to a count."""
    at = i * scores.shape[1]
    tops = splat(scores, -np.inf)
    for j in range(0, scores.shape[1], lanes(scores)):
        store(scores, at + j, fill_from(load(scores, at + j), rule.n_classes - j, -np.inf))
        tops = maximum(tops, load(scores, at + j))
    top = 1.0 * lane_max(tops)
    low = high = (max(top, own) if rule.is_from_top else own) - rule.depth
    count = _count_above(scores, at, low)
    if rule.fewest <= count <= most:
        return high, low, int(count)
    wanted, reach = most if count > most else rule.fewest, 1.0
    high = top if count > most else high
    while _count_above(scores, at, low) < wanted and reach < 1e30:
        low, reach = min(low, top) - reach, 4 * reach
    for _ in range(12):
        middle = 0.5 * (low + high)
        count = _count_above(scores, at, middle)
        low, high = (middle, high) if count >= wanted else (low, middle)
        if 0.8 * wanted <= count < wanted:
            break
    return high, low, wanted


@helper
def _collect(
    scores: Floats, i: int, level: float, first: int, classes: Integers, filled: int, end: int
) -> int:
    """Append the classes above ``level``. Starting at ``first`` spreads ties over all classes."""
    width, per_line = scores.shape[1], lanes(scores)
    for offset in range(0, width, per_line):
        j = first + offset - (width if first + offset >= width else 0)
        if any_lane(exceeds(load(scores, i * width + j), level)):
            for lane in range(j, j + per_line):
                if filled < end and scores[i, lane] > level:
                    classes[filled], scores[i, lane] = lane, -np.inf
                    filled += 1
    return filled


@kernel
def choose_and_step(
    context: Context,
    rule: Rule,
    old: State,
    new: State,
    batch: Integers,
    scores: Floats,
    held: Floats,
    filled: int,
    end: int,
    reserved: int,
) -> int:
    """Write the rows' new live classes from ``filled`` on, step them, and return the new end.

    The first row may write up to ``end``, and each later one ``reserved`` further. ``held`` is all
    zero, before and after.
    """
    for i in range(len(batch)):
        row, start = batch[i], filled
        label = int(context.notes[row, LABEL])
        stop = start + 1 + min(rule.limit, end + i * reserved - start - 1)
        own, scores[i, label] = 1.0 * scores[i, label], -np.inf
        high, low, wanted = _levels(scores, i, rule, own, stop - start - 1)
        before = range(old.places[row, 0], old.places[row, 0] + old.places[row, 1])
        new.classes[start], filled = label, start + 1
        for t in before:
            j = old.classes[t]
            held[j] = old.duals[t]
            if held[j] > rule.least_kept and filled < stop:
                new.classes[filled], scores[i, j] = j, -np.inf
                filled += 1
        first = row * 7919 % (scores.shape[1] // lanes(scores)) * lanes(scores)
        filled = _collect(scores, i, high, first, new.classes, filled, stop)
        if filled <= start + wanted:
            filled = _collect(scores, i, low, first, new.classes, filled, start + wanted + 1)
        for t in range(start, filled):
            new.duals[t], held[new.classes[t]] = held[new.classes[t]], 0
        new.places[row, 0], new.places[row, 1] = start, filled - start

        _open_row(context, row)
        returned = 0.0  # A rival that leaves hands its dual back to the label.
        for t in before:
            j = old.classes[t]
            if held[j] != 0:
                _move(context, row, j, held[j])
                returned, held[j] = returned + held[j], 0
        _move(context, row, label, -returned)
        new.duals[start] += returned
        _step_row(context, new, row)
    return filled


@kernel
def score_chosen(rows: Packed, chosen: Integers, weights: Floats, out: Floats) -> None:
    for i in range(len(chosen)):
        score_row(rows, chosen[i], weights, out, i * out.shape[1])


@kernel
def scatter(state: State, chosen: Integers, out: Floats) -> None:
    """Write the rows' duals into ``out``, which is zero."""
    for i in range(len(chosen)):
        start = state.places[chosen[i], 0]
        for t in range(start, start + state.places[chosen[i], 1]):
            out[i, state.classes[t]] = state.duals[t]


@kernel
def mark(state: State, chosen: Integers, out: Floats) -> None:
    """Write 1 for each live class."""
    for i in range(len(chosen)):
        start = state.places[chosen[i], 0]
        for t in range(start, start + state.places[chosen[i], 1]):
            out[i, state.classes[t]] = 1
