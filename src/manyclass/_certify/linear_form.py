"""A model as weights on inputs that no fitted step has touched, or the reason why it is not one.

Bounds that look inside a model assume that its features were fixed before the rows were seen.
A scaling that was fitted on the rows is therefore folded into the weights.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._features.base import Encoder
from manyclass._features.numbers import NumberColumn
from manyclass._features.outliers import sentinels_of
from manyclass._features.table import TableEncoder
from manyclass._readers.batch import Batch
from manyclass._runtime.fit_info import Fitted

OTHER_METHODS = "Use the method 'holdout', 'transfer' or 'pick_to_learn', which cover any model."


@dataclass(frozen=True)
class LinearForm:
    """The scores are ``[x * multipliers + offsets, 1] @ weights``."""

    names: list[Any]
    multipliers: Floats
    offsets: Floats
    weights: Floats

    @classmethod
    def unscaled(cls, weights: Floats) -> "LinearForm":
        width = len(weights) - 1
        return cls(list(range(width)), np.ones(width), np.zeros(width), weights)

    @property
    def folded(self) -> Floats:
        """The weights on the unscaled inputs."""
        return folded(self.weights, self.multipliers, self.offsets)

    def on(self, names: list[Any]) -> "LinearForm":
        """The same model with these inputs, which include its own."""
        places = {name: place for place, name in enumerate(names)}
        if not all(name in places for name in self.names):
            raise InputError("These rows have features that the model lacks. Give its own rows.")
        own = [places[name] for name in self.names]
        multipliers, offsets = np.ones(len(names)), np.zeros(len(names))
        weights = np.zeros((len(names) + 1, self.weights.shape[1]))
        multipliers[own], offsets[own] = self.multipliers, self.offsets
        weights[[*own, -1]] = self.weights
        return LinearForm(names, multipliers, offsets, weights)

    def scaled(self, inputs: Matrix) -> Matrix:
        if (self.multipliers == 1).all() and not self.offsets.any():
            return inputs
        if sparse.issparse(inputs) and not self.offsets.any():
            return (inputs @ sparse.diags(self.multipliers)).tocsr()
        return dense(inputs) * self.multipliers + self.offsets

    def unfolded(self, weights: Floats) -> Floats:
        """Weights on the unscaled inputs, as weights on this form's scaled ones."""
        inner = weights[:-1] / self.multipliers[:, None]
        return np.vstack([inner, weights[-1] - self.offsets @ inner])


def folded(weights: Floats, factors: Floats, offsets: Floats) -> Floats:
    """The weights on x that give the scores of ``weights`` on ``x * factors + offsets``."""
    return np.vstack([weights[:-1] * factors[:, None], weights[-1] + offsets @ weights[:-1]])


def own_weights(fitted: Fitted) -> Floats:
    """Features x classes in float64, with the intercept as the last row."""
    head, info = fitted
    if head.kernel_map:
        raise InputError(
            f"A kernel's landmarks are rows, so its features are not fixed. {OTHER_METHODS}"
        )
    refuse_column_map(head.weights.has_column_map or info.parameters["max_features"] is not None)
    weights = np.vstack([head.weights.dense(), head.intercept], dtype=np.float64)
    if not np.isfinite(weights).all():
        raise InputError(f"The model has weights that are NaN or infinite. {OTHER_METHODS}")
    return weights


def refuse_column_map(may_have_one: bool) -> None:
    if may_have_one:
        raise InputError(
            "PAC-Bayes and margin bounds work on a weight for every feature and class, which "
            f"max_features is there to avoid. {OTHER_METHODS}"
        )


def require_scaling(encoder: Encoder) -> tuple[list[Any], Floats, Floats]:
    if (affine := encoder.affine()) is None:
        raise InputError(
            "PAC-Bayes and margin bounds need features that were fixed before the rows were seen, "
            f"and the terms of a text or a category are learnt from them. {OTHER_METHODS}"
        )
    if sentinels := sentinels_of(encoder):
        raise InputError(
            f"PAC-Bayes and margin bounds cannot cover missing values, and the model takes "
            f"{sentinels[0]:g} for one. {OTHER_METHODS}"
        )
    return list(affine.inputs), affine.multipliers, affine.offsets


def require_no_gaps(batch: Batch, features: Matrix, encoder: TableEncoder) -> None:
    """A missing value becomes the mean, so its feature alone stays zero when the means move."""

    def moved(column: Any) -> Any:
        if isinstance(column, NumberColumn):
            return replace(column, mean=column.mean + column.scale)
        return replace(column, means=column.means + column.scales)

    others = replace(encoder, columns=list(map(moved, encoder.columns))).encode(batch)[0]
    if (has_gap := ((features == 0) & (others == 0)).any(axis=1)).any():
        raise InputError(
            f"{batch.where(int(has_gap.argmax()))}: PAC-Bayes and margin bounds cannot cover "
            f"missing values, which are filled in from the other rows. {OTHER_METHODS}"
        )
