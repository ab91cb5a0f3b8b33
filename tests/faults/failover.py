"""A PostgreSQL primary with a real streaming replica that can be left behind."""

from tests.support.postgres import Postgres
from tests.support.proxy import FaultProxy
from tests.support.sql import sql
from tests.support.waiting import eventually


class Standby:
    def __init__(self, cluster, primary: Postgres, **settings):
        self.primary = primary
        self.link = cluster.own(FaultProxy(primary.admin_url))
        self.server = cluster.own(Postgres(replica_of=self.link.url, **settings))

    def catch_up(self) -> None:
        [(position,)] = sql(self.primary.admin_url, "SELECT pg_current_wal_lsn()::text")
        replayed = f"SELECT pg_last_wal_replay_lsn() >= '{position}'"
        eventually(lambda: sql(self.server.admin_url, replayed) == [(True,)], what="the replica")

    def fall_behind(self) -> None:
        """From now on, the primary's commits do not reach the replica."""
        self.catch_up()
        self.link.cut()

    def take_over(self) -> None:
        self.primary.close()
        self.server.promote()
