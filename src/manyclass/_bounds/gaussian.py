"""Gaps by Gaussian complexities. They rest on two expectations over standard normals g:

G1 = E |(sum_i g_ij x_i)_j|_*, for all scores, and G2 = E |(sum_{i in class j} g_i x_i)_j|_*, for
the label's own. The norm is the dual of the ball's. In the code, s is the paper's q*.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from scipy import optimize

from manyclass._bounds.ball import (
    NEEDS_RATIO,
    Ball,
    family,
    frobenius_ratio,
    lacks_ratio,
    wrong_ball,
)
from manyclass._bounds.losses import AnyLoss
from manyclass._bounds.result import DERIVED, GAP, Bound, found, refused
from manyclass._bounds.sample import ESTIMATED_SPECTRUM, Sample, singular_norm
from manyclass._core import checks
from manyclass._core.errors import InputError
from manyclass._numerics.lp import conjugate_exponent


@dataclass(frozen=True)
class GaussianAverages:
    """The two expected dual norms in eq. 14 of Lei et al., on ``n_rows`` rows.

    ``all_scores`` has noise on the score of every class, and ``own_score`` only on the label's.
    :func:`manyclass.complexity.gaussian_averages` draws them. Without ``draws`` they are taken as
    exact. With it they are means of that many draws, and a bound that uses them adds a term that
    fails with chance ``delta``.
    """

    all_scores: float
    own_score: float
    n_rows: int
    draws: int | None = None
    delta: float = 0.005

    def __post_init__(self) -> None:
        checks.number("all_scores", self.all_scores)
        checks.number("own_score", self.own_score)
        checks.whole("n_rows", self.n_rows)
        checks.share("delta", self.delta)
        if self.draws is not None:
            checks.whole("draws", self.draws)


def gaussian_complexity_bound(
    sample: Sample, loss: AnyLoss, ball: Ball, averages: GaussianAverages | None = None
) -> Bound:
    """Lei et al., Lemma 1: the loss's Gaussian complexity is at most sqrt(2) r (L1 G1 + L2 G2) / n.

    Here r is the radius. Without ``averages``, closed forms bound G1 and G2 from above.
    """
    heading = Bound("structural lemma", "Lei et al., Lemma 1", "Gaussian complexity")
    return _structural(heading, math.sqrt(2), sample, loss, ball, averages)


def gaussian_gap(
    sample: Sample, loss: AnyLoss, ball: Ball, averages: GaussianAverages | None = None
) -> Bound:
    """Lei et al., Theorem 2, for any norm: 2 sqrt(pi) r (L1 G1 + L2 G2) / n.

    Without ``averages``, closed forms bound G1 and G2 from above. With drawn ones, a concentration
    term makes their mean a bound, and the result's ``delta`` is its chance of failure.
    """
    name = "Monte-Carlo Gaussian" if averages and averages.draws else "Gaussian"
    heading = Bound(name, "Lei et al., Thm 2", GAP)
    return _structural(heading, 2 * math.sqrt(math.pi), sample, loss, ball, averages)


def block_gaussian_gap(
    sample: Sample, loss: AnyLoss, ball: Ball, *, exponent: float | None = None
) -> Bound:
    """Lei et al., Corollary 3, for block norms. With T the rows' sum of squares, it is

    2 r sqrt(pi T) / n * min over 1 <= s <= p* of sqrt(s) (L1 c^(1/s) + L2 max(c^(1/s - 1/2), 1)).
    ``exponent`` fixes s.
    """
    heading = Bound("block Gaussian", "Lei et al., Cor. 3", GAP)
    if reason := wrong_ball(ball, sample, "block"):
        return refused(heading, reason)
    (first, second), c = loss.constants(sample, ball).pair, sample.n_classes

    def parts(s: float) -> tuple[float, float]:
        root = math.sqrt(s)
        return root * first * c ** (1 / s), root * second * max(c ** (1 / s - 0.5), 1)

    highest = conjugate_exponent(ball.p)
    if exponent is None:
        exponent = _best_exponent(parts, 1, min(highest, max(2, 2 * math.log(c))))
    elif checks.number("exponent", exponent, 1) > highest:
        raise InputError(f"exponent must be at most p / (p - 1) = {highest:g}, not {exponent!r}.")
    scale = 2 * ball.radius * math.sqrt(math.pi * sample.sum_of_squares) / sample.n_rows
    return found(heading, _terms(scale, *parts(exponent)), exponent=exponent)


def schatten_gaussian_gap(
    sample: Sample, loss: AnyLoss, ball: Ball, *, printed: bool = False
) -> Bound:
    """Lei et al., Corollary 4, for Schatten norms, with its infimum over the exponent.

    For p <= 2 the paper prints the sum of two terms, and its eq. 52 proves their maximum. That is
    the default, which has no jump at p = 2; ``printed=True`` gives the sum.
    """
    heading = Bound("Schatten Gaussian", f"Lei et al., {'Cor. 4' if printed else 'eq. 52'}", GAP)
    if reason := wrong_ball(ball, sample, "schatten"):
        return refused(heading, reason)
    (first, second), c = loss.constants(sample, ball).pair, sample.n_classes
    root = math.sqrt(sample.sum_of_squares)

    def parts(s: float) -> tuple[float, float]:
        sides = c ** (1 / s) * root, math.sqrt(c) * singular_norm(sample, s)
        size = sum(sides) if printed and ball.p <= 2 else max(sides)
        return math.sqrt(s) * first * size, math.sqrt(s) * second * root

    # Both sides fall no faster than sqrt(s) rises once s is twice the logarithm of their rank.
    rank = sample.sum_of_squares / sample.top_eigenvalue if sample.top_eigenvalue else 1
    rank = rank if sample.eigenvalues is None else len(sample.eigenvalues)
    highest = min(conjugate_exponent(ball.p), 2 * math.log(max(c, rank)))
    s = _best_exponent(parts, 2, max(2, highest))
    scale = 2**0.75 * math.pi / math.sqrt(math.e) * ball.radius / sample.n_rows
    terms = _terms(scale * frobenius_ratio(ball, sample), *parts(s))
    return found(heading, terms, [ESTIMATED_SPECTRUM] * (sample.eigenvalues is None), exponent=s)


def tight_gaussian_gap(sample: Sample, loss: AnyLoss, ball: Ball) -> Bound:
    """Theorem 2 of Lei et al. with the best split in its Lemma 1, for any loss:

    sqrt(2 pi) r ((L1 G1)^(2/3) + (L2 G2)^(2/3))^(3/2) / n, with closed forms for G1 and G2.
    """
    heading = Bound("tight Gaussian", DERIVED, GAP)
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    (first, second), sizes = loss.constants(sample, ball).pair, _closed_forms(sample, ball)
    powers = (first * sizes.all_scores) ** (2 / 3), (second * sizes.own_score) ** (2 / 3)
    scale = math.sqrt(2 * math.pi * sum(powers)) * ball.radius / sample.n_rows
    return found(heading, _terms(scale, *powers), _spectrum_note(sample, ball))


def split_gaussian_gap(sample: Sample, loss: AnyLoss, ball: Ball) -> Bound:
    """2 r (sqrt(pi / 2) L1 G1 + L2 G2) / n, for every loss of Lei et al. but Weston-Watkins.

    The label's score is split off before Slepian's lemma is used, so it pays no Gaussian factor.
    """
    heading = Bound("split Gaussian", DERIVED, GAP)
    constants = loss.constants(sample, ball)
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    if not constants.splits:
        return refused(heading, "the label's score cannot be split off from this loss.")
    (first, second), sizes = constants.pair, _closed_forms(sample, ball)
    parts = math.sqrt(math.pi / 2) * first * sizes.all_scores, second * sizes.own_score
    terms = _terms(2 * ball.radius / sample.n_rows, *parts)
    return found(heading, terms, _spectrum_note(sample, ball))


def _structural(
    heading: Bound,
    factor: float,
    sample: Sample,
    loss: AnyLoss,
    ball: Ball,
    averages: GaussianAverages | None,
) -> Bound:
    notes = []
    if averages is None:
        if lacks_ratio(ball):
            return refused(heading, NEEDS_RATIO)
        averages, notes = _closed_forms(sample, ball), _spectrum_note(sample, ball)
    elif averages.n_rows != sample.n_rows:
        notes.append("The averages grow as the root of the number of rows.")
    growth = math.sqrt(sample.n_rows / averages.n_rows)
    sizes = {"G1": growth * averages.all_scores, "G2": growth * averages.own_score}
    first, second = loss.constants(sample, ball).pair
    scale = factor * ball.radius / sample.n_rows
    terms = _terms(scale, first * sizes["G1"], second * sizes["G2"])
    if averages.draws is None:
        return found(heading, terms, notes, **sizes)

    spread = math.sqrt(-math.log(averages.delta) / averages.draws)
    if not lacks_ratio(ball):
        steepness = frobenius_ratio(ball, sample) * math.hypot(first, second)
        terms["Monte Carlo"] = scale * steepness * math.sqrt(2 * sample.top_eigenvalue) * spread
        notes += [ESTIMATED_SPECTRUM] * (not sample.is_spectrum_exact)
    elif (shortfall := math.sqrt(math.pi) * spread) < 1:
        terms["Monte Carlo"] = sum(terms.values()) * shortfall / (1 - shortfall)
    else:
        least = math.floor(averages.draws * shortfall**2) + 1
        return refused(heading, f"a norm without a frobenius_ratio needs {least} draws or more.")
    notes.append("The number of draws and their seed were fixed in advance.")
    heading = replace(heading, delta=averages.delta)
    return found(heading, terms, notes, **sizes, draws=averages.draws)


def _closed_forms(sample: Sample, ball: Ball) -> GaussianAverages:
    """Upper bounds on G1 and G2. The second also holds with signs in place of normals."""
    c, root, top = sample.n_classes, math.sqrt(sample.sum_of_squares), sample.top_eigenvalue
    ratio, frobenius = frobenius_ratio(ball, sample), math.sqrt(c) * root
    if not _uses_spectrum(ball):
        return GaussianAverages(ratio * frobenius, ratio * root, sample.n_rows)
    largest = root + math.sqrt(top * (2 * math.log(c) if ball.norm == "block" else c))
    weight = 2 / conjugate_exponent(ball.p)
    between = frobenius**weight * min(frobenius, largest) ** (1 - weight)
    return GaussianAverages(between, root, sample.n_rows)


def _uses_spectrum(ball: Ball) -> bool:
    return family(ball) != "custom" and ball.p < 2


def _spectrum_note(sample: Sample, ball: Ball) -> list[str]:
    return [ESTIMATED_SPECTRUM] * (_uses_spectrum(ball) and not sample.is_spectrum_exact)


def _terms(scale: float, all_scores: float, own_score: float) -> dict[str, float]:
    return {"all scores": scale * all_scores, "own score": scale * own_score}


def _best_exponent(parts: Callable[[float], tuple[float, float]], low: float, high: float) -> float:
    """Both objectives are log-convex in ln s. Every s gives a valid gap, so a miss is safe."""
    candidates = [low, high, min(2.0, high)]
    if high > low:
        search = optimize.minimize_scalar(
            lambda s: sum(parts(s)), bounds=(low, high), method="bounded", options={"xatol": 1e-9}
        )
        candidates.append(float(search.x))
    return min(candidates, key=lambda s: sum(parts(s)))
