"""The point that a quasi-Newton iteration aims at: the best one for its quadratic model."""

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._norms.block import class_lengths
from manyclass._objective.regularisers import Regulariser
from manyclass._solvers.quasi_newton.inverse_hessian import InverseHessian, Pairs
from manyclass._solvers.quasi_newton.preconditioners import Preconditioner

_LEAST_EIGENVALUE = 1e-3
_ROUNDS = 16
_SETTLED = 0.03


def ridge_target(
    weights: Floats, gradient: Floats, blocks: Preconditioner, pairs: Pairs, ridge: float
) -> Floats:
    """Under a plain ridge, the objective is smooth and this is L-BFGS."""
    blocks.set_ridges(np.full(len(weights), ridge))
    return weights - InverseHessian(blocks, pairs).apply(gradient + ridge * weights)


def polar_target(
    weights: Floats,
    gradient: Floats,
    blocks: Preconditioner,
    pairs: Pairs,
    ridges: Floats,
    damping: float,
    regulariser: Regulariser,
    p: float,
) -> tuple[Floats, Floats]:
    """The target under any block norm, and the ridges (one per class) that the norm acts like.

    A block norm sees only the classes' lengths. Each round minimises the model under the present
    ridges, and eliminates the classes' directions around that point. What is left is a quadratic
    in the lengths, which is solved exactly with the regulariser, and gives the next ridges.
    So p = 1, p = inf and slack balls need no cases of their own. No round touches the data.
    ``damping`` is added to the model's curvature.
    """
    for _ in range(_ROUNDS):
        blocks.set_ridges(ridges + damping)
        held = np.maximum(blocks.ridges - damping, 0)
        inverse = InverseHessian(blocks, pairs)
        step = -inverse.apply(gradient + ridges[:, None] * weights)
        lengths, directions = class_lengths((weights + step).T), _unit_rows(weights + step)
        directions[lengths == 0, 0] = 1
        # Minus the model's gradient at that point, along each class.
        pushes = ridges[:, None] * weights + held[:, None] * step
        pressures = np.einsum("jk,jk->j", pushes, directions)

        radial_inverse = inverse.radial_block(directions)
        radial_hessian = _inverse(radial_inverse)
        hessian = _made_convex(radial_hessian - np.diag(held), radial_hessian.diagonal())
        wanted = regulariser.best_lengths(hessian, pressures + hessian @ lengths, lengths, p)
        growth = wanted - lengths
        shortest = max(1e-7 * wanted.max(), 1e-300)
        found = np.maximum(pressures - hessian @ growth, 0) / np.maximum(wanted, shortest)
        shift = np.abs(found - ridges) * radial_inverse.diagonal()
        ridges = np.maximum(found, 0.2 * ridges)  # A ridge that drops at once makes rounds cycle.
        if shift[wanted > 0].max(initial=0) < _SETTLED:
            break
    reached = weights + step + inverse.apply((radial_hessian @ growth)[:, None] * directions)
    return _unit_rows(reached) * wanted[:, None], ridges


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
