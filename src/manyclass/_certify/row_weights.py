"""A certificate counts every row once. A fit that weighted its rows may care for another error."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np

from manyclass._certify.sources import EvidenceSource
from manyclass._core.arrays import Array, Floats
from manyclass._core.tensors import untensored

UNWEIGHTED = "Every row counts once: the bound is not on the error under any weights of the fit."
_FEW_EFFECTIVE_ROWS = 0.25  # Of the rows.


class WeightedRowsWarning(UserWarning):
    """The error under the weights of the fit is not what the certificate bounds."""


def is_weighted(source: EvidenceSource) -> bool:
    return source.sample_weights is not None or source.model.class_weight is not None


def warn_of_weights(source: EvidenceSource, upper: float, errors: Callable[[], Array]) -> None:
    """Only if they matter: the weighted error is above the bound, or rests on few of the rows."""
    if not is_weighted(source):
        return
    weights, is_uneven = np.ones(n_rows := len(source.codes)), False
    if (given := source.sample_weights) is not None:
        weights = np.broadcast_to(np.asarray(untensored(given), np.float64), n_rows)
        is_uneven = weights.sum() ** 2 < _FEW_EFFECTIVE_ROWS * n_rows * (weights**2).sum()
    if (weights := weights * _class_factors(source)).any():
        error = float(np.average(errors(), weights=weights))
        if error > upper or is_uneven:
            warnings.warn(
                "The certificate counts every row once, so it does not bound the error under the "
                f"weights of the fit, which is {error:.1%} on these rows. For that, certify on "
                "rows that are drawn in proportion to their weights, or ask for per-class bounds.",
                WeightedRowsWarning,
                stacklevel=4,
            )


def _class_factors(source: EvidenceSource) -> Floats:
    if (class_weight := source.model.class_weight) is None:
        return np.ones(len(source.codes))
    if isinstance(class_weight, Mapping):
        factors = [class_weight.get(label, 1) for label in source.classes.tolist()]
        return np.array([*factors, 1], np.float64)[source.codes]  # The last is for unseen labels.
    _, places, counts = np.unique(source.codes, return_inverse=True, return_counts=True)
    return 1 / counts[places]
