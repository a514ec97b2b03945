"""Labelled rows for training: read whole, and turned into features."""

import math
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._certificates.splits import split_codes
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._features.base import Encoder
from manyclass._features.column import Fitting
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.kinds import Roles
from manyclass._features.table import TableEncoder
from manyclass._prediction.labels import LabelCodes, distinct_labels
from manyclass._readers import limits
from manyclass._readers.batch import Batch, join, row_sizes
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import files_of, sha256_of
from manyclass._readers.labels import (
    MissingLabels,
    choose_label_column,
    folded,
    required_label_column,
    split_labels,
)
from manyclass._readers.several_labels import LabelForm, Labelling, split_several_labels
from manyclass._readers.sources import read_batches
from manyclass._training.inputs import encode_labels
from manyclass._training.loss_choice import is_for_sparse_weights
from manyclass._training.options import FitOptions
from manyclass._workflows.labelled import respelled_rows
from manyclass._workflows.train.classes import classes_among, warn_of_synonyms, warn_of_twins
from manyclass._workflows.train.label_checks import (
    NAME_THE_LABEL,
    question_labels,
    question_lists,
    question_tags,
)
from manyclass._workflows.train.side_information import NO_SIDE_INFORMATION, SideInformation

__all__ = [
    "LabelledRows",
    "Roles",
    "TooLargeError",
    "check_labels",
    "fit_encoder",
    "label_column_of",
    "load_labelled",
    "source_facts",
]


@dataclass(frozen=True)
class LabelledRows:
    batch: Batch  # Without the label column.
    labels: Array
    classes: Array
    codes: Integers
    label_column: str | None
    source: dict[str, Any]  # For the provenance.
    missing: MissingLabels
    # With several labels a row. ``labels`` are then tuples, and ``codes`` number those.
    form: LabelForm | None = None

    def classes_of(self, rows: Integers) -> Array:
        if self.form:
            return classes_among(tags_in(self.labels[rows])[0])
        return classes_among(self.classes[np.unique(self.codes[rows])])

    def spelled_as(self, classes: Array) -> "LabelledRows":
        """A label that is none of these classes stays as it is."""
        names, places = distinct_labels(LabelCodes(classes).respelled(self.classes))
        if self.form:
            rows = respelled_rows(self.labels, LabelCodes(classes))
            return replace(self, labels=rows, classes=names, codes=split_codes(rows))
        codes = places[self.codes]
        return replace(self, labels=names[codes], classes=names, codes=codes)


class TooLargeError(Exception):
    """The rows take more bytes than they were allowed."""


def load_labelled(
    data: Any, labelling: Labelling | str | None, most_bytes: float = math.inf
) -> LabelledRows:
    labelling = labelling if isinstance(labelling, Labelling) else Labelling(labelling)
    file = as_data_file(data)
    whole = join(_within(most_bytes, file) if file else read_batches(data))
    source = source_facts(file, whole.kind)
    if form := labelling.form_of(whole):
        if form.separator and form.separator in (labelling.path_separator or ""):
            raise InputError(
                f"{whole.origin.name}: {form.separator!r} would part both a row's labels and their "
                "levels. Give the mark between the labels as --label-separator (label_separator=)."
            )
        return _with_several_labels(whole, form, source)
    column = label_column_of(whole, labelling.label)
    whole, labels = split_labels(whole, column, missing := MissingLabels())
    classes, codes = distinct_labels(labels)
    check_labels(classes, np.bincount(codes), missing, whole, column, labelling)
    return LabelledRows(whole, labels, classes, codes.astype(np.int32), column, source, missing)


def _with_several_labels(whole: Batch, form: LabelForm, source: dict[str, Any]) -> LabelledRows:
    whole, rows = split_several_labels(whole, form)
    (classes, codes), column = tags_in(rows), form_column(form)
    check_tags(classes, np.bincount(codes), sizes_of(rows), form, where_labels_are(whole, column))
    source, codes = source | form_facts(form), split_codes(rows)
    return LabelledRows(whole, rows, classes, codes, column, source, MissingLabels(), form)


def form_column(form: LabelForm) -> str | None:
    return form.columns[0] if len(form.columns) == 1 else None


def form_facts(form: LabelForm) -> dict[str, Any]:
    return {"label_form": vars(form) | {"columns": list(form.columns)}}


def sizes_of(rows: Array) -> Integers:
    return np.fromiter(map(len, rows), np.int32, len(rows))


