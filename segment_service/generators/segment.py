"""Drives one dual buffer for each tag in use: loads, retries, and the queue of waiting callers."""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import chain, cycle
from typing import Literal

from segment_service.cluster.reserving import Reserver
from segment_service.cluster.stripes import need_no_stripes
from segment_service.core.backoff import backoff
from segment_service.core.buffer import Buffer
from segment_service.core.kinds import SEGMENT
from segment_service.core.sizing import SegmentSizer
from segment_service.errors import (
    ExhaustedError,
    SegmentServiceError,
    UnavailableError,
)
from segment_service.safety.rules import fixed_gap, widest_segment
from segment_service.stores.base import Row
from segment_service.system.tasks import Background

from .contract import Context, Generator, Options

log = logging.getLogger(__name__)

LOAD_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)
_RETRY_CAP = 5.0
_RETRY_CAP_WITH_WAITERS = 0.2
# Beginning many more would keep the loop from the store's answers until the callers time out.
_MOST_LOADS = 1000
_LANES = 20


# Exactly the count; exactly the count in one range; or one range of at most the count.
_Shape = Literal["exact", "consecutive", "lease"]


@dataclass(slots=True, eq=False)
class _Waiter:
    count: int
    shape: _Shape
    served: asyncio.Future[list[range]]
    timer: asyncio.TimerHandle = field(init=False)


@dataclass(slots=True, eq=False)
class TagBuffer:
    """One tag's buffer and its loading. The counts are for metrics."""

    tag: str
    ids: Buffer
    sizer: SegmentSizer
    waiters: dict[_Waiter, None] = field(default_factory=dict)  # in order of arrival
    loading: asyncio.Task[None] | asyncio.TimerHandle | None = None  # a load, or the next try
    size: int = 0  # what the sizer chose for the coming load; kept over its retries
    unmet_demand: int = 0  # IDs that leases asked for and did not get
    load_began: float = 0.0
    failures: int = 0  # in a row
    error: SegmentServiceError | None = None
    waits: int = 0
    failed_loads: int = 0


