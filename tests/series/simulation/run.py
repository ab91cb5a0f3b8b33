"""One seed: traffic under faults, an operator who follows the runbook, and the verdict.

python -m tests.series.simulation.run FIRST_SEED END_SEED
"""

import asyncio
import logging
import sys
import warnings
from contextlib import asynccontextmanager
from itertools import count
from typing import NamedTuple

from segment_service.admin import recover
from segment_service.admin.home import move_home
from segment_service.admin.masters import migrate
from segment_service.admin.series.csvfile import read_lines
from segment_service.admin.series.importing import import_lines
from segment_service.errors import BadInputError
from segment_service.generators.series.state import State
from tests.series.simulation.world import World


class Theme(NamedTuple):
    witnesses: tuple[int, ...]
    faults: tuple[str, ...]
    loses: bool = True  # whether the store may lose a change
    loss: float = 0.03  # of calls
    skips: bool = False  # whether replies get lost, and the operator may use `recover --skip`


_ANYWHERE = ("crash", "freeze", "restart")
THEMES = {
    "retries": Theme((0,), ("crash", "freeze", "stop"), loses=False),
    "restarts": Theme((0,), ("restart",), loses=False, loss=0),
    "promotions": Theme((1, 3), (*_ANYWHERE, "promotion"), loses=False),
    # Without a witness, the promise needs a node that remembers and is in time.
    "marks": Theme((0,), ("failover", "stop"), loss=0),
    "witnessed": Theme((1, 3), (*_ANYWHERE, "failover", "disaster", "silent", "silent_under_load")),
    "timelines": Theme((1, 3), ("failover", "old_primary", "old_primary", "disaster")),
    "moves": Theme((0, 1), ("move", "crash", "freeze"), loses=False, loss=0),
    "lost": Theme((0, 1), ("lose",), loss=0),
    "skips": Theme((1, 3), ("failover", "old_primary"), loss=0, skips=True),
}


