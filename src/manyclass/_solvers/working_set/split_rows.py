"""Rows that lie in blocks, on Dask workers or in files, and the tasks that work on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.rows import Rows

Held: TypeAlias = Any  # Stands for a task's result, which stays where it was made.

_BLOCKS_PER_PARTITION = 4  # Rows differ in work, and workers may be added.
_USUAL_BLOCK = 2**26  # Bytes.
_FEWEST_ROWS = 256  # In a block.


class Executor(Protocol):
    """It may run a task again at any time, so a task changes none of its arguments."""

    n_threads: int  # For one task.
    room: float  # The bytes of rows that one task may be given. Infinite, if they stay in memory.

    def n_partitions(self) -> int:
        """How many tasks can now run at once."""

    def has_room_for(self, n_bytes: float) -> bool:
        """Whether every partition can keep so much in memory."""

    def submit(self, task: Callable[..., Any], *arguments: Any, at: int | None = None) -> Held:
        """A held argument arrives as its value. ``at`` counts round the partitions."""

    def cached(self, held: Held) -> Held:
        """For a result that is used more than once."""

    def stored(self, held: Held) -> Held:
        """The same for a matrix of rows, which need not stay in memory."""

    def results(self, held: Iterable[Held]) -> Iterator[Any]: ...


@dataclass(frozen=True, eq=False)
class SplitRows:
    """It stands in for :class:`Rows`, and for their matrix. Each block is a run of rows."""

    executor: Executor
    blocks: list[Held]  # Dense or CSR matrices, all alike.
    edges: Integers  # Where each block begins, and where the last one ends.
    n_features: int  # With the constant.
    is_dense: bool
    dtype: np.dtype[Any]
    bias: float
    lengths: Integers  # How many values each row has.
    latest: dict[str, Any] = field(default_factory=dict)  # What was sent or gathered last.

    @classmethod
    def of(cls, executor: Executor, blocks: list[Held], *, intercept: bool) -> "SplitRows":
        found = list(executor.results(executor.submit(_outline, block) for block in blocks))
        edges = np.cumsum([0, *(len(lengths) for lengths, _ in found)])
        lengths, (width, *form) = np.concatenate([lengths for lengths, _ in found]), found[0][1]
        return cls(executor, blocks, edges, width + 1, form[0], form[1], float(intercept), lengths)

    @property
    def n_rows(self) -> int:
        return len(self.lengths)

    @cached_property
    def n_entries(self) -> int:
        return int(self.lengths.sum()) + self.n_rows

    @property
    def value_bytes(self) -> int:
        return self.dtype.itemsize + 4 * (not self.is_dense)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_features - 1

    @property
    def matrix(self) -> "SplitRows":
        return self

    def __getitem__(self, which: Integers) -> Matrix:
        """A few rows, in this process."""
        return self.fetched(self.gathered(which))

    def fetched(self, held: Held) -> Any:
        return next(self.executor.results([held]))

    def sent(self, name: str, value: Any) -> Held:
        """For an argument of many tasks. It travels once, for as long as it is the same object."""
        if name not in self.latest or self.latest[name][0] is not value:
            self.latest[name] = value, self.executor.submit(_same, value)
        return self.latest[name][1]

    def each_block(
        self, task: Callable[..., Any], arguments: Callable[[slice], Sequence[Any]] = lambda _: ()
    ) -> Iterator[Any]:
        """The results of ``task(rows, *arguments(span))``, in the order of the rows."""
        spans = [slice(*ends) for ends in pairwise(self.edges.tolist())]
        return self.executor.results(
            self.executor.submit(_on_rows, task, block, self.bias, *arguments(span), at=number)
            for number, (block, span) in enumerate(zip(self.blocks, spans, strict=True))
        )

    def row_squares(self, factors: Floats, n_threads: int = 1) -> Floats:
        held = self.sent("factors", factors)
        return np.concatenate(list(self.each_block(Rows.row_squares, lambda _: (held,))))

    def gathered(self, which: Integers, at: int | None = None) -> Held:
        """The matrix of these rows. Each block is cut where it lies, so no other row travels."""
        order = None if (which[1:] >= which[:-1]).all() else np.argsort(which)
        rising = which if order is None else which[order]
        picks = np.split(rising, np.searchsorted(rising, self.edges[1:-1]))
        pieces = [
            self.executor.submit(_cut, block, (own - first).astype(np.int32))
            for block, own, first in zip(self.blocks, picks, self.edges, strict=False)
            if len(own) or (first == 0 and not len(which))
        ]
        return self.executor.submit(_joined, order, *pieces, at=at)

    def subset(self, which: Integers) -> "SplitRows":
        """In new blocks, of about equal size, which are dealt round the partitions."""
        executor, lengths = self.executor, self.lengths[which]
        sizes, n_partitions = np.cumsum(lengths + 1, dtype=np.int64), executor.n_partitions()
        n_blocks = sizes[-1] * self.value_bytes / min(executor.room / 2, _USUAL_BLOCK)
        n_blocks = n_partitions * max(int(-(-n_blocks // n_partitions)), _BLOCKS_PER_PARTITION)
        n_blocks = min(n_blocks, -(-len(which) // _FEWEST_ROWS))
        inner = np.searchsorted(sizes, sizes[-1] * np.arange(1, n_blocks) // n_blocks)
        edges = np.unique([0, *inner, len(which)])
        blocks = [
            executor.stored(self.gathered(which[start:stop], at=number))
            for number, (start, stop) in enumerate(pairwise(edges))
        ]
        return replace(self, blocks=blocks, edges=edges, lengths=lengths, latest={})


def _same(value: Any) -> Any:
    return value


def _outline(matrix: Matrix) -> tuple[Integers, tuple[int, bool, np.dtype[Any]]]:
    rows = Rows(matrix, intercept=False)
    lengths = np.diff(rows.packed.starts).astype(np.int32)
    return lengths, (matrix.shape[1], rows.is_dense, matrix.dtype)


def _on_rows(task: Callable[..., Any], matrix: Matrix, bias: float, *arguments: Any) -> Any:
    return task(Rows(matrix, intercept=bool(bias)), *arguments)


def _cut(matrix: Matrix, which: Integers) -> Matrix:
    return matrix[which]


def _joined(order: Integers | None, *pieces: Matrix) -> Matrix:
    """``order`` is the place that each row is to have."""
    matrix = sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)
    return matrix if order is None else matrix[np.argsort(order)]
