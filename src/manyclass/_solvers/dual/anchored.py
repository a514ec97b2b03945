"""Sparse duals for the softmax of many classes, on dense rows in memory.

Each row keeps duals for its label and its few *live* rivals. The other classes are its *tail*,
whose duals are not stored: they are the softmax at an *anchor*, an earlier copy of the weights.
The rows form a few groups, and each has one anchor and the summed slope of its tails. A visit
meets only the live classes. Moving a group's anchor is a step on all of its tails at once: it
costs two matrix products, and picks the live classes afresh. The lighter the tails, the less often
that is needed. Live duals and tails are always a feasible point of the whole dual problem.
"""

from collections import deque
from functools import partial

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._numerics.threads import even_spans
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.crew import Crew
from manyclass._solvers.dual.first_guess import nearest_means
from manyclass._solvers.dual.frame import Frame
from manyclass._solvers.dual.live_kernels import turn_back, turned, visit
from manyclass._solvers.dual.notes import CURVATURE, GAP, LOSS, SHARE, visiting_order
from manyclass._solvers.dual.row_state import Orders, RowState, Started, Swept
from manyclass._solvers.dual.tails import Group, Tails

_PATIENCE = 0.45  # The tails' heaviness times the sweeps between two moves. More is unstable.
_UNSEEN = 3.0  # A move does not see the gap of the classes that it makes live.
# It lags if so many moves of every anchor, within so many sweeps, cut the gap by less than this.
_LAG_PASSES, _LAG_SWEEPS, _LAG_FALL = 2, 10, 4.0
_REACH = 0.9  # Of the way to the weights, that an anchor moves at most.


