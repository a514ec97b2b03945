"""Held-out scores as a sum over blocks of features, and what each block adds to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from manyclass._core.arrays import Floats, Integers, dense
from manyclass._selection.trials import Sample, Trial

_MOST_CELLS = 2**25  # Of the wide blocks' scores.
_MOST_SHARE = 4.0
# A block gets no share if it wants less than this, and its gain is within two standard errors.
_DOUBTFUL_SHARE, _LEAST_RISE = 0.7, 2.0
_PRIOR = 1.0  # The precision with which a share is thought to be 1, before any row is seen.
_MOST_SPREAD = 3.0  # Of a row's scores, in median spreads, so that a few rows cannot rule.
_MOST_RESCORED = 2**26  # Blocks x rows x classes. Beyond it, importances are of the second order.


class _Fold(NamedTuple):
    """Every block is centred, so that leaving one out does not shift the classes' scores."""

    base: Floats
    columns: Floats  # Rows x the blocks of one feature,
    slopes: Floats  # and their weights for each class.
    wide: Floats  # The other blocks x rows x classes.
    labels: Integers
    row_weights: Floats

    def scores(self, shares: Floats) -> Floats:
        narrow, wide = np.split(shares.astype(np.float32), [len(self.slopes)])
        return self.base + (self.columns * narrow) @ self.slopes + np.tensordot(wide, self.wide, 1)

    def loss(self, scores: Floats) -> tuple[float, Floats]:
        """The summed log loss, and the probabilities."""
        scores = scores - scores.max(axis=1, keepdims=True)
        terms = np.exp(np.maximum(scores, -60))
        totals = terms.sum(axis=1, dtype=np.float64)
        losses = np.log(totals) - scores[np.arange(len(scores)), self.labels]
        return float(self.row_weights @ losses), terms / totals[:, None].astype(np.float32)

    def loss_and_gradient(self, shares: Floats) -> tuple[float, Floats]:
        loss, slopes = self.loss(self.scores(shares))
        slopes[np.arange(len(slopes)), self.labels] -= 1
        slopes *= self.row_weights[:, None]
        narrow = ((self.columns.T @ slopes) * self.slopes).sum(axis=1)
        return loss, np.r_[narrow, np.tensordot(self.wide, slopes, 2)]

    def rises(self, shares: Floats) -> Floats:
        """Of the summed loss, without each block in turn."""
        scores, (own, others) = self.scores(shares), np.split(shares, [len(self.slopes)])
        loss, chances = self.loss(scores)
        if len(shares) * scores.size <= _MOST_RESCORED:
            parts = map(np.outer, (self.columns * own).T.astype(np.float32), self.slopes)
            narrow = np.array([self.loss(scores - part)[0] - loss for part in parts])
        else:
            variances = chances @ (self.slopes**2).T - (chances @ self.slopes.T) ** 2
            narrow = self.row_weights @ (self.columns**2 * variances) * own**2 / 2
            narrow -= own * self.loss_and_gradient(shares)[1][: len(own)]
        parts = map(np.multiply, others.astype(np.float32), self.wide)
        return np.r_[narrow, [self.loss(scores - part)[0] - loss for part in parts]]


@dataclass(frozen=True)
class Mixture:
    folds: list[_Fold]
    places: Integers  # Of each block, in the folds' order of them.

    @classmethod
    def of(cls, sample: Sample, trial: Trial, widths: Sequence[int]) -> Self:
        spans = [slice(*pair) for pair in pairwise(accumulate(widths, initial=0))]
        is_wide = np.array(widths) != 1
        narrow = [span.start for span, wide in zip(spans, is_wide, strict=True) if not wide]
        spans = [span for span, wide in zip(spans, is_wide, strict=True) if wide]
        stride = -(-len(spans) * sample.n_scored * sample.n_classes // _MOST_CELLS) or 1
        folds = []
        for (_, scored), weights in zip(sample.folds, trial.weights, strict=True):
            matrix, labels, row_weights = sample.rows.take(scored[::stride])
            weights = (weights / trial.found.temperature).astype(np.float32)
            scores = matrix @ weights[:-1] + weights[-1] * sample.intercept
            spreads = np.maximum(scores.max(axis=1) - scores.mean(axis=1), 1e-30)
            shrink = np.minimum(_MOST_SPREAD * np.median(spreads) / spreads, 1)[:, None]
            wide = np.empty((len(spans), *scores.shape), np.float32)
            for part, span in zip(wide, spans, strict=True):
                part[:] = shrink * (matrix[:, span] @ weights[span])
            columns = (shrink * dense(matrix[:, narrow])).astype(np.float32)
            wide -= wide.mean(axis=1, keepdims=True)
            columns -= columns.mean(axis=0)
            base = shrink * scores - columns @ weights[narrow] - wide.sum(axis=0)
            row_weights = row_weights / sample.rows.row_weights.mean()
            folds.append(
                _Fold(base.astype(np.float32), columns, weights[narrow], wide, labels, row_weights)
            )
        return cls(folds, is_wide.argsort(kind="stable").argsort())

    def best(self) -> tuple[Floats, float]:
        """Each block's share in the best mixture, and how far that lowers the mean log loss."""

        def objective(shares: Floats) -> tuple[float, Floats]:
            losses, gradients = zip(*(f.loss_and_gradient(shares) for f in self.folds), strict=True)
            prior = _PRIOR * (shares - 1)
            return sum(losses) + float(prior @ (shares - 1)) / 2, sum(gradients) + prior

        ones = np.ones(len(self.places))
        found = optimize.minimize(
            objective,
            ones,
            jac=True,
            bounds=optimize.Bounds(0, _MOST_SHARE),
            options={"maxfun": 40, "ftol": 1e-4},
        )
        rises = self._rises(found.x)
        is_useless = (found.x < _DOUBTFUL_SHARE) & (rises < _LEAST_RISE)
        if 2 * is_useless.sum() > len(ones):  # Among so many, some more look useful by chance.
            is_useless |= rises < np.log(is_useless.sum())
        shares = ones if is_useless.all() else np.where(is_useless, 0, found.x)[self.places]
        return shares, (objective(ones)[0] - found.fun) / self._total_weight

    def importances(self) -> Floats:
        """The rise in the mean log loss without each block."""
        return self._rises(np.ones(len(self.places)))[self.places] / self._total_weight

    def _rises(self, shares: Floats) -> Floats:
        return np.sum([fold.rises(shares) for fold in self.folds], axis=0)

    @property
    def _total_weight(self) -> float:
        return float(sum(fold.row_weights.sum() for fold in self.folds))
