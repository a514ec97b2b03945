"""The forms in which the dual solver can keep its duals, and which one a problem gets."""

import math
from enum import Enum, auto

from manyclass._data.dataset import Dataset
from manyclass._losses.logistic import Logistic
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.basis import is_worth_rotating

SPARSE_FROM = 2000  # Classes. With fewer, the duals are active ones only if memory is short.
ROTATED_FROM = 256  # The same for a hinge on rows that can be put on their principal axes.
SNAPSHOTS_FROM = 512
LEAST_ACTIVE_BYTES = 1024  # For each row: some 40 entries, in the old state and the new.
MOST_DENSE_BYTES = 2e9
_ROWS_PER_SNAPSHOT_FEATURE = 32  # With fewer, the snapshots would outweigh dense duals.
_EVEN = 3.0  # The largest class over the mean one. Beyond it, snapshots often need many epochs.


class Form(Enum):
    DENSE = auto()
    ACTIVE_SET = auto()  # See :mod:`active_set`.
    SNAPSHOT = auto()  # See :mod:`snapshots`.


def can_be_sparse(problem: Problem) -> bool:
    """Under a sum-to-zero constraint, every step moves every class."""
    return not problem.loss.sums_to_zero


def room_per_row(problem: Problem) -> float:
    """The bytes that the duals may take, where that decides their form."""
    is_wide = 4 * problem.data.n_classes > LEAST_ACTIVE_BYTES
    return problem.data.room_per_row if is_wide and can_be_sparse(problem) else math.inf


def can_afford_dense(problem: Problem) -> bool:
    row_bytes = 4 * problem.data.n_classes
    is_modest = row_bytes * problem.data.layout.n_rows <= MOST_DENSE_BYTES
    has_few = problem.data.n_classes < SPARSE_FROM
    return row_bytes <= room_per_row(problem) and (has_few or is_modest)


def form_for(problem: Problem, *, may_snapshot: bool = True) -> Form:
    """A hinge loses nothing by active classes. For a softmax, dense duals are the surest."""
    data, (n_features, n_classes) = problem.data, problem.data.weights_shape
    if not can_be_sparse(problem):
        return Form.DENSE
    can_rotate = isinstance(data, Dataset) and is_worth_rotating(problem, wants_dense=True)
    is_affordable = can_afford_dense(problem)
    if not problem.loss.has_probabilities:
        has_many = n_classes >= (ROTATED_FROM if can_rotate else SPARSE_FROM)
        return Form.DENSE if is_affordable and not has_many else Form.ACTIVE_SET
    if (
        may_snapshot
        and can_rotate
        and isinstance(problem.loss, Logistic)
        and n_classes >= SNAPSHOTS_FROM
        and data.layout.n_rows >= _ROWS_PER_SNAPSHOT_FEATURE * n_features
        and (data.class_totals.max() <= _EVEN * data.class_totals.mean() or not is_affordable)
    ):
        return Form.SNAPSHOT
    return Form.DENSE if is_affordable else Form.ACTIVE_SET


def is_rotated(problem: Problem, form: Form) -> bool:
    """Active classes are far quicker to reach from dense rows."""
    return is_worth_rotating(problem, wants_dense=form is not Form.DENSE)
