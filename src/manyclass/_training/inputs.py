"""Checks on the arrays that an estimator is given."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from manyclass._cluster.joint_graph import computed_together
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._core.wording import counted, listed, quoted
from manyclass._prediction.labels import distinct_labels, is_missing
from manyclass._prediction.targets import Targets
from manyclass._selection.splits import HeldOut, Validation

_SHORT_ROW = 256
_PLAIN_TYPES = (np.ndarray, sparse.csr_matrix, sparse.csr_array)
_NEVER_MISSING = "biuU"  # Kinds of dtype.
_LARGEST_VALUE = 1e100  # Sums of squares must stay well inside float64.


def checked_features(estimator: Any, features: Any, *, reset: bool) -> Matrix:
    """Dense or CSR, in float32 if it came so and otherwise in float64; copied only if need be."""
    features = _widened(untensored(features))
    if (matrix := _plain_matrix(estimator, features, reset)) is None:
        matrix = validate_data(
            estimator,
            features,
            reset=reset,
            accept_sparse="csr",
            dtype=np.float32 if _is_narrow_frame(features) else [np.float64, np.float32],
            ensure_all_finite=False,
        )
    matrix = _checked_csr(matrix) if sparse.issparse(matrix) else matrix
    check_values(estimator, matrix)
    return matrix


def _plain_matrix(estimator: Any, features: Any, reset: bool) -> Matrix | None:
    """What scikit-learn's checks would give, where they plainly have nothing to say.

    They take several times as long as predicting one row.
    """
    if hasattr(estimator, "feature_names_in_"):
        return None
    if type(features) is list and len(features) == 1 and type(features[0]) is list:
        is_numeric = set(map(type, features[0])) <= {float, int}
        features = np.array(features, np.float64) if is_numeric else features
    if type(features) not in _PLAIN_TYPES or features.ndim != 2 or 0 in features.shape:
        return None
    if features.dtype.kind in "biu":
        features = features.astype(np.float64)
    if features.dtype != np.float32 and features.dtype != np.float64:
        return None
    if reset:
        estimator.n_features_in_ = features.shape[1]
    return features if features.shape[1] == getattr(estimator, "n_features_in_", None) else None


def _is_narrow_frame(features: Any) -> bool:
    """scikit-learn would copy Polars' float32 columns to float64."""
    dtypes = getattr(features, "dtypes", ()) if hasattr(features, "columns") else ()
    names = {str(dtype).lower() for dtype in set(dtypes)}
    return bool(names) and names <= {"float16", "float32"}


def _widened(features: Any) -> Any:
    """Embeddings often come in float16, which would otherwise take four times its room."""
    is_half = isinstance(features, np.ndarray) and features.dtype == np.float16
    return features.astype(np.float32) if is_half else features


def check_values(estimator: Any, matrix: Matrix, first_row: int = 0) -> None:
    values = matrix.data if sparse.issparse(matrix) else matrix
    if _is_plainly_small(values):
        return
    if not max(float(values.max()), -float(values.min())) <= _LARGEST_VALUE:
        raise _bad_value_error(matrix, getattr(estimator, "feature_names_in_", None), first_row)


def _is_plainly_small(values: Floats) -> bool:
    """One pass clears nearly every matrix, where the maximum and the minimum take two."""
    axes = "ij"[: values.ndim]
    if values.dtype == np.float32:  # Every finite one is small enough.
        return math.isfinite(np.einsum(f"{axes}->", values))
    return float(np.einsum(f"{axes},{axes}->", values, values)) <= _LARGEST_VALUE


