"""``solver="auto"``: begin with the method that suits the shape, and keep the other in reserve."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from manyclass._core.memory import fits_in_memory
from manyclass._objective.problem import Problem
from manyclass._solvers.base import Iterate, Solver, Start
from manyclass._solvers.dual.method import DualAscent
from manyclass._solvers.frank_wolfe import FrankWolfe
from manyclass._solvers.quasi_newton.method import QuasiNewton
from manyclass._solvers.quasi_newton.preconditioners import has_class_blocks


@dataclass(frozen=True)
class Auto:
    dual: DualAscent = field(default_factory=DualAscent)

    def declines(self, problem: Problem) -> str | None:
        return None

    def memory(self, problem: Problem) -> float:
        return min(solver.memory(problem) for solver in _able(problem, self.dual))

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        able = _able(problem, self.dual)
        plan = [solver for solver in able if fits_in_memory(solver.memory(problem))] or able
        for solver in plan:
            has_reserve = solver is self.dual and solver is not plan[-1]
            limit = _epochs_before_handover(problem) if has_reserve else None
            iterate = None
            for iterate in islice(solver.steps(problem, start, tol, rng), limit):
                yield iterate
            if iterate is not None:
                weights = iterate.as_start().weights
                is_usable = weights is not None and np.isfinite(weights).all()
                start = Start(weights if is_usable else None)


def _able(problem: Problem, dual: DualAscent) -> list[Solver]:
    """The solvers that can do it, the likely faster one first."""
    (n_features, n_classes), n_rows = problem.data.weights_shape, problem.data.layout.n_rows
    is_tiny = n_rows * n_features**2 * n_classes <= 10**7
    # A class's block of curvature needs many rows. It pays most in a slack ball.
    is_narrow = n_features <= 40 and n_rows >= 200 * n_classes and problem.loss.has_probabilities
    order: list[Solver] = [dual, QuasiNewton()]
    if is_tiny or (is_narrow and n_classes <= (12 if problem.ridge else 100)):
        order.reverse()
    return [solver for solver in order if solver.declines(problem) is None] or [FrankWolfe()]


def _epochs_before_handover(problem: Problem) -> int | None:
    """The epochs that cost as much as a whole quasi-Newton fit, which bad conditioning spares.

    Changing over then costs at most about twice the better of the two.
    """
    data = problem.data
    if not has_class_blocks(data):
        return None
    n_features = data.layout.n_features
    preconditioning = n_features**2 * (min(data.layout.n_rows, 2000) + n_features)
    return 100 + math.ceil(preconditioning / data.layout.n_entries)