def check_tags(
    classes: Array, counts: Integers, sizes: Integers, form: LabelForm, where: str
) -> None:
    """As :func:`check_labels`, with several labels a row. ``sizes`` count each row's."""
    _refuse_too_many(classes, where)
    if len(classes_among(classes)) < 2:
        found = f"only the label {quoted(classes[0])}" if len(classes) else "no label"
        raise InputError(f"{where}: there is {found}, and a model needs two. {NAME_THE_LABEL}")
    if form.are_indicators and (unused := [c for c in form.columns if c not in set(classes)]):
        warnings.warn(f"{where}: no row has {listed(unused)}, so no row will get it.", stacklevel=2)
    question_tags(classes.tolist(), counts, sizes, where)
    warn_of_twins(classes, where)


def tags_in(rows: Array) -> tuple[Array, Integers]:
    return distinct_labels(np.fromiter(chain.from_iterable(rows), object))


def _refuse_too_many(spellings: Array, where: str) -> None:
    if len(spellings) > limits.MOST_CLASSES:
        raise InputError(
            f"{where}: there are {len(spellings):,} classes, and the limit is "
            f"{limits.MOST_CLASSES:,}. Merge some. If these are not the labels: {NAME_THE_LABEL}"
        )


def label_column_of(batch: Batch, label: str | None) -> str | None:
    column = choose_label_column(batch, label)
    return column if column is None or label is None else required_label_column(batch, label)


def check_labels(
    spellings: Array,
    counts: Integers,
    missing: MissingLabels,
    batch: Batch,
    column: str | None,
    labelling: Labelling,
) -> None:
    """Refuse or question the distinct labels of all rows. ``counts`` are their rows."""
    where, guess = where_labels_are(batch, column), None
    is_declared = column is None or "label" in (folded(column), batch.origin.types.get(column))
    if column and labelling.label is None and not is_declared:
        guess = shlex.quote(column) if column.isprintable() else str((batch.label_place or 0) + 1)
    if guess and missing.count > missing.n_labelled > 0:
        raise InputError(
            f"{where}: it is empty in most rows, so it does not seem to hold the labels. "
            f"{NAME_THE_LABEL} To train on the rows that have one here, give --label {guess}."
        )
    if labelling.multi_label is None and len(spellings):  # Among lists, an empty cell is no gap.
        names, mark = spellings.tolist(), labelling.path_separator
        names = [str(name).replace(mark, "/") for name in names] if mark else names
        question_lists(names, counts, where, column, is_named=not guess)
    missing.report()
    if not len(spellings):
        raise InputError(f"{batch.origin.name} has no rows.")
    _refuse_too_many(spellings, where)
    is_fractional = spellings.dtype.kind == "f" and (spellings != spellings.round()).any()
    if is_fractional and 2 * len(spellings) > counts.sum():
        raise InputError(
            f"{where}: it looks continuous, as for regression. {NAME_THE_LABEL} If its numbers "
            "are class names, make them strings."
        )
    question_labels(spellings.tolist(), counts, where, column, guess)
    if len(classes := classes_among(spellings)) < 2:
        warn_of_synonyms(spellings, classes, where)
    try:
        encode_labels(classes.astype(object), len(classes))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    warn_of_twins(spellings, where)


def where_labels_are(batch: Batch, column: str | None) -> str:
    return batch.origin.name + ("" if column is None else f", column {quoted(column)}")


def fit_encoder(
    training: Batch,
    whole: Batch,
    roles: Roles,
    n_classes: int,
    options: FitOptions | None = None,
    side: SideInformation = NO_SIDE_INFORMATION,
) -> Encoder:
    """Only ``training`` may shape the features: certificates rest on that.

    Texts keep their whole vocabulary if ``options`` lead to sparse weights.
    """
    source, options = whole.origin.name, options or FitOptions()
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
        encoder = _table_encoder(training, roles, n_classes, options)
    if encoder is None or not encoder.n_features:
        raise InputError(
            f"{source} has no features beside the label. If it has more columns, give their "
            "separator with --separator, or the file's format with --input-format."
        )
    is_sparse = is_for_sparse_weights(options, n_classes, encoder.n_features)
    return side.added_to(encoder, Fitting(training, n_classes, sparse_weights=is_sparse))


def _table_encoder(rows: Batch, roles: Roles, n_classes: int, options: FitOptions) -> TableEncoder:
    if is_for_sparse_weights(options, n_classes):
        encoder = TableEncoder.fit(rows, roles, n_classes, sparse_weights=True)
        has_text = any(column.takes_text for column in encoder.columns)
        if not has_text or is_for_sparse_weights(options, n_classes, encoder.n_features):
            return encoder
    return TableEncoder.fit(rows, roles, n_classes)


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
