"""Every configured generator of one process."""

import asyncio
import os
from collections.abc import Sequence

from segment_service.core.kinds import SNOWFLAKE
from segment_service.errors import ConfigError, UnknownTagError
from segment_service.generators.contract import Context, Generator, Options, Sample
from segment_service.stores.base import Finding

from .examine import examine_generator
from .named import NamedSnowflake, Status
from .registry import Registries
from .stamper import Stamper


class Snowflakes(Generator):
    kind = SNOWFLAKE

    def __init__(self, context: Context) -> None:
        settings = context.settings
        self._lazy = context.embedded
        self.context = context
        self._settings = settings
        self._pid = os.getpid()
        self._registries = Registries(
            context.cluster.home, context.records, settings.segment.store_timeout
        )
        self._generators = {
            name: NamedSnowflake(name, context, self._registries) for name in settings.snowflake
        }

    async def start(self) -> None:
        """Take the leases. An embedded client takes each at its first use instead."""
        if self._lazy:
            return
        for name, generator in self._generators.items():
            generator.check_layout()
            worker = self._settings.snowflake[name].worker
            if isinstance(worker, int) and self._settings.workers > 1:
                raise ConfigError(
                    f"[snowflake.{name}]: {self._settings.workers} processes cannot share"
                    f' worker = {worker}: use worker = "lease" with a worker_range'
                )
        starts = [generator.start() for generator in self._generators.values()]
        for outcome in await asyncio.gather(*starts, return_exceptions=True):
            if outcome is not None:
                await self.close()
                raise outcome

    async def close(self) -> None:
        if os.getpid() != self._pid:
            return  # the leases are the parent's
        await asyncio.gather(*(generator.close() for generator in self._generators.values()))
        await self._registries.close()

    def try_one(self, name: str) -> int | None:
        generator = self._generators.get(name)
        return None if generator is None else generator.stamper.one()

    def take_in_thread(self, name: str, count: int) -> Sequence[int] | None:
        return [one] if count == 1 and (one := self.try_one(name)) is not None else None

    async def take(self, name: str, count: int, options: Options | None = None) -> Sequence[int]:
        return await (await self._started(name)).take(count)

    def problem(self) -> str | None:
        """Why some generator cannot issue now, or None. An unused embedded one has no problem."""
        started = (each for each in self._generators.values() if each.started)
        return "; ".join(filter(None, (each.why_stopped() for each in started))) or None

    def stamper(self, name: str) -> Stamper:
        """What other threads may draw from."""
        return self._generators[name].stamper

    def samples(self) -> list[Sample]:
        return [sample for status in self.status() for sample in status.samples()]

    def status(self) -> list[Status]:
        return [generator.status() for generator in self._generators.values() if generator.started]

    async def check(self) -> list[Finding]:
        findings = []
        for name in self._settings.snowflake:
            findings += await examine_generator(name, self.context, self._registries)
        return findings

    async def _started(self, name: str) -> NamedSnowflake:
        generator = self._generators.get(name)
        if generator is None:
            raise UnknownTagError(
                f"there is no Snowflake generator {name[:64]!r}:"
                " declare it in a [snowflake.NAME] section of the settings"
            )
        if not generator.tried.is_set():
            await generator.start()
        return generator
