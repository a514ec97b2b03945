"""Finding the labels in a batch."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._readers.batch import Batch
from manyclass._readers.numbers import as_mask


def choose_label_column(batch: Batch, requested: str | None) -> str | None:
    """The requested column, else one named "label", else the last. LIBSVM files have none."""
    if batch.kind == "array":
        raise InputError("An array holds no labels. Give a file or a data frame that does.")
    if batch.kind == "libsvm":
        if requested is not None:
            raise InputError(
                f"{batch.origin.name} is a LIBSVM file, whose lines start with their labels. "
                "Leave out the label column."
            )
        return None
    names: list[str] = batch.cells.column_names
    found = find_column(names, "label" if requested is None else requested)
    if found is None and requested is not None:
        raise InputError(
            f"{batch.origin.name} has no label column {quoted(requested)}. Its columns are "
            f"{listed(names, 20)}. Name the right one with --label (label= in Python)."
        )
    return names[-1] if found is None else found


def find_column(names: list[str], wanted: str) -> str | None:
    """The exact name, or else the only one that differs from it in case alone."""
    if wanted in names:
        return wanted
    similar = [name for name in names if name.casefold() == wanted.casefold()]
    return similar[0] if len(similar) == 1 else None


def split_labels(batch: Batch, column: str | None) -> tuple[Batch, Array]:
    """The batch without its labels, and the labels. Rows with every cell empty are passed over."""
    labels = batch.labels if column is None else batch.cells[column]
    if column is not None:
        batch = replace(batch, cells=batch.cells.drop_columns(column))
    is_unlabelled = is_blank(labels)
    if is_unlabelled.any():
        is_empty = is_unlabelled & (column is not None)
        for cells in batch.cells.columns if column is not None else ():
            is_empty &= is_blank(cells)
        if (is_wrong := is_unlabelled & ~is_empty).any():
            what = "the line has no label" if column is None else f"{quoted(column)} is empty"
            raise InputError(
                f"{batch.where(int(is_wrong.argmax()))}: {what}. Label the row, or remove it."
            )
        kept = np.flatnonzero(~is_empty)
        batch, labels = batch.take(kept), labels.take(kept)
    return batch, labels.to_numpy(zero_copy_only=False)


def is_text(cells: Any) -> bool:
    return bool(cells.type == pa.large_string())


def is_blank(cells: Any) -> Array:
    if is_text(cells):
        return ~as_mask(pc.not_equal(pc.utf8_trim_whitespace(cells), ""))
    return as_mask(pc.is_null(cells, nan_is_null=True))
