"""The duality gap: lower bounds on the optimum, and their distance from an objective value.

Any duals give a minorant under the summed loss: loss(W) >= offset + <gradient, W> for every W. The
least value of that minorant plus the regulariser is offset - conjugate(|gradient|_*), so the
optimum is at least that. The bound needs nothing of the solver that found the duals.
"""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.base import Norm
from manyclass._objective.regularisers import Regulariser

# The allowance for float64 rounding, relative to the size of the terms that were summed.
ROUNDING = 16 * float(np.finfo(np.float64).eps)
_SHRINKAGES = 2.0 ** -np.concatenate([np.arange(0, 8, 0.125), np.arange(8, 900, 2.0)])


@dataclass(frozen=True)
class Minorant:
    """An affine function that lies under the summed loss."""

    offset: float
    gradient: Floats
    shrink_gain: float  # See Loss.shrink_gains.
    leverage: float  # The size of the gradient's terms before they cancelled.


def lower_bound(minorant: Minorant, norm: Norm, regulariser: Regulariser) -> float:
    """A number that the optimum is not below.

    Far from the optimum the minorant's own bound is negative, and says nothing. Shrinking the duals
    towards zero gives a family of minorants, of which the best is taken.
    """
    dual_norm = norm.dual(minorant.gradient) * (1 + ROUNDING) + ROUNDING * minorant.leverage
    offset = minorant.offset - ROUNDING * abs(minorant.offset)
    shrinkages = _SHRINKAGES
    with np.errstate(all="ignore"):
        gains = shrinkages * (offset - minorant.shrink_gain * np.log(shrinkages))
        bounds = gains - regulariser.conjugate(shrinkages * dual_norm)  # type: ignore[arg-type]
    return float(bounds[np.isfinite(bounds)].max(initial=0.0))


def relative_gap(upper: float, lower: float, floor: float) -> float:
    """(upper - lower) / max(lower, floor): at least (upper - optimum) / max(optimum, floor).

    It is infinite while the denominator is zero.
    """
    scale = max(lower, floor)
    return abs(upper - lower) / scale if scale > 0 and math.isfinite(upper) else math.inf
