"""One run of the dual solver: its weights, its rows' state, and the step that joins them."""

import math

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import StateLostError
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._numerics.simd import padded_copy
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Start
from manyclass._solvers.dual import forms
from manyclass._solvers.dual.active_schedule import ActiveSetSchedule
from manyclass._solvers.dual.basis import Basis
from manyclass._solvers.dual.block_weights import BlockWeights
from manyclass._solvers.dual.general_weights import GeneralWeights
from manyclass._solvers.dual.proximal import PrimalState
from manyclass._solvers.dual.row_state import EpochParams, RowState, Started
from manyclass._solvers.dual.schedule import Metric, MomentumSchedule, fit_metric, update_rule
from manyclass._solvers.dual.snapshots import SnapshotState

_FIRST_CURVATURE = 0.25


class Run:
    """It is also the solver's iterate, and the warm start for the next problem."""

    solver = "dual"
    _metric: Metric
    _schedule: MomentumSchedule
    _inside: float  # Of the gap: what epochs remove, and what lies outside the active classes.
    _outside: float
    _least_prox_weight: float

    def __init__(
        self, problem: Problem, weights: Floats | None, *, may_snapshot: bool = True
    ) -> None:
        data, form = problem.data, forms.form_for(problem, may_snapshot=may_snapshot)
        basis = Basis.principal(data) if forms.is_rotated(problem, form) else Basis(None)
        dtype = np.float32 if _suits_float32(problem) else np.float64
        self.estimate = self.excess = math.inf
        state = SnapshotState if form is forms.Form.SNAPSHOT else RowState
        is_sparse, is_smooth = form is forms.Form.ACTIVE_SET, problem.loss.is_smooth
        self._rows = state(data, basis, dtype, is_sparse=is_sparse, is_smooth=is_smooth)
        kind = BlockWeights if isinstance(problem.norm, BlockNorm) else GeneralWeights
        n_features = data.layout.n_features if basis.axes is None else basis.axes.shape[1]
        self._weights: PrimalState = kind(problem, n_features, dtype)
        self._exact_gradient: Floats | None = None
        self._selection, self._upper = ActiveSetSchedule(problem), math.inf
        self._loss = self._value = data.total_weight * math.log(data.n_classes)
        self._adopt(problem, _FIRST_CURVATURE)
        if started := self._rows.start(problem, weights):
            self._start_at(started)
        self._weights.step(problem, self._metric, self._schedule)

    def resumed(self, problem: Problem) -> "Run | None":
        """This run, aimed at another regulariser. Rows that had no weight may have gained one."""
        if type(problem.norm) is not type(self._problem.norm):
            return None
        self._adopt(problem, self._metric.curvature)
        self._weights.step(problem, self._metric, self._schedule)
        return self

    def advance(self, tol: float, rng: np.random.Generator) -> None:
        problem, weights = self._problem, self._weights
        gaps, itemsize = (self._inside, self._outside), weights.working.itemsize
        demand = self._selection.demand(tol, self._value, gaps, self._metric.ridge, itemsize)
        if demand.is_due:
            self._undo_completion()
        if self._exact_gradient is not None:
            weights.synchronise(self._rows.basis.enter(self._exact_gradient))
            self._exact_gradient = None
        by_feature, by_class = step_sizes = weights.step_sizes
        step_size = (by_feature * self._metric.prox_weights).max() * by_class[
            : problem.data.n_classes
        ].max()
        q_ii, seed = float(step_size) / self._metric.scale, int(rng.integers(2**62))
        rule = update_rule(q_ii, self._schedule)
        params = EpochParams(problem.loss, step_sizes, rule, seed, demand, weights.weights)
        weights.working = self._rows.hosted(weights.working)
        stats = self._rows.run_epoch(params, weights.working)
        self._loss, self._curvature_sum = stats.loss, stats.curvature_sum
        self._outside = stats.outside if self._selection.completed_gap is None else 0.0
        self._schedule.age += 1
        self._refresh_metric()
        report = weights.step(problem, self._metric, self._schedule)
        self._inside = stats.row_gaps + report.mismatch
        self.excess, self._value = self._inside + self._outside, self._loss + report.penalty
        if self._schedule.balance(report.stride, stats.row_gaps):
            self._refresh_metric(force=True)
        self.estimate = problem.gap(self._value, max(self._value - self.excess, 0.0))
        if self._selection.prefers_dense(stats.n_active, itemsize):
            self._undo_completion()
            self._rows.make_dense()
        rows = self._rows
        if (
            isinstance(rows, SnapshotState)
            and rows.is_lagging(self.excess)
            and forms.can_afford_dense(problem)
        ):
            self._rows, self._schedule = (
                rows.densified(self._metric.curvature),
                self._new_schedule(),
            )
            self._refresh_metric(force=True)
            weights.step(problem, self._metric, self._schedule)

    @property
    def has_snapshots(self) -> bool:
        return isinstance(self._rows, SnapshotState)

    @property
    def is_measured(self) -> bool:
        return self._selection.wants_measurement(self._inside)

    def restart(self) -> None:
        self._schedule.restart()
        self._rows.restart()
        self._selection.distrust()
        self._refresh_metric(force=True)

    def widen(self) -> None:
        """Go on in float64, if not there yet."""
        if self._weights.working.dtype != np.float64:
            self._rows.widen()
            self._weights.widen()
            self._measure_duals(completed=False)
            self._selection.completed_gap = None

    def point(self) -> Point:
        weights, data, basis = self._weights.weights, self._problem.data, self._rows.basis
        # In the precision that the model will have, which spares it a second measurement.
        dtype = np.result_type(weights, data.layout.dtype)
        weights = padded_copy(weights if basis.axes is None else basis.leave(weights), dtype)
        point = self._problem.point(weights[:, : data.n_classes])
        self._upper = point.upper
        return point

    def lower_bound(self) -> float:
        is_sampled = self._rows.is_sparse and self._problem.loss.has_probabilities
        try:
            bound = self._measure_duals(completed=is_sampled)
        except StateLostError:  # The next epoch will find the same, and begin again.
            return 0.0
        if is_sampled:
            self._selection.record_completion(abs(self._upper - bound), self._upper, self._inside)
        elif self._upper - bound > 3 * self.excess:
            self._selection.distrust()
        return bound

    def as_start(self) -> Start:
        return Start(self._rows.basis.leave(self._weights.weights), self)

    def _measure_duals(self, *, completed: bool) -> float:
        """Their bound. The next epoch begins by adopting their gradient."""
        rows, shift = self._rows, self._rows.basis.leave(self._weights.shift)
        at = rows.basis.leave(self._weights.weights) if completed else None
        minorant = self._problem.minorant(
            rows.duals if at is None else rows.completed_duals(at), shift
        )
        bound = self._problem.lower_bound(minorant)
        self._exact_gradient = minorant.gradient
        if self._problem.loss.sums_to_zero:
            self._exact_gradient -= shift[:, None]
        return bound

    def _undo_completion(self) -> None:
        """What made up for one sample's error would only add to the next one's."""
        if self._selection.completed_gap is not None:
            self._measure_duals(completed=False)
            self._selection.completed_gap = None

    def _adopt(self, problem: Problem, curvature: float) -> None:
        self._problem, self._inside, self._outside = problem, self._value, 0.0
        self._selection.adopt(problem)
        self._column_squares, self._curvature_sum = self._rows.adopt(problem.data, curvature)
        self._schedule = self._new_schedule()
        self._refresh_metric(force=True)

    def _new_schedule(self) -> MomentumSchedule:
        is_dense = self._problem.data.layout.is_dense or self._rows.basis.axes is not None
        return MomentumSchedule(self._problem.loss.is_smooth, is_dense)

    def _start_at(self, started: Started) -> None:
        """The duals are the gradients at the weights, shrunk if they would cause a wild step."""
        weights, loss, free, fixed = started
        if self._rows.least_prox_weight:
            self._refresh_metric(force=True)
        gradient, prox_weights = fixed + free, self._metric.prox_weights
        pressures = np.maximum(-np.einsum("kj,kj->j", gradient, weights), 0)
        ridges = pressures / np.maximum(class_lengths(weights) ** 2, 1e-300)
        squared_residual = float(
            ((gradient + ridges * weights) ** 2).sum(axis=1) @ (1 / prox_weights)
        )
        shrinkage = math.sqrt(loss / max(squared_residual, loss, 1e-300))
        self._rows.scale_duals(shrinkage)
        size = self._problem.norm.value(weights) * (1 - 1e-9)
        self._loss, self._value = loss, loss + self._problem.regulariser.value(size)
        self._weights.reset(weights, fixed + free * shrinkage, prox_weights, ridges * shrinkage)

    def _refresh_metric(self, *, force: bool = False) -> None:
        """Refitting costs a pass, so it waits until the curvature or the ridge has moved."""
        problem, data, added = self._problem, self._problem.data, 0.0
        curvature = max(
            self._curvature_sum / max(float(self._column_squares.sum()), 1e-300), 1e-300
        )
        ridge = problem.ridge or max(
            self._weights.low_ridge, problem.regulariser.typical_ridge(self._loss), 1e-300
        )
        if not force:
            change = curvature / self._metric.curvature
            is_near = 0.7 < change < 1.3 and 0.5 < ridge / self._metric.ridge < 2
            if is_near and self._rows.least_prox_weight <= 2 * self._least_prox_weight:
                return
            added = max(0.4 - change, 0) * self._metric.curvature
        wanted = data.n_used * self._schedule.load * self._schedule.boost / data.n_partitions
        self._least_prox_weight = self._rows.least_prox_weight
        is_rotated = self._rows.basis.axes is not None
        self._metric = fit_metric(
            self._column_squares / data.n_classes,
            curvature + added,
            ridge,
            ("rotated" if is_rotated else "scaled")
            if self._weights.has_feature_prox_weights
            else "even",
            lambda shape: self._rows.measure_lengths(shape, added) / wanted,
            self._least_prox_weight,
        )


def _suits_float32(problem: Problem) -> bool:
    data = problem.data
    ridge = problem.regulariser.typical_ridge(data.total_weight)
    return all(1e-12 < size < 1e12 for size in (data.mean_squared_norm, ridge, data.top_weight))
