"""The one adapter by which certificates see a scikit-learn model, or any object that predicts."""

import copy
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import row_fingerprints, some_fingerprints
from manyclass._certify.examples import Examples, as_rows, count_rows, take
from manyclass._certify.linear import LinearRows
from manyclass._certify.linear_form import OTHER_METHODS, LinearForm, own_weights
from manyclass._certify.predictor import (
    Predictor,
    is_repeatable,
    pinned_parameters,
    recorded_search,
    with_tuning_of,
)
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier, adopt, fitted_of
from manyclass._estimators.foreign_answers import (
    evidence_of,
    label_chances,
    predictions_of,
    probabilities_of,
    tag_evidence_of,
    tags_of,
)
from manyclass._estimators.linear_weights import (
    SCALERS,
    NotLinearError,
    count_fixed,
    linear_weights,
    picks_best,
    scaling_of,
)
from manyclass._estimators.search import NormSearch
from manyclass._estimators.search_choices import searched_features
from manyclass._estimators.steps import (
    has_hidden_rule,
    model_digest,
    predicts_by_own_scores,
    refuse_own_predict,
    steps_of,
    transformed,
    wrappers_of,
)
from manyclass._prediction.labels import as_labels
from manyclass._prediction.targets import Targets
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head
from manyclass._training import inputs

_log = logging.getLogger("manyclass.certify")

_BLOCK_CELLS = 2**21
_DEEPEST_PART = 3
_FROZEN_STEPS = (
    "The frozen steps were fitted on other rows. That was not checked, except for a classifier "
    "that remembers its rows."
)


