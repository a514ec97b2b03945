"""L-BFGS in float64, preconditioned by each class's own curvature."""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Smooth
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._objective.gap import Plane
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Iterate, Start, Tangent, starting_weights
from manyclass._solvers.quasi_newton.inverse_hessian import InverseHessian, Pairs
from manyclass._solvers.quasi_newton.moves import Move, polar_move, straight_move
from manyclass._solvers.quasi_newton.preconditioners import (
    Preconditioner,
    build_preconditioner,
    preconditioner_bytes,
)

_SUFFICIENT_DECREASE = 1e-4
_BACKTRACKS = 30
_PATIENCE = 30  # Iterations in which neither the objective nor the gap improves.


class _Curvature(NamedTuple):
    """What a run has learnt about the loss, which holds under any regulariser."""

    blocks: Preconditioner
    pairs: Pairs


class QuasiNewton:
    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.loss, Smooth):
            return "it needs a smooth loss"
        return None if isinstance(problem.norm, BlockNorm) else "it needs a block norm"

    def memory(self, problem: Problem) -> float:
        data = problem.data
        n_features, n_classes = data.weights_shape
        is_polar = problem.ridge is None
        copies = (6 if is_polar else 4) * _n_pairs(data) + 10 + data.n_parts
        radial = 8 * n_classes**2 if is_polar else 0
        return 8.0 * (copies * n_features * n_classes + radial) + preconditioner_bytes(data)

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        point, plane = problem.tangent(starting_weights(problem, start))
        pairs = Pairs(_n_pairs(problem.data), point.weights.T.shape)
        ridges = _first_ridges(problem, point, plane)
        rebuild_at, built_loss, failures = 0, point.loss, 0
        if isinstance(start.state, _Curvature):
            (blocks, pairs), rebuild_at = start.state, 6
        best_value, best_excess, improved_at = math.inf, math.inf, 0
        for iteration in count():
            if iteration >= rebuild_at or point.loss < 0.3 * built_loss:
                blocks = build_preconditioner(problem, point.weights, rng)
                pairs.keep(3 if iteration < 15 else iteration)
                rebuild_at, built_loss = min(3 * iteration + 4, iteration + 60), point.loss
            move = _propose(problem, point, plane, blocks, pairs, ridges)
            found = _search(problem, point, move) if move else None
            if move and found:
                step, new_point, new_plane = found
                pairs.add((new_point.weights - point.weights).T, (new_plane.slope - plane.slope).T)
                point, plane, failures = new_point, new_plane, 0
                # A ridge also damps its class, so it may fall only slowly, and not after a cut.
                ridges = np.maximum(move.ridges, ridges * (0.2 if step == 1 else 1.0))
            else:
                failures += 1
                pairs.keep(0)
                ridges, rebuild_at = _first_ridges(problem, point, plane) * 10**failures, 0
            iterate = Tangent("quasi_newton", problem, point, plane, _Curvature(blocks, pairs))
            yield iterate
            excess = point.value - iterate.lower_bound()
            if point.upper < best_value or excess < 0.9 * best_excess:
                best_value, best_excess = min(best_value, point.value), min(best_excess, excess)
                improved_at = iteration
            if failures > 3 or iteration - improved_at > _PATIENCE:
                return


def _n_pairs(data: Dataset) -> int:
    return 20 if math.prod(data.weights_shape) <= 2**17 else 5


def _first_ridges(problem: Problem, point: Point, plane: Plane) -> Floats:
    """Ridges at which the present gradient would balance the regulariser."""
    n_classes = problem.data.n_classes
    if problem.ridge is not None:
        return np.full(n_classes, problem.ridge)
    reach = problem.regulariser.best_norm(problem.norm.dual(plane.slope))
    even_length = reach / problem.norm.value(np.ones((1, n_classes)))
    lengths = class_lengths(point.weights)
    is_at_edge = problem.norm.value(point.weights) > 0.5 * reach
    lengths = np.maximum(lengths, 1e-7 * lengths.max() if is_at_edge else even_length)
    return class_lengths(plane.slope) / np.maximum(lengths, 1e-300)


def _propose(
    problem: Problem,
    point: Point,
    plane: Plane,
    blocks: Preconditioner,
    pairs: Pairs,
    ridges: Floats,
) -> Move | None:
    weights, gradient = point.weights.T, plane.slope.T
    if problem.ridge is not None:
        blocks.set_ridges(np.full(len(ridges), problem.ridge))
        return straight_move(weights, gradient, InverseHessian(blocks, pairs))
    assert isinstance(problem.norm, BlockNorm)
    floor = 1e-8 * max(
        problem.regulariser.typical_ridge(point.loss), float(np.quantile(ridges, 0.1))
    )
    blocks.set_ridges(np.maximum(ridges, max(floor, 1e-280)))
    inverse = InverseHessian(blocks, pairs)
    try:
        return polar_move(weights, gradient, inverse, problem.regulariser, problem.norm.p)
    except np.linalg.LinAlgError:
        return None


def _search(problem: Problem, point: Point, move: Move) -> tuple[float, Point, Plane] | None:
    """Backtrack. A rise within rounding passes: the gap still falls after the value has stopped."""
    if not move.promised > -point.rounding:
        return None
    step = 1.0
    for _ in range(_BACKTRACKS):
        trial, plane = problem.tangent(move.at(step).T)
        promised = step * move.promised
        if trial.value <= point.upper - _SUFFICIENT_DECREASE * promised:
            return step, trial, plane
        parabola = promised / (2 * (trial.value - point.value + promised))
        step *= min(parabola, 0.6) if parabola > 0.1 else 0.1
    return None
