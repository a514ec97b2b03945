"""Evidence on rows with several labels, from what any library predicts for them."""

from collections.abc import Set
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.hashes import RowsDigest, digest
from manyclass._certificates.predictions import checked_scores
from manyclass._core.arrays import Array, Floats, Integers, concatenated_ranges, is_dask
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._core.wording import counted
from manyclass._prediction.labels import LabelCodes, as_labels
from manyclass._prediction.targets import Targets, is_collection

_BLOCK_CELLS = 2**21
_NUMBERED_COLUMNS = "The columns of the predictions belong to the labels 0, 1, 2 and so on."


def multi_label_evidence_from(
    predictions: Any, Y: Any, classes: Any, rows: Integers, *, needs_sets: bool
) -> Evidence:
    """From ``rows`` of an indicator, of scores, or of lists of labels with the best first."""
    classes = None if classes is None else as_labels(classes, "classes")
    truth, assumptions = Targets.of(Y), list[str]()
    if classes is not None and truth.form != "lists":
        truth = Targets.of(Y, classes)
    if (table := _as_table(predictions, truth, classes)) is None:
        lists = ranked_lists(predictions)
        _require_rows(len(lists), truth)
        chosen = [lists[row] for row in rows.tolist()]
        evidence, model_hash = evidence_of_lists(truth[rows], chosen), digest(chosen)
    else:
        _require_rows(table.shape[0], truth)
        if classes is None:
            classes, assumptions = _column_labels(predictions, table.shape[1], truth)
        if len(classes) != table.shape[1]:
            raise InputError(
                f"The predictions have {counted(table.shape[1], 'column')}, for "
                f"{counted(len(classes), 'label')}. Name the columns with classes=."
            )
        evidence = _of_table(truth[rows].among(classes), table[rows], needs_sets)
        model_hash = digest(table[rows])
    data_hash = str(RowsDigest().add(np.zeros(0), as_tuples(truth[rows])))
    return replace(
        evidence, assumptions=tuple(assumptions), model_hash=model_hash, data_hash=data_hash
    )


def evidence_of_lists(truth: Targets, lists: list[list[Any]]) -> Evidence:
    """Each list is both the row's answer and its ranking."""
    sizes = np.fromiter(map(len, lists), np.int64, len(lists))
    labels = np.fromiter((label for row in lists for label in row), object)
    rows = np.arange(len(lists)).repeat(sizes)
    columns = concatenated_ranges(sizes)
    codes = LabelCodes(truth.classes).of(labels)
    # Two spellings of one label must not count as two hits.
    firsts = np.unique(rows * (len(truth.classes) + 1) + codes + 1, return_index=True)[1]
    is_true = np.zeros((len(lists), max(sizes.max(), 1)), bool)
    is_true[rows[firsts], columns[firsts]] = truth.has(rows[firsts], codes[firsts])
    scores = np.broadcast_to(-np.arange(is_true.shape[1], dtype=np.float64), is_true.shape)
    return Evidence.of_tags(truth, Targets.of_labels(labels, sizes, truth.classes), is_true, scores)


def as_tuples(Y: Any, classes: Array | None = None) -> Array:
    """The form in which several labels a row go wherever one label a row does.

    ``classes`` name the columns of an indicator. Labels that are none of them are kept.
    """
    if are_tuples(Y):
        return Y
    targets = Targets.of(Y)
    if classes is not None and targets.form not in ("lists", "single"):
        if not hasattr(Y, "columns"):
            targets = Targets.of(Y, classes)
        elif (
            targets.classes.dtype.kind == "i" or (LabelCodes(classes).of(targets.classes) < 0).all()
        ):
            targets = Targets.of(np.asarray(Y), classes)
    return np.fromiter(map(tuple, targets.lists()), object, len(targets))


def are_tuples(labels: Any) -> bool:
    is_vector = isinstance(labels, np.ndarray) and labels.ndim == 1
    return is_vector and len(labels) > 0 and isinstance(labels[0], tuple)


def truth_of(labels: Array, classes: Array) -> Integers | Targets:
    """Each row's class number, or its several."""
    if not are_tuples(labels):
        return LabelCodes(classes).of(labels)
    sizes = np.fromiter(map(len, labels), np.int64, len(labels))
    return Targets.of_labels(np.fromiter(chain.from_iterable(labels), object), sizes, classes)


