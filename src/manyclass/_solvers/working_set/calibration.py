"""Probabilities from a row's best few scores, so that no other class need be scored.

Each of the best classes has a logit that rises with its score z, with sqrt(z) and with z over the
row's best score, and falls with the logarithm of its rank. Every other class has the logit of the
last of them, less a penalty. With one label a row a softmax follows, and with label sets a sigmoid.
The logits are linear in the parameters, so the fit is convex.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from manyclass._core.arrays import Array, Floats

_RIDGE = 1e-3  # It keeps the parameters finite if every held-out row is right.
# The signs keep the probabilities in the order of the scores.
_BOUNDS = ((1e-3, None), *[(0, None)] * 5, (None, None))
_LEAST_BEST = 0.02  # It stops the ratio to a best score near zero from growing without limit.


@dataclass(frozen=True)
class Calibration:
    parameters: tuple[float, ...]  # Of the columns of the design.
    unit: float  # Scores are divided by this.
    n_top: int
    n_classes: int
    is_exclusive: bool  # Whether a row has exactly one label.

    def probabilities(self, top_scores: Floats) -> tuple[Floats, Floats]:
        """For rows x ``n_top`` scores, best first: their probabilities, and each other class's."""
        logits = _design(top_scores / self.unit) @ self.parameters
        if self.is_exclusive:
            found = np.exp(logits - _normalisers(logits, _sizes(self.n_top, self.n_classes)))
        else:
            found = special.expit(logits)
        return found[:, :-1], found[:, -1]


def fit_calibration(
    top_scores: Floats, is_right: Array, n_labels: Array, row_weights: Floats, n_classes: int
) -> tuple[Calibration, float]:
    """Fit to held-out rows, given which of their best classes are right. Also give the log loss."""
    n_top, is_exclusive = top_scores.shape[1], bool((n_labels == 1).all())
    unit = float(np.abs(top_scores[:, 0]).mean()) or 1.0
    design, sizes = _design(top_scores / unit), _sizes(n_top, n_classes)
    counts = np.column_stack([is_right, n_labels - is_right.sum(axis=1)])
    shares = row_weights[:, None] / row_weights.sum()
    ridge = _RIDGE / len(shares)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logits = design @ parameters
        if is_exclusive:
            totals = _normalisers(logits, sizes)
            expected = sizes * np.exp(logits - totals)
        else:
            totals = (np.logaddexp(0, logits) @ sizes)[:, None]
            expected = sizes * special.expit(logits)
        value = (shares * totals).sum() - (shares * counts * logits).sum()
        gradient = np.tensordot(shares * (expected - counts), design, 2)
        return value + ridge * parameters @ parameters / 2, gradient + ridge * parameters

    first = np.array([1.0, 4.0, 1.0, 0.5, 1.0, 1.0, 0.0 if is_exclusive else -5.0])
    found = optimize.minimize(loss, first, jac=True, bounds=_BOUNDS, options={"ftol": 1e-7})
    calibration = Calibration(tuple(found.x.tolist()), unit, n_top, n_classes, is_exclusive)
    return calibration, float(found.fun - ridge * found.x @ found.x / 2)


def _design(scores: Floats) -> Floats:
    """Rows x (the best classes, and one for the rest) x parameters."""
    n_top = scores.shape[1]
    # Classes that tie all take the last of their ranks.
    is_last = np.diff(scores, append=-np.inf) < 0
    ranks = np.where(is_last, np.arange(1, n_top + 1), n_top)
    ranks = np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1]
    scores, ranks = (np.column_stack([part, part[:, -1]]) for part in (scores, ranks))
    roots, is_rest = np.sqrt(np.maximum(scores, 0)), np.arange(n_top + 1) == n_top
    relative = scores / (np.maximum(scores[:, :1], 0) + _LEAST_BEST)
    columns = scores, roots, relative, -np.log(ranks), -1.0 * is_rest, -roots * is_rest, 1.0
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _sizes(n_top: int, n_classes: int) -> Floats:
    return np.append(np.ones(n_top), n_classes - n_top)


def _normalisers(logits: Floats, sizes: Floats) -> Floats:
    """The first logit of a row is its largest."""
    return logits[:, :1] + np.log(np.exp(logits - logits[:, :1]) @ sizes)[:, None]
