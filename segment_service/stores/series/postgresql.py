"""On PostgreSQL a draw is one call of a function, which migration 0004 defines.

So the head stays locked for no round trip, and the server keeps the plans even behind PgBouncer.
Lists travel as text, since asyncpg takes several times as long to encode an array.
"""

from collections.abc import Iterable

from segment_service.stores.postgresql import PostgresqlStore

from .base import Draw, Drawn, Guard, Posting
from .sql import SqlSeries

_DRAW = (
    "SELECT segment_series_draw_columns"
    "($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)"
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
            *(_array(periods), _tabbed(scopes), _array(added), _array(most)),
            *(_array(lines), _array(shifts), _tabbed(keys), _array(parts), _array(days)),
        )
        return Drawn(result[0], result[1], result[2:]) if result else None


def _array(numbers: Iterable[int]) -> str:
    return "{" + str(list(numbers))[1:-1] + "}"


def _tabbed(texts: Iterable[str]) -> str:
    """`checked_text` refuses tabs. One goes before each text, so that [""] differs from []."""
    return "\t".join(("", *texts))
