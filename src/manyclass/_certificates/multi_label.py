"""How a model did on held-out rows that have several labels each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, concatenated_ranges
from manyclass._prediction.targets import Targets

# The probabilities among which a threshold for precision is sought. A model file counts by them.
THRESHOLDS = np.array([2, *range(5, 100, 5), 97, 98, 99, 99.5]) / 100


@dataclass(frozen=True, kw_only=True)
class MultiLabelEvidence:
    """Four counts for each row, and two numbers for each true label that the model ranked.

    A true label that is not among those counts as never given.
    """

    n_true: Integers  # With those that the model never saw.
    n_given: Integers  # By the model's own ``predict``.
    n_right: Integers  # Of those given.
    n_ranked: Integers
    places: Floats  # Row after row, best first. A true label loses every tie with a false one.
    chances: Floats | None = None  # Beside the places, if the model gives probabilities.
    n_above: Integers | None = None  # Rows x THRESHOLDS: how many labels reach each.

    def __post_init__(self) -> None:
        """It may come from a file."""
        counts, n_rows = (self.n_true, self.n_given, self.n_right, self.n_ranked), len(self.n_true)
        is_sound = (
            all(c.shape == (n_rows,) and c.dtype.kind == "i" and (c >= 0).all() for c in counts)
            and (self.n_right <= np.minimum(self.n_true, self.n_given)).all()
            and (self.n_ranked <= self.n_true).all()
            and self.places.shape == (self.n_ranked.sum(),)
            and self.places.dtype.kind == "f"
            and (self.places > concatenated_ranges(self.n_ranked)).all()
            and (self.chances is None) == (self.n_above is None)
        )
        if is_sound and self.chances is not None and self.n_above is not None:
            is_sound = (
                self.chances.shape == self.places.shape
                and ((self.chances >= 0) & (self.chances <= 1)).all()
                and self.n_above.shape == (n_rows, len(THRESHOLDS))
                and self.n_above.dtype.kind == "u"
            )
        if not is_sound:
            raise ValueError("the record of the held-out rows' labels is malformed")

    @classmethod
    def of(
        cls, truth: Targets, given: Targets, is_true: Array, scores: Floats, chances: Floats | None
    ) -> "MultiLabelEvidence":
        """The last three are tables with a column for each label, or for each of a row's best.

        A label whose score is minus infinity is not ranked.
        """
        rows, columns = np.nonzero(is_true & (scores > -np.inf))
        order = np.lexsort((-scores[rows, columns], rows))
        rows, columns = rows[order], columns[order]
        n_ranked, own = np.bincount(rows, minlength=len(truth)), scores[rows, columns]
        earlier = concatenated_ranges(n_ranked)
        places, rivals = (earlier + 1).astype(np.float32), np.where(is_true, -np.inf, scores)
        for count in range(n_ranked.max(initial=0)):  # So that no table outgrows the scores.
            some = np.flatnonzero(earlier == count)
            places[some] += (rivals[rows[some]] >= own[some, None]).sum(axis=1)
        n_right = np.bincount(given.rows[truth.has(given.rows, given.codes)], minlength=len(truth))
        return cls(
            n_true=truth.sizes.astype(np.int32),
            n_given=given.sizes.astype(np.int32),
            n_right=n_right.astype(np.int32),
            n_ranked=n_ranked.astype(np.int32),
            places=places,
            chances=None if chances is None else chances[rows, columns].astype(np.float64),
            n_above=None if chances is None else _counts_above(chances),
        )

    @classmethod
    def joined(cls, parts: Sequence["MultiLabelEvidence"], order: Any) -> "MultiLabelEvidence":
        def join(name: str, taken: Any) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)[taken]

        before, after = join("n_ranked", slice(None)), join("n_ranked", order)
        shifts = before.cumsum()[order] - after.cumsum()
        labels = shifts.repeat(after) + np.arange(after.sum())
        by_row = ("n_true", "n_given", "n_right", "n_ranked", "n_above")
        columns = {name: join(name, order) for name in by_row}
        return cls(**columns, places=join("places", labels), chances=join("chances", labels))

    @property
    def first_places(self) -> Floats:
        """The rank of each row's best true label, which is infinite if none is ranked."""
        firsts = np.append(self.places, np.float32(np.inf))[self.n_ranked.cumsum() - self.n_ranked]
        return np.where(self.n_ranked > 0, firsts, np.float32(np.inf))

    def right_among_best(self, k: int) -> Integers:
        return self._counted(self.places <= k)

    def right_above(self, threshold: float) -> Integers:
        assert self.chances is not None
        return self._counted(self.chances >= threshold)

    def _counted(self, is_counted: Array) -> Integers:
        rows = np.arange(len(self.n_ranked)).repeat(self.n_ranked)
        return np.bincount(rows[is_counted], minlength=len(self.n_ranked))


def _counts_above(chances: Floats) -> Integers:
    rows, columns = np.nonzero(chances >= THRESHOLDS[0])
    steps = THRESHOLDS.searchsorted(chances[rows, columns], "right") - 1
    shape = len(chances), len(THRESHOLDS)
    counts = np.bincount(rows * shape[1] + steps, minlength=shape[0] * shape[1]).reshape(shape)
    counts = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))
