"""Queries on the tables of series, written so that every database answers them from an index."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.stores.series import PAGE
from segment_service.system.tasks import chunks


async def rows_with(
    connection: AsyncConnection,
    table: sa.Table,
    series: str,
    columns: Sequence[str],
    wanted: Collection[Sequence[Any]],
) -> list[Sequence[Any]]:
    """The series' rows whose `columns` have one of these values, less the series' own column."""
    groups: dict[tuple[Any, ...], list[Any]] = {}
    for *leading, last in wanted:
        groups.setdefault((series, *leading), []).append(last)
    *fixed, varied = (table.c[name] for name in ("series", *columns))
    # SQLite and MySQL would scan for `(a, b) IN (...)`.
    terms = [
        sa.and_(*(c == v for c, v in zip(fixed, values, strict=True)), varied.in_(lasts))
        for values, lasts in groups.items()
    ]
    rows: list[Sequence[Any]] = []
    for some in chunks(terms, 100):
        rows += await connection.execute(sa.select(*list(table.c)[1:]).where(sa.or_(*some)))
    return rows


def beyond(columns: Sequence[sa.Column[Any]], values: Sequence[Any]) -> sa.ColumnElement[bool]:
    """Rows that sort after these values. MySQL seeks only by the long form, others by the short."""
    pairs = list(zip(columns, values, strict=True))
    steps = [
        sa.and_(*(c == v for c, v in pairs[:at]), column > value)
        for at, (column, value) in enumerate(pairs)
    ]
    return sa.and_(sa.tuple_(*columns) > tuple(values), sa.or_(*steps))


async def delete_some(
    connection: AsyncConnection, table: sa.Table, series: str, *conditions: sa.ColumnElement[bool]
) -> bool:
    """Delete the last page of the rows that meet the conditions. True if more are left."""
    order = list(table.primary_key)[1:]
    where = [table.c.series == series, *conditions]
    query = sa.select(*order).where(*where).order_by(*(each.desc() for each in order))
    if kept := (await connection.execute(query.offset(PAGE).limit(1))).first():
        where.append(beyond(order, kept))
    await connection.execute(sa.delete(table).where(*where))
    return kept is not None
