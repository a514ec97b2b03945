"""The weights of the dual solver, and the proximal step that follows each sweep.

The duals define V = -X'(duals). The solver adds pull / 2 * (W - centre)^2 for each weight to the
objective, which makes rows easy to step; pull[k, j] is a feature's pull times a class's brake.
A block norm acts like one ridge per class, so the weights that go with the duals are

    W = (pull * centre + V) / (pull + ridge).

A sweep needs the weights' response to V to be a feature's gain times a class's gain. So only a
ridge that all classes share (p = 2, where the brakes are 1) acts during a sweep. Other ridges are
held at the last step's weights, as in ADMM. V is never stored: it is implied by

    working = (pull * centre + V - (ridge - shared) * weights) / (pull + shared).
"""

from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.block import BlockNorm
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.lp import conjugate_exponent, lp_norm
from manyclass._numerics.simd import (
    item,
    lane_sum,
    lanes,
    load,
    padded_copy,
    padded_zeros,
    splat,
    store,
)
from manyclass._objective.problem import Problem

_VANISHED = 1e8  # The ridge, in units of the largest pull, that stands for an infinite one.
_ROWS_PER_SUM = 256  # Sums move to float64 this often.


class _Terms(NamedTuple):
    pulls: Floats
    brakes: Floats  # These two are padded with ones, like a row of weights.
    ridges: Floats
    shared: float


class StepReport(NamedTuple):
    penalty: float  # The regulariser's value.
    mismatch: float  # Its share of the duality gap.
    stride: float  # The value of the proximal term.


