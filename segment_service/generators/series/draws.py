"""Drawing numbers. Requests that arrive during one transaction share the next (group commit).

A group is drawn whole or refused whole. After a refusal the node reads the counters and the keys,
answers the requests that were in the way, and draws the others again.
"""

import asyncio
import math
from collections.abc import Collection
from datetime import date

from segment_service.core.series.inputs import bare_key, key_spellings
from segment_service.core.series.periods import day_of
from segment_service.core.series.rules import Rules
from segment_service.errors import (
    ConflictError,
    StoreSetupError,
    UnavailableError,
    VoidError,
)
from segment_service.safety.guard import HaltedError
from segment_service.stores.series import CounterId, Draw, Drawn, Entry, View
from segment_service.system.group_commit import GroupCommit, fail
from segment_service.system.races import Races
from segment_service.system.troubles import Troubles

from .group import Request, numbers, plan, set_dates
from .head import CheckedHead
from .keeper import Keeper
from .ledger import number_of
from .usage import Usage

_GROUP_NUMBERS = 1000  # a group ends once it has this many


class Draws:
    def __init__(self, keeper: Keeper, usage: Usage, wait: float, probe_seconds: float) -> None:
        self._keeper = keeper
        self._usage = usage
        self._wait = wait
        self._queue = GroupCommit(self._commit, self._late)
        self.troubles = Troubles(lambda _: keeper.probe(), probe_seconds)
        # Both are too slow to ask for with every request, so a busy queue keeps them.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._may_at = 0.0

    def request(
        self, scope: str, day: date | None, count: int, key: str
    ) -> asyncio.Future[list[str]]:
        if not (self._queue.busy and self._loop):
            self._loop, self._may_at = asyncio.get_running_loop(), self._keeper.may_change_at()
        loop, may_at = self._loop, self._may_at
        now = loop.time()
        # A process that has just started waits until the others know of it, and that is no fault.
        deadline = (may_at if now < may_at < math.inf else now) + self._wait
        bare = bare_key(key) if '"' in key else key
        self._queue.add(
            request := Request(scope, day, count, bare, deadline, loop.create_future(), key)
        )
        return request.reply

    async def close(self) -> None:
        await self._queue.close()
        await self.troubles.close()

    def _late(self, error: UnavailableError | None) -> str:
        cause = error or f"the home store did not answer within {self._wait:g} s"
        return self.troubles.note(self._keeper.name, f"no number from {self._keeper}: {cause}")

    async def _commit(self, waiting: list[Request]) -> None:
        group, self._may_at = _first_group(waiting), self._keeper.may_change_at()
        await self._keeper.wait_until_known()
        try:
            async with self._keeper.lock:
                await self._draw(group)
        except (HaltedError, StoreSetupError) as error:
            fail(group, error)

    async def _draw(self, group: list[Request]) -> None:
        keeper = self._keeper
        known, refusals = await keeper.current(), 0
        races = Races(str(keeper))
        while True:
            races.count_try()
            known.require_open()
            now_ms, rules = known.now_ms(), known.rules
            errors = set_dates(group := _open(group), known, now_ms)
            # A key that has its number keeps it, even if its period has been closed since.
            may_replay = rules.quoted_keys or (errors and rules.ledger)
            if refusals or may_replay or not known.state.filled:
                # A ledger's first refusal is most often a key that comes again.
                may_be_behind = refusals > rules.ledger or not known.state.filled
                known = await self._look(group, errors, may_be_behind)
                now_ms = known.now_ms()
                errors = set_dates(group, known, now_ms)
            for request, error in errors.items():
                fail([request], error)
            _refuse_wrong_keys(group, known.rules)
            if not (group := _open(group)):
                return
            if result := await keeper.draw(known, draw := plan(group, known, now_ms)):
                self._answer(group, known, draw, *result)
                if not result[1]:
                    return
            refusals += 1

    async def _look(
        self, group: list[Request], errors: Collection[Request], may_be_behind: bool
    ) -> CheckedHead:
        """Answer the requests that would stand in a draw's way."""
        keeper, counters = self._keeper, list({CounterId(*each.counter): 0 for each in group})
        if may_be_behind and (copies := keeper.copies()):
            await copies.raise_master(counters)
        quoted = bool(keeper.rules and keeper.rules.quoted_keys)
        keys = [(each.scope, key) for each in group for key in key_spellings(each.sent_key, quoted)]
        known, view, waiting = await keeper.read(counters=counters, keys=keys)
        known.require_open()
        undecided = {(each.scope, each.key) for each in waiting}
        text = "only a witness that is down can say which number this key has"
        fail(
            (each for each in group if (each.scope, each.key) in undecided), UnavailableError(text)
        )
        self._replay(group, known.rules, view.entries)
        self._refuse_overflow([each for each in group if each not in errors], known, view)
        return known

    def _answer(
        self,
        group: list[Request],
        known: CheckedHead,
        draw: Draw,
        drawn: Drawn,
        refused: Collection[CounterId],
    ) -> None:
        self._usage.note(known, zip(draw.lines, drawn.used, strict=True))
        for request, texts in zip(group, numbers(group, known, draw, drawn), strict=True):
            if request.counter not in refused:
                self._usage.issued += request.count
                _give(request, texts)

    def _replay(self, group: list[Request], rules: Rules, entries: list[Entry]) -> None:
        by_key: dict[tuple[str, str | None], list[Entry]] = {}
        for entry in sorted(entries, key=lambda each: each.part):
            by_key.setdefault((entry.scope, entry.key), []).append(entry)
        for request in _open(group):
            keys = key_spellings(request.sent_key, rules.quoted_keys)
            stored = (by_key.get((request.scope, key)) for key in keys)
            if not (found := next(filter(None, stored), None)):
                continue
            texts = [number_of(rules, each) for each in found]
            if error := _why_no_replay(request, rules, found, texts):
                fail([request], error)
            else:
                self._usage.replayed += len(texts)
                _give(request, texts)

    def _refuse_overflow(self, group: list[Request], known: CheckedHead, view: View) -> None:
        used: dict[tuple[int, str], int] = dict(view.used.items())
        for request in _open(group):
            counter = request.counter
            left = known.room(*counter) - used.get(counter, 0)
            if request.count <= left:
                used[counter] = used.get(counter, 0) + request.count
            else:
                fail([request], known.exhausted(request.scope, request.day, left))


def _why_no_replay(
    request: Request, rules: Rules, found: list[Entry], texts: list[str]
) -> ConflictError | None:
    first, day, taken = found[0], request.asked_day, f"the key {request.key!r} already has"
    for entry, text in zip(found, texts, strict=True):
        if entry.void:
            return VoidError(f"{taken} {text!r}, which is void", hint="Draw with a new key")
    if len(found) != request.count:
        cause = f"{taken} {len(found)} from {texts[0]!r} on, not {request.count}"
    elif day and first.dated and day != day_of(first.day):
        cause = f"{taken} {texts[0]!r}, dated {day_of(first.day)} and not {day}"
    elif day and rules.render(first.scope, day, first.n, first.digits) != texts[0]:
        cause = f"{taken} {texts[0]!r}, which is not of {day}"
    else:
        return None
    return ConflictError(cause, hint="Give each document its own key")


def _refuse_wrong_keys(group: list[Request], rules: Rules) -> None:
    """A ledger may have been added, or lost in a rewind, since these requests were checked."""
    for request in group:
        if bool(request.key) != rules.ledger:
            fail([request], rules.key_error())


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
