"""From every class's score on a few rows: whether a full epoch is due, and how deep it goes."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._losses.base import Loss
from manyclass._losses.summed_step import FAR_BELOW
from manyclass._numerics.simd import padded_copy

_DEPTHS = [1.25 * 1.05**k for k in range(75)]
# Bounds on a sampled class's curvature over the ridge. Above the second, a sample is too rough a
# picture of the tail to converge on; below the first, it gains nothing.
_ROUGHNESS = (0.02, 0.3)
_LEAST_DEPTH = 4.0
_STALE = 2.0  # A sample may grow this much noisier than a fresh one.


@dataclass(frozen=True)
class Demand:
    is_due: bool  # Whether this epoch is a full one.
    limit: int  # The most competitors that it may keep in a row.
    entries_per_row: float  # What the memory allows, on average.
    allowance: float  # The gap, per unit of weight, that may be left to the other classes.
    response: float  # How far a row's score moves with its dual, under the regulariser alone.


class MarginSample:
    def __init__(self, loss: Loss, demand: Demand, scores: Floats, labels: Integers) -> None:
        self._loss, self._demand, self._scores, self._labels = loss, demand, scores, labels
        self._whole = self._mean_loss(scores)

    def outside(self, log_importance: Floats) -> float:
        """The mean loss that the other classes add. Their log importance is minus infinity."""
        return self._left_out(log_importance == 0)

    def depth(self, limit: int) -> float:
        own = self._scores[np.arange(len(self._labels)), self._labels]
        behind = own[:, None] - self._scores
        return _depth(
            lambda depth: self._left_out(behind <= depth) <= self._demand.allowance,
            lambda depth: np.minimum((behind <= depth).sum(axis=1), limit).mean(),
            self._demand,
        )

    def _left_out(self, is_active: Array) -> float:
        return max(self._whole - self._mean_loss(np.where(is_active, self._scores, FAR_BELOW)), 0.0)

    def _mean_loss(self, scores: Floats) -> float:
        block = padded_copy(scores, np.float64)
        return float(self._loss.values(block, self._labels, scores.shape[1]).mean())


class SoftmaxSample:
    """An error e in a row's probabilities adds about response / 2 * |e|^2 to the gap."""

    def __init__(self, loss: Loss, demand: Demand, scores: Floats, labels: Integers) -> None:
        self._demand, self._scores = demand, scores
        self._probabilities = special.softmax(scores, axis=1)
        # Running sums over a thinned, sorted copy answer for any depth at once.
        stride = max(1, scores.size // 2**19) | 1
        self._sorted = np.sort(self._probabilities.ravel()[::stride]).astype(np.float64)
        self._per_row = stride / len(scores)
        self._sums = np.concatenate([[0], np.cumsum(self._sorted)])
        self._squares = np.concatenate([[0], np.cumsum(self._sorted**2)])

    def outside(self, log_importance: Floats) -> float:
        errors = special.softmax(self._scores + log_importance, axis=1) - self._probabilities
        gaps = self._demand.response / 2 * np.einsum("ij,ij->i", errors, errors)
        fresh = self._noise(self.depth(log_importance.shape[1]))
        return max(float(np.minimum(gaps, 1.0).mean()) - _STALE * fresh, 0.0)

    def depth(self, limit: int) -> float:
        """Minus the logarithm of the probability from which a class is surely active."""

        def is_enough(depth: float) -> bool:
            roughness = self._demand.response * math.exp(-depth)
            is_quiet = bool(self._noise(depth) <= self._demand.allowance)
            return depth >= _LEAST_DEPTH and roughness <= _ROUGHNESS[is_quiet]

        return _depth(is_enough, lambda depth: min(self._count(depth), limit), self._demand)

    def _noise(self, depth: float) -> float:
        below = np.searchsorted(self._sorted, level := math.exp(-depth))
        variance = (level * self._sums[below] - self._squares[below]) * self._per_row
        return float(self._demand.response / 2 * variance)

    def _count(self, depth: float) -> float:
        below = np.searchsorted(self._sorted, level := math.exp(-depth))
        return float(len(self._sorted) - below + self._sums[below] / level) * self._per_row


def _depth(
    is_enough: Callable[[float], bool], count: Callable[[float], float], demand: Demand
) -> float:
    """The least depth that is enough, as far as the memory goes."""
    place = bisect.bisect_left(_DEPTHS, True, hi=len(_DEPTHS) - 1, key=is_enough)
    if count(_DEPTHS[place]) > (most := 0.8 * demand.entries_per_row):
        place = max(bisect.bisect_right(_DEPTHS, most, hi=place, key=count) - 1, 0)
    return _DEPTHS[place]
