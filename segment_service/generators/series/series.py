"""One series on one node: its parts, and the upkeep that runs beside its draws."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from segment_service.core.series.inputs import checked_text, parse_day
from segment_service.core.series.rules import Rules
from segment_service.errors import (
    BadInputError,
    ConfigError,
    StoreSetupError,
    UnavailableError,
    UnknownTagError,
)
from segment_service.generators.contract import Attempt, Context, Options, TryOne
from segment_service.stores.series import Counter, Edit
from segment_service.system.tasks import Background

from .draws import Draws
from .head import CheckedHead
from .keeper import Keeper
from .ledger import void_number
from .reader import Reader
from .usage import Usage

log = logging.getLogger(__name__)

_DROP_PAUSE = 0.05  # between two deletes, so that draws get their turn
_RETRY_PAUSE = 0.1
_ESCAPED = re.compile(r'["\\]|[^ -~]')  # by `json.dumps`
_REPORTED_BY_A_DRAW = (UnavailableError, UnknownTagError, ConfigError, BadInputError)


class Series:
    def __init__(self, context: Context, name: str) -> None:
        self.name = name
        self.keeper = Keeper(context, name, context.settings.series.get(name))
        self.usage = Usage(name)
        self.reader = Reader(self.keeper, context.settings.segment.wait)
        self.context = context
        timing = context.settings.segment
        self._draws = Draws(self.keeper, self.usage, timing.wait, timing.watch_interval)
        self._tasks = Background()
        self._watched = False
        self._tidied: object = None

    async def take(self, count: int, options: Options) -> list[str]:
        rules, key = self.keeper.rules, options.get("key")
        if rules is None:
            rules = await self._first_rules()
        elif key is not None and not rules.ledger:  # one may have been added a moment ago
            rules = (await self.keeper.load()).rules
        key, scope = rules.checked_key(key), rules.checked_scope(options.get("scope", ""))
        day = parse_day(text) if (text := options.get("date")) else None
        self.watch()
        return await self._draws.request(scope, day, count, key or "")

    async def void(
        self, scope: str, number: str, reason: str, by: str | None = None
    ) -> dict[str, Any]:
        return await void_number(self.keeper, self.usage, scope, number, reason, by)

    async def _first_rules(self) -> Rules:
        """A store that is down gets as long as it would for a draw."""
        wait = self.context.settings.segment.wait
        cause = f"the home store did not answer within {wait:g} s"
        with suppress(TimeoutError):
            async with asyncio.timeout(wait), self.keeper.lock:  # so one read serves all who wait
                while not (rules := self.keeper.rules):
                    try:
                        await self.keeper.load()
                    except StoreSetupError:
                        raise
                    except UnavailableError as error:
                        cause = str(error)
                        await asyncio.sleep(_RETRY_PAUSE)
                return rules
        raise UnavailableError(f"no number from {self.keeper}: {cause}")

    def bind(self, scope: str, *, keyed: bool) -> TryOne | None:
        """A call that draws one of today's numbers. It takes a ledger's key, or else ""."""
        rules = self.keeper.rules
        if not rules or keyed != rules.ledger or _ESCAPED.search(rules.template.text + scope):
            return None
        request = partial(self._draws.request, rules.checked_scope(scope), None, 1)
        self.watch()
        if not keyed:
            return request

        def with_key(key: str) -> Attempt:
            try:
                return request(checked_text("key", key))
            except BadInputError:
                return None

        return with_key

    def halt(self) -> str | None:
        known = self.keeper.known
        return known.halt() if known and known.state.halted else None

    def trouble(self) -> str | None:
        """Why a draw failed, if the store or the witnesses have taken no write since."""
        return self._draws.troubles.first

    def watch(self) -> None:
        """Follow the head from now on, so that a loss is made up for with no caller."""
        if not self._watched:
            self._watched = True
            self._tasks.spawn(self._follow())
            self._tasks.spawn(self._keep_tidy())

    async def close(self) -> None:
        self._watched = True
        await self._tasks.close()
        await self._draws.close()

    async def _pause(self) -> None:
        interval = self.context.settings.segment.watch_interval
        await asyncio.sleep(interval * self.context.random.uniform(0.9, 1.0))

    async def _follow(self) -> None:
        while True:
            await self._pause()
            with suppress(*_REPORTED_BY_A_DRAW):
                async with self.keeper.lock:
                    await self.keeper.read()

    async def _keep_tidy(self) -> None:
        while True:
            await self._pause()
            with suppress(*_REPORTED_BY_A_DRAW):
                if known := self.keeper.known:
                    await self._tidy(known)

    async def _tidy(self, known: CheckedHead) -> None:
        """Whenever it may have changed: apply `keep_days`, and find the fullest counter."""
        rules, today = known.rules, known.rules.today(known.now_ms())
        self.usage.enter(period := rules.periods.of(today))
        # Closing is for good, so this machine's clock must agree with the store's.
        oldest = rules.oldest_period(min(today, rules.today(int(self.context.wall() * 1000))))
        # Other nodes' draws can fill a counter only as fast as they raise the total.
        percent = 100 * known.condition.least_total // max(known.room(period, ""), 1)
        due = (period, oldest, known.state.measured_ms, known.state.skips, rules, percent)
        if due == self._tidied or known.state.halted:
            return
        if oldest and not await self._drop_before(oldest):
            return
        if not self.context.embedded:  # it has no metrics
            self.usage.forget()
            fullest = await known.store.fullest(self.name, period) or Counter(period, "", 0)
            self.usage.note(known, [(fullest, fullest.used)])
        self._tidied = due

    async def _drop_before(self, oldest: int) -> bool:
        """Close the periods first, so that no counter can be made again once it is deleted."""
        while True:
            async with self.keeper.lock:
                known = (await self.keeper.read()).known
                known.require_open()
                if known.state.closed_before < oldest:
                    state = replace(known.state, closed_before=oldest)
                    if not await self.keeper.edit(known, Edit(state=state.text())):
                        return False
                elif not await known.store.drop(known.condition, oldest):
                    return True
            await asyncio.sleep(_DROP_PAUSE)
