"""A model as weights on inputs that no fitted step has touched, or the reason why it is not one.

Bounds that look inside a model assume that its features were fixed before the rows were seen.
A scaling that was fitted on the rows is therefore folded into the weights.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from manyclass._certify.linear import LinearRows
from manyclass._core.arrays import Floats, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.linear_weights import (
    NotLinearError,
    folded,
    is_scaling,
    linear_weights,
    picks_best,
    scaling_of,
)
from manyclass._estimators.search_choices import searched_features
from manyclass._estimators.steps import Encoding, has_hidden_rule, steps_of, take, transformed
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.numbers import NumberColumn
from manyclass._features.outliers import sentinels_of
from manyclass._features.plain import PlainEncoder
from manyclass._features.table import TableEncoder

_FIXED = (
    FeatureHasher,
    FrozenEstimator,
    HashingVectorizer,
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
)
_REMEDY = "Use the method 'holdout', 'transfer' or 'pick_to_learn', which cover any model."
_FIXED_COLUMNS = "Which columns the data has, and that they hold numbers, was known beforehand."


@dataclass(frozen=True)
class LinearForm:
    """The scores are ``[x * multipliers + offsets, 1] @ weights``."""

    names: list[Any]
    multipliers: Floats
    offsets: Floats
    weights: Floats

    @classmethod
    def of(cls, model: Any) -> "LinearForm":
        front, last = steps_of(model)
        weights = _weights(last)
        names: list[Any] = list(range(len(weights) - 1))
        multipliers: Floats = np.ones(len(names))
        offsets: Floats = np.zeros(len(names))
        for step in front[count_fixed(front) :]:
            if not isinstance(step, Encoding):
                factors, shifts = scaling_of(step)
                multipliers, offsets = multipliers * factors, offsets * factors + shifts
            else:
                names, multipliers, offsets = require_scaling(step.encoder_)
        return cls(names, multipliers, offsets, weights)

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


def linear_rows(case: Case) -> LinearRows:
    """The model's weights and the rows, both before any fitted scaling."""
    require_unsearched(case.model)
    if has_hidden_rule(case.model):
        raise not_linear(case.model)
    form, front = LinearForm.of(case.model), steps_of(case.model)[0]
    fixed = front[: count_fixed(front)]
    if len(fixed) < len(front) and isinstance(front[0], Encoding):
        if isinstance(front[0].encoder_, TableEncoder):
            _require_no_gaps(case, front[0].encoder_)
        inverse = (1 / form.multipliers, -form.offsets / form.multipliers)
        inputs = LinearForm(form.names, *inverse, form.weights).scaled(case.features)
    else:
        inputs = transformed(fixed, case.X)
        inputs = check_array(inputs, accept_sparse="csr", dtype=[np.float64, np.float32])
    encoder = getattr(front[0], "encoder_", None) if front else None
    n_unused = (
        max(encoder.width - encoder.n_features, 0) if isinstance(encoder, IndexedEncoder) else 0
    )
    rows = LinearRows(inputs, case.codes, form.folded, n_unused)
    if not case.predicts_by_own_scores:
        _require_same_predictions(case, rows)
    return rows


def linear_assumptions(model: Any) -> tuple[str, ...]:
    front = steps_of(model)[0]
    is_read = front and isinstance(front[0], Encoding) and not count_fixed(front)
    return (_FIXED_COLUMNS,) if is_read else ()


def require_foldable(template: Any) -> None:
    """Refuse before a fit what :meth:`LinearForm.of` would refuse after it."""
    front, last = steps_of(template, is_fitted=False)
    count_fixed(front)
    _require_all_weights(last)


def require_scaling(encoder: Encoder) -> tuple[list[Any], Floats, Floats]:
    if (affine := encoder.affine()) is None:
        raise InputError(
            "PAC-Bayes and margin bounds need features that were fixed before the rows were seen, "
            f"and the terms of a text or a category are learnt from them. {_REMEDY}"
        )
    if sentinels := sentinels_of(encoder):
        raise InputError(
            f"PAC-Bayes and margin bounds cannot cover missing values, and the model takes "
            f"{sentinels[0]:g} for one. {_REMEDY}"
        )
    return list(affine.inputs), affine.multipliers, affine.offsets


def count_fixed(front: list[Any]) -> int:
    """How many steps at the front learn nothing. All after them must be scalings."""

    def is_fixed(step: Any) -> bool:
        return type(step) in _FIXED or isinstance(getattr(step, "encoder_", None), PlainEncoder)

    count = next((place for place, step in enumerate(front) if not is_fixed(step)), len(front))
    for step in front[count:]:
        if not (is_scaling(step) or isinstance(step, Encoding)):
            how = "follows a step that is" if is_fixed(step) else "is"
            raise InputError(
                f"{type(step).__name__} {how} fitted on the rows, and cannot be folded into the "
                "weights as a scaling can. PAC-Bayes and margin bounds need features that were "
                f"fixed before the rows were seen. {_REMEDY}"
            )
    return count


def require_unsearched(model: Any, also: Collection[str] = ()) -> None:
    """A step that learns nothing is not fixed in advance if a search chose its settings."""
    if names := searched_features(model, also):
        raise InputError(
            f"A search chose {names[0]} on these rows. PAC-Bayes and margin bounds need "
            f"features that were fixed before the rows were seen. {_REMEDY}"
        )


def _weights(last: Any) -> Floats:
    if isinstance(last, Classifier) and not isinstance(last, LinearClassifier):
        raise InputError(f"A kernel's landmarks are rows, so its features are not fixed. {_REMEDY}")
    _require_all_weights(last)
    try:
        weights = linear_weights(last).astype(np.float64, copy=False)
    except NotLinearError:
        raise not_linear(last) from None
    if not np.isfinite(weights).all():
        raise not_linear(last)
    return weights


def _require_all_weights(last: Any) -> None:
    if not isinstance(last, LinearClassifier):
        return
    is_mapped = hasattr(last, "classes_") and fitted_of(last).head.weights.has_column_map
    if is_mapped or last.max_features is not None:
        raise InputError(
            "PAC-Bayes and margin bounds work on a weight for every feature and class, which "
            f"max_features is there to avoid. {_REMEDY}"
        )


def _require_same_predictions(case: Case, rows: LinearRows) -> None:
    done = 0
    for block, _ in rows.blocks():
        some = np.arange(done, done := done + block.shape[0])
        predicted = Case(case.model, take(case.X, some)).predictions()
        if not picks_best(predicted, case.classes, block[:, :-1], rows.weights):
            raise not_linear(case.last)


def _require_no_gaps(case: Case, encoder: TableEncoder) -> None:
    """A missing value becomes the mean, so its feature alone stays zero when the means move."""

    def moved(column: Any) -> Any:
        if isinstance(column, NumberColumn):
            return replace(column, mean=column.mean + column.scale)
        return replace(column, means=column.means + column.scales)

    others = replace(encoder, columns=list(map(moved, encoder.columns))).encode(case.X)[0]
    if (has_gap := ((case.features == 0) & (others == 0)).any(axis=1)).any():
        raise InputError(
            f"{case.X.where(int(has_gap.argmax()))}: PAC-Bayes and margin bounds cannot cover "
            f"missing values, which are filled in from the other rows. {_REMEDY}"
        )


def not_linear(last: Any) -> InputError:
    doubt = ", as far as can be told of a predict of its own" if has_hidden_rule(last) else ""
    return InputError(
        f"This {type(last).__name__} does not predict the largest of one linear score a class"
        f"{doubt}. PAC-Bayes and margin bounds need that. {_REMEDY}"
    )
