"""How well a model does on labelled data."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._certificates.fingerprints import TrainingRowsWarning, are_reused
from manyclass._certify.independence import History, has_training_labels
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._estimators.adapters import parts_for_data
from manyclass._estimators.base import Classifier
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.levels import Level, LevelMetrics
from manyclass._prediction.metrics import Metrics
from manyclass._readers.batch import Batch
from manyclass._readers.labels import MissingLabels
from manyclass._readers.sources import as_path
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._workflows.labelled import (
    beside_labels,
    check_one_source,
    encoded,
    labelled_batches,
)
from manyclass._workflows.model_files import loaded
from manyclass._workflows.outcomes import row_outcomes
from manyclass._workflows.tag_outcomes import TagOutcomes

_MOST_FINGERPRINTS = 2**20  # Later rows are not compared with the training rows.


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What was observed on some rows; unlike a certificate, it promises nothing about others.

    Attributes
    ----------
    rows : int
        How many rows were scored.
    accuracy, top_k_accuracy : float
        A row whose label the model never saw is a miss.
    top_k : int
        ``top_k_accuracy`` counts a row as right if its label is among so many best.
    macro_f1 : float
        The mean over the labels that occur in the data or in the predictions.
    log_loss : float or None
        The mean over the rows whose label the model knows; None if there is none, or if the model
        gives no probabilities.
    mean_probability : float or None
        That of the first answer. If it is above the accuracy, the model is too sure of itself.
    unseen_rows : int
        How many rows have a label that the model never saw.
    unseen_labels : tuple of str
        The labels that the model never saw, commonest first.
    rows_without_label : int
        They are left out of everything else.
    levels : tuple
        For each level of the model's hierarchy, if it has one: the ``level``, its ``n_nodes``,
        the ``rows`` whose label reaches it, their ``accuracy``, and the ``precision``, ``recall``
        and ``micro_f1`` of the answers' ancestors there.
    """

    rows: int
    accuracy: float
    top_k: int
    top_k_accuracy: float
    macro_f1: float
    log_loss: float | None
    mean_probability: float | None
    unseen_rows: int
    unseen_labels: tuple[str, ...]
    rows_without_label: int = 0
    levels: tuple[Level, ...] = ()


@dataclass(frozen=True, kw_only=True)
class MultiLabelEvaluation(Evaluation):
    """The same for several labels a row. A label that the model never saw counts as missed.

    ``accuracy`` is the share of rows whose whole set is right, and ``top_k_accuracy`` of those with
    a true label among the best ``top_k``. ``rows_without_label`` are left out of nothing.

    Attributes
    ----------
    precision_at, recall_at, ndcg_at : dict of int to float
        Means over the rows, for the best 1, 3, 5 and ``top_k`` labels.
    propensity_precision_at : dict of int to float, or None
        Rare labels count for more. None if the model does not know its labels' training counts.
    precision, recall, micro_f1 : float
        Of the sets that ``predict`` gives, over all their labels together.
    hamming_loss : float
        The share of wrong answers among all pairs of a row and a label.
    """

    precision_at: dict[int, float]
    recall_at: dict[int, float]
    ndcg_at: dict[int, float]
    propensity_precision_at: dict[int, float] | None
    precision: float
    recall: float
    micro_f1: float
    hamming_loss: float


