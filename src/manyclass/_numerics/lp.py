"""The l_p norm of a non-negative vector, for p in [1, inf], and its dual."""

import math

import numpy as np

from manyclass._core.arrays import Floats


def conjugate_exponent(p: float) -> float:
    """The q with 1/p + 1/q = 1."""
    if p == 1:
        return math.inf
    return 1.0 if p == math.inf else p / (p - 1)


def lp_norm(sizes: Floats, p: float) -> float:
    """Dividing by the largest entry first keeps large exponents from overflowing."""
    top = float(sizes.max())
    if p == math.inf or not 0 < top < math.inf:
        return top
    return top * math.pow(np.sum((sizes / top) ** p), 1 / p)


def best_unit_vector(sizes: Floats, p: float) -> Floats:
    """The t >= 0 of unit l_p norm that maximises t . sizes; zero where ``sizes`` is zero."""
    top = sizes.max()
    if top == 0:
        return np.zeros_like(sizes)
    if p == 1:
        return (np.arange(len(sizes)) == sizes.argmax()).astype(sizes.dtype)
    direction = np.where(sizes > 0, (sizes / top) ** (conjugate_exponent(p) - 1), 0.0)
    return direction / lp_norm(direction, p)
