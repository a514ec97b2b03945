"""Showing the scheduler that workers are in use, while their work bypasses its task graph.

An idle scheduler may shut down, and an adaptive cluster retires idle workers. Neither happens under
a long-running task, which is one that has given its thread back to the worker.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from manyclass._cluster.tasks import GLANCE, submit

LEASE = 600.0  # Seconds. A traceback that a notebook keeps must not hold a cluster for ever.


class Reservation:
    """It ends with this object or its client, or a while after it was last renewed."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._tasks: dict[str, tuple[float, Any]] = {}  # By worker: when to renew, and a future.

    def renew(self, workers: Iterable[str]) -> None:
        now, tasks = time.monotonic(), {}
        for worker in workers:
            due, future = self._tasks.get(worker, (now, None))
            if due <= now or future.done():
                due, task = now + LEASE / 2, partial(manyclass_reservation, LEASE)
                future = submit(self._client, task, at=worker)
            tasks[worker] = due, future
        self._tasks = tasks


@contextmanager
def keeping_awake(client: Any) -> Iterator[None]:
    """For the time in which the client prepares the work."""
    future = submit(client, partial(manyclass_reservation, math.inf))
    try:
        yield
    finally:
        future.release()


def manyclass_reservation(seconds: float) -> None:
    from distributed import get_worker, secede

    secede()
    worker, deadline = get_worker(), time.monotonic() + seconds
    task = worker.state.tasks[worker.get_current_task()]
    while time.monotonic() < deadline and task.state != "cancelled":
        if worker.status.name in ("closing", "closed", "failed"):
            return
        time.sleep(GLANCE)
