"""Reading a series: its next number, its entries, and a summary. No read uses a number."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any

from segment_service.core.series.inputs import checked_text, key_spellings, parse_day
from segment_service.core.series.periods import day_of
from segment_service.core.series.reading import Query
from segment_service.errors import BadInputError, UnavailableError
from segment_service.stores.series import PAGE, Counter, CounterId, Entry, EntryId, Tally

from .counters import last_count, number_in
from .head import CheckedHead
from .keeper import Keeper
from .ledger import described, id_of, is_written_as, need_ledger, number_of

DEFAULT_LIMIT = 100

Rows = list[dict[str, Any]]


class Reader:
    def __init__(self, keeper: Keeper, wait: float) -> None:
        """A read waits so many seconds for a store that the witnesses are filling."""
        self._keeper, self._name, self._wait = keeper, keeper.name, wait

    async def next(self, scope: str, date: str) -> str:
        """What a draw would give now."""
        keeper = self._keeper
        known = await keeper.load()
        rules, today = known.rules, known.rules.today(known.now_ms())
        day = parse_day(date) if date else today
        if error := known.why_not_on(day, today):
            raise error
        counter = CounterId(rules.periods.of(day), rules.checked_scope(scope))
        async with keeper.lock:
            if copies := keeper.copies():
                await copies.raise_master([counter])
            known = (await keeper.read(counters=[counter])).known
        known.require_open()
        if (n := known.measured.next_count(counter)) > known.rules.highest(counter.scope):
            raise known.exhausted(counter.scope, day, 0)
        return known.rules.template.render(counter.scope, day, n)

    async def page(
        self, query: Query, limit: int = DEFAULT_LIMIT, after: str = "", after_scope: str = ""
    ) -> tuple[Rows, bool]:
        """The entries after the number `after`, and whether more follow. A halt allows it."""
        _check_limit(limit)
        known = need_ledger(await self._head(wait=not (query.number or query.key)))
        last = id_of(known.rules, after, after_scope or query.scope) if after else None
        entries: list[Entry] = []
        async with aclosing(self._matches(known, query, last, min(limit + 1, PAGE))) as found:
            async for some in found:
                if len(entries := entries + some) > limit:
                    break
        skips = await self._skipped_before(known, entries[:limit])
        rows = [
            described(known.rules, each) | {"skipped": skips[each.id]} for each in entries[:limit]
        ]
        return rows, len(entries) > limit

    async def pages(self, query: Query) -> AsyncIterator[Rows]:
        """Every match. A halt refuses it, since the whole would lack entries and not show it."""
        (known := need_ledger(await self._head())).require_open()
        async for some in self._matches(known, query, None, PAGE):
            yield [described(known.rules, each) for each in some]

    async def summary(
        self, query: Query, limit: int = DEFAULT_LIMIT, after: str = ""
    ) -> tuple[Rows, bool]:
        """A row for each counter that follows `after`, which is `PERIOD/SCOPE`."""
        _check_limit(limit)
        (known := await self._head()).require_open()
        rules, last = known.rules, _counter_in(after) if after else None
        scope = rules.checked_scope(query.scope) if query.scope else None
        if rules.ledger:
            tallies = await known.store.tally(self._name, scope, query.days, last, limit + 1)
            return await self._tally_rows(known, tallies[:limit]), len(tallies) > limit
        periods = query.periods(rules)
        counters = await known.store.counter_page(self._name, scope, periods, last, limit + 1)
        return [_counter_row(known, each) for each in counters[:limit]], len(counters) > limit

    async def _head(self, *, wait: bool = True) -> CheckedHead:
        """With the witnesses out of reach, a store that is not known to lack anything is read."""
        keeper = self._keeper
        try:
            async with keeper.lock:
                known = (await keeper.read(operator=True)).known
        except UnavailableError:
            known = await keeper.load()
        if wait and not (known.state.filled or await keeper.fill(self._wait)):
            raise UnavailableError(f"the witnesses are still giving {keeper} back what it lost")
        return known

    # Entries

    async def entries(
        self,
        known: CheckedHead,
        scope: str | None,
        query: Query,
        after: EntryId | None = None,
        size: int = PAGE,
    ) -> AsyncIterator[list[Entry]]:
        """Of one scope or of all, in the order of their ids. The store gives `size` at a time."""
        if query.is_dated and not query.void:
            async for some in self._around(known, scope, query.days, after, size):
                yield _matching(query, some)
            return
        only_void = bool(query.void)
        while some := await known.store.entries(
            self._name, scope, after, size, only_void=only_void
        ):
            yield _matching(query, some)
            after = some[-1].id

    async def _matches(
        self, known: CheckedHead, query: Query, after: EntryId | None, size: int
    ) -> AsyncGenerator[list[Entry], None]:
        rules = known.rules
        if query.number or query.key:
            found = _matching(query, await self._look_up(known, query))
            yield [each for each in found if after is None or each.id > after]
            return
        scope = None if rules.needs_scope and not query.scope else rules.checked_scope(query.scope)
        async for some in self.entries(known, scope, query, after, size):
            yield some

    async def _look_up(self, known: CheckedHead, query: Query) -> list[Entry]:
        rules = known.rules
        ids = [id_of(rules, query.number, query.scope)] if query.number else []
        scope = ids[0].scope if ids else rules.checked_scope(query.scope)
        spellings = key_spellings(query.key, rules.quoted_keys)
        keys = [(scope, key) for key in spellings]
        try:
            async with self._keeper.lock:
                _, view, waiting = await self._keeper.read(operator=True, ids=ids, keys=keys)
        except UnavailableError:
            if not known.state.filled:
                raise
            view, waiting = await known.store.read(self._name, ids=ids, keys=keys), []
        if waiting:
            raise UnavailableError("only a witness that is down can say who has this number")
        return sorted(
            each
            for each in view.entries
            if each.scope == scope
            and (not query.key or each.key in spellings)
            and (not query.number or is_written_as(rules, each, query.number))
        )

    async def _around(
        self, known: CheckedHead, scope: str | None, days: range, after: EntryId | None, size: int
    ) -> AsyncIterator[list[Entry]]:
        """Each counter's entries, from its first of these days to its last."""
        done = CounterId(after.period - 1, after.scope) if after else None
        while tallies := await known.store.tally(self._name, scope, days, done, size):
            for tally in tallies:
                last = max(tally.id(tally.first - 1), after or tally.id(-1))
                while last < tally.id(tally.last):
                    most = min(size, tally.last - last.n)
                    found = await known.store.entries(self._name, tally.scope, last, most)
                    yield [each for each in found if each.id <= tally.id(tally.last)]
                    last = found[-1].id if found else tally.id(tally.last)
            if len(tallies) < size:
                return
            done = CounterId(tallies[-1].period, tallies[-1].scope)

    async def _skipped_before(
        self, known: CheckedHead, entries: Sequence[Entry]
    ) -> dict[EntryId, int]:
        """For each entry, how many numbers just before it have none."""
        present = {each.id for each in entries}
        before = {id: id._replace(n=id.n - 1) for id in present if id.n > known.rules.start}
        if unseen := set(before.values()) - present:
            present |= {e.id for e in (await known.store.read(self._name, ids=unseen)).entries}
        skips = dict.fromkeys(present, 0)
        for id in sorted(id for id in before if before[id] not in present):
            previous, _ = await known.store.span(self._name, id, id.n)
            skips[id] = id.n - (known.rules.start if previous is None else previous + 1)
        return skips

    async def _tally_rows(self, known: CheckedHead, tallies: Sequence[Tally]) -> Rows:
        ids = [tally.id(n) for tally in tallies for n in (tally.first, tally.last)]
        ends = {each.id: each for each in (await known.store.read(self._name, ids=ids)).entries}
        if not all(id in ends for id in ids):
            raise UnavailableError(f"{self._keeper} changed while it was read")
        skips = await self._skipped_before(known, [ends[id] for id in ids[::2]])
        rows = []
        for tally in tallies:
            first, last = ends[tally.id(tally.first)], ends[tally.id(tally.last)]
            numbers = with_entry = tally.last - tally.first + 1
            if tally.entries < numbers:  # the others are of other days, or were skipped
                _, with_entry = await known.store.span(self._name, first.id, last.n)
            rows.append(
                _row(
                    first.counter,
                    (number_of(known.rules, first), number_of(known.rules, last)),
                    tally.entries - tally.voids,
                    tally.voids,
                    skips[first.id] + numbers - with_entry,
                )
            )
        return rows


