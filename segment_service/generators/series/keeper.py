"""A series' way to its store. Nothing passes until the head is known not to have gone back.

Marks and witnesses are read before the head, so a head below them has truly lost something.
"""

import asyncio
import logging
from dataclasses import replace
from typing import Any

from segment_service.cluster.master import Master
from segment_service.cluster.membership import HOME_TRUST_SECONDS, MembershipRecord
from segment_service.cluster.nodes import Life
from segment_service.errors import UnavailableError
from segment_service.generators.contract import Context
from segment_service.records.pins import Pin
from segment_service.stores.base import RACES
from segment_service.stores.series import series_store
from segment_service.stores.series.base import Draw, Drawn, Edit, Guard, SeriesStore, View

from . import rewinds
from .known import HaltedError, Known, halt_text
from .rewinds import Evidence, Mark, Repair, Testimony
from .state import Place, State
from .totals import Totals

log = logging.getLogger(__name__)

LOST_KEY = "series/lost"  # a record: the home was lost, so a series with no head may not be new
_MOST_PATIENCE = 8


class Keeper:
    def __init__(self, context: Context, name: str) -> None:
        settings = context.settings.series[name]
        self.name = name
        self.rules = settings.rules()
        self.pin = Pin(context.records, "series", name, settings.pin())
        self.lock = asyncio.Lock()  # hold it for every call, so that marks rise in order
        self.known: Known | None = None
        self.totals = Totals(context.cluster, name)
        self._context = context
        self._cluster = context.cluster
        self._stores: dict[Master, SeriesStore] = {}

    def __str__(self) -> str:
        return f"series {self.name!r}"

    async def close(self) -> None:
        await self.pin.close()

    def store(self) -> SeriesStore:
        home = self._cluster.roster.need_home()
        if home not in self._stores:
            self._stores[home] = series_store(home.store)
        return self._stores[home]

    async def current(self) -> Known:
        """The head for the next draw. The store is read only if something speaks against it."""
        known, witnesses = self.known, self._cluster.witnesses
        if known and known.is_open and self.pin.holds and self._is_home(known):
            said = await self.totals.ask()
            agreed = not witnesses.active or said.epoch == known.state.epoch
            if agreed and known.state.witnessed == witnesses.required:
                least = max(known.guard.least_total, said.total)
                known.guard = known.guard._replace(least_total=least)
                return known
        return (await self.read())[0]

    async def draw(self, known: Known, draw: Draw) -> Drawn | None:
        if drawn := await known.store.draw(known.guard, draw):
            known.set_clock(drawn.now_ms)
            await self._confirm_change(known, drawn.total)
        return drawn

    async def edit(self, known: Known, edit: Edit) -> bool:
        """False if it was refused; then read again."""
        if (total := await known.store.edit(known.guard, edit)) is not None:
            await self._confirm_change(known, total)
        return total is not None

    async def read(self, *, operator: bool = False, **wanted: Any) -> tuple[Known, View]:
        """Read as `SeriesStore.read` does, after any repair. What it returns is confirmed.

        An `operator` may use a halted store, and halts a series in doubt for `recover` to decide.
        """
        await self.pin.require()
        witnesses, waited_for = self._cluster.witnesses, list[tuple[int, int]]()
        for _ in range(RACES):
            home, store = self._cluster.roster.need_home(), self.store()
            mark, said = self.totals.mark(home), await self.totals.ask()
            view = await store.read(self.name, **wanted)
            state, total = (
                (State.parse(view.head.state), view.head.total) if view.head else (None, 0)
            )
            if not await self._trust(home, view, state, operator):
                continue
            place = Place.of(self._membership(), view.server)
            epochs = (said.epoch, state.epoch if state else 0)
            if witnesses.active and await self._wait_for_other_node(epochs, waited_for):
                continue
            if (
                state is None
                or state.frozen  # by a move that has ended
                or not state.place.is_same(place)
                or total < max(mark.total, said.total)
                or state.epoch < mark.epoch
                or state.witnessed != witnesses.required
                or (witnesses.active and epochs[0] != epochs[1])
            ):
                await self._begin_epoch(home, view, mark, max(epochs), operator)
                continue
            known = Known(self.rules, home, store, _guard(self.name, view), state)
            known.set_clock(view.now_ms)
            repair = rewinds.add_late_mark(self.rules, state, mark, view.now_ms)
            if not repair and home.trust.era not in (None, state.era):
                repair = Repair(replace(state, era=home.trust.era), 0)
            if repair:
                await self._repair(store, view, repair)
            elif await self._confirm(known, total):
                self.known = known
                return known, view
        raise UnavailableError(f"other nodes keep changing {self}. Are there two primaries?")

    async def _wait_for_other_node(
        self, epochs: tuple[int, int], waited_for: list[tuple[int, int]]
    ) -> bool:
        """If the witnesses' epoch is not the head's, another node may be between its two steps.

        Each new epoch undoes the one under way. So a node waits longer each time, and only the
        one that entered the newest goes on at once.
        """
        if epochs[0] in (epochs[1], self.totals.entered) or epochs in waited_for:
            return False
        patience = min(2 ** len(waited_for), _MOST_PATIENCE)
        waited_for.append(epochs)
        await asyncio.sleep(patience * self._context.random.uniform(0.02, 0.2))
        return True

    async def _trust(self, home: Master, view: View, state: State | None, operator: bool) -> bool:
        """Have the rewind guard's verdict on the server that answered. False if that changed."""
        life = Life(*view.server)
        witnessed = state is None or state.witnessed == self._cluster.witnesses.required
        place = Place.of(self._membership(), view.server)
        moved = state and (state.frozen or state.place.home != place.home)
        if moved or not witnessed or not home.trust.covers(life):
            active = self._cluster.witnesses.active
            await self._cluster.handshake(home)
            if self._cluster.roster.home is not home or active != self._cluster.witnesses.active:
                return False
        if error := home.trust.why_not():
            if not operator:
                raise HaltedError(error.text, hint=error.hint) if home.halted else error
            return True
        return home.trust.covers(life)

    async def _begin_epoch(
        self, home: Master, before: View, mark: Mark, latest: int, operator: bool
    ) -> None:
        store, settings = self.store(), self._context.settings.segment
        # By the clock, so that an epoch that a rewind lost never comes again.
        epoch = max(latest + 1, mark.epoch + 1, before.now_ms)
        said: Testimony | None = await self.totals.enter(epoch)
        view = await store.read(self.name)
        if said is None or _guard(self.name, view)[:3] != _guard(self.name, before)[:3]:
            return
        state, total = (State.parse(view.head.state), view.head.total) if view.head else (None, 0)
        place, era = Place.of(self._membership(), view.server), home.trust.era
        exact = await self.totals.is_exact(said)
        if state:
            abandoned = state.place.home != place.home
            suspect = not state.is_sound_at(place, era, home.store.has_server)
        else:
            record = (await home.store.records(LOST_KEY)).items.get(LOST_KEY)
            abandoned = bool(record and record.value["lost"])
            # A store that is in doubt may be a backup from before the series' first use.
            suspect = abandoned or home.trust.why_not() is not None
        required = self._cluster.witnesses.required
        seen = Evidence(state, total, place, era, view.now_ms, mark, said, required, exact, suspect)
        halt = (operator and not exact) or (abandoned and not mark.total and not exact)
        grace_ms = round(settings.rewind_grace * 1000)
        repair = rewinds.begin_epoch(self.rules, epoch, seen, grace_ms, halt=halt)
        if self.known and not self.known.state.place.is_same(place) and not exact:
            # Even after a mere restart, each running node first compares its mark.
            fence_ms = view.now_ms + min(grace_ms, round(1200 * settings.watch_interval))
            fenced = replace(repair.state, fence_ms=max(fence_ms, repair.state.fence_ms))
            repair = repair._replace(state=fenced)
        await self._repair(store, view, repair)

    async def _repair(self, store: SeriesStore, view: View, repair: Repair) -> None:
        state, old = repair.state, view.head and State.parse(view.head.state)
        if await store.edit(_guard(self.name, view), Edit(repair.weight, state.text())) is None:
            return
        if state.halted and (repair.weight or not (old and old.halted)):
            log.error("%s", halt_text(self.name, self.rules, state))
        elif skipped := state.skipped(0) - (old.skipped(0) if old else 0):
            log.error("%s went back in time. Each of its counters skips %d numbers", self, skipped)

    def _membership(self) -> MembershipRecord:
        membership = self._cluster.roster.membership
        assert membership
        return membership

    def _is_home(self, known: Known) -> bool:
        place = known.state.place
        same = self._cluster.roster.home is known.home and not known.home.halted
        return same and Place.of(self._membership(), place.server).home == place.home

    async def _confirm(self, known: Known, total: int) -> bool:
        if asyncio.get_running_loop().time() > known.home.handshake_at + HOME_TRUST_SECONDS:
            await self._cluster.handshake(known.home)
        moved = self._cluster.roster.home is not known.home
        if moved or not await self.totals.confirm(known.state, total):
            return False
        known.guard = known.guard._replace(least_total=total)
        return True

    async def _confirm_change(self, known: Known, total: int) -> None:
        if not await self._confirm(known, total):
            self.known = None
            raise UnavailableError("its store was replaced or checked meanwhile")


def _guard(name: str, view: View) -> Guard:
    head = view.head
    return Guard(name, head.revision if head else None, view.server, head.total if head else 0)
