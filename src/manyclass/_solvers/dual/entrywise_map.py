"""The proximal map of an entrywise norm, which shrinks each entry. At p = 1 it is a soft threshold.

A sum-to-zero constraint is met by ascent on its multipliers, which are kept from step to step.
"""

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.entrywise import EntrywiseNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Regulariser

_ROUNDS = 10


class EntrywiseMap:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.shift: Floats = np.zeros(shape[0])

    def apply(self, problem: Problem, target: Floats, rho: float) -> tuple[Floats, float]:
        assert isinstance(problem.norm, EntrywiseNorm)
        for _ in range(_ROUNDS if problem.loss.sums_to_zero else 1):
            aim = target - self.shift[:, None] / rho
            shrunk = _shrunk(np.abs(aim).ravel(), rho, problem.regulariser, problem.norm.p)
            weights = np.sign(aim) * shrunk.reshape(aim.shape)
            if problem.loss.sums_to_zero:
                self.shift = self.shift + rho * weights.mean(axis=1)
        return weights, problem.norm.value(weights)

    def dual_norm(self, problem: Problem, force: Floats) -> float:
        return problem.norm.dual(force)


def _shrunk(sizes: Floats, rho: float, regulariser: Regulariser, p: float) -> Floats:
    if p != 1:
        return regulariser.best_lengths(np.full(len(sizes), rho), rho * sizes, sizes, p)
    # The threshold t solves sum (sizes - t)+ = best_norm(rho t). Michelot's method raises it.
    radius = regulariser.best_norm(0.0)
    slope, kept, count, threshold = regulariser.best_norm(rho) - radius, sizes, 0, 0.0
    while 0 < len(kept) != count:
        count = len(kept)
        threshold = max((kept.sum() - radius) / (count + slope), 0.0)
        kept = kept[kept > threshold]
    return np.maximum(sizes - threshold, 0)
