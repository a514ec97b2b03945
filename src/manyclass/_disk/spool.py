"""Labelled rows, written once into shards that can each be mapped as a :class:`Dataset`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.memory import block_bytes
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._disk.scratch import append, mapped

Loader: TypeAlias = Callable[[], Dataset]  # Picklable.

_BUFFER_BYTES = 2**22
_WRITE_BYTES = 2**16


@dataclass(frozen=True)
class ShardFiles:
    """A :class:`Loader`. Features are read from the disk only once they are used."""

    stem: Path
    width: int
    dtype: str
    is_dense: bool
    n_classes: int

    def __call__(self) -> Dataset:
        def part(name: str, dtype: type | str) -> Floats:
            return mapped(self.stem.with_suffix(f".{name}"), dtype)

        # The kernels are compiled for labels and weights that can be written to.
        labels, row_weights = part("labels", np.int32).astype(np.int32), part("weights", float)
        values, shape = part("values", self.dtype), (len(labels), self.width)
        if self.is_dense:
            matrix = values.reshape(shape)
        else:
            starts = np.concatenate([[0], np.cumsum(part("lengths", np.int32), dtype=np.int64)])
            matrix = sparse.csr_matrix((values, part("columns", np.int32), starts), shape)
        return Dataset(Rows(matrix, intercept=True), labels, row_weights.copy(), self.n_classes)


class Spool:
    """Deals rows out at random, so that a file sorted by label makes shards like any other.

    Without ``rng`` the shards take the rows in their order. Either way, the sizes of the blocks in
    which the rows arrive have no effect.
    """

    def __init__(
        self,
        stem: Path,
        n_rows: int,
        n_shards: int,
        n_classes: int,
        rng: np.random.Generator | None,
    ) -> None:
        self._stem, self._n_rows, self._n_shards = stem, n_rows, n_shards
        self._n_classes, self._rng, self._n_added = n_classes, rng, 0
        self._shards: dict[int, ShardFiles] = {}
        self._waiting: list[tuple[Matrix, Integers, Floats]] = []
        self._n_bytes, self._room = 0.0, block_bytes(max(_BUFFER_BYTES, n_shards * _WRITE_BYTES))

    def add(self, matrix: Matrix, labels: Integers, row_weights: Floats | None = None) -> None:
        """Every block has the same width, storage and precision."""
        if len(labels):
            row_weights = np.ones(len(labels)) if row_weights is None else row_weights
            self._waiting.append((matrix, labels, row_weights))
            self._n_bytes += len(labels) * (bytes_per_row(matrix) + 16)
        if self._n_bytes >= self._room:
            self._deal()

    def _deal(self) -> None:
        """Blocks wait until there are enough rows for each of many files to get a few."""
        if not self._waiting:
            return
        matrices, *columns = zip(*self._waiting, strict=True)
        self._waiting, self._n_bytes = [], 0.0
        (labels, row_weights), matrix = map(np.concatenate, columns), matrices[0]
        if len(matrices) > 1:
            matrix = (
                sparse.vstack(matrices, "csr") if sparse.issparse(matrix) else np.vstack(matrices)
            )
        count = len(labels)
        if self._rng is None:
            numbers = (self._n_added + np.arange(count)) * self._n_shards // self._n_rows
        else:
            numbers = (self._rng.random(count) * self._n_shards).astype(np.int64)
        self._n_added += count
        order = np.argsort(numbers, kind="stable")
        for start, end in pairwise([*np.flatnonzero(np.diff(numbers[order], prepend=-1)), count]):
            rows = order[start:end]
            self._write(int(numbers[rows[0]]), matrix[rows], labels[rows], row_weights[rows])

    def loaders(self) -> list[Loader]:
        """No shard is empty."""
        self._deal()
        return [self._shards[number] for number in sorted(self._shards)]

    def _write(self, number: int, matrix: Matrix, labels: Integers, row_weights: Floats) -> None:
        stem, is_dense = Path(f"{self._stem}-{number}"), not sparse.issparse(matrix)
        files = ShardFiles(stem, matrix.shape[1], matrix.dtype.str, is_dense, self._n_classes)
        assert self._shards.setdefault(number, files) == files
        parts = {"labels": labels.astype(np.int32), "weights": row_weights, "values": matrix}
        if not is_dense:
            lengths = np.diff(matrix.indptr).astype(np.int32)
            columns = matrix.indices.astype(np.int32, copy=False)
            parts |= {"values": matrix.data, "columns": columns, "lengths": lengths}
        for name, array in parts.items():
            append(stem.with_suffix(f".{name}"), array)


def bytes_per_row(matrix: Matrix) -> float:
    if sparse.issparse(matrix):
        return 4 + (4 + matrix.dtype.itemsize) * matrix.nnz / matrix.shape[0]
    return matrix.dtype.itemsize * matrix.shape[1]
