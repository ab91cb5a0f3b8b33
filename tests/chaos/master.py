"""One master of a storm, and what can be done to it.

Each fault prepares, and returns a context manager inside which the master is out of service.
"""

import contextlib
import shutil

from tests.faults.cluster import Cluster, read_counter
from tests.faults.failover import Standby
from tests.support.containers import LOCAL
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis
from tests.support.urls import with_port
from tests.support.waiting import eventually

OUTAGES = ("stop", "kill", "freeze", "cut", "black_hole")


class Master:
    def __init__(self, cluster: Cluster, kind: str):
        self.cluster, self.kind = cluster, kind
        self.database = cluster.own(LOCAL[kind]())
        self.proxy = cluster.own(FaultProxy(self.database.database()))
        self.url = self.proxy.url
        self._rewound = False

    def rewinds(self) -> tuple[str, ...]:
        return ("old_files", "failover") if self.kind == "postgres" else ("old_files",)

    @contextlib.contextmanager
    def stop(self):
        self.database.stop()
        yield
        self._start()

    @contextlib.contextmanager
    def kill(self):
        self.database.kill()
        yield
        self._start()

    @contextlib.contextmanager
    def freeze(self):
        self.database.freeze()
        yield
        self.database.thaw()

    @contextlib.contextmanager
    def cut(self):
        self.proxy.cut()
        yield
        self.proxy.heal()

    @contextlib.contextmanager
    def black_hole(self):
        self.proxy.black_hole()
        yield
        self.proxy.heal()

    def old_files(self):
        self.database.stop()
        snapshot = self.database.save_files()
        self.database.start()
        # Old files keep the identity, so each server needs a mark above them: it must have used
        # this master since. A server that has not is in the window that the guard leaves open.
        self._wait_until_used(by=self.cluster.servers)
        return self._put_back(snapshot)

    @contextlib.contextmanager
    def _put_back(self, snapshot):
        self.database.stop()
        self.database.restore_files(snapshot)
        shutil.rmtree(snapshot)
        yield
        self.database.start()
        self._rewound = True

    def failover(self):
        standby = Standby(self.cluster, self.database)
        standby.fall_behind()
        self._wait_until_used()
        return self._promote(standby)

    @contextlib.contextmanager
    def _promote(self, standby):
        standby.take_over()
        self.database = standby.server
        yield
        self.proxy.point_at(self.database.admin_url)
        self.proxy.close_connections()
        self._rewound = True

    def _start(self):
        self.database.start()
        self._rewound = isinstance(self.database, Redis)  # each start gives it a new identity

    def settle(self):
        """A rewound master counts as alive only after its fence, and a check against the others."""
        if self._rewound:
            self._wait_until_used()
        self._rewound = False

    def _wait_until_used(self, by=None):
        """Wait until some server (or each of `by`) has issued an ID newly reserved here."""
        floor = read_counter(with_port(self.url, self.database.port)) + 2 * self.cluster.step
        floor = max(floor, self._highest_issued() + 1)
        for url in [server.url for server in by] if by else [None]:
            eventually(
                lambda url=url: self._highest_issued(url) >= floor,
                120,
                what=f"{self.database} to be used again",
            )

    def _highest_issued(self, server_url=None):
        stores = self.cluster.stores
        recent = self.cluster.load.latest(server_url, 20 * self.cluster.step)
        return max((n for n in recent if n % len(stores) == stores.index(self.url)), default=0)
