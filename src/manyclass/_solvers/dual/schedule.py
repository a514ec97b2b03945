"""The inner parameters of the dual solver, set from what its epochs observe.

A row's *load* is its q_ii times its curvature. An update removes about 1 / (1 + load) of the
row's error, so a row gets about as many updates as its load, and the proximal weights are scaled to
hold the mean load near one. Weaker proximal weights would need fewer epochs, but longer ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._solvers.dual.row_stats import SHRINK_PERIOD, UpdateRule

_MOST_BOOST = 2**12
# The share of a feature's mean curvature that is trusted to hold in its flattest direction.
_TRUSTED_CURVATURE = 1e-3


class MomentumSchedule:
    """How boldly a run proceeds."""

    def __init__(self, is_smooth: bool, is_dense: bool) -> None:
        self._is_smooth = is_smooth
        self._lead = 0
        self.age = 0  # Epochs since the last restart.
        # Dense rows at their kinks contest the same weights. With under two updates an epoch, the
        # gap can ring for hundreds of epochs, on several threads above all.
        is_contested = is_dense and not is_smooth
        self.load, self.updates_per_load = (1.6, 1.3) if is_contested else (1.2, 1.1)
        self.boost = 1.0  # A factor on the load that buys no more updates.
        # At a kink an epoch may remove almost none of the error in some direction, whatever the
        # proximal weight. The recursion of centre and duals is then stable only for momenta up to
        # one half.
        self.top_momentum = 1.0 if is_smooth else 0.5

    def restart(self) -> None:
        """Drop the momentum, and go on with more care."""
        self.age = 0
        if self._is_smooth:
            self.load *= 0.7 if self.boost == 1 else 1
            self.boost = max(1, self.boost / 4)
        else:
            self.top_momentum *= 0.8
            self.updates_per_load *= 1.5

    def balance(self, stride: float, row_gaps: float) -> bool:
        """Weaken the proximal term while rows keep well ahead of the centre. True on a change."""
        trend = (row_gaps < 5 * stride) - (row_gaps > 100 * stride)
        self._lead = self._lead + trend if trend * self._lead > 0 else trend
        boost = self.boost * {5: 2, -5: 0.5}.get(self._lead, 1)
        if boost == self.boost or not 1 <= boost <= _MOST_BOOST:
            return False
        self._lead, self.boost = 0, boost
        return True


@dataclass(frozen=True)
class Metric:
    prox_weights: Floats
    convexities: Floats  # The objective's assumed least curvature along each feature.
    # The least of the proximal weights over the shape by which the rows' lengths were measured.
    scale: float
    curvature: float
    ridge: float
    typical_prox_weight: float
    typical_curvature: float  # Of the loss, for one class along one feature.


def fit_metric(
    squares_per_class: Floats,
    curvature: float,
    ridge: float,
    form: Literal["even", "scaled", "rotated"],
    overload: Callable[[Floats], float],
    least_prox_weight: float = 0.0,
) -> Metric:
    """Proximal weights that grow with a feature's curvature, lest a large one hold up the rest.

    ``squares_per_class`` are the features' squared norms over the number of classes. ``overload``
    takes one over some proximal weights, and says by what factor they make the rows' mean load too
    high. ``least_prox_weight`` is per unit of ``squares_per_class``.
    """
    curvatures = squares_per_class * curvature
    trusted = _TRUSTED_CURVATURE * curvatures * (form != "even")
    shape = trusted + (np.sqrt(ridge * (ridge + curvatures)) if form == "rotated" else ridge)
    scale = max(overload(1 / shape), 1e-3)
    prox_weights = np.maximum(shape * scale, least_prox_weight * squares_per_class)
    shares = curvatures / prox_weights + 1e-300
    typical = (
        np.exp(np.average(np.log(x + 1e-300), weights=shares)) for x in (prox_weights, curvatures)
    )
    return Metric(prox_weights, trusted, scale, curvature, ridge, *typical)


def class_dampings(metric: Metric, ridges: Floats, present: Floats, p: float, age: int) -> Floats:
    """Factors on the proximal weights of classes whose ridges are held fixed during an epoch.

    A held ridge settles fast only under a proximal weight of its own size. A vanished class has an
    infinite ridge, and wants a proximal weight of the size of the loss's curvature. Dampings that
    kept changing would stop convergence, so they follow less and less as the run ages.
    """
    prox_weights = np.minimum(2 * min(p, 2) * ridges, 4 * metric.typical_curvature)
    wanted = np.maximum(prox_weights / metric.typical_prox_weight, 1)
    is_far = np.abs(np.log(wanted / present)) > 0.4 + age / 50
    return np.where(is_far, np.sqrt(wanted * present), present)


def momenta_for(metric: Metric, ridge: float, schedule: MomentumSchedule) -> Floats:
    """Nesterov's factor for each feature's condition number, ramped up since the last restart."""
    convexities = metric.convexities + ridge
    root = np.sqrt(convexities / (convexities + metric.prox_weights))
    return np.minimum(
        (1 - root) / (1 + root), min(schedule.age / (schedule.age + 3), schedule.top_momentum)
    )


def update_rule(q_ii: float, schedule: MomentumSchedule) -> UpdateRule:
    """Scores move less as a run ages, so less slack then suffices for shrinking."""
    shrinking_slack = max(0.02, 1 / (2 + schedule.age))
    return UpdateRule(
        q_ii,
        schedule.updates_per_load / schedule.boost,
        shrinking_slack,
        schedule.age % SHRINK_PERIOD,
    )
