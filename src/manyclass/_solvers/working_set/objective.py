"""The objective and its duality gap, in float64, from the data, the weights and the duals alone.

Let v be the row weights, s the scales (the intercept's differs by class), and C_ik = C v_i, times
the label weight u_k if k is a label of row i. Then:

    P(W) = 1/2 sum_fk (W_fk / s_f)^2 + C sum_i v_i loss_i
    D(a) = sum_labels a_ik + B sum_rivals a_ik - 1/2 |diag(s) X'a|^2
           - sum_ik a_ik^2 / (2 C_ik) - rho sum_i min(sum_k a_ik, 0)^2 / (2 C v_i)

D(a) <= P(W) for every W, and every a that is >= 0 on labels and <= 0 elsewhere. Like
:class:`manyclass._objective.problem.Problem`, this class gives both divided by C.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import item, prefetch, put
from manyclass._numerics.threads import map_parts
from manyclass._objective.gap import ROUNDING, relative_gap
from manyclass._objective.problem import Point
from manyclass._solvers.working_set.chunks import even_shares, map_chunks, spans_by_size, starts_of
from manyclass._solvers.working_set.data import LabelLists, LabelSetData
from manyclass._solvers.working_set.mining import Wanted, held_by, mine
from manyclass._solvers.working_set.priors import Scales, balancing_weights, default_scales
from manyclass._solvers.working_set.shares import divided
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._solvers.working_set.transpose import (
    AnyWeights,
    ClassLists,
    SparseWeights,
    from_matrix,
)

_PAIRS_PER_CHUNK = 2**15


@dataclass(frozen=True)
class SparseProblem:
    """Weights are CSR, features x classes, the intercept last. Duals are CSR, classes x rows."""

    data: LabelSetData
    loss: SparseHinge
    C: float
    scales: Scales

    @cached_property
    def feature_squares(self) -> Floats:
        """The squared length of each scaled row, without its constant."""
        factors = np.append(self.scales.features**2, 0.0)
        return self.data.rows.row_squares(factors, self.data.n_threads)

    @cached_property
    def squared_norms(self) -> Floats:
        """Of the scaled rows, at the intercepts' largest scale; zero for rows of no weight."""
        squares = self.feature_squares + (self.data.rows.bias * self.scales.intercepts.max()) ** 2
        return np.where(self.data.row_weights > 0, squares, 0.0)

    def starting_weights(self, given: Matrix | None) -> Matrix:
        return sparse.csr_matrix(self.data.weights_shape if given is None else given, dtype="f4")

    def point(self, weights: Matrix) -> Point:
        n_rows = self.data.rows.n_rows
        nothing = Wanted(np.zeros(n_rows, np.int64), 1.0, np.zeros(n_rows))
        return self.point_and_rivals(from_matrix(weights, self.data.n_threads), nothing)[0]

    def point_and_rivals(self, weights: AnyWeights, wanted: Wanted) -> tuple[Point, Matrix]:
        """The objective, and an indicator of each row's best wrong classes.

        Weights that workers hold stay there: :func:`weights_of` fetches those of a point.
        """
        data, rows, scales = self.data, self.data.rows, self.scales
        losses, rivals = mine(data, self.loss, weights, wanted, is_rough=False)
        loss = float((data.row_weights * losses).sum())
        kept: Any = weights.by_feature if isinstance(weights, SparseWeights) else weights
        if isinstance(rows, SplitRows):
            given = held_by(rows, weights), rows.sent("scales", scales.features), scales.intercepts
            squares = rows.fetched(rows.executor.submit(_squared_lengths, *given))
        else:
            assert isinstance(weights, SparseWeights)
            squares = _squared_lengths(weights, *scales)
        value = loss + float(squares.sum()) / (2 * self.C)
        # No score's terms exceed the row's length times the longest class's, and a row's gradient
        # has an absolute sum of at most sqrt(2 * loss * classes * the largest label weight).
        spread = 2 * data.n_classes * data.label_weights.max(initial=1.0) * squares.max()
        leverage = float((data.row_weights * np.sqrt(spread * losses * self.squared_norms)).sum())
        return Point(kept, loss, value, ROUNDING * (value + leverage)), rivals

    def lower_bound(self, duals: Matrix) -> float:
        """A number that the optimum is not below. A dual of the wrong sign counts as zero."""
        data, n_rows = self.data, self.data.rows.n_rows
        if duals.format != "csr" or duals.shape != (data.n_classes, n_rows):
            raise ValueError("The duals must be CSR, classes x rows.")
        if not duals.has_canonical_format:
            raise ValueError("The duals must have sorted and distinct indices.")
        starts, members = duals.indptr.astype(np.int64), duals.indices.astype(np.int32, copy=False)
        values, terms = duals.data.astype(np.float64), np.zeros((data.n_classes, 3))
        given = data.label_lists, data.row_weights, data.label_weights, starts, members, values
        map_parts(
            lambda span: _dual_terms(*given, span.start, terms[span]),
            even_shares(starts, data.n_threads),
        )
        on_labels, on_rivals, squares = (column.sum() for column in terms.T)
        slope_squares = self._slope_squares(starts, members, values).sum()
        row_sums, is_used = np.zeros(n_rows), data.row_weights > 0
        np.add.at(row_sums, members, values)
        excess = (np.minimum(row_sums[is_used], 0) ** 2 / data.row_weights[is_used]).sum()
        leverage = (np.abs(values) * np.sqrt(self.squared_norms)[members]).sum()
        slope_norm = np.sqrt(slope_squares) + ROUNDING * leverage
        linear = on_labels + self.loss.threshold * on_rivals - ROUNDING * (on_labels - on_rivals)
        quadratic = (slope_norm**2 + (squares + self.loss.competition * excess) / self.C) / 2
        quadratic *= 1 + ROUNDING
        if not (linear > 0 and 0 < quadratic < np.inf):
            return 0.0
        # Any multiple of the duals is as feasible, and this one is the best.
        return float(linear / (4 * quadratic) * (linear / self.C))

    def _slope_squares(self, starts: Integers, members: Integers, duals: Floats) -> Floats:
        """Each class's squares of diag(s) X'a."""
        rows, (features, intercepts) = self.data.rows, self.scales
        if not isinstance(rows, SplitRows):
            return _slopes(rows, starts, members, duals, features, intercepts, self.data.n_threads)
        squares, held = np.zeros(len(intercepts)), rows.sent("scales", features)
        for classes, found in divided(rows, starts, members).each_share(
            _slopes, lambda own, at: (duals[at], held, intercepts[own], rows.executor.n_threads)
        ):
            squares[classes] = found
        return squares

    def gap(self, upper: float, lower: float) -> float:
        """Without a label on any row, the optimum is zero, and zero weights reach it."""
        return 0.0 if upper == 0 else relative_gap(upper, lower, 0.0)

    def posed(self, value: float) -> float:
        return self.C * value


