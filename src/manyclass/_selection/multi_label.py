"""With several labels a row: C, each label's chance, and the chance at which a label is given.

All three come from held-out rows, so a fit holds rows out even if it is told C.
"""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from scipy import sparse, special

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._prediction import ranking
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.targets import Targets
from manyclass._selection.aims import Scorer
from manyclass._selection.base import FitContext, TuningResult
from manyclass._selection.path import LEAST_ROWS_TO_JUDGE, TUNING_SHARE
from manyclass._selection.splits import HeldOut
from manyclass._solvers.base import Start
from manyclass._solvers.driver import approach
from manyclass._solvers.working_set import tuning
from manyclass._solvers.working_set.calibration import fit_calibration
from manyclass._solvers.working_set.index import InvertedIndex
from manyclass._solvers.working_set.tuning import Trial

_FEWEST_TOP = 20
_FEW_LABELS = 100  # Up to so many, each label's chance follows from its own score.
_SPARSE_STOP, _DENSE_STOP = (0.05, 10), (0.01, 200)  # A trial's gap, and its most iterations.

Posing = Callable[[Dataset], Callable[[float], Any]]  # From some rows, and then C, to a problem.


def tune_labels(
    data: Dataset,
    posing: Posing,
    solver: Any,
    context: FitContext,
    steps: list[Any],
    C: float | None,
    warm: Start,
) -> TuningResult:
    """``steps`` are the finished trials as plain values. It passes over them, and adds its own.

    ``warm`` may have seen the held-out rows, so it only starts the fit on all rows.
    """
    context = context.with_time_share(TUNING_SHARE)
    folds = context.validation.multi_label_folds(data, context.rng)
    problems = [posing(kept) for kept, _ in folds]
    truth = Targets.joined(held_out.labels for _, held_out in folds)
    row_weights = np.concatenate([held_out.row_weights for _, held_out in folds])
    depth = _depth(truth, context.scorer)

    def reach(C: float, start: Start) -> Start:
        """Its state is a start for each fold."""
        starts: Any = start.state or [Start()] * len(folds)
        reached = []
        for problem, begin in zip((at(C) for at in problems), starts, strict=True):
            tol, most = _DENSE_STOP if hasattr(problem, "norm") else _SPARSE_STOP
            limits: Any = {"tol": tol, "max_iter": most, "deadline": context.deadline}
            reached.append(approach(problem, solver, begin, rng=context.rng, **limits))
        return Start(state=reached)

    def judge(C: float, start: Any) -> Trial:
        pairs = zip(start.state, folds, strict=True)
        found = [_best(each.weights, data, held_out, depth) for each, (_, held_out) in pairs]
        classes, scores = map(np.concatenate, zip(*found, strict=True))
        trial = _judged(context.scorer, C, classes, scores, truth, row_weights)
        for place, each in enumerate(start.state):
            if sparse.issparse(each.weights):  # Their duals are the start, so the room is freed.
                start.state[place] = Start(state=each.state)
        if not context.is_late:  # Or the step may have been cut short.
            steps.append(msgspec.to_builtins(trial))
        return trial

    known = msgspec.convert(steps, list[Trial])
    first = C or _first_C(data, problems[0](1.0))
    best, start, path, is_cut_short = tuning.climb(
        first, reach, judge, context.deadline, known, is_fixed=C is not None, is_thrifty=True
    )
    starts: Any = start.state or [Start()]
    return TuningResult(
        posing(data)(best.C),
        starts[0] if warm.weights is None else warm,
        best.temperature,
        [] if C else [trial.as_row() for trial in path],
        is_cut_short and not C,
        None if is_cut_short or C else _unbeaten(best, data, truth, row_weights),
        best.calibration,
        best.threshold,
        best.rank,
    )


def _first_C(data: Dataset, problem: Any) -> float:
    if not hasattr(problem, "norm"):
        return tuning.blind_C(problem)
    return 10 * data.n_used / (data.total_weight * data.mean_squared_norm or 1.0)


def _depth(truth: Targets, scorer: Scorer) -> int:
    """How many of a row's best labels the calibration tells apart."""
    if (n_classes := len(truth.classes)) <= _FEW_LABELS:
        return n_classes
    usual = 3 * math.ceil(np.quantile(truth.n_seen, 0.9))
    return min(max(_FEWEST_TOP, usual, scorer.k * (scorer.name == "top_k")), n_classes)


