"""The coordinates that the dual solver works in: the features, or their principal axes.

Its step sizes are per coordinate, so they can only undo correlations after a rotation. A block
norm does not notice one. On dense data it saves half of the sweeps or more, and costs a copy.
"""

from dataclasses import dataclass, replace

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem

_SAMPLED_ROWS_PER_FEATURE = 20


def is_worth_rotating(problem: Problem) -> bool:
    """Whether the rotation and its eigendecomposition each cost no more than a few sweeps."""
    data = problem.data
    n_features, n_classes = data.weights_shape
    return (
        isinstance(problem.norm, BlockNorm)
        and data.rows.is_dense
        and n_features <= 8 * n_classes
        and n_features**2 <= 2 * data.rows.n_rows * n_classes
    )


@dataclass(frozen=True)
class Frame:
    rows: Rows
    axes: Floats | None  # Original features x working features.

    @classmethod
    def choose(cls, problem: Problem, dtype: type) -> "Frame":
        data = problem.data
        if not is_worth_rotating(problem):
            return cls(data.rows, None)
        rows = data.rows
        stride = max(1, rows.n_rows // max(2000, _SAMPLED_ROWS_PER_FEATURE * rows.n_features))
        sample = rows.take(slice(None, None, stride))
        used = rows.n_features if rows.bias else rows.n_features - 1
        # The working rows get a constant column of zeros, which maps to nothing.
        axes = np.zeros((rows.n_features, used + 1))
        axes[:used, :used] = np.linalg.eigh((sample.T @ sample)[:used, :used])[1]
        return cls(rows, axes).rebuilt(data, dtype)

    def rebuilt(self, data: Dataset, dtype: type) -> "Frame":
        """The same frame, with the rotated rows computed in ``dtype``."""
        if self.axes is None:
            return self
        axes: Floats = self.axes[:, :-1].astype(dtype)
        rotated: Floats = np.empty((data.rows.n_rows, axes.shape[1]), dtype)
        for start in range(0, len(rotated), 1024):
            span = slice(start, start + 1024)
            np.matmul(data.rows.take(span, dtype), axes, out=rotated[span])
        return Frame(Rows(rotated, intercept=False), self.axes)

    def view(self, data: Dataset) -> Dataset:
        return data if self.axes is None else replace(data, rows=self.rows)

    def enter(self, weights: Floats) -> Floats:
        return weights if self.axes is None else self.axes.T @ weights

    def leave(self, weights: Floats) -> Floats:
        """A copy of working weights in the original coordinates."""
        return weights.copy() if self.axes is None else self.axes @ weights
