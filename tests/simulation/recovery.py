"""After the faults: the operator does only what the messages ask, and all must serve again."""

import asyncio
from functools import partial
from itertools import combinations

from segment_service.cluster.membership import MEMBERSHIP_KEY
from segment_service.core.segment import MAX_ID
from segment_service.errors import DisabledError, ExhaustedError, SegmentServiceError, VoidError
from segment_service.safety.term_record import TERM_KEY
from segment_service.stores.base import STORE_KEY, State
from tests.simulation import access, books, commands
from tests.simulation.commands import DEADLINE, HAND_TAG, insist
from tests.simulation.excuses import SERIES, ends_in
from tests.simulation.files import check_files
from tests.simulation.node import CODE, Stray

_RECREATED = "rewind to before a tag"
_POLL = 0.25


async def recover(world):
    await _end_faults(world)
    operator = [asyncio.create_task(each(world)) for each in (_answer_halts, _rerun_commands)]
    _restart_outdated(world)
    await _finish_commands(world)
    _restart_outdated(world)
    await _until(world, "the servers start", lambda: all(each.running for each in world.servers))
    if world.plan.checks_copies:
        await _check_witnesses(world)
    for tag in world.known_tags():
        await _check_tag(world, tag)
    if world.plan.snowflake:
        await _check_snowflakes(world)
    if world.plan.series:
        await _check_series(world)
    if world.plan.records:
        await _check_records(world)
    for node in world.nodes:
        check_files(node)
    for task in operator:
        task.cancel()


def _restart_outdated(world):
    """Every server runs, with today's lists of masters and witnesses."""
    for server in world.servers:
        given = {each.database for each in (*server.hosts.values(), *server.witnesses)}
        if given != {*world.listed, *world.witnesses}:
            server.kill()
        server.node.start()


async def _answer_halts(world):
    """`audit.py` and `comeback.py` judge whether a halt was called for."""
    while True:
        await asyncio.sleep(0.5)
        await commands.answer_halt(world)


async def _rerun_commands(world):
    """After a rewind, a server may bring back a set of witnesses, a move or a pause."""
    while world.witnessed and world.rewinds:
        await asyncio.sleep(5)
        if any(command.alive for command in world.commands):
            continue
        if (cluster := world.cluster()).moving:
            await insist(world, commands.move_home, cluster.home)
        lacking = any(each.service.cluster.witnesses.why_no_majority() for each in world.servers)
        if lacking and world.needs_migrate:
            await insist(world, commands.migrate)
        for tag in world.known_tags() if world.tally[_RECREATED] else ():
            if (rows := world.rows(tag)) and _needs_restripe(rows):
                await insist(world, commands.stripe_anew, tag)


async def _check_witnesses(world):
    """Each side holds every counter again, so that either one may now forget."""
    for tag in world.known_tags():
        for row in world.rows(tag).values():
            if row.state == State.LIVE:
                await _until(world, f"the witnesses hold {row}", _is_witnessed, world, row)
    for server in world.servers:
        cluster = server.service.cluster
        await _until(world, f"{server.name} is witnessed", _is_protected, cluster)


def _is_witnessed(world, row):
    slot = f"{row.delta}/{row.remainder}"
    ends = (ends_in(each.claimed, row.biz_tag).get(slot, 0) for each in world.witnesses)
    return min(ends) >= row.max_id


def _is_protected(cluster):
    return cluster.protection == "witnessed"


async def _end_faults(world):
    world.show("the faults end")
    world.calm_until = float("inf")
    world.faults_end = 0.0
    await asyncio.sleep(0.5)  # for those that were put off
    for process in [*(node.server for node in world.nodes), *world.clients, *world.commands]:
        process.tripwire = None
        process.thaw(timers_last=False)
    paths = [each.path for each in (*world.listed, *world.witness_hosts, *world.commands)]
    for node in world.nodes:
        node.clock_error = 0.0
        node.disk.ailment = node.disk.on_sync = None
        paths += [node.front, *node.paths.values()]
    now = world.scheduler.now
    for path in paths:
        path.until, path.distance = 0.0, 1
    if any(path.troubled_until > now for path in paths):
        await asyncio.sleep(1.5 * world.plan.store_timeout)  # for calls that land late
    await _until(world, "one primary is left", lambda: not any(h.twin for h in world.hosts))
    await _until(world, "the commands end", lambda: not any(c.alive for c in world.commands))


async def _finish_commands(world):
    if world.witnessed and any(map(partial(_has_lost_something, world), world.listed)):
        await insist(world, commands.make_whole)
    await _until(world, "the witnesses are set", lambda: all(c.done() for c in world.chores))
    if len(world.listed) > world.plan.masters or world.needs_migrate:
        await insist(world, commands.migrate)
    if world.lost and world.lost.address in world.cluster().members:
        await insist(world, commands.replace_lost)
    if (cluster := world.cluster()).moving:
        await insist(world, commands.move_home, world.random.choice(list(cluster.members)))
    for tag in world.known_tags():
        if any(row.ceiling < MAX_ID for row in world.rows(tag).values()):
            await insist(world, commands.update, tag, ceiling=MAX_ID)
        if (
            tag in world.restriped or tag == HAND_TAG or world.tally[_RECREATED]
        ) and _needs_restripe(world.rows(tag)):
            await insist(world, commands.stripe_anew, tag)


def _has_lost_something(world, host):
    needed = [STORE_KEY, MEMBERSHIP_KEY, TERM_KEY] + [access.EVERYDAY_KEY] * world.plan.records
    return not ({*needed} <= host.stored.keys() and {*world.plan.tags} <= host.table.keys())


