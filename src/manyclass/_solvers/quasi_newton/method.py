"""L-BFGS (Liu and Nocedal, 1989) in float64, preconditioned by each class's own curvature.

    primal   P(W) = L(W) + R(W), for the summed loss L with gradient G, and a regulariser R
    dual     D = L(W) - <G, W> - R*(-G), the least value of L's tangent plus R
    update   W <- W + t (T - W), where T minimises <G, T - W> + (T - W)'B(T - W) / 2 + R(T)

B is the L-BFGS estimate of L's Hessian, and t comes from backtracking.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._objective.gap import Minorant
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Iterate, Start, Tangent, declines_gradients
from manyclass._solvers.quasi_newton.inverse_hessian import Pairs
from manyclass._solvers.quasi_newton.preconditioners import (
    Preconditioner,
    build_preconditioner,
    has_class_blocks,
    preconditioner_bytes,
)
from manyclass._solvers.quasi_newton.targets import polar_target, ridge_target

_SUFFICIENT_DECREASE = 1e-4
_FALLS_LEFT = 5
_BACKTRACKS = 30
_PATIENCE = 30  # Iterations in which neither the objective nor the gap improves.


class _Curvature(NamedTuple):
    """What a run has learnt about the loss, which holds under any regulariser."""

    blocks: Preconditioner
    pairs: Pairs


class QuasiNewton:
    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.norm, BlockNorm):
            return "it needs a block norm"
        if not isinstance(problem.data, Dataset):
            return "it needs all rows in memory"
        return declines_gradients(problem)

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
        point, minorant = problem.tangent(problem.starting_weights(start.weights))
        pairs = Pairs(_n_pairs(problem.data), point.weights.T.shape)
        ridges = _first_ridges(problem, point, minorant)
        rebuild_at, built_loss, failures, damping = 0, point.loss, 0, 0.0
        if isinstance(start.state, _Curvature):
            (blocks, pairs), rebuild_at = start.state, 6
        best_value, best_excess, improved_at = math.inf, math.inf, 0
        for iteration in count():
            if iteration >= rebuild_at or point.loss < 0.3 * built_loss:
                blocks = build_preconditioner(problem, point.weights, rng)
                # Pairs from when the loss was much larger describe another curvature.
                pairs.keep(iteration if point.loss > 0.7 * built_loss else 1)
                rebuild_at, built_loss = min(3 * iteration + 4, iteration + 60), point.loss
            target, ridges = _aim(problem, point, minorant, blocks, pairs, ridges, damping)
            fall = math.inf
            if found := _search(problem, point, minorant, target):
                step, new_point, new_minorant = found
                fall = (point.value - new_point.value) if step == 1 and iteration else fall
                pairs.add(
                    (new_point.weights - point.weights).T,
                    (new_minorant.gradient - minorant.gradient).T,
                )
                point, minorant, failures = new_point, new_minorant, 0
                damping *= 0.2 if step == 1 else 1.0
                rebuild_at = min(rebuild_at, iteration + 3) if step < 0.2 else rebuild_at
            else:
                failures += 1
                pairs.keep(0)
                ridges, rebuild_at = _first_ridges(problem, point, minorant), 0
                damping = max(10 * damping, float(np.median(ridges)))
            iterate = Tangent("quasi_newton", problem, point, minorant, _Curvature(blocks, pairs))
            if has_class_blocks(problem.data) and point.value > 0:
                # A gradient's gap is far above the truth, while well-aimed steps fall off fast.
                iterate.estimate = min(iterate.estimate, _FALLS_LEFT * abs(fall) / point.value)
            yield iterate
            excess = point.value - iterate.lower_bound()
            if point.upper < best_value or excess < 0.9 * best_excess:
                best_value, best_excess = min(best_value, point.value), min(best_excess, excess)
                improved_at = iteration
            if failures > 6 or iteration - improved_at > _PATIENCE:
                return


def _n_pairs(data: Data) -> int:
    return 20 if math.prod(data.weights_shape) <= 2**17 else 5


def _first_ridges(problem: Problem, point: Point, minorant: Minorant) -> Floats:
    """Ridges at which the present gradient would balance the regulariser."""
    n_classes = problem.data.n_classes
    if problem.ridge is not None:
        return np.full(n_classes, problem.ridge)
    reach = problem.regulariser.best_norm(problem.norm.dual(minorant.gradient))
    even_length = reach / problem.norm.value(np.ones((1, n_classes)))
    lengths = class_lengths(point.weights)
    is_at_edge = problem.norm.value(point.weights) > 0.5 * reach
    lengths = np.maximum(lengths, 1e-7 * lengths.max() if is_at_edge else even_length)
    return class_lengths(minorant.gradient) / np.maximum(lengths, 1e-300)


def _aim(
    problem: Problem,
    point: Point,
    minorant: Minorant,
    blocks: Preconditioner,
    pairs: Pairs,
    ridges: Floats,
    damping: float,
) -> tuple[Floats, Floats]:
    """The weights to move towards, and the next iteration's ridges."""
    model = (point.weights.T, minorant.gradient.T, blocks, pairs)
    if problem.ridge is not None:
        return ridge_target(*model, problem.ridge).T, ridges
    assert isinstance(problem.norm, BlockNorm)
    damping = max(damping, 1e-8 * problem.regulariser.typical_ridge(point.loss), 1e-280)
    try:
        target, ridges = polar_target(*model, ridges, damping, problem.regulariser, problem.norm.p)
    except np.linalg.LinAlgError:
        return point.weights, ridges
    return target.T, ridges


def _search(
    problem: Problem, point: Point, minorant: Minorant, target: Floats
) -> tuple[float, Point, Minorant] | None:
    """Backtrack. A rise within rounding passes: the gap still falls after the value has stopped."""
    direction = target - point.weights
    penalty = problem.regulariser.value(problem.norm.value(target) * (1 - 1e-15))
    promise = point.value - point.loss - penalty - float(np.vdot(minorant.gradient, direction))
    if not (promise > -point.rounding and direction.any()):
        return None
    step = 1.0
    for _ in range(_BACKTRACKS):
        trial, trial_minorant = problem.tangent(point.weights + step * direction)
        if trial.value <= point.upper - _SUFFICIENT_DECREASE * step * promise:
            return step, trial, trial_minorant
        parabola = step * promise / (2 * (trial.value - point.value + step * promise))
        step *= min(parabola, 0.6) if parabola > 0.1 else 0.1
    return None
