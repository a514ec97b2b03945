"""The multinomial logistic loss, ln sum_j exp(t_j - t_y).

Its duals are p - e_y for a probability vector p, and their offset is the entropy of p. The label's
entry is always computed as minus the sum of the others, which stays precise when p_y is near 1.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach, RowStep
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    fill_from,
    fill_lane,
    item,
    lane_max,
    lane_sum,
    lanes,
    load,
    maximum,
    splat,
    store,
)
from manyclass._numerics.simd_math import exp_nonpositive, x_log_x


@dataclass(frozen=True)
class Logistic:
    is_smooth = has_probabilities = True
    sums_to_zero = False

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        leads, excesses = np.empty(len(scores)), np.empty(len(scores))
        _gradients(scores, labels, n_classes, leads, excesses)
        return leads + np.log1p(excesses)

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        entropies = np.empty(len(duals))
        _entropies(duals, labels, n_classes, entropies)
        return entropies

    def shrink_gains(self, duals: Floats, labels: Integers) -> Floats:
        # Each competitor's -s p ln(s p) is s (-p ln p) - p s ln s, and the label's term is concave.
        return -duals.ravel().take(np.arange(0, duals.size, duals.shape[1]) + labels)

    def curvatures(self, gradients: Floats, labels: Integers) -> Floats:
        size = np.abs(gradients)
        size -= np.square(size)
        return np.maximum(size, 0, out=size)

    def masses(self, duals: Floats, labels: Integers) -> Floats:
        return 2 * self.shrink_gains(duals, labels)

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        return Lipschitz(l2=math.sqrt(2), pair=(1.0, 1.0), l_inf=2.0)

    def supremum(self, n_classes: int, reach: Reach) -> float:
        return float(np.logaddexp(0, math.log(n_classes - 1) + reach.difference))

    @property
    def row_step(self) -> RowStep:
        return RowStep(_row_step)


@helper
def _top(scores: Floats, at: int, n_classes: int) -> Any:
    tops = splat(scores, -np.inf)
    for j in range(0, scores.shape[1], lanes(scores)):
        tops = maximum(tops, fill_from(load(scores, at + j), n_classes - j, -np.inf))
    return lane_max(tops)


@helper
def exponentiate(scores: Floats, at: int, label: int, n_classes: int) -> tuple[Any, Any, Any]:
    """Turn one row into exp(t - max t). Return max t - t_y, the label's term, the others' sum."""
    width, step = scores.shape[1], lanes(scores)
    own_score = item(scores, at + label)
    top, competitors = _top(scores, at, n_classes), splat(scores, 0.0)
    for j in range(0, width, step):
        terms = exp_nonpositive(fill_from(load(scores, at + j), n_classes - j, -np.inf) - top)
        store(scores, at + j, terms)
        competitors += fill_lane(terms, label - j, 0.0)
    return top - own_score, item(scores, at + label), lane_sum(competitors)


@kernel
def _gradients(
    scores: Floats, labels: Integers, n_classes: int, leads: Floats, excesses: Floats
) -> None:
    """The loss is lead + ln(1 + excess), a form that keeps its digits when it is tiny."""
    width, step = scores.shape[1], lanes(scores)
    # Each stage goes over a few rows: within one short row, each would wait for the one before.
    size = max(1, 64 * step // width)
    for first in range(0, len(scores), size):
        rows = range(first, min(first + size, len(scores)))
        for row in rows:
            at = row * width
            top = _top(scores, at, n_classes)
            leads[row] = top - item(scores, at + labels[row])
            for j in range(0, width, step):
                store(scores, at + j, fill_from(load(scores, at + j) - top, n_classes - j, -np.inf))
        for j in range(rows.start * width, rows.stop * width, step):
            store(scores, j, exp_nonpositive(load(scores, j)))
        for row in rows:
            at, label, sums = row * width, labels[row], splat(scores, 0.0)
            for j in range(0, width, step):
                sums += fill_lane(load(scores, at + j), label - j, 0.0)
            own, competitors = item(scores, at + label), lane_sum(sums)
            excesses[row] = competitors + (own - 1.0)
            scale = 1.0 / (own + competitors)
            for j in range(0, width, step):
                store(
                    scores, at + j, fill_lane(load(scores, at + j), label - j, -competitors) * scale
                )


@kernel
def _entropies(duals: Floats, labels: Integers, n_classes: int, out: Floats) -> None:
    width, step = duals.shape[1], lanes(duals)
    for row in range(len(duals)):
        at, label = row * width, labels[row]
        sums = splat(duals, 0.0)
        for j in range(0, width, step):
            p = fill_lane(maximum(load(duals, at + j), 0.0), label - j, 0.0)
            p = fill_from(p, n_classes - j, 0.0)
            store(duals, at + j, p)
            sums += p
        mass = lane_sum(sums)
        scale = 1.0 / mass if mass > 1.0 else 1.0
        mass = 1.0 if mass > 1.0 else mass
        sums = splat(duals, 0.0)
        for j in range(0, width, step):
            p = load(duals, at + j) * scale
            sums += x_log_x(p)
            store(duals, at + j, fill_lane(p, label - j, -mass))
        own = (1.0 - mass) * math.log1p(-mass) if mass < 1.0 else 0.0
        out[row] = -lane_sum(sums) - own


@kernel
def _row_step(
    scores: Floats,
    duals: Floats,
    row: int,
    label: int,
    n_classes: int,
    q_ii: float,
    _option: int,
) -> tuple[float, float, float, float]:
    """Move the row's probabilities from a towards s, the softmax of the scores.

    The exact maximiser solves ln(p_j / (r s_j)) = q_ii * (a_j - p_j), where r makes p sum
    to 1. Taking the logarithm's slope at max(a_j, r s_j) gives a closed form that stops short of
    it: p_j = a_j + w_j (r s_j - a_j), with w_j = 1 / (1 + q_ii * max(a_j, r s_j)).
    Near the optimum this is Newton's step, and it needs no logarithm.
    """
    width, step = scores.shape[1], lanes(scores)
    at = row * width
    lead, own, competitors = exponentiate(scores, 0, label, n_classes)
    held = 1.0 + item(duals, at + label)
    held = held if held > 0.0 else 0.0
    softmax_scale = 1.0 / (own + competitors)
    guess = ratio = softmax_scale
    for _ in range(4):
        guess = ratio
        given = wanted = splat(scores, 0.0)
        for j in range(0, width, step):
            a, terms = fill_lane(load(duals, at + j), label - j, held), load(scores, j)
            w = 1.0 / (1.0 + maximum(a, terms * guess) * q_ii)
            given += w * a
            wanted += w * terms
        ratio = lane_sum(given) / lane_sum(wanted)
        if 0.5 * guess < ratio < 1.5 * guess:
            break
    moved = kept = distance = splat(scores, 0.0)
    for j in range(0, width, step):
        a, terms = fill_lane(load(duals, at + j), label - j, held), load(scores, j)
        s = terms * softmax_scale
        distance += (s - a) * ((s - a) / (s + a + 1e-30))  # In this order, no denormal arises.
        change = (a - terms * ratio) / (1.0 + maximum(a, terms * guess) * q_ii)
        p = fill_lane(a - change, label - j, 0.0)
        # What was really stored, so that the weights follow the duals through rounding.
        change = fill_lane(a - p, label - j, 0.0)
        store(duals, at + j, p)
        store(scores, j, change)
        moved += change
        kept += p
    mass = lane_sum(kept)
    duals[row, label] = -mass
    scores[0, label] = -lane_sum(moved)
    spread = mass if mass < 0.5 else 0.5
    loss = lead + math.log1p(competitors + (own - 1.0))
    return loss, 1.0 * lane_sum(distance), spread * (1.0 - spread), 0.0
