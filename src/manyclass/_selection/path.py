"""Choose C by climbing a warm-started path, scored on held-out rows.

C sets both the ranking of the classes and the confidence, and with noisy labels or few rows the
two want different values. Fitting a temperature at each step leaves C only the ranking.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._selection.aims import Assessment
from manyclass._selection.base import FitContext, TuningResult
from manyclass._selection.stopping import Course, best_of, blind_step
from manyclass._selection.temperature import Scored
from manyclass._solvers.base import Solver, Start
from manyclass._solvers.driver import approach

_log = logging.getLogger("manyclass.tuning")

TUNING_SHARE = 0.7  # Of a time budget; the rest is for the fit on all rows.
_PATH_TOL = 1e-2
_PATH_MAX_ITER = 200
_MOST_STEPS = 60
LEAST_ROWS_TO_JUDGE = 30


def tune(problem: Problem, solver: Solver, context: FitContext) -> TuningResult:
    """A :class:`Selector`."""
    data, scorer, context = problem.data, context.scorer, context.with_time_share(TUNING_SHARE)
    if not (folds := context.validation.folds(data, context.rng)):
        return TuningResult(_at_step(problem, blind_step(problem)), Start())

    course, starts = Course.of(problem, context.has_units), [Start() for _ in folds]
    if context.first_C:
        course = replace(course, first=round(2 * math.log10(context.first_C)))
    first, commonest = course.first, int(data.class_totals.argmax())
    trials: dict[int, Assessment] = {}
    n_scored, baseline = 0, 0.0

    def try_step(step: int) -> bool:
        """False if the time ran out before all folds were scored."""
        nonlocal n_scored, baseline
        _log.info("tuning: trying C = %.3g", C := _half_decade(step))
        scored = []
        for place, fold in enumerate(folds):
            if (trials or place) and context.is_late:
                if trials:
                    return False
                break
            starts[place] = start = approach(
                _at_step(replace(problem, data=fold.data), step),
                solver,
                starts[place],
                tol=max(_PATH_TOL, context.tol if context.first_C else 0),
                max_iter=min(context.max_iter, _PATH_MAX_ITER),
                rng=context.rng,
                deadline=context.deadline,
            )
            assert start.weights is not None
            scored += fold.held_out.scored(start.weights)
        n_scored, baseline = sum(len(b.labels) for b in scored), _share_of(commonest, scored)
        trials[step] = found = scorer.assess(scored)
        _log.info("tuning: C = %.3g has validation %s %.4f", C, scorer, found.score)
        return True

    def climb(direction: int) -> bool:
        """False if the time ran out."""
        end = (
            max(first, course.columns_step) + _MOST_STEPS if direction > 0 else first - _MOST_STEPS
        )
        for step in range(first + direction, end, direction):
            if not try_step(step):
                return False
            if direction > 0 and course.ends(list(trials.values()), scorer, n_scored):
                break
            if direction < 0 and not scorer.gains(trials[step], trials[step + 1]):
                break
        return not context.is_late

    try_step(first)
    # Many noisy rows can want a C below the usual start.
    is_complete = climb(1) and (best_of(trials, scorer, n_scored) != first or climb(-1))
    best, last = best_of(trials, scorer, n_scored), list(trials)[-1]
    found, noise = trials[best], math.sqrt(max(baseline * (1 - baseline), 0) / n_scored)
    is_no_better = course.is_near_chance(found.log_loss) and found.accuracy <= baseline + 2 * noise
    return TuningResult(
        _at_step(problem, best),
        starts[0] if abs(best - last) <= 1 else Start(),  # The solver's state is the last step's.
        found.temperature,
        [{"C": _half_decade(step), **asdict(trials[step])} for step in sorted(trials)],
        is_cut_short=not is_complete,
        unbeaten=(found.accuracy, baseline)
        if is_no_better and is_complete and n_scored >= LEAST_ROWS_TO_JUDGE
        else None,
    )


def _share_of(label: int, blocks: Sequence[Scored]) -> float:
    own = sum(block.row_weights @ (block.labels == label) for block in blocks)
    return float(own / sum(block.row_weights.sum() for block in blocks))


def _at_step(problem: Problem, step: int) -> Problem:
    return replace(problem, regulariser=Penalty(_half_decade(step)))


def _half_decade(step: int) -> float:
    return math.pow(10, step / 2)
