"""The encoder for LIBSVM files, whose features are known by their index as written."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._features.base import Affine, require_width, select_columns
from manyclass._features.numbers import as_features, mean_and_scale
from manyclass._readers.batch import Batch

_DENSE_SHARE = 0.5


@dataclass(frozen=True)
class IndexedEncoder:
    """Its features are the indices that the training rows used, so no file's base is guessed.

    Mostly filled files are standardised. Sparse ones are only divided, into [-1, 1], and columns
    already inside keep their proportions, which may be weights such as tf-idf.
    """

    indices: Integers
    means: Floats | None
    scales: Floats
    index_base: int  # These two say how the columns of an array are numbered.
    width: int

    @classmethod
    def fit(cls, batch: Batch, file_indices: range) -> "IndexedEncoder":
        indices = np.unique(batch.cells.indices)
        if not len(indices):
            raise InputError(f"{batch.origin.name}: the training rows have no features.")
        matrix = select_columns(batch.cells, indices)[0]
        if matrix.nnz >= _DENSE_SHARE * len(batch) * len(indices):
            means, scales = map(
                np.array, zip(*map(mean_and_scale, matrix.toarray().T), strict=True)
            )
            return cls(indices, means, scales, file_indices.start, len(file_indices))
        tops = abs(matrix).max(axis=0).toarray().ravel()
        scales = np.maximum(tops, min(1.0, tops.max() or 1.0))
        return cls(indices, None, scales, file_indices.start, len(file_indices))

    @property
    def n_features(self) -> int:
        return len(self.indices)

    def encode(self, batch: Batch) -> tuple[Matrix, int]:
        if batch.kind == "table":
            raise InputError(
                f"{batch.origin.name} is a table, but the model was trained on a LIBSVM file. "
                "Give lines such as '3 1:0.5 7:2'."
            )
        if batch.kind == "array":
            require_width(batch, self.width)
            cells = sparse.csr_matrix(batch.cells, dtype=np.float64)
            if not (is_finite := np.isfinite(cells.data)).all():
                row = int(np.searchsorted(cells.indptr, is_finite.argmin(), "right")) - 1
                column = cells.indices[is_finite.argmin()]
                raise InputError(f"{batch.where(row)}: column {column} is NaN or infinite.")
            matrix, dropped = select_columns(cells, self.indices - self.index_base)[0], 0
        else:
            matrix, dropped = select_columns(batch.cells, self.indices)
        with np.errstate(over="ignore"):
            if self.means is not None:
                return as_features((matrix.toarray() - self.means) / self.scales), dropped
            matrix.data = as_features(matrix.data / self.scales[matrix.indices])
        return matrix, dropped

    def feature_names(self) -> list[str]:
        return [f"feature {index}" for index in self.indices.tolist()]

    def affine(self) -> Affine:
        zeros = np.zeros(self.n_features)
        offsets = zeros if self.means is None else -self.means / self.scales
        return Affine(self.indices.tolist(), 1 / self.scales, offsets, zeros)

    def describe(self) -> str:
        span = f"{self.indices[0]:,} to {self.indices[-1]:,}"
        return f"{counted(self.n_features, 'LIBSVM feature')} (indices {span})"