class Run:
    def __init__(self, seed):
        self.name = list(THEMES)[seed % len(THEMES)]
        self.theme = theme = THEMES[self.name]
        witnesses = theme.witnesses[seed // len(THEMES) % len(theme.witnesses)]
        self.world = World(seed, witnesses, 2 if self.name in ("moves", "lost") else 1)
        self.random = self.world.random
        self.backups = []  # of the present timeline
        self.abandoned = []
        self.paused = False
        self.loses = theme.loses
        self.keys = map(str, count())

    def violation(self):
        world = self.world
        world.scheduler.run(story := world.outside.create_task(self._story()))
        if story.done():
            story.result()
        return world.scheduler.violation

    async def _story(self):
        world, random = self.world, self.random
        async with self._command() as service:
            await migrate(service.cluster)
        for node in world.nodes:
            node.start()
        traffic = asyncio.create_task(self._traffic())
        await asyncio.sleep(2.5)
        for _ in range(5 if len(world.masters) == 1 else 2):
            world.loss, world.deafness = self.theme.loss, 0.5 * self.theme.skips
            await asyncio.sleep(random.uniform(0.2, 1.5))
            await getattr(self, random.choice(self.theme.faults))()
            if random.random() < 0.5 or not world.witnesses:
                await self._resume(2 if world.witnesses else 4)
        await self._resume(4)
        await asyncio.sleep(1)
        traffic.cancel()
        await self._judge()

    async def _traffic(self):
        world, random = self.world, self.random
        while True:
            await asyncio.sleep(random.expovariate(8))
            # One node is busy, so that the others' marks lag behind.
            node, scope = random.choice(world.nodes + world.nodes[:1] * 4), random.choice("aab")
            if self.paused or not node.service:
                continue
            self.backups.append(world.home.backup())
            if random.random() < 0.5:
                date = random.choice(("", "", "", "2026-12-31", "2027-01-01"))
                work = world.order(node.service, scope, random.choice((1, 2, 12)), date)
            else:
                old = random.choice((world.unanswered, [*world.invoices], [], []))
                key = random.choice(old[-5:]) if old else (scope, next(self.keys))
                work = world.invoice(node.service, *key)
            node.process.create_task(work)

    @asynccontextmanager
    async def _command(self):
        service = self.world.service("command")
        yield service
        await service.close()

    def _state(self, name):
        return State.parse(self.world.home.series[name].head.state)

    async def _resume(self, seconds):
        """As the runbook says: import what the application holds, and recover."""
        world = self.world
        world.loss = 0
        await asyncio.sleep(seconds)
        if "invoice" not in world.home.series or not self._state("invoice").halted:
            return
        world.halts += 1
        async with self._command() as service:
            await service.cluster.connect_any()
            await service.cluster.witnesses.connect()
            skip = self.random.choice((None, 1)) if self.theme.skips else None
            if skip:  # as for the tags of the same store, before any import
                world.skipped = True
                await self._recover(service, skip)
            if self._state("invoice").halted:
                await self._import(service.generators["series"].named("invoice").keeper)
                await self._recover(service, skip)

    async def _import(self, keeper):
        lines, _ = read_lines(self.world.books(), keeper.rules)
        try:
            await import_lines(keeper, lines, False)
        except BadInputError as error:
            if "--replace" not in error.hint:
                raise
            await import_lines(keeper, lines, False, replace=True)

    async def _recover(self, service, skip):
        await recover.hold(service.cluster, skip)
        await service.generators["series"].recover(skip)
        await recover.recover(service.cluster, skip)

    async def _judge(self):
        world, fail = self.world, self.world.scheduler.fail
        world.deafness = 0
        for node in world.nodes:
            serves = await on_node(node, self._serves(node))
            if not serves and self._is_exhausted():
                serves = await on_node(node, self._serves(node, orders=False))
            if not serves:
                fail("progress", f"{node.name} does not serve after the faults")
        if self.theme.skips:  # an entry that no caller got shows only when its key comes again
            for key in dict.fromkeys([*world.unanswered, *world.invoices]):
                await on_node(world.nodes[0], world.invoice(world.nodes[0].service, *key))
        if self.loses:
            return
        if world.halts or self._state("order").skips:
            fail("exact", "nothing was lost, but a series halted or skipped")
        for key in set(world.unanswered) - world.invoices.keys():
            await on_node(world.nodes[0], world.invoice(world.nodes[0].service, *key))
        for scope in "ab":
            numbers = [int(n[2:]) for (each, _), n in world.invoices.items() if each == scope]
            if sorted(numbers) != list(range(1, len(numbers) + 1)):
                fail("exact", f"the invoices of {scope} have a gap")

    def _is_exhausted(self):
        """Several deep rewinds in a row can skip all three digits."""
        return "order" in self.world.home.series and self._state("order").skipped(0) >= 999

    async def _serves(self, node, orders=True):
        for _ in range(8):
            service, key = node.service, next(self.keys)
            if service and (not orders or await self.world.order(service, "new", 1)):  # noqa: SIM102
                if await self.world.invoice(service, "a", key):
                    return True
            await asyncio.sleep(0.5)
        return False

    async def crash(self):
        self.random.choice(self.world.nodes).crash()

    async def disaster(self):
        """A failover that no node remembers."""
        await self.failover()
        for node in self.world.nodes:
            node.disk.wipe()
            node.crash()

    async def stop(self):
        if (node := self.random.choice(self.world.nodes)).service:
            node.process.create_task(node.stop())

    async def freeze(self):
        process = self.random.choice(self.world.nodes).process
        process.freeze()
        self.world.outside.deliver(self.random.uniform(0.1, 1.2), process.thaw, False)

    async def restart(self):
        self.world.home.restart()

    async def promotion(self):
        # Witnesses cannot vouch for a series that they have yet to hear of.
        self.loses |= not (self.world.orders and self.world.invoices)
        self._restore(self.world.home.backup(), new_identity=True)

    async def failover(self):
        self.abandoned.append(self.world.home.backup())
        self._restore(self._recent_backup(), new_identity=self.random.random() < 0.7)

    async def old_primary(self):
        self.abandoned.append(self.world.home.backup())
        backup = self.random.choice(self.abandoned)
        self.backups = [backup]
        self._restore(backup, new_identity=True)

    async def silent(self):
        """A rewind with no restart. It is covered while no draw is under way."""
        self.paused, self.world.loss = True, 0
        await asyncio.sleep(3)
        self.world.home.restore(self._recent_backup(), new_identity=False)
        self.paused = False

    async def silent_under_load(self):
        """The same while draws go on. It is covered if each began after a lost number was given."""
        world, backup = self.world, self._recent_backup()
        backups, node = self.backups[:], self.random.choice(world.nodes)
        if await on_node(node, self._serves(node)):
            await asyncio.sleep(3)
            world.home.restore(backup, new_identity=False)
            self.backups = backups

    async def move(self, lost=None):
        world = self.world
        target = next(each for each in world.masters if each is not world.home)
        async with self._command() as service:
            await move_home(service.cluster, target.address, lost, lambda text: None)
        world.home = target

    async def lose(self):
        world = self.world
        if len(world.masters) == 2:
            world.gone = world.masters.pop(0)
            await self.move(0.0)

    def _recent_backup(self):
        del self.backups[max(1, len(self.backups) - self.random.randint(0, 20)) :]
        return self.backups[-1]

    def _restore(self, backup, *, new_identity):
        self.world.home.restore(backup, new_identity=new_identity)
        self.world.home.restart()


async def on_node(node, work):
    task = node.process.create_task(work)
    while not task.done():
        await asyncio.sleep(0.05)
    return task.result()


if __name__ == "__main__":
    logging.disable()
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # by a killed process
    status = 0
    for seed in range(*map(int, sys.argv[1:])):
        if violation := (run := Run(seed)).violation():
            print(f"seed {seed} ({run.name}): {violation}", flush=True)
            status = 1
    sys.exit(status)
