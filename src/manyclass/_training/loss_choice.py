"""Which options the sparse hinge loss can honour, and when ``loss="auto"`` takes it."""

import math
from dataclasses import replace

from manyclass._core.memory import fits_in_memory
from manyclass._data.base import Data
from manyclass._losses import AUTO, SPARSE_HINGE
from manyclass._solvers.dual.memory import Footprint
from manyclass._solvers.quasi_newton.preconditioners import has_class_blocks
from manyclass._solvers.working_set.tuning import ENOUGH_FOR_ACCURACY
from manyclass._training.options import FitOptions

# With this many classes and weights on sparse rows, the two losses are about equally accurate.
_MANY_CLASSES, _MANY_WEIGHTS = 1000, 2**25
_SPARSE_SHARE = 0.05
# From so many classes and multiply-adds in a pass, a softmax takes many minutes for each C.
_COSTLY_CLASSES, _COSTLY_PASS = 10_000, 2**39
_FEWEST_CLASSES = 100  # With fewer, the weights would not be sparse.
_CHEAP_PASS = 2**24  # Multiply-adds, at which a tuned one-vs-rest logistic fit takes some seconds.


def resolved(options: FitOptions, shape: tuple[int, int], n_entries: int, c: int) -> FitOptions:
    """With a loss in the place of "auto", for rows of this shape in memory and ``c`` classes."""
    if options.loss != AUTO:
        return options
    options = replace(options, is_multi_label=False)
    n_rows, n_features = shape
    is_better = (
        is_for_sparse_weights(options, c, n_features)
        and n_entries <= _SPARSE_SHARE * n_rows * n_features
    )
    is_needed = c >= _FEWEST_CLASSES and not fits_in_memory(Footprint(n_features, c).weights())
    is_quicker = c >= _COSTLY_CLASSES and n_entries * c >= _COSTLY_PASS
    if options.beyond_sparse_hinge or not (is_better or is_needed or is_quicker):
        return _with_softmax(options)
    return _with_sparse_hinge(options)


def multi_label_candidates(options: FitOptions, data: Data) -> list[FitOptions]:
    """Each has a loss in the place of "auto". Held-out rows choose between two."""
    if options.loss != AUTO:
        return [options]
    logistic, layout = replace(options, loss="logistic"), data.layout
    if options.beyond_sparse_hinge:
        return [logistic]
    # A score's exponential, and a weight's part in a quasi-Newton step, each cost as much as many.
    work = (layout.n_entries + 50 * (layout.n_rows + layout.n_features)) * data.n_classes
    # Each label's block of curvature is built and inverted often. Without, it takes many passes.
    work += 20 * layout.n_features**2 * data.n_classes
    is_cheap = work <= _CHEAP_PASS and has_class_blocks(data) and options.checkpoint is None
    return [_with_sparse_hinge(options), *[logistic] * is_cheap]


def _with_softmax(options: FitOptions) -> FitOptions:
    return replace(options, loss="logistic", fits_spline=True)


def _with_sparse_hinge(options: FitOptions) -> FitOptions:
    is_usual = options.tol == FitOptions.tol and not options.keeps_tol
    return replace(options, loss=SPARSE_HINGE, tol=ENOUGH_FOR_ACCURACY if is_usual else options.tol)


def is_for_sparse_weights(options: FitOptions, c: int, n_features: float = math.inf) -> bool:
    """Whether ``c`` classes, on sparse rows of so many features, get the sparse hinge loss."""
    is_wide = options.is_multi_label or (c >= _MANY_CLASSES and n_features * c >= _MANY_WEIGHTS)
    is_chosen = options.loss == AUTO and is_wide and not options.beyond_sparse_hinge
    return is_chosen or options.loss == SPARSE_HINGE


def for_shards(options: FitOptions) -> FitOptions:
    """Shards with labels of their own are for dense weights."""
    assert options.loss != SPARSE_HINGE
    return _with_softmax(options) if options.loss == AUTO else options


def is_split(options: FitOptions, shape: tuple[int, int], n_entries: int, c: int) -> bool:
    """Whether rows that are not in memory get the sparse hinge loss, and so are split by class."""
    return options.is_multi_label or resolved(options, shape, n_entries, c).loss == SPARSE_HINGE


def for_split_rows(options: FitOptions) -> FitOptions:
    return _with_sparse_hinge(options) if options.loss == AUTO else options


def beyond_split_labels(options: FitOptions) -> str | None:
    """Why several labels a row would need all rows in memory, if they would."""
    option = "loss='logistic'" if options.loss == "logistic" else options.beyond_sparse_hinge
    return option and f"A fit with several labels a row and {option}"
