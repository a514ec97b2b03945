"""Matching the labels of new rows to a model's classes."""

from collections import Counter
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._prediction.ranking import UNKNOWN


class LabelCodes:
    """Text classes match exactly. Numeric ones match a file's "1", "+1" or "1.0" by value."""

    def __init__(self, classes: Array) -> None:
        self._by_text = {str(label): code for code, label in enumerate(classes.tolist())}
        self._by_value = {label: code for code, label in enumerate(classes.tolist())}
        self.unseen: Counter[str] = Counter()

    def of(self, labels: Array) -> Integers:
        """Each label's class number, which is ``UNKNOWN`` for one that the model never saw."""
        return np.fromiter(map(self._code, labels.tolist()), np.intp, len(labels))

    def _code(self, label: Any) -> int:
        code = self._by_value.get(label, self._by_text.get(str(label)))
        for number in (int, float) if isinstance(label, str) else ():
            try:
                code = self._by_value.get(number(label)) if code is None else code
                break
            except ValueError:
                continue
        if code is None:
            self.unseen[str(label)] += 1
        return UNKNOWN if code is None else code


def as_labels(values: Any, name: str = "y") -> Array:
    """A flat array, in which 1 and "1" stay different."""
    if isinstance(values, list | tuple) and len({isinstance(v, str) for v in values}) > 1:
        return np.fromiter(values, object)
    labels = np.asarray(untensored(values))
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise InputError(f"{name} must hold one value for each row, not shape {labels.shape}.")
    return labels.ravel()
