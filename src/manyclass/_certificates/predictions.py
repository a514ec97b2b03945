"""Evidence from plain arrays, for a model that only its predictions speak for."""

from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._certificates.evidence import Evidence, Outcomes
from manyclass._certificates.hashes import RowsDigest, digest
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes, as_labels


def evidence_from(
    predictions: Any, labels: Array, classes: Any, rows: Integers, top_k: int
) -> tuple[Evidence, Array]:
    """From ``rows`` of labels, of ranked labels, or of scores. Also returns the classes."""
    table = np.asarray(untensored(predictions))
    table = as_labels(predictions, "The predictions")[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or len(table) != len(labels) or not table.size:
        raise InputError(
            f"The predictions have shape {table.shape}, and there are {len(labels):,} labels. Give "
            "a fitted classifier, or for each row a label, ranked labels or a score a class."
        )
    table, labels = table[rows], labels[rows]
    if table.shape[1] > 1 and (classes is not None or table.dtype.kind == "f"):
        classes = _score_columns(table, labels, classes)
        outcomes = _of_scores(table.astype(np.float64), LabelCodes(classes).of(labels))
    else:
        classes = np.fromiter(dict.fromkeys(labels.tolist()), object)
        outcomes = _of_labels(table, labels, classes, top_k)
    hashes = digest(table), str(RowsDigest().add(np.zeros(0), labels))
    return replace(Evidence.gather([outcomes]), model_hash=hashes[0], data_hash=hashes[1]), classes


def softmax(scores: Floats) -> Floats:
    return ranking.probabilities(scores.clip(-1e300, 1e300), 1)


def checked_scores(scores: Floats, name: str) -> Floats:
    if np.isnan(scores).any():
        raise InputError(f"{name} holds NaN, which ranks no label. Mend the model or the rows.")
    return scores


def _score_columns(table: Array, labels: Array, classes: Any) -> Array:
    if classes is None:
        are_numbers = labels.dtype.kind in "biu" or (labels.dtype.kind == "f" and (table % 1).any())
        if not are_numbers or labels.min() < 0 or labels.max() >= table.shape[1]:
            raise InputError(
                f"The labels are not the numbers of the {table.shape[1]:,} columns of scores. Name "
                "the columns with classes=, or give ranked labels as integers or strings."
            )
        return np.arange(table.shape[1])
    if len(classes := as_labels(classes, "classes")) != table.shape[1]:
        raise InputError(f"There are {table.shape[1]:,} columns of scores, and classes differs.")
    return classes


def _of_scores(scores: Floats, codes: Integers) -> Outcomes:
    scores = checked_scores(scores, "The array of scores")
    are_chances = scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=1e-4)
    return Outcomes.of_scores(scores, codes, scores.clip(0, 1) if are_chances else softmax(scores))


def _of_labels(ranked: Array, labels: Array, classes: Array, top_k: int) -> Outcomes:
    if ranked.shape[1] < top_k:
        raise InputError(f"Top-{top_k} error needs scores, or the best {top_k} labels of each row.")
    codes = LabelCodes(classes).of(labels)
    is_hit = LabelCodes(classes).of(ranked.ravel()).reshape(ranked.shape) == codes[:, None]
    is_hit &= np.array([label is not None and label == label for label in labels.tolist()])[:, None]
    places = np.where(is_hit.any(axis=1), is_hit.argmax(axis=1) + 1.0, np.inf)
    return Outcomes(codes, places, places > 1)
