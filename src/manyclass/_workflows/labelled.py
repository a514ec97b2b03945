"""New rows for a model, beside their true labels."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from manyclass._certificates.multi_label_predictions import as_tuples
from manyclass._certify.certifying import Certified
from manyclass._cluster.joint_graph import computed_together
from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._prediction.labels import LabelCodes, as_labels
from manyclass._readers.batch import Batch
from manyclass._readers.label_lists import as_object_array
from manyclass._readers.labels import MissingLabels, choose_label_column, split_labels
from manyclass._readers.several_labels import new_rows
from manyclass._runtime.head import Where
from manyclass._runtime.parts import Parts, warn_of_dropped


def check_one_source(y: Any, label: str | None) -> None:
    if y is not None and label is not None:
        raise InputError("Give the labels as y, or name their column with label, but not both.")


def labelled_batches(
    parts: Parts, data: Any, label: str | None, missing: MissingLabels | None = None
) -> Iterator[tuple[Batch, Array]]:
    """Without ``label``, the labels are in the column that the model was trained on.

    Rows without a label are counted in ``missing``, and warned of at the end. For a model that
    gives several labels a row, each row has a tuple of them, which may be empty.
    """
    missing, codes = missing or MissingLabels(), LabelCodes(parts.head.classes)
    if parts.head.is_multi_label:
        for batch, rows in new_rows(parts.read(data), label, parts.label_form, parts.head.classes):
            yield batch, respelled_rows(rows, codes)
        codes.warn_of_doubtful_matches()
        return
    for batch in parts.read(data):
        usual = parts.label_column if batch.kind == "table" and batch.labels is None else None
        batch, labels = split_labels(batch, choose_label_column(batch, label or usual), missing)
        yield batch, codes.respelled(labels)
    missing.report()
    codes.warn_of_doubtful_matches()


def respelled_rows(rows: Array, codes: LabelCodes) -> Array:
    """Tuples of labels, with each text that is a class written as that class is."""
    names = np.fromiter(dict.fromkeys(chain.from_iterable(rows)), object)
    if (spellings := codes.respelled(names)) is names:
        return rows
    spelled = dict(zip(names, spellings, strict=True))
    return as_object_array([tuple(dict.fromkeys(map(spelled.get, row))) for row in rows])


def assuming_labelled(certified: Certified, missing: MissingLabels) -> Certified:
    """A bound from the labelled rows says nothing of the others, unless they are alike."""
    if not missing.count:
        return certified
    assumption = (
        f"Whether a row has a label is independent of the row: {counted(missing.count, 'row')} "
        "had none, and played no part."
    )
    return certified.assuming(assumption)


def beside_labels(X: Any, y: Any, parts: Parts) -> Iterator[tuple[Batch, Array]]:
    X, y = computed_together(X, y)
    labels = as_tuples(y, parts.head.classes) if parts.head.is_multi_label else as_labels(y)
    n_rows = 0
    for batch in parts.read(X):
        n_rows += len(batch)
        if n_rows <= len(labels):
            yield batch, labels[n_rows - len(batch) : n_rows]
    if n_rows != len(labels):
        raise InputError(f"X has {n_rows:,} rows and y {len(labels):,}. Give a label a row.")


def encoded(
    parts: Parts, labelled: Iterable[tuple[Batch, Any]]
) -> Iterator[tuple[Matrix, Any, Where]]:
    """Each batch's features and labels. It warns at the end if entries were dropped."""
    n_dropped = 0
    for batch, labels in labelled:
        if len(batch):
            features, dropped = parts.encoder.encode(batch)
            n_dropped += dropped
            yield features, labels, batch.where
    if n_dropped:
        warn_of_dropped(batch, n_dropped)
