"""Frank-Wolfe with Armijo steps, Algorithm 1 of Lei et al. (2019). It is the reference, and slow.

    primal   P(W) = L(W) + R(W), for the summed loss L with gradient G, and a regulariser R
    dual     D = L(W) - <G, W> - R*(-G), the least value of L's tangent plus R
    update   W <- W + t (S - W), where S minimises <G, S> + R(S)

Under a ball, S is the paper's vertex. Under a penalty it is scaled to the norm that the penalty
favours (the generalised conditional gradient).
"""

from collections.abc import Iterator

import numpy as np

from manyclass._objective.problem import Problem
from manyclass._solvers.base import Iterate, Start, Tangent, declines_gradients

_SUFFICIENT_DECREASE = 0.25
_HALVINGS = 200


class FrankWolfe:
    def declines(self, problem: Problem) -> str | None:
        return declines_gradients(problem)

    def memory(self, problem: Problem) -> float:
        n_features, n_classes = problem.data.weights_shape
        return 8.0 * n_features * (n_classes + 8) * (7 + problem.data.n_parts)

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        point, minorant = problem.tangent(problem.starting_weights(start.weights))
        step, is_moving = 1.0, True
        while is_moving:
            dual_norm = problem.norm.dual(minorant.gradient)
            reach = problem.regulariser.best_norm(dual_norm)
            direction = reach * problem.norm.oracle(minorant.gradient) - point.weights
            promised = point.value - minorant.offset + problem.regulariser.conjugate(dual_norm)
            step, is_moving = min(1.0, 2 * step), False
            for _ in range(_HALVINGS):
                trial = problem.point(point.weights + step * direction)
                if point.value - trial.value >= _SUFFICIENT_DECREASE * step * promised > 0:
                    point, minorant = problem.tangent(trial.weights)
                    is_moving = True
                    break
                step /= 2
            yield Tangent("frank_wolfe", problem, point, minorant)
