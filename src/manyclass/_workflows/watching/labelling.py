"""The table of rows on which two models differ: writing it, and reading its labels back."""

import gzip
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._certify.own_model import OwnModel
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Array, Integers
from manyclass._core.atomic import replacing
from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._readers.batch import Batch, join
from manyclass._readers.labels import MissingLabels, column_names, column_of, split_labels
from manyclass._readers.several_labels import LabelForm, new_rows
from manyclass._readers.sources import read_batches
from manyclass._workflows.predict.answers import plain_labels
from manyclass._workflows.predict.writers import output_format_for, write_tables
from manyclass._workflows.watching.rows import label_columns

_OWN_COLUMNS = ("row", "label", "old", "new")


def write_rows_to_label(
    path: Path, inputs: InMemory, order: Integers, answers: list[Array]
) -> None:
    cells = [order, pa.nulls(len(order), pa.string()), *(plain_labels(a[order]) for a in answers)]
    columns = dict(zip(_OWN_COLUMNS, cells, strict=True))
    if isinstance(inputs.model, OwnModel) and (batch := inputs.X).kind == "table":
        empty = label_columns(inputs.model.parts, batch)
        for name in column_names(batch):
            if name not in empty:
                own = pa.table({name: batch.cells[name]})[name].take(order)
                columns[f"input {name}" if name.casefold() in _OWN_COLUMNS else name] = own
    output_format = output_format_for(path, None)
    with ExitStack() as stack:
        stream: Any = stack.enter_context(replacing(path))
        if path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        write_tables(iter([pa.table(columns)]), stream, output_format, raw=False)


def refuse_rows_to_label(inputs: InMemory) -> None:
    """By themselves they are no sample of all rows."""
    is_table = isinstance(batch := inputs.X, Batch) and batch.kind == "table"
    if is_table and set(_OWN_COLUMNS) <= set(column_names(batch)):
        raise InputError(
            f"{batch.origin.name} holds only the rows on which the models differ. Give all rows "
            "as before, and this table as --labelled (labelled= in Python)."
        )


def labels_in_order(labelled: Any, order: Integers, inputs: InMemory) -> Array:
    """Those of the first rows of ``order``, up to the first that has none."""
    if labelled is None:
        return np.zeros(0, object)
    batch = join(read_batches(labelled))
    for name in _OWN_COLUMNS[:2]:
        if batch.kind != "table" or column_of(batch, name) is None:
            raise InputError(
                f"{batch.origin.name} has no column {name!r}. Give the table that compare wrote "
                "with -o (output= in Python), with its header."
            )
    if (head := inputs.model.head) and head.is_multi_label:
        ((batch, labels),) = new_rows([batch], "label", LabelForm(separator="|"), head.classes)
    else:
        batch, labels = split_labels(batch, column_of(batch, "label"), MissingLabels())
    found, wanted = dict[int, Any](), {str(row): row for row in order.tolist()}
    cells = batch.cells[column_of(batch, "row")].to_pylist()
    for place, (cell, label) in enumerate(zip(cells, labels.tolist(), strict=True)):
        if label == ():
            continue
        if (row := wanted.get(str(cell).strip().removesuffix(".0"))) is None:
            raise InputError(
                f"{batch.where(place)}: {quoted(cell)} is no row on which the models differ. Give "
                "the models and the data from which this table was written."
            )
        if found.setdefault(row, label) != label:
            raise InputError(f"{batch.where(place)}: row {row} has another label above. Keep one.")
    n_used = next((n for n, row in enumerate(order.tolist()) if row not in found), len(order))
    if n_used < len(found):
        warnings.warn(
            f"Row {order[n_used]} has no label, so {counted(len(found) - n_used, 'later label')} "
            "cannot count: skipping hard rows would bias the bound. Label it, with any word if it "
            "has no class, and keep the seed the same.",
            stacklevel=3,
        )
    return np.fromiter((found[row] for row in order[:n_used].tolist()), object, n_used)
