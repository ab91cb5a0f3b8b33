"""One master's counters, behind the guard: rows are repaired as they are read, and marked.

Every counter that reaches this node passes through here, so this is where tags' marks are taken.
"""

import asyncio
import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

from segment_service.core.segment import Stripe
from segment_service.errors import UnavailableError
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import BUCKETS, Change, Row, Rows
from segment_service.stores.paging import in_pages
from segment_service.system.races import Races

from . import rules
from .guard import Guard
from .marks import Marks, TagMark
from .rules import Loss, Majority, Term
from .witnesses import Witnesses

log = logging.getLogger(__name__)

_WENT_BACK = "%s went back in time (failover or restore). "


class _End(NamedTuple):
    """How far the witnesses say that a tag was used.

    It counts only for the stripe that it was asked for. After a restripe it could belong to
    another master, so it becomes a mark only once a later read shows that stripe again.
    """

    uuid: str
    stripe: Stripe
    generation: int
    counter: int


class TagGuard:
    def __init__(
        self, guard: Guard, marks: Marks, witnesses: Witnesses, settings: SegmentSettings
    ) -> None:
        self.marks = marks
        self.rewinds = 0  # rows found rewound, by this node or by another
        self.last_rewind_ms = 0
        self._guard = guard
        self._store = guard.store
        self._witnesses = witnesses
        self._settings = settings
        self._ends: dict[str, _End] = {}  # those that are above the mark
        self._fences: dict[str, tuple[int, float]] = {}  # each tag's last, and when it ends
        self._first_read_ms = 0

    async def read(self, tags: Collection[str]) -> Rows:
        """These rows, repaired. Those of a store with no term come back as they are."""
        races = Races(f"the rows of {self._store.address}", hint="Are there two primaries?")
        whole: bool | None = None
        while True:
            races.count_try()
            read, marks = await self._read_with_marks(tags)
            if self._guard.covers(read.instance) and not self._repairs(read, marks, False):
                return read
            # The term is read after the rows. So it is no older than any name that they bear.
            changes = self._guard.changes
            await self._guard.refresh()
            if (term := self._guard.term) is None:
                return read
            if changes != self._guard.changes or not self._guard.covers(read.instance):
                whole = None
                continue
            behind = [r for r in read.rows if rules.loss_of_tag(r, marks[r.biz_tag], term, False)]
            if behind and whole is None and self._witnesses.active and not self._guard.halted:
                whole = await self._ask_witnesses(behind, marks, term)
                continue
            repairs = self._repairs(read, marks, bool(whole))
            if repairs and await self._store.write(repairs):
                self._log_exact_repairs(repairs, read, bool(whole))

    async def glance(self, buckets: Collection[int]) -> tuple[Rows, set[str]]:
        """The rows of these buckets, and the tags among them that must go through `read`."""
        read = await self._store.rows(buckets=buckets)
        # These marks are younger than the rows, so a row may only seem to be behind.
        marks = {row.biz_tag: self.marks.tag(row.biz_tag) for row in read.rows}
        self._mark(read)
        if self._guard.term and not self._guard.covers(read.instance):
            return read, set(marks)
        return read, {change.new.biz_tag for change in self._repairs(read, marks, False)}

    def behind(self, read: Rows) -> list[str]:
        """The tags in this read whose counters wait for a repair. It marks nothing."""
        if (term := self._guard.term) is None:
            return [row.biz_tag for row in read.rows]
        marks = self.marks
        return [
            row.biz_tag
            for row in read.rows
            if rules.loss_of_tag(row, marks.tag(row.biz_tag), term, False)
        ]

    async def is_below_marks(self) -> bool:
        below = False

        async def page(buckets: list[int]) -> int:
            nonlocal below
            read = await self._store.rows(buckets=buckets)
            below = below or any(row.max_id < self._least_counter(row) for row in read.rows)
            self._mark(read)
            return len(read.rows)

        await in_pages(range(BUCKETS), page)
        return below

    async def reserve(self, row: Row, width: int) -> int | None:
        """Run the reservation, and mark the new counter. None if the range may not be used."""
        guard, tag = self._guard, row.biz_tag
        if guard.halted or not guard.term or row.term != guard.term.name:
            return None
        before = guard.changes, self._last_fence_ms(tag)
        counter = await self._store.reserve(row, width, self._least_counter(row), guard.instance)
        if counter is None:
            return None
        self.marks.see_tag(tag, counter, width)
        # A fence that went up meanwhile may be for the very rewind that this range came from.
        return counter if before == (guard.changes, self._last_fence_ms(tag)) else None

    async def learn_ends(self, rows: Sequence[Row], ordered: bool = False) -> list[str]:
        """Ask the witnesses. Returns the tags whose counters were below their ends."""
        ends = await self._witnesses.ends(rows, ordered) if rows else []
        for row, end in zip(rows, ends, strict=True):
            self.note_end(row, end)
        return [row.biz_tag for row, end in zip(rows, ends, strict=True) if row.max_id < end]

    def note_end(self, row: Row, end: int) -> None:
        if end > self._least_counter(row):
            self._ends[row.biz_tag] = _End(self._guard.uuid, row.stripe, row.generation, end)

    def fence_seconds(self, tag: str) -> float:
        """How long the tag's fence stays up; 0 or less if there is none."""
        fence = self._fences.get(tag)
        return fence[1] - asyncio.get_running_loop().time() if fence else 0

    def note_fence(self, row: Row, old: Row | None, read: Rows) -> bool:
        """Take in a row's fence, if it has one. True if this node learns of a rewind by it."""
        # A fence may go up and end between two reads, or before this node's first one.
        is_new = row.fence_ms > old.fence_ms if old else row.fence_ms >= self._first_read_ms
        if not (is_new or read.is_fenced(row)):
            return False
        tag, known_ms = row.biz_tag, self._last_fence_ms(row.biz_tag)
        ends = asyncio.get_running_loop().time() + (row.fence_ms - read.now_ms) / 1000
        self._fences[tag] = (row.fence_ms, ends)
        if known_ms != row.fence_ms and self._count_rewind(row.fence_ms):
            log.error(
                _WENT_BACK + "Its counters skip ahead, tag %r to %d; reservations pause for %g s "
                "while every node adds what it has seen",
                *(self._store.address, tag, row.max_id, self._settings.rewind_grace),
            )
        return known_ms != row.fence_ms

    def _last_fence_ms(self, tag: str) -> int:
        return self._fences[tag][0] if tag in self._fences else 0

    def _end_for(self, row: Row, end: _End | None) -> int:
        fits = end and end[:3] == (self._guard.uuid, row.stripe, row.generation)
        return end.counter if end and fits else 0

    def _least_counter(self, row: Row) -> int:
        tag = row.biz_tag
        return max(self.marks.tag(tag).counter, self._end_for(row, self._ends.get(tag)))

    async def _read_with_marks(self, tags: Collection[str]) -> tuple[Rows, dict[str, TagMark]]:
        """The marks are from before the read."""
        marks = {tag: self.marks.tag(tag) for tag in tags}
        ends = {tag: self._ends[tag] for tag in tags if tag in self._ends}
        read = await self._store.rows(tags=tags)
        for row in read.rows:
            tag = row.biz_tag
            if (end := self._end_for(row, ends.get(tag))) > marks[tag].counter:
                self.marks.see_tag(tag, end, 0)
                marks[tag] = marks[tag]._replace(counter=end)
        self._mark(read)
        return read, marks

    def _mark(self, read: Rows) -> None:
        self._first_read_ms = self._first_read_ms or read.now_ms
        for row in read.rows:
            if not read.is_fenced(row):  # else the mark must still say what was seen before
                self.marks.see_tag(row.biz_tag, row.max_id, row.widest)

    def _repairs(self, read: Rows, marks: dict[str, TagMark], whole: bool) -> list[Change]:
        if (term := self._guard.term) is None:
            return []
        repairs = []
        for row in read.rows:
            new = rules.repair_tag(
                row, marks[row.biz_tag], term, whole, read.now_ms, self._settings
            )
            if (witnessed := self._witnesses.must_claim(row.witnessed)) != row.witnessed:
                new = new._replace(witnessed=witnessed)
            if new != row:
                repairs.append(Change(row, new))
        return repairs

    async def _ask_witnesses(self, rows: list[Row], marks: dict[str, TagMark], term: Term) -> bool:
        """Learn their ends. True if those are all that these rows can have lost."""
        witnesses = self._witnesses
        majority = await witnesses.look()
        losses = {rules.loss_of_tag(row, marks[row.biz_tag], term, True) for row in rows}
        if majority is not Majority.WHOLE and term.needs_witnesses:
            raise witnesses.why_no_majority() or UnavailableError("a witness came back as well")
        if majority is Majority.UNDECIDED and Loss.WITNESSED in losses:
            raise witnesses.why_no_majority() or UnavailableError("too few witnesses are whole")
        if not witnesses.why_no_majority():
            await self.learn_ends(rows)
        return majority is Majority.WHOLE

    def _log_exact_repairs(self, repairs: list[Change], read: Rows, whole: bool) -> None:
        for old, new in repairs:
            raised = whole and old and new.max_id > old.max_id and new.fence_ms == old.fence_ms
            if raised and self._count_rewind(read.now_ms):
                text = "The witnesses know where its counters were: tag %r goes on at %d"
                log.error(_WENT_BACK + text, self._store.address, new.biz_tag, new.max_id)

    def _count_rewind(self, ms: int) -> bool:
        """True for the first row of a table, so that a rewind makes one line in the log."""
        first = ms > self.last_rewind_ms + 1000
        self.rewinds += 1
        self.last_rewind_ms = max(self.last_rewind_ms, ms)
        return first
