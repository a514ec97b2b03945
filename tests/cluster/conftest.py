import pytest

from manyclass._cluster.local import local_client


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes on loopback. One that is killed is started again."""
    with local_client(2) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=60)
    with cluster.as_current():
        yield cluster
