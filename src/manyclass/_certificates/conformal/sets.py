"""The sets that ``predict_set`` returns."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from manyclass._certificates.conformal.thresholds import Members, SetRule
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._prediction.labels import LabelCodes, as_labels


class LabelSets(Sequence[list[Any]]):
    """For each row a list of labels, likeliest first. Memory grows with the lists, not the classes.

    Attributes
    ----------
    guarantee : str
        What the sets promise, in one sentence.
    sizes : array of shape (n,)
        The number of labels in each row's set.
    clusters : array of shape (n_classes,)
        In the order of ``classes_``. The guarantee holds within each set of classes that share a
        number here.
    """

    def __init__(self, rule: SetRule, classes: Array, blocks: Sequence[Members]) -> None:
        self.guarantee, self.clusters = rule.guarantee, rule.clusters
        self.sizes: Integers = np.concatenate([np.diff(starts) for _, starts in blocks])
        self._classes, self._codes = classes, np.concatenate([codes for codes, _ in blocks])
        self._starts = np.concatenate([[0], np.cumsum(self.sizes)])

    def covers(self, y: Any) -> Array:
        """Whether each row's set holds its label."""
        labels = as_labels(y)
        if len(labels) != len(self):
            raise InputError(f"There are {counted(len(self), 'set')}, but y has {len(labels):,}.")
        rows = np.repeat(np.arange(len(self)), self.sizes)
        is_own = self._codes == LabelCodes(self._classes).of(labels)[rows]
        return np.bincount(rows[is_own], minlength=len(self)) > 0

    def __len__(self) -> int:
        return len(self.sizes)

    @overload
    def __getitem__(self, index: int) -> list[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[Any]]: ...
    def __getitem__(self, index: int | slice) -> list[Any]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = range(len(self))[index]
        return self._classes[self._codes[self._starts[row] : self._starts[row + 1]]].tolist()

    def __repr__(self) -> str:
        sets = counted(len(self), "label set")
        return f"<{sets} of mean size {self.sizes.mean():.2f}: {self.guarantee}>"
