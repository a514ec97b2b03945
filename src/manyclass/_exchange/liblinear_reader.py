"""Reading a model file of LIBLINEAR's. Memory follows what the file holds, not what it claims."""

import json
import math
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import ModelFileError
from manyclass._core.wording import counted, quoted
from manyclass._estimators.linear import LinearClassifier
from manyclass._exchange.imported import imported_fit, linear_classifier
from manyclass._exchange.liblinear_writer import NAMES_MARK

_JOINT = "MCSVM_CS"
_LOGISTIC = ("L2R_LR", "L1R_LR", "L2R_LR_DUAL")
_HINGE = ("L2R_L2LOSS_SVC_DUAL", "L2R_L2LOSS_SVC", "L2R_L1LOSS_SVC_DUAL", "L1R_L2LOSS_SVC")
_NO_CLASSIFIERS = ("L2R_L2LOSS_SVR", "L2R_L2LOSS_SVR_DUAL", "L2R_L1LOSS_SVR_DUAL", "ONECLASS_SVM")
_FIELDS: dict[str, Callable[[str], Any]] = {
    "solver_type": str,
    "nr_class": int,
    "label": int,
    "nr_feature": int,
    "bias": float,
}
_LONGEST_LINE = 2**27


class _Lines:
    """The file's lines that are not blank, and errors that point at the latest."""

    def __init__(self, path: Path, lines: Iterator[str]) -> None:
        self._path, self._lines, self._number = path, lines, 0

    def next(self) -> str:
        """Empty at the end of the file."""
        for line in self._lines:
            self._number += 1
            if len(line) >= _LONGEST_LINE:
                raise self.error(f"the line is longer than {_LONGEST_LINE:,} characters")
            if line.strip():
                return line
        return ""

    def error(self, reason: str, remedy: str = "") -> ModelFileError:
        place = f"{self._path}, line {self._number:,}" if self._number else self._path
        remedy = remedy or "Give a whole model file, as LIBLINEAR's train wrote it."
        return ModelFileError(f"{place}: {reason}. {remedy}")


def read_liblinear(path: Path) -> LinearClassifier:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return _read(_Lines(path, iter(lambda: file.readline(_LONGEST_LINE), "")))
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from None


def _read(lines: _Lines) -> LinearClassifier:
    header = _header(lines)
    solver, n_features, bias = header["solver_type"], header["nr_feature"], header["bias"]
    labels: Array = np.array(header["label"], np.int64)
    is_binary = len(labels) == 2
    width = 1 if is_binary and solver != _JOINT else len(labels)
    table = _weights(lines, n_features + (bias >= 0), width)
    if is_binary:  # The sign of the first column decides, also where a second one is stored.
        table, labels = table[:, :1], labels[::-1]
    labels, names = _names(lines, labels, n_features)
    with np.errstate(over="ignore"):
        intercept = bias * table[-1] if bias >= 0 else np.zeros(table.shape[1])
    fitted = imported_fit(
        np.vstack([table[:n_features], intercept]),
        labels,
        origin=f"LIBLINEAR ({solver})",
        # With more classes its probabilities are normalised sigmoids, which no softmax gives.
        has_probabilities=is_binary and solver in _LOGISTIC,
    )
    return linear_classifier(fitted, names)


def _header(lines: _Lines) -> dict[str, Any]:
    header: dict[str, Any] = {}
    while (words := lines.next().split()) != ["w"]:
        if not words:
            raise lines.error("the file ends before its weights")
        key = words[0]
        if key == "svm_type":
            raise lines.error("this is a model of LIBSVM, not of LIBLINEAR")
        if key not in _FIELDS or key in header:
            raise lines.error(f"{quoted(key)} does not belong in a LIBLINEAR model's header")
        try:
            values = list(map(_FIELDS[key], words[1:]))
        except ValueError:
            values = []
        if not values or (key != "label" and len(values) > 1):
            raise lines.error(f"{key} cannot be {quoted(' '.join(words[1:]))}")
        header[key] = values if key == "label" else values[0]
        if fault := _fault(key, header[key]):
            raise lines.error(*fault)
    if missing := [key for key in _FIELDS if key not in header]:
        raise lines.error(f"the header lacks {missing[0]}")
    if len(header["label"]) != header["nr_class"]:
        listed = counted(len(header["label"]), "label")
        raise lines.error(f"the header has {listed} for {header['nr_class']:,} classes")
    return header


def _fault(key: str, value: Any) -> tuple[str, ...] | None:
    """What is wrong with a field of the header and, if it is not damage, the remedy."""
    if key == "solver_type" and value in _NO_CLASSIFIERS:
        return f"a model of {value} is no classifier", "Give one trained with -s 0 to -s 7."
    if key == "solver_type" and value not in (_JOINT, *_LOGISTIC, *_HINGE):
        return (f"the solver {quoted(value)} is unknown",)
    if key == "nr_class" and value < 2:
        return "the model has fewer than two classes", "Train it on two or more."
    if key == "nr_feature" and value < 1:
        return "the model has no features", "Train it on rows that have some."
    if key == "label" and (len(set(value)) < len(value) or max(map(abs, value)) > 2**31):
        return ("the labels are not distinct 32-bit integers",)
    if key == "bias" and not math.isfinite(value):
        return (f"the bias is {value}",)
    return None


def _weights(lines: _Lines, n_lines: int, width: int) -> Floats:
    values = array("d")
    for done in range(n_lines):
        line = lines.next()
        if not line:
            raise lines.error(f"the file ends after {done:,} of {n_lines:,} lines of weights")
        try:
            row = list(map(float, line.split()))
        except ValueError:
            raise lines.error(f"{quoted(line.strip())} is not a line of numbers") from None
        if len(row) != width:
            raise lines.error(f"the line has {counted(len(row), 'weight')} in place of {width:,}")
        if not line[-1].isspace():
            raise lines.error("the file ends in the middle of a line, so a weight may be cut short")
        if not all(map(math.isfinite, row)):
            raise lines.error(
                "a weight is NaN or infinite",
                "Remove such values from the training data, and train again.",
            )
        values.extend(row)
    return np.frombuffer(values).reshape(n_lines, width)


def _names(lines: _Lines, labels: Array, n_features: int) -> tuple[Array, list[str] | None]:
    """The labels and columns by name, if an export of ours numbered them."""
    line = lines.next()
    if not line.startswith(NAMES_MARK):
        if line and not line.startswith("#"):
            raise lines.error("there are more lines than the header announces")
        return labels, None
    try:
        names = json.loads(line.removeprefix(NAMES_MARK))
        classes, columns = names["labels"], names["columns"]
    except (LookupError, RecursionError, TypeError, ValueError):
        classes = columns = None
    if not (
        _are_names(classes, len(labels))
        and sorted(labels) == list(range(len(labels)))
        and (columns is None or _are_names(columns, n_features))
    ):
        raise lines.error("the names do not match the model", "Remove the line, or export again.")
    return np.array(classes, object)[labels], columns


def _are_names(values: Any, count: int) -> bool:
    is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
    return is_text and len(values) == len(set(values)) == count
