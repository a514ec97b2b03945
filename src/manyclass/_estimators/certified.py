"""A classifier that fits any other, and certifies it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import row_fingerprints
from manyclass._certificates.multi_label_predictions import are_several, as_tuples
from manyclass._certificates.request import Request
from manyclass._certificates.splits import split_codes
from manyclass._certify.certifying import (
    Certified,
    Extras,
    certify_fitted,
    fit_certified,
    is_splitting,
    looks_inside,
)
from manyclass._certify.examples import NO_LABELS, Examples, as_rows, count_rows
from manyclass._certify.independence import History, require_apart, validation_sets
from manyclass._certify.linear_form import refuse_column_map
from manyclass._certify.predictor import Predictor
from manyclass._certify.sources import InMemory, OnCluster, Stored
from manyclass._core.arrays import Array, Floats, is_dask
from manyclass._core.errors import InputError
from manyclass._core.optional import available_if
from manyclass._estimators.base import Classifier
from manyclass._estimators.foreign import ForeignModel, fitted_on
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.linear_weights import count_fixed
from manyclass._estimators.search import NormSearch
from manyclass._estimators.steps import (
    deployed,
    has_own_predict,
    model_digest,
    steps_of,
    transformed,
)
from manyclass._prediction.targets import Targets
from manyclass._runtime.guarantees import Guarantees
from manyclass._runtime.model import Model
from manyclass._training import inputs, parameters
from manyclass._training.scoring import accuracy
from manyclass._training.shards.on_cluster import labelled_blocks


def _inner_has(name: str) -> Callable[["CertifiedClassifier"], bool]:
    return lambda outer: hasattr(getattr(outer, "estimator_", outer._template), name)


def _ranks_labels(outer: "CertifiedClassifier") -> bool:
    """A pipeline does not pass on ``predict_top_k``, so its last step is asked."""
    is_fitted = hasattr(outer, "estimator_")
    inner = outer.estimator_ if is_fitted else outer._template
    return hasattr(steps_of(inner, is_fitted=is_fitted)[1], "predict_top_k")


class CertifiedClassifier(Guarantees, MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a classifier or a whole pipeline, and bound its error on new rows.

    Parameters
    ----------
    estimator : classifier, optional
        By default ``LinearClassifier()``. Put all preprocessing and tuning inside it: whatever was
        done to the rows before ``fit`` is beyond the certificate. A ``FrozenEstimator`` is not
        fitted again, and is certified on all the rows.
    method : str or list of str
        "holdout" keeps a fifth of the rows from the model, or a tenth with over 100 classes.
        "pick_to_learn" also trains on those of them that the model gets wrong. "transfer",
        "pac_bayes", "pac_bayes_data_free" and "margin" deploy the usual fit on all rows; a list of
        those gives the least of their bounds, with ``delta`` divided among them.
    delta : float
        The chance that the certificate is wrong.
    random_state : int, Generator, RandomState or None
        Seeds the split. Trying seeds until the bound looks good voids it.
    top_k : int
        A row is an error unless its label is among so many best.
    holdout : float or int, optional
        The share or the number of rows to keep from the first fit; of groups, if there are any.
        :func:`manyclass.rows_needed` says how many a wanted width takes.

    Attributes
    ----------
    certificate_ : Certificate or None
        None once ``estimator_`` has been changed or fitted again.
    estimator_ : classifier
        The model that is certified, and that predicts.
    classes_ : array of shape (n_classes,)
        Those of ``estimator_``. Every output has its columns in this order.

    Examples
    --------
    >>> X, y = [[k / 50] for k in range(-50, 50)], ["low"] * 50 + ["high"] * 50
    >>> print(CertifiedClassifier(random_state=0).fit(X, y).certificate_)
    error is at most 14.0%, with 95% confidence
    """

    # The weights are for the estimator to ask for.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}
    __metadata_request__predict: ClassVar = dict.fromkeys(("recall", "precision", "delta"), UNUSED)

    def __init__(
        self,
        estimator: Any = None,
        method: str | Sequence[str] = "holdout",
        delta: float = 0.05,
        random_state: Any = None,
        *,
        top_k: int = 1,
        holdout: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.delta = delta
        self.random_state = random_state
        self.top_k = top_k
        self.holdout = holdout

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        unlabelled: Any = None,
        **fit_params: Any,
    ) -> Self:
        """``groups`` keeps each group on one side of the split. ``unlabelled`` holds the fresh
        inputs that "transfer" needs. All else goes to the estimator's ``fit``; weights shape the
        model, but the certificate counts every row once."""
        if sample_weight is not None:
            fit_params["sample_weight"] = as_rows(sample_weight)
        if fit_params and get_config()["enable_metadata_routing"]:
            fit_params = dict(process_routing(self, "fit", **fit_params).estimator.fit)
        seed = seed_from(self.random_state)
        request = Request.of(
            self.method, self.delta, top_k=self.top_k, seed=seed, holdout=self.holdout
        )
        template, extras = self._template, Extras(groups, as_rows(unlabelled))
        if isinstance(template, FrozenEstimator):
            source, extras = foreign_source(template, X, y, request, extras, fit_params)
            found = certify_fitted(source, request, extras, history_of(template), for_sets=True)
            return self._adopt(found._replace(evidence=found.reusable_evidence))
        fit = _fit_on_cluster if is_dask(X) else _fit_in_memory
        return self._adopt(fit(template, X, y, request, extras, fit_params))

    @property
    def certificate_(self) -> Certificate | None:
        check_is_fitted(self)
        return self._certificate if self._is_unchanged else None

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features that ``estimator_`` takes."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if it was fitted on a data frame."""
        return self.estimator_.feature_names_in_

    def predict(
        self,
        X: Any,
        *,
        recall: float | None = None,
        precision: float | None = None,
        delta: float = 0.05,
    ) -> Array:
        """With several labels a row, ``recall`` or ``precision`` is as in :meth:`Model.predict`."""
        if (threshold := self._tag_threshold(recall, precision, delta)) is None:
            return self._deployed.predict(X)
        return ForeignModel(self._deployed).tags(as_rows(X), threshold)

    @available_if(_ranks_labels)
    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first."""
        front, last = steps_of(self._deployed)
        return last.predict_top_k(transformed(front, X), k)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """The scores of ``estimator_``."""
        return self._deployed.decision_function(X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """The probabilities of ``estimator_``, if it gives any."""
        return self._deployed.predict_proba(X)

    @available_if(_inner_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of those probabilities."""
        return self._deployed.predict_log_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose label is predicted."""
        return accuracy(self._deployed, X, y, sample_weight)

    def get_metadata_routing(self) -> Any:
        """``fit`` takes ``groups`` and ``unlabelled``, and routes the rest to the estimator."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self._template, method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(AttributeError):  # Any object with predict will do, tags or none.
            inner = get_tags(self._template).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    @property
    def _template(self) -> Any:
        return LinearClassifier() if self.estimator is None else self.estimator

    @property
    def _deployed(self) -> Any:
        check_is_fitted(self)
        return self.estimator_

    @property
    def _is_unchanged(self) -> bool:
        return model_digest(self._deployed) == self._certificate.model_hash

    def _adopt(self, certified: Certified) -> Self:
        if has_own_predict(self):
            own = f"The predict of {type(self).__name__} answers as its estimator_ does."
            message = "The certificate is of estimator_, not of this subclass's own predict."
            warnings.warn(f"{message} Put that rule inside the estimator.", stacklevel=3)
            certified = certified.assuming(own)
        assert isinstance(certified.model, ForeignModel)
        self.estimator_, self._certificate = certified.model.estimator, certified.certificate
        self._held_out, self._input_fingerprints = certified.evidence, certified.input_fingerprints
        return self

    def _classes(self) -> Array:
        classes = ForeignModel(self._deployed).classes
        return self._deployed.classes_ if classes is None else classes

    def _probabilities(self, X: Any) -> Iterator[Floats]:
        return ForeignModel(self._deployed).probabilities(as_rows(X))

    def _evidence(self) -> Evidence | None:
        return self._held_out if self._is_unchanged else None


