"""Changing the set of witnesses: preparing them in `migrate`, requiring them, and removing one.

Every step is safe to stop after, and a rerun starts from the top.
"""

import asyncio
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.membership import MEMBERSHIP_KEY
from segment_service.cluster.reconcile import fill, fill_series, read_counters
from segment_service.cluster.shared import SharedRecords
from segment_service.errors import BadInputError, ConfigError, UnavailableError
from segment_service.records.stored import Value, decode, encode, update_record
from segment_service.safety import claims
from segment_service.safety.claims import Raise
from segment_service.safety.panels import Everyone, Panel
from segment_service.safety.series import stored_series
from segment_service.safety.witness import SET_KEY, Witness, WitnessSet
from segment_service.stores.base import STORE_KEY, State
from segment_service.stores.paging import edit_rows
from segment_service.system.tasks import on_each

from .series.witnessing import compare_old_totals, copy_new_series
from .sharing import sharing_peer

# Up to this many counters and entries are compared while the witnesses give no votes.
MOST_ROWS_IN_A_PAUSE = 10_000


def _raced() -> UnavailableError:
    return UnavailableError("another command is changing the witnesses", hint="Try again")


async def prepare(cluster: Cluster, *, may_require: bool) -> None:
    """Give every listed witness a vote, and bring it up to the counters."""
    witnesses = cluster.witnesses
    for witness in witnesses.listed:
        await witness.store.migrate()
        if MEMBERSHIP_KEY in (await witness.store.records(MEMBERSHIP_KEY)).items:
            raise ConfigError(
                f"{witness.address} is a master, so it cannot be a witness",
                hint="A witness must not forget when a master does. Give it a database of its own",
            )
        await update_record(
            witness.store, STORE_KEY, lambda old: old or {"uuid": str(uuid.uuid4())}
        )
    await _connect(cluster, witnesses.listed)
    await compare_old_totals(cluster)
    if any(not each.votes for each in witnesses.listed):
        await _change(cluster, witnesses.listed, [])
    if any(each.came_back for each in witnesses.listed) and not cluster.why_unverifiable():
        await _fill(cluster, witnesses.listed, await _counters(cluster), witnesses.listed)
    if witnesses.required or (may_require and await _is_new(cluster)):
        await require(cluster)
    await copy_new_series(cluster)


async def _is_new(cluster: Cluster) -> bool:
    """Otherwise servers without the witnesses may be running, and requiring would stop them."""
    for master in cluster.roster.members:
        heads = [await master.store.series.read(name) for name in await stored_series(master.store)]
        if await master.store.digests() or any(view.total for view in heads):
            return False
    return not await _peer(cluster)


async def require(cluster: Cluster) -> None:
    witnesses = cluster.witnesses
    await _connect(cluster, witnesses.listed)
    if not witnesses.listed:
        raise ConfigError("no witness is listed", hint="Pass --witness URL, as the servers have it")
    if error := witnesses.why_no_majority():
        raise error
    found, voters = witnesses.set, witnesses.voters()
    if peer := await _peer(cluster):
        raise ConfigError(
            f"{peer} nodes may still use the stores, and they would claim nothing",
            hint=f"Stop them for good, then run `migrate --adopt {peer} --finish`",
        )
    # First the masters refuse other nodes, and only then are the counters known to be the last
    # that went unclaimed.
    await _set_witnessed(cluster, True)
    if not witnesses.required:
        await _fill(cluster, voters, await _counters(cluster), voters)
        await witnesses.connect()  # for the time as it is now
        if witnesses.set != found:
            raise _raced()
        now_ms = max(each.now_ms for each in voters)
        await _publish(cluster, replace(found, required_ms=now_ms), voters)
        # A new tag or a rewind may have left a row open meanwhile. Reading it now closes it.
        await _fill(cluster, voters, await _counters(cluster), [])
    else:  # a new or restored master does not know of them
        await _publish(cluster, found, voters)


async def remove(cluster: Cluster, address: str) -> None:
    """The witness may be out of reach. The others must all answer."""
    witnesses = cluster.witnesses
    staying = [each for each in witnesses.listed if each.address != address]
    leaving = [each for each in witnesses.listed if each.address == address]
    await _connect(cluster, staying)
    known = witnesses.set.members | {w.uuid: w.address for w in leaving if not w.error}
    gone = [member for member in witnesses.set.members if known[member] == address]
    if not gone and witnesses.set.members:
        raise BadInputError(f"{address} is not a witness", hint="`witness list` names them")
    if gone:
        await cluster.need_sound_counters()
        if any(not each.error for each in leaving) and not witnesses.why_no_majority():
            await _raise_masters(cluster)
        await _change(cluster, staying, [w for w in leaving if not w.error], gone)
    if witnesses.removed:
        await _set_witnessed(cluster, False)


