"""Whole nodes over masters and witnesses in memory, on a virtual clock."""

import asyncio
import functools
import inspect
from itertools import count
from random import Random

from segment_service.admin.masters import migrate
from segment_service.core.kinds import Key
from segment_service.errors import UnavailableError
from segment_service.node.service import Service, build_cluster
from segment_service.settings import Settings
from tests.simulation.disk import Disk
from tests.simulation.loop import run_virtually
from tests.simulation.memory_store import Database, MemoryStore


def at_a_site(test):
    """Run an async test, whose first argument is a `Site`. No ID may be drawn twice."""

    def wrapper(**fixtures):
        site = Site()
        run_virtually(test(site, **fixtures))
        assert len(set(site.ids)) == len(site.ids)

    functools.update_wrapper(wrapper, test)
    del wrapper.__wrapped__
    signature = inspect.signature(test)
    wrapper.__signature__ = signature.replace(parameters=[*signature.parameters.values()][1:])
    return wrapper


class Link(MemoryStore):
    def __init__(self, site, database):
        super().__init__(database)
        self.site, self.cut = site, False

    async def _call(self, statement, *arguments):
        await asyncio.sleep(0.002)
        if self.cut or self.database in self.site.down:
            raise UnavailableError(f"{self.address} is down")
        return statement(*arguments)

    async def is_durable(self):
        return self.site.durable


class Site:
    def __init__(self):
        self.masters, self.witnesses, self.down, self.ids = [], [], set(), []
        self.durable = True
        self._numbers = count()

    def now(self):
        return 1_800_000_000 + asyncio.get_running_loop().time()

    def database(self):
        return Database(f"memory://{next(self._numbers)}", self.now)

    async def set_up(self, masters=1, witnesses=0):
        """Afterwards the first master is the home."""
        self.masters = [self.database() for _ in range(masters)]
        self.witnesses = [self.database() for _ in range(witnesses)]
        cluster = await self.operator()
        await migrate(cluster)
        self.masters.sort(key=lambda each: each.address != cluster.roster.home.address)

    def links(self, databases):
        return [Link(self, each) for each in databases]

    async def operator(self):
        masters, witnesses = self.links(self.masters), self.links(self.witnesses)
        cluster = build_cluster(Settings(data_dir="/"), masters, Disk(Random(0)), witnesses)
        await cluster.connect()
        await cluster.witnesses.connect()
        return cluster

    async def start(self, *, masters=None, witnesses=None, folder=None, **settings):
        """A server, by default with an empty data directory."""
        number = next(self._numbers)
        service = Service(
            Settings(data_dir="/", **settings),
            stores=self.links(masters or self.masters),
            witnesses=self.links(self.witnesses if witnesses is None else witnesses),
            folder=folder or Disk(Random(0)),
            random=Random(number),
            host=f"host{number}",
            wall=self.now,
            monotonic=asyncio.get_running_loop().time,
        )
        await service.start()
        return service

    def cut_off(self, service):
        for each in (*service.cluster.listed, *service.cluster.witnesses.listed):
            each.store.cut = True

    async def snowflakes(self, service, count=10, token=None):
        ids = await service.issue(Key("snowflake", "default"), count, token=token)
        self.ids += ids
        return ids
