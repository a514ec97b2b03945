"""Calibration by a linear spline, for the errors that one temperature cannot mend.

A class's *deficit* is how far its logit lies below the row's best. Its new logit falls with the
deficit, by a slope for each of three ranges. The slopes are positive, so the row keeps its ranking.
They are interpolated by the log odds of the best class, so sure and unsure rows get their own.
A model file holds the slopes, so a change to the knots needs a new format version.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from manyclass._core.arrays import Floats

DEFICIT_KNOTS = (0.0, 1.5, 5.0, np.inf)
ODDS_KNOTS = np.linspace(-4.0, 8.0, 7)
ODDS_STEP = float(ODDS_KNOTS[1] - ODDS_KNOTS[0])
SHAPE = (len(ODDS_KNOTS), len(DEFICIT_KNOTS) - 1)
LEAST_SLOPE, MOST_SLOPE = 0.02, 50.0


@dataclass(frozen=True)
class Spline:
    slopes: tuple[float, ...]  # Knots of the odds x ranges of the deficit. All 1 change nothing.

    def __post_init__(self) -> None:
        are_sound = all(LEAST_SLOPE <= slope <= MOST_SLOPE for slope in self.slopes)
        if not (are_sound and len(self.slopes) == SHAPE[0] * SHAPE[1]):
            raise ValueError("the calibration's spline is unsound")

    def logits(self, logits: Floats, sizes: Floats | None = None) -> Floats:
        """New ones, of which the best is zero. A column stands for ``sizes`` classes, or one."""
        deficits = logits.max(axis=1, keepdims=True) - logits
        terms = np.exp(-deficits)
        shares = knot_shares((terms if sizes is None else terms * sizes).sum(axis=1))
        slopes = (shares[:, :, None] * np.reshape(self.slopes, SHAPE)).sum(axis=1)
        found = np.zeros_like(deficits)
        with np.errstate(over="ignore"):  # Minus infinity is the right answer.
            for place, (low, high) in enumerate(pairwise(DEFICIT_KNOTS)):
                np.clip(deficits, low, high, out=terms)
                terms -= low
                terms *= slopes[:, place, None]
                found -= terms
        return found


def knot_shares(totals: Floats) -> Floats:
    """Rows x knots: the weights of the interpolation. ``totals`` is 1 / the top probability."""
    odds = -np.log(np.clip(totals - 1, np.exp(-ODDS_KNOTS[-1]), np.exp(-ODDS_KNOTS[0])))
    return np.maximum(1 - np.abs(odds[:, None] - ODDS_KNOTS) / ODDS_STEP, 0)
