"""Choose C by climbing a warm-started path, scored on held-out rows.

C sets both the ranking of the classes and the confidence, and with noisy labels or few rows the
two want different values. Fitting a temperature at each step leaves C only the ranking.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
from scipy import special

from manyclass._core.arrays import Floats
from manyclass._data.base import column_variances
from manyclass._norms.block import BlockNorm
from manyclass._norms.schatten import SchattenNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._selection.aims import Assessment
from manyclass._selection.base import Brief, Choice
from manyclass._solvers.base import Solver, Start
from manyclass._solvers.driver import approach

_log = logging.getLogger("manyclass.tuning")

TUNING_SHARE = 0.7  # Of a time budget; the rest is for the fit on all rows.
_PATH_TOL = 1e-2
_PATH_MAX_ITER = 200
_MOST_STEPS = 60
# These two are values of C times the mean squared row norm.
_FIRST_STRENGTH = 0.5
_BLIND_STRENGTH = 600.0  # For when no row can be held out: a good guess if labels are clean.


def tune(problem: Problem, solver: Solver, brief: Brief) -> Choice:
    """A :class:`Selector`."""
    data, aim, brief = problem.data, brief.aim, brief.with_time_share(TUNING_SHARE)
    variances = column_variances(data)
    if not (folds := brief.validation.folds(data, brief.rng)):
        step = _step_for(problem, _BLIND_STRENGTH, variances.sum() or data.mean_squared_norm)
        return Choice(_at_step(problem, step), Start())

    first = _step_for(problem, _FIRST_STRENGTH, data.mean_squared_norm)
    may_stop = _stopping_rule(problem, variances * brief.has_units)
    starts = [Start() for _ in folds]
    trials: dict[int, Assessment] = {}

    def try_step(step: int) -> Assessment:
        _log.info("tuning: trying C = %.3g", C := _half_decade(step))
        scored = []
        for place, fold in enumerate(folds):
            starts[place] = start = approach(
                _at_step(replace(problem, data=fold.data), step),
                solver,
                starts[place],
                tol=_PATH_TOL,
                max_iter=min(brief.max_iter, _PATH_MAX_ITER),
                rng=brief.rng,
                deadline=brief.deadline,
            )
            assert start.weights is not None
            scored += fold.held_out.scored(start.weights)
        trials[step] = found = aim.assess(scored)
        _log.info("tuning: C = %.3g has validation %s %.4f", C, aim, found.score)
        return found

    def best_step() -> int:
        return min(trials, key=lambda step: aim.rank(trials[step]))

    def climb(direction: int) -> bool:
        """False if the time ran out."""
        for step in range(first + direction, first + direction * _MOST_STEPS, direction):
            if brief.is_late:
                return False
            if aim.gains(try_step(step), trials[step - direction]):
                continue
            if direction < 0 or may_stop(step, trials[best_step()].log_loss):
                break
        return not brief.is_late

    try_step(first)
    # Many noisy rows can want a C below the usual start.
    is_complete = climb(1) and (best_step() != first or climb(-1))
    best, last = best_step(), list(trials)[-1]
    return Choice(
        _at_step(problem, best),
        starts[0] if abs(best - last) <= 1 else Start(),  # The solver's state is the last step's.
        trials[best].temperature,
        [{"C": _half_decade(step), **asdict(trials[step])} for step in sorted(trials)],
        is_cut_short=not is_complete,
    )


def _at_step(problem: Problem, step: int) -> Problem:
    return replace(problem, regulariser=Penalty(_half_decade(step)))


def _stopping_rule(problem: Problem, variances: Floats) -> Callable[[int, float], bool]:
    """Whether a flat stretch at this step, with this best log loss, may be taken for the end.

    A few large columns keep the path flat until C is large enough for the typical column. Large
    features also hold the intercept back, which shows as a loss no better than the class shares'.
    """
    data = problem.data
    typical = np.median(variances[variances > 0]) * len(variances) if variances.any() else 0.0
    columns_step = _step_for(problem, _FIRST_STRENGTH, float(typical or data.mean_squared_norm))
    intercept_step = _step_for(problem, 10 * data.n_classes, data.layout.n_rows)
    shares_loss = special.entr(data.class_totals / data.total_weight).sum()

    def may_stop(step: int, log_loss: float) -> bool:
        awaits_intercept = data.layout.bias and step < intercept_step and log_loss >= shares_loss
        return step > columns_step and not awaits_intercept

    return may_stop


def _step_for(problem: Problem, strength: float, squared_norm: float) -> int:
    """The least k for which C = 10^(k/2), on rows of this squared norm, has this strength."""
    data = problem.data
    mean_weight = data.total_weight / data.n_used
    charge = norm_charge(problem)
    exponent = math.log10(strength * charge) - math.log10(mean_weight * squared_norm or 1.0)
    return math.ceil(2 * min(max(exponent, -250), 250) - 1e-6)


def norm_charge(problem: Problem) -> float:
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
