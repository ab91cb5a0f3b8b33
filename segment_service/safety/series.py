"""Series behind the guard: a head is measured against marks and witnesses before it is used.

What is then done about a loss that no witness can give back is left to
`generators/series/keeper.py`.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from segment_service.errors import ConfigError, UnavailableError, UnknownTagError
from segment_service.records.pins import pin_key
from segment_service.records.series import SERIES_PINS, SeriesState
from segment_service.records.stored import update_record
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import MIGRATE_HINT, Records, Store
from segment_service.stores.series import Edit, View
from segment_service.system.races import Races
from segment_service.system.tasks import Background

from . import claims, rules
from .claims import Slots
from .copies import HEAD_PREFIX, Copies, Measured
from .guard import Guard
from .marks import HOME_PREFIX, Marks, MarksFile, SeriesMark
from .panels import Panel, Voters
from .rules import Majority, SeriesRepair, Term
from .witnesses import Witnesses

# Gives the home's guard, after a new handshake if the last is older than so many seconds.
Home = Callable[[float], Awaitable[Guard]]

RIPEN_SECONDS = 0.2  # a fill leaves a counter this long to the claims that are on their way


def unknown_series(name: str) -> UnknownTagError:
    return UnknownTagError(
        f"there is no series {name[:64]!r}", hint="`segment-service series create` makes one"
    )


def pinned_in(read: Records) -> list[str]:
    """The names of the series, from a read that includes `SERIES_PINS`."""
    return [key.split("/")[2] for key in read.items if key.startswith(SERIES_PINS)]


async def stored_series(store: Store) -> list[str]:
    """Where there is no series, a role may have no right to their tables."""
    return await store.series.names() if (await store.records(SERIES_PINS)).items else []


async def store_repair(store: Store, name: str, view: View, repair: SeriesRepair) -> bool:
    edit = Edit(repair.weight, repair.state.text())
    return await store.series.edit(view.condition(name), edit) is not None


async def store_new_head(store: Store, name: str, view: View, state: SeriesState) -> bool:
    await update_record(store, pin_key("series", name), lambda old: old or state.defined.created)
    return await store_repair(store, name, view, SeriesRepair(state))


def with_witnessed(name: str, state: SeriesState, held: Slots) -> SeriesState:
    """The state, raised to what the witnesses hold of it."""
    own = state.slots()
    if "created" not in held:
        return state
    if own and own["created"] != held["created"]:
        raise ConfigError(
            f"the witnesses know the series {name!r} with other settings: {held['created'][0]}",
            hint="Numbers were issued under those. Use a series of another name",
        )
    return state.with_slots(claims.merged([own, held]))


class _Interval(NamedTuple):
    began: float
    total: int
    revision: int | None  # a skip or an import changes it, and is no use of the series


class Total:
    """This node's mark for one series."""

    def __init__(self, name: str, marks: Marks, interval: float) -> None:
        self.lock = asyncio.Lock()  # one change at a time, so that none refuses another
        self.noted_at = float("-inf")
        self._name, self._marks, self._seconds = name, marks, interval
        self._interval = _Interval(0, 0, None)

    def mark(self) -> SeriesMark:
        return self._marks.series(self._name)

    def note(self, state: SeriesState, total: int, revision: int | None) -> None:
        """Mark the total, and how fast it grows."""
        now = self.noted_at = asyncio.get_running_loop().time()
        began, total_then, revision_then = self._interval
        intervals = (now - began) / self._seconds
        is_use = revision is not None and revision == revision_then and state.filled
        used = int((total - total_then) / max(intervals, 1)) if is_use else 0
        if intervals >= 1 or not is_use:
            self._interval = _Interval(now, total, revision)
        self._marks.see_series(self._name, total, state.measured_ms, max(used, min(total, 1)))


