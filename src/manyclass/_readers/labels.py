"""Finding the labels in a batch."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.deferred import pa, pc, sparse
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._readers.batch import Batch
from manyclass._readers.cells import (
    as_lists,
    as_strings,
    in_one_piece,
    is_blank,
    is_list,
    is_text,
    matches,
)
from manyclass._readers.label_lists import as_written_lists
from manyclass._readers.layout import numbered_name

_NUMBERED = re.compile(r"(?:column )?([1-9][0-9]{0,8})")


def choose_label_column(batch: Batch, requested: str | None) -> str | None:
    """The requested column, else one named "label", else the last. None if labels lie apart."""
    source = batch.origin.name
    if batch.labels is not None:
        if requested is not None:
            what = "is a LIBSVM file, whose lines start with" if batch.kind == "libsvm" else "has"
            raise InputError(f"{source} {what} labels of their own. Leave out the label column.")
        return None
    if batch.kind == "array":
        raise InputError("An array holds no labels. Give a file or a data frame that does.")
    if sparse.issparse(batch.cells):
        raise _no_labels(batch)
    if requested is None:
        return _usual_column(batch)
    if not batch.origin.has_header and not _NUMBERED.fullmatch(str(requested)):
        # The name is a model's own. Its encoder refuses this if the label stood elsewhere.
        return column_names(batch)[-1]
    return required_label_column(batch, requested)


def required_label_column(batch: Batch, requested: str) -> str:
    if (found := column_of(batch, str(requested))) is None:
        lack = "" if batch.origin.has_header else " has no header, and so"
        raise InputError(
            f"{batch.origin.name}{lack} has no label column {quoted(requested)}. Its columns are "
            f"{listed(column_names(batch), 20)}. Give the right one's name or number with "
            "--label (label= in Python)."
        )
    return found


def column_names(batch: Batch) -> list[str]:
    if batch.kind == "table":
        return batch.cells.column_names
    return list(map(numbered_name, range(batch.cells.shape[1])))


def column_of(batch: Batch, wanted: str) -> str | None:
    """The column that a user means by a name, or by a number that counts from 1 in the file."""
    names = column_names(batch)
    if (found := find_column(names, wanted)) is not None:
        return found
    if numbered := _NUMBERED.fullmatch(wanted):
        places: list[str | None] = list(names)
        for place in batch.label_places if batch.label_place is None else [batch.label_place]:
            places.insert(place, None)
        return places[int(numbered[1]) - 1] if int(numbered[1]) <= len(places) else None
    return None


def cells_of(batch: Batch, column: str) -> Any:
    if batch.kind == "table":
        return batch.cells[column]
    values = batch.cells[:, column_names(batch).index(column)]
    values = values.astype(np.float64) if values.dtype.kind == "f" else values
    return pa.array(values, from_pandas=True)


def without_columns(batch: Batch, label_columns: Sequence[str]) -> Batch:
    if not label_columns:
        return batch
    places = sorted(map(column_names(batch).index, label_columns))
    if batch.kind == "table":
        cells = batch.cells.drop_columns(list(label_columns))
    else:
        cells = np.delete(batch.cells, places, axis=1)
    if len(places) == 1:
        return replace(batch, cells=cells, label_place=places[0])
    return replace(batch, cells=cells, label_places=tuple(places))


def find_column(names: list[str], wanted: str) -> str | None:
    """The exact name, or else the only one that differs from it in case or spacing alone."""
    if wanted in names:
        return wanted
    key = folded(wanted)
    similar = [name for name in names if folded(name) == key]
    return similar[0] if len(similar) == 1 else None


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing or the coding of their letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@dataclass
class MissingLabels:
    """The count of the rows that were left out for want of a label."""

    count: int = 0
    n_labelled: int = 0
    first: str = ""  # Where the first one is, and what it lacks.

    def report(self) -> None:
        if self.count and not self.n_labelled:
            raise InputError(
                f"{self.first}, and no row has a label. Label the rows, or name the label column "
                "with --label (label= in Python)."
            )
        if self.count:
            warnings.warn(
                f"{self.first}. Left out {counted(self.count, 'row')} without a label, of "
                f"{self.count + self.n_labelled:,}.",
                stacklevel=2,
            )


def split_labels(
    batch: Batch, column: str | None, missing: MissingLabels | None = None
) -> tuple[Batch, Array]:
    """The rows that have a label, without it, and their labels.

    The others are counted in ``missing``, or else reported at once. Empty rows are no rows.
    """
    labels = batch.labels if column is None else cells_of(batch, column)
    batch = without_columns(batch, [] if column is None else [column])
    if batch.kind == "libsvm" and matches(labels, ",").any():
        labels = pc.split_pattern(labels, ",")
    elif is_text(labels) and batch.origin.file and batch.origin.file.keep_label:
        labels = as_written_lists(labels)
    if is_list(labels):
        labels = _one_of_each(in_one_piece(labels), batch)
    tally, is_unlabelled = missing or MissingLabels(), is_blank(labels)
    if is_unlabelled.any():
        is_empty = is_unlabelled & (batch.kind == "table")
        for cells in batch.cells.columns if batch.kind == "table" else ():
            is_empty &= is_blank(cells)
        if len(rows := np.flatnonzero(is_unlabelled & ~is_empty)):
            what = "the row has no label" if column is None else f"{quoted(column)} is empty"
            tally.first = tally.first or f"{batch.where(int(rows[0]))}: {what}"
            tally.count += len(rows)
        kept = np.flatnonzero(~is_unlabelled)
        batch, labels = batch.take(kept), labels.take(kept)
    tally.n_labelled += len(batch)
    if missing is None:
        tally.report()
    if batch.origin.file is None:
        return batch, labels.to_numpy(zero_copy_only=False)
    # A file's labels are text in every format. Rows of one class share one string.
    coded = in_one_piece(as_strings(labels)).dictionary_encode()
    return batch, coded.dictionary.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()]


def _usual_column(batch: Batch) -> str:
    names = column_names(batch)
    if batch.is_array:
        if not (batch.cells[:, -1] == np.round(batch.cells[:, -1].astype(np.float64))).all():
            raise _no_labels(batch)
        return names[-1]
    if declared := [name for name in names if batch.origin.types.get(name) == "label"]:
        return declared[0]
    if (found := find_column(names, "label")) is not None:
        return found
    own = (name for name in reversed(names) if batch.origin.types.get(name) != "index")
    return next((name for name in own if not _is_embedding(batch.cells[name])), names[-1])


def _is_embedding(cells: Any) -> bool:
    """As against a list of a few numbered labels."""
    if (lists := as_lists(cells[:100])) is None:
        return False
    return bool(matches(as_strings(pc.list_flatten(lists)), r"\.").any())


def _no_labels(batch: Batch) -> InputError:
    return InputError(
        f"{batch.origin.name} seems to hold no labels. Give them with --label-file (DataFile's "
        "label_file= in Python), or save an .npz file with the arrays X and y."
    )


def _one_of_each(lists: Any, batch: Batch) -> Any:
    """Null for a row with none."""
    counts = pc.fill_null(pc.list_value_length(lists), 0).to_numpy().astype(np.int64)
    keep = batch.origin.file and batch.origin.file.keep_label
    if not keep and (counts > 1).any():
        row = int((counts > 1).argmax())
        remedy = "--keep-label first or last (DataFile's keep_label= in Python)"
        raise InputError(
            f"{batch.where(row)}: the row has several labels ({listed(lists[row].as_py())}), and "
            "this model gives each row one. Train with --multi-label (multi_label=True in Python), "
            f"or keep one{f' with {remedy}' if batch.origin.file else ''}."
        )
    ends = np.cumsum(counts)
    chosen = ends - 1 if keep == "last" else ends - counts
    labels = pc.list_flatten(lists).take(pa.array(chosen, mask=counts == 0))
    return as_strings(labels) if labels.type == pa.string() or is_list(labels) else labels
