"""Finding the labels in a batch whose rows may each have several, or none."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError
from manyclass._readers.batch import Batch
from manyclass._readers.cells import (
    as_strings,
    contains,
    distinct,
    is_blank,
    is_list,
    is_text,
    list_lengths,
)
from manyclass._readers.label_columns import (
    column_named_as_labels,
    columns_of_classes,
    indicators,
    list_column_before_texts,
    named_columns,
    usual_columns,
)
from manyclass._readers.label_lists import (
    Row,
    as_object_array,
    best_separator,
    checked_separator,
    find_separator,
    rows_of,
)
from manyclass._readers.labels import (
    cells_of,
    choose_label_column,
    column_names,
    column_of,
    find_column,
    without_columns,
)
from manyclass._readers.style import Style


@dataclass(frozen=True)
class LabelForm:
    """How the rows' labels are written. A model keeps this, for new files."""

    columns: tuple[str, ...] = ()  # Empty if the labels lie apart from the columns.
    separator: str | None = None  # Between those of one cell, if cells are text.
    are_indicators: bool = False  # Whether each column stands for one label, and holds 0 or 1.


@dataclass(frozen=True)
class Labelling:
    """What a user says of the training rows' labels."""

    label: Any = None  # A column, or with several labels a row any number of them.
    multi_label: bool | None = None  # None leaves it to the format.
    separator: str | None = None
    path_separator: str | None = field(default=None, compare=False)  # Between a label's levels.

    @classmethod
    def checked(cls, data: Any, label: Any, multi_label: Any, separator: Any) -> "Labelling":
        if multi_label not in (None, True, False):
            raise InputError(f"multi_label must be True, False or None, not {multi_label!r}.")
        if isinstance(label, list | tuple) and len(label) < 2:
            label = next(iter(label), None)
        are_several = separator is not None or isinstance(label, list | tuple)
        if are_several and multi_label is not None and not multi_label:
            raise InputError(
                "A label separator, or a list of label columns, is for several labels a row. Leave "
                "it out, or --no-multi-label (multi_label=False in Python)."
            )
        multi_label = True if are_several else multi_label
        if multi_label and getattr(data, "keep_label", None):
            raise InputError(
                "--keep-label leaves each row one label, and --multi-label and --label-separator "
                "are for several. Give one or the other."
            )
        return cls(label, multi_label, None if separator is None else checked_separator(separator))

    def form_of(self, batch: Batch) -> LabelForm | None:
        """None if each row has one label."""
        if self.multi_label:
            return _training_form(batch, _columns(batch, self.label), self.separator)
        columns = _shown_columns(batch, self.label) if self.multi_label is None else None
        return None if columns is None else _training_form(batch, columns, None)


def _shown_columns(batch: Batch, label: str | Sequence[str] | None) -> list[str] | None:
    """The label columns, if the format or their number shows that rows have several labels."""
    columns = _columns(batch, label) if label or _lie_apart(batch) else None
    if columns is not None and len(columns) > 1:
        return columns
    if batch.origin.file and batch.origin.file.keep_label:
        return None
    if columns is None:
        last = choose_label_column(batch, None)
        assert last is not None
        columns = [list_column_before_texts(batch, last) or last]
    cells = cells_of(batch, columns[0]) if columns else batch.labels
    if batch.kind == "libsvm":
        return columns if contains(cells, ",").any() else None
    return columns if is_list(cells) and list_lengths(cells).max(initial=0) > 1 else None


def _training_form(batch: Batch, columns: Sequence[str], separator: str | None) -> LabelForm:
    if len(columns) > 1 and indicators(batch, columns) is not None:
        return LabelForm(tuple(columns), are_indicators=True)
    texts = _texts(batch, columns)
    if batch.kind == "libsvm":
        separator = separator or ","
    elif texts and separator is None:
        separator = find_separator(texts)
        if len(columns) > 1 and separator == " ":  # A column each for the first and the second.
            separator = "|"
    return LabelForm(tuple(columns), separator if texts else None)