def _matching(query: Query, entries: Sequence[Entry]) -> list[Entry]:
    days = query.days
    return [each for each in entries if each.day in days and query.void in (None, bool(each.void))]


def _check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE:
        raise BadInputError(f"limit must be from 1 to {PAGE}, not {limit}")


def _counter_in(after: str) -> CounterId:
    period, slash, scope = after.partition("/")
    digits = period.replace("-", "") or "0"
    if not (slash and digits.isascii() and digits.isdigit() and len(digits) <= 8):
        raise BadInputError(f"after must be a row's PERIOD/SCOPE, not {after[:80]!r}")
    return CounterId(int(digits), scope and checked_text("scope", scope))


def _counter_row(known: CheckedHead, counter: Counter) -> dict[str, Any]:
    rules, id = known.rules, CounterId(counter.period, counter.scope)
    first, last = (number_in(rules, counter, n) for n in (rules.start, last_count(known, counter)))
    return _row(id, (first, last), counter.used, 0, known.state.skipped(counter.period))


def _row(
    counter: CounterId, ends: tuple[str | None, str | None], issued: int, void: int, skipped: int
) -> dict[str, Any]:
    return {
        "scope": counter.scope,
        "period": str(day_of(counter.period)) if counter.period else None,
        "first": ends[0],
        "last": ends[1],
        "issued": issued,
        "void": void,
        "skipped": skipped,
    }