def _best(weights: Matrix, data: Dataset, held_out: HeldOut, k: int) -> tuple[Integers, Floats]:
    if sparse.issparse(weights):
        rows = Rows(held_out.matrix, intercept=bool(data.layout.bias))
        return InvertedIndex(weights).top_k(rows, k, data.n_threads)
    found = [ranking.best_of(block.scores, k) for block in held_out.scored(weights)]
    return np.vstack([best.classes for best in found]), np.vstack(
        [b.scores for b in found], dtype=float
    )


def _judged(
    scorer: Scorer, C: float, classes: Integers, scores: Floats, truth: Targets, weights: Floats
) -> Trial:
    is_right = truth.has(np.arange(len(truth))[:, None], classes)
    calibration, log_loss = fit_calibration(
        scores, is_right, truth.n_seen, weights, len(truth.classes), is_exclusive=False
    )
    chances = calibration.probabilities(scores)[0]
    groups = classes if scorer.name == "macro_f1" else np.zeros_like(classes)
    actual = truth.totals(weights) if scorer.name == "macro_f1" else [truth.sizes @ weights]
    threshold, f1 = best_threshold(chances, is_right, weights, groups, np.asarray(actual))
    precisions = np.average(is_right, axis=0, weights=weights)
    aims = {"accuracy": precisions[0], "top_k": precisions[: scorer.k].mean(), "macro_f1": f1}
    score = float(aims[scorer.name]) if scorer.name in aims else None
    temperature = _temperature(calibration, scores, chances)
    return Trial(C, log_loss, float(precisions[0]), calibration, score, temperature, threshold)


def best_threshold(
    chances: Floats, is_right: Array, row_weights: Floats, groups: Integers, actual: Floats
) -> tuple[float, float]:
    """The threshold with the highest mean F1 over the groups of labels that occur, and that F1.

    ``groups`` lies beside ``chances``, and ``actual`` is each group's weight of true labels.
    """
    order = np.argsort(-chances, axis=None, kind="stable")
    falling, members = chances.ravel()[order], groups.ravel()[order]
    weights = row_weights[order // chances.shape[1]]
    by_group = np.argsort(members, kind="stable")
    members = members[by_group]
    firsts = members.searchsorted(members)

    def within_groups(terms: Floats) -> Floats:
        sums = terms[by_group].cumsum()
        return sums - np.append(0, sums)[firsts]

    right, given = within_groups(weights * is_right.ravel()[order]), within_groups(weights)
    scores = 2 * right / np.maximum(given + actual[members], np.finfo(float).tiny)
    gains = np.empty(len(order))
    gains[by_group] = np.where(firsts == np.arange(len(order)), scores, np.diff(scores, prepend=0))
    following = np.append(falling[1:], 0)
    means = np.where(falling > following, gains.cumsum(), 0) / max(np.count_nonzero(actual), 1)
    if not means[last := int(means.argmax())] > 0:
        return 0.5, 0.0
    return float(falling[last] + following[last]) / 2, float(means[last])


def _temperature(calibration: Calibration, scores: Floats, chances: Floats) -> float:
    """The fall in score that costs the lower half of the best labels one unit of log chance."""
    middle = (scores.shape[1] - 1) // 2
    logs = np.log(np.maximum(chances[:, [middle, -1]], np.finfo(float).tiny))
    fall, cost = (scores[:, middle] - scores[:, -1]).mean(), (logs[:, 0] - logs[:, 1]).mean()
    return float(fall / cost) if fall > 0 and cost > 0 else calibration.unit


def _unbeaten(
    best: Trial, data: Dataset, truth: Targets, row_weights: Floats
) -> tuple[float, float] | None:
    """P@1 and the commonest label's, if the labels' shares alone do about as well."""
    shares = (data.class_totals / data.total_weight).clip(0, 1)
    baseline = float(truth.totals(row_weights)[shares.argmax()] / row_weights.sum())
    noise = math.sqrt(max(baseline * (1 - baseline), 0) / len(truth))
    entropy = (special.entr(shares) + special.entr(1 - shares)).sum()
    is_no_better = best.accuracy <= baseline + 2 * noise and best.log_loss >= 0.95 * entropy
    return (best.accuracy, baseline) if is_no_better and len(truth) >= LEAST_ROWS_TO_JUDGE else None
