"""The proximal weights rho and the momentum, set from what the epochs observe.

A row's *load* is its q_ii times its curvature. An update removes about 1 / (1 + load) of the row's
error, so a row gets about as many updates as its load, and rho is scaled to hold the mean load
steady. A smaller rho would need fewer epochs, but longer ones.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.row_stats import UpdateRule


class Metric(NamedTuple):
    rhos: Floats  # By feature.
    convexities: Floats  # The objective's assumed least curvature along each feature.
    scale: float  # The least of rho over the shape by which the rows' lengths were measured.
    curvature: float
    ridge: float
    typical_rho: float
    typical_curvature: float  # Of the loss, for one class along one feature.


class MomentumSchedule:
    def __init__(self, config: DualConfig, is_smooth: bool, is_in_memory: bool) -> None:
        self.config, self._is_smooth, self._lead = config, is_smooth, 0
        self.age = 0  # Epochs since the last restart.
        kinked = config.kinked if is_in_memory else config.kinked_on_shards
        self._pace = pace = config.smooth if is_smooth else kinked
        self.load, self._updates_per_load = pace.load, pace.updates_per_load
        self.boost = 1.0  # A factor on the load that buys no more updates.
        self._top_momentum = pace.top_momentum

    def restart(self) -> None:
        """Drop the momentum, and go on with more care."""
        self.age = 0
        if self._is_smooth:
            self.load *= self.config.smooth_restart[0] if self.boost == 1 else 1
            self.boost = max(1, self.boost * self.config.smooth_restart[1])
        else:
            self._top_momentum *= self.config.kink_restart[0]
            self._updates_per_load *= self.config.kink_restart[1]

    def balance(self, stride: float, mismatch: float, row_gaps: float) -> bool:
        """Rows that keep well ahead of the centre can bear a smaller rho. True after a change.

        A rho above the usual one slows the centre, so it is only for when the rows hold the gap.
        """
        (low, high), epochs = self._pace.lead_band, self.config.lead_epochs
        is_ahead = row_gaps < low * (stride + mismatch * (self.boost < 1))
        trend = int(is_ahead) - int(row_gaps > high * (stride + mismatch * (self.boost <= 1)))
        self._lead = self._lead + trend if trend * self._lead > 0 else trend
        boost = self.boost * {epochs: 2, -epochs: 0.5}.get(self._lead, 1)
        if boost == self.boost or not self._pace.least_boost <= boost <= self.config.most_boost:
            return False
        self._lead, self.boost = 0, boost
        return True

    def fit_metric(
        self,
        squares: Floats,
        curvature: float,
        ridge: float,
        form: Literal["even", "scaled", "rotated"],
        overload: Callable[[Floats], float],
        least_rho: float,
    ) -> Metric:
        """A rho that grows with a feature's curvature, lest a large one hold up the rest.

        ``squares`` are the features' squared norms over the number of classes, and ``least_rho`` is
        per unit of them. ``overload`` takes 1 / rho, and says how far the mean load is too high.
        """
        curvatures = squares * curvature
        trusted = self._pace.trusted_curvature * curvatures * (form != "even")
        shape = trusted + (np.sqrt(ridge * (ridge + curvatures)) if form == "rotated" else ridge)
        scale = max(overload(1 / shape), 1e-3)
        rhos = np.maximum(shape * scale, least_rho * squares)
        shares = curvatures / rhos + 1e-300
        means = (np.exp(np.average(np.log(x + 1e-300), weights=shares)) for x in (rhos, curvatures))
        return Metric(rhos, trusted, scale, curvature, ridge, *means)

    def dampings(self, metric: Metric, ridges: Floats, present: Floats, p: float) -> Floats:
        """Factors on the rho of classes whose ridges are held fixed during an epoch.

        A held ridge settles fast only under a rho of its own size. A vanished class has an infinite
        ridge, and wants a rho of the size of the loss's curvature.
        """
        rhos = np.minimum(2 * min(p, 2) * ridges, 4 * metric.typical_curvature)
        wanted, band = np.maximum(rhos / metric.typical_rho, 1), self.config.damping_band
        is_far = np.abs(np.log(wanted / present)) > band[0] + self.age / band[1]
        return np.where(is_far, np.sqrt(wanted * present), present)

    def momenta(self, metric: Metric, ridge: float) -> Floats:
        """Nesterov's factor for each feature's condition number, ramped up since the restart."""
        convexities = metric.convexities + ridge
        root = np.sqrt(convexities / (convexities + metric.rhos))
        ramp = self.age / (self.age + self.config.momentum_ramp)
        return np.minimum((1 - root) / (1 + root), min(ramp, self._top_momentum))

    def update_rule(self, q_ii: float) -> UpdateRule:
        """Scores move less as a run ages, so less slack then suffices for shrinking."""
        config, period = self.config, self.config.shrinking_period
        slack = max(config.least_shrinking_slack, 1 / (2 + self.age))
        per_load = self._updates_per_load / self.boost
        phase, urgent = self.age % period, self._pace.urgent_updates
        urgent *= min(self.age / config.urgency_ramp, 1.0)
        return UpdateRule(q_ii, per_load, config.most_updates, slack, period, phase, urgent)
