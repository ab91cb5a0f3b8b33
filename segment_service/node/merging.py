"""The snapshots of a server's workers as one, with counters that never fall."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from segment_service.generators.contract import Sample
from segment_service.system.tasks import in_turns

from .stats import PROCESS, PROTECTIONS, Snapshot, TagStats

Ask = Callable[[Sequence[str] | None], Awaitable[Snapshot | None]]  # None once a worker has ended

_ADDED = ("issued", "sequenced", "size", "left", "queued", "rate", "waits", "failed_loads")


class Gatherer:
    """Asks the workers, in their parent. It keeps each one's last counts, which stand in for a
    worker that does not answer, and stay in the totals after that worker has ended."""

    def __init__(self, seconds: float = 5.0) -> None:
        self._seconds = seconds
        self._last: dict[Ask, Snapshot] = {}  # of all the tags
        self._ended: list[Snapshot] = []  # at most one, for all the workers that have ended
        self._overdue: dict[Ask, asyncio.Future[Snapshot | None]] = {}
        self._turn = asyncio.Lock()

    async def gather(self, workers: Collection[Ask], tags: Sequence[str] | None) -> list[Snapshot]:
        """`workers` are the running ones. `tags` is what `Observer.snapshot` takes."""
        if tags is not None:
            answers = await self._ask(workers, tags)
            absent = [last for worker, last in self._last.items() if worker not in answers]
            return [*answers.values(), *[await _counts(s, tags) for s in (*absent, *self._ended)]]
        async with self._turn:  # or an older answer could be reported after a newer one
            answers = await self._ask(workers, None)
            self._last |= answers
            for worker in self._last.keys() - set(workers):
                self._ended = [await merge([*self._ended, await _counts(self._last[worker])])]
                del self._last[worker]
            silent = [await _counts(s) for worker, s in self._last.items() if worker not in answers]
            return [*answers.values(), *silent, *self._ended]

    async def _ask(self, workers: Iterable[Ask], tags: Sequence[str] | None) -> dict[Ask, Snapshot]:
        """A worker that still owes an answer is not asked again, so it delays only one scrape."""
        self._overdue = {worker: call for worker, call in self._overdue.items() if not call.done()}
        calls = {w: asyncio.ensure_future(w(tags)) for w in workers if w not in self._overdue}
        if calls:
            await asyncio.wait(calls.values(), timeout=self._seconds)
        self._overdue |= {worker: call for worker, call in calls.items() if not call.done()}
        return {w: answer for w, call in calls.items() if call.done() and (answer := call.result())}


async def _counts(snapshot: Snapshot, tags: Sequence[str] | None = None) -> Snapshot:
    """Only what counts up. The rest is set so that it has no effect on a merge."""
    known, counts = snapshot["tags"], {}
    async for some in in_turns(list(known) if tags is None else tags):
        for tag in some:
            if old := known.get(tag):
                counts[tag] = TagStats(
                    old.issued, old.sequenced, waits=old.waits, failed_loads=old.failed_loads
                )
    return Snapshot(
        workers=0,
        process={k: value for k, value in snapshot["process"].items() if k.endswith("_total")},
        ready=True,
        problems={},
        protection=PROTECTIONS[-1],
        tokens_age=0.0,
        rate=0.0,
        tags=counts,
        loads=snapshot["loads"],
        load_seconds=snapshot["load_seconds"],
        stores=[{**s, "home": False, "problem": None, "halted": None} for s in snapshot["stores"]],
        witnesses=[],
        majority_lost=False,
        snowflakes=[],
        samples=[sample for sample in snapshot["samples"] if sample.name.endswith("_total")],
    )


async def merge(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Counts add up, and health is that of the worst."""
    tags = dict(snapshots[0]["tags"])
    for snapshot in snapshots[1:]:
        async for some in in_turns(list(snapshot["tags"])):
            for tag in some:
                more = snapshot["tags"][tag]
                tags[tag] = _added(tags[tag], more) if tag in tags else more
    ages = [each["tokens_age"] for each in snapshots]
    return Snapshot(
        workers=sum(each["workers"] for each in snapshots),
        process={
            name: PROCESS[name](values)
            for name, values in _by_key(each["process"] for each in snapshots).items()
        },
        ready=all(each["ready"] for each in snapshots),
        problems={
            kind: _first(reasons)
            for kind, reasons in _by_key(each["problems"] for each in snapshots).items()
        },
        protection=min((each["protection"] for each in snapshots), key=PROTECTIONS.index),
        tokens_age=None if None in ages else max(age or 0.0 for age in ages),
        rate=sum(each["rate"] for each in snapshots),
        tags=tags,
        loads=[sum(counts) for counts in zip(*(each["loads"] for each in snapshots), strict=True)],
        load_seconds=sum(each["load_seconds"] for each in snapshots),
        stores=_views(
            (each["stores"] for each in snapshots),
            # Every worker sees the same rewind.
            {"home": any, "rewinds": max, "last_rewind_ms": max},
        ),
        witnesses=_views((each["witnesses"] for each in snapshots), {"votes": all}),
        majority_lost=any(each["majority_lost"] for each in snapshots),
        snowflakes=[lease for each in snapshots for lease in each["snowflakes"]],
        samples=_combined([sample for each in snapshots for sample in each["samples"]]),
    )


def _first(values: Iterable[Any]) -> Any:
    return next(filter(None, values), None)


def _by_key(mappings: Iterable[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    found: dict[Any, list[Any]] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            found.setdefault(key, []).append(value)
    return found


def _views(
    lists: Iterable[list[dict[str, Any]]], rules: Mapping[str, Callable[[list[Any]], Any]]
) -> list[dict[str, Any]]:
    """Each worker lists the stores in one order. A field with no rule takes the first value set."""
    return [
        {name: rules.get(name, _first)(values) for name, values in _by_key(views).items()}
        for views in _by_key(dict(enumerate(each)) for each in lists).values()
    ]


def _combined(samples: list[Sample]) -> list[Sample]:
    combined: dict[object, Sample] = {}
    for sample in samples:
        if known := combined.get(key := (sample.name, *sample.labels.items())):
            both = (known.value, sample.value)
            value = {"sum": sum(both), "min": min(both), "max": max(both)}[sample.combine]
            sample = sample._replace(value=value)
        combined[key] = sample
    return list(combined.values())


def _added(one: TagStats, other: TagStats) -> TagStats:
    counts: dict[str, Any] = {name: getattr(one, name) + getattr(other, name) for name in _ADDED}
    return TagStats(
        **counts,
        seconds=min((s for s in (one.seconds, other.seconds) if s is not None), default=None),
        problem=one.problem or other.problem,
        buffered=one.buffered or other.buffered,
        failing=one.failing or other.failing,
    )