def _needs_restripe(placed):
    rows = [row for row in placed.values() if row.state != State.RETIRED]
    latest = max(row.generation for row in placed.values())
    return any(row.state == State.PAUSED or row.generation < latest for row in rows) or any(
        one.stripe.meets(other.stripe) for one, other in combinations(rows, 2)
    )


async def _check_tag(world, tag):
    servers = [node.server for node in world.nodes]
    if {row.disabled for row in world.rows(tag).values() if row.state != State.RETIRED} == {True}:
        for server in servers:
            await _ask(world, server, "segment", tag, 1, lambda r: isinstance(r, DisabledError))
    if any(row.disabled for row in world.rows(tag).values()):
        await insist(world, commands.update, tag, disabled=False)
    row = world.home().table.get(tag)
    if world.plan.sequences and tag != HAND_TAG and row and row.state != State.RETIRED:
        for process in servers + world.clients:
            await _ask(world, process, "sequence", tag, 1)
    floor = max(
        (to for t, to, rewinds in world.advances if (t, rewinds) == (tag, world.rewinds)), default=0
    )
    for server in servers:
        if floor:
            await _until(
                world, f"{server.name} drops IDs below {floor}", _is_above, server, tag, floor
            )
        buffer = server.allocator.buffers.get(tag)
        await _ask(world, server, "segment", tag, 1 + (buffer.ids.held if buffer else 0))
    for client in world.clients:
        await _ask(world, client, "segment", tag, 60)


async def _check_records(world):
    """A revocation that any server knows holds on all, and a lost pin is back."""
    servers, excused = world.servers, world.ledger.excuses.why(None, 0)
    revoked = set().union(*(each.revoked for each in servers), () if excused else world.revoked)
    for secret in sorted(revoked):
        for server in servers:
            await _ask(world, server, "token", secret, 1, lambda let_in: let_in is False)
    for server in servers:
        await _ask(world, server, "code", CODE, 1, lambda got: excused or _has_ids(got))
    if not excused:
        await _until(world, "the pin is back", world.has_pin)
        stray = Stray(world).server
        await _until(world, "a node with another key is refused", lambda: not stray.alive)


async def _check_series(world):
    """Every server draws again, and an entry that no caller got shows when its key comes again."""
    ours, world.deafness = world.books, 0

    def is_answered(answer):
        return _has_ids(answer) or isinstance(answer, VoidError)

    def is_right(answer):  # several deep rewinds in a row can skip every number
        return _has_ids(answer) or isinstance(answer, ExhaustedError)

    for server in world.servers:
        await _ask(world, server, "series", books.PLAIN, 1, is_right, {"scope": "a"})
        options = {"scope": "a", "key": next(ours.keys)}
        await _ask(world, server, "series", books.LEDGER, 1, _has_ids, options)
    for scope, key in [*ours.unanswered, *list(ours.invoices)[-8:]]:
        options = {"scope": scope, "key": key}
        await _ask(world, world.servers[0], "series", books.LEDGER, 1, is_answered, options)
    if not (world.may_alarm or world.lost):
        ours.check_no_gap()
    if world.witnessed and not (world.tally["series halts"] or world.ledger.excuses.why(SERIES, 0)):
        deadline = world.scheduler.now + DEADLINE
        while lacking := ours.lacking(world.home().series[books.LEDGER]):
            if world.scheduler.now > deadline:
                world.scheduler.fail("recovery", lacking)
            await asyncio.sleep(_POLL)


def _is_above(server, tag, floor):
    buffer = server.allocator.buffers.get(tag)
    return not buffer or not buffer.ids.left or buffer.ids.current[-buffer.ids.left] >= floor


async def _check_snowflakes(world):
    """Every worker id is in use again, by a holder whose lease was renewed after the faults."""
    config = world.plan.snowflake
    lowest, highest = config["worker_range"]
    ids = min(highest - lowest + 1, len(world.nodes))
    ended = world.scheduler.now

    def holders():
        return [s for s in world.servers if s.running and s.snowflakes.status()[0].lease_seconds]

    await asyncio.sleep(config["lease"])
    while world.scheduler.now < ended + DEADLINE:
        asked = [server.request("snowflake", "default", 1) for server in holders()]
        answers = [await _result(world, task) for task in asked]
        if sum(map(_has_ids, answers)) >= ids:
            return
        await asyncio.sleep(_POLL)
    problems = [node.server.snowflakes.status() for node in world.nodes]
    world.scheduler.fail("progress", f"fewer than {ids} servers issue Snowflakes: {problems}")


def _has_ids(answer):
    return answer is not None and not isinstance(answer, SegmentServiceError)


async def _result(world, task):
    """A task of another process cannot be awaited."""
    ended = world.outside.create_future()
    task.add_done_callback(lambda _: ended.set_result(None))
    await asyncio.wait([ended], timeout=DEADLINE)
    if not task.done():
        world.scheduler.fail("progress", f"a request to {task.get_loop().name} hangs")
    return task.result() if task.done() and not task.cancelled() else None


async def _ask(world, process, kind, name, count, is_right=_has_ids, *options):
    deadline = world.scheduler.now + DEADLINE
    while not is_right(
        answer := await _result(world, process.request(kind, name, count, *options))
    ):
        if world.scheduler.now > deadline:
            world.scheduler.fail("progress", f"{process.name} still answers {answer!r} for {kind}")
        await asyncio.sleep(_POLL)


async def _until(world, what, holds, *arguments):
    deadline = world.scheduler.now + DEADLINE
    while not holds(*arguments):
        if world.scheduler.now > deadline:
            world.scheduler.fail("progress", f"still waiting until {what}")
        await asyncio.sleep(_POLL)
