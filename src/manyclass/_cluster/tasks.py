"""Dask's tasks, with waits that end when the cluster has no workers left."""

import copy
import time
import uuid
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.errors import InputError

PATIENCE = 60.0  # Seconds without any worker.
GLANCE = 0.25  # Seconds between looks at which workers are alive, while waiting.


class ClusterError(ConnectionError):
    """The cluster cannot go on with the work."""


def submit(
    client: Any, task: Callable[..., Any], *arguments: Any, at: str | None = None, name: str = ""
) -> Any:
    """The scheduler remembers how the result was made, and makes it again if it is lost."""
    import dask

    place = {} if at is None else {"workers": [at], "allow_other_workers": True}
    # Its advice is to scatter a large model, but what is scattered dies with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        key = f"{name}-{uuid.uuid4().hex}" if name else None
        return client.submit(task, *arguments, key=key, pure=False, **place)


def live_workers(client: Any) -> dict[str, int]:
    """Each worker's address and number of threads. It waits a while for the first."""
    deadline, demand = time.monotonic() + PATIENCE, None
    while not (threads := client.nthreads()):
        demand = demand or submit(client, int)  # An adaptive cluster starts workers only for tasks.
        if time.monotonic() > deadline:
            raise ClusterError(
                f"The Dask cluster has had no worker for {PATIENCE:g} seconds. Start some."
            )
        time.sleep(GLANCE / 5)
    return dict(sorted(threads.items()))


def finish(client: Any, futures: Sequence[Any]) -> None:
    """Wait for all of them, and raise the error of the first that has failed."""
    began = looked = time.monotonic()
    # Dask's own wait, once it has timed out, holds the futures until the next garbage collection.
    while not all(future.done() for future in futures):
        time.sleep(min(0.002 + (time.monotonic() - began) / 50, GLANCE))
        if time.monotonic() > looked + 4 * GLANCE:
            live_workers(client)
            looked = time.monotonic()
    for future in futures:
        if future.status == "error":
            # The client keeps the original, whose traceback would hold on to all the futures.
            raise copy.copy(future.exception()).with_traceback(future.traceback())
        if future.status == "cancelled":
            raise ClusterError(
                "Some rows are lost, and Dask cannot make them again: they were scattered or "
                "cancelled, or the scheduler is gone. Build X from files, so that it can be reread."
            )


def results(client: Any, futures: Sequence[Any]) -> list[Any]:
    finish(client, futures)
    return list(client.gather(list(futures)))


def checksum(*blocks: Any) -> int:
    """Of arrays, sparse matrices, data frames or series."""
    found = 0
    for block in blocks:
        if hasattr(block, "iloc"):
            from pandas.util import hash_pandas_object  # type: ignore[import-untyped]

            try:
                block = hash_pandas_object(block, index=False).to_numpy()
            except TypeError:  # Its cells are lists of labels.
                block = np.array([_spelled(cell) for cell in block.to_numpy().flat])
        if sparse.issparse(block):
            block = block.tocsr()
            block = np.array([checksum(block.data, block.indices, block.indptr)])
        block = np.ascontiguousarray(block)
        cells = ascii(block.tolist()).encode() if block.dtype.hasobject else block.view("u1").data
        found = zlib.crc32(cells, found)
    return found


def _spelled(cell: Any) -> str:
    return ascii(sorted(map(ascii, cell)) if np.iterable(cell) else cell)


def require_same(found: int, expected: int) -> None:
    """Other rows in a lost block's place would falsify a gap, or leak into a hold-out."""
    if found != expected:
        raise InputError(
            "A block of rows was lost with its worker, and came back different. Its source must "
            "give the same rows in the same order each time: write the result of a shuffle, a "
            "merge or an unseeded draw to files first, and leave those unchanged during the fit."
        )