def weights_of(point: Point) -> Matrix:
    return getattr(point.weights, "by_feature", point.weights)


def default_problem(
    data: LabelSetData, C: float = 1.0, is_multi_label: bool = False
) -> SparseProblem:
    """The loss, scales and label weights that suit these rows; the last multiply those of ``data``.

    With label sets, classes do not compete and are not balanced: a score is to say how likely its
    own label is, whatever the others' are.
    """
    if is_multi_label or (np.diff(data.labels.indptr)[data.row_weights > 0] != 1).any():
        return SparseProblem(data, SparseHinge(competition=0.0), C, default_scales(data))
    balanced = data.label_weights * balancing_weights(data.labels, data.row_weights)
    return SparseProblem(
        replace(data, label_weights=balanced), SparseHinge(), C, default_scales(data)
    )


def _squared_lengths(weights: SparseWeights, features: Floats, intercepts: Floats) -> Floats:
    squares, scales = np.zeros(len(intercepts)), Scales(features, intercepts)
    map_parts(
        lambda span: _class_squares(weights.by_class, scales, span.start, squares[span]),
        even_shares(starts_of(weights.by_class.counts), weights.n_threads),
    )
    return squares


def _slopes(
    rows: Rows,
    starts: Integers,
    members: Integers,
    duals: Floats,
    features: Floats,
    intercepts: Floats,
    n_threads: int,
) -> Floats:
    squares, spans = np.zeros(len(intercepts)), spans_by_size(starts, _PAIRS_PER_CHUNK)
    given = rows.packed, Scales(features, intercepts), starts, members, duals
    map_chunks(
        lambda span, slope: _add_slopes(*given, span.start, slope, squares[span]),
        spans,
        [np.zeros(rows.n_features) for _ in spans[:n_threads]],
    )
    return squares


