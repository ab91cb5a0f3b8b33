"""The part of `migrate` that gives the witnesses the series that they have never held.

That is a series of a store that has just joined, or one of format 2, whose witnesses kept only its
total. Such a total can still show that the master was restored from a backup.
"""

from dataclasses import replace

from segment_service.cluster.cluster import Cluster
from segment_service.records.series import SeriesState
from segment_service.safety import claims
from segment_service.safety.claims import Slots
from segment_service.safety.copies import HEAD_PREFIX, OLD_TOTAL_PREFIX
from segment_service.safety.panels import Everyone
from segment_service.safety.rules import SeriesRepair
from segment_service.safety.series import store_repair, stored_series
from segment_service.system.races import Races

_COPIED: Slots = {"copied": [True]}  # the witnesses hold the series, so its old total says no more


async def compare_old_totals(cluster: Cluster) -> None:
    if not (home := cluster.roster.home):
        return
    for name in await stored_series(home.store):
        races = Races(f"series {name!r}")
        while (view := await home.store.series.read(name)).head:
            races.count_try()
            if not (state := SeriesState.parse(view.head.state)).old_totals:
                break
            held = await _read_slots(cluster, OLD_TOTAL_PREFIX + name)
            is_copied = claims.covers(await _read_slots(cluster, HEAD_PREFIX + name), _COPIED)
            lost = 0 if is_copied else _shortfall(state, view.total, held)
            new = replace(state, old_totals=False, missing=state.missing + lost)
            await store_repair(home.store, name, view, SeriesRepair(new, lost))


async def copy_new_series(cluster: Cluster) -> None:
    witnesses, home = cluster.witnesses, cluster.roster.home
    if not home or home.guard.why_not():
        return
    for name in await stored_series(home.store):
        if claims.covers(await _read_slots(cluster, HEAD_PREFIX + name), _COPIED):
            continue
        await cluster.series.compare(name, panel := Everyone(witnesses.listed, witnesses.set))
        head = (await home.store.series.read(name)).head
        if head and (state := SeriesState.parse(head.state)).definition and not state.has_loss:
            raises = {HEAD_PREFIX + name: claims.raising_to(state.slots() | _COPIED)}
            await panel.ask(lambda witness: witness.fill(raises))  # noqa: B023


async def _read_slots(cluster: Cluster, name: str) -> Slots:
    return claims.merged([(await each.read([name]))[name] for each in cluster.witnesses.listed])


def _shortfall(state: SeriesState, total: int, held: Slots) -> int:
    """The slot has an epoch, its total, and pairs of an epoch and the total that it began from.

    What a head added beyond the start of a later epoch was never issued, and so does not count.
    """
    _, known, *pairs = held.get("totals", [0, 0])
    starts = [
        base for ms, base in zip(pairs[::2], pairs[1::2], strict=True) if ms > state.measured_ms
    ]
    return max(0, int(known - min([total, *starts])))
