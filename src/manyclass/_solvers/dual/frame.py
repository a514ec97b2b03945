"""The coordinates that the dual solver works in: the features, or their principal axes.

Its step sizes are per coordinate, so they can only undo correlations after a rotation. A block
norm does not notice one. On dense data it saves half of the sweeps or more, and costs a copy.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Shard, total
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
        and data.layout.is_dense
        and n_features <= 8 * n_classes
        and n_features**2 <= 2 * data.layout.n_rows * n_classes
    )


@dataclass(frozen=True)
class Frame:
    axes: Floats | None  # Original features x working features.

    @classmethod
    def choose(cls, problem: Problem) -> "Frame":
        if not is_worth_rotating(problem):
            return cls(None)
        n_rows, _, n_features, _, bias, _ = problem.data.layout
        stride = max(1, n_rows // max(2000, _SAMPLED_ROWS_PER_FEATURE * n_features))
        gram = total(problem.data, partial(_sampled_gram, stride))
        used = n_features if bias else n_features - 1
        # The working rows get a constant column of zeros, which maps to nothing.
        axes = np.zeros((n_features, used + 1))
        axes[:used, :used] = np.linalg.eigh(gram[:used, :used])[1]
        return cls(axes)

    def rotated(self, rows: Rows, dtype: type) -> Floats:
        assert self.axes is not None
        axes: Floats = self.axes[:, :-1].astype(dtype)
        rotated: Floats = np.empty((rows.n_rows, axes.shape[1]), dtype)
        for start in range(0, len(rotated), 1024):
            span = slice(start, start + 1024)
            np.matmul(rows.take(span, dtype), axes, out=rotated[span])
        return rotated

    @staticmethod
    def view(data: Dataset, rotated: Floats | None) -> Dataset:
        return data if rotated is None else replace(data, rows=Rows(rotated, intercept=False))

    def enter(self, weights: Floats) -> Floats:
        return weights if self.axes is None else self.axes.T @ weights

    def leave(self, weights: Floats) -> Floats:
        """A copy of working weights in the original coordinates."""
        return weights.copy() if self.axes is None else self.axes @ weights


def _sampled_gram(stride: int, shard: Shard) -> Floats:
    sample = shard.data.rows.take(slice(None, None, stride))
    return sample.T @ sample
