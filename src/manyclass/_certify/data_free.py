"""The PAC-Bayes certificate with a prior that needs no data, and so no second fit.

Add standard Gaussian noise to the scaled weights. Where the model errs, the noisy margin falls
below gamma standard deviations with probability Phi(gamma) or more.
"""

import math
from itertools import product

import numpy as np
from scipy import special

from manyclass._certificates.certificate import INDEPENDENT_ROWS, Certificate
from manyclass._certificates.tails import kl_upper, past_rounding
from manyclass._certify.linear import (
    FIXED_SPACE,
    LinearRows,
    own_column,
    rivals,
    squared_lengths,
)
from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

_PRIOR_VARIANCES = 1.05 ** np.arange(200)
_GAMMAS = tuple(step / 4 for step in range(13))
_GRID_SIZE = len(_PRIOR_VARIANCES) * len(_GAMMAS)
_SEARCHED_ROWS = 2000
_SEARCHED_RIVALS = 8


def data_free_certificate(model: LinearRows, delta: float) -> Certificate:
    (n_features, n_classes), n_rows = model.weights.shape, len(model.codes)
    if n_rows < 8:
        raise InputError(f"PAC-Bayes needs 8 rows or more, and there are {n_rows}.")
    weights = model.weights - model.weights.mean(axis=1, keepdims=True)
    squared_norm = float(np.sum(weights * weights))
    dimension = (n_classes - 1) * (n_features + model.n_unused)
    price = math.log(2 * math.sqrt(n_rows) * _GRID_SIZE / delta)

    def divergence(scale: float) -> float:
        b = _PRIOR_VARIANCES
        return float(np.min(scale**2 * squared_norm / b + dimension * (1 / b - 1 + np.log(b)))) / 2

    def bound(loss: float, scale: float, gamma: float) -> float:
        return kl_upper(loss, (divergence(scale) + price) / n_rows) / float(special.ndtr(gamma))

    # The scale is part of the posterior, so it may be searched freely, and on a sample.
    step = -(-n_rows // _SEARCHED_ROWS)
    sample = LinearRows(model.matrix[::step], model.codes[::step], weights)
    rough = np.vstack(
        [
            np.sort(_leads(*block, weights), axis=1)[:, :_SEARCHED_RIVALS]
            for block in sample.blocks()
        ]
    )
    sizes = np.abs(rough[np.isfinite(rough[:, 0]), 0])
    unit = 1 / float(sizes.mean()) if sizes.any() else 1.0
    scale, gamma = min(
        product(unit * 2 ** np.arange(-2, 7, 0.25), _GAMMAS),
        key=lambda at: bound(float(near_misses(at[0] * rough, at[1]).mean()), *at),
    )

    loss, errors = 0.0, 0
    for rows, codes in model.blocks():
        leads = _leads(rows, codes, weights)
        loss += float(near_misses(scale * leads, gamma).sum()) / n_rows
        errors += int((leads.min(axis=1) <= 0).sum())
    return Certificate(
        upper=past_rounding(bound(past_rounding(loss), scale, gamma)),
        delta=delta,
        method="pac_bayes_data_free",
        rows=n_rows,
        errors=errors,
        unseen_rows=int((model.codes == UNKNOWN).sum()),
        basis=f"from the size of the weights, and the margins of {counted(n_rows, 'row')}",
        terms={"loss": loss, "kl": divergence(scale), "scale": float(scale), "gamma": gamma},
        delta_spent={f"{_GRID_SIZE:,} priors and margins, in equal parts": delta},
        assumptions=(INDEPENDENT_ROWS, *FIXED_SPACE),
    )


def near_misses(leads: Floats, gamma: float) -> Floats:
    """At least the chance that noise brings some rival within gamma of the label."""
    return -np.expm1(special.log_ndtr(leads - gamma).sum(axis=1))


def _leads(rows: Matrix, codes: Integers, weights: Floats) -> Floats:
    """The label's lead over each rival, in standard deviations of the noise."""
    scores, spreads = rows @ weights, np.sqrt(2 * squared_lengths(rows))[:, None]
    leads = (own_column(scores, codes) - rivals(scores, codes)) / spreads
    return np.where(codes[:, None] == UNKNOWN, -np.inf, leads)
