"""Fitting a linear head with the sparse hinge loss, whose weights are never one dense matrix."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Matrix, dense
from manyclass._core.memory import fits_in_memory, format_bytes, short_of_memory
from manyclass._core.wording import at_most
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._runtime.fit_info import FitInfo, Fitted, Scales
from manyclass._runtime.head import Head
from manyclass._runtime.sparse_scorer import with_intercept
from manyclass._runtime.weights import Weights
from manyclass._selection.base import FitContext, TuningResult
from manyclass._selection.multi_label import tune_labels
from manyclass._selection.sparse_path import as_label_sets, tune_sparse
from manyclass._solvers.base import Start
from manyclass._solvers.working_set.label_blocks import LabelBlocks
from manyclass._solvers.working_set.method import WorkingSet
from manyclass._solvers.working_set.objective import SparseProblem, default_problem, weights_of
from manyclass._solvers.working_set.order import canonical_order
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._training import shortfalls
from manyclass._training.data import TrainingData
from manyclass._training.options import FitOptions, kept_parameters
from manyclass._training.solving import open_checkpoint

_log = logging.getLogger("manyclass.fit")


def fit_sparse(
    data: Data, classes: Array, options: FitOptions, context: FitContext, start: Head | None
) -> Fitted:
    assert isinstance(data, Dataset)
    problem: Any = _posed(data, float(options.C or 1))
    solver: Any = WorkingSet() if LabelBlocks().declines(problem) else LabelBlocks()
    _require_memory(problem, solver.memory(problem))
    tuned = TuningResult(problem, Start(_warm_weights(start, data) if start else None))
    if checkpoint := open_checkpoint(data, options, context):
        solver = checkpoint.watching(solver)
    steps = checkpoint.steps if checkpoint else []
    if data.is_multi_label:
        posing = partial(_posing, data, problem)
        tuned = tune_labels(data, posing, solver, context, steps, options.C, tuned.start)
    elif options.is_tuning:
        tuned = tune_sparse(data, problem, solver, context, steps if checkpoint else None)
    problem = tuned.problem
    messages = shortfalls.of_tuning(tuned, options.tol)
    _log.info("fitting the sparse hinge loss at C = %.3g", problem.C)
    solution = context.solve(problem, solver, tuned.start)
    _log.info("gap %s after %d iterations", at_most(solution.gap), solution.n_iter)
    found = weights_of(solution.point)
    if checkpoint:
        checkpoint.save(found)
    weights, intercept = Weights((found[:-1],), is_indexed=True), dense(found[-1])[0]
    scales = (*problem.scales, problem.data.label_weights)
    info = FitInfo(
        parameters=kept_parameters(options.parameters),
        solver=solution.solver,
        objective=problem.posed(solution.point.value),
        gap=solution.gap,
        n_iter=solution.n_iter,
        C=problem.C,
        path=tuned.path,
        rank=tuned.rank,
        scales=Scales(scales[0].astype(np.float32), *scales[1:]),
        shortfalls=(*messages, *shortfalls.of_fit(solution, options.tol)),
    )
    head = Head(
        weights, intercept, classes, tuned.temperature, None, tuned.calibration, tuned.threshold
    )
    return Fitted(head, info)


def in_canonical_order(given: TrainingData) -> TrainingData:
    """The fit then has the same weights, to the last bit, whatever order the rows came in."""
    data = given.rows
    assert isinstance(data, Dataset)
    order = canonical_order(as_label_sets(data))
    rows, labels, weights = data.rows.subset(order), data.labels[order], data.row_weights[order]
    ordered = replace(data, rows=rows, labels=labels, row_weights=weights)
    return replace(given, rows=ordered, validation=given.validation.for_rows(order))


def _posed(data: Dataset, C: float) -> SparseProblem:
    """The features' scales are rounded as a model keeps them."""
    problem = default_problem(as_label_sets(data), C, is_multi_label=data.is_multi_label)
    features = problem.scales.features.astype(np.float32).astype(np.float64)
    return replace(problem, scales=problem.scales._replace(features=features))


def _posing(whole: Dataset, posed: SparseProblem, data: Dataset) -> Callable[[float], Any]:
    problem = posed if data is whole else _posed(data, 1.0)
    return lambda C: replace(problem, C=float(C))


def _require_memory(problem: SparseProblem, n_bytes: float) -> None:
    if not fits_in_memory(n_bytes):
        n_features, n_classes = problem.data.weights_shape
        beside = " for its weights and duals" * isinstance(problem.data.rows, SplitRows)
        raise short_of_memory(
            f"Fitting {problem.data.rows.n_rows:,} rows, {n_features - 1:,} features and "
            f"{n_classes:,} classes with the sparse hinge loss needs about "
            f"{format_bytes(math.ceil(n_bytes))}{beside}",
            "Use fewer rows",
        )


def _warm_weights(start: Head, data: Dataset) -> Matrix:
    return with_intercept(start.weights.sparse(), start.intercept * data.layout.bias)
