"""What a loss offers. It sees scores and labels, never the features.

Blocks of scores are float64 and padded to whole SIMD vectors; columns from ``n_classes`` on are
ignored on input and zero on output. A row's *duals* are a point in the domain of the conjugate
loss, such as a gradient.
"""

from typing import Any, Protocol, runtime_checkable

from numba import from_dtype, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import address_of, call_at


class Loss(Protocol):
    """A convex, non-negative function of one row's scores and its label."""

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        """Each row's loss. ``scores`` is overwritten with its gradient."""

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        """Each row's b with loss(t) >= b + duals . t for all t: minus the conjugate.

        ``duals`` is first moved into the conjugate's domain, in place, so that rounding in a
        solver can never make the inequality false.
        """

    def shrink_gains(self, duals: Floats, labels: Integers) -> Floats:
        """Each row's m >= 0 with offset(s * duals) >= s * offset(duals) - m s ln s, 0 < s <= 1.

        Zero is always right. A larger m gives better bounds far from the optimum.
        """


@runtime_checkable
class Smooth(Protocol):
    """A loss with second derivatives."""

    def curvatures(self, gradients: Floats) -> Floats:
        """The diagonal of each row's Hessian, from its gradient."""


@runtime_checkable
class HasRowStep(Protocol):
    """A loss whose dual can be raised one row at a time."""

    @property
    def row_step(self) -> Any:
        """The kernel ``(scores, duals, row, label, n_classes, stiffness)``.

        It moves ``duals[row]`` from a towards the maximiser over g of
        offset(g) + g . scores - stiffness / 2 * |g - a|^2, and leaves a - g in ``scores``.
        It returns estimates of the row's loss, of its share of the gap before the step, and of
        its curvature.
        """


def row_step_address(loss: HasRowStep, dtype: DTypeLike) -> int:
    """What a kernel needs for :func:`call_row_step` on arrays of ``dtype``."""
    return address_of(loss.row_step, _row_step_signature(from_dtype(dtype)))


@intrinsic  # type: ignore[untyped-decorator]
def call_row_step(
    _: Any, address: Any, scores: Any, duals: Any, row: Any, label: Any, count: Any, stiffness: Any
) -> Any:
    """Call a loss's row step from a kernel."""
    step = _row_step_signature(duals.dtype)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return call_at(context, builder, arguments[0], step, arguments[1:])

    return step.return_type(types.intp, *step.args), generate


def _row_step_signature(real: Any) -> Any:
    matrix, index = real[:, ::1], types.int64
    return types.UniTuple(types.float64, 3)(matrix, matrix, index, index, index, types.float64)