class ProximalWeights:
    def __init__(self, n_features: int, n_classes: int, dtype: type) -> None:
        self.n_classes = n_classes
        self.working, self._centre, self._weights = (
            padded_zeros(n_features, n_classes, dtype) for _ in range(3)
        )
        self._terms = self._pack(np.ones(n_features), np.ones(n_classes), np.zeros(n_classes), 0.0)
        self._vanished = np.zeros(n_classes, bool)

    @property
    def weights(self) -> Floats:
        """The solution of the last step; a view, unless some classes have vanished."""
        weights = self._weights[:, : self.n_classes]
        return weights * ~self._vanished if self._vanished.any() else weights

    @property
    def ridges(self) -> Floats:
        return self._terms.ridges[: self.n_classes].astype(np.float64)

    @property
    def low_ridge(self) -> float:
        """A ridge that most of the classes that have not vanished exceed."""
        living = self.ridges[~self._vanished]
        return float(np.sort(living)[len(living) // 10]) if len(living) else 0.0

    @property
    def brakes(self) -> Floats:
        return self._terms.brakes[: self.n_classes].astype(np.float64)

    @property
    def gains(self) -> tuple[Floats, Floats]:
        """The response of the working weights to V: by feature, and by class (padded)."""
        return 1 / (self._terms.pulls + self._terms.shared), 1 / self._terms.brakes

    def reset(self, weights: Floats, slope: Floats, pulls: Floats, ridges: Floats) -> None:
        """Centre on ``weights``, for duals whose plane has this slope (which is -V)."""
        self._terms = self._pack(pulls, self.brakes, ridges, 0.0)
        self._weights[:, : self.n_classes] = self._centre[:, : self.n_classes] = weights
        self.synchronise(slope)

    def synchronise(self, slope: Floats) -> None:
        """Replace the implied V, which gathers rounding errors, by minus ``slope``."""
        brakes, held = self.brakes, self.ridges - self._terms.shared
        for start in range(0, len(slope), _ROWS_PER_SUM):
            at = np.s_[start : start + _ROWS_PER_SUM, : self.n_classes]
            pull = self._terms.pulls[at[0], None] * brakes
            total = pull * self._centre[at] - slope[at] - held * self._weights[at]
            self.working[at] = total / (pull + self._terms.shared)

    def widen(self) -> None:
        """Go on in float64."""
        self.working, self._centre, self._weights = (
            padded_copy(array[:, : self.n_classes], np.float64)
            for array in (self.working, self._centre, self._weights)
        )
        self._terms = self._pack(self._terms.pulls, self.brakes, self.ridges, self._terms.shared)

    def step(self, problem: Problem, pulls: Floats, brakes: Floats, momenta: Floats) -> StepReport:
        """Solve for the weights, move the centre past them, and adopt new pulls and brakes."""
        assert isinstance(problem.norm, BlockNorm)
        p, regulariser = problem.norm.p, problem.regulariser
        if (ridge := problem.ridge) is not None:
            ridges = np.full(self.n_classes, ridge)
        else:
            ridges = self._find_ridges(problem, p)
        terms = self._pack(pulls, brakes, ridges, ridges.min() if p == 2 else 0.0)
        sums = np.zeros((3, self.working.shape[1]))
        arrays = (self.working, self._centre, self._weights)
        momenta = momenta.astype(self.working.dtype)
        stride = _recentre(*arrays, self._terms, terms, momenta, self._scratch(), sums)
        self._terms = terms

        ww, rw, rr = sums[:, : self.n_classes]
        if ridge is not None:
            return StepReport(ridge * ww.sum() / 2, rr.sum() / (2 * ridge), stride)
        ridges = self.ridges
        slopes = np.sqrt(np.maximum(rr + 2 * ridges * rw + ridges**2 * ww, 0))
        dual_norm, size = lp_norm(slopes, conjugate_exponent(p)), lp_norm(np.sqrt(ww), p)
        value = regulariser.value(size)
        value = value if value < np.inf else 0.0  # Outside the ball by rounding only.
        mismatch = value + regulariser.conjugate(dual_norm) - (rw + ridges * ww).sum()
        return StepReport(value, abs(mismatch), stride)

    def _find_ridges(self, problem: Problem, p: float) -> Floats:
        """The ridges at which the weights are the regulariser's proximal point.

        A class's length is nearly target / (1 + step * ridge), and exactly so with equal pulls.
        Fit that form at the present ridge, solve for all lengths, and repeat.
        """
        ridges, ceilings = self.ridges, _VANISHED * self._terms.pulls.max() * self.brakes
        for _ in range(6):
            sums = np.zeros((3, self.working.shape[1]))
            trial = self._padded(ridges)
            _length_sums(self.working, self._weights, self._terms, trial, self._scratch(), sums)
            squares, slopes, rests = np.maximum(sums[:, : self.n_classes], 1e-300)
            steps, targets = slopes / rests, np.sqrt(squares) * (squares / rests)
            lengths = problem.regulariser.best_lengths(1 / steps, targets / steps, targets, p)
            found = np.clip((targets / np.maximum(lengths, 1e-300) - 1) / steps, 0, ceilings)
            change = np.abs(np.log((1 + steps * found) / (1 + steps * ridges)))
            ridges, self._vanished = found, found >= ceilings
            if change.max() < 0.02:
                break
        return ridges

    def _pack(self, pulls: Floats, brakes: Floats, ridges: Floats, shared: float) -> _Terms:
        dtype = self.working.dtype
        rounded = float(dtype.type(shared))
        return _Terms(pulls.astype(dtype), self._padded(brakes), self._padded(ridges), rounded)

    def _padded(self, per_class: Floats) -> Floats:
        padded = np.ones(self.working.shape[1], self.working.dtype)
        padded[: self.n_classes] = per_class
        return padded

    def _scratch(self) -> Floats:
        return padded_zeros(3, self.n_classes, self.working.dtype)


@helper
def _accumulate(partial: Floats, j: int, first: Any, second: Any, third: Any) -> None:
    width = partial.shape[1]
    store(partial, j, load(partial, j) + first)
    store(partial, width + j, load(partial, width + j) + second)
    store(partial, 2 * width + j, load(partial, 2 * width + j) + third)


@helper
def _flush(partial: Floats, sums: Floats, k: int, n_features: int) -> None:
    if (k + 1) % _ROWS_PER_SUM == 0 or k + 1 == n_features:
        for which in range(partial.shape[0]):
            for j in range(partial.shape[1]):
                sums[which, j] += partial[which, j]
                partial[which, j] = 0


@kernel
def _recentre(
    working: Floats,
    centre: Floats,
    weights: Floats,
    old: _Terms,
    new: _Terms,
    momenta: Floats,
    partial: Floats,
    sums: Floats,
) -> float:
    """One fused pass, as it is bound by memory. Sums w w, r w and r r, with r = V - ridge * w."""
    n_features, width = working.shape
    strides = splat(working, 0.0)
    for k in range(n_features):
        new_gain = 1.0 / (item(new.pulls, k) + new.shared)
        for j in range(0, width, lanes(working)):
            at = k * width + j
            before, pull = load(weights, at), load(old.brakes, j) * item(old.pulls, k)
            held = (load(old.ridges, j) - old.shared) * before
            w = (load(working, at) * (pull + old.shared) + held) / (pull + load(new.ridges, j))
            offset = w - load(centre, at)
            residual = offset * pull
            strides += offset * residual
            class_gain = 1.0 / load(new.brakes, j)
            leap = (w - before) * item(momenta, k) * class_gain
            store(weights, at, w)
            store(centre, at, w + leap)
            store(working, at, w + (leap * item(new.pulls, k) + residual * class_gain) * new_gain)
            _accumulate(partial, j, w * w, residual * w, residual * residual)
        _flush(partial, sums, k, n_features)
    return lane_sum(strides) / 2


@kernel
def _length_sums(
    working: Floats, weights: Floats, old: _Terms, ridges: Floats, partial: Floats, sums: Floats
) -> None:
    """With w the weights at ``ridges`` and g = 1 / (pull + ridge), sum w w times 1, g, g * pull."""
    n_features, width = working.shape
    for k in range(n_features):
        for j in range(0, width, lanes(working)):
            at = k * width + j
            pull = load(old.brakes, j) * item(old.pulls, k)
            held = (load(old.ridges, j) - old.shared) * load(weights, at)
            gain = 1.0 / (pull + load(ridges, j))
            w = (load(working, at) * (pull + old.shared) + held) * gain
            _accumulate(partial, j, w * w, w * w * gain, w * w * gain * pull)
        _flush(partial, sums, k, n_features)
