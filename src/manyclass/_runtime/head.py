"""The part of a model that leads from features to scores, and from scores to probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.csr import as_scipy, is_sparse
from manyclass._core.errors import InputError
from manyclass._features.kernels import Kernel
from manyclass._prediction import ranking
from manyclass._runtime.weights import Weights

_BLOCK_CELLS = 2**18

Where = Callable[[int], str]  # From a row's number to its place, for messages.


def row_of_X(row: int) -> str:
    return f"X, row {row} (counted from 0)"


@dataclass(frozen=True, eq=False)
class KernelMap:
    """From a row's features to its kernel values with the landmarks."""

    kernel: Kernel
    stored_landmarks: Matrix  # Training rows; for a precomputed kernel, their positions.
    n_features: int
    approximation: str  # "exact" or "nystroem".

    @property
    def gamma(self) -> float | None:
        return self.kernel.gamma

    @property
    def landmarks(self) -> Matrix:
        """As a NumPy array or a SciPy matrix."""
        return as_scipy(self.stored_landmarks)

    def values(self) -> Callable[[Matrix], Floats]:
        return self.kernel.against(self.stored_landmarks)


@dataclass(frozen=True, eq=False)
class Head:
    """Scores are the features, or their kernel values, times the weights plus the intercept."""

    weights: Weights
    intercept: Floats
    classes: Array  # Sorted.
    temperature: float | None = None  # Of the softmax. Without one, it gives no probabilities.
    kernel_map: KernelMap | None = None

    @property
    def n_features(self) -> int:
        return self.kernel_map.n_features if self.kernel_map else self.weights.shape[0]

    def score_blocks(
        self,
        features: Matrix,
        where: Where = row_of_X,
        kernel_values: Callable[[Matrix], Floats] | None = None,
    ) -> Iterator[Floats]:
        """One block of rows or more, so that memory does not grow as rows x classes."""
        n_rows = features.shape[0]
        expand = kernel_values or (self.kernel_map and self.kernel_map.values())
        n_inputs = 0 if is_sparse(features) and not expand else self.weights.shape[0]
        size = max(256 if expand else 64, _BLOCK_CELLS // max(len(self.classes), n_inputs))
        for start in range(0, max(n_rows, 1), size):
            rows = features if n_rows <= size else features[start : start + size]
            with np.errstate(all="ignore"):
                scores = self.weights.scores(expand(rows) if expand else rows)
                scores += self.intercept
            if np.count_nonzero(np.isfinite(scores)) < scores.size:
                place = where(start + int(np.isfinite(scores).all(axis=1).argmin()))
                raise InputError(
                    f"{place}: the scores are not finite. Scale the row like the training rows."
                )
            yield scores

    def probabilities(self, scores: Floats) -> Floats:
        """Without a temperature they only rank, which is all that label sets need of them."""
        return ranking.probabilities(scores, self.temperature or 1)

    def log_probabilities(self, scores: Floats) -> Floats:
        return ranking.log_probabilities(scores, self.temperature or 1)

    def precise_probabilities(self, scores: Floats) -> Floats:
        """In float64, as guarantees take them: in float32, many confident rows would tie at 1."""
        return self.probabilities(scores.astype(np.float64))


def gather(blocks: Iterator[Floats], n_rows: int, reduce: Callable[[Floats], Array]) -> Array:
    """Stack ``reduce(block)`` over all blocks, without holding the result twice."""
    first = reduce(next(blocks))
    if len(first) == n_rows:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[: len(first)], filled = first, len(first)
    for block in blocks:
        result[filled : filled + len(block)] = reduce(block)
        filled += len(block)
    return result
