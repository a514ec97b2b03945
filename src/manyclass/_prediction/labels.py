"""Matching the labels of new rows to a model's classes."""

import warnings
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._core.wording import quoted
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.spellings import Meanings, by_meaning, may_differ


class LabelCodes:
    """A label is the class that is spelled like it, or else the same number or truth value."""

    def __init__(self, classes: Array) -> None:
        self._classes = classes.tolist()
        self._by_text = {str(label): code for code, label in enumerate(self._classes)}
        self._by_value = {label: code for code, label in enumerate(self._classes)}
        self._respellings: dict[str, int | None] = {}
        self._doubtful: list[str] = []
        self.unseen: Counter[str] = Counter()

    def of(self, labels: Array) -> Integers:
        """Each label's class number, which is ``UNKNOWN`` for one that the model never saw."""
        codes = np.fromiter(map(self._code, labels.tolist()), np.intp, len(labels))
        self.unseen.update(map(str, labels[codes == UNKNOWN].tolist()))
        self.warn_of_doubtful_matches()
        return codes

    def respelled(self, labels: Array) -> Array:
        """With each text that is a class of text written as that class is."""
        texts = set(labels.tolist()) if labels.dtype == object else set()
        codes = {text: self._code(text) for text in texts - self._by_value.keys()}
        changes = {
            text: self._classes[code]
            for text, code in codes.items()
            if code != UNKNOWN and isinstance(text, str) and isinstance(self._classes[code], str)
        }
        return np.fromiter(map(changes.get, labels, labels), object) if changes else labels

    def warn_of_doubtful_matches(self) -> None:
        if self._doubtful:
            warnings.warn(
                "Some labels were matched to a class that is the same number: "
                f"{'; '.join(sorted(self._doubtful)[:5])}. If they are different codes, put a "
                "letter in front of each, here and in the training data.",
                stacklevel=2,
            )
        self._doubtful.clear()

    def _code(self, label: Any) -> int:
        code = self._by_value.get(label, self._by_text.get(str(label)))
        if code is None:
            if (key := repr(label)) not in self._respellings:
                self._respellings[key] = self._code_by_meaning(label)
            code = self._respellings[key]
        return UNKNOWN if code is None else code

    def _code_by_meaning(self, label: Any) -> int | None:
        if spellings := self._by_meaning.get(self._meanings.of(label)):
            if may_differ(label, spellings[0]):
                self._doubtful.append(f"{quoted(label)} to {quoted(spellings[0])}")
            return self._by_value[spellings[0]]
        # Classes that are no text came from a frame, whose reader took 007 for 7, and 1 for True.
        for number in (int, float) if isinstance(label, str) else ():
            with suppress(ValueError):
                value = number(label)
                is_exact = isinstance(value, int) or abs(value) < 2**53
                return self._by_value.get(value) if is_exact else None
        return None

    @cached_property
    def _meanings(self) -> Meanings:
        return Meanings(self._classes)

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[object]]:
        return by_meaning(self._classes, self._meanings)


def as_labels(values: Any, name: str = "y") -> Array:
    """A flat array, in which 1 and "1" stay different."""
    if isinstance(values, list | tuple) and len({isinstance(v, str) for v in values}) > 1:
        return np.fromiter(values, object)
    labels = np.asarray(untensored(values))
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise InputError(f"{name} must hold one value for each row, not shape {labels.shape}.")
    return labels.ravel()


def distinct_labels(labels: Array) -> tuple[Array, Integers]:
    if labels.dtype.kind in "iu" and len(labels) and 0 <= labels.min() <= labels.max() < 2**16:
        is_used = np.bincount(numbers := labels.astype(np.intp)) > 0  # Counting needs no sort.
        return np.flatnonzero(is_used).astype(labels.dtype), (is_used.cumsum() - 1)[numbers]
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    distinct = list(dict.fromkeys(labels))
    try:
        distinct = sorted(distinct)
    except TypeError:
        distinct.sort(key=lambda label: (type(label).__name__, str(label)))
    places = {label: place for place, label in enumerate(distinct)}
    return np.fromiter(distinct, object), np.fromiter(map(places.__getitem__, labels), np.int32)


def is_missing(label: Any) -> bool:
    try:
        is_infinite = isinstance(label, float | np.floating) and np.isinf(label)
        return bool(label is None or label != label or is_infinite)
    except TypeError:  # pandas.NA has no truth value.
        return True
