"""On MySQL and MariaDB a witness takes new entries in one statement."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.stores.series import Entry, RecordVersion
from segment_service.stores.sql.schema import segment_series_entry
from segment_service.stores.sql.series import SqlSeries

_COLUMNS = [column.name for column in segment_series_entry.c]


def sealed_rows(
    columns: Sequence[str], rows: Sequence[Sequence[Any]], seal: RecordVersion
) -> tuple[str, tuple[Any, ...]]:
    """A FROM clause and its values: the table `given`, with no row unless the seal holds.

    An INSERT locks what it selects, so a change of the seal waits for it.
    """
    first = "SELECT " + ", ".join(f"%s AS {name}" for name in columns)
    more = f" UNION ALL SELECT {', '.join(['%s'] * len(columns))}" * (len(rows) - 1)
    clause = f"({first}{more}) AS given JOIN segment_record ON segment_record.name = %s"
    return f"{clause} WHERE revision = %s", (*(value for row in rows for value in row), *seal)


class MysqlSeries(SqlSeries):
    async def _insert_sealed(
        self, series: str, entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        given, values = sealed_rows(_COLUMNS, [(series, *entry) for entry in entries], seal)
        insert = f"INSERT INTO segment_series_entry ({', '.join(_COLUMNS)}) SELECT given.* FROM "

        async def work(connection: AsyncConnection) -> bool:
            try:
                return bool((await connection.exec_driver_sql(insert + given, values)).rowcount)
            except IntegrityError:
                return False

        return await self._store.run(work)
