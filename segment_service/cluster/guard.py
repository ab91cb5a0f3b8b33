"""The rewind guard: what to write to a row whose counter cannot be trusted as it stands."""

from segment_service.core import rewind
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import Row, Rows, State

from .marks import HighWaterMark


def is_rewound(row: Row, mark: HighWaterMark, read: Rows) -> bool:
    """Take `mark` before the read. A halted row in a store that has resumed is rewound too."""
    went_back = rewind.went_back(row.max_id, mark.counter, row.identity, read.identity)
    return went_back or row.state == State.HALTED


def repaired(
    row: Row, mark: HighWaterMark, read: Rows, settings: SegmentSettings, exact: bool = False
) -> Row | None:
    """The row as it must become, or None if it is sound.

    With `exact`, the mark includes the witnesses' end, and no reservation lies above it.
    """
    if is_rewound(row, mark, read):
        if exact:
            return resumed(row, read)._replace(max_id=max(row.max_id, mark.counter))
        return skipped(row, mark, read, settings)
    if row.identity != read.identity and row.identity in (None, rewind.UNKNOWN):
        return row._replace(identity=read.identity)
    if read.is_fenced(row) and mark.counter:
        # Another node raised the counter. What it did not know may lie above our mark as well.
        widest = max(row.widest, mark.widest, row.step)
        safe = rewind.safe_counter(mark.counter, widest, row.ceiling, gap_of(row, settings))
        if safe > row.max_id:
            return row._replace(max_id=safe, widest=widest)
    return None


def skipped(
    row: Row, mark: HighWaterMark, read: Rows, settings: SegmentSettings, gap: int | None = None
) -> Row:
    """The row past the rewind gap, and fenced while the other nodes add their marks."""
    widest = max(row.widest, mark.widest, row.step)
    gap = gap_of(row, settings) if gap is None else gap
    return row._replace(
        max_id=rewind.safe_counter(max(row.max_id, mark.counter), widest, row.ceiling, gap),
        widest=widest,
        identity=read.identity,
        fence_ms=read.now_ms + round(settings.rewind_grace * 1000),
        # A restore can bring back an old stripe too.
        state=State.UNCHECKED if row.state in (State.LIVE, State.HALTED) else row.state,
    )


def resumed(row: Row, read: Rows) -> Row:
    """The row trusted on this server as it stands."""
    state = State.UNCHECKED if row.state == State.HALTED else row.state
    return row._replace(identity=read.identity, state=state)


def halted(row: Row) -> Row:
    return row._replace(state=State.HALTED) if row.state in (State.LIVE, State.UNCHECKED) else row


def gap_of(row: Row, settings: SegmentSettings) -> int | None:
    return settings.rewind_gap if row.rewind_gap is None else row.rewind_gap
