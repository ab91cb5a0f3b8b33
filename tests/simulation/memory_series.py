"""The series contract in memory."""

from typing import NamedTuple

from segment_service.stores.series import Counter, CounterId, Drawn, Head, SeriesStore, Tally, View


class Stored(NamedTuple):
    """One series. No part is ever edited in place."""

    head: Head | None = None
    used: dict = {}  # noqa: RUF012
    entries: dict = {}  # noqa: RUF012


def _replaced(old, removed, entries):
    if any(old.get(each.id) != each for each in removed):
        return None
    kept = {id: entry for id, entry in old.items() if entry not in removed}
    taken = {(e.scope, e.key, e.part) for e in kept.values() if entries and e.key}
    if any(e.id in kept or (e.scope, e.key, e.part) in taken for e in entries):
        return None
    return kept | {e.id: e for e in entries}


class SeriesStatements:
    """The part of a `Database` that serves series."""

    def read_series(self, name, counters, keys, ids):
        head, used, entries = self.series.get(name, Stored())
        found = [e for e in entries.values() if e[:3] in ids or (e.scope, e.key) in keys]
        wanted = {each: used[each] for each in counters if each in used}
        return View(head, self.instance, self._now_ms(), wanted, found)

    def draw(self, condition, draw):
        old, now_ms = self.series.get(condition.series, Stored()), self._now_ms()
        used = {CounterId(*e[:2]): old.used.get(e[:2], 0) + e.added for e in draw.lines}
        if now_ms not in draw.times or not all(
            e.least <= used[e[:2]] <= e.most for e in draw.lines
        ):
            return None
        entries = draw.entries(counts := list(used.values()), now_ms)
        total = self._change(condition, draw.weight, None, used, entries, ())
        return total and Drawn(total, now_ms, counts)

    def edit(self, condition, edit):
        old = self.series.get(condition.series, Stored())
        used = {CounterId(*e[:2]): max(old.used.get(e[:2], 0), e.used) for e in edit.counters}
        return self._change(condition, edit.weight, edit.state, used, edit.entries, edit.removed)

    def swap(self, name, removed, entries, seal):
        old = self.stored_series(name)
        if not self.is_sealed(seal) or (new := _replaced(old.entries, removed, entries)) is None:
            return False
        self._commit(series=self.series | {name: old._replace(entries=new)})
        return True

    def drop(self, condition, before):
        if self.holds(condition):
            old = self.series[condition.series]
            used = {id: n for id, n in old.used.items() if id.period >= before}
            self._commit(series=self.series | {condition.series: old._replace(used=used)})
        return False

    def erase(self, condition):
        if self.holds(condition):
            head = self.series[condition.series].head
            self._commit(series=self.series | {condition.series: Stored(head)})
        return False

    def holds(self, condition):
        total, revision, _ = self.series.get(condition.series, Stored()).head or (0, None, "")
        return (revision, self.instance) == (
            condition.revision,
            condition.instance,
        ) and total >= condition.least_total

    def _change(self, condition, weight, state, used, entries, removed):
        head, old_used, old = self.series.get(condition.series, Stored())
        if not self.holds(condition) or (new := _replaced(old, removed, entries)) is None:
            return None
        total = (head.total if head else 0) + weight
        head = Head(total, self._unused(), state) if state else head._replace(total=total)
        self._commit(series=self.series | {condition.series: Stored(head, old_used | used, new)})
        return total

    def series_names(self):
        return sorted(self.series)

    def stored_series(self, name):
        return self.series.get(name, Stored())


class MemorySeries(SeriesStore):
    def __init__(self, store):
        self._call, self._database = store._call, store.database

    async def read(self, series, *, counters=(), keys=(), ids=()):
        return await self._call(self._database.read_series, series, counters, keys, ids)

    async def draw(self, condition, draw):
        return await self._call(self._database.draw, condition, draw)

    async def edit(self, condition, edit):
        return await self._call(self._database.edit, condition, edit)

    async def swap(self, series, removed, entries, seal):
        return await self._call(self._database.swap, series, removed, entries, seal)

    async def drop(self, condition, before):
        return await self._call(self._database.drop, condition, before)

    async def erase(self, condition):
        return await self._call(self._database.erase, condition)

    async def names(self):
        return await self._call(self._database.series_names)

    async def counters(self, series):
        if used := (await self._stored(series)).used:
            yield sorted(Counter(*id, n) for id, n in used.items())

    async def fullest(self, series, period):
        used = (await self._stored(series)).used
        counters = [Counter(*id, n) for id, n in used.items() if id.period == period]
        return max(counters, key=lambda each: each.used, default=None)

    async def counter_page(self, series, scope, periods, after, limit):
        used = (await self._stored(series)).used
        ids = (id for id in used if id.period in periods and scope in (None, id.scope))
        return [Counter(*id, used[id]) for id in sorted(ids) if id > (after or ())][:limit]

    async def entries(self, series, scope, after, limit, *, only_void=False):
        entries = (await self._stored(series)).entries
        ids = sorted(id for id in entries if scope in (None, id.scope) and id > (after or ()))
        return [entries[id] for id in ids if entries[id].void or not only_void][:limit]

    async def tally(self, series, scope, days, after, limit):
        entries, groups = (await self._stored(series)).entries, {}
        for id in sorted(entries):
            if scope in (None, id.scope) and entries[id].day in days:
                groups.setdefault(id[:2], []).append(entries[id])
        return [
            Tally(*counter, some[0].n, some[-1].n, len(some), sum(bool(e.void) for e in some))
            for counter, some in groups.items()
            if counter > (after or ())[::-1]
        ][:limit]

    async def span(self, series, first, last):
        counts = [id.n for id in (await self._stored(series)).entries if id[:2] == first[:2]]
        previous = max((n for n in counts if n < first.n), default=None)
        return previous, sum(first.n <= n <= last for n in counts)

    def _stored(self, series):
        return self._call(self._database.stored_series, series)
