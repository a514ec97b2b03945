"""What the dual solver asks of its weights.

The duals define V = -X'(duals). The solver adds rho / 2 * |W - centre|^2 to the objective, which
makes rows easy to update. After each epoch it takes the regulariser's proximal point as the
weights, and moves the centre past them. In between, the regulariser's force is held, as in ADMM.
"""

from typing import NamedTuple, Protocol

from manyclass._core.arrays import Floats
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.schedule import Metric, MomentumSchedule


class StepReport(NamedTuple):
    penalty: float  # The regulariser's value.
    mismatch: float  # Its share of the duality gap.
    stride: float  # The value of the proximal term.


class PrimalState(Protocol):
    has_feature_rhos: bool  # If not, a metric must give all features one proximal weight.
    working: Floats  # Padded. An epoch reads its scores from these, and changes them.

    @property
    def weights(self) -> Floats:
        """The last proximal point."""

    @property
    def shift(self) -> Floats:
        """The multiplier of the sum-to-zero constraint, by feature."""

    @property
    def low_ridge(self) -> float:
        """The regulariser's curvature at the weights, in its flatter directions."""

    @property
    def step_sizes(self) -> tuple[Floats, Floats]:
        """The response of the working weights to V: by feature, and by class (padded)."""

    def reset(self, weights: Floats, gradient: Floats, rhos: Floats, ridges: Floats) -> None:
        """Centre on ``weights``, for duals whose minorant has this gradient (which is -V)."""

    def synchronise(self, gradient: Floats, first: int = 0) -> None:
        """Replace the implied V, which gathers rounding errors, from class ``first`` on."""

    def widen(self) -> None:
        """Go on in float64."""

    def step(self, problem: Problem, metric: Metric, schedule: MomentumSchedule) -> StepReport:
        """Take the proximal step, and adopt the metric for the next epoch."""