class Allocator(Generator):
    kind = SEGMENT

    def __init__(self, context: Context) -> None:
        cluster, watch = context.cluster, context.watch
        self.buffers: dict[str, TagBuffer] = {}
        self.loads = [0] * (len(LOAD_BOUNDS) + 1)  # by their seconds; the last is for the slower
        self.load_seconds = 0.0
        self._cluster = cluster
        self._settings = cluster.settings
        self._watch = watch
        self._random = context.random
        self._reserver = Reserver(cluster, watch)
        self._tasks = Background()
        # One semaphore takes quadratic time to wake the loads that a shared statement lets in.
        self._turns = cycle([asyncio.Semaphore(_MOST_LOADS // _LANES) for _ in range(_LANES)])
        self._loaded_at = float("-inf")
        cluster.listeners.append(self)

    @property
    def ready(self) -> bool:
        return self.problem() is None

    def problem(self) -> str | None:
        if any(buffer.ids.held for buffer in self.buffers.values()):
            return None
        problem = self._cluster.why_no_ranges(self._cluster.roster.members)
        # A subclass is about one tag. Loads go on by themselves, so this ends with no caller.
        if not problem and any(type(b.error) is UnavailableError for b in self.buffers.values()):
            problem = "the stores answer, but take no reservation"
        return problem and f"{problem}, and no IDs are buffered"

    def scope(self, tag: str) -> str:
        return tag

    def try_one(self, tag: str) -> int | None:
        buffer = self.buffers.get(tag)
        if buffer is None:
            return None
        issued = buffer.ids.one()
        if buffer.loading is None and buffer.ids.wants_load:
            self._start_load(buffer)
        return issued

    def try_range(self, tag: str, most: int) -> range:
        """As `try_one`, for up to `most` IDs. After an empty range, use `take`."""
        buffer = self.buffers.get(tag)
        if buffer is None:
            return range(0)
        ids = buffer.ids.lease(most)
        if buffer.loading is None and buffer.ids.wants_load:
            self._start_load(buffer)
        return ids

    async def take(self, tag: str, count: int, options: Options | None = None) -> Sequence[int]:
        if options and options.get("consecutive"):
            await self._watch.admit(tag)
            need_no_stripes(tag, self._cluster.rows(tag).values())
            [ids] = await self._get(tag, count, "consecutive")
            need_no_stripes(tag, self._cluster.rows(tag).values(), ids)
            return ids
        parts = await self._get(tag, count, "exact")
        return parts[0] if len(parts) == 1 else list(chain.from_iterable(parts))

    async def lease(self, tag: str, most: int) -> range:
        return (await self._get(tag, most, "lease"))[0]

    async def close(self) -> None:
        buffers, self.buffers = self.buffers, {}
        for buffer in buffers.values():
            self._shut(buffer, UnavailableError("the service is stopping"))
        await self._tasks.close()
        await self._reserver.close()

    async def _get(self, tag: str, count: int, shape: _Shape) -> list[range]:
        if tag not in self.buffers:
            await self._watch.admit(tag)
        if (buffer := self.buffers.get(tag)) is None:
            buffer = TagBuffer(
                tag, Buffer(self._settings.threshold), SegmentSizer(self._settings.runway)
            )
            self.buffers[tag] = buffer
        # Small requests may overtake a queued batch, which needs more IDs than are buffered.
        if ids := self._draw(buffer, count, shape):
            self._keep_loaded(buffer)
            return ids
        waiter = _Waiter(count, shape, asyncio.get_running_loop().create_future())
        buffer.waits += 1
        buffer.waiters[waiter] = None
        if len(buffer.waiters) == 1:
            self._retry(buffer, min(_RETRY_CAP_WITH_WAITERS, self._settings.wait / 4))
        self._keep_loaded(buffer)
        waiter.timer = asyncio.get_running_loop().call_later(
            self._settings.wait, self._time_out, buffer, waiter
        )
        try:
            return await waiter.served
        finally:
            waiter.timer.cancel()
            buffer.waiters.pop(waiter, None)

    def _time_out(self, buffer: TagBuffer, waiter: _Waiter) -> None:
        loop, wait = asyncio.get_running_loop(), self._settings.wait
        # A load that only queues behind other tags' loads, or began late, is no sign of trouble.
        deadline = max(self._loaded_at, buffer.load_began) + wait
        if not buffer.failures and loop.time() < deadline:
            waiter.timer = loop.call_at(deadline, self._time_out, buffer, waiter)
        elif not waiter.served.done():
            cause = buffer.error or f"no store answered within {wait:g} s"
            error = UnavailableError(f"no IDs are at hand for tag {buffer.tag!r}: {cause}")
            waiter.served.set_exception(error)
            waiter.served.exception()  # the caller may be cancelled before it looks

    def _draw(self, buffer: TagBuffer, count: int, shape: _Shape) -> list[range] | None:
        if shape == "exact":
            return buffer.ids.take(count)
        if shape == "consecutive":
            while buffer.ids.left < count <= buffer.ids.held - buffer.ids.left:
                buffer.ids.lease(buffer.ids.left)  # the rest of this segment becomes a gap
            return [buffer.ids.lease(count)] if buffer.ids.left >= count else None
        if not (ids := buffer.ids.lease(count)):
            return None
        if len(ids) < count and not buffer.ids.held:
            buffer.unmet_demand = max(buffer.unmet_demand, count - len(ids))
        return [ids]

    def _keep_loaded(self, buffer: TagBuffer) -> None:
        if buffer.loading is None and (buffer.waiters or buffer.ids.wants_load):
            self._start_load(buffer)

    def _start_load(self, buffer: TagBuffer) -> None:
        buffer.loading = self._tasks.spawn(self._load(buffer))

    def _width(self, buffer: TagBuffer, row: Row) -> int:
        step, most = row.step, row.max_step or self._settings.max_step
        if not row.witnessed and fixed_gap(row, self._settings) is None:
            # Near a ceiling the rewind gap is small, and it must still cover many segments.
            widest = widest_segment(row.max_id, row.ceiling)
            step, most = min(step, widest), min(most, widest)
        most //= row.delta
        if not buffer.size and self._settings.runway:
            now = asyncio.get_running_loop().time()
            buffer.size = buffer.sizer.next_size(now, buffer.ids.issued, step // row.delta, most)
        needed = sum(1 if each.shape == "lease" else each.count for each in buffer.waiters)
        wanted = buffer.unmet_demand + sum(each.count for each in buffer.waiters)
        return max(step, max(1, buffer.size, needed, min(wanted, most)) * row.delta)

    async def _load(self, buffer: TagBuffer) -> None:
        loop = asyncio.get_running_loop()
        began = buffer.load_began = loop.time()
        try:
            floor = max(buffer.ids.floor, self._floor(buffer.tag))
            async with next(self._turns):
                segment = await self._reserver.reserve(
                    buffer.tag, lambda row: self._width(buffer, row), floor
                )
        except SegmentServiceError as error:
            self._failed(buffer, error)
        except Exception as error:
            log.exception("a load for tag %r broke", buffer.tag)
            self._failed(buffer, UnavailableError(f"an internal error: {error!r}"))
        except asyncio.CancelledError:
            if self.buffers.get(buffer.tag) is buffer:
                self._failed(buffer, UnavailableError("the load was cancelled"))
            raise
        else:
            self._loaded_at = loop.time()
            self.loads[bisect_left(LOAD_BOUNDS, self._loaded_at - began)] += 1
            self.load_seconds += self._loaded_at - began
            buffer.loading = buffer.error = None
            buffer.size = buffer.unmet_demand = buffer.failures = 0
            buffer.ids.drop_below(self._floor(buffer.tag))
            buffer.ids.add(segment)
            self._serve_waiters(buffer)
            self._keep_loaded(buffer)

    def _serve_waiters(self, buffer: TagBuffer) -> None:
        for waiter in list(buffer.waiters):
            if waiter.served.done():  # its caller has just given up
                del buffer.waiters[waiter]
                continue
            if not (ids := self._draw(buffer, waiter.count, waiter.shape)):
                return
            waiter.served.set_result(ids)
            del buffer.waiters[waiter]

    def _failed(self, buffer: TagBuffer, error: SegmentServiceError) -> None:
        buffer.error = error
        buffer.failures += 1
        if isinstance(error, ExhaustedError):
            self._turn_away(buffer, error)
        else:
            buffer.failed_loads += 1
            if buffer.waiters or buffer.failures == 1:
                self._watch.hurry()
        cap = _RETRY_CAP_WITH_WAITERS if buffer.waiters else _RETRY_CAP
        delay = backoff(buffer.failures, cap, self._random)
        buffer.loading = asyncio.get_running_loop().call_later(delay, self._start_load, buffer)

    def _turn_away(self, buffer: TagBuffer, error: SegmentServiceError) -> None:
        """Fail the waiters, but for those that the last IDs are enough for."""
        waiters, buffer.waiters = buffer.waiters, {}
        for waiter in waiters:
            if waiter.served.done():
                continue
            if ids := self._draw(buffer, waiter.count, waiter.shape):
                waiter.served.set_result(ids)
            else:
                waiter.served.set_exception(copy(error))
                waiter.served.exception()  # the caller may be cancelled before it looks

    def _retry(self, buffer: TagBuffer, within: float = 0) -> None:
        """Bring the next try forward, if the buffer is backing off."""
        if buffer.failures and buffer.loading and not isinstance(buffer.loading, asyncio.Task):
            loop = asyncio.get_running_loop()
            if isinstance(buffer.error, ExhaustedError):
                within = 0  # answered from memory
            if not within or buffer.loading.when() > loop.time() + within:
                buffer.loading.cancel()
                self._start_load(buffer)

    def ranges_doubted(self, tag: str) -> None:
        """Forget ranges that were reserved from a store which had already gone back."""
        if buffer := self.buffers.get(tag):
            buffer.ids.take(buffer.ids.held)
            self._keep_loaded(buffer)

    def stores_recovered(self) -> None:
        for buffer in self.buffers.values():
            self._retry(buffer)

    def _floor(self, tag: str) -> int:
        return max((row.min_id for row in self._cluster.rows(tag).values()), default=0)

    def row_changed(self, tag: str) -> None:
        if (buffer := self.buffers.get(tag)) is None:
            return
        if refusal := self._cluster.refusal(tag):
            self._shut(self.buffers.pop(tag), refusal)
            return
        buffer.ids.drop_below(self._floor(tag))
        self._retry(buffer)
        self._keep_loaded(buffer)

    def _shut(self, buffer: TagBuffer, error: SegmentServiceError) -> None:
        if buffer.loading:
            buffer.loading.cancel()
        buffer.ids = Buffer(self._settings.threshold)
        self._turn_away(buffer, error)
