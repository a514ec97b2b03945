"""What a model answers, where only its own methods can say."""

from typing import Any

import numpy as np

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.predictions import checked_scores, softmax
from manyclass._certify.examples import count_rows
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._estimators.steps import steps_of
from manyclass._prediction.labels import LabelCodes, as_labels
from manyclass._prediction.metrics import label_ranks
from manyclass._prediction.ranking import UNKNOWN

# A model may give an outlier no probability at all. A threshold of 0 must still let it through.
_LEAST_PROBABILITY = 1e-300


def evidence_of(
    model: Any, classes: Array, top_k: int, with_probabilities: bool, X: Any, codes: Integers
) -> Evidence:
    """``predict`` is what is deployed, so it decides. The scores can only add ties."""
    misses = (LabelCodes(classes).of(predictions_of(model, X)) != codes) | (codes == UNKNOWN)
    if (scores := _scores(model, X)) is None:
        if top_k > 1:
            raise _no_scores(model, "Top-k error needs")
        return Evidence.of(codes, np.where(misses, np.inf, 1), misses)
    ranks = label_ranks(scores, codes, loses_ties=True)
    misses |= (ranks > 1) & (scores[np.arange(len(codes)), codes] == scores.max(axis=1))
    probabilities = probabilities_of(model, X, scores) if with_probabilities else None
    return Evidence.of(codes, ranks, misses, probabilities)


def predictions_of(model: Any, X: Any) -> Array:
    predictions = as_labels(model.predict(X), "The result of predict")
    if len(predictions) != count_rows(X):
        raise InputError(f"predict gave {len(predictions):,} labels for {count_rows(X):,} rows.")
    return predictions


def probabilities_of(model: Any, X: Any, scores: Floats | None = None) -> Floats:
    if hasattr(model, "predict_proba"):
        found = np.asarray(untensored(model.predict_proba(X)), np.float64)
        return checked_scores(found, "The result of predict_proba").clip(_LEAST_PROBABILITY, 1)
    if (scores := _scores(model, X) if scores is None else scores) is None:
        raise _no_scores(model, "Label sets and abstention need")
    return softmax(scores)


def _scores(model: Any, X: Any) -> Floats | None:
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


def _no_scores(model: Any, what_needs: str) -> InputError:
    return InputError(
        f"{what_needs} a score for each class, and this {type(model).__name__} has none. "
        "Give a model with classes_, and decision_function or predict_proba."
    )
