"""The operator: each command is a process of its own, and may freeze or die at any store call."""

import asyncio
from contextlib import asynccontextmanager, suppress
from random import Random

from segment_service.admin import home as home_admin
from segment_service.admin import masters as master_admin
from segment_service.admin import recover as recover_admin
from segment_service.admin import witnesses as witness_admin
from segment_service.admin.restripe import restripe
from segment_service.admin.tags import Tags
from segment_service.cluster.cluster import Cluster
from segment_service.core.segment import MAX_ID
from segment_service.errors import BadInputError, SegmentServiceError
from segment_service.node.service import Service
from segment_service.safety.marks import MarksFile
from segment_service.safety.term_record import TERM_KEY
from segment_service.settings import Settings
from segment_service.stores.base import Change, Row
from tests.simulation import access, books
from tests.simulation.disk import Disk
from tests.simulation.loop import Process
from tests.simulation.network import Connection, Path

DEADLINE = 30.0  # seconds after the last fault
HAND_TAG = "by-hand"
_HAND_STRIPES = ((1, 0), (1, 0), (2, 0), (2, 1), (3, 1), (4, 2))


class Command(Process):
    node = None

    def __init__(self, world, name, work, *arguments, witnesses=None, **options):
        super().__init__(world.scheduler, f"{name}.{len(world.commands)}")
        world.commands.append(self)
        world.show(f"{self.name} begins: {arguments} {options}")
        self.world = world
        self.error = None
        self.succeeded = False
        self.afterwards = lambda: None
        self.path = Path()
        self.hosts = world.random.sample(world.listed, len(world.listed))
        self.witnesses = witnesses or [w for w in world.witnesses if w is not world.leaving]
        self.create_task(self._run(work, arguments, options))

    def _connections(self):
        return (
            [Connection(self.world, self, host, self.path) for host in hosts]
            for hosts in (self.hosts, self.witnesses)
        )

    def masters(self):
        stores, witnesses = self._connections()
        return Cluster(stores, MarksFile(None), self.world.settings, witnesses, Random(self.name))

    @asynccontextmanager
    async def service(self):
        """For the commands that need the series' settings."""
        world, (stores, witnesses) = self.world, self._connections()
        series = books.SETTINGS if world.plan.series else {}
        settings = Settings(data_dir="/", segment=world.settings, series=series)
        random = Random(self.name)
        service = Service(
            settings,
            embedded=True,
            stores=stores,
            witnesses=witnesses,
            folder=Disk(random),
            random=random,
            host=self.name,
            wall=world.hosts[0].wall,
            monotonic=self.time,
        )
        try:
            yield service
        except SegmentServiceError:
            await service.close()
            raise
        await service.close()

    async def _run(self, work, arguments, options):
        try:
            await work(self, *arguments, **options)
            self.succeeded = True
        except SegmentServiceError as error:
            self.error = error
        except Exception as error:
            self.scheduler.fail("crash", f"{error!r} in {self.name}")
            self.scheduler.violation.__cause__ = error
        self.world.show(f"{self.name} ends: {self.error or 'done'}")
        self.kill()
        self.afterwards()


async def attempt(world, work, *arguments, **options):
    command = Command(world, work.__name__, work, *arguments, **options)
    while command.alive:
        await asyncio.sleep(0.1)
    return command.succeeded


async def insist(world, work, *arguments, **options):
    """Run a command until it succeeds. It may meet a fault, or lose a race with a repair."""
    deadline = max(world.scheduler.now, world.faults_end) + DEADLINE
    while True:
        command = Command(world, work.__name__, work, *arguments, **options)
        world.endanger(command)
        while command.alive:
            await asyncio.sleep(0.1)
            if world.scheduler.now > deadline + DEADLINE:
                world.scheduler.fail("progress", f"{command.name} hangs")
        if command.succeeded:
            return
        if "rerun `master move-home`" in str(command.error) and not world.faults_end:
            await attempt(world, move_home, world.cluster().home)
        if "Run `tag create` for it first" in str(command.error):
            await attempt(world, make_whole, witnesses=options["witnesses"])
        if world.scheduler.now >= deadline:
            world.scheduler.fail("progress", f"{command.name} keeps failing: {command.error}")
        await asyncio.sleep(0.4)


async def migrate(command):
    await master_admin.migrate(command.masters())


async def set_up(command):
    world, plan = command.world, command.world.plan
    await migrate(command)
    if plan.records:
        await access.create_everyday(command)
        for guest in access.GUESTS[:2]:
            await access.create(command, guest)
    for tag in plan.tags:
        await Tags(command.masters()).create(tag, step=plan.step, ceiling=plan.ceiling)
    if plan.series:
        await books.create(command)
    world.witnessed = world.exact = bool(command.witnesses)


