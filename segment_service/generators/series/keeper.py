"""A series' way to its store. The guard finds any loss, and here the series makes up for it."""

import asyncio
import logging
import math
from typing import Any

from segment_service.errors import UnavailableError
from segment_service.generators.contract import Context
from segment_service.records.pins import Pin
from segment_service.safety import rules as safety
from segment_service.safety.series import store_repair
from segment_service.stores.series import Draw, Drawn, Edit, SeriesStore, View
from segment_service.system.races import Races

from .head import CheckedHead, halt_text

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, context: Context, name: str) -> None:
        settings = context.settings.series[name]
        self.name = name
        self.rules = settings.rules()
        self.pin = Pin(context.records, "series", name, settings.pin())
        self.known: CheckedHead | None = None
        self._cluster = context.cluster
        self._guard = context.cluster.series
        self._totals = self._guard.totals(name)
        self.lock = self._totals.lock  # hold it for every call

    def __str__(self) -> str:
        return f"series {self.name!r}"

    async def close(self) -> None:
        await self.pin.close()

    def store(self) -> SeriesStore:
        return self._cluster.roster.need_home().store.series

    def may_change_at(self) -> float:
        """From when every node knows of this process, on the loop's clock.

        After a failover the nodes can then tell whether anyone who drew a number is unheard.
        """
        home = self._cluster.roster.home
        return home.guard.known_at if home and not self._cluster.witnesses.required else 0

    async def wait_until_known(self) -> None:
        if (seconds := self.may_change_at() - asyncio.get_running_loop().time()) > 0:
            if seconds == math.inf:
                raise UnavailableError("this node is not yet on its store's list")
            await asyncio.sleep(seconds)

    async def current(self) -> CheckedHead:
        """The head for the next draw. The store is read only if something speaks against it."""
        await self.wait_until_known()
        known, witnesses = self.known, self._cluster.witnesses
        if known and known.is_open and self.pin.holds and self._is_in_term(known):
            said = await self._totals.ask()
            agreed = not witnesses.active or said.ballot == known.state.ballot
            if agreed and known.state.witnessed == witnesses.must_claim(known.state.witnessed):
                least = max(known.condition.least_total, said.total, self._totals.mark().total)
                known.condition = known.condition._replace(least_total=least)
                return known
        return (await self.read())[0]

    async def draw(self, known: CheckedHead, draw: Draw) -> Drawn | None:
        if drawn := await known.store.draw(known.condition, draw):
            known.set_clock(drawn.now_ms)
            await self._confirm(known, drawn.total)
        return drawn

    async def edit(self, known: CheckedHead, edit: Edit) -> bool:
        """False if it was refused; then read again."""
        await self.wait_until_known()
        if (total := await known.store.edit(known.condition, edit)) is not None:
            await self._confirm(known, total, is_use=False)
        return total is not None

    async def read(self, *, operator: bool = False, **wanted: Any) -> tuple[CheckedHead, View]:
        """Read as `SeriesStore.read` does, after any repair. What it returns is confirmed.

        An `operator` may use a halted store, and finds a plain series' loss left for `resume`.
        """
        await self.pin.require()
        races = Races(str(self))
        while True:
            races.count_try()
            measured = await self._guard.read(self.name, operator=operator, **wanted)
            old, view = measured.state, measured.view
            repair = safety.make_up_for_loss(self.rules, old, view.now_ms)
            if repair is None or (operator and not self.rules.ledger):
                self.known = CheckedHead(self.name, self.rules, measured)
                return self.known, view
            if not await store_repair(measured.guard.store, self.name, view, repair):
                continue
            if repair.state.halted:
                log.error("%s", halt_text(self.name, self.rules, repair.state))
            else:
                text = "%s went back in time. Each of its counters skips %d numbers"
                log.error(text, self, repair.state.skipped(0) - old.skipped(0))

    async def resume(self, skip: int | None) -> str | None:
        """For `recover`. Says what was done, if anything was to do."""
        async with self.lock:
            races = Races(str(self))
            while True:
                races.count_try()
                known, view = await self.read(operator=True)
                if not (known.state.halted or (known.state.has_loss and skip)):
                    return None
                if not (repair := safety.resume_series(self.rules, known.state, skip, view.now_ms)):
                    return (
                        f"{self.name} stays halted: its ledger needs `series import` first,"
                        " with the numbers and keys that your application holds"
                    )
                if await self.edit(known, Edit(repair.weight, repair.state.text())):
                    raised = repair.weight or repair.state.stated
                    how = f"raised by {raised:,}" if raised else "kept as they are"
                    return f"{self.name} resumed, with its counters {how}"

    def _is_in_term(self, known: CheckedHead) -> bool:
        home, guard = self._cluster.roster.home, known.measured.guard
        is_home = home is not None and home.guard is guard
        return is_home and guard.changes == known.measured.changes and not guard.halted

    async def _confirm(self, known: CheckedHead, total: int, *, is_use: bool = True) -> None:
        confirmed = await self._guard.confirm(self.name, known.measured, total, is_use=is_use)
        if not confirmed or self.may_change_at() > asyncio.get_running_loop().time():
            self.known = None
            raise UnavailableError("its store was replaced or checked meanwhile")
        known.condition = known.condition._replace(least_total=total)
