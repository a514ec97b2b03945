"""Which task takes which classes, and the rows that it holds for them.

A *cell* is the classes of one batch that one task solves, and a *share* is the rows that some
cells need. On a cluster, each partition keeps one share for its cells of all batches. From disk,
each cell reads a share of its own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.rows import Rows
from manyclass._numerics.jit import kernel
from manyclass._solvers.working_set.chunks import starts_of
from manyclass._solvers.working_set.split_rows import Held, SplitRows

BATCHES = 32
_PAIR_COST = 12  # What a pair costs beside its row's values, in the time of one of those.


def dealt_batches(lengths: Integers, count: int = BATCHES) -> list[Integers]:
    """Dealing the classes out by size evens the batches, and each begins with its largest."""
    by_size = np.argsort(-lengths, kind="stable")
    return [by_size[first::count].copy() for first in range(min(count, len(by_size)))]


def takers_of(work: Floats, n_hands: int) -> Integers:
    """Who takes each piece of work. Give the large ones first, so that the small even it out."""
    takers = np.empty(len(work), np.int64)
    _deal(work, np.zeros(n_hands), takers)
    return takers


def entries_of(starts: Integers, lists: Integers) -> tuple[Integers, Integers]:
    """Where some lists begin if they are laid end to end, and where their entries lie now."""
    sizes = starts[lists + 1] - starts[lists]
    own = starts_of(sizes)
    return own, (starts[lists] - own[:-1]).repeat(sizes) + np.arange(own[-1])


class Share:
    """Some rows, and their numbers among all."""

    def __init__(self, matrix: Matrix, bias: float, numbers: Integers) -> None:
        self.rows, self.numbers = Rows(matrix, intercept=bool(bias)), numbers
        self._places = np.empty(numbers.max(initial=0) + 1, np.int32)
        self._places[numbers] = np.arange(len(numbers))
        self.longest_row = int(np.diff(self.rows.packed.starts).max(initial=0))
        self._squares: tuple[Floats, Floats] | None = None

    def __reduce__(self) -> Any:
        return Share, (self.rows.matrix, self.rows.bias, self.numbers)

    def places(self, numbers: Integers) -> Integers:
        return self._places[numbers]

    def squares(self, scales: Floats) -> Floats:
        """Of the scaled rows. The cells of all batches ask for the same."""
        if (known := self._squares) is None or known[0] is not scales:
            known = self._squares = scales, self.rows.row_squares(np.append(scales**2, 0.0))
        return known[1]


class Cell(NamedTuple):
    classes: Integers
    share: Held
    partition: int
    work: float  # In values of rows.


class Division:
    """For lists of rows, one for each class as in CSR. It holds until those lists change."""

    def __init__(
        self, rows: SplitRows, starts: Integers, members: Integers, n_batches: int
    ) -> None:
        self.n_batches = n_batches
        self._executor, self.starts, self.members = rows.executor, starts, members
        executor, lengths = rows.executor, np.diff(starts)
        work = np.zeros(len(lengths))
        _add_work(starts, members, rows.lengths, work)
        self.batches, hands = dealt_batches(lengths, n_batches), []
        n_partitions = executor.n_partitions()
        for number, batch in enumerate(self.batches):
            n_bytes = work[batch].sum() * rows.value_bytes
            n_hands = max(n_partitions, math.ceil(n_bytes / executor.room))
            # They turn, or one share would have the largest class of every batch.
            takers = (takers_of(work[batch], n_hands) + number) % n_hands
            hands.append([batch[takers == hand] for hand in range(n_hands)])
        self._shares: list[tuple[Integers, Held, int]] = []

        def share(classes: Integers, partition: int) -> Held:
            is_needed = np.zeros(rows.n_rows, bool)
            is_needed[members[entries_of(starts, classes)[1]]] = True
            held = share_of(rows, np.flatnonzero(is_needed).astype(np.int32), partition)
            self._shares.append((classes, held, partition))
            return held

        kept = []
        if executor.room == math.inf:
            columns = (np.concatenate(own) for own in zip(*hands, strict=True))
            kept = [share(own, k) if len(own) else None for k, own in enumerate(columns)]
        self.cells = [
            [
                Cell(own, kept[k] if kept else share(own, k), k, work[own].sum())
                for k, own in enumerate(hand)
                if len(own)
            ]
            for hand in hands
        ]

    def each_share(
        self, task: Callable[..., Any], arguments: Callable[[Integers, Integers], Sequence[Any]]
    ) -> Iterator[tuple[Integers, Any]]:
        """Each share's classes, and ``task(rows, starts, members, *arguments(classes, entries))``.

        The lists that the task is given are those classes', and number the share's rows.
        """

        def submitted(classes: Integers, share: Held, partition: int) -> Held:
            starts, entries = entries_of(self.starts, classes)
            given = task, share, starts, self.members[entries], *arguments(classes, entries)
            return self._executor.submit(_on_share, *given, at=partition)

        results = self._executor.results(submitted(*each) for each in self._shares)
        return zip((classes for classes, _, _ in self._shares), results, strict=True)


def share_of(rows: SplitRows, numbers: Integers, partition: int) -> Held:
    matrix = rows.gathered(numbers, at=partition)
    return rows.executor.submit(Share, matrix, rows.bias, numbers, at=partition)


def divided(rows: SplitRows, starts: Integers, members: Integers, n_batches: int = 0) -> Division:
    """The latest division if it still holds. Only that one's shares are kept.

    Without ``n_batches``, any number of them will do.
    """
    known = rows.latest.pop("division", None)
    is_same = known and n_batches in (0, known.n_batches) and np.array_equal(known.starts, starts)
    if not (is_same and np.array_equal(known.members, members)):
        del known
        known = Division(rows, starts, members, n_batches or 1)
    rows.latest["division"] = known
    return known


def _on_share(
    task: Callable[..., Any], share: Share, starts: Integers, members: Integers, *arguments: Any
) -> Any:
    return task(share.rows, starts, share.places(members), *arguments)


@kernel
def _add_work(starts: Integers, members: Integers, lengths: Integers, out: Floats) -> None:
    for number in range(len(out)):
        for row in members[starts[number] : starts[number + 1]]:
            out[number] += lengths[row] + _PAIR_COST


@kernel
def _deal(work: Floats, loads: Floats, takers: Integers) -> None:
    """Each in turn to the lightest hand."""
    for place in range(len(work)):
        lightest = 0
        for hand in range(len(loads)):
            lightest = hand if loads[hand] < loads[lightest] else lightest
        loads[lightest] += work[place]
        takers[place] = lightest
