"""The hold-out certificate: overall, for each class, and for the inputs that a model answers.

If a model is a function of some rows alone, its errors on m other independent rows are
Binomial(m, true error). Inverting that tail (Clopper and Pearson) bounds the true error exactly.
"""

import math
from dataclasses import replace

import numpy as np

from manyclass._certificates.certificate import (
    INDEPENDENT_ROWS,
    NOT_PICKED,
    Certificate,
    ClassBound,
    Measure,
)
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.measures import measure_bound, threshold_for
from manyclass._certificates.tails import binomial_upper
from manyclass._core.arrays import Array, Floats
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

INDEPENDENT_GROUPS = (
    "The groups are independent draws from the distribution that the model will meet."
)
_THRESHOLDS = 50
_ANSWERED_SHARE = 0.2  # Of delta.
_ODDS_SLACK = 1.0001  # Equal rows stay on one side of a threshold, however they are rounded.


def holdout_certificate(evidence: Evidence, top_k: int, delta: float) -> Certificate:
    if evidence.tags:
        return measure_certificate(evidence, "precision_at_k", top_k, delta)
    rows, errors = len(evidence.codes), int(evidence.errors(top_k).sum())
    unseen = int((evidence.codes == UNKNOWN).sum())
    is_grouped = evidence.unit == "group"
    basis = f"from {counted(errors, 'error')} in {counted(rows, 'held-out row')}"
    basis += ", one of each group" * is_grouped
    basis += f", {unseen:,} of them with an unseen label" * bool(unseen)
    independence = INDEPENDENT_GROUPS if is_grouped else INDEPENDENT_ROWS
    return Certificate(
        upper=binomial_upper(errors, rows, delta),
        delta=delta,
        top_k=top_k,
        method="holdout",
        rows=rows,
        errors=errors,
        unseen_rows=unseen,
        basis=basis,
        delta_spent={"the binomial bound": delta},
        assumptions=(independence, *evidence.assumptions, NOT_PICKED),
        unit=evidence.unit,
        settings=dict(evidence.settings),
        model_hash=evidence.model_hash,
        data_hash=evidence.data_hash,
    )


def measure_certificate(
    evidence: Evidence, measure: Measure, top_k: int, delta: float, wanted: float | None = None
) -> Certificate:
    """With ``wanted``, of the labels above a threshold that is chosen to give so much."""
    assert evidence.tags
    plain, threshold = (
        holdout_certificate(replace(evidence, tags=None, confidences=np.zeros(0)), 1, delta),
        None,
    )
    if wanted is None:
        bound = measure_bound(evidence.tags, measure, top_k, delta)
    else:
        threshold, bound = threshold_for(evidence.tags, measure, wanted, delta)
    rows = counted(plain.rows, "held-out row") + ", one of each group" * (plain.unit == "group")
    is_binomial = (measure, top_k) == ("precision_at_k", 1)
    return replace(
        plain,
        measure=measure,
        lower=bound.lower,
        upper=1 - bound.lower,
        top_k=top_k,
        errors=bound.n_imperfect,
        unseen_rows=plain.unseen_rows * is_binomial,
        threshold=threshold,
        basis=plain.basis if is_binomial else f"from {bound.observed:.1%} in {rows}",
        terms={"observed": bound.observed} | ({"cap": bound.cap} if bound.cap else {}),
        delta_spent=plain.delta_spent if is_binomial else {"the betting bound": delta},
        settings={**plain.settings, **({measure: wanted} if wanted else {})},
    )


def class_certificate(evidence: Evidence, classes: Array, top_k: int, delta: float) -> Certificate:
    """Given the labels, each class's errors are binomial. A class without rows costs nothing."""
    is_known = evidence.codes != UNKNOWN
    codes, is_error = evidence.codes[is_known], evidence.errors(top_k)[is_known]
    rows = np.bincount(codes, minlength=len(classes)).tolist()
    errors = np.bincount(codes[is_error], minlength=len(classes)).tolist()
    n_bounds = max(int(np.count_nonzero(rows)), 1)
    bounds = tuple(
        ClassBound(label, m, k, binomial_upper(k, m, delta / n_bounds))
        for label, m, k in zip(classes.tolist(), rows, errors, strict=True)
    )
    return replace(
        holdout_certificate(evidence, top_k, delta),
        upper=max(bound.upper for bound in bounds),
        per_class=bounds,
        delta_spent={f"{counted(n_bounds, 'binomial bound')}, in equal parts": delta},
    )


def abstention_certificate(
    evidence: Evidence, max_error: float, top_k: int, delta: float
) -> Certificate:
    """The lowest of 50 thresholds above which the error is certified to be within ``max_error``.

    Each threshold lies at a fixed rank of the confidences. Given its value, the rows above it are
    independent draws of the inputs that it lets through, so their errors are binomial.
    """
    confidences, is_error = evidence.confidences, evidence.errors(top_k)
    n_rows, each = len(confidences), (1 - _ANSWERED_SHARE) * delta / _THRESHOLDS
    quantiles = np.sort(confidences)[np.arange(1, _THRESHOLDS) * n_rows // _THRESHOLDS]
    for threshold in [0.0, *_just_above(quantiles).tolist(), 1.0]:
        is_answered = (confidences > threshold) & (threshold < 1)
        rows, errors = int(is_answered.sum()), int(is_error[is_answered].sum())
        if (upper := binomial_upper(errors, rows, each)) <= max_error:
            break
    # Dvoretzky, Kiefer and Wolfowitz: this holds for every threshold at once.
    shortfall = math.sqrt(math.log(1 / (_ANSWERED_SHARE * delta)) / (2 * n_rows))
    basis = f"from {counted(errors, 'error')} in the {rows:,} answered of {n_rows:,} held-out rows"
    if not rows:
        least = math.ceil(math.log(each) / math.log1p(-max_error))
        basis = f"from {n_rows:,} held-out rows; it takes {least:,} answered without an error"
    return replace(
        holdout_certificate(evidence, top_k, delta),
        upper=upper,
        rows=rows,
        errors=errors,
        unseen_rows=int((evidence.codes[is_answered] == UNKNOWN).sum()),
        basis=basis,
        terms={"held_out_rows": n_rows},
        threshold=threshold,
        answered=1.0 if threshold == 0 else max(0.0, rows / n_rows - shortfall),
        delta_spent={
            f"the error above {_THRESHOLDS} thresholds, in equal parts": each * _THRESHOLDS,
            "the share answered": _ANSWERED_SHARE * delta,
        },
    )


def _just_above(probabilities: Floats) -> Floats:
    return _ODDS_SLACK * probabilities / (_ODDS_SLACK * probabilities + (1 - probabilities))
