"""What the bounds need to know of a loss: Examples 1 to 6 of Lei et al., or the user's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from manyclass._bounds.ball import Ball, longest_class
from manyclass._bounds.sample import Sample
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._losses import LOSSES, SPARSE_HINGE
from manyclass._losses.base import Loss as Implementation
from manyclass._losses.base import Reach
from manyclass._losses.scalar import BASES, Base
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._losses.summed_step import FAR_BELOW
from manyclass._numerics.lp import conjugate_exponent
from manyclass._numerics.simd import padded_copy

# The losses for which docs/theory/derivations.md proves that the label's score can be split off.
_SPLITTING = ("logistic", "crammer_singer", "lee_lin_wahba", "scatter", "top_k")


@dataclass(frozen=True, kw_only=True)
class LossConstants:
    """The constants of a non-negative loss. Use it for a loss of your own.

    Give at least one Lipschitz constant; the others follow from it, if loosely. They are taken on
    trust. For a change d of one row's scores, the loss changes by at most:

    Parameters
    ----------
    l2 : float, optional
        That, times the Euclidean length of d.
    pair : (float, float), optional
        The first times that length, plus the second times the change in the label's score.
    l_inf : float, optional
        That, times the largest entry of d.
    supremum : float, optional
        The greatest loss of any row and any weights. A bound on a risk needs it.
    divisor : float, optional
        The least loss of a row that is an error. A bound on the error needs it.
    splits : bool
        Whether the loss is a 1-Lipschitz function of A(scores) - pair[1] * the label's score, for
        an A that is pair[0]-Lipschitz.
    margin_slope : float, optional
        If the loss is a function of the margin alone, that function's Lipschitz constant.
    function : callable, optional
        From scores (rows x classes) and class numbers to each row's loss. A table needs it.
    """

    l2: float = math.inf
    pair: tuple[float, float] = (math.inf, math.inf)
    l_inf: float = math.inf
    supremum: float = math.inf
    divisor: float | None = None
    splits: bool = False
    margin_slope: float | None = None
    function: Callable[[Any, Any], Any] | None = None

    def __post_init__(self) -> None:
        if np.shape(self.pair) != (2,):
            raise InputError(f"pair must be two numbers, not {self.pair!r}.")
        sizes = {"l2": self.l2, "l_inf": self.l_inf, "supremum": self.supremum}
        for name, size in (sizes | {"pair[0]": self.pair[0], "pair[1]": self.pair[1]}).items():
            checks.number(name, size, may_be_infinite=True)
        if min(self.l2, sum(self.pair), self.l_inf) == math.inf:
            raise InputError("Give a finite Lipschitz constant: l2, pair or l_inf.")
        if self.divisor is not None:
            checks.positive("divisor", self.divisor)
        if self.margin_slope is not None:
            checks.number("margin_slope", self.margin_slope)

    def constants(self, sample: Sample, ball: Ball) -> "LossConstants":
        """These constants, with the missing ones filled in."""
        has_pair, root = sum(self.pair) < math.inf, math.sqrt(sample.n_classes)
        l2 = self.l2 if self.l2 < math.inf else min(sum(self.pair), self.l_inf)
        pair = self.pair if has_pair else (l2, 0.0)
        l_inf = self.l_inf if self.l_inf < math.inf else min(root * l2, root * pair[0] + pair[1])
        return replace(self, l2=l2, pair=pair, l_inf=l_inf, splits=self.splits and has_pair)

    def _error_divisor(self, n_classes: int, top_k: int = 1) -> float | None:
        """A top-k error is also an error, so one divisor serves for every k."""
        return self.divisor

    def values(self, scores: Any, labels: Any) -> Floats:
        """Each row's loss."""
        if self.function is None:
            raise InputError("This needs the loss itself. Give LossConstants a function.")
        values = checks.floats("The loss", self.function(scores, labels))
        if values.shape != (len(scores),) or not ((values >= 0) & (values <= self.supremum)).all():
            raise InputError("function must give one loss a row, between 0 and the supremum.")
        return values

    def __str__(self) -> str:
        return "custom"


