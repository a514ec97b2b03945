"""One run of the dual solver: its weights, its rows' state, and the step that joins them."""

import math

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import StateLostError
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Start
from manyclass._solvers.dual import schedule
from manyclass._solvers.dual.block_weights import BlockWeights
from manyclass._solvers.dual.frame import Frame
from manyclass._solvers.dual.general_weights import GeneralWeights
from manyclass._solvers.dual.live_sample import Demand
from manyclass._solvers.dual.proximal import ProximalWeights
from manyclass._solvers.dual.row_state import Orders, RowState

_FIRST_CURVATURE = 0.25
SPARSE_FROM = 2000  # Classes. With fewer, the duals are sparse only if memory is short.
LEAST_LIVE_BYTES = 1024  # For each row: some 40 entries, in the old state and the new.
_FIRST_LIMIT, _GROWTH = 32, 4  # Of a row's live rivals, from one full sweep to the next.
_LONGEST_WAIT = 10  # Sweeps. A sample can miss the few rows that matter to a hinge.
_SPENT = 0.02
_TOO_ROUGH = 0.05  # A relative gap at which a new sample gains more than a completion.
_DENSE_SHARE = 0.15  # With more of the classes live, whole rows are faster.


def can_be_sparse(problem: Problem) -> bool:
    """Under a sum-to-zero constraint, every step moves every class."""
    return not problem.loss.sums_to_zero