async def _raise_masters(cluster: Cluster) -> None:
    """What only the witnesses know must not leave with one of them."""
    witnesses, members = cluster.witnesses, cluster.roster.members
    await on_each(members, lambda master: master.table.scan(whole=True))
    tags = [
        name.removeprefix(claims.TAG_PREFIX) for name in await witnesses.names(claims.TAG_PREFIX)
    ]
    if lost := [tag for tag in tags if not cluster.rows(tag)]:
        raise ConfigError(
            f"only the witnesses know how far the tag {lost[0]!r} has got",
            hint="Run `tag create` for it first. It then goes on from there",
        )
    for master in members:
        rows = [row for row in master.table.rows.values() if row.state != State.RETIRED]
        await master.table.reread(await master.tags.learn_ends(rows))
    for name in await cluster.series.names():
        await cluster.series.compare(name, Everyone(witnesses.voters(), witnesses.set))
        await cluster.series.fill(name)
    await cluster.roster.need_home().leases.recall()
    await SharedRecords(cluster).catch_up()


async def _set_witnessed(cluster: Cluster, witnessed: bool) -> None:
    """Say on every tag, on the leases and on every series whether a node must claim."""
    for master in cluster.roster.members:
        await edit_rows(master.store, lambda row, _: row._replace(witnessed=witnessed))
    if (home := cluster.roster.home) and not (cluster.witnesses.required and home.guard.why_not()):
        await home.leases.set_witnessed(witnessed)
        await cluster.series.set_witnessed(home.store, witnessed)


async def _connect(cluster: Cluster, needed: Sequence[Witness]) -> None:
    await cluster.witnesses.connect()
    await cluster.connect_all()
    for witness in needed:
        if witness.error:
            raise witness.error
    copies = Counter(each.uuid for each in needed if each.uuid)
    if twins := [each.address for each in needed if copies[each.uuid] > 1]:
        raise ConfigError(
            f"{' and '.join(twins)} are one witness, or copies of one", hint="List each once"
        )


async def _change(
    cluster: Cluster, new: Sequence[Witness], leaving: Sequence[Witness], gone: Sequence[str] = ()
) -> None:
    old = cluster.witnesses.set
    members = {each.uuid: each.address for each in new}
    for member, address in old.members.items():
        # Another UUID at a member's address means that the member was wiped.
        if member not in (*members, *gone) and address not in members.values():
            raise ConfigError(
                f"the witness {address} is not listed",
                hint="List it too; if it is gone for good, run `witness remove`",
            )
    counters = await _counters(cluster) if new else {}
    reached = [*new, *leaving]
    for witness in (each for each in new if each.seal is None):
        if not await witness.reseal():
            raise _raced()
    # Series can be long, so they are copied while draws go on, and only compared in the pause.
    rows = await fill_series(cluster, Everyone(reached, old, votes_are_final=True)) if new else 0
    generation = (
        max([old.generation, *(each.seal.least_generation for each in reached if each.seal)]) + 1
    )
    for witness in reached:  # from here on, none of them confirms a range for the old set
        if not await witness.reseal(least_generation=generation):
            raise _raced()
    if rows > MOST_ROWS_IN_A_PAUSE:  # then a new witness votes at once, and is whole only later
        await on_each(new, lambda witness: fill(cluster, witness, counters, reached))
    elif new:
        await _fill(cluster, new, counters, reached, Everyone(reached, old, votes_are_final=True))
    await _publish(cluster, WitnessSet(generation, members, old.required_ms if new else 0), new)


async def _counters(cluster: Cluster) -> dict[str, Raise]:
    while (counters := await read_counters(cluster)) is None:
        await asyncio.sleep(0.2)  # a fence is up
    return counters


async def _fill(
    cluster: Cluster,
    targets: Sequence[Witness],
    counters: dict[str, Raise],
    sources: Sequence[Witness],
    paused: Panel | None = None,
) -> None:
    """`paused` has the witnesses of the old set and of the new, while none of them votes."""
    instances = {each: each.instance for each in targets if each.came_back}
    if paused:
        await fill_series(cluster, paused, ripen=0)
    else:
        await fill_series(cluster, Everyone(targets, cluster.witnesses.set))

    async def make_whole(witness: Witness) -> None:
        await fill(cluster, witness, counters, sources)
        if witness in instances and not await witness.seal_as_whole(instances[witness]):
            raise _raced()

    await on_each(targets, make_whole)


async def _publish(cluster: Cluster, new: WitnessSet, witnesses: Sequence[Witness]) -> None:
    """The masters go first and in one order, so that of two commands only one gets further."""
    old = cluster.witnesses.set

    def publish(stored: Value | None) -> Value:
        if stored and stored != encode(new) and decode(WitnessSet, stored).rank > old.rank:
            raise _raced()
        return encode(new)

    for master in sorted(cluster.roster.members, key=lambda each: each.uuid):
        await update_record(master.store, SET_KEY, publish)
    for witness in witnesses:
        while not witness.seal or witness.seal.set.rank < new.rank:
            if not witness.seal or witness.seal.least_generation != new.generation:
                raise _raced()
            if not await witness.reseal(set=new):
                await witness.handshake()
    cluster.witnesses.learn(new)


async def _peer(cluster: Cluster) -> str | None:
    peers = await on_each(cluster.roster.members, lambda master: sharing_peer(master.store))
    return next(filter(None, peers), None)
