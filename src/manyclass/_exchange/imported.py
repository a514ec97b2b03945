"""A classifier made from another tool's weights."""

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._estimators.compacting import unposed_classifier
from manyclass._estimators.inputs import encode_labels
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.linear_weights import both_columns


def imported_classifier(
    weights: Floats,
    labels: Array,
    *,
    origin: str,
    has_probabilities: bool,
    names: list[str] | None,
) -> LinearClassifier:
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

    classifier = unposed_classifier()
    classifier.__dict__.update(
        _factors=(np.ascontiguousarray(weights[:-1]),),
        intercept_=weights[-1].copy(),
        classes_=classes,
        n_features_in_=len(weights) - 1,
        temperature_=1.0 if has_probabilities else None,
        solver_=f"imported from {origin}",
    )
    if names is not None:
        classifier.feature_names_in_ = np.array(names, object)
    return classifier
