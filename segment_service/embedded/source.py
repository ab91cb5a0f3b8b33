"""The service inside the client's process, as a source. It starts with the first ID."""

import asyncio
import multiprocessing.util
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from segment_service.client.calls import Call
from segment_service.client.source import ClosedError
from segment_service.core.kinds import Key
from segment_service.errors import ConfigError, SegmentServiceError, UnavailableError
from segment_service.generators.contract import StatelessGenerator
from segment_service.generators.kinds import GENERATORS
from segment_service.node.service import Service
from segment_service.settings import load_settings
from segment_service.settings.model import Settings
from segment_service.stores import sqlite
from segment_service.stores.urls import parse_url
from segment_service.system.forks import PerProcess
from segment_service.system.threads import is_uwsgi_master

from .loop_thread import LoopThread, stop_all

T = TypeVar("T")

# A worker of multiprocessing skips atexit, and would keep its worker ids until they expire.
_worker_exit_hook = PerProcess(lambda: multiprocessing.util.Finalize(None, stop_all, (), None, 0))
_STATELESS = {c.kind.name: c for c in GENERATORS if issubclass(c, StatelessGenerator)}


def settings_for(urls: Sequence[str], config: Path | None) -> Settings:
    settings = load_settings(config, stores=list(urls)) if urls else load_settings(config)
    if not settings.stores:
        raise ConfigError(f"{config} names no store. Set `stores` in it, or pass a store URL.")
    for url in settings.stores:
        parse_url(url)
    return settings


class Embedded:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self.service: Service | None = None  # once it has started
        self._settings = settings
        self._timeout = timeout
        self._lock = threading.Lock()
        self._loop: LoopThread | None = None
        self._closed = False
        self._start: asyncio.Task[Service] | None = None
        self._last_error = ""
        self._used: set[object] = set()

    async def fetch(self, key: Key, count: int) -> Sequence[Any]:
        return self._on_loop(key, lambda: self._take(key, count))

    async def call(self, call: Call[T]) -> T:
        async def answer() -> T:
            return await call.embedded(await self._started())

        return self._on_loop(type(call), answer)

    def at_once(self, key: Key, count: int) -> Sequence[Any] | None:
        generator = (self.service.generators if self.service else _STATELESS).get(key.kind)
        return generator.take_in_thread(key.name, count) if generator else None

    def last_error(self) -> str:
        addresses = ", ".join(parse_url(url).address for url in self._settings.stores)
        return self._last_error or f"No answer yet from {addresses}"

    def close(self, wait: float) -> None:
        # No lock: the garbage collector may call this in any thread.
        self._closed = True
        if self._loop:
            self._loop.stop(wait)

    def _on_loop(self, subject: object, work: Callable[[], Awaitable[T]]) -> T:
        loop = self._running_loop()
        try:
            result = loop.call(work, self._timeout)
        except TimeoutError:
            raise UnavailableError(self.last_error()) from None
        except SegmentServiceError as error:
            self._last_error = str(error)
            raise
        self._last_error = ""
        if (rest := is_uwsgi_master()) or subject not in self._used:
            self._used.add(subject)
            loop.wait_idle(rest=rest)
        return result

    def _running_loop(self) -> LoopThread:
        with self._lock:
            if self._loop is None and not self._closed:
                _worker_exit_hook.get()
                self._loop = LoopThread(sqlite.busy, self._close_service)
        if self._closed or self._loop is None:
            self.close(0)
            raise ClosedError
        return self._loop

    # The rest runs on the loop.

    async def _started(self) -> Service:
        if self._start is None:
            self._start = asyncio.create_task(self._start_service())
            self._start.add_done_callback(self._forget_failed_start)
        return await asyncio.shield(self._start)

    async def _take(self, key: Key, count: int) -> Sequence[Any]:
        service = await self._started()
        generator = service.generators.get(key.kind)
        return await service.issue(key, count, lease=bool(generator and generator.kind.leases))

    async def _start_service(self) -> Service:
        service = Service(self._settings, embedded=True)
        await service.start()
        self.service = service
        return service

    def _forget_failed_start(self, start: asyncio.Task[Service]) -> None:
        if start.cancelled() or start.exception():
            self._start = None

    async def _close_service(self) -> None:
        if start := self._start:
            start.cancel()
            await asyncio.wait([start])
            if not start.cancelled() and not start.exception():
                await start.result().close()
