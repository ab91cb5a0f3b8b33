"""Drawing numbers. Requests that arrive during one transaction share the next (group commit).

A group is drawn whole or refused whole. After a refusal the node reads the counters and the keys,
answers the requests that were in the way, and draws the others again.
"""

import asyncio
from collections.abc import Sequence
from copy import copy
from datetime import date

from segment_service.core.series.periods import day_of
from segment_service.errors import (
    ConflictError,
    ExhaustedError,
    SegmentServiceError,
    StoreSetupError,
    UnavailableError,
)
from segment_service.stores.base import RACES
from segment_service.stores.series.base import CounterId, Draw, Drawn, Entry, View
from segment_service.system.tasks import Background

from .group import Request, numbers, plan, set_dates
from .keeper import Keeper
from .known import HaltedError, Known
from .usage import Usage

_RETRY_SECONDS = 0.1
_GATHERING_TURNS = 5  # of the loop: enough to send a reply, and to read and route a request
_GROUP_NUMBERS = 1000  # a group ends once it has this many


class Draws:
    def __init__(self, keeper: Keeper, usage: Usage, wait: float) -> None:
        self._keeper = keeper
        self._rules = keeper.rules
        self._usage = usage
        self._wait = wait
        self._queue: dict[Request, None] = {}  # until they are answered, the oldest first
        self._draining_in: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._last_error: UnavailableError | None = None
        self._tasks = Background()

    def request(
        self, scope: str, day: date | None, count: int, key: str
    ) -> asyncio.Future[list[str]]:
        if not (loop := self._draining_in):
            loop = self._draining_in = asyncio.get_running_loop()
            self._tasks.spawn(self._drain())
        request = Request(scope, day, count, key, loop.time() + self._wait, loop.create_future())
        self._queue[request] = None
        if not self._timer:
            self._timer = loop.call_at(request.deadline, self._expire)
        return request.reply

    async def close(self) -> None:
        await self._tasks.close()
        self._fail(list(self._queue), UnavailableError("the service is stopping"))
        if self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        loop, self._timer = asyncio.get_running_loop(), None
        for request in list(self._queue):
            if request.deadline > loop.time() + 0.001:
                self._timer = loop.call_at(request.deadline, self._expire)
                return
            cause = self._last_error or f"the home store did not answer within {self._wait:g} s"
            self._fail([request], UnavailableError(f"no number from {self._keeper}: {cause}"))

    async def _drain(self) -> None:
        try:
            while self._queue:
                group: list[Request] = []
                try:
                    async with self._keeper.lock:
                        await self._commit(group := self._next_group())
                    self._last_error = None
                    # Answered callers often ask again at once, in time for the next group.
                    for _ in range(_GATHERING_TURNS * (len(group) > 1)):
                        await asyncio.sleep(0)
                except (HaltedError, StoreSetupError) as error:
                    self._fail(group, error)
                except UnavailableError as error:
                    self._last_error = error
                    await asyncio.sleep(_RETRY_SECONDS)
                except Exception as error:
                    self._fail(group, error)
        finally:
            self._draining_in = None

    def _next_group(self) -> list[Request]:
        group, keys, size = [], set(), 0
        for request in self._queue:
            if request.key:
                if (request.scope, request.key) in keys:  # the next group will find its entry
                    continue
                keys.add((request.scope, request.key))
            group.append(request)
            if (size := size + request.count) >= _GROUP_NUMBERS:
                break
        return group

    async def _commit(self, group: list[Request]) -> None:
        keeper = self._keeper
        known, refused = await keeper.current(), False
        for _ in range(RACES):
            known.require_open()
            now_ms = known.now_ms()
            errors = set_dates(group := self._waiting(group), known, now_ms)
            # A key that has its number keeps it, even if its period has been closed since.
            if refused or (errors and self._rules.ledger):
                known, view = await keeper.read(
                    counters={CounterId(*each.counter) for each in group},
                    keys=[(each.scope, each.key) for each in group if each.key],
                )
                known.require_open()
                self._replay(group, view.entries)
                self._refuse_overflow([each for each in group if each not in errors], known, view)
                now_ms = known.now_ms()
                errors = set_dates(group, known, now_ms)
            for request, error in errors.items():
                self._fail([request], error)
            if not (group := self._waiting(group)):
                return
            if drawn := await keeper.draw(known, draw := plan(group, known, now_ms)):
                self._answer(group, known, draw, drawn)
                return
            refused = True
        raise UnavailableError("the home store keeps refusing the draw")

    def _waiting(self, group: list[Request]) -> list[Request]:
        """Leave out the answered requests, and those whose callers have gone."""
        waiting = [request for request in group if not request.reply.done()]
        if len(waiting) < len(group):
            for request in set(group).difference(waiting):
                self._queue.pop(request, None)
        return waiting

    def _answer(self, group: list[Request], known: Known, draw: Draw, drawn: Drawn) -> None:
        self._usage.note(known, zip(draw.lines, drawn.used, strict=True))
        for request, texts in zip(group, numbers(group, known, draw, drawn), strict=True):
            self._usage.issued += request.count
            self._give(request, texts)

    def _replay(self, group: list[Request], entries: list[Entry]) -> None:
        by_key: dict[tuple[str, str | None], list[Entry]] = {}
        for entry in sorted(entries, key=lambda each: each.part):
            by_key.setdefault((entry.scope, entry.key), []).append(entry)
        for request in group:
            if not (found := by_key.get((request.scope, request.key))):
                continue
            render, day = self._rules.template.render, request.asked_day
            texts = [render(each.scope, day_of(each.day), each.n) for each in found]
            first, taken = found[0], f"the key {request.key!r} already has"
            if len(found) != request.count:
                cause = f"{taken} {len(found)} from {texts[0]!r} on, not {request.count}"
            elif day and first.dated and day != day_of(first.day):
                cause = f"{taken} {texts[0]!r}, dated {day_of(first.day)} and not {day}"
            elif day and render(first.scope, day, first.n) != texts[0]:
                cause = f"{taken} {texts[0]!r}, which is not of {day}"
            else:
                self._usage.replayed += len(texts)
                self._give(request, texts)
                continue
            self._fail([request], ConflictError(cause, hint="Give each document its own key"))

    def _refuse_overflow(self, group: list[Request], known: Known, view: View) -> None:
        used: dict[tuple[int, str], int] = dict(view.used.items())
        for request in self._waiting(group):
            counter = request.counter
            left = known.room(*counter) - used.get(counter, 0)
            if request.count <= left:
                used[counter] = used.get(counter, 0) + request.count
                continue
            scope = f" for the scope {request.scope!r}" * bool(request.scope)
            error = ExhaustedError(
                f"{self._keeper} has {max(left, 0)} numbers left{scope} on {request.day}: a count"
                f" above {self._rules.highest(request.scope)} would outgrow its padding or length",
                hint="Declare a new series with more room",
            )
            self._fail([request], error)

    def _give(self, request: Request, texts: list[str]) -> None:
        self._queue.pop(request, None)
        if not request.reply.done():
            request.reply.set_result(texts)

    def _fail(self, requests: Sequence[Request], error: Exception) -> None:
        for request in requests:
            self._queue.pop(request, None)
            if not request.reply.done():
                ours = isinstance(error, SegmentServiceError)
                request.reply.set_exception(copy(error) if ours else error)
                request.reply.exception()  # the caller may be cancelled before it looks
