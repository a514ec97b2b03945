"""A rough search for the rivals of dense rows, among the neighbours of each row's first label.

A class's neighbours are the classes that score highest on the mean of its rows.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge, row_loss
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item, lane_sum, lanes, load, padded_copy, padded_zeros, put
from manyclass._solvers.working_set.chunks import map_chunks, starts_of
from manyclass._solvers.working_set.data import LabelSetData, indicator
from manyclass._solvers.working_set.heap import heapify, keep_best, sift_down
from manyclass._solvers.working_set.mining import held_by
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._solvers.working_set.transpose import AnyWeights, SparseWeights

_NEIGHBOURS = 192
_LEAST_SAVING = 2
_CHUNK = 128  # Classes.


def is_worth_it(data: LabelSetData) -> bool:
    """Whether it costs much less than every row's every score, and every row has a label."""
    is_used = data.row_weights > 0
    share = data.n_classes / max(is_used.sum(), 1) + 2 * _NEIGHBOURS / data.n_classes
    return bool(_LEAST_SAVING * share < 1 and (data.first_labels[is_used] < data.n_classes).all())


def rivals_among_neighbours(
    data: LabelSetData, loss: SparseHinge, weights: AnyWeights, limits: Integers, nearness: float
) -> Matrix:
    """Like the rivals of :meth:`SparseProblem.point_and_rivals`, though some may be labels."""
    if not isinstance(rows := data.rows, SplitRows):
        return _search(data, loss, weights.by_feature, limits, nearness)
    # The rows are in the order of their first labels. A task takes whole chunks of those.
    firsts = data.first_labels // _CHUNK
    assert (firsts[1:] >= firsts[:-1]).all()
    edges = np.unique([*np.searchsorted(firsts, firsts[rows.edges[:-1]]), rows.n_rows])
    executor, held = rows.executor, held_by(rows, weights)
    found = executor.results(
        executor.submit(
            _search_block,
            *(rows.gathered(which, at=k), rows.bias, data.part(which), loss, held),
            *(limits[which], nearness),
            at=k,
        )
        for k, which in enumerate(map(np.arange, edges[:-1], edges[1:]))
    )
    return sparse.vstack(list(found), "csr")


def _search_block(
    matrix: Matrix,
    bias: float,
    data: LabelSetData,
    loss: SparseHinge,
    weights: SparseWeights,
    limits: Integers,
    nearness: float,
) -> Matrix:
    data = replace(data, rows=Rows(matrix, intercept=bool(bias)), n_threads=weights.n_threads)
    return _search(data, loss, weights.by_feature, limits, nearness)


def _search(
    data: LabelSetData, loss: SparseHinge, weights: Matrix, limits: Integers, nearness: float
) -> Matrix:
    by_class, rows = padded_copy(weights.T.toarray(), np.float32), data.rows.packed
    used = np.flatnonzero(data.row_weights)
    members = used[np.argsort(data.first_labels[used], kind="stable")]
    starts = starts_of(np.bincount(data.first_labels[used], minlength=data.n_classes))
    places, counts = starts_of(limits), np.zeros(len(limits), np.int64)
    settings = (float(loss.threshold), float(loss.competition), nearness * loss.threshold)
    found = np.full(places[-1], -1, np.int32)

    def search(first: int, work: tuple[Floats, Floats, Integers, Integers]) -> None:
        own = starts[first : first + _CHUNK + 1]
        if own[0] == own[-1]:
            return
        sums = padded_zeros(len(own) - 1, by_class.shape[1], np.float32)
        _add_rows(rows, members, own, sums)
        given = (rows, members, own, first, sums @ by_class.T, by_class, data.label_weights)
        _search_classes(*given, settings, places, *work, counts, found)

    def new_work() -> tuple[Floats, Floats, Integers, Integers]:
        row = padded_zeros(1, by_class.shape[1], np.float32)[0]
        neighbours, classes = np.empty((2, _NEIGHBOURS + 1), np.int32)
        return row, np.empty(_NEIGHBOURS + 1), neighbours, classes

    map_chunks(
        search, range(0, data.n_classes, _CHUNK), [new_work() for _ in range(data.n_threads)]
    )
    return indicator(counts, found[found >= 0], data.n_classes)


@helper
def _add_row(rows: Packed, row: int, out: Floats) -> None:
    start, width = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
    for j in range(width):
        put(out, j, item(out, j) + item(rows.values, start + j))
    out[width] += rows.bias


@kernel
def _add_rows(rows: Packed, members: Integers, starts: Integers, sums: Floats) -> None:
    for place in range(len(sums)):
        for row in members[starts[place] : starts[place + 1]]:
            _add_row(rows, row, sums[place])


@kernel
def _search_classes(
    rows: Packed,
    members: Integers,
    starts: Integers,
    first_class: int,
    class_scores: Floats,
    by_class: Floats,
    label_weights: Floats,
    settings: tuple[float, float, float],
    places: Integers,
    values: Floats,
    scores: Floats,
    neighbours: Integers,
    classes: Integers,
    counts: Integers,
    found: Integers,
) -> None:
    """``class_scores`` are every class's scores on the sum of each of these classes' rows."""
    threshold, competition, near = settings
    size, width = len(neighbours) - 1, by_class.shape[1]
    for place in range(len(class_scores)):
        line = class_scores[place]
        line[first_class + place], neighbours[size] = -np.inf, first_class + place
        for number in range(size):
            scores[number], neighbours[number] = line[number], number
        heapify(scores, neighbours, size)
        for number in range(size, len(line)):
            if item(line, number) > item(scores, 0):
                sift_down(scores, neighbours, size, 0, np.float64(line[number]), number)

        for row in members[starts[place] : starts[place + 1]]:
            for j in range(width):
                put(values, j, 0.0)
            _add_row(rows, row, values)
            count, limit = 0, places[row + 1] - places[row]
            for number in neighbours:
                total = load(values, 0) * load(by_class, number * width)
                for j in range(lanes(values), width, lanes(values)):
                    total += load(values, j) * load(by_class, number * width + j)
                score = lane_sum(total)
                put(scores, count, score)
                put(classes, count, number)
                count += (score > near) & (number != neighbours[size])
            own = scores[count:], neighbours[size:], label_weights  # The label was scored last.
            floor = (
                near + row_loss(own[0], own[1], own[2], scores[:count], threshold, competition)[1]
            )
            n_near, count = count, 0
            for j in range(n_near):
                scores[count], classes[count] = scores[j], classes[j]
                count += scores[j] > floor
            if count > limit > 0:
                keep_best(scores, classes, count, limit)
            counts[row] = min(count, limit)
            for j in range(counts[row]):
                found[places[row] + j] = classes[j]
