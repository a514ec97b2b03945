"""Rows that equal other rows: whether they are copies, and whether they lower a bound.

No test can tell a copy from a row that recurs by chance, so a certificate always records that rows
were equal. A warning takes more: they must matter, and must not be of a kind that recurs.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.tensors import untensored

_MANY_COPIES = 0.2
_LEAST_ROWS_TO_WARN = 100
_NEARLY_ALL = 0.9  # Then too few other rows are left to compare with.
_LEAST_DISTINCT = 10  # Fewer rows do not show which values are common.
_FALSE_ALARM = 0.01
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 500, 200
_RECURRING = 7.0  # In nats: a row is expected again in a sample that is 1,000 times as large.
_UNIQUE_VALUE = 4.0  # In nats, beyond those of a value that two rows share.
_MOSTLY = 0.65  # Of the pairs of a repeated row and another. For copies it is a half.
_REMEDY = (
    "If they are copies, as after oversampling, the certificate is too low: remove them, or name "
    "a group for each row. If independent rows can be equal, it stands."
)


class DuplicateRowsWarning(UserWarning):
    """So many rows repeat one another that they may not be independent draws."""


def warn_of_copies(fingerprints: Array) -> bool:
    """Returns whether it warned."""
    copies = len(fingerprints) - len(np.unique(fingerprints))
    if are_many := len(fingerprints) >= _LEAST_ROWS_TO_WARN and copies > _MANY_COPIES * len(
        fingerprints
    ):
        message = f"{copies:,} of {len(fingerprints):,} rows are duplicates of others. {_REMEDY}"
        warnings.warn(message, DuplicateRowsWarning, stacklevel=3)
    return are_many


def are_repeated(fingerprints: Array) -> Array:
    _, places, counts = np.unique(fingerprints, return_inverse=True, return_counts=True)
    return counts[places] > 1


def repeats_assumption(is_repeated: Array, rows: str) -> tuple[str, ...]:
    if not (count := int(is_repeated.sum())):
        return ()
    return (f"Equal rows ({count:,} of the {rows}) are equal by chance, and are not copies.",)


def flattering_repeats(
    fingerprints: Array, is_repeated: Array, is_error: Array | None
) -> str | None:
    """In words, how the repeated rows lower a bound, if they do."""
    repeated, n_rows = int(is_repeated.sum()), len(fingerprints)
    finding = f"{repeated:,} of {n_rows:,} rows are duplicates of rows here or in the training data"
    if repeated >= _NEARLY_ALL * n_rows and len(np.unique(fingerprints)) >= _LEAST_DISTINCT:
        return f"{finding}. {_REMEDY}"
    if is_error is None or not repeated or _chance_of_so_few(is_error, is_repeated) > _FALSE_ALARM:
        return None
    own, others = (is_error[part].mean() for part in (is_repeated, ~is_repeated))
    rates = f"the error on them is {own:.1%} against {others:.1%} on the others"
    return f"{finding}, and {rates}. {_REMEDY}"


def look_copied(
    fingerprints: Array,
    is_repeated: Array,
    n_compared: int,
    rows_at: Callable[[Integers], tuple[Integers, list[Any]]],
) -> bool:
    """Whether the repeated rows are of no kind that recurs among ``n_compared`` independent ones.

    ``rows_at`` gives those of some rows that are at hand: their numbers, and each of their forms.
    """
    distinct = np.sort(np.unique(fingerprints, return_index=True)[1])
    parts = (distinct[is_repeated[distinct] == kind][:_SAMPLE_ROWS] for kind in (True, False))
    numbers, forms = rows_at(np.sort(np.concatenate(list(parts))))
    if not (is_repeated := is_repeated[numbers]).any():
        return False
    return not any(_may_recur(rows, is_repeated, n_compared) for rows in forms)


def _chance_of_so_few(is_error: Array, is_repeated: Array) -> float:
    """Fisher's exact test, of so few errors among the repeated rows."""

    def log_ways(n: Any, k: Any) -> Any:
        return -np.log1p(n) - special.betaln(n - k + 1, k + 1)

    n_rows, errors, repeated = len(is_error), int(is_error.sum()), int(is_repeated.sum())
    few = np.arange(max(0, errors + repeated - n_rows), is_error[is_repeated].sum() + 1)
    ways = log_ways(errors, few) + log_ways(n_rows - errors, repeated - few)
    return float(np.exp(ways - log_ways(n_rows, repeated)).sum())


def _may_recur(rows: Any, is_repeated: Array, n_compared: int) -> bool:
    """Chance repeats rows that hold little information, that have commoner values than the others,
    or that lie where rows are crowded. Copying is blind to all three."""
    owners, values, n_rows = _values(rows)
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    holds = sparse.csr_matrix((np.ones(len(places)), (owners, places)), (n_rows, len(counts)))
    # Minus each row's log probability, if its values were drawn independently.
    surprises = holds @ (np.log(n_rows / counts) + _UNIQUE_VALUE * (counts == 1))
    if np.median(surprises[is_repeated]) < math.log(n_compared) + _RECURRING:
        return True
    shared = (holds @ holds.T).toarray()
    sizes = shared.diagonal().copy()
    np.fill_diagonal(shared, 0)
    likenesses = (shared / (sizes[:, None] + sizes - shared).clip(min=1)).max(axis=1)
    return _are_higher(-surprises, is_repeated) or _are_higher(likenesses, is_repeated)


def _are_higher(measures: Floats, is_repeated: Array) -> bool:
    order = np.sign(np.round(measures[is_repeated][:, None] - measures[~is_repeated], 6))
    return bool(order.size and (1 + order.mean()) / 2 > _MOSTLY)


def _values(rows: Any) -> tuple[Integers, Array, int]:
    """Each value's row, a name for it, and the number of rows."""
    if not sparse.issparse(rows := untensored(rows)):
        is_array = hasattr(rows, "shape")
        rows = np.asarray(rows) if is_array else _cells(rows)
        rows = rows.reshape(len(rows), -1)
        if rows.dtype.kind not in "biuf":
            words = [
                (number, f"{column} {word}")
                for number, row in enumerate(rows[:, :_SAMPLE_COLUMNS].tolist())
                for column, cell in enumerate(row)
                for word in set(str(cell).split()[:_SAMPLE_COLUMNS] or [""])
            ]
            return (
                np.array([w[0] for w in words]),
                np.array([w[1] for w in words], object),
                len(rows),
            )
        if 2 * np.count_nonzero(rows) > rows.size:
            cells = rows[:, :: -(-rows.shape[1] // _SAMPLE_COLUMNS)]
            names = [np.unique(column, return_inverse=True)[1] for column in cells.T]
            values = np.column_stack(names) + len(rows) * np.arange(len(names))
            return np.repeat(np.arange(len(rows)), len(names)), values.ravel(), len(rows)
    owners, columns = rows.nonzero()  # The weight of a term varies with the rest of its row.
    return owners, columns, rows.shape[0]


def _cells(rows: Any) -> Array:
    try:
        return np.array(rows, np.float64)
    except (TypeError, ValueError):
        return np.fromiter(map(str, rows), object)
