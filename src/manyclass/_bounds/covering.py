"""Gaps by covering numbers, which use the loss's Lipschitz constant L in the largest score."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyclass._bounds.ball import (
    NEEDS_RATIO,
    Ball,
    frobenius_ratio,
    lacks_ratio,
    longest_class,
    wrong_ball,
)
from manyclass._bounds.losses import AnyLoss
from manyclass._bounds.result import DERIVED, GAP, Bound, found, refused
from manyclass._bounds.sample import Sample
from manyclass._core import checks
from manyclass._core.errors import InputError

_UNCONFIRMED = (
    "Lemma 22(a) of Lei et al. holds for the ordinary fat-shattering dimension. That is "
    "unconfirmed; the result is proven only at the upper end of Propositions 7 and 8."
)
_MOST_LINKS = 60


class Bracket(NamedTuple):
    lower: float
    upper: float


def worst_case_complexity(sample: Sample, ball: Ball) -> Bracket:
    """Lei et al., Propositions 7 (block) and 8 (Schatten): both sides of the worst-case complexity.

    That is the Rademacher complexity of the scores, on the worst n c of the sample's pairs of a
    row and a class. Beyond p = 2 it starts to grow: the phase change of Remark 2. For a norm of
    your own the lower side is 0, and the upper one is infinite without a ``frobenius_ratio``.
    """
    size = ball.radius * sample.longest_row / math.sqrt(sample.n_rows * sample.n_classes)
    upper = size and size * frobenius_ratio(ball, sample)
    lower = upper if ball.norm == "block" else size if ball.norm == "schatten" else 0.0
    return Bracket(lower / math.sqrt(2), upper)


def covering_number_bound(
    sample: Sample, loss: AnyLoss, ball: Ball, epsilon: float, *, complexity: float | None = None
) -> Bound:
    """Lei et al., Theorem 23: ln N(epsilon) <= 16 n c (L R / epsilon)^2 ln(2 e B n c L / epsilon).

    B is the largest score, and R the worst-case ``complexity``: by default its upper bound.
    """
    heading = Bound("covering number", "Lei et al., Thm 23", "log covering number")
    epsilon = checks.positive("epsilon", epsilon)
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    heading, notes, worst, largest = _ingredients(heading, sample, ball, complexity)
    slope, points = loss.constants(sample, ball).l_inf, sample.n_rows * sample.n_classes
    if epsilon <= 4 * slope * worst:
        return refused(heading, f"epsilon must be above 4 L R = {4 * slope * worst:.6g}.")
    logarithm = math.log(max(1.0, 2 * math.e * largest * points * slope / epsilon))
    size = 16 * points * (slope * worst / epsilon) ** 2 * logarithm
    return found(heading, {"entropy": size}, notes, worst_case_complexity=worst)


def rademacher_complexity_bound(
    sample: Sample, loss: AnyLoss, ball: Ball, *, complexity: float | None = None
) -> Bound:
    """Lei et al., Theorem 5: the loss's Rademacher complexity is at most 16 sqrt(ln 2) Q.

    Q = L sqrt(c) R (1 + log2(B n sqrt(c) / R)^(3/2)), with B and R as in Theorem 23.
    """
    heading = Bound("covering", "Lei et al., Thm 5", "Rademacher complexity")
    return _entropy_sum(heading, 16 * math.sqrt(math.log(2)), sample, loss, ball, complexity)


def covering_gap(
    sample: Sample, loss: AnyLoss, ball: Ball, *, complexity: float | None = None
) -> Bound:
    """Lei et al., Theorem 6: 27 Q, with Q as in Theorem 5."""
    heading = Bound("covering", "Lei et al., Thm 6", GAP)
    return _entropy_sum(heading, 27, sample, loss, ball, complexity)


def norm_covering_gap(sample: Sample, loss: AnyLoss, ball: Ball) -> Bound:
    """Lei et al., Corollaries 9 (block) and 10 (Schatten). With X the longest row, it is

    27 L mu r X (1 + log2(sqrt(2) n^(3/2) c)^(3/2)) / sqrt(n), where mu is 1 up to p = 2 and then
    c^(1/2 - 1/p); for a Schatten norm, with the lesser of c and the number of features.
    """
    number = 10 if ball.norm == "schatten" else 9
    heading = Bound("norm covering", f"Lei et al., Cor. {number}", GAP)
    if reason := wrong_ball(ball, sample):
        return refused(heading, reason)
    n = sample.n_rows
    logarithms = 1 + (0.5 + 1.5 * math.log2(n) + math.log2(sample.n_classes)) ** 1.5
    size = 27 * _span(sample, loss, ball) * logarithms / math.sqrt(n)
    return found(heading, {"entropy": size}, logarithms=logarithms)


def chaining_gap(sample: Sample, loss: AnyLoss, ball: Ball) -> Bound:
    """Dudley's sum, term by term, over a cover built by perceptron steps.

    It needs nothing of Lemma 22 of Lei et al., and is always below their Corollaries 9 and 10.
    """
    heading = Bound("chaining", DERIVED, GAP)
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    widths = 0.5 ** np.arange(_MOST_LINKS + 1)
    entropies = (widths**-2 - 1) * math.log(2 * sample.n_rows * sample.n_classes + 1)
    links = 3 * widths[1:] * np.sqrt(2 * (entropies[1:] + entropies[:-1]) / float(sample.n_rows))
    chains = np.concatenate([[0], links.cumsum()])
    best, scale = int((widths + chains).argmin()), 2 * _span(sample, loss, ball)
    terms = {"entropy": scale * chains[best], "remainder": scale * widths[best]}
    return found(heading, terms, links=best)


def _span(sample: Sample, loss: AnyLoss, ball: Ball) -> float:
    frobenius = frobenius_ratio(ball, sample) * ball.radius
    return loss.constants(sample, ball).l_inf * frobenius * sample.longest_row


def _ingredients(
    heading: Bound, sample: Sample, ball: Ball, complexity: float | None
) -> tuple[Bound, list[str], float, float]:
    """The heading, its assumptions, the worst-case complexity, and the largest score."""
    largest = longest_class(ball) * sample.longest_row
    if complexity is None:
        return heading, [], worst_case_complexity(sample, ball).upper, largest
    complexity = checks.number("complexity", complexity)
    return replace(heading, is_proven=False), [_UNCONFIRMED], complexity, largest


def _entropy_sum(
    heading: Bound,
    factor: float,
    sample: Sample,
    loss: AnyLoss,
    ball: Ball,
    complexity: float | None,
) -> Bound:
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    heading, notes, worst, largest = _ingredients(heading, sample, ball, complexity)
    root = math.sqrt(sample.n_classes)
    room = largest / worst * sample.n_rows * root if worst else 1.0
    if room < 1:
        raise InputError(f"complexity cannot exceed the largest score, {largest:.6g}.")
    scale = factor * loss.constants(sample, ball).l_inf * root * worst
    terms = {"entropy": scale * math.log2(room) ** 1.5, "remainder": scale}
    return found(heading, terms, notes, worst_case_complexity=worst)
