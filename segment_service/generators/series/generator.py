"""All the series of a node, behind the contract of every kind of ID."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress

from segment_service.core.kinds import SERIES
from segment_service.errors import BadInputError, UnavailableError, UnknownTagError
from segment_service.generators.contract import Attempt, Context, Generator, Options, Sample, TryOne
from segment_service.records.series import LOST_KEY
from segment_service.records.stored import update_record
from segment_service.stores.base import Finding
from segment_service.system.tasks import on_each

from .examine import examine, read_halt
from .series import Series

_ESCAPED = re.compile(r'["\\]|[^ -~]')  # by `json.dumps`


class SeriesGenerator(Generator):
    kind = SERIES

    def __init__(self, context: Context) -> None:
        self.context = context
        self.series = {name: Series(context, name) for name in context.settings.series}

    def named(self, name: str) -> Series:
        if (series := self.series.get(name)) is None:
            raise UnknownTagError(
                f"there is no series {name[:64]!r}",
                hint="Declare it in a [series.NAME] section of the settings",
            )
        return series

    def scope(self, name: str) -> str:
        return f"{SERIES.name}/{name}"

    async def take(self, name: str, count: int, options: Options) -> list[str]:
        """The options are `scope`, `date` and `key`."""
        return await self.named(name).take(count, options)

    def try_one(self, name: str) -> Attempt:
        draw = self.bind(name, {}, keyed=False)
        return draw("") if draw else None

    def bind(self, name: str, options: Options, *, keyed: bool) -> TryOne | None:
        series, scope = self.series.get(name), options.get("scope", "")
        if not series or keyed != series.rules.ledger:
            return None
        try:
            return None if _ESCAPED.search(series.settings.format + scope) else series.bind(scope)
        except BadInputError:
            return None

    async def start(self) -> None:
        """Refuse changed settings. If the store is down, the first use checks them instead."""
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(self.context.settings.segment.store_timeout):
                for series in self.series.values():
                    await series.keeper.pin.require()
        if not self.context.embedded:
            for series in self.series.values():
                series.watch()
                with suppress(UnavailableError):  # so that no caller has to wait for this
                    await series.keeper.wait_until_known()

    async def close(self) -> None:
        await on_each(self.series.values(), Series.close)

    async def check(self) -> list[Finding]:
        return [finding for series in self.series.values() for finding in await examine(series)]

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
        states = [each.keeper.known for each in self.series.values()]
        return next((known.halt() for known in states if known and known.state.halted), None)

    async def halts(self) -> list[str]:
        if not self._can_be_reached():
            return []
        return [halt for series in self.series.values() if (halt := await read_halt(series))]

    async def recover(self, skip: int | None) -> list[str]:
        if not self._can_be_reached():
            return []
        witnesses = self.context.cluster.witnesses
        await witnesses.connect()
        if witnesses.required and witnesses.why_no_majority():
            return []  # the masters resume first, since `migrate` refills no witness before that
        done = [text for each in self.series.values() if (text := await each.keeper.resume(skip))]
        store = self.context.cluster.roster.need_home().store
        await update_record(store, LOST_KEY, lambda old: old and {"lost": False})
        return done

    def _can_be_reached(self) -> bool:
        """With the home lost or moving, the other masters must still be able to resume."""
        home = self.context.cluster.roster.home
        return bool(self.series) and home is not None and home.up

    def samples(self) -> list[Sample]:
        return [sample for series in self.series.values() for sample in _samples(series)]


def _samples(series: Series) -> Iterator[Sample]:
    labels, usage, known = {"series": series.name}, series.usage, series.keeper.known
    yield Sample("segment_series_issued_total", "New numbers.", labels, usage.issued)
    if series.rules.ledger:
        text = "Numbers given again for a known key."
        yield Sample("segment_series_replayed_total", text, labels, usage.replayed)
        yield Sample("segment_series_voided_total", "Numbers voided.", labels, usage.voided)
    text = "The fullest current counter's share of the numbers that fit."
    yield Sample("segment_series_padding_used_ratio", text, labels, usage.share, "max")
    halted = bool(known and known.state.halted)
    yield Sample("segment_series_halted", "1 while it waits for recover.", labels, +halted, "max")
