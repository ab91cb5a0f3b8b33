"""Reading a table that another system made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from segment_service.cluster.master import Master
from segment_service.errors import ConfigError
from segment_service.stores.sql.store import SqlStore

_READ_SECONDS = 60


@dataclass(frozen=True)
class ForeignTable:
    name: str
    columns: dict[str, Any]  # as SQLAlchemy reflects them
    keys: list[list[str]]  # the unique ones
    flaw: str | None  # why a commit to it cannot be relied on
    rows: list[dict[str, Any]]
    in_postgresql: bool


def sql_store(master: Master) -> SqlStore | None:
    """The master's store, if it is of a kind that the peers run on."""
    store = master.store
    return store if isinstance(store, SqlStore) and store.url.kind != "sqlite" else None


def need_sql_store(master: Master) -> SqlStore:
    if store := sql_store(master):
        return store
    raise ConfigError(
        f"{master.address} is neither MySQL nor PostgreSQL",
        hint="Adopt the database that the old nodes use, and add other stores afterwards",
    )


def has_table(connection: sa.Connection, name: str) -> bool:
    # SQLAlchemy's own check fails on MySQL for a user who has rights on other tables only.
    return name in sa.inspect(connection).get_table_names()


async def read_foreign(
    store: SqlStore, name: str, wanted: Sequence[str] = ()
) -> ForeignTable | None:
    """The table, with those of the `wanted` columns that it has; None if there is none."""

    def read(connection: sa.Connection) -> ForeignTable | None:
        inspector = sa.inspect(connection)
        if not has_table(connection, name):
            return None
        columns = {column["name"].lower(): column for column in inspector.get_columns(name)}
        keys: list[Sequence[str | None]] = [
            inspector.get_pk_constraint(name)["constrained_columns"],
            *(index["column_names"] for index in inspector.get_indexes(name) if _is_key(index)),
        ]
        rows = []
        if present := [each for each in wanted if each in columns]:
            table = sa.table(name, *(sa.column(columns[each]["name"]) for each in present))
            query = sa.select(*(column.label(column.name.lower()) for column in table.c))
            rows = [dict(row) for row in connection.execute(query).mappings()]
        unique = [[str(column).lower() for column in key] for key in keys]
        flaw, postgresql = _durability_flaw(connection, name), store.url.kind == "postgresql"
        return ForeignTable(name, columns, unique, flaw, rows, postgresql)

    return await store.run(lambda connection: connection.run_sync(read), _READ_SECONDS)


def _is_key(index: Any) -> bool:
    return bool(index["unique"]) and "postgresql_where" not in index.get("dialect_options", {})


def _durability_flaw(connection: sa.Connection, name: str) -> str | None:
    if connection.dialect.name == "postgresql":
        query = "SELECT relpersistence = 'p' FROM pg_class WHERE oid = quote_ident(:name)::regclass"
        logged = connection.scalar(sa.text(query), {"name": name})
        return None if logged else f"{name} is unlogged (run ALTER TABLE {name} SET LOGGED)"
    query = (
        "SELECT engine FROM information_schema.tables "
        "WHERE table_schema = DATABASE() AND table_name = :name"
    )
    engine = connection.scalar(sa.text(query), {"name": name})
    cure = f"run ALTER TABLE {name} ENGINE = InnoDB"
    return None if engine == "InnoDB" else f"{name} uses {engine}, which is not safe ({cure})"


def is_ours(leaf_alloc: ForeignTable) -> bool:
    return "fence_ms" in leaf_alloc.columns
