"""Label texts as extra training rows.

As one row among many, a text would win only the rows that nearly repeat it. So the text of a class
that is r times smaller than usual counts as r rows. Its distance from the mean row is also divided
by √r, since a class's rows are less clear cases than its text, and should still fall on its side.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from manyclass._certificates.fingerprints import fingerprint_rows
from manyclass._core.arrays import Array, Floats, Matrix, dense
from manyclass._core.csr import as_scipy
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._features.base import Encoder
from manyclass._features.table import TableEncoder
from manyclass._prediction.labels import LabelCodes, distinct_labels
from manyclass._prediction.ranking import UNKNOWN
from manyclass._training.data import TrainingData, as_data
from manyclass._training.options import FitOptions


class LabelRows(NamedTuple):
    features: Matrix
    labels: Array
    weights: Floats

    @classmethod
    def of(cls, encoder: Encoder, features: Matrix, labels: Array) -> Self | None:
        """For these training rows. None if the encoder has no label texts."""
        if not (isinstance(encoder, TableEncoder) and (given := encoder.label_texts)):
            return None
        classes, codes = distinct_labels(labels)
        own = spelled_like(classes, given.labels)
        places, sizes = _codes(classes, own), np.bincount(codes)
        alike = distinct_labels(own)[1]
        n_rows, n_texts = np.where(places == UNKNOWN, 0, sizes[places]), np.bincount(alike)[alike]
        ratios = np.maximum(np.median(sizes) / (n_rows + n_texts), 1)
        nearness = (ratios**-0.5).astype(np.float32)[:, None]
        blocks = []
        for column, span in zip(encoder.columns, encoder.spans, strict=True):
            if not column.takes_text:  # Zeros stand for gaps.
                blocks.append(sparse.csr_matrix((len(own), column.n_features), dtype=np.float32))
                continue
            block, weight = as_scipy(column.encode(given.texts, None)), _weight(encoder, span)
            if sparse.issparse(block):  # Its mean is small, and would fill the row.
                blocks.append(block.multiply(nearness * weight))
            else:
                mean = np.asarray(features[:, span].mean(axis=0), np.float32).reshape(1, -1)
                blocks.append(sparse.csr_matrix(mean + nearness * (weight * block - mean)))
        return cls(sparse.hstack(blocks, "csr", np.float32), own, ratios)


def with_label_rows(
    extra: LabelRows | None, features: Matrix, labels: Array, options: FitOptions, **more: Any
) -> TrainingData:
    """:func:`as_data`. The extra rows always train, and are not remembered among the rows."""
    if extra is None:
        return as_data(features, labels, options, **more)
    n_rows, n_extra = len(labels), len(extra.labels)
    if sparse.issparse(features):
        joined = sparse.vstack([features, extra.features], "csr")
    else:
        joined = np.vstack([features, dense(extra.features)])
    if (groups := more.get("groups")) is not None:
        more["groups"] = np.append(groups, groups.max() + 1 + np.arange(n_extra))
    every, weights = np.append(labels, extra.labels), np.append(np.ones(n_rows), extra.weights)
    data = as_data(joined, every, options, sample_weight=weights, **more)
    return replace(
        data,
        validation=replace(data.validation, may_score=np.arange(n_rows + n_extra) < n_rows),
        fingerprints=fingerprint_rows(features, data.classes, _codes(data.classes, labels)),
    )


def without_rowless(options: FitOptions, encoder: Encoder, labels: Array) -> FitOptions:
    """For a fit of the rows alone: less the class weights of labels that have only a text."""
    given, texts = options.class_weight, getattr(encoder, "label_texts", None)
    if not (texts and isinstance(given, Mapping)):
        return options
    classes = distinct_labels(labels)[0]
    rowless = set(spelled_like(classes, texts.labels).tolist()) - set(classes.tolist())
    return replace(options, class_weight={k: v for k, v in given.items() if k not in rowless})


def spelled_like(classes: Array, labels: list[Any]) -> Array:
    """Each label as its class is spelled or, if it has none, in the classes' type."""
    names, given = classes.tolist(), np.fromiter(labels, object, len(labels))
    kinds = set(map(type, names))
    found = [
        _as_one_of(kinds, label, names[0]) if code == UNKNOWN else names[code]
        for label, code in zip(labels, _codes(classes, given), strict=True)
    ]
    return np.fromiter(found, object, len(found)) if classes.dtype == object else np.array(found)


def _as_one_of(kinds: set[type], label: Any, example: Any) -> Any:
    if type(label) in kinds:
        return label
    for kind in (str, int, float):
        if kind in kinds:
            try:
                return kind(str(label))
            except ValueError:
                continue
    raise InputError(
        f"The label texts name {quoted(label)}, but the data's labels are like {example!r}. "
        "Write both alike."
    )


def _codes(classes: Array, labels: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):  # Of spellings, which reading has told of.
        return LabelCodes(classes).of(labels)


def _weight(encoder: TableEncoder, span: slice) -> np.float32:
    return np.float32(encoder.weights[encoder.spans.index(span)] if encoder.weights else 1)
