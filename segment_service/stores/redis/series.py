"""Series in Redis. `series.lua` lists the keys."""

import heapq
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import Any

from segment_service.stores.deadline import new_revision
from segment_service.stores.instance import Instance
from segment_service.stores.series import (
    PAGE,
    Condition,
    Counter,
    CounterId,
    Draw,
    Drawn,
    Edit,
    Entry,
    EntryId,
    Head,
    RecordVersion,
    SeriesStore,
    Tally,
    View,
)


class RedisSeries(SeriesStore):
    def __init__(
        self,
        run: Callable[[str, str, object], Awaitable[Any]],
        command: Callable[..., Awaitable[Any]],
    ) -> None:
        """`run` makes one call of the script, and `command` sends one plain command."""
        self._run, self._command = run, command

    async def read(
        self,
        series: str,
        *,
        counters: Collection[CounterId] = (),
        keys: Collection[tuple[str, str]] = (),
        ids: Collection[EntryId] = (),
    ) -> View:
        ask = {
            "counters": [[str(period), scope] for period, scope in counters],
            "keys": [f"{scope}\t{key}" for scope, key in keys],
            "ids": list(map(_id_text, ids)),
        }
        fields, identity, now_ms, used, entries = await self._run("read", series, ask)
        head = dict(zip(fields[::2], fields[1::2], strict=True))
        return View(
            Head(int(head["total"]), int(head["revision"]), head["state"]) if head else None,
            Instance(identity, 0),
            now_ms,
            {counter: value for counter, value in zip(counters, used, strict=True) if value},
            list(dict.fromkeys(map(_entry, entries))),
        )

    async def draw(self, condition: Condition, draw: Draw) -> Drawn | None:
        # From counters of 0, each entry's `n` is its shift. The script adds the counter and time.
        entries = draw.entries([0] * len(draw.lines), 0)
        postings = [
            {
                "line": posting.line + 1,
                "shift": str(entry.n),
                "key": _key_text(entry),
                "day": str(entry.day),
                "id_start": _id_start(entry.scope, entry.period),
                "fields_start": json.dumps(entry[3:7]).removesuffix("]") + ", ",
            }
            for posting, entry in zip(draw.postings, entries, strict=True)
        ]
        ask = {
            "condition": _condition(condition),
            "from": str(draw.times.start),
            "to": str(draw.times.stop),
            "weight": str(draw.weight),
            "lines": [{k: str(v) for k, v in line._asdict().items()} for line in draw.lines],
            "postings": postings,
            "fields_end": f", {draw.digits}]",
        }
        result = await self._run("draw", condition.series, ask)
        return Drawn(*result) if result else None

    async def edit(self, condition: Condition, edit: Edit) -> int | None:
        ask = {
            "condition": _condition(condition),
            "weight": str(edit.weight),
            "state": edit.state or False,
            "revision": str(new_revision()),
            "counters": [list(map(str, counter)) for counter in edit.counters],
            "removed": list(map(_stored, edit.removed)),
            "entries": list(map(_stored, edit.entries)),
        }
        result = await self._run("edit", condition.series, ask)
        return result[0] if result else None

    async def swap(
        self, series: str, removed: Sequence[Entry], entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        ask = {"removed": list(map(_stored, removed)), "entries": list(map(_stored, entries))}
        return bool(await self._run("swap", series, ask | {"seal": seal}))

    async def drop(self, condition: Condition, before: int) -> bool:
        await self._run(
            "drop", condition.series, {"condition": _condition(condition), "before": str(before)}
        )
        return False

    async def erase(self, condition: Condition) -> bool:
        await self._run("erase", condition.series, {"condition": _condition(condition)})
        return False

    async def names(self) -> list[str]:
        return sorted(await self._command("smembers", "segment:heads"))

    async def counters(self, series: str) -> AsyncIterator[list[Counter]]:
        for period in await self._command("zrange", f"segment:series:{series}:periods", 0, -1):
            async for page in self._counters_in(series, int(period)):
                yield page

    async def _counters_in(self, series: str, period: int) -> AsyncIterator[list[Counter]]:
        key, cursor = f"segment:series:{series}:used:{period}", None
        while cursor != 0:
            cursor, found = await self._command("zscan", key, cursor or 0, count=PAGE)
            if found:
                yield [Counter(period, scope, int(used)) for scope, used in found]

    async def counter_page(
        self, series: str, scope: str | None, periods: range, after: CounterId | None, limit: int
    ) -> list[Counter]:
        key, page = f"segment:series:{series}:periods", list[Counter]()
        start = max(periods.start, after.period if after else 0)
        for period in map(int, await self._command("zrangebyscore", key, start, periods.stop - 1)):
            if scope is None:
                found = {e[:2]: e async for some in self._counters_in(series, period) for e in some}
            else:
                used = (await self.read(series, counters=[CounterId(period, scope)])).used
                found = {id: Counter(*id, n) for id, n in used.items()}
            page += sorted(each for id, each in found.items() if id > (after or ()))
            if len(page) >= limit:
                break
        return page[:limit]

    async def fullest(self, series: str, period: int) -> Counter | None:
        key = f"segment:series:{series}:used:{period}"
        found = await self._command("zrange", key, -1, -1, withscores=True)
        return Counter(period, found[0][0], int(found[0][1])) if found else None

    async def entries(
        self,
        series: str,
        scope: str | None,
        after: EntryId | None,
        limit: int,
        *,
        only_void: bool = False,
    ) -> list[Entry]:
        if only_void:
            voids = map(_id, await self._command("hgetall", f"segment:series:{series}:voids"))
            ids = (id for id in voids if scope in (None, id.scope) and id > (after or ()))
            return (await self.read(series, ids=heapq.nsmallest(limit, ids))).entries
        start, end = ("-", "+") if scope is None else (f"[{scope}\t", f"({scope}\n")
        ask = {"from": f"({_id_text(after)}" if after else start, "to": end, "limit": str(limit)}
        return list(map(_entry, await self._run("entries", series, ask)))

    async def tally(
        self, series: str, scope: str | None, days: range, after: CounterId | None, limit: int
    ) -> list[Tally]:
        """A page at a time, since a long script would hold up every draw."""
        found: dict[tuple[str, int], Tally] = {}
        ask = {"from": f"[{days.start}", "to": f"({days.stop}", "limit": str(PAGE)}
        while page := await self._run("days", series, ask):
            for member, is_void in zip(page[::2], page[1::2], strict=True):
                own, period, n = _id(member.partition("\t")[2])
                if scope in (None, own) and (not after or (own, period) > after[::-1]):
                    _, _, first, last, entries, voids = found.get((own, period), (0, 0, n, n, 0, 0))
                    ends = min(first, n), max(last, n)
                    found[own, period] = Tally(own, period, *ends, entries + 1, voids + is_void)
            ask["from"] = f"({page[-2]}"
        return heapq.nsmallest(limit, found.values())

    async def span(self, series: str, first: EntryId, last: int) -> tuple[int | None, int]:
        order, start = f"segment:series:{series}:order", _id_text(first)
        lowest, end = _id_text(first._replace(n=0)), _id_text(first._replace(n=last))
        before = await self._command("zrevrangebylex", order, f"({start}", f"[{lowest}", 0, 1)
        entries = await self._command("zlexcount", order, f"[{start}", f"[{end}")
        return _id(before[0]).n if before else None, entries


def _condition(condition: Condition) -> dict[str, object]:
    return {
        "revision": condition.revision is not None and str(condition.revision),
        "identity": condition.instance.identity,
        "least_total": str(condition.least_total),
    }


def _id_start(scope: str, period: int) -> str:
    """A scope holds no tab, and every character of it sorts after one."""
    return f"{scope}\t{period:08}\t"


def _id_text(id: EntryId) -> str:
    return f"{_id_start(id.scope, id.period)}{id.n:015}"


def _id(text: str) -> EntryId:
    scope, period, n = text.split("\t")
    return EntryId(scope, int(period), int(n))


def _key_text(entry: Entry) -> str:
    return f"{entry.scope}\t{entry.key}\t{entry.part}"


def _stored(entry: Entry) -> dict[str, object]:
    return {
        "id": _id_text(entry.id),
        "key": entry.key is not None and _key_text(entry),
        "day": str(entry.day),
        "fields": _fields(entry),
        "void": entry.void or False,
    }


def _fields(entry: Entry) -> str:
    """All but the id and the reason of a void."""
    return json.dumps([*entry[3:8], *entry[9:]])


def _entry(stored: list[str]) -> Entry:
    id, fields, void = stored
    key, part, day, dated, time_ms, *later = json.loads(fields)
    return Entry(*_id(id), key, part, day, dated, time_ms, void or None, *later)
