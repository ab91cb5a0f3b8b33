"""Drawing numbers. Requests that arrive during one transaction share the next (group commit).

A group is drawn whole or refused whole. After a refusal the node reads the counters and the keys,
answers the requests that were in the way, and draws the others again.
"""

import asyncio
import math
from datetime import date

from segment_service.core.series.periods import day_of
from segment_service.errors import (
    ConflictError,
    ExhaustedError,
    StoreSetupError,
    UnavailableError,
)
from segment_service.safety.guard import HaltedError
from segment_service.stores.series import CounterId, Draw, Drawn, Entry, View
from segment_service.system.group_commit import GroupCommit, fail
from segment_service.system.races import Races

from .group import Request, numbers, plan, set_dates
from .head import CheckedHead
from .keeper import Keeper
from .usage import Usage

_GROUP_NUMBERS = 1000  # a group ends once it has this many


class Draws:
    def __init__(self, keeper: Keeper, usage: Usage, wait: float) -> None:
        self._keeper = keeper
        self._rules = keeper.rules
        self._usage = usage
        self._wait = wait
        self._queue = GroupCommit(self._commit, self._late)

    def request(
        self, scope: str, day: date | None, count: int, key: str
    ) -> asyncio.Future[list[str]]:
        if not self._queue.busy:  # both are too slow to ask for with every request
            self._loop, self._may_at = asyncio.get_running_loop(), self._keeper.may_change_at()
        loop, may_at = self._loop, self._may_at
        now = loop.time()
        # A process that has just started waits until the others know of it, and that is no fault.
        deadline = (may_at if now < may_at < math.inf else now) + self._wait
        self._queue.add(request := Request(scope, day, count, key, deadline, loop.create_future()))
        return request.reply

    async def close(self) -> None:
        await self._queue.close()

    def _late(self, error: UnavailableError | None) -> str:
        cause = error or f"the home store did not answer within {self._wait:g} s"
        return f"no number from {self._keeper}: {cause}"

    async def _commit(self, waiting: list[Request]) -> None:
        group, self._may_at = _first_group(waiting), self._keeper.may_change_at()
        await self._keeper.wait_until_known()  # outside the lock, which the guard needs meanwhile
        try:
            async with self._keeper.lock:
                await self._draw(group)
        except (HaltedError, StoreSetupError) as error:
            fail(group, error)

    async def _draw(self, group: list[Request]) -> None:
        keeper = self._keeper
        known, refused = await keeper.current(), False
        races = Races(str(keeper))
        while True:
            races.count_try()
            known.require_open()
            now_ms = known.now_ms()
            errors = set_dates(group := _open(group), known, now_ms)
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
                fail([request], error)
            if not (group := _open(group)):
                return
            if drawn := await keeper.draw(known, draw := plan(group, known, now_ms)):
                self._answer(group, known, draw, drawn)
                return
            refused = True

    def _answer(self, group: list[Request], known: CheckedHead, draw: Draw, drawn: Drawn) -> None:
        self._usage.note(known, zip(draw.lines, drawn.used, strict=True))
        for request, texts in zip(group, numbers(group, known, draw, drawn), strict=True):
            self._usage.issued += request.count
            _give(request, texts)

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
                _give(request, texts)
                continue
            fail([request], ConflictError(cause, hint="Give each document its own key"))

    def _refuse_overflow(self, group: list[Request], known: CheckedHead, view: View) -> None:
        used: dict[tuple[int, str], int] = dict(view.used.items())
        for request in _open(group):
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
            fail([request], error)


def _first_group(waiting: list[Request]) -> list[Request]:
    group, keys, size = [], set(), 0
    for request in waiting:
        if request.key:
            if (request.scope, request.key) in keys:  # the next group will find its entry
                continue
            keys.add((request.scope, request.key))
        group.append(request)
        if (size := size + request.count) >= _GROUP_NUMBERS:
            break
    return group


def _open(group: list[Request]) -> list[Request]:
    """Leave out the answered requests, and those whose callers have gone."""
    return [request for request in group if not request.reply.done()]


def _give(request: Request, texts: list[str]) -> None:
    if not request.reply.done():
        request.reply.set_result(texts)
