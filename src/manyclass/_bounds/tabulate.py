"""Evaluating every bound, so that they all hold at once.

Bounds that differ only in their gap rest on one event, and share its chance of failure. There are
five events: the ramp loss, the model's loss, each of two theorems of Maximov and Reshetova, and
the Monte-Carlo draws, which serve both losses.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from manyclass._bounds.ball import NEEDS_RATIO, Ball, lacks_ratio, longest_class
from manyclass._bounds.catalogue import GAPS
from manyclass._bounds.gaussian import GaussianAverages, gaussian_gap
from manyclass._bounds.losses import AnyLoss
from manyclass._bounds.margin_class import kernel_margin_bound, scorer_margin_bound
from manyclass._bounds.margins import Observed, candidates, margin_bound
from manyclass._bounds.multi_label import MultiLabelLoss
from manyclass._bounds.result import Bound, error_name, refused
from manyclass._bounds.risk import RISK, Gap, error_bound, risk_bound
from manyclass._bounds.sample import Sample
from manyclass._bounds.table import BoundTable
from manyclass._bounds.union import with_row_limit
from manyclass._core.arrays import Floats

_EVENTS = 5


@dataclass(frozen=True)
class Measured:
    """What was seen of a model on its rows. Text stands for a measurement, and says why not."""

    sample: Sample
    ball: Ball
    loss: AnyLoss
    margins: Floats
    top_k: int
    mean_loss: float | str
    averages: GaussianAverages | str
    caveats: tuple[str, ...]


def tabulate(
    seen: Measured, delta: float, candidates: int, target: float, margin: float | None
) -> BoundTable:
    share = delta / candidates / _EVENTS
    shown = margin or _telling_margin(seen, target)
    gaps: list[tuple[Gap, float]] = [(gap, share) for gap in GAPS]
    results = []
    if isinstance(seen.averages, str):
        heading = Bound("Monte-Carlo Gaussian", "Lei et al., Thm 2", error_name(seen.top_k))
        results.append(refused(heading, seen.averages))
    else:
        averages = replace(seen.averages, delta=share / 2)
        gaps.append((partial(gaussian_gap, averages=averages), share + averages.delta))

    if is_multi_label := isinstance(seen.loss, MultiLabelLoss):
        heading = Bound("margin bounds", "both papers", error_name(seen.top_k))
        results.append(refused(heading, "they are stated for one label a row."))
    for search in () if is_multi_label else _margin_bounds(seen, gaps, share):
        bound = search(margin=margin, target=target)
        if margin is None and bound.is_vacuous:
            # The best of vacuous bounds is the trivial one near 1, whatever the theorem.
            at_shown = search(margin=shown, target=None)
            bound = replace(at_shown, target=target, rows_needed=bound.rows_needed)
        results.append(bound)
    results += _loss_bounds(seen, gaps, target)

    applying = [bound for bound in results if bound.applies]
    return BoundTable(
        bounds=tuple(sorted(applying, key=lambda bound: (bound.quantity == RISK, bound.value))),
        skipped=tuple(bound for bound in results if not bound.applies),
        sample=seen.sample,
        ball=seen.ball,
        loss=seen.loss,
        margins=seen.margins,
        margin=shown,
        mean_loss=None if isinstance(seen.mean_loss, str) else seen.mean_loss,
        delta=delta,
        top_k=seen.top_k,
        caveats=seen.caveats,
    )


def _telling_margin(seen: Measured, target: float) -> float:
    """The margin at which a ramp bound reaches the target, or 1, with the fewest rows."""
    observed = Observed(seen.margins, None, None)
    widths = candidates(observed, seen.ball, None, 0.5).margins
    risks = observed.ramp_risk(widths)
    level = target if risks.min() < target else (1 + risks.min()) / 2
    return float(widths[np.argmax(widths * (level - risks))])


def _margin_bounds(
    seen: Measured, gaps: list[tuple[Gap, float]], share: float
) -> Iterator[Callable[..., Bound]]:
    """Each is a function of ``margin`` and ``target``."""
    given = seen.margins, seen.sample, seen.ball
    for gap, delta in gaps:
        yield partial(margin_bound, *given, gap=gap, delta=delta, top_k=seen.top_k)
    for printed in (False, True):
        for theorem in (_any_scorer_bound, kernel_margin_bound):
            search = partial(theorem, *given, delta=share, printed=printed)
            yield search if seen.top_k == 1 else partial(_for_top_k, search, seen.top_k)


def _for_top_k(search: Callable[..., Bound], top_k: int, **options: float | None) -> Bound:
    named = search(**options)
    heading = Bound(named.name, named.source, error_name(top_k), loss=named.loss)
    return refused(heading, "it is stated for the top-1 error only.")


def _any_scorer_bound(
    margins: Floats,
    sample: Sample,
    ball: Ball,
    *,
    delta: float,
    printed: bool,
    margin: float | None,
    target: float | None,
) -> Bound:
    """Theorem 1, for the scores divided by the largest possible margin. That class of scorers is
    the same whatever the radius, so no radius needs paying for."""
    sample, left, note = with_row_limit(sample, delta)
    size = 1.0 if lacks_ratio(ball) else 2 * longest_class(ball) * sample.row_limit or 1.0
    bound = scorer_margin_bound(
        margins / size,
        sample.n_classes,
        0.5 / math.sqrt(sample.n_rows),
        margin=margin and min(margin / size, 1.0),
        delta=left,
        printed=printed,
        target=target,
    )
    if lacks_ratio(ball):
        return Bound(bound.name, bound.source, bound.quantity, loss=bound.loss, reason=NEEDS_RATIO)
    details = {"margin": bound.details["margin"] * size, "row_limit": sample.row_limit}
    return replace(bound, details=details, delta=delta, assumptions=(*bound.assumptions, note))


def _loss_bounds(seen: Measured, gaps: list[tuple[Gap, float]], target: float) -> Iterator[Bound]:
    if isinstance(seen.mean_loss, str):
        heading = Bound(f"through the {seen.loss} loss", "Lei et al., eq. 36", RISK)
        yield refused(heading, seen.mean_loss)
        return
    for gap, delta in gaps:
        given = gap, seen.sample, seen.loss, seen.ball, seen.mean_loss
        yield (risk := risk_bound(*given, delta=delta))
        if risk.applies:
            yield error_bound(*given, delta=delta, top_k=seen.top_k, target=target)
