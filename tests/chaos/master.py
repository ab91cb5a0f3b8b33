"""One master of a storm, and what can be done to it.

Each fault is a context manager, inside which the master is out of service. A rewind first takes
`lose`, a function that makes every server use this master for a while: that is what gets lost.
"""

import contextlib
import shutil

from segment_service.stores.base import State
from tests.faults.cluster import Cluster, read_counter, read_rows, read_term
from tests.faults.failover import Standby
from tests.support.containers import LOCAL
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

OUTAGES = ("stop", "kill", "freeze", "cut", "black_hole")


class Master:
    def __init__(self, cluster: Cluster, kind: str):
        self.cluster = cluster
        self.database = cluster.own(LOCAL[kind]())
        self.proxy = cluster.own(FaultProxy(self.database.database()))
        self.url = self.proxy.url
        self.rewinds = ("old_files", "failover") if kind == "postgres" else ("old_files",)
        self._least_counter = 0

    def stop(self):
        return _between(self.database.stop, self.database.start)

    def kill(self):
        return _between(self.database.kill, self.database.start)

    def freeze(self):
        return _between(self.database.freeze, self.database.thaw)

    def cut(self):
        return _between(self.proxy.cut, self.proxy.heal)

    def black_hole(self):
        return _between(self.proxy.black_hole, self.proxy.heal)

    def old_files(self, lose):
        with self.stop():
            snapshot = self.database.save_files()
        self.wait_until_alive()
        lose()
        self._least_counter = read_counter(self.url)

        def put_back():
            self.database.stop()
            self.database.restore_files(snapshot)
            shutil.rmtree(snapshot)

        return _between(put_back, self.database.start)

    def failover(self, lose):
        standby = Standby(self.cluster, self.database)
        standby.fall_behind()
        lose()
        self.database = standby.server
        return _between(standby.take_over, lambda: self.proxy.point_at(standby.server.admin_url))

    def wait_until_alive(self):
        """After a rewind the row is fenced and then checked again."""

        def serves():
            read = read_rows(self.url)
            [row] = read.rows
            trusted = row.state == State.LIVE and row.term == read_term(self.url)
            mended = row.max_id >= self._least_counter or not self.cluster.guarded
            return trusted and mended and row.fence_ms <= read.now_ms

        eventually(serves, 60, interval=0.1, what=f"{self.database} to serve again")


@contextlib.contextmanager
def _between(begin, end):
    begin()
    yield
    end()