async def make_whole(command):
    """Create what a rewind lost, as if it were new. The operator knows no counter."""
    world = command.world
    await migrate(command)
    if world.plan.records:
        await access.create_everyday(command)
    for tag in world.plan.tags:
        if not any(tag in host.table for host in command.hosts):
            delta = len(command.hosts) + world.random.choice((0, 0, 1))
            await Tags(command.masters()).create(
                tag, step=world.plan.step, ceiling=world.ceilings[tag], delta=delta
            )
        elif not all(tag in host.table for host in command.hosts):
            await stripe_anew(command, tag)


async def require(command):
    world = command.world
    await witness_admin.require(command.masters())
    world.witnessed, world.exact = True, not (world.rewinds or world.restarts)
    world.news_until = world.scheduler.now + 1.5 * world.settings.watch_interval


async def remove_witness(command, witness):
    with suppress(BadInputError):  # an earlier try got that far, and `migrate` finishes it
        await witness_admin.remove(command.masters(), witness.address)


async def recover(command, skip, accepted_loss=0):
    command.world.books.skipped |= skip is not None
    command.world.books.accepted_loss = accepted_loss
    async with command.service() as service:
        masters = await recover_admin.hold(service.cluster, skip)
        command.world.exact &= not masters
        await service.series.recover(skip, accepted_loss)
        await recover_admin.resume(masters, skip)
    command.world.tally["recover"] += 1


async def answer_halt(world):
    """As the runbook says. The operator knows how far the application has got."""

    def is_halted(name):
        return books.state_of(world.home().series.get(name)).halted

    def needs_a_skip():
        inquiries = ((host.value(TERM_KEY) or {}).get("inquiry") for host in world.listed)
        return is_halted(books.PLAIN) or any(each and each["halted"] for each in inquiries)

    stores = [world.home(), *(each for each in world.witnesses if not each.wiped)]
    for name in books.SETTINGS if world.plan.series else ():
        if name not in stores[0].series and not all(
            f"head/{name}" in w.claimed for w in stores[1:] or stores
        ):
            await attempt(world, books.create, lost=True)
    if is_halted(books.LEDGER):
        if world.deafness and world.random.random() < 0.5:  # as for a tag, and before any import
            await attempt(world, recover, 1)
        if await attempt(world, books.import_books) and not needs_a_skip():
            # What is still missing never reached the application, or was a void or a skip.
            missing = books.state_of(world.home().series.get(books.LEDGER)).missing
            await attempt(world, recover, None, missing)
    if needs_a_skip():
        await attempt(
            world, recover, max([1, *world.highest.values(), *world.books.drawn.values()])
        )


async def update(command, tag, **edits):
    world = command.world
    rewinds = world.rewinds
    world.ceilings[tag] = max(world.ceilings[tag], edits.get("ceiling", 0))
    await Tags(command.masters()).update(tag, **edits)
    if "to" in edits:
        world.advances.append((tag, edits["to"], rewinds))


async def stripe_anew(command, tag, spare=0, remove=None):
    world, masters = command.world, command.masters()
    world.restriped.add(tag)
    gone = [
        host
        for host in world.hosts
        if host is world.lost
        or host.address in world.cluster().retired
        or (host in world.lost_rows and tag not in host.table)
    ]
    floor = max((host.reserved.get(tag, 0) for host in gone), default=None)
    await restripe(
        masters,
        tag,
        delta=len(command.hosts) + spare,
        floor=0 if world.witnessed and (gone or world.rewinds) else floor,  # claims suffice
        remove=[master for master in masters.listed if master.address == remove],
    )


async def join(command):
    await migrate(command)
    for tag in command.world.plan.tags:
        await stripe_anew(command, tag)


async def move_home(command, address, lost=False):
    longest = 0 if lost else None
    if lost and command.world.plan.snowflake:
        config = command.world.nodes[0].settings.snowflake["default"]
        longest = config.lease_seconds + config.max_borrow + 2 * config.max_skew
    await home_admin.move_home(command.masters(), address, longest, command.world.show)


async def replace_lost(command):
    """The floor comes before the move, or /sequence would go on below the lost home's counter."""
    world = command.world
    for tag in world.known_tags():
        await stripe_anew(command, tag)
    if world.cluster().home == world.lost.address:
        await move_home(command, world.listed[0].address, lost=True)
    if world.lost.address in world.cluster().members:
        await master_admin.forget(command.masters(), world.lost.address)


def insert_by_hand(world, host):
    """A plain INSERT, with no thought for the other masters."""
    delta, remainder = world.random.choice(_HAND_STRIPES)
    row = Row(HAND_TAG, 1, world.plan.step, delta, remainder, ceiling=MAX_ID)
    if host.write([Change(None, row)]):
        world.highest.setdefault(HAND_TAG, 1)
        world.show(f"a row is inserted in {host.address}: {row.stripe}")
