"""The features with the largest weights for each class."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from manyclass._core import checks
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._features.base import Encoder
from manyclass._features.categories import CategoryColumn
from manyclass._features.numbers import NumberColumn
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._features.vectors import VectorColumn
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._workflows.explain.explanation import class_number
from manyclass._workflows.model_files import any_parts

_BLOCK_CELLS = 2**22


def strongest_features(
    model: Any, *, class_: Any = None, top: int | None = 10
) -> dict[Any, list[tuple[str, float]]]:
    """For each class, or for ``class_`` alone, the names and weights of its ``top`` features.

    The largest in size come first. A weight above zero speaks for the class, and one below zero
    against it. Character n-grams and a sentence encoder's features are left out.
    With ``top=None``, all the others are listed.
    """
    parts = any_parts(model)
    top = parts.head.n_features if top is None else checks.whole("top", top)
    head, names, is_shown = parts.head, parts.encoder.feature_names(), are_readable(parts.encoder)
    if (has_kernel := head.linear_weights is None) or not is_shown.any():
        cause = "a kernel" if has_kernel else "only a sentence encoder's features"
        raise InputError(
            f"This model has {cause}, so no word or column has a weight of its own. Train "
            "another without that to see some."
        )
    first = 0 if class_ is None else class_number(head, class_)
    classes = slice(first, len(head.classes) if class_ is None else first + 1)
    found = largest_weights(head, is_shown, top, classes)
    return {
        name: [(names[place], weight) for place, weight in pairs]
        for name, pairs in zip(head.classes[classes].tolist(), found, strict=True)
    }


def are_readable(encoder: Encoder) -> Array:
    """Character n-grams would fill a list with the pieces of one word."""
    if not isinstance(encoder, TableEncoder):
        return np.ones(encoder.n_features, bool)
    return np.concatenate([np.arange(c.n_features) < _n_readable(c) for c in encoder.columns])


def is_centred(head: Head) -> bool:
    """Whether each feature's mean weight over the classes is taken off. It changes no answer."""
    return not (head.weights.is_indexed or head.is_multi_label)


def largest_weights(
    head: Head, spreads: Array, top: int, classes: slice
) -> Iterator[list[tuple[int, float]]]:
    """Each class's features and weights, times ``spreads``. It needs linear weights."""
    weights = head.linear_weights
    assert weights
    if weights.is_indexed:
        by_class = weights.sparse()[:, classes].tocsc()
        for start, stop in pairwise(by_class.indptr.tolist()):
            features = by_class.indices[start:stop]
            yield _largest(features, by_class.data[start:stop] * spreads[features], top)
        return
    *front, last = weights.factors
    centre = np.ravel(last.mean(axis=1, dtype=np.float64)) * is_centred(head)
    every = np.arange(len(spreads))
    size = max(1, _BLOCK_CELLS // len(spreads))
    for start in range(classes.start, classes.stop, size):
        some = slice(start, min(start + size, classes.stop))
        block = Weights((last,)).columns(some).dense() - centre[:, None]
        for values in Weights((*front, block)).dense().T * spreads:
            yield _largest(every, values, top)


def _n_readable(column: Any) -> int:
    if isinstance(column, TextColumn):
        return len(column.terms) or column.n_features
    return column.n_features * isinstance(column, NumberColumn | CategoryColumn | VectorColumn)


def _largest(features: Integers, values: Floats, top: int) -> list[tuple[int, float]]:
    sizes = np.abs(values)
    places = np.argpartition(sizes, -top)[-top:] if len(sizes) > top else np.arange(len(sizes))
    kept = sorted(
        (place for place in places.tolist() if sizes[place]), key=lambda p: (-sizes[p], p)
    )
    return [(int(features[place]), float(values[place])) for place in kept]
