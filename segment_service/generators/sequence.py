"""Strictly ordered IDs: every request reserves in the home store, and none is buffered.

Requests that arrive during one statement share the next (group commit). None may share the one
already sent, since another node may have returned a higher ID before the request began.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from segment_service.cluster.master import RowChangedError
from segment_service.cluster.membership import HOME_TRUST_SECONDS
from segment_service.cluster.reserving import reserve_from
from segment_service.cluster.stripes import need_no_stripes
from segment_service.core.kinds import SEQUENCE
from segment_service.errors import ExhaustedError, SegmentServiceError, UnavailableError
from segment_service.safety.claims import tag_name
from segment_service.stores.base import Row
from segment_service.system.group_commit import GroupCommit, fail
from segment_service.system.tasks import on_each
from segment_service.system.troubles import Troubles

from .contract import Attempt, Context, Generator, Options


@dataclass(slots=True)
class _Request:
    count: int
    reply: asyncio.Future[range]
    deadline: float


class Sequences(Generator):
    kind = SEQUENCE

    def __init__(self, context: Context) -> None:
        self.issued: dict[str, int] = {}
        self._cluster = context.cluster
        self._watch = context.watch
        self._queues: dict[str, GroupCommit[_Request]] = {}
        self._troubles = Troubles(self._probe, self._cluster.settings.watch_interval)

    def scope(self, tag: str) -> str:
        return tag

    def try_one(self, tag: str) -> Attempt:
        return None if self._cluster.refusal(tag) else self._request(tag, 1)

    async def take(self, tag: str, count: int, options: Options | None = None) -> range:
        if not (tag in self._queues and self._queues[tag].busy):
            await self._watch.admit(tag)
        if not (options and options.get("consecutive")):
            return await self._request(tag, count)
        need_no_stripes(tag, self._cluster.rows(tag).values())
        ids = await self._request(tag, count)
        need_no_stripes(tag, (), ids)
        return ids

    def problem(self) -> str | None:
        if not (home := self._cluster.roster.home):
            return "the home store does not answer"
        return self._cluster.why_no_ranges([home]) or self._troubles.first

    def _is_served(self, tag: str) -> bool:
        """If not, the trouble is with this tag alone, and other checks show it."""
        with suppress(SegmentServiceError):
            return self._cluster.roster.home in self._cluster.servable(tag)
        return False

    async def _probe(self, tag: str) -> None:
        cluster = self._cluster
        if self._is_served(tag):
            home = cluster.roster.need_home()
            await home.tags.reserve(home.table.rows[tag], 0)
            await cluster.witnesses.probe(tag_name(tag))

    def _request(self, tag: str, count: int) -> asyncio.Future[range]:
        loop = asyncio.get_running_loop()
        if tag not in self._queues:
            self._queues[tag] = GroupCommit(partial(self._commit, tag), partial(self._late, tag))
        request = _Request(count, loop.create_future(), loop.time() + self._cluster.settings.wait)
        self._queues[tag].add(request)
        return request.reply

    async def close(self) -> None:
        await on_each(self._queues.values(), GroupCommit.close)
        await self._troubles.close()

    def _late(self, tag: str, error: UnavailableError | None) -> str:
        cause = error or f"the home store did not answer within {self._cluster.settings.wait:g} s"
        text = f"no ID for tag {tag!r}: {cause}"
        return self._troubles.note(tag, text) if self._is_served(tag) else text

    async def _commit(self, tag: str, group: list[_Request]) -> None:
        try:
            ids = await self._reserve(tag, [each.count for each in group])
        except UnavailableError:
            self._watch.hurry()
            raise
        for request in group:
            count = request.count
            if len(ids) < count:
                fail([request], ExhaustedError(f"tag {tag!r} has reached its ceiling"))
            elif not request.reply.done():
                request.reply.set_result(ids[:count])
                ids = ids[count:]
                self.issued[tag] = self.issued.get(tag, 0) + count

    async def _reserve(self, tag: str, counts: Collection[int]) -> range:
        cluster = self._cluster
        rows = cluster.servable(tag)
        home = cluster.roster.need_home()
        if home.error:
            raise UnavailableError(str(home.error))
        if home not in rows:
            raise RowChangedError(f"the home store {home.address} does not serve this tag now")
        generation, width_for = rows[home].generation, partial(_width, counts=counts)
        ids = await reserve_from(home, cluster.witnesses, tag, generation, width_for, ordered=True)
        if asyncio.get_running_loop().time() > home.handshake_at + HOME_TRUST_SECONDS:
            await cluster.handshake(home)
        if cluster.roster.home is not home:
            raise UnavailableError("the home store has moved")
        return ids


def _width(row: Row, counts: Collection[int]) -> int:
    """For the callers that fit below the ceiling, so that no last ID is wasted on another."""
    room, total = len(row.stripe.ids(row.max_id, row.ceiling)), 0
    for count in counts:
        if total + count <= room:
            total += count
    return total * row.delta
