"""Approximations to the loss's Hessian with one block per class, and their inverses.

Here and in the rest of this package, weights are classes x features.
"""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from manyclass._core.arrays import Floats, Integers
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Curved
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.problem import Problem

_BLOCK_CELLS = 2**25  # Class blocks and their inverses then take 540 MB at most.
_SAMPLE_CELLS = 2**22  # Curvatures of sampled rows x classes.
_ROWS_PER_BLOCK = 2000
_INVERSE_PER_ENTRY = 2000  # Beyond it, inverting a block costs more than the passes that it spares.
_SHARED_SHARE = 0.05  # Of the all-class Gram matrix: it covers rows that a class's sample missed.
_JITTER = 1e-10


class Preconditioner(Protocol):
    ridges: Floats  # The ones in force, which may lag a little behind those asked for.
    diagonal: Floats  # Of the Hessian, averaged over classes.
    ignores_shifts: bool  # Whether the loss stays as it is when all scores of a row rise alike.

    def set_ridges(self, ridges: Floats) -> None:
        """From now on, invert block j plus ``ridges[j]`` times the identity."""

    def solve(self, stack: Floats) -> Floats:
        """Apply each class's inverse to its row, in each matrix of ``stack``."""

    def solve_blend(self, shares: Floats, vectors: Floats) -> Floats:
        """Apply the sum of all classes' inverses, weighted by ``shares``, to each vector."""


def has_class_blocks(data: Data) -> bool:
    n_features, n_classes = data.weights_shape
    if data.is_multi_label and n_features**3 > _INVERSE_PER_ENTRY * data.layout.n_entries:
        return False  # With one label, such rows go to the dual solver.
    return n_classes * n_features**2 <= _BLOCK_CELLS


def preconditioner_bytes(data: Data) -> int:
    n_features, n_classes = data.weights_shape
    sample = 24 * n_classes * _sample_size(data)
    return sample + 16 * n_classes * n_features ** (2 if has_class_blocks(data) else 1)


def build_preconditioner(
    problem: Problem, weights: Floats, rng: np.random.Generator
) -> Preconditioner:
    """From the curvature at ``weights`` (features x classes) on a sample of the rows."""
    data = problem.data
    assert isinstance(data, Dataset)
    assert isinstance(problem.loss, Curved)
    chosen, row_weights = _sample(data.row_weights, _sample_size(data), rng)
    rows = data.rows if len(chosen) == data.rows.n_rows else data.rows.subset(chosen)
    scores = padded_zeros(len(chosen), data.n_classes, np.float64)
    rows.scores(slice(0, len(chosen)), padded_copy(weights, np.float64), scores)
    problem.loss.values(scores, data.labels[chosen], data.n_classes)
    curvatures = problem.loss.curvatures(scores[:, : data.n_classes], data.labels[chosen])
    curvatures = np.multiply(curvatures.T, row_weights, order="C")
    curvatures += 1e-250  # Even where the loss has underflowed, a block needs some scale.
    shares, ignores_shifts = curvatures.sum(axis=1) / curvatures.sum(), not data.is_multi_label
    if not has_class_blocks(data):
        squares = rows.column_squares(curvatures.sum(axis=0))
        return Diagonal(np.outer(shares, squares), ignores_shifts)

    def gram(importances: Floats, size: int) -> Floats:
        picked, factors = _sample(importances, size, rng)
        scaled = rows.take(picked) * np.sqrt(factors)[:, None]
        return scaled.T @ scaled

    size = min(_ROWS_PER_BLOCK, 200 + 10 * rows.n_features)
    blocks = shares[:, None, None] * gram(curvatures.sum(axis=0), 2 * _ROWS_PER_BLOCK)
    if weights.any():  # At zero, all classes have the same block.
        blocks *= _SHARED_SHARE
        for block, importances in zip(blocks, curvatures, strict=True):
            block += gram(importances, size)
    return ClassBlocks(blocks, ignores_shifts)


def _sample_size(data: Data) -> int:
    return min(data.layout.n_rows, 60_000, max(1000, _SAMPLE_CELLS // data.n_classes))


def _sample(importances: Floats, size: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """About ``size`` rows, by systematic sampling, and weights that keep sums unbiased."""
    if len(importances) <= size:
        return np.arange(len(importances)), importances
    probabilities = np.minimum(importances * (size / importances.sum()), 1.0)
    marks = (np.cumsum(probabilities) + rng.random()).astype(np.int64)
    picked = np.flatnonzero(np.diff(marks, prepend=0))
    return picked, importances[picked] / probabilities[picked]


class ClassBlocks:
    """One features x features block per class, inverted through its Cholesky factor."""

    def __init__(self, blocks: Floats, ignores_shifts: bool) -> None:
        self._blocks, self.ignores_shifts = blocks, ignores_shifts
        self._inverses = np.empty_like(blocks)
        self.ridges = np.full(len(blocks), np.nan)
        self.diagonal = np.einsum("jkk->k", blocks) / len(blocks)

    def set_ridges(self, ridges: Floats) -> None:
        for j in np.flatnonzero(~(np.abs(np.log(ridges / self.ridges)) < 0.1)):
            self._inverses[j] = _invert(self._blocks[j], ridges[j])
            self.ridges[j] = ridges[j]

    def solve(self, stack: Floats) -> Floats:
        return np.matmul(stack.swapaxes(0, 1), self._inverses).swapaxes(0, 1)

    def solve_blend(self, shares: Floats, vectors: Floats) -> Floats:
        return vectors @ np.tensordot(shares, self._inverses, 1)


def _invert(block: Floats, ridge: float) -> Floats:
    diagonal = block.diagonal()
    for jitter in (_JITTER, 1e-6, 1e-2):
        matrix = block.copy()
        np.fill_diagonal(matrix, diagonal * (1 + jitter) + ridge)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            inverse_factor: Floats = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            return inverse_factor.T @ inverse_factor
    return np.diag(1 / (diagonal + ridge))


class Diagonal:
    """For more features than blocks allow."""

    def __init__(self, diagonals: Floats, ignores_shifts: bool) -> None:
        self._diagonals, self.ignores_shifts = diagonals, ignores_shifts
        self.diagonal = diagonals.mean(axis=0)
        self.set_ridges(np.ones(len(diagonals)))

    def set_ridges(self, ridges: Floats) -> None:
        self.ridges = ridges
        self._inverses = 1 / (self._diagonals + ridges[:, None])

    def solve(self, stack: Floats) -> Floats:
        return stack * self._inverses

    def solve_blend(self, shares: Floats, vectors: Floats) -> Floats:
        return vectors * (shares @ self._inverses)
