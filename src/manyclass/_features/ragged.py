"""Many lists of integers in two arrays."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Integers


class Ragged(NamedTuple):
    """List i is ``items[starts[i] : starts[i + 1]]``."""

    items: Integers
    starts: Integers

    @classmethod
    def of_sizes(cls, items: Integers, sizes: Integers) -> "Ragged":
        starts = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=starts[1:])
        return cls(items, starts)

    @classmethod
    def grouped(cls, items: Integers, owners: Integers, n_lists: int) -> "Ragged":
        """Each item goes to its owner's list. They keep their order."""
        sizes = np.bincount(owners, minlength=n_lists)
        return cls.of_sizes(items.take(owners.argsort(kind="stable")), sizes)

    @classmethod
    def stacked(cls, parts: Sequence["Ragged"]) -> "Ragged":
        items = np.concatenate([part.items for part in parts])
        return cls.of_sizes(items, np.concatenate([np.diff(part.starts) for part in parts]))

    def take(self, lists: Integers) -> "Ragged":
        firsts = self.starts.take(lists)
        sizes = self.starts[1:].take(lists) - firsts
        starts = Ragged.of_sizes(self.items, sizes).starts
        places = (firsts - starts[:-1]).repeat(sizes)
        places += np.arange(len(places))
        return Ragged(self.items.take(places), starts)


def blocks(starts: Integers, most_items: int, most_lists: int) -> Iterator[tuple[int, int]]:
    """Ranges that cover the lists. A range's last list may take it past ``most_items``."""
    n_lists = len(starts) - 1
    full = starts.searchsorted(np.arange(0, starts[-1], most_items))
    return pairwise(np.unique(np.r_[full, 0:n_lists:most_lists, n_lists]).tolist())
