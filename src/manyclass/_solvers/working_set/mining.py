"""Each row's loss and best wrong classes, without scoring every class.

Upper bounds leave a row few candidates. Those of many rows are then scored in float64, class by
class, so that a class's weights are spread out once. No row's result depends on another row's.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge, row_loss
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item, lane_sum, load_as, prefetch, put, splat
from manyclass._numerics.threads import even_spans
from manyclass._solvers.working_set import postings
from manyclass._solvers.working_set.chunks import map_chunks, starts_of
from manyclass._solvers.working_set.data import LabelLists, LabelSetData, indicator
from manyclass._solvers.working_set.heap import keep_best
from manyclass._solvers.working_set.postings import Postings, padded_classes
from manyclass._solvers.working_set.screen import Candidates, keep_above, new_workspace, screen_rows
from manyclass._solvers.working_set.split_rows import Held, SplitRows
from manyclass._solvers.working_set.transpose import (
    AnyWeights,
    ClassLists,
    HeldWeights,
    SparseWeights,
)

_FEWEST_ROWS = 512  # For a thread.
_LEAST_ROOM, _MOST_ROOM = 2**16, 2**22  # For the candidates that a thread scores at once.
_PRODUCT_CELLS, _PRODUCT_ROWS = 2**22, 512  # Of dense rows' scores in one matrix product.
_TRUST = 0.5  # The share of a guessed shift by which a row's floor is raised.
_ROUGH_SURPLUS = 2  # A rough search scores so many candidates for each that it may list.
_PRICES = (15.0, 60.0, 250.0, 1000.0)
# In the time of one posting: scoring a candidate, each entry of its row, and a cell of the table.
_CANDIDATE_COST, _ENTRY_COST, _CELL_COST = 16, 0.7, 1 / 8
_LANES = 8
_AHEAD = 8


class Wanted(NamedTuple):
    """A class is listed if it scores more than ``nearness`` times what it may score for free."""

    limits: Integers  # How many classes each row may list.
    nearness: float
    shifts: Floats  # Guesses. Good ones save time, and none changes a loss.

    def part(self, which: slice | Integers) -> "Wanted":
        return Wanted(self.limits[which], self.nearness, self.shifts[which])


class _Plan(NamedTuple):
    postings: Postings
    price: float
    floors: Floats
    most: Integers


@dataclass(frozen=True)
class _Search:
    """What is the same for all rows. Each process that uses it builds the index for itself."""

    weights: SparseWeights
    loss: SparseHinge
    is_rough: bool
    sample: LabelSetData
    of_sample: Wanted
    typical_values: Floats | None  # Of sparse rows.

    def __reduce__(self) -> Any:
        return _Search, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def near(self) -> float:
        return min(self.of_sample.nearness, 1.0) * self.loss.threshold

    def plan(self, index: Postings, price: float, wanted: Wanted) -> _Plan:
        most = (_ROUGH_SURPLUS * wanted.limits if self.is_rough else np.zeros(0)).astype(np.int64)
        if self.sample.rows.is_dense:  # A second search would cost far more than a low floor does.
            return _Plan(index, price, np.full(len(wanted.limits), self.near), most)
        raised = _TRUST * np.nan_to_num(wanted.shifts, posinf=0).clip(0)
        # Loose bounds bring in most of the near classes without a lower floor.
        return _Plan(index, price, raised + (self.loss.threshold if price else self.near), most)

    @cached_property
    def layout(self) -> tuple[Postings, float]:
        """The index and price that do the least work on the sample. No clock has a say."""
        weights, n_threads, data = self.weights.by_feature, self.weights.n_threads, self.sample
        if self.typical_values is None:
            return postings.with_table(weights, np.arange(weights.shape[0]), n_threads), 0.0
        which, common = np.arange(data.rows.n_rows), postings.common_features(weights)
        costs = np.diff(weights.indptr).astype(float)
        costs[common] = _CELL_COST * data.n_classes
        columns, n_sampled = data.rows.matrix.indices, max(len(which), 1)
        each = _CANDIDATE_COST + _ENTRY_COST * len(columns) / n_sampled
        least = costs[columns].sum() / n_sampled + costs[-1]
        best = None
        if least > _PRICES[-1]:
            index = postings.by_impact(weights, self.typical_values, n_threads)
            least += each * np.minimum(self.of_sample.limits, data.n_classes).mean() / 2
            found = _room_for(data, len(which), _LEAST_ROOM)
            for price in _PRICES:
                plan = self.plan(index, price, self.of_sample)
                n_done, n_read = _screen(data, plan._replace(most=plan.most[:0]), which, found)
                cost = (n_read + each * found.starts[n_done] / (1 + self.is_rough)) / n_done
                if cost < least:
                    best, least = (index, price), cost
        return best or (postings.with_table(weights, common, n_threads), 0.0)


def mine(
    data: LabelSetData, loss: SparseHinge, weights: AnyWeights, wanted: Wanted, *, is_rough: bool
) -> tuple[Floats, Matrix]:
    """The rows' losses, and an indicator of their rivals. A rough search's may be too small."""
    rows, (which, sample) = data.rows, data.sample
    typical = None if rows.is_dense else data.typical_values
    given = loss, is_rough, sample, wanted.part(which)
    if not isinstance(rows, SplitRows):
        assert isinstance(weights, SparseWeights)
        return _mine(data, _Search(weights, *given, typical), wanted)
    executor, held = rows.executor, held_by(rows, weights)
    search = executor.cached(executor.submit(_Search, held, *given, rows.sent("typical", typical)))
    found = rows.each_block(
        _mine_block,
        lambda span: (search, data.labels[span], data.row_weights[span], wanted.part(span)),
    )
    losses, rivals = zip(*found, strict=True)
    return np.concatenate(losses), sparse.vstack(rivals, "csr")


def held_by(rows: SplitRows, weights: AnyWeights) -> Held:
    return weights.held if isinstance(weights, HeldWeights) else rows.sent("weights", weights)


def _mine_block(
    rows: Rows, search: _Search, labels: Matrix, row_weights: Floats, wanted: Wanted
) -> tuple[Floats, Matrix]:
    data = replace(search.sample, rows=rows, labels=labels, row_weights=row_weights)
    return _mine(replace(data, n_threads=search.weights.n_threads), search, wanted)


def _mine(data: LabelSetData, given: _Search, wanted: Wanted) -> tuple[Floats, Matrix]:
    n_rows, used = data.rows.n_rows, np.flatnonzero(data.row_weights)
    weights, loss, near, is_rough = given.weights, given.loss, given.near, given.is_rough
    plan = given.plan(*given.layout, wanted)
    losses, shifts, counts = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows, np.int64)
    caps = wanted.shifts if is_rough else np.full(n_rows, np.inf)
    places = starts_of(wanted.limits)
    rivals = np.empty(places[-1], np.int32)
    settings = (float(loss.threshold), float(loss.competition), float(near))
    results = (caps, losses, shifts, places, counts, rivals)
    room = min(max(len(weights.by_class.values) // 2, _LEAST_ROOM), _MOST_ROOM)

    def search(which: Integers, _: int) -> None:
        found = _room_for(data, len(which), room)
        cursors = np.empty(data.n_classes + 1, np.int64)
        spread = np.zeros(data.rows.n_features, np.float32)
        pairs = np.empty((len(found.classes), 2), np.int32)
        while len(which):
            done = which[: _screen(data, plan, which, found)[0]]
            _score(data.rows.packed, weights.by_class, done, found, cursors, pairs, spread)
            _settle(data.label_lists, data.label_weights, settings, done, found, *results)
            which = which[len(done) :]

    def search_all(which: Integers) -> None:
        # More parts than threads even out the work, but each part spreads the weights out again.
        n_parts = min(3 * data.n_threads - 2, -(-len(which) // _FEWEST_ROWS))
        parts = [which[span] for span in even_spans(len(which), n_parts)] if n_parts else []
        map_chunks(search, parts, range(data.n_threads))

    search_all(used)
    if not is_rough:
        # A loss is right if no class under the floor can cost anything. If one can, the true shift
        # is no less than the one found, so a second search is the last.
        unsure = used[~(plan.floors[used] <= loss.threshold + shifts[used])]
        plan.floors[unsure] = near + np.nan_to_num(shifts[unsure], posinf=0)
        search_all(unsure)
    _close_up(places, counts, rivals)
    return losses, indicator(counts, rivals[: counts.sum()].copy(), data.n_classes)


def _room_for(data: LabelSetData, n_rows: int, room: int) -> Candidates:
    """Beyond ``room``, one more row has space for its labels and for every class."""
    size = min(room, n_rows * data.n_classes) + 2 * padded_classes(data.n_classes) + 1
    return Candidates(np.zeros(n_rows + 1, np.int64), np.empty(size, np.int32), np.empty(size))


def _screen(data: LabelSetData, plan: _Plan, which: Integers, out: Candidates) -> tuple[int, int]:
    """Fill ``out`` from the first of these rows. Return how many, and the postings read."""
    rows, table = data.rows, plan.postings.table
    work, products = new_workspace(data.n_classes, data.longest_row), np.empty((0, 0), np.float32)
    step = len(which)
    if rows.is_dense:
        step = min(max(_PRODUCT_CELLS // table.shape[1], 16), _PRODUCT_ROWS, step)
        products = np.empty((step, table.shape[1]), np.float32)
    n_done = n_read = 0
    while n_done < len(which):
        batch = which[n_done : n_done + step]
        if rows.is_dense:
            with np.errstate(all="ignore"):  # The allowance for rounding is then infinite.
                np.matmul(rows.take(batch, np.float32), table, out=products[: len(batch)])
        count, read = screen_rows(
            *(plan.postings, rows.packed, data.label_lists, batch, products),
            *(plan.floors, plan.most, plan.price, work, out._replace(starts=out.starts[n_done:])),
        )
        n_done, n_read = n_done + count, n_read + read
        if count < len(batch):
            break
    return n_done, n_read


@kernel
def _score(
    rows: Packed,
    weights: ClassLists,
    which: Integers,
    found: Candidates,
    cursors: Integers,
    pairs: Integers,
    spread: Floats,
) -> None:
    """Give every candidate its exact score. ``spread`` is zero before and after."""
    n_pairs = found.starts[len(which)]
    for number in range(len(cursors)):
        put(cursors, number, 0)
    for number in found.classes[:n_pairs]:
        put(cursors, number + 1, item(cursors, number + 1) + 1)
    for number in range(1, len(cursors)):
        cursors[number] += cursors[number - 1]
    for i, row in enumerate(which):
        for place in range(found.starts[i], found.starts[i + 1]):
            at = item(cursors, item(found.classes, place))
            put(cursors, item(found.classes, place), at + 1)
            put(pairs, 2 * at, row)
            put(pairs, 2 * at + 1, place)
    first = 0
    for number in range(len(cursors) - 1):
        if first == cursors[number]:
            continue
        begin, end = weights.begins[number], weights.begins[number] + weights.counts[number]
        for p in range(begin, end):
            put(spread, item(weights.features, p), item(weights.values, p))
        for at in range(first, cursors[number]):
            ahead = item(rows.starts, item(pairs, 2 * min(at + _AHEAD, n_pairs - 1)))
            for line in (0, 16):
                prefetch(rows.columns, ahead + line)
                prefetch(rows.values, ahead + line)
            score = _dot(rows, item(pairs, 2 * at), spread, found.scores)
            put(found.scores, item(pairs, 2 * at + 1), score)
        for p in range(begin, end):
            put(spread, item(weights.features, p), 0.0)
        first = cursors[number]


@helper
def _dot(rows: Packed, row: int, weights: Floats, like: Floats) -> float:
    start, stop = item(rows.starts, row), item(rows.starts, row + 1)
    if rows.is_dense:
        return dense_dot(rows, start, weights, stop - start, like)
    even, odd = rows.bias * item(weights, len(weights) - 1), 0.0
    for t in range(start, stop):
        weight = item(weights, item(rows.columns, t))
        even, odd = odd, even + np.float64(item(rows.values, t)) * weight
    return even + odd


@helper
def dense_dot(rows: Packed, start: int, weights: Floats, width: int, like: Floats) -> float:
    """The score of the row at ``start``, in the type of ``like``. The intercept is at ``width``."""
    total, rest = splat(like, 0.0), rows.bias * item(weights, width)
    for t in range(0, width - width % _LANES, _LANES):
        total += load_as(like, rows.values, start + t) * load_as(like, weights, t)
    for t in range(width - width % _LANES, width):
        rest += np.float64(item(rows.values, start + t)) * item(weights, t)
    return float(lane_sum(total) + rest)


@kernel
def _settle(
    labels: LabelLists,
    label_weights: Floats,
    settings: tuple[float, float, float],
    which: Integers,
    found: Candidates,
    caps: Floats,
    losses: Floats,
    shifts: Floats,
    places: Integers,
    counts: Integers,
    rivals: Integers,
) -> None:
    """Rivals are listed as if no shift were above its cap: early weights overstate the shifts."""
    threshold, competition, near = settings
    for i, row in enumerate(which):
        own = labels.classes[labels.starts[row] : labels.starts[row + 1]]
        first, last = found.starts[i] + len(own), found.starts[i + 1]
        scores, classes = found.scores[first:last], found.classes[first:last]
        count = keep_above(scores, classes, len(scores), near)
        own_scores, limit = found.scores[found.starts[i] : first], places[row + 1] - places[row]
        losses[row], shifts[row] = row_loss(
            own_scores, own, label_weights, scores[:count], threshold, competition
        )
        count = keep_above(scores, classes, count, near + min(shifts[row], caps[row]))
        if count > limit > 0:
            keep_best(scores, classes, count, limit)
        counts[row] = min(count, limit)
        for j in range(counts[row]):
            put(rivals, places[row] + j, item(classes, j))


@kernel
def _close_up(places: Integers, counts: Integers, rivals: Integers) -> None:
    at = 0
    for row, count in enumerate(counts):
        for j in range(count):
            put(rivals, at + j, item(rivals, places[row] + j))
        at += count
