"""The sparse hinge loss's tasks, run one at a time on rows that stay in files."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Matrix
from manyclass._core.memory import available_bytes
from manyclass._disk.scratch import Scratch, append, mapped
from manyclass._disk.spool import Loader
from manyclass._solvers.working_set.split_rows import SplitRows

_ROOM = 1 / 8  # Of the memory, for one task's rows. They are copied once as they are gathered.
_MOST_ROOM = 2**29


@dataclass(frozen=True)
class _Lazy:
    """It is computed at each use, so it takes no memory in between."""

    value: Callable[[], Any]


class DiskExecutor:
    """An :class:`Executor`."""

    def __init__(self, scratch: Scratch, n_threads: int) -> None:
        self._scratch, self.n_threads = scratch, n_threads
        self.room = min(_ROOM * available_bytes(), _MOST_ROOM)

    def n_partitions(self) -> int:
        return 1

    def has_room_for(self, n_bytes: float) -> bool:
        return False

    def split_rows(self, loaders: list[Loader], *, intercept: bool) -> SplitRows:
        blocks = [self.submit(lambda load: load().rows.matrix, load) for load in loaders]
        return SplitRows.of(self, blocks, intercept=intercept)

    def submit(self, task: Callable[..., Any], *arguments: Any, at: int | None = None) -> _Lazy:
        return _Lazy(partial(_run, task, arguments))

    def cached(self, held: _Lazy) -> _Lazy:
        value = held.value()
        return _Lazy(lambda: value)

    def stored(self, held: _Lazy) -> _Lazy:
        return _Lazy(_MatrixFiles(self._scratch, held.value()))

    def results(self, held: Iterable[_Lazy]) -> Iterator[Any]:
        return (each.value() for each in held)


def _run(task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return task(*(each.value() if isinstance(each, _Lazy) else each for each in arguments))


class _MatrixFiles:
    """Each call maps them afresh, so their pages count as memory only while they are in use."""

    def __init__(self, scratch: Scratch, matrix: Matrix) -> None:
        self._scratch, self._shape = scratch, matrix.shape  # The folder goes with its last user.
        self._folder = Path(tempfile.mkdtemp(dir=scratch.path))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        is_dense = isinstance(matrix, np.ndarray)
        arrays = [matrix] if is_dense else [matrix.data, matrix.indices, matrix.indptr]
        self._dtypes = [array.dtype for array in arrays]
        for number, array in enumerate(arrays):
            append(self._folder / str(number), array)

    def __call__(self) -> Matrix:
        arrays = tuple(mapped(self._folder / str(k), dtype) for k, dtype in enumerate(self._dtypes))
        if len(arrays) == 1:
            return arrays[0].reshape(self._shape)
        return sparse.csr_matrix(arrays, self._shape)