class SeriesGuard:
    def __init__(
        self,
        home: Home,
        home_trust: float,
        file: MarksFile,
        witnesses: Witnesses,
        settings: SegmentSettings,
    ) -> None:
        """A store counts as the home for `home_trust` seconds after it last said so."""
        self._home, self._home_trust = home, home_trust
        self._marks = file.for_store()
        self._witnesses = witnesses
        self._settings = settings
        self._totals: dict[str, Total] = {}
        self._unfilled: dict[str, None] = {}
        self._fills: dict[str, asyncio.Task[bool]] = {}
        self._tasks = Background()

    async def close(self) -> None:
        await self._tasks.close()

    def identify(self, cluster_id: str, home_address: str) -> None:
        """The marks are kept by both, so that they outlive either."""
        if (names := [HOME_PREFIX + cluster_id, HOME_PREFIX + home_address]) != self._marks.names:
            self._marks.identify(*names)

    def total(self, name: str) -> Total:
        if name not in self._totals:
            self._totals[name] = Total(name, self._marks, self._settings.watch_interval)
        return self._totals[name]

    def panel(self) -> Panel | None:
        return Voters(self._witnesses) if self._witnesses.active else None

    def copies(self, name: str, panel: Panel, *, operator: bool = True) -> Copies:
        return Copies(name, partial(self.read, name, operator=operator, panel=panel), panel)

    async def names(self, panel: Panel | None = None) -> list[str]:
        """Of the series in the home, and of those that only the witnesses hold."""
        names = set(await stored_series((await self._home(math.inf)).store))
        if panel := panel or self.panel():
            found = await panel.ask(lambda witness: witness.names(HEAD_PREFIX), patient=False)
            names |= {name.removeprefix(HEAD_PREFIX) for some in found.values() for name in some}
        return sorted(names)

    # Reading a head

    async def read(
        self, name: str, *, operator: bool = False, panel: Panel | None = None, **wanted: Any
    ) -> Measured:
        """Read as `SeriesStore.read` does. An `operator` may use a halted store."""
        witnesses, races = self._witnesses, Races(f"series {name!r}", "Are there two primaries?")
        while True:
            races.count_try()
            guard = await self._home(math.inf)
            changes, active, asked = guard.changes, witnesses.active, panel or self.panel()
            # Marks and witnesses are read first, so a head below them has truly lost something.
            mark, held = self.total(name).mark(), await self._held(name, asked)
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
            raised = with_witnessed(name, state or SeriesState(frozen=True), claims.merged(held))
            if raised.definition is None:
                raise unknown_series(name)
            if state is None:
                assert guard.term
                term = guard.term.name if guard.term.repaired else ""
                await store_new_head(guard.store, name, view, replace(raised, term=term))
            elif repair := await self._next_repair(guard, name, view, state, raised, mark):
                await store_repair(guard.store, name, view, repair)
            else:
                if asked and not all(claims.covers(each, state.slots()) for each in held):
                    await self._tell_witnesses(name, state, asked)
                if await self.confirm(
                    name, head := Measured(guard, changes, state, view), view.total
                ):
                    return head

    async def confirm(self, name: str, head: Measured, total: int, *, is_use: bool = True) -> bool:
        """Call before a number leaves. False if the head must be read again first."""
        if await self._home(self._home_trust) is not head.guard:
            return False
        if head.changes != head.guard.changes:
            return False
        revision = head.view.head.revision if is_use and head.view.head else None
        self.total(name).note(head.state, total, revision)
        if not head.state.filled:
            self._unfilled[name] = None
        return True

    async def _held(self, name: str, panel: Panel | None) -> list[Slots]:
        if panel is None:
            return []
        found = await panel.ask(lambda witness: witness.read([HEAD_PREFIX + name]), patient=False)
        return [each[HEAD_PREFIX + name] for each in found.values()]

    async def _tell_witnesses(self, name: str, state: SeriesState, panel: Panel) -> None:
        raises = {HEAD_PREFIX + name: claims.raising_to(state.slots())}
        await panel.ask(lambda witness: witness.fill(raises, panel.voter_in), patient=False)

    def _is_outdated(self, state: SeriesState | None, term: Term | None) -> bool:
        if state is None or term is None or state.term != term.name or state.frozen:
            return True
        return state.witnessed != self._witnesses.must_claim(state.witnessed)

    async def _next_repair(
        self,
        guard: Guard,
        name: str,
        view: View,
        state: SeriesState,
        raised: SeriesState,
        mark: SeriesMark,
    ) -> SeriesRepair | None:
        """`raised` is the state with what the witnesses hold of it."""
        witnesses, term = self._witnesses, guard.term
        assert term
        if (noted := await self._noted(state, term, view)) != state:
            return SeriesRepair(noted)
        if state.witnessed and not witnesses.active and (error := witnesses.why_no_majority()):
            raise error
        if state.old_totals and witnesses.active:
            text = f"series {name!r} has not been copied to the witnesses"
            raise UnavailableError(text, hint=f"{MIGRATE_HINT} and witnesses")
        if raised != state:
            return SeriesRepair(rules.note_behind(raised))
        # A late mark goes first, since the total also holds what has been made up for.
        if late := rules.add_late_mark(state, view.total, mark):
            return late
        went_back = view.total < mark.total or state.measured_ms < mark.measured_ms
        stays_unfilled = witnesses.removed and not state.filled
        if state.measured and not (went_back or state.frozen or stays_unfilled):
            return None
        majority = await witnesses.look() if witnesses.active else None
        if majority is not Majority.WHOLE and term.needs_witnesses:
            raise UnavailableError(f"too few witnesses can say what series {name!r} lost")
        if majority is Majority.UNDECIDED and witnesses.required:
            raise witnesses.why_no_majority() or UnavailableError("too few witnesses are whole")
        return rules.measure_loss(state, view.total, mark, majority, view.now_ms, self._settings)

    async def _noted(self, state: SeriesState, term: Term, view: View) -> SeriesState:
        """The state, brought into this term."""
        witnesses = self._witnesses
        if state.term != term.name:
            whole = (
                term.repaired and witnesses.required and await witnesses.look() is Majority.WHOLE
            )
            state = rules.note_loss(state, term, whole, view.now_ms, self._settings)
        return replace(state, witnessed=witnesses.must_claim(state.witnessed))

    # What is done for every series

    async def follow(self, names: Iterable[str]) -> None:
        """A round of the watch, so that this node's marks cover the other nodes' draws."""
        now = asyncio.get_running_loop().time
        for name in names:
            if now() > self.total(name).noted_at + self._settings.watch_interval / 2:
                with suppress(UnavailableError, UnknownTagError, ConfigError):  # a draw reports it
                    await self.read(name)
        for name in list(self._unfilled):
            with suppress(UnavailableError, UnknownTagError, ConfigError):
                await self.fill(name, 0)

    async def fill(self, name: str, seconds: float | None = None) -> bool:
        """Give the master all that the witnesses hold. After `seconds` that goes on by itself."""
        if name not in self._fills or self._fills[name].done():
            self._fills[name] = self._tasks.spawn(self._fill(name))
            self._fills[name].add_done_callback(
                lambda ended: ended.cancelled() or ended.exception()
            )
        done, _ = await asyncio.wait([self._fills[name]], timeout=seconds)
        return bool(done) and done.pop().result()

    async def _fill(self, name: str) -> bool:
        before = await self.read(name, operator=True)
        if not before.state.filled and (panel := self.panel()):
            async for state in self.copies(name, panel).compare_all(is_fill=False, ripen=None):
                if state.filled:  # another node was quicker
                    break
            term = before.guard.term
            if term and term.needs_witnesses and await self._witnesses.look() is not Majority.WHOLE:
                return False
            head = await self.read(name, operator=True)
            if not head.state.filled:
                filled = SeriesRepair(replace(head.state, filled=True))
                is_same = head.state.measured_ms == before.state.measured_ms
                if not (is_same and await store_repair(head.guard.store, name, head.view, filled)):
                    return False
        self._unfilled.pop(name, None)
        return True

    async def sweep(self) -> None:
        """Slowly compare everything, for what no term shows, such as a second primary."""
        pause = self._settings.store_timeout
        for name in await self.names():
            if panel := self.panel():
                with suppress(UnavailableError, UnknownTagError, ConfigError):
                    async for _ in self.copies(name, panel).compare_all(is_fill=False, ripen=pause):
                        await asyncio.sleep(pause)

    async def compare(self, name: str, panel: Panel, ripen: float = RIPEN_SECONDS) -> int:
        """Make the master and these witnesses alike. Returns how many rows that compared."""
        copies = self.copies(name, panel)
        with suppress(UnknownTagError):
            async for _ in copies.compare_all(is_fill=True, ripen=ripen):
                pass
        return copies.rows

    async def shows_a_loss(self, store: Store, pinned: list[str]) -> bool:
        """Compare the heads with the marks. Each sound one is marked: it may go back once more."""
        for name in pinned:
            marked = self._marks.series(name).total
            if head := (await store.series.read(name)).head:
                if head.total < marked:
                    return True
                self._marks.see_series(
                    name, head.total, SeriesState.parse(head.state).measured_ms, 0
                )
        return False

    async def note_all(self, guard: Guard) -> None:
        """Bring every head in this master into its term."""
        for name in await stored_series(guard.store):
            races = Races(f"series {name!r}")
            while (view := await guard.store.series.read(name)).head:
                races.count_try()
                await guard.refresh()
                if error := guard.why_not():
                    raise error
                if guard.term and guard.covers(view.instance):
                    state = SeriesState.parse(view.head.state)
                    if (noted := await self._noted(state, guard.term, view)) == state:
                        break
                    await store_repair(guard.store, name, view, SeriesRepair(noted))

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
