"""One run of the dual solver: its weights, its duals, and the step that joins them."""

import math
from typing import Literal

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._core.first_release import fits_as_first_release
from manyclass._data.base import StateLostError
from manyclass._data.dataset import Dataset
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._numerics.simd import padded_copy
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Start
from manyclass._solvers.dual.basis import Basis, is_worth_rotating
from manyclass._solvers.dual.block_weights import BlockWeights
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.forms import form_for
from manyclass._solvers.dual.general_weights import GeneralWeights
from manyclass._solvers.dual.proximal import PrimalState
from manyclass._solvers.dual.schedule import Metric, MomentumSchedule
from manyclass._solvers.dual.shard_state import ShardStates, restore_stats, set_stats_aside
from manyclass._solvers.dual.state import EpochParams, Progress, Started

_FIRST_CURVATURE = 0.25  # The logistic loss's greatest.


class Run:
    """It is also the solver's iterate, and the warm start for the next problem."""

    solver = "dual"
    _metric: Metric
    _least_rho: float
    _inside: float  # See Progress.
    _outside: float
    _n_held_up: int  # Epochs in which only the regulariser's share kept the gap over ``tol``.
    _polished: float | None  # The bound, if the last epoch ended in polishing.

    def __init__(self, problem: Problem, weights: Floats | None, config: DualConfig) -> None:
        data, is_old = problem.data, fits_as_first_release()
        config = config.as_first_release(data.layout.is_dense) if is_old else config
        form = form_for(problem, config)
        is_rotated = is_worth_rotating(problem, config, wants_dense=form.wants_dense_rows)
        self._config = config = config.as_first_release(True) if is_old and is_rotated else config
        self._basis = basis = Basis.principal(data) if is_rotated else Basis(None)
        dtype = np.float32 if _suits_float32(problem) else np.float64
        kind = BlockWeights if isinstance(problem.norm, BlockNorm) else GeneralWeights
        n_features = data.layout.n_features if basis.axes is None else basis.axes.shape[1]
        self._primal: PrimalState = kind(problem, n_features, dtype)
        self.duals = form(problem, self._primal, ShardStates(data, basis, dtype), config)
        self.estimate = self.excess = self._upper = math.inf
        self._loss = self._value = data.total_weight * math.log(data.n_classes)
        self._adopt(problem, _FIRST_CURVATURE)
        if started := self.duals.start(weights):
            self._start_at(started)
        self._primal.step(problem, self._metric, self._schedule)

    def resumed(self, problem: Problem) -> "Run | None":
        """This run, aimed at another regulariser. Rows that had no weight may have gained one."""
        if type(problem.norm) is not type(self._problem.norm):
            return None
        self._adopt(problem, self._metric.curvature)
        self._primal.step(problem, self._metric, self._schedule)
        return self

    def advance(self, tol: float, rng: np.random.Generator) -> None:
        """One epoch, and the proximal step."""
        problem, primal, schedule = self._problem, self._primal, self._schedule
        self._polished = None
        by_feature, by_class = step_sizes = primal.step_sizes
        top = (by_feature * self._metric.rhos).max() * by_class[: problem.data.n_classes].max()
        rule = schedule.update_rule(float(top) / self._metric.scale)
        params = EpochParams(problem.loss, step_sizes, rule, int(rng.integers(2**62)), self._config)
        progress = Progress(tol, self._value, self._inside, self._outside, self._metric.ridge)
        stats = self.duals.run_epoch(params, progress)
        self._loss, self._curvature_sum = stats.loss, stats.curvature_sum
        schedule.age += 1
        self._refresh_metric()
        report = primal.step(problem, self._metric, schedule)
        self._inside, self._outside = stats.row_gaps + report.mismatch, stats.outside
        self.excess, self._value = self._inside + self._outside, self._loss + report.penalty
        if schedule.balance(report.stride, report.mismatch, stats.row_gaps):
            self._refresh_metric(force=True)
        self.estimate = problem.gap(self._value, max(self._value - self.excess, 0.0))
        before = self.duals.shards
        self.duals = self.duals.successor(stats, self.excess, self._metric.curvature)
        if self.duals.shards is not before:  # The rows' statistics begin anew.
            self._reschedule()
            primal.step(problem, self._metric, self._schedule)
        elif self._is_polish_due(stats.row_gaps + stats.outside + report.stride, tol):
            self._polished = self._polish(params, progress, rng)
            self.estimate = problem.gap(self._value, min(self._polished, self._value))

    @property
    def is_measured(self) -> bool:
        return self.duals.wants_measurement(self._inside)

    def restart(self) -> None:
        self._schedule.restart()
        self.duals.restart()
        self._refresh_metric(force=True)

    def point(self) -> Point:
        weights, data, basis = self._primal.weights, self._problem.data, self._basis
        # In the precision that the model will have, which spares it a second measurement.
        dtype = np.result_type(weights, data.layout.dtype)
        weights = padded_copy(weights if basis.axes is None else basis.leave(weights), dtype)
        point = self._problem.point(weights[:, : data.n_classes])
        self._upper = point.upper
        return point

    def lower_bound(self) -> float:
        if self._polished is not None:
            return self._polished
        try:
            return self.duals.lower_bound(self._upper, self._inside, self.excess)
        except StateLostError:  # The next epoch will find the same, and begin again.
            return 0.0

    def as_start(self) -> Start:
        return Start(self._basis.leave(self._primal.weights), self)

    def _is_polish_due(self, rest: float, tol: float) -> bool:
        """Whether the gap would long have met ``tol`` if only this ``rest`` of it counted."""
        problem = self._problem
        if problem.loss.is_smooth or not self._primal.has_feature_rhos:
            return False
        if not problem.gap(self._value, max(self._value - rest, 0.0)) <= tol < self.estimate:
            return False
        self._n_held_up += 1
        has_waited = 0 < self._config.polish_epochs <= self._n_held_up
        return has_waited and self._n_held_up.bit_count() == 1

    def _polish(self, params: EpochParams, progress: Progress, rng: np.random.Generator) -> float:
        """Improve the duals alone, and return their bound.

        Rows at a kink keep the weights trembling. That hardly harms the objective, but V trembles
        rho times as much, and along a large feature that spoils the bound. Epochs at a falling rho
        remove the error from V, by tiny changes to the duals of those rows.
        """
        primal, config, rhos = self._primal, self._config, self._metric.rhos
        assert isinstance(primal, BlockWeights)
        allowed, squares = progress.tol * self._value, float(self.duals.shards.column_squares.sum())
        if config.float32_gap**2 * squares > allowed * self._metric.ridge:
            self.duals.widen()  # The duals' last digits would spoil the bound too.
        self.duals.shards.change(set_stats_aside)
        needed = math.log(allowed / self.excess) / math.log(config.polish_fall**2)
        for epoch in range(1, config.polish_epochs + min(int(needed), config.polish_epochs) + 1):
            primal.set_rhos(rhos * config.polish_fall**epoch)
            by_feature, by_class = primal.step_sizes
            self.duals.measure_lengths(by_feature.astype(np.float64), 0.0)
            q_ii = float(by_class[: primal.n_classes].max())
            rule = params.rule._replace(q_ii=q_ii, updates_per_load=0.0, is_polishing=True)
            seed = int(rng.integers(2**62))
            self.duals.run_epoch(
                params._replace(step_sizes=primal.step_sizes, rule=rule, seed=seed), progress
            )
        primal.set_rhos(rhos)
        self.duals.shards.change(restore_stats)
        self.duals.measure_lengths(self._metric.scale / rhos, 0.0)
        return self.duals.lower_bound(self._value, self._inside, self.excess)

    def _adopt(self, problem: Problem, curvature: float) -> None:
        self._n_held_up, self._polished = 0, None
        self._problem, self._inside, self._outside = problem, self._value, 0.0
        self._curvature_sum = self.duals.adopt(problem, curvature)
        self._reschedule()

    def _reschedule(self) -> None:
        loss, is_in_memory = self._problem.loss, isinstance(self._problem.data, Dataset)
        self._schedule = MomentumSchedule(self._config, loss.is_smooth, is_in_memory)
        self._refresh_metric(force=True)

    def _start_at(self, started: Started) -> None:
        """The duals are the gradients at the weights, shrunk if they would cause a wild step."""
        weights, loss, free, fixed = started
        if self.duals.least_rho:
            self._refresh_metric(force=True)
        gradient, rhos = fixed + free, self._metric.rhos
        pressures = np.maximum(-np.einsum("kj,kj->j", gradient, weights), 0)
        ridges = pressures / np.maximum(class_lengths(weights) ** 2, 1e-300)
        squared_residual = float(((gradient + ridges * weights) ** 2).sum(axis=1) @ (1 / rhos))
        shrinkage = math.sqrt(loss / max(squared_residual, loss, 1e-300))
        self.duals.scale(shrinkage)
        size = self._problem.norm.value(weights) * (1 - 1e-9)
        self._loss, self._value = loss, loss + self._problem.regulariser.value(size)
        self._primal.reset(weights, fixed + free * shrinkage, rhos, ridges * shrinkage)

    def _refresh_metric(self, *, force: bool = False) -> None:
        """Refitting costs a pass, so it waits until the curvature or the ridge has moved."""
        problem, data, config, added = self._problem, self._problem.data, self._config, 0.0
        squares = self.duals.shards.column_squares
        curvature = max(self._curvature_sum / max(float(squares.sum()), 1e-300), 1e-300)
        ridge = problem.ridge or max(
            self._primal.low_ridge, problem.regulariser.typical_ridge(self._loss), 1e-300
        )
        if not force:
            change = curvature / self._metric.curvature
            if (
                config.curvature_band[0] < change < config.curvature_band[1]
                and config.ridge_band[0] < ridge / self._metric.ridge < config.ridge_band[1]
                and self.duals.least_rho <= 2 * self._least_rho
            ):
                return
            added = max(config.curvature_fall - change, 0) * self._metric.curvature
        wanted = data.n_used * self._schedule.load * self._schedule.boost / data.n_partitions
        self._least_rho = self.duals.least_rho
        form: Literal["scaled", "rotated"] = "scaled" if self._basis.axes is None else "rotated"
        self._metric = self._schedule.fit_metric(
            squares / data.n_classes,
            curvature + added,
            ridge,
            form if self._primal.has_feature_rhos else "even",
            lambda shape: self.duals.measure_lengths(shape, added) / wanted,
            self._least_rho,
        )


def _suits_float32(problem: Problem) -> bool:
    data = problem.data
    ridge = problem.regulariser.typical_ridge(data.total_weight)
    return all(1e-12 < size < 1e12 for size in (data.mean_squared_norm, ridge, data.top_weight))
