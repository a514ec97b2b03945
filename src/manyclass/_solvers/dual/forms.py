"""The forms in which the dual solver can keep its duals, and which one a problem gets."""

import math
from enum import Enum, auto

from manyclass._data.dataset import Dataset
from manyclass._losses.logistic import Logistic
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.frame import is_worth_rotating

SPARSE_FROM = 2000  # Classes. With fewer, the duals are live ones only if memory is short.
SPARSE_ROTATED_FROM = 256  # The same, for rows that can be put on their principal axes.
LEAST_LIVE_BYTES = 1024  # For each row: some 40 entries, in the old state and the new.
_ROWS_PER_ANCHORED_FEATURE = 32  # With fewer, the anchors would outweigh dense duals.


class Form(Enum):
    DENSE = auto()
    LIVE = auto()  # See :mod:`live`.
    ANCHORED = auto()  # See :mod:`anchored`.


def can_be_sparse(problem: Problem) -> bool:
    """Under a sum-to-zero constraint, every step moves every class."""
    return not problem.loss.sums_to_zero


def room_per_row(problem: Problem) -> float:
    """The bytes that the duals may take, where that decides their form."""
    is_wide = 4 * problem.data.n_classes > LEAST_LIVE_BYTES
    return problem.data.room_per_row if is_wide and can_be_sparse(problem) else math.inf


def form_for(problem: Problem) -> Form:
    data, (n_features, n_classes) = problem.data, problem.data.weights_shape
    is_in_memory = isinstance(data, Dataset)
    if (
        is_in_memory
        and n_classes >= SPARSE_ROTATED_FROM
        and is_worth_rotating(problem, wants_dense=True)
    ):
        is_tall = data.layout.n_rows >= _ROWS_PER_ANCHORED_FEATURE * n_features
        if isinstance(problem.loss, Logistic) and is_tall:
            return Form.ANCHORED
        if can_be_sparse(problem) and not problem.loss.has_probabilities:
            return Form.LIVE
    # A sampled softmax is slow at large C, so dense duals stay unless they dwarf the weights.
    is_light = (
        problem.loss.has_probabilities
        and data.layout.n_rows <= _ROWS_PER_ANCHORED_FEATURE * n_features
    )
    has_many = n_classes >= SPARSE_FROM and not is_light
    if can_be_sparse(problem) and (has_many or 4 * n_classes > room_per_row(problem)):
        return Form.LIVE
    return Form.DENSE


def is_rotated(problem: Problem, form: Form) -> bool:
    """Live classes are far quicker to reach from dense rows."""
    return is_worth_rotating(problem, wants_dense=form is not Form.DENSE)
