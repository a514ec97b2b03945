"""Fitting a calibration. Its logits are linear in the parameters, so the fit is convex."""

import numpy as np
from scipy import optimize, special

from manyclass._core.arrays import Array, Floats
from manyclass._prediction.calibration import (
    LEAST_PARAMETERS,
    Calibration,
    design,
    normalisers,
    sizes_of,
)

_RIDGE = 1e-3  # It keeps the parameters finite if every held-out row is right.


def fit_calibration(
    top_scores: Floats,
    is_right: Array,
    n_labels: Array,
    row_weights: Floats,
    n_classes: int,
    *,
    is_exclusive: bool = True,
) -> tuple[Calibration, float]:
    """Fit to held-out rows, given which of their best classes are right. Also give the log loss."""
    n_top, is_exclusive = top_scores.shape[1], is_exclusive and bool((n_labels == 1).all())
    unit = float(np.abs(top_scores[:, 0]).mean()) or 1.0
    columns, sizes = design(top_scores / unit), sizes_of(n_top, n_classes)
    counts = np.column_stack([is_right, n_labels - is_right.sum(axis=1)])
    shares = row_weights[:, None] / row_weights.sum()
    ridge = _RIDGE / len(shares)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logits = columns @ parameters
        if is_exclusive:
            totals = normalisers(logits, sizes)
            expected = sizes * np.exp(logits - totals)
        else:
            totals = (np.logaddexp(0, logits) @ sizes)[:, None]
            expected = sizes * special.expit(logits)
        value = (shares * totals).sum() - (shares * counts * logits).sum()
        gradient = np.tensordot(shares * (expected - counts), columns, 2)
        return value + ridge * parameters @ parameters / 2, gradient + ridge * parameters

    first = np.array([1.0, 4.0, 1.0, 0.5, 1.0, 1.0, 0.0 if is_exclusive else -5.0, 0.0])
    bounds = optimize.Bounds((*LEAST_PARAMETERS, 0.0))
    found = optimize.minimize(loss, first, jac=True, bounds=bounds, options={"ftol": 1e-7})
    *parameters, lead = np.maximum(found.x, bounds.lb).tolist()
    calibration = Calibration(tuple(parameters), unit, n_top, n_classes, is_exclusive, lead)
    return calibration, float(found.fun - ridge * found.x @ found.x / 2)