def carrying_certificate(outer: CertifiedClassifier, certified: Certified) -> CertifiedClassifier:
    return outer._adopt(certified)


def held_out_evidence(outer: CertifiedClassifier) -> Evidence | None:
    return outer._evidence()


def history_of(model: Any) -> History:
    while isinstance(model, FrozenEstimator):
        model = model.estimator
    if isinstance(model, Model):
        return History.of(model._parts)
    if isinstance(model, CertifiedClassifier) and (certificate := model.certificate_):
        return History(model._input_fingerprints, (certificate,))
    return History()


def foreign_source(
    model: Any, X: Any, y: Any, request: Request, extras: Extras, arguments: dict[str, Any]
) -> tuple[Stored, Extras]:
    """A fitted estimator beside arrays or Dask collections."""
    adapted = ForeignModel(deployed(model))
    if not is_dask(X):
        classes, head = adapted.classes, adapted.fitted and adapted.fitted.head
        if y is not None and (head.is_multi_label if head else request.measure or are_several(y)):
            classes = Targets.of(y).classes if classes is None else classes
            y = as_tuples(y, classes)
        rows = replace(Examples.labelled(X, y), fit_arguments=arguments)
        return InMemory(adapted, rows, classes), extras
    if adapted.classes is None:
        raise InputError(
            "On Dask input, a model must be fitted and list its classes_; this "
            f"{type(adapted.estimator).__name__} does not. Compute its predictions, and certify "
            "those."
        )
    rows, extras = cluster_examples(X, y, request, extras)
    return OnCluster(adapted, rows), extras