class ForeignModel(Predictor):
    """If it ends in a classifier of ours, and answers as that does, its head is used."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._front, self._last = steps_of(estimator)
        self.fitted = fitted_of(self._last) if isinstance(self._last, Classifier) else None
        others = (type(step).__name__ for step in self._front if type(step) not in SCALERS)
        self.opaque_step = next(others, None)
        # A clone keeps what a frozen step has learnt, so no split can keep rows from it.
        if any(isinstance(part, FrozenEstimator) for part in _parameters(estimator).values()):
            self.frozen_assumptions = (_FROZEN_STEPS,)
        self._learner = search = steps_of(estimator, is_fitted=False)[1]
        if isinstance(search, NormSearch):
            self.search_settings = {
                "select": search.select,
                "risk_weight": float(search.risk_weight),
            }

    @cached_property
    def head(self) -> Head | None:
        return super().head if predicts_by_own_scores(self.estimator) else None

    @cached_property
    def classes(self) -> Array | None:
        classes = getattr(self.estimator, "classes_", None)
        if isinstance(classes, list) and np.ndim(classes[0]):  # Each label's own 0 and 1.
            return np.arange(len(classes))
        return None if classes is None else as_labels(classes, "The model's classes_")

    @cached_property
    def remembered(self) -> Array | None:
        return max(_remembered(self._last, _DEEPEST_PART), key=len, default=None)

    @property
    def digest(self) -> str:
        return model_digest(self.estimator)

    def has_fixed_features(self) -> bool:
        return count_fixed(self._front) == len(self._front)

    @property
    def class_weight(self) -> Any:
        model = self.estimator
        while hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        found = (v for name, v in _parameters(model).items() if name.endswith("class_weight"))
        return next((value for value in found if isinstance(value, str | Mapping)), None)

    @property
    def C(self) -> Any:
        return getattr(self._last, "C_", getattr(self._last, "C", None))

    @property
    def n_copied_choices(self) -> int:
        """A search around the last step is run again, and copies nothing."""
        return super().n_copied_choices if self._learner is self._last else 1

    def transformed(self, X: Any) -> Any:
        return as_rows(transformed(self._front, X))

    def features(self, X: Any) -> Matrix:
        found = transformed(self._front, X)
        return inputs.checked_features(self._last, found, reset=False) if self.fitted else found

    def evidence(self, rows: InMemory, top_k: int, with_probabilities: bool) -> Evidence:
        if self.head:
            return super().evidence(rows, top_k, with_probabilities)
        blocks = _blocks(len(rows.rows), len(rows.classes))
        if isinstance(truth := rows.truth, Targets):
            of_tags = partial(tag_evidence_of, self.estimator)
            return Evidence.joined([of_tags(take(rows.X, some), truth[some]) for some in blocks])
        of_block = partial(evidence_of, self.estimator, rows.classes, top_k, with_probabilities)
        return Evidence.joined([of_block(take(rows.X, some), rows.codes[some]) for some in blocks])

    def predictions(self, rows: InMemory) -> Array:
        return super().predictions(rows) if self.head else predictions_of(self.estimator, rows.X)

    def probabilities(self, X: Any) -> Iterator[Floats]:
        """In blocks. A model that gives none has the softmax of its scores."""
        if head := self.head:
            return map(head.precise_probabilities, head.score_blocks(self.features(X)))
        blocks = _blocks(count_rows(X), 1 if self.classes is None else len(self.classes))
        return (probabilities_of(self.estimator, take(X, some)) for some in blocks)

    def confidences(self, X: Any, *, is_multi_label: bool) -> Floats:
        """Each row's top probability, as :class:`Evidence` has it."""
        if not is_multi_label:
            return np.concatenate([block.max(axis=1) for block in self.probabilities(X)])
        assert self.classes is not None
        blocks = _blocks(count_rows(X), len(self.classes))
        found: Any = (label_chances(self.estimator, take(X, b), len(self.classes)) for b in blocks)
        return np.concatenate([block.max(axis=1) for block in found])

    def tags(self, X: Any, threshold: float) -> Any:
        """The labels with a probability of ``threshold`` or more, in the form of ``predict``."""
        if head := self.head:
            found = Targets.joined(head.tag_blocks(self.features(X), threshold))
        else:
            assert self.classes is not None
            blocks = _blocks(count_rows(X), len(self.classes))
            of_block = partial(tags_of, self.estimator, self.classes, threshold)
            found = Targets.joined(of_block(take(X, some)) for some in blocks)
        return found.in_form(Targets.of(self.estimator.predict(take(X, np.arange(1)))).form)

    def sign_of_training_rows(self, X: Any) -> str | None:
        if not (self._front and _has_fitted_means(first := self._front[0], X)):
            return None
        return f"have the very means that the model's {type(first).__name__} was fitted to"

    def require_plain_scores(self, fixed: Collection[str] = ()) -> None:
        if names := searched_features(self.estimator, fixed):
            raise InputError(
                f"A search chose {names[0]} on these rows. PAC-Bayes and margin bounds need "
                f"features that were fixed before the rows were seen. {OTHER_METHODS}"
            )
        if has_hidden_rule(self.estimator):
            raise _not_linear(self.estimator)

    def require_last_step(self) -> None:
        remedy = "Use the method 'holdout' or 'transfer', which count its own answers."
        refuse_own_predict(wrappers_of(self.estimator)[:-1], "Pick-to-Learn", remedy)

    def learn(self, rows: Examples) -> "ForeignModel":
        front, last = steps_of(template := self.estimator, is_fitted=False)
        if isinstance(last, Classifier) and not is_repeatable(vars(last)):
            limit = {"max_features": last.max_features} if hasattr(last, "max_features") else {}
            template = make_pipeline(*front, type(last)(**limit))
        return fitted_on(template, rows)

    def with_search(self, settings: Mapping[str, Any]) -> "ForeignModel":
        search = recorded_search(self.fitted, settings)
        return ForeignModel(_searching(self.estimator, search)) if search else self

    def refitted(self, transformed: Examples, C: float | None = None) -> "ForeignModel":
        """Weights are all that a refit without tuning can use."""
        last, given = self._last, transformed.fit_arguments
        prefix = f"{self.estimator.steps[-1][0]}__" if hasattr(self.estimator, "steps") else ""
        weights = given.get(f"{prefix}sample_weight", given.get("sample_weight"))
        arguments = {} if weights is None else {"sample_weight": weights}
        if not self.fitted:
            last.fit(transformed.X, transformed.labels, **arguments)
            return ForeignModel(self.estimator)
        pinned = pinned_parameters(self.fitted, C)
        own = {name: getattr(last, name) for name in pinned}
        vars(last).update(pinned)  # set_params knows only those that a subclass lists.
        last.fit(transformed.X, transformed.labels, **arguments)
        vars(last).update(own)
        return self.with_fit(with_tuning_of(self.fitted, fitted_of(last)))

    def with_fit(self, fitted: Fitted) -> "ForeignModel":
        adopt(self._last, fitted)
        return ForeignModel(self.estimator)

    def last_step_misses(self, transformed: Examples) -> Array:
        return InMemory(ForeignModel(self._last), transformed).evidence().misses

    def linear_form(self) -> LinearForm:
        form = LinearForm.unscaled(
            own_weights(self.fitted) if self.fitted else _weights(self._last)
        )
        for step in self._front[count_fixed(self._front) :]:
            factors, shifts = scaling_of(step)
            multipliers, offsets = form.multipliers * factors, form.offsets * factors + shifts
            form = replace(form, multipliers=multipliers, offsets=offsets)
        return form

    def linear_rows(self, rows: InMemory) -> LinearRows:
        self.require_plain_scores()
        weights, done = self.linear_form().folded, 0
        matrix = transformed(self._front[: count_fixed(self._front)], rows.X)
        matrix = check_array(matrix, accept_sparse="csr", dtype=[np.float64, np.float32])
        found = LinearRows(matrix, rows.codes, weights)
        for block, _ in () if self.head else found.blocks():
            some = np.arange(done, done := done + block.shape[0])
            predicted = predictions_of(self.estimator, take(rows.X, some))
            if not picks_best(predicted, rows.classes, block[:, :-1], weights):
                raise _not_linear(self._last)
        return found


