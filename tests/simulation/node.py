"""A server machine, and the processes that run on it one after another."""

import asyncio
from contextlib import suppress
from functools import partial
from random import Random

from segment_service.core.kinds import Key
from segment_service.errors import ConfigError, SegmentServiceError, StoreSetupError
from segment_service.node.service import Service
from segment_service.settings import Settings
from tests.simulation import access, audit, books
from tests.simulation.disk import Disk
from tests.simulation.files import saved_marks
from tests.simulation.loop import Process
from tests.simulation.network import EPOCH, Connection, Path

CODE = "links"


async def _do_nothing(**options):
    pass


class Node:
    def __init__(self, world, number, code_key="00" * 16):
        self.world = world
        self.name = f"node{number}"
        self.disk = Disk(world.random)
        self.disk_troubled = False
        self.clock_error = 0.0
        self.paths = {host: Path() for host in world.hosts + world.witness_hosts}
        self.front = Path()  # from clients
        self.server = None
        self.starts = 0
        snowflake = dict(world.plan.snowflake or {})
        if snowflake.get("worker") == "fixed":
            snowflake["worker"] = snowflake["worker_range"][0] + number % world.plan.nodes
        self.code_key = code_key
        self.settings = Settings(
            data_dir="/",
            host=self.name,
            segment=world.settings,
            snowflake={"default": snowflake},
            series=books.SETTINGS if world.plan.series else {},
            auth="token" if world.plan.records else "open",
            code={CODE: {"tag": "a", "length": 4, "key": code_key}} if world.plan.records else {},
        )

    def wall(self):
        return EPOCH + self.world.scheduler.now + self.clock_error

    def mark(self, host, tag):
        """What a running server has seen, and what is saved for the next one."""
        saved = saved_marks(self.disk).get((host.address, tag), 0)
        return max(saved, self.server.mark(host, tag) if self.server.alive else 0)

    def start(self):
        if not (self.server and self.server.alive):
            self.starts += 1
            self.server = Server(self, f"{self.name}.{self.starts}")


class Stray(Node):
    """A machine whose settings have another key for the short codes. It is started once."""

    def __init__(self, world):
        super().__init__(world, 9, code_key="ff" * 16)
        self.server = Server(self, self.name)

    def start(self):
        """Nothing starts it again."""


