"""The accuracy of a vote among nearest rows: a cheap sign of what a kernel could reach."""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Integers, Matrix, dense
from manyclass._core.csr import product

_VOTERS = (1, 5, 15)
_BLOCK_CELLS = 2**21


class Votes(NamedTuple):
    accuracy: float  # Of the best number of voters.
    n_rows: int


def neighbour_votes(
    matrix: Matrix, labels: Integers, groups: Integers | None, rows: Integers
) -> Votes:
    """Each of ``rows`` is judged by the rows of other groups, or by all other rows."""
    groups = np.arange(len(labels)) if groups is None else groups
    is_dense, k = isinstance(matrix, np.ndarray), min(max(_VOTERS), len(labels) - 1)
    squares = np.einsum("ij,ij->i", matrix, matrix) if is_dense else matrix.power(2).sum(axis=1)
    halves, columns = np.ravel(squares) / 2, matrix.T if is_dense else matrix.T.tocsr()
    right = np.zeros(len(_VOTERS))
    for some in np.array_split(rows, min(-(-len(rows) * len(labels) // _BLOCK_CELLS), len(rows))):
        with np.errstate(all="ignore"):
            distances = dense(product(matrix[some], [columns]))
            np.subtract(halves, distances, out=distances)
        distances[groups[some, None] == groups] = np.inf
        nearest = distances.argpartition(k - 1, axis=1)[:, :k]
        order = np.take_along_axis(distances, nearest, 1).argsort(axis=1)
        voters = labels[np.take_along_axis(nearest, order, 1)]
        for place, count in enumerate(_VOTERS):
            votes = (voters[:, :count, None] == voters[:, None, :count]).sum(axis=2)
            winners = voters[np.arange(len(some)), votes.argmax(axis=1)]  # The nearest, in a tie.
            right[place] += np.count_nonzero(winners == labels[some])
    return Votes(float(right.max()) / len(rows), len(rows))
