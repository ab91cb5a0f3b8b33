"""Rewinds, held to the ones that the guard claims to survive. README.md lists them."""

from segment_service.cluster.membership import MEMBERSHIP_KEY
from segment_service.safety.witness import SET_KEY
from tests.simulation import books
from tests.simulation.commands import HAND_TAG
from tests.simulation.table import least_gap

_DEPTHS = (0, 1, 2, 3, 5, 8, 13, 30, 80)  # in changes to the store
_SECONDS_TO_NOTICE = 1.5
_SECONDS_TO_SAVE = 0.3


def failover(world):
    """The store loses its last changes, and has a new identity."""
    host = world.random.choice(world.listed)
    if world.changes_masters():
        return
    if (host.value(SET_KEY) or {}).get("required_ms"):
        restart_unlisted(world)
    depths = world.random.sample(_DEPTHS, 3)
    if (world.cluster().moves or len(world.listed) > world.plan.masters) and _all_see_all(world):
        depths.insert(0, _DEPTHS[-1])  # far enough to undo the change
    for depth in depths:
        depth, past = _past(world, host, depth)
        if _covers_series(world, host, past.series) and _is_covered(world, host, past.table):
            _rewind(world, host, depth, past, new_identity=True)
            if world.random.random() < 0.7:  # a dump may be restored into the running server
                host.restart()
            return


def restore(world):
    """Older counters come back under the same identity, so only marks can tell."""
    host = world.random.choice(world.listed)
    depth, past = _past(world, host, world.random.choice(_DEPTHS[3:]))
    while _revisions(table := past.table) != _revisions(host.table):
        depth, past = _past(world, host, depth - 1)
    servers = _in_contact(world, host)
    if not depth or len(servers) < len(world.nodes) or any(each.alive for each in world.commands):
        return
    for tag, row in table.items():
        lost = host.reserved.get(tag, 0) > row.max_id
        if lost and any(server.mark(host, tag) <= row.max_id for server in servers):
            return
    if not _is_covered(world, host, table):
        return
    if world.random.random() < 0.5:
        host.restart()
    else:
        host.restarts += 1
    _keep_calm(world)
    _rewind(world, host, depth, host.snapshot()._replace(table=table), new_identity=False)
    if any(node.disk_troubled for node in world.nodes):
        return
    if all(world.scheduler.now > each.hosts[host].seen_at + _SECONDS_TO_SAVE for each in servers):
        for server in servers:
            world.show(f"{server.name} restarts with its marks")
            server.kill()
            server.node.start()


def _revisions(table):
    return [row.revision for row in table.values()]


def _past(world, host, depth):
    """The store up to `depth` changes ago, and how many that are."""
    past = (0, host.snapshot())
    far = _all_see_all(world)
    newcomer = world.hosts.index(host) >= world.plan.masters
    for earlier in host.history[: -depth - 1 : -1]:
        table, stored = earlier.table, earlier.stored
        if MEMBERSHIP_KEY not in stored:
            break  # from before the first `migrate` ended
        for tag in host.table.keys() - table.keys():
            # A row may be lost only if the other masters' rows tell that it existed.
            if not (far and tag != HAND_TAG and newcomer):
                return past
        if not far and stored[MEMBERSHIP_KEY] != host.stored[MEMBERSHIP_KEY]:
            break
        past = (past[0] + 1, earlier)
    return past


def _all_see_all(world):
    """Then the other masters make up for one that forgets a change to the list of masters."""
    return (
        len({str(host.value(MEMBERSHIP_KEY)) for host in world.listed}) == 1
        and len(world.listed) > 1
        and not world.cluster().retired
        and not any(command.alive for command in world.commands)
        and all(len(_in_contact(world, host)) == len(world.nodes) for host in world.listed)
    )


def _is_covered(world, host, table):
    """Every lost reservation lies within the gap, or below a mark that will reach the fence."""
    servers = _in_contact(world, host)
    needs_marks = False
    for tag, row in table.items():
        reserved = host.reserved.get(tag, 0)
        if reserved > row.max_id + least_gap(world.settings, row):
            needs_marks = True
            if not any(server.mark(host, tag) >= reserved for server in servers):
                return False
    if needs_marks:
        _keep_calm(world)
        world.tally["rewind beyond the gap"] += 1
    return True


def _covers_series(world, host, series):
    """Of any lost draw, a server that stays has seen all but the margin."""
    if not world.plan.series or host is not world.home():
        return True
    now, drawn = world.scheduler.now, world.books.drawn
    steady = [
        server
        for server in _in_contact(world, host)
        if server not in world.frozen
        and now
        > _SECONDS_TO_NOTICE + max(server.node.paths[host].troubled_until, host.path.troubled_until)
    ]
    for name, total in drawn.items():
        kept = books.total_in(series, name)
        seen = (max(kept, server.hosts[host].totals.get(name, 0)) for server in steady)
        if total > kept and not any(total <= each + world.plan.margin for each in seen):
            return False
    if any(total > books.total_in(series, name) for name, total in drawn.items()):
        _keep_calm(world)
        world.tally["rewind of a series"] += 1
    marks = [each.service.cluster.series.total(books.PLAIN).mark().total for each in steady]
    world.books.least_skip = max(marks, default=0) - books.total_in(series, books.PLAIN)
    return True


def _in_contact(world, host):
    now = world.scheduler.now
    return [
        node.server
        for node in world.nodes
        if node.server.running
        and not (node.server.tripwire or node.disk.on_sync)
        and host in node.server.hosts
        and now > max(node.paths[host].troubled_until, host.path.troubled_until)
    ]


def restart_unlisted(world):
    """Only a master can refuse a node that lists no witness, and a rewound one may forget to."""
    for server in world.servers:
        if server.alive and not server.witnesses:
            server.kill()
            server.node.start()


def _keep_calm(world):
    world.calm_until = world.scheduler.now + _SECONDS_TO_NOTICE


def _rewind(world, host, depth, past, *, new_identity):
    world.rewinds += 1
    if world.stray:  # it could find the pin gone before any other node does
        world.stray.server.kill()
    if len(past.table) < len(host.table) or past.stored.get(MEMBERSHIP_KEY) != host.stored.get(
        MEMBERSHIP_KEY
    ):
        world.tally["rewind past a change of masters"] += 1
        _keep_calm(world)
    if len(past.table) < len(host.table):
        world.lost_rows.append(host)
    world.tally[f"rewind with {'a' if new_identity else 'no'} new identity"] += 1
    host.rewind(past, new_identity=new_identity)
    del host.history[len(host.history) - depth :]
    rows = {tag: (row.max_id, row.generation, str(row.state)) for tag, row in host.table.items()}
    world.show(f"{host.identity} goes back by {depth} changes, to {rows}")
