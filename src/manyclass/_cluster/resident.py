"""What runs on a worker: its shards, the arrays that stay with them, and its part of a round."""

import asyncio
import logging
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import psutil

from manyclass._cluster.tasks import checksum, require_same
from manyclass._core.arrays import Array, Matrix
from manyclass._core.memory import available_bytes
from manyclass._data.base import Partition, Shard
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._numerics.threads import blas_threads

_TIDY_EVERY = 0.5  # Seconds.
_USABLE = 0.7  # Of a worker's memory limit. Above this, Dask spills results and then pauses.


class ShardMissingError(LookupError):
    """The scheduler has moved a shard, or this worker is a new one at an old address."""


class Resident:
    """A shard as a task's result, which Dask can weigh, move and spill to disk."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def __sizeof__(self) -> int:
        packed = self.data.rows.packed
        return packed.values.nbytes + packed.columns.nbytes + 28 * self.data.rows.n_rows

    def __reduce__(self) -> Any:
        """``Rows`` holds its numbers under two names, and would be pickled twice over."""
        data, rows = self.data, self.data.rows
        return _rebuilt, (rows.matrix, rows.bias, data.labels, data.row_weights, data.n_classes)


def _rebuilt(matrix: Matrix, bias: float, labels: Array, weights: Array, count: int) -> Resident:
    return Resident(
        Dataset(Rows(matrix, intercept=bool(bias)), labels.copy(), weights.copy(), count)
    )


class Description(NamedTuple):
    n_rows: int
    n_entries: int
    weights_shape: tuple[int, int]
    checksum: int


def describe(shard: Resident) -> Description:
    data, rows = shard.data, shard.data.rows
    found = checksum(rows.matrix, data.labels, data.row_weights)
    return Description(rows.n_rows, rows.n_entries, data.weights_shape, found)


def confirmed(expected: int, shard: Resident) -> Resident:
    require_same(describe(shard).checksum, expected)
    return shard


def spare_bytes(n_neighbours: int, dask_worker: Any) -> float:
    """``n_neighbours`` workers share this machine."""
    room = available_bytes() / n_neighbours
    if limit := dask_worker.memory_manager.memory_limit:
        room = min(room, _USABLE * limit - psutil.Process().memory_info().rss)
    return max(room, 0.0)


class Round(NamedTuple):
    # Pickled, so that it is unpacked off the worker's event loop, once for each partition.
    job: bytes
    partitions: dict[str, list[list[tuple[int, str]]]]  # By worker: shards' numbers and keys.
    store: str | None
    dead_stores: frozenset[str]
    float_errors: Any  # As ``np.geterr`` gives them.


class _Keep:
    """A worker's kept arrays, by shard key and store. They never outlive their shard."""

    def __init__(self) -> None:
        self.by_key: dict[str, dict[str, dict[str, Array]]] = {}
        self._tidying: asyncio.Task[None] | None = None

    def open(self, worker: Any, key: str, store: str | None) -> dict[str, Array]:
        if store is None:
            return {}
        if self._tidying is None:
            self._tidying = asyncio.create_task(self._tidy(worker))
        return self.by_key.setdefault(key, {}).setdefault(store, {})

    def drop(self, dead_stores: frozenset[str]) -> None:
        for stores in self.by_key.values():
            for store in stores.keys() & dead_stores:
                del stores[store]

    async def _tidy(self, worker: Any) -> None:
        """The scheduler frees the shards of a source that has died, even with its client."""
        while self.by_key and worker.status.name not in ("closing", "closed"):
            await asyncio.sleep(_TIDY_EVERY)
            self.by_key = {key: kept for key, kept in self.by_key.items() if key in worker.data}
        self._tidying = None


KEEPS: WeakKeyDictionary[Any, _Keep] = WeakKeyDictionary()  # Workers may share a process.


async def manyclass_round(orders: Round, dask_worker: Any) -> Any:
    """Each partition's result; or an error, returned so that Dask does not log the orders."""
    logging.getLogger("distributed.worker").addFilter(_is_news)
    keep = KEEPS.setdefault(dask_worker, _Keep())
    partitions = orders.partitions[dask_worker.address]
    keep.drop(orders.dead_stores)
    loop, running = asyncio.get_running_loop(), []
    with blas_threads(1):
        for partition in partitions:
            loaders = [
                partial(_load, dask_worker, number, key, keep.open(dask_worker, key, orders.store))
                for number, key in partition
            ]
            running.append(loop.run_in_executor(dask_worker.executor, _work, orders, loaders))
        return _Opaque(await asyncio.gather(*running, return_exceptions=True))


async def manyclass_forget(dead_stores: frozenset[str], dask_worker: Any) -> None:
    if dask_worker in KEEPS:
        KEEPS[dask_worker].drop(dead_stores)


class _Opaque:
    """Dask would walk through lists and tuples, and hand named ones back without their names."""

    def __init__(self, outcomes: list[Any]) -> None:
        self.outcomes = outcomes


def _load(worker: Any, number: int, key: str, kept: dict[str, Array]) -> Shard:
    try:
        return Shard(worker.data[key].data, number, kept)
    except KeyError:
        raise ShardMissingError(key) from None


def _work(orders: Round, partition: Partition) -> Any:
    job: Callable[[Partition], Any] = pickle.loads(orders.job)
    with np.errstate(**orders.float_errors):
        return job(partition)


def _is_news(record: logging.LogRecord) -> bool:
    """Dask logs each call from outside its task graph, and a fit makes thousands."""
    return record.args != (manyclass_round.__name__,)
