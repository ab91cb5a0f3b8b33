"""What `client.series(name)` returns. Nothing is buffered: each call asks the store."""

import datetime
from dataclasses import dataclass
from operator import index
from typing import Any

from ..core.kinds import SERIES, Key
from ..core.series.in_memory import draw_series
from ..core.series.inputs import checked_text, parse_day
from ..errors import BadInputError, ConflictError, UnknownTagError, VoidError
from .calls import Call
from .generators import Shared
from .memory import Memory
from .protocol import Request, request_to
from .session import Session

Day = datetime.date | str | None
_VOID = object()


@dataclass(frozen=True)
class _Draw(Call[list[str]]):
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
        place = (SERIES.name, self.name, self.scope, self.key)
        if self.key is None or place not in memory.state:
            numbers = draw_series(memory, self.name, self.scope, self.count)
            if self.key is None:
                return numbers
            memory.state[place] = (numbers, self.date or str(datetime.date.today()))
            memory.state.update({(SERIES.name, self.name, each): self.scope for each in numbers})
        numbers, day = memory.state[place]
        for number in numbers:
            if (SERIES.name, self.name, number, _VOID) in memory.state:
                raise VoidError(f"the key {self.key!r} already has {number!r}, which is void")
        if len(numbers) != self.count or self.date not in ("", day):
            raise ConflictError(f"the key {self.key!r} was used with another date or count")
        return list(numbers)


@dataclass(frozen=True)
class _Void(Call[None]):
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
        ledger = (await service.series.named(self.name)).ledger
        await ledger.void(self.scope, self.number, self.reason)

    def in_memory(self, memory: Memory) -> None:
        scope = memory.state.get((SERIES.name, self.name, self.number))
        if scope is None or self.scope not in ("", scope):
            raise UnknownTagError(f"series {self.name!r} has not issued {self.number!r} to a key")
        memory.state[SERIES.name, self.name, self.number, _VOID] = True


class _Series(Shared):
    __slots__ = ("_key", "_session")

    def __init__(self, session: Session, key: Key) -> None:
        self._session = session
        self._key = key

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._session, self._key)

    def __repr__(self) -> str:
        return f"<series {self._key.name!r}>"

    def _draw(self, count: Any, scope: str | None, day: Day, key: str | None) -> _Draw:
        whole = hasattr(count, "__index__") and not isinstance(count, bool)
        if not (whole and 1 <= index(count) <= SERIES.most):
            raise BadInputError(f"count must be from 1 to {SERIES.most:,}, not {count!r}")
        if isinstance(day, datetime.datetime):
            raise BadInputError(
                "date takes a day, since a moment falls on different days in different zones",
                hint="Pass moment.astimezone(zone).date()",
            )
        text = "" if day is None else str(parse_day(str(day)))
        key = None if key is None else checked_text("key", key)
        return _Draw(self._key.name, index(count), _checked_scope(scope), text, key)

    def _void(self, number: str, reason: str, scope: str | None) -> _Void:
        number, reason = checked_text("number", number), checked_text("reason", reason)
        return _Void(self._key.name, number, reason, _checked_scope(scope))


def _checked_scope(scope: str | None) -> str:
    return "" if scope is None or scope == "" else checked_text("scope", scope)


class Series(_Series):
    """Order or invoice numbers. A series with a ledger needs a `key`, and others refuse one.

    After a failure the same key goes to the next server, so a ledger's draw is safe to repeat.
    """

    __slots__ = ()

    def next(self, *, scope: str | None = None, date: Day = None, key: str | None = None) -> str:
        """The scope's next number. `date` is the document's; by default today."""
        return self.take(1, scope=scope, date=date, key=key)[0]

    def take(
        self, count: int, *, scope: str | None = None, date: Day = None, key: str | None = None
    ) -> list[str]:
        """Exactly `count` consecutive numbers, or an error."""
        return self._session.call(self._draw(count, scope, date, key))

    def void(self, number: str, reason: str, *, scope: str | None = None) -> None:
        """Record in the ledger why a number has no document. It stays used."""
        self._session.call(self._void(number, reason, scope))


class AsyncSeries(_Series):
    """`Series`, for asyncio."""

    __slots__ = ()

    async def next(
        self, *, scope: str | None = None, date: Day = None, key: str | None = None
    ) -> str:
        """The scope's next number. `date` is the document's; by default today."""
        return (await self.take(1, scope=scope, date=date, key=key))[0]

    async def take(
        self, count: int, *, scope: str | None = None, date: Day = None, key: str | None = None
    ) -> list[str]:
        """Exactly `count` consecutive numbers, or an error."""
        return await self._session.acall(self._draw(count, scope, date, key))

    async def void(self, number: str, reason: str, *, scope: str | None = None) -> None:
        """Record in the ledger why a number has no document. It stays used."""
        await self._session.acall(self._void(number, reason, scope))
