"""`recover`: the operator's word on counters that no node can speak for."""

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.errors import UnavailableError
from segment_service.safety.rules import Majority
from segment_service.stores.fields import check_number


async def in_doubt(cluster: Cluster) -> dict[Master, str]:
    """The masters that need a verdict, each with the reason."""
    await cluster.witnesses.connect()
    await cluster.connect_any()
    found = {}
    for master in filter(lambda each: each.up, cluster.roster.members):
        term = master.guard.term
        if master.guard.halted:
            found[master] = f"is halted: {master.guard.halted}"
        elif term is None:
            found[master] = "came back, and no server has checked it yet"
        elif term.needs_witnesses and await cluster.witnesses.look() is not Majority.WHOLE:
            found[master] = "came back, and the witnesses can no longer say what it lost"
    return found


async def hold(cluster: Cluster, skip: int | None) -> list[Master]:
    """Halt every master in doubt, so that the series in it can be resumed one by one."""
    check_number("skip", 1 if skip is None else skip, 1)
    masters = list(await in_doubt(cluster))
    for master in masters:
        await master.guard.halt()
    return masters


async def resume(masters: list[Master], skip: int | None) -> None:
    """Raise the held masters' counters by `skip`; with None, trust them."""
    for master in masters:
        await master.guard.resume(skip or 0)
        await master.repair_all()


async def need_sound_tags(cluster: Cluster) -> None:
    """For an export: a counter that went back would repeat IDs wherever it is imported."""
    await cluster.need_sound_counters()
    for master in cluster.roster.members:
        read = await master.store.rows()
        fenced = [row.biz_tag for row in read.rows if read.is_fenced(row)]
        if doubtful := master.tags.behind(read) or fenced:
            raise UnavailableError(
                f"tag {doubtful[0]!r} went back in time in {master.address}",
                hint="A running server repairs it within seconds. Try again then",
            )
