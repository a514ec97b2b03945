"""Choosing a row's active classes from all of its scores."""

import math
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    any_lane,
    exceeds,
    fill_from,
    lane_max,
    lane_sum,
    lanes,
    load,
    maximum,
    splat,
    store,
)
from manyclass._numerics.simd_math import exp_nonpositive
from manyclass._solvers.dual.active_kernels import Context, State, move, open_row, step_row
from manyclass._solvers.dual.row_stats import LABEL

_LEAST_KEPT = (
    1e-3  # Times e^-depth: under a margin loss, a competitor with a larger dual stays active.
)


class Rule(NamedTuple):
    n_classes: int
    depth: float
    fewest: int  # These two count competitors.
    limit: int
    noise: Floats  # Exponential draws, if the rule samples; else empty.
    seed: int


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

    The first row may write up to ``end``, and each later one ``reserved`` further. ``held`` is all
    zero, before and after.
    """
    width, is_sampling = scores.shape[1], len(rule.noise) > 0
    least_kept = np.inf if is_sampling else _LEAST_KEPT * math.exp(-rule.depth)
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
