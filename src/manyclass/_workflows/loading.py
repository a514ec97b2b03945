"""Labelled rows for training: read whole, and turned into features."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._estimators.inputs import encode_labels
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.table import TableEncoder
from manyclass._readers.batch import Batch, join
from manyclass._readers.labels import choose_label_column, split_labels
from manyclass._readers.sources import as_path, read_batches

Names = str | Sequence[str]


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named for each use."""

    text: Names = ()
    category: Names = ()
    number: Names = ()
    identifier: Names = ()
    ignore: Names = ()


@dataclass(frozen=True)
class LabelledRows:
    batch: Batch  # Without the label column.
    labels: Array
    codes: Integers
    label_column: str | None
    source: dict[str, Any]  # For the provenance.


def load_labelled(data: Any, label: str | None) -> LabelledRows:
    whole = join(list(read_batches(data)))
    column = choose_label_column(whole, label)
    whole, labels = split_labels(whole, column)
    codes = _label_codes(whole, labels, column)
    return LabelledRows(whole, labels, codes, column, _source(data, whole))


def fit_encoder(training: Batch, whole: Batch, roles: Roles, n_classes: int) -> Encoder:
    """Only ``training`` may shape the features: certificates rest on that."""
    text = [roles.text] if isinstance(roles.text, str) else roles.text
    if training.kind == "libsvm":
        if text:
            raise InputError(f"{whole.origin.name} is a LIBSVM file, and has no text columns.")
        # The whole file's span numbers an array's columns; it has no effect on the fit.
        base = int(whole.cells.indices.min(initial=1) > 0)
        return IndexedEncoder.fit(training, range(base, whole.cells.shape[1]))
    encoder = TableEncoder.fit(training, text, n_classes)
    if not encoder.n_features:
        raise InputError(
            f"{whole.origin.name} has no features beside the label. Give a table whose columns "
            "are separated by commas, tabs or semicolons, or a LIBSVM file."
        )
    return encoder


def _label_codes(whole: Batch, labels: Array, column: str | None) -> Integers:
    if not len(whole):
        raise InputError(f"{whole.origin.name} has no rows.")
    try:
        return encode_labels(labels, len(labels))[1]
    except InputError as error:
        where = whole.origin.name + ("" if column is None else f", column {quoted(column)}")
        raise InputError(f"{where}: {error}") from None


def _source(data: Any, whole: Batch) -> dict[str, Any]:
    digest = None
    if path := as_path(data):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"file": path.name if path else None, "sha256": digest, "format": whole.kind}