def cluster_examples(
    X: Any, y: Any, request: Request, extras: Extras, sample_weight: Any = None
) -> tuple[Examples, Extras]:
    request.require_holdout("Dask arrays and data frames need")
    extras.check(request)
    if y is None:
        raise InputError(NO_LABELS)
    blocks = labelled_blocks(X, y, sample_weight, groups=extras.groups)
    weights = {} if sample_weight is None else {"sample_weight": blocks.fetch("sample_weight")}
    groups = None if extras.groups is None else blocks.fetch("groups")
    return Examples(blocks, blocks.fetch("y"), weights), Extras(groups)


def _fit_in_memory(
    template: Any, X: Any, y: Any, request: Request, extras: Extras, arguments: dict[str, Any]
) -> Certified:
    if hasattr(template, "__sklearn_tags__") and get_tags(template).input_tags.pairwise:
        raise InputError(
            "The columns of a precomputed kernel are rows too, so none can be held out. Fit "
            "the estimator on some rows, and give the others to manyclass.certify."
        )
    if not count_rows(X := as_rows(X)):
        raise InputError("X has no rows.")
    for validation in validation_sets(arguments):
        require_apart(row_fingerprints(X), validation)
    if are_several(y):
        return _fit_several_labels(template, X, y, request, extras, arguments)
    classes, codes = inputs.encode_labels(y, count_rows(X))
    if looks_inside(request) and not is_splitting(request):  # A refusal should not wait for a fit.
        front, last = steps_of(template, is_fitted=False)
        count_fixed(front)
        refuse_column_map(isinstance(last, LinearClassifier) and last.max_features is not None)
    rows = Examples(X, classes[codes], arguments)
    return fit_certified(partial(fitted_on, template), rows, codes, request, extras)


def _fit_several_labels(
    template: Any, X: Any, Y: Any, request: Request, extras: Extras, arguments: dict[str, Any]
) -> Certified:
    """The estimator is given its rows' labels in the user's own form."""
    is_ours = isinstance(steps_of(template, is_fitted=False)[1], Classifier)
    Y = np.asarray(Y) if hasattr(Y, "columns") and not is_ours else as_rows(Y)

    def learn(kept: Examples) -> Predictor:
        others = dict(kept.fit_arguments)
        labels = others.pop("Y")
        return fitted_on(template, replace(kept, labels=labels, fit_arguments=others))

    rows = replace(Examples.labelled(X, as_tuples(Y)), fit_arguments=arguments | {"Y": Y})
    return fit_certified(learn, rows, split_codes(rows.labels), request, extras)


def _fit_on_cluster(
    template: Any, X: Any, y: Any, request: Request, extras: Extras, arguments: dict[str, Any]
) -> Certified:
    """The split is the one that the same rows would get in memory."""
    if not isinstance(template, LinearClassifier | NormSearch):
        raise InputError(
            f"A {type(template).__name__} cannot be fitted on a cluster. Give a LinearClassifier "
            "or a NormSearch; or fit it on some rows, and give the others to manyclass.certify."
        )
    rows, extras = cluster_examples(X, y, request, extras, arguments.pop("sample_weight", None))
    for validation in validation_sets(arguments):
        require_apart(np.concatenate(rows.X.map(lambda part: row_fingerprints(part.X))), validation)

    def learn(kept: Examples) -> Predictor:  # The blocks carry their own weights.
        return fitted_on(template, Examples(kept.X, kept.labels, arguments))

    codes = inputs.encode_labels(rows.labels, len(rows))[1]
    rows = replace(rows, fit_arguments=arguments | rows.fit_arguments)
    return fit_certified(learn, rows, codes, request, extras)


def seed_from(random_state: Any) -> int:
    """A plain number, so that the certificate can record it."""
    parameters.check_parameters({"random_state": random_state, "C": None, "radius": None})
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(parameters.generator(random_state).integers(2**31))
