"""The sparse hinge loss of a row with scores z and label set Y: the least, over shifts t >= 0, of

    1/2 sum_{k in Y} u_k (1 + t - z_k)+^2 + 1/2 sum_{k not in Y} (z_k - B - t)+^2 + t^2 / (2 rho)

A wrong class that scores under the threshold B costs nothing, so few classes matter to a row. The
shift makes a row's classes compete; with rho = 0 there is none, and the loss is one-vs-rest.
"""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach
from manyclass._numerics.jit import helper, kernel

_MOST_NEWTON_STEPS = 100


@dataclass(frozen=True)
class SparseHinge:
    threshold: float = 0.25  # B, above 0 and below 1.
    competition: float = 4.0  # rho, not negative.

    sums_to_zero = False

    def __post_init__(self) -> None:
        if not (0 < self.threshold < 1 and 0 <= self.competition < math.inf):
            raise ValueError(f"{self} needs a threshold in (0, 1) and a finite competition >= 0.")

    @property
    def least_on_error(self) -> float:
        """With one label a row and unit label weights, if a wrong class scores as high as it."""
        return (1 - self.threshold) ** 2 / 4

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        """Each row's loss, for one label a row and unit label weights. It reorders the scores."""
        found, labels = np.empty(len(labels)), labels.astype(np.int64)
        _row_losses(scores, labels, np.ones(n_classes), self.threshold, self.competition, found)
        return found

    def supremum(self, n_classes: int, reach: Reach, n_labels: int = 1) -> float:
        """For rows of up to ``n_labels`` labels, and unit label weights."""
        return self._residual(n_classes, reach, n_labels) ** 2 / 2

    def lipschitz(self, n_classes: int, reach: Reach, n_labels: int = 1) -> Lipschitz:
        """The gradient is the vector of residuals, whose squared length is at most 2 * loss."""
        l2 = self._residual(n_classes, reach, n_labels)
        # A residual is at most |z_k|, plus 1 for a label. With a shift, the labels' residuals sum
        # to no more than the rivals', which the shift only lowers.
        l1 = reach.radius * n_classes ** (1 / reach.s)
        return Lipschitz(l2, (l2, 0.0), min(max(n_labels + l1, 2 * l1), n_classes**0.5 * l2))

    @staticmethod
    def _residual(n_classes: int, reach: Reach, n_labels: int) -> float:
        """The greatest Euclidean length of the residuals at shift 0."""
        return n_labels**0.5 + reach.radius * n_classes ** max(0.0, 1 / reach.s - 0.5)


@helper
def row_loss(
    label_scores: Floats,
    labels: Integers,
    label_weights: Floats,
    rival_scores: Floats,
    threshold: float,
    competition: float,
) -> tuple[float, float]:
    """The loss and its shift. ``rival_scores`` must hold every wrong class above the threshold.

    The slope in the shift is piecewise linear and rises, so Newton's method within a bracket ends
    at its root. Any other shift would give a value that is too large, never too small.
    """
    shift, low, high = 0.0, 0.0, math.inf
    for step in range(_MOST_NEWTON_STEPS):
        squares = slope = curvature = 0.0
        for j in range(len(labels)):
            residual, weight = max(1 + shift - label_scores[j], 0.0), label_weights[labels[j]]
            squares += weight * residual * residual
            slope += weight * residual
            curvature += weight * (residual > 0)
        for score in rival_scores:
            residual = max(score - threshold - shift, 0.0)
            squares += residual * residual
            slope -= residual
            curvature += residual > 0
        if competition == 0:
            break
        squares += shift * shift / competition
        slope += shift / competition
        low, high = (low, shift) if slope > 0 else (shift, high)
        proposal = max(shift - slope / (curvature + 1 / competition), 0.0)
        if not abs(proposal - shift) > 1e-12 * shift or step == _MOST_NEWTON_STEPS - 1:
            break
        shift = proposal if low < proposal < high else (low + high) / 2
    return squares / 2, shift


@kernel
def _row_losses(
    scores: Floats,
    labels: Integers,
    ones: Floats,
    threshold: float,
    competition: float,
    out: Floats,
) -> None:
    for i in range(len(out)):
        row = scores[i]
        row[0], row[labels[i]] = row[labels[i]], row[0]
        rivals = row[1 : len(ones)]
        out[i] = row_loss(row[:1], labels[i : i + 1], ones, rivals, threshold, competition)[0]
