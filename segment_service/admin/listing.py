"""Choosing and ordering among many tags, with little memory and no long step on the event loop.

The stores cannot sort or search. So a first pass over every row keeps only the names, and a second
reads those tags again, a few at a time, as the caller takes them.
"""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.errors import BadInputError
from segment_service.stores.base import Row, State
from segment_service.system.tasks import chunks

from .table import describe, read_table, scan
from .tags import answering

SORTS = ("name", "used")

_RUN = 2000  # names that are sorted or merged in one step of the event loop


@dataclass(frozen=True)
class Listing:
    masters: Sequence[Master]
    names: Sequence[str]
    next: str | None  # the `after` of the next page, if there is one

    async def described(self) -> AsyncIterator[list[dict[str, Any]]]:
        for names in chunks(self.names):
            table = await read_table(self.masters, names)
            yield [describe(name, table[name], self.masters) for name in names if name in table]


def share_used(counter: int, ceiling: int) -> float:
    return counter / max(ceiling, counter, 1)


def percentage(text: str) -> float:
    """A share from 0 to 1, from `90`, `99.5` or `90%`."""
    try:
        if 0 <= (percent := float(text.strip().removesuffix("%"))) <= 100:
            return percent / 100
    except ValueError:
        pass
    raise BadInputError(f"{text[:40]!r} is not a percentage from 0 to 100, such as 90 or 99.5")


async def find_tags(
    cluster: Cluster,
    *,
    match: str = "",
    used_above: float | None = None,
    sort: str = "name",
    limit: int | None = None,
    after: str = "",
) -> Listing:
    """`match` is part of a name or description, in any case. By `used`, the fullest comes first."""
    if sort not in SORTS:
        raise BadInputError(f"sort must be one of {', '.join(SORTS)}")
    last = _position(after, sort)
    masters = await answering(cluster)
    used: dict[str, float] = {}
    for master in masters:
        await scan(master, partial(_collect, used, master, match.casefold()))

    def position(name: str) -> tuple[float, str]:
        return (-used[name] if sort == "used" else 0, name)

    def is_wanted(name: str) -> bool:
        return (used_above is None or used[name] > used_above) and position(name) > last

    names = await _ordered(list(used), is_wanted, position, limit and limit + 1)
    if limit is None or len(names) <= limit:
        return Listing(masters, names, None)
    name = names[limit - 1]
    return Listing(masters, names[:limit], f"{used[name]!r}/{name}" if sort == "used" else name)


def _collect(used: dict[str, float], master: Master, folded: str, rows: list[Row]) -> None:
    for row in rows:
        name = row.biz_tag
        if folded in name.casefold() or folded in (row.description or "").casefold():
            name = master.table.rows.get(name, row).biz_tag  # a server holds this string already
            share = 0 if row.state == State.RETIRED else share_used(row.max_id, row.ceiling)
            used[name] = max(share, used.get(name, 0))


def _position(after: str, sort: str) -> tuple[float, str]:
    """Where the last page ended. It holds the share of that time, since counters move on."""
    if not after:
        return (-2, "")
    if sort == "name":
        return (0, after)
    share, slash, name = after.partition("/")
    try:
        if slash and 0 <= float(share) <= 1:
            return (-float(share), name)
    except ValueError:
        pass
    raise BadInputError("with sort=used, take `after` from the Link header of the previous page")


async def _ordered(
    names: list[str],
    is_wanted: Callable[[str], bool],
    position: Callable[[str], tuple[float, str]],
    most: int | None,
) -> list[str]:
    runs = []
    for some in chunks(names, _RUN):
        runs.append(sorted(filter(is_wanted, some), key=position))
        await asyncio.sleep(0)
    merged = islice(heapq.merge(*runs, key=position), most)
    ordered: list[str] = []
    while more := list(islice(merged, _RUN)):
        ordered += more
        await asyncio.sleep(0)
    return ordered
