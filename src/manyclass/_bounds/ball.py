"""The set of weights that a bound holds for."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._bounds.sample import Sample
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._norms import NORMS
from manyclass._norms.base import Norm

FAMILIES = ("block", "schatten")  # The norms that the closed forms are proven for.
NEEDS_RATIO = (
    "it needs the norm's frobenius_ratio, the greatest Frobenius norm in its unit ball. "
    "Give that, or measure the weights in a block norm."
)


@dataclass(frozen=True)
class Ball:
    """The weights W (features x classes) of norm at most ``radius``.

    Parameters
    ----------
    radius : float
        The greatest norm in the ball.
    p : float
        From 1 to ``inf``.
    norm : {"block", "schatten"} or object
        As in :class:`manyclass.LinearClassifier`. A norm of your own has the methods ``value(W)``
        and ``dual(G)`` and, for the AERC, ``oracle(G)``.
    frobenius_ratio : float, optional
        For a norm of your own, the greatest Frobenius norm in its unit ball. Closed forms need it;
        Theorem 2 by Monte Carlo does not.
    is_fitted : bool
        Whether the radius was measured on fitted weights, or chosen with the data. Bounds on a
        risk or an error then pay for that, by a union over a grid of radii.
    """

    radius: float
    p: float = 2
    norm: Any = "block"
    frobenius_ratio: float | None = None
    is_fitted: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", checks.number("radius", self.radius))
        object.__setattr__(self, "p", checks.number("p", self.p, 1, may_be_infinite=True))
        if isinstance(self.norm, str):
            checks.one_of("norm", self.norm, FAMILIES)
            if self.frobenius_ratio is not None:
                raise InputError("frobenius_ratio is for a norm of your own. Leave it out.")
        elif not all(callable(getattr(self.norm, name, None)) for name in ("value", "dual")):
            raise InputError("norm must be 'block', 'schatten', or have methods value and dual.")
        elif self.frobenius_ratio is not None:
            checks.positive("frobenius_ratio", self.frobenius_ratio)

    def oracle(self, slope: Any) -> Floats:
        """The W in the ball that minimises <slope, W>. Lei et al., Proposition 19, for a block."""
        matrix = checks.floats("slope", slope)
        if matrix.ndim != 2 or not matrix.size or not (top := abs(matrix).max()) < math.inf:
            raise InputError("slope must be a matrix of finite numbers: features x classes.")
        if not hasattr(norm := norm_of(self), "oracle"):
            raise InputError("This needs the method oracle(G) of the norm. Add it.")
        # Scaling by a power of 2 keeps the squares finite, and breaks no tie.
        return self.radius * norm.oracle(np.ldexp(matrix, -math.frexp(top)[1]))


def family(ball: Ball) -> str:
    return ball.norm if isinstance(ball.norm, str) else "custom"


def norm_of(ball: Ball) -> Norm:
    return NORMS[ball.norm](ball.p) if isinstance(ball.norm, str) else ball.norm


def norm_name(ball: Ball) -> str:
    if family(ball) == "custom":
        return "custom norm"
    return f"{'block' if ball.norm == 'block' else 'Schatten'} norm with p = {ball.p:g}"


def frobenius_ratio(ball: Ball, sample: Sample) -> float:
    """The greatest Frobenius norm in the unit ball; infinite if nobody has said."""
    if family(ball) == "custom":
        return ball.frobenius_ratio or math.inf
    size = sample.n_classes
    if ball.norm == "schatten":
        size = min(size, sample.n_features or size)
    return math.pow(size, 0.5 - 1 / max(ball.p, 2))


def longest_class(ball: Ball) -> float:
    """A length that no class's weights exceed."""
    if family(ball) == "custom" and ball.radius:
        return ball.radius * (ball.frobenius_ratio or math.inf)
    return ball.radius


def lacks_ratio(ball: Ball) -> bool:
    return family(ball) == "custom" and ball.frobenius_ratio is None


def wrong_ball(ball: Ball, sample: Sample, wanted: str | None = None) -> str | None:
    """Why a result that a paper states for one of the two named norms does not apply."""
    if family(ball) == "custom" or wanted not in (None, ball.norm):
        names = {None: "block and Schatten", "block": "block", "schatten": "Schatten"}
        return f"it is stated for {names[wanted]} norms only."
    if ball.norm == "schatten" and sample.is_kernel:
        return "with a Schatten norm, it is stated for linear models only."
    return None
