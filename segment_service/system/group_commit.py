"""Group commit: the requests that arrive during one call of a store share the next."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from copy import copy
from typing import Any, Generic, Protocol, TypeVar

from ..errors import SegmentServiceError, UnavailableError

_RETRY_SECONDS = 0.1
_GATHERING_TURNS = 5  # of the loop, in which it sends the replies and reads the next requests


class Request(Protocol):
    reply: asyncio.Future[Any]
    deadline: float  # on the loop's clock, and no earlier than that of any request before it


R = TypeVar("R", bound=Request)


def fail(requests: Iterable[Request], error: Exception) -> None:
    for request in requests:
        if not request.reply.done():
            ours = isinstance(error, SegmentServiceError)
            request.reply.set_exception(copy(error) if ours else error)
            request.reply.exception()  # the caller may be cancelled before it looks


class GroupCommit(Generic[R]):
    """`commit` gets the waiting requests, oldest first, and gets those again that it leaves open.

    After an `UnavailableError` they wait on, until their deadlines. `late` words that failure,
    from the last error if there was one. Any other error fails them at once.
    """

    def __init__(
        self,
        commit: Callable[[list[R]], Awaitable[None]],
        late: Callable[[UnavailableError | None], str] = str,
    ) -> None:
        self._commit, self._late = commit, late
        self._waiting: list[R] = []
        self._draining: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._last_error: UnavailableError | None = None

    @property
    def busy(self) -> bool:
        return self._draining is not None

    def add(self, request: R) -> None:
        self._waiting.append(request)
        if not self._draining:
            self._draining = asyncio.create_task(self._drain())
        if not self._timer and request.deadline < math.inf:
            self._timer = asyncio.get_running_loop().call_at(request.deadline, self._expire)

    async def close(self) -> None:
        if draining := self._draining:
            draining.cancel()
            await asyncio.wait([draining])
        if self._timer:
            self._timer.cancel()
        fail(self._waiting, UnavailableError("the service is stopping"))

    async def _drain(self) -> None:
        while group := [each for each in self._waiting if not each.reply.done()]:
            self._waiting = group[:]
            try:
                await self._commit(group)
                self._last_error = None
                # Answered callers often ask again at once. Without them a group is half the size.
                for _ in range(_GATHERING_TURNS if len(group) > 1 else 0):
                    await asyncio.sleep(0)
            except UnavailableError as error:
                self._last_error = error
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception as error:
                fail(group, error)
        self._waiting, self._draining, self._last_error = [], None, None

    def _expire(self) -> None:
        loop, self._timer = asyncio.get_running_loop(), None
        for request in self._waiting:
            if request.deadline > loop.time() + 0.001:
                self._timer = loop.call_at(request.deadline, self._expire)
                return
            if not request.reply.done():
                fail([request], UnavailableError(self._late(self._last_error)))
