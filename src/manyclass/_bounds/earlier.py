"""The two earlier results that both papers improve on."""

import math

from manyclass._bounds.ball import NEEDS_RATIO, Ball, frobenius_ratio, lacks_ratio, longest_class
from manyclass._bounds.losses import AnyLoss
from manyclass._bounds.result import GAP, Bound, found, refused
from manyclass._bounds.sample import Sample
from manyclass._numerics.lp import conjugate_exponent


def vector_contraction_gap(sample: Sample, loss: AnyLoss, ball: Ball) -> Bound:
    """Maurer's vector contraction (eq. 3 of Lei et al.), with the loss's Euclidean constant L.

    For a block norm it is 2 L r sqrt(2 T) c^(1/s) sqrt(max(1, s - 1)) / n at the best s <= p*.
    Any other ball is put inside a Frobenius ball.
    """
    heading = Bound("vector contraction", "Maurer", GAP)
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    c, s, ratio = sample.n_classes, 2.0, frobenius_ratio(ball, sample)
    if ball.norm == "block":
        log = math.log(c)
        best = 2.0 if log <= 2 else log + math.sqrt(log * (log - 2))
        s, ratio = min(conjugate_exponent(ball.p), best), 1.0
    expected = ratio * c ** (1 / s) * math.sqrt(max(1, s - 1) * sample.sum_of_squares)
    size = 2 * math.sqrt(2) * loss.constants(sample, ball).l2 * ball.radius * expected
    return found(heading, {"all scores": size / sample.n_rows}, exponent=s)


def quadratic_gap(sample: Sample, loss: AnyLoss, ball: Ball) -> Bound:
    """Koltchinskii and Panchenko (eq. 1 of Lei et al.), used once for each label.

    It is 2 c^2 L r sqrt(T) / n, for a loss that is an L-Lipschitz function of the margin.
    """
    heading = Bound("quadratic", "Koltchinskii-Panchenko", GAP)
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    if (slope := loss.constants(sample, ball).margin_slope) is None:
        return refused(heading, "the loss is no function of the margin over the best rival.")
    one_class = longest_class(ball) * math.sqrt(sample.sum_of_squares) / sample.n_rows
    return found(heading, {"all scores": 2 * sample.n_classes**2 * slope * one_class})
