"""Reading and rewriting a whole table a page at a time, so that no reply holds up the loop."""

from collections.abc import Awaitable, Callable, Sequence

from segment_service.system.races import Races
from segment_service.system.tasks import chunks

from .base import BUCKETS, Change, Row, Rows, Store

_ROWS_PER_PAGE = 1000


async def in_pages(buckets: Sequence[int], read: Callable[[list[int]], Awaitable[int]]) -> None:
    """Read buckets a few at a time. `read` returns how many rows they held."""
    pending, size = list(buckets), 4
    while page := pending[:size]:
        del pending[:size]
        size = max(1, _ROWS_PER_PAGE * len(page) // max(await read(page), 1))


async def edit_rows(store: Store, edit: Callable[[Row, Rows], Row]) -> None:
    """Apply `edit` to every row. It must leave a row alone that it has changed before."""

    async def page(buckets: list[int]) -> int:
        races = Races(store.address)
        while True:
            races.count_try()
            read = await store.rows(buckets=buckets)
            changes = [Change(row, new) for row in read.rows if (new := edit(row, read)) != row]
            if all([await store.write(some) for some in chunks(changes)]):
                return len(read.rows)

    await in_pages(range(BUCKETS), page)
