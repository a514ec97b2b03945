"""The coordinates that the dual solver works in: the features, or their principal axes.

Its step sizes are per coordinate, so they can only undo correlations after a rotation. A block
norm does not notice one. On dense data it saves half of the epochs or more, and costs a copy.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Data, Shard, total
from manyclass._data.dataset import Dataset
from manyclass._norms.block import BlockNorm
from manyclass._numerics.threads import map_spans
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.config import DualConfig

_SAMPLED_ROWS_PER_FEATURE = 20


def is_worth_rotating(problem: Problem, config: DualConfig, *, wants_dense: bool) -> bool:
    """Whether the rotation and its eigendecomposition each cost no more than a few epochs.

    With ``wants_dense``, sparse rows are rotated too, unless that multiplies their size.
    """
    layout, (n_features, n_classes) = problem.data.layout, problem.data.weights_shape
    is_full = layout.n_entries >= config.rotated_density * layout.n_rows * n_features
    n_classes = max(n_classes, config.least_classes)
    return (
        isinstance(problem.norm, BlockNorm)
        and (layout.is_dense or (wants_dense and is_full))
        and n_features <= config.rotated_features_per_class * n_classes
        and n_features**2 <= 2 * layout.n_rows * n_classes
    )


@dataclass(frozen=True)
class Basis:
    axes: Floats | None  # Original features x working features.

    @classmethod
    def principal(cls, data: Data) -> "Basis":
        n_rows, _, n_features, _, bias, _ = data.layout
        stride = max(1, n_rows // max(2000, _SAMPLED_ROWS_PER_FEATURE * n_features))
        gram = total(data, partial(_sampled_gram, stride))
        used = n_features if bias else n_features - 1
        # The working rows get a constant column of zeros, which maps to nothing.
        axes = np.zeros((n_features, used + 1))
        axes[:used, :used] = np.linalg.eigh(gram[:used, :used])[1]
        return cls(axes)

    def rotated(self, data: Dataset, dtype: type) -> Floats:
        assert self.axes is not None
        rows = data.rows
        axes: Floats = self.axes[:, :-1].astype(dtype)
        rotated: Floats = np.empty((rows.n_rows, axes.shape[1]), dtype)

        def fill(part: slice) -> None:
            for start in range(part.start, part.stop, 1024):
                span = slice(start, min(start + 1024, part.stop))
                np.matmul(rows.take(span, dtype), axes, out=rotated[span])

        map_spans(fill, rows.n_rows, rotated.size, data.n_threads)
        return rotated

    def enter(self, weights: Floats) -> Floats:
        return weights if self.axes is None else self.axes.T @ weights

    def leave(self, weights: Floats) -> Floats:
        """A copy of working weights in the original coordinates."""
        return weights.copy() if self.axes is None else self.axes @ weights


def _sampled_gram(stride: int, shard: Shard) -> Floats:
    sample = shard.data.rows.take(slice(None, None, stride))
    return sample.T @ sample
