"""Shards on a cluster, with a partition for each worker thread.

The shards are results of Dask tasks, so the scheduler makes a lost one again from its source, and
frees them all when this object or its client dies. A round of work on them bypasses the task graph,
whose bookkeeping takes about as long as an epoch over a small data set. So the workers
are reserved, or Dask would take them for idle.
"""

import asyncio
import logging
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from manyclass._cluster import placement, resident
from manyclass._cluster.reservation import Reservation
from manyclass._cluster.tasks import GLANCE, ClusterError, finish, live_workers, results, submit
from manyclass._core.memory import format_bytes
from manyclass._core.wording import counted
from manyclass._data.base import Partition, StateLostError
from manyclass._solvers.dual.memory import Footprint

_T = TypeVar("_T")

_log = logging.getLogger("manyclass.cluster")

_MOST_ATTEMPTS = 8  # At one job.
_TRIFLE = 2**26


class _Store:
    def __init__(self) -> None:
        self.name = uuid.uuid4().hex


class _WorkerLostError(Exception):
    pass


class ClusterSource:
    """A :class:`Source`. ``futures`` give each a :class:`Resident`; keep no other reference."""

    rows_in_memory = 0

    def __init__(self, client: Any, futures: Sequence[Any]) -> None:
        self._client, self._futures = client, list(futures)
        self._dead_stores: list[str] = []
        self._has_solved, self._reservation = False, Reservation(client)
        described = [submit(client, resident.describe, future) for future in futures]
        self._shards: list[resident.Description] = results(client, described)
        self._settle(is_first=True)

    @property
    def n_partitions(self) -> int:
        return len(self._partitions)

    @property
    def room_per_row(self) -> float:
        return min(spare / 2 / n_rows for spare, n_rows, _ in self._capacities().values())

    def new_store(self) -> Any:
        """A solver is starting afresh, so this is the moment to take in new workers."""
        if live_workers(self._client) != self._threads:
            self._settle()
        if not self._has_solved:
            self._require_room()
        store, self._has_solved = _Store(), True
        workers = list(self._threads)
        weakref.finalize(store, _bury, self._client, workers, self._dead_stores, store.name)
        return store

    def run(self, job: Callable[[Partition], _T], store: Any = None) -> list[_T]:
        """After a loss, a job without a store runs again. One with a store may be half done."""
        import cloudpickle  # type: ignore[import-untyped]

        pickled = cloudpickle.dumps(job)
        for attempt in range(_MOST_ATTEMPTS):
            try:
                return self._round(pickled, store)
            except _WorkerLostError as loss:
                _log.info("%s; reloading its shards", cause := str(loss))
            time.sleep(GLANCE / 5 * 2**attempt)  # For the scheduler to hear of it.
            self._settle()
            if store is not None:
                raise StateLostError(f"The solver's state is incomplete: {cause}.")
        raise ClusterError(
            f"One step failed {_MOST_ATTEMPTS} times; at last, {cause}. If the workers' logs show "
            "that they run out of memory, give them more, or add workers."
        )

    def _capacities(self) -> dict[str, tuple[float, int, int]]:
        """For each worker in use: its spare bytes, its rows and its partitions."""
        found = {worker: (spare, 0, 0) for worker, spare in self._spare.items()}
        for worker, shards in self._partitions:
            spare, n_rows, n_partitions = found[worker]
            n_rows += sum(self._shards[shard].n_rows for shard in shards)
            found[worker] = spare, n_rows, n_partitions + 1
        return found

    def _require_room(self) -> None:
        """Dask would kill one worker after another."""
        needs = Footprint(*self._shards[0].weights_shape)
        per_row, per_partition = needs.least_row, needs.weights()
        for worker, (spare, n_rows, n_partitions) in self._capacities().items():
            if (needed := n_rows * per_row + n_partitions * per_partition) > max(spare, _TRIFLE):
                raise MemoryError(
                    f"The worker at {worker} needs about {format_bytes(needed)} beside its "
                    f"{n_rows:,} rows, and has {format_bytes(spare)} to spare. Add workers, give "
                    "them more memory or fewer threads, or use fewer features or classes."
                )

    def _round(self, job: bytes, store: _Store | None) -> list[Any]:
        partitions: dict[str, list[list[tuple[int, str]]]] = {}
        for worker, shards in self._partitions:
            partitions.setdefault(worker, []).append([(k, self._futures[k].key) for k in shards])
        dead_stores = frozenset(self._dead_stores[-8:])
        orders = resident.Round(
            job, partitions, store.name if store else None, dead_stores, np.geterr()
        )
        answers = self._ask(list(partitions), resident.manyclass_round, orders)
        outcomes = [outcome for answer in answers for outcome in answer.outcomes]
        errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
        if any(isinstance(e, resident.ShardMissingError | asyncio.CancelledError) for e in errors):
            raise _WorkerLostError("a worker has given up a shard")
        if errors:
            raise errors[0]
        return outcomes

    def _ask(self, workers: list[str], function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Each worker's answer. Dask would keep calling a dead one, so we watch who is alive."""
        client = self._client
        call = _start(client, workers, function, *arguments)
        try:
            while True:
                self._reservation.renew(workers)
                with suppress(TimeoutError):
                    answers = call.result(GLANCE)
                    break
                if gone := set(workers) - set(client.nthreads()):
                    raise _WorkerLostError(f"the worker at {min(gone)} is lost")
        except OSError as error:
            raise ClusterError(f"The Dask scheduler does not answer: {error}") from None
        finally:
            call.cancel()
        for worker, answer in answers.items():
            is_closing = isinstance(answer, RuntimeError) and "shutdown" in str(answer)
            if isinstance(answer, OSError) or is_closing:
                raise _WorkerLostError(f"the worker at {worker} is lost")
            if isinstance(answer, Exception):
                raise answer
        return [answers[worker] for worker in workers]

    def _settle(self, *, is_first: bool = False) -> None:
        """Wait until every shard is on a live worker, and even out the partitions."""
        sizes = [shard.n_entries for shard in self._shards]
        for _ in range(_MOST_ATTEMPTS):
            homes, threads = self._locate()
            for k, home in enumerate(placement.even_homes(sizes, homes, threads)):
                if is_first or home != homes[k]:
                    check = partial(resident.confirmed, self._shards[k].checksum)
                    self._futures[k] = submit(self._client, check, self._futures[k], at=home)
            is_first, (homes, self._threads) = False, self._locate()
            partitions = placement.partitions_at(sizes, homes, self._threads)
            self._partitions = [partition for partition in partitions if partition.shards]
            with suppress(_WorkerLostError):
                self._spare = self._measure_room(sorted(set(homes)))
                _log.info(
                    "%s in %s",
                    counted(len(sizes), "shard"),
                    counted(self.n_partitions, "partition"),
                )
                return
        raise ClusterError("The workers keep dying. If they run out of memory, give them more.")

    def _locate(self) -> tuple[list[str], dict[str, int]]:
        while True:
            finish(self._client, self._futures)
            holders, threads = self._client.who_has(self._futures), live_workers(self._client)
            homes = [threads.keys() & set(holders.get(f.key, ())) for f in self._futures]
            if all(homes):
                return [min(home) for home in homes], threads
            time.sleep(GLANCE / 5)

    def _measure_room(self, workers: list[str]) -> dict[str, float]:
        crowd = max(Counter(worker.rpartition(":")[0] for worker in workers).values())
        return dict(zip(workers, self._ask(workers, resident.spare_bytes, crowd), strict=True))


def _start(client: Any, workers: list[str], function: Callable[..., Any], *arguments: Any) -> Any:
    """``client.run``, without waiting for it."""

    async def call() -> Any:
        options = {"workers": workers, "on_error": "return", "asynchronous": True}
        return await client.run(function, *arguments, **options)

    if client.status != "running":
        raise ClusterError(f"The Dask client is {client.status}. Keep it open during the fit.")
    return asyncio.run_coroutine_threadsafe(call(), client.loop.asyncio_loop)


def _bury(client: Any, workers: list[str], dead_stores: list[str], name: str) -> None:
    """A finaliser may run in any thread, so it waits for nothing. The next round repeats it."""
    dead_stores.append(name)
    with suppress(ClusterError, RuntimeError):
        _start(client, workers, resident.manyclass_forget, frozenset([name]))
