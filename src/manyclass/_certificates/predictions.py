"""Evidence from plain arrays, for a model that only its predictions speak for."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.hashes import RowsDigest, digest
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._core.wording import listed
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes, as_labels

_NUMBERED_COLUMNS = "The columns of scores belong to the labels 0, 1, 2 and so on, in that order."
_RANKED_COLUMNS = "The columns of predictions are labels, the best first, and no scores or votes."
_SAY_WHICH = (
    "If each column belongs to a class, name the columns with classes=. If they rank labels, give "
    "the first column alone, or for three classes or more, integers that differ within a row."
)


def evidence_from(
    predictions: Any, labels: Array, classes: Any, rows: Integers, top_k: int
) -> tuple[Evidence, Array]:
    """From ``rows`` of labels, of ranked labels, or of scores. Also returns the classes."""
    given = untensored(predictions)
    table = given.toarray() if sparse.issparse(given) else np.asarray(given)
    table = as_labels(predictions, "The predictions")[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or len(table) != len(labels) or not table.size:
        raise InputError(
            f"The predictions have shape {table.shape}, and there are {len(labels):,} labels. Give "
            "a fitted classifier, or for each row a label, ranked labels or a score a class."
        )
    assumptions: tuple[str, ...] = ()
    named = _named_columns(predictions, labels)
    has_scores = table.shape[1] > 1 and (
        classes is not None or _are_scores(table, labels, is_named=named is not None)
    )
    if has_scores and (classes := named if classes is None else classes) is None:
        _refuse_unnamed_indicators(predictions, table)
        assumptions = (_NUMBERED_COLUMNS,)
    elif not has_scores and _may_be_votes(table, labels):
        warnings.warn(
            "The predictions were read as ranked labels, but they look like scores or votes. If "
            "so, the certificate is wrong: name the columns with classes=.",
            stacklevel=4,
        )
        assumptions = (_RANKED_COLUMNS,)
    table, labels = table[rows], labels[rows]
    if has_scores:
        classes = _score_columns(table, labels, classes)
        evidence = _of_scores(table.astype(np.float64), LabelCodes(classes).of(labels))
    else:
        classes = np.fromiter(dict.fromkeys(labels.tolist()), object)
        evidence = _of_labels(table, labels, classes, top_k)
    evidence = replace(
        evidence,
        assumptions=assumptions,
        model_hash=digest(table),
        data_hash=str(RowsDigest().add(np.zeros(0), labels)),
    )
    return evidence, classes


def softmax(scores: Floats) -> Floats:
    return ranking.probabilities(scores.clip(-1e300, 1e300), 1)


def checked_scores(scores: Floats, name: str) -> Floats:
    if np.isnan(scores).any():
        raise InputError(f"{name} holds NaN, which ranks no label. Mend the model or the rows.")
    return scores


def _are_scores(table: Array, labels: Array, *, is_named: bool) -> bool:
    """Or else ranked labels. A table that could be either is refused: the two readings differ."""
    if table.dtype.kind in "SU" and not np.isin(table, ["0", "1"]).all():
        return False
    try:
        numbers = table.astype(np.float64)
    except (TypeError, ValueError):
        return False
    is_float = table.dtype.kind == "f"
    if _are_indicators(numbers):
        if table.shape[1] == 2 and not (is_float or is_named):
            raise InputError(f"The predictions may be one-hot, or ranked labels. {_SAY_WHICH}")
        return True
    if table.dtype.kind == "O" and any(isinstance(cell, str) for cell in table[:, 0].tolist()):
        return False
    if (np.nan_to_num(numbers) % 1).any():
        return is_float or not _are_labels(np.unique(numbers[:, 0]), labels).all()
    ordered = np.sort(numbers, axis=1)
    twice = np.unique(ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]])
    if is_float:
        is_ambiguous = not len(twice) and _are_labels(np.unique(numbers), labels).all()
    else:
        is_ambiguous = _are_labels(twice, labels).any()  # A ranking may repeat what pads it.
    if is_ambiguous:
        raise InputError(f"The predictions may be scores or votes, or ranked labels. {_SAY_WHICH}")
    return is_float


def _may_be_votes(table: Array, labels: Array) -> bool:
    """Every label is the number of a column, and some cell is too large to be one."""
    if table.shape[1] < 2 or table.dtype.kind not in "iu" or labels.dtype.kind not in "biuf":
        return False
    return bool(0 <= labels.min() <= labels.max() < table.shape[1] <= table.max())


def _are_indicators(numbers: Floats) -> bool:
    """Two values in all, such as 0 and 1. In three columns or more, no ranking has so few."""
    low, high = numbers.min(), numbers.max()
    if not ((numbers == low) | (numbers == high)).all():
        return False
    return numbers.shape[1] > 2 or {low, high} <= {0, 1} or {low, high} == {-1, 1}


def _are_labels(values: Array, labels: Array) -> Array:
    """Of values that are distinct."""
    codes = LabelCodes(values).of(np.fromiter(set(labels.tolist()), object))
    return np.isin(np.arange(len(values)), codes)


def _column_names(frame: Any) -> list[Any]:
    """Empty for an array, and for a frame whose columns are only numbered."""
    names = getattr(frame, "column_names", getattr(frame, "columns", ()))
    is_numbered = getattr(names, "start", None) == 0 and getattr(names, "step", None) == 1
    return [] if is_numbered else list(names)


def _named_columns(frame: Any, labels: Array) -> Array | None:
    """The names of a frame's columns, if those are labels."""
    classes = np.fromiter(_column_names(frame), object)
    return classes if len(classes) and _are_labels(classes, labels).any() else None


def _refuse_unnamed_indicators(frame: Any, table: Array) -> None:
    """A label that is never predicted has no dummy column, so their order says nothing."""
    if (names := _column_names(frame)) and _are_indicators(table.astype(np.float64)):
        raise InputError(
            f"The one-hot columns ({listed(names, 3)}) are not named after labels. Give each "
            "column's label with classes=."
        )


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


def _of_scores(scores: Floats, codes: Integers) -> Evidence:
    scores = checked_scores(scores, "The array of scores")
    are_probabilities = scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=1e-4)
    return Evidence.of_scores(
        scores, codes, scores.clip(0, 1) if are_probabilities else softmax(scores)
    )


def _of_labels(ranked: Array, labels: Array, classes: Array, top_k: int) -> Evidence:
    if ranked.shape[1] < top_k:
        raise InputError(f"Top-{top_k} error needs scores, or the best {top_k} labels of each row.")
    codes = LabelCodes(classes).of(labels)
    is_hit = LabelCodes(classes).of(ranked.ravel()).reshape(ranked.shape) == codes[:, None]
    is_hit &= np.array([label is not None and label == label for label in labels.tolist()])[:, None]
    ranks = np.where(is_hit.any(axis=1), is_hit.argmax(axis=1) + 1.0, np.inf)
    return Evidence.of(codes, ranks, ranks > 1)
