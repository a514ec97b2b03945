"""What a solver offers. It proposes points; the driver decides when to stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._objective.gap import Minorant
from manyclass._objective.problem import Point, Problem


@dataclass(frozen=True)
class Start:
    """Where to begin. ``state`` is what a solver left from the same rows, and gets used up."""

    weights: Floats | None = None
    state: object = None


class Iterate(Protocol):
    """A solver's present position. It is valid until the solver's next step."""

    @property
    def solver(self) -> str: ...

    @property
    def estimate(self) -> float:
        """A guess at the relative gap. It says when to measure, and is never reported."""

    @property
    def is_measured(self) -> bool:
        """Whether :meth:`point` and :meth:`lower_bound` are paid for, or needed in any case."""

    def point(self) -> Point: ...

    def lower_bound(self) -> float: ...

    def as_start(self) -> Start: ...


class Solver(Protocol):
    def declines(self, problem: Problem) -> str | None:
        """Why it cannot solve this kind of problem, if it cannot."""

    def memory(self, problem: Problem) -> float:
        """The bytes that it needs beside the data."""

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """Yield after each iteration, at least once. Ending says that it can get no further."""


class Tangent:
    """The iterate of a solver that takes full gradients, and so has its gap for free."""

    is_measured = True

    def __init__(
        self, solver: str, problem: Problem, point: Point, minorant: Minorant, state: object = None
    ) -> None:
        self.solver = solver
        self._point = point
        self._state = state
        self._lower = problem.lower_bound(minorant)
        self.estimate = problem.gap(point.upper, self._lower)

    def point(self) -> Point:
        return self._point

    def lower_bound(self) -> float:
        return self._lower

    def as_start(self) -> Start:
        return Start(self._point.weights, self._state)


def declines_gradients(problem: Problem) -> str | None:
    """Why a method that follows gradients cannot solve this problem, if it cannot."""
    if not problem.loss.is_smooth:
        return "the loss has kinks"
    return None if problem.is_plain else "under this norm it cannot make the weights sum to zero"