@dataclass(frozen=True)
class Loss:
    """One of the six losses of Lei et al. (Examples 1 to 6), or the sparse hinge loss.

    ``name``, ``base`` and ``k`` are as in :class:`manyclass.LinearClassifier`. One more base is
    ``"ramp"``, which falls from 1 at margin 0 to 0 at ``margin``.
    """

    name: str = "logistic"
    base: str = "hinge"
    k: int = 5
    margin: float = 1.0

    def __post_init__(self) -> None:
        checks.one_of("loss", self.name, [*LOSSES, SPARSE_HINGE])
        checks.one_of("base", self.base, [*BASES, "ramp"])
        object.__setattr__(self, "k", checks.whole("k", self.k))
        # The losses switch a label's own term off with a huge margin, beyond the widest ramp.
        if checks.positive("margin", self.margin) > -FAR_BELOW:
            raise InputError(f"margin must be at most {-FAR_BELOW:g}. Scale the scores down.")

    def constants(self, sample: Sample, ball: Ball) -> LossConstants:
        """Its tightest constants, which are below the printed ones.

        The supremum is over all rows up to ``sample.row_limit``. The squared hinge is Lipschitz
        only on the scores that the ball gives the sample, which is all that a gap depends on.
        """
        loss, c = implementation(self, sample.n_classes), sample.n_classes
        slopes = loss.lipschitz(c, _reach(ball, sample.longest_row))
        if slopes.l2 == math.inf:
            raise InputError("The squared hinge needs the frobenius_ratio of a custom norm.")
        with np.errstate(over="ignore"):
            supremum = loss.supremum(c, _reach(ball, sample.row_limit))
        return LossConstants(
            l2=slopes.l2,
            pair=slopes.pair,
            l_inf=slopes.l_inf,
            supremum=supremum,
            divisor=self._error_divisor(c),
            splits=self.name in _SPLITTING,
            margin_slope=slopes.pair[1] if self.name == "crammer_singer" else None,
        )

    def _error_divisor(self, n_classes: int, top_k: int = 1) -> float | None:
        """The least loss of a row on which ``top_k`` rivals score as high as the label, or higher.

        The error is at most the risk divided by it. It is None if such a row can have no loss.
        """
        at_zero = float(_base(self).value(0.0))
        match self.name:
            case "logistic":
                return math.log(top_k + 1)
            case "sparse_hinge":
                return SparseHinge().least_on_error
            case "weston_watkins":
                return top_k * at_zero
            case "lee_lin_wahba" if self.base == "hinge":
                return top_k * n_classes / (top_k + 1)
            case "scatter":
                return at_zero if top_k >= n_classes - 1 else None
            case "top_k":
                return min(1.0, top_k / self.k) if top_k >= self.k - 1 else None
            case "crammer_singer" | "lee_lin_wahba":
                return at_zero
        return None

    def values(self, scores: Any, labels: Any) -> Floats:
        """Each row's loss, from scores (rows x classes) and class numbers counted from 0."""
        scores, labels = checks.scores_and_labels(scores, labels)
        n_classes = scores.shape[1]
        block = padded_copy(scores, np.float64)
        return implementation(self, n_classes).values(block, labels, n_classes)

    def __str__(self) -> str:
        if self.name == "crammer_singer" and self.base == "ramp":
            return "ramp"
        return self.name + {"logistic": "", SPARSE_HINGE: "", "top_k": f" (k = {self.k})"}.get(
            self.name, f" ({self.base})"
        )


class AnyLoss(Protocol):
    """A :class:`Loss`, a :class:`LossConstants`, or a loss for several labels a row."""

    def constants(self, sample: Sample, ball: Ball) -> LossConstants: ...

    def values(self, scores: Any, labels: Any) -> Floats: ...

    def _error_divisor(self, n_classes: int, top_k: int = 1) -> float | None: ...


def implementation(loss: Loss, n_classes: int) -> Implementation | SparseHinge:
    if loss.name == SPARSE_HINGE:
        return SparseHinge()
    if loss.name == "top_k" and loss.k >= n_classes:
        raise InputError(f"k must be below the number of classes, {n_classes}, not {loss.k}.")
    return LOSSES[loss.name](_base(loss), loss.k)


def sums_to_zero(loss: AnyLoss) -> bool:
    if not isinstance(loss, Loss) or loss.name == SPARSE_HINGE:
        return False
    return LOSSES[loss.name](_base(loss), loss.k).sums_to_zero


def _base(loss: Loss) -> Base:
    if loss.base != "ramp":
        return BASES[loss.base]
    width = loss.margin
    return replace(  # It is not convex, so only its value and slope mean anything.
        BASES["hinge"],
        ceiling=1 / width,
        value=lambda s: 1 + np.clip(s, -width, 0) / width,
        slope=lambda s: ((s > -width) & (s <= 0)) / width,
    )


def _reach(ball: Ball, row_length: float) -> Reach:
    size = longest_class(ball)
    s = conjugate_exponent(ball.p) if ball.norm == "block" else 2.0
    return Reach(size * row_length if size and row_length else 0.0, s)
