"""One script for each row of the table of faults in docs/safety.md, under default settings.

Each begins with two servers that have issued every kind of ID, and leaves at least one running.
"""

from asyncio import sleep
from copy import deepcopy
from itertools import count
from random import Random

from segment_service.admin.home import move_home
from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.core.kinds import Key
from segment_service.generators.series.creating import create_series
from tests.simulation.disk import Disk

NIGHT = 8 * 3600
SERIES = {"parcel": {"format": "{n}"}, "invoice": {"format": "{n}", "ledger": True}}
SCENARIOS = {}


class Script:
    def __init__(self, site):
        self.site = site
        self.servers = {}  # each with its data directory
        self.last = {}  # the last number of each kind
        self._keys = map(str, count())

    async def begin(self, witnesses):
        await self.site.set_up(witnesses=witnesses)
        self.database = self.site.masters[0]
        await Tags(await self.site.operator()).create("order")
        await self.start(None, None)
        for name, settings in (server := next(iter(self.servers))).settings.series.items():
            await create_series(server.series.context, name, settings, allow_same_format=True)
        await self.work()

    async def start(self, *folders):
        """One server for each. None is an empty data directory."""
        for folder in folders:
            folder = folder or Disk(Random(0))
            self.servers[await self.site.start(folder=folder, series=SERIES)] = folder

    async def draw(self, server, kind):
        if kind == "tag":
            [number] = await server.issue(Key("sequence", "order"))
        else:
            options = {"key": next(self._keys)} if kind == "invoice" else {}
            [number] = await server.issue(Key("series", kind), options=options)
        return int(number)

    async def work(self):
        for server in self.servers:
            await self.site.snowflakes(server)
            for kind in ("tag", *SERIES):
                self.last[kind] = await self.draw(server, kind)
        await sleep(2)

    async def stop(self):
        """Returns their data directories."""
        servers, self.servers = self.servers, {}
        for server in servers:
            await server.close()
        return list(servers.values())

    async def kill(self, most=None):
        """Returns their data directories, as they were at that moment."""
        folders = []
        for server in list(self.servers)[:most]:
            folders.append(deepcopy(self.servers.pop(server)))
            self.site.cut_off(server)
            await server.close()
        return folders

    def restore(self, backup, *, as_dump=False):
        self.database.rewind(backup, new_identity=as_dump)
        self.database.restart()


def scenario(fault):
    return lambda script: SCENARIOS.setdefault(fault, script)


@scenario("The database restarts or crashes under running servers")
async def _(it):
    await it.kill(1)
    it.database.restart()


@scenario("Its table is optimised, or gets an index")
async def _(it):
    it.database.tables += 1


@scenario("A short power cut stops the database and every server")
async def _(it):
    folders = await it.kill()
    await sleep(300)
    it.database.restart()
    await it.start(*folders)


@scenario("The machine is shut down overnight, the servers first")
async def _(it):
    folders = await it.stop()
    await sleep(NIGHT)
    it.database.restart()
    await it.start(folders[0])


@scenario("The machine is shut down overnight, the database first")
async def _(it):
    it.site.down.add(it.database)
    folders = await it.stop()
    await sleep(NIGHT)
    it.site.down.clear()
    it.database.restart()
    await it.start(*folders)


@scenario("A master joins, and the home moves to it")
async def _(it):
    folders = await it.stop()
    it.site.masters.append(it.site.database())
    await migrate(await it.site.operator())
    await it.start(*folders)
    for master in reversed(it.site.masters):  # there and back, since only the first has the tag
        await move_home(await it.site.operator(), master.address, None, print)


@scenario("A replica that has every write takes over")
async def _(it):
    it.restore(it.database.snapshot(), as_dump=True)


@scenario("A store that is not durable restarts, and no server misses anything")
async def _(it):
    it.site.durable = False
    it.database.restart()


@scenario("A replica takes over just after a server was killed")
async def _(it):
    await it.kill(1)
    it.restore(it.database.snapshot(), as_dump=True)


@scenario("A lagging replica takes over")
async def _(it):
    replica = it.database.snapshot()
    await it.work()
    it.restore(replica, as_dump=True)


@scenario("An old primary that never stopped is used again")
async def _(it):
    old, instance = it.database.snapshot(), (it.database.timeline, it.database.boot)
    it.restore(old, as_dump=True)
    await sleep(10)
    await it.work()
    it.database.rewind(old, new_identity=False)
    it.database.timeline, it.database.boot = instance


@scenario("A backup is restored, and a server from just before has its data directory")
async def _(it):
    backup = it.database.snapshot()
    await it.work()
    folders = await it.kill()
    it.restore(backup)
    await it.start(None, folders[0])


@scenario("A backup is restored, and every server is new")
async def _(it):
    folders = await it.stop()
    backup = it.database.snapshot()
    await it.start(*folders)
    await it.work()
    await it.stop()
    it.restore(backup)
    await it.start(None)


@scenario("Last night's snapshot of a running machine is restored, marks included")
async def _(it):
    backup, folders = it.database.snapshot(), deepcopy(list(it.servers.values()))
    await it.work()
    await it.kill()
    await sleep(NIGHT)
    it.restore(backup)
    await it.start(*folders)


@scenario("A long power cut stops the database and every server")
async def _(it):
    folders = await it.kill()
    await sleep(NIGHT)
    it.database.restart()
    await it.start(*folders)


@scenario("The database restarts, and no server with a data directory is left")
async def _(it):
    await it.stop()
    it.database.restart()
    await it.start(None)
