"""Moving the home to another master."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.cluster.membership import (
    HOME_TRUST_SECONDS,
    LOCAL_PREFIX,
    MEMBERSHIP_KEY,
    MembershipRecord,
)
from segment_service.errors import UnavailableError
from segment_service.records.copies import is_shared, merge
from segment_service.records.leases import FENCE_KEY, LOST_KEY, Fence, LostLeases
from segment_service.records.stored import Value, decode, encode, found_in, update_record
from segment_service.safety.rules import Loss, Majority
from segment_service.stores.base import STORE_KEY, Change, Row, Store
from segment_service.system.tasks import chunks, on_each

from .masters import find_member, need_all_but, replace_membership
from .series.moving import StillOurs, move_series


async def move_home(
    cluster: Cluster, name: str, lost_leases_seconds: float | None, say: Callable[[str], None]
) -> None:
    """Can be rerun after a crash. With `lost_leases_seconds`, the old home may be out of reach."""
    record = await cluster.connect_any()
    target = find_member(cluster, record, name)
    if record.has_home_at(target):
        return
    lost = lost_leases_seconds is not None and target != record.home
    need_all_but(cluster, record, {record.home} if lost else set())
    answering = {master.uuid: master for master in cluster.roster.members if master.up}
    old, new = answering.get(record.home), answering[target]
    await cluster.need_sound_counters()
    record = await replace_membership(cluster, record, replace(record, moving=True))
    seconds = HOME_TRUST_SECONDS + cluster.settings.store_timeout
    if not old:
        say("the old home's counters are unknown: restripe with --floor to keep /sequence in order")
    say(f"waiting {seconds:g} s, until no server relies on the old home")
    await asyncio.sleep(seconds)
    await cluster.need_sound_counters()
    changes = [master.guard.changes for master in answering.values()]
    still_ours = partial(_need_unchanged, list(answering.values()), record)
    # The move loses nothing, so what was repaired for the old home's term is so for the new one's.
    terms = {old.term_name or "": new.term_name or ""} if old else {}
    if old:
        await old.leases.read()
        await old.leases.cut_off_writes()
    for master in answering.values():
        if master is not new:
            await _copy_records(master.store, new.store, terms, still_ours, master is not old)
    if not old:
        await _fence_lost_leases(cluster, new, lost_leases_seconds or 0, say)
    await _raise_counters(new, list(answering.values()))
    await move_series(old, new, terms, still_ours)
    await cluster.connect()
    if changes != [master.guard.changes for master in answering.values()]:
        raise UnavailableError("a master came back during the move", hint="Run the command again")
    moved = replace(record, home=target, moving=False, moves=record.moves + 1)
    await replace_membership(cluster, record, moved)


async def _need_unchanged(masters: list[Master], ours: MembershipRecord) -> None:
    for read in await on_each(masters, lambda master: master.store.records(MEMBERSHIP_KEY)):
        if found_in(read, MEMBERSHIP_KEY, MembershipRecord) != ours:
            raise UnavailableError("another command is moving the home. Try again")


async def _fence_lost_leases(
    cluster: Cluster, home: Master, seconds: float, say: Callable[[str], None]
) -> None:
    """Close the worker ids for as long as a lease in the lost home may last."""
    if await cluster.witnesses.look() is Majority.WHOLE:
        await home.leases.recall()
        await home.leases.rename_fence(Loss.WITNESSED)
        return
    await home.leases.rename_fence(Loss.BOUNDED)
    if seconds:
        lost = LostLeases((await home.store.records(LOST_KEY)).now_ms, round(seconds * 1000))
        await update_record(home.store, LOST_KEY, lambda _: encode(lost))
        say(
            "running servers keep their Snowflake worker ids."
            f" Any other server waits {seconds:g} s for one"
        )


async def _copy_records(
    source: Store, target: Store, terms: dict[str, str], still_ours: StillOurs, only_shared: bool
) -> None:
    present = (await target.records("")).items
    await still_ours()
    for key, record in (await source.records("")).items.items():
        if is_shared(key):  # the target may know of a revocation that the source does not
            if key not in present or present[key].value != record.value:
                await update_record(target, key, partial(_merged_into, key, record.value))
            continue
        if only_shared or key in (STORE_KEY, MEMBERSHIP_KEY) or key.startswith(LOCAL_PREFIX):
            continue
        version = present[key].version if key in present else None
        value = record.value
        if key == FENCE_KEY:
            fence = decode(Fence, value)
            value = encode(replace(fence, term=terms.get(fence.term, "")))
        if not await target.put(key, value, version):
            raise UnavailableError("another command is moving the home. Try again")


def _merged_into(key: str, value: Value, present: Value | None) -> Value:
    return merge(key, value, present or value)


async def _raise_counters(home: Master, cluster: list[Master]) -> None:
    """So that /sequence goes on above what the old home returned."""
    highest: dict[str, int] = {}
    for read in await on_each(cluster, lambda master: master.store.rows()):
        for row in read.rows:
            highest[row.biz_tag] = max(row.max_id, highest.get(row.biz_tag, 0))

    def raised(row: Row) -> Change:
        return Change(row, row._replace(max_id=highest.get(row.biz_tag, 0)))

    for rows in chunks((await home.store.rows()).rows):
        if not await home.store.write([raised(row) for row in rows]):
            raise UnavailableError("a tag was changed meanwhile. Run the command again")
