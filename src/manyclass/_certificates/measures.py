"""Lower bounds on the measures for several labels a row, and thresholds that meet a wanted one.

The row is the unit throughout, since its labels succeed and fail together.
docs/theory/multi-label-certificates.md has the proofs.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from manyclass._certificates.betting import betting_lower
from manyclass._certificates.certificate import exact_percent, percent_at_least
from manyclass._certificates.multi_label import THRESHOLDS, MultiLabelEvidence
from manyclass._certificates.order_statistics import just_below
from manyclass._certificates.tails import binomial_lower
from manyclass._core.arrays import Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted

_USUAL_CAPS = 7  # The caps from 2 to 128 have an eighth of delta each, and the later ones halve it.


class LowerBound(NamedTuple):
    lower: float
    observed: float
    n_imperfect: int  # Rows.
    cap: int | None = None  # A row with more labels counts as so many.


def measure_bound(found: MultiLabelEvidence, measure: str, top_k: int, delta: float) -> LowerBound:
    match measure:
        case "precision_at_k" if top_k == 1:
            n_rows, hits = len(found.n_true), int(found.right_among_best(1).sum())
            return LowerBound(binomial_lower(hits, n_rows, delta), hits / n_rows, n_rows - hits)
        case "precision_at_k":
            return _bound(found.right_among_best(top_k) / top_k, np.ones(len(found.n_true)), delta)
        case "recall_at_k":
            shares = found.right_among_best(top_k) / np.maximum(found.n_true, 1)
            return _bound(shares, 1.0 * (found.n_true > 0), delta)
        case "precision":
            return _pooled_bound(found.n_right, found.n_given, delta)
        case "recall":
            return _pooled_bound(found.n_right, found.n_true, delta)
    assert measure == "f1"
    both = found.n_given + found.n_true
    scores = np.where(both > 0, 2 * found.n_right / np.maximum(both, 1), 1)
    return _bound(scores, np.ones(len(both)), delta)


def threshold_for(
    found: MultiLabelEvidence, measure: str, wanted: float, delta: float
) -> tuple[float, LowerBound]:
    """The probability from which labels are given, so that precision or recall is ``wanted``."""
    if found.chances is None:
        raise InputError(
            f"A threshold for {measure} needs a score for each label, from predict_proba or "
            "decision_function, and the model gives none."
        )
    search = _recall_threshold if measure == "recall" else _precision_threshold
    threshold, bound = search(found, wanted, delta)
    if bound.lower < wanted:
        reach = f"The most that they support is {percent_at_least(bound.lower)}."
        raise InputError(
            f"No threshold can promise {exact_percent(wanted)} {measure} with "
            f"{exact_percent(delta, of_rest=True)} confidence, from "
            f"{counted(len(found.n_true), 'held-out row')}. {reach} Ask for less, or hold out more "
            "rows."
        )
    return threshold, bound._replace(lower=wanted)


def _recall_threshold(
    found: MultiLabelEvidence, wanted: float, delta: float
) -> tuple[float, LowerBound]:
    """The highest that passes. The bound falls as the threshold rises, so delta is paid once."""
    assert found.chances is not None

    def bound_at(threshold: float) -> LowerBound:
        return _pooled_bound(found.right_above(threshold), found.n_true, delta)

    candidates = np.unique(np.append(found.chances, 0))
    n_passing = bisect_left(candidates, True, key=lambda each: bound_at(each).lower < wanted)
    threshold = float(candidates[max(n_passing - 1, 0)])
    return just_below(threshold), bound_at(threshold)


def _precision_threshold(
    found: MultiLabelEvidence, wanted: float, delta: float
) -> tuple[float, LowerBound]:
    """The lowest that passes, or else the best. Precision is not monotone, so delta is divided."""
    assert found.n_above is not None
    tried, each = [], delta / len(THRESHOLDS)
    for threshold, n_given in zip(THRESHOLDS.tolist(), found.n_above.T, strict=True):
        bound = _pooled_bound(found.right_above(threshold), n_given, each)
        if bound.lower >= wanted:
            return threshold, bound
        tried.append((threshold, bound))
    return max(tried, key=lambda pair: pair[1].lower)


def _pooled_bound(hits: Integers, sizes: Integers, delta: float) -> LowerBound:
    """On all hits over all sizes. The cap is read off the rows, so each one has its own delta."""
    exponent = max(int(sizes.max()) - 1, 1).bit_length()
    share = 0.5 ** (3 + max(exponent - _USUAL_CAPS, 0))
    cap = 2**exponent
    return _bound(hits / cap, sizes / cap, share * delta)._replace(cap=cap)


def _bound(gains: Floats, weights: Floats, delta: float) -> LowerBound:
    observed = float(gains.sum() / weights.sum()) if weights.any() else 0.0
    return LowerBound(betting_lower(gains, weights, delta), observed, int((gains < weights).sum()))
