"""Choose C along a warm-started path, by the calibrated log loss of held-out rows."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from manyclass._core.arrays import Matrix
from manyclass._solvers.base import Start
from manyclass._solvers.driver import approach, is_late
from manyclass._solvers.working_set.calibration import Calibration, fit_calibration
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
_LEAST_GAIN = 0.005  # A larger C costs more time, so it must lower the log loss by this share.
_FEWEST_TOP = 20


@dataclass(frozen=True)
class Trial:
    C: float
    log_loss: float
    accuracy: float  # How often the first class is right.
    calibration: Calibration


@dataclass(frozen=True)
class Tuned:
    best: Trial
    start: Start  # For the fit on all rows.
    path: list[Trial]  # By rising C.
    is_cut_short: bool


def tune(
    fold: SparseProblem,
    held_out: LabelSetData,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> Tuned:
    """``fold``, whose C is ignored, must owe nothing to the held-out rows, nor must its scales."""
    used = fold.data.row_weights > 0
    size = float(np.mean(fold.data.row_weights[used] * fold.squared_norms[used]))
    first, path = _FIRST_STRENGTH / (size or 1.0), []

    def attempt(C: float, start: Start) -> tuple[Trial, Start]:
        _log.info("tuning: trying C = %.3g", C)
        start = approach(
            replace(fold, C=C),  # type: ignore[arg-type]
            WorkingSet(),  # type: ignore[arg-type]
            start,
            tol=_PATH_TOL,
            max_iter=_PATH_MAX_ITER,
            rng=rng,
            deadline=deadline,
        )
        path.append(trial := assess(C, start.weights, held_out))
        _log.info("tuning: C = %.3g has validation log loss %.4f", C, trial.log_loss)
        return trial, Start(state=start.state)

    best, start = attempt(first, Start())
    for ratio in (_RATIO, 1 / _RATIO):
        while len(path) < _MOST_STEPS and not is_late(deadline):
            trial, reached = attempt(best.C * ratio, start)
            gain = best.log_loss - trial.log_loss
            if trial.log_loss < best.log_loss:
                best, start = trial, reached
            if not gain > _LEAST_GAIN * best.log_loss:
                break
        if first != best.C:
            break
    return Tuned(best, start, sorted(path, key=lambda trial: trial.C), is_late(deadline))


def assess(C: float, weights: Matrix, held_out: LabelSetData) -> Trial:
    """Calibrate ``weights`` on held-out rows. It keeps a few scores for each."""
    labels, row_weights = held_out.labels, held_out.row_weights
    n_labels = np.diff(labels.indptr)
    n_top = max(_FEWEST_TOP, 3 * math.ceil(np.quantile(n_labels, 0.9)))
    classes, scores = InvertedIndex(weights).top_k(held_out.rows, n_top, held_out.n_threads)
    is_right = labels[np.arange(len(classes))[:, None], classes].toarray()
    calibration, log_loss = fit_calibration(
        scores, is_right, n_labels, row_weights, held_out.n_classes
    )
    return Trial(C, log_loss, float(np.average(is_right[:, 0], weights=row_weights)), calibration)
