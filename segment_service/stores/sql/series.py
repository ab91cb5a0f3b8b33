"""Series in SQL. Each change first updates the head, so the changes of one series take turns."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import cached_property
from operator import add
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.stores.deadline import SECONDS_PER_ROW, T, new_revision
from segment_service.stores.instance import Instance
from segment_service.stores.series import (
    PAGE,
    Condition,
    Counter,
    CounterId,
    Draw,
    Drawn,
    Edit,
    Entry,
    EntryId,
    Head,
    RecordVersion,
    SeriesStore,
    Tally,
    View,
)

from .connections import ConnectedStore
from .schema import segment_series as heads
from .schema import segment_series_counter as counters_table
from .schema import segment_series_entry as entries_table
from .series_statements import beyond, delete_some, rows_with
from .statements import SEALED, ServerFacts, sealed_by

_HEAD, _COUNTER, _ENTRY = heads.c, counters_table.c, entries_table.c
_SCAN_SECONDS = 30  # for a read that may go through a whole ledger
_NAME = sa.bindparam("name", type_=sa.String)


class SqlSeries(SeriesStore):
    def __init__(self, store: ConnectedStore, server: Callable[[], ServerFacts]) -> None:
        self._store = store
        self._server = server

    # Statements are built at first use: MySQL's identity depends on the server that answered.
    @cached_property
    def _read_head(self) -> sa.Executable:
        facts = [fact.label(name) for name, fact in self._server()._asdict().items()]
        server = sa.select(*facts).subquery("server")
        joined = server.outerjoin(heads, _HEAD.series == _NAME)
        return sa.select(*server.c, _HEAD.total, _HEAD.revision, _HEAD.state).select_from(joined)

    @cached_property
    def _raise_total(self) -> sa.Update:
        def number(name: str) -> sa.BindParameter[int]:
            return sa.bindparam(name, type_=sa.BigInteger)

        return (
            sa.update(heads)
            .where(
                _HEAD.series == _NAME,
                _HEAD.revision == number("known"),
                _HEAD.total >= number("least_total"),
                self._server().identity == sa.bindparam("identity"),
                self._server().boot == number("boot"),
            )
            .values(total=_HEAD.total + number("weight"))
        )

    def _upsert(self, table: sa.Table, column: str, merge: Callable[[Any, Any], Any]) -> Any:
        """Insert a row, or else set its column to `merge(old, new)`."""
        if self._store.url.kind == "mysql":
            own = mysql.insert(table)
            return own.on_duplicate_key_update(
                {column: merge(table.c[column], own.inserted[column])}
            )
        insert: Any = (sqlite if self._store.url.kind == "sqlite" else postgresql).insert(table)
        merged = {table.c[column]: merge(table.c[column], insert.excluded[column])}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=merged)

    async def _view(self, connection: AsyncConnection, series: str) -> View:
        found = await connection.execute(self._read_head, {"name": series})
        identity, now_ms, boot, *head = found.one()
        instance = Instance(identity, int(boot))
        return View(None if head[0] is None else Head(*head), instance, int(now_ms), {}, [])

    async def read(
        self,
        series: str,
        *,
        counters: Collection[CounterId] = (),
        keys: Collection[tuple[str, str]] = (),
        ids: Collection[EntryId] = (),
    ) -> View:
        async def work(connection: AsyncConnection) -> View:
            used = await _used(connection, series, counters)
            rows = await rows_with(connection, entries_table, series, ("scope", "key"), keys)
            rows += await rows_with(connection, entries_table, series, EntryId._fields, ids)
            entries = list(dict.fromkeys(map(Entry._make, rows)))
            return (await self._view(connection, series))._replace(used=used, entries=entries)

        return await self._store.run(work)

    async def _guarded(
        self,
        condition: Condition,
        edit: Edit,
        work: Callable[[AsyncConnection, int, int], Awaitable[T | None]],
        rows: int,
    ) -> T | None:
        """Change the head, and run `work(connection, total, now_ms)`. None from it undoes all."""
        result: T | None = None
        state = {} if edit.state is None else {"state": edit.state, "revision": new_revision()}
        known = {
            "name": condition.series,
            "known": condition.revision,
            "least_total": condition.least_total,
        }
        values = known | condition.instance._asdict() | state | {"weight": edit.weight}

        async def whole(connection: AsyncConnection) -> bool:
            nonlocal result
            if condition.revision is None:
                new = {"series": condition.series, "total": edit.weight, **state}
                await connection.execute(sa.insert(heads), new)
            elif (await connection.execute(self._raise_total, values)).rowcount != 1:
                return False
            view = await self._view(connection, condition.series)
            if view.head is None or view.instance != condition.instance:
                return False
            result = await work(connection, view.head.total, view.now_ms)
            return result is not None

        return result if await self._store.transact(whole, rows * SECONDS_PER_ROW) else None

    async def draw(self, condition: Condition, draw: Draw) -> Drawn | None:
        series = {"series": condition.series}

        async def work(connection: AsyncConnection, total: int, now_ms: int) -> Drawn | None:
            if now_ms not in draw.times:
                return None
            added = [series | Counter(*line[:3])._asdict() for line in draw.lines]
            await connection.execute(self._upsert(counters_table, "used", add), added)
            counters = [CounterId(line.period, line.scope) for line in draw.lines]
            found = await _used(connection, condition.series, counters)
            used = [found[each] for each in counters]
            lines = zip(used, draw.lines, strict=True)
            if not all(line.least <= count <= line.most for count, line in lines):
                return None
            await _insert(connection, condition.series, draw.entries(used, now_ms))
            return Drawn(total, now_ms, used)

        return await self._guarded(condition, Edit(draw.weight), work, 0)

    async def edit(self, condition: Condition, edit: Edit) -> int | None:
        async def work(connection: AsyncConnection, total: int, now_ms: int) -> int | None:
            if edit.counters:
                higher = self._upsert(counters_table, "used", _higher)
                rows = [{"series": condition.series, **each._asdict()} for each in edit.counters]
                await connection.execute(higher, rows)
            changed = await self._replace(connection, condition.series, edit.removed, edit.entries)
            return total if changed else None

        rows = len(edit.counters) + len(edit.entries) + len(edit.removed)
        return await self._guarded(condition, edit, work, rows)

    async def swap(
        self, series: str, removed: Sequence[Entry], entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        if entries and not removed:
            return await self._insert_sealed(series, entries, seal)
        return await self._replace_sealed(series, removed, entries, seal)

    async def _insert_sealed(
        self, series: str, entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        """Every draw of a ledger waits for this, so a server's dialect makes it one statement."""
        return await self._replace_sealed(series, (), entries, seal)

    async def _replace_sealed(
        self, series: str, removed: Sequence[Entry], entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        async def work(connection: AsyncConnection) -> bool:
            if not await connection.scalar(SEALED, sealed_by(seal)):
                return False
            return await self._replace(connection, series, removed, entries)

        return await self._store.transact(work, (len(removed) + len(entries)) * SECONDS_PER_ROW)

    async def _replace(
        self,
        connection: AsyncConnection,
        series: str,
        removed: Sequence[Entry],
        entries: Sequence[Entry],
    ) -> bool:
        """A number that stays is updated, so that a void needs no right to delete."""
        new = {entry.id: entry for entry in entries}
        async with self._unlocked(connection, series) if removed else nullcontext():
            for old in removed:  # each gives up its key first, since another may take it
                as_stored = (
                    _ENTRY[name] == getattr(old, name) for name in ("key", "time_ms", "void")
                )
                free = sa.update(entries_table).where(*_is_entry(series, old.id), *as_stored)
                if (await connection.execute(free.values(key=None))).rowcount != 1:
                    return False
            for old in removed:
                entry, where = new.pop(old.id, None), _is_entry(series, old.id)
                if entry:
                    await connection.execute(
                        sa.update(entries_table).where(*where), entry._asdict()
                    )
                else:
                    await connection.execute(sa.delete(entries_table).where(*where))
        await _insert(connection, series, list(new.values()))
        return True

    @asynccontextmanager
    async def _unlocked(self, connection: AsyncConnection, series: str) -> AsyncIterator[None]:
        """Let this transaction past the triggers. A witness gets a head for that."""
        head = {"series": series, "total": 0, "revision": 0, "state": "{}", "unlocked": True}
        await connection.execute(self._upsert(heads, "unlocked", lambda old, new: new), head)
        yield
        await connection.execute(
            sa.update(heads).where(_HEAD.series == series), {"unlocked": False}
        )

    async def drop(self, condition: Condition, before: int) -> bool:
        async def work(connection: AsyncConnection, total: int, now_ms: int) -> bool:
            old = _COUNTER.period < before
            async with self._unlocked(connection, condition.series):
                return await delete_some(connection, counters_table, condition.series, old)

        return bool(await self._guarded(condition, Edit(), work, PAGE))

    async def erase(self, condition: Condition) -> bool:
        async def work(connection: AsyncConnection, total: int, now_ms: int) -> bool:
            name, tables = condition.series, (counters_table, entries_table)
            async with self._unlocked(connection, name):
                return any([await delete_some(connection, each, name) for each in tables])

        return bool(await self._guarded(condition, Edit(), work, 2 * PAGE))

    async def _rows(self, query: sa.Executable, extra_seconds: float = 0) -> Sequence[Any]:
        found = await self._store.run(lambda connection: connection.execute(query), extra_seconds)
        return found.all()

    async def names(self) -> list[str]:
        return sorted(name for (name,) in await self._rows(sa.select(_HEAD.series)))

    async def counters(self, series: str) -> AsyncIterator[list[Counter]]:
        after = None
        while page := await self.counter_page(series, None, range(10**8), after, PAGE):
            yield page
            after = CounterId(*page[-1][:2])

    async def counter_page(
        self, series: str, scope: str | None, periods: range, after: CounterId | None, limit: int
    ) -> list[Counter]:
        order = [_COUNTER.period, _COUNTER.scope]
        where = [_COUNTER.series == series, _COUNTER.period < periods.stop]
        if after and after.period >= periods.start:
            where.append(beyond(order, after))
        else:
            where.append(_COUNTER.period >= periods.start)
        if scope is not None:
            where.append(_COUNTER.scope == scope)
        query = sa.select(*order, _COUNTER.used).where(*where).order_by(*order).limit(limit)
        return list(map(Counter._make, await self._rows(query)))

    async def fullest(self, series: str, period: int) -> Counter | None:
        query = sa.select(_COUNTER.period, _COUNTER.scope, _COUNTER.used)
        query = query.where(_COUNTER.series == series, _COUNTER.period == period)
        rows = await self._rows(query.order_by(_COUNTER.used.desc()).limit(1))
        return Counter._make(rows[0]) if rows else None

    async def entries(
        self,
        series: str,
        scope: str | None,
        after: EntryId | None,
        limit: int,
        *,
        only_void: bool = False,
    ) -> list[Entry]:
        order = [_ENTRY[name] for name in EntryId._fields]
        query = sa.select(*(_ENTRY[name] for name in Entry._fields)).where(_ENTRY.series == series)
        if scope is not None:
            query = query.where(_ENTRY.scope == scope)
        if only_void:
            query = query.where(_ENTRY.void.is_not(None))
        if after:
            fixed = scope is not None
            query = query.where(beyond(order[fixed:], after[fixed:]))
        rows = await self._rows(query.order_by(*order).limit(limit), _SCAN_SECONDS * only_void)
        return list(map(Entry._make, rows))

    async def tally(
        self, series: str, scope: str | None, days: range, after: CounterId | None, limit: int
    ) -> list[Tally]:
        counter, count = [_ENTRY.scope, _ENTRY.period], sa.func.count
        figures = sa.func.min(_ENTRY.n), sa.func.max(_ENTRY.n), count(), count(_ENTRY.void)
        where = [_ENTRY.series == series, _ENTRY.day >= days.start, _ENTRY.day < days.stop]
        if scope is not None:
            where.append(_ENTRY.scope == scope)
        if after:
            where.append(beyond(counter, (after.scope, after.period)))
        query = sa.select(*counter, *figures).where(*where).group_by(*counter).order_by(*counter)
        return list(map(Tally._make, await self._rows(query.limit(limit), _SCAN_SECONDS)))

    async def span(self, series: str, first: EntryId, last: int) -> tuple[int | None, int]:
        counter = _is_entry(series, first)[:-1]
        before = sa.select(sa.func.max(_ENTRY.n)).where(*counter, _ENTRY.n < first.n)
        within = sa.select(sa.func.count()).where(*counter, _ENTRY.n.between(first.n, last))
        query = sa.select(before.scalar_subquery(), within.scalar_subquery())
        [(previous, entries)] = await self._rows(query, _SCAN_SECONDS)
        return previous, entries


def _higher(old: Any, new: Any) -> Any:
    return sa.case((old < new, new), else_=old)


def _is_entry(series: str, id: EntryId) -> list[sa.ColumnElement[bool]]:
    return [_ENTRY[name] == value for name, value in {"series": series, **id._asdict()}.items()]


async def _used(
    connection: AsyncConnection, series: str, counters: Collection[CounterId]
) -> dict[CounterId, int]:
    rows = await rows_with(connection, counters_table, series, CounterId._fields, counters)
    return {CounterId(period, scope): used for period, scope, used in rows}


async def _insert(connection: AsyncConnection, series: str, entries: Sequence[Entry]) -> None:
    if entries:
        rows = [{"series": series, **entry._asdict()} for entry in entries]
        await connection.execute(sa.insert(entries_table), rows)
