"""The search of Lei et al. over the norm's exponent and the ball's radius."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from manyclass._bounds.structural import size_charge
from manyclass._core.errors import InputError
from manyclass._norms.base import Norm
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball
from manyclass._selection.aims import Scorer
from manyclass._selection.base import FitContext, TuningResult
from manyclass._selection.leave_one_out import declines_leave_one_out, leave_one_out_scores
from manyclass._selection.path import TUNING_SHARE
from manyclass._selection.splits import Fold
from manyclass._selection.stopping import norm_charge
from manyclass._solvers.base import Solver, Start
from manyclass._solvers.driver import Solution

_log = logging.getLogger("manyclass.tuning")

RULES = ("structural_risk", "validation", "leave_one_out")
_SLACK = 0.98  # Weights within this share of the radius show a ball that does not bind.


class Cell(NamedTuple):
    p: float
    radius: float


@dataclass(frozen=True)
class Grid:
    """A :class:`Selector`. Each cell is solved to the context's tolerance, with a true gap."""

    norm_for: Callable[[float], Norm]
    cells: tuple[Cell, ...]
    rule: str
    weight: float

    def __call__(self, problem: Problem, solver: Solver, context: FitContext) -> TuningResult:
        context = context.with_time_share(TUNING_SHARE if self.rule == "validation" else 0.9)
        if self.rule == "leave_one_out" and context.scorer.name == "log_loss":
            # The approximation ranks a row's classes well, but flatters a large ball's margins.
            context = replace(context, scorer=Scorer("accuracy"))
        folds = self._folds(problem, solver, context)
        problems = [replace(problem, data=fold.data) for fold in folds] or [problem]
        walks = [self._walk(each, solver, context) for each in problems]
        rows: dict[Cell, dict[str, Any]] = {}
        best: tuple[tuple[float, ...], Cell, Start, float | None] | None = None
        for steps in zip(*walks, strict=True):
            cell, solution, is_reused = steps[0]
            posed = self._posed(problems[0], cell)
            row = {**cell._asdict(), **self._facts(posed, solution), "reused": is_reused}
            row["gap"] = max(step[1].gap for step in steps)
            weights = [step[1].point.weights for step in steps]
            rank, temperature = self._score(row, posed, weights, folds, context)
            rows[cell] = row
            if best is None or rank < best[0]:
                best = rank, cell, Start(weights[0]), temperature
            if context.is_late:
                break
        assert best is not None
        _, chosen, start, temperature = best
        path = [rows[cell] | {"chosen": cell == chosen} for cell in self.cells if cell in rows]
        is_cut_short = len(rows) < len(self.cells)
        return TuningResult(self._posed(problem, chosen), start, temperature, path, is_cut_short)

    def _folds(self, problem: Problem, solver: Solver, context: FitContext) -> list[Fold]:
        """Also refuses, before any work, what one of the cells would."""
        for cell in self.cells:
            posed = self._posed(problem, cell)
            if reason := solver.declines(posed):
                raise InputError(f"At p = {cell.p:g} the solver declines: {reason}. Use 'auto'.")
            if self.rule == "leave_one_out" and (reason := declines_leave_one_out(posed)):
                raise InputError(f"Cannot select by leave-one-out: {reason}. Use validation.")
        if self.rule != "validation" and context.validation.given is None:
            return []
        folds = context.validation.folds(problem.data, context.rng)
        if self.rule == "validation" and not folds:
            raise InputError("No class has a row to spare for validation. Use structural_risk.")
        return folds

    def _posed(self, problem: Problem, cell: Cell) -> Problem:
        return replace(problem, norm=self.norm_for(cell.p), regulariser=Ball(cell.radius))

    def _walk(
        self, problem: Problem, solver: Solver, context: FitContext
    ) -> Iterator[tuple[Cell, Solution, bool]]:
        """Solve the cells from the smallest ball up, each from the last.

        The ball of the largest p and radius holds all others, so its lower bound is theirs too.
        Once some ball is slack, that one is solved, and answers every ball that holds its weights.
        """
        charges = {p: norm_charge(self._posed(problem, Cell(p, 1))) for p, _ in self.cells}
        outermost = Cell(*map(max, zip(*self.cells, strict=True)))
        start, outer = Start(), None

        def solved(cell: Cell, start: Start) -> Solution:
            _log.info("search: p = %g, radius %.4g", *cell)
            return context.solve(self._posed(problem, cell), solver, start, keep_state=True)

        for cell in sorted(self.cells, key=lambda cell: cell.radius / math.sqrt(charges[cell.p])):
            norm = self.norm_for(cell.p)
            if outer and (
                cell == outermost
                or (outer.gap <= context.tol and norm.value(outer.point.weights) < cell.radius)
            ):
                yield cell, outer, cell != outermost
                continue
            solution = solved(cell, start)
            start = Start(solution.point.weights, solution.state)
            is_slack = norm.value(solution.point.weights) < _SLACK * cell.radius
            if is_slack and outer is None and cell != outermost:
                outer = replace(solved(outermost, start), state=None)
                start = Start(start.weights)
            yield cell, solution, False

    def _facts(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        data, weights = problem.data, solution.point.weights
        loss, frobenius = solution.point.loss / data.total_weight, BlockNorm(2).value(weights)
        longest = math.sqrt(data.top_squared_norm)
        charge = self.weight * size_charge(frobenius, longest, data.total_weight)
        return {
            "gap": solution.gap,
            "n_iter": solution.n_iter,
            "training_loss": loss,
            "norm": problem.norm.value(weights),
            "frobenius_norm": frobenius,
            "structural_risk": loss + charge,
        }

    def _score(
        self,
        row: dict[str, Any],
        posed: Problem,
        weights: list[Any],
        folds: list[Fold],
        context: FitContext,
    ) -> tuple[tuple[float, ...], float | None]:
        """Complete the row. Return its rank, of which the least is best, and its temperature."""
        if self.rule == "leave_one_out":
            found = context.scorer.assess(leave_one_out_scores(posed, weights[0]))
        elif folds:
            pairs = zip(folds, weights, strict=True)
            found = context.scorer.assess([b for fold, w in pairs for b in fold.held_out.scored(w)])
        else:
            found = None
        row |= asdict(found) if found else {}
        if found and self.rule != "structural_risk":
            return context.scorer.rank(found), found.temperature
        row["score"] = row["structural_risk"]
        return (row["score"],), found.temperature if found else None
