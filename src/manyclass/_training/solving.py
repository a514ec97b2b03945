"""Posing the problem on some features, choosing its regularisation, and solving it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import at_most, counted
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._disk.checkpoint import Checkpoint
from manyclass._losses.one_vs_rest import OneVsRestLogistic
from manyclass._norms import NORMS
from manyclass._norms.base import Norm
from manyclass._norms.custom import CustomNorm
from manyclass._norms.schatten import SchattenNorm, significant_svd
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty
from manyclass._readers import limits
from manyclass._runtime.fit_info import FitInfo, Fitted
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._selection.base import FitContext, TuningResult
from manyclass._selection.multi_label import tune_labels
from manyclass._selection.path import tune
from manyclass._selection.spline import Deficits, fit_spline
from manyclass._solvers import checked_solver
from manyclass._solvers.base import Start
from manyclass._solvers.driver import narrowed
from manyclass._training import shortfalls
from manyclass._training.options import FitOptions, kept_parameters

_log = logging.getLogger("manyclass.fit")
# These may change between a checkpoint and its resumption: they leave the problem as it is.
_OF_THE_RUN = frozenset(
    "checkpoint resume memory time_budget tol max_iter solver n_jobs verbose warm_start".split()  # noqa: SIM905
)


def pose(data: Data, options: FitOptions) -> Problem:
    if options.loss == "top_k" and options.k >= data.n_classes:
        raise InputError(
            f"k must be below the number of classes, {data.n_classes}, not {options.k}."
        )
    norm: Norm
    if isinstance(options.norm, str):
        norm = NORMS[options.norm](float(options.p))
    else:
        norm = CustomNorm(options.norm, bool(options.fit_intercept))
        norm.check(data.weights_shape)
    regulariser = Ball(float(options.radius)) if options.radius else Penalty(float(options.C or 1))
    loss: Any = options.chosen_loss()
    if isinstance(data, Dataset) and data.label_weights is not None:
        loss = OneVsRestLogistic(data.label_weights)
    return Problem(data, loss, norm, regulariser)


def _posing(problem: Problem, data: Dataset) -> Callable[[float], Problem]:
    """A ball takes no notice of C."""
    if isinstance(problem.regulariser, Ball):
        return lambda _: replace(problem, data=data)
    return lambda C: replace(problem, data=data, regulariser=Penalty(float(C)))


def solve(
    data: Data, classes: Array, options: FitOptions, context: FitContext, start: Head | None
) -> Fitted:
    """The head is linear in the features of ``data``, and so is ``start``."""
    problem = pose(data, options)
    solver = checked_solver(options.solver, problem)
    if (n_features := data.layout.n_features - 1) * data.n_classes > limits.MOST_WEIGHTS:
        raise InputError(
            f"{counted(n_features, 'feature')} and {data.n_classes:,} classes make more "
            f"weights than the limit of {limits.MOST_WEIGHTS:,}. Use fewer of either, "
            "max_features (--max-features), or loss='sparse_hinge' (--loss)."
        )
    warm = np.vstack([start.weights.dense(), start.intercept * data.layout.bias]) if start else None
    deficits: dict[float | None, Deficits] = {}
    if options.fits_spline:
        context = replace(context, scorer=replace(context.scorer, deficits=deficits))
    selector = options.search or (tune if options.is_tuning else None)
    tuned, checkpoint = (
        TuningResult(problem, Start(warm)),
        open_checkpoint(data, options, context),
    )
    if isinstance(data, Dataset) and data.is_multi_label:
        solver = checkpoint.watching(solver) if checkpoint else solver
        steps, C = checkpoint.steps if checkpoint else [], 1.0 if options.radius else options.C
        tuned = tune_labels(data, partial(_posing, problem), solver, context, steps, C, tuned.start)
    elif checkpoint:
        tuned = checkpoint.choose(selector, problem, solver, context) if selector else tuned
        solver = checkpoint.watching(solver)
    elif selector:
        tuned = selector(problem, solver, context)
    problem, path = tuned.problem, tuned.path
    messages = shortfalls.of_tuning(tuned, options.tol)
    temperature = tuned.temperature or (1.0 if problem.loss.has_probabilities else None)
    recorded = checkpoint.splines.get(temperature) if checkpoint else None
    spline = fit_spline(seen) if (seen := deficits.get(temperature)) else recorded
    _log.info("fitting at %s", problem.regulariser)
    solution = context.solve(problem, solver, tuned.start)
    tuned = replace(tuned, start=Start())  # It held the solver's state.
    del warm
    if checkpoint:
        checkpoint.save(solution.point.weights)

    # Only the user's own features are worth keeping in float32.
    dtype = data.layout.dtype if options.kernel is None else np.float64
    is_low_rank = problem.norm == SchattenNorm(1)  # Rounding would add small singular values.
    if dtype == np.float32 and not is_low_rank:
        solution = narrowed(problem, solution, options.tol)
    found = solution.point.weights
    found = np.ascontiguousarray(found, np.result_type(found, dtype))
    weights = Weights(_factorised(found[:-1]) if is_low_rank else (found[:-1],))
    _log.info("gap %s after %d iterations", at_most(solution.gap), solution.n_iter)
    winner = {name: row[name] for row in path if row.get("chosen") for name in ("p", "radius")}
    info = FitInfo(
        parameters=kept_parameters(options.parameters) | winner,
        solver=solution.solver,
        objective=problem.posed(solution.point.value),
        gap=solution.gap,
        n_iter=solution.n_iter,
        C=problem.regulariser.C if isinstance(problem.regulariser, Penalty) else None,
        path=path,
        rank=tuned.rank,
        search_rule=options.search.rule if options.search else None,
        shortfalls=(*messages, *shortfalls.of_fit(solution, options.tol)),
    )
    link = temperature, None, tuned.calibration, tuned.threshold, spline
    return Fitted(Head(weights, found[-1].copy(), classes, *link), info)


def open_checkpoint(data: Data, options: FitOptions, context: FitContext) -> Checkpoint | None:
    if options.checkpoint is None:
        return None
    posing = {name: value for name, value in options.parameters.items() if name not in _OF_THE_RUN}
    return Checkpoint(Path(options.checkpoint), data, context, posing, options.resume)


def _factorised(weights: Floats) -> tuple[Floats, ...]:
    """Two factors if they are smaller than the matrix."""
    left, sizes, right = significant_svd(weights)
    if not 0 < left.size + right.size < weights.size:
        return (weights,)
    return np.ascontiguousarray(left * sizes), np.ascontiguousarray(right)
