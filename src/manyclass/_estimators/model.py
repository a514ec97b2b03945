"""A classifier together with the preprocessing that leads to it from the user's data."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.base import Classifier
from manyclass._estimators.certification.cases import chances_of
from manyclass._estimators.certification.guarantees import Guarantees
from manyclass._estimators.certified import CertifiedClassifier
from manyclass._estimators.optional import available_if
from manyclass._estimators.steps import steps_of
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.plain import PlainEncoder
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._prediction import ranking
from manyclass._readers.bare_text import names_data
from manyclass._readers.batch import Batch
from manyclass._readers.sources import as_path, read_batches


class UnknownFeatureWarning(UserWarning):
    """A LIBSVM file has indices that the training rows did not."""


@dataclass(frozen=True)
class Parts:
    """What a model is made of. The package works with this; users see it as a :class:`Model`."""

    classifier: Classifier
    encoder: Encoder
    label_column: str | None = None
    certificates: Mapping[int, Certificate] = field(default_factory=dict)  # By top_k.
    provenance: Mapping[str, Any] = field(default_factory=dict)
    evidence: Evidence | None = None  # How it did on held-out rows.
    training_groups: Array | None = None  # The prints of their names.

    def read(self, data: Any, *, to_predict: bool = False) -> Iterator[Batch]:
        """New rows, read as the training file was unless they show otherwise."""
        return read_batches(data, getattr(self.encoder, "style", None), to_predict=to_predict)

    def takes_as_text(self, data: object) -> bool:
        """Whether this is a text to classify, and no file's name."""
        columns = self.encoder.columns if isinstance(self.encoder, TableEncoder) else []
        is_for_text = len(columns) == 1 and isinstance(columns[0], TextColumn)
        return is_for_text and isinstance(data, str) and not names_data(data)

    def scores(self, batches: Iterable[Batch]) -> Iterator[Floats]:
        """Blocks of scores, in the rows' order. Warns at the end if entries were dropped."""
        n_dropped = 0
        for batch in batches:
            matrix, dropped = self.encoder.encode(batch)
            n_dropped += dropped
            yield from self.classifier._score_blocks(matrix, batch.where)
        if n_dropped:
            warn_of_dropped(batch, n_dropped)


def warn_of_dropped(batch: Batch, n_dropped: int) -> None:
    if n_dropped:
        warnings.warn(
            f"{batch.origin.name}: ignored {counted(n_dropped, 'value')} of features "
            "that the model does not have.",
            UnknownFeatureWarning,
            stacklevel=3,
        )


class Model(Guarantees):
    """What :func:`manyclass.train` returns: preprocessing, a classifier and its certificates.

    Its methods take a data file of any format that ``train`` reads, as a path or a
    :class:`DataFile`; a data frame; a dictionary of columns, or of one row's cells; an array with
    the training columns in their order; or, for one text column, a list of texts, or one text that
    names no file. There is an answer for each row, so one row gives an array of length one.
    A model cannot be changed, so its certificates always speak of it.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    @property
    def classes_(self) -> Array:
        """The labels as they were written, sorted. Every output has its columns in this order."""
        return self._parts.classifier.classes_.copy()

    @property
    def certificate_(self) -> Certificate | None:
        """The bound on the error; None if the model was trained without one."""
        return self._parts.certificates.get(1)

    @property
    def top5_certificate_(self) -> Certificate | None:
        """The bound on the top-5 error. Each of the two has its own delta."""
        return self._parts.certificates.get(5)

    @property
    def classifier_(self) -> Classifier:
        """A copy of the fitted classifier, which takes the preprocessed features."""
        return copy.deepcopy(self._parts.classifier)

    @property
    def provenance_(self) -> dict[str, Any]:
        """Which data, rows, seed and software made the model."""
        return copy.deepcopy(dict(self._parts.provenance))

    def predict(self, X: Any) -> Array:
        """The best label of each row."""
        return self.predict_top_k(X, 1)[:, 0]

    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first: shape (n, min(k, n_classes))."""
        k = ranking.checked_k(k)
        return self.classes_[self._reduce(X, lambda scores: ranking.top_k(scores, k))]

    @available_if(lambda model: model._parts.classifier.predict_proba)
    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n, n_classes). Only the logistic loss, or tuning, gives them."""
        temperature = self._parts.classifier.temperature_
        return self._reduce(X, lambda scores: ranking.probabilities(scores, temperature or 1))

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n, n_classes); for two classes, the second's minus the first's."""
        return self._reduce(X, ranking.decision_values)

    def __repr__(self) -> str:
        classes = counted(len(self.classes_), "class", "classes")
        certificate = self.certificate_ or "no certificate"
        return f"<Model of {classes} on {self._parts.encoder.describe()}: {certificate}>"

    def _classes(self) -> Array:
        return self.classes_

    def _chances(self, X: Any) -> Iterator[Floats]:
        return (chances_of(self._parts.classifier, scores) for scores in self._scores(X))

    def _evidence(self) -> Evidence | None:
        return self._parts.evidence

    def _reduce(self, X: Any, reduce: Callable[[Floats], Array]) -> Array:
        return np.concatenate([reduce(block) for block in self._scores(X)])

    def _scores(self, X: Any) -> Iterator[Floats]:
        X = [X] if self._parts.takes_as_text(X) else X
        return self._parts.scores(self._parts.read(X, to_predict=True))


def parts_of(model: object, index_base: int = 1) -> Parts:
    """The parts of a model, or of a bare classifier, which takes numbers as they are."""
    if isinstance(model, Model):
        return model._parts
    if isinstance(model, CertifiedClassifier):
        certificate, (front, last) = model.certificate_, steps_of(model)
        return replace(
            parts_of(model.estimator_ if front else last, index_base),
            certificates={certificate.top_k: certificate} if certificate else {},
            evidence=model._held_out if certificate else None,
        )
    if not isinstance(model, Classifier):
        kind = type(model).__name__
        raise TypeError(f"Expected a manyclass Model or classifier, not {kind}.")
    check_is_fitted(model)
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    return Parts(model, PlainEncoder(model.n_features_in_, names, index_base))


def parts_for_data(model: object, data: Any, index_base: int | None) -> Parts:
    """:func:`parts_of`, with the index base of a LIBSVM file settled."""
    parts = parts_of(model)
    if index_base not in (None, 0, 1):
        raise InputError(f"index_base must be 0 or 1, not {index_base!r}.")
    if isinstance(model, Model):
        if index_base is None:
            return parts
        if not isinstance(parts.encoder, IndexedEncoder):
            raise InputError("This model reads a table's columns. Leave out the index base.")
        return replace(parts, encoder=parts.encoder.renumbered(int(index_base)))
    if index_base is None:
        index_base = _evident_base(data, parts.encoder.n_features) if as_path(data) else 1
    return parts_of(model, index_base)


def _evident_base(path: Any, n_features: int) -> int:
    """Only index 0, or index ``n_features``, settles it; a wrong guess would shift each column."""
    has_last = False
    for batch in read_batches(path):
        if batch.kind != "libsvm":
            return 1
        if (batch.cells.indices == 0).any():
            return 0
        has_last = has_last or bool((batch.cells.indices == n_features).any())
    if not has_last:
        raise InputError(
            f"{path} uses neither index 0 nor index {n_features}, so its features could be "
            "numbered from either, and a model fitted on arrays cannot tell. "
            "Give --index-base 0 or --index-base 1 (index_base= in Python)."
        )
    return 1
