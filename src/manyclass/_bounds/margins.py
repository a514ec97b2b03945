"""Margins, and the bound on the error through the ramp loss."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from manyclass._bounds.ball import Ball
from manyclass._bounds.gaussian import split_gaussian_gap
from manyclass._bounds.losses import Loss, LossConstants
from manyclass._bounds.result import Bound, error_name
from manyclass._bounds.risk import SAMPLING, Gap, checked_top_k, confidence_term, heading_from
from manyclass._bounds.sample import Sample
from manyclass._bounds.search import least
from manyclass._bounds.union import PAID_RADIUS, radius_grid
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError

RAMP = Loss("crammer_singer", "ramp")
_MOST_STEPS = 200  # Fifty octaves of margins.


def row_margins(scores: Any, labels: Any, top_k: int = 1) -> Floats:
    """Each label's score minus that of its ``top_k``-th best rival. At 0 or below, it is an error.

    ``scores`` is rows x classes, and ``labels`` are class numbers counted from 0.
    """
    scores, labels = checks.scores_and_labels(scores, labels)
    top_k = checked_top_k(top_k, scores.shape[1])
    own, rivals = (np.arange(len(labels)), labels), scores.copy()
    rivals[own] = -np.inf
    if top_k == 1:
        return scores[own] - rivals.max(axis=1)
    rivals.partition(-top_k, axis=1)
    return scores[own] - rivals[:, -top_k]


class Observed:
    """The rows' margins; or, at one given margin, the one number that a bound needs of them."""

    def __init__(self, margins: Any, margin: float | None, n_rows: int | None) -> None:
        values = checks.floats("margins", margins)
        self.given = float(values) if values.ndim == 0 else None
        self.sorted = np.sort(values, axis=None)
        if margin is not None:
            checks.positive("margin", margin)
        if self.given is not None:
            if margin is None or n_rows is None or not 0 <= self.given <= 1:
                raise InputError(
                    "Give each row's margin. One number in their place is a share from 0 to 1, "
                    "and needs the margin and the number of rows that it was measured at."
                )
        elif values.ndim > 1 or not values.size or not (values < math.inf).all():
            raise InputError("margins must be a list of numbers, without NaN or +inf.")
        elif n_rows not in (None, len(values)):
            raise InputError(f"There are {len(values):,} margins for {n_rows:,} rows.")
        self.n_rows = n_rows or len(values)
        self.positive = self.sorted[self.sorted > 0]

    def share_within(self, widths: Floats) -> Any:
        """The share of rows whose margin is at most each width."""
        if self.given is not None:
            return self.given
        return np.searchsorted(self.sorted, widths, "right") / self.n_rows

    def ramp_risk(self, widths: Floats) -> Any:
        if self.given is not None:
            return self.given
        counts = np.searchsorted(self.positive, widths, "right")
        sums = np.concatenate([[0], self.positive.cumsum()])[counts]
        return (self.n_rows - len(self.positive) + counts - sums / widths) / self.n_rows


class Candidates(NamedTuple):
    """Margins to try, the ball that holds weights / margin for each, and its share of delta."""

    margins: Floats
    radii: Floats
    deltas: Floats
    assumption: str


def candidates(observed: Observed, ball: Ball, margin: float | None, delta: float) -> Candidates:
    """Only norm / margin matters, so one grid pays for both."""
    norm = ball.radius
    if margin is not None and not ball.is_fitted:
        note = "The radius and the margin were fixed before the rows were seen."
        return Candidates(np.array([margin]), np.array([norm / margin]), np.array([delta]), note)
    if margin is None and norm and len(observed.positive):
        first = radius_grid(norm / observed.positive[-1]).step - 8
        octaves = math.log2(observed.positive[-1]) - math.log2(observed.positive[0])
        steps = first + np.arange(min(_MOST_STEPS, 10 + math.ceil(4 * octaves)))
        margins = norm / 2 ** (steps / 4) * (1 + 1e-12)  # The least margin that each ball allows.
    else:
        margins = np.array([margin or 1.0])
    _, radii, deltas = np.transpose([radius_grid(norm / width, delta) for width in margins])
    return Candidates(margins, radii, deltas, PAID_RADIUS)


def margin_bound(
    margins: Any,
    sample: Sample,
    ball: Ball,
    *,
    gap: Gap = split_gaussian_gap,
    margin: float | None = None,
    delta: float = 0.05,
    top_k: int = 1,
    target: float | None = 0.5,
) -> Bound:
    """Error <= the mean ramp loss + its gap + 3 sqrt(ln(2 / delta) / (2 n)), at the best margin.

    This is eq. 36 of Lei et al. for the ramp loss. It holds for weights however they were trained,
    and needs no limit on the rows. The search for the margin is paid for.

    Parameters
    ----------
    margins : array or float
        From :func:`row_margins`, with the same ``top_k``; minus infinity for a label that the model
        lacks. With ``margin``, the mean ramp loss may stand in for them.
    ball : Ball
        One that holds the weights. Their own norm, with ``is_fitted=True``, is the best radius.
    gap : callable
        Any of the gaps, such as :func:`chaining_gap`. It must be proportional to the radius.
    margin : float, optional
        The ramp's width. By default the best one is searched.
    """
    observed = Observed(margins, margin, sample.n_rows)
    top_k = checked_top_k(top_k, sample.n_classes)
    loss = RAMP if top_k == 1 else _RankedRamp(RAMP.name, RAMP.base)
    unit_ball = replace(ball, radius=1.0)
    here = gap(sample, loss, unit_ball)
    heading, delta = heading_from(here, error_name(top_k), loss, delta)
    if not here.applies:
        return heading
    tried = candidates(observed, ball, margin, delta)
    risks = observed.ramp_risk(tried.margins)

    def terms_at(n_rows: int) -> dict[str, Any]:
        return {
            "observed": risks,
            "complexity": tried.radii * gap(sample._with_rows(n_rows), loss, unit_ball).value,
            "confidence": confidence_term(1.0, n_rows, tried.deltas),
        }

    notes = [*SAMPLING, tried.assumption, *here.assumptions]
    details = {"margin": tried.margins, "radius": tried.radii * tried.margins}
    return least(heading, terms_at, sample.n_rows, target, notes, **details)


@dataclass(frozen=True)
class _RankedRamp(Loss):
    """The ramp against the k-th best rival, which is as Lipschitz as the best but is no maximum."""

    def constants(self, sample: Sample, ball: Ball) -> LossConstants:
        return replace(super().constants(sample, ball), margin_slope=None)
