"""`move`: everything goes from the only store to an empty one, and the old one serves no more.

The new store joins as a second master, takes over the home and each tag, and the old one is
forgotten. Each of those steps is safe to stop after, and a rerun goes on from there.
"""

from collections.abc import Callable

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.cluster.membership import MEMBERSHIP_KEY, MOVED_KEY, MembershipRecord
from segment_service.cluster.shared import SharedRecords
from segment_service.errors import ConfigError, UnavailableError
from segment_service.records.leases import LEASE_PREFIX, leases_by_key
from segment_service.records.stored import found_in, update_record
from segment_service.safety.series import stored_series
from segment_service.safety.witness import SEAL_KEY
from segment_service.stores.base import STORE_KEY, State, Store

from .home import move_home
from .masters import forget, migrate, name_store
from .restripe import spread
from .sharing import sharing_peer, still_shared
from .table import read_table


async def move(cluster: Cluster, say: Callable[[str], None]) -> None:
    """`cluster` lists the old store, and then the new one."""
    old, new = cluster.listed
    await old.store.check_schema()
    if MOVED_KEY in (await old.store.records(MOVED_KEY)).items:
        await _need_same_target(old.store, new.store)
        return
    await _need_one_move(old.store, new.store)
    await migrate(cluster, home=old.store)
    if old in cluster.roster.members:
        await cluster.need_sound_counters()
        await SharedRecords(cluster).catch_up()
        await move_home(cluster, new.uuid, None, say)
        while due := await _tags_left(old, new):  # one may be created meanwhile
            for tag, (delta, remainder) in due.items():
                await spread(cluster, tag, delta, None, [old], say, remainder)
        await SharedRecords(cluster).catch_up()
        await forget(cluster, old.uuid)
    await update_record(old.store, MOVED_KEY, lambda _: {"to": new.address})


async def _tags_left(old: Master, new: Master) -> dict[str, tuple[int, int]]:
    """Each with its stripe, which it keeps."""
    return {
        tag: rows[old].stripe
        for tag, rows in (await read_table([old, new])).items()
        if old in rows
        and (rows[old].state != State.RETIRED or (new in rows and rows[new].state == State.PAUSED))
    }


async def _need_one_move(old: Store, new: Store) -> None:
    """Refuse all but a new move from a lone store to an empty one, or the rerun of that."""
    if peer := await sharing_peer(old):
        raise still_shared(old, peer)
    ours = await name_store(old)
    own, membership = (
        ours.items[STORE_KEY].value["uuid"],
        found_in(ours, MEMBERSHIP_KEY, MembershipRecord),
    )
    members = membership.members if membership else {}
    others = [address for member, address in members.items() if member != own]
    if others and others != [new.address]:
        raise ConfigError(
            f"{old.address} is one of several masters, with {others[0]}",
            hint="If a move to that one was cut short, run it again. Otherwise see docs/stores.md",
        )
    await new.migrate()
    theirs = await new.records(STORE_KEY, MEMBERSHIP_KEY, SEAL_KEY, LEASE_PREFIX)
    uuid = theirs.items[STORE_KEY].value["uuid"] if STORE_KEY in theirs.items else None
    if uuid == own:
        raise ConfigError(f"{new.address} is the store itself, or a copy of it")
    if others and uuid not in members:
        raise ConfigError(
            f"{new.address} was emptied after the move began",
            hint="Restore it. Or, if it is lost, see docs/runbook.md",
        )
    their_membership = found_in(theirs, MEMBERSHIP_KEY, MembershipRecord)
    their_members = their_membership.members.keys() if their_membership else set()
    is_used = leases_by_key(theirs) or SEAL_KEY in theirs.items or their_members - {uuid, own}
    if not others and (is_used or await new.digests() or await stored_series(new)):
        raise ConfigError(f"{new.address} is not empty", hint="Move to a new database")


async def _need_same_target(old: Store, new: Store) -> None:
    moved = (await old.records(MOVED_KEY)).items[MOVED_KEY].value
    if moved["to"] != new.address:
        raise UnavailableError(f"{old.address} has moved to {moved['to']} already")
