"""Drives one dual buffer for each tag in use: loads, retries, and the queue of waiting callers."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from segment_service.core.backoff import backoff
from segment_service.core.buffer import Buffer
from segment_service.core.pace import Pace
from segment_service.errors import (
    ExhaustedError,
    SegmentServiceError,
    UnavailableError,
    UnknownTagError,
)
from segment_service.segments.masters import Masters
from segment_service.segments.reserving import Reserver
from segment_service.segments.watch import Watch
from segment_service.stores.base import Row

log = logging.getLogger(__name__)

_RETRY_CAP = 5.0
_RETRY_CAP_WITH_WAITERS = 0.2


@dataclass(slots=True, eq=False)
class _Waiter:
    count: int
    exact: bool  # else any number up to `count` will do
    served: asyncio.Future[list[range]]


@dataclass(slots=True, eq=False)
class Lane:
    """One tag's buffer and its loading. The counts are for metrics."""

    tag: str
    buffer: Buffer
    pace: Pace
    waiters: dict[_Waiter, None] = field(default_factory=dict)  # in order of arrival
    loading: asyncio.Task[None] | asyncio.TimerHandle | None = None  # a load, or the next try
    size: int = 0  # IDs that the pace asks of the coming load; kept over its retries
    appetite: int = 0  # IDs that leases asked for and did not get
    failures: int = 0  # in a row
    error: SegmentServiceError | None = None
    waits: int = 0
    failed_loads: int = 0