def _new_form(
    batch: Batch, label: str | Sequence[str] | None, known: LabelForm, classes: Collection[str]
) -> LabelForm:
    """Of new rows for a model, which need not be written as its training rows were."""
    if label or _lie_apart(batch):
        columns = _columns(batch, label)
    elif known.columns and all(column_of(batch, name) for name in known.columns):
        columns = named_columns(batch, known.columns)
    elif not known.are_indicators and len(own := columns_of_classes(batch, classes)) > 1:
        columns = own
    elif (named := column_named_as_labels(batch)) is not None:
        columns = [named]
    elif known.columns and batch.origin.has_header:
        columns = named_columns(batch, known.columns)  # It names the one that is missing.
    else:
        columns = usual_columns(batch)
    if len(columns) > 1 and indicators(batch, columns) is not None:
        return LabelForm(tuple(columns), are_indicators=True)
    if batch.kind == "libsvm":
        return LabelForm(separator=",")
    texts = _texts(batch, columns)
    separator = best_separator(texts, known.separator, classes) if texts else None
    return LabelForm(tuple(columns), separator)


def new_rows(
    batches: Iterable[Batch], label: str | Sequence[str] | None, known: LabelForm, classes: Array
) -> Iterator[tuple[Batch, Array]]:
    """For a model: the rows of each batch, and a tuple of labels for each."""
    names = set(map(str, classes.tolist()))
    for batch in batches:
        known = _new_form(batch, label, known, names)
        yield split_several_labels(batch, known, names)


def split_several_labels(
    batch: Batch, form: LabelForm, classes: Collection[str] = ()
) -> tuple[Batch, Array]:
    """The rows without their label columns, and a tuple of labels for each.

    A row without a label is an example like any other. Only rows with no cell at all are dropped.
    """
    if form.are_indicators:
        lists: list[list[Any]] = [[] for _ in range(len(batch))]
        for name, flags in zip(form.columns, indicators(batch, form.columns) or (), strict=True):
            label = name if name in classes else find_column(list(classes), name) or name
            for row in np.flatnonzero(flags).tolist():
                lists[row].append(label)
        rows: list[Row] = list(map(tuple, lists))
    else:
        is_file, separator = batch.origin.file is not None, form.separator or "|"
        parts = [
            rows_of(cells, separator, batch.where, classes, as_text=is_file)
            for cells in _label_cells(batch, form.columns)
        ]
        rows = parts[0]
        if parts[1:]:
            rows = [tuple(dict.fromkeys(sum(each, ()))) for each in zip(*parts, strict=True)]
    if keep := batch.origin.file and batch.origin.file.keep_label:
        rows = [row[:1] if keep == "first" else row[-1:] for row in rows]
    batch, labels = without_columns(batch, form.columns), as_object_array(rows)
    is_empty = np.array([not row and batch.kind == "table" for row in rows], bool)
    for cells in batch.cells.columns if is_empty.any() else ():
        is_empty &= is_blank(cells)
    kept = np.flatnonzero(~is_empty)
    return batch.take(kept), labels[kept]


def with_label_columns_found(
    batch: Batch, columns: Sequence[str], known: Style, *, to_predict: bool
) -> Batch:
    """A file without a header that is as wide as the training file has its label columns too.

    They get their names, or are dropped from rows that are to be predicted.
    """
    if batch.origin.file is None or _lie_apart(batch) or batch.cells.shape[1] != known.width:
        return batch
    if batch.kind == "table" and batch.origin.has_header:
        return batch
    names = column_names(batch)
    trained = list(known.names or names)
    later = [name for name in columns if name not in trained]  # Only the first names are kept.
    places = {trained.index(name): name for name in columns if name not in later}
    places |= dict(enumerate(later, len(names) - len(later)))
    if to_predict:
        return without_columns(batch, [names[place] for place in places])
    if batch.kind != "table":
        return batch
    names = [places.get(place, name) for place, name in enumerate(names)]
    return replace(batch, cells=batch.cells.rename_columns(names))


def _lie_apart(batch: Batch) -> bool:
    return batch.labels is not None or batch.kind == "array" or sparse.issparse(batch.cells)


def _columns(batch: Batch, label: str | Sequence[str] | None) -> list[str]:
    if _lie_apart(batch):
        choose_label_column(batch, str(label) if label else None)  # It refuses what makes no sense.
        return []
    return named_columns(batch, label) if label else usual_columns(batch)


def _label_cells(batch: Batch, columns: Sequence[str]) -> list[Any]:
    found = [cells_of(batch, name) for name in columns] or [batch.labels]
    return [c if is_list(c) or not batch.origin.file else as_strings(c) for c in found]


def _texts(batch: Batch, columns: Sequence[str]) -> list[str]:
    """The different cells that are written out."""
    found = filter(is_text, _label_cells(batch, columns))
    return list(dict.fromkeys(text for cells in found for text in distinct(cells)[0]))
