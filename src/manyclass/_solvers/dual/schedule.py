"""The inner parameters of the dual solver, set from what its sweeps observe.

A row's *load* is its stiffness times its curvature. A visit removes about 1 / (1 + load) of the
row's error, so a row gets about as many visits as its load, and the pulls are scaled to hold the
mean load near one. Weaker pulls would need fewer sweeps, but longer ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._solvers.dual.notes import TURNS, Visiting

_MOST_BOOST = 2**12
# The share of a feature's mean curvature that is trusted to hold in its flattest direction.
_TRUSTED_CURVATURE = 1e-3


class Pace:
    """How boldly a run proceeds."""

    def __init__(self, is_smooth: bool, is_dense: bool) -> None:
        self._is_smooth = is_smooth
        self._lead = 0
        self.age = 0  # Sweeps since the last restart.
        # Dense rows at their kinks contest the same weights. With under two visits a sweep, the
        # gap can ring for hundreds of sweeps, on several threads above all.
        is_contested = is_dense and not is_smooth
        self.load, self.visits_per_load = (1.6, 1.3) if is_contested else (1.2, 1.1)
        self.boost = 1.0  # A factor on the load that buys no more visits.
        # At a kink a sweep may remove almost none of the error in some direction, whatever the
        # pull. The recursion of centre and duals is then stable only for momenta up to one half.
        self.top_momentum = 1.0 if is_smooth else 0.5

    def restart(self) -> None:
        """Drop the momentum, and go on with more care."""
        self.age = 0
        if self._is_smooth:
            self.load *= 0.7 if self.boost == 1 else 1
            self.boost = max(1, self.boost / 4)
        else:
            self.top_momentum *= 0.8
            self.visits_per_load *= 1.5

    def balance(self, stride: float, row_gaps: float) -> bool:
        """Rows that keep well ahead of the centre can bear weaker pulls. True after a change."""
        trend = (row_gaps < 5 * stride) - (row_gaps > 100 * stride)
        self._lead = self._lead + trend if trend * self._lead > 0 else trend
        boost = self.boost * {5: 2, -5: 0.5}.get(self._lead, 1)
        if boost == self.boost or not 1 <= boost <= _MOST_BOOST:
            return False
        self._lead, self.boost = 0, boost
        return True


@dataclass(frozen=True)
class Metric:
    pulls: Floats
    convexities: Floats  # The objective's assumed least curvature along each feature.
    scale: float  # The least of the pulls over the shape by which the rows' lengths were measured.
    curvature: float
    ridge: float
    typical_pull: float
    typical_bend: float  # Of the loss, for one class along one feature.


def fit_metric(
    class_energies: Floats,
    curvature: float,
    ridge: float,
    form: Literal["even", "scaled", "rotated"],
    overload: Callable[[Floats], float],
    least_pull: float = 0.0,
) -> Metric:
    """Pulls that grow with a feature's curvature, so that large ones do not hold up the rest.

    ``class_energies`` are the features' energies over the number of classes. ``overload`` takes
    one over some pulls, and says by what factor they make the rows' mean load too high.
    ``least_pull`` is per unit of ``class_energies``.
    """
    bends = class_energies * curvature
    trusted = _TRUSTED_CURVATURE * bends * (form != "even")
    shape = trusted + (np.sqrt(ridge * (ridge + bends)) if form == "rotated" else ridge)
    scale = max(overload(1 / shape), 1e-3)
    pulls = np.maximum(shape * scale, least_pull * class_energies)
    shares = bends / pulls + 1e-300
    pull, bend = (np.exp(np.average(np.log(x + 1e-300), weights=shares)) for x in (pulls, bends))
    return Metric(pulls, trusted, scale, curvature, ridge, pull, bend)


def brakes(metric: Metric, ridges: Floats, present: Floats, p: float, age: int) -> Floats:
    """Factors on the pulls of classes whose ridges are held fixed during a sweep.

    A held ridge settles fast only under a pull of its own size. A vanished class has an infinite
    ridge, and wants a pull of the size of the loss's curvature. Brakes that kept changing
    would stop convergence, so they follow less and less as the run ages.
    """
    pulls = np.minimum(2 * min(p, 2) * ridges, 4 * metric.typical_bend)
    wanted = np.maximum(pulls / metric.typical_pull, 1)
    is_far = np.abs(np.log(wanted / present)) > 0.4 + age / 50
    return np.where(is_far, np.sqrt(wanted * present), present)


def momenta(metric: Metric, ridge: float, pace: Pace) -> Floats:
    """Nesterov's factor for each feature's condition number, ramped up since the last restart."""
    convexities = metric.convexities + ridge
    root = np.sqrt(convexities / (convexities + metric.pulls))
    return np.minimum((1 - root) / (1 + root), min(pace.age / (pace.age + 3), pace.top_momentum))


def visiting(stiffness: float, pace: Pace) -> Visiting:
    """Scores move less as a run ages, so less slack then earns a rest."""
    resting_slack = max(0.02, 1 / (2 + pace.age))
    return Visiting(stiffness, pace.visits_per_load / pace.boost, resting_slack, pace.age % TURNS)