class Run:
    """It is also the solver's iterate, and the warm start for the next problem."""

    solver = "dual"
    _metric: schedule.Metric
    _pace: schedule.Pace

    def __init__(self, problem: Problem, weights: Floats | None) -> None:
        data, frame = problem.data, Frame.choose(problem)
        dtype = np.float32 if _suits_float32(problem) else np.float64
        self.estimate = self.excess = math.inf
        has_many = data.n_classes >= SPARSE_FROM
        is_wide = 4 * data.n_classes > LEAST_LIVE_BYTES
        self._room = data.room_per_row if is_wide and can_be_sparse(problem) else math.inf
        is_sparse = can_be_sparse(problem) and (has_many or 4 * data.n_classes > self._room)
        self._rows = RowState(data, frame, dtype, is_sparse=is_sparse)
        kind = BlockWeights if isinstance(problem.norm, BlockNorm) else GeneralWeights
        n_features = data.layout.n_features if frame.axes is None else frame.axes.shape[1]
        self._weights: ProximalWeights = kind(problem, n_features, dtype)
        self._exact_slope: Floats | None = None
        self._limit, self._caution, self._upper = _FIRST_LIMIT, 1.0, math.inf
        # The gap that the last completion of sampled duals found, while its slope is in force.
        self._completed_gap: float | None = None
        self._loss = self._value = data.total_weight * math.log(data.n_classes)
        self._adopt(problem, _FIRST_CURVATURE)
        if weights is not None:
            self._start_from(weights)
        self._weights.step(problem, self._metric, self._pace)

    def resumed(self, problem: Problem) -> "Run | None":
        """This run, aimed at another regulariser. Rows that had no weight may have gained one."""
        if type(problem.norm) is not type(self._problem.norm):
            return None
        self._adopt(problem, self._metric.curvature)
        self._weights.step(problem, self._metric, self._pace)
        return self

    def advance(self, tol: float, rng: np.random.Generator) -> None:
        problem, weights = self._problem, self._weights
        demand = self._demand(tol)
        if demand.is_due:
            self._undo_completion()
            self._limit, self._waited = min(_GROWTH * self._limit, problem.data.n_classes), 0
        if self._exact_slope is not None:
            weights.synchronise(self._rows.frame.enter(self._exact_slope))
            self._exact_slope = None
        by_feature, by_class = gains = weights.gains
        gain = (by_feature * self._metric.pulls).max() * by_class[: problem.data.n_classes].max()
        stiffness, seed = float(gain) / self._metric.scale, int(rng.integers(2**62))
        orders = Orders(problem.loss, gains, stiffness, self._pace, seed, demand)
        swept = self._rows.sweep(orders, weights.working)
        self._loss, self._bends = swept.loss, swept.bends
        self._outside = swept.outside if self._completed_gap is None else 0.0
        self._waited += 1
        self._pace.age += 1
        self._refresh_metric()
        report = weights.step(problem, self._metric, self._pace)
        self._inside = swept.row_gaps + report.mismatch
        self.excess, self._value = self._inside + self._outside, self._loss + report.penalty
        if self._pace.balance(report.stride, swept.row_gaps):
            self._refresh_metric(force=True)
        self.estimate = problem.gap(self._value, max(self._value - self.excess, 0.0))
        if swept.n_live > _DENSE_SHARE * problem.data.n_used * problem.data.n_classes and (
            weights.working.itemsize * problem.data.n_classes < self._room / 2
        ):
            self._undo_completion()
            self._rows.make_dense()

    @property
    def is_measured(self) -> bool:
        """Only a measurement renews a completion, so the run asks for one when that is spent."""
        return self._inside < _SPENT * (self._completed_gap or 0.0)

    def restart(self) -> None:
        self._pace.restart()
        self._refresh_metric(force=True)

    def widen(self) -> None:
        """Go on in float64, if not there yet."""
        if self._weights.working.dtype != np.float64:
            self._rows.widen()
            self._weights.widen()
            self._measure_duals(completed=False)
            self._completed_gap = None

    def point(self) -> Point:
        point = self._problem.point(self._rows.frame.leave(self._weights.weights))
        self._upper = point.upper
        return point

    def lower_bound(self) -> float:
        is_sampled = self._rows.is_sparse and self._problem.loss.has_probabilities
        try:
            bound = self._measure_duals(completed=is_sampled)
        except StateLostError:  # The next sweep will find the same, and begin again.
            return 0.0
        if is_sampled:
            gap, before = abs(self._upper - bound), self._completed_gap or math.inf
            if gap > _TOO_ROUGH * self._upper:
                self._outside = math.inf
            elif gap > 0.7 * before and self._inside < 0.1 * gap:  # The sample is to blame.
                self._outside, self._caution = math.inf, 4 * self._caution
            self._completed_gap = gap
        return bound

    def as_start(self) -> Start:
        return Start(self._rows.frame.leave(self._weights.weights), self)

    def _measure_duals(self, *, completed: bool) -> float:
        """Their bound. The next sweep begins by adopting their slope."""
        rows, shift = self._rows, self._rows.frame.leave(self._weights.shift)
        at = rows.frame.leave(self._weights.weights) if completed else None
        plane = self._problem.plane(rows.duals if at is None else rows.completed_duals(at), shift)
        bound = self._problem.lower_bound(plane)
        self._exact_slope = np.subtract(plane.slope, shift[:, None], out=plane.slope)
        return bound

    def _undo_completion(self) -> None:
        """What made up for one sample's error would only add to the next one's."""
        if self._completed_gap is not None:
            self._measure_duals(completed=False)
            self._completed_gap = None

    def _adopt(self, problem: Problem, curvature: float) -> None:
        self._problem, self._inside, self._outside, self._waited = problem, self._value, math.inf, 0
        self._energies, self._bends = self._rows.adopt(problem.data, curvature)
        self._pace = schedule.Pace(problem.loss.is_smooth)
        self._refresh_metric(force=True)

    def _demand(self, tol: float) -> Demand:
        """Far from the optimum, a few live classes are enough."""
        data, is_margin = self._problem.data, not self._problem.loss.has_probabilities
        allowance = max(0.25 * tol * self._value, 0.01 * min(self._inside, self._value))
        is_overdue = is_margin and self._waited >= _LONGEST_WAIT
        is_due = is_overdue or self._outside > max(self._inside, allowance)
        mean_length = data.mean_squared_norm * data.total_weight / data.n_used
        return Demand(
            is_due and self._rows.is_sparse,
            self._limit,
            max(self._room, LEAST_LIVE_BYTES) / (2 * (8 + self._weights.working.itemsize)),
            allowance / data.total_weight,
            self._caution * mean_length / self._metric.ridge,
        )

    def _start_from(self, weights: Floats) -> None:
        """Take the gradients at ``weights`` as duals, shrunk if they would cause a wild step.

        Sparse duals start at zero.
        """
        frame, is_sparse = self._rows.frame, self._rows.is_sparse
        point, plane = self._problem.tangent(weights, None if is_sparse else self._rows.duals)
        weights, slope = frame.enter(point.weights), frame.enter(plane.slope)
        pressures = np.maximum(-np.einsum("kj,kj->j", slope, weights), 0)
        ridges = pressures / np.maximum(class_lengths(weights) ** 2, 1e-300)
        jolt = float(((slope + ridges * weights) ** 2).sum(axis=1) @ (1 / self._metric.pulls))
        shrinkage = 0.0 if is_sparse else math.sqrt(point.loss / max(jolt, point.loss, 1e-300))
        if not is_sparse:
            self._rows.shrink(shrinkage)
        self._loss, self._value = point.loss, point.value
        self._weights.reset(weights, slope * shrinkage, self._metric.pulls, ridges * shrinkage)

    def _refresh_metric(self, *, force: bool = False) -> None:
        """Refitting costs a pass, so it waits until the curvature or the ridge has moved."""
        problem, data, added = self._problem, self._problem.data, 0.0
        curvature = max(self._bends / max(float(self._energies.sum()), 1e-300), 1e-300)
        ridge = problem.ridge or max(
            self._weights.low_ridge, problem.regulariser.typical_ridge(self._loss), 1e-300
        )
        if not force:
            change = curvature / self._metric.curvature
            if 0.7 < change < 1.3 and 0.5 < ridge / self._metric.ridge < 2:
                return
            added = max(0.4 - change, 0) * self._metric.curvature
        wanted = data.n_used * self._pace.load * self._pace.boost / data.n_lanes
        is_rotated = self._rows.frame.axes is not None
        self._metric = schedule.fit_metric(
            self._energies / data.n_classes,
            curvature + added,
            ridge,
            ("rotated" if is_rotated else "scaled") if self._weights.has_feature_pulls else "even",
            lambda inverse_shape: self._rows.measure_lengths(inverse_shape, added) / wanted,
        )


def _suits_float32(problem: Problem) -> bool:
    data = problem.data
    ridge = problem.regulariser.typical_ridge(data.total_weight)
    return all(1e-12 < size < 1e12 for size in (data.mean_squared_norm, ridge, data.top_weight))
