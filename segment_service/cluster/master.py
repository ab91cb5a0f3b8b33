"""One store as this node knows it: who it is, whether it answers, and its guarded rows."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import NamedTuple

from segment_service.core.segment import Stripe
from segment_service.errors import ExhaustedError, UnavailableError
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import BUCKETS, Change, Row, Rows, State, Store
from segment_service.system.tasks import chunks

from . import guard
from .buckets import Buckets
from .fences import Fences
from .marks import HighWaterMark, MarksFile
from .membership import MEMBERSHIP_KEY, STORE_KEY, MembershipRecord, not_migrated, read_records
from .nodes import NODES_KEY, Life
from .paging import in_pages
from .trust import Trust
from .witness import SET_KEY, WitnessSet
from .witnesses import Witnesses

TAGS_PER_CALL = 200
_RACES = 50  # each lost race is another node's progress, so this many are a fault


class _End(NamedTuple):
    """How far the witnesses say that a tag was used. It holds for one generation of a stripe."""

    stripe: Stripe
    generation: int
    counter: int

    def is_of(self, row: Row) -> bool:
        return (self.stripe, self.generation) == (row.stripe, row.generation)


class Master:
    def __init__(
        self,
        store: Store,
        file: MarksFile,
        settings: SegmentSettings,
        witnesses: Witnesses,
        changed: Callable[[str], None],
    ) -> None:
        self.store = store
        self.address = store.address
        self.marks = file.for_store()
        self.trust = Trust(store, self.marks, file, settings, witnesses)
        self.fences = Fences(store.address, settings.rewind_grace)
        self.fence_seconds = self.fences.seconds
        self.on_doubt: Callable[[str], None] = lambda tag: None  # its ranges may have been issued
        self.moved: dict[str, None] = {}  # tags whose counters the witnesses should be told of
        self.rows: dict[str, Row] = {}
        self.uuid = ""
        self.membership: MembershipRecord | None = None
        self.identity = ""
        self.handshake_at = float("-inf")  # on the loop's clock
        self.error: UnavailableError | None = UnavailableError(f"{self.address}: no answer yet")
        self.scanned = False
        self.avoid_until = float("-inf")
        self._witnesses = witnesses
        self._witnesses_stored: tuple[WitnessSet, str | None] = (WitnessSet(), None)
        self._life: Life | None = None
        self._first_contact_ms = 0  # on the store's clock
        self._reserved: set[str] = set()  # the tags reserved from since the store came back
        self._ends: dict[str, _End] = {}  # those that are above the mark
        self._settings = settings
        self._changed = changed  # told of each tag whose row changed in more than its counter
        self._schema_checked = False
        self._membership_version = ""
        self._buckets = Buckets()
        self._circumstances: object = None  # as they were when the last scan began

    @property
    def up(self) -> bool:
        return self.error is None

    @property
    def halted(self) -> str | None:
        return self.trust.halted

    @property
    def rewinds(self) -> int:
        return self.fences.rewinds

    @property
    def last_rewind_ms(self) -> int:
        return self.fences.last_rewind_ms

    def need_trust(self) -> None:
        if error := self.trust.why_not():
            raise RowChangedError(error.text, hint=error.hint)

    async def handshake(self) -> None:
        """Learn who the store is. Another database may have come behind the URL at any time."""
        if not self._schema_checked:
            await self.store.check_schema()
            self._schema_checked = True
        began = asyncio.get_running_loop().time()
        records = await read_records(self.store, MEMBERSHIP_KEY, NODES_KEY, SET_KEY)
        if MEMBERSHIP_KEY not in records.items:
            raise not_migrated(self.store)
        if began < self.handshake_at:
            return
        uuid = records.items[STORE_KEY].value["uuid"]
        if uuid != self.uuid:
            self.marks.identify(uuid, self.address)
            self._ends.clear()
            self.trust.written.identify(f"heartbeats/{uuid}", forget=True)
        self.uuid, self.identity, self.handshake_at = uuid, records.identity, began
        self._first_contact_ms = self._first_contact_ms or records.now_ms
        self.membership = MembershipRecord.parse(records.items[MEMBERSHIP_KEY].value)
        self._membership_version = records.items[MEMBERSHIP_KEY].version
        stored = records.items.get(SET_KEY)
        shown = WitnessSet(**stored.value) if stored else WitnessSet()
        self._witnesses_stored = (shown, stored.version if stored else None)
        self._witnesses.learn(shown)
        try:
            await self.trust.follow(records)
        finally:
            life = self.trust.life if self.store.has_server else Life.of(records)
            if life != self._life:
                self._life, self._reserved = life, set()
                self._buckets.dirty.update(range(BUCKETS))

    async def catch_up(self, newest: MembershipRecord | None) -> None:
        """Replace a list of masters or witnesses that is outdated, as after a restore."""
        own = self.membership
        if own and newest and own.id == newest.id and own.rank < newest.rank:
            await self.store.put(MEMBERSHIP_KEY, asdict(newest), self._membership_version)
        shown, version = self._witnesses_stored
        if shown.rank < self._witnesses.set.rank:
            await self.store.put(SET_KEY, asdict(self._witnesses.set), version)

    async def scan(self, *, whole: bool = False) -> None:
        """Follow the rows. Unless `whole`, read only the buckets that changed."""
        known = self._buckets.begin_scan(whole)
        due = self._buckets.due(known, await self.store.digests())
        # After a rewind every node must get to every row while its fence is still up.
        circumstances = (self.uuid, self._life, self.rewinds, self._witnesses.required)
        calm = circumstances == self._circumstances and not whole
        await in_pages(self._buckets.share_of(due) if calm else sorted(due), self._scan_buckets)
        self._circumstances = circumstances
        self.scanned = True

    async def _scan_buckets(self, buckets: list[int]) -> int:
        missing = self._buckets.tags_in(buckets)
        self._buckets.dirty.difference_update(buckets)
        try:
            read = await self.store.rows(buckets=buckets)
            doubtful = []
            for row in read.rows:
                missing.pop(row.biz_tag, None)
                if self._repaired(row, self.marks[row.biz_tag], read) and not self.trust.why_not():
                    doubtful.append(row.biz_tag)  # the mark may be younger than the row
                    self.marks.see_sound([row], read)
                else:
                    self._keep(row, read)
            await self.reread([*doubtful, *missing])
        except BaseException:
            self._buckets.dirty.update(buckets)
            raise
        return len(read.rows)

    async def reread(self, tags: Sequence[str]) -> dict[str, Row]:
        """These rows as they are now, after any repair that the rewind guard asks for."""
        found: dict[str, Row] = {}
        for some in chunks(tags):
            read = await self._guarded_read(some)
            for row in read.rows:
                self._keep(row, read)
                self._buckets.dirty.add(row.bucket)  # a scan may have kept a younger row meanwhile
                found[row.biz_tag] = row
            for tag in some:
                if tag not in found and (gone := self.rows.pop(tag, None)):
                    self._buckets.remove(gone)
                    self._buckets.dirty.add(gone.bucket)
                    self._changed(tag)
        return found

    async def learn_ends(self, rows: Sequence[Row]) -> list[str]:
        """Ask the witnesses. Returns the tags whose counters were below their ends."""
        ends = await self._witnesses.ends(rows) if rows else []
        for row, end in zip(rows, ends, strict=True):
            self._note_end(row, end)
        return [row.biz_tag for row, end in zip(rows, ends, strict=True) if row.max_id < end]

    def _note_end(self, row: Row, end: int) -> None:
        """It is no mark yet: an outdated stripe meets the new ones of the other masters."""
        if end > self._least_counter(row):
            self._ends[row.biz_tag] = _End(row.stripe, row.generation, end)

    def _least_counter(self, row: Row) -> int:
        end = self._ends.get(row.biz_tag)
        return max(self.marks[row.biz_tag].counter, end.counter if end and end.is_of(row) else 0)

    async def _read_with_marks(
        self, tags: Collection[str]
    ) -> tuple[Rows, dict[str, HighWaterMark]]:
        """The marks are from before the read. An end becomes one if its stripe still stands."""
        marks = {tag: self.marks[tag] for tag in tags}
        ends = {tag: self._ends[tag] for tag in tags if tag in self._ends}
        read = await self.store.rows(tags=tags)
        for row in read.rows:
            if (end := ends.get(tag := row.biz_tag)) and end.is_of(row):
                self.marks.see(tag, end.counter, 0)
                marks[tag] = marks[tag].raised(end.counter, 0)
        self.marks.see_sound(read.rows, read)
        return read, marks

    async def _guarded_read(self, tags: Collection[str]) -> Rows:
        """The rows of a store that is not trusted come back as they are: see `need_trust`."""
        exact = None
        for _ in range(_RACES):
            read, marks = await self._read_with_marks(tags)
            if not self.trust.covers(Life.of(read)):
                await self.handshake()
                if self.trust.why_not():
                    return read
                exact = None
                continue
            rewound = [row for row in read.rows if guard.is_rewound(row, marks[row.biz_tag], read)]
            witnessed = self._witnesses.required or any(row.witnessed for row in rewound)
            if rewound and exact is None and witnessed:
                exact = await self._witnesses.is_exact()
                if not self._witnesses.why_no_majority():
                    await self.learn_ends(rewound)
                continue
            repairs = [
                Change(row, new)
                for row in read.rows
                if (new := self._repaired(row, marks[row.biz_tag], read, bool(exact)))
            ]
            if not repairs:
                return read
            if await self.store.write(repairs):
                for old, new in repairs:
                    if old and new.fence_ms != old.fence_ms:
                        self._note_fence(new, read)
                    elif old and exact and new.max_id > old.max_id:
                        self.fences.note_exact(new, read)
        raise UnavailableError(
            f"{self.address}: its rows keep going back. Are there two primaries?"
        )

    def _repaired(
        self, row: Row, mark: HighWaterMark, read: Rows, exact: bool = False
    ) -> Row | None:
        new = guard.repaired(row, mark, read, self._settings, exact)
        witnessed = self._witnesses.required or (row.witnessed and not self._witnesses.removed)
        return new if witnessed == row.witnessed else (new or row)._replace(witnessed=witnessed)

    def _note_fence(self, row: Row, read: Rows) -> None:
        tag = row.biz_tag
        if self.fences.note(row, read) and tag in self._reserved and not self._witnesses.exact:
            self.on_doubt(tag)

    def _keep(self, row: Row, read: Rows) -> None:
        tag = row.biz_tag
        old = self.rows.get(tag)
        self.rows[tag] = row
        if old is None or old.bucket != row.bucket:
            if old:
                self._buckets.remove(old)
            self._buckets.add(row)
        if self._witnesses.active and (old is None or old.max_id != row.max_id):
            self.moved[tag] = None
        fenced = read.is_fenced(row)
        if not fenced:  # while fenced, the mark must still say what was seen before the rewind
            self.marks.see(tag, row.max_id, row.widest)
        # A fence may go up and end between two reads, or before this node's first one.
        unseen = row.fence_ms > old.fence_ms if old else 0 < self._first_contact_ms <= row.fence_ms
        if fenced or unseen:
            self._note_fence(row, read)
        if old != row and (
            old is None or old._replace(max_id=row.max_id, widest=row.widest) != row
        ):
            self._changed(tag)

    async def reserve(
        self, tag: str, generation: int, width_for: Callable[[Row], int], ordered: bool = False
    ) -> range:
        """A durable range, or an error. It is narrower than asked only at the ceiling."""
        witnesses = self._witnesses
        for _ in range(_RACES):
            self.need_trust()
            row = self.rows.get(tag)
            if self.fence_seconds(tag) > 0:
                raise RowChangedError(f"tag {tag!r} pauses briefly: {self.address} was rewound")
            if not row or row.state != State.LIVE or row.disabled or row.generation != generation:
                raise RowChangedError(f"tag {tag!r} is being changed in {self.address}")
            # The statement never clamps, or `counter - width` would reach into the last range.
            width = min(width_for(row), row.ceiling - row.max_id)
            if width <= 0:
                raise exhausted(row)
            if (row.witnessed or witnesses.active) and (error := witnesses.why_no_majority()):
                raise RowChangedError(error.text, hint=error.hint)
            if witnesses.active and tag not in self._reserved:
                await self.learn_ends([row])  # so that no range is wasted on finding a rewind
            if counter := await self._add(row, width):
                if ids := await self._claimed(row, counter - width, counter, ordered):
                    return ids
            else:
                await self.reread([tag])
        raise UnavailableError(f"{self.address} keeps refusing to reserve for tag {tag!r}")

    async def _add(self, row: Row, width: int) -> int | None:
        """Run the reservation, and record the new counter as this node's mark."""
        tag, life = row.biz_tag, self.trust.life
        self.need_trust()
        fence, reserved = self.fences.by_tag.get(tag, (0,))[0], self._reserved
        counter = await self.store.reserve(
            row, width, self._least_counter(row), life.boot if life else 0
        )
        if counter is None:
            return None
        reserved.add(tag)
        self.marks.see(tag, counter, width)
        self._buckets.dirty.add(row.bucket)  # a rewind could restore the digest that we last saw
        if (kept := self.rows.get(tag)) and kept.max_id < counter:
            self.rows[tag] = kept._replace(max_id=counter, widest=max(kept.widest, width))
        # A fence that went up meanwhile may be for the very rewind that this range came from.
        return counter if fence == self.fences.by_tag.get(tag, (0,))[0] else None

    async def _claimed(self, row: Row, old: int, new: int, ordered: bool) -> range | None:
        witnesses = self._witnesses
        if row.witnessed or witnesses.active:
            try:
                end = await witnesses.claim(row.biz_tag, row.stripe, range(old, new), ordered)
            except UnavailableError as error:
                raise RowChangedError(error.text, hint=error.hint) from None
            if end is not None:
                # Another node was quicker, or the counter went back. The next try tells which.
                self._note_end(row, end)
                return None
        return row.stripe.ids(old, new)


class RowChangedError(UnavailableError):
    """The store is well, but the tag's row may not be served right now."""


def exhausted(row: Row) -> ExhaustedError:
    return ExhaustedError(
        f"tag {row.biz_tag!r} has too few IDs left below its ceiling, {row.ceiling}. "
        "Raise it with `tag set --ceiling`, or use another tag"
    )
