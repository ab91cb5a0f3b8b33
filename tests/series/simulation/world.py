"""The machines of one run, and the books of the application that calls them."""

import asyncio
from random import Random

from segment_service.cluster.membership import STORE_KEY
from segment_service.core.kinds import Key
from segment_service.errors import SegmentServiceError, UnavailableError
from segment_service.node.service import Service
from segment_service.settings import Settings
from tests.series.simulation.memory import SeriesDatabase, StoreWithSeries
from tests.simulation.disk import Disk
from tests.simulation.loop import Process, Scheduler

START = 1_798_761_595  # five seconds before a midnight
TIMEOUT = 0.5
# With three digits the margin is only 9, so it cannot hide a wrong shortfall.
SERIES = {
    "order": {"format": "{scope}-{YY}{MM}{DD}-{n:03}", "reset": "day"},
    "invoice": {"format": "{scope}/{n}", "ledger": True},
}
SEGMENT = {"wait": 0.8, "watch_interval": 1, "rewind_grace": 1.6, "store_timeout": TIMEOUT}


class Connection(StoreWithSeries):
    """Calls take time, and may be lost on the way there or back."""

    def __init__(self, world, database):
        super().__init__(database)
        self._world = world

    async def _call(self, statement, *arguments):
        world, process, boot = self._world, asyncio.get_running_loop(), self.database.boot
        random, reply = world.random, process.create_future()
        fate = random.random() < world.loss and random.choice(("lost", "deaf", "slow"))

        def answer(method, value):
            if not reply.done():
                getattr(reply, method)(value)

        def execute():
            outcome = ("set_exception", UnavailableError("the connection was reset"))
            if boot == self.database.boot and self.database is not world.gone:
                outcome = ("set_result", statement(*arguments))
            if fate != "deaf":
                process.deliver(random.random() * world.latency, answer, *outcome)

        if fate != "lost":
            there = random.random() * (2 * TIMEOUT if fate else world.latency)
            world.outside.deliver(there, execute)
        if fate:
            process.deliver(TIMEOUT, answer, "set_exception", UnavailableError("no answer"))
        return await reply


class Node:
    def __init__(self, world, name):
        self.world, self.name, self.disk = world, name, Disk(world.random)
        self.process = self.service = None

    def start(self):
        self.process, self.service = Process(self.world.scheduler, self.name), None
        self.process.create_task(self._start())

    async def _start(self):
        service = self.world.service(self.name, self.disk)
        await service.start()
        self.service = service

    def crash(self):
        self.process.kill()
        self.start()

    async def stop(self):
        service, self.service = self.service, None
        await service.close()
        self.crash()


class World:
    def __init__(self, seed, witnesses, masters):
        self.random = Random(seed)
        self.scheduler = Scheduler(400_000)
        self.outside = Process(self.scheduler, "outside")
        self.latency = self.random.choice((0.004, 0.02))
        self.loss = 0.0
        self.deafness = 0.0  # the share of invoice numbers that never reach their caller
        self.masters = [self._database(f"db{n}") for n in range(masters)]
        self.witnesses = [self._database(f"witness{n}") for n in range(witnesses)]
        self.home = self.masters[0]
        self.gone = None
        self.nodes = [Node(self, f"node{n}") for n in range(3)]
        self.orders = set()
        self.invoices = {}  # (scope, key) -> its latest number
        self.owners = {}  # number -> key
        self.skipped = False  # after `recover --skip`, a lost key may get a second number
        self.unanswered = []  # the scopes and keys that callers will try again
        self.halts = 0

    def _database(self, name):
        database = SeriesDatabase(name, self.wall)
        database.put(STORE_KEY, {"uuid": name}, None)  # `migrate` would draw a random one
        return database

    def wall(self):
        return START + self.scheduler.now

    def service(self, name, disk=None):
        return Service(
            Settings(data_dir="/", segment=SEGMENT, series=SERIES),
            stores=[Connection(self, each) for each in self.masters],
            witnesses=[Connection(self, each) for each in self.witnesses],
            folder=disk or Disk(self.random),
            random=Random(self.random.random()),
            host=name,
            wall=self.wall,
            monotonic=asyncio.get_running_loop().time,
        )

    async def order(self, service, scope, count, date=""):
        try:
            options = {"scope": scope, "date": date}
            numbers = await service.issue(Key("series", "order"), count, options=options)
        except SegmentServiceError:
            return False
        if twice := self.orders.intersection(numbers):
            self.scheduler.fail("duplicate", f"{min(twice)} was issued twice")
        self.orders.update(numbers)
        return True

    async def invoice(self, service, scope, key):
        self.unanswered.append((scope, key))
        try:
            options = {"scope": scope, "key": key}
            [number] = await service.issue(Key("series", "invoice"), options=options)
        except SegmentServiceError:
            return False
        if self.deafness and self.random.random() < self.deafness:
            return False
        self.unanswered.remove((scope, key))
        known = self.invoices.get((scope, key))
        if self.owners.setdefault(number, key) != key:
            self.scheduler.fail("duplicate", f"{number} went to a second key, {key}")
        if known not in (None, number) and not self.skipped:
            self.scheduler.fail("duplicate", f"the key {key} got {known}, and then {number}")
        self.invoices[scope, key] = number
        return True

    def books(self):
        """The application's numbers as CSV. A file may give a key only one number."""
        latest = set(self.invoices.values())
        lines = (f"{n},{key if n in latest else n}\n" for n, key in self.owners.items())
        return "".join(("number,key\n", *lines))
