"""On PostgreSQL a draw is one call of a function, which migration 0007 defines.

So the head stays locked for no round trip, and the server keeps the plans even behind PgBouncer.
Lists travel as text, since asyncpg takes several times as long to encode an array.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from segment_service.stores.series import Condition, Draw, Drawn, Entry, Posting, RecordVersion
from segment_service.stores.sql.connections import ConnectedStore
from segment_service.stores.sql.schema import segment_series_entry
from segment_service.stores.sql.series import SqlSeries
from segment_service.stores.sql.statements import ServerFacts

_DRAW = (
    "SELECT segment_draw"
    "($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)"
)
_COLUMNS = [column.name for column in segment_series_entry.c]
_INSERT = (
    f"INSERT INTO segment_series_entry ({', '.join(_COLUMNS)}) SELECT {', '.join(_COLUMNS)} "
    "FROM json_populate_recordset(NULL::segment_series_entry, $1::text::json) "
    "WHERE {sealed} RETURNING true"
)
_NO_POSTINGS = [()] * len(Posting._fields)


class PostgresqlSeries(SqlSeries):
    def __init__(
        self,
        store: ConnectedStore,
        server: Callable[[], ServerFacts],
        fetch_value: Callable[..., Awaitable[Any]],
        sealed: str,
    ) -> None:
        """`sealed` is the condition that the record `$2` has the version `$3`."""
        super().__init__(store, server)
        self._fetch_value = fetch_value
        self._insert = _INSERT.format(sealed=sealed)

    async def draw(self, condition: Condition, draw: Draw) -> Drawn | None:
        periods, scopes, added, most, least = zip(*draw.lines, strict=True)
        lines, shifts, keys, parts, days = list(zip(*draw.postings, strict=True)) or _NO_POSTINGS
        result: list[int] | None = await self._fetch_value(
            _DRAW,
            *(condition.series, condition.revision, *condition.instance, condition.least_total),
            *(draw.weight, draw.times.start, draw.times.stop, draw.digits),
            *(_array(periods), _tabbed(scopes), _array(added), _array(most), _array(least)),
            *(_array(lines), _array(shifts), _tabbed(keys), _array(parts), _array(days)),
        )
        return Drawn(result[0], result[1], result[2:]) if result else None

    async def _insert_sealed(
        self, series: str, entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        rows = [dict(zip(_COLUMNS, (series, *entry), strict=True)) for entry in entries]
        return bool(await self._fetch_value(self._insert, json.dumps(rows), *seal))


def _array(numbers: Iterable[int]) -> str:
    return "{" + str(list(numbers))[1:-1] + "}"


def _tabbed(texts: Iterable[str]) -> str:
    """`checked_text` refuses tabs. One goes before each text, so that [""] differs from []."""
    return "\t".join(("", *texts))
