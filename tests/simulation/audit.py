"""What an onlooker checks as the stores change, long before a mistake would repeat an ID."""

import marshal
from itertools import combinations
from math import gcd

from segment_service.records.leases import FENCE_KEY
from segment_service.safety.term_record import TERM_KEY
from segment_service.safety.witness import SEAL_KEY
from segment_service.stores.base import State
from tests.simulation.books import LEDGER, PLAIN, state_of
from tests.simulation.excuses import SERIES, lowest_hole


def check_write(world, process, host, before):
    for tag, row in host.table.items():
        old = before.get(tag)
        if old is None or old is row:
            continue
        if row.state == State.HALTED != old.state:
            _alarm(world, "halt", f"{process.name} halts {tag}")
        elif row.fence_ms > old.fence_ms:
            _alarm(world, "skip", f"{process.name} skips {tag}")
        elif process.node and row.max_id > world.highest[tag]:
            _alarm(world, "gap", f"{process.name} leaves a gap in {tag}")
    for tag, row in host.table.items():
        world.highest[tag] = max(row.max_id, world.highest.get(tag, 0))
    # With witnesses an old stripe may come back and be served: their claims keep it apart.
    if not (world.witnessed and world.rewinds):
        _check_stripes(world)


def check_votes(server, tag, ids):
    """A range is used only after this very process has claimed it in a majority."""
    world = server.world
    votes = sum(each.claimed.get(tag, 0) > ids[-1] for each in server.witnesses)
    if votes < world.least_majority:
        world.scheduler.fail("claim", f"{server.name} uses {ids} of {tag} with {votes} vote(s)")


def check_series(world, process, host, name):
    old, new = state_of(host.history[-1].series.get(name)), state_of(host.series[name])
    world.tally["series halts"] += new.halted > old.halted
    if old.frozen or new.frozen or process.name.startswith("move"):
        return
    if name == PLAIN and new.has_loss < old.has_loss and (skip := new.skipped(0) - old.skipped(0)):
        if skip < world.books.least_skip:
            world.scheduler.fail("verdict", f"{name} skips {skip}, less than a server saw it lose")
        world.books.least_skip = 0
    # A late mark can undo `imported`, just as the operator accepts that very loss.
    is_short = old.missing not in (0, world.books.accepted_loss) and not old.imported
    if name == LEDGER and new.halted < old.halted and is_short:
        world.scheduler.fail("recovery", f"{process.name} resumes a ledger that lacks entries")
    if new.halted > old.halted or new.skipped(0) > old.skipped(0):
        world.tally["series skips"] += not new.halted
        forgot = world.ledger.excuses.witnesses_forgot[SERIES]
        if world.exact:
            world.scheduler.fail(
                "recovery", f"{name} halts or skips, though the witnesses know all"
            )
        elif not (world.may_alarm or world.lost or forgot):
            world.scheduler.fail("alarm", f"{process.name} halts or skips the series {name}")


def check_seal(world, process, host):
    """A witness that a fill has made whole again refuses every range that it had forgotten."""
    seal = host.value(SEAL_KEY)
    if (seal["identity"], seal["boot"]) != host.instance:
        return
    forgotten, host.forgotten = host.forgotten, []
    # Once a master has come back, a node may vouch with no fill.
    for tag, slot, start in () if world.rewinds or world.restarts else forgotten:
        if lowest_hole(host.claimed, tag, slot) <= start:
            world.scheduler.fail(
                "claim", f"{host.address} is whole, and would take {start} of {tag}"
            )


def check_fence(world, process, host):
    stored = host.history[-1].stored.get(FENCE_KEY)
    before_ms = marshal.loads(stored[0])["rewound_ms"] if stored else 0
    is_raised = host.value(FENCE_KEY)["rewound_ms"] > before_ms
    # A store that lost the list of masters joins as a stranger, which may have granted leases.
    rejoins = not process.node and world.tally["rewind to before migrate"]
    if is_raised and not (rejoins or process.name.startswith(("move", "replace"))):
        _alarm(world, "fence", f"{process.name} fences the worker ids")


def _alarm(world, kind, what):
    world.tally[kind] += 1
    if world.exact:
        world.scheduler.fail("recovery", f"{what}, though the witnesses know everything")
    elif not world.may_alarm:
        world.scheduler.fail("alarm", f"{what}, though nothing went back")


def _check_stripes(world):
    """No two rows that could both be served have stripes that meet."""
    rows = [
        (host.address, row)
        for host in world.listed
        for row in host.table.values()
        if row.state == State.LIVE and row.term == _term_of(host)
    ]
    for (one, first), (other, second) in combinations(rows, 2):
        apart = (first.remainder - second.remainder) % gcd(first.delta, second.delta)
        if first.biz_tag == second.biz_tag and not apart:
            world.scheduler.fail("stripes", f"{first.biz_tag} overlaps in {one} and {other}")


def _term_of(host):
    """The name that a row must bear to be served."""
    record = host.value(TERM_KEY)
    holds = record and not record["inquiry"] and tuple(record["instance"]) == host.instance
    return record["term"]["name"] if holds else ""