class Allocator:
    def __init__(self, masters: Masters, watch: Watch, random: Random) -> None:
        self.lanes: dict[str, Lane] = {}
        self.on_load: Callable[[float], None] = lambda seconds: None
        self._masters = masters
        self._settings = masters.settings
        self._watch = watch
        self._random = random
        self._reserver = Reserver(masters, watch)
        self._loaded_at = float("-inf")
        masters.on_change = self._follow_row
        watch.on_recovery = self._retry_all

    @property
    def ready(self) -> bool:
        return any(each.up and each.scanned for each in self._masters.roster.members) or any(
            lane.buffer.held for lane in self.lanes.values()
        )

    def one(self, tag: str) -> int | None:
        """The next ID if one is at hand. Otherwise None, and `take` waits or says why not."""
        lane = self.lanes.get(tag)
        if lane is None:
            return None
        issued = lane.buffer.one()
        if lane.loading is None and lane.buffer.wants_load:
            self._start_load(lane)
        return issued

    async def take(self, tag: str, count: int) -> list[range]:
        """Exactly `count` IDs."""
        return await self._get(tag, count, exact=True)

    async def lease(self, tag: str, most: int) -> range:
        """From 1 to `most` IDs in one range."""
        return (await self._get(tag, most, exact=False))[0]

    async def admit(self, tag: str) -> None:
        """Raise unless the tag exists and is enabled."""
        if isinstance(self._masters.refusal(tag), UnknownTagError):
            await self._watch.look_again()
        if refusal := self._masters.refusal(tag):
            raise refusal

    async def close(self) -> None:
        lanes, self.lanes = self.lanes, {}
        for lane in lanes.values():
            self._shut(lane, UnavailableError("the service is stopping"))
        await self._reserver.close()

    async def _get(self, tag: str, count: int, exact: bool) -> list[range]:
        if tag not in self.lanes:
            await self.admit(tag)
        if (lane := self.lanes.get(tag)) is None:
            lane = Lane(tag, Buffer(self._settings.threshold), Pace(self._settings.runway))
            self.lanes[tag] = lane
        # A caller may pass a waiting batch: what the buffer holds is of no use to that batch.
        if ids := self._draw(lane, count, exact):
            self._keep_loaded(lane)
            return ids
        waiter = _Waiter(count, exact, asyncio.get_running_loop().create_future())
        lane.waits += 1
        lane.waiters[waiter] = None
        if len(lane.waiters) == 1:
            self._retry(lane, min(_RETRY_CAP_WITH_WAITERS, self._settings.wait / 4))
        self._keep_loaded(lane)
        try:
            return await self._wait(lane, waiter)
        finally:
            lane.waiters.pop(waiter, None)

    async def _wait(self, lane: Lane, waiter: _Waiter) -> list[range]:
        now, wait = asyncio.get_running_loop().time, self._settings.wait
        deadline = now() + wait
        while not waiter.served.done():
            if now() >= deadline:
                # A load that only queues behind other tags' loads is no sign of trouble.
                deadline = self._loaded_at + wait
                if lane.failures or now() >= deadline:
                    cause = lane.error or f"no store answered within {wait:g} s"
                    raise UnavailableError(f"no IDs are at hand for tag {lane.tag!r}: {cause}")
            await asyncio.wait([waiter.served], timeout=deadline - now())
        return waiter.served.result()

    def _draw(self, lane: Lane, count: int, exact: bool) -> list[range] | None:
        if exact:
            return lane.buffer.take(count)
        if not (ids := lane.buffer.lease(count)):
            return None
        if len(ids) < count and not lane.buffer.held:
            lane.appetite = max(lane.appetite, count - len(ids))
        return [ids]

    def _keep_loaded(self, lane: Lane) -> None:
        if lane.loading is None and (lane.waiters or lane.buffer.wants_load):
            self._start_load(lane)

    def _start_load(self, lane: Lane) -> None:
        lane.loading = asyncio.create_task(self._load(lane))

    def _width(self, lane: Lane, row: Row) -> int:
        most = self._settings.max_step // row.delta
        if not lane.size and self._settings.runway:
            now = asyncio.get_running_loop().time()
            lane.size = lane.pace.next_size(now, lane.buffer.issued, row.step // row.delta, most)
        needed = sum(each.count if each.exact else 1 for each in lane.waiters)
        wanted = lane.appetite + sum(each.count for each in lane.waiters)
        return max(row.step, max(1, lane.size, needed, min(wanted, most)) * row.delta)

    async def _load(self, lane: Lane) -> None:
        loop = asyncio.get_running_loop()
        began = loop.time()
        try:
            floor = max(lane.buffer.floor, self._floor(lane.tag))
            segment = await self._reserver.reserve(
                lane.tag, lambda row: self._width(lane, row), floor
            )
        except SegmentServiceError as error:
            self._failed(lane, error)
        except Exception as error:
            log.exception("a load for tag %r broke", lane.tag)
            self._failed(lane, UnavailableError(f"an internal error: {error!r}"))
        except asyncio.CancelledError:
            if self.lanes.get(lane.tag) is lane:
                self._failed(lane, UnavailableError("the load was cancelled"))
            raise
        else:
            self._loaded_at = loop.time()
            self.on_load(self._loaded_at - began)
            lane.loading = lane.error = None
            lane.size = lane.appetite = lane.failures = 0
            lane.buffer.drop_below(self._floor(lane.tag))
            lane.buffer.add(segment)
            self._serve_waiters(lane)
            self._keep_loaded(lane)

    def _serve_waiters(self, lane: Lane) -> None:
        for waiter in list(lane.waiters):
            if not (ids := self._draw(lane, waiter.count, waiter.exact)):
                return
            waiter.served.set_result(ids)
            del lane.waiters[waiter]

    def _failed(self, lane: Lane, error: SegmentServiceError) -> None:
        lane.error = error
        lane.failures += 1
        if isinstance(error, ExhaustedError):
            self._turn_away(lane, error)
        else:
            lane.failed_loads += 1
            if lane.waiters or lane.failures == 1:
                self._watch.hurry()
        cap = _RETRY_CAP_WITH_WAITERS if lane.waiters else _RETRY_CAP
        delay = backoff(lane.failures, cap, self._random)
        lane.loading = asyncio.get_running_loop().call_later(delay, self._start_load, lane)

    def _turn_away(self, lane: Lane, error: SegmentServiceError) -> None:
        """Fail the waiters, but for those that the last IDs are enough for."""
        waiters, lane.waiters = lane.waiters, {}
        for waiter in waiters:
            if ids := self._draw(lane, waiter.count, waiter.exact):
                waiter.served.set_result(ids)
            else:
                waiter.served.set_exception(type(error)(str(error)))
                waiter.served.exception()  # the caller may be cancelled before it looks

    def _retry(self, lane: Lane, within: float = 0) -> None:
        """Bring the next try forward, if the lane is backing off."""
        if lane.failures and lane.loading and not isinstance(lane.loading, asyncio.Task):
            loop = asyncio.get_running_loop()
            if isinstance(lane.error, ExhaustedError):
                within = 0  # answered from memory
            if not within or lane.loading.when() > loop.time() + within:
                lane.loading.cancel()
                self._start_load(lane)

    def _retry_all(self) -> None:
        for lane in self.lanes.values():
            self._retry(lane)

    def _floor(self, tag: str) -> int:
        return max((row.min_id for row in self._masters.rows(tag).values()), default=0)

    def _follow_row(self, tag: str) -> None:
        if (lane := self.lanes.get(tag)) is None:
            return
        if refusal := self._masters.refusal(tag):
            self._shut(self.lanes.pop(tag), refusal)
            return
        lane.buffer.drop_below(self._floor(tag))
        self._retry(lane)
        self._keep_loaded(lane)

    def _shut(self, lane: Lane, error: SegmentServiceError) -> None:
        if lane.loading:
            lane.loading.cancel()
        lane.buffer = Buffer(self._settings.threshold)
        self._turn_away(lane, error)
