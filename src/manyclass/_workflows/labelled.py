"""A model's scores beside the true labels."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.certification.certifying import Certified
from manyclass._estimators.model import Parts
from manyclass._prediction.labels import LabelCodes, as_labels
from manyclass._readers.batch import Batch
from manyclass._readers.labels import MissingLabels, choose_label_column, split_labels
from manyclass._readers.sources import read_batches


def check_one_source(y: Any, label: str | None) -> None:
    if y is not None and label is not None:
        raise InputError("Give the labels as y, or name their column with label, but not both.")


def labelled_batches(
    parts: Parts, data: Any, label: str | None, missing: MissingLabels | None = None
) -> Iterator[tuple[Batch, Array]]:
    """Without ``label``, the labels are in the column that the model was trained on.

    Rows without a label are counted in ``missing``, and warned of at the end.
    """
    missing, codes = missing or MissingLabels(), LabelCodes(parts.classifier.classes_)
    for batch in parts.read(data):
        usual = parts.label_column if batch.kind == "table" and batch.labels is None else None
        batch, labels = split_labels(batch, choose_label_column(batch, label or usual), missing)
        yield batch, codes.respelled(labels)
    missing.report()
    codes.warn_of_doubtful_matches()


def assuming_labelled(certified: Certified, missing: MissingLabels) -> Certified:
    """A bound from the labelled rows says nothing of the others, unless they are alike."""
    if not missing.count:
        return certified
    assumption = (
        f"Whether a row has a label is independent of the row: {counted(missing.count, 'row')} "
        "had none, and played no part."
    )

    def assuming(record: Any) -> Any:
        return record and replace(record, assumptions=(*record.assumptions, assumption))

    return certified._replace(
        certificate=assuming(certified.certificate), evidence=assuming(certified.evidence)
    )


def beside_labels(X: Any, y: Any, parts: Parts | None = None) -> Iterator[tuple[Batch, Array]]:
    labels, n_rows = as_labels(y), 0
    for batch in parts.read(X) if parts else read_batches(X):
        n_rows += len(batch)
        if n_rows <= len(labels):
            yield batch, labels[n_rows - len(batch) : n_rows]
    if n_rows != len(labels):
        raise InputError(f"X has {n_rows:,} rows and y {len(labels):,}. Give a label a row.")


class LabelledScores:
    """Blocks of scores with each row's class number, which is ``UNKNOWN`` for an unseen label."""

    def __init__(self, parts: Parts, labelled: Iterable[tuple[Batch, Array]]) -> None:
        self._parts, self._labelled = parts, labelled
        self._codes = LabelCodes(parts.classifier.classes_)
        self.unseen = self._codes.unseen

    def __iter__(self) -> Iterator[tuple[Floats, Integers]]:
        waiting: deque[int] = deque()

        def batches() -> Iterator[Batch]:
            for batch, labels in self._labelled:
                waiting.extend(self._codes.of(labels).tolist())
                if len(batch):
                    yield batch

        for scores in self._parts.scores(batches()):
            yield scores, np.array([waiting.popleft() for _ in scores], np.intp)
