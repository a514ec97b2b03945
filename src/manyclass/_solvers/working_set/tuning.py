"""Choose C along a warm-started path, by the calibrated log loss of held-out rows."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._prediction.calibration import Calibration
from manyclass._solvers.base import Start
from manyclass._solvers.driver import approach, is_late
from manyclass._solvers.working_set.calibration import fit_calibration
from manyclass._solvers.working_set.data import LabelSetData
from manyclass._solvers.working_set.index import InvertedIndex
from manyclass._solvers.working_set.method import WorkingSet
from manyclass._solvers.working_set.objective import SparseProblem

_log = logging.getLogger("manyclass.tuning")

ENOUGH_FOR_ACCURACY = 0.03  # A tolerance beyond which held-out accuracy barely moves.
_PATH_TOL = 0.15
_PATH_MAX_ITER = 10
_FIRST_STRENGTH = 1.0  # C times the rows' mean weight and mean squared length.
_RATIO = 2.5
_MOST_STEPS = 16
_LEAST_GAIN = 0.005  # A larger C costs more time, so it must lower the log loss by this share,
# and by this much.
_FEWEST_TOP = 20


@dataclass(frozen=True)
class Trial:
    C: float
    log_loss: float
    accuracy: float  # How often the first class is right.
    calibration: Calibration
    score: float | None = None  # Of an aim other than the log loss. More is better.
    temperature: float = 1.0
    threshold: float | None = None  # With several labels a row.

    @property
    def rank(self) -> tuple[float, float]:
        """The least is the best."""
        return -(self.score or 0), self.log_loss

    def as_row(self) -> dict[str, float]:
        return {
            "C": self.C,
            "score": self.log_loss if self.score is None else self.score,
            **{name: getattr(self, name) for name in ("log_loss", "temperature", "accuracy")},
        }


class Tuned(NamedTuple):
    best: Trial
    start: Start  # For the fit on all rows.
    path: list[Trial]  # By rising C.
    is_cut_short: bool


def tune(
    fold: SparseProblem,
    held_out: LabelSetData,
    rng: np.random.Generator,
    deadline: float = math.inf,
    *,
    solver: Any = None,
    judge: Callable[[float, Matrix, LabelSetData], Trial] | None = None,
    known: Sequence[Trial] = (),
) -> Tuned:
    """``fold``, whose C is ignored, must owe nothing to the held-out rows, nor must its scales.

    Trials that are ``known`` are not made again.
    """

    def reach(C: float, start: Start) -> Start:
        posed: Any = replace(fold, C=C)
        method: Any = solver or WorkingSet()
        return approach(
            posed, method, start, tol=_PATH_TOL, max_iter=_PATH_MAX_ITER, rng=rng, deadline=deadline
        )

    def judged(C: float, start: Start) -> Trial:
        return (judge or assess)(C, start.weights, held_out)

    return climb(first_C(fold), reach, judged, deadline, known)


def climb(
    first: float,
    reach: Callable[[float, Start], Start],
    judge: Callable[[float, Start], Trial],
    deadline: float,
    known: Sequence[Trial],
    *,
    is_fixed: bool = False,
    is_thrifty: bool = False,
) -> Tuned:
    """Raise C from ``first``, or else lower it, for as long as the trials get better.

    If it ``is_thrifty``, a small gain does not move it up: each rough fit starts from the last, so
    a later one is a little nearer to its optimum.
    """
    path: list[Trial] = []

    def attempt(C: float, start: Start) -> tuple[Trial, Start]:
        if trial := next((each for each in known if each.C == C), None):
            path.append(trial)
            return trial, start
        _log.info("tuning: trying C = %.3g", C)
        if path and start.state is None:
            # A cold fit stops elsewhere than a warm one, and would not compare with those known.
            start = Start(state=reach(min(path, key=lambda each: each.rank).C, start).state)
        start = reach(C, start)
        path.append(trial := judge(C, start))
        _log.info("tuning: C = %.3g has validation log loss %.4f", C, trial.log_loss)
        return trial, Start(state=start.state)

    best, start = attempt(first, Start())
    for ratio in () if is_fixed else (_RATIO, 1 / _RATIO):
        while len(path) < _MOST_STEPS and not is_late(deadline):
            trial, reached = attempt(best.C * ratio, start)
            gain = best.log_loss - trial.log_loss
            is_ahead = trial.rank[0] < best.rank[0]
            # Where the classes are easy to tell apart, the log loss falls by a large share forever.
            is_clear = is_ahead or gain > _LEAST_GAIN * max(trial.log_loss, 1)
            if trial.rank < best.rank and (is_clear or ratio < 1 or not is_thrifty):
                best, start = trial, reached
            if best is not trial or not is_clear:
                break
        if first != best.C:
            break
    return Tuned(best, start, sorted(path, key=lambda trial: trial.C), is_late(deadline))


def blind_C(problem: SparseProblem) -> float:
    """For rows of which none can be held out."""
    return _RATIO * first_C(problem)


def assess(C: float, weights: Matrix, held_out: LabelSetData) -> Trial:
    return calibrated(C, *best_classes(weights, held_out), held_out)


def best_classes(weights: Matrix, held_out: LabelSetData, k: int = 1) -> tuple[Integers, Floats]:
    """As many of each row's as a calibration takes, and at least ``k``, with their scores."""
    n_top = max(_FEWEST_TOP, k, 3 * math.ceil(np.quantile(np.diff(held_out.labels.indptr), 0.9)))
    return InvertedIndex(weights).top_k(held_out.rows, n_top, held_out.n_threads)


def calibrated(C: float, classes: Integers, scores: Floats, held_out: LabelSetData) -> Trial:
    labels, row_weights = held_out.labels, held_out.row_weights
    is_right = labels[np.arange(len(classes))[:, None], classes].toarray()
    calibration, log_loss = fit_calibration(
        scores, is_right, np.diff(labels.indptr), row_weights, held_out.n_classes
    )
    return Trial(C, log_loss, float(np.average(is_right[:, 0], weights=row_weights)), calibration)


def first_C(problem: SparseProblem) -> float:
    used = problem.data.row_weights > 0
    size = float(np.mean(problem.data.row_weights[used] * problem.squared_norms[used]))
    return _FIRST_STRENGTH / (size or 1.0)
