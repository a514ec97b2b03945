"""Any fitted classifier beside some rows: what it says of them, and whether it has seen them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from manyclass._certificates.evidence import Evidence, Outcomes
from manyclass._certificates.fingerprints import are_reused, row_prints, some_prints
from manyclass._certificates.hashes import RowsDigest
from manyclass._certificates.predictions import checked_scores, softmax
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._estimators.steps import (
    as_rows,
    count_rows,
    predicts_by_own_scores,
    steps_of,
    take,
    take_each,
    training_fingerprints,
    transformed,
)
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes, as_labels
from manyclass._readers.batch import Batch
from manyclass._runtime.head import Head, Where, row_of_X
from manyclass._training import inputs

_BLOCK_CELLS = 2**21
# A model may give an outlier no probability at all. A threshold of 0 must still let it through.
_LEAST_CHANCE = 1e-300
_DEEPEST_PART = 3


@dataclass(frozen=True)
class Case:
    model: Any
    X: Any
    labels: Array = field(default_factory=lambda: np.zeros(0))
    fit_arguments: dict[str, Any] = field(default_factory=dict)
    known_classes: Array | None = None  # For a model that lists none, those of a larger case.

    def __len__(self) -> int:
        return count_rows(self.X)

    def take(self, rows: Integers) -> "Case":
        arguments = take_each(self.fit_arguments, len(self), rows)
        return Case(self.model, take(self.X, rows), self.labels[rows], arguments)

    def under(self, model: Any) -> "Case":
        return replace(self, model=model)

    @cached_property
    def last(self) -> Any:
        return steps_of(self.model)[1]

    @property
    def head(self) -> Head:
        return fitted_of(self.last).head

    @cached_property
    def predicts_by_own_scores(self) -> bool:
        """If not, only ``predict`` can say what the model answers."""
        return predicts_by_own_scores(self.model)

    @cached_property
    def classes(self) -> Array:
        """A model that does not list its classes is taken to know every label of these rows."""
        if (classes := getattr(self.model, "classes_", None)) is not None:
            return as_labels(classes, "The model's classes_")
        if self.known_classes is not None:
            return self.known_classes
        return np.fromiter(dict.fromkeys(self.labels.tolist()), object)

    @cached_property
    def codes(self) -> Integers:
        return LabelCodes(self.classes).of(self.labels)

    @cached_property
    def features(self) -> Matrix:
        """What the last step is given."""
        features = transformed(steps_of(self.model)[0], self.X)
        if isinstance(self.X, Batch) or not isinstance(self.last, Classifier):
            return features
        return inputs.checked_features(self.last, features, reset=False)

    @property
    def inputs(self) -> Any:
        """The rows as they are hashed. A file counts only as far as the model reads it."""
        return self.features if isinstance(self.X, Batch) else self.X

    @property
    def data_hash(self) -> str:
        return str(RowsDigest().add(self.inputs, self.labels))

    @property
    def sample_weights(self) -> Any:
        found = (v for name, v in self.fit_arguments.items() if name.endswith("sample_weight"))
        return next(found, None)

    @cached_property
    def known_prints(self) -> Array | None:
        """Of the rows that the last step remembers."""
        found = list(_remembered(self.last, _DEEPEST_PART))
        return max(found, key=len) if found else None

    @cached_property
    def input_prints(self) -> Array:
        return row_prints(self.inputs)

    @cached_property
    def model_prints(self) -> Array:
        """Of these rows in the form in which the model remembers rows, if it does."""
        is_same = self.known_prints is None or isinstance(self.X, Batch)
        return self.input_prints if is_same else row_prints(self.features)

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        """Those of the rows that are at hand: their inputs, and any other form that is compared."""
        is_same = self.known_prints is None or isinstance(self.X, Batch)
        forms = [self.inputs] if is_same else [self.inputs, as_rows(self.features)]
        return rows, [take(form, rows) for form in forms]

    def was_trained_on(self) -> bool:
        """As far as can be told: few classifiers but our own remember their rows."""
        return self.known_prints is not None and are_reused(self.known_prints, self.model_prints)

    def predictions(self) -> Array:
        if not self.predicts_by_own_scores:
            return _predictions(self.model, self.X)
        return self.classes[np.concatenate([block.argmax(axis=1) for block in self._own_scores()])]

    def chances(self) -> Iterator[Floats]:
        """Blocks of probabilities, or else of the softmax of the scores."""
        if self.predicts_by_own_scores:
            return map(self.head.precise_probabilities, self._own_scores())
        return (_foreign_chances(self.model, take(self.X, rows)) for rows in self._blocks())

    def evidence(self, top_k: int = 1, *, with_chances: bool = False) -> Evidence:
        if self.predicts_by_own_scores:
            return own_evidence(self.head, self.features, self.codes, self._where, with_chances)
        return Evidence.gather(self._foreign_outcomes(top_k, with_chances))

    @property
    def _where(self) -> Where:
        return self.X.where if isinstance(self.X, Batch) else row_of_X

    def _own_scores(self) -> Iterator[Floats]:
        return self.head.score_blocks(self.features, self._where)

    def _foreign_outcomes(self, top_k: int, with_chances: bool) -> Iterator[Outcomes]:
        """``predict`` is what is deployed, so it decides. The scores can only add ties."""
        for rows in self._blocks():
            X, codes = take(self.X, rows), self.codes[rows]
            predicted = LabelCodes(self.classes).of(_predictions(self.model, X))
            misses = (predicted != codes) | (codes == ranking.UNKNOWN)
            if (scores := _foreign_scores(self.model, X)) is None:
                if top_k > 1:
                    raise _no_scores(self.model, "Top-k error needs")
                yield Outcomes(codes, np.where(misses, np.inf, 1), misses)
                continue
            places = ranking.worst_places(scores, codes)
            misses |= (places > 1) & (scores[np.arange(len(codes)), codes] == scores.max(axis=1))
            chances = _foreign_chances(self.model, X, scores) if with_chances else None
            yield Outcomes(codes, places, misses, chances)

    def _blocks(self) -> list[Integers]:
        size = max(256, _BLOCK_CELLS // max(len(self.classes), 1))
        return np.split(np.arange(len(self)), range(size, len(self), size))


def own_evidence(
    head: Head, features: Matrix, codes: Integers, where: Where, with_chances: bool
) -> Evidence:
    def outcomes() -> Iterator[Outcomes]:
        done = 0
        for scores in head.score_blocks(features, where):
            chances = head.precise_probabilities(scores) if with_chances else None
            yield Outcomes.of_scores(scores, codes[done : (done := done + len(scores))], chances)

    return Evidence.gather(outcomes())


def _remembered(model: Any, depth: int) -> Iterator[Array]:
    """What a classifier, or one inside an ensemble or a wrapper, has kept of its training rows."""
    state = getattr(model, "__dict__", {})
    if (own := training_fingerprints(model)) is not None:
        yield own
    elif hasattr(state.get("_fit_X"), "shape"):  # Nearest neighbours.
        yield some_prints(row_prints(state["_fit_X"]))
    elif depth:
        for value in state.values():
            for part in value[:1] if isinstance(value, list) else [value]:
                if hasattr(part, "predict") or hasattr(part, "predict_proba"):
                    yield from _remembered(part, depth - 1)


def _predictions(model: Any, X: Any) -> Array:
    predictions = as_labels(model.predict(X), "The result of predict")
    if len(predictions) != count_rows(X):
        raise InputError(f"predict gave {len(predictions):,} labels for {count_rows(X):,} rows.")
    return predictions


def _foreign_scores(model: Any, X: Any) -> Floats | None:
    """A column for each class; None if the model has no such scores."""
    is_by_pairs = getattr(steps_of(model)[1], "decision_function_shape", None) == "ovo"
    for name in ("predict_proba",) if is_by_pairs else ("decision_function", "predict_proba"):
        if hasattr(model, name) and hasattr(model, "classes_"):
            scores = np.asarray(untensored(getattr(model, name)(X)), np.float64)
            if scores.shape[1:] in ((), (1,)):
                scores = np.column_stack([np.zeros(len(scores)), scores])
            if scores.shape[1:] == (len(model.classes_),):
                return checked_scores(scores, f"The result of {name}")
    return None


def _foreign_chances(model: Any, X: Any, scores: Floats | None = None) -> Floats:
    if hasattr(model, "predict_proba"):
        chances = np.asarray(untensored(model.predict_proba(X)), np.float64)
        return checked_scores(chances, "The result of predict_proba").clip(_LEAST_CHANCE, 1)
    if (scores := _foreign_scores(model, X) if scores is None else scores) is None:
        raise _no_scores(model, "Label sets and abstention need")
    return softmax(scores)


def _no_scores(model: Any, what_needs: str) -> InputError:
    return InputError(
        f"{what_needs} a score for each class, and this {type(model).__name__} has none. "
        "Give a model with classes_, and decision_function or predict_proba."
    )
