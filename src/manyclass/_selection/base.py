"""What a way of choosing the regularisation is told, and what it answers."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from manyclass._objective.problem import Problem
from manyclass._prediction.calibration import Calibration
from manyclass._selection.aims import Scorer
from manyclass._selection.splits import Validation
from manyclass._solvers.base import Solver, Start
from manyclass._solvers.driver import Solution, is_late, solve


@dataclass(frozen=True)
class FitContext:
    """What the stages of one fit share: its generator, its limits, and how it is scored."""

    rng: np.random.Generator
    tol: float
    max_iter: int
    scorer: Scorer = field(default_factory=Scorer)
    validation: Validation = field(default_factory=Validation)
    deadline: float = math.inf  # On the clock of time.monotonic.
    has_units: bool = True  # The columns are the user's, whose scales may mean nothing.
    first_C: float | None = None  # Where tuning starts, if a like problem has shown the way.

    @property
    def is_late(self) -> bool:
        return is_late(self.deadline)

    def with_time_share(self, share: float) -> "FitContext":
        """The context for a stage that may take this share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))

    def solve(
        self, problem: Problem, solver: Solver, start: Start, *, keep_state: bool = False
    ) -> Solution:
        return solve(
            problem,
            solver,
            start,
            tol=self.tol,
            max_iter=self.max_iter,
            rng=self.rng,
            deadline=self.deadline,
            keep_state=keep_state,
        )


@dataclass(frozen=True)
class TuningResult:
    problem: Problem
    start: Start  # For the fit on all rows.
    temperature: float | None = None
    path: list[dict[str, Any]] = field(default_factory=list)  # Every candidate that was tried.
    is_cut_short: bool = False  # By the deadline.
    # If the choice is no better than the commonest class: the validation accuracy of each.
    unbeaten: tuple[float, float] | None = None
    calibration: Calibration | None = None
    threshold: float | None = None  # With several labels a row.
    rank: tuple[float, float] | None = None  # Of the choice on held-out rows. The least is best.


# It ignores the problem's own regulariser.
Selector: TypeAlias = Callable[[Problem, Solver, FitContext], TuningResult]
