"""The calls of a series, as each source answers them."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.kinds import SERIES, Key
from ..core.series.reading import Query, after_counter
from .calls import Call
from .memory import Memory
from .memory_series import Row
from .protocol import Request, request_to

PAGE = 1000  # the most rows that a server gives at once


@dataclass(frozen=True)
class LedgerEntry:
    """One number in a ledger."""

    number: str
    scope: str
    n: int
    date: datetime.date | None  # the document's; an import may have given none
    key: str | None
    time: datetime.datetime
    void: str | None  # the reason
    void_time: datetime.datetime | None
    void_by: str | None
    skipped: int  # how many numbers just before it have no entry


@dataclass(frozen=True)
class CounterSummary:
    """The numbers of one scope in one period."""

    scope: str
    period: datetime.date | None  # its first day
    first: str | None
    last: str | None
    issued: int  # and not void
    void: int
    skipped: int


def as_fields(row: Row, kind: Any) -> Row:
    """A server's row, as the arguments of one of these two classes."""
    found = {name: row[name] for name in kind.__dataclass_fields__}
    for name, text in found.items():
        if text and name in ("date", "period"):
            found[name] = datetime.date.fromisoformat(text)
        elif text and name in ("time", "void_time"):
            found[name] = datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    return found


@dataclass(frozen=True)
class Draw(Call[list[str]]):
    name: str
    count: int
    scope: str
    date: str
    key: str | None

    def request(self) -> Request:
        query = {"count": self.count, "scope": self.scope or None, "date": self.date or None}
        headers = {} if self.key is None else {"Idempotency-Key": self.key}
        return request_to("POST", SERIES.name, self.name, query=query, headers=headers)

    def read(self, document: dict[str, Any]) -> list[str]:
        numbers = document["ids"]
        if not isinstance(numbers, list) or not all(isinstance(each, str) for each in numbers):
            raise TypeError
        if not len(numbers) == len(set(numbers)) == self.count:
            raise ValueError
        return numbers

    async def embedded(self, service: Any) -> list[str]:
        options = {"scope": self.scope, "date": self.date}
        options |= {} if self.key is None else {"key": self.key}
        return list(await service.issue(Key(SERIES.name, self.name), self.count, options=options))

    def in_memory(self, memory: Memory) -> list[str]:
        return memory.series(self.name).draw(self.count, self.scope, self.date, self.key)


@dataclass(frozen=True)
class Void(Call[None]):
    name: str
    number: str
    reason: str
    scope: str

    def request(self) -> Request:
        body = {"scope": self.scope, "number": self.number, "reason": self.reason}
        return request_to("POST", SERIES.name, self.name, "void", body=body)

    def read(self, document: dict[str, Any]) -> None:
        if document["number"] != self.number or not document["void"]:
            raise ValueError

    async def embedded(self, service: Any) -> None:
        await (await service.series.named(self.name)).void(self.scope, self.number, self.reason)

    def in_memory(self, memory: Memory) -> None:
        memory.series(self.name).void(self.scope, self.number, self.reason)


@dataclass(frozen=True)
class Peek(Call[str]):
    name: str
    scope: str
    date: str

    def request(self) -> Request:
        query = {"scope": self.scope or None, "date": self.date or None}
        return request_to("GET", SERIES.name, self.name, "next", query=query)

    def read(self, document: dict[str, Any]) -> str:
        return str(document["number"])

    async def embedded(self, service: Any) -> str:
        return str(await (await service.series.named(self.name)).reader.next(self.scope, self.date))

    def in_memory(self, memory: Memory) -> str:
        return memory.series(self.name).next(self.scope, self.date)


@dataclass(frozen=True)
class Entries(Call[list[Row]]):
    """One page."""

    name: str
    given: Mapping[str, str]  # as in the query of its route
    after: str = ""
    after_scope: str = ""

    def request(self) -> Request:
        query = {**self.given, "after": self.after, "after_scope": self.after_scope}
        return _page_request(self.name, "ledger", query)

    def read(self, document: dict[str, Any]) -> list[Row]:
        return _checked(document["entries"], LedgerEntry)

    async def embedded(self, service: Any) -> list[Row]:
        reader, query = (await service.series.named(self.name)).reader, Query.parse(self.given)
        return list((await reader.page(query, PAGE, self.after, self.after_scope))[0])

    def in_memory(self, memory: Memory) -> list[Row]:
        after = self.after_scope, self.after
        return memory.series(self.name).entries(Query.parse(self.given), after)[:PAGE]

    def following(self, rows: list[Row]) -> "Entries | None":
        if len(rows) < PAGE:
            return None
        return replace(self, after=rows[-1]["number"], after_scope=rows[-1]["scope"])


@dataclass(frozen=True)
class Summary(Call[list[Row]]):
    """One page."""

    name: str
    given: Mapping[str, str]
    after: str = ""

    def request(self) -> Request:
        return _page_request(self.name, "summary", {**self.given, "after": self.after})

    def read(self, document: dict[str, Any]) -> list[Row]:
        return _checked(document["counters"], CounterSummary)

    async def embedded(self, service: Any) -> list[Row]:
        reader = (await service.series.named(self.name)).reader
        return list((await reader.summary(Query.parse(self.given), PAGE, self.after))[0])

    def in_memory(self, memory: Memory) -> list[Row]:
        return memory.series(self.name).summary(Query.parse(self.given), self.after)[:PAGE]

    def following(self, rows: list[Row]) -> "Summary | None":
        return None if len(rows) < PAGE else replace(self, after=after_counter(rows[-1]))


def _page_request(name: str, route: str, given: Mapping[str, str]) -> Request:
    query = {field: text for field, text in given.items() if text}
    return request_to("GET", SERIES.name, name, route, query={**query, "limit": PAGE})


def _checked(rows: list[Row], kind: type) -> list[Row]:
    for row in rows:
        as_fields(row, kind)
    return rows
