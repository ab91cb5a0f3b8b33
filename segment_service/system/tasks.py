"""Background tasks, and bounded waits."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")


class Background:
    """Tasks that end with their owner. Unlike in a `TaskGroup`, one's failure spares the rest."""

    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[Any], None] = {}

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class Rounds:
    """Work that is repeated at an interval, and that callers can hurry. No error ends it."""

    def __init__(self) -> None:
        self.wake = asyncio.Event()
        self.next = asyncio.Event()  # set at the end of the next round that begins

    async def run(
        self, work: Callable[[], Awaitable[None]], interval: Callable[[], float], least: float
    ) -> None:
        now = asyncio.get_running_loop().time
        failing = False
        while True:
            self.wake.clear()
            done, self.next, began = self.next, asyncio.Event(), now()
            try:
                await work()
                failing = False
            except Exception:
                if not failing:
                    log.exception("a background task failed, and is tried again")
                failing = True
            done.set()
            # However often it is hurried, the loop rests about as long as it worked.
            seconds = interval()
            pause = min(max(now() - began, least), seconds / 2)
            await asyncio.sleep(pause)
            await wait_at_most(seconds - pause, self.wake)


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        import uvloop
    except ImportError:
        return asyncio.run(work)
    return uvloop.run(work)


async def on_each(items: Iterable[T], call: Callable[[T], Awaitable[R]]) -> list[R]:
    """Make all the calls at once, let all end, and then raise the first error, if any."""
    calls = [asyncio.ensure_future(call(item)) for item in items]
    await asyncio.gather(*calls, return_exceptions=True)
    return [each.result() for each in calls]


async def wait_at_most(seconds: float, *events: asyncio.Event) -> None:
    """Wait until all the events are set, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()


def chunks(items: Sequence[T], size: int = 200) -> Iterable[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


async def in_turns(items: Sequence[T], size: int = 500) -> AsyncIterator[Sequence[T]]:
    """Yield chunks, and let other requests run between them."""
    for number, some in enumerate(chunks(items, size)):
        if number:
            await asyncio.sleep(0)
        yield some
