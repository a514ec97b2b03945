"""When active sets are chosen afresh, and how deep: judged by all scores of a few rows."""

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
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.state import Progress

_DEPTHS = [1.25 * 1.05**k for k in range(75)]


@dataclass(frozen=True)
class Demand:
    is_due: bool  # Whether this epoch is a full one.
    limit: int  # The most competitors that it may keep in a row.
    entries_per_row: float  # What the memory allows, on average.
    allowance: float  # The gap, per unit of weight, that may be left to the other classes.
    response: float  # How far a row's score moves with its dual, under the regulariser alone.
    config: DualConfig


class ActiveSetSchedule:
    """Epochs on the active classes remove the ``inside`` of the gap, and leave the ``outside``."""

    def __init__(self, problem: Problem, config: DualConfig, room: float) -> None:
        self._config, self._room, self._limit, self._caution = config, room, config.first_limit, 1.0
        # The gap that the last completion of sampled duals found, while its gradient is in force.
        self.completed_gap: float | None = None
        self.adopt(problem)

    def adopt(self, problem: Problem) -> None:
        self._problem, self._waited, self._is_choice_spoilt = problem, 0, True

    def demand(self, progress: Progress, itemsize: int) -> Demand:
        """For the next epoch. Far from the optimum, a few active classes are enough."""
        data, config = self._problem.data, self._config
        tol, value, inside, outside, ridge = progress
        is_margin = not self._problem.loss.has_probabilities
        allowance = max(config.allowance[0] * tol * value, config.allowance[1] * min(inside, value))
        is_short = outside > max(inside, allowance)
        is_old = is_margin and self._waited >= config.longest_wait
        is_due = is_short or is_old or self._is_choice_spoilt
        if is_margin and is_short and self._waited == 1 and inside < 0.5 * value:
            self._grow()  # Even a fresh choice has left too much out.
        mean_length = data.mean_squared_norm * data.total_weight / data.n_used
        demand = Demand(
            is_due,
            self._limit,
            max(self._room, config.least_active_bytes) / (2 * (8 + itemsize)),
            allowance / data.total_weight,
            self._caution * mean_length / ridge,
            config,
        )
        if is_due and not is_margin:
            self._grow()
        self._waited, self._is_choice_spoilt = 1 if is_due else self._waited + 1, False
        return demand

    def distrust(self) -> None:
        """The gap is more than the sample shows. A few rows may need larger active sets."""
        self._grow()
        self._is_choice_spoilt = True

    def wants_measurement(self, inside: float) -> bool:
        """Only a measurement renews a completion, so the run asks for one when that is spent."""
        return inside < self._config.spent_share * (self.completed_gap or 0.0)

    def record_completion(self, gap: float, upper: float, inside: float) -> None:
        if gap > self._config.rough_gap * upper:
            self._is_choice_spoilt = True
        elif gap > 0.7 * (self.completed_gap or math.inf) and inside < 0.1 * gap:
            self._is_choice_spoilt, self._caution = True, 4 * self._caution
        self.completed_gap = gap

    def prefers_dense(self, n_active: float, itemsize: int) -> bool:
        data = self._problem.data
        has_room = itemsize * data.n_classes < self._room / 2
        return has_room and n_active > self._config.dense_share * data.n_used * data.n_classes

    def _grow(self) -> None:
        self._limit = min(self._config.limit_growth * self._limit, self._problem.data.n_classes)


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
        return max(float(np.minimum(gaps, 1.0).mean()) - self._demand.config.staleness * fresh, 0.0)

    def depth(self, limit: int) -> float:
        """Minus the logarithm of the probability from which a class is surely active."""
        config = self._demand.config

        def is_enough(depth: float) -> bool:
            roughness = self._demand.response * math.exp(-depth)
            is_quiet = bool(self._noise(depth) <= self._demand.allowance)
            return depth >= config.least_depth and roughness <= config.roughness[is_quiet]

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
