"""Which form of the duals a problem gets."""

from manyclass._data.dataset import Dataset
from manyclass._losses.logistic import Logistic
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.active_set import ActiveSetDuals
from manyclass._solvers.dual.basis import is_worth_rotating
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.dense import DenseDuals, can_afford_dense
from manyclass._solvers.dual.snapshots import SnapshotDuals
from manyclass._solvers.dual.state import DualState


def form_for(problem: Problem, config: DualConfig) -> type[DualState]:
    """A hinge loses nothing by active sets. For a softmax, dense duals are the surest."""
    data, (n_features, n_classes) = problem.data, problem.data.weights_shape
    if problem.loss.sums_to_zero:  # Every update then moves every class.
        return DenseDuals
    can_rotate = isinstance(data, Dataset) and is_worth_rotating(problem, config, wants_dense=True)
    is_affordable = can_afford_dense(data, config)
    if not problem.loss.has_probabilities:
        has_many = n_classes >= (config.rotated_sparse_from if can_rotate else config.sparse_from)
        return DenseDuals if is_affordable and not has_many else ActiveSetDuals
    totals = data.class_totals
    if (
        can_rotate
        and isinstance(problem.loss, Logistic)
        and n_classes >= config.snapshots_from
        and data.layout.n_rows >= config.rows_per_snapshot_feature * n_features
        and (totals.max() <= config.most_imbalance * totals.mean() or not is_affordable)
    ):
        return SnapshotDuals
    return DenseDuals if is_affordable else ActiveSetDuals
