"""Reading tags from the masters, and describing them."""

from collections.abc import Callable, Sequence
from typing import Any

from segment_service.cluster import stripes
from segment_service.cluster.master import Master
from segment_service.stores.base import BUCKETS, Row
from segment_service.stores.fields import is_storable
from segment_service.stores.paging import in_pages
from segment_service.system.tasks import on_each

from .differences import differences

Table = dict[str, dict[Master, Row]]


async def scan(master: Master, visit: Callable[[list[Row]], None]) -> None:
    """Pass every row of the master to `visit`, about a thousand at a time."""

    async def page(buckets: list[int]) -> int:
        visit(rows := (await master.store.rows(buckets=buckets)).rows)
        return len(rows)

    await in_pages(range(BUCKETS), page)


async def read_table(cluster: Sequence[Master], tags: Sequence[str] | None = None) -> Table:
    """The rows as they are stored, by tag. It only reads, so no rewound counter is repaired."""

    async def read(master: Master) -> list[Row]:
        if tags is not None:
            return (await master.store.rows(tags=list(filter(is_storable, tags)))).rows
        rows: list[Row] = []
        await scan(master, rows.extend)
        return rows

    table: Table = {}
    for master, rows in zip(cluster, await on_each(cluster, read), strict=True):
        for row in rows:
            table.setdefault(row.biz_tag, {})[master] = row
    return {tag: table[tag] for tag in sorted(table)}


def describe(name: str, rows: stripes.Placed, members: Sequence[Master] = ()) -> dict[str, Any]:
    """A tag as JSON. Counters are strings, since they can pass 2^53.

    `members` are the masters whose rows were read. One of them that has no row is a difference.
    """
    counted = stripes.current(rows) or rows
    first = next(iter(counted.values()))
    return {
        "name": name,
        "description": first.description,
        "disabled": any(row.disabled for row in counted.values()),
        "differences": [str(each) for each in differences(rows, members)],
        "stores": [
            {
                "store": master.address,
                "max_id": str(row.max_id),
                "step": row.step,
                "delta": row.delta,
                "remainder": row.remainder,
                "ceiling": str(row.ceiling),
                "headroom": str(headroom(row)),
                "state": str(row.state),
                "min_id": str(row.min_id),
                "max_step": None if row.max_step is None else str(row.max_step),
                "rewind_gap": None if row.rewind_gap is None else str(row.rewind_gap),
                "disabled": bool(row.disabled),
                "description": row.description,
            }
            for master, row in rows.items()
        ],
    }


def headroom(row: Row) -> int:
    """The IDs that this row can still give."""
    return len(row.stripe.ids(row.max_id, row.ceiling))
