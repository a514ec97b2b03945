"""The limited-memory BFGS inverse of the Hessian of loss + per-class ridges.

The pairs hold changes of the loss's gradient alone, so they stay valid when the ridges change.
"""

import numpy as np
from scipy.linalg import lapack

from manyclass._core.arrays import Floats
from manyclass._solvers.quasi_newton.preconditioners import Preconditioner


class Pairs:
    """The latest steps and the changes of gradient that they caused, oldest first."""

    def __init__(self, capacity: int, shape: tuple[int, int]) -> None:
        self._capacity = capacity
        self.steps = self.changes = np.empty((0, *shape))

    def add(self, step: Floats, change: Floats) -> None:
        if np.vdot(step, change) > 0:
            self.keep(self._capacity - 1)
            self.steps = np.concatenate([self.steps, step[None]])
            self.changes = np.concatenate([self.changes, change[None]])

    def keep(self, count: int) -> None:
        first = max(0, len(self.steps) - count)
        self.steps, self.changes = self.steps[first:], self.changes[first:]


class InverseHessian:
    """H = (I - S T' Y') H0 (I - Y T S') + S T' D T S', the compact form of L-BFGS.

    S and Y hold the pairs, T inverts the upper triangle of S'Y, and D is its diagonal.
    """

    def __init__(self, blocks: Preconditioner, pairs: Pairs) -> None:
        self._blocks = blocks
        ridges = blocks.ridges
        self._shares = blocks.ignores_shifts * ridges / ridges.sum()
        # The floor keeps rounding noise from moving the weights along the shift.
        self._shift_inverse = blocks.ignores_shifts / (ridges.sum() + 1e-9 * blocks.diagonal)
        self._steps = pairs.steps
        self._changes = pairs.changes + ridges[:, None] * pairs.steps
        products = _flat(self._steps) @ _flat(self._changes).T
        self._pair_curvatures = products.diagonal()
        self._triangle = lapack.dtrtri(np.triu(products))[0] if len(products) else products

    def apply(self, gradient: Floats) -> Floats:
        steps, changes = _flat(self._steps), _flat(self._changes)
        alphas = self._triangle @ (steps @ gradient.ravel())
        result = self._initial((gradient - (alphas @ changes).reshape(gradient.shape))[None])[0]
        betas = self._triangle.T @ (self._pair_curvatures * alphas - changes @ result.ravel())
        return result + (betas @ steps).reshape(gradient.shape)

    def radial_block(self, directions: Floats) -> Floats:
        """U' H U, where column j of U moves class j along ``directions[j]``. U is never formed."""
        shares = self._shares
        solved = self._blocks.solve(directions[None])[0]
        crossed = (shares[:, None] * solved) @ directions.T
        common = self._blocks.solve_blend(shares**2, directions) + directions * self._shift_inverse
        block = np.diag(np.einsum("jk,jk->j", solved, directions)) - crossed - crossed.T
        block += common @ directions.T
        alphas = self._triangle @ np.einsum("mjk,jk->mj", self._steps, directions)
        images = self._initial(self._changes)
        mixed = alphas.T @ np.einsum("mjk,jk->mj", images, directions)
        middle = _flat(self._changes) @ _flat(images).T + np.diag(self._pair_curvatures)
        block += alphas.T @ middle @ alphas - mixed - mixed.T
        return (block + block.T) / 2

    def _initial(self, stack: Floats) -> Floats:
        """H0. Blocks cannot show that a loss ignores the addition of one vector to all classes.

        If it does, that shift is split off and given its exact curvature: the sum of the ridges.
        """
        shifts = stack.sum(axis=1, keepdims=True)
        solved = self._blocks.solve(stack - self._shares[:, None] * shifts)
        return solved + (shifts * self._shift_inverse - (self._shares @ solved)[:, None])


def _flat(stack: Floats) -> Floats:
    return stack.reshape(len(stack), stack.shape[1] * stack.shape[2])
