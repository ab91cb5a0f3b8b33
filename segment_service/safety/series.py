"""Series behind the guard: a head is measured against marks and witnesses before it is used.

None of this needs a series' settings, so every node does it for every series. What is then done
about a loss does need them, and is left to `generators/series/keeper.py`.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, NamedTuple

from segment_service.errors import UnavailableError
from segment_service.records.series import LOST_KEY, SERIES_PINS, USED_KEY, SeriesState
from segment_service.records.stored import update_record
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import Records, Store
from segment_service.stores.series import Edit, View
from segment_service.system.races import Races

from . import rules, totals
from .guard import Guard
from .marks import HOME_PREFIX, MarksFile, SeriesMark
from .rules import Majority, SeriesRepair, Term
from .totals import Totals
from .witness import Raise
from .witnesses import Witnesses

# Gives the home's guard, after a new handshake if the last is older than so many seconds.
Home = Callable[[float], Awaitable[Guard]]

_MOST_PATIENCE = 8


class Measured(NamedTuple):
    """A head whose losses are all in its state. It was confirmed as it stands."""

    guard: Guard
    changes: int  # the guard's, at that time
    state: SeriesState
    view: View


def pinned_in(read: Records) -> list[str]:
    """The names of the series, from a read that includes `SERIES_PINS`."""
    return [key.split("/")[2] for key in read.items if key.startswith(SERIES_PINS)]


async def stored_series(store: Store) -> list[str]:
    """Where no series was ever used, a role may have no right to their tables."""
    return await store.series.names() if (await store.records(SERIES_PINS, USED_KEY)).items else []


async def note_series_used(store: Store) -> None:
    await update_record(store, USED_KEY, lambda _: {"used": True})


async def store_repair(store: Store, name: str, view: View, repair: SeriesRepair) -> bool:
    edit = Edit(repair.weight, repair.state.text())
    return await store.series.edit(view.condition(name), edit) is not None


class SeriesGuard:
    def __init__(
        self,
        home: Home,
        home_trust: float,
        file: MarksFile,
        witnesses: Witnesses,
        settings: SegmentSettings,
        random: Random,
    ) -> None:
        """A store counts as the home for `home_trust` seconds after it last said so."""
        self._home, self._home_trust = home, home_trust
        self._marks = file.for_store()
        self._witnesses = witnesses
        self._settings = settings
        self._random = random
        self._totals: dict[str, Totals] = {}

    def identify(self, cluster_id: str, home_address: str) -> None:
        """The marks are kept by both, so that they outlive either."""
        if (names := [HOME_PREFIX + cluster_id, HOME_PREFIX + home_address]) != self._marks.names:
            self._marks.identify(*names)

    def totals(self, name: str) -> Totals:
        if name not in self._totals:
            interval = self._settings.watch_interval
            self._totals[name] = Totals(name, self._marks, self._witnesses, interval)
        return self._totals[name]

    async def read(self, name: str, *, operator: bool = False, **wanted: Any) -> Measured:
        """Read as `SeriesStore.read` does. Hold the lock of `totals`.

        An `operator` may use a halted store.
        """
        totals, witnesses = self.totals(name), self._witnesses
        races = Races(f"series {name!r}", hint="Are there two primaries?")
        waited_for: list[tuple[int, int]] = []
        while True:
            races.count_try()
            guard = await self._home(math.inf)
            changes, active = guard.changes, witnesses.active
            # Marks and witnesses are read first, so a head below them has truly lost something.
            mark, said = totals.mark(), await totals.ask()
            view = await guard.store.series.read(name, **wanted)
            state = SeriesState.parse(view.head.state) if view.head else None
            # If they differ, the term is read after the head: it is then no older than the head's.
            differs = self._is_outdated(state, guard.term) or not guard.covers(view.instance)
            if differs and (await self._home(0) is not guard or active != witnesses.active):
                continue
            if (error := guard.why_not()) and not (operator and guard.halted):
                raise error
            if changes != guard.changes or not guard.covers(view.instance):
                continue
            if not await self._is_noted(guard, name, view, state):
                continue
            assert state
            if state.witnessed and not active and (error := witnesses.why_no_majority()):
                raise error
            ballots = (said.ballot, state.ballot) if active else (state.ballot, state.ballot)
            if await self._wait_for_other_node(totals, ballots, waited_for):
                continue
            went_back = view.total < max(mark.total, said.total) or state.ballot < mark.ballot
            # A late mark goes first, since the total also holds what has been made up for.
            if late := rules.add_late_mark(state, mark):
                await store_repair(guard.store, name, view, late)
            elif went_back or state.frozen or not state.measured or ballots[0] != ballots[1]:
                await self._measure(guard, name, view, mark, max(ballots))
            elif await self.confirm(
                name, head := Measured(guard, changes, state, view), view.total
            ):
                return head

    async def confirm(self, name: str, head: Measured, total: int, *, is_use: bool = True) -> bool:
        """Call before a number leaves. False if the head must be read again first."""
        totals = self.totals(name)
        if await self._home(self._home_trust) is not head.guard:
            return False
        if self._witnesses.active and not await totals.tell_witnesses(head.state, total):
            return False
        if head.changes != head.guard.changes:
            return False
        totals.note(
            head.state, total, head.view.head.revision if is_use and head.view.head else None
        )
        return True

    async def follow(self, names: Iterable[str]) -> None:
        """A round of the watch, so that this node's marks cover the other nodes' draws."""
        now = asyncio.get_running_loop().time
        for name in names:
            totals = self.totals(name)
            if now() > totals.confirmed_at + self._settings.watch_interval / 2:
                with suppress(UnavailableError):  # a draw reports it
                    await self.measure(name)

    async def measure(self, name: str) -> None:
        async with self.totals(name).lock:
            await self.read(name)

    async def is_below_marks(self, store: Store, pinned: list[str]) -> bool:
        for name in dict.fromkeys([*pinned, *self._totals]):
            marked = self._marks.series(name).total
            if not (marked or name in pinned):
                continue
            view = await store.series.read(name)
            if view.total < marked:
                return True
            if view.head and not self._witnesses.active:  # it may go back again before a verdict
                ballot = SeriesState.parse(view.head.state).ballot
                self._marks.see_series(name, view.total, ballot, 0)
        return False

    async def note_all(self, guard: Guard) -> list[str]:
        """Bring every head in this master into its term, and return the series' names."""
        names = await stored_series(guard.store)
        for name in names:
            races = Races(f"series {name!r}")
            while True:
                races.count_try()
                view = await guard.store.series.read(name)
                await guard.refresh()
                if error := guard.why_not():
                    raise error
                state = SeriesState.parse(view.head.state) if view.head else None
                if not guard.covers(view.instance):
                    continue
                if state is None or await self._is_noted(guard, name, view, state):
                    break
        return names

    async def set_witnessed(self, store: Store, witnessed: bool) -> None:
        """The new revision stops the draws of every node that has not heard of this."""
        for name in await stored_series(store):
            races = Races(f"series {name!r}")
            while (view := await store.series.read(name)).head:
                races.count_try()
                if (state := SeriesState.parse(view.head.state)).witnessed == witnessed:
                    break
                new = replace(state, witnessed=witnessed)
                await store_repair(store, name, view, SeriesRepair(new))

    async def for_witnesses(self, store: Store) -> dict[str, Raise]:
        raises: dict[str, Raise] = {}
        for name in await stored_series(store):
            if head := (await store.series.read(name)).head:
                state = SeriesState.parse(head.state)
                raises[totals.ENTRY_PREFIX + name] = partial(totals.filled, state, head.total)
        return raises

    def _is_outdated(self, state: SeriesState | None, term: Term | None) -> bool:
        if state is None or term is None or state.term != term.name or state.frozen:
            return True
        return state.witnessed != self._witnesses.must_claim(state.witnessed)

    async def _is_noted(
        self, guard: Guard, name: str, view: View, state: SeriesState | None
    ) -> bool:
        """Whether the head is in the guard's term. If not, try to bring it there."""
        term, new = guard.term, state
        assert term
        if new is None or new.term != term.name:
            new = rules.note_loss(state, term, view.now_ms, self._settings)
        if state is None:
            await note_series_used(guard.store)
            lost = (await guard.store.records(LOST_KEY)).items.get(LOST_KEY)
            new = replace(new, frozen=bool(lost and lost.value["lost"]))
        new = replace(new, witnessed=self._witnesses.must_claim(new.witnessed))
        if new != state:
            await store_repair(guard.store, name, view, SeriesRepair(new))
        return new == state

    async def _wait_for_other_node(
        self, totals: Totals, ballots: tuple[int, int], waited_for: list[tuple[int, int]]
    ) -> bool:
        """If the witnesses' ballot is not the head's, another node may be between its two steps.

        Each new ballot undoes the one under way. So a node waits longer each time, and only the
        one that entered the newest goes on at once.
        """
        if ballots[0] in (ballots[1], totals.entered) or ballots in waited_for:
            return False
        patience = min(2 ** len(waited_for), _MOST_PATIENCE)
        waited_for.append(ballots)
        await asyncio.sleep(patience * self._random.uniform(0.02, 0.2))
        return True

    async def _measure(
        self, guard: Guard, name: str, before: View, mark: SeriesMark, latest: int
    ) -> None:
        term, witnesses = guard.term, self._witnesses
        # By the clock, so that a ballot that a rewind lost never comes again.
        ballot = max(latest + 1, mark.ballot + 1, before.now_ms)
        said = await self.totals(name).enter(ballot)
        view = await guard.store.series.read(name)
        if said is None or view.condition(name)[:3] != before.condition(name)[:3]:
            return
        majority = await witnesses.look() if witnesses.required else Majority.LACKING
        if majority is not Majority.WHOLE and term and term.needs_witnesses:
            raise UnavailableError(f"too few witnesses can say what series {name!r} lost")
        assert view.head
        fence_ms = view.now_ms + round(1000 * self._settings.rewind_grace)
        state, whole = SeriesState.parse(view.head.state), majority is Majority.WHOLE
        repair = rules.measure_loss(state, view.total, mark, said, whole, ballot, fence_ms)
        await store_repair(guard.store, name, view, repair)
