"""A classifier made from another tool's weights."""

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._estimators.building import classifier_from
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.linear_weights import both_columns
from manyclass._runtime.fit_info import FitInfo, Fitted
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._training.inputs import encode_labels
from manyclass._training.options import unstated_parameters


def imported_fit(weights: Floats, labels: Array, *, origin: str, has_probabilities: bool) -> Fitted:
    """From features x classes, with the intercept last and the classes ordered as ``labels``.

    With two classes, one column may stand for the second's score minus the first's.
    How the weights were fitted is not known here, so no parameter, objective or gap has a value.
    """
    if not np.isfinite(weights).all():
        raise InputError(
            f"The model from {origin} has weights that are NaN or infinite. "
            "Remove such values from its training data, and fit it again."
        )
    classes, codes = encode_labels(labels, len(labels))
    weights = both_columns(weights)[:, np.argsort(codes)]

    matrix, temperature = np.ascontiguousarray(weights[:-1]), 1.0 if has_probabilities else None
    head = Head(Weights((matrix,)), weights[-1].copy(), classes, temperature)
    info = FitInfo(parameters=unstated_parameters(), solver=f"imported from {origin}")
    return Fitted(head, info)


def linear_classifier(fitted: Fitted, names: list[str] | None) -> LinearClassifier:
    classifier = classifier_from(fitted, names)
    assert isinstance(classifier, LinearClassifier)
    return classifier
