"""The curve along which one quasi-Newton iteration searches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.block import class_lengths
from manyclass._numerics.lp import lp_norm
from manyclass._objective.regularisers import Regulariser
from manyclass._solvers.quasi_newton.inverse_hessian import InverseHessian

_LEAST_EIGENVALUE = 1e-3


@dataclass(frozen=True)
class Move:
    at: Callable[[float], Floats]  # The weights at a step size in (0, 1].
    promised: float  # The decrease of the objective per unit of step, to first order.
    ridges: Floats  # For the next iteration.


def straight_move(weights: Floats, gradient: Floats, inverse: InverseHessian) -> Move:
    """Under a plain ridge, the objective is smooth and this is L-BFGS."""
    gradient = gradient + inverse.ridges[:, None] * weights
    direction = -inverse.apply(gradient)
    promised = -float(np.vdot(gradient, direction))
    return Move(lambda step: weights + step * direction, promised, inverse.ridges)


def polar_move(
    weights: Floats, gradient: Floats, inverse: InverseHessian, regulariser: Regulariser, p: float
) -> Move:
    """A step of sequential quadratic programming in the classes' lengths and directions.

    A block norm sees only the lengths. Turning a class at a fixed length bends its path, which
    adds a ridge to the curvature across it. Eliminating the directions leaves a quadratic in the
    lengths, solved exactly with the regulariser. So every point on the curve is feasible, and
    p = 1, p = inf and slack balls need no cases of their own.
    """
    lengths, ridges = class_lengths(weights.T), inverse.ridges
    has_vanished = lengths <= 1e-9 * lengths.max()
    directions = _unit_rows(np.where(has_vanished[:, None], -gradient, weights))
    directions[~directions.any(axis=1), 0] = 1

    # The pull of the ridges is radial, so adding it changes nothing but the size of rounding.
    free_step = -inverse.apply(gradient + ridges[:, None] * weights)
    free_growth = np.einsum("jk,jk->j", free_step, directions)
    stiffness = _inverse(inverse.radial_block(directions))
    hessian = _made_convex(stiffness - np.diag(ridges), stiffness.diagonal())
    pressures = stiffness @ free_growth + ridges * lengths
    targets = regulariser.best_lengths(hessian, pressures + hessian @ lengths, lengths, p)
    growth = targets - lengths
    forces = stiffness @ (growth - free_growth)
    direction = free_step + inverse.apply(forces[:, None] * directions)

    def at(step: float) -> Floats:
        return _unit_rows(weights + step * direction) * (lengths + step * growth)[:, None]

    penalties = [regulariser.value(lp_norm(t, p) * (1 - 1e-15)) for t in (lengths, targets)]
    promised = -float(np.vdot(gradient, direction)) + penalties[0] - penalties[1]
    floor = max(1e-7 * targets.max(), 1e-300)
    new_ridges = np.maximum(pressures - hessian @ growth, 0) / np.maximum(targets, floor)
    return Move(at, promised, new_ridges)


def _unit_rows(matrix: Floats) -> Floats:
    return matrix / np.maximum(class_lengths(matrix.T), 1e-300)[:, None]


def _inverse(matrix: Floats) -> Floats:
    scales = 1 / np.sqrt(np.abs(matrix.diagonal()))
    outer = np.outer(scales, scales)
    return np.linalg.inv(matrix * outer + 1e-13 * np.eye(len(matrix))) * outer


def _made_convex(matrix: Floats, diagonal: Floats) -> Floats:
    """Raise the eigenvalues that the approximations have left near or below zero."""
    scales = np.sqrt(np.maximum(matrix.diagonal(), 1e-10 * np.abs(diagonal)))
    outer = np.outer(scales, scales)
    values, vectors = np.linalg.eigh(matrix / outer)
    return (vectors * np.maximum(np.abs(values), _LEAST_EIGENVALUE)) @ vectors.T * outer
