"""Changing who the masters are: joining by `migrate`, and forgetting one."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.cluster.membership import (
    MEMBERSHIP_KEY,
    MOVED_KEY,
    MembershipRecord,
    newest,
    refuse_if_moved,
)
from segment_service.cluster.roster import listed_twice
from segment_service.errors import BadInputError, ConfigError, UnavailableError
from segment_service.records.leases import LEASE_PREFIX, leases_by_key
from segment_service.records.stored import decode, encode
from segment_service.safety.rules import Loss
from segment_service.safety.series import stored_series
from segment_service.stores.base import STORE_KEY, Change, Record, Records, State, Store
from segment_service.system.races import Races
from segment_service.system.tasks import chunks, on_each

from . import witnesses
from .first_term import begin_first_term
from .sharing import sharing_peer, still_shared


@dataclass
class _Standing:
    store: Store
    uuid: str
    stored: Record | None
    now_ms: int

    @property
    def membership(self) -> MembershipRecord | None:
        return decode(MembershipRecord, self.stored.value) if self.stored else None


async def migrate(
    cluster: Cluster, *, adopt: bool = False, home: Store | None = None
) -> dict[Master, bool]:
    """Upgrade every listed store and make them one set of masters. Says which were upgraded.

    If several were homes of their own, `home` is the one that stays so.
    """
    await on_each(cluster.listed, lambda master: master.store.check_schema(or_older=True))
    upgraded = {master: await master.store.migrate(adopt=adopt) for master in cluster.listed}
    for master in cluster.listed:
        refuse_if_moved(master.address, await master.store.records(MOVED_KEY))
    races = Races("the list of masters")
    while True:
        races.count_try()
        listed = [await _standing(master.store) for master in cluster.listed]
        for each in listed:
            await begin_first_term(each.store)
        if await _join(cluster, listed, home):
            break
    await cluster.connect(may_judge=True)
    if cluster.witnesses.listed:
        await witnesses.prepare(cluster, may_require=not adopt)
    return upgraded


async def name_store(store: Store) -> Records:
    """Give it its UUID, before which it takes no record. Returns that and its list of masters."""
    while STORE_KEY not in (read := await store.records(STORE_KEY, MEMBERSHIP_KEY)).items:
        # A rewind during the first `migrate` can leave the list of masters, and take this record.
        listed = read.items.get(MEMBERSHIP_KEY)
        members = decode(MembershipRecord, listed.value).members if listed else {}
        former = [each for each, address in members.items() if address == store.address]
        await store.put(STORE_KEY, {"uuid": former[0] if former else str(uuid.uuid4())}, None)
    return read


async def _standing(store: Store) -> _Standing:
    read = await name_store(store)
    own = read.items[STORE_KEY].value["uuid"]
    return _Standing(store, own, read.items.get(MEMBERSHIP_KEY), read.now_ms)


async def _join(cluster: Cluster, listed: list[_Standing], home: Store | None) -> bool:
    copies = Counter(each.uuid for each in listed)
    if twins := [each.store.address for each in listed if copies[each.uuid] > 1]:
        raise listed_twice(twins)
    memberships = await _by_claim_to_the_home(listed, home)
    first = min(listed, key=lambda each: each.uuid)
    record = (
        memberships[0]
        if memberships
        else MembershipRecord(first.uuid, first.now_ms, 0, {}, [], first.uuid)
    )
    retired = sorted({gone for each in memberships for gone in each.retired})
    members = {each.uuid: each.store.address for each in listed if each.uuid not in retired}
    if members.keys() - record.members.keys():
        # A master that is not told of a newcomer would let its tags pass a check without it.
        for known in memberships:
            for absent in known.members.keys() - members.keys() - set(retired):
                raise ConfigError(
                    f"a store cannot join while the master {known.describe(absent)} is not listed",
                    hint="List it too; if it is gone for good, run `master forget`",
                )
        for each in listed:
            if len(members) > 1 and await sharing_peer(each.store) == "leaf":
                raise still_shared(each.store, "leaf")
        for each in listed:
            if each.uuid not in record.members and len(members) > 1:
                await _uncheck_rows(each.store)
        await _fence_other_homes_leases(cluster, listed, record.home)
        record = replace(
            record,
            generation=max((each.generation for each in memberships), default=0) + 1,
            members=dict(sorted(members.items())),
            retired=retired,
            moves=record.moves + (len(memberships) > 1),
        )
    return await _publish(record, listed, record.home)


async def _by_claim_to_the_home(
    listed: list[_Standing], home: Store | None
) -> list[MembershipRecord]:
    """The clusters among these stores. The one with series keeps its home, and else the oldest."""
    memberships = newest(each.membership for each in listed if each.membership)
    if len(memberships) < 2:
        return memberships
    with_series = [
        (record, each.store.address)
        for record in memberships
        for each in listed
        if each.uuid == record.home and (each.store is home or await stored_series(each.store))
    ]
    if len(with_series) > 1:
        raise ConfigError(
            f"{with_series[0][1]} and {with_series[1][1]} both have series, and only one can be"
            " the home. The other's would start again",
            hint="Join an empty store in its place, and bring its tags and series over with"
            " `tag export` and `series export`",
        )
    return sorted(memberships, key=lambda record: record not in [each for each, _ in with_series])


async def _fence_other_homes_leases(cluster: Cluster, listed: list[_Standing], home: str) -> None:
    """The home knows nothing of the leases that a joining store granted as a home of its own."""
    for each in listed:
        was_a_home = each.uuid != home and each.membership and each.membership.home == each.uuid
        if was_a_home and leases_by_key(await each.store.records(LEASE_PREFIX)):
            [master] = [m for m, s in zip(cluster.listed, listed, strict=True) if s.uuid == home]
            await master.handshake(may_judge=True)
            await master.leases.rename_fence(Loss.BOUNDED)


async def _uncheck_rows(store: Store) -> None:
    """Rows that a store served on its own have not met the other masters' yet."""
    races = Races(store.address, hint="Stop the servers that still use it on its own")
    while True:
        races.count_try()
        live = [row for row in (await store.rows()).rows if row.state == State.LIVE]
        if not live:
            return
        for rows in chunks(live):
            await store.write([Change(row, row._replace(state=State.UNCHECKED)) for row in rows])