@kernel
def _class_squares(weights: ClassLists, scales: Scales, first_class: int, out: Floats) -> None:
    for place in range(len(out)):
        number, total = first_class + place, 0.0
        for p in range(weights.begins[number], weights.begins[number] + weights.counts[number]):
            feature = item(weights.features, p)
            is_intercept = feature == len(scales.features)
            scale = scales.intercepts[number] if is_intercept else item(scales.features, feature)
            total += (item(weights.values, p) / scale) ** 2
        out[place] = total


@kernel
def _dual_terms(
    labels: LabelLists,
    row_weights: Floats,
    label_weights: Floats,
    starts: Integers,
    members: Integers,
    duals: Floats,
    first_class: int,
    terms: Floats,
) -> None:
    """Zero the infeasible duals. Sum each class's a on labels, a on rivals, and C a^2 / C_ik."""
    for place in range(len(terms)):
        number = first_class + place
        for pair in range(starts[number], starts[number + 1]):
            if pair + 8 < len(members):
                prefetch(labels.starts, members[pair + 8])
            row, dual, is_label = members[pair], duals[pair], False
            if dual == 0:
                continue
            for t in range(labels.starts[row], labels.starts[row + 1]):
                is_label |= labels.classes[t] == number
            weight = row_weights[row] * (label_weights[number] if is_label else 1.0)
            if weight == 0 or not (dual > 0 if is_label else dual < 0):
                duals[pair] = 0
                continue
            terms[place, 0 if is_label else 1] += dual
            terms[place, 2] += dual * dual / weight


@kernel
def _add_slopes(
    rows: Packed,
    scales: Scales,
    starts: Integers,
    members: Integers,
    duals: Floats,
    first_class: int,
    slope: Floats,
    out: Floats,
) -> None:
    for place in range(len(out)):
        number, constant = first_class + place, 0.0
        for pair in range(starts[number], starts[number + 1]):
            if pair + 8 < len(members):
                prefetch(rows.starts, members[pair + 8])
                prefetch(rows.values, rows.starts[members[pair + 4]])
                prefetch(rows.columns, rows.starts[members[pair + 4]])
            row, dual = members[pair], duals[pair]
            if dual == 0:
                continue
            constant += dual * rows.bias
            start = rows.starts[row]
            for t in range(start, rows.starts[row + 1]):
                feature = t - start if rows.is_dense else item(rows.columns, t)
                put(slope, feature, item(slope, feature) + dual * item(rows.values, t))
        squares = (constant * scales.intercepts[number]) ** 2
        for pair in range(starts[number], starts[number + 1]):
            if duals[pair] == 0:
                continue
            start = rows.starts[members[pair]]
            for t in range(start, rows.starts[members[pair] + 1]):
                feature = t - start if rows.is_dense else item(rows.columns, t)
                squares += (item(slope, feature) * item(scales.features, feature)) ** 2
                put(slope, feature, 0.0)
            if rows.is_dense:
                break
        out[place] = squares
