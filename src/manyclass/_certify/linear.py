"""A linear model and its rows, as the bounds that look inside a model take them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyclass._bounds import summary
from manyclass._core.arrays import Floats, Integers, Matrix

_BLOCK_CELLS = 2**20
FIXED_SPACE = (
    "The features were fixed in advance: nothing outside the model was fitted to these rows.",
    "The model's classes were fixed in advance, or are all the labels that can occur.",
)


@dataclass(frozen=True)
class LinearRows:
    """A row's scores are ``[x, 1] @ weights``, so the last row of weights is the intercept."""

    matrix: Matrix
    codes: Integers  # UNKNOWN makes a row an error, whatever its scores.
    weights: Floats
    n_unused: int = 0  # Further features that these rows happen not to have.

    def blocks(self) -> Iterator[tuple[Matrix, Integers]]:
        """Rows in float64 with their constant column, and their labels."""
        n_features, n_classes = self.weights.shape
        is_sparse = sparse.issparse(self.matrix)
        size = max(256, _BLOCK_CELLS // max(n_classes, 0 if is_sparse else n_features))
        for start in range(0, len(self.codes), size):
            span = slice(start, start + size)
            yield with_constant(self.matrix[span]), self.codes[span]


def with_constant(matrix: Matrix) -> Matrix:
    """In float64."""
    return summary.with_constant(matrix.astype(np.float64, copy=False), intercept=True)


def squares(matrix: Matrix) -> Matrix:
    return matrix.multiply(matrix) if sparse.issparse(matrix) else matrix * matrix


def squared_lengths(matrix: Matrix) -> Floats:
    return np.asarray(squares(matrix).sum(axis=1)).ravel()


def own_column(values: Floats, codes: Integers) -> Floats:
    return values[np.arange(len(codes)), codes][:, None]


def rivals(values: Floats, codes: Integers) -> Floats:
    """Each row without the column of its label."""
    is_rival = np.arange(values.shape[1]) != codes[:, None] % values.shape[1]
    return values[is_rival].reshape(len(codes), values.shape[1] - 1)
