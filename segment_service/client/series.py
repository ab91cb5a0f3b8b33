"""What `client.series(name)` returns. Nothing is buffered: each call asks the store."""

import datetime
from collections.abc import AsyncIterator, Iterator
from operator import index
from typing import Any, TextIO
from uuid import UUID

from ..core.kinds import SERIES, Key
from ..core.series.inputs import checked_text, parse_day
from ..core.series.reading import csv_header, csv_rows
from ..errors import BadInputError
from .generators import Shared
from .memory_series import Row
from .series_calls import CounterSummary, Draw, Entries, LedgerEntry, Peek, Summary, Void, as_fields
from .session import Session

Day = datetime.date | str | None
Name = str | int | UUID | None  # a scope or a key, which counts as its text


class _Series(Shared):
    __slots__ = ("_key", "_session")

    def __init__(self, session: Session, key: Key) -> None:
        self._session = session
        self._key = key

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._session, self._key)

    def __repr__(self) -> str:
        return f"<series {self._key.name!r}>"

    def _draw(self, count: Any, scope: Name, day: Day, key: Name) -> Draw:
        whole = hasattr(count, "__index__") and not isinstance(count, bool)
        if not (whole and 1 <= index(count) <= SERIES.most):
            raise BadInputError(f"count must be from 1 to {SERIES.most:,}, not {count!r}")
        text = None if key is None else _text("key", key)
        return Draw(self._key.name, index(count), _scope(scope), _day(day), text)

    def _void(self, number: str, reason: str, scope: Name) -> Void:
        number, reason = checked_text("number", number), checked_text("reason", reason)
        return Void(self._key.name, number, reason, _scope(scope))

    def _find(self, number: str | None, key: Name, scope: Name) -> Entries:
        if (number is None) == (key is None):
            raise BadInputError("find takes either number= or key=")
        what, value = ("key", key) if number is None else ("number", number)
        return Entries(self._key.name, {"scope": _scope(scope), what: _text(what, value)})


