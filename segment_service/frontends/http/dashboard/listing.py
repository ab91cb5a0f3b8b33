"""Searching and ordering all the tags for the dashboard, from memory and a few at a time."""

import asyncio
import heapq
import time
from collections.abc import Callable
from itertools import islice
from math import inf
from typing import NamedTuple

from segment_service.cluster.cluster import Cluster
from segment_service.frontends.http.replies import Gather
from segment_service.frontends.http.survey import Survey, all_tags, rest_after
from segment_service.node.merging import merge
from segment_service.node.stats import TagStats, room
from segment_service.system.tasks import in_turns

ORDERS = ("use", "name", "rate", "runway", "headroom")

_KEPT = 8
_LEAST_SECONDS = 2.0
_RUN = 500


class Listing(NamedTuple):
    names: list[str]
    total: int
    rates: dict[str, float]  # of each tag that has been used
    failing: list[str]
    shortest: tuple[float, str] | None  # the least time left, and its tag


class Listings:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._kept: dict[tuple[str, str, int], tuple[float, Listing]] = {}
        self._turn = asyncio.Lock()

    async def find(self, search: str, order: str, gather: Gather, survey: Survey) -> Listing:
        # The count of rows is part of the key, so that a new tag shows at once.
        key = (search, order, sum(len(each.table.rows) for each in self._cluster.roster.members))
        async with self._turn:
            if key not in self._kept or self._kept[key][0] < time.monotonic():
                began = time.thread_time()
                listing = await self._make(search, order, gather, survey)
                self._kept.pop(key, None)
                self._kept[key] = (rest_after(began, _LEAST_SECONDS), listing)
                if len(self._kept) > _KEPT:
                    del self._kept[next(iter(self._kept))]
            return self._kept[key][1]

    async def _make(self, search: str, order: str, gather: Gather, survey: Survey) -> Listing:
        in_use = (await merge(await gather(None)))["tags"]
        shortest, rates, failing = (inf, ""), {}, []
        async for some in in_turns(list(in_use), _RUN):
            for tag in some:
                stats = in_use[tag]
                shortest, rates[tag] = min(shortest, (_runway(stats), tag)), stats.rate
                failing += [tag] * stats.failing

        troubled = {*failing, *survey.blocked, *survey.differing}
        ranks: dict[str, Callable[[str], float]] = {
            "use": lambda tag: -1 if tag in troubled else tag not in in_use,
            "name": lambda tag: 0,
            "rate": lambda tag: -rates.get(tag, -1),
            "runway": lambda tag: _runway(in_use[tag]) if tag in in_use else inf,
            "headroom": lambda tag: -room(self._cluster.rows(tag))[1],  # by share, not by count
        }
        rank, folded, everything = ranks[order], search.casefold(), await all_tags(self._cluster)
        runs = [
            sorted((tag != search, rank(tag), tag) for tag in some if self._matches(tag, folded))
            async for some in in_turns(everything, _RUN)
        ]
        merged = heapq.merge(*runs)
        names: list[str] = []
        while more := [tag for _, _, tag in islice(merged, _RUN)]:
            names += more
            await asyncio.sleep(0)
        least = shortest if shortest[1] else None
        return Listing(names, len(everything), rates, failing, least)

    def _matches(self, tag: str, folded: str) -> bool:
        if not folded or folded in tag.casefold():
            return True
        rows = self._cluster.rows(tag).values()
        return any(folded in (row.description or "").casefold() for row in rows)


def _runway(stats: TagStats) -> float:
    return inf if stats.seconds is None else stats.seconds
