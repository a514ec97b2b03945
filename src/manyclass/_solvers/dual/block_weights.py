"""The dual solver's weights under a block norm.

The proximal weight rho[k, j] is a feature's times a class's damping. The norm acts like one ridge
per class, and a sum-to-zero constraint like one shift per feature, so the proximal point is

    W = (rho * centre + V - shift) / (rho + ridge).

An epoch needs the weights' response to V to be a step size by feature times one by class. So of a
class's ridge only the *applied* part, its damping times a ridge that all share, acts during an
epoch. The rest is held; at p = 2 there is none. V is never stored: it is implied by

    working = (rho * centre + V - shift - (ridge - applied) * weights) / (rho + applied).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.block import BlockNorm
from manyclass._numerics.lp import conjugate_exponent, lp_norm
from manyclass._numerics.simd import padded, padded_copy, padded_zeros
from manyclass._numerics.threads import map_spans
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.block_kernels import Terms, adopt_gradient, length_sums, recentre
from manyclass._solvers.dual.proximal import StepReport
from manyclass._solvers.dual.schedule import Metric, MomentumSchedule

_VANISHED = 1e8  # The ridge, in units of the largest rho, that stands for an infinite one.


class BlockWeights:
    has_feature_rhos = True

    def __init__(self, problem: Problem, n_features: int, dtype: type) -> None:
        self.n_classes = n_classes = problem.data.n_classes
        self._is_centred, self._n_threads = problem.loss.sums_to_zero, problem.data.n_threads
        self.working, self._centre, self._weights = (
            padded_zeros(n_features, n_classes, dtype) for _ in range(3)
        )
        self._terms = self._pack(np.ones(n_features), np.ones(n_classes), np.zeros(n_classes), 0.0)
        self._vanished, self._lengths = np.zeros(n_classes, bool), np.zeros(n_classes)

    @property
    def weights(self) -> Floats:
        """The solution of the last step; a view, unless some classes have vanished."""
        weights = self._weights[:, : self.n_classes]
        return weights * ~self._vanished if self._vanished.any() else weights

    @property
    def ridges(self) -> Floats:
        return self._terms.ridges[: self.n_classes].astype(np.float64)

    @property
    def shift(self) -> Floats:
        return self._terms.shifts.astype(np.float64)

    @property
    def low_ridge(self) -> float:
        """A ridge that most of the classes that have not vanished exceed."""
        ridges = np.sort(self.ridges[~self._vanished])
        return float(ridges[len(ridges) // 10]) if len(ridges) else 0.0

    @property
    def dampings(self) -> Floats:
        return self._terms.dampings[: self.n_classes].astype(np.float64)

    @property
    def step_sizes(self) -> tuple[Floats, Floats]:
        return 1 / (self._terms.rhos + self._terms.shared), 1 / self._terms.dampings

    def reset(self, weights: Floats, gradient: Floats, rhos: Floats, ridges: Floats) -> None:
        self._terms = self._pack(rhos, self.dampings, ridges, 0.0)
        self._weights[:, : self.n_classes] = self._centre[:, : self.n_classes] = weights
        self.synchronise(gradient)

    def synchronise(self, gradient: Floats, first: int = 0) -> None:
        arrays = (self.working, self._centre, self._weights)
        gradient = padded(gradient.astype(np.float64, copy=False))
        self._map(partial(adopt_gradient, *arrays, self._terms, gradient, first))

    def set_rhos(self, rhos: Floats) -> None:
        old, self._terms = self._terms, self._terms._replace(rhos=rhos.astype(self.working.dtype))
        self.working -= self._centre
        self.working *= ((old.rhos + old.shared) / (self._terms.rhos + old.shared))[:, None]
        self.working += self._centre

    def widen(self) -> None:
        self.working, self._centre, self._weights = (
            padded_copy(array[:, : self.n_classes], np.float64)
            for array in (self.working, self._centre, self._weights)
        )
        terms = self._pack(self._terms.rhos, self.dampings, self.ridges, self._terms.shared)
        self._terms = terms._replace(shifts=self.shift)

    def step(self, problem: Problem, metric: Metric, schedule: MomentumSchedule) -> StepReport:
        assert isinstance(problem.norm, BlockNorm)
        p, regulariser = problem.norm.p, problem.regulariser
        momenta = schedule.momenta(metric, problem.ridge or self.low_ridge)
        if (ridge := problem.ridge) is not None:
            ridges = np.full(self.n_classes, ridge)
        else:
            ridges = self._find_ridges(problem, p, schedule.config.drag)
        dampings: Floats = np.ones(self.n_classes)  # Also when the run comes from another p.
        shared = ridges.min()
        if p != 2:
            dampings = schedule.dampings(metric, ridges, self.dampings, p)
            shared = (ridges / dampings).min() * (not self._vanished.all())
        terms = self._pack(metric.rhos, dampings, ridges, shared)
        arrays = (self.working, self._centre, self._weights)
        momenta = momenta.astype(self.working.dtype)
        stride, sums = self._summed(partial(recentre, *arrays, self._terms, terms, momenta))
        self._terms = terms

        ww, rw, rr = sums
        self._lengths = np.sqrt(ww)
        if ridge is not None:
            return StepReport(ridge * ww.sum() / 2, rr.sum() / (2 * ridge), stride)
        ridges = self.ridges
        slopes = np.sqrt(np.maximum(rr + 2 * ridges * rw + ridges**2 * ww, 0))
        dual_norm, size = lp_norm(slopes, conjugate_exponent(p)), lp_norm(np.sqrt(ww), p)
        value = regulariser.value(size)
        value = value if value < np.inf else 0.0  # Outside the ball by rounding only.
        mismatch = value + regulariser.conjugate(dual_norm) - (rw + ridges * ww).sum()
        return StepReport(value, abs(mismatch), stride)

    def _find_ridges(self, problem: Problem, p: float, drag: float) -> Floats:
        """The ridges at which the weights are the regulariser's proximal point.

        A class's length is nearly target / (1 + step * ridge), and exactly so if all rho are
        equal. Fit that form at the present ridge, solve for all lengths, and repeat. The form
        leaves out that a shift moves with the ridges, so with a shift the rounds are damped once
        they swing.

        Below p = 2 the norm is flatter along a class than the applied ridge, and its length would
        overshoot. A drag towards the last length makes up for that, and fades as the run settles.
        """
        ridges, ceilings = self.ridges, _VANISHED * self._terms.rhos.max() * self.dampings
        drags = drag * max(2 - p, 0) * self._terms.shared * self.dampings
        share, last_move = 1.0, np.zeros(self.n_classes)
        for _ in range(20 if self._is_centred else 6):
            trial = self._padded(ridges)
            _, sums = self._summed(
                partial(length_sums, self.working, self._weights, self._terms, trial)
            )
            squares, slopes, rests = np.maximum(sums, 1e-300)
            steps, targets = slopes / rests, np.sqrt(squares) * (squares / rests)
            forces = targets / steps + drags * self._lengths
            lengths = problem.regulariser.best_lengths(1 / steps + drags, forces, targets, p)
            found = np.clip((targets / np.maximum(lengths, 1e-300) - 1) / steps, 0, ceilings)
            change = np.abs(np.log((1 + steps * found) / (1 + steps * ridges)))
            if self._is_centred:
                kept = 1 / (1 + steps * ridges)  # The share of its target that a class keeps.
                move = 1 / (1 + steps * found) - kept
                share *= 0.5 if move @ last_move < -0.25 * (last_move @ last_move) else 1.0
                damped = (1 / (kept + share * move) - 1) / steps
                is_gone = (found >= ceilings) & (kept < 0.05 * kept.max())
                found, last_move = np.where(is_gone, found, damped.clip(0, ceilings)), move
            ridges, self._vanished = found, found >= ceilings
            if change.max() < 0.02:
                break
        return ridges

    def _pack(self, rhos: Floats, dampings: Floats, ridges: Floats, shared: float) -> Terms:
        dtype = self.working.dtype
        rounded = float(dtype.type(shared))
        members = padded_copy(np.ones((1, self.n_classes * self._is_centred)), dtype)[0]
        per_class = (self._padded(dampings), self._padded(ridges))
        return Terms(rhos.astype(dtype), *per_class, rounded, np.zeros(len(rhos), dtype), members)

    def _padded(self, per_class: Floats) -> Floats:
        padded = np.ones(self.working.shape[1], self.working.dtype)
        padded[: self.n_classes] = per_class
        return padded

    def _map(self, task: Callable[[tuple[int, int]], Any]) -> list[Any]:
        """Run ``task`` on each thread's span of features."""
        size = (len(self.working), self.working.size, self._n_threads)
        return map_spans(lambda span: task((span.start, span.stop)), *size)

    def _summed(self, kernel: Callable[..., float]) -> tuple[float, Floats]:
        """What a kernel returns, and the three sums for each class that it gathers."""

        def gather(span: tuple[int, int]) -> tuple[float, Floats]:
            sums = np.zeros((3, self.working.shape[1]))
            return kernel(span, padded_zeros(3, self.n_classes, self.working.dtype), sums), sums

        values, sums = zip(*self._map(gather), strict=True)
        return sum(values), np.sum(sums, axis=0)[:, : self.n_classes]