def fitted_on(template: Any, rows: Examples) -> ForeignModel:
    """A clone of the template, from a cold start and these rows alone."""
    if not hasattr(template, "get_params"):
        raise InputError(
            f"This method fits the model again, and a {type(template).__name__} cannot be "
            "cloned. Give a scikit-learn estimator, or use the method 'holdout'."
        )
    _log.info("fitting on %d rows", len(rows))
    model, arguments = clone(template), dict(rows.fit_arguments)
    if rows.groups is not None:
        arguments |= _group_arguments(model, rows)
    model.fit(rows.X, rows.labels, **arguments)
    return ForeignModel(model)


def _group_arguments(model: Any, rows: Examples) -> dict[str, Any]:
    """The groups, for every step whose own tuning can use them. It may set a step's folds."""
    if get_config()["enable_metadata_routing"]:  # Then an estimator must ask for them.
        is_routed = hasattr(model, "get_metadata_routing") and (
            get_routing_for_object(model).consumes("fit", ["groups"])
        )
        return {"groups": rows.groups} if is_routed or has_fit_parameter(model, "groups") else {}
    arguments = {}
    for prefix, step in _named_steps(model):
        splits_groups = "Group" in type(getattr(step, "cv", None)).__name__
        is_search = hasattr(step, "return_train_score")
        if has_fit_parameter(step, "groups") or (splits_groups and is_search):
            arguments[f"{prefix}groups"] = rows.groups
        elif splits_groups:  # It cannot hand groups to its splitter, but it takes ready folds.
            step.set_params(cv=list(step.cv.split(np.zeros(len(rows)), rows.labels, rows.groups)))
    return arguments


def _named_steps(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not hasattr(model, "steps"):
        yield prefix, model
    for name, step in getattr(model, "steps", ()):
        yield from _named_steps(step, f"{prefix}{name}__")


def _searching(model: Any, parameters: Mapping[str, Any]) -> Any:
    """The same fitted model, whose clone runs this search."""
    if hasattr(model, "steps"):
        (name, last), pipeline = model.steps[-1], copy.copy(model)
        pipeline.steps = [*model.steps[:-1], (name, _searching(last, parameters))]
        return pipeline
    if not isinstance(model, Classifier):
        return model
    search = NormSearch(clone(model), **parameters)
    search.best_estimator_ = model
    return search


def _parameters(model: Any) -> dict[str, Any]:
    """An object that only predicts need not have any, or be able to list them."""
    with suppress(AttributeError, TypeError):
        return model.get_params(deep=True)
    return {}


def _blocks(n_rows: int, n_classes: int) -> list[Integers]:
    size = max(256, _BLOCK_CELLS // max(n_classes, 1))
    return np.split(np.arange(n_rows), range(size, n_rows, size))


def _remembered(model: Any, depth: int) -> Iterator[Array]:
    """What a classifier, or one inside an ensemble or a wrapper, has kept of its training rows."""
    state = getattr(model, "__dict__", {})
    is_ours = isinstance(model, Classifier) and hasattr(model, "classes_")
    if is_ours and (own := fitted_of(model).info.fingerprints) is not None:
        yield own
    elif hasattr(state.get("_fit_X"), "shape"):  # Nearest neighbours.
        yield some_fingerprints(row_fingerprints(state["_fit_X"]))
    elif depth:
        for value in state.values():
            for part in value[:1] if isinstance(value, list) else [value]:
                if hasattr(part, "predict") or hasattr(part, "predict_proba"):
                    yield from _remembered(part, depth - 1)


def _has_fitted_means(step: Any, X: Any) -> bool:
    count = getattr(step, "n_samples_seen_", getattr(step, "n_samples_", 0))
    means = getattr(step, "mean_", None)
    if means is None or not hasattr(X, "__array__") or np.max(count) != count_rows(X):
        return False
    rows = np.asarray(X, np.float64)
    allowed = 0.01 * rows.std(axis=0) / len(rows) ** 0.5  # A hundredth of what chance moves them.
    is_telling = np.abs(means) > allowed  # Any rows that were centred have means of zero.
    is_same = np.abs(rows.mean(axis=0) - means) < allowed
    return bool(is_same[allowed > 0].all() and (is_same & is_telling).sum() > 1)


def _weights(last: Any) -> Floats:
    with suppress(NotLinearError):
        if np.isfinite(weights := linear_weights(last).astype(np.float64, copy=False)).all():
            return weights
    raise _not_linear(last)


def _not_linear(last: Any) -> InputError:
    doubt = ", as far as can be told of a predict of its own" if has_hidden_rule(last) else ""
    return InputError(
        f"This {type(last).__name__} does not predict the largest of one linear score a class"
        f"{doubt}. PAC-Bayes and margin bounds need that. {OTHER_METHODS}"
    )
