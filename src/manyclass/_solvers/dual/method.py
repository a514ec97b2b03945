"""Accelerated proximal dual coordinate ascent (Shalev-Shwartz and Zhang, 2016).

For rows x_i with weights w_i, weights W (features x classes), a regulariser R, a row's duals a_i
(one per class), and * for the convex conjugate:

    primal   P(W) = sum_i w_i loss_i(W'x_i) + R(W)
    dual     D(a) = -sum_i w_i loss_i*(a_i) - R*(V),   with V = -sum_i w_i x_i a_i'
    update   a_i <- argmax_g  -loss_i*(g) + g . W'x_i - q_ii / 2 |g - a_i|^2

An epoch updates the rows in random order, on P plus rho / 2 |W - centre|^2. There, W follows each
update at once, with step sizes s of about 1 / rho, and q_ii = w_i sum_k s_k x_ik^2. After the epoch
comes the proximal step of R, and the centre moves past its result with Nesterov's momentum.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from manyclass._data.base import StateLostError
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._solvers.base import Iterate, Start
from manyclass._solvers.dual.basis import is_worth_rotating
from manyclass._solvers.dual.config import TUNED, DualConfig
from manyclass._solvers.dual.forms import form_for
from manyclass._solvers.dual.memory import Footprint
from manyclass._solvers.dual.run import Run

_MOST_LOSSES = 20  # Of the rows' state, in one fit.


@dataclass(frozen=True)
class DualAscent:
    config: DualConfig = TUNED

    def declines(self, problem: Problem) -> str | None:
        return "it needs one label a row" if problem.data.is_multi_label else None

    def memory(self, problem: Problem) -> float:
        data, form = problem.data, form_for(problem, self.config)
        is_rotated = is_worth_rotating(problem, self.config, wants_dense=form.wants_dense_rows)
        kinds = is_rotated, problem.loss.sums_to_zero, isinstance(problem.norm, BlockNorm)
        needs = Footprint(*data.weights_shape, *kinds, self.config)
        weights = needs.weights(data.n_parts) * form.weights_factor
        return data.rows_in_memory * needs.least_row + weights

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """If a shard loses its state, a new run begins at the last weights."""
        for _ in range(_MOST_LOSSES):
            try:
                run = start.state.resumed(problem) if isinstance(start.state, Run) else None
                run = run or Run(problem, start.weights, self.config)
            except StateLostError:
                start = Start(start.weights)
                continue
            try:
                yield from self._epochs(run, tol, rng)
                if run.duals.has_fallback:
                    weights = run.as_start().weights if math.isfinite(run.excess) else None
                    run = Run(problem, weights, replace(self.config, snapshots_from=2**62))
                    yield from self._epochs(run, tol, rng)
                return
            except StateLostError:
                start = Start(run.as_start().weights)
        raise StateLostError("Workers keep losing the solver's state. Give them more memory.")

    def _epochs(self, run: Run, tol: float, rng: np.random.Generator) -> Iterator[Run]:
        config, best, best_at, setbacks, last_low = self.config, math.inf, 0, 0, math.inf
        for epoch in count(1):
            run.advance(tol, rng)
            yield run
            if not math.isfinite(run.excess):
                return
            is_stuck = epoch - best_at > config.patience + best_at // 3
            if run.excess < config.least_progress * best:
                best, best_at = run.excess, epoch
            elif is_stuck:
                setbacks += best > last_low / 2
                last_low = min(best, last_low)
                if setbacks > (1 if run.duals.has_fallback else config.setbacks):
                    return
                run.restart()
                best, best_at = run.excess, epoch
            if is_stuck or run.estimate < config.float32_gap:
                run.duals.widen()
