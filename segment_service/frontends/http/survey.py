"""A pass over every tag in memory, used here or not, for those that need an operator."""

import asyncio
import heapq
import time
from typing import NamedTuple

from segment_service.admin.differences import Difference, differences
from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster
from segment_service.node.stats import room
from segment_service.stores.base import State
from segment_service.system.tasks import Background, in_turns

FULL_FROM = 0.5  # a tag that has used less of its ceiling is left out
MOST_FULL = 1000

_LEAST_SECONDS = 1.0
_REST = 30  # a result is kept this many times as long as the processor worked on it


class Blockage(NamedTuple):
    """Why no store will give a tag another range."""

    state: str  # a word or two
    text: str


class Survey(NamedTuple):
    fullest: list[str]  # the fullest first
    blocked: list[str]
    differing: list[str]


def rest_after(began: float, least: float) -> float:
    """Until when to keep a result whose making began at this `time.thread_time()`."""
    return time.monotonic() + max(least, _REST * (time.thread_time() - began))


async def all_tags(cluster: Cluster) -> list[str]:
    found: dict[str, None] = {}
    for master in cluster.roster.members:
        async for some in in_turns(list(master.table.rows), 5000):
            found |= dict.fromkeys(some)
    return list(found)


def is_disabled(rows: stripes.Placed) -> bool:
    return any(row.disabled for row in stripes.current(rows).values())


def blockage(tag: str, rows: stripes.Placed) -> Blockage | None:
    """A disabled tag has none: an operator wants it to refuse."""
    if not rows or is_disabled(rows):
        return None
    obstacle = stripes.obstacle(rows)
    if isinstance(obstacle, State):
        text = f"tag {tag!r} is {obstacle} in its masters. `doctor` says what to do"
        return Blockage(str(obstacle), text)
    if obstacle:
        return Blockage("stripes overlap", str(obstacle))
    if not room(stripes.live(rows))[0]:
        cure = "Raise the ceiling, or disable the tag"
        return Blockage("exhausted", f"tag {tag!r} has reached its ceiling. {cure}")
    return None


def differences_of(tag: str, cluster: Cluster) -> list[Difference]:
    """Among the masters that answer, since the rows of one that is down may be out of date."""
    masters = [master for master in cluster.roster.members if master.up and master.table.scanned]
    rows = {master: row for master in masters if (row := master.table.rows.get(tag))}
    return differences(rows, masters) if rows else []


def _is_plainly_well(rows: stripes.Placed) -> bool:
    """A quick test that most tags pass: live everywhere, with room, and with stripes apart."""
    return all(
        row.state == State.LIVE and row.max_id + row.delta < FULL_FROM * row.ceiling
        for row in rows.values()
    ) and (len(rows) == 1 or not stripes.overlap(rows))


class Surveyor:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tasks = Background()
        self._running: asyncio.Task[None] | None = None
        self._survey: Survey | None = None
        self._kept_until = 0.0

    async def latest(self) -> Survey:
        """With very many tags a pass takes seconds, and the one before it answers meanwhile."""
        if self._running is None and time.monotonic() > self._kept_until:
            self._running = self._tasks.spawn(self._run())
        if running := self._running:
            await asyncio.wait([running], timeout=_LEAST_SECONDS if self._survey else None)
            if running.done():
                running.result()
        assert self._survey
        return self._survey

    async def close(self, app: object) -> None:
        await self._tasks.close()

    async def _run(self) -> None:
        cluster, began = self._cluster, time.thread_time()
        full: list[tuple[float, str]] = []
        blocked, differing = [], []
        try:
            async for some in in_turns(await all_tags(cluster), 100):
                for tag in some:
                    rows = cluster.rows(tag)
                    if len(cluster.roster.members) > 1 and differences_of(tag, cluster):
                        differing.append(tag)
                    if _is_plainly_well(rows):
                        continue
                    if (used := room(rows)[1]) >= FULL_FROM and not is_disabled(rows):
                        keep = heapq.heappush if len(full) < MOST_FULL else heapq.heappushpop
                        keep(full, (used, tag))
                    if blockage(tag, rows):
                        blocked.append(tag)
        finally:
            self._running = None
        self._survey = Survey([tag for _, tag in sorted(full, reverse=True)], blocked, differing)
        self._kept_until = rest_after(began, _LEAST_SECONDS)
