"""Updates on a row's active classes alone, and the choice of those from all of its scores.

A row's active scores and duals are gathered into short arrays, label first, so the loss's own row
step serves unchanged. Shapes are for n rows, d features, c classes and m active entries in all.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dense_kernels import copy_row
from manyclass._data.kernels import Packed, score_row
from manyclass._data.rows import Rows
from manyclass._losses.base import Loss, call_row_step, row_step_address
from manyclass._losses.logistic import exponentiate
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
    narrowed,
    padded_copy,
    padded_zeros,
    prefetch,
    put,
    splat,
    store,
)
from manyclass._numerics.simd_math import exp_nonpositive
from manyclass._numerics.tiles import copy_run, four_dots
from manyclass._solvers.dual.row_stats import (
    CURVATURE,
    GAP,
    LABEL,
    LOSS,
    Q_II,
    SHARE,
    SLACK,
    WEIGHT,
)

_CACHED_WEIGHTS = 2**18  # Beyond so many, a dense row asks for its classes' weights ahead.


class State(NamedTuple):
    places: Integers  # (n, 2): each row's start in the others, and its number of entries.
    classes: Integers  # (m,)
    duals: Floats  # (m,)
    log_importance: Floats  # (m,) or empty. It is added to the score of a class that is a sample.


class Context(NamedTuple):
    step: tuple[int, int]
    rows: Packed
    row_stats: Floats  # (n, 8)
    feature_steps: Floats  # (d,). From here on, the last axis is padded.
    class_steps: Floats  # (c,)
    weights: Floats  # (c, d) for dense rows, else (d, c).
    features: Floats  # (2, d): a dense row, and it times the step sizes.
    scores: Floats  # (2, c)
    duals: Floats  # (1, c)


def new_context(
    loss: Loss, row_stats: Floats, class_steps: Floats, rows: Packed, steps: Floats, weights: Floats
) -> Context:
    dtype, step = weights.dtype, row_step_address(loss, weights.dtype)
    features = padded_zeros(2, weights.shape[1] * rows.is_dense, dtype)
    scratch = (padded_zeros(n_rows, len(class_steps), dtype) for n_rows in (2, 1))
    steps = padded_copy(steps[None], dtype)[0]
    return Context(step, rows, row_stats, steps, class_steps, weights, features, *scratch)


def updater(
    loss: Loss, row_stats: Floats, state: State, class_steps: Floats
) -> Callable[..., None]:
    def update_rows(rows: Packed, order: Integers, steps: Floats, weights: Floats) -> None:
        active_epoch(new_context(loss, row_stats, class_steps, rows, steps, weights), state, order)

    return update_rows


def to_class_major(working: Floats, rows: Rows, n_classes: int) -> Floats:
    """Classes x features: only so does a dense row meet a class in one run of memory."""
    return padded_copy(working[: rows.n_used_features, :n_classes].T, working.dtype)


def from_class_major(weights: Floats, working: Floats) -> None:
    n_features = min(weights.shape[1], len(working))
    working[:n_features, : len(weights)] = weights[:, :n_features].T


@helper
def open_row(context: Context, row: int) -> None:
    features = context.features
    if context.rows.is_dense:
        copy_row(context.rows, row, features, 0)
        for k in range(0, features.shape[1], lanes(features)):
            store(
                features, features.shape[1] + k, load(features, k) * load(context.feature_steps, k)
            )


@helper
def _score_dense(context: Context, classes: Integers, start: int, count: int, out: Floats) -> None:
    weights, last = context.weights, start + count - 1
    for t in range(start, last + 1, 4):
        for ahead in range(t + 4, min(t + 8, last + 1) if weights.size > _CACHED_WEIGHTS else 0):
            for k in range(0, weights.shape[1], lanes(weights)):
                prefetch(weights, item(classes, ahead) * weights.shape[1] + k)
        four = (
            item(classes, t),
            item(classes, min(t + 1, last)),
            item(classes, min(t + 2, last)),
            item(classes, min(t + 3, last)),
        )
        four_dots(context.features, 0, weights, four, out, t - start)


@helper
def _score_sparse(context: Context, row: int, j: int) -> Any:
    rows, weights, width = context.rows, context.weights, context.weights.shape[1]
    score = rows.bias * item(weights, weights.size - width + j)
    for t in range(rows.starts[row], rows.starts[row + 1]):
        score += item(rows.values, t) * item(weights, item(rows.columns, t) * width + j)
    return score


@helper
def add_to_class(features: Floats, at: int, factor: float, weights: Floats, j: int) -> None:
    """Add a multiple of ``features[at:]`` to class j of class-major weights."""
    width, factors = weights.shape[1], splat(weights, factor)
    for k in range(0, width, lanes(weights)):
        store(
            weights, j * width + k, load(weights, j * width + k) + load(features, at + k) * factors
        )


@helper
def move(context: Context, row: int, j: int, fall: float) -> None:
    """Let class j's weights follow a fall of the row's dual."""
    rows, weights = context.rows, context.weights
    factor = fall * context.row_stats[row, WEIGHT] * item(context.class_steps, j)
    if rows.is_dense:
        add_to_class(context.features, weights.shape[1], factor, weights, j)
        return
    last = weights.shape[0] - 1
    weights[last, j] += rows.bias * context.feature_steps[last] * factor
    for t in range(rows.starts[row], rows.starts[row + 1]):
        k = item(rows.columns, t)
        weights[k, j] += item(rows.values, t) * context.feature_steps[k] * factor


@helper
def step_row(context: Context, state: State, row: int) -> None:
    """The duals are those of a row whose weight is its own times its share."""
    start, count = state.places[row, 0], state.places[row, 1]
    row_stats, per_line = context.row_stats, lanes(context.scores)
    width, share = (count + per_line - 1) // per_line * per_line, row_stats[row, SHARE]
    scores, duals = narrowed(context.scores, width), narrowed(context.duals, width)
    store(duals, width - per_line, splat(duals, 0.0))
    if context.rows.is_dense:
        _score_dense(context, state.classes, start, count, scores)
    else:
        for t in range(count):
            put(scores, t, _score_sparse(context, row, item(state.classes, start + t)))
    for t in range(count if len(state.log_importance) else 0):
        put(scores, t, item(scores, t) + item(state.log_importance, start + t))
    store(
        scores,
        width - per_line,
        fill_from(load(scores, width - per_line), count - width + per_line, 0.0),
    )
    copy_run(state.duals, start, count, duals, 0)
    found = call_row_step(context.step, scores, duals, 0, 0, count, row_stats[row, Q_II] * share)
    row_stats[row, LOSS], row_stats[row, SLACK] = found[0], found[3]
    row_stats[row, GAP], row_stats[row, CURVATURE] = found[1] * share, found[2] * share
    copy_run(duals, 0, count, state.duals, start)
    for t in range(count):
        if item(scores, t) != 0:
            move(context, row, item(state.classes, start + t), item(scores, t) * share)


@kernel
def active_epoch(context: Context, state: State, order: Integers) -> None:
    """The order is random, so the memory that the next rows need is asked for ahead."""
    rows = context.rows
    for position in range(len(order)):
        if position + 2 < len(order):
            prefetch(state.places, 2 * order[position + 2])
            prefetch(rows.starts, order[position + 2])
            ahead = order[position + 1]
            prefetch(context.row_stats, ahead * context.row_stats.shape[1])
            for t in range(rows.starts[ahead], rows.starts[ahead + 1], lanes(rows.values)):
                prefetch(rows.values, t)
            start = state.places[ahead, 0]
            for t in range(start, start + state.places[ahead, 1], lanes(state.duals)):
                prefetch(state.classes, t)
                prefetch(state.duals, t)
        open_row(context, order[position])
        step_row(context, state, order[position])


@kernel
def score_chosen(rows: Packed, chosen: Integers, weights: Floats, out: Floats) -> None:
    for i in range(len(chosen)):
        score_row(rows, chosen[i], weights, out, i * out.shape[1])


@kernel
def scatter(state: State, chosen: Integers, first: int, out: Floats) -> None:
    """Write the rows' duals into ``out``, which is for some classes from ``first`` on."""
    for i in range(len(chosen)):
        start = state.places[chosen[i], 0]
        for t in range(start, start + state.places[chosen[i], 1]):
            if 0 <= state.classes[t] - first < out.shape[1]:
                out[i, state.classes[t] - first] = state.duals[t]


