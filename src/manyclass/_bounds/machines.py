"""Corollaries 11 to 18 of Lei et al.: the general results, at the constants that it prints."""

import math
from dataclasses import replace

from manyclass._bounds.ball import Ball, wrong_ball
from manyclass._bounds.covering import norm_covering_gap
from manyclass._bounds.gaussian import block_gaussian_gap, schatten_gaussian_gap
from manyclass._bounds.losses import AnyLoss, Loss, LossConstants
from manyclass._bounds.result import GAP, Bound, refused
from manyclass._bounds.sample import Sample
from manyclass._core import checks

_EUCLIDEAN = {
    "crammer_singer": 11,
    "logistic": 12,
    "weston_watkins": 13,
    "lee_lin_wahba": 14,
    "scatter": 15,
    "top_k": 16,
}
_PARTS = {"gaussian": ("a", "Gaussian, as printed"), "covering": ("b", "covering, as printed")}


def machine_gap(
    sample: Sample,
    loss: AnyLoss,
    ball: Ball,
    approach: str = "gaussian",
    *,
    corollary: int | None = None,
) -> Bound:
    """Lei et al., Corollaries 11 to 18: part (a) for "gaussian", and (b) for "covering".

    The loss and the ball say which. In the block norm with p = 2, 11 to 16 are Crammer-Singer,
    logistic, Weston-Watkins, Lee-Lin-Wahba, scatter and top-k. The first two losses also have 17
    in any block norm, and 18 in any Schatten norm. Where two apply, ``corollary`` picks one.
    """
    checks.one_of("approach", approach, _PARTS)
    part, name = _PARTS[approach]
    heading = Bound(name, f"Lei et al., Cor. {corollary or '11-18'}({part})", GAP)
    if not isinstance(loss, Loss) or loss.name not in _EUCLIDEAN:
        return refused(heading, "it is stated for the paper's own losses.")
    if reason := wrong_ball(ball, sample):
        return refused(heading, reason)
    numbers = [_EUCLIDEAN[loss.name]] if (ball.norm, ball.p) == ("block", 2) else []
    if loss.name in ("crammer_singer", "logistic"):
        numbers.append(17 if ball.norm == "block" else 18)
    if not numbers:
        return refused(heading, "for this loss it is stated for the block norm with p = 2 only.")
    if (number := corollary or numbers[0]) not in numbers:
        return refused(heading, f"this loss and this ball come under Corollary {numbers[0]}.")

    constants = _printed_constants(loss, sample, ball)
    if approach == "covering":
        general = norm_covering_gap(sample, constants, ball)
    elif number == 18:
        general = schatten_gaussian_gap(sample, constants, ball, printed=True)
    else:
        general = block_gaussian_gap(sample, constants, ball, exponent=2 if number < 17 else None)
    return replace(general, name=name, source=f"Lei et al., Cor. {number}({part})")


def _printed_constants(loss: Loss, sample: Sample, ball: Ball) -> LossConstants:
    """Examples 1 to 6. They are valid, but loose."""
    c = sample.n_classes
    first, second, largest = {
        "crammer_singer": (2, 0, 2),
        "logistic": (2, 0, 2),
        "weston_watkins": (math.sqrt(c), c, 2 * c),
        "lee_lin_wahba": (math.sqrt(c), 0, c),
        "scatter": (0, 1, 1),
        "top_k": (1 / math.sqrt(loss.k), 1, 2),
    }[loss.name]
    unit = replace(loss, base="hinge").constants(sample, ball)
    slope = loss.constants(sample, ball).l_inf / unit.l_inf
    return LossConstants(pair=(slope * first, slope * second), l_inf=slope * largest)
