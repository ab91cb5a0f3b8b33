"""Keeping two copies of every counter: whichever of master and witness is behind is raised.

Claims do that for the tags in use. This covers idle tags, `tag advance`, and a witness that was
down or has gone back in time itself.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice

from segment_service.errors import UnavailableError
from segment_service.safety import claims
from segment_service.safety.claims import Raise, Slots, merged, raising_to
from segment_service.safety.copies import COUNTER_PREFIX
from segment_service.safety.panels import Everyone, Panel
from segment_service.safety.series import RIPEN_SECONDS
from segment_service.safety.witness import Witness
from segment_service.stores.base import Row, State
from segment_service.system.tasks import on_each

from .cluster import Cluster
from .master import Master

log = logging.getLogger(__name__)

_TAGS_PER_ROUND = 1000
# The names before and after those of the series' counters, which `fill_series` copies.
_OTHER_NAMES = (("", COUNTER_PREFIX), (claims.beyond(COUNTER_PREFIX), "~"))
_IDLE_TAGS_PER_ROUND = 200


def entries_of(cluster: Cluster, tags: list[str]) -> dict[str, Slots]:
    """What the masters' rows, as last seen, say that a witness should hold at least."""
    entries = {}
    for tag in tags:
        rows = [row for master, row in cluster.rows(tag).items() if _has_issued(master, row)]
        if rows:
            entry = merged(claims.floor_at(row.stripe, row.max_id) for row in rows)
            entries[claims.tag_name(tag)] = entry
    return entries


def _has_issued(master: Master, row: Row) -> bool:
    # A counter that skips during a fence must not reach other nodes as a mark: they would skip too.
    return bool(row.masters) and master.tags.fence_seconds(row.biz_tag) <= 0


async def read_counters(cluster: Cluster) -> dict[str, Raise] | None:
    """Every tag's counter, by a new reading of repaired masters. None while a fence is up."""
    await cluster.need_sound_counters()
    if error := cluster.why_unverifiable():
        raise error
    members = cluster.roster.members
    changes = [master.guard.changes for master in members]
    await on_each(members, lambda master: master.table.scan(whole=True))
    if changes != [master.guard.changes for master in members]:
        return None
    if any(m.tags.fence_seconds(tag) > 0 for m in members for tag in m.table.rows):
        return None
    return _raises(entries_of(cluster, cluster.tags()))


async def fill(
    cluster: Cluster, witness: Witness, counters: dict[str, Raise], others: Sequence[Witness]
) -> None:
    """With `fill_series`, all that makes a witness whole: tags, leases, and what others hold."""
    await witness.fill(counters)
    for other in (each for each in others if each is not witness):
        for after, before in _OTHER_NAMES:
            async for page in other.pages(after, before):
                await witness.fill(_raises(page))
    async with _sound_home(cluster) as home:
        raises = await home.leases.for_witnesses()
    await witness.fill(raises)


async def fill_series(cluster: Cluster, panel: Panel, ripen: float = RIPEN_SECONDS) -> int:
    """Returns how many counters and entries that compared."""
    series = cluster.series
    async with _sound_home(cluster):
        return sum([await series.compare(name, panel, ripen) for name in await series.names(panel)])


@asynccontextmanager
async def _sound_home(cluster: Cluster) -> AsyncIterator[Master]:
    """Raises at the end unless the home was repaired throughout."""
    home = cluster.roster.need_home()
    changes = home.guard.changes
    yield home
    await cluster.handshake(home)
    if changes != home.guard.changes or not (home.guard.term and home.guard.term.repaired):
        raise UnavailableError(f"{home.address} came back meanwhile", hint="Try again")


def _raises(entries: dict[str, Slots]) -> dict[str, Raise]:
    return {name: raising_to(entry) for name, entry in entries.items()}


class Reconciler:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._witnesses = cluster.witnesses
        self._sweep: list[str] = []  # idle tags that have not had their turn yet
        self._ripening: list[tuple[float, dict[str, Slots]]] = []

    async def round(self) -> None:
        cluster, witnesses = self._cluster, self._witnesses
        if not witnesses.active or witnesses.why_no_majority():
            return
        tags = self._due()
        await on_each(cluster.roster.members, lambda master: self._raise_master(master, tags))
        # A younger counter may end a range whose claim is still on its way, and would void it.
        now = asyncio.get_running_loop().time()
        self._ripening.append((now + cluster.settings.store_timeout, entries_of(cluster, tags)))
        while self._ripening and self._ripening[0][0] <= now:
            entries = _raises(self._ripening.pop(0)[1])
            await on_each(witnesses.voters(), lambda witness: witness.fill(entries))  # noqa: B023
        for witness in witnesses.voters():
            if witness.seal and witness.seal.set.rank < witnesses.set.rank:
                await witness.reseal(set=witnesses.set)

    async def refill(self, witness: Witness) -> None:
        """Make a witness that was restarted or replaced fit for exact recovery again."""
        instance, witnesses = witness.instance, self._witnesses
        if not witness.came_back or (counters := await read_counters(self._cluster)) is None:
            return
        await asyncio.sleep(self._cluster.settings.store_timeout)  # as in `round`
        voters = list(dict.fromkeys([witness, *witnesses.voters()]))
        await fill_series(self._cluster, Everyone(voters, witnesses.set))
        await fill(self._cluster, witness, counters, voters)
        await witness.handshake()
        if (
            witness.instance == instance
            and witness.came_back
            and witness.has_vote_in(witnesses.set)
        ):
            await witness.seal_as_whole(instance)
            log.info(
                "the witness %s was restarted or replaced, and is filled again", witness.address
            )

    def _due(self) -> list[str]:
        """The tags that changed, and a few others in turn, so that a round's cost is bounded."""
        self._sweep = self._sweep or self._cluster.tags()
        due = dict.fromkeys(self._sweep[-_IDLE_TAGS_PER_ROUND:])
        del self._sweep[-_IDLE_TAGS_PER_ROUND:]
        for master in self._cluster.roster.members:
            for tag in list(islice(master.table.moved, _TAGS_PER_ROUND)):
                due[tag] = master.table.moved.pop(tag)
        return list(due)

    async def _raise_master(self, master: Master, tags: list[str]) -> None:
        if master.up and not master.guard.why_not():
            rows = [row for tag in tags if (row := master.table.rows.get(tag))]
            live = [row for row in rows if row.state == State.LIVE]
            await master.table.reread(await master.tags.learn_ends(live))