def evaluate(
    model: Model | Classifier | str | os.PathLike[str],
    X: Any,
    y: Any = None,
    *,
    label: str | None = None,
    top_k: int = 5,
    index_base: int | None = None,
) -> Evaluation:
    """Score a model, or a model file, on labelled rows, a block of them at a time.

    It warns if the rows include ones that trained the model. A model that gives several labels a
    row gets a :class:`MultiLabelEvaluation`.

    ``y`` is left out if ``X``, a file or a data frame, holds the labels.
    ``label`` names the label column, if it is not the one that the model was trained on.
    ``index_base`` (0 or 1) numbers a LIBSVM file's features for a bare classifier.
    """
    parts = parts_for_data(loaded(model), X, index_base)
    head, top_k = parts.head, ranking.checked_k(top_k)
    check_one_source(y, label)
    missing = MissingLabels()
    rows = labelled_batches(parts, X, label, missing) if y is None else beside_labels(X, y, parts)
    if head.is_multi_label:
        return _of_tags(parts, rows, top_k, str(as_path(X) or "The data"))
    coder, metrics = LabelCodes(head.classes), Metrics(len(head.classes), [top_k])
    watched, levels = [], head.tree and LevelMetrics(head.tree, head.classes)
    for features, labels, where in encoded(parts, rows):
        codes = coder.of(labels)
        if metrics.total < _MOST_FINGERPRINTS:
            watched.append((parts.info.fingerprints_of(features), codes))
        found = row_outcomes(head, features, codes, where, metrics)
        if levels:
            levels.add(labels, codes, found.predicted)
    if not watched:
        raise InputError(f"{as_path(X) or 'The data'} has no rows.")
    _warn_of_training_rows(parts, *map(np.concatenate, zip(*watched, strict=True)))
    return Evaluation(
        rows=int(metrics.total),
        accuracy=metrics.accuracy(),
        top_k=top_k,
        top_k_accuracy=metrics.accuracy(top_k),
        macro_f1=metrics.macro_f1(len(coder.unseen)),
        log_loss=metrics.log_loss,
        mean_probability=metrics.mean_confidence,
        unseen_rows=coder.unseen.total(),
        unseen_labels=tuple(name for name, _ in coder.unseen.most_common()),
        rows_without_label=missing.count,
        levels=levels.levels() if levels else (),
    )


def _of_tags(
    parts: Parts, rows: Iterable[tuple[Batch, Array]], top_k: int, source: str
) -> MultiLabelEvaluation:
    seen, watched = TagOutcomes(parts.fitted, (1, 3, 5, top_k)), []
    metrics, head = seen.metrics, parts.head
    levels = head.tree and LevelMetrics(head.tree, head.classes)
    for features, labels, where in encoded(parts, rows):
        if metrics.n_rows < _MOST_FINGERPRINTS:
            watched.append(parts.info.fingerprints_of(features))
        given = seen.add(features, labels, where)[1]
        if levels:
            levels.add_several(labels, given)
    if not watched:
        raise InputError(f"{source} has no rows.")
    _warn_of_training_rows(parts, np.concatenate(watched), None)
    if not metrics.actual.any():
        warnings.warn(
            f"{source}: no row has a label that the model knows, so nothing counts as right. "
            "Check the label column (--label; label= in Python).",
            stacklevel=3,
        )
    return MultiLabelEvaluation(
        rows=metrics.n_rows,
        accuracy=metrics.n_exact / metrics.n_rows,
        top_k=top_k,
        top_k_accuracy=metrics.any_right_at[top_k],
        macro_f1=metrics.macro_f1(len(seen.unseen)),
        log_loss=None,
        mean_probability=float(seen.firsts[0].mean()),
        unseen_rows=metrics.n_unseen_rows,
        unseen_labels=tuple(name for name, _ in seen.unseen.most_common()),
        rows_without_label=metrics.n_without_label,
        levels=levels.levels() if levels else (),
        precision_at=metrics.precision_at,
        recall_at=metrics.recall_at,
        ndcg_at=metrics.ndcg_at,
        propensity_precision_at=metrics.propensity_precision_at if seen.training else None,
        precision=metrics.precision,
        recall=metrics.recall,
        micro_f1=metrics.micro_f1,
        hamming_loss=metrics.hamming_loss(len(seen.unseen)),
    )


def _warn_of_training_rows(parts: Parts, fingerprints: Array, codes: Integers | None) -> None:
    if (known := parts.info.fingerprints) is None:
        return
    is_sure = are_reused(known, fingerprints)
    if is_sure or (codes is not None and has_training_labels(known, codes, History.of(parts))):
        warnings.warn(
            f"These rows {'include' if is_sure else 'seem to include'} ones that trained the "
            "model, so the figures flatter it. Evaluate it on rows that it has never seen.",
            TrainingRowsWarning,
            stacklevel=3,
        )
