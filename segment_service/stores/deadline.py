"""What the real stores share: a deadline on every call, and driver errors turned into ours."""

import asyncio
import secrets
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from segment_service.errors import SegmentServiceError, StoreSetupError, UnavailableError

from .base import MIGRATE_HINT, Store
from .urls import StoreUrl

T = TypeVar("T")

SECONDS_PER_ROW = 0.01  # added to the deadline of a call on many rows
WITNESS_HINT = "Add a witness, unless there is one: see docs/deploying.md"
LOGIN_HINT = "Check the user and the password in the store's URL"


def new_revision() -> int:
    return secrets.randbits(40)


class DeadlineStore(Store):
    _CONNECTIONS = 4

    def __init__(self, url: StoreUrl, timeout: float) -> None:
        self.url = url
        self.address = url.address
        self._timeout = timeout
        self._slots = asyncio.Semaphore(self._CONNECTIONS)
        self._timeouts = 0
        self._abandoned: set[asyncio.Task[Any]] = set()

    @abstractmethod
    def _setup_hint(self, error: Exception) -> str | None:
        """What to do about an error that waiting will not mend; None for all others."""

    @abstractmethod
    def _is_disconnect(self, error: Exception) -> bool: ...

    def _abort(self, task: asyncio.Task[Any]) -> None:
        """Cut the connection that `task` waits on: a polite cancel can hang on a frozen server."""

    async def _call(
        self, work: Callable[[], Awaitable[T]], extra_seconds: float = 0, *, swap: bool = False
    ) -> T:
        """Run `work` under the deadline. `swap` marks a compare-and-set, falsy when it lost."""
        seconds = self._timeout + extra_seconds
        timeouts = self._timeouts
        async with self._slots:
            if timeouts == self._timeouts:  # else the queue would wait out one deadline per call
                task = asyncio.create_task(self._translated(work, swap))
                try:
                    await asyncio.wait([task], timeout=seconds)
                finally:
                    if not (finished := task.done()):
                        self._abort(task)
                        task.cancel()
                    self._abandoned.add(task)
                    task.add_done_callback(self._forget)
                if finished:
                    return task.result()
                self._timeouts += 1
        raise UnavailableError(f"{self.address}: no answer within {seconds:g} s")

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._abandoned.discard(task)
        if not task.cancelled():
            task.exception()

    async def _translated(self, work: Callable[[], Awaitable[T]], swap: bool) -> T:
        try:
            try:
                return await work()
            except Exception as error:
                # An idle connection may have been closed. Repeating a call costs a gap at most.
                if not self._is_disconnect(error) or _cancelling():
                    raise
                result = await work()
                if swap and not result:
                    raise  # it may have lost to its own first try
                return result
        except SegmentServiceError:
            raise
        except Exception as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> UnavailableError:
        cause = getattr(error, "orig", None) or error
        text = (str(cause).strip().splitlines() or [type(cause).__name__])[0]
        if text.startswith("<class "):
            text = text.partition(">: ")[2]
        # Servers name the user, and a password equal to it would show by its absence.
        if self.url.password not in ("", self.url.user) and len(self.url.password) > 3:
            text = text.replace(self.url.password, "***")
        if cure := self._setup_hint(error):
            return StoreSetupError(f"{self.address}: {text}", hint=cure)
        if "CERTIFICATE_VERIFY_FAILED" in text:
            cure = "Name the server's CA file in the URL, and use a host name from its certificate"
            return UnavailableError(f"{self.address}: {text}", hint=cure)
        return UnavailableError(f"{self.address}: {text}")

    def _judge_schema(self, found: str | None, known: tuple[str, ...], or_older: bool) -> None:
        if found != known[-1] and not (or_older and found in (None, *known)):
            raise self._wrong_schema(found, known)

    def _wrong_schema(self, found: str | None, known: tuple[str, ...]) -> StoreSetupError:
        if found is None:
            return StoreSetupError(f"{self.address} is not migrated", hint=MIGRATE_HINT)
        if found in known:
            text = f"{self.address} has the older schema {found}"
            return StoreSetupError(text, hint=MIGRATE_HINT)
        return StoreSetupError(
            f"{self.address} has schema {found}, which is newer than this release's {known[-1]}",
            hint="Upgrade segment-service",
        )

    async def close(self) -> None:
        if self._abandoned:
            await asyncio.wait(self._abandoned, timeout=1)


def _cancelling() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