class Server(Process):
    """The real `Service`, on the simulation's stores, disk, clocks and randomness."""

    token = access.EVERYDAY

    def __init__(self, node, name):
        self.world = world = node.world
        random = Random(world.random.random())
        super().__init__(world.scheduler, name, uptime=random.uniform(0, 1000))
        self.node = node
        hosts = random.sample(world.listed, len(world.listed))
        self.hosts = {host: Connection(world, self, host, node.paths[host]) for host in hosts}
        self.witnesses = [
            Connection(world, self, host, node.paths[host]) for host in world.witnesses
        ]
        self.refused = set()  # the tokens that it has refused as revoked
        self._failed_reads = node.disk.failed_reads
        self.service = Service(
            node.settings,
            stores=list(self.hosts.values()),
            witnesses=self.witnesses,
            folder=node.disk,
            random=random,
            host=node.name,
            wall=node.wall,
            monotonic=self.time,
        )
        self.allocator, self.snowflakes = self.service.allocator, self.service.snowflakes
        self._leave_out_idle_parts()
        self.serving = False
        self.requests = []
        self.create_task(self._start())

    @property
    def running(self):
        return self.alive and self.serving and self.held is None

    @property
    def revoked(self):
        """The tokens that it knows to be revoked."""
        disk = self.node.disk
        readable = disk.failed_reads == self._failed_reads
        return self.refused | (access.revoked_on_disk(disk) if readable else set())

    def mark(self, host, tag):
        """What its mark ought to be. Asking the product would excuse a bug in its marks."""
        return self.hosts[host].seen.get(tag, 0)

    def _leave_out_idle_parts(self):
        """They would poll the stores for nothing that this run checks."""
        if not self.world.plan.snowflake or isinstance(self.node, Stray):
            del self.service.generators["snowflake"]
        if not self.world.plan.records:
            self.service.tokens.start = _do_nothing
            self.service.records.start = lambda **options: None

    async def reserve(self, reserve_from, master, witnesses, tag, *arguments, **options):
        """Two ranges that overlap are a fault even if they are dropped before they are used."""
        must_claim = self.world.witnessed
        ids = await reserve_from(master, witnesses, tag, *arguments, **options)
        self.world.ledger.record(f"{tag} as reserved", ids, self.name, tag)
        if must_claim and ids:  # at the ceiling, a span may hold no ID of this stripe
            audit.check_votes(self, tag, ids)
        return ids

    async def _start(self):
        try:
            await self.service.start()
        except (ConfigError, StoreSetupError) as error:
            self.world.refused(self.name, error)
            self.kill()
            self.world.later(0.5, self.node.start)
        else:
            self.serving = True

    def stop(self, pause):
        """The next process starts `pause` seconds after this one has ended; with None, never."""
        self.serving = False
        self.create_task(self._stop(pause))

    async def _stop(self, pause):
        await self.service.close()
        self.kill()
        if pause is not None:
            self.world.later(pause, self.node.start)

    def request(self, kind, name, count, options=None):
        """A task that ends with the IDs, or with the error that a caller would get."""
        self.requests = [task for task in self.requests if not task.done()]
        if kind == "token":
            work = access.try_token(self, name, "a" if count == 1 else "b")
        elif kind == "void":
            work = self.world.books.void(self, name)
        elif kind == "series":
            work = self.world.books.draw(self, name, count, options)
        else:
            work = self._answer(kind, name, count)
        self.requests.append(self.create_task(work))
        return self.requests[-1]

    async def _answer(self, kind, name, count):
        world, ledger = self.world, self.world.ledger
        scope = world.order_scope(self.name, kind, name)
        tag = {"snowflake": None, "code": "a"}.get(kind, name)
        check_order = scope and ledger.ordered(scope, tag)
        try:
            ids = await self._issue(kind, name, count)
        except SegmentServiceError as error:
            if self.serving:
                world.refused(self.name, error)
            return error
        if world.tracing:
            world.show(f"{self.name} issues {kind} {name}: {len(ids)} from {ids[0]} to {ids[-1]}")
        if not (1 <= len(ids) <= count if kind == "lease" else len(ids) == count):
            self.scheduler.fail("bounds", f"{self.name} gave {len(ids)} IDs for {count}")
        if kind == "code":
            # Stricter than uniqueness, which two keys keep by luck for a long time.
            ledger.claim("the key of", [name], self.node.code_key)
            name, ids = "a", (await self.service.codes.codec(name)).decode_many(ids)
        ledger.record(name, ids, self.name, tag)
        if kind == "snowflake":
            # Stricter than uniqueness, which two holders of one tick might keep by luck.
            bits = world.plan.snowflake["layout"]["sequence_bits"]
            ledger.claim("tick and worker", [each >> bits for each in ids], self.name)
        elif not 1 <= min(ids) <= max(ids) < world.ceilings[name]:
            self.scheduler.fail("bounds", f"{self.name} left the range of {name}: {ids}")
        if check_order:
            check_order(ids)
        return ids

    async def _issue(self, kind, name, count):
        issue = partial(self.service.issue, token=self.token)
        if kind == "lease":
            return await issue(Key("segment", name), count, lease=True)
        if count == 1 and (one := self.service.generators[kind].try_one(name)) is not None:
            return [one] if isinstance(one, int) else await one  # as the fast path does
        return await issue(Key(kind, name), count)

    def cancel_something(self):
        loads = [buffer.loading for buffer in self.allocator.buffers.values()]
        # A task that is cancelled before its first step runs none of its own code.
        begun = [t for t in loads if isinstance(t, asyncio.Task) and t.get_coro().cr_suspended]
        with suppress(IndexError):
            self.world.random.choice(begun + self.requests).cancel()
