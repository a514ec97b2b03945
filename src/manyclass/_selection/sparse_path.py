"""Tuning the sparse hinge loss: which rows to hold out, and how a candidate does on them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
from scipy import optimize, special

from manyclass._core.arrays import Floats, Matrix
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._selection.aims import Scorer
from manyclass._selection.base import FitContext, TuningResult
from manyclass._selection.path import LEAST_ROWS_TO_JUDGE, TUNING_SHARE
from manyclass._selection.spline import Deficits, fit_spline
from manyclass._solvers.base import Start
from manyclass._solvers.working_set import tuning
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.objective import SparseProblem, default_problem
from manyclass._solvers.working_set.tuning import Trial


def as_label_sets(data: Dataset) -> LabelSetData:
    labels = data.labels.indicator() if data.is_multi_label else data.labels
    costs = np.ones(data.n_classes) if data.label_weights is None else data.label_weights
    sets = label_sets(labels, data.n_classes)
    return LabelSetData(data.rows, sets, data.row_weights, costs, data.n_threads)


def tune_sparse(
    data: Dataset, problem: SparseProblem, solver: Any, context: FitContext, steps: list[Any] | None
) -> TuningResult:
    """``steps`` are a checkpoint's trials as plain values. It skips them, and adds its own."""
    context = context.with_time_share(TUNING_SHARE)
    if not (fold := context.validation.one_fold(data, context.rng)):
        # A score of one half, against zeros, then has a probability near one half.
        guess: Any = replace(problem, C=tuning.blind_C(problem))
        return TuningResult(guess, Start(), 0.5 / math.log(data.n_classes + 1))
    kept, (matrix, labels, row_weights) = fold
    rows = Rows(matrix, intercept=bool(data.layout.bias))
    held_out = Dataset(rows, labels, row_weights, data.n_classes, data.n_threads)

    deficits: dict[float, Deficits] = {}

    def with_spline(trial: Trial) -> Trial:
        if trial.C not in deficits:  # It comes from a checkpoint, with its spline.
            return trial
        spline = fit_spline(deficits[trial.C])
        return replace(trial, calibration=replace(trial.calibration, spline=spline))

    def judge(C: float, weights: Matrix, held: LabelSetData) -> Trial:
        trial, deficits[C] = _judged(context.scorer, held_out, C, weights, held)
        if steps is not None and not context.is_late:  # Or the step may have been cut short.
            steps.append(msgspec.to_builtins(with_spline(trial)))
        return trial

    best, start, path, is_cut_short = tuning.tune(
        default_problem(as_label_sets(kept)),
        as_label_sets(held_out),
        context.rng,
        context.deadline,
        solver=solver,
        judge=judge,
        known=msgspec.convert(steps or [], list[Trial]),
    )
    chosen: Any = replace(problem, C=best.C)
    unbeaten = None if is_cut_short else _unbeaten(best, kept, held_out)
    tried = [trial.as_row() for trial in path]
    link = with_spline(best).calibration
    return TuningResult(chosen, start, best.temperature, tried, is_cut_short, unbeaten, link)


def _unbeaten(best: Trial, kept: Dataset, held_out: Dataset) -> tuple[float, float] | None:
    """The accuracy and the commonest class's, if the classes' shares alone do about as well."""
    n_rows, shares = held_out.rows.n_rows, held_out.class_totals / held_out.total_weight
    baseline = float(shares[kept.class_totals.argmax()])
    noise = math.sqrt(max(baseline * (1 - baseline), 0) / n_rows)
    entropy = special.entr(kept.class_totals / kept.total_weight).sum()
    is_no_better = best.accuracy <= baseline + 2 * noise and best.log_loss >= 0.95 * entropy
    return (best.accuracy, baseline) if is_no_better and n_rows >= LEAST_ROWS_TO_JUDGE else None


def _judged(
    scorer: Scorer, rows: Dataset, C: float, weights: Matrix, held: LabelSetData
) -> tuple[Trial, Deficits]:
    k = min(scorer.k, rows.n_classes) if scorer.name == "top_k" else 1
    classes, scores = tuning.best_classes(weights, held, k)
    trial = tuning.calibrated(C, classes, scores, held)
    is_right, shares = classes == rows.labels[:, None], rows.row_weights / rows.total_weight
    score = None
    if scorer.name in ("accuracy", "top_k"):
        score = float(shares @ is_right[:, :k].any(axis=1))
    elif scorer.name == "macro_f1":
        count = partial(np.bincount, minlength=rows.n_classes)
        actual, predicted = count(rows.labels, shares), count(classes[:, 0], shares)
        right, occurs = count(rows.labels, shares * is_right[:, 0]), actual > 0
        score = float(np.mean(2 * right[occurs] / (actual + predicted)[occurs]))
    own = (scores * is_right).sum(axis=1)
    temperature = _temperature(scores, own, shares, rows.n_classes)
    deficits = Deficits.of_best(trial.calibration, scores, is_right, rows.row_weights)
    return replace(trial, score=score, temperature=temperature), deficits


def _temperature(scores: Floats, own: Floats, shares: Floats, n_classes: int) -> float:
    """Of the best softmax, if each class beyond the best scored zero, as most nearly do."""
    unit = float(np.abs(scores[:, 0]).mean()) or 1.0
    sizes = np.append(np.ones(scores.shape[1]), n_classes - scores.shape[1])
    scores = np.column_stack([scores, np.minimum(scores[:, -1], 0)])

    def log_loss(exponent: float) -> float:
        sharpness = math.exp(-exponent) / unit
        totals = special.logsumexp(sharpness * scores, axis=1, b=sizes)
        return float(shares @ (totals - sharpness * own))

    found = optimize.minimize_scalar(log_loss, bounds=(-4, 4), options={"xatol": 0.01})
    return unit * math.exp(found.x)