def are_several(y: Any) -> bool:
    """Whether these true labels are an indicator, or a list for each row."""
    if len(getattr(y, "shape", ())) == 2:
        return not is_dask(y) and bool(y.shape[1] > 1)
    if (
        is_dask(y)
        or not hasattr(y, "__len__")
        or getattr(getattr(y, "dtype", None), "kind", "O") != "O"
    ):
        return False
    # Lists of one label each have always been taken as a column.
    return any(is_collection(row) and (len(row) != 1 or isinstance(row, Set)) for row in y)


def _require_rows(n_rows: int, truth: Targets) -> None:
    if n_rows != len(truth) or not n_rows:
        raise InputError(
            f"The predictions have {counted(n_rows, 'row')}, and the true labels {len(truth):,}. "
            "Give a fitted classifier, or for each row its labels, or a score for each label."
        )


def _as_table(predictions: Any, truth: Targets, classes: Array | None) -> Any:
    """With a column for each label. None if the rows list labels."""
    if sparse.issparse(given := untensored(predictions)):
        return sparse.csr_matrix(given)
    if isinstance(given, list | tuple) and (
        len({len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in given}) != 1
    ):
        return None
    table = np.asarray(given)
    if table.ndim != 2 or table.dtype.kind not in "biuf" or not table.size:
        return None
    width = len(truth.classes if classes is None else classes)
    is_known = classes is not None or truth.form != "lists"
    if table.dtype.kind == "b" or (table.dtype.kind == "f" and (table != table.round()).any()):
        return table
    ordered = np.sort(table, axis=1)
    could_rank = not (ordered[:, 1:] == ordered[:, :-1])[ordered[:, 1:] >= 0].any()
    if is_known and table.shape[1] == width:
        if could_rank and width > 2:
            raise InputError(
                "The predictions may be scores, or every label in order. Give scores as fractions, "
                "or only the first few labels."
            )
        return table
    return None if could_rank else table


def ranked_lists(predictions: Any) -> list[list[Any]]:
    """A set has no order, so it gets one that does not depend on the process."""
    if not np.iterable(predictions) or isinstance(predictions, str):
        raise InputError(f"A {type(predictions).__name__} is no classifier, and no predictions.")
    rows = np.asarray(predictions).tolist() if hasattr(predictions, "__array__") else predictions
    found = []
    for row in rows:
        labels = list(row) if is_collection(row) else [row]
        if any(map(is_collection, labels)):
            raise InputError(
                f"The predictions hold {labels[0]!r} where a label should be. Give each row's "
                "labels alone, the best first, or a table with a score for each label."
            )
        labels = [label for label in labels if label is not None]
        found.append(sorted(labels, key=str) if isinstance(row, set | frozenset) else labels)
    return found


def _column_labels(predictions: Any, width: int, truth: Targets) -> tuple[Array, list[str]]:
    names = np.fromiter(getattr(predictions, "columns", ()), object)
    if len(names) and (LabelCodes(names).of(truth.classes) >= 0).any():
        return names, []
    if truth.form not in ("lists", "single"):
        return truth.classes, []
    if not (LabelCodes(np.arange(width)).of(truth.classes) >= 0).all():
        raise InputError(
            f"The labels are not the numbers of the predictions' {width:,} columns. Name the "
            "columns with classes=, or give each row's labels as a list."
        )
    return np.arange(width), [_NUMBERED_COLUMNS]


def _of_table(truth: Targets, table: Any, needs_sets: bool) -> Evidence:
    is_sparse = sparse.issparse(table)
    values = checked_scores(table.data if is_sparse else table, "The array of scores")
    is_indicator = bool(((values == 0) | (values == 1)).all())
    if needs_sets and not is_indicator:
        raise InputError(
            "Precision, recall and F1 are measures of the labels that a model gives, and these are "
            "scores. Give 0 or 1 for each label, such as scores >= 0.5, or each row's labels."
        )
    found, size = [], max(1, _BLOCK_CELLS // table.shape[1])
    for start in range(0, len(truth), size):
        own, block = truth[start : start + size], table[start : start + size]
        scores = _dense(block) if is_sparse else block.astype(np.float64)
        rows, codes = np.nonzero((scores == 1) & is_indicator)
        given = Targets.of_pairs(rows, codes, len(own), truth.classes)
        if is_indicator:  # It ranks no label that it does not give.
            scores = np.where(scores == 1, 1.0, -np.inf)
        found.append(Evidence.of_tags(own, given, own.indicator().toarray(), scores))
    return Evidence.joined(found)


def _dense(block: Any) -> Floats:
    """A label without a stored score is not ranked."""
    scores, entries = np.full(block.shape, -np.inf), block.tocoo()
    scores[entries.row, entries.col] = entries.data
    return scores
