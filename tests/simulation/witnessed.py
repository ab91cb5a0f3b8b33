"""Faults for runs with witnesses. Once those are required, a rewind may be of any size and kind."""

import asyncio

from tests.simulation import commands, rewinds
from tests.simulation.commands import Command
from tests.simulation.memory_store import EMPTY
from tests.simulation.network import Host

_DEPTHS = (1, 1, 2, 3, 5, 8, 13, 30, 1000)  # in changes to the store
_COMEBACKS = ("replaced", "restarted", "unnoticed")


def _past(world, host):
    """Forget the last changes, and return the store as it was before them."""
    depth = min(world.random.choice(_DEPTHS), len(host.history))
    past = [*host.history, host.snapshot()][-depth - 1]
    return past, host.history[: len(host.history) - depth]


def _put_back(world, host, past, history):
    how = world.random.choice(_COMEBACKS)
    host.rewind(past, new_identity=how == "replaced")
    world.show(f"{host.address} is {how}, and goes back by {len(host.history) - len(history)}")
    host.history = history
    if how != "unnoticed":
        host.restart()


def rewind(world):
    if not world.witnessed:
        return rewinds.failover(world)
    host = world.random.choice(world.listed)
    past, history = _past(world, host)
    if len(world.hosts) == 1 and world.random.random() < 0.05:
        past, history = EMPTY, []
    lost_tags = host.table.keys() - past.table.keys()
    _count_rewind(world, past)
    world.abandoned.append((host, host.snapshot(), host.history[:], host.timeline, host.boot))
    _put_back(world, host, past, history)
    world.show({tag: (row.max_id, row.stripe, str(row.state)) for tag, row in host.table.items()})
    if lost_tags or not past.migrated:
        world.tally["rewind to before a tag" if past.migrated else "rewind to before migrate"] += 1
        _operate(world, "set-up", commands.make_whole)
    return None


def old_primary(world):
    """A primary that a failover left behind is used again. It may never have stopped."""
    if not world.abandoned:
        return
    host, past, history, timeline, boot = world.random.choice(world.abandoned)
    world.abandoned.append((host, host.snapshot(), host.history[:], host.timeline, host.boot))
    _count_rewind(world, past)
    same_instance = (timeline, boot) == (host.timeline, host.boot)
    host.rewind(past, new_identity=False)
    host.history, host.timeline, host.boot = history[:], timeline, boot
    host.restarts += 1
    if same_instance or world.random.random() < 0.5:
        host.restart()
    world.show(f"an old primary of {host.address} is back")


def _count_rewind(world, past, *, lasting=False):
    world.rewinds += 1
    if world.scheduler.now < world.news_until:
        world.exact = False
    world.tally["rewind with witnesses"] += 1
    world.ledger.excuses.master_goes_back(world, past.table, lasting=lasting)
    rewinds.restart_unlisted(world)
    _end_stray_if_unguarded(world)


def _end_stray_if_unguarded(world):
    """Once both sides have lost the pin, the first node to write one decides."""
    if world.stray and world.ledger.excuses.why(None, 0):
        world.stray.server.kill()


def disaster(world):
    """A rewind that no server remembers: all are killed, and lose their data directories."""
    if world.witnessed:
        for node in world.nodes:
            node.server.kill()
            node.disk.wipe()
            world.later(world.random.choice((0, 0.1, 0.3)), node.start)
        rewind(world)


def split(world):
    """A copy of a master runs beside it for a while, and some nodes reach only the copy."""
    host, random = world.random.choice(world.listed), world.random
    if host.twin or not world.witnessed:
        return
    past, history = _past(world, host)
    _count_rewind(world, past, lasting=True)
    host.twin = twin = Host(world, host.address, copy_number=world.rewinds)
    twin.rewind(past, new_identity=False)
    twin.history = history
    twin.timeline = random.choice((host.timeline, twin.timeline))
    host.twin_users = random.sample(world.nodes, random.randint(1, len(world.nodes) - 1))
    world.show(f"{[node.name for node in host.twin_users]} use a copy of {host.address}")

    def end():
        host.twin = None
        world.rewinds += 1
        if twin_wins := random.random() < 0.3:
            host.rewind(twin.snapshot(), new_identity=False)
            host.history, host.timeline, host.boot = twin.history, twin.timeline, twin.boot
        world.show(f"only the {'copy' if twin_wins else 'original'} of {host.address} is left")

    world.later(random.uniform(0.3, 1.5), end)


def forget(world, *, wiped=False):
    if not world.witnessed:
        return
    witness = world.random.choice(world.witnesses)
    before, (past, history) = witness.snapshot(), _past(world, witness)
    if wiped:
        past, history = EMPTY._replace(migrated=world.random.random() < 0.5), []
    world.exact, instance = False, witness.instance
    witness.wiped = witness.wiped or wiped
    _put_back(world, witness, past, history)
    world.ledger.excuses.witness_went_back(world, witness, before)
    if witness.instance != instance:
        witness.forgotten = [
            (name[4:], slot, int(start))
            for name, text in before.claimed.items()
            for slot, start, *_ in map(str.split, text.split("\n")[1:])
            if name.startswith("tag/") and int(start) < world.highest[name[4:]]
        ]
    _end_stray_if_unguarded(world)
    if wiped or past.stored != before.stored:
        world.needs_migrate = True
        _operate(world, "migrate", commands.migrate)


def _operate(world, name, work):
    """The operator acts after a moment, while the faults go on."""
    if world.random.random() < 0.8:
        world.later(world.random.uniform(0.1, 0.8), Command, world, name, work)


async def enlist(world):
    """Add the witnesses to a running system, as the runbook says."""
    listed = world.witness_hosts[: world.plan.witnesses]
    await commands.insist(world, commands.migrate, witnesses=listed)
    world.witnesses = listed
    forgotten = bool(world.plan.faults) and world.random.random() < 0.3  # one node gets no setting
    await roll(world, world.nodes[forgotten:])
    await commands.insist(world, commands.require)


async def swap(world):
    """Replace a witness: add the new one, tell the servers, and remove the old one."""
    listed = world.witness_hosts
    adding = asyncio.create_task(commands.insist(world, commands.migrate, witnesses=listed))
    # If `migrate` is cut short, the servers may ask for the new witness before it can end.
    while not (adding.done() or any(map(_lists_too_few, world.servers))):
        await asyncio.wait([adding], timeout=5)
    world.witnesses = list(listed)
    rolling = asyncio.create_task(roll(world, world.nodes))
    await adding
    if world.random.random() < 0.7:
        await rolling
    world.leaving = world.swapped
    while any(command.alive for command in world.commands):  # one might add it again
        await asyncio.sleep(0.1)
    await commands.insist(world, commands.remove_witness, world.leaving, witnesses=listed)
    world.witnesses.remove(world.leaving)
    await commands.insist(world, commands.migrate)


def _lists_too_few(server):
    return "lists too few" in str(server.service.cluster.witnesses.why_no_majority())


async def roll(world, nodes):
    for node in nodes:
        server = node.server
        while server.alive:
            if server.running:
                server.stop(pause=0)
            await asyncio.sleep(0.1)
