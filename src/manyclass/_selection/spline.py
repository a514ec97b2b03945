"""Fitting a calibration's spline to the rows that tuning holds out."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import optimize

from manyclass._core.arrays import Array, Floats
from manyclass._prediction.calibration import Calibration, sizes_of
from manyclass._prediction.spline import (
    DEFICIT_KNOTS,
    LEAST_SLOPE,
    MOST_SLOPE,
    SHAPE,
    Spline,
    knot_shares,
)
from manyclass._selection.temperature import Scored

_MOST_ROWS = 10_000
_BINS_PER_NAT, _N_BINS = 2, 32  # The knots are edges of bins.
_MOST_DEFICIT = 30.0  # So that a few wild rows cannot rule the fit.
_TOP_WEIGHT = 12.0  # Of the loss on whether the first answer is right, beside the log loss.
_RIDGE = 200.0  # Towards the plain softmax.
_LEAST_GAIN = 10.0  # In nats over all rows. Chance seldom gives as much.


class Deficits(NamedTuple):
    """How far the logits of some held-out rows lie below each row's best."""

    others: Floats  # Rows x groups of the classes but the best.
    sizes: Floats  # How many classes each group holds.
    own: Floats  # The label's.
    row_weights: Floats

    @classmethod
    def of_scores(cls, blocks: Sequence[Scored], temperature: float) -> "Deficits":
        """Classes with like deficits are grouped, so the fit's cost does not grow with them."""
        step = -(-sum(len(block.labels) for block in blocks) // _MOST_ROWS)
        parts = []
        for block in blocks:
            scores, labels = block.scores[::step], block.labels[::step]
            row_weights = block.row_weights[::step]
            deficits = (scores.max(axis=1, keepdims=True) - scores) / temperature
            deficits, rows = np.nan_to_num(deficits, copy=False, nan=0), np.arange(len(labels))
            bins = (np.minimum(deficits, (_N_BINS - 1) / _BINS_PER_NAT) * _BINS_PER_NAT).astype(int)
            bins += _N_BINS * rows[:, None]
            sizes, sums = (
                np.bincount(bins.ravel(), each, _N_BINS * len(rows)).reshape(-1, _N_BINS)
                for each in (None, np.minimum(deficits, _MOST_DEFICIT).ravel())
            )
            sizes[:, 0] -= 1  # The best class.
            parts.append((sums / np.maximum(sizes, 1), sizes, deficits[rows, labels], row_weights))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def of_best(
        cls, link: Calibration, top_scores: Floats, is_right: Array, row_weights: Floats
    ) -> "Deficits":
        """Under a calibration that takes only each row's best scores."""
        logs = link.logarithms(top_scores[:, : link.n_top])
        deficits, is_right = logs[:, :1] - logs, is_right[:, : link.n_top]
        places = np.where(is_right.any(axis=1), is_right.argmax(axis=1), link.n_top)
        sizes = sizes_of(link.n_top, link.n_classes)[1:]
        return cls(deficits[:, 1:], sizes, deficits[np.arange(len(logs)), places], row_weights)


def fit_spline(rows: Deficits) -> Spline | None:
    """None unless it is clearly better than the probabilities as they are."""
    others, own = (_by_range(each) for each in (rows.others, rows.own))
    shares = knot_shares(1 + (rows.sizes * np.exp(-rows.others)).sum(axis=1))
    # Unequal weights leave the evidence of fewer rows.
    weights = rows.row_weights * (rows.row_weights.sum() / (rows.row_weights @ rows.row_weights))
    is_wrong = rows.own > 0

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes = (shares @ flat.reshape(SHAPE)).T
        terms = rows.sizes * np.exp(-np.minimum(np.einsum("jik,ji->ik", others, slopes), 100))
        rest = terms.sum(axis=1) + 1e-100
        values = (1 + _TOP_WEIGHT) * np.log1p(rest) - _TOP_WEIGHT * is_wrong * np.log(rest)
        values += (own * slopes).sum(axis=0)
        by_rest = (1 + _TOP_WEIGHT) / (1 + rest) - _TOP_WEIGHT * is_wrong / rest
        by_slope = own - by_rest * np.einsum("jik,ik->ji", others, terms)
        gradient = (shares.T @ (weights * by_slope).T).ravel() + _RIDGE * (flat - 1)
        value = weights @ values + _RIDGE * (flat - 1) @ (flat - 1) / 2
        return value / (1 + _TOP_WEIGHT), gradient / (1 + _TOP_WEIGHT)

    plain, bounds = np.ones(SHAPE).ravel(), optimize.Bounds(LEAST_SLOPE, MOST_SLOPE)
    found = optimize.minimize(loss, plain, jac=True, bounds=bounds, options={"ftol": 1e-6})
    if not loss(plain)[0] - found.fun > _LEAST_GAIN:
        return None
    return Spline(tuple(found.x.clip(LEAST_SLOPE, MOST_SLOPE).tolist()))


def _by_range(deficits: Floats) -> Floats:
    deficits = np.minimum(deficits, _MOST_DEFICIT, dtype=np.float64)
    return np.stack([deficits.clip(low, high) - low for low, high in pairwise(DEFICIT_KNOTS)])
