"""Fitting a calibration. Its logits are linear in the parameters, so the fit is convex."""

import numpy as np
from scipy import optimize

from manyclass._core.arrays import Array, Floats
from manyclass._prediction.calibration import (
    LEAST_PARAMETERS,
    Calibration,
    design,
    normalisers,
    sizes_of,
)

_RIDGE = 1e-3  # It keeps the parameters finite if every held-out row is right.
_MOST_STEPS, _SETTLED = 100, 1e-6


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

    least = np.array((*LEAST_PARAMETERS, 0.0))
    first = np.array([1.0, 4.0, 1.0, 0.5, 1.0, 1.0, 0.0 if is_exclusive else -5.0, 0.0])
    if is_exclusive:
        found, value = _fit_softmax(columns, counts, sizes, shares, ridge, first, least)
    else:
        flat, right = columns.reshape(-1, len(first)), (shares * counts).ravel()
        found, value = _fit_sigmoid(flat, right, (shares * sizes).ravel(), ridge, first, least)
    *parameters, lead = np.maximum(found, least).tolist()
    calibration = Calibration(tuple(parameters), unit, n_top, n_classes, is_exclusive, lead)
    return calibration, float(value - ridge * found @ found / 2)


def _fit_softmax(
    columns: Floats,
    counts: Array,
    sizes: Floats,
    shares: Floats,
    ridge: float,
    first: Floats,
    least: Floats,
) -> tuple[Floats, float]:
    def loss(parameters: Floats) -> tuple[float, Floats]:
        logits = columns @ parameters
        totals = normalisers(logits, sizes)
        expected = sizes * np.exp(logits - totals)
        value = (shares * totals).sum() - (shares * counts * logits).sum()
        gradient = np.tensordot(shares * (expected - counts), columns, 2)
        return value + ridge * parameters @ parameters / 2, gradient + ridge * parameters

    bounds = optimize.Bounds(least)
    found = optimize.minimize(loss, first, jac=True, bounds=bounds, options={"ftol": 1e-7})
    return found.x, found.fun


def _fit_sigmoid(
    columns: Floats, right: Floats, totals: Floats, ridge: float, found: Floats, least: Floats
) -> tuple[Floats, float]:
    """By Newton's method, which takes a tenth of L-BFGS's passes over these correlated columns."""

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logits = columns @ parameters
        softplus = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0)
        value = totals @ softplus - right @ logits + ridge * parameters @ parameters / 2
        return float(value), np.exp(logits - softplus)

    value, chances = loss(found)
    for _ in range(_MOST_STEPS):
        gradient = (totals * chances - right) @ columns + ridge * found
        scaled = columns * np.sqrt(totals * chances * (1 - chances))[:, None]
        hessian = scaled.T @ scaled
        root = np.linalg.cholesky(hessian + (ridge + 1e-12 * hessian.trace()) * np.eye(len(found)))
        target, bounds = -np.linalg.solve(root, gradient), (least - found, np.inf)
        step = optimize.lsq_linear(root.T, target, bounds, "bvls").x
        while (promise := -gradient @ step) > _SETTLED * value:
            if (tried := loss(found + step))[0] <= value - 0.1 * promise:
                break
            step /= 2
        else:
            break
        found, (value, chances) = found + step, tried
    return found, value
