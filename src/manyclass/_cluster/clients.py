"""Finding a cluster: the active one, the one at an address, or a new one on this machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from manyclass._cluster.executor import ClusterExecutor
from manyclass._cluster.reservation import keeping_awake
from manyclass._cluster.resident import Resident
from manyclass._cluster.source import ClusterSource
from manyclass._cluster.tasks import live_workers, submit
from manyclass._core import version
from manyclass._core.arrays import Matrix
from manyclass._core.errors import InputError
from manyclass._core.extras import require
from manyclass._data.base import Source
from manyclass._data.dataset import Dataset
from manyclass._solvers.working_set.split_rows import SplitRows

Loaders: TypeAlias = list[Callable[[], Dataset]]  # Picklable, and the same rows at each call.

_PURPOSE = "Working on a cluster"


@dataclass(frozen=True)
class Cluster:
    """It loads shards onto its workers."""

    client: Any

    def __call__(self, loaders: Loaders) -> Source:
        places = list(live_workers(self.client))
        futures = [
            submit(self.client, partial(_resident, load), at=places[number % len(places)])
            for number, load in enumerate(loaders)
        ]
        return ClusterSource(self.client, futures)

    def split_rows(self, loaders: Loaders, *, intercept: bool) -> SplitRows:
        executor = ClusterExecutor(self.client)
        blocks = [executor.submit(_matrix, load, at=k) for k, load in enumerate(loaders)]
        return SplitRows.of(executor, blocks, intercept=intercept)


@contextmanager
def cluster_sources(scheduler: str | None, workers: int | None) -> Iterator[Cluster]:
    """Connect to a scheduler, or start some workers.

    Give at least as many loaders as there are worker threads, or some of those stay idle.
    """
    with _client_for(scheduler, workers) as client:
        yield Cluster(client)


def active_client() -> Any:
    try:
        client = require("distributed", "dask", _PURPOSE).get_client()
    except ValueError:
        raise InputError(
            "X is a Dask collection, and no dask.distributed.Client is active. Create one, or "
            "bring the rows into memory with X.compute()."
        ) from None
    if client.asynchronous:
        raise InputError("The active Dask Client is asynchronous. Create a blocking one.")
    _check_workers(client)
    return client


@contextmanager
def _client_for(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    if (scheduler is None) == (workers is None):
        raise InputError("Give --scheduler to use a cluster, or --workers to start one; not both.")
    distributed = require("distributed", "dask", _PURPOSE)
    if workers is not None:
        if workers < 1:
            raise InputError(f"--workers must be 1 or more, not {workers}.")
        from manyclass._cluster.local import local_client

        with local_client(workers) as client:
            yield client
        return
    remedy = "Give the address that `dask scheduler` prints, as in tcp://127.0.0.1:8786."
    if not scheduler:  # Dask would start a cluster of its own, with a dashboard.
        raise InputError(f"--scheduler is empty. {remedy}")
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {error}. {remedy}") from None
    with client, keeping_awake(client):
        _check_workers(client)
        yield client


def _check_workers(client: Any) -> None:
    """Jobs name our functions, so other code under those names could give wrong numbers."""
    workers = list(live_workers(client))
    for address, found in client.run(_version, workers=workers, on_error="return").items():
        if found != _version() and not isinstance(found, OSError):
            has = f"has manyclass {found}" if isinstance(found, str) else f"says: {found}"
            raise InputError(
                f"The worker at {address} {has}. Install manyclass {_version()} on the scheduler "
                "and on every worker."
            )


def _version() -> str:
    return version.__version__


def _resident(load: Callable[[], Dataset]) -> Resident:
    return Resident(_loaded(load))


def _matrix(load: Callable[[], Dataset]) -> Matrix:
    return _loaded(load).rows.matrix


def _loaded(load: Callable[[], Dataset]) -> Dataset:
    try:
        return load()
    except OSError as error:
        raise InputError(
            f"A worker cannot read its shard: {error}. The scratch folder must be one that every "
            "worker sees under the same path. Put it on a shared file system, or use --workers."
        ) from None
