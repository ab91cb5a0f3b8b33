"""What has failed a caller, for the health checks. It is probed, so it can end with no caller."""

import asyncio
from collections.abc import Awaitable, Callable

from ..errors import SegmentServiceError, UnavailableError
from .tasks import Background


class Troubles:
    """`probe` makes a write for a name that uses up nothing. Only `UnavailableError` is trouble."""

    def __init__(self, probe: Callable[[str], Awaitable[None]], seconds: float) -> None:
        self.causes: dict[str, str] = {}
        self._probe, self._seconds = probe, seconds
        self._tasks = Background()
        self._probing: asyncio.Task[None] | None = None

    def note(self, name: str, cause: str) -> str:
        self.causes[name] = cause
        if self._probing is None or self._probing.done():
            self._probing = self._tasks.spawn(self._probe_until_mended())
        return cause

    @property
    def first(self) -> str | None:
        return next(iter(self.causes.values()), None)

    async def close(self) -> None:
        await self._tasks.close()

    async def _probe_until_mended(self) -> None:
        while self.causes:
            await asyncio.sleep(self._seconds)
            for name in list(self.causes):
                try:
                    await self._probe(name)
                except UnavailableError:
                    break  # the others can wait, since the store is most likely what fails
                except SegmentServiceError:
                    pass
                self.causes.pop(name, None)
