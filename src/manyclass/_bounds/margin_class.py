"""The bounds of Maximov and Reshetova, which are linear in the number of classes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._bounds.ball import NEEDS_RATIO, Ball, frobenius_ratio, lacks_ratio, longest_class
from manyclass._bounds.margins import Observed, candidates
from manyclass._bounds.result import DERIVED, Bound, found, refused
from manyclass._bounds.risk import SAMPLING
from manyclass._bounds.sample import Sample
from manyclass._bounds.search import least
from manyclass._bounds.union import with_row_limit
from manyclass._core import checks
from manyclass._core.errors import InputError

_UNPROVEN = (
    "Rows marked unproven rest on Lemma 1 of Maximov and Reshetova as printed. Its proof has a "
    "gap, though no counterexample is known; twice its constant is proven."
)


def margin_complexity_bound(class_complexities: Any, *, printed: bool = False) -> Bound:
    """Maximov-Reshetova, Lemma 1: the margins' Rademacher complexity, from each class's.

    The paper claims their sum. What is proven is twice that, or the sum itself for two classes.
    ``printed=True`` gives the paper's constant, marked as unproven.
    """
    sizes = checks.floats("class_complexities", class_complexities)
    if sizes.ndim != 1 or len(sizes) < 2 or not (np.isfinite(sizes) & (sizes >= 0)).all():
        raise InputError("class_complexities must be one number of 0 or more for each class.")
    heading = Bound("sum over classes", "Maximov-Reshetova, Lemma 1", "Rademacher complexity")
    heading, notes = _marked(heading, printed, is_proven=len(sizes) == 2)
    factor = 1 if printed or len(sizes) == 2 else 2
    return found(heading, {"classes": factor * sizes.sum()}, notes, factor=factor)


def scorer_margin_bound(
    margins: Any,
    n_classes: int,
    complexity: float,
    *,
    margin: float | None = None,
    n_rows: int | None = None,
    delta: float = 0.05,
    printed: bool = False,
    target: float | None = 0.5,
) -> Bound:
    """Maximov-Reshetova, Theorem 1, for any scoring classifier, at the best margin m in (0, 1]:

    error <= E + 8 c R / m + sqrt(ln log2(2 / m) / n) + sqrt(ln(2 / delta) / (2 n)), where E is the
    share of rows whose margin is at most m.

    Parameters
    ----------
    margins : array or float
        From :func:`row_margins`. With ``margin`` and ``n_rows``, the share may stand in for them.
    complexity : float
        R, the *expected* Rademacher complexity of the class of one-class scorers. For
        ``rows_needed``, it is taken to fall as one over the root of n.
    printed : bool
        Use the paper's 4 in place of 8. The result is then marked as unproven.
    """
    observed = Observed(margins, margin, None if n_rows is None else checks.whole("n_rows", n_rows))
    c, delta = checks.whole("n_classes", n_classes, 2), checks.share("delta", delta)
    size = (4 if printed else 8) * c * checks.number("complexity", complexity)
    heading = Bound("any scorer", "Maximov-Reshetova, Thm 1", "error", loss="margin", delta=delta)
    heading, notes = _marked(heading, printed, is_proven=c == 2)
    if margin is None:
        # The share is a step function, so the infimum lies just below a step, or at 1.
        steps = np.unique(
            observed.positive[(observed.positive > 1e-300) & (observed.positive <= 1)]
        )
        widths = np.append(np.nextafter(steps, 0), 1.0)
    elif margin <= 1:
        widths = np.array([margin], np.float64)
    else:
        return refused(heading, "the margin must be at most 1. Scale the scores down.")
    shares, search = observed.share_within(widths), np.sqrt(np.log(np.log2(2 / widths)))

    def terms_at(n: int) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            return {
                "observed": shares,
                "complexity": size * math.sqrt(observed.n_rows / n) / widths,
                "confidence": (search + math.sqrt(math.log(2 / delta) / 2)) / math.sqrt(n),
            }

    return least(heading, terms_at, observed.n_rows, target, [*SAMPLING, *notes], margin=widths)


def kernel_margin_bound(
    margins: Any,
    sample: Sample,
    ball: Ball,
    *,
    margin: float | None = None,
    delta: float = 0.05,
    printed: bool = False,
    target: float | None = 0.5,
) -> Bound:
    """Maximov-Reshetova, Theorem 2, for linear and kernel models. With X the row limit,

    error <= E + 2 kappa r X / (m sqrt(n)) + sqrt(ln(1 / delta) / (2 n)), with E as in Theorem 1.

    The paper has kappa = c (``printed=True``), which is proven wherever the default is no larger.
    That is min(mu (1 + sqrt(pi (c - 1) / 2)), sqrt(c) + sqrt(c (c - 1))), and at most 2 for two
    classes. The arguments are those of :func:`margin_bound`, with the share for the ramp loss.
    """
    observed = Observed(margins, margin, sample.n_rows)
    source = "Maximov-Reshetova, Thm 2" if printed else DERIVED
    heading = Bound("kernel margin", source, "error", loss="margin")
    heading = replace(heading, delta=checks.share("delta", delta))
    if lacks_ratio(ball):
        return refused(heading, NEEDS_RATIO)
    c, one_class = sample.n_classes, longest_class(replace(ball, radius=1.0))
    coupled = frobenius_ratio(ball, sample) * (1 + math.sqrt(math.pi * (c - 1) / 2))
    proven = min(coupled, one_class * (2 if c == 2 else math.sqrt(c) + math.sqrt(c * (c - 1))))
    kappa = c * one_class if printed else proven
    heading, notes = _marked(heading, printed, is_proven=proven <= kappa)
    sample, delta, limit_note = with_row_limit(sample, delta)
    tried = candidates(observed, ball, margin, delta)
    shares = observed.share_within(tried.margins)

    def terms_at(n: int) -> dict[str, Any]:
        return {
            "observed": shares,
            "complexity": 2 * kappa * tried.radii * sample.row_limit / math.sqrt(n),
            "confidence": np.sqrt(-np.log(tried.deltas) / (2.0 * n)),
        }

    notes = [*SAMPLING, tried.assumption, limit_note, *notes]
    details = {"margin": tried.margins, "radius": tried.radii * tried.margins, "kappa": kappa}
    details["row_limit"] = sample.row_limit
    return least(heading, terms_at, sample.n_rows, target, notes, **details)


def _marked(heading: Bound, printed: bool, *, is_proven: bool) -> tuple[Bound, list[str]]:
    if not printed:
        return heading, []
    marked = replace(heading, name=f"{heading.name}, as printed", is_proven=is_proven)
    return marked, [] if is_proven else [_UNPROVEN]
