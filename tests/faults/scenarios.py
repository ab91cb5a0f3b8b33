"""The ways in which a store goes back in time, each played under load on real servers.

The tests play these with and without the rewind guard, and the chaos run plays them by name.
A scenario ends with the store back in place; `play` then waits for service to resume.
"""

import contextlib
import shutil
import sqlite3
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from tests.faults.cluster import Cluster
from tests.faults.failover import Standby
from tests.support.janitor import scratch_folder
from tests.support.mariadb import MariaDB, mariadb_client, mariadb_dump
from tests.support.postgres import PgBouncer, Postgres, pg_dump, psql
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.urls import database_of


def promote_lagging_replica(cluster: Cluster, *, kill_a_server=False, route="address"):
    primary = cluster.own(Postgres())
    url = primary.database()
    standby = Standby(cluster, primary)
    front = cluster.own(FaultProxy(url))
    if route == "host list":
        hosts = f"127.0.0.1:{standby.server.port},127.0.0.1:{primary.port}"
        cluster.start(url.replace(f"127.0.0.1:{urlsplit(url).port}", hosts))
    elif route == "pgbouncer":
        cluster.start(cluster.own(PgBouncer(front.url)).url)
    else:
        cluster.start(front.url)
    standby.fall_behind()
    cluster.issue()
    if kill_a_server:  # the one that holds the highest IDs, whose marks matter most
        max(cluster.servers, key=lambda server: max(cluster.load.ids(server.url))).kill()
    standby.take_over()
    front.point_at(standby.server.admin_url)


def restore_pg_dump_under_servers(cluster: Cluster):
    url = cluster.own(Postgres()).database()
    cluster.start(url)
    dump = pg_dump(url, "--clean", "--if-exists")
    cluster.issue()
    psql(url, dump)


def restore_pg_dump_and_lose_marks(cluster: Cluster):
    postgres = cluster.own(Postgres())
    url = postgres.database()
    cluster.start(url)
    dump = pg_dump(url)
    cluster.issue()
    cluster.stop_servers()
    for server in cluster.servers:
        shutil.rmtree(server.data_dir, ignore_errors=True)
    sql(postgres.admin_url, f"DROP DATABASE {database_of(url)} WITH (FORCE)")
    sql(postgres.admin_url, f"CREATE DATABASE {database_of(url)} OWNER {urlsplit(url).username}")
    psql(url, dump)
    if cluster.guarded:  # no node remembers, so the store would halt
        cluster.cli("recover", "--skip", 1_000_000)
    cluster.start_servers()


def restore_mariadb_dump_under_servers(cluster: Cluster):
    url = cluster.own(MariaDB()).database()
    cluster.start(url)
    dump = mariadb_dump(url)
    cluster.issue()
    mariadb_client(url, dump)


def put_back_files(cluster: Cluster, *, kind):
    """The server's identity stays as it was, so only the marks can show this."""
    database = cluster.own(kind())
    cluster.start(database.database())
    database.stop()
    snapshot = database.save_files()
    database.start()
    cluster.issue()
    cluster.stop_servers()
    database.stop()
    database.restore_files(snapshot)
    database.start()
    cluster.start_servers()


def put_back_sqlite_file(cluster: Cluster):
    folder = scratch_folder("sqlite")
    live, snapshot = folder / "ids.db", folder / "snapshot.db"
    cluster.start(f"sqlite:///{live}")
    with contextlib.closing(sqlite3.connect(live, timeout=30)) as connection:
        connection.execute("VACUUM INTO ?", [str(snapshot)])
    cluster.issue()
    cluster.stop_servers()
    shutil.copyfile(snapshot, live)  # into the same inode, as `cp` does
    cluster.start_servers()


def restart_redis_from_snapshot(cluster: Cluster):
    redis = cluster.own(Redis(appendonly="no"))
    cluster.start(redis.database())
    redis_command(redis.admin_url, "SAVE")
    cluster.issue()
    redis.kill()
    redis.start()


def kill_postgres_without_synchronous_commit(cluster: Cluster):
    # With the WAL writer this slow, every commit that was not flushed at once is lost.
    postgres = cluster.own(Postgres(synchronous_commit="off", wal_writer_delay="10s"))
    cluster.start(postgres.database())
    sql(postgres.admin_url, "CHECKPOINT")
    cluster.issue()
    postgres.kill()
    postgres.start()


REWINDS: dict[str, Callable[[Cluster], None]] = {
    "failover": promote_lagging_replica,
    "failover-server-killed": partial(promote_lagging_replica, kill_a_server=True),
    "failover-host-list": partial(promote_lagging_replica, route="host list"),
    "failover-pgbouncer": partial(promote_lagging_replica, route="pgbouncer"),
    "pg-dump": restore_pg_dump_under_servers,
    "pg-dump-marks-lost": restore_pg_dump_and_lose_marks,
    "mariadb-dump": restore_mariadb_dump_under_servers,
    "postgres-files": partial(put_back_files, kind=Postgres),
    "mariadb-files": partial(put_back_files, kind=MariaDB),
    "sqlite-file": put_back_sqlite_file,
    "redis-snapshot": restart_redis_from_snapshot,
}
SCENARIOS = REWINDS | {"postgres-crash": kill_postgres_without_synchronous_commit}


def play(name: str, cluster: Cluster) -> None:
    """Inject the fault, and wait until every live server is well past what it had buffered."""
    SCENARIOS[name](cluster)
    cluster.issue(cluster.segments + 2)
    cluster.load.stop()
