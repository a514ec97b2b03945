"""The inner parameters of the dual solver, set from what its sweeps observe.

A row's *load* is its stiffness times its curvature. A visit removes about 1 / (1 + load) of the
row's error, so a row gets about as many visits as its load, and the pulls are scaled to hold the
mean load near one. Weaker pulls would need fewer sweeps, but longer ones.
"""

from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._data.dataset import Dataset

_VISITS_PER_LOAD = 1.1
_MOST_VISITS = 200
# The share of a feature's mean curvature that is trusted to hold in its flattest direction.
_TRUSTED_CURVATURE = 1e-3


@dataclass(frozen=True)
class Metric:
    pulls: Floats
    convexities: Floats  # The objective's assumed least curvature along each feature.
    lengths: Floats  # Each row's weight times its squared length, measured by 1 / pulls.
    curvature: float
    ridge: float
    typical_pull: float
    typical_bend: float  # Of the loss, for one class along one feature.


def fit_metric(
    data: Dataset, curvatures: Floats, ridge: float, load: float, *, is_rotated: bool
) -> Metric:
    """Pulls that grow with a feature's curvature, so that large ones do not hold up the rest."""
    curvature = mean_curvature(data, curvatures)
    bends = data.column_energies * (curvature / data.n_classes)
    trusted = _TRUSTED_CURVATURE * bends
    shape = trusted + (np.sqrt(ridge * (ridge + bends)) if is_rotated else ridge)
    lengths = data.row_weights * data.rows.row_squares(1 / shape)
    scale = max(float(lengths @ curvatures / np.count_nonzero(data.row_weights)) / load, 1e-3)
    pulls = shape * scale
    shares = bends / pulls + 1e-300
    pull, bend = (np.exp(np.average(np.log(x + 1e-300), weights=shares)) for x in (pulls, bends))
    return Metric(pulls, trusted, lengths / scale, curvature, ridge, pull, bend)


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


def mean_curvature(data: Dataset, curvatures: Floats) -> float:
    masses = data.row_weights * data.rows.squared_norms
    return max(float(masses @ curvatures / max(masses.sum(), 1e-300)), 1e-300)


def momenta(metric: Metric, ridge: float, age: int) -> Floats:
    """Nesterov's factor for each feature's condition number, ramped up since the last restart."""
    convexities = metric.convexities + ridge
    root = np.sqrt(convexities / (convexities + metric.pulls))
    return np.minimum((1 - root) / (1 + root), age / (age + 3))


def visiting_order(loads: Floats, is_used: Array, rng: np.random.Generator) -> Integers:
    """Every row that is in use at least once, and the loaded ones more often, shuffled."""
    visits = np.clip(_VISITS_PER_LOAD * loads, 1, _MOST_VISITS) * is_used
    order = np.repeat(np.arange(len(loads)), (visits + rng.random(len(loads))).astype(np.int64))
    rng.shuffle(order)
    return order
