"""Predictions as CSV, written as the input is read."""

import csv
import io
import json
import re
import sys
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._estimators.model import Parts
from manyclass._readers.sources import as_path, read_batches
from manyclass._store.atomic import check_output, replacing
from manyclass._workflows.answers import Answer, Column, LabelLists, Labels

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_predictions(
    parts: Parts, data: Any, answer: Answer, *, model_path: Path, output: Path | None, raw: bool
) -> None:
    """One row per input row, to ``output`` or else to standard output."""
    if output:
        check_output(output, model_path, as_path(data))
    exact = np.array([str(label) for label in parts.classifier.classes_], object)
    shown = np.array([*(exact if raw else map(_as_text, exact)), ""], object)
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        for count, scores in enumerate(parts.scores(read_batches(data))):
            columns, text = answer(scores), io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            if not count:  # The header waits for the first rows, so a refused file writes nothing.
                writer.writerow(columns)
            writer.writerows(zip(*(_cells(c, shown, exact) for c in columns.values()), strict=True))
            stream.write(text.getvalue().encode())


def _cells(column: Column, shown: Array, exact: Array) -> list[str]:
    if isinstance(column, Labels):
        return shown[column.codes].tolist()
    if isinstance(column, LabelLists):
        names = exact[column.codes].tolist()
        return [json.dumps(names[a:b], ensure_ascii=False) for a, b in pairwise(column.starts)]
    return np.char.mod("%.6g" if column.dtype.kind == "f" else "%d", column).tolist()


def _as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from running a label as a formula."""
    return f"'{label}" if _FORMULA.match(label) and not _SIGNED_NUMBER.fullmatch(label) else label
