"""The guard stays quiet when nothing went back, and holds when it has less to go on."""

import shutil
from pathlib import Path

import pytest

from tests.faults.cluster import PATH, alarms, read_counter, segment_config, set_up
from tests.faults.failover import Standby
from tests.support.mariadb import MariaDB
from tests.support.postgres import PgBouncer, Postgres, pg_dump, psql
from tests.support.proxy import FaultProxy
from tests.support.sql import sql, sqlite_path
from tests.support.urls import database_of, with_database, with_port
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("kind", "upkeep"),
    [(Postgres, "VACUUM FULL leaf_alloc"), (MariaDB, "ANALYZE TABLE leaf_alloc")],
)
def test_restarts_and_upkeep_of_a_sql_store_set_off_no_alarm(cluster, kind, upkeep):
    database = cluster.own(kind())
    cluster.start(url := database.database())
    for end in (database.stop, database.kill):
        end()
        database.start()
        cluster.issue()
    sql(url, upkeep)
    cluster.issue()
    assert cluster.load.duplicates() == []
    assert cluster.alarms() == []


def test_pgbouncer_in_transaction_mode_causes_no_error(cluster, postgres_url):
    cluster.settings = {"wait": 20}
    cluster.start(cluster.own(PgBouncer(postgres_url)).url)
    cluster.issue(30)
    assert cluster.load.errors == []
    assert cluster.load.duplicates() == []
    assert "WARNING" not in cluster.logs()


def test_the_rest_of_the_identity_guards_when_a_part_cannot_be_read(
    cluster, postgres_url, admin_url
):
    as_admin = with_database(admin_url("postgres"), database_of(postgres_url))
    sql(as_admin, "REVOKE EXECUTE ON FUNCTION pg_control_system, pg_walfile_name FROM PUBLIC")
    cluster.start(postgres_url)
    report = cluster.cli("doctor", check=False).output
    assert "system identifier cannot be read" in report
    assert "timeline cannot be read" in report

    dump = pg_dump(postgres_url, "--clean", "--if-exists", "--no-acl")
    cluster.issue()
    cluster.stop_servers()
    for server in cluster.servers:
        shutil.rmtree(server.data_dir)
    psql(postgres_url, dump)
    server = cluster.servers[0].start()
    eventually(lambda: "is halted" in server.get(PATH).text)
    assert cluster.load.duplicates() == []


def test_a_different_database_behind_the_same_url_starts_above_the_marks(running, serve):
    first, second = running(Postgres()), running(Postgres())
    url = first.database()
    set_up(url)
    front = running(FaultProxy(url))
    server = serve(front.url, config=segment_config())
    old = eventually(lambda: server.get(f"{PATH}?count=500").ids)
    server.stop()

    sql(
        second.admin_url,
        f"ALTER DATABASE {database_of(second.database())} RENAME TO {database_of(url)}",
    )
    front.point_at(second.admin_url)
    set_up(front.url)
    server.start()
    assert eventually(lambda: server.get(PATH).ids)[0] > max(old)


def test_a_damaged_or_unwritable_marks_file_never_stops_a_start(serve, sqlite_url):
    set_up(sqlite_url)
    database = Path(sqlite_path(sqlite_url))
    old_copy = database.read_bytes()
    server = serve(sqlite_url, config=segment_config())
    marks = server.data_dir / "marks.jsonl"
    ids = eventually(lambda: server.get(f"{PATH}?count=500").ids)

    def restart_after(damage):
        assert server.stop() == 0
        damage()
        server.start()
        ids.extend(eventually(lambda: server.get(f"{PATH}?count=500").ids))
        assert "Traceback" not in server.log

    def damage_some_lines_and_rewind():
        junk = b'\xff\x00\n[]\n{}\n7\n["a", "b", "c"]\n'
        marks.write_bytes(junk + marks.read_bytes() + b'["torn", "li')
        database.write_bytes(old_copy)

    def put_a_folder_in_its_place():  # unlike a mode, this stops root too
        marks.unlink()
        marks.mkdir()

    restart_after(damage_some_lines_and_rewind)
    assert alarms(server)  # the sound lines still counted
    restart_after(lambda: marks.write_bytes(bytes(4096)))
    restart_after(put_a_folder_in_its_place)
    assert "marks.jsonl" in server.log_since_start
    assert ids == sorted(set(ids))


def test_a_commit_cancelled_while_it_waits_for_its_replica_issues_nothing(cluster):
    # With no guard, only the refusal of those commits stands between the failover and a repeat.
    cluster.guarded = False
    cluster.settings = {"wait": 0.3, "store_timeout": 60}
    primary = cluster.own(Postgres())
    url = primary.database()
    standby = Standby(cluster, primary)
    sql(primary.admin_url, "ALTER SYSTEM SET synchronous_standby_names = '*'")
    sql(primary.admin_url, "SELECT pg_reload_conf()")
    front = cluster.own(FaultProxy(url))
    cluster.start(front.url)
    standby.fall_behind()

    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    replicated = read_counter(url)
    eventually(
        lambda: (
            sql(primary.admin_url, cancel) and read_counter(url) >= replicated + 5 * cluster.step
        ),
        what="five cancelled reservations",
    )
    standby.take_over()
    assert max(cluster.load.ids()) < read_counter(with_port(url, standby.server.port))
    front.point_at(standby.server.admin_url)
    cluster.issue()
    assert cluster.load.duplicates() == []
