"""From a gap to a bound on the risk or the error: eq. 36 of Lei et al."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from manyclass._bounds.ball import NEEDS_RATIO, Ball, lacks_ratio
from manyclass._bounds.losses import AnyLoss, Loss, sums_to_zero
from manyclass._bounds.result import GAP, Bound, error_name, refused
from manyclass._bounds.sample import Sample
from manyclass._bounds.search import least
from manyclass._bounds.union import FIXED_RADIUS, PAID_RADIUS, radius_grid, with_row_limit
from manyclass._core import checks
from manyclass._core.errors import InputError

Gap: TypeAlias = Callable[[Sample, AnyLoss, Ball], Bound]

RISK = "surrogate risk"
SAMPLING = (
    "The rows are independent draws from the distribution of future rows, and each counts once.",
    "The features, the list of classes, the loss and the norm were set before the rows were seen.",
)


def confidence_term(supremum: float, n_rows: int, delta: Any) -> Any:
    """3 B sqrt(ln(2 / delta) / (2 n)), for a loss between 0 and B. ``delta`` may be an array."""
    return 3 * supremum * np.sqrt((math.log(2) - np.log(delta)) / (2.0 * n_rows))


def risk_bound(
    gap: Gap,
    sample: Sample,
    loss: AnyLoss,
    ball: Ball,
    mean_loss: float,
    *,
    delta: float = 0.05,
) -> Bound:
    """Lei et al., eq. 36: risk <= ``mean_loss`` + gap + 3 B sqrt(ln(2 / delta) / (2 n)).

    It holds for all weights in the ball at once. ``gap`` is a function of the sample, the loss and
    the ball, such as :func:`block_gaussian_gap`, and B is the loss's supremum.
    """
    return _uniform_bound(gap, sample, loss, ball, mean_loss, delta, RISK, 1.0, None)


def error_bound(
    gap: Gap,
    sample: Sample,
    loss: AnyLoss,
    ball: Ball,
    mean_loss: float,
    *,
    delta: float = 0.05,
    top_k: int = 1,
    target: float | None = 0.5,
) -> Bound:
    """:func:`risk_bound`, divided by the least loss of a row that is a top-k error.

    A tie counts as an error. The result says how many rows would bring it below ``target``.
    """
    top_k = checked_top_k(top_k, sample.n_classes)
    divisor = loss._error_divisor(sample.n_classes, top_k)
    quantity = error_name(top_k)
    return _uniform_bound(gap, sample, loss, ball, mean_loss, delta, quantity, divisor, target)


def checked_top_k(top_k: int, n_classes: int) -> int:
    if checks.whole("top_k", top_k) >= n_classes:
        raise InputError(f"top_k must be below the number of classes, {n_classes}, not {top_k}.")
    return int(top_k)


def heading_from(gap: Bound, quantity: str, loss: AnyLoss, delta: float) -> tuple[Bound, float]:
    """The heading of a bound that rests on ``gap``, and what the gap leaves of ``delta``."""
    if gap.quantity != GAP:
        raise InputError(f"gap must bound a gap, not a {gap.quantity}. Use a function named *_gap.")
    if checks.share("delta", delta) <= gap.delta:
        raise InputError(f"delta must be above the {gap.delta:g} that the Monte-Carlo term takes.")
    heading = Bound(gap.name, gap.source, quantity, loss=str(loss), delta=delta)
    return replace(heading, is_proven=gap.is_proven, reason=gap.reason), delta - gap.delta


def _uniform_bound(
    gap: Gap,
    sample: Sample,
    loss: AnyLoss,
    ball: Ball,
    mean_loss: float,
    delta: float,
    quantity: str,
    divisor: float | None,
    target: float | None,
) -> Bound:
    mean_loss, norm = checks.number("mean_loss", mean_loss), ball.radius
    if ball.is_fitted:
        ball = replace(ball, radius=radius_grid(norm).radius)
    here = gap(sample, loss, ball)
    heading, delta = heading_from(here, quantity, loss, delta)
    if not here.applies:
        return heading
    if divisor is None:
        return refused(
            heading, f"through the {loss} loss, which is not known to bound the {quantity}."
        )
    notes = [*SAMPLING, PAID_RADIUS if ball.is_fitted else FIXED_RADIUS, *here.assumptions]
    if ball.is_fitted:
        delta = radius_grid(norm, delta).delta
    details = {**here.details, "radius": ball.radius}
    # Whether a row limit matters is a fact about the loss, so it is asked of a ball that is not 0.
    unlimited = replace(sample, row_limit=math.inf)
    if loss.constants(unlimited, replace(ball, radius=1.0)).supremum == math.inf:
        sample, delta, note = with_row_limit(sample, delta)
        notes, details = [*notes, note], details | {"row_limit": sample.row_limit}
    supremum = loss.constants(sample, ball).supremum
    if supremum == math.inf:
        is_norms_fault = isinstance(loss, Loss) and lacks_ratio(ball)
        return refused(heading, NEEDS_RATIO if is_norms_fault else "the loss has no supremum.")
    if quantity != RISK and sums_to_zero(loss):
        notes.append("The classes' weights sum to zero.")

    def terms_at(n_rows: int) -> dict[str, float]:
        return {
            "observed": mean_loss / divisor,
            "complexity": gap(sample._with_rows(n_rows), loss, ball).value / divisor,
            "confidence": confidence_term(supremum, n_rows, delta) / divisor,
        }

    details |= {"supremum": supremum, "divisor": divisor}
    return least(heading, terms_at, sample.n_rows, target, notes, **details)
