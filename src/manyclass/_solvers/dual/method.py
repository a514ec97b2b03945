"""Accelerated dual block ascent: an epoch over the rows, then a proximal step with momentum."""

import math
from collections.abc import Iterator

import numpy as np

from manyclass._data.base import StateLostError
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._solvers.base import Iterate, Start
from manyclass._solvers.dual.forms import (
    LEAST_ACTIVE_BYTES,
    Form,
    can_be_sparse,
    form_for,
    is_rotated,
)
from manyclass._solvers.dual.run import Run

_FLOAT32_GAP = 3e-7  # Below this, rounding in float32 outweighs progress.
_PATIENCE = 12
_SETBACKS = 6
_MOST_LOSSES = 20  # Of the rows' state, in one fit.


class DualAscent:
    def declines(self, problem: Problem) -> str | None:
        return None

    def memory(self, problem: Problem) -> float:
        data, (n_features, n_classes) = problem.data, problem.data.weights_shape
        form, duals = form_for(problem), 4 * (n_classes + 16)
        duals = min(duals, LEAST_ACTIVE_BYTES) if can_be_sparse(problem) else duals
        rotated = n_features if is_rotated(problem, form) else 0
        # Three working matrices and the best iterate, and the float64 ones of a measurement.
        weights = n_features * (n_classes + 16) * (4 * 4 + 8 * data.n_parts)
        weights *= 1 if isinstance(problem.norm, BlockNorm) else 5
        weights *= 4 if form is Form.SNAPSHOT else 1
        return data.rows_in_memory * (duals + 4.0 * (rotated + 40)) + weights

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """If a shard loses its state, a new run begins at the last weights."""
        for _ in range(_MOST_LOSSES):
            try:
                run = start.state.resumed(problem) if isinstance(start.state, Run) else None
                run = run or Run(problem, start.weights)
            except StateLostError:
                start = Start(start.weights)
                continue
            try:
                yield from _epochs(run, tol, rng)
                if run.has_snapshots:  # Steps on whole groups have stalled; those on rows may not.
                    weights = run.as_start().weights if math.isfinite(run.excess) else None
                    run = Run(problem, weights, may_snapshot=False)
                    yield from _epochs(run, tol, rng)
                return
            except StateLostError:
                start = Start(run.as_start().weights)
        raise StateLostError("Workers keep losing the solver's state. Give them more memory.")


def _epochs(run: Run, tol: float, rng: np.random.Generator) -> Iterator[Run]:
    best, best_at, setbacks, last_low = math.inf, 0, 0, math.inf
    for count in range(1, 2**62):
        run.advance(tol, rng)
        yield run
        if not math.isfinite(run.excess):
            return
        is_stuck = count - best_at > _PATIENCE + best_at // 3
        if run.excess < 0.99 * best:
            best, best_at = run.excess, count
        elif is_stuck:
            setbacks += best > last_low / 2  # A restart that halved the gap was no setback.
            last_low = min(best, last_low)
            if setbacks > (1 if run.has_snapshots else _SETBACKS):
                return
            run.restart()
            best, best_at = run.excess, count
        if is_stuck or run.estimate < _FLOAT32_GAP:
            run.widen()
