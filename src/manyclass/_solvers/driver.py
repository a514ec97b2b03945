"""The one loop that runs every solver: it owns the limits, the stopping test and the outcome."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from manyclass._objective.gap import relative_gap
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Iterate, Solver, Start, starting_weights

_log = logging.getLogger("manyclass.solver")

# A fit that nears its limit evaluates each of its last iterates, so as to return the best.
_WATCHED_ITERATIONS = 20


@dataclass(frozen=True)
class Solution:
    point: Point
    lower: float
    n_iter: int
    solver: str
    status: Literal["converged", "max_iter", "stalled"]

    @property
    def gap(self) -> float:
        return relative_gap(self.point.upper, self.lower)


def solve(
    problem: Problem,
    solver: Solver,
    start: Start,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
) -> Solution:
    """Iterate until the measured gap is at most ``tol``. Return the best point and bound seen."""
    record = _Record()
    true_per_estimate = 1.0
    with _numerical_settings():
        for n_iter, iterate in enumerate(solver.steps(problem, start, tol, rng), 1):
            expected = iterate.estimate * true_per_estimate
            # Checks at 64, 128, ... iterations guard against an estimate that is stuck.
            is_due = n_iter == max_iter or (n_iter >= 64 and n_iter.bit_count() == 1)
            if iterate.is_measured or is_due or expected <= tol:
                expected = record.measure(iterate)
                if 0 < iterate.estimate < math.inf:
                    true_per_estimate = min(expected / iterate.estimate, 4.0)
            elif n_iter > max_iter - _WATCHED_ITERATIONS:
                record.offer(iterate.point())
            _log.debug("%s, iteration %d: gap about %.1e", iterate.solver, n_iter, expected)
            if record.gap <= tol or n_iter == max_iter:
                break
        else:
            record.measure(iterate)
        if record.gap > tol:
            record.offer(problem.point(starting_weights(problem, start)))
    if record.best is None:
        raise FloatingPointError("The objective overflows. Scale the features, or lower C.")
    if record.gap <= tol:
        return Solution(record.best, record.lower, n_iter, iterate.solver, "converged")
    reason: Literal["max_iter", "stalled"] = "max_iter" if n_iter == max_iter else "stalled"
    return Solution(record.best, record.lower, n_iter, iterate.solver, reason)


def approach(
    problem: Problem,
    solver: Solver,
    start: Start,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
) -> Start:
    """Iterate until the solver's own estimate is at most ``tol``: for fits that report no gap."""
    with _numerical_settings():
        for iterate in islice(solver.steps(problem, start, tol, rng), max_iter):
            if iterate.estimate <= tol:
                break
        return iterate.as_start()


def narrowed(problem: Problem, solution: Solution, tol: float) -> Solution:
    """The solution in float32, measured again; unchanged if the rounding would cost accuracy."""
    if solution.point.weights.dtype == np.float32:
        return solution
    with _numerical_settings():
        rounded = replace(solution, point=problem.point(solution.point.weights.astype(np.float32)))
    allowed = tol if solution.status == "converged" else 1.01 * solution.gap
    return rounded if rounded.gap <= allowed and math.isfinite(rounded.point.upper) else solution


class _Record:
    """The least objective and the greatest lower bound so far, which need not share an iterate."""

    def __init__(self) -> None:
        self.best: Point | None = None
        self.lower = 0.0

    @property
    def gap(self) -> float:
        return relative_gap(self.best.upper, self.lower) if self.best else math.inf

    def offer(self, point: Point) -> None:
        if point.upper < (self.best.upper if self.best else math.inf):
            self.best = point

    def measure(self, iterate: Iterate) -> float:
        """Take the iterate in, and return its own gap."""
        point = iterate.point()
        self.offer(point)
        lower = iterate.lower_bound()
        self.lower = max(self.lower, lower)
        return relative_gap(point.upper, lower)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@contextmanager
def _numerical_settings() -> Iterator[None]:
    """Hold BLAS at one thread, since ours would compete with it, and leave overflow to the loop."""
    with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield
