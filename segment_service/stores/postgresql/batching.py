"""Letting reservations for many tags share one statement, when they would otherwise queue."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from segment_service.errors import UnavailableError
from segment_service.system.group_commit import GroupCommit, fail

Values = dict[str, Any]  # the parameters of one reservation; "tag" names its row

_MOST_ALONE = 2  # reservations in flight before further ones share
_MOST_SHARED = 1000


@dataclass(slots=True)
class _Reservation:
    values: Values
    reply: asyncio.Future[int | None]
    deadline: float = math.inf  # each call of the store has its own


class SharedReservations:
    """`many` returns the new counters by tag. What it passes over is tried alone, with `one`."""

    def __init__(
        self,
        one: Callable[[Values], Awaitable[int | None]],
        many: Callable[[list[Values]], Awaitable[dict[str, int]]],
    ) -> None:
        self._one, self._many = one, many
        self._alone = 0
        self._queue = GroupCommit(self._send)

    async def reserve(self, values: Values) -> int | None:
        if self._alone >= _MOST_ALONE or self._queue.busy:
            self._queue.add(shared := _Reservation(values, asyncio.Future()))
            if counter := await shared.reply:
                return counter
        self._alone += 1
        try:
            return await self._one(values)
        finally:
            self._alone -= 1

    async def close(self) -> None:
        await self._queue.close()

    async def _send(self, waiting: list[_Reservation]) -> None:
        batch: dict[str, _Reservation] = {}
        for each in waiting[:_MOST_SHARED]:
            batch.setdefault(each.values["tag"], each)  # a statement changes a row only once
        try:
            counters = await self._many([each.values for each in batch.values()])
        except UnavailableError as error:
            fail(waiting, error)
            return
        for tag, each in batch.items():
            if not each.reply.done():
                each.reply.set_result(counters.get(tag))
