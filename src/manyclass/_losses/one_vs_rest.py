"""The one-vs-rest logistic loss of a row with scores t and label set Y:

    sum_{k in Y} u_k ln(1 + exp(-t_k)) + sum_{k not in Y} ln(1 + exp(t_k))

A dual is -u_k q on a label and q elsewhere, for q in [0, 1]. Its offset is the binary entropy of
q, times u_k on a label.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from manyclass._core.arrays import Floats
from manyclass._losses.base import Lipschitz, Reach
from manyclass._prediction.targets import Targets


@dataclass(frozen=True, eq=False)
class OneVsRestLogistic:
    """A :class:`Loss` whose labels are :class:`Targets`. It has no step for the dual solver."""

    label_weights: Floats  # u, which is positive.

    is_smooth = True
    has_probabilities = sums_to_zero = False

    def values(self, scores: Floats, labels: Targets, n_classes: int) -> Floats:
        own, factors = (labels.rows, labels.codes), self.label_weights[labels.codes]
        margins = scores[:, :n_classes]
        margins[own] *= -1
        tails = np.exp(-np.abs(margins))
        losses = np.log1p(tails) + np.maximum(margins, 0)
        losses[own] *= factors
        np.divide(np.where(margins > 0, 1.0, tails), 1 + tails, out=margins)
        margins[own] *= -factors
        scores[:, n_classes:] = 0
        return losses.sum(axis=1)

    def offsets(self, duals: Floats, labels: Targets, n_classes: int) -> Floats:
        own, factors = (labels.rows, labels.codes), self.label_weights[labels.codes]
        shares = duals[:, :n_classes]
        shares[own] /= -factors
        shares.clip(0, 1, out=shares)
        entropies = special.entr(shares) - special.xlog1py(1 - shares, -shares)
        entropies[own] *= factors
        shares[own] *= -factors
        duals[:, n_classes:] = 0
        return entropies.sum(axis=1)

    def masses(self, duals: Floats, labels: Targets) -> Floats:
        return np.abs(duals).sum(axis=1)

    # -s q ln(s q) is s (-q ln q) - q s ln s, and the entropy's other term is concave.
    shrink_gains = masses

    def curvatures(self, gradients: Floats, labels: Targets) -> Floats:
        sizes = np.abs(gradients)
        squares = sizes * sizes
        squares[labels.rows, labels.codes] /= self.label_weights[labels.codes]
        return np.maximum(sizes - squares, 0)

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        slopes = np.maximum(self.label_weights, 1)
        l2 = float(np.linalg.norm(slopes))
        return Lipschitz(l2=l2, pair=(l2, 0.0), l_inf=float(slopes.sum()))

    def supremum(self, n_classes: int, reach: Reach) -> float:
        slopes = np.maximum(self.label_weights, 1)
        steepest = float(np.linalg.norm(slopes, reach.s))
        return math.log(2) * float(slopes.sum()) + steepest * reach.radius
