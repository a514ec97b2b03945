"""What a model answers, where only its own methods can say."""

from typing import Any

import numpy as np

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.multi_label_predictions import evidence_of_lists, ranked_lists
from manyclass._certificates.predictions import checked_scores, softmax
from manyclass._certify.examples import count_rows
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.csr import is_sparse
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._estimators.steps import steps_of
from manyclass._prediction.labels import LabelCodes, as_labels
from manyclass._prediction.metrics import label_ranks
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets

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


def tag_evidence_of(model: Any, X: Any, truth: Targets) -> Evidence:
    """``predict`` gives the sets, and the scores the ranking. Without scores, it gives both."""
    predicted = model.predict(X)
    given = Targets.of(predicted, truth.classes, "The result of predict")
    if len(given) != len(truth):
        raise InputError(f"predict gave labels for {len(given):,} of {len(truth):,} rows.")
    chances = label_chances(model, X, len(truth.classes))
    if chances is None and given.form in ("lists", "single"):
        return evidence_of_lists(truth, ranked_lists(predicted))
    scores: Floats = (
        np.where(given.indicator().toarray(), 1.0, -np.inf) if chances is None else chances
    )
    return Evidence.of_tags(truth, given, truth.indicator().toarray(), scores, chances)


def tags_of(model: Any, classes: Array, threshold: float, X: Any) -> Targets:
    chances = label_chances(model, X, len(classes))
    assert chances is not None
    rows, codes = np.nonzero(chances >= threshold)
    return Targets.of_pairs(rows, codes, len(chances), classes)


def label_chances(model: Any, X: Any, n_labels: int) -> Floats | None:
    """Each label's own probability, or else a number from 0 to 1 that rises with its score."""
    name = next((n for n in ("predict_proba", "decision_function") if hasattr(model, n)), None)
    if name is None or not hasattr(model, "classes_"):
        return None
    found = untensored(getattr(model, name)(X))
    if isinstance(model.classes_, list) and np.ndim(model.classes_[0]) and isinstance(found, list):
        pairs = zip(found, model.classes_, strict=True)  # A table for each label.
        found = np.column_stack([table @ (np.asarray(own) == 1) for table, own in pairs])
    table: Floats = np.asarray(found.toarray() if is_sparse(found) else found, np.float64)
    if table.shape[1:] != (n_labels,):
        return None
    table = checked_scores(table, f"The result of {name}")
    # Unlike a sigmoid, this does not round large scores to a tie.
    return table.clip(0, 1) if name == "predict_proba" else 0.5 + np.arctan(table) / np.pi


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
