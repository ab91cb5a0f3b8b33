"""All the series of a node, behind the contract of every kind of ID."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress

from segment_service.core.kinds import SERIES
from segment_service.errors import BadInputError, UnavailableError, UnknownTagError
from segment_service.generators.contract import Attempt, Context, Generator, Options, Sample, TryOne
from segment_service.safety.series import stored_series, unknown_series
from segment_service.stores.base import Finding
from segment_service.system.tasks import Background, Rounds, on_each

from .examine import examine, read_halt
from .series import Series

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5  # how often an unknown name may ask for a look at the store


class SeriesGenerator(Generator):
    kind = SERIES

    def __init__(self, context: Context) -> None:
        self.context = context
        self.series = {name: Series(context, name) for name in context.settings.series}
        self._tasks = Background()
        self._looked_at = float("-inf")
        self._look = asyncio.Lock()

    async def named(self, name: str) -> Series:
        """One that is declared here may still turn out not to be in the store."""
        if name not in self.series:
            async with self._look:  # at a cost that no flood of requests can raise
                now = asyncio.get_running_loop().time
                if name not in self.series and now() > self._looked_at + _LOOK_SECONDS:
                    await self.all()
                    self._looked_at = now()
        if name not in self.series:
            raise unknown_series(name)
        return self.series[name]

    async def all(self) -> list[Series]:
        """Those in the store, in the witnesses or in the settings."""
        cluster = self.context.cluster
        try:
            names = await cluster.series.names()
        except UnavailableError:
            if not (names := await stored_series(cluster.roster.need_home().store)):
                raise
        self.add(names)
        return list(self.series.values())

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.series:
                self.series[name] = Series(self.context, name)

    def scope(self, name: str) -> str:
        return f"{SERIES.name}/{name}"

    async def take(self, name: str, count: int, options: Options) -> list[str]:
        """The options are `scope`, `date` and `key`."""
        return await (await self.named(name)).take(count, options)

    def try_one(self, name: str) -> Attempt:
        draw = self.bind(name, {}, keyed=False)
        return draw("") if draw else None

    def bind(self, name: str, options: Options, *, keyed: bool) -> TryOne | None:
        try:
            series = self.series.get(name)
            return series.bind(options.get("scope", ""), keyed=keyed) if series else None
        except BadInputError:
            return None

    async def start(self) -> None:
        """Refuse changed settings. If the store is down, the first use checks them instead."""
        context = self.context
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(context.settings.segment.store_timeout):
                for series in self.series.values():
                    try:
                        await series.keeper.load()
                    except UnknownTagError as error:
                        log.warning("[series.%s] is declared, but %s", series.name, error)
        if not context.embedded:
            await self._watch_all()
            self._tasks.spawn(Rounds().run(self._watch_all, self._interval, _LOOK_SECONDS))
            for series in list(self.series.values()):
                with suppress(UnavailableError):  # so that no caller has to wait for this
                    await series.keeper.wait_until_known()

    def _interval(self) -> float:
        return self.context.settings.segment.watch_interval

    async def _watch_all(self) -> None:
        """So that every server makes up for a loss, and has each series' metrics."""
        names = home.series_names if (home := self.context.cluster.roster.home) else []
        self.add(names)
        for name in names:
            self.series[name].watch()

    async def close(self) -> None:
        await self._tasks.close()
        await on_each(list(self.series.values()), Series.close)

    async def check(self) -> list[Finding]:
        with suppress(UnavailableError):  # each store has a finding of its own
            await self.all()
        return [each for series in list(self.series.values()) for each in await examine(series)]

    def problem(self) -> str | None:
        cluster, home = self.context.cluster, self.context.cluster.roster.home
        if not self.series:
            return None
        if not home or not home.up:
            return "the home store does not answer"
        if home.guard.why_not():
            return "the home store came back, and is halted or being checked"
        if cluster.witnesses.active and cluster.witnesses.why_no_majority():
            return "too few witnesses answer"
        # One halted series has a metric and a notice of its own, while the others work.
        halts = [each.halt() for each in self.series.values()]
        if all(halts):
            return halts[0]
        return next(filter(None, (each.trouble() for each in self.series.values())), None)

    async def halts(self) -> list[str]:
        return [halt for series in await self._stored() if (halt := await read_halt(series))]

    async def recover(self, skip: int | None, accepted_loss: int) -> list[str]:
        witnesses = self.context.cluster.witnesses
        await witnesses.connect()
        if witnesses.required and witnesses.why_no_majority():
            return []  # the masters resume first, since `migrate` refills no witness before that
        done = []
        for series in await self._stored():
            with suppress(UnknownTagError):
                done.append(await series.keeper.resume(skip, accepted_loss))
        return list(filter(None, done))

    async def _stored(self) -> list[Series]:
        """With the home lost or moving, the other masters must still be able to resume."""
        home = self.context.cluster.roster.home
        names = await stored_series(home.store) if home and home.up else []
        self.add(names)
        return [self.series[name] for name in names]

    def samples(self) -> list[Sample]:
        return [sample for series in self.series.values() for sample in _samples(series)]


def _samples(series: Series) -> Iterator[Sample]:
    labels, usage = {"series": series.name}, series.usage
    yield Sample("segment_series_issued_total", "New numbers.", labels, usage.issued)
    if series.keeper.rules and series.keeper.rules.ledger:
        text = "Numbers given again for a known key."
        yield Sample("segment_series_replayed_total", text, labels, usage.replayed)
        yield Sample("segment_series_voided_total", "Numbers voided.", labels, usage.voided)
    text = "The fullest current counter's share of the numbers that fit."
    yield Sample("segment_series_padding_used_ratio", text, labels, usage.share, "max")
    halted = bool(series.halt())
    yield Sample("segment_series_halted", "1 while it waits for recover.", labels, +halted, "max")
