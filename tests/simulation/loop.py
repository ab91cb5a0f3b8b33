"""Virtual time, and processes that run on it. Each process is an asyncio loop of its own."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from heapq import heappop, heappush
from itertools import count

from segment_service.errors import SegmentServiceError

_STEP_SECONDS = 1e-6  # every callback takes time, so a loop that awaits a deadline gets there
_MOST_STEPS = 200_000


class ViolationError(AssertionError):
    """A promise was broken. `kind` names which."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class _Callback(list):
    """When it is due, a serial number, its process, a function, its arguments and its context.

    It is a list because one is made at every step, and a list needs no Python code for that.
    """

    __slots__ = ()

    def cancel(self):
        self[3] = None

    def when(self):
        return self[0] + self[2].uptime


class _Task(asyncio.Task):
    """Hashes by age and not by address, so that a set of tasks has one order in every run."""

    def __init__(self, work, process, context):
        self._age = next(process.scheduler.serial)
        super().__init__(work, loop=process, context=context)

    def __hash__(self):
        return self._age


class _RunEnded(BaseException):
    pass


def _unwind(coroutine):
    """`close()` would fail where a `finally` block awaits."""
    while coroutine.cr_frame:
        with suppress(BaseException):
            coroutine.throw(_RunEnded())


def run_virtually(work, most_steps=10_000_000):
    """Like `asyncio.run`, for tests in which waiting is to cost nothing."""
    scheduler = Scheduler(most_steps)
    main = Process(scheduler, "the test").create_task(work)
    scheduler.run(main)
    if main.done() and main.exception():
        raise main.exception()
    if scheduler.violation:
        raise scheduler.violation
    return main.result()


class Scheduler:
    def __init__(self, most_steps=_MOST_STEPS):
        self.most_steps = most_steps
        self.now = 0.0
        self.steps = 0
        self.serial = count()
        self.ready = deque()
        self.timers = []
        self.tasks = []  # kept, or the collector would run a dead process's `finally` blocks
        self.violation = None

    def fail(self, kind, detail):
        self.violation = self.violation or ViolationError(kind, f"{detail} (at {self.now:.3f} s)")

    def run(self, main):
        """Run until the task `main` ends or a promise is broken."""
        outer = asyncio._get_running_loop()
        try:
            self._run_until(main.done)
            for task in self.tasks:
                if task.done() and task._log_traceback:
                    self._judge_unhandled(task.exception(), task.get_loop())
        finally:
            asyncio._set_running_loop(None)
            violation = self.violation
            for task in self.tasks:
                if not task.done():
                    task._log_destroy_pending = False
                    _unwind(task.get_coro())
            self.violation = violation
            asyncio._set_running_loop(outer)

    def _judge_unhandled(self, error, process):
        # A process may be killed before it looks at an expected error.
        if not self.violation and (process.alive or not isinstance(error, SegmentServiceError)):
            self.fail("crash", f"nothing in {process.name} handled {error!r}")
            self.violation.__cause__ = error

    def _run_until(self, done):
        ready, timers, running = self.ready, self.timers, None
        while not (done() or self.violation):
            if not ready:
                if not timers:
                    self.fail("progress", "every task waits for ever")
                    break
                callback = heappop(timers)
                if callback[3] is None:
                    continue
                if callback[0] > self.now:
                    self.now = callback[0]
                ready.append(callback)
            while timers and timers[0][0] <= self.now:
                ready.append(heappop(timers))
            for _ in range(len(ready)):
                _, _, process, function, arguments, context = callback = ready.popleft()
                if function is None or not process.alive:
                    continue
                if process.held is not None:
                    process.held.append(callback)
                    continue
                self.now += _STEP_SECONDS
                self.steps += 1
                if process is not running:
                    asyncio._set_running_loop(running := process)
                try:
                    if context is None:
                        function(*arguments)
                    else:
                        context.run(function, *arguments)
                except Exception as error:
                    self.fail("crash", f"{error!r} in {process.name}")
                    self.violation.__cause__ = error
            if self.steps > self.most_steps:
                self.fail("progress", "something spins")


class Process(asyncio.AbstractEventLoop):
    def __init__(self, scheduler, name, uptime=0.0):
        self.scheduler = scheduler
        self.name = name
        self.alive = True
        self.held = None  # while frozen, the callbacks that have come due
        self.tripwire = None
        self.uptime = uptime  # so that no two monotonic clocks agree
        self.create_future = partial(asyncio.Future, loop=self)

    def kill(self):
        self.alive = False

    def freeze(self):
        if self.held is None:
            self.held = []

    def thaw(self, timers_last):
        """asyncio reads its sockets before it looks at its timers, and uvloop after."""
        held, self.held = self.held or [], None
        if timers_last:
            held.sort(key=lambda callback: callback[1] % 2)
        self.scheduler.ready.extend(held)

    def deliver(self, delay, function, *arguments):
        """Input from outside the process."""
        scheduler = self.scheduler
        when, serial = scheduler.now + delay, 2 * next(scheduler.serial)
        heappush(scheduler.timers, _Callback((when, serial, self, function, arguments, None)))

    def time(self):
        return self.scheduler.now + self.uptime

    def call_soon(self, callback, *arguments, context=None):
        handle = _Callback((0, 0, self, callback, arguments, context))
        self.scheduler.ready.append(handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *arguments, context=None):
        serial = 2 * next(self.scheduler.serial) + 1  # odd for timers, which `thaw` tells apart
        handle = _Callback((when - self.uptime, serial, self, callback, arguments, context))
        heappush(self.scheduler.timers, handle)
        return handle

    def call_later(self, delay, callback, *arguments, context=None):
        when = self.scheduler.now + self.uptime + delay
        return self.call_at(when, callback, *arguments, context=context)

    def create_task(self, coro, *, name=None, context=None):
        self.scheduler.tasks.append(task := _Task(coro, self, context))
        return task

    get_debug = bool  # False, with no call of Python code

    def call_exception_handler(self, context):
        """The collector calls this at no fixed time, so `Scheduler.run` asks the tasks instead."""
