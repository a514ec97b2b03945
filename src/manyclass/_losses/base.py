"""What a loss offers. It sees scores and labels, never the features.

Blocks of scores are float64 and padded to whole SIMD vectors; columns from ``n_classes`` on are
ignored on input and zero on output. A row's *duals* are a point in the domain of the conjugate
loss, such as a gradient.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numba import from_dtype, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import address_of, call_at


@dataclass(frozen=True)
class Reach:
    """The scores that a ball of weights can give: those of l_p norm at most ``radius``.

    ``radius`` is the ball's radius times the longest row. The exponent is the block norm's p, or 2
    for a Schatten norm, and is held as its conjugate s.
    """

    radius: float
    s: float = 2.0

    @property
    def difference(self) -> float:
        """The most by which two scores can differ."""
        return self.along(1, 1)

    def along(self, label_size: float, n_ones: int, one: float = 1.0) -> float:
        """The largest <v, t> for a v with ``n_ones`` entries ``one``, and one of ``label_size``."""
        top = max(label_size, one)
        total = (label_size / top) ** self.s + n_ones * (one / top) ** self.s
        return self.radius * top * total ** (1 / self.s)


@dataclass(frozen=True)
class Lipschitz:
    """For a change d of the scores, the loss changes by at most each of these."""

    l2: float  # Times |d|_2.
    pair: tuple[float, float]  # The first times |d|_2, plus the second times |d_y|.
    l_inf: float  # Times the largest |d_j|.

    def times(self, factor: float) -> "Lipschitz":
        first, second = (size and size * factor for size in self.pair)  # 0 * inf stays 0.
        return Lipschitz(self.l2 * factor, (first, second), self.l_inf * factor)


class RowStep(NamedTuple):
    """A kernel ``(scores, duals, row, label, n_classes, q_ii, option)``, and its option.

    It moves ``duals[row]`` from a to, or towards, the maximiser over g of
    offset(g) + g . scores - q_ii / 2 * |g - a|^2, and leaves a - g in ``scores[0]``;
    ``scores[1]`` is its workspace. If the weights sum to zero, scores and a - g are centred.
    ``scores`` is (2, c) and ``duals`` (rows, c), for c padded classes. ``q_ii`` is the row's
    diagonal entry in the Hessian of the dual's quadratic term.

    It returns estimates of the row's loss, of its share of the gap before the step, of its
    curvature, and of its slack: how far its scores must move before its duals will.
    """

    kernel: Any
    option: int = 0
    fewest_competitors: int = 1  # That it needs in a row.


class Loss(Protocol):
    """A convex, non-negative function of one row's scores and its label."""

    @property
    def is_smooth(self) -> bool:
        """Whether it is differentiable. If so, it is also :class:`Curved`."""

    @property
    def has_probabilities(self) -> bool:
        """Whether the softmax of its scores estimates the classes' probabilities."""

    @property
    def sums_to_zero(self) -> bool:
        """Whether it comes with the constraint that the classes' weights sum to zero."""

    @property
    def row_step(self) -> RowStep: ...

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        """Each row's loss. ``scores`` is overwritten with a subgradient."""

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        """Each row's b with loss(t) >= b + duals . t for all t: minus the conjugate.

        ``duals`` is first moved into the conjugate's domain, in place, so that rounding in a
        solver can never make the inequality false.
        """

    def masses(self, duals: Floats, labels: Integers) -> Floats:
        """The l_1 norm of each row's duals, which sets the allowance for rounding."""

    def shrink_gains(self, duals: Floats, labels: Integers) -> Floats:
        """Each row's m >= 0 with offset(s * duals) >= s * offset(duals) - m s ln s, 0 < s <= 1.

        Zero is always right. A larger m gives better bounds far from the optimum.
        """

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        """Constants that hold within ``reach``; only the squared hinge's depend on it."""

    def supremum(self, n_classes: int, reach: Reach) -> float:
        """Within ``reach``, the loss lies between zero and this."""


@runtime_checkable
class Curved(Protocol):
    def curvatures(self, gradients: Floats, labels: Integers) -> Floats:
        """The diagonal of each row's Hessian, from its gradient (without padding)."""


def row_step_address(loss: Loss, dtype: DTypeLike) -> tuple[int, int]:
    """What a kernel needs for :func:`call_row_step` on arrays of ``dtype``."""
    kernel, option, _ = loss.row_step
    return address_of(kernel, _row_step_signature(from_dtype(dtype))), option


@intrinsic  # type: ignore[untyped-decorator]
def call_row_step(
    _: Any, step: Any, scores: Any, duals: Any, row: Any, label: Any, count: Any, q_ii: Any
) -> Any:
    """Call a loss's row step from a kernel."""
    callee = _row_step_signature(duals.dtype)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address, option = (builder.extract_value(arguments[0], place) for place in (0, 1))
        return call_at(context, builder, address, callee, [*arguments[1:], option])

    return callee.return_type(step, *callee.args[:-1]), generate


@cache
def _row_step_signature(real: Any) -> Any:
    matrix, whole, number = real[:, ::1], types.int64, types.float64
    return types.UniTuple(number, 4)(matrix, matrix, whole, whole, whole, number, whole)
