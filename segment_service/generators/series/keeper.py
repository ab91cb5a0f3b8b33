"""A series' way to its store and its witnesses. Here it makes up for what the guard found."""

import asyncio
import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

from segment_service.core.series.rules import Rules
from segment_service.errors import UnavailableError, UnknownTagError
from segment_service.generators.contract import Context
from segment_service.records.series import Definition, SeriesState
from segment_service.safety import claims
from segment_service.safety import rules as safety
from segment_service.safety.copies import (
    EVERY_COUNT,
    HEAD_PREFIX,
    Copies,
    Measured,
    Settled,
    counter_name,
)
from segment_service.safety.series import store_repair, with_witnessed
from segment_service.settings.series import SeriesSettings
from segment_service.stores.series import CounterId, Draw, Drawn, Edit, Entry, EntryId, View
from segment_service.system.races import Races

from .creating import create_declared
from .head import CheckedHead, halt_text
from .sections import check_section

log = logging.getLogger(__name__)


class Found(NamedTuple):
    known: CheckedHead
    view: View
    waiting: Sequence[Entry]  # these may not be used, until a witness that is down answers


class Keeper:
    def __init__(self, context: Context, name: str, section: SeriesSettings | None) -> None:
        self.name = name
        self.known: CheckedHead | None = None
        self.rules: Rules | None = None  # as last read
        self._definition: Definition | None = None
        self._context, self._section = context, section
        self._cluster = context.cluster
        self._guard = context.cluster.series
        self._total = self._guard.total(name)
        self._held: claims.Slots = {}  # what the witnesses last showed of the known head
        self.lock = self._total.lock  # hold it for every change

    def __str__(self) -> str:
        return f"series {self.name!r}"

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

    def copies(self) -> Copies | None:
        panel = self._guard.panel()
        return self._guard.copies(self.name, panel) if panel else None

    async def fill(self, seconds: float) -> bool:
        """Whether the store has all that the witnesses hold, within this time."""
        return await self._guard.fill(self.name, seconds)

    # Reading

    async def peek(self) -> CheckedHead | None:
        """The head as it is stored, with no repair and no witness. None if there is no series."""
        guard = self._cluster.roster.need_home().guard
        view = await guard.store.series.read(self.name)
        if not (view.head and (state := SeriesState.parse(view.head.state)).definition):
            return None
        return self._checked(Measured(guard, guard.changes, state, view))

    async def load(self) -> CheckedHead:
        """As `peek`. A series that is missing comes from the witnesses, or is an error."""
        return await self.peek() or (await self.read(operator=True)).known

    async def current(self) -> CheckedHead:
        """The head for the next draw. The store is read only if something speaks against it."""
        known, witnesses = self.known, self._cluster.witnesses
        if known and known.is_open and known.state.filled and self._is_in_term(known):
            state = known.state
            if state.witnessed == witnesses.must_claim(state.witnessed):
                least = max(known.condition.least_total, self._total.mark().total)
                known.condition = known.condition._replace(least_total=least)
                return known
        return (await self.read()).known

    async def read(
        self,
        *,
        operator: bool = False,
        counters: Sequence[CounterId] = (),
        keys: Sequence[tuple[str, str]] = (),
        ids: Sequence[EntryId] = (),
    ) -> Found:
        """Read as `SeriesStore.read` does, after any repair. Witnesses hold the entries too.

        An `operator` may use a halted store, and finds a plain series' loss left for `resume`.
        """
        races = Races(str(self))
        while True:
            races.count_try()
            try:
                measured, waiting = await self._settled(operator, counters, keys, ids)
            except UnknownTagError:
                if not (self._section and self._context.has_default_store):
                    raise
                await create_declared(self._context, self.name)
                continue
            known, view = self._checked(measured), measured.view
            repair = safety.make_up_for_loss(known.rules, known.state, view.now_ms)
            if repair is None or (operator and not known.rules.ledger):
                self.known, self._held = known, {}
                return Found(known, view, waiting)
            if not await store_repair(measured.guard.store, self.name, view, repair):
                continue
            if repair.state.halted:
                log.error("%s", halt_text(self.name, repair.state))
            else:
                text = "%s went back in time. Each of its counters skips %d numbers"
                log.error(text, self, repair.weight)

    async def _settled(
        self,
        operator: bool,
        counters: Sequence[CounterId],
        keys: Sequence[tuple[str, str]],
        ids: Sequence[EntryId],
    ) -> Settled:
        while keys or ids:
            if panel := self._guard.panel():
                copies = self._guard.copies(self.name, panel, operator=operator)
                return await copies.read(counters, keys, ids)
            head = await self._guard.read(
                self.name, operator=operator, counters=counters, keys=keys, ids=ids
            )
            if not self._cluster.witnesses.active:  # that read may have told this node of them
                return Settled(head, [])
        return Settled(await self._guard.read(self.name, operator=operator, counters=counters), [])

    def _checked(self, measured: Measured) -> CheckedHead:
        if self.rules is None or measured.state.definition != self._definition:
            if self._section:
                check_section(self.name, self._section, measured.state.defined)
            self._definition = measured.state.defined
            self.rules = self._definition.rules(self._section)
        return CheckedHead(self.name, self.rules, measured)

    def _is_in_term(self, known: CheckedHead) -> bool:
        home, guard = self._cluster.roster.home, known.measured.guard
        is_home = home is not None and home.guard is guard
        return is_home and guard.changes == known.measured.changes and not guard.halted

    # Changing

    async def draw(self, known: CheckedHead, draw: Draw) -> tuple[Drawn, set[CounterId]] | None:
        """None if it was refused. Witnesses may also refuse only some of a plain one's counters."""
        witnesses = self._cluster.witnesses
        was_active = witnesses.active
        if was_active and (error := witnesses.why_no_majority()):
            raise error
        if was_active and draw.postings:
            if not (above := await self._above_skips(known, draw)):
                return None
            draw = above
        if not (drawn := await known.store.draw(known.condition, draw)):
            return None
        known.set_clock(drawn.now_ms)
        refused: set[CounterId] | None = set()
        if witnesses.active and not draw.postings:
            refused = await self._claim_counts(known, draw, drawn)
        elif witnesses.active:
            entries = draw.entries(drawn.used, drawn.now_ms)
            refused = set() if await witnesses.claim_entries(self.name, entries) else None
        await self._confirm(known, drawn.total)
        return None if refused is None else (drawn, refused)

    async def _above_skips(self, known: CheckedHead, draw: Draw) -> Draw | None:
        """A skipped number has no entry to refuse a claim. So the master must refuse to draw it."""
        names = [counter_name(self.name, line.period, line.scope) for line in draw.lines]
        found = await self._cluster.witnesses.read([HEAD_PREFIX + self.name, *names])
        lines = []
        for name, line in zip(names, draw.lines, strict=True):
            floor = claims.end_in(found[name], EVERY_COUNT) - known.first(line.period)
            lines.append(line._replace(least=floor + line.added))
        return draw._replace(lines=lines) if self._agrees(known, found) else None

    async def _claim_counts(
        self, known: CheckedHead, draw: Draw, drawn: Drawn
    ) -> set[CounterId] | None:
        spans, counters, slot = {}, {}, claims.slot_of(EVERY_COUNT)
        for (period, scope, added, *_), used in zip(draw.lines, drawn.used, strict=True):
            name, stop = counter_name(self.name, period, scope), known.first(period) + used
            spans[name], counters[name] = claims.Span(slot, stop - added, stop), (period, scope)
        refused, found = await self._cluster.witnesses.claim(spans, [HEAD_PREFIX + self.name])
        return (
            {CounterId(*counters[name]) for name in refused} if self._agrees(known, found) else None
        )

    def _agrees(self, known: CheckedHead, found: dict[str, claims.Slots]) -> bool:
        """Whether the witnesses hold this head's definition and skips, and no more."""
        if (held := found[HEAD_PREFIX + self.name]) != self._held or not held:
            state = known.state
            if (
                not claims.covers(held, state.slots())
                or with_witnessed(self.name, state, held) != state
            ):
                return False
            self._held = held
        return True

    async def edit(self, known: CheckedHead, edit: Edit) -> bool:
        """False if the master refused it. Either way, `read` next: that tells the witnesses."""
        await self.wait_until_known()
        if (total := await known.store.edit(known.condition, edit)) is not None:
            await self._confirm(known, total, is_use=False)
        return total is not None

    async def probe(self) -> None:
        """Raise unless the store and the witnesses take a write. This one changes nothing."""
        async with self.lock:
            known = (await self.read()).known
            await known.store.edit(known.condition, Edit())
        await self._cluster.witnesses.probe(HEAD_PREFIX + self.name)

    async def resume(self, skip: int | None, accepted: int) -> str | None:
        """For `recover`. Says what was done, if anything was to do."""
        async with self.lock:
            races = Races(str(self))
            while True:
                races.count_try()
                known, view, _ = await self.read(operator=True)
                state = known.state
                if not (state.halted or (state.has_loss and skip)):
                    return None
                repair = safety.resume_series(known.rules, state, skip, accepted, view.now_ms)
                if repair is None:
                    return f"{self.name} stays halted: {_why_not_resumed(state, skip)}"
                if await self.edit(known, Edit(repair.weight, repair.state.text())):
                    if repair.weight and (panel := self._guard.panel()):
                        await self._guard.compare(self.name, panel)  # so no restore shortens it
                    raised = repair.weight or repair.state.stated
                    how = f"raised by {raised:,}" if raised else "kept as they are"
                    return f"{self.name} resumed, with its counters {how}"

    async def _confirm(self, known: CheckedHead, total: int, *, is_use: bool = True) -> None:
        confirmed = await self._guard.confirm(self.name, known.measured, total, is_use=is_use)
        if not confirmed or self.may_change_at() > asyncio.get_running_loop().time():
            self.known = None
            raise UnavailableError("its store was replaced or checked meanwhile")
        known.condition = known.condition._replace(least_total=total)


def _why_not_resumed(state: SeriesState, skip: int | None) -> str:
    if skip is not None:
        return (
            "its ledger needs `series import` first, with the numbers and keys that your"
            " application holds"
        )
    return (
        f"its ledger still lacks at least {state.missing:,} entries, voids or skipped numbers."
        " Import them, or leave a gap with `recover --skip N`. If you are sure that its counters"
        f" are right, add --accept-loss {state.missing}"
    )
