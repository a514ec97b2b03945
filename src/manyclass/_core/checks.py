"""Checks on the numbers and arrays that the formulas are given."""

import math
from numbers import Real
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored

_LARGEST_VALUE = 1e100  # Sums of squares must stay well inside float64.
_LEAST_SHARE = 1e-300  # It must survive being divided, and dividing.


def number(name: str, value: Any, least: float = 0, *, may_be_infinite: bool = False) -> float:
    if not (_is_real(value) and value >= least and (may_be_infinite or value < math.inf)):
        kind = "a number" if may_be_infinite else "a finite number"
        raise InputError(f"{name} must be {kind} of {least:g} or more, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not (_is_real(value) and 0 < value < math.inf):
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    """A count. It may be written as 1e12."""
    if not (_is_real(value) and least <= value < math.inf and value == int(value)):
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def share(name: str, value: Any, *, may_be_one: bool = False) -> float:
    if not (_is_real(value) and (0 < value < 1 or (may_be_one and value == 1))):
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
    if value < _LEAST_SHARE:
        raise InputError(f"{name} must be at least {_LEAST_SHARE}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Any) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def floats(name: str, values: Any) -> Floats:
    try:
        return np.asarray(untensored(values), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}.") from None


def rows(X: Any) -> Matrix:
    """Dense or CSR, in float32 if it came so and otherwise in float64."""
    if sparse.issparse(X := untensored(X)):
        matrix = sparse.csr_matrix(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        values = matrix.data
    else:
        is_narrow = isinstance(X, np.ndarray) and X.dtype == np.float32
        matrix = values = np.asarray(X) if is_narrow else floats("X", X)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"X must have rows and columns; its shape is {matrix.shape}.")
    if values.size and not max(float(values.max()), -float(values.min())) <= _LARGEST_VALUE:
        raise InputError("X has NaN, infinity or a value above 1e100. Impute or scale it.")
    return matrix


def class_numbers(labels: Any, n_rows: int, n_classes: int) -> Integers:
    codes = np.asarray(untensored(labels))
    if codes.shape != (n_rows,) or codes.dtype.kind not in "iu":
        raise InputError(f"The labels must be {n_rows:,} whole numbers, one a row.")
    if codes.min(initial=0) < 0 or codes.max(initial=0) >= n_classes:
        raise InputError(f"The labels must be class numbers from 0 to {n_classes - 1:,}.")
    return codes.astype(np.int32)


def scores_and_labels(scores: Any, labels: Any) -> tuple[Floats, Integers]:
    matrix = floats("scores", scores)
    if matrix.ndim != 2 or matrix.shape[1] < 2 or not np.isfinite(matrix).all():
        raise InputError("scores must be finite, with a column for each of two or more classes.")
    return matrix, class_numbers(labels, *matrix.shape)


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
