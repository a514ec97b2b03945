"""The proximal map of a norm that is known only by its linear oracle.

The weights are a non-negative mix of the oracle's answers (atoms), which are kept from step to
step. Each round asks for one more and refits the whole mix: fully corrective Frank-Wolfe, on a
quadratic that needs no data. A sum-to-zero constraint is met by the method of multipliers.
"""

import math

import numpy as np
from scipy import linalg, optimize

from manyclass._core.arrays import Floats
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Regulariser

_ROUNDS = 20
_ATOM_BYTES = 2**29
_MOST_ATOMS = 400
_CENTRING = 10.0  # The weight of the constraint's square, beside the proximal weight.


class AtomMap:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.shift: Floats = np.zeros(shape[0])
        self._shape = shape
        self._capacity = int(np.clip(_ATOM_BYTES // (16 * math.prod(shape)), 4, _MOST_ATOMS))
        self._atoms = np.empty((0, math.prod(shape)))
        self._gram = np.empty((0, 0))
        self._mix: Floats = np.empty(0)
        self._centring = 0.0

    def apply(self, problem: Problem, target: Floats, rho: float) -> tuple[Floats, float]:
        self._centring = _CENTRING * problem.loss.sums_to_zero
        aim = (target - self.shift[:, None] / rho).ravel()
        before = self._mix @ self._atoms
        for _ in range(_ROUNDS):
            self._refit(aim, rho, problem.regulariser)
            weights = self._mix @ self._atoms
            force = (aim - self._weighed(weights)).reshape(self._shape)
            gap = problem.regulariser.conjugate(rho * problem.norm.dual(force)) / rho
            gap += problem.regulariser.value(self._mix.sum() * (1 - 1e-12)) / rho
            if gap - force.ravel() @ weights <= 0.02 * np.sum((weights - before) ** 2):
                break
            atom = problem.norm.oracle(-force).ravel()
            if self._holds(atom):  # Only rounding keeps the mix from being the best.
                break
            self._add(problem, atom)
        weights = weights.reshape(self._shape)
        self.shift = self.shift + rho * self._centring * weights.mean(axis=1)
        return weights, problem.norm.value(weights)

    def dual_norm(self, problem: Problem, force: Floats) -> float:
        return problem.norm.dual(force)

    def _holds(self, atom: Floats) -> bool:
        weighed = self._weighed(atom)
        distances = self._gram.diagonal() - 2 * (self._atoms @ weighed) + atom @ weighed
        return bool((distances <= 1e-13 * (atom @ weighed)).any())

    def _weighed(self, flat: Floats) -> Floats:
        """The quadratic's Hessian times a matrix."""
        matrix = flat.reshape(self._shape)
        return (matrix + self._centring * matrix.mean(axis=1, keepdims=True)).ravel()

    def _refit(self, aim: Floats, rho: float, regulariser: Regulariser) -> None:
        if not len(self._atoms):
            return
        charge = 0.0 if isinstance(regulariser, Ball) else 1 / (regulariser.C * rho)
        factor, point = _least_squares_form(self._gram + charge, self._atoms @ aim)
        self._mix = _non_negative(factor, point)
        if isinstance(regulariser, Ball) and self._mix.sum() > regulariser.radius:
            self._mix = regulariser.radius * _on_simplex(factor, point / regulariser.radius)

    def _add(self, problem: Problem, atom: Floats) -> None:
        """Unused atoms go. If the store is still full, its lighter half becomes one atom."""
        order = np.argsort(-self._mix)[: np.count_nonzero(self._mix)]
        merged = []
        if len(order) >= self._capacity:
            order, light = np.split(order, [self._capacity // 2])
            total = self._mix[light] @ self._atoms[light]
            size = problem.norm.value(total.reshape(self._shape))
            merged = [(total / size, size)] * (size > 0)
        self._atoms, self._mix = self._atoms[order], self._mix[order]
        self._gram = self._gram[np.ix_(order, order)]
        for new, share in [*merged, (atom, 0.0)]:
            self._atoms, self._mix = np.vstack([self._atoms, new]), np.append(self._mix, share)
            self._gram = np.pad(self._gram, (0, 1))
            self._gram[-1] = self._gram[:, -1] = self._atoms @ self._weighed(new)


def _least_squares_form(hessian: Floats, linear: Floats) -> tuple[Floats, Floats]:
    """F and b with |F x - b|^2 = x'Hx - 2 linear . x + a constant."""
    jitter = 1e-14 * len(hessian) * hessian.diagonal().max() + 1e-300
    factor = linalg.cholesky(hessian + jitter * np.eye(len(hessian)))
    return factor, linalg.solve_triangular(factor, linear, trans="T")


def _non_negative(factor: Floats, aim: Floats) -> Floats:
    return optimize.nnls(factor, aim, maxiter=30 * len(aim))[0]


def _on_simplex(factor: Floats, aim: Floats) -> Floats:
    """The least |F x - b| with x >= 0 and sum(x) = 1, where it equals |(F - b 1') x|.

    That form is homogeneous, so a soft sum gives a multiple of the exact solution.
    """
    form = factor - aim[:, None]
    form = np.vstack([form / (np.abs(form).max() or 1), np.ones(len(aim))])
    solution = _non_negative(form, np.eye(len(form))[-1])
    return solution / solution.sum()
