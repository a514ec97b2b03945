"""Predictions, written as the input is read."""

import os
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.atomic import check_output
from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._features.table import TableEncoder
from manyclass._readers.batch import Batch
from manyclass._readers.data_file import DataFile, as_data_file
from manyclass._readers.folders import paths_of
from manyclass._readers.labels import column_names, column_of
from manyclass._readers.plain_table import PlainTable
from manyclass._runtime.parts import Parts
from manyclass._workflows.predict.answers import (
    Answering,
    Column,
    LabelLists,
    Labels,
    as_values,
    plain_labels,
)
from manyclass._workflows.predict.writers import output_format_for, save_tables


def text_or_file(parts: Parts, file: DataFile) -> list[str] | DataFile:
    """On a command line one word may be a mistyped path, so it takes several to make a text."""
    text = str(file.path)
    if file != DataFile(text) or os.path.lexists(text) or not parts.takes_as_text(text):
        return file
    if len(text.split()) < 2:
        raise InputError(
            f"Cannot read {quoted(text)}: there is no such file. Check the path. If it is a text "
            "to classify, pipe it in, and give - and --input-format text in its place."
        )
    warnings.warn(f"{quoted(text)} names no file, so it is taken for a text.", stacklevel=2)
    return [text]


def write_predictions(
    parts: Parts,
    data: Any,
    answering: Answering,
    *,
    model_path: Path,
    output: Path | None,
    raw: bool,
    output_format: str | None = None,
    carry: Sequence[str] = (),
    carry_ids: bool = False,
) -> None:
    """One row per input row, to ``output`` or else to standard output."""
    name = output_format_for(output, output_format)
    file = as_data_file(data)
    if output:
        check_output(output, model_path, *paths_of(file))
    if carry_ids and not (isinstance(parts.encoder, TableEncoder) and parts.encoder.identifiers):
        raise InputError("This model has no identifier columns. Name a column with --carry.")
    tables = _tables(parts, file or data, answering, carry, carry_ids, name)
    save_tables(tables, output, name, raw)


def _tables(
    parts: Parts,
    data: Any,
    answering: Answering,
    carry: Sequence[str],
    carry_ids: bool,
    output_format: str,
) -> Iterator[PlainTable]:
    labels = answering.labels or plain_labels(parts.head.classes)
    if output_format == "parquet":
        cells_of = partial(_typed_cells, pa.array(labels))
    else:
        cells_of = partial(_plain_cells, labels, output_format != "jsonl")
    waiting: deque[Any] = deque()  # The carried columns of rows that have yet to be scored.

    def batches() -> Iterator[Batch]:
        for batch in parts.read(data, to_predict=True):
            if carried := _carried(parts, batch, carry, carry_ids):
                waiting.append(pa.table(carried))
            yield batch

    for scores in answering.blocks(batches()):
        columns = {name: cells_of(column) for name, column in answering.answer(scores).items()}
        if waiting:
            rows = pa.concat_tables(waiting)
            waiting.clear()
            waiting.append(rows[len(scores) :])
            names = [f"input {name}" if name in columns else name for name in rows.column_names]
            columns = dict(zip(names, rows[: len(scores)].columns, strict=True)) | columns
        yield PlainTable(list(columns), list(columns.values()))


def _carried(parts: Parts, batch: Batch, carry: Sequence[str], carry_ids: bool) -> dict[str, Any]:
    carried = {}
    if carry_ids and isinstance(encoder := parts.encoder, TableEncoder):
        carried = dict(zip(encoder.identifiers, encoder.identifier_cells(batch), strict=True))
    return carried | named_cells(batch, carry)


def named_cells(batch: Batch, carry: Sequence[str]) -> dict[str, Any]:
    """The columns to carry. Rows that are whole files carry their names too."""
    carried = {}
    if batch.origin.is_documents:
        carried["file"] = pa.array(map(batch.origin.file_name, batch.positions.tolist()))
    for wanted in carry:
        if batch.kind != "table":
            raise InputError(f"{batch.origin.name} is no table, and has no columns to carry.")
        if (name := column_of(batch, wanted)) is None:
            raise InputError(
                f"{batch.origin.name} has no column {quoted(wanted)} to carry. "
                f"Its columns are {listed(column_names(batch), 20)}."
            )
        carried[name] = batch.cells[name]
    return carried


def _plain_cells(labels: list[Any], is_rounded: bool, column: Column) -> list[Any]:
    values = as_values(column, labels)
    if is_rounded and isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return [f"{value:.6g}" for value in values]
    return values


def _typed_cells(classes: Any, column: Column) -> Any:
    if isinstance(column, Labels):
        return classes.take(pa.array(column.codes, mask=column.codes < 0))
    if isinstance(column, LabelLists):
        starts = pa.array(np.asarray(column.starts, np.int32))
        return pa.ListArray.from_arrays(starts, classes.take(pa.array(column.codes, pa.int64())))
    return pa.array(column)
