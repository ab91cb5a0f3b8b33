"""A store goes back in time under load."""

import pytest

from tests.faults.cluster import PATH
from tests.faults.scenarios import REWINDS, play
from tests.support.waiting import eventually

# The same rewinds as others, by another route.
VARIANTS = {"failover-host-list", "failover-pgbouncer", "mariadb-dump"}


@pytest.mark.parametrize("name", REWINDS)
def test_no_id_repeats_and_service_resumes_with_an_alarm(cluster, name):
    play(name, cluster)
    assert cluster.load.duplicates() == []
    assert cluster.alarms() or name == "pg-dump-marks-lost"  # there the operator skips
    assert {error.status for error in cluster.load.errors} <= {None, 404, 503}
    assert "Traceback" not in "".join(server.log for server in cluster.servers)


def test_a_skip_raises_the_alarm_though_its_fence_ends_before_the_row_is_read(cluster):
    cluster.size, cluster.settings = 1, {"rewind_grace": 0}  # as on a disk slower than the fence
    play("postgres-files", cluster)
    assert cluster.load.duplicates() == []
    assert len(cluster.alarms()) == 1
    cluster.stop_servers()
    cluster.start_servers()
    eventually(lambda: cluster.servers[0].get(PATH).ids)
    assert len(cluster.alarms()) == 1  # a later start does not raise it again


@pytest.mark.parametrize("name", [name for name in REWINDS if name not in VARIANTS])
def test_without_the_guard_ids_repeat(cluster, name):
    cluster.guarded = False
    play(name, cluster)
    assert cluster.load.duplicates()


def test_a_crash_loses_no_reservation_though_synchronous_commit_is_off(cluster):
    play("postgres-crash", cluster)
    assert cluster.load.duplicates() == []
    assert cluster.alarms() == []  # nothing was lost, so the guard had nothing to mend
