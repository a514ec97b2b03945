"""The proximal map of a Schatten norm, which shrinks the singular values.

The trace norm sets most of them to zero, so only the leading ones are needed. They come from one
round of subspace iteration, started at the last step's vectors: a step then costs a few products
with a thin matrix, and no decomposition of a large one.
"""

import numpy as np
from scipy import linalg

from manyclass._core.arrays import Floats
from manyclass._norms.schatten import SchattenNorm
from manyclass._numerics.lp import lp_norm
from manyclass._objective.problem import Problem

_SPARE = 10  # Vectors beyond the rank, in which the next ones can form.
_SMALL_SIDE = 64


class SpectralMap:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.shift: Floats = np.zeros(shape[0])
        self._rng = np.random.default_rng(0)
        self._basis: Floats = np.empty((0, shape[1]))  # Leading right singular vectors, as rows.
        self._rank = 0
        self._is_partial = False

    def apply(self, problem: Problem, target: Floats, rho: float) -> tuple[Floats, float]:
        assert isinstance(problem.norm, SchattenNorm)
        p, side = problem.norm.p, min(target.shape)
        if problem.loss.sums_to_zero:
            target = target - target.mean(axis=1, keepdims=True)
        while True:
            width = self._rank + self._rank // 4 + _SPARE
            self._is_partial = p == 1 and side > max(_SMALL_SIDE, 2 * width)
            left, sizes, self._basis = (
                self._leading(target, width) if self._is_partial else _all_factors(target)
            )
            shrunk = problem.regulariser.best_lengths(
                np.full(len(sizes), rho), rho * sizes, sizes, p
            )
            self._rank = rank = int(np.count_nonzero(shrunk))
            if not self._is_partial or rank < width:
                return (left[:, :rank] * shrunk[:rank]) @ self._basis[:rank], lp_norm(shrunk, p)
            self._rank *= 2

    def dual_norm(self, problem: Problem, force: Floats) -> float:
        return problem.norm.dual(force @ self._basis.T if self._is_partial else force)

    def _leading(self, target: Floats, width: int) -> tuple[Floats, Floats, Floats]:
        fresh = self._rng.normal(size=(max(width - len(self._basis), 0), target.shape[1]))
        fresh = (fresh @ target.T) @ target
        span = linalg.qr(target @ np.vstack([self._basis[:width], fresh]).T, mode="economic")[0]
        left, sizes, right = linalg.svd(span.T @ target, full_matrices=False)
        return span @ left, sizes, right


def _all_factors(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The SVD through the smaller Gram matrix, which is much faster when one side is long."""
    if matrix.shape[0] < matrix.shape[1]:
        left, sizes, right = _all_factors(matrix.T)
        return right.T, sizes, left.T
    vectors = np.linalg.eigh(matrix.T @ matrix)[1]
    scaled = matrix @ vectors
    sizes = np.linalg.norm(scaled, axis=0)
    order = np.argsort(-sizes)
    return scaled[:, order] / np.maximum(sizes[order], 1e-300), sizes[order], vectors.T[order]
