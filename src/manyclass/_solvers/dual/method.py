"""Accelerated dual block ascent: a sweep over the rows, then a proximal step with momentum."""

import math
from collections.abc import Iterator

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._numerics.simd import padded_copy, padded_width, padded_zeros
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Iterate, Start
from manyclass._solvers.dual import schedule
from manyclass._solvers.dual.block_weights import BlockWeights
from manyclass._solvers.dual.frame import Frame, is_worth_rotating
from manyclass._solvers.dual.general_weights import GeneralWeights
from manyclass._solvers.dual.proximal import ProximalWeights, StepReport
from manyclass._solvers.dual.sweep import CURVATURE, GAP, LOSS, SLACK, STIFFNESS, new_notes, sweep

_FIRST_CURVATURE = 0.25
_FLOAT32_GAP = 3e-7  # Below this, rounding in float32 outweighs progress.
_PATIENCE = 12
_SETBACKS = 6


class DualAscent:
    def declines(self, problem: Problem) -> str | None:
        return None

    def memory(self, problem: Problem) -> float:
        data = problem.data
        n_rows, (n_features, n_classes) = data.rows.n_rows, data.weights_shape
        width = padded_width(n_classes, np.float32)
        rotated = n_features if is_worth_rotating(problem) else 0
        # Three working matrices and the best iterate, and the float64 ones of a measurement.
        weights = n_features * width * (4 * 4 + 8 * data.n_parts)
        weights *= 1 if isinstance(problem.norm, BlockNorm) else 5
        return 4.0 * n_rows * (width + rotated + 40) + weights

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        run = start.state.resumed(problem) if isinstance(start.state, _Run) else None
        run = run or _Run(problem, start.weights)
        best, best_at, setbacks = math.inf, 0, 0
        for count in range(1, 2**62):
            run.advance(rng)
            yield run
            if not math.isfinite(run.excess):
                return
            is_stuck = count - best_at > _PATIENCE + best_at // 3
            if run.excess < 0.99 * best:
                best, best_at = run.excess, count
            elif is_stuck:
                if (setbacks := setbacks + 1) > _SETBACKS:
                    return
                run.restart()
                best, best_at = run.excess, count
            if is_stuck or run.estimate < _FLOAT32_GAP:
                run.widen()


