"""Nodes that share one registry on a virtual clock, so that ten-minute leases cost nothing."""

import asyncio
import functools
import inspect
from itertools import count
from random import Random
from types import SimpleNamespace

from segment_service.errors import UnavailableError
from segment_service.generators.contract import Context
from segment_service.generators.snowflake.generator import Snowflakes
from segment_service.safety.leases import SeparateRegistry
from segment_service.settings.model import Settings
from segment_service.stores.base import STORE_KEY
from tests.simulation.loop import run_virtually
from tests.simulation.memory_store import Database, MemoryStore

START = 1_800_000_000.0
TWO_BITS = {"worker_bits": 2}


def in_a_world(test):
    """Run an async test on a virtual clock. Whatever it does, no ID may be drawn twice."""

    async def run(**fixtures):
        world = World()
        await test(world, **fixtures)
        assert len(set(world.ids)) == len(world.ids)

    def wrapper(**fixtures):
        run_virtually(run(**fixtures))

    functools.update_wrapper(wrapper, test)
    del wrapper.__wrapped__
    signature = inspect.signature(test)
    wrapper.__signature__ = signature.replace(parameters=[*signature.parameters.values()][1:])
    return wrapper


class World:
    def __init__(self):
        self.db = Database("home", lambda: self.now())
        self.db.put(STORE_KEY, {}, None)
        self.blank = self.db.snapshot()
        self.ids = []
        self.numbers = count()

    def now(self):
        return START + asyncio.get_running_loop().time()

    def snapshot(self):
        return self.db.snapshot()

    def rewind(self, snapshot, *, silently=False):
        self.db.rewind(snapshot, new_identity=not silently)

    def node(self, *, clock_error=0.0, generators=None, top=None, embedded=False, **default):
        settings = {"snowflake": generators or {"default": default}, **(top or {})}
        return Node(self, Settings.model_validate(settings), clock_error, embedded)

    async def start(self, **options):
        node = self.node(**options)
        await node.flakes.start()
        return node


class Node(MemoryStore):
    """A process, and its link to the registry. Setting `cut` and never closing it is a kill."""

    def __init__(self, world, settings, clock_error, embedded):
        super().__init__(world.db)
        self.world, self.settings, self.clock_error = world, settings, clock_error
        self.cut = False
        self.put_delay = 0.0
        self.after_put = lambda key: None
        cluster = SimpleNamespace(
            witnesses=SimpleNamespace(active=False), home=SeparateRegistry(self)
        )
        context = Context(
            *(settings, cluster, None, self, embedded),
            wall=lambda: world.now() + self.clock_error,
            monotonic=asyncio.get_running_loop().time,
            random=Random(next(world.numbers)),
        )
        self.flakes = Snowflakes(context)

    @property
    def ready(self):
        return all(status.lease_seconds > 0 for status in self.flakes.status())

    @property
    def worker(self):
        return self.flakes.status()[0].worker

    async def take(self, count=10, name="default"):
        ids = await self.flakes.take(name, count)
        self.world.ids += ids
        return ids

    async def _call(self, statement, *arguments):
        await asyncio.sleep(0.002)
        if self.cut:
            raise UnavailableError("the store is down")
        if statement.__name__ != "put":
            return statement(*arguments)
        await asyncio.sleep(self.put_delay)
        if record := statement(*arguments):
            self.after_put(arguments[0])
        return record
