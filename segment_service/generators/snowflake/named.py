"""One named generator: its stamper, the tasks that keep its lease, and the callers who wait."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from segment_service.core.backoff import backoff
from segment_service.core.layout import Layout, check_issuable, id_space
from segment_service.errors import ConfigError, SegmentServiceError, UnavailableError
from segment_service.generators.contract import Context, Sample
from segment_service.records.leases import STORE
from segment_service.records.pins import PIN_INTERVAL, pin
from segment_service.system.tasks import Background

from .clock import Clock
from .keeper import LeaseKeeper
from .lease import HEARTBEAT
from .refusals import ContestedError, NoWorkerError, RacedError
from .registry import Registries
from .stamper import Pause, Stamper

log = logging.getLogger(__name__)

_REFRESH_INTERVAL = 0.1
_WARNING_INTERVAL = 86_400.0
_POLL = 0.02
_RACES = 10
_LATE = 0.25


@dataclass(frozen=True, slots=True)
class Status:
    name: str
    layout: str
    worker: int | None
    lease_seconds: float  # how long it could go on without the registry
    issued: int
    rollbacks: int
    problem: str | None

    def samples(self) -> list[Sample]:
        of, name = {"generator": self.name}, "segment_snowflake_"
        lasts = "How long it could go on without its registry."
        failing = "1 while a worker lease cannot be taken or renewed."
        went_back = "Times that the clock went back."
        return [
            Sample(name + "ids_issued_total", "Snowflakes issued.", of, self.issued),
            Sample(name + "lease_seconds", lasts, of, self.lease_seconds, "min"),
            Sample(name + "clock_rollbacks_total", went_back, of, self.rollbacks, "max"),
            Sample(name + "failing", failing, of, bool(self.problem), "max"),
        ]


def pinned_form(layout: Layout) -> dict[str, Any]:
    return {part: value for part, value in asdict(layout).items() if part != "name"}


class NamedSnowflake:
    def __init__(self, name: str, context: Context, registries: Registries) -> None:
        settings, random, monotonic = context.settings, context.random, context.monotonic
        config = settings.snowflake[name]
        self.name = name
        self.layout = config.id_layout
        self._pinned = pinned_form(self.layout)
        self._timing = settings.segment
        self._patience = settings.segment.wait + self.layout.tick_ms / 1000
        self._registries = registries
        self._registry = config.registry or STORE
        self._random = random
        self._clock = Clock(
            context.wall, monotonic, max_skew=config.max_skew, carries=config.rollback == "offset"
        )
        borrow_ms = int(config.max_borrow * 1000) if config.cached else None
        self.stamper = Stamper(self.layout, self._clock, config.rollback, borrow_ms, random)
        self._keeper = LeaseKeeper(name, context, registries.at(self._registry), self.stamper)
        self._problem: SegmentServiceError | None = None
        self.tried = asyncio.Event()
        self._turn = asyncio.Lock()
        self._tasks = Background()
        self._logged: SegmentServiceError | None = None
        self.started = self._starting = self._closed = False

    def check_layout(self) -> None:
        try:
            check_issuable(self.layout, int(self._clock.wall() * 1000))
        except ConfigError as error:
            raise ConfigError(f"[snowflake.{self.name}]: {error}") from None

    async def start(self) -> None:
        """Begin to keep a lease, and wait for the first attempt. Only bad settings raise."""
        if self._closed:
            raise UnavailableError("the service has stopped")
        if not self.started:
            self.check_layout()
            self.started = True
            chores = [self._keep_lease(), self._keep_pins(), self._warn_of_the_end()]
            if self.stamper.cached:
                chores.append(self._drop_idle_ticks())
            for chore in chores:
                self._tasks.spawn(chore)
        self._starting = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timing.store_timeout):
                await self.tried.wait()
            # Within two heartbeats, a fixed id's holder shows whether it is alive.
            async with asyncio.timeout(2 * HEARTBEAT):
                while isinstance(self._problem, ContestedError):
                    await asyncio.sleep(_POLL)
        self._starting = False
        if isinstance(self._problem, ConfigError):
            raise self._named(ConfigError, str(self._problem))
        self._log_change()

    async def close(self) -> None:
        self._closed = True
        self._problem = UnavailableError("the service has stopped")
        self.tried.set()
        self.stamper.revoke()
        await self._tasks.close()
        try:
            async with asyncio.timeout(self._timing.wait):
                await self._keeper.release()
        except (SegmentServiceError, TimeoutError) as error:
            reason = str(error) or "the registry did not answer"
            log.warning("snowflake %s leaves its lease to run out: %s", self.name, reason)

    async def take(self, count: int) -> list[int]:
        """Fails only after `wait` seconds without progress, so a batch may span many ticks."""
        ids: list[int] = []
        while True:
            drawn = None if self._turn.locked() else self.stamper.draw(count - len(ids))
            if not isinstance(drawn, list):
                drawn = await self._wait_and_draw(count - len(ids))
            ids += drawn
            if len(ids) == count:
                return ids
            await asyncio.sleep(0)

    def why_stopped(self) -> str | None:
        """Why a caller would get an error now. It names no machine, so anyone may see it."""
        pause = self.stamper.pause()
        if pause is None or (pause.seconds is not None and pause.seconds < self._patience):
            return None
        is_public = pause.seconds is None and isinstance(self._problem, NoWorkerError)
        return f"snowflake {self.name}: {self._problem if is_public else pause.reason}"

    def status(self) -> Status:
        return Status(
            name=self.name,
            layout=self.layout.name,
            worker=self._keeper.worker,
            lease_seconds=self.stamper.seconds_left,
            issued=self.stamper.issued,
            rollbacks=self._clock.rollbacks,
            problem=str(self._problem) if self._problem else None,
        )

    async def _wait_and_draw(self, most: int) -> list[int]:
        """Callers take turns, a tick at most, so that a batch does not starve the others."""
        now = asyncio.get_running_loop().time
        deadline = now() + self._patience
        async with self._turn:
            while isinstance(drawn := self.stamper.draw(most), Pause):
                if drawn.seconds is None and self._problem is not None:
                    raise self._named(type(self._problem), str(self._problem))
                if now() + (drawn.seconds or 0) >= deadline:
                    raise self._named(drawn.error, drawn.reason)
                # Timers count in ms, and a shorter sleep would spin.
                await asyncio.sleep(max(0.001, min(drawn.seconds or _POLL, _POLL)))
            return drawn

    def _named(self, kind: type[SegmentServiceError], reason: str) -> SegmentServiceError:
        return kind(f"snowflake {self.name}: {reason}")

    async def _keep_lease(self) -> None:
        races = 0
        while True:
            try:
                await self._keeper.keep()
                if self._keeper.is_looking:
                    await self._keeper.acquire(self._check_pins)
                self._report(None)
            except SegmentServiceError as error:
                if isinstance(error, RacedError) and (races := races + 1) < _RACES:
                    await asyncio.sleep(backoff(races, self._interval, self._random, first=0.005))
                    continue
                self._report(error)
            except Exception as error:
                if self._problem is None:
                    log.exception("snowflake %s could not keep its lease", self.name)
                self._report(UnavailableError(f"its lease failed with {type(error).__name__}"))
            races = 0
            quick = isinstance(self._problem, ContestedError)
            await self._rest(min(self._interval, 0.2) if quick else self._interval)

    @property
    def _interval(self) -> float:
        renew_every = self._keeper.renew_every
        if self._registry != STORE:
            return renew_every
        return min(renew_every, self._timing.watch_interval)

    async def _rest(self, seconds: float) -> None:
        due = self._clock.monotonic() + seconds + _LATE
        self.stamper.expect_check(due)
        await asyncio.sleep(seconds)
        if self._clock.monotonic() <= due:
            self.stamper.expect_check(math.inf)  # a slow registry must not hold up the IDs

    def _report(self, problem: SegmentServiceError | None) -> None:
        self._problem = problem
        self.tried.set()
        # A bad setting that stops the start is reported once, by whoever called it.
        if not (self._starting and isinstance(problem, ConfigError | ContestedError)):
            self._log_change()

    def _log_change(self) -> None:
        if type(self._problem) is not type(self._logged):
            if self._problem is None:
                log.info("snowflake %s has recovered", self.name)
            else:
                log.warning("snowflake %s: %s", self.name, self._problem)
        self._logged = self._problem

    async def _check_pins(self, *, may_move: bool = True) -> int:
        await pin(self._registries.pins, "snowflake", self.name, self._pinned)
        space = id_space(self.layout)
        return await self._registries.check_pin(space, self._registry, may_move=may_move)

    async def _keep_pins(self) -> None:
        """Write the pins again if the store has lost them, and stop if they are not ours."""
        while True:
            await asyncio.sleep(PIN_INTERVAL)
            if self._keeper.worker is not None:
                try:
                    with suppress(UnavailableError):
                        await self._check_pins(may_move=False)
                except ConfigError as error:
                    self._keeper.drop(str(error))

    async def _drop_idle_ticks(self) -> None:
        while True:
            self.stamper.refresh()
            await asyncio.sleep(_REFRESH_INTERVAL)

    async def _warn_of_the_end(self) -> None:
        while True:
            try:
                warning = check_issuable(self.layout, int(self._clock.wall() * 1000))
            except ConfigError as error:
                warning = str(error)
            if warning:
                log.warning("snowflake %s: %s", self.name, warning)
            await asyncio.sleep(_WARNING_INTERVAL)
