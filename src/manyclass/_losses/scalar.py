"""The scalar functions that four of the losses are built on, and what those losses share.

Here they are written in the *violation* s = -margin: the hinge is max(0, 1 + s). Each is the
largest value of offset(a) + a s over its slopes a, which lie in [0, ceiling].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import RowStep
from manyclass._numerics.jit import helper
from manyclass._numerics.simd import exceeds, maximum, minimum
from manyclass._numerics.simd_math import exp_nonpositive, x_log_x

HINGE, LOGISTIC, SQUARED_HINGE = range(3)
# A hinge has no finite curvature at its kink. This stands in for it when step sizes are set.
KINK_CURVATURE = 8.0


@dataclass(frozen=True)
class Base:
    code: int  # What kernels know it by.
    ceiling: float
    value: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    offset: Callable[[Floats], Floats]
    curvature: Callable[[Floats], Floats] | None  # From the slope; None if it has a kink.

    def __reduce__(self) -> tuple[Any, ...]:
        return _base_with, (self.code,)  # Its functions have no names to be sent by.

    def steepest(self, violation: float) -> float:
        """Its Lipschitz constant up to this violation."""
        return self.ceiling if self.ceiling < math.inf else float(self.slope(violation))


BASES = {
    "hinge": Base(
        HINGE,
        ceiling=1.0,
        value=lambda s: np.maximum(1 + s, 0),
        slope=lambda s: 1.0 * (s > -1),
        offset=lambda a: a,
        curvature=None,
    ),
    "logistic": Base(
        LOGISTIC,
        ceiling=1.0,
        value=lambda s: np.maximum(s, 0) + np.log1p(np.exp(-np.abs(s))),
        slope=special.expit,
        offset=lambda a: special.entr(a) - special.xlog1py(1 - a, -a),
        curvature=lambda a: a * (1 - a),
    ),
    "squared_hinge": Base(
        SQUARED_HINGE,
        ceiling=math.inf,
        value=lambda s: np.maximum(1 + s, 0) ** 2,
        slope=lambda s: 2 * np.maximum(1 + s, 0),
        offset=lambda a: a - a * a / 4,
        curvature=lambda a: 2.0 * (a > 0),
    ),
}


def _base_with(code: int) -> Base:
    return next(base for base in BASES.values() if base.code == code)


class MarginLoss:
    """Defaults for every loss but the multinomial one."""

    has_probabilities = False

    def masses(self, duals: Floats, labels: Integers) -> Floats:
        return np.abs(duals).sum(axis=1)

    def shrink_gains(self, duals: Floats, labels: Integers) -> Floats:
        return np.zeros(len(duals))


@dataclass(frozen=True)
class LossOnBase(MarginLoss):
    """A loss that is built on a scalar function, whose code is the option of its row step."""

    base: Base
    step_kernel: ClassVar[Any]

    @property
    def is_smooth(self) -> bool:
        return self.base.curvature is not None

    @property
    def row_step(self) -> RowStep:
        return RowStep(type(self).step_kernel, self.base.code)


def own_entries(labels: Integers) -> tuple[Integers, Integers]:
    """The index of each row's label in a block."""
    return np.arange(len(labels)), labels


def competitor_slopes(duals: Floats, labels: Integers, n_classes: int, ceiling: float) -> Floats:
    """Clip the competitors' duals into [0, ceiling] and zero the rest, in place. Return a view."""
    duals[:, n_classes:] = 0
    duals[own_entries(labels)] = 0
    return np.clip(duals[:, :n_classes], 0, ceiling, out=duals[:, :n_classes])


@helper
def _sigmoid(s: Any) -> tuple[Any, Any]:
    """The sigmoid of s, and e^-|s|."""
    small = exp_nonpositive(minimum(s, 0.0 - s))
    return maximum(small, exceeds(s, 0.0)) / (1.0 + small), small


@helper
def base_step(code: int, held: Any, s: Any, q_ii: float) -> tuple[Any, Any]:
    """For vectors: the a that maximises offset(a) + a s - q_ii / 2 (a - held)^2, and da/ds.

    The logistic base has no closed form. It takes the largest curvature on the way, and so stops
    short of the maximiser; near the optimum that is Newton's step.
    """
    if code == HINGE:
        aim = held + (1.0 + s) * (1.0 / q_ii)
        is_free = exceeds(aim, 0.0) * exceeds(1.0, aim)
        return minimum(maximum(aim, 0.0), 1.0), is_free * (1.0 / q_ii)
    if code == SQUARED_HINGE:
        gain = 1.0 / (q_ii + 0.5)
        aim = (1.0 + s + held * q_ii) * gain
        return maximum(aim, 0.0), exceeds(aim, 0.0) * gain
    aim = _sigmoid(s)[0]
    steepest = minimum(maximum(minimum(held, aim), 0.5), maximum(held, aim))
    share = 1.0 / (1.0 + steepest * (1.0 - steepest) * q_ii)
    return held + (aim - held) * share, aim * (1.0 - aim) * share


@helper
def base_report(code: int, held: Any, a: Any, s: Any) -> tuple[Any, Any, Any, Any]:
    """For vectors: a row step's four estimates, after a step from ``held`` to ``a``."""
    excess = 1.0 + s
    over = maximum(excess, 0.0)
    is_idle = 1.0 - exceeds(held + a, 0.0)
    if code == HINGE:
        is_full = 1.0 - exceeds(2.0, held + a)
        curvature = (1.0 - is_full) * maximum(held, a) * KINK_CURVATURE
        return over, over - held * excess, curvature, (is_full - is_idle) * excess
    if code == SQUARED_HINGE:
        gap = over * over - held * (excess - 0.25 * held)
        return (
            over * over,
            gap,
            minimum(maximum(held, a) * KINK_CURVATURE, 2.0),
            0.0 - is_idle * excess,
        )
    aim, small = _sigmoid(s)
    loss = maximum(s, 0.0) + x_log_x(1.0 + small) / (1.0 + small)
    spread = 0.5 * (aim + held) * (2.0 - aim - held) + 1e-30
    return loss, (aim - held) * ((aim - held) / spread), a * (1.0 - a), 0.0 * a


@helper
def newton_within(proposal: float, low: float, high: float) -> float:
    """Newton's ``proposal`` if it lies inside the bracket, else the bracket's middle."""
    return proposal if low < proposal < high else 0.5 * (low + high)
