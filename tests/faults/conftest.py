import pytest

from tests.faults.cluster import Cluster


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster
        print(cluster.logs())
