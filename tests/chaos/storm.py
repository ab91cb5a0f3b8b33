"""Random faults on several masters and servers at once. One master is always left alone."""

import contextlib
import time
from collections import Counter
from random import Random

from tests.chaos.master import OUTAGES, Master
from tests.faults.cluster import Cluster
from tests.support.load import Failure


class Storm:
    def __init__(self, cluster: Cluster, kinds: list[str], seed: int, *, rewinds: bool, say=print):
        self.cluster, self.rewinds, self.say = cluster, rewinds, say
        self.random = Random(seed)
        self.masters = [Master(cluster, kind) for kind in kinds]
        self.faults: Counter[str] = Counter()
        self._downtimes: list[tuple[str, float, float]] = []

    def run(self, seconds: float, ids: int, rounds: int, hold: float) -> None:
        """Go on for `seconds`, `ids` and `rounds`, whichever is last. Faults last up to `hold`."""
        self.cluster.start(
            *(master.url for master in self.masters), max_seconds=float("inf"), pause=0.01
        )
        end = time.monotonic() + seconds
        while time.monotonic() < end or self.cluster.load.count() < ids or rounds > 0:
            rounds -= 1
            self._round(self.random.uniform(0, hold))
        self.cluster.issue()
        self.cluster.load.stop()

    def errors_from_live_servers(self) -> list[Failure]:
        def was_killed(error):
            return error.status is None and any(
                url == error.url and error.began <= up and error.ended >= down
                for url, down, up in self._downtimes
            )

        return [error for error in self.cluster.load.errors if not was_killed(error)]

    def _round(self, seconds):
        victims = self.random.sample(self.masters, self.random.randrange(1, len(self.masters)))
        names = [self.random.choice(OUTAGES + each.rewinds * self.rewinds) for each in victims]
        prepared = [
            self._prepare(master, name) for master, name in zip(victims, names, strict=True)
        ]
        with contextlib.ExitStack() as faults:
            for master, name, fault in zip(victims, names, prepared, strict=True):
                self._count(name.replace("_", " "), f"master {self.masters.index(master)}")
                faults.enter_context(fault)
            end = time.monotonic() + seconds
            if self.random.random() < 0.5:
                self._kill_and_restart(self.random.choice(self.cluster.servers))
            self.cluster.issue()
            time.sleep(max(0, end - time.monotonic()))
        for master in victims:
            master.wait_until_alive()

    def _prepare(self, master, name):
        fault = getattr(master, name)
        return fault() if name in OUTAGES else fault(lambda: self._use_only(master))

    def _use_only(self, master):
        """Servers favour the lowest counter, so a master that skipped ahead is otherwise idle."""
        with contextlib.ExitStack() as cuts:
            for other in self.masters:
                if other is not master:
                    cuts.enter_context(other.cut())
            self.cluster.issue()

    def _kill_and_restart(self, server):
        self._count("kill server", f"server {self.cluster.servers.index(server)}")
        down = time.monotonic()
        server.kill()
        server.start()
        self._downtimes.append((server.url, down, time.monotonic()))

    def _count(self, fault, target):
        self.faults[fault] += 1
        self.say(f"{self.cluster.load.count():>12,} IDs  {target}: {fault}")
