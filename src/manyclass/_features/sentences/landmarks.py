"""Dense vectors as sparse rows: each keeps only its nearness to the few nearest landmarks.

Saved models depend on exactly these rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.csr import Csr, vstack
from manyclass._features.base import require_sound

_MOST_LANDMARKS = 2**14
_NEAREST = 64
_PRODUCTS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Landmarks:
    vectors: Array  # Of training rows, in float16.
    n_nearest: int

    def __post_init__(self) -> None:
        vectors = self.vectors
        are_sound = vectors.ndim == 2 and vectors.dtype == np.float16 and np.isfinite(vectors).all()
        require_sound(are_sound and 0 < self.n_nearest < len(vectors), "the landmarks")

    @classmethod
    def among(cls, vectors: Floats) -> Self | None:
        """None if the vectors are too few to tell near from far."""
        distinct = np.unique(vectors[vectors.any(axis=1)].astype(np.float16), axis=0)
        chosen = distinct[np.random.default_rng(0).permutation(len(distinct))[:_MOST_LANDMARKS]]
        return cls(chosen, min(_NEAREST, len(chosen) // 2)) if len(chosen) > 1 else None

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def code(self, vectors: Floats) -> Csr:
        """By how much each cosine exceeds that of the next nearest, in rows of unit length."""
        size = max(_PRODUCTS_AT_ONCE // len(self.vectors), 1)
        return vstack([self._code(vectors[at : at + size]) for at in range(0, len(vectors), size)])

    def _code(self, vectors: Floats) -> Csr:
        # The encoder rounds its vectors, so these sums are exact in whatever order they are taken.
        cosines = vectors @ self._columns
        floors = np.partition(cosines, -self.n_nearest - 1, axis=1)[:, -self.n_nearest - 1]
        rows, columns = np.nonzero(cosines > floors[:, None])
        values = (cosines[rows, columns] - floors[rows]).astype(np.float64)
        values /= np.sqrt(np.bincount(rows, values**2, len(vectors)))[rows]
        starts = rows.searchsorted(np.arange(len(vectors) + 1))
        return Csr(values.astype(np.float32), columns.astype(np.int32), starts, cosines.shape)

    @cached_property
    def _columns(self) -> Floats:
        return self.vectors.T.astype(np.float32)

    def __getstate__(self) -> dict[str, Any]:
        return {"vectors": self.vectors, "n_nearest": self.n_nearest}
