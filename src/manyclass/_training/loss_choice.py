"""Which options the sparse hinge loss can honour, and when ``loss="auto"`` takes it."""

import math
from dataclasses import replace

from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory
from manyclass._losses import AUTO, SPARSE_HINGE
from manyclass._solvers.dual.memory import Footprint
from manyclass._solvers.working_set.tuning import ENOUGH_FOR_ACCURACY
from manyclass._training.options import FitOptions

# With this many classes and weights on sparse rows, the two losses are about equally accurate.
_MANY_CLASSES, _MANY_WEIGHTS = 1000, 2**25
_SPARSE_SHARE = 0.05
_FEWEST_CLASSES = 100  # With fewer, the weights would not be sparse.


def resolved(options: FitOptions, shape: tuple[int, int], n_entries: int, c: int) -> FitOptions:
    """With a loss in the place of "auto", for rows of this shape in memory and ``c`` classes."""
    if options.loss != AUTO:
        return options
    n_rows, n_features = shape
    is_better = (
        is_for_sparse_weights(options, c, n_features)
        and n_entries <= _SPARSE_SHARE * n_rows * n_features
    )
    is_needed = c >= _FEWEST_CLASSES and not fits_in_memory(Footprint(n_features, c).weights())
    if options.beyond_sparse_hinge or not (is_better or is_needed):
        return replace(options, loss="logistic")
    is_usual = options.tol == FitOptions.tol and not options.keeps_tol
    return replace(options, loss=SPARSE_HINGE, tol=ENOUGH_FOR_ACCURACY if is_usual else options.tol)


def is_for_sparse_weights(options: FitOptions, c: int, n_features: float = math.inf) -> bool:
    """Whether ``c`` classes, on sparse rows of so many features, get the sparse hinge loss."""
    is_wide = c >= _MANY_CLASSES and n_features * c >= _MANY_WEIGHTS
    is_chosen = options.loss == AUTO and is_wide and not options.beyond_sparse_hinge
    return is_chosen or options.loss == SPARSE_HINGE


def for_shards(options: FitOptions) -> FitOptions:
    if options.loss == SPARSE_HINGE:
        raise InputError(
            "loss='sparse_hinge' needs all rows in one process's memory. Compute the Dask "
            "collection first, or use loss='logistic'."
        )
    return replace(options, loss="logistic") if options.loss == AUTO else options
