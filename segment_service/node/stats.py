"""One process's state as plain data, read on demand so that issuing pays nothing for it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypedDict

from prometheus_client import ProcessCollector

from segment_service.admin.table import headroom
from segment_service.cluster import stripes
from segment_service.generators.contract import Sample
from segment_service.generators.segment import TagBuffer
from segment_service.system.tasks import in_turns

from .service import Service

PROTECTIONS = ("guard", "claiming", "witnessed")  # the weakest first
PROCESS: dict[str, Callable[[list[float]], float]] = {  # and how the workers' values combine
    "process_cpu_seconds_total": sum,
    "process_resident_memory_bytes": sum,
    "process_open_fds": sum,
    "process_start_time_seconds": max,
}
_RATE_SECONDS = 10.0


class TagStats(NamedTuple):
    """One tag's figures, in one process or in several."""

    issued: int = 0
    sequenced: int = 0
    size: int = 0  # of the current segment
    left: int = 0  # in the current segment
    queued: int = 0  # in the next one
    rate: float = 0.0  # from the buffers and from /sequence together
    seconds: float | None = None  # until the buffers are empty at their rate; None while idle
    waits: int = 0
    failed_loads: int = 0
    problem: str | None = None  # why the last load failed
    buffered: bool = False  # otherwise only /sequence has used it, or it is disabled
    failing: bool = False  # a buffer is empty, and cannot be filled


class Snapshot(TypedDict):
    workers: int  # the running processes that it covers
    process: dict[str, float]  # only with all the tags, and only on Linux
    ready: bool
    problems: dict[str, str | None]  # for each kind of ID, why it cannot be issued now
    protection: str
    tokens_age: float | None
    rate: float  # IDs a second, of every kind
    tags: dict[str, TagStats]  # only those that have been used
    loads: list[int]  # one count for each of LOAD_BOUNDS, and one for the slower
    load_seconds: float
    stores: list[dict[str, Any]]
    witnesses: list[dict[str, Any]]
    majority_lost: bool  # this node must claim its ranges, and too few witnesses can vote
    snowflakes: list[dict[str, Any]]
    samples: list[Sample]


def room(rows: stripes.Placed) -> tuple[int, float]:
    """The IDs that a tag's stores can still give, and the share of its ceiling that is used."""
    counted = stripes.current(rows).values()
    used = max((row.max_id / max(row.ceiling, row.max_id, 1) for row in counted), default=0.0)
    return sum(map(headroom, counted)), used


@dataclass(slots=True)
class _Meter:
    """Follows one tag. Its counts outlive the buffer, which is dropped when the tag is disabled."""

    old: tuple[float, int, int]  # a time, with the IDs issued and sequenced by then
    new: tuple[float, int, int] | None = None
    buffer: TagBuffer | None = None
    seen: tuple[int, ...] = (0, 0, 0)  # the buffer's issued, waits and failed loads
    totals: list[int] = field(default_factory=lambda: [0, 0, 0])

    def count(self, buffer: TagBuffer | None) -> list[int]:
        if buffer:
            counts = (buffer.ids.issued, buffer.waits, buffer.failed_loads)
            for place, (count, seen) in enumerate(zip(counts, self.seen, strict=True)):
                goes_on = buffer is self.buffer and count >= seen
                self.totals[place] += count - seen if goes_on else count
            self.seen = counts
        self.buffer = buffer
        return self.totals

    def rates(self, now: float, issued: int, sequenced: int) -> tuple[float, float]:
        """Over the last 10 to 20 s, or since the last look if that is longer ago."""
        new = self.new = self.new or (now, issued, sequenced)
        age = now - new[0]
        if age >= _RATE_SECONDS or (age >= 1 and new[0] - self.old[0] > 2 * _RATE_SECONDS):
            self.old, self.new = new, (now, issued, sequenced)
        seconds = max(now - self.old[0], 1.0)
        return (issued - self.old[1]) / seconds, (sequenced - self.old[2]) / seconds


class Observer:
    def __init__(self, service: Service) -> None:
        self._service = service
        # A front end may add its own.
        self.sources = [each.samples for each in service.generators.values()]
        self.sources += [service.budget.samples, service.callers.samples]
        self._process = ProcessCollector(registry=None)
        self._all_seen_at = time.monotonic()  # a tag with no meter had issued nothing by then
        self._meters: dict[str, _Meter] = {}
        self._all_ids = _Meter((self._all_seen_at, 0, 0))

    async def snapshot(self, tags: Sequence[str] | None = None) -> Snapshot:
        """With `tags`, the figures of only those."""
        service, began = self._service, time.monotonic()
        known = (self._meters, service.allocator.buffers, service.sequences.issued)
        stats: dict[str, TagStats] = {}
        names = [tag for each in known for tag in each] if tags is None else tags
        async for some in in_turns(names):
            now = time.monotonic()
            for tag in some:
                if tag not in stats and any(tag in each for each in known):
                    stats[tag] = self._tag_stats(tag, now)
        if tags is None:
            self._all_seen_at = began
        read_at, cluster = service.tokens.read_at, service.cluster
        return Snapshot(
            workers=1,
            process={
                sample.name: sample.value
                for family in (self._process.collect() if tags is None else ())
                for sample in family.samples
                if sample.name in PROCESS
            },
            ready=service.ready,
            problems={**dict.fromkeys(service.generators), **service.problems()},
            protection=cluster.protection,
            tokens_age=None if read_at is None else asyncio.get_running_loop().time() - read_at,
            rate=self._all_ids.rates(time.monotonic(), service.callers.ids, 0)[0],
            tags=stats,
            loads=list(service.allocator.loads),
            load_seconds=service.allocator.load_seconds,
            stores=[
                {
                    "store": master.address,
                    "home": master is cluster.roster.home,
                    "problem": str(master.error) if master.error else None,
                    "halted": str(master.guard.halted) if master.guard.halted else None,
                    "rewinds": master.tags.rewinds,
                    "last_rewind_ms": master.tags.last_rewind_ms,
                }
                for master in cluster.listed
            ],
            witnesses=[
                {
                    "witness": witness.address,
                    "problem": str(witness.error) if witness.error else None,
                    "votes": witness.votes and not witness.error,
                }
                for witness in cluster.witnesses.listed
            ],
            majority_lost=cluster.witnesses.active and bool(cluster.witnesses.why_no_majority()),
            snowflakes=[asdict(status) for status in service.snowflakes.status()],
            samples=[one for source in self.sources for one in source()],
        )

    def _tag_stats(self, tag: str, now: float) -> TagStats:
        if (meter := self._meters.get(tag)) is None:
            meter = self._meters[tag] = _Meter((self._all_seen_at, 0, 0))
        buffer = self._service.allocator.buffers.get(tag)
        sequenced = self._service.sequences.issued.get(tag, 0)
        issued, waits, failed_loads = meter.count(buffer)
        buffer_rate, sequence_rate = meter.rates(now, issued, sequenced)
        rate = buffer_rate + sequence_rate
        if buffer is None:
            return TagStats(issued, sequenced, rate=rate, waits=waits, failed_loads=failed_loads)
        held, left = buffer.ids.held, buffer.ids.left
        seconds = 0.0 if not held else held / buffer_rate if buffer_rate else None
        return TagStats(
            *(issued, sequenced, len(buffer.ids.current), left, held - left),
            *(rate, seconds, waits, failed_loads),
            problem=str(buffer.error) if buffer.error else None,
            buffered=True,
            failing=bool(buffer.error) and not held,
        )