class AnchoredState(RowState):
    _crew: Crew

    def __init__(
        self, data: Data, frame: Frame, dtype: type, *, is_sparse: bool, is_smooth: bool
    ) -> None:
        super().__init__(data, frame, dtype, is_sparse=is_sparse, is_smooth=is_smooth)
        self._queue = deque(self._tails.groups)
        self._due, self._patience = 0.0, _PATIENCE  # The first counts groups.

    @property
    def duals(self) -> Stored:
        return Stored(self._store, lambda _: self, self._tails.blocks(self._working.block_rows))

    def __getitem__(self, spans: tuple[Integers, slice]) -> Floats:
        return self._tails.duals(self._working, self._store["notes"], spans[0])[:, spans[1]]

    @property
    def least_pull(self) -> float:
        """The curvature of one group's tails. Under a weaker pull, its moves would be short."""
        return self._tails.mean_mass / len(self._tails.groups)

    def adopt(self, data: Data, curvature: float) -> tuple[Floats, float]:
        before = self._store.get("notes")
        self._n_moves = 0
        self._lows: deque[tuple[int, float]] = deque(maxlen=_LAG_SWEEPS)
        if data.n_used > self.data.n_used:  # The new rows have no live classes yet.
            self._due = len(self._queue)
        found = super().adopt(data, curvature)
        if before is not None:
            self._store["notes"][:, SHARE] = before[:, SHARE]
        return found

    def start(self, problem: Problem, weights: Floats | None) -> Started:
        data = self._working
        weights = nearest_means(problem, data) if weights is None else self.frame.enter(weights)
        weights = problem.regulariser.feasible(weights, problem.norm.value(weights))
        loss, turned_slopes = 0.0, np.zeros((2, *self._queue[0].slope.shape))
        for group in self._queue:
            group.anchor[:, : data.n_classes] = weights
            sums = self._tails.set(data, self._store["notes"], group)
            loss += float(sums.losses[0])
            turned_slopes[0] += sums.moves
            turned_slopes[1] += sums.tails
        live, tails = np.zeros(weights.shape), np.zeros(weights.shape)
        turn_back(turned_slopes[0], live)
        turn_back(turned_slopes[1], tails)
        return Started(weights, loss, live, tails)

    def shrink(self, factor: float) -> None:
        self._tails.live.duals[:] *= factor

    def widen(self) -> None:
        self._rotate(np.float64)
        self._tails.widen(self._working)

    def restart(self) -> None:
        self._patience /= 2

    def sweep(self, orders: Orders, working: Floats) -> Swept:
        data, kept, n_groups = self._working, self._store, len(self._queue)
        notes, rng = kept["notes"], np.random.default_rng(orders.seed)
        self._due += max(n_groups * self._tails.heaviness / self._patience, 1)
        n_moves, self._due = min(int(self._due), n_groups), self._due % 1
        self._n_moves += n_moves
        if n_moves == n_groups:
            self._queue = deque(self._queue[place] for place in rng.permutation(n_groups))
        weights = turned(working, data.rows, data.n_classes)
        visit_rows = partial(visit, orders.loss, notes, self._tails.live, orders.gains[1])
        order_of = partial(visiting_order, kept["lengths"], notes, orders.visiting)
        rounds, stale = self._crew.plan(order_of, rng, n_moves), 0.0
        for span in even_spans(len(rounds), n_moves):
            # An anchor that will stay for some sweeps should not take in the momentum's leap.
            aim = orders.settled if n_moves < n_groups and span.start == 0 else working
            stale += self._move(data, self._queue[0], aim, orders, weights)
            self._queue.rotate(-1)
            for planned in rounds[span]:
                self._crew.run(visit_rows, planned, orders.gains[0], weights, is_turned=True)
            turn_back(weights, working)
        sums = data.row_weights @ notes
        loss = sums[LOSS] - data.row_weights @ np.log(notes[:, SHARE])
        bends = kept["masses"] @ np.minimum(notes[:, CURVATURE] + self._tails.masses, 0.25)
        return Swept(
            float(loss), float(sums[GAP]), _UNSEEN * stale * n_groups / n_moves, float(bends), 0.0
        )

    def is_lagging(self, excess: float) -> bool:
        """Told the gap after each sweep: whether dense sweeps would likely close it for less."""
        low = min(excess, self._lows[-1][1]) if self._lows else excess
        enough = self._n_moves - _LAG_PASSES * len(self._queue)
        earlier = [before for n_moves, before in self._lows if n_moves <= enough]
        self._lows.append((self._n_moves, low))
        return bool(earlier) and not low < earlier[-1] / _LAG_FALL

    def densified(self, curvature: float) -> RowState:
        """The same duals, written out."""
        data = self._working
        dense = RowState(
            self.data, self.frame, data.rows.matrix.dtype.type, is_sparse=False, is_smooth=True
        )
        dense.adopt(self.data, curvature)
        for rows in self._tails.blocks(data.block_rows):
            block = self._tails.duals(data, self._store["notes"], rows)
            block[np.arange(len(rows)), data.labels[rows]] = -block.sum(axis=1)
            dense._store["duals"][rows] = block
        return dense

    def _allocate(self, dtype: type) -> None:
        self._tails: Tails = Tails(self._working, dtype)

    def _new_crew(self) -> Crew:
        return Crew(self._working, self.data.n_threads, self._tails.n_live)

    def _move(
        self, data: Dataset, group: Group, aim: Floats, orders: Orders, weights: Floats
    ) -> float:
        """Move the anchor towards ``aim``, and let the turned ``weights`` follow.

        Returns about the gap that the group's tails had. The move is damped by their load, for
        which the rows that have a class in their tail are taken to be spread like all rows.
        """
        n_classes, dtype, old_slope = data.n_classes, weights.dtype, group.slope
        by_feature, by_class = orders.gains[0], orders.gains[1][:n_classes]
        spreads = (self._energies * by_feature / data.total_weight).astype(dtype)
        step = np.outer(spreads / _REACH, (group.masses * by_class).astype(dtype))
        step += 1 / _REACH
        np.divide(aim[:, :n_classes] - group.anchor[:, :n_classes], step, out=step)
        group.anchor[:, :n_classes] += step
        change = self._tails.set(data, self._store["notes"], group, orders.gains).moves
        change += group.slope
        change -= old_slope
        used = data.rows.n_used_features
        stale = abs(float(np.einsum("jk,kj->", change[:, :used], step[:used]))) / (2 * _REACH**2)
        change[:, :used] *= by_feature[:used]
        change *= by_class[:, None]
        weights -= change
        return stale
