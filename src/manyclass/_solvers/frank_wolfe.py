"""Algorithm 1 of Lei et al.: Frank-Wolfe with Armijo steps. It is the reference, and it is slow.

Under a penalty the vertex is scaled to the norm that the penalty favours (the generalised
conditional gradient); under a ball that is the radius, as in the paper.
"""

from collections.abc import Iterator

import numpy as np

from manyclass._objective.problem import Problem
from manyclass._solvers.base import Iterate, Start, Tangent, declines_gradients, starting_weights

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
        point, minorant = problem.tangent(starting_weights(problem, start))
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
