"""A store goes back in time under load."""

import pytest

from tests.faults.scenarios import REWINDS, play

# The same rewinds as others, by another route.
VARIANTS = {"failover-host-list", "failover-pgbouncer", "mariadb-dump"}


@pytest.mark.parametrize("name", REWINDS)
def test_no_id_repeats_and_service_resumes_with_an_alarm(cluster, name):
    play(name, cluster)
    assert cluster.load.duplicates() == []
    assert cluster.alarms()
    assert {error.status for error in cluster.load.errors} <= {None, 404, 503}
    assert "Traceback" not in "".join(server.log for server in cluster.servers)


@pytest.mark.parametrize("name", [name for name in REWINDS if name not in VARIANTS])
def test_without_the_guard_ids_repeat(cluster, name):
    cluster.guarded = False
    play(name, cluster)
    assert cluster.load.duplicates()


def test_a_crash_loses_no_reservation_though_synchronous_commit_is_off(cluster):
    play("postgres-crash", cluster)
    assert cluster.load.duplicates() == []
    assert cluster.alarms() == []  # nothing was lost, so the guard had nothing to mend
