"""Gaussian noise on each class's weights, shaped like the reference model's own uncertainty.

Class k's noise has the covariance sigma^2 A_k^-1, where A_k is that class's block of the logistic
loss's Hessian on the reference's rows. A refit moves the weights in just that shape.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from manyclass._certify.linear import LinearRows, own_column, rivals, squares, with_constant
from manyclass._core.arrays import Floats, Matrix, dense

_MOST_FEATURES = 2100
_MOST_WORK = 1e12  # Multiply-adds. Past either limit the blocks are diagonal, and far less apt.
_ROWS_PER_FEATURE = 12


@dataclass(frozen=True)
class Margins:
    """Rows by rivals: the label's lead, in standard deviations of the noise at sigma = 1."""

    before: Floats  # Under the reference.
    after: Floats  # Under the model, scaled to lie near the reference.
    squared_distance: float  # Between the two, in the metric of the A_k.

    def nearest(self, count: int, most_rows: int) -> "Margins":
        step = -(-len(self.before) // most_rows)
        before, after = self.before[::step], self.after[::step]
        places = np.argsort(before, axis=1)[:, :count]
        chosen = (np.take_along_axis(values, places, axis=1) for values in (before, after))
        return Margins(next(chosen), next(chosen), self.squared_distance)


def noisy_margins(
    model: LinearRows, reference_rows: Matrix, reference: Floats, temperature: float, ridge: float
) -> Margins:
    """A class that the reference lacks is anchored at the mean of those that it has."""
    n_classes = model.weights.shape[1]
    reference = reference - reference.mean(axis=1, keepdims=True)
    anchor = np.pad(reference, ((0, 0), (0, n_classes - reference.shape[1])))
    weights = model.weights - model.weights.mean(axis=1, keepdims=True)
    scored, known = with_constant(model.matrix), with_constant(reference_rows)
    # The prior may not depend on which further features the scored rows bring.
    n_features = int(np.count_nonzero(np.asarray(squares(known).sum(axis=0))))
    work = n_classes * n_features**2 * (len(model.codes) + _ROWS_PER_FEATURE * n_features)
    is_full = n_features <= _MOST_FEATURES and work <= _MOST_WORK
    scored = dense(scored) if is_full else scored

    variances = np.empty((len(model.codes), n_classes))
    distance, scored_squares = _Distance(), None if is_full else squares(scored)
    for k, curvatures in enumerate(_curvatures(known, anchor, temperature)):
        if is_full:
            root = _block_root(known, curvatures, ridge, n_features)
            solved = linalg.solve_triangular(root, scored.T, lower=True, check_finite=False)
            variances[:, k] = np.einsum("ij,ij->j", solved, solved)
            block = root @ root.T
        else:
            rows = np.flatnonzero(curvatures > 1e-3 * curvatures.max())
            block = squares(known[rows]).T @ curvatures[rows] + ridge
            variances[:, k] = scored_squares @ (1 / block)
        distance.add(block, weights[:, k] - anchor[:, k], weights[:, k])
    scale, squared_distance = distance.least()

    spreads = np.sqrt(own_column(variances, model.codes) + rivals(variances, model.codes))

    def leads(scores: Floats) -> Floats:
        return (own_column(scores, model.codes) - rivals(scores, model.codes)) / spreads

    return Margins(leads(scored @ anchor), leads(scale * (scored @ weights)), squared_distance)


def _curvatures(rows: Matrix, weights: Floats, temperature: float) -> Iterator[Floats]:
    """p (1 - p) on every row, a class at a time."""
    spans = [slice(start, start + 1024) for start in range(0, rows.shape[0], 1024)]
    weights = weights / temperature
    totals = np.concatenate([special.logsumexp(rows[span] @ weights, axis=1) for span in spans])
    for start in range(0, weights.shape[1], 32):
        probabilities = np.exp(np.minimum((rows @ weights[:, start : start + 32]).T - totals, 0))
        yield from probabilities * (1 - probabilities)


def _block_root(rows: Matrix, curvatures: Floats, ridge: float, n_features: int) -> Floats:
    """The Cholesky factor of a block, from a sample of the rows in proportion to curvature."""
    quantum = float(curvatures.sum()) / max(_ROWS_PER_FEATURE * n_features, 4000) or 1.0
    draws = np.diff(np.floor(np.cumsum(curvatures) / quantum + 0.5), prepend=0)
    chosen = dense(rows[np.flatnonzero(draws)])
    chosen *= np.sqrt(quantum * draws[draws > 0])[:, None]
    block = chosen.T @ chosen
    # The relative part keeps the block well conditioned, so that its rounding stays negligible.
    block[np.diag_indices_from(block)] += ridge + 1e-7 * block.diagonal()
    return linalg.cholesky(block, lower=True, check_finite=False)


class _Distance:
    """The sum over classes of |change + t weights - v|^2 in A_k, least over t > -1 and v.

    Scaling all weights by 1 + t, and adding one vector v to every class, changes no prediction.
    """

    def __init__(self) -> None:
        self._blocks: Any = 0.0
        self._images: Any = 0.0
        self._products: Any = 0.0

    def add(self, block: Floats, change: Floats, weights: Floats) -> None:
        pair = np.column_stack([change, weights])
        image = block @ pair if block.ndim == 2 else block[:, None] * pair
        self._blocks += block
        self._images += image
        self._products += pair.T @ image

    def least(self) -> tuple[float, float]:
        """The scale 1 + t, and the sum."""
        if self._blocks.ndim == 2:
            shifts = linalg.cho_solve(linalg.cho_factor(self._blocks), self._images)
        else:
            shifts = self._images / self._blocks[:, None]
        form = self._products - self._images.T @ shifts
        step = max(-form[0, 1] / form[1, 1], -0.99) if form[1, 1] > 0 else 0.0
        at = np.array([1, step])
        rounding = 1e-6 * float(np.abs(at) @ np.abs(self._products) @ np.abs(at))
        return 1 + step, max(float(at @ form @ at), 0.0) + rounding
