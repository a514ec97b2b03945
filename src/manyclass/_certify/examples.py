"""Labelled rows in any form that a model takes, and how to take some of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from manyclass._certificates.multi_label_predictions import are_tuples
from manyclass._cluster.blocks import Blocks
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._core.wording import counted
from manyclass._prediction.labels import as_labels
from manyclass._readers.batch import Batch

NO_LABELS = "A certificate needs labels. Give y, with one for each row of X."


@dataclass(frozen=True)
class Examples:
    X: Any  # An array, a frame, a list, a Batch, or Blocks on a cluster.
    labels: Array = field(default_factory=lambda: np.zeros(0))
    fit_arguments: dict[str, Any] = field(default_factory=dict)
    groups: Integers | None = None  # For a fit's own tuning.

    def __len__(self) -> int:
        return count_rows(self.labels) or count_rows(self.X)

    @classmethod
    def labelled(cls, X: Any, y: Any) -> "Examples":
        if y is None:
            raise InputError(NO_LABELS)
        labels, n_rows = y if are_tuples(y) else as_labels(y), count_rows(X := as_rows(X))
        if n_rows != len(labels) or not n_rows:
            raise InputError(f"X has {n_rows:,} rows and y {len(labels):,}. Give a label a row.")
        return cls(X, labels)

    @property
    def has_several_labels(self) -> bool:
        return are_tuples(self.labels)

    @property
    def sample_weights(self) -> Any:
        found = (v for name, v in self.fit_arguments.items() if name.endswith("sample_weight"))
        return next(found, None)

    def take(self, rows: Integers) -> "Examples":
        """An argument of ``fit`` that has a value for each row is cut too."""

        def is_by_row(name: str, value: Any) -> bool:
            is_sized = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
            return is_sized and not name.endswith("_val") and count_rows(value) == len(self)

        cut = {k: take(v, rows) if is_by_row(k, v) else v for k, v in self.fit_arguments.items()}
        groups = None if self.groups is None else self.groups[rows]
        labels = self.labels[rows] if len(self.labels) else self.labels
        return Examples(take(self.X, rows), labels, cut, groups)


def count_rows(X: Any) -> int:
    try:
        return int(X.shape[0]) if sparse.issparse(X) else len(X)
    except TypeError:
        raise InputError(f"X must hold a row for each label, not be {X!r}.") from None


def as_rows(X: Any) -> Any:
    """In a form whose rows can be taken. A dense tensor stays one, since a model may need it."""
    if sparse.issparse(matrix := untensored(X)):
        return matrix.tocsr()
    has_rows = hasattr(X, "__getitem__") or not hasattr(X, "__array__")
    return X if has_rows else np.asarray(X)


def take(X: Any, rows: Integers) -> Any:
    return X.take(rows) if isinstance(X, Batch | Blocks) else _safe_indexing(X, rows)


def stacked(blocks: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")
    return np.concatenate(blocks)


def group_codes(groups: Any, n_rows: int) -> Integers | None:
    """Numbered in order of appearance, so that their names have no effect."""
    if groups is None:
        return None
    names = as_labels(groups, "groups").tolist()
    if len(names) != n_rows:
        raise InputError(f"There are {counted(n_rows, 'row')}, but groups has {len(names):,}.")
    places: dict[Any, int] = {}
    for row, name in enumerate(names):
        if name is None or str(name).strip() in ("", "nan", "NaT", "<NA>"):
            raise InputError(f"Row {row} (counted from 0) has no group. Give it one of its own.")
        places.setdefault(name, len(places))
    return np.fromiter(map(places.__getitem__, names), np.intp, n_rows)