def _checked_csr(matrix: Matrix) -> Matrix:
    """Kernels trust the indices, and need each entry once."""
    columns, starts = matrix.indices, matrix.indptr
    if matrix.shape[1] >= 2**31 - 1:
        raise InputError("X has more than 2,147,483,646 columns. Drop the empty ones.")
    if len(starts) == 2 and len(columns) <= _SHORT_ROW:  # For one row, lists beat arrays.
        places = [-1, *columns.tolist(), matrix.shape[1]]
        if starts.tolist() == [0, len(columns)] and all(map(operator.lt, places, places[1:])):
            return matrix
    is_ordered = starts[0] == 0 and starts[-1] <= len(columns) and (starts[:-1] <= starts[1:]).all()
    if not is_ordered or columns.min(initial=0) < 0 or columns.max(initial=0) >= matrix.shape[1]:
        raise InputError("X is a damaged sparse matrix: its indices lie outside it. Rebuild it.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _bad_value_error(matrix: Matrix, names: Array | None, first_row: int) -> InputError:
    values = matrix.data if sparse.issparse(matrix) else matrix
    limit = min(_LARGEST_VALUE, float(np.finfo(values.dtype).max))
    at = int(((values <= limit) & (values >= -limit)).argmin())
    if sparse.issparse(matrix):
        row, column = int(np.searchsorted(matrix.indptr, at, "right")) - 1, int(matrix.indices[at])
    else:
        row, column = divmod(at, matrix.shape[1])
    value, row = float(values.flat[at]), first_row + row
    name = f" ({quoted(names[column])})" if names is not None else ""
    remedy = "Scale the column down." if np.isfinite(value) else "Impute it, or drop the row."
    return InputError(
        f"X has {'NaN' if np.isnan(value) else value} in row {row}, column {column}{name}, "
        f"both counted from 0. {remedy}"
    )


def unwrapped(labels: Any) -> Any:
    """scikit-learn would turn pandas' nullable integers into floats, and merge large ones."""
    return np.asarray(labels) if hasattr(labels, "iloc") else untensored(labels)


def encode_labels(labels: Any, n_rows: int) -> tuple[Array, Integers]:
    """The sorted classes, and each row's place among them."""
    if labels is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(labels, list | tuple) and len({isinstance(v, str) for v in labels}) > 1:
        labels = np.fromiter(labels, object)  # NumPy would turn 1 into "1".
    if not (
        type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype.kind in _NEVER_MISSING
    ):
        labels = column_or_1d(unwrapped(labels), warn=True)
    if len(labels) != n_rows:
        raise InputError(f"X has {counted(n_rows, 'row')}, but y has {len(labels):,}.")
    classes, codes = complete_labels(labels)
    if classes.dtype.kind == "f" and (classes % 1).any() and 2 * len(classes) > n_rows:
        raise InputError(
            "Unknown label type: y looks continuous, as for regression. "
            "If its numbers are class names, pass them as strings."
        )
    if len(classes) < 2:
        raise InputError(
            f"Every row has the label {quoted(classes[0])}: that is one class, and a classifier "
            "needs two or more. Check that this is the right label column."
        )
    return classes, codes.astype(np.int32)


def encode_targets(Y: Any, n_rows: int) -> Targets:
    """Of rows that have any number of labels."""
    targets = Targets.of(Y)
    if len(targets) != n_rows:
        raise InputError(f"X has {counted(n_rows, 'row')}, but Y has {len(targets):,}.")
    if targets.form != "single" and len(targets.classes) < 2:
        found = (
            f"only the label {quoted(targets.classes[0])}" if len(targets.classes) else "no label"
        )
        raise InputError(
            f"Y has {found}, and a classifier needs two or more. For one yes-or-no question, "
            "give each row the label 'yes' or 'no'."
        )
    return targets


def weights_of_targets(
    sample_weight: Any, class_weight: Any, targets: Targets
) -> tuple[Floats, Floats]:
    """Each row's weight, and the cost of missing each label."""
    weights = sample_weights(sample_weight, len(targets))
    if not (totals := targets.totals(weights)).any():
        raise InputError(
            "No row has a label, or the weights are zero for all that have one. Check Y and "
            "sample_weight."
        )
    if class_weight is None:
        return weights, np.ones(len(totals))
    if not (factors := class_factors(class_weight, targets.classes, totals)).all():
        raise InputError(
            f"class_weight is 0 for {listed(targets.classes[factors == 0].tolist())}. With several "
            "labels a row it must be positive; leave a label that does not matter out of Y."
        )
    return weights, factors


def complete_labels(labels: Array) -> tuple[Array, Integers]:
    """As :func:`distinct_labels`, but a missing one is refused."""
    classes, codes = distinct_labels(labels)
    if (row := _row_with_missing(classes, codes)) is not None:
        raise InputError(
            f"y has {str(labels[row]).replace('nan', 'NaN')} in row {row}, counted from 0. "
            "Label the row, or drop it."
        )
    return classes, codes


def _row_with_missing(distinct: Array, codes: Integers) -> int | None:
    for code, label in enumerate(() if distinct.dtype.kind in _NEVER_MISSING else distinct):
        if is_missing(label):
            return int((codes == code).argmax())
    return None


def sample_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = np.array(1.0 if sample_weight is None else untensored(sample_weight), np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; it needs {(n_rows,)}.")
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        row = int(is_valid.argmin())
        raise InputError(f"sample_weight is {weights[row]} in row {row}; it must be 0 or more.")
    return weights


def combined_weights(
    sample_weight: Any, class_weight: Any, classes: Array, codes: Integers
) -> Floats:
    """Each row's sample weight times its class's weight."""
    weights = sample_weights(sample_weight, len(codes))
    if class_weight is not None:
        totals = np.bincount(codes, weights, len(classes))
        weights *= class_factors(class_weight, classes, totals)[codes]
    require_two_classes(np.bincount(codes, weights))
    return weights


def require_two_classes(class_totals: Array) -> None:
    if np.count_nonzero(class_totals) < 2:
        raise InputError(
            "The weights are zero for all rows, or for all but one class. "
            "Give two classes or more a positive sample_weight and class_weight."
        )


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Floats:
    """``totals`` are the classes' summed sample weights."""
    if not isinstance(class_weight, Mapping):
        return totals.sum() / max(np.count_nonzero(totals), 1) / np.where(totals > 0, totals, 1)
    labels = classes.tolist()
    known = set(labels)
    # A fold may lack a class, so strange keys are a mistake only if some class has no key.
    if (strange := [key for key in class_weight if key not in known]) and known - set(class_weight):
        raise InputError(
            f"class_weight names {listed(strange)}, which y does not hold. "
            f"The classes are {listed(labels)}; check the keys' type."
        )
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def checked_validation(
    estimator: Any,
    class_weight: Any,
    classes: Array,
    n_rows: int,
    groups: Any,
    features: Any,
    labels: Any,
    is_multi_label: bool = False,
) -> Validation:
    if (features is None) != (labels is None):
        raise InputError("Give both X_val and y_val, or neither.")
    if features is not None:
        features, labels = computed_together(features, labels)
        try:
            matrix = checked_features(estimator, features, reset=False)
        except ValueError as error:
            raise InputError(f"X_val: {error}") from None
        if is_multi_label:
            return Validation(_given_targets(classes, matrix, labels))
        return Validation(_given_rows(class_weight, classes, matrix, labels))
    if groups is None:
        return Validation()
    groups = np.asarray(untensored(groups))
    if groups.shape != (n_rows,):
        raise InputError(f"groups has shape {groups.shape}; it needs {(n_rows,)}.")
    distinct, codes = distinct_labels(groups)
    if (row := _row_with_missing(distinct, codes)) is not None:
        raise InputError(f"groups is missing in row {row}, counted from 0. Give the row a group.")
    return Validation(groups=codes)


def _given_targets(classes: Array, matrix: Matrix, labels: Any) -> HeldOut:
    if len(targets := Targets.of(labels, classes, "y_val")) != matrix.shape[0]:
        rows = counted(matrix.shape[0], "row")
        raise InputError(f"X_val has {rows}, but y_val has {len(targets):,}.")
    if not len(targets.codes):
        raise InputError("No label of y_val occurs in Y. Check the labels' type.")
    return HeldOut(matrix, targets, np.ones(len(targets)))


def _given_rows(class_weight: Any, classes: Array, matrix: Matrix, labels: Any) -> HeldOut:
    """Rows with a label that y lacks are left out: every candidate gets them wrong."""
    labels = column_or_1d(np.asarray(untensored(labels), object), warn=True)
    if len(labels) != matrix.shape[0]:
        rows = counted(matrix.shape[0], "row")
        raise InputError(f"X_val has {rows}, but y_val has {len(labels):,}.")
    places = {label: place for place, label in enumerate(classes.astype(object))}
    codes = np.array([places.get(label, -1) for label in labels], np.int32)
    if not len(known := np.flatnonzero(codes >= 0)):
        raise InputError(
            f"No label of y_val, such as {labels[0]!r}, occurs in y. Check the labels' type."
        )
    weights = np.ones(len(codes))
    if class_weight is not None:
        totals = np.bincount(codes[known], minlength=len(classes))
        weights *= class_factors(class_weight, classes, totals)[codes]
    return HeldOut(matrix, codes, weights).take(known)
