"""The one loop that runs every solver: it owns the limits, the stopping test and the outcome."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np

from manyclass._core.interrupts import is_interrupted
from manyclass._numerics.threads import blas_threads, keeping_threads
from manyclass._objective.problem import Point, Problem
from manyclass._solvers.base import Iterate, Solver, Start

_log = logging.getLogger("manyclass.solver")

# A fit that nears its limit evaluates each of its last iterates, so as to return the best.
_WATCHED_ITERATIONS = 20

Status = Literal["converged", "max_iter", "time_budget", "interrupted", "stalled"]


@dataclass(frozen=True)
class Solution:
    point: Point
    lower: float
    gap: float
    n_iter: int
    solver: str
    status: Status
    state: object = None  # For a later Start, if it was asked for.


def solve(
    problem: Problem,
    solver: Solver,
    start: Start,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    deadline: float = math.inf,
    keep_state: bool = False,
) -> Solution:
    """Iterate until the measured gap is at most ``tol``. Return the best point and bound seen."""
    record = _Record(problem)
    true_per_estimate = 1.0
    with _numerical_settings(problem):
        for n_iter, iterate in enumerate(solver.steps(problem, start, tol, rng), 1):
            expected = iterate.estimate * true_per_estimate
            # Checks at 64, 128, ... iterations guard against an estimate that is stuck.
            is_last = n_iter == max_iter or is_late(deadline)
            is_due = is_last or (n_iter >= 64 and n_iter.bit_count() == 1)
            if iterate.is_measured or is_due or expected <= tol:
                expected = record.measure(iterate, tol)
                if 0 < iterate.estimate < math.inf:
                    true_per_estimate = min(expected / iterate.estimate, 30.0)
            elif n_iter > max_iter - _WATCHED_ITERATIONS:
                record.offer(iterate.point())
            _log.debug("%s, iteration %d: gap about %.1e", iterate.solver, n_iter, expected)
            if record.gap <= tol or is_last:
                break
        else:
            record.measure(iterate, tol)
        if record.gap > tol:
            record.offer(problem.point(problem.starting_weights(start.weights)))
    if record.best is None:
        raise FloatingPointError("The objective overflows. Scale the features, or lower C.")
    status: Status = "converged" if record.gap <= tol else "stalled"
    if status == "stalled" and is_last:
        status = "max_iter" if n_iter == max_iter else "time_budget"
        status = "interrupted" if is_interrupted() else status
    state = iterate.as_start().state if keep_state else None
    return Solution(record.best, record.lower, record.gap, n_iter, iterate.solver, status, state)


def approach(
    problem: Problem,
    solver: Solver,
    start: Start,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> Start:
    """Iterate until the solver's own estimate is at most ``tol``: for fits that report no gap."""
    with _numerical_settings(problem):
        for iterate in islice(solver.steps(problem, start, tol, rng), max_iter):
            if iterate.estimate <= tol or is_late(deadline):
                break
        return iterate.as_start()


def is_late(deadline: float) -> bool:
    return time.monotonic() >= deadline or is_interrupted()


def narrowed(problem: Problem, solution: Solution, tol: float) -> Solution:
    """The solution in float32, measured again; unchanged if the rounding would cost accuracy."""
    if solution.point.weights.dtype == np.float32:
        return solution
    with _numerical_settings(problem):
        point = problem.point(solution.point.weights.astype(np.float32))
    gap = problem.gap(point.upper, solution.lower)
    allowed = tol if solution.status == "converged" else 1.01 * solution.gap
    return replace(solution, point=point, gap=gap) if gap <= allowed < math.inf else solution


class _Record:
    """The least objective and the greatest lower bound so far, which need not share an iterate."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.best: Point | None = None
        self.lower = 0.0

    @property
    def gap(self) -> float:
        return self._problem.gap(self.best.upper, self.lower) if self.best else math.inf

    def offer(self, point: Point) -> None:
        if point.upper < (self.best.upper if self.best else math.inf):
            self.best = point

    def measure(self, iterate: Iterate, tol: float) -> float:
        """Take the iterate in, and return its own gap, unless an earlier bound meets ``tol``."""
        point = iterate.point()
        self.offer(point)
        if self.lower > 0 and self.gap <= tol:
            return self.gap
        lower = iterate.lower_bound()
        self.lower = max(self.lower, lower)
        return self._problem.gap(point.upper, lower)


@contextmanager
def _numerical_settings(problem: Problem) -> Iterator[None]:
    """Hold BLAS at one thread, since ours would compete with it, and leave overflow to the loop."""
    with blas_threads(1), keeping_threads(problem.data.n_threads), np.errstate(all="ignore"):
        yield
