"""The cluster as a place for shards: what it keeps, frees, refuses and listens on."""

import gc
import os
import pickle
import time
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from partitions import sharded
from referees import blobs

from manyclass import InputError
from manyclass._cluster import placement, resident
from manyclass._cluster.clients import Cluster, cluster_sources
from manyclass._data.base import total

SHARDS = sharded(*blobs(120, 3, 4), 6, 1).source.shards
LOADERS = [lambda shard=shard: shard for shard in SHARDS]


def soon(condition):
    deadline = time.monotonic() + 20
    while not (holds := condition()) and time.monotonic() < deadline:
        gc.collect(0)
        time.sleep(0.1)
    return holds


def kept_on(client):
    def count(dask_worker):
        from manyclass._cluster.resident import KEEPS

        keep = KEEPS.get(dask_worker)
        return sum(map(len, keep.by_key.values())) if keep else 0

    return sum(client.run(count).values())


def test_shards_and_stores_stay_on_the_workers_until_they_die(client):
    def visit(shard):
        shard.kept["visits"] = shard.kept.get("visits", 0) + 1
        return [(shard.number, shard.kept["visits"], os.getpid())]

    gc.collect()
    assert soon(lambda: kept_on(client) == 0)
    source = Cluster(client)(LOADERS)
    first, second = source.new_store(), source.new_store()
    for store, expected in [(first, 1), (first, 2), (second, 1), (None, 1), (None, 1)]:
        numbers, visits, pids = zip(*sorted(total(source, visit, store)), strict=True)
        assert (numbers, set(visits)) == (tuple(range(6)), {expected})
    assert len(set(pids) - {os.getpid()}) == source.n_partitions == 2
    assert kept_on(client) == 12
    del first
    assert soon(lambda: kept_on(client) == 6)
    del source
    assert soon(lambda: kept_on(client) == 0 and not any(client.has_what().values()))


def test_a_job_that_fails_raises_its_own_error(client):
    def unlucky(partition):
        raise FileNotFoundError("no luck")

    source = Cluster(client)(LOADERS)
    with pytest.raises(FileNotFoundError, match="no luck"):
        source.run(unlucky)
    assert source.run(len) == [3, 3]


def test_shards_that_the_scheduler_moves_are_found_again(client):
    source = Cluster(client)(LOADERS)
    source._partitions = [
        partition._replace(worker=other.worker)
        for partition, other in zip(source._partitions, source._partitions[::-1], strict=True)
    ]
    assert total(source, lambda shard: shard.data.rows.n_rows) == 120


def test_a_solver_that_cannot_fit_is_told_at_once(client):
    wide = replace(SHARDS[0], n_classes=10**11)
    with pytest.raises(MemoryError, match=r"needs about .* Add workers"):
        Cluster(client)([lambda: wide]).new_store()


def test_a_folder_that_the_workers_cannot_read_is_explained(client, tmp_path):
    with (
        cluster_sources(client.scheduler.address, None) as source_for,
        pytest.raises(InputError, match="shared file system"),
    ):
        source_for([partial(np.load, tmp_path / "absent.npy")])


@pytest.mark.parametrize(
    ("scheduler", "workers", "message"),
    [
        (None, 0, "1 or more"),
        ("", None, "is empty"),
        ("tcp://127.0.0.1:1", 2, "not both"),
        ("nothing://here", None, "No Dask scheduler answers"),
    ],
)
def test_bad_flags_are_refused(scheduler, workers, message):
    with pytest.raises(InputError, match=message), cluster_sources(scheduler, workers):
        pass


def test_our_cluster_listens_on_loopback_only_and_serves_no_http(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [found for pid in pids for found in psutil.Process(pid).net_connections()]
    listening = {
        f"tcp://{found.laddr.ip}:{found.laddr.port}"
        for found in sockets
        if found.status == psutil.CONN_LISTEN
    }
    workers = client.scheduler_info()["workers"]
    own = {client.scheduler.address, *workers, *(worker["nanny"] for worker in workers.values())}
    assert listening == own
    assert all(address.startswith("tcp://127.0.0.1:") for address in own)


def test_a_shard_is_pickled_once_over():
    shard = resident.Resident(sharded(*blobs(2000, 50, 3), 1, 1).source.shards[0])
    assert len(sent := pickle.dumps(shard)) < 1.1 * shard.data.rows.matrix.nbytes
    assert resident.describe(pickle.loads(sent)) == resident.describe(shard)


@given(
    st.lists(st.tuples(st.integers(1, 1000), st.sampled_from("abc")), min_size=1, max_size=30),
    st.fixed_dictionaries(dict.fromkeys("abc", st.integers(1, 3))),
)
def test_partitions_are_as_even_as_their_shards_allow(shards, threads):
    sizes, homes = zip(*shards, strict=True)
    partitions = placement.partitions_at(
        sizes, placement.even_homes(sizes, homes, threads), threads
    )
    assert sorted(k for partition in partitions for k in partition.shards) == list(
        range(len(sizes))
    )
    fullest = max(sum(sizes[k] for k in partition.shards) for partition in partitions)
    assert fullest <= 1.05 * sum(sizes) / len(partitions) + max(sizes)
