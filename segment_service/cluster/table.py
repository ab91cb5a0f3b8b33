"""One master's rows as this node last saw them, kept up to date by reading what changed."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from segment_service.safety.guard import Guard
from segment_service.safety.tags import TagGuard
from segment_service.safety.witnesses import Witnesses
from segment_service.stores.base import BUCKETS, Row, Rows
from segment_service.stores.instance import Instance
from segment_service.stores.paging import in_pages
from segment_service.system.tasks import chunks

_ROWS_PER_ROUND = 5000


class RowListener(Protocol):
    def row_changed(self, tag: str, /) -> None:
        """The tag's row has changed in more than its counter."""

    def ranges_doubted(self, tag: str, /) -> None:
        """What this node reserved for the tag may have been issued before."""


class Table:
    def __init__(
        self, guard: Guard, tags: TagGuard, witnesses: Witnesses, listener: RowListener
    ) -> None:
        self.rows: dict[str, Row] = {}
        self.scanned = False
        self.moved: dict[str, None] = {}  # tags whose counters the witnesses should be told of
        self._guard, self._tags = guard, tags
        self._witnesses = witnesses
        self._listener = listener
        self._buckets = _Buckets()
        self._reserved: dict[str, Instance] = {}  # where each tag's last range came from
        self._scanned_changes = -1  # the guard's count, when the last scan began
        self._scanned_state: object = None

    @property
    def is_scanned_in_term(self) -> bool:
        """Whether every row has been read, and so repaired, since the term last changed."""
        return self._scanned_changes == self._guard.changes

    async def scan(self, *, whole: bool = False) -> None:
        """Follow the rows. Unless `whole`, read only the buckets that changed."""
        changes, state = self._guard.changes, (self._tags.rewinds, self._witnesses.required)
        whole = whole or not self.is_scanned_in_term
        known = self._buckets.begin_scan(whole)
        due = self._buckets.due(known, await self._guard.store.digests())
        # After a rewind every node must get to every row while its fence is still up.
        in_shares = not whole and state == self._scanned_state
        await in_pages(
            self._buckets.share_of(due) if in_shares else sorted(due), self._scan_buckets
        )
        self._scanned_changes, self._scanned_state, self.scanned = changes, state, True

    async def reread(self, tags: Sequence[str]) -> dict[str, Row]:
        """These rows as they are now, after any repair."""
        found: dict[str, Row] = {}
        for some in chunks(tags):
            read = await self._tags.read(some)
            for row in read.rows:
                self._keep(row, read)
                self._buckets.dirty.add(row.bucket)  # a scan may have kept a younger row meanwhile
                found[row.biz_tag] = row
            for tag in some:
                if tag not in found and (gone := self.rows.pop(tag, None)):
                    self._buckets.remove(gone)
                    self._buckets.dirty.add(gone.bucket)
                    self._listener.row_changed(tag)
        return found

    def has_reserved(self, tag: str) -> bool:
        """Whether this node has reserved for the tag since the store last came back."""
        return self._reserved.get(tag) == self._guard.instance

    def note_reservation(self, row: Row, counter: int, width: int) -> None:
        tag = row.biz_tag
        self._reserved[tag] = self._guard.instance
        self._buckets.dirty.add(row.bucket)  # a rewind could restore the digest that we last saw
        if (kept := self.rows.get(tag)) and kept.max_id < counter:
            self.rows[tag] = kept._replace(max_id=counter, widest=max(kept.widest, width))

    async def _scan_buckets(self, buckets: list[int]) -> int:
        missing = self._buckets.tags_in(buckets)
        self._buckets.dirty.difference_update(buckets)
        try:
            read, doubtful = await self._tags.glance(buckets)
            for row in read.rows:
                missing.pop(row.biz_tag, None)
                if row.biz_tag not in doubtful:
                    self._keep(row, read)
            await self.reread([*sorted(doubtful), *missing])
        except BaseException:
            self._buckets.dirty.update(buckets)
            raise
        return len(read.rows)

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
        was_rewound = row.fence_ms and self._tags.note_fence(row, old, read)
        if was_rewound and self.has_reserved(tag) and not self._witnesses.whole:
            self._listener.ranges_doubted(tag)
        if old != row and (
            old is None or old._replace(max_id=row.max_id, widest=row.widest) != row
        ):
            self._listener.row_changed(tag)


class _Buckets:
    """Which buckets are due to be read again, and which tags each one holds."""

    def __init__(self) -> None:
        self.dirty: set[int] = set()  # due, whatever their digests say
        self._digests: dict[int, Hashable] = {}
        self._tags: dict[int, dict[str, None]] = {}
        self._scans = self._next = 0

    def begin_scan(self, whole: bool) -> set[int]:
        """The buckets known to be due before the digests are read."""
        self._scans += 1
        self.dirty.add(self._scans % BUCKETS)  # in time, this finds what a digest misses
        return set(range(BUCKETS) if whole else self.dirty)

    def due(self, known: set[int], digests: dict[int, Hashable]) -> set[int]:
        """Those, and the ones whose digest changed, but none that was and is empty."""
        due = known | {bucket for bucket, _ in digests.items() ^ self._digests.items()}
        due &= digests.keys() | self._tags.keys()
        self.dirty &= due
        self.dirty.update(due)  # so that a scan that fails halfway is taken up again
        self._digests = digests
        return due

    def share_of(self, due: set[int]) -> list[int]:
        """Buckets in turn, so that a round costs the same however many tags are busy."""
        share, rows = [], 0
        for bucket in sorted(due, key=lambda each: (each - self._next) % BUCKETS):
            if rows >= _ROWS_PER_ROUND:
                self._next = bucket
                break
            share.append(bucket)
            rows += len(self._tags.get(bucket, ()))
        return share

    def tags_in(self, buckets: Iterable[int]) -> dict[str, None]:
        return {tag: None for bucket in buckets for tag in self._tags.get(bucket, ())}

    def add(self, row: Row) -> None:
        self._tags.setdefault(row.bucket, {})[row.biz_tag] = None

    def remove(self, row: Row) -> None:
        del self._tags[row.bucket][row.biz_tag]
