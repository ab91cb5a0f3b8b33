"""An event loop in a thread of its own, which neither a fork nor the process's exit trips over."""

import _thread
import asyncio
import atexit
import ctypes
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from segment_service.client.source import ClosedError
from segment_service.core.forks import PerProcess

T = TypeVar("T")

EXIT_WAIT = 1.0
FORK_WAIT = 2.0


class LoopThread:
    """`busy` tells when a fork must wait. `clean_up` is the last thing that the loop runs."""

    def __init__(self, busy: Callable[[], bool], clean_up: Callable[[], Awaitable[None]]) -> None:
        self._busy = busy
        self._clean_up = clean_up
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop = asyncio.Event()
        self._stopping = False
        self._started, self._ended = _Signal(), _Signal()
        self._fork: _Signal | None = None  # set once the fork that is under way is over
        self._thread: threading.Thread | None = None
        self._ident = 0
        _running.get().add(self)
        try:
            if monkey := _gevent():
                # A greenlet would make this loop the running loop of the caller's thread.
                monkey.get_original("_thread", "start_new_thread")(self._main, ())
            else:
                self._thread = threading.Thread(None, self._main, "segment-service", daemon=True)
                self._thread.start()
        except BaseException:
            _running.get().discard(self)
            raise

    def call(self, work: Callable[[], Awaitable[T]], timeout: float) -> T:
        """Run `work` on the loop, and block for its result."""
        done, tasks = _Signal(), list[asyncio.Future[T]]()

        def begin() -> None:
            tasks.append(asyncio.ensure_future(work()))
            tasks[0].add_done_callback(end)

        def end(task: asyncio.Future[T]) -> None:
            if not task.cancelled():
                task.exception()  # counts as seen, even if the caller has left
            done.set()

        if fork := self._fork:
            fork.wait(FORK_WAIT)
        self._started.wait(timeout)
        if self._stopping or not self._post(begin):
            raise ClosedError
        if not done.wait(timeout):
            self._post(lambda: tasks[0].cancel())
            raise TimeoutError
        if tasks[0].cancelled():
            raise ClosedError
        return tasks[0].result()

    def stop(self, wait: float) -> None:
        self._stopping = True
        self._post(self._stop.set)
        if wait and self._ended.wait(wait) and self._thread:
            self._thread.join(wait)

    def _post(self, callback: Callable[[], object]) -> bool:
        with suppress(RuntimeError):  # it is closed
            if self._loop:
                self._loop.call_soon_threadsafe(callback)
                return True
        return False

    def _main(self) -> None:
        # A child must never finalize these objects, not even as it exits: that would say goodbye
        # on the parent's connections and change the parent's epoll set.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._ident = _native("get_ident")()
        try:
            # Not the application's loop policy: uvloop has fork hooks of its own.
            with asyncio.Runner(debug=False, loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.get_loop().run_until_complete(self._serve())
        finally:
            if not self._thread:
                sys.modules["gevent"].get_hub().destroy(destroy_loop=True)
            _running.get().discard(self)
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(self))
            self._started.set()
            self._ended.set()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(_DaemonExecutor())
        self._started.set()
        if not self._stopping:
            await self._stop.wait()
        await self._clean_up()

    def hold_for_fork(self) -> "_Signal":
        """Make the loop stand still at its next quiet moment. The result says when it does."""
        held, over = _Signal(), _Signal()

        def hold() -> None:
            if self._fork is over and self._busy():
                asyncio.get_running_loop().call_later(0.001, hold)
            else:
                held.set()
                over.block(2 * FORK_WAIT)

        self._fork = over
        if self._ident == _native("get_ident")() or not self._post(hold):
            held.set()
        return held

    def resume(self) -> None:
        fork, self._fork = self._fork, None
        if fork:
            fork.set()


class _Signal:
    """A threading.Event that works between real threads under gevent too."""

    def __init__(self) -> None:
        self._lock = _native("allocate_lock")()
        self._lock.acquire()
        self._is_set = False

    def set(self) -> None:
        if not self._is_set:
            self._is_set = True
            self._lock.release()

    def block(self, timeout: float) -> bool:
        if not self._is_set and self._lock.acquire(timeout=max(timeout, 0)):
            self._lock.release()
        return self._is_set

    def wait(self, timeout: float) -> bool:
        """As `block`, but other greenlets go on."""
        if not self._is_set and _gevent():
            sys.modules["gevent"].get_hub().threadpool.apply(self.block, (timeout,))
            return self._is_set
        return self.block(timeout)


class _DaemonExecutor(ThreadPoolExecutor):
    """A pool's threads are joined at exit, which hangs in a child forked in C."""

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, name="segment-service", daemon=True).start()
        return future


def _gevent() -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return monkey if monkey and monkey.is_module_patched("threading") else None


def _native(name: str) -> Any:
    monkey = _gevent()
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


_running: PerProcess[set[LoopThread]] = PerProcess(set)
_one_fork_at_a_time = PerProcess(lambda: _native("allocate_lock")())


def _before_fork() -> None:
    _one_fork_at_a_time.get().acquire()
    deadline = time.monotonic() + FORK_WAIT
    for held in [each.hold_for_fork() for each in list(_running.get())]:
        held.block(deadline - time.monotonic())


def _after_fork() -> None:
    for each in list(_running.get()):
        each.resume()
    _one_fork_at_a_time.get().release()


@atexit.register
def stop_all() -> None:
    """Give back this process's worker ids, but never hold up its exit for long."""
    running, deadline = list(_running.get()), time.monotonic() + EXIT_WAIT
    for each in running:
        each.stop(0)
    for each in running:
        each._ended.block(deadline - time.monotonic())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)
