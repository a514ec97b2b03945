"""A certificate counts every row once. A fit that weighted its rows may care for another error."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.tensors import untensored
from manyclass._estimators.certification.cases import Case

UNWEIGHTED = "Every row counts once: the bound is not on the error under any weights of the fit."
_FEW_EFFECTIVE_ROWS = 0.25  # Of the rows.


class WeightedRowsWarning(UserWarning):
    """The error under the weights of the fit is not what the certificate bounds."""


def is_weighted(case: Case) -> bool:
    return case.sample_weights is not None or _class_weight(case.model) is not None


def warn_of_weights(case: Case, upper: float, errors: Callable[[], Array]) -> None:
    """Only if they matter: the weighted error is above the bound, or rests on few of the rows."""
    if not is_weighted(case):
        return
    weights, is_uneven = np.ones(len(case)), False
    if (given := case.sample_weights) is not None:
        weights = np.broadcast_to(np.asarray(untensored(given), np.float64), len(case))
        is_uneven = weights.sum() ** 2 < _FEW_EFFECTIVE_ROWS * len(case) * (weights**2).sum()
    if (weights := weights * _class_factors(case, _class_weight(case.model))).any():
        error = float(np.average(errors(), weights=weights))
        if error > upper or is_uneven:
            warnings.warn(
                "The certificate counts every row once, so it does not bound the error under the "
                f"weights of the fit, which is {error:.1%} on these rows. For that, certify on "
                "rows that are drawn in proportion to their weights, or ask for per-class bounds.",
                WeightedRowsWarning,
                stacklevel=4,
            )


def _class_weight(model: Any) -> Any:
    while hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    parameters = model.get_params(deep=True) if hasattr(model, "get_params") else {}
    found = (value for name, value in parameters.items() if name.endswith("class_weight"))
    return next((value for value in found if isinstance(value, str | Mapping)), None)


def _class_factors(case: Case, class_weight: Any) -> Floats:
    if class_weight is None:
        return np.ones(len(case))
    if isinstance(class_weight, Mapping):
        factors = [class_weight.get(label, 1) for label in case.classes.tolist()]
        return np.array([*factors, 1], np.float64)[case.codes]  # The last is for unseen labels.
    _, places, counts = np.unique(case.codes, return_inverse=True, return_counts=True)
    return 1 / counts[places]
