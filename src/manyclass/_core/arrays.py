"""Names for the array types in signatures, and small helpers for arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
# A two-dimensional NumPy array or a SciPy CSR matrix; SciPy ships no types.
Matrix: TypeAlias = Any


def dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def concatenated_ranges(sizes: Integers, starts: Integers | int = 0) -> Integers:
    """``range(start, start + size)`` for each size in turn, as one array."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes - starts).repeat(sizes)


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and not isinstance(value, type)