async def _publish(record: MembershipRecord, listed: Sequence[_Standing], old_home: str) -> bool:
    """The old home goes first, so that of two commands at once only one gets any further."""
    ordered = sorted(listed, key=lambda each: (each.uuid != old_home, each.uuid))
    for each in ordered:
        version = each.stored.version if each.stored else None
        if each.membership == record or await each.store.put(
            MEMBERSHIP_KEY, encode(record), version
        ):
            continue
        # A server may have passed our record on, but not to the store that it comes from.
        if each is ordered[0] or (await _standing(each.store)).membership != record:
            return False
    return True


async def replace_membership(
    cluster: Cluster, old: MembershipRecord, new: MembershipRecord
) -> MembershipRecord:
    new = replace(new, generation=old.generation + 1)
    listed = [await _standing(master.store) for master in cluster.listed if master.up]
    unchanged = newest(each.membership for each in listed if each.membership) == [old]
    if not unchanged or not await _publish(new, listed, old.home):
        raise UnavailableError("another command changed the list of masters meanwhile. Try again")
    await cluster.connect()
    return new


def find_member(cluster: Cluster, record: MembershipRecord, name: str) -> str:
    """A member's UUID, from that UUID or its address."""
    known = record.members | {each.uuid: each.address for each in cluster.roster.members}
    found = [member for member, address in known.items() if name in (member, address)]
    if len(found) != 1:
        raise BadInputError("that names no master, or several. Give a UUID from `master list`")
    return found[0]


async def forget(cluster: Cluster, *names: str) -> None:
    """Stop waiting for these masters. They stay retired, even if they are listed again."""
    record = await cluster.connect_any()
    gone = {find_member(cluster, record, name) for name in names}
    if record.home in gone:
        raise BadInputError("that master is the home. Run `master move-home` first")
    need_all_but(cluster, record, gone)
    members = {member: at for member, at in record.members.items() if member not in gone}
    retired = sorted({*record.retired, *gone})
    await replace_membership(cluster, record, replace(record, members=members, retired=retired))


def need_all_but(cluster: Cluster, record: MembershipRecord, excused: set[str]) -> None:
    answering = {master.uuid for master in cluster.roster.members if master.up}
    for member in sorted(record.members.keys() - answering - excused):
        hint = "If it is lost for good, add --lost" if member == record.home else ""
        raise UnavailableError(
            f"the master {record.describe(member)} is down or not listed",
            hint=hint or "Every master must learn of this change",
        )
