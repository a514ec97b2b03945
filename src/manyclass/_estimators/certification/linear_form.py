"""A model as weights on inputs that no fitted step has touched, or the reason why it is not one.

Bounds that look inside a model assume that its features were fixed before the rows were seen.
A scaling that was fitted on the rows is therefore folded into the weights.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from manyclass._certificates.linear import LinearRows
from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.steps import Encoding, deployed, steps_of, take, transformed
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.numbers import NumberColumn
from manyclass._features.plain import PlainEncoder
from manyclass._features.table import TableEncoder
from manyclass._prediction.factors import dense

_FIXED = (
    FeatureHasher,
    FrozenEstimator,
    HashingVectorizer,
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
)
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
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
                factors, shifts = _scaling(step)
                multipliers, offsets = multipliers * factors, offsets * factors + shifts
            else:
                names, multipliers, offsets = require_scaling(step.encoder_)
        return cls(names, multipliers, offsets, weights)

    @property
    def folded(self) -> Floats:
        """The weights on the unscaled inputs."""
        intercept = self.weights[-1] + self.offsets @ self.weights[:-1]
        return np.vstack([self.weights[:-1] * self.multipliers[:, None], intercept])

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
        dense = inputs.toarray() if sparse.issparse(inputs) else inputs
        return dense * self.multipliers + self.offsets

    def unfolded(self, weights: Floats) -> Floats:
        """Weights on the unscaled inputs, as weights on this form's scaled ones."""
        inner = weights[:-1] / self.multipliers[:, None]
        return np.vstack([inner, weights[-1] - self.offsets @ inner])


def linear_rows(case: Case) -> LinearRows:
    """The model's weights and the rows, both before any fitted scaling."""
    _require_unsearched_steps(case.model)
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
    if not isinstance(case.last, Classifier):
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
    return list(affine.inputs), affine.multipliers, affine.offsets


def count_fixed(front: list[Any]) -> int:
    """How many steps at the front learn nothing. All after them must be scalings."""

    def is_fixed(step: Any) -> bool:
        return type(step) in _FIXED or isinstance(getattr(step, "encoder_", None), PlainEncoder)

    count = next((place for place, step in enumerate(front) if not is_fixed(step)), len(front))
    for step in front[count:]:
        is_scaling = type(step) in _SCALERS and not getattr(step, "clip", False)
        if not (is_scaling or isinstance(step, Encoding)):
            how = "follows a step that is" if is_fixed(step) else "is"
            raise InputError(
                f"{type(step).__name__} {how} fitted on the rows, and cannot be folded into the "
                "weights as a scaling can. PAC-Bayes and margin bounds need features that were "
                f"fixed before the rows were seen. {_REMEDY}"
            )
    return count


def _scaling(step: Any) -> tuple[Any, Any]:
    if isinstance(step, preprocessing.MinMaxScaler):
        return step.scale_, step.min_
    factors = 1.0 if step.scale_ is None else 1 / step.scale_.astype(np.float64)
    centres = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    return factors, 0.0 if centres is None else -centres * factors


def _weights(last: Any) -> Floats:
    if isinstance(last, Classifier) and not isinstance(last, LinearClassifier):
        raise InputError(f"A kernel's landmarks are rows, so its features are not fixed. {_REMEDY}")
    _require_all_weights(last)
    coef = getattr(last, "coef_", None)
    if coef is None or not all(hasattr(last, name) for name in ("intercept_", "classes_")):
        raise _not_linear(last)
    coef = np.atleast_2d(np.asarray(dense(coef), np.float64))
    weights = np.vstack([coef.T, np.broadcast_to(last.intercept_, len(coef))])
    if weights.shape[1] == 1:
        weights = np.hstack([-weights / 2, weights / 2])
    if weights.shape[1] != len(last.classes_) or not np.isfinite(weights).all():
        raise _not_linear(last)
    return weights


def _require_all_weights(last: Any) -> None:
    if isinstance(last, LinearClassifier) and (last._is_mapped or last.max_features is not None):
        raise InputError(
            "PAC-Bayes and margin bounds work on a weight for every feature and class, which "
            f"max_features is there to avoid. {_REMEDY}"
        )


def _require_same_predictions(case: Case, rows: LinearRows) -> None:
    """Having ``coef_`` does not make a model one: a classifier may let pairs of classes vote."""
    if hasattr(case.last, "support_") and len(case.classes) > 2:
        raise _not_linear(case.last)
    done = 0
    for block, _ in rows.blocks():
        some = np.arange(done, done := done + block.shape[0])
        is_chosen = Case(case.model, take(case.X, some)).predictions()[:, None] == case.classes
        if not picks_best(is_chosen, block @ rows.weights, abs(block) @ np.abs(rows.weights)):
            raise _not_linear(case.last)


def picks_best(is_chosen: Array, scores: Floats, sizes: Floats) -> bool:
    """Up to rounding, which in each row goes by the ``sizes`` of its scores' terms."""
    chosen = np.where(is_chosen, scores, -np.inf).max(axis=1)
    return bool((chosen >= scores.max(axis=1) - 1e-5 * sizes.max(axis=1)).all())


def _require_unsearched_steps(model: Any) -> None:
    """A step that learns nothing is not fixed in advance if a search chose its settings."""
    model = deployed(model)
    if hasattr(model, "best_estimator_"):
        final = getattr(model.best_estimator_, "steps", [("", None)])[-1][0]
        tried = getattr(model, "cv_results_", {}).get("params", ())
        names = {name for settings in tried for name in settings}
        if final and (front := sorted(n for n in names if n.partition("__")[0] != final)):
            raise InputError(
                f"A search chose {front[0]} on these rows. PAC-Bayes and margin bounds need "
                f"features that were fixed before the rows were seen. {_REMEDY}"
            )
        _require_unsearched_steps(model.best_estimator_)
    elif hasattr(model, "steps"):
        _require_unsearched_steps(model.steps[-1][1])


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


def _not_linear(last: Any) -> InputError:
    return InputError(
        f"This {type(last).__name__} does not predict the largest of one linear score a class, as "
        f"PAC-Bayes and margin bounds need. {_REMEDY}"
    )
