"""The hold-out certificate: overall, and for each class.

If a model is a function of some rows alone, its errors on m other independent rows are
Binomial(m, true error). Inverting that tail (Clopper and Pearson) bounds the true error exactly.
"""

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
from manyclass._core.arrays import Array
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

INDEPENDENT_GROUPS = (
    "The groups are independent draws from the distribution that the model will meet."
)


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
