"""Predictions as CSV, written as the input is read."""

import csv
import io
import re
from typing import Any, BinaryIO

import numpy as np

from manyclass._estimators.model import Parts
from manyclass._prediction import ranking
from manyclass._readers.sources import read_batches

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_predictions(
    parts: Parts, data: Any, stream: BinaryIO, *, top: int | None, raw: bool
) -> None:
    """One row per input row: the label alone, or ``top`` labels, each with its probability."""
    classifier = parts.classifier
    names = np.array([str(c) if raw else _as_text(str(c)) for c in classifier.classes_], object)
    k = min(top or 1, len(names))
    suffixes = ["", *(f"_{place}" for place in range(2, k + 1))]
    columns = ("prediction", "probability") if top else ("prediction",)
    # The header waits for the first rows, so that a refused file writes nothing.
    pending = [[column + suffix for suffix in suffixes for column in columns]]
    for scores in parts.scores(read_batches(data)):
        best = ranking.top_k(scores, k)
        cells = np.empty((len(best), k * len(columns)), object)
        cells[:, :: len(columns)] = names[best]
        if top:
            chances = ranking.probabilities(scores, classifier.temperature_)
            cells[:, 1::2] = np.char.mod("%.6g", np.take_along_axis(chances, best, axis=1))
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(pending + cells.tolist())
        stream.write(text.getvalue().encode())
        pending = []


def _as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from running a label as a formula."""
    return f"'{label}" if _FORMULA.match(label) and not _SIGNED_NUMBER.fullmatch(label) else label
