"""The working set: the pairs of a row and a class that have a dual variable."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import item, put
from manyclass._numerics.threads import map_parts
from manyclass._solvers.working_set.chunks import even_shares, starts_of


class Pairs(NamedTuple):
    """Class by class, as in CSR. Within a class, the rows ascend."""

    starts: Integers
    rows: Integers
    duals: Floats
    is_label: Array


def no_pairs(n_classes: int) -> Pairs:
    return _room_for(0, n_classes)


def as_matrix(pairs: Pairs, n_rows: int) -> Matrix:
    """The duals, as classes x rows."""
    shape = (len(pairs.starts) - 1, n_rows)
    return sparse.csr_matrix((pairs.duals, pairs.rows, pairs.starts), shape=shape)


def row_totals(pairs: Pairs, n_rows: int) -> tuple[Floats, Integers]:
    """The sum of each row's duals, and how many of them are not zero."""
    sums, counts = np.zeros(n_rows), np.zeros(n_rows, np.int32)
    _add_by_row(pairs, sums, counts)
    return sums, counts


def extrapolate(pairs: Pairs, earlier: Floats | None, momentum: float) -> Floats:
    """Move the duals on, away from ``earlier`` and at most to zero. Return them as they were."""
    if earlier is None:
        return pairs.duals.copy()
    _extrapolate(pairs.duals, earlier, momentum)
    return earlier


def renewed(
    pairs: Pairs, added: Matrix, row_weights: Floats, *, are_labels: bool, n_threads: int = 1
) -> Pairs:
    """Without the rivals whose dual is zero, and with the pairs of the indicator ``added``.

    Rows of weight zero are left out.
    """
    by_class = added.tocsc()
    starts, rows = by_class.indptr.astype(np.int64), by_class.indices.astype(np.int32, copy=False)
    is_used = row_weights > 0

    def merge(span: slice) -> Pairs:
        ends = slice(span.start, span.stop + 1)
        old, new = pairs._replace(starts=pairs.starts[ends]), starts[ends]
        own = slice(old.starts[0], old.starts[-1])
        n_kept = int(np.count_nonzero(pairs.is_label[own] | (pairs.duals[own] != 0)))
        out = _room_for(n_kept + new[-1] - new[0] + 1, len(new) - 1)
        count = _merge(old, new, rows, are_labels, is_used, out)
        return Pairs(out.starts, out.rows[:count], out.duals[:count], out.is_label[:count])

    parts = map_parts(merge, even_shares(pairs.starts + starts, n_threads))
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([np.diff(part.starts) for part in parts])
    columns = list(zip(*parts, strict=True))[1:]
    return Pairs(starts_of(lengths), *map_parts(np.concatenate, columns))


def _room_for(n_pairs: int, n_classes: int) -> Pairs:
    return Pairs(
        np.zeros(n_classes + 1, np.int64),
        np.empty(n_pairs, np.int32),
        np.empty(n_pairs),
        np.empty(n_pairs, np.bool_),
    )


@kernel
def _extrapolate(duals: Floats, earlier: Floats, momentum: float) -> None:
    for pair, dual in enumerate(duals):
        moved = dual + momentum * (dual - item(earlier, pair))
        put(duals, pair, moved if moved * dual > 0 else 0.0)
        put(earlier, pair, dual)


@kernel
def _add_by_row(pairs: Pairs, sums: Floats, counts: Integers) -> None:
    for pair, row in enumerate(pairs.rows):
        put(sums, row, item(sums, row) + item(pairs.duals, pair))
        put(counts, row, item(counts, row) + (item(pairs.duals, pair) != 0))


@kernel
def _merge(
    old: Pairs, starts: Integers, rows: Integers, are_labels: bool, is_used: Array, out: Pairs
) -> int:
    """Return the number of pairs. ``out`` needs room for one more."""
    count, beyond = 0, len(is_used)
    for number in range(len(starts) - 1):
        left, right = old.starts[number], starts[number]
        while left < old.starts[number + 1] or right < starts[number + 1]:
            old_row = old.rows[left] if left < old.starts[number + 1] else beyond
            new_row = rows[right] if right < starts[number + 1] else beyond
            row = min(old_row, new_row)
            dual = old.duals[left] if old_row == row else 0.0
            is_label = old.is_label[left] if old_row == row else are_labels
            out.rows[count], out.duals[count], out.is_label[count] = row, dual, is_label
            count += is_used[row] & (is_label | (dual != 0) | (new_row == row))
            left += old_row == row
            right += new_row == row
        out.starts[number + 1] = count
    return count
