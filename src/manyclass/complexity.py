"""Gaussian and Rademacher complexities, measured by random draws.

They take the ``Ball`` and the ``Loss`` of :mod:`manyclass.bounds`.
"""

from manyclass._complexity.aerc import aerc, aerc_path
from manyclass._complexity.estimate import Estimate
from manyclass._complexity.finite import finite_class_complexity
from manyclass._complexity.linear import ball_complexity, gaussian_averages

__all__ = [
    "Estimate",
    "aerc",
    "aerc_path",
    "ball_complexity",
    "finite_class_complexity",
    "gaussian_averages",
]
