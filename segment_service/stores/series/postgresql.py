"""On PostgreSQL a draw is one call of a function, which migration 0004 defines.

So the head stays locked for no round trip, and the server keeps the plans even behind PgBouncer.
"""

from collections.abc import Iterable

from segment_service.stores.postgresql import PostgresqlStore

from .base import Draw, Drawn, Guard, Posting
from .sql import SqlSeries

_DRAW = (
    "SELECT segment_series_draw_columns($1, $2, $3, $4, $5, $6, $7, $8,"
    " $9::text::int[], $10, $11::text::bigint[], $12::text::bigint[],"
    " $13::text::int[], $14::text::bigint[], $15, $16::text::int[], $17::text::int[]),"
    f" {PostgresqlStore._MAKE_DURABLE}"
)
_NO_POSTINGS = [()] * len(Posting._fields)


class PostgresqlSeries(SqlSeries):
    _store: PostgresqlStore

    async def draw(self, guard: Guard, draw: Draw) -> Drawn | None:
        periods, scopes, added, most = zip(*draw.lines, strict=True)
        lines, shifts, keys, parts, days = list(zip(*draw.postings, strict=True)) or _NO_POSTINGS
        result: list[int] | None = await self._store.fetch_value(
            _DRAW,
            *(guard.series, guard.revision, *guard.server, guard.least_total),
            *(draw.weight, draw.times.start, draw.times.stop),
            *(_array(periods), scopes, _array(added), _array(most)),
            *(_array(lines), _array(shifts), keys, _array(parts), _array(days)),
        )
        return Drawn(result[0], result[1], result[2:]) if result else None


def _array(numbers: Iterable[int]) -> str:
    """As text, since asyncpg takes several times as long to encode a list."""
    return "{" + str(list(numbers))[1:-1] + "}"
