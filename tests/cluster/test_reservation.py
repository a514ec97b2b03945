"""A fit is never taken for idleness, and holds nothing once it is over."""

import time

import dask.array as da
import pytest
from distributed import Client, LocalCluster
from referees import blobs

from manyclass import LinearClassifier
from manyclass._cluster import reservation
from manyclass._cluster.clients import cluster_sources
from manyclass._cluster.source import ClusterSource

from .test_source import soon

X, Y = blobs(400, 6, 5)
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


def is_idle(client):
    """As the scheduler decides it. The first look only notes that tasks have changed."""
    return client.run_on_scheduler(
        lambda dask_scheduler: bool(dask_scheduler.check_idle() or dask_scheduler.check_idle())
    )


def in_a_late_round(monkeypatch, action):
    run, rounds = ClusterSource.run, []

    def watched(source, *arguments):
        rounds.append(None)
        if len(rounds) == 5:
            action()
        return run(source, *arguments)

    monkeypatch.setattr(ClusterSource, "run", watched)


@pytest.mark.slow
def test_no_worker_is_idle_or_spare_during_a_fit_and_all_are_after_it(client, monkeypatch):
    def n_spare():
        return len(client.sync(client.scheduler.workers_to_close, n=2))

    seen = []
    in_a_late_round(
        monkeypatch, lambda: seen.extend([soon(lambda: not n_spare()), is_idle(client)])
    )
    LinearClassifier(C=0.05).fit(da.from_array(X, (200, 6)), Y)
    assert seen == [True, False]
    assert soon(lambda: is_idle(client) and n_spare() == 2)


def test_the_scheduler_is_busy_while_train_reads_its_file(client):
    with cluster_sources(client.scheduler.address, None):
        assert soon(lambda: not is_idle(client))
    assert soon(lambda: is_idle(client))


def test_a_forgotten_reservation_runs_out_and_can_be_renewed(client, monkeypatch):
    monkeypatch.setattr(reservation, "LEASE", 1.0)
    kept = reservation.Reservation(client)
    for _ in range(2):
        kept.renew(client.nthreads())
        assert soon(lambda: not is_idle(client))
        assert soon(lambda: is_idle(client))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_adaptive_cluster_with_an_idle_timeout_sees_a_fit_through(monkeypatch):
    def pause():
        workers = client.nthreads()
        cluster.scheduler.idle_timeout = 0.2
        for _ in range(15):
            cluster.loop.add_callback(cluster.scheduler.check_idle)
            time.sleep(0.1)
        cluster.scheduler.idle_timeout = None
        assert client.nthreads() == workers

    in_a_late_round(monkeypatch, pause)
    with LocalCluster(0, processes=False, **LOOPBACK) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=1, interval="200ms")
        model = LinearClassifier(C=0.05).fit(da.from_array(X, (200, 6)), Y)
        assert model.gap_ <= model.tol
        assert soon(lambda: not client.nthreads())