@kernel
def complete(state: State, chosen: Integers, n_classes: int, block: Floats, shifts: Floats) -> None:
    """Turn scores into the true softmax, plus how far each sure dual is from the active softmax.

    Without that difference, the bound would be poor until the weights were very precise.
    """
    width = block.shape[1]
    for i in range(len(chosen)):
        start, count = state.places[chosen[i], 0], state.places[chosen[i], 1]
        top, total = -np.inf, 0.0
        for t in range(count):
            shifts[t] = block[i, state.classes[start + t]] + state.log_importance[start + t]
            top = max(top, shifts[t])
        for t in range(count):
            shifts[t] = math.exp(shifts[t] - top)
            total += shifts[t]
        _, own, competitors = exponentiate(block, i * width, 0, n_classes)
        for j in range(i * width, (i + 1) * width, lanes(block)):
            store(block, j, load(block, j) * (1.0 / (own + competitors)))
        for t in range(1, count):  # The label's entry follows from the others.
            if state.log_importance[start + t] == 0:
                block[i, state.classes[start + t]] += state.duals[start + t] - shifts[t] / total


class Rule(NamedTuple):
    n_classes: int
    depth: float
    fewest: int  # These two count competitors.
    limit: int
    noise: Floats  # Exponential draws, if the rule samples; else empty.
    seed: int
    least_kept: float  # Times e^-depth: without sampling, a larger dual stays active.