def _text(what: str, value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        value = f"{value:d}"  # an enum's member would print its name
    return checked_text(what, str(value) if isinstance(value, UUID) else value)


def _scope(scope: Name) -> str:
    return "" if scope is None or scope == "" else _text("scope", scope)


def _day(day: Day) -> str:
    if isinstance(day, datetime.datetime):
        raise BadInputError(
            "date takes a day, since a moment falls on different days in different zones",
            hint="Pass moment.astimezone(zone).date()",
        )
    return "" if day is None else str(parse_day(str(day)))


def _given(scope: Name, start: Day, end: Day, void: bool | None = None) -> dict[str, str]:
    flag = "" if void is None else str(void)
    return {"scope": _scope(scope), "from": _day(start), "to": _day(end), "void": flag}


def _entry(row: Row) -> LedgerEntry:
    return LedgerEntry(**as_fields(row, LedgerEntry))


def _summary(row: Row) -> CounterSummary:
    return CounterSummary(**as_fields(row, CounterSummary))


class Series(_Series):
    """Order or invoice numbers. A series with a ledger needs a `key`, and others refuse one.

    After a failure the same key goes to the next server, so a ledger's draw is safe to repeat.
    """

    __slots__ = ()

    def next(self, *, scope: Name = None, date: Day = None, key: Name = None) -> str:
        """The scope's next number. `date` is the document's; by default today."""
        return (self.take(1, scope=scope, date=date, key=key))[0]

    def take(
        self, count: int, *, scope: Name = None, date: Day = None, key: Name = None
    ) -> list[str]:
        """Exactly `count` consecutive numbers, or an error."""
        return self._session.call(self._draw(count, scope, date, key))

    def void(self, number: str, reason: str, *, scope: Name = None) -> None:
        """Record in the ledger why a number has no document. It stays used."""
        self._session.call(self._void(number, reason, scope))

    def peek(self, *, scope: Name = None, date: Day = None) -> str:
        """What `next` would give now. It uses no number, so another caller may get that one."""
        return self._session.call(Peek(self._key.name, _scope(scope), _day(date)))

    def find(
        self, *, number: str | None = None, key: Name = None, scope: Name = None
    ) -> LedgerEntry | None:
        """The entry of a number, or a key's first."""
        rows = self._session.call(self._find(number, key, scope))
        return _entry(rows[0]) if rows else None

    def entries(
        self, *, scope: Name = None, start: Day = None, end: Day = None, void: bool | None = None
    ) -> Iterator[LedgerEntry]:
        """In order, a page at a time. `start` and `end` are documents' dates, both included."""
        for rows in self._pages(Entries(self._key.name, _given(scope, start, end, void))):
            for row in rows:
                yield _entry(row)

    def summary(
        self, *, scope: Name = None, start: Day = None, end: Day = None
    ) -> list[CounterSummary]:
        """For each scope and period: the first and last number, and the void and skipped ones."""
        pages = self._pages(Summary(self._key.name, _given(scope, start, end)))
        return [_summary(row) for rows in pages for row in rows]

    def export(
        self, file: TextIO, *, scope: Name = None, start: Day = None, end: Day = None
    ) -> None:
        """Write the entries as CSV, a page at a time. Open the file with `newline=""`."""
        header = csv_header()
        for rows in self._pages(Entries(self._key.name, _given(scope, start, end))):
            file.write(header + csv_rows(rows))
            header = ""

    def _pages(self, call: Entries | Summary | None) -> Iterator[list[Row]]:
        while call:
            yield (rows := self._session.call(call))
            call = call.following(rows)


class AsyncSeries(_Series):
    """`Series`, for asyncio."""

    __slots__ = ()

    async def next(self, *, scope: Name = None, date: Day = None, key: Name = None) -> str:
        """The scope's next number. `date` is the document's; by default today."""
        return (await self.take(1, scope=scope, date=date, key=key))[0]

    async def take(
        self, count: int, *, scope: Name = None, date: Day = None, key: Name = None
    ) -> list[str]:
        """Exactly `count` consecutive numbers, or an error."""
        return await self._session.acall(self._draw(count, scope, date, key))

    async def void(self, number: str, reason: str, *, scope: Name = None) -> None:
        """Record in the ledger why a number has no document. It stays used."""
        await self._session.acall(self._void(number, reason, scope))

    async def peek(self, *, scope: Name = None, date: Day = None) -> str:
        """What `next` would give now. It uses no number, so another caller may get that one."""
        return await self._session.acall(Peek(self._key.name, _scope(scope), _day(date)))

    async def find(
        self, *, number: str | None = None, key: Name = None, scope: Name = None
    ) -> LedgerEntry | None:
        """The entry of a number, or a key's first."""
        rows = await self._session.acall(self._find(number, key, scope))
        return _entry(rows[0]) if rows else None

    async def entries(
        self, *, scope: Name = None, start: Day = None, end: Day = None, void: bool | None = None
    ) -> AsyncIterator[LedgerEntry]:
        """In order, a page at a time. `start` and `end` are documents' dates, both included."""
        async for rows in self._pages(Entries(self._key.name, _given(scope, start, end, void))):
            for row in rows:
                yield _entry(row)

    async def summary(
        self, *, scope: Name = None, start: Day = None, end: Day = None
    ) -> list[CounterSummary]:
        """For each scope and period: the first and last number, and the void and skipped ones."""
        pages = self._pages(Summary(self._key.name, _given(scope, start, end)))
        return [_summary(row) async for rows in pages for row in rows]

    async def export(
        self, file: TextIO, *, scope: Name = None, start: Day = None, end: Day = None
    ) -> None:
        """Write the entries as CSV, a page at a time. Open the file with `newline=""`."""
        header = csv_header()
        async for rows in self._pages(Entries(self._key.name, _given(scope, start, end))):
            file.write(header + csv_rows(rows))
            header = ""

    async def _pages(self, call: Entries | Summary | None) -> AsyncIterator[list[Row]]:
        while call:
            yield (rows := await self._session.acall(call))
            call = call.following(rows)
