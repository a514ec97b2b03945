"""Where the path in C starts, and when it may end."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from manyclass._core.arrays import Floats
from manyclass._core.first_release import fits_as_first_release
from manyclass._data.base import Data, Shard, column_variances, total
from manyclass._norms.block import BlockNorm
from manyclass._norms.schatten import SchattenNorm
from manyclass._objective.problem import Problem
from manyclass._selection.aims import Assessment, Scorer
from manyclass._selection.splits import affordable_folds

# These two are values of C times the mean squared row norm.
_FIRST_STRENGTH = 0.5
_BLIND_STRENGTH = 600.0  # For when no row can be held out: a good guess if labels are clean.
_MOST_MEAN_OVER_MEDIAN = 10.0  # Of squared row norms. Beyond it, a few rows make the mean.
_NEAR_CHANCE = 0.95  # Of the log loss of the class shares alone.
_STEPS_NEAR_CHANCE = 4
_MANY_SCORED_ROWS = 1000
_SAMPLED_ROWS, _SAMPLED_CELLS, _SAMPLED_SHARDS = 512, 2**17, 4


@dataclass(frozen=True)
class Course:
    """Step k is C = 10^(k/2). A flat stretch before these steps is no sign of the end."""

    first: int
    columns_step: int  # Large columns keep the path flat until C is large enough for the small.
    intercept_step: float  # They also hold the intercept back.
    chance_step: float  # A model that is near chance gets until here to learn something.
    shares_loss: float
    is_cheap: bool

    @classmethod
    def of(cls, problem: Problem, has_units: bool) -> "Course":
        data = problem.data
        variances, squared_norm = column_variances(data) * has_units, data.mean_squared_norm
        typical = np.median(variances[variances > 0]) * len(variances) if variances.any() else 0.0
        columns = _step_for(problem, _FIRST_STRENGTH, float(typical or squared_norm))
        intercept = _step_for(problem, 10 * data.n_classes, data.layout.n_rows)
        chance = -math.inf
        if not fits_as_first_release():
            median, least = _ordinary_sizes(data) if has_units else (squared_norm, math.inf)
            if 0 < _MOST_MEAN_OVER_MEDIAN * median < squared_norm:
                columns = max(columns, _step_for(problem, _FIRST_STRENGTH, median))
            if least < math.inf:  # The column need only outweigh the penalty, if that comes first.
                room = max(len(variances), data.n_used / (10 * data.n_classes))
                columns = max(columns, _step_for(problem, _FIRST_STRENGTH, least * room))
            chance = max(columns, _step_for(problem, _FIRST_STRENGTH, squared_norm))
        return cls(
            _step_for(problem, _FIRST_STRENGTH, squared_norm),
            columns,
            intercept if data.layout.bias else -math.inf,
            chance + _STEPS_NEAR_CHANCE,
            float(special.entr(data.class_totals / data.total_weight).sum()),
            affordable_folds(data) > 2,
        )

    def is_near_chance(self, log_loss: float) -> bool:
        return not log_loss < _NEAR_CHANCE * self.shares_loss

    def ends(self, trials: Sequence[Assessment], scorer: Scorer, n_rows: int) -> bool:
        """Whether to stop after these steps up from the first, each scored on ``n_rows`` rows."""
        step, new = self.first + len(trials) - 1, trials[-1]
        best = min(trials, key=scorer.rank).log_loss
        awaits_intercept = step < self.intercept_step and best >= self.shares_loss
        awaits_learning = step < self.chance_step and self.is_near_chance(best)
        if step <= self.columns_step or awaits_intercept or awaits_learning:
            return False
        patience = 1
        if not fits_as_first_release():
            # Two steps are scored on the same rows, and so differ by less than either one's error.
            noise, accuracy = 1 / math.sqrt(n_rows), max(old.accuracy for old in trials[:-1])
            if new.accuracy - accuracy > noise * math.sqrt(max(accuracy * (1 - accuracy), 0)):
                return False
            if not new.log_loss > (1 + noise) * best:
                patience = 3 if self.is_cheap else 2 if n_rows < _MANY_SCORED_ROWS else 1
        recent = range(len(trials) - patience, len(trials))
        if recent[0] < 1 or self.first + recent[0] <= self.columns_step:
            return False
        return not any(scorer.gains(trials[at], trials[at - 1]) for at in recent)


def best_of(trials: Mapping[int, Assessment], scorer: Scorer, n_rows: int) -> int:
    """The best step. A dip beyond a rise must beat the earlier one by more than one row's part."""
    best = min(trials, key=lambda step: scorer.rank(trials[step]))
    if scorer.name != "log_loss" or fits_as_first_release():
        return best
    losses = {step: trial.log_loss for step, trial in trials.items()}
    dips = (
        step
        for step in range(min(trials), best)
        if losses[step] < min(losses[step + 1], losses.get(step - 1, math.inf))
    )
    return next((step for step in dips if losses[step] <= (1 + 1 / n_rows) * losses[best]), best)


def blind_step(problem: Problem) -> int:
    data = problem.data
    return _step_for(
        problem, _BLIND_STRENGTH, column_variances(data).sum() or data.mean_squared_norm
    )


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


def _step_for(problem: Problem, strength: float, squared_norm: float) -> int:
    """The least k for which C = 10^(k/2), on rows of this squared norm, has this strength."""
    data = problem.data
    mean_weight = data.total_weight / data.n_used
    charge = norm_charge(problem)
    exponent = math.log10(strength * charge) - math.log10(mean_weight * squared_norm or 1.0)
    return math.ceil(2 * min(max(exponent, -250), 250) - 1e-6)


def _ordinary_sizes(data: Data) -> tuple[float, float]:
    """The median squared row norm, and the least squared spread of a dense column.

    Both are quantiles of a sample, which a few extreme cells cannot move.
    """
    norms, spreads = zip(*total(data, _sampled_sizes) or [(0.0, math.inf)], strict=True)
    return float(np.median(norms)), min(spreads)


def _sampled_sizes(shard: Shard) -> list[tuple[float, float]]:
    rows, used = shard.data.rows, np.flatnonzero(shard.data.row_weights)
    if shard.number >= _SAMPLED_SHARDS or not len(used):
        return []
    count = min(_SAMPLED_ROWS, max(_SAMPLED_CELLS // rows.n_features, 32))
    some = used[:: -(-len(used) // count)]
    spread = _least_spread(rows.matrix[some].astype(np.float64)) if rows.is_dense else math.inf
    return [(float(np.median(rows.squared_norms[some])), spread * spread)]


def _least_spread(values: Floats) -> float:
    """A column's is the distance from its median that a fifth of its other values exceed."""
    medians = np.sort(values, axis=0)[len(values) // 2]
    distances = np.sort(abs(values - medians), axis=0)
    counts = np.count_nonzero(distances > 1e-6 * abs(medians), axis=0)  # Less is rounding.
    places = np.flatnonzero(10 * counts >= len(values))
    return float(distances[-1 - counts[places] // 5, places].min(initial=math.inf))
