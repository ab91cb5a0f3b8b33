"""Writing to a `leaf_alloc` that a fork of Leaf made, whose columns may differ from ours."""

import re
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from .schema import leaf_alloc

_OUR_CHECK = re.compile(r"\bleaf_alloc_(step|max_id|stripe|states?)\b")


def names_our_check(error: DBAPIError) -> bool:
    return bool(_OUR_CHECK.search(str(error.orig)))


class LeafVariant:
    """Fits each statement to the table as it is, so that no statement needs to know of forks."""

    def __init__(self) -> None:
        self.known = False
        self.holds_time = True  # else update_time is the fork's own, such as a count of seconds
        self._needs_description = False

    async def read(self, connection: AsyncConnection, query: str) -> None:
        """The query gives each column's name and type, and whether it is NOT NULL."""
        rows: Any = (await connection.exec_driver_sql(query)).all()
        self.known = bool(rows)
        for name, kind, required in rows:
            if name.lower() == "update_time":
                self.holds_time = kind.startswith(("timestamp", "datetime"))
            elif name.lower() == "description":
                self._needs_description = bool(required)

    def fit(
        self, _connection: object, statement: Any, many: Any, one: Any, _options: object
    ) -> tuple[Any, Any, Any]:
        """A listener for SQLAlchemy's `before_execute`."""
        if getattr(statement, "table", None) is leaf_alloc:
            if not self.holds_time and isinstance(statement, sa.Update):
                statement = statement.values(update_time=leaf_alloc.c.update_time)
            if self._needs_description:
                many, one = [_described(each) for each in many], _described(one)
        return statement, many, one


def _described(values: dict[str, Any]) -> dict[str, Any]:
    return {**values, "description": ""} if values.get("description", "") is None else values
