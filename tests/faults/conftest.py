import pytest

from tests.faults.cluster import Cluster
from tests.faults.stage import Stage


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster
        print(cluster.logs())


@pytest.fixture
async def stage():
    async with Stage() as stage:
        yield stage
        assert stage.repeats() == 0
        assert len(set(stage.numbers)) == len(stage.numbers)


@pytest.fixture
def witnessed(stage, new_store):
    """The stage, with one witness on a server apart from any that a test breaks."""
    stage.witnesses = [new_store("redis")]
    return stage


@pytest.fixture
def alarms(caplog):
    """The errors that the nodes have logged."""
    return lambda: [each.getMessage() for each in caplog.records if each.levelname == "ERROR"]
