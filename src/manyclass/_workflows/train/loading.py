"""Labelled rows for training: read whole, and turned into features."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scipy import sparse

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._estimators.inputs import encode_labels
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.kinds import Roles
from manyclass._features.table import TableEncoder
from manyclass._readers import limits
from manyclass._readers.batch import Batch, join, row_sizes
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import files_of, sha256_of
from manyclass._readers.labels import (
    choose_label_column,
    folded,
    required_label_column,
    split_labels,
)
from manyclass._readers.sources import read_batches

__all__ = [
    "LabelledRows",
    "Roles",
    "TooLargeError",
    "checked_classes",
    "fit_encoder",
    "label_column_of",
    "load_labelled",
    "source_facts",
]

_MANY_ROWS = 200


@dataclass(frozen=True)
class LabelledRows:
    batch: Batch  # Without the label column.
    labels: Array
    classes: Array
    codes: Integers
    label_column: str | None
    source: dict[str, Any]  # For the provenance.


class TooLargeError(Exception):
    """The rows take more bytes than they were allowed."""


def load_labelled(data: Any, label: str | None, most_bytes: float = math.inf) -> LabelledRows:
    file = as_data_file(data)
    whole = join(_within(most_bytes, file) if file else read_batches(data))
    column = label_column_of(whole, label)
    whole, labels = split_labels(whole, column)
    if not len(whole):
        raise InputError(f"{whole.origin.name} has no rows.")
    classes, codes = checked_classes(labels, len(labels), whole, column, label)
    return LabelledRows(whole, labels, classes, codes, column, source_facts(file, whole.kind))


def label_column_of(batch: Batch, label: str | None) -> str | None:
    column = choose_label_column(batch, label)
    return column if column is None or label is None else required_label_column(batch, label)


def checked_classes(
    labels: Array, n_rows: int, batch: Batch, column: str | None, label: str | None
) -> tuple[Array, Integers]:
    """The sorted classes of data with ``n_rows`` rows, and the place of each of ``labels``."""
    where = batch.origin.name + ("" if column is None else f", column {quoted(column)}")
    try:
        classes, codes = encode_labels(labels, len(labels))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    is_guessed = label is None and column is not None and folded(column) != "label"
    _check_classes(classes, n_rows, where, is_guessed)
    return classes, codes


def fit_encoder(training: Batch, whole: Batch, roles: Roles, n_classes: int) -> Encoder:
    """Only ``training`` may shape the features: certificates rest on that."""
    source = whole.origin.name
    encoder: Encoder | None = None
    if training.kind != "table" and (named := roles.named()):
        what = "a LIBSVM file" if training.kind == "libsvm" else "an array"
        raise InputError(f"{source} is {what}, and has no {named[0][1]} columns.")
    if sparse.issparse(training.cells):
        # The whole file's span numbers an array's columns; it has no effect on the fit.
        is_zero_based = whole.is_array or whole.origin.is_zero_based
        base = int(not is_zero_based and whole.cells.indices.min(initial=1) > 0)
        encoder = IndexedEncoder.fit(training, range(base, whole.cells.shape[1]))
    elif training.cells.shape[1]:
        encoder = TableEncoder.fit(training, roles, n_classes)
    if encoder is None or not encoder.n_features:
        raise InputError(
            f"{source} has no features beside the label. If it has more columns, give their "
            "separator with --separator, or the file's format with --input-format."
        )
    return encoder


def _check_classes(classes: Array, n_rows: int, where: str, is_guessed: bool) -> None:
    name_it = "Name the label column with --label (label= in Python)."
    if len(classes) > limits.MOST_CLASSES:
        raise InputError(
            f"{where}: there are {len(classes):,} classes, and the limit is "
            f"{limits.MOST_CLASSES:,}. Merge some. If these are not the labels: {name_it}"
        )
    if is_guessed and n_rows >= _MANY_ROWS and len(classes) > 0.9 * n_rows:
        raise InputError(
            f"{where}: it has {len(classes):,} values in {n_rows:,} rows, so it does not seem to "
            f"hold the labels. {name_it}"
        )
    spellings = defaultdict(list)
    for name in classes.tolist():
        if isinstance(name, str):
            spellings[folded(name)].append(name)
    if twins := [names for names in spellings.values() if len(names) > 1]:
        shown = "; ".join(map(listed, twins[:5])) + f"; and {len(twins) - 5:,} more" * (
            len(twins) > 5
        )
        warnings.warn(
            f"{where}: some labels differ only by case, spaces or how letters are coded ({shown}). "
            "They stay separate classes; spell them alike if they are one.",
            stacklevel=6,
        )


def source_facts(data: Any, kind: str) -> dict[str, Any]:
    if (file := as_data_file(data)) is None:
        return {"file": None, "sha256": None, "format": kind}
    return {"file": file._local.name, "sha256": sha256_of(file), "format": kind}


def _within(most_bytes: float, file: Any) -> Iterator[Batch]:
    paths = [each._local for each in files_of(file)]
    if sum(path.stat().st_size for path in paths if path.is_file()) > most_bytes:
        raise TooLargeError
    for batch in read_batches(file):
        most_bytes -= batch.cells.nbytes if batch.kind == "table" else row_sizes(batch).sum()
        if most_bytes < 0:
            raise TooLargeError
        yield batch
