"""When a run with active duals picks them afresh, and when it gives them up for dense ones."""

import math

from manyclass._objective.problem import Problem
from manyclass._solvers.dual.active_sample import Demand
from manyclass._solvers.dual.forms import LEAST_ACTIVE_BYTES, room_per_row

_FIRST_LIMIT, _GROWTH = (
    32,
    4,
)  # Of a row's active competitors. A hinge seldom needs more than the first.
_LONGEST_WAIT = 10  # Epochs. A sample can miss the few rows that matter to a hinge.
_SPENT = 0.02
_TOO_ROUGH = 0.05  # A relative gap at which a new sample gains more than a completion.
_DENSE_SHARE = 0.15  # With more of the classes active, whole rows are faster.


class ActiveSetSchedule:
    """Epochs on the active classes remove the ``inside`` of the gap, and leave the ``outside``."""

    def __init__(self, problem: Problem) -> None:
        self._room, self._limit, self._caution = room_per_row(problem), _FIRST_LIMIT, 1.0
        # The gap that the last completion of sampled duals found, while its gradient is in force.
        self.completed_gap: float | None = None
        self.adopt(problem)

    def adopt(self, problem: Problem) -> None:
        self._problem, self._waited, self._is_choice_spoilt = problem, 0, True

    def demand(
        self, tol: float, value: float, gaps: tuple[float, float], ridge: float, itemsize: int
    ) -> Demand:
        """For the next epoch. Far from the optimum, a few active classes are enough."""
        data, (inside, outside) = self._problem.data, gaps
        is_margin = not self._problem.loss.has_probabilities
        allowance = max(0.25 * tol * value, 0.01 * min(inside, value))
        is_short = outside > max(inside, allowance)
        is_due = is_short or self._is_choice_spoilt or (is_margin and self._waited >= _LONGEST_WAIT)
        if is_margin and is_short and self._waited == 1 and inside < 0.5 * value:
            self._grow()  # Even a fresh choice has left too much out.
        mean_length = data.mean_squared_norm * data.total_weight / data.n_used
        demand = Demand(
            is_due,
            self._limit,
            max(self._room, LEAST_ACTIVE_BYTES) / (2 * (8 + itemsize)),
            allowance / data.total_weight,
            self._caution * mean_length / ridge,
        )
        if is_due and not is_margin:
            self._grow()
        self._waited, self._is_choice_spoilt = 1 if is_due else self._waited + 1, False
        return demand

    def distrust(self) -> None:
        """The gap is more than the sample shows. A few rows may need larger active sets."""
        self._grow()
        self._is_choice_spoilt = True

    def wants_measurement(self, inside: float) -> bool:
        """Only a measurement renews a completion, so the run asks for one when that is spent."""
        return inside < _SPENT * (self.completed_gap or 0.0)

    def record_completion(self, gap: float, upper: float, inside: float) -> None:
        if gap > _TOO_ROUGH * upper:
            self._is_choice_spoilt = True
        elif gap > 0.7 * (self.completed_gap or math.inf) and inside < 0.1 * gap:
            self._is_choice_spoilt, self._caution = True, 4 * self._caution
        self.completed_gap = gap

    def prefers_dense(self, n_active: float, itemsize: int) -> bool:
        data = self._problem.data
        has_room = itemsize * data.n_classes < self._room / 2
        return has_room and n_active > _DENSE_SHARE * data.n_used * data.n_classes

    def _grow(self) -> None:
        self._limit = min(_GROWTH * self._limit, self._problem.data.n_classes)
