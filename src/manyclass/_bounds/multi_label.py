"""Losses for several labels a row. docs/theory/multi-label-bounds.md derives their constants."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import special

from manyclass._bounds.ball import Ball, frobenius_ratio
from manyclass._bounds.losses import LossConstants
from manyclass._bounds.sample import Sample
from manyclass._core import checks
from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._losses import SPARSE_HINGE
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._prediction.targets import Targets

_WITH_BASE = ("one_vs_rest", "subset", "ranking")
_BASES: dict[str, Callable[[Any], Floats]] = {
    "hinge": lambda margins: np.maximum(1 - margins, 0),
    "squared_hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
    "logistic": lambda margins: np.logaddexp(0, -margins),
}


@dataclass(frozen=True)
class MultiLabelLoss:
    """A loss for rows with any number of labels. It goes wherever a :class:`Loss` does.

    An error is then a row that has labels, none of which scores above every wrong one.

    Parameters
    ----------
    name : str
        "logistic" and "sparse_hinge" are the sums that :class:`manyclass.MultiLabelClassifier`
        fits. "one_vs_rest" and "subset" are the mean and the largest of ``base`` over the labels,
        "ranking" is its mean over pairs of a true and a wrong one, and "softmax" is the mean log
        loss of the true ones.
    base : {"hinge", "squared_hinge", "logistic"}
        The scalar function inside "one_vs_rest", "subset" and "ranking".
    max_labels : int, optional
        The most labels that any row can ever have. It lowers the sparse hinge's constants.
    """

    name: str = "logistic"
    base: str = "hinge"
    _: KW_ONLY
    max_labels: int | None = None

    def __post_init__(self) -> None:
        checks.one_of("loss", self.name, ["logistic", SPARSE_HINGE, *_WITH_BASE, "softmax"])
        checks.one_of("base", self.base, _BASES)
        if self.max_labels is not None:
            checks.whole("max_labels", self.max_labels)

    def constants(self, sample: Sample, ball: Ball) -> LossConstants:
        """As :meth:`Loss.constants`. No one label's score can be split off."""

        def reach(row_length: float) -> float:
            size = ball.radius and row_length and ball.radius * row_length
            return size and size * frobenius_ratio(ball, sample)

        c, furthest = sample.n_classes, reach(sample.row_limit)
        l2, l_inf = self._slopes(c, reach(sample.longest_row))
        if l2 == math.inf:
            raise InputError("A squared hinge needs the frobenius_ratio of a custom norm.")
        steepest = self._slopes(c, furthest)[0]
        at_zero = {"logistic": c * math.log(2), "softmax": math.log(c)}.get(
            self.name, self._at_zero
        )
        is_sparse = self.name == SPARSE_HINGE
        return LossConstants(
            l2=l2,
            pair=(l2, 0.0),
            l_inf=l_inf,
            supremum=steepest * steepest / 2 if is_sparse else at_zero + steepest * furthest,
            divisor=self._error_divisor(c),
        )

    def values(self, scores: Any, labels: Any) -> Floats:
        """Each row's loss, from scores and an indicator, or lists of class numbers."""
        scores = checks.floats("scores", scores)
        if scores.ndim != 2 or scores.shape[1] < 2 or not np.isfinite(scores).all():
            raise InputError("scores must be finite, with a column for each of two or more labels.")
        is_own = isinstance(labels, Targets)
        truth = labels if is_own else Targets.of(labels, np.arange(scores.shape[1]), "labels")
        if len(truth) != len(scores) or truth.n_unseen is not None:
            raise InputError(f"Give the labels of {len(scores):,} rows, among the scores' columns.")
        if truth.sizes.max(initial=0) > (self.max_labels or math.inf):
            raise InputError(f"A row has more labels than max_labels, which is {self.max_labels}.")
        return self._values(scores, truth.indicator().toarray())

    def __str__(self) -> str:
        return f"multi-label {self.name}" + f" ({self.base})" * (self.name in _WITH_BASE)

    @property
    def _at_zero(self) -> float:
        return float(_BASES[self.base](0.0))

    def _slopes(self, c: int, reach: float) -> tuple[float, float]:
        """In the Euclidean and the largest norm, on scores of length ``reach`` at most."""
        root, is_squared = math.sqrt(c), self.base == "squared_hinge"
        match self.name:
            case "logistic":
                return root, c
            case "sparse_hinge":
                most = min(self.max_labels or c, c)
                return math.sqrt(most) + reach, most + root * reach
            case "one_vs_rest":
                slope = 2 * (1 + reach / root) if is_squared else 1
                return slope / root, slope
            case "subset":
                slope = 2 * (1 + reach) if is_squared else 1
                return slope, slope
            case "ranking":
                slope = 2 * (1 + math.sqrt(2) * reach) if is_squared else 1
                return slope * math.sqrt(c / (c - 1)), 2 * slope
        return math.sqrt(2), 2

    def _error_divisor(self, n_classes: int, top_k: int = 1) -> float:
        """A top-k error is also an error, so one divisor serves for every k."""
        return {
            "logistic": 2 * math.log(2),
            SPARSE_HINGE: SparseHinge().least_on_error,
            "one_vs_rest": 2 * self._at_zero / n_classes,
            "subset": self._at_zero,
            "ranking": self._at_zero / (n_classes - 1),
            "softmax": math.log(2),
        }[self.name]

    def _values(self, scores: Floats, is_true: Array) -> Floats:
        base, margins = _BASES[self.base], np.where(is_true, scores, -scores)
        match self.name:
            case "logistic":
                return _BASES["logistic"](margins).sum(axis=1)
            case "sparse_hinge":
                excess = np.where(is_true, 1, -SparseHinge().threshold) - margins
                return (np.maximum(excess, 0) ** 2).sum(axis=1) / 2
            case "one_vs_rest":
                return base(margins).mean(axis=1)
            case "subset":
                return base(margins).max(axis=1)
            case "ranking":
                pairs = (
                    row[own, None] - row[~own] for row, own in zip(scores, is_true, strict=True)
                )
                return np.array([base(each).mean() if each.size else 0.0 for each in pairs])
        logs = special.log_softmax(scores, axis=1)
        return -(logs * is_true).sum(axis=1) / np.maximum(is_true.sum(axis=1), 1)


def tag_margins(scores: Floats, truth: Targets, top_k: int) -> Floats:
    """The best true score less the ``top_k``-th best wrong one. A row that cannot err gets more
    than the spread of its scores."""
    is_true = truth.indicator().toarray()
    rivals = np.partition(np.where(is_true, -np.inf, scores), -top_k, axis=1)[:, -top_k]
    best = scores.max(axis=1, where=is_true, initial=-np.inf)
    can_err = np.isfinite(best) & np.isfinite(rivals)
    return np.subtract(best, rivals, out=np.ptp(scores, axis=1) + 1, where=can_err)
