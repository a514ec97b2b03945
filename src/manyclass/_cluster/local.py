"""A cluster on this machine, which listens on loopback only and serves no HTTP.

Importing this needs Dask.
"""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from types import ModuleType
from typing import Any

import dask
from distributed import Client, Nanny, Scheduler, SpecCluster, Worker
from distributed.system import MEMORY_LIMIT

from manyclass._core.cgroups import room_in_groups
from manyclass._core.temporary import TemporaryFolder

_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard": False}
_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    # These feed only the dashboard, and take time from the workers.
    "distributed.admin.tick.interval": "250ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.contact-address": None,
    # Dask's own threshold makes every temporary array a fresh mapping of pages.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


class _Scheduler(Scheduler):  # type: ignore[misc]
    def start_http_server(self, *_arguments: Any, **_options: Any) -> None:
        """Dask would open a port for its status pages, with or without a dashboard."""


class _Worker(Worker):  # type: ignore[misc]
    def start_http_server(self, *_arguments: Any, **_options: Any) -> None:
        """As for the scheduler."""

    async def start_unsafe(self) -> Any:
        # Ctrl-C reaches every process of a terminal, and the fit needs its workers to wind up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return await super().start_unsafe()


class _NoScript(ModuleType):
    """Stands in for ``__main__`` while processes start, with all that it has but its origin."""

    def __init__(self, main: ModuleType) -> None:
        super().__init__("__main__")
        self.main, self.n_users = main, 0

    def __getattr__(self, name: str) -> Any:
        return None if name == "__file__" else getattr(self.main, name)


class _Nanny(Nanny):  # type: ignore[misc]
    async def instantiate(self) -> Any:
        """A new process would run the user's script again, and so start a cluster of its own."""
        if not isinstance(stand_in := sys.modules["__main__"], _NoScript):
            stand_in = sys.modules["__main__"] = _NoScript(stand_in)
        stand_in.n_users += 1
        try:
            return await super().instantiate()
        finally:
            stand_in.n_users -= 1
            if not stand_in.n_users:
                sys.modules["__main__"] = stand_in.main


@contextmanager
def local_client(n_workers: int) -> Iterator[Any]:
    """Each worker is a process with one thread, and is started again if it dies."""
    with (
        _environment_restored(),
        closing(TemporaryFolder()) as folder,
        dask.config.set(_SETTINGS | {"temporary-directory": str(folder.path)}),
    ):
        options = _LOOPBACK | {
            "worker_class": _Worker,
            "nthreads": 1,
            "memory_limit": min([MEMORY_LIMIT, *room_in_groups()]) // n_workers,
            "local_directory": str(folder.path),
            "silence_logs": logging.CRITICAL,
        }
        scheduler = {"cls": _Scheduler, "options": _LOOPBACK | {"port": 0}}
        workers = {number: {"cls": _Nanny, "options": options} for number in range(n_workers)}
        with (
            SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            client.wait_for_workers(n_workers)
            yield client


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask sets its workers' thread counts in this process's environment."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
