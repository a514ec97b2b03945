"""The dual solver's weights under any norm: one proximal weight rho for all, and a proximal map.

working = centre + (V - held) / rho
"""

from typing import Protocol

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.entrywise import EntrywiseNorm
from manyclass._norms.schatten import SchattenNorm
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.atom_map import AtomMap
from manyclass._solvers.dual.entrywise_map import EntrywiseMap
from manyclass._solvers.dual.proximal import StepReport
from manyclass._solvers.dual.schedule import Metric, MomentumSchedule
from manyclass._solvers.dual.spectral_map import SpectralMap

_MAPS: dict[type, type] = {SchattenNorm: SpectralMap, EntrywiseNorm: EntrywiseMap}


class ProximalMap(Protocol):
    shift: Floats

    def apply(self, problem: Problem, target: Floats, rho: float) -> tuple[Floats, float]:
        """Nearly the minimiser of rho / 2 * |W - target|^2 + the regulariser, and its norm."""

    def dual_norm(self, problem: Problem, force: Floats) -> float:
        """An estimate, which may be a little low."""


class GeneralWeights:
    has_feature_rhos = False

    def __init__(self, problem: Problem, n_features: int, dtype: type) -> None:
        shape = (n_features, problem.data.n_classes)
        self.working = padded_zeros(*shape, dtype)
        self.weights: Floats = np.zeros(shape)
        self._centre: Floats = np.zeros(shape)
        self._held: Floats = np.zeros(shape)
        self.low_ridge, self._rho, self._damping = 0.0, 1.0, 1.0
        self._map: ProximalMap = _MAPS.get(type(problem.norm), AtomMap)(shape)
        # Entries keep crossing their threshold, so the force always lags. More damping only slows.
        self._most_damping = 4.0 if isinstance(problem.norm, EntrywiseNorm) else 1e6

    @property
    def shift(self) -> Floats:
        return self._map.shift

    @property
    def step_sizes(self) -> tuple[Floats, Floats]:
        (n_features, width), dtype = self.working.shape, self.working.dtype
        return np.full(n_features, 1 / self._rho, dtype), np.ones(width, dtype)

    def reset(self, weights: Floats, gradient: Floats, rhos: Floats, ridges: Floats) -> None:
        self.weights = self._centre = np.array(weights, np.float64)
        self._rho = float(rhos[0])
        self.synchronise(gradient)

    def synchronise(self, gradient: Floats, first: int = 0) -> None:
        at = np.s_[:, first : first + gradient.shape[1]]
        self._view[at] = self._centre[at] - (gradient + self._held[at]) / self._rho

    def widen(self) -> None:
        self.working = padded_copy(self._view, np.float64)

    def step(self, problem: Problem, metric: Metric, schedule: MomentumSchedule) -> StepReport:
        rho, regulariser = self._rho, problem.regulariser
        target = self._view + self._held / rho
        weights, size = self._map.apply(problem, target, rho)
        self._held = rho * (target - weights)
        offset, move = weights - self._centre, weights - self.weights
        lag = float(np.linalg.norm(self._view - weights))
        self._balance(lag, float(np.linalg.norm(move)), schedule.age)

        force = self._held + rho * offset - self.shift[:, None]
        work = float(np.vdot(force, weights))
        penalty = regulariser.value(size * (1 - 1e-12))
        mismatch = penalty + regulariser.conjugate(self._map.dual_norm(problem, force)) - work
        if size > 0:
            self.low_ridge = (
                max(float(np.vdot(self._held, weights) / np.vdot(weights, weights)), 0) / 4
            )

        self._rho = float(metric.rhos[0]) * self._damping
        momentum = schedule.momenta(metric, self.low_ridge)[0] / self._damping
        self.weights, self._centre = weights, weights + momentum * move
        self._view[:] = self._centre + offset * (rho / self._rho)
        return StepReport(penalty, abs(mismatch), rho * float(np.vdot(offset, offset)) / 2)

    @property
    def _view(self) -> Floats:
        return self.working[:, : self.weights.shape[1]]

    def _balance(self, lag: float, move: float, age: int) -> None:
        """Damp while the held force lags behind the weights; ever more gently, so as to settle."""
        factor = 1 + 1 / (1 + age / 10)
        if age and lag > 0.5 * move:
            self._damping = min(self._damping * factor, self._most_damping)
        elif lag < 0.1 * move:
            self._damping = max(self._damping / factor, 1.0)
