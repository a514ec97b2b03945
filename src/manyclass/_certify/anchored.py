"""The anchored PAC-Bayes certificate, for a linear model that has seen every row.

A reference model is fitted without some rows, and certified on them. What remains is the chance
that the model errs where the reference is right. To bound that, Gaussian noise is added to the
weights, with the same noise around the reference as the prior.
docs/theory/certificate-proofs.md has the proof.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from manyclass._certificates.certificate import INDEPENDENT_ROWS, NOT_PICKED, Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.tails import binomial_upper, past_rounding
from manyclass._certify.linear import LinearRows
from manyclass._certify.noise import Margins, noisy_margins
from manyclass._core.arrays import Floats, Matrix
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

# The grid, fixed before any data. Each of its points gets an equal part of delta.
_SHAPES = ((1.0, 1.0), (2.0, 10.0))  # Factors on the reference's temperature and ridge.
_SIGMAS = tuple(2 ** (step / 3) for step in range(-18, 12))
_LEVELS = (0.25, 0.35, 0.5, 0.65)
_GRID_SIZE = len(_SHAPES) * len(_SIGMAS) * len(_LEVELS)
_REFERENCE_SHARE = 0.8  # Of delta.
_SAME_CLASSES_SHARE = 0.9

_SLOPES = np.geomspace(0.02, 8, 96)
_SLOPE_PER_MARGIN = 0.9
_SEARCHED_RIVALS = 8


@dataclass(frozen=True)
class Anchor:
    """The reference model, and all else that makes the prior. None of it saw the scored rows."""

    rows: Matrix
    weights: Floats  # Its classes are the model's first ones.
    ridge: float
    temperature: float


def anchored_certificate(
    model: LinearRows, anchor: Anchor, reference: Evidence, delta: float
) -> Certificate:
    """``model`` holds the rows that the reference has not seen; ``reference`` says how it did."""
    rows, errors = len(reference.codes), int(reference.misses.sum())
    on_reference, on_change = _REFERENCE_SHARE * delta, (1 - _REFERENCE_SHARE) * delta
    reference_upper = binomial_upper(errors, rows, on_reference)
    n_new = model.weights.shape[1] - anchor.weights.shape[1]
    share = (1 - _SAME_CLASSES_SHARE) / (n_new * (n_new + 1)) if n_new else _SAME_CLASSES_SHARE
    price = math.log(_GRID_SIZE / (share * on_change))

    right = np.flatnonzero(~reference.misses)
    model = replace(model, matrix=model.matrix[right], codes=model.codes[right])
    terms = {"change_upper": 1.0}
    for warming, factor in _SHAPES if len(right) else ():
        temperature, ridge = warming * anchor.temperature, factor * anchor.ridge
        margins = noisy_margins(model, anchor.rows, anchor.weights, temperature, ridge)
        found = _best_terms(margins, price) | {"temperature": temperature, "ridge": ridge}
        terms = found if found["change_upper"] < terms["change_upper"] else terms
    return Certificate(
        upper=past_rounding(reference_upper + (1 - reference_upper) * terms["change_upper"]),
        delta=delta,
        method="pac_bayes",
        rows=rows,
        errors=errors,
        unseen_rows=int((reference.codes == UNKNOWN).sum()),
        basis=(
            f"from a shadow model with {counted(errors, 'error')} in {rows:,} rows that it had not "
            "seen, and from how little the model's weights differ from the shadow's"
        ),
        terms={"shadow_upper": reference_upper, **terms},
        delta_spent={
            "the shadow's error": on_reference,
            f"the change from the shadow, over {_GRID_SIZE} kinds of noise": on_change,
        },
        assumptions=(INDEPENDENT_ROWS, *reference.assumptions, NOT_PICKED),
    )


def row_losses(before: Floats, after: Floats, level: float) -> Floats:
    """Each row's mean loss under the noise, from margins in units of its standard deviation.

    Against each rival the loss is a hinge in the noisy margin, whose slope suits the reference's
    margin. A row so close to the reference's boundary that hinges would cost more pays a flat loss.
    Either way, the mean of 1 - exp(-loss) is at least ``level`` on a row that the model gets wrong.
    """
    places = np.searchsorted(_SLOPES, _SLOPE_PER_MARGIN * before).clip(max=len(_SLOPES) - 1)
    slopes, corners, flat = _SLOPES[places], hinge_corners(level)[places], -math.log1p(-level)
    is_close = np.sum(slopes * _mean_hinge(corners - before), axis=1) > flat
    return np.where(is_close, flat, np.sum(slopes * _mean_hinge(corners - after), axis=1))


@cache
def hinge_corners(level: float) -> Floats:
    """For each slope b, a c with E[1 - exp(-b max(c - z, 0))] >= level for a standard normal z."""
    low, high = np.full(len(_SLOPES), -10.0), np.full(len(_SLOPES), 100.0)
    for _ in range(50):
        middle = (low + high) / 2
        kept = np.exp(_SLOPES * (_SLOPES / 2 - middle) + special.log_ndtr(middle - _SLOPES))
        is_safe = special.ndtr(middle) - kept >= level + 1e-12
        low, high = np.where(is_safe, low, middle), np.where(is_safe, middle, high)
    return high


def _mean_hinge(corner: Floats) -> Floats:
    """E max(corner - z, 0)."""
    return corner * special.ndtr(corner) + np.exp(-corner * corner / 2) / math.sqrt(2 * math.pi)


def _best_terms(margins: Margins, price: float) -> dict[str, float]:
    """Any point of the grid is valid, so the search may look at the nearest rivals alone."""
    rough = margins.nearest(_SEARCHED_RIVALS, most_rows=4000)
    n_rows = len(margins.before)

    def terms_at(some: Margins, sigma: float, level: float) -> dict[str, float]:
        loss = float(row_losses(some.before / sigma, some.after / sigma, level).mean())
        divergence = margins.squared_distance / (2 * sigma * sigma)
        upper = -math.expm1(-loss - (divergence + price) / n_rows) / level
        return {"change_upper": upper, "loss": loss, "kl": divergence, "sigma": sigma}

    point = min(product(_SIGMAS, _LEVELS), key=lambda at: terms_at(rough, *at)["change_upper"])
    return terms_at(margins, *point) | {"level": point[1]}
