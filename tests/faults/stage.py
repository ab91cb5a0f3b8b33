"""Real databases under nodes that run in this process, each with a data directory of its own."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from segment_service.admin import recover
from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.core.kinds import Key
from segment_service.errors import UnavailableError, UnknownTagError
from segment_service.generators.series.creating import create_series
from segment_service.node.service import Service, build_cluster
from segment_service.settings import Settings
from tests.support.janitor import scratch_folder
from tests.support.postgres import pg_dump, psql
from tests.support.sql import sql
from tests.support.urls import database_of
from tests.support.waiting import eventually_async

QUICK = {"watch_interval": 0.1, "runway": 0, "rewind_grace": 0.5, "wait": 0.5, "store_timeout": 3}
SERIES = {"parcel": {"format": "P{n}"}, "invoice": {"format": "I{n}", "ledger": True}}
off_loop = asyncio.to_thread  # so that the nodes go on running meanwhile


class Stage(contextlib.AsyncExitStack):
    def __init__(self):
        super().__init__()
        self.stores, self.witnesses, self.segment = [], [], dict(QUICK)
        self.series = {}
        self.ranges = []  # every range that was issued
        self.numbers = []  # and every number of a series

    def own(self, thing):
        return self.enter_context(thing)

    def settings(self, **changes):
        given = {"stores": self.stores, "witnesses": self.witnesses, "segment": self.segment}
        given["series"] = self.series
        return Settings(**given | {"data_dir": scratch_folder("node")} | changes)

    async def command(self, work, *arguments, **changes):
        """`await work(cluster, *arguments)`, as a command on a machine with no marks."""
        segment = self.segment | {"store_timeout": 30}
        cluster = build_cluster(self.settings(segment=segment, **changes))
        try:
            return await work(cluster, *arguments)
        finally:
            await cluster.close()

    async def set_up(self, *stores, **fields):
        self.stores = list(stores)
        await self.command(migrate)
        await self.create(**fields)
        if self.series:
            await self.create_series(node := await self.node())
            await node.close()

    async def create_series(self, node):
        for name, settings in node.settings.series.items():
            await create_series(node.series.context, name, settings)

    async def create(self, tag="order", **fields):
        await self.command(lambda cluster: Tags(cluster).create(tag, **{"step": 100} | fields))

    async def node(self, **changes):
        service = Service(self.settings(**changes), embedded=True)
        await service.start()
        self.push_async_callback(service.close)
        return service

    async def kill(self, *nodes):
        """As SIGKILL would: the stores do not hear of the stop."""
        for node in nodes:
            for master in node.cluster.listed:
                master.guard.process = ""
            await node.close()

    async def draw_now(self, node, count=1, kind="segment"):
        ids = await node.issue(Key(kind, "order"), count)
        self.ranges += [ids] if isinstance(ids, range) else [range(n, n + 1) for n in ids]
        return ids

    async def draw(self, node, count=1, kind="segment"):
        """Waits out any 503."""
        passing = (UnavailableError, UnknownTagError)
        return await eventually_async(lambda: self.draw_now(node, count, kind), ignoring=passing)

    async def number(self, node, name, **options):
        """The next of a series. It waits out any 503."""

        async def draw():
            return await node.issue(Key("series", name), options=options)

        self.numbers += await eventually_async(draw, ignoring=(UnavailableError,))
        return self.numbers[-1]

    async def refusal(self, node, words, count=1, kind="segment"):
        """Draws until it is refused with these words."""

        async def refused():
            try:
                await self.draw_now(node, count, kind)
            except UnavailableError as error:
                return words in str(error) and str(error)

        return await eventually_async(refused)

    @property
    def highest(self):
        return max(each[-1] for each in self.ranges)

    def repeats(self):
        ordered = sorted(self.ranges, key=lambda each: each.start)
        if all(each.step == 1 for each in ordered):
            count = end = 0
            for each in ordered:
                count, end = count + max(0, min(end, each.stop) - each.start), max(end, each.stop)
            return count
        ids = [number for each in ordered for number in each]
        return len(ids) - len(set(ids))


async def resume(cluster, skip):
    """`recover`, where there are no series."""
    masters = await recover.hold(cluster, skip)
    await recover.resume(masters, skip)
    return masters


async def snapshot(database):
    await off_loop(database.stop)
    files = await off_loop(database.save_files)
    await off_loop(database.start)
    return files


async def put_back(database, files):
    await off_loop(database.stop)
    await off_loop(database.restore_files, files)
    await off_loop(database.start)


async def dump(url):
    return await off_loop(pg_dump, url)


async def restore(admin_url, url, script):
    """Make the database anew, from a dump."""
    name = database_of(url)
    await off_loop(sql, admin_url, f"DROP DATABASE {name} WITH (FORCE)")
    await off_loop(sql, admin_url, f"CREATE DATABASE {name} OWNER {urlsplit(url).username}")
    await off_loop(psql, url, script)
