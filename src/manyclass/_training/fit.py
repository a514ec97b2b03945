"""The one way to fit a model, which the estimators and ``train`` share."""

import copy
import math
import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from manyclass._certificates.fingerprints import MOST_ROWS, fingerprint_rows
from manyclass._core.arrays import Array
from manyclass._core.interrupts import deferring_interrupt
from manyclass._core.memory import allowing
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._features.kernels import AUTO_KERNEL
from manyclass._losses import SPARSE_HINGE
from manyclass._runtime.fit_info import FitInfo, Fitted
from manyclass._selection.aims import Scorer
from manyclass._selection.base import FitContext
from manyclass._solvers.driver import is_late
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._training.data import TrainingData
from manyclass._training.kernel import fit_kernel
from manyclass._training.kernel_choice import fit_better_kernel
from manyclass._training.linear import fit_linear
from manyclass._training.loss_choice import (
    for_shards,
    for_split_rows,
    multi_label_candidates,
    resolved,
)
from manyclass._training.options import FitOptions
from manyclass._training.parameters import generator
from manyclass._training.sparse import fit_sparse, in_canonical_order


def fit(data: TrainingData, options: FitOptions, start: Fitted | None = None) -> Fitted:
    """Tune, unless ``C`` or the radius is given, and solve to a true duality gap.

    ``start`` is an earlier fit. It is used if it has the same features and classes, and nothing
    is tuned. A fit that stops early says so in ``info.shortfalls``; see :func:`warn_of_shortfalls`.
    """
    if start and (options.is_tuning or not _is_alike(start, data)):
        start = None
    rng, candidates = generator(options.random_state), _with_losses(options, data.rows)
    twins = [copy.deepcopy(rng) for _ in candidates[1:]]  # So they hold out the same rows.
    with options.applied(), deferring_interrupt() as interrupt:
        if candidates[0].loss == SPARSE_HINGE:
            data = in_canonical_order(data)
        best = _fit_head(data, candidates[0], rng, start)
        for other, twin in zip(candidates[1:], twins, strict=True):
            if not is_late(_deadline(data, options)):
                best = min(best, _fit_head(data, other, twin, start), key=_rank)
    info = replace(best.info, targets=data.targets, was_interrupted=interrupt.has_come)
    return Fitted(best.head, replace(info, fingerprints=_fingerprints(data, options, start)))


def _fit_head(
    data: TrainingData, options: FitOptions, rng: np.random.Generator, start: Fitted | None
) -> Fitted:
    scorer, deadline = Scorer(options.aim, int(options.k)), _deadline(data, options)
    context = FitContext(
        rng, options.tol, options.max_iter, scorer, data.validation, deadline, data.has_units
    )
    fit_head = fit_linear if options.kernel is None else fit_kernel
    fit_head = fit_better_kernel if options.kernel == AUTO_KERNEL else fit_head
    fit_head = fit_sparse if options.loss == SPARSE_HINGE else fit_head
    return fit_head(data.rows, data.classes, options, context, start.head if start else None)


def _deadline(data: TrainingData, options: FitOptions) -> float:
    return data.began + (options.time_budget or math.inf)


def _rank(fitted: Fitted) -> tuple[bool, tuple[float, float] | None]:
    """A fit that stopped early loses."""
    is_short = any(isinstance(each, ConvergenceWarning) for each in fitted.info.shortfalls)
    return is_short, fitted.info.rank


def warn_of_shortfalls(info: FitInfo, stacklevel: int) -> None:
    """Apart from the fit, so that a caller keeps the model even where warnings are errors."""
    for message in info.shortfalls:
        warnings.warn(message, stacklevel=stacklevel + 1)


def _with_losses(options: FitOptions, rows: Data) -> list[FitOptions]:
    if isinstance(rows, Dataset) and isinstance(rows.rows, SplitRows):
        return [for_split_rows(options)]
    if rows.is_multi_label:
        return multi_label_candidates(options, rows)
    if not isinstance(rows, Dataset):
        return [for_shards(options)]
    n_rows, n_entries, n_features = rows.layout[:3]
    with allowing(options.memory):
        return [resolved(options, (n_rows, n_features - 1), n_entries - n_rows, rows.n_classes)]


def _is_alike(start: Fitted, data: TrainingData) -> bool:
    has_features = start.head.n_features == data.rows.layout.n_features - 1
    return has_features and start.head.classes.tolist() == data.classes.tolist()


def _fingerprints(data: TrainingData, options: FitOptions, start: Fitted | None) -> Array | None:
    """Rows that tuned the model, or taught its start, cannot certify it either."""
    found = [] if data.fingerprints is None else [data.fingerprints]
    is_choosing = options.is_tuning or options.kernel == AUTO_KERNEL or data.rows.is_multi_label
    if (given := data.validation.given) and is_choosing:
        codes = given.labels.firsts if data.rows.is_multi_label else given.labels
        found.append(fingerprint_rows(given.matrix, data.classes, codes))
    if found and start and (earlier := start.info.fingerprints) is not None:
        found.append(earlier[~np.isin(earlier, found[0])][:MOST_ROWS])
    return np.concatenate(found) if found else None