class _Run:
    """The solver's state. It is also its iterate, and the warm start for the next problem."""

    solver = "dual"
    is_measured = False
    _metric: schedule.Metric

    def __init__(self, problem: Problem, weights: Floats | None) -> None:
        data = problem.data
        dtype = np.float32 if _suits_float32(problem) else np.float64
        self.estimate = self.excess = math.inf
        self._frame = Frame.choose(problem, dtype)
        self._duals = padded_zeros(data.rows.n_rows, data.n_classes, dtype)
        kind = BlockWeights if isinstance(problem.norm, BlockNorm) else GeneralWeights
        self._weights: ProximalWeights = kind(problem, self._frame.rows.n_features, dtype)
        self._exact_slope: Floats | None = None
        self._loss = data.total_weight * math.log(data.n_classes)
        self._adopt(problem, np.full(data.rows.n_rows, _FIRST_CURVATURE))
        if weights is not None:
            self._start_from(weights)
        self._step()

    def resumed(self, problem: Problem) -> "_Run | None":
        """This run, aimed at another regulariser. Rows that had no weight may have gained one."""
        if type(problem.norm) is not type(self._problem.norm):
            return None
        curvatures = self._notes[:, CURVATURE]
        was_used = self._problem.data.row_weights > 0
        self._adopt(problem, np.where(was_used, curvatures, self._metric.curvature))
        self._step()
        return self

    def advance(self, rng: np.random.Generator) -> None:
        data, notes, loss = self._data, self._notes, self._problem.loss
        if self._exact_slope is not None:
            self._weights.synchronise(self._frame.enter(self._exact_slope))
            self._exact_slope = None
        loads = notes[:, STIFFNESS] * notes[:, CURVATURE]
        order = schedule.visiting_order(
            loads, notes[:, SLACK], data.row_weights > 0, self._pace, rng
        )
        sweep(data, loss, order, notes, self._weights.gains, self._duals, self._weights.working)
        self._loss = float(data.row_weights @ notes[:, LOSS])
        self._pace.age += 1
        self._refresh_metric()
        report, row_gaps = self._step(), float(data.row_weights @ notes[:, GAP])
        self.excess = row_gaps + report.mismatch
        value = self._loss + report.penalty
        if self._pace.balance(report.stride, row_gaps):
            self._refresh_metric(force=True)
        self.estimate = self._problem.gap(value, max(value - self.excess, 0.0))

    def restart(self) -> None:
        self._pace.restart()
        self._refresh_metric(force=True)

    def widen(self) -> None:
        """Go on in float64, if not there yet."""
        if self._duals.dtype == np.float64:
            return
        self._frame = self._frame.rebuilt(self._problem.data, np.float64)
        self._data = self._frame.view(self._problem.data)
        self._duals = padded_copy(self._duals[:, : self._data.n_classes], np.float64)
        self._weights.widen()
        self.lower_bound()

    def point(self) -> Point:
        return self._problem.point(self._frame.leave(self._weights.weights))

    def lower_bound(self) -> float:
        shift = self._frame.leave(self._weights.shift)
        plane = self._problem.plane(self._duals, shift)
        bound = self._problem.lower_bound(plane)
        self._exact_slope = np.subtract(plane.slope, shift[:, None], out=plane.slope)
        return bound

    def as_start(self) -> Start:
        return Start(self._frame.leave(self._weights.weights), self)

    def _adopt(self, problem: Problem, curvatures: Floats) -> None:
        self._problem, self._data = problem, self._frame.view(problem.data)
        self._notes = new_notes(self._data)
        self._notes[:, CURVATURE] = curvatures
        self._pace = schedule.Pace(problem.loss.is_smooth)
        self._refresh_metric(force=True)

    def _start_from(self, weights: Floats) -> None:
        """Take the gradients at ``weights`` as duals, shrunk if they would cause a wild step."""
        point, plane = self._problem.tangent(weights, self._duals)
        self._duals[self._data.row_weights == 0] = 0
        weights, slope = self._frame.enter(point.weights), self._frame.enter(plane.slope)
        pressures = np.maximum(-np.einsum("kj,kj->j", slope, weights), 0)
        ridges = pressures / np.maximum(class_lengths(weights) ** 2, 1e-300)
        jolt = float(((slope + ridges * weights) ** 2).sum(axis=1) @ (1 / self._metric.pulls))
        shrinkage = math.sqrt(point.loss / max(jolt, point.loss, 1e-300))
        self._duals *= shrinkage
        self._loss = point.loss
        self._weights.reset(weights, slope * shrinkage, self._metric.pulls, ridges * shrinkage)

    def _refresh_metric(self, *, force: bool = False) -> None:
        """Refitting costs a pass, so it waits until the curvature or the ridge has moved."""
        curvatures = self._notes[:, CURVATURE]
        ridge = self._problem.ridge or max(
            self._weights.low_ridge, self._problem.regulariser.typical_ridge(self._loss), 1e-300
        )
        if not force:
            change = schedule.mean_curvature(self._data, curvatures) / self._metric.curvature
            if 0.7 < change < 1.3 and 0.5 < ridge / self._metric.ridge < 2:
                return
            curvatures = curvatures + max(0.4 - change, 0) * self._metric.curvature
        load = self._pace.load * self._pace.boost
        if not self._weights.has_feature_pulls:
            self._metric = schedule.fit_metric(self._data, curvatures, ridge, load, "even")
        elif self._frame.axes is None:
            self._metric = schedule.fit_metric(self._data, curvatures, ridge, load, "scaled")
        else:
            self._metric = schedule.fit_metric(self._data, curvatures, ridge, load, "rotated")

    def _step(self) -> StepReport:
        report = self._weights.step(self._problem, self._metric, self._pace)
        by_feature, by_class = self._weights.gains
        gain = (by_feature * self._metric.pulls).max() * by_class[: self._data.n_classes].max()
        # A row of zeros has no stiffness, and a hinge's step divides by it.
        self._notes[:, STIFFNESS] = np.maximum(self._metric.lengths * gain, 1e-12)
        return report


def _suits_float32(problem: Problem) -> bool:
    data = problem.data
    scale = data.mean_squared_norm
    ridge = problem.regulariser.typical_ridge(data.total_weight)
    return all(1e-12 < size < 1e12 for size in (scale, ridge, float(data.row_weights.max())))
