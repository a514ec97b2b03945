"""Choose C by climbing a warm-started path, scored on held-out rows.

C sets both the ranking of the classes and the confidence, and with noisy labels or few rows the
two want different values. Fitting a temperature at each step leaves C only the ranking.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from manyclass._core.arrays import Floats, Integers
from manyclass._norms.block import BlockNorm
from manyclass._norms.schatten import SchattenNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._prediction.scores import score_blocks
from manyclass._selection.temperature import Scored, fit_temperature
from manyclass._solvers.base import Solver, Start
from manyclass._solvers.driver import approach

_log = logging.getLogger("manyclass.tuning")

_PATH_TOL = 1e-2
_PATH_MAX_ITER = 200
_LEAST_GAIN = 0.01
_MOST_STEPS = 60
# These two are values of C times the mean squared row norm.
_FIRST_STRENGTH = 0.5
_BLIND_STRENGTH = 600.0  # For when no row can be held out: a good guess if labels are clean.


@dataclass(frozen=True)
class Trial:
    C: float
    log_loss: float
    temperature: float


@dataclass(frozen=True)
class Tuning:
    C: float
    temperature: float | None
    trials: tuple[Trial, ...]


def tune(
    problem: Problem,
    solver: Solver,
    splits: list[Integers],
    max_iter: int,
    rng: np.random.Generator,
    *,
    has_units: bool,
) -> tuple[Tuning, Start]:
    """Also returns a start for the fit on all rows. The problem's own regulariser is ignored.

    ``has_units`` says that the columns are the user's, whose scales may mean nothing.
    """
    data = problem.data
    variances = data.column_variances
    if not splits:
        scale = variances.sum() or data.mean_squared_norm
        return Tuning(_half_decade(_step_for(problem, _BLIND_STRENGTH, scale)), None, ()), Start()

    first = _step_for(problem, _FIRST_STRENGTH, data.mean_squared_norm)
    may_stop = _stopping_rule(problem, variances * has_units)
    folds = [_Fold(problem, held_out) for held_out in splits]
    trials: dict[int, Trial] = {}

    def try_step(step: int) -> Trial:
        C = _half_decade(step)
        _log.info("tuning: trying C = %.3g", C)
        scored = [block for fold in folds for block in fold.move_to(C, solver, max_iter, rng)]
        temperature, log_loss = fit_temperature(scored)
        _log.info("tuning: C = %.3g has validation log loss %.4f", C, log_loss)
        trials[step] = Trial(C, log_loss, temperature)
        return trials[step]

    def gains_on(step: int, neighbour: int) -> bool:
        return try_step(step).log_loss <= (1 - _LEAST_GAIN) * trials[neighbour].log_loss

    def best_step() -> int:
        return min(trials, key=lambda k: (math.isnan(trials[k].log_loss), trials[k].log_loss))

    try_step(first)
    for step in range(first + 1, first + _MOST_STEPS):
        if not gains_on(step, step - 1) and may_stop(step, trials[best_step()].log_loss):
            break
    if best_step() == first:  # Many noisy rows can want a C below the usual start.
        for step in range(first - 1, first - _MOST_STEPS, -1):
            if not gains_on(step, step + 1):
                break
    best = trials[best_step()]
    # The solver's state is from the last step, so it helps only a choice near that one.
    start = folds[0].start if abs(best_step() - step) <= 1 else Start()
    return Tuning(best.C, best.temperature, tuple(trials[k] for k in sorted(trials))), start


def _stopping_rule(problem: Problem, variances: Floats) -> Callable[[int, float], bool]:
    """Whether a flat stretch at this step, with this best log loss, may be taken for the end.

    A few large columns keep the path flat until C is large enough for the typical column. Large
    features also hold the intercept back, which shows as a loss no better than the class shares'.
    """
    data = problem.data
    typical = np.median(variances[variances > 0]) * len(variances) if variances.any() else 0.0
    columns_step = _step_for(problem, _FIRST_STRENGTH, float(typical or data.mean_squared_norm))
    intercept_step = _step_for(problem, 10 * data.n_classes, data.rows.n_rows)
    shares_loss = special.entr(np.bincount(data.labels, data.row_weights) / data.total_weight).sum()

    def may_stop(step: int, log_loss: float) -> bool:
        awaits_intercept = data.rows.bias and step < intercept_step and log_loss >= shares_loss
        return step > columns_step and not awaits_intercept

    return may_stop


class _Fold:
    """The problem without some rows, and the solver's place on its path."""

    def __init__(self, problem: Problem, held_out: Integers) -> None:
        data = problem.data
        row_weights = data.row_weights.copy()
        row_weights[held_out] = 0
        self._problem = replace(problem, data=replace(data, row_weights=row_weights))
        self._matrix = data.rows.matrix[held_out]
        self._labels, self._row_weights = data.labels[held_out], data.row_weights[held_out]
        self.start = Start()

    def move_to(
        self, C: float, solver: Solver, max_iter: int, rng: np.random.Generator
    ) -> list[Scored]:
        problem = replace(self._problem, regulariser=Penalty(C))
        limit = min(max_iter, _PATH_MAX_ITER)
        self.start = approach(problem, solver, self.start, tol=_PATH_TOL, max_iter=limit, rng=rng)
        weights: Floats | None = self.start.weights
        assert weights is not None
        scored, done = [], 0
        for scores in score_blocks(self._matrix, [weights[:-1]], weights[-1]):
            span = slice(done, done := done + len(scores))
            scored.append(Scored(scores, self._labels[span], self._row_weights[span]))
        return scored


def _step_for(problem: Problem, strength: float, squared_norm: float) -> int:
    """The least k for which C = 10^(k/2), on rows of this squared norm, has this strength."""
    data = problem.data
    mean_weight = data.total_weight / np.count_nonzero(data.row_weights)
    charge = _charge(problem)
    exponent = math.log10(strength * charge) - math.log10(mean_weight * squared_norm or 1.0)
    return math.ceil(2 * min(max(exponent, -250), 250) - 1e-6)


def _charge(problem: Problem) -> float:
    """The norm's square over the Euclidean one, for weights with no pattern."""
    if isinstance(problem.norm, BlockNorm | SchattenNorm):
        shape = problem.data.weights_shape
        return float(
            (shape[1] if isinstance(problem.norm, BlockNorm) else min(shape))
            ** (2 / problem.norm.p - 1)
        )
    noise = np.random.default_rng(0).normal(size=problem.data.weights_shape)
    return problem.norm.value(noise) ** 2 / noise.size


def _half_decade(step: int) -> float:
    return math.pow(10, step / 2)
