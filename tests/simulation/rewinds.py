"""Rewinds, held to the ones that the guard claims to survive. docs/simulation.md lists them."""

from segment_service.segments.cluster import CLUSTER_KEY
from segment_service.snowflakes.lease import ERA_KEY

_DEPTHS = (0, 1, 2, 3, 5, 8, 13, 30, 80)  # in changes to the store
_SECONDS_TO_NOTICE = 1.5
_SECONDS_TO_SAVE = 0.3


def failover(world):
    """The store loses its last changes, and has a new identity."""
    host = world.random.choice(world.listed)
    if world.changes_masters():
        return
    for depth in world.random.sample(_DEPTHS, 3):
        depth, table, stored = _past(host, depth)
        if _is_covered(world, host, table):
            _rewind(world, host, depth, (table, stored), new_identity=True)
            return


def restore(world):
    """Older counters come back under the same identity, so only marks can tell."""
    host = world.random.choice(world.listed)
    depth, table, _ = _past(host, world.random.choice(_DEPTHS[1:]))
    while any(row.revision != host.table[tag].revision for tag, row in table.items()):
        depth, table, _ = _past(host, depth - 1)
    servers = _witnesses(world, host)
    if not depth or len(servers) < len(world.nodes) or any(each.alive for each in world.commands):
        return
    for tag, row in table.items():
        lost = host.reserved.get(tag, 0) > row.max_id
        if lost and any(server.mark(host, tag) <= row.max_id for server in servers):
            return
    if not _is_covered(world, host, table):
        return
    host.restarts += 1
    _keep_calm(world)
    _rewind(world, host, depth, (table, host.stored), new_identity=False)
    if all(world.scheduler.now > each.hosts[host].seen_at + _SECONDS_TO_SAVE for each in servers):
        for server in servers:
            world.show(f"{server.name} restarts with its marks")
            server.kill()
            server.node.start()


def _past(host, depth):
    """The store `depth` changes ago, but not from before a row, the masters or the first lease."""
    past = (0, host.table, host.stored)
    for table, stored in host.history[: -depth - 1 : -1]:
        if len(table) < len(host.table) or stored.get(CLUSTER_KEY) != host.stored.get(CLUSTER_KEY):
            break
        if ERA_KEY in host.stored and ERA_KEY not in stored:
            break
        past = (past[0] + 1, table, stored)
    return past


def _is_covered(world, host, table):
    """Every lost reservation lies within the gap, or below a mark that will reach the fence."""
    witnesses = _witnesses(world, host)
    needs_marks = False
    for tag, row in table.items():
        reserved = host.reserved.get(tag, 0)
        if reserved > row.max_id + _gap(world, row):
            needs_marks = True
            if not any(server.mark(host, tag) >= reserved for server in witnesses):
                return False
    if needs_marks:
        _keep_calm(world)
        world.tally["rewind beyond the gap"] += 1
    return True


def _gap(world, row):
    """The least that the documentation promises, worked out apart from the product."""
    gap = world.settings.rewind_gap
    return min(1_000_000, (row.ceiling - row.max_id) // 10) if gap is None else gap


def _witnesses(world, host):
    now = world.scheduler.now
    return [
        node.server
        for node in world.nodes
        if node.server.running
        and not node.server.tripwire
        and host in node.server.hosts
        and now > max(node.paths[host].troubled_until, host.path.troubled_until)
    ]


def _keep_calm(world):
    world.calm_until = world.scheduler.now + _SECONDS_TO_NOTICE


def _rewind(world, host, depth, past, *, new_identity):
    world.rewinds += 1
    world.tally["rewind" if new_identity else "rewind with no new identity"] += 1
    host.rewind(*past, new_identity=new_identity)
    del host.history[len(host.history) - depth :]
    rows = {tag: (row.max_id, row.generation, str(row.state)) for tag, row in host.table.items()}
    world.show(f"{host.identity} goes back by {depth} changes, to {rows}")
