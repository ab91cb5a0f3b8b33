"""One store as this node knows it: who it is, whether it answers, and the parts that follow it."""

import asyncio
from contextlib import suppress

from segment_service.errors import ConfigError, UnavailableError, UnknownTagError
from segment_service.records.series import SERIES_PINS
from segment_service.records.stored import encode, found_in, version_in
from segment_service.safety.guard import Guard
from segment_service.safety.leases import LeaseGuard
from segment_service.safety.marks import MarksFile
from segment_service.safety.series import SeriesGuard, pinned_in
from segment_service.safety.tags import TagGuard
from segment_service.safety.witness import SET_KEY, WitnessSet
from segment_service.safety.witnesses import Witnesses
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import Records, Store, not_migrated

from .membership import MEMBERSHIP_KEY, MOVED_KEY, MembershipRecord, refuse_if_moved
from .table import RowListener, Table


class Master:
    def __init__(
        self,
        store: Store,
        file: MarksFile,
        settings: SegmentSettings,
        witnesses: Witnesses,
        series: SeriesGuard,
        listener: RowListener,
    ) -> None:
        self.store = store
        self.address = store.address
        self.uuid = ""
        self.membership: MembershipRecord | None = None
        self.series_names: list[str] = []
        self.handshake_at = float("-inf")  # on the loop's clock
        self.error: UnavailableError | None = UnavailableError(f"{self.address}: no answer yet")
        self.guard = Guard(store, file, settings, witnesses, self._is_below_marks)
        self.tags = TagGuard(self.guard, file.for_store(), witnesses, settings)
        self.leases = LeaseGuard(self.guard, witnesses)
        self.table = Table(self.guard, self.tags, witnesses, listener)
        self._series = series
        self._witnesses = witnesses
        self._last_read: Records | None = None

    @property
    def up(self) -> bool:
        return self.error is None

    @property
    def term_name(self) -> str | None:
        """For a new row. With None it counts as one that plain SQL made."""
        return self.guard.term.name if self.guard.term and not self.guard.halted else None

    def need_trust(self) -> None:
        if error := self.guard.why_not():
            raise RowChangedError(error.text, hint=error.hint)

    async def handshake(self, *, may_judge: bool = False) -> None:
        """Learn who the store is, and follow its term."""
        if self._last_read is None:
            await self.store.check_schema()
        began = asyncio.get_running_loop().time()
        read = await self.guard.read(MEMBERSHIP_KEY, MOVED_KEY, SERIES_PINS)
        refuse_if_moved(self.address, read)
        if (membership := found_in(read, MEMBERSHIP_KEY, MembershipRecord)) is None:
            raise not_migrated(self.address)
        if began < self.handshake_at:
            return
        if self.uuid != self.guard.uuid:
            self.uuid = self.guard.uuid
            self.tags.marks.identify(self.uuid, self.address)
        self.membership, self.series_names = membership, pinned_in(read)
        self.handshake_at, self._last_read = began, read
        if self._says_it_is_home:
            self._series.identify(membership.id, self.address)
        await self.guard.follow(read, may_judge=may_judge)

    async def catch_up(self, newest: MembershipRecord | None) -> None:
        """Replace a list of masters or witnesses that is outdated, as after a restore."""
        own, read, witnesses = self.membership, self._last_read, self._witnesses.set
        assert read
        if own and newest and own.id == newest.id and own.rank < newest.rank:
            await self.store.put(MEMBERSHIP_KEY, encode(newest), version_in(read, MEMBERSHIP_KEY))
        if (found_in(read, SET_KEY, WitnessSet) or WitnessSet()).rank < witnesses.rank:
            await self.store.put(SET_KEY, encode(witnesses), version_in(read, SET_KEY))

    async def repair_all(self, seconds: float | None = None) -> None:
        """Finish the repairs of a new term. Whatever is in use is repaired when it is read.

        A series that takes over `seconds` to fill is left for a later call.
        """
        term, changes = self.guard.term, self.guard.changes
        if term is None or term.repaired or self.guard.halted:
            return
        await self.leases.read()
        await self._series.note_all(self.guard)
        filled = []
        if term.needs_witnesses and self._says_it_is_home:
            if self._witnesses.why_no_majority():
                await self._witnesses.look()  # if they have forgotten, the guard asks again
            for name in await self._series.names():  # before any witness may be filled or removed
                with suppress(UnknownTagError, ConfigError):  # it gives no number
                    filled.append(await self._series.fill(name, seconds))
        if not self.table.is_scanned_in_term:
            await self.table.scan()
        if all(filled):
            await self.guard.note_repaired(changes)

    @property
    def _says_it_is_home(self) -> bool:
        return self.membership is not None and self.membership.has_home_at(self.uuid)

    async def _is_below_marks(self) -> bool:
        if self._says_it_is_home and await self._series.shows_a_loss(self.store, self.series_names):
            return True
        return await self.leases.is_below_marks() or await self.tags.is_below_marks()


class RowChangedError(UnavailableError):
    """The store is well, but the tag's row may not be served right now."""