@helper
def _prioritise(scores: Floats, i: int, label: int, rule: Rule, place: int) -> tuple[float, float]:
    """Turn scores into priorities, of which the label has none. Return the depth's origin and top.

    A log-probability plus an exponential draw passes a level with the chance that sampling needs.
    """
    at, width, step = i * scores.shape[1], scores.shape[1], lanes(scores)
    origin, scores[i, label] = 1.0 * scores[i, label], -np.inf
    tops = splat(scores, -np.inf)
    for j in range(0, width, step):
        store(scores, at + j, fill_from(load(scores, at + j), rule.n_classes - j, -np.inf))
        tops = maximum(tops, load(scores, at + j))
    if len(rule.noise):
        top, sums = max(1.0 * lane_max(tops), origin), splat(scores, 0.0)
        for j in range(0, width, step):
            sums += exp_nonpositive(load(scores, at + j) - top)
            store(scores, at + j, load(scores, at + j) + load(rule.noise, place + j))
            tops = maximum(tops, load(scores, at + j))
        origin = top + math.log(lane_sum(sums) + math.exp(origin - top))
    return origin, 1.0 * lane_max(tops)


@helper
def _count_above(scores: Floats, at: int, level: float) -> float:
    counts = splat(scores, 0.0)
    for j in range(0, scores.shape[1], lanes(scores)):
        counts += exceeds(load(scores, at + j), level)
    return 1.0 * lane_sum(counts)


@helper
def _levels(
    scores: Floats, at: int, rule: Rule, origin: float, top: float, most: int
) -> tuple[float, float, int]:
    """Competitors above the first level are active, then up to a count above the second."""
    low = high = origin - rule.depth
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
    scores: Floats, i: int, level: float, first: int, new: State, filled: int, end: int
) -> int:
    """Append the classes above ``level``, with their priorities in place of their log importances.

    Starting at ``first`` spreads ties over all classes.
    """
    width, per_line = scores.shape[1], lanes(scores)
    for offset in range(0, width, per_line):
        j = first + offset - (width if first + offset >= width else 0)
        if any_lane(exceeds(load(scores, i * width + j), level)):
            for k in range(j, j + per_line):
                if filled < end and scores[i, k] > level:
                    new.classes[filled], new.log_importance[filled] = k, scores[i, k]
                    scores[i, k] = -np.inf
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
    """Write the rows' new active classes from ``filled`` on, step them, and return the new end.

    The first row may write up to ``end``, and each later one ``reserved`` further. ``scores`` is
    (batch, c), and is used up. ``held`` is (c,), and all zero before and after.
    """
    width, is_sampling = scores.shape[1], len(rule.noise) > 0
    least_kept = np.inf if is_sampling else rule.least_kept * math.exp(-rule.depth)
    for i in range(len(batch)):
        row, start = batch[i], filled
        label = int(context.row_stats[row, LABEL])
        stop = start + 1 + min(rule.limit, end + i * reserved - start - 1)
        place = (row * 7919 + rule.seed * 104729) % max(len(rule.noise) - width, 1)
        origin, top = _prioritise(scores, i, label, rule, place)
        high, low, wanted = _levels(scores, i * width, rule, origin, top, stop - start - 1)
        before = range(old.places[row, 0], old.places[row, 0] + old.places[row, 1])
        new.classes[start], filled = label, start + 1
        for t in before:
            j = old.classes[t]
            held[j] = old.duals[t]
            if held[j] > least_kept and filled < stop:
                new.classes[filled], scores[i, j] = j, -np.inf
                filled += 1
        first = row * 7919 % (width // lanes(scores)) * lanes(scores)
        kept = filled
        filled = _collect(scores, i, high, first, new, filled, stop)
        sampled = filled if is_sampling else kept
        if filled <= start + (rule.fewest if is_sampling else wanted):
            filled = _collect(scores, i, low, first, new, filled, start + wanted + 1)
        for t in range(start, filled):
            is_drawn = t >= kept and t < sampled
            score = new.log_importance[t] - rule.noise[place + new.classes[t]] if is_drawn else high
            new.log_importance[t] = max(high - score, 0.0)
            new.duals[t], held[new.classes[t]] = held[new.classes[t]], 0
        new.places[row, 0], new.places[row, 1] = start, filled - start

        open_row(context, row)
        returned = 0.0  # A competitor that leaves hands its dual back to the label.
        for t in before:
            j = old.classes[t]
            if held[j] != 0:
                move(context, row, j, held[j])
                returned, held[j] = returned + held[j], 0
        move(context, row, label, -returned)
        new.duals[start] += returned
        step_row(context, new, row)
    return filled
